"""The search for patterns in the mean of the residuals: curves along a predictor, and products of two.

The strongest pattern is taken out before the next is looked for, so one cause is reported once. What is then left goes
on to the checks of the noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from ...tables.limits import DEGREE
from ..fit import Fit
from . import limits
from .axes import FITTED, Axis, bin_count
from .common import design_of
from .probes import Gain, Remainder, orthonormal, resistant_residuals
from .residuals import Layout, Residuals

_MOST_PATTERNS = 4
_SCREENED_COLUMNS = 200
_TESTED_PAIRS = 8
_TESTED_CURVES = 12
_FEW_VALUES = 4  # An axis with no more may be fitted exactly already, and then is no test.


@dataclass(frozen=True, eq=False)
class Pattern:
    """A curve along one axis, or an interaction of two. `gain.p` allows for the number of patterns tried.

    `power` is the lowest power of the axis that the model lacks, and `is_power` whether that alone would do.
    """

    axes: tuple[Axis, ...]
    gain: Gain
    power: int = 0
    is_power: bool = False

    def columns(self) -> np.ndarray:
        """Enough to take the pattern out."""
        if len(self.axes) == 2:
            return _products(*self.axes)
        axis = self.axes[0]
        return np.column_stack([axis.powers(self.power + 1), axis.waves(_wave_count(axis, self.power))])


@dataclass(frozen=True, eq=False)
class Search:
    """The patterns `found`, strongest first, and all that were `tried` on the residuals as they came."""

    found: tuple[Pattern, ...]
    tried: tuple[Pattern, ...]
    shown: np.ndarray


def search_numbers(fit: Fit, residuals: Residuals) -> tuple[Search, np.ndarray]:
    """The patterns, and the residuals without them, each scaled to the same variance."""
    layout, gross = residuals.layout, residuals.gross
    # Left-out residuals times this are ordinary ones, which are orthogonal to the model's terms.
    values, kept = residuals.scores * np.sqrt(1 - layout.leverage), 1.0 - gross
    basis = orthonormal(layout.basis * kept[:, None]) if gross.any() else layout.basis
    rest = Remainder(values * kept, basis, kept, floor=limits.LEAST_NOISE**2)
    if not layout.knows_terms and design_of(fit) and fit.posterior.parameter_count > 0.01 * fit.rows_used:
        # With few rows a term, left-out means are noisy, and the errors lean against them although nothing is missing.
        layout = replace(layout, axes=tuple(axis for axis in layout.axes if axis.label != FITTED))
    search = _search(layout, rest, residuals.scores, limits.LEAST_EXPLAINED, 1)
    if search.found:
        rest = Remainder(values, layout.basis, np.ones(len(values)))
        for pattern in search.found:
            rest = rest.without(pattern.columns())
    if gross.any():
        basis = rest.basis if search.found else layout.basis
        return search, resistant_residuals(values, basis) / np.sqrt(1 - layout.leverage)
    return search, rest.values / np.sqrt(np.maximum(rest.slack, 1e-3))


def search_classes(layout: Layout, outcomes: np.ndarray, proba: np.ndarray) -> Search:
    """For the class, of those along the first axis, whose Pearson residuals show the most."""
    searches = []
    for outcome, p in zip(outcomes, proba, strict=True):
        sd = np.sqrt(np.maximum(p * (1 - p), 1e-3))
        rest = Remainder((outcome - p) / sd, orthonormal(layout.basis * sd[:, None]), sd, floor=1.0)
        searches.append(_search(layout, rest, outcome - p, limits.LEAST_EXPLAINED_OF_CLASSES, len(proba)))
    return max(searches, key=lambda each: max((pattern.gain.merit for pattern in each.found), default=-np.inf))


def _search(layout: Layout, rest: Remainder, shown: np.ndarray, least: float, searches: int) -> Search:
    numeric, start = [axis for axis in layout.axes if axis.levels is None], rest
    power_of = cache(lambda axis: _missing_power(axis, start) if layout.knows_terms else 2)
    numeric = [axis for axis in numeric if axis.distinct > _FEW_VALUES or power_of(axis) < axis.distinct]
    predictors = [axis for axis in layout.axes if axis.label != FITTED]
    found: list[Pattern] = []
    first: tuple[Pattern, ...] = ()
    while len(found) < _MOST_PATTERNS:
        lacking = (axis for axis in _promising(numeric, rest) if power_of(axis) < axis.distinct)
        tried = [_curve(axis, power_of(axis), rest, searches * len(numeric)) for axis in lacking]
        tried += _pairs(predictors, rest, searches)
        first = first or tuple(tried)
        levels = {1: limits.CURVATURE_LEVEL, 2: limits.INTERACTION_LEVEL}
        clear = [each for each in tried if each.gain.p < levels[len(each.axes)] and each.gain.share > least]
        if not clear:
            break
        # Something is amiss. The term that explains most names it, even if few rows leave its own test in doubt.
        rivals = [each for each in tried if each.gain.p < 0.2 and each.gain.merit > 12]
        best = max([*clear, *rivals], key=lambda each: each.gain.merit)
        found.append(best)
        rest = rest.without(best.columns())
        numeric = [axis for axis in numeric if (axis,) != best.axes and axis.label != FITTED]
        if best.axes[0].label == FITTED:
            break
    return Search(tuple(found), first, shown)


def _promising(axes: list[Axis], rest: Remainder) -> list[Axis]:
    """The axes to test in full. A test takes a pass over all the model's terms, and this score takes none."""
    if len(axes) <= _TESTED_CURVES:
        return axes
    moves, squares = rest.values * rest.weights, rest.weights**2
    variance = max(rest.total / rest.spare, rest.floor)

    def score(axis: Axis) -> float:
        bins = axis.bins(bin_count(len(moves), most=8))
        steps = np.sum(np.bincount(bins, moves) ** 2 / np.maximum(np.bincount(bins, squares), 1e-12))
        bend = (moves @ axis.bend) ** 2 / max(squares @ axis.bend**2, 1e-12)
        return np.inf if axis.label == FITTED else max(steps / variance - 2 * bins.max(), bend / variance - 2)

    return sorted(axes, key=score, reverse=True)[:_TESTED_CURVES]


def _missing_power(axis: Axis, rest: Remainder) -> int:
    lacking = (power for power in range(1, DEGREE + 1) if rest.novel(axis.powers(power)[:, -1:]).shape[1])
    return axis.distinct if axis.distinct == 2 and not rest.novel(axis.powers(1)).size else next(lacking, DEGREE + 1)


def _wave_count(axis: Axis, power: int) -> int:
    return min(power + 6, axis.distinct - 1, len(axis.values) // 20 + power + 1)


def _curve(axis: Axis, power: int, rest: Remainder, tests: int) -> Pattern:
    simple = rest.gain(axis.powers(power))
    flexible = rest.gain(axis.waves(_wave_count(axis, power)))
    best = max(simple, flexible, key=lambda gain: gain.merit)
    gain = replace(best, p=2 * tests * min(simple.p, flexible.p))
    return Pattern((axis,), gain, power, simple.merit >= flexible.merit - 3)


def _products(first: Axis, second: Axis) -> np.ndarray:
    return (first.contrasts[:, :, None] * second.contrasts[:, None, :]).reshape(len(first.values), -1)


def _pairs(axes: Sequence[Axis], rest: Remainder, searches: int) -> Iterator[Pattern]:
    """Score every pair by two matrix products, and test the most promising in full."""
    pairs = list(combinations(range(min(len(axes), _SCREENED_COLUMNS)), 2))
    tests = searches * len(pairs)
    if len(pairs) > _TESTED_PAIRS:
        blocks = [axis.contrasts for axis in axes[:_SCREENED_COLUMNS]]
        starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
        starts = starts[starts <= _SCREENED_COLUMNS]
        columns = np.hstack(blocks[: len(starts) - 1])
        sums = (columns.T * (rest.values * rest.weights)) @ columns
        squares = (columns * rest.weights[:, None]) ** 2
        scores = sums**2 / np.maximum(squares.T @ columns**2, 1e-12)
        scores = np.maximum.reduceat(np.maximum.reduceat(scores, starts[:-1], axis=0), starts[:-1], axis=1)
        rows, others = np.triu_indices(len(scores), 1)
        pairs = [(rows[at], others[at]) for at in np.argsort(-scores[rows, others])[:_TESTED_PAIRS]]
    for first, second in pairs:
        gain = rest.gain(_products(axes[first], axes[second]))
        if np.isfinite(gain.merit):
            yield Pattern((axes[first], axes[second]), replace(gain, p=gain.p * tests))
