"""One distribution per row, for a block of rows. Arrays are components x rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..models.families import normal_log_density, student_log_density

_TINY = 1e-150
_MANY_ROWS = 200
_NEAR = 2e-3  # In sds. An expansion to second order leaves about its cube.


def log_sum_exp(terms: np.ndarray, axis: int = 0) -> np.ndarray:
    """As SciPy's, whose checks cost more than the sum itself on the small arrays of a fit."""
    top = np.max(terms, axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0.0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(terms - top).sum(axis=axis)) + np.squeeze(top, axis)


class Distribution(Protocol):
    """A moment that does not exist is infinite. A row with a missing input is NaN throughout."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance."""

    def has_moment(self, order: float) -> bool: ...

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """E f(t), for a function that grows no faster than a power."""

    def log_moment(self, rate: float) -> np.ndarray:
        """ln E exp(rate t)."""

    def cdf(self, t: np.ndarray) -> np.ndarray: ...

    def logpdf(self, t: np.ndarray) -> np.ndarray: ...

    def quantile(self, q: float) -> np.ndarray: ...

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """count x rows."""


@dataclass(frozen=True, eq=False)
class ScaleMixture:
    """A weighted mixture of Gaussians, or of Student-t densities if `nu` is given. The arrays broadcast, and
    `weights` is a single column.

    A finite mixture stands in for a continuous one, whose tails it cannot show, so these are stated: moments exist
    below the order `moment_limit`, and E exp(r t) exists for |r| below `rate_limit`. `typical` is a single
    row that the others nearly repeat, but for a shift and a stretch; it saves solving for each one's quantiles.
    """

    weights: np.ndarray
    loc: np.ndarray
    scale: np.ndarray
    nu: np.ndarray | None = None
    moment_limit: float = math.inf
    rate_limit: np.ndarray | float = math.inf
    typical: "ScaleMixture | None" = None

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self._average(self.loc)
        if not self.has_moment(2):
            return (mean if self.has_moment(1) else mean + math.inf), mean + math.inf
        spread = self.scale**2 if self.nu is None else self.scale**2 * self.nu / (self.nu - 2)
        return mean, self._average(spread + (self.loc - mean) ** 2)

    def has_moment(self, order: float) -> bool:
        return order < self.moment_limit and (self.nu is None or bool(np.all(order < self.nu)))

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        # The trapezoid rule on the probit scale, where the integrand falls off like a Gaussian.
        probits = np.linspace(-8, 8, 65)
        shares = np.exp(-0.5 * probits**2) / np.exp(-0.5 * probits**2).sum()
        points = (self.loc - np.sign(z) * self.scale * self._standard(ndtr(-abs(z))) for z in probits)
        return np.asarray(sum(share * self._average(function(t)) for share, t in zip(shares, points, strict=True)))

    def log_moment(self, rate: float) -> np.ndarray:
        with np.errstate(divide="ignore"):
            value = log_sum_exp(np.log(self.weights) + rate * self.loc + 0.5 * (rate * self.scale) ** 2)
        exists = self.nu is None and abs(rate) < self.rate_limit
        return np.where(exists, value, value + math.inf)

    def cdf(self, t: np.ndarray) -> np.ndarray:
        z = (t - self.loc) / np.maximum(self.scale, _TINY)
        return self._average(ndtr(z) if self.nu is None else stdtr(self.nu, z))

    def log_terms(self, t: np.ndarray) -> np.ndarray:
        """Each component's log weight plus log density."""
        scale = np.maximum(self.scale, _TINY)
        with np.errstate(divide="ignore", over="ignore"):
            if self.nu is None:
                return np.log(self.weights) + normal_log_density(t, self.loc, scale)
            return np.log(self.weights) + student_log_density(t, self.nu, self.loc, scale)

    def logpdf(self, t: np.ndarray) -> np.ndarray:
        return log_sum_exp(self.log_terms(t))

    def quantile(self, q: float) -> np.ndarray:
        if len(self.weights) == 1:
            return (self.loc + self.scale * self._standard(q))[0]
        if self.typical:
            return self._from_typical(self.typical, q)
        if self.loc.shape[1] < _MANY_ROWS or self.scale.shape != self.loc.shape or self.nu is not None:
            return self._solved(q)
        return self._from_typical(self._rows([int(np.isfinite(self.loc[0]).argmax())]), q)

    def _from_typical(self, typical: "ScaleMixture", q: float) -> np.ndarray:
        """Put each component where it stands at the typical row's quantile, and expand the CDF about those points."""
        standing, shares, slopes = typical._standing(q)
        with np.errstate(all="ignore"):
            gaps = standing * self.scale
            gaps += self.loc
            found = shares @ gaps
            gaps -= found
            gaps /= self.scale
            excess = slopes[0] @ gaps
            excess += slopes[1] @ np.square(gaps, out=gaps)
            found += excess * (shares @ self.scale)
            is_near = gaps.max(axis=0) <= _NEAR**2
        if not is_near.all():
            far = np.flatnonzero(~is_near)
            found[far] = self._rows(far)._solved(q, found[far])
        return found

    def _standing(self, q: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At one row's quantile: each component's z and share of the density, and the expansion's coefficients."""
        if q not in self._standings:
            scale = np.maximum(self.scale, _TINY)
            z = (self._solved(q) - self.loc) / scale
            heights = self.weights * np.exp(-0.5 * z**2)
            with np.errstate(invalid="ignore"):
                shares, slopes = heights / scale / np.sum(heights / scale), np.hstack([heights, heights * z / 2]).T
                self._standings[q] = z, shares[:, 0], slopes / heights.sum()
        return self._standings[q]

    @cached_property
    def _standings(self) -> dict[float, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return {}

    def _rows(self, rows: np.ndarray | list[int]) -> "ScaleMixture":
        return replace(self, loc=self.loc.take(rows, axis=1), scale=self.scale.take(rows, axis=1))

    def _solved(self, q: float, start: np.ndarray | None = None) -> np.ndarray:
        if q > 0.5:  # The upper tail is the lower tail of the mirror image, where a CDF keeps its digits.
            return -replace(self, loc=-self.loc)._solved(1 - q, None if start is None else -start)
        each = self.loc + self.scale * self._standard(q)
        if start is None or not np.isfinite(start).all():
            centre = self._average(self.loc)
            width = np.sqrt(self._average(self.scale**2 + (self.loc - centre) ** 2))
            start = centre + width * self._standard(q).mean()
        return invert(self._cdf_and_pdf, q, start, each.min(axis=0), each.max(axis=0))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        shape = np.broadcast_shapes(self.weights.shape, self.loc.shape, self.scale.shape)
        picks = rng.choice(shape[0], size=(count, shape[1]), p=self.weights[:, 0] / self.weights[:, 0].sum())

        def picked(values: np.ndarray) -> np.ndarray:
            return np.take_along_axis(np.broadcast_to(values, shape), picks, axis=0)

        noise = rng.standard_normal(picks.shape) if self.nu is None else rng.standard_t(picked(self.nu))
        return picked(self.loc) + picked(self.scale) * noise

    def _standard(self, q: float) -> np.ndarray:
        return ndtri(q) if self.nu is None else stdtrit(self.nu, q)

    def _average(self, values: np.ndarray) -> np.ndarray:
        return self.weights[:, 0] @ values if len(values) > 1 else values[0]

    def _cdf_and_pdf(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.nu is not None:
            return self.cdf(t), np.exp(self.log_terms(t)).sum(axis=0)
        inverse = 1 / np.maximum(self.scale, _TINY)
        z = (t - self.loc) * inverse
        return self._average(ndtr(z)), self._average(np.exp(-0.5 * z * z) * inverse) / math.sqrt(2 * math.pi)


def invert(
    cdf_and_pdf: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    q: float,
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """Solve cdf(t) = q for every row by Newton's method, halving the bracket when a step would leave it."""
    t = np.clip(start, low, high)
    with np.errstate(all="ignore"):
        for _ in range(200):
            cdf, pdf = cdf_and_pdf(t)
            low, high = np.where(cdf < q, t, low), np.where(cdf < q, high, t)
            newton = t - (cdf - q) / pdf
            inside = (newton >= low) & (newton <= high)
            # Newton's method squares the error, so a last step from 1e-5 leaves about 1e-10.
            done = (inside & (abs(cdf - q) <= 1e-5 * min(q, 1 - q))) | ~(high - low > 4e-16 * abs(t))
            t = np.where(inside, newton, (low + high) / 2)
            if done.all():
                break
    return t
