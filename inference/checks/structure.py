"""Curvature and interaction: the patterns found in the residuals, each with the term that would mend it."""

from ...tables import functions
from ..fit import Fit
from . import limits
from .axes import FITTED, Axis
from .common import chance, design_of, log_response, series
from .findings import Finding, skipped
from .patterns import Pattern, Search
from .residuals import Layout, along


def findings(fit: Fit, layout: Layout, search: Search) -> list[Finding]:
    both = [_curvature(fit, layout, search), _interaction(fit, search)]
    return both[::-1] if search.found and len(search.found[0].axes) == 2 else both


def _explained(pattern: Pattern) -> str:
    share = f"{pattern.gain.share:.0%}" if pattern.gain.share > 0.005 else "under 1%"
    return f"{share} of what the model leaves unexplained ({chance(pattern.gain.p)})"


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
