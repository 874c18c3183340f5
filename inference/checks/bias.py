"""Faults more basic than a missing term: a response of the wrong kind, or a fit held away from its own best values."""

import numpy as np
from scipy.special import fdtrc

from ..fit import Fit
from . import limits
from .axes import FITTED
from .common import chance, design_of, figure
from .findings import Finding
from .probes import orthonormal
from .residuals import Residuals


def two_values(fit: Fit) -> list[Finding]:
    target, values = fit.posterior.target, np.unique(fit.posterior.observed_array(fit.sampled_rows))
    if len(values) != 2 or fit.rows_used < 10 or target.is_count:
        return []
    message = (
        f"{target.names[0]} takes only the values {figure(values[0])} and {figure(values[1])}, "
        "and the model treats it as continuous."
    )
    return [Finding("response", "warning", message, "Fit a Logistic (--model logistic) with the same formula.")]


def bias(fit: Fit, residuals: Residuals) -> Finding:
    """A fit that is free to follow the data leaves nothing that a constant or its own terms could explain."""
    layout, kept = residuals.layout, ~residuals.gross
    values = (residuals.scores * np.sqrt(1 - layout.leverage))[kept]
    basis = layout.basis if kept.all() else orthonormal(layout.basis[kept])
    trend, width, spare = basis @ (basis.T @ values), basis.shape[1], len(values) - basis.shape[1]
    ratio = trend @ trend / max((values - trend) @ (values - trend) / spare, 0.01)
    p, share = fdtrc(width, spare, ratio / width), max(ratio - width, 0) / (ratio + spare)
    if p > limits.BIAS_LEVEL or share < limits.LEAST_EXPLAINED:
        return Finding("bias", "pass", "The residuals centre on zero, and do not follow the model's own terms.")
    axes = [axis for axis in layout.axes if axis.label != FITTED]
    what = f"the predictions are too {'low' if trend.mean() > 0 else 'high'} on average"
    if axes and trend.var() > trend.mean() ** 2:
        worst = max(axes, key=lambda axis: np.square(trend @ axis.contrasts[kept]).sum())
        what = f"the residuals still follow {worst.label}"
    message = f"The fit is held away from the data: {what}, which is {share:.0%} of the squared error ({chance(p)})."
    design = design_of(fit)
    remedy = "That is a sign of prior-data conflict. Widen the priors, lower a fixed alpha, or check their units."
    if design and not design.has_intercept:
        remedy = "Put the intercept back, by removing the 0 or -1 from the formula."
    return Finding("bias", "warning", message, remedy, {"share": share})
