"""The joint density of a two-class `Logistic` with group terms, and its gradient, at many points together."""

import math
from itertools import pairwise

import numpy as np

from ...models.families import LOG_2PI
from ...models.logistic import LogisticSetup
from ...tables.indexed import by_row
from ...tables.spiked import Spiked, axes
from ...tables.table import Table
from ..sampling.basis import weighted_gram
from ..sampling.laplace import Ellipsoid
from ..sampling.threads import added_in_halves
from .axes import Axes
from .summary import Layout

_BLOCK_ROWS, _BLOCK_POINTS = 2048, 32
_NUDGE = 1e-6
_FEW_EFFECTS = 40


class Joint:
    """A point holds z in units of its prior's sds, each grouping's offsets, and then the `Axes` of the variances.

    The log odds are linear in the `_weights`: z, then every group's effects.
    """

    def __init__(self, setup: LogisticSetup, sds: np.ndarray, table: Table) -> None:
        assert setup.effects
        self.effects, self.sds, self.count = setup.effects, sds, len(table)
        self.axes, groupings = Axes(self.effects.scales, self.effects.partials), self.effects.groupings
        varying = [self.effects.basis(k, table) for k in range(len(groupings))]
        layout = Layout(np.empty((len(table), 0)), [each.codes(table) for each in groupings], varying)
        ends = np.cumsum([len(sds), *(math.prod(self.effects.shape(k)) for k in range(len(groupings)))])
        self.segments, self.width = [slice(*pair) for pair in pairwise(ends)], int(ends[-1])
        # Signed, so that each row gives the log odds against its own label.
        signs = 1.0 - 2 * setup.codes(table)[:, None]
        basis = by_row(setup.basis(table) * signs)
        members = (layout.indicators([len(each.levels) for each in groupings], main=-1) * signs).tocsr()
        self._squares = np.append(weighted_gram(basis, np.ones(len(table))).diagonal() * sds**2, (members**2).sum(0))
        step = max(_BLOCK_ROWS, self.width)
        self._blocks = [(basis[at : at + step], members[at : at + step]) for at in range(0, len(table), step)]
        singles = ((one.astype(np.float32), other.astype(np.float32)) for one, other in self._blocks)
        self._singles = [(one, other, other.T) for one, other in singles]

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """As the PyMC model's free variables."""
        offsets = {f"offset_{k}": self._part(points, k) for k, _, _ in self.effects}
        return {"z": points[:, : len(self.sds)] * self.sds} | self.axes.named(points[:, self.width :]) | offsets

    def log_density(self, points: np.ndarray) -> np.ndarray:
        if len(points) > _BLOCK_POINTS:
            return np.concatenate(list(map(self.log_density, np.array_split(points, -(-len(points) // _BLOCK_POINTS)))))
        standard, tail = np.hsplit(points, [self.width])
        (z, effects), total = self._weights(points, self._roots(tail), np.float64), self.axes.log_prior(tail)
        for basis, members in self._blocks:
            odds = basis @ z + members @ effects
            total -= (np.maximum(odds, 0) + np.log1p(np.exp(-abs(odds)))).sum(axis=0)
        return total - 0.5 * (np.vecdot(standard, standard) + self.width * LOG_2PI)

    def force(self, points: np.ndarray) -> np.ndarray:
        """In single precision, and by differences along the few axes: it only steers."""
        tail, count = points[:, self.width :], len(points)
        nudged = np.vstack([tail, *(tail + each for each in _NUDGE * np.eye(tail.shape[1]))])
        roots = [each.reshape(-1, count, *each.shape[1:]) for each in self._roots(nudged)]
        priors = self.axes.log_prior(nudged).reshape(-1, count)
        slopes = self._slopes(*self._weights(points, [each[0] for each in roots], np.float32))
        found, rises = np.empty(points.shape), priors[1:] - priors[0]
        found[:, : len(self.sds)] = slopes[:, : len(self.sds)] * self.sds
        for k, root in enumerate(roots):
            by_effects = self._part(slopes, k)
            found[:, self.segments[k]] = _product(by_effects, root[0]).reshape(count, -1)
            rises += ((root[1:] - root[0]) * (by_effects.mT @ self._part(points, k))).sum(axis=(2, 3))
        found[:, : self.width] -= points[:, : self.width]
        found[:, self.width :] = rises.T / _NUDGE
        return found

    def rough(self) -> Ellipsoid:
        """No effects yet, each able to move the log odds by about 1. Warm-up can turn all but many offsets."""
        squares = self._squares[None].copy()
        sds = [(self.count / self._part(squares, k)[0].sum(axis=0)) ** 0.5 for k, _, _ in self.effects]
        with np.errstate(all="ignore"):
            places = [each.axis(sd) for each, sd in zip(self.effects.scales, np.concatenate(sds), strict=True)]
        tail = np.append(np.nan_to_num(places, posinf=0.0, neginf=0.0), np.zeros(len(self.effects.partials)))
        for k, root in enumerate(self._roots(tail[None])):
            self._part(squares, k)[...] *= (root**2).sum(axis=2)
        entries = np.append((1 + squares[0] / 5) ** -0.5, np.full(len(tail), (self.count / 5) ** -0.5))
        small = (each for each in self.segments if each.stop - each.start <= _FEW_EFFECTS)
        few = axes(len(entries), np.r_[: len(self.sds), *small, self.width : len(entries)])
        return Ellipsoid(np.append(np.zeros(self.width), tail), Spiked(entries, 0 * few, few.T))

    def _part(self, values: np.ndarray, number: int) -> np.ndarray:
        """Points x groups x terms."""
        return values[:, self.segments[number]].reshape(len(values), *self.effects.shape(number))

    def _roots(self, tail: np.ndarray) -> list[np.ndarray]:
        values = self.axes.named(tail)
        return [each.root(values) for each in self.effects.covariances]

    def _weights(self, points: np.ndarray, roots: list[np.ndarray], dtype: type) -> list[np.ndarray]:
        """Two arrays of weights x points."""
        effects = [_product(self._part(points, k), root.mT).reshape(len(points), -1) for k, root in enumerate(roots)]
        parts = points[:, : len(self.sds)] * self.sds, np.hstack(effects)
        return [np.ascontiguousarray(each.T, dtype) for each in parts]

    def _slopes(self, z: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Points x the gradient of the log likelihood by the weights."""

        def over(part: slice) -> np.ndarray:
            total = np.zeros((self.width, z.shape[1]), np.float32)
            for basis, members, turned in self._singles[part]:
                odds = members @ effects
                odds += basis @ z
                np.tanh(np.multiply(odds, 0.5, out=odds), out=odds)
                odds += 1  # Twice the probability of the other label.
                total[: len(z)] += (odds.T @ basis).T
                total[len(z) :] += turned @ odds
            return total

        total = added_in_halves(over, len(self._singles), self.count * z.shape[1] * (2 + len(z) // 32))
        return np.multiply(total.T, -0.5, dtype=float, order="C")


def _product(stack: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return stack * matrices if matrices.shape[1] == 1 else stack @ matrices
