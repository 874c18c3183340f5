"""The fast chain: independence Metropolis, with Student-t proposals around the mode.

No proposal depends on the chain's state, so all their densities come from one batched call. The chain is valid MCMC
for any posterior, but mixes only where the proposal covers it, so it is handed back only when its diagnostics pass.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...tables.progress import progress
from ..distributions import log_sum_exp
from ..posterior import Evidence
from .convergence import CHAINS, LEAST_RUN, Convergence, chain_length
from .evidence import importance
from .laplace import Ellipsoid, LogDensity, Mode
from .psis import smoothed_weights
from .threads import one_thread

_MOST_K = 0.5
_PILOT, _WARM_UP = 256, 25
_LEAST_EFFICIENCY, _FAIR_EFFICIENCY, _GOOD_EFFICIENCY = 0.3, 0.6, 0.75
_FAR = "the posterior is far from Gaussian"
Tailored = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]  # Points, and their log ratios.


class Untrusted(Exception):
    """The fast chain does not suit this posterior. The message is a clause that says why."""


@dataclass(frozen=True, eq=False)
class Chain:
    """Points of `CHAINS` equal chains, one after another, with at least as many draws as were asked for."""

    points: np.ndarray
    sample_stats: dict[str, np.ndarray]
    pareto_k: float
    convergence: Convergence
    evidence: Evidence


@one_thread()
def run_chain(
    log_density: LogDensity,
    mode: Mode,
    count: int,
    rng: np.random.Generator,
    others: Sequence[Mode] = (),
    patient: bool = True,
    nu_each: float = 4.0,
) -> Chain:
    """Sample, or raise `Untrusted`. Any `others` are further peaks, among which the chain then jumps.

    Unless it is `patient`, it gives up on proposals that are not fairly good from the start. They have `nu_each`
    degrees of freedom for each dimension.
    """
    if not mode.converged:
        raise Untrusted("the posterior has no smooth peak")
    masses = np.array([each.log_integral for each in (mode, *others)])
    shares = np.maximum(np.exp(masses - masses.max()), 0.05)
    # Tails heavier than the Gaussian's, but by less in many dimensions, where a small nu would waste most proposals.
    proposal = _Proposal((mode, *others), shares / shares.sum(), max(10.0, nu_each * len(mode.centre)))
    efficiency = efficiency_of(_propose(log_density, proposal, _PILOT, rng)[2])
    if efficiency < (_LEAST_EFFICIENCY / 4 if patient else _FAIR_EFFICIENCY):
        raise Untrusted(_FAR)
    if efficiency < _GOOD_EFFICIENCY:
        points, _, ratios = _propose(log_density, proposal, LEAST_RUN, rng)
        proposal = proposal.matched(points, ratios)
    stride = 1 if efficiency >= _GOOD_EFFICIENCY else 2
    points, heights, ratios = _propose(log_density, proposal, _needed(count, stride), rng)
    try:
        return _judged(points, heights, ratios, stride, rng)
    except Untrusted:
        if not patient or efficiency_of(ratios) < _LEAST_EFFICIENCY / 4:
            raise
    proposal = replace(proposal.matched(points, ratios), nu=max(proposal.nu / 2, 6.0))
    return _judged(*_propose(log_density, proposal, _needed(count, stride + 1), rng), stride + 1, rng)


@one_thread()
def run_tailored_chain(log_density: LogDensity, propose: Tailored, count: int, rng: np.random.Generator) -> Chain:
    """As `run_chain`, for a model that has better proposals of its own."""
    with np.errstate(all="ignore"):
        points, ratios = propose(_needed(count, 2), rng)
        return _judged(points, log_density(points), np.where(np.isfinite(ratios), ratios, -np.inf), 2, rng)


def _needed(count: int, stride: int) -> int:
    return CHAINS * (_WARM_UP + stride * chain_length(count))


def _judged(
    points: np.ndarray, heights: np.ndarray, ratios: np.ndarray, stride: int, rng: np.random.Generator
) -> Chain:
    """The chains through some proposals, or `Untrusted`."""
    if efficiency_of(ratios) < _LEAST_EFFICIENCY:
        raise Untrusted(_FAR)
    if (pareto_k := float(smoothed_weights(ratios[None])[1][0])) > _MOST_K:
        raise Untrusted(f"the Pareto k of its importance ratios is {pareto_k:.2f}")
    states = _walk(ratios.reshape(CHAINS, -1), rng)
    kept = states[:, _WARM_UP::stride].ravel()
    convergence = Convergence.of({"a parameter": points[kept], "the log density": heights[kept]}, CHAINS)
    if convergence.faults:
        raise Untrusted(" and ".join(convergence.faults))
    accepted = (states == np.arange(states.size).reshape(states.shape))[:, _WARM_UP::stride].ravel()
    return Chain(points[kept], {"lp": heights[kept], "accepted": accepted}, pareto_k, convergence, importance(ratios))


@dataclass(frozen=True, eq=False)
class _Proposal:
    """A mixture of Student-t densities, usually of one."""

    parts: tuple[Ellipsoid, ...]
    shares: np.ndarray
    nu: float

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if len(self.parts) == 1:
            return self.parts[0].draw(count, rng, self.nu)
        sizes = zip(self.parts, rng.multinomial(count, self.shares), strict=True)
        points = rng.permutation(np.vstack([part.draw(size, rng, self.nu)[0] for part, size in sizes]))
        return points, log_sum_exp(self._log_terms(points))

    def matched(self, points: np.ndarray, log_ratios: np.ndarray) -> "_Proposal":
        """Each part moved towards the moments of the posterior mass that it accounts for."""
        terms = self._log_terms(points)
        weights = np.exp(terms - log_sum_exp(terms)) * smoothed_weights(log_ratios[None])[0]
        masses = weights.sum(axis=1)
        parts = zip(self.parts, weights, masses, strict=True)
        moved = tuple(_matched(part, points, each / mass) if mass > 0.02 else part for part, each, mass in parts)
        return _Proposal(moved, np.maximum(masses, 0.05) / np.maximum(masses, 0.05).sum(), self.nu)

    def _log_terms(self, points: np.ndarray) -> np.ndarray:
        return np.array([part.log_density(points, self.nu) for part in self.parts]) + np.log(self.shares)[:, None]


def _propose(
    log_density: LogDensity, proposal: _Proposal, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, the posterior's log density at each, and the log importance ratios."""
    points, proposed = proposal.draw(count, rng)
    heights = np.empty(count)
    with np.errstate(all="ignore"), progress("Sampling", count) as report:
        for start in range(0, count, 512):
            heights[start : start + 512] = log_density(points[start : start + 512])
            report(start + 512)
    heights[~np.isfinite(heights)] = -np.inf
    return points, heights, heights - proposed


def efficiency_of(log_ratios: np.ndarray) -> float:
    """Importance sampling's effective share of the draws."""
    if not np.isfinite(log_ratios.max()):
        return 0.0
    ratios = np.exp(log_ratios - log_ratios.max())
    return float(ratios.mean() ** 2 / np.mean(ratios**2))


def _matched(proposal: Ellipsoid, points: np.ndarray, weights: np.ndarray) -> Ellipsoid:
    """Move to the weighted mean, and towards the weighted covariance as far as it stands out from its own noise."""
    centre, size = weights @ points, points.shape[1]
    standard = replace(proposal, centre=centre).standardised(points).T
    change = (standard * weights) @ standard.T - np.eye(size)
    noise = math.sqrt(weights @ weights)
    change *= np.maximum(1 - 6 * noise**2 * (1 + np.eye(size)) / np.maximum(change**2, 1e-300), 0.0)
    values, vectors = np.linalg.eigh(np.eye(size) + change)
    return Ellipsoid(centre, proposal.root @ vectors * np.sqrt(np.maximum(values, 0.5)))


def _walk(log_ratios: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For chains x steps of proposals, the flat position of the one that each chain holds after each step."""
    ratios = log_ratios.ravel().tolist()
    bars = (log_ratios + rng.standard_exponential(log_ratios.shape)).ravel().tolist()
    states, held = [], 0
    for position, bar in enumerate(bars):
        if bar >= ratios[held] or not position % log_ratios.shape[1]:
            held = position
        states.append(held)
    return np.reshape(states, log_ratios.shape)
