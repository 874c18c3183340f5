"""E f(x) under a law: by a sum where it has atoms, by quadrature where it has quantiles, and otherwise by sampling."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError, check_count
from .estimate import EXACT, MONTE_CARLO, QUADRATURE, Estimate, generator
from .laws import Elementwise, Law

DRAWS = 100_000
_DRAWN_AT_ONCE = 10_000_000


@dataclass(frozen=True)
class Sampling:
    """How to sample, should it come to that. Without `draws`, as many as fit in a modest array."""

    draws: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        generator(self.seed)
        if self.draws is not None:
            limits.require(check_count("draws", self.draws, 2), limits.DRAWS, "draws", "Ask for fewer.")

    def sample(self, law: Law) -> Any:
        width = law.rows or len(law.columns or "x")
        return law.sample(self.draws or min(DRAWS, max(_DRAWN_AT_ONCE // width, 200)), generator(self.seed))


def expect(law: Law, function: Elementwise, sampling: Sampling, event: Elementwise | None = None) -> Estimate:
    """Given an `event`, the conditional expectation. One that does not exist is infinite."""
    with np.errstate(all="ignore"):
        if law.atoms and (atoms := law.atoms()):
            return _summed(*atoms, function, event)
        if law.ppf and event is None:
            found = _by_quadrature(law, function) if law.rows is None else _by_trapezoids(law, function, 29)
            if found is not None:
                return found
        return _sampled(law, sampling.sample(law), function, event)


def truncated(law: Law, low: Any, high: Any) -> Law:
    """A law with quantiles, given that its value lies between two others."""
    cdf, sf, ppf, isf = law.cdf, law.sf, law.ppf, law.isf
    assert cdf and sf and ppf and isf
    below, above, mass = cdf(low), sf(high), mass_between(law, low, high)
    if np.any(mass <= 0):
        raise PosterityError(f"Nothing can be conditioned on the interval from {low} to {high}: its probability is 0.")

    def quantile(under: np.ndarray, over: np.ndarray) -> np.ndarray:
        """From whichever tail is nearer, which keeps its digits."""
        under, over = below + under * mass, above + over * mass
        values = ppf(under) if law.rows else np.where(under < 0.5, ppf(under), isf(over))
        return np.clip(values, low, high)

    def sample(count: int, rng: np.random.Generator) -> np.ndarray:
        levels = rng.random((min(count, 2000), 1) if law.rows else count)
        return quantile(levels, 1 - levels)

    inside = Law(sample, ppf=lambda u: quantile(u, 1 - u), isf=lambda u: quantile(1 - u, u))
    return replace(inside, support=law.support, rows=law.rows)


def mass_between(law: Law, low: Any, high: Any) -> Any:
    """P(low < x <= high), from the tail in which the difference keeps its digits."""
    assert law.cdf and law.sf
    below = law.cdf(low)
    return np.maximum(np.where(below > 0.5, law.sf(low) - law.sf(high), law.cdf(high) - below), 0)


def applied(function: Elementwise, values: Any) -> np.ndarray:
    """A user's function at many values. One written for single numbers, such as `math.exp`, works too."""
    if not callable(function):
        raise PosterityError(f"Give a function, such as lambda x: x**2, not {function!r}.")
    try:
        results = function(values)
    except (TypeError, ValueError) as error:
        if isinstance(error, PosterityError) or isinstance(values, pd.DataFrame):
            raise
        results = np.vectorize(function, otypes=[float])(values)
    try:
        results = np.asarray(results, dtype=float)
    except (TypeError, ValueError):
        raise PosterityError(
            "An expectation is of numbers, and these are labels. Give a function that turns them into numbers."
        ) from None
    if results.ndim and len(results) != len(values):
        raise PosterityError(
            "The function must give a result for each value. Vectors reach it as the rows of an array: use x[:, 0]."
        )
    return results if results.ndim else np.full(len(values), results)


def _undefined() -> PosterityError:
    return PosterityError(
        "The function is undefined (NaN) at values that the distribution takes. Restrict it, as in given=(0, None)."
    )


def _impossible(how: str) -> PosterityError:
    return PosterityError(f"Nothing can be conditioned on this event: {how}.")


def _summed(values: Any, p: np.ndarray, function: Elementwise, event: Elementwise | None) -> Estimate:
    kept = (p > 0) if event is None else (p > 0) & (applied(event, values) > 0)
    if not kept.any():
        raise _impossible("its probability is 0")
    terms = applied(function, values[kept])
    if np.isnan(terms).any():
        raise _undefined()
    return Estimate(np.tensordot(p[kept] / p[kept].sum(), terms, 1), 0.0, EXACT)


def _sampled(law: Law, values: Any, function: Elementwise, event: Elementwise | None) -> Estimate:
    terms = applied(function, values)
    kept = np.ones(len(values), bool) if event is None else applied(event, values) > 0
    kept = np.broadcast_to(kept.reshape(kept.shape + (1,) * (terms.ndim - kept.ndim)), terms.shape)
    count, is_known = kept.sum(axis=0), ~np.isnan(values[0]) if law.rows else True
    if np.any((count < 2) & is_known):
        raise _impossible(f"it is too rare to occur in {len(values):,} draws. Widen it, or ask for more draws")
    if np.any(np.isnan(terms) & kept & is_known):
        raise _undefined()
    _refuse_heavy_tails(np.where(kept, abs(terms), 0))
    mean = np.where(kept, terms, 0).sum(axis=0) / count
    residuals = np.where(kept, terms - mean, 0)
    error = np.sqrt((residuals**2).sum(axis=0) / (count - 1) / count)
    if law.draws is not None:
        error = error * dependence(residuals)
    return Estimate(np.where(is_known, mean, np.nan), np.where(is_known, error, np.nan), MONTE_CARLO)


def _refuse_heavy_tails(sizes: np.ndarray) -> None:
    """Where a tenth as many terms are nearly ten times as large, over two decades, their mean does not settle."""
    if len(sizes) >= 10_000 and np.isfinite(sizes).all():
        places = len(sizes) - np.array([1000, 100, 10])
        common, rare, rarest = np.partition(sizes, places, axis=0)[places]
        if np.any((common > 0) & (rare > 5 * common) & (rarest > 5 * rare)):
            raise NotAvailable("The tails are too heavy for an average of draws to settle, and it may not exist.")


def dependence(residuals: np.ndarray) -> Any:
    """By how much the order of some draws inflates the error of their mean, as it does along a chain: batch means."""
    size = math.isqrt(len(residuals))
    if size < 10:
        return 1.0
    means = residuals[: size * size].reshape(size, size, *residuals.shape[1:]).mean(axis=1)
    with np.errstate(all="ignore"):
        return np.fmax(means.std(axis=0, ddof=1) * math.sqrt(size) / residuals.std(axis=0), 1.0)


def at_probits(law: Law, z: np.ndarray) -> np.ndarray:
    """The quantiles at normal scores, in rising order. On that scale every distribution has Gaussian tails."""
    assert law.ppf and law.isf
    shape = (-1,) if law.rows is None else (-1, 1)
    halves = ((law.ppf, z[z <= 0]), (law.isf, -z[z > 0]))
    values = np.concatenate([quantile(ndtr(half).reshape(shape)) for quantile, half in halves if len(half)])
    low, high = law.support
    # An end of the support may have an infinite density, and a quantile only lands there by rounding.
    return np.where(np.isinf(values), values, np.clip(values, np.nextafter(low, high), np.nextafter(high, low)))


def _by_quadrature(law: Law, function: Elementwise) -> Estimate | None:
    from scipy.integrate import quad

    def integrand(z: np.ndarray) -> np.ndarray:
        values = at_probits(law, z)
        terms = applied(function, values) * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        return np.where(np.isfinite(values), terms, np.nan)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy remarks on tails that are far beyond those which matter.
        if applied(function, at_probits(law, np.array([-0.3, 0.4]))).ndim > 1:
            return None
        for reach in (12, 37):
            # Off the median, where a function such as ln |x| may be infinite and yet have a mean.
            z = np.arange(-reach, reach + 0.25, 0.5) + 0.013
            terms = integrand(z)
            if np.isnan(terms[abs(z) <= 5]).any():
                raise _undefined()
            # Far out, quantiles and densities overflow. What counts is whether the terms had died away by then.
            broken = z[~np.isfinite(terms)]
            if (abs(broken) <= 1).any():
                return Estimate(terms[np.isinf(terms)][0], 0.0, QUADRATURE)
            kept = (z > broken[broken < 0].max(initial=-np.inf)) & (z < broken[broken > 0].min(initial=np.inf))
            z, terms = z[kept], terms[kept]
            size, ends = abs(terms).max(), abs(terms[[0, -1]])
            if ends.max() <= 1e-12 * size:
                break
        if ends.max() > 1e-3 * size:
            return Estimate(math.copysign(math.inf, terms[[0, -1]][ends.argmax()]), 0.0, QUADRATURE)
        scalar: Callable[[float], float] = lambda at: integrand(np.array([at]))[0]  # noqa: E731
        breaks = [at for at in (-6, -3, -1.5, 0, 1.5, 3, 6) if z[0] < at < z[-1]]
        value, error, _, *complaint = quad(
            scalar, z[0], z[-1], points=breaks, epsabs=1e-11 * size, epsrel=1e-10, limit=300, full_output=True
        )
    if "divergent" in "".join(complaint[:1]):  # At a pole, extrapolation finds a finite number that means nothing.
        return None
    return Estimate(value, error + ends.sum(), QUADRATURE) if error <= 1e-4 * size or not size else None


def _by_trapezoids(law: Law, function: Elementwise, nodes: int) -> Estimate | None:
    """For all the rows of a prediction at once. None if the function is too rough for it, as a step is."""
    z = np.linspace(-7, 7, nodes)
    values, weights = at_probits(law, z), np.exp(-0.5 * z * z)[:, None]
    terms = applied(function, values)
    if terms.shape != values.shape:
        raise PosterityError("On a prediction, the function must act on each element of an array, as np.exp does.")
    terms, is_known = terms * weights, ~np.isnan(values[len(z) // 2])
    if np.isnan(terms[abs(z) <= 5][:, is_known]).any():
        raise _undefined()
    terms = np.where(np.isnan(terms), 0.0, terms)
    fine, coarse = terms.sum(axis=0) / weights.sum(), terms[::2].sum(axis=0) / weights[::2].sum()
    size, ends = abs(terms).max(axis=0), abs(terms[[0, -1]]).max(axis=0)
    diverges = ~np.isfinite(fine) | (ends > 0.1 * size)
    error = np.where(diverges, 0.0, abs(fine - coarse) + ends)
    is_step = ((terms == 0).any(axis=0) & (terms != 0).any(axis=0)) & ((terms == 0).sum(axis=0) > len(z) // 8)
    if nodes < 100 and not is_step.any() and np.any(abs(fine - coarse)[~diverges] > 1e-4 * size[~diverges]):
        return _by_trapezoids(law, function, 4 * nodes - 3)
    if np.any(is_step | (error > 2e-3 * size)):
        return None
    value = np.where(diverges, np.copysign(np.inf, fine), fine)
    return Estimate(np.where(is_known, value, np.nan), np.where(is_known, error, np.nan), QUADRATURE)
