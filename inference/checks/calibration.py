"""Do left-out predictions come true as often as they claim, overall and along each predictor?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrik, kolmogi, kolmogorov

from ..fit import Fit
from ..posterior import POINT_METHODS
from . import limits
from .axes import FITTED, Axis, bin_count, bin_means
from .common import OVERDISPERSED, chance
from .findings import Finding
from .residuals import Layout, Residuals

PROB = 0.9
_MOST_PANELS = 6


@dataclass(frozen=True, eq=False)
class Tally:
    """How often an event came about in each bin of an axis, beside how often it was expected to."""

    axis: Axis
    bins: np.ndarray
    count: np.ndarray
    share: np.ndarray
    expected: np.ndarray
    p: np.ndarray

    @classmethod
    def of(cls, axis: Axis, bins: np.ndarray, events: np.ndarray, expected: np.ndarray) -> "Tally":
        """A binomial is more spread than a sum of unequal chances with its mean, so its tails are safe ones."""
        count, hits, mean = np.bincount(bins), np.bincount(bins, events), np.clip(bin_means(bins, expected), 0, 1)
        p = 2 * np.minimum(bdtr(hits, count, mean), bdtr(count - hits, count, 1 - mean))
        return cls(axis, bins, count, hits / count, mean, p)

    @property
    def least_p(self) -> float:
        """Among the bins whose gap matters, allowing for their number."""
        return float(self.p[abs(self.share - self.expected) > limits.LEAST_SHARE_GAP].min(initial=1) * len(self.p))

    def data(self, **more: Any) -> dict[str, Any]:
        inside = np.clip(self.expected, 1e-9, 1 - 1e-9)
        lower, upper = (np.ceil(bdtrik(level, self.count, inside) - 1e-9) / self.count for level in (0.025, 0.975))
        shares = {"count": self.count, "share": self.share, "expected": self.expected, "lower": lower, "upper": upper}
        return {"label": self.axis.label, "bins": tuple(self.axis.bin_labels(self.bins)), **shares, **more}

    def at(self, position: int) -> str:
        return f"{self.axis.label} is {self.axis.bin_labels(self.bins)[position]}"


def loo_pit(residuals: Residuals) -> Finding:
    pit, count = np.sort(residuals.pit), len(residuals.pit)
    distance = float(abs(pit - (np.arange(count) + 0.5) / count).max() + 0.5 / count)
    p, grid = kolmogorov(distance * count**0.5), np.linspace(0, 1, 101)
    data = {
        "grid": grid,
        "difference": np.searchsorted(pit, grid, side="right") / count - grid,
        "band": np.full(len(grid), kolmogi(0.05) / count**0.5),
        "counts": np.histogram(pit, 10, (0, 1))[0],
    }
    figures = f"their distribution is at most {distance:.1%} from uniform, {chance(p)}"
    if p > limits.PIT_LEVEL or distance < limits.LEAST_SHARE_GAP:
        return Finding("LOO-PIT", "pass", f"Left-out rows fall evenly within their predictions ({figures}).", data=data)
    below, central = (pit < 0.5).mean(), (abs(pit - 0.5) < 0.25).mean()
    message = (
        f"Left-out rows fall unevenly within their predictions ({figures}): {below:.0%} lie below the median and "
        f"{central:.0%} inside the central 50% interval, where half should do each."
    )
    remedy = (
        "The noise has another shape than the model gives it. Look for a grouping that the formula lacks, for a "
        "response with few distinct values or a limit, and for a prior that holds the fit in place."
    )
    if not residuals.layout.axes:
        remedy = "The values have another shape than the model gives them. If they form clusters, fit a Mixture."
    return Finding("LOO-PIT", "warning", message, remedy, data)


def coverage(fit: Fit, residuals: Residuals, variance: Finding) -> Finding:
    """Where the test of variance has shown that the spread changes, a gap along that axis needs no second proof."""
    covered = (abs(residuals.pit - 0.5) <= PROB / 2).astype(float)
    rows, expected = len(covered), np.full(len(covered), PROB)
    whole = Tally.of(Axis("", "", expected), np.zeros(rows, int), covered, expected)
    tallies = [Tally.of(axis, axis.bins(bin_count(rows)), covered, expected) for axis in residuals.layout.axes]
    shown = variance.data["label"] if variance.verdict == "warning" else None
    tallies.sort(key=lambda each: (each.axis.label != shown, each.least_p, each.axis.label == FITTED, each.p.min()))
    flags = [_is_uneven(each, covered, len(tallies), each.axis.label == shown) for each in tallies]
    order = sorted(range(len(tallies)), key=lambda at: not flags[at])[:_MOST_PANELS]
    panels = [tallies[at].data(flagged=flags[at]) for at in order]
    data = {"prob": PROB, "covered": float(covered.mean()), "panels": panels}
    message = f"The {PROB:.0%} intervals cover {covered.mean():.0%} of left-out rows"
    if any(flags):
        worst = tallies[order[0]]
        low, high = int(worst.share.argmin()), int(worst.share.argmax())
        message += (
            f" overall, but coverage is uneven along {worst.axis.label}: {worst.share[low]:.0%} where {worst.at(low)}, "
            f"and {worst.share[high]:.0%} where {worst.at(high)}."
        )
        remedy = f"Read the intervals as too narrow where {worst.at(low)}. "
        remedy += (
            "Mending the unequal variance mends this." if shown else f"Let the spread vary with {worst.axis.label}."
        )
        return Finding("coverage", "warning", message, remedy, data)
    if whole.least_p < limits.CALIBRATION_LEVEL:
        is_narrow = covered.mean() < PROB
        message += f", so they are too {'narrow' if is_narrow else 'wide'} ({chance(whole.least_p)})."
        remedy = "If beta is fixed or sigma has a tight prior, let the data set the noise. Otherwise use fewer terms."
        if is_narrow and fit.posterior.target.is_count:
            remedy = OVERDISPERSED
        elif is_narrow and fit.method in POINT_METHODS:
            remedy = f"A fit by {fit.method!r} leaves out some of its own uncertainty. Fit with method='auto'."
        return Finding("coverage", "warning", message, remedy, data)
    return Finding(
        "coverage", "pass", message + ", with no clear gap along any predictor" * bool(tallies) + ".", data=data
    )


def _is_uneven(tally: Tally, covered: np.ndarray, tests: int, is_proven: bool) -> bool:
    against_rest = Tally.of(tally.axis, tally.bins, covered, np.full(len(covered), covered.mean()))
    is_clear = max(tally.least_p, against_rest.least_p) * tests < limits.CALIBRATION_LEVEL
    return bool(is_clear or (is_proven and np.ptp(tally.share) > 2 * limits.LEAST_SHARE_GAP))


def class_calibration(fit: Fit, layout: Layout, names: list[str], outcomes: np.ndarray, proba: np.ndarray) -> Finding:
    """`outcomes` and `proba` have a row for each of the named classes."""
    rows, rng = outcomes.shape[1], fit.request.rng("calibration")
    left_out = fit.sampled_left_out
    freedom = np.fmax(left_out.fitted - left_out.scores.sum(), layout.basis.shape[1])  # Group effects count too.
    curves, panels = [], []
    for name, events, expected in zip(names, outcomes, proba, strict=True):
        # Leaving a row out moves its probability away from its label. Where probabilities hardly vary, that alone
        # would sort the rows into bins, so the order is blurred by more than the move.
        blur = rng.normal(0, min(0.25, 4 * freedom / rows), rows)
        bins = Axis("", "", expected + blur).bins(bin_count(rows, least=25, most=10))
        curves.append((name, Tally.of(Axis("its probability", "", expected), bins, events, expected)))
        panels += [(name, Tally.of(axis, axis.bins(bin_count(rows)), events, expected)) for axis in layout.axes]
    panels.sort(key=lambda each: (each[1].least_p, each[1].p.min()))
    judged = [(tally.least_p * len(group), name, tally) for group in (curves, panels) for name, tally in group]
    p, name, worst = min(judged, key=lambda each: each[0])
    level = 4 * limits.CALIBRATION_LEVEL  # Labels have no checks of the noise to share false alarms with.
    curves.sort(key=lambda each: each[1].least_p)
    data = {
        "curves": [tally.data(label=name) for name, tally in curves[:_MOST_PANELS]],
        "panels": [t.data(of=of, flagged=t.least_p * len(panels) < level) for of, t in panels[:_MOST_PANELS]],
    }
    if p > level:
        gap = np.mean([tally.count @ abs(tally.share - tally.expected) / rows for _, tally in curves])
        message = (
            "Left-out probabilities match how often each class occurs, overall and along each predictor. "
            f"The mean gap is {100 * gap:.1f} percentage points."
        )
        return Finding("calibration", "pass", message, data=data)
    at = int(np.where(abs(worst.share - worst.expected) > limits.LEAST_SHARE_GAP, worst.p, 2).argmin())
    is_curve = any(worst is tally for _, tally in curves)
    where = f"In one band of {worst.count[at]:,} rows" if is_curve else f"Where {worst.at(at)}"
    message = (
        f"The probabilities are miscalibrated. {where}, the model gives {name} a probability of "
        f"{worst.expected[at]:.0%} on average, and it occurs in {worst.share[at]:.0%} ({chance(p)})."
    )
    remedy = "Compare with a Logistic that has fewer terms or a spline, and with GaussianClassifier(covariance='full')."
    if not is_curve:
        term = worst.axis.text if worst.axis.levels else f"bs({worst.axis.text}, df=5)"
        remedy = f"Compare with a Logistic that has the term {term}."
    return Finding("calibration", "warning", message, f"Do not base costs or rejections on these yet. {remedy}", data)
