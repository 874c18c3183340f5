"""Structure left in the mean of the residuals: curvature along a predictor, and interactions.

The strongest pattern is taken out before the next is looked for, so one cause is reported once. What is then left goes
on to the checks of the noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ...tables import functions
from ...tables.limits import DEGREE
from ..fit import Fit
from . import limits
from .axes import FITTED, Axis
from .common import chance, design_of, log_response, series
from .findings import Finding, skipped
from .probes import Gain, Remainder, orthonormal, resistant_residuals
from .residuals import Layout, Residuals, along

_MOST_PATTERNS = 4
_SCREENED_COLUMNS = 200
_TESTED_PAIRS = 8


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


def search_numbers(residuals: Residuals) -> tuple[Search, np.ndarray]:
    """The patterns, and the residuals without them, each scaled to the same variance."""
    layout, gross = residuals.layout, residuals.gross
    # Left-out residuals times this are ordinary ones, which are orthogonal to the model's terms.
    values, kept = residuals.scores * np.sqrt(1 - layout.leverage), 1.0 - gross
    basis = orthonormal(layout.basis * kept[:, None]) if gross.any() else layout.basis
    rest = Remainder(values * kept, basis, kept, floor=limits.LEAST_NOISE**2)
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


def findings(fit: Fit, layout: Layout, search: Search) -> list[Finding]:
    both = [_curvature(fit, layout, search), _interaction(fit, search)]
    return both[::-1] if search.found and len(search.found[0].axes) == 2 else both


def _search(layout: Layout, rest: Remainder, shown: np.ndarray, least: float, searches: int) -> Search:
    numeric = [axis for axis in layout.axes if axis.levels is None]
    powers = {axis: _missing_power(axis, rest) if layout.knows_terms else 2 for axis in numeric}
    powers = {axis: power for axis, power in powers.items() if power < axis.distinct}
    predictors = [axis for axis in layout.axes if axis.label != FITTED]
    found: list[Pattern] = []
    first: tuple[Pattern, ...] = ()
    while len(found) < _MOST_PATTERNS:
        tried = [_curve(axis, power, rest, searches * len(powers)) for axis, power in powers.items()]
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
        powers = {axis: power for axis, power in powers.items() if (axis,) != best.axes and axis.label != FITTED}
        if best.axes[0].label == FITTED:
            break
    return Search(tuple(found), first, shown)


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
    return (first.contrasts()[:, :, None] * second.contrasts()[:, None, :]).reshape(len(first.values), -1)


def _pairs(axes: Sequence[Axis], rest: Remainder, searches: int) -> Iterator[Pattern]:
    """Score every pair by two matrix products, and test the most promising in full."""
    pairs = list(combinations(range(min(len(axes), _SCREENED_COLUMNS)), 2))
    tests = searches * len(pairs)
    if len(pairs) > _TESTED_PAIRS:
        blocks = [axis.contrasts() for axis in axes[:_SCREENED_COLUMNS]]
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


def _explained(pattern: Pattern) -> str:
    return f"{pattern.gain.share:.0%} of what the model leaves unexplained ({chance(pattern.gain.p)})"


def _curvature(fit: Fit, layout: Layout, search: Search) -> Finding:
    found = [each for each in search.found if len(each.axes) == 1]
    tried = [each for each in search.tried if len(each.axes) == 1]
    if not tried:
        return skipped("curvature", "No numeric predictor has more distinct values than the model already fits.")
    worst = found[0] if found else max(tried, key=lambda each: each.gain.merit)
    label, data = worst.axes[0].label, along(worst.axes[0], search.shown)
    if not found and search.found and worst.gain.p < limits.CURVATURE_LEVEL:
        message = f"The residuals bend along {label}, but no longer once the interaction is allowed for."
        return Finding("curvature", "skipped", message, "Add the interaction, then check again.", data, "interaction")
    if not found:
        message = f"The residuals show no bend that matters. A curve along {label} would add most: {_explained(worst)}."
        return Finding("curvature", "pass", message, data=data)
    shape = "curvature" if _is_used(fit, worst.axes[0]) else "a trend or curvature"
    message = f"The model misses {shape} along {label}: a curve there would account for {_explained(worst)}."
    if others := [each.axes[0].label for each in found[1:]]:
        message += f" The residuals also bend along {series(others)}."
    remedy = " ".join(_curve_remedy(fit, layout, each) for each in found)
    if logged := log_response(fit):
        remedy += f" If effects multiply, compare a fit of {logged}."
    return Finding("curvature", "warning", message, remedy, data)


def _is_used(fit: Fit, axis: Axis) -> bool:
    """Whether any of the model's terms depends on the axis."""
    design = design_of(fit)
    if design is None or axis.label == FITTED:
        return True
    sources = {source for column in design.columns for source, _, _ in column.monomial}
    return any(axis.label in design.inputs[source].expression.columns for source in sources)


def _curve_remedy(fit: Fit, layout: Layout, pattern: Pattern) -> str:
    axis, design = pattern.axes[0], design_of(fit)
    if axis.label == FITTED:
        return "The effects do not simply add up: transform the response, or add squares and products of predictors."
    if design is None and not fit.posterior.target.classes:
        return f"Let the mean bend with {axis.label}, by a power of it or a spline."
    for each in design.inputs if design else ():
        if each.expression.function in functions.BASES and axis.label in each.expression.columns:
            return f"Give {each.label} more than its {len(each.means)} basis functions."
    spline = f"the spline bs({axis.text}, df={max(6, pattern.power + 4)})"
    term = f"I({axis.text}**{pattern.power})" if pattern.power > 1 else axis.text
    if fit.posterior.target.classes:
        return f"Fit a Logistic with {f'{term} added' if pattern.is_power else spline}."
    if degree := getattr(fit.model, "degree", 0):
        if pattern.is_power:
            return f"Compare with degree {degree + 1}, and with a Regression on {spline}."
        return f"Compare with a Regression on {spline}, which can bend where degree {degree} cannot."
    if not _is_used(fit, axis):
        return f"Use a model with a term in {axis.label}, such as a Polynomial of degree 1 or more."
    if pattern.is_power and layout.knows_terms:
        return f"Add {term} to the formula."
    return f"Replace the terms in {axis.label} with {spline}."


def _interaction(fit: Fit, search: Search) -> Finding:
    found = [each for each in search.found if len(each.axes) == 2]
    tried = [each for each in search.tried if len(each.axes) == 2]
    if not tried:
        return skipped("interaction", "There is no pair of predictors whose product could be added and tested.")
    worst = found[0] if found else max(tried, key=lambda each: each.gain.merit)
    first, second = pair = tuple(axis.label for axis in worst.axes)
    if not found and search.found and worst.gain.p < limits.INTERACTION_LEVEL:
        message = f"The product of {first} and {second} would help, but no longer once the curve is allowed for."
        return Finding("interaction", "skipped", message, "Add the curve, then check again.", {}, "curvature")
    if not found:
        message = f"No product of two predictors matters. {first} by {second} would add most: {_explained(worst)}."
        return Finding("interaction", "pass", message, data={"pair": pair})
    message = f"The effect of {first} depends on {second}: their interaction would account for {_explained(worst)}."
    terms = series([_product_term(fit, *each.axes) for each in found])
    remedy = f"Add {terms} to the formula{' of a Logistic' if fit.posterior.target.classes else ''}."
    if design_of(fit) is None and not fit.posterior.target.classes:
        remedy = f"Add the product of {first} and {second} to the mean."
    return Finding("interaction", "warning", message, remedy, {"pair": pair})


def _product_term(fit: Fit, first: Axis, second: Axis) -> str:
    for group, other in ((first, second), (second, first)):
        if group.levels is not None and not _is_used(fit, group) and _is_used(fit, other):
            return f"(1 + {other.text} | {group.text})"
    return f"{first.text}:{second.text}"
