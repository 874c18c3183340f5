"""The distribution of y = g(x), whose density is p(x) |dx/dy|."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.differentiate import derivative as differentiate
from scipy.optimize.elementwise import find_root

from ...tables.errors import PosterityError
from .integrals import applied, at_probits
from .laws import Elementwise, Law


class Transformed(stats.rv_continuous):
    """y = g(x). Made by `po.probability.transform`."""

    def __init__(self, law: Law, function: Elementwise, inverse: Elementwise | None) -> None:
        self._law: Any = law
        self._function, self._given_inverse = function, inverse
        probits = np.concatenate([np.arange(-37, -6, 0.5), np.arange(-6, 6, 0.02), np.arange(6, 37.5, 0.5)])
        with np.errstate(all="ignore"):
            x = at_probits(law, probits)
            y = self._forward(x)
            self._spread = float(np.ptp(x[abs(probits) < 0.7]))
        central = y[abs(probits) <= 5]
        self._sign = 1 if central[-1] > central[0] else -1
        if not (
            np.isfinite(y[abs(probits) <= 3]).all() and (self._sign * central[1:] >= self._sign * central[:-1]).all()
        ):
            raise PosterityError(
                "The function must be defined and monotone wherever the distribution has mass, or y has no single "
                "inverse. For the moments of any other function, use expectation(distribution, function)."
            )
        if (np.diff(y[abs(probits) <= 1.5]) == 0).any():
            raise PosterityError("The function is flat over part of the distribution, so y has no density there.")
        usable = np.isfinite(x) & np.isfinite(y)
        self._x, self._y = x[usable], np.maximum.accumulate(self._sign * y[usable])
        if inverse and not np.allclose(
            applied(inverse, y[abs(probits) < 2]), x[abs(probits) < 2], 0, 1e-6 * self._spread
        ):
            raise PosterityError("inverse does not undo the function. Correct it, or leave it out to have it found.")
        with np.errstate(all="ignore"):
            ends = self._forward(np.array(law.support))[:: self._sign]
        low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
        super().__init__(a=low, b=high, name="transformed")

    def jacobian(self, y: Any) -> np.ndarray:
        """|dx/dy| at y."""
        return 1 / self._slope(self._inverse(np.asarray(y, dtype=float)))

    def freeze(self, *args: Any, **keywords: Any) -> "Transformed":
        if args or keywords:
            raise PosterityError("This distribution takes no parameters. Put a shift or a scale in its function.")
        return self

    def __repr__(self) -> str:
        return f"<A transformed distribution on ({self.a:g}, {self.b:g}), with median {self.median():g}>"

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return applied(self._function, np.ravel(x)).reshape(np.shape(x))

    def _inverse(self, y: np.ndarray) -> np.ndarray:
        if self._given_inverse:
            return applied(self._given_inverse, y.ravel()).reshape(y.shape)
        target = np.clip(self._sign * y, self._y[0], self._y[-1])
        upper = np.clip(np.searchsorted(self._y, target), 1, len(self._y) - 1)
        bracket = self._x[upper - 1], self._x[upper]
        return find_root(lambda x, goal: self._sign * self._forward(x) - goal, bracket, args=(target,)).x

    def _slope(self, x: np.ndarray) -> np.ndarray:
        low, high = self._law.support
        step = 0.25 * np.minimum(np.minimum(x - low, high - x), self._spread)
        with np.errstate(all="ignore"):
            slope = differentiate(self._forward, x, initial_step=step).df
            # Next to an end of the support, a step that stays inside is too short to measure anything.
            inward = np.where(x - low < high - x, 1, -1)
            one_sided = differentiate(self._forward, x, initial_step=self._spread / 100, step_direction=inward)
        return abs(np.where((step < 1e-6 * self._spread) & one_sided.success, one_sided.df, slope))

    def _logpdf(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            x = self._inverse(y)
            scores = self._law.logpdf(x) - np.log(self._slope(x))
        is_reached = (self._sign * y >= self._y[0]) & (self._sign * y <= self._y[-1])
        return np.where(is_reached & ~np.isnan(scores), scores, -np.inf)

    def _pdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self._logpdf(np.asarray(y)))

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return (self._law.cdf if self._sign > 0 else self._law.sf)(self._inverse(np.asarray(y)))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return (self._law.sf if self._sign > 0 else self._law.cdf)(self._inverse(np.asarray(y)))

    def _ppf(self, q: np.ndarray) -> np.ndarray:
        return self._forward((self._law.ppf if self._sign > 0 else self._law.isf)(q))

    def _isf(self, q: np.ndarray) -> np.ndarray:
        return self._forward((self._law.isf if self._sign > 0 else self._law.ppf)(q))
