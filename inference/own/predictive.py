"""The predictive distribution under any likelihood: an equal mixture, over draws, of PyMC's own densities."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from ..distributions import Distribution, ScaleMixture, invert, log_sum_exp
from .graphs import Values
from .likelihood import VALUE, Likelihood

_SIMULATED = 20_000  # Values a row, where a moment or a CDF has no formula.
_PROBITS = np.linspace(-5.5, 5.5, 23)
_TAIL_INDEX = {"t": 0, "halfstudentt": 0, "invgamma": 0, "pareto": 0}  # The parameter at which moments end.
_NO_MEAN = ("cauchy", "halfcauchy")
_GAUSSIAN_TAILS = ("skewnormal", "halfnormal", "truncated_normal", "uniform", "beta", "triangular", "kumaraswamy")


def mixture_over(likelihood: Likelihood, given: Values, count: int, seed: int, known: np.ndarray) -> Distribution:
    """For `count` draws. Rows that are not `known` were given stand-in inputs, and come out as NaN."""
    if likelihood.family not in ("normal", "t"):
        return DrawMixture(likelihood, given, count, seed, np.where(known, 0.0, np.nan))
    *nu, loc, scale = likelihood.parameters(given)
    return ScaleMixture(np.full((count, 1), 1 / count), np.where(known, loc, np.nan), scale, nu[0] if nu else None)


def curve_over(likelihood: Likelihood, given: Values, count: int, known: np.ndarray) -> Distribution | None:
    """The distribution over draws of each row's expected value, or of its centre where tails leave it none."""
    if likelihood.family in ("t", "cauchy"):
        centres: np.ndarray | None = likelihood.parameters(given)[-2]
    else:
        centres = likelihood.moments(given)[0]
    return None if centres is None else Points(np.where(known, np.broadcast_to(centres, (count, len(known))), np.nan))


@dataclass(frozen=True, eq=False)
class Points:
    """Equal masses at draws x rows of values."""

    values: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.values.mean(axis=0), self.values.var(axis=0)

    def has_moment(self, order: float) -> bool:
        return True

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return function(self.values).mean(axis=0)

    def log_moment(self, rate: float) -> np.ndarray:
        return log_sum_exp(rate * self.values) - math.log(len(self.values))

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.values[0] + t), np.nan, (self.values <= t).mean(axis=0))

    def logpdf(self, t: np.ndarray) -> np.ndarray:
        """Smoothed by a Gaussian kernel of Silverman's width."""
        count = len(self.values)
        return ScaleMixture(
            np.full((count, 1), 1 / count), self.values, 1.06 * count**-0.2 * self.values.std(axis=0)[None]
        ).logpdf(t)

    def quantile(self, q: float) -> np.ndarray:
        return np.quantile(self.values, q, axis=0, method="inverted_cdf")

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.values[spread_picks(len(self.values), count, rng)]


def spread_picks(held: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Positions among the draws, each used as evenly as can be."""
    return rng.permutation(np.resize(rng.permutation(held), wanted))


@dataclass(frozen=True, eq=False)
class DrawMixture:
    """`gaps` is NaN in the rows that lack an input, and zero elsewhere."""

    likelihood: Likelihood
    given: Values
    count: int
    seed: int
    gaps: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.likelihood.moments(self.given)
        mean = (self._simulated.values if means is None else means).mean(axis=0) + self.gaps
        if variances is None or means is None:
            variance = self._simulated.moments()[1]
        else:
            with np.errstate(invalid="ignore"):
                variance = np.where(np.isinf(mean), np.inf, (variances + (means - mean) ** 2).mean(axis=0))
        return mean + (0 if self.has_moment(1) else np.inf), variance + self.gaps + (
            0 if self.has_moment(2) else np.inf
        )

    def has_moment(self, order: float) -> bool:
        if (position := _TAIL_INDEX.get(self.likelihood.family)) is not None:
            return bool(np.all(order < self.likelihood.parameters(self.given)[position]))
        return order < 1 or self.likelihood.family not in _NO_MEAN

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if self.likelihood.is_discrete or not self._has_cdf:
            return self._simulated.expectation(function)
        shares = np.exp(-0.5 * _PROBITS**2) / np.exp(-0.5 * _PROBITS**2).sum()
        return shares @ function(self._at_probits)

    def log_moment(self, rate: float) -> np.ndarray:
        """Under tails that are exponential or heavier, any chance of a large scale makes it infinite."""
        if self.likelihood.family in _GAUSSIAN_TAILS:
            return np.log(self.expectation(lambda t: np.exp(rate * t)))
        return self.gaps + np.inf

    def cdf(self, t: np.ndarray) -> np.ndarray:
        t = np.floor(t) if self.likelihood.is_discrete else t
        each = self.likelihood.cdf(self._at(t))
        return self._simulated.cdf(t) if each is None else np.where(np.isnan(t), np.nan, each.mean(axis=0) + self.gaps)

    def logpdf(self, t: np.ndarray) -> np.ndarray:
        each = self.likelihood.log_density(self._at(t))
        found = log_sum_exp(each) - math.log(len(each))
        if self.likelihood.is_discrete:
            found = np.where(t == np.floor(t), found, -np.inf)
        return np.where(np.isnan(t), np.nan, found + self.gaps)

    def quantile(self, q: float) -> np.ndarray:
        if not self._has_cdf:
            return self._simulated.quantile(q)
        # Simulation only brackets the answer, which then comes from the CDF.
        low, start, high = np.quantile(self._rough, [q / 2, q, (1 + q) / 2], axis=0, method="inverted_cdf")
        reach = np.maximum(high - low, 1.0 if self.likelihood.is_discrete else 1e-9 * abs(start) + 1e-300)
        for _ in range(200):
            too_high, too_low = self.cdf(low) >= q, self.cdf(high) < q
            if not (too_high | too_low).any():
                break
            low, high, reach = low - reach * too_high, high + reach * too_low, 2 * reach
        if not self.likelihood.is_discrete:
            # Censoring and hurdles put a step in the CDF, which Newton's method could only creep towards.
            on_step = (self.cdf(start) >= q) & (self.cdf(np.nextafter(start, -np.inf)) < q)
            ends = np.where(on_step, start, np.array([low, high]))
            return invert(lambda t: (self.cdf(t), np.exp(self.logpdf(t))), q, start, ends[0], ends[1])
        while (np.floor((low + high) / 2) > low).any() and np.isfinite(np.nansum(high)) and np.nanmax(high) < 2**53:
            middle = np.floor((low + high) / 2)
            is_enough = self.cdf(middle) >= q
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return high

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        picks = spread_picks(self.count, count, rng)
        drawn = {each.name: self.given[each.name][picks] for each in self.likelihood.drawn if each.name in self.given}
        return self.likelihood.sample({**self.given, **drawn}, count, rng) + self.gaps

    def _at(self, t: np.ndarray) -> Values:
        return {
            **self.given,
            VALUE: np.clip(np.nan_to_num(t), -(2.0**62), 2.0**62) if self.likelihood.is_discrete else t,
        }

    @cached_property
    def _has_cdf(self) -> bool:
        return self.likelihood.cdf(self.given) is not None

    @cached_property
    def _at_probits(self) -> np.ndarray:
        return np.array([self.quantile(float(q)) for q in ndtr(_PROBITS)])

    @cached_property
    def _rough(self) -> np.ndarray:
        return self.sample(200, np.random.default_rng(self.seed))

    @cached_property
    def _simulated(self) -> Points:
        repeats = -(-_SIMULATED // self.count)
        return Points(
            self.likelihood.sample(self.given, self.count, np.random.default_rng(self.seed), repeats) + self.gaps
        )
