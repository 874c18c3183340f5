"""Prior and posterior predictive checks: do data simulated from the model look like the real ones?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...tables.errors import NotAvailable, PosterityError
from ..fit import Fit
from ..posterior import Draws
from . import limits
from .common import affordable_rows, evenly, log_response, series
from .findings import Finding, skipped
from .simulation import Statistic, Statistics, simulate

_PRIOR_ROWS = 500
_ROWS_FOR_MOMENTS = 1600  # Enough to put the least gap that matters, in any moment, four standard errors out.
_RARE = 0.025  # A tail probability that a reader would wonder at, in a check that passes.


def posterior_predictive(fit: Fit, draws: Draws, own: Statistics) -> list[Finding]:
    table = fit.sampled_rows
    count = int(np.clip(1_000_000 // fit.posterior.observed_array(table).size, 200, 1000 if own else 400))
    scope = ""
    most = max(affordable_rows(fit, count), 0 if fit.posterior.target.classes else _ROWS_FOR_MOMENTS)
    if not own and most < len(table):
        table, scope = table.take(evenly(np.arange(len(table)), most)), f" Only {most:,} of the rows were simulated."
    statistics, theirs, panels = simulate(fit, table, draws, count, "posterior predictive", own)
    flagged = [each for each in statistics if each.is_outside]
    data = {"panels": panels, "statistics": _shown(statistics, flagged)}
    name = "posterior predictive"
    if flagged:
        message = f"Data simulated from the fit differ from the real data: {'; '.join(map(str, flagged[:3]))}.{scope}"
        finding = Finding(name, "warning", message, _remedy(fit), data)
    else:
        furthest = min(statistics, key=lambda each: each.tail)
        lead = f" on {len(statistics)} statistics. At worst," if len(statistics) > 1 else ":"
        message = f"Data simulated from the fit resemble the real data{lead} {furthest}.{_excuse(furthest)}{scope}"
        finding = Finding(name, "pass", message, data=data)
    return [finding, *([_own_statistics(theirs)] if own else [])]


def prior_predictive(fit: Fit) -> Finding:
    """Priors should allow data like these. Allowing much else besides is no fault."""
    table = fit.sampled_rows
    count = int(np.clip(1_000_000 // max(fit.posterior.parameter_count, 1), 30, 200))  # Fewer where each draw is large.
    table = table.take(evenly(np.arange(len(table)), min(_PRIOR_ROWS, affordable_rows(fit, count))))
    with np.errstate(all="ignore"):  # Vague priors overflow.
        draws = fit.posterior.draw_prior(count, fit.request.rng("prior predictive"))
        statistics, _, panels = simulate(fit, table, draws, len(draws), "prior replicates", {})
    statistics = [each for each in statistics if each.name.startswith(("mean", "sd", "share"))]
    if not statistics:
        raise NotAvailable("The priors are so wide that data simulated from them overflow.")
    flagged = [each for each in statistics if each.is_outside]
    flagged = [each for each in flagged if not each.name.startswith("sd") or each.observed > each.replicates.max()]
    data = {"panels": panels, "statistics": _shown(statistics, flagged)}
    if not flagged:
        message = f"The priors allow data like these: {statistics[0]}.{_excuse(statistics[0])}"
        return Finding("prior predictive", "pass", message, data=data)
    message = f"The priors all but rule out data like these: {'; '.join(map(str, flagged[:2]))}."
    remedy = "Check the units and centres of the priors, and widen them. po.prior_predictive shows their effect."
    return Finding("prior predictive", "warning", message, remedy, data)


def checked_statistics(statistics: object) -> Statistics:
    if statistics is None:
        return {}
    if not isinstance(statistics, Mapping) or not all(map(callable, statistics.values())):
        raise PosterityError("statistics maps names to functions of y, as in {'zeros': lambda y: (y == 0).mean()}.")
    return {str(name): function for name, function in statistics.items()}


def _own_statistics(statistics: list[Statistic]) -> Finding:
    if not statistics:
        return skipped("own statistics", "Your statistics are not finite numbers on any replicate.")
    level = limits.STATISTICS_LEVEL / len(statistics)
    flagged = [each for each in statistics if each.tail < max(level / 2, 1.5 / len(each.replicates))]
    data = {"statistics": [each.data(each in flagged) for each in statistics]}
    if not flagged:
        message = f"The fit reproduces your statistics: {'; '.join(map(str, statistics))}."
        return Finding("own statistics", "pass", message, data=data)
    message = f"The fit does not reproduce your statistics: {'; '.join(map(str, flagged))}."
    remedy = (
        f"Change the likelihood before using this fit for anything that depends on {series([s.name for s in flagged])}."
    )
    return Finding("own statistics", "warning", message, remedy, data)


def _excuse(statistic: Statistic) -> str:
    return " That gap is not wide enough for a warning." * (statistic.tail < _RARE)


def _remedy(fit: Fit) -> str:
    target = fit.posterior.target
    if target.kind == "density":
        return "Compare with a Mixture of more components, or take the log of a skewed column."
    if target.kind != "numeric":
        return "Loosen any prior that holds the probabilities away from the shares observed."
    logged = log_response(fit)
    return f"Compare with {f'a fit of {logged}, or with ' if logged else ''}another likelihood for {target.names[0]}."


def _shown(statistics: list[Statistic], flagged: list[Statistic]) -> list[dict[str, Any]]:
    if len(statistics) > 12:
        statistics = sorted(statistics, key=lambda each: (each not in flagged, each.tail))[:12]
    return [each.data(each in flagged) for each in statistics]
