"""A costly likelihood of the variances, interpolated between the points at which it was computed.

With many groups, one value of the variances costs a large factorisation and a chain needs thousands. But so many
groups also make its log nearly a polynomial, which a hundred values or so pin down.
"""

import math
from contextlib import suppress

import numpy as np

from ..sampling.laplace import LogDensity
from .marginal import Marginal

_COSTLY = 80_000  # The `work` from which interpolating is the quicker.
_MOST_KNOWN = 1000, 2500
_DEEPEST = 300.0


def for_chains(marginal: Marginal) -> LogDensity:
    """Its errors are under 1e-3 nats, far below those of the draws."""
    return _quickest(marginal, 5e-3)


def for_grids(marginal: Marginal) -> LogDensity:
    """Its errors are about 1e-6 nats, like those of the quadrature. With as many weights as rows it would be larger."""
    return marginal.log_density if marginal.is_saturated else _quickest(marginal, 1e-4)


def _quickest(marginal: Marginal, tolerance: float) -> LogDensity:
    return Interpolated(marginal, tolerance) if marginal.work > _COSTLY else marginal.log_density


class Interpolated:
    """`Marginal.log_density`. Each call computes its most doubtful points, until the others can be read off.

    A doubt is the gap to an interpolant of lower order. It may be `tolerance` at the peak, and more where the density
    is low. If that takes too many values, all are computed.
    """

    def __init__(self, marginal: Marginal, tolerance: float) -> None:
        size = len(marginal.scales) + len(marginal.partials)
        self.marginal, self.tolerance, self.degree = marginal, tolerance, 4 if size <= 7 else 3
        self.least = math.comb(size + self.degree, size) + 30
        self.most = np.clip(math.sqrt(marginal.work), *_MOST_KNOWN)  # Fitting the curves has its own cost.
        self.places, self.likelihoods, self.heights = np.empty((0, size)), np.empty(0), np.empty(0)
        self.curves: list[LogDensity] = []
        # In ln(sd + floor), the level stretch down to an sd of zero is short.
        self.floors = np.full(size, -np.inf)
        for at, unfelt in enumerate(marginal.unfelt):
            self.floors[at] = math.log(unfelt) if marginal.scales[at].is_default else -np.inf

    def __call__(self, points: np.ndarray) -> np.ndarray:
        places, priors = np.logaddexp(points, self.floors), self.marginal.log_prior(points)
        found, rest = np.empty(len(points)), np.random.default_rng(0).permutation(len(points))
        while len(rest):
            if max(len(self.heights), self.least) > self.most:
                found[rest] = self.marginal.log_density(points[rest])
                break
            count = self.least
            if self.curves:
                found[rest], rough = (curve(places[rest]) + priors[rest] for curve in self.curves)
                depths = np.maximum(self.heights.max() - np.maximum(found[rest], rough), 0.0)
                doubts = abs(found[rest] - rough) * np.exp(-depths / 4)
                count = min(max(len(self.heights) // 10, 4), int(np.sum(~(doubts <= self.tolerance))))
                if not count:
                    break
                rest = rest[np.argsort(-np.nan_to_num(doubts, nan=np.inf))]
            chosen, rest = rest[:count], rest[count:]
            found[chosen] = self.marginal.log_density(points[chosen])
            self._learn(places[chosen], found[chosen] - priors[chosen], found[chosen])
        return found

    def _learn(self, places: np.ndarray, likelihoods: np.ndarray, heights: np.ndarray) -> None:
        from scipy.interpolate import RBFInterpolator

        places, likelihoods = np.vstack([self.places, places]), np.append(self.likelihoods, likelihoods)
        heights = np.append(self.heights, heights)
        # Points that all but coincide would make the equations singular, and the far slopes are too steep to help.
        kept = np.unique(places.round(4), axis=0, return_index=True)[1]
        kept = kept[heights[kept] > heights.max() - _DEEPEST]
        self.places, self.likelihoods, self.heights, self.curves = places[kept], likelihoods[kept], heights[kept], []
        if len(kept) >= self.least:
            with suppress(np.linalg.LinAlgError):  # The points lie on a few lines.
                self.curves = [
                    RBFInterpolator(self.places, self.likelihoods, kernel=kernel, degree=degree)
                    for kernel, degree in (("quintic", self.degree), ("cubic", self.degree - 1))
                ]
