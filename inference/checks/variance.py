"""Unequal variance: does the size of the residuals change along a predictor or with the fitted value?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtri

from ..fit import Fit
from . import limits
from .axes import FITTED, Axis, bin_count, bin_means
from .common import OVERDISPERSED, chance, log_response, series
from .findings import Finding, skipped
from .residuals import Residuals, along

NAME = "unequal variance"


@dataclass(frozen=True, eq=False)
class Spread:
    """The mean size of the residuals in each bin of an axis, and the chance of so clear a change on any axis."""

    axis: Axis
    bins: np.ndarray
    sizes: np.ndarray
    p: float
    merit: float

    @property
    def ratio(self) -> float:
        return float(self.sizes.max() / max(self.sizes.min(), 1e-3 * self.sizes.max(), 1e-300))

    def contrast(self) -> str:
        labels = self.axis.bin_labels(self.bins)
        wide, narrow = labels[self.sizes.argmax()], labels[self.sizes.argmin()]
        return f"{self.ratio:.1f} times as wide where {self.axis.label} is {wide} as where it is {narrow}"


def unequal_variance(fit: Fit, residuals: Residuals, noise: np.ndarray) -> tuple[Finding, np.ndarray]:
    """The finding, and the noise with any change in its size divided out."""
    layout = residuals.layout
    if not layout.axes:
        return skipped(NAME, "There is no predictor along which the spread could change."), noise
    found: list[Spread] = []
    axes, shown, slack = list(layout.axes), noise, 1 - layout.leverage.mean()
    while axes and len(found) < 3:
        scores = _size_scores(noise)
        spreads = [_spread(axis, noise, scores, slack, len(layout.axes)) for axis in axes]
        clear = [each for each in spreads if each.p < limits.VARIANCE_LEVEL and each.ratio > limits.LEAST_SPREAD_RATIO]
        # A predictor is of more use to the reader than the fitted value that mostly repeats it.
        worst = max(clear or spreads, key=lambda each: each.merit * (0.85 if each.axis.label == FITTED else 1))
        if not clear:
            break
        found.append(worst)
        axes.remove(worst.axis)
        noise = noise / np.maximum(_local_size(worst, noise), 1e-9)
    worst = found[0] if found else worst
    data = along(worst.axis, shown)
    if not found:
        message = f"The spread is even enough. At most, the residuals are {worst.contrast()} ({chance(worst.p)})."
        return Finding(NAME, "pass", message, data=data), noise
    message = f"The noise has unequal variance: the residuals are {worst.contrast()} ({chance(worst.p)})."
    if found[1:]:
        message += f" The spread also changes with {series([each.axis.label for each in found[1:]])}."
    return Finding(NAME, "warning", message, _remedy(fit, residuals, worst, shown), data), noise


def _size_scores(noise: np.ndarray) -> np.ndarray:
    """Fligner and Killeen's standardised scores, whose ranks keep heavy tails from passing for a change in spread.

    Under skewed noise an error in the fitted mean moves them too, so their response to a shift is taken off.
    """
    sizes = abs(noise).round(12)
    scores = ndtri(0.5 + Axis("", "", sizes).ranks / 2)
    order, step = np.argsort(sizes), max(0.3 * np.median(sizes), 1e-12)
    up, down = (np.interp(abs(noise[order] + shift), sizes[order], scores[order]).mean() for shift in (step, -step))
    scores -= (up - down) / (2 * step) * np.clip(noise, -15 * step, 15 * step)
    return (scores - scores.mean()) / max(scores.std(), 1e-9)


def _spread(axis: Axis, noise: np.ndarray, scores: np.ndarray, slack: float, tests: int) -> Spread:
    """Squared residuals are correlated, which inflates a statistic by at most 1 / `slack`."""
    bins = axis.bins(bin_count(len(noise)))
    if axis.levels is not None or axis.distinct <= 3:
        between = slack * np.bincount(bins) @ bin_means(bins, scores) ** 2
        p, merit = chdtrc(bins.max(), between), between - bins.max()
    else:
        shapes = np.linalg.qr(np.polynomial.legendre.legvander(2 * axis.ranks - 1, 3))[0][:, 1:]
        trend, *bends = slack * (scores @ shapes) ** 2
        p = 2 * min(chdtrc(1, trend), chdtrc(3, trend + sum(bends)))
        merit = max(trend - 1, trend + sum(bends) - 3)
    return Spread(axis, bins, bin_means(bins, abs(noise)), float(p * tests), float(merit))


def _local_size(spread: Spread, noise: np.ndarray) -> np.ndarray:
    """The mean size of each row's neighbours along the axis."""
    axis = spread.axis
    if axis.levels is not None:
        return spread.sizes[spread.bins]
    bins = axis.bins(bin_count(len(noise), least=20, most=50))
    sizes = np.maximum(bin_means(bins, abs(noise)), 1e-9)
    return np.interp(axis.ranks, bin_means(bins, axis.ranks), sizes)


def _remedy(fit: Fit, residuals: Residuals, spread: Spread, noise: np.ndarray) -> str:
    if fit.posterior.target.is_count:
        return OVERDISPERSED
    label, logged = spread.axis.label, log_response(fit)
    varying = f"let sigma vary with {label} in a PyMC model of your own, which po.fit takes as it is."
    varying = f"fit each level of {label} apart, or {varying}" if spread.axis.levels is not None else varying
    means = fit.sampled_left_out.mean
    if logged and means is not None:
        ranks = Axis("", "", means[residuals.layout.positions]).ranks
        if abs(noise)[ranks > 0.5].mean() > 1.15 * abs(noise)[ranks <= 0.5].mean():
            return f"The spread grows with the mean, so fit {logged} and compare. Otherwise {varying}"
    return f"Do not rely on the intervals as they are: {varying}"
