"""A costly, smooth log density of a few coordinates, interpolated between the points at which it was computed.

With many groups, one value of the variances costs a large factorisation and a chain needs thousands. But so many
groups also make the density nearly a polynomial, which a hundred values or so pin down.
"""

import math

import numpy as np

from ..sampling.laplace import LogDensity
from .marginal import Marginal

_COSTLY = 80_000  # The `work` from which interpolating is the quicker.
_MOST_KNOWN = 1000


def for_chains(marginal: Marginal) -> LogDensity:
    """Its errors are about 1e-4 nats, far below those of the draws."""
    return _quickest(marginal, 5e-3)


def for_grids(marginal: Marginal) -> LogDensity:
    """Its errors are about 1e-6 nats, like those of the quadrature. With as many weights as rows it would be larger."""
    return marginal.log_density if marginal.is_saturated else _quickest(marginal, 1e-4)


def _quickest(marginal: Marginal, tolerance: float) -> LogDensity:
    size = len(marginal.scales) + len(marginal.partials)
    return Interpolated(marginal.log_density, size, tolerance) if marginal.work > _COSTLY else marginal.log_density


class Interpolated:
    """Each call computes `exact` values at its most doubtful points, until the others can be read off between them.

    A doubt is the gap to an interpolant of lower order. It may be `tolerance` at the peak, and more where the density
    is low. If that takes too many values, all are computed.
    """

    def __init__(self, exact: LogDensity, size: int, tolerance: float) -> None:
        self.exact, self.tolerance, self.degree = exact, tolerance, 4 if size <= 5 else 3
        self.least = 2 * math.comb(size + self.degree, size)
        self.points, self.values = np.empty((0, size)), np.empty(0)
        self.curves: list[LogDensity] = []

    def __call__(self, points: np.ndarray) -> np.ndarray:
        found, is_open = np.empty(len(points)), np.ones(len(points), bool)
        while is_open.any():
            rest = np.flatnonzero(is_open)
            if max(len(self.values), self.least) > _MOST_KNOWN:
                found[rest] = self.exact(points[rest])
                break
            if not self.curves:
                chosen = np.random.default_rng(0).permutation(rest)[: self.least]
            else:
                found[rest], rough = (curve(points[rest]) for curve in self.curves)
                depths = np.maximum(self.values.max() - np.maximum(found[rest], rough), 0.0)
                doubts = abs(found[rest] - rough) * np.exp(-depths / 4)
                is_open[rest] = ~(doubts <= self.tolerance)
                chosen = rest[np.argsort(-doubts)[: min(len(self.values) // 10, np.count_nonzero(is_open))]]
                if not len(chosen):
                    break
            found[chosen], is_open[chosen] = self.exact(points[chosen]), False
            self._learn(points[chosen], found[chosen])
        return found

    def _learn(self, points: np.ndarray, values: np.ndarray) -> None:
        from scipy.interpolate import RBFInterpolator

        is_finite = np.isfinite(values)
        self.points, self.values = (
            np.vstack([self.points, points[is_finite]]),
            np.append(self.values, values[is_finite]),
        )
        if self.least <= len(self.values) <= _MOST_KNOWN:
            orders = {"quintic": self.degree, "cubic": self.degree - 1}
            try:
                self.curves = [RBFInterpolator(self.points, self.values, kernel=k, degree=d) for k, d in orders.items()]
            except np.linalg.LinAlgError:  # A point is repeated, or all lie on a few lines.
                self.curves = []
