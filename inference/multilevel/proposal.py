"""Coordinates in which the posterior of the variances is nearly Gaussian, so that the fast chain can sample it.

With few groups, or a variance near zero, the log of an sd has a long left tail and a correlation is nearly uniform.
A few rounds of importance sampling find each coordinate's quantiles, and a broken line through them straightens it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from ..distributions import log_sum_exp
from ..sampling.laplace import Ellipsoid, LogDensity, Mode
from ..sampling.metropolis import Chain, Untrusted, efficiency_of, run_chain

_KNOTS = np.array([-2.3, -1.7, -1.1, -0.4, 0.4, 1.1, 1.7, 2.3])
_FIRST_LOOK, _ROUNDS = 256, 8
_GOOD = 0.7


@dataclass(frozen=True, eq=False)
class Warp:
    """For each coordinate, the points that the standard normal values `_KNOTS` go to. It runs straight beyond them."""

    quantiles: np.ndarray

    def forward(self, straight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points, and ln of the Jacobian."""
        piece, axis = np.searchsorted(_KNOTS[1:-1], straight), np.arange(straight.shape[1])
        slopes = (np.diff(self.quantiles, axis=1) / np.diff(_KNOTS))[axis, piece]
        return self.quantiles[axis, piece] + slopes * (straight - _KNOTS[piece]), np.log(slopes).sum(axis=1)

    def backward(self, points: np.ndarray) -> np.ndarray:
        columns = []
        for column, ends in zip(points.T, self.quantiles, strict=True):
            piece = np.searchsorted(ends[1:-1], column)
            columns.append(_KNOTS[piece] + (column - ends[piece]) * (np.diff(_KNOTS) / np.diff(ends))[piece])
        return np.column_stack(columns)

    def of(self, log_density: LogDensity) -> LogDensity:
        """The same density in the straightened coordinates."""

        def warped(straight: np.ndarray) -> np.ndarray:
            points, log_jacobian = self.forward(straight)
            return log_density(points) + log_jacobian

        return warped


@dataclass(frozen=True, eq=False)
class Proposal:
    """A Gaussian in straightened coordinates, with the last round's `points` and their log importance ratios."""

    warp: Warp
    gaussian: Mode
    points: np.ndarray
    log_ratios: np.ndarray


def sample_chain(log_density: LogDensity, mode: Mode, count: int, rng: np.random.Generator) -> tuple[Chain, Warp]:
    """The chain, in straightened coordinates. One that fails its diagnostics is run again with a wider proposal, which
    reaches the tail that it missed at far less cost than NUTS. After that it raises `Untrusted`."""
    proposal = adapt(log_density, mode, rng)
    warped, gaussian = proposal.warp.of(log_density), proposal.gaussian
    for _ in range(2):
        try:
            return run_chain(warped, gaussian, count, rng), proposal.warp
        except Untrusted:
            gaussian = replace(gaussian, root=gaussian.root * (1 + 0.45 / len(mode.centre) ** 0.5))
    return run_chain(warped, gaussian, count, rng), proposal.warp


def adapt(log_density: LogDensity, mode: Mode, rng: np.random.Generator) -> Proposal:
    """Start from the Gaussian at the mode, and stop once the proposal is good or no longer improves."""
    size, sds = len(mode.centre), np.linalg.norm(mode.root, axis=1)
    warp = Warp(mode.centre[:, None] + np.minimum(sds, 2.0)[:, None] * _KNOTS)
    gaussian, shares = Ellipsoid(np.zeros(size), mode.root / sds[:, None]), [0.0, 0.0]
    for round_number in range(_ROUNDS):
        count, nu = (1500 + 300 * size, 6.0 + size) if round_number else (_FIRST_LOOK, 10.0 + 4 * size)
        straight, proposed = gaussian.draw(count, rng, nu)
        points, log_jacobian = warp.forward(straight)
        with np.errstate(all="ignore"):
            ratios = log_density(points) + log_jacobian - proposed
        shares.append(share := efficiency_of(ratios))
        if not round_number and share > 0.9:
            break
        if round_number:
            warp, gaussian = _fitted(points, ratios)
        if round_number > 1 and (share > _GOOD or 0.3 < share < 1.1 * shares[-2]):
            break
    return Proposal(warp, Mode(gaussian.centre, gaussian.root, 0.0, True), points, ratios)


def _fitted(points: np.ndarray, log_ratios: np.ndarray) -> tuple[Warp, Ellipsoid]:
    """While too few points carry the weight, it is tempered, which moves only part of the way to the posterior."""
    for _ in range(60):
        if efficiency_of(log_ratios) > 0.08:
            break
        log_ratios = 0.8 * log_ratios
    weights, quantiles = np.exp(log_ratios - log_sum_exp(log_ratios)), []
    for column in points.T:
        order = column.argsort()
        quantiles.append(np.interp(ndtr(_KNOTS), np.cumsum(weights[order]) - weights[order] / 2, column[order]))
    warp = Warp(np.array(quantiles))
    straight = warp.backward(points)
    centre = weights @ straight
    return warp, Ellipsoid(centre, np.linalg.cholesky(((straight - centre).T * weights) @ (straight - centre)))
