"""Run every check that applies to a fit, and put causes before their effects."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...tables.errors import NotAvailable
from ...tables.survey import label_text
from ..fit import Fit
from ..posterior import Draws
from . import calibration, health, influence, limits, patterns, replicates, shape, structure
from .bias import bias, two_values
from .common import affordable_draws
from .findings import Checks, Finding, skipped
from .residuals import Layout, Residuals
from .sensitivity import prior_sensitivity
from .simulation import Statistics
from .variance import unequal_variance

_DRAWS = 2000
_INFLUENCE_DRAWS = 200
_MOST_CLASSES = 12

_MEAN = ("curvature", "interaction")
_OF_RESIDUALS = ("bias", *_MEAN, "unequal variance", "skew", "heavy tails", "influential rows")
_ANY = ("response", "prior sensitivity", *_OF_RESIDUALS)
# A warning on the left is to be expected, and adds nothing, beside any of those on the right.
_CAUSES = {
    "prior sensitivity": ("collinearity",),
    "prior predictive": ("prior sensitivity",),
    "heavy tails": ("skew",),
    "calibration": ("prior sensitivity", *_MEAN),
    "LOO-PIT": (*_ANY, "coverage"),
    "posterior predictive": (*_ANY, "coverage", "LOO-PIT", "calibration"),
    "Pareto k": ("sampler", "influential rows", "heavy tails", "prior sensitivity"),
}


def check(fit: Fit, statistics: Statistics | None = None) -> Checks:
    """Check a fit against its own training rows. `statistics` maps names to further functions of y to check."""
    own, table = replicates.checked_statistics(statistics), fit.sampled_rows
    draws, kind = _draws(fit), fit.posterior.target.kind
    names, of_rows = _OF_ROWS[kind]
    predictive = ["posterior predictive", *(["own statistics"] if own else [])]
    found = [
        *_attempt(["sampler"], lambda: [health.sampler(fit)]),
        *_attempt(["collinearity"] * (kind not in ("density", "mass")), lambda: [health.collinearity(fit)]),
        *_attempt(["prior sensitivity"], lambda: [prior_sensitivity(fit, draws)]),
        *_attempt(["prior predictive"], lambda: [replicates.prior_predictive(fit)]),
        *_attempt(names, lambda: of_rows(fit, draws.thinned(_INFLUENCE_DRAWS))),
        *_attempt(predictive, lambda: replicates.posterior_predictive(fit, draws, own)),
        *_attempt([], lambda: health.importance_sampling(fit)),
        *health.training_range(fit),
        *health.notes(fit),
    ]
    note = f"The checks used a sample of {len(table):,} of the {fit.rows_used:,} rows." * (len(table) < fit.rows_used)
    return Checks(_ordered(found), note)


def _draws(fit: Fit) -> Draws:
    """As many as the checks need, however few the fit asked for. Very large ones are too dear to make twice."""
    count, most = affordable_draws(fit, _DRAWS), fit.posterior.most_draws
    if most is not None and most < fit.request.draws:
        return fit.draws.thinned(count)
    return fit.posterior.draw(count, fit.request.rng("checks"))


def _attempt(names: Sequence[str], run: Callable[[], list[Finding]]) -> list[Finding]:
    try:
        return run()
    except NotAvailable as reason:
        return [skipped(name, reason) for name in names]


def _of_numbers(fit: Fit, draws: Draws) -> list[Finding]:
    """Each check sees the residuals with the faults found before it taken out."""
    residuals, response = Residuals.of(fit), two_values(fit)
    held = bias(fit, residuals)
    search, noise = patterns.search_numbers(fit, residuals)
    mean = structure.findings(fit, residuals.layout, search)
    is_lost = np.median(abs(noise)) < limits.LEAST_NOISE or any(each.gain.share > 0.9 for each in search.found)
    variance, noise = unequal_variance(fit, residuals, noise)
    cause = _first_cause(*mean, variance)
    skew, tails = shape.skew(fit, noise, cause), shape.heavy_tails(fit, residuals, noise, cause)
    rows = influence.of_numbers(fit, draws, held.verdict == "warning")
    if search.found and (is_lost or abs(noise).max() < 4.5 * noise.std()):
        rows = replace(rows, follows=cause)
    elif np.median(abs(residuals.scores)) > 1:  # Not a few rows but most are far out.
        rows = replace(rows, follows=_first_cause(held) or "coverage")
    elif tails.follows != influence.NAME and len(residuals.scores) == len(fit.sampled_rows):
        is_explained = cause and abs(noise).max() < 4.5 * noise.std()
        rows = replace(rows, follows=cause if is_explained else _first_cause(skew))
    if residuals.gross.any() or rows.verdict == "warning":
        held = replace(held, follows=_first_cause(*mean, rows, tails, variance, skew))
    if is_lost:  # What is left is the error of a correction or of rounding, and not the noise.
        lost_in = _first_cause(*mean, rows) or "coverage"
        variance, skew = replace(variance, follows=lost_in), replace(skew, follows=lost_in)
        tails = tails if residuals.gross.any() and not search.found else replace(tails, follows=lost_in)
    coverage = calibration.coverage(fit, residuals, variance)
    if not _first_cause(variance):
        coverage = replace(coverage, follows=_first_cause(held, *mean, skew, tails, rows))
    found = [held, *mean, variance, skew, tails, rows, coverage, calibration.loo_pit(residuals)]
    return [*response, *(replace(each, follows="response") if response else each for each in found)]


def _first_cause(*findings: Finding) -> str | None:
    return next((each.name for each in findings if each.verdict == "warning" and not each.follows), None)


def _of_classes(fit: Fit, draws: Draws) -> list[Finding]:
    log_proba = fit.sampled_left_out.log_proba
    if log_proba is None:
        raise NotAvailable("This fit gives no leave-one-out probability for each class.")
    proba, codes = np.exp(log_proba), fit.posterior.observed_array(fit.sampled_rows)
    layout = Layout.of(fit, np.isfinite(proba).all(axis=1))
    classes = fit.posterior.target.classes
    common = np.argsort(-np.bincount(codes, minlength=len(classes)), kind="stable")[:_MOST_CLASSES]
    chosen = np.array([1]) if len(classes) == 2 else np.sort(common)
    outcomes, expected = (codes[layout.positions] == chosen[:, None]).astype(float), proba[layout.positions].T[chosen]
    mean = structure.findings(fit, layout, patterns.search_classes(layout, outcomes, expected))
    rows = influence.of_classes(fit, draws, np.nan_to_num(proba, nan=1.0), codes)
    rows = replace(rows, follows=_first_cause(*mean))
    names = [f"{fit.posterior.target.names[0]} = {label_text(classes[code])}" for code in chosen]
    return [*mean, rows, calibration.class_calibration(fit, layout, names, outcomes, expected)]


def _of_labels(fit: Fit, draws: Draws) -> list[Finding]:
    raise NotAvailable("This model gives labels without probabilities. For those, fit a Logistic.")


def _of_joint(fit: Fit, draws: Draws) -> list[Finding]:
    return [influence.of_joint(fit, draws)]


# For each kind of target, the findings that rest on left-out rows, and what makes them.
_OF_ROWS = {
    "numeric": ((*_OF_RESIDUALS, "coverage", "LOO-PIT"), _of_numbers),
    "class": ((*_MEAN, influence.NAME, "calibration"), _of_classes),
    "labels": (("calibration",), _of_labels),
    "density": ((influence.NAME,), _of_joint),
    "mass": ((influence.NAME,), _of_joint),
}


def _ordered(found: list[Finding]) -> tuple[Finding, ...]:
    """Set aside the warnings that another accounts for, then sort: warnings, their effects, passes, the rest."""
    alarms = {each.name for each in found if each.verdict == "warning"}
    roots = {each.name for each in found if each.name in alarms and each.follows not in alarms}
    settled = []
    for each in found:
        if each.verdict == "warning":
            cause = next((name for name in (each.follows, *_CAUSES.get(each.name, ())) if name in roots), None)
            each = replace(each, follows=cause)
            if cause:
                roots.discard(each.name)
                each = replace(each, verdict="skipped", remedy=f"Deal with the warning on {cause}, then check again.")
        elif each.verdict == "pass":
            each = replace(each, follows=None)
        settled.append(each)
    rank = {"warning": 0, "pass": 2, "skipped": 3}
    return tuple(sorted(settled, key=lambda each: 1 if each.follows else rank[each.verdict]))
