"""Prior and posterior predictive checks: do data simulated from the model look like the real ones?"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...tables.errors import NotAvailable, PosterityError, listed
from ...tables.survey import label_text
from ...tables.table import Table
from ..fit import Fit
from ..posterior import Draws
from . import limits
from .common import affordable_draws, evenly, figure, log_response, modelled_name, response_of, series
from .findings import Finding, skipped
from .overlays import overlay

Statistics = Mapping[str, Callable[[np.ndarray], float]]

_BLOCK_VALUES = 2**19
_MOST_PANELS = 6
_OVERLAID = 30


@dataclass(frozen=True, eq=False)
class Statistic:
    """A summary of the data, and of each replicate. A gap below `least` is too small to matter."""

    name: str
    observed: float
    replicates: np.ndarray
    least: float = 0.0

    @property
    def tail(self) -> float:
        """The share of replicates at least as far out on the same side, the data counted among them."""
        beyond = min((self.replicates >= self.observed).sum(), (self.replicates <= self.observed).sum())
        return float((beyond + 1) / (len(self.replicates) + 1))

    @property
    def is_outside(self) -> bool:
        """A few hundred replicates cannot show a small enough probability, so the data must clear them by a margin."""
        ordered = np.sort(self.replicates)
        centre = ordered[len(ordered) // 2]
        gap = self.observed - centre
        return bool(abs(gap) > max(1.5 * abs(ordered[-1 if gap > 0 else 0] - centre), self.least))

    def data(self, flagged: bool) -> dict[str, Any]:
        values = {"observed": self.observed, "replicates": self.replicates, "tail": self.tail}
        return {"name": self.name, **values, "flagged": flagged}

    def __str__(self) -> str:
        low, high = np.quantile(self.replicates, [0.05, 0.95], method="nearest")
        observed, *ends = (figure(value, high - low) for value in (self.observed, low, high))
        tail = f"tail probability {'at most ' * (self.tail < 1.5 / len(self.replicates))}{self.tail:.2g}"
        return f"the {self.name} is {observed}, against {' to '.join(ends)} in 90% of replicates ({tail})"


def posterior_predictive(fit: Fit, draws: Draws, own: Statistics) -> list[Finding]:
    """A point estimate's one draw is used over and over."""
    table = fit.sampled_rows
    count = int(np.clip(1_000_000 // fit.posterior.observed_array(table).size, 200, 1000 if own else 400))
    if len(draws) < count:
        draws = _part(draws, np.arange(count) % len(draws))
    statistics, theirs, panels = _simulate(fit, table, draws.thinned(count), "posterior predictive", own)
    flagged = [each for each in statistics if each.is_outside]
    data = {"panels": panels, "statistics": _shown(statistics, flagged)}
    name = "posterior predictive"
    if flagged:
        message = f"Data simulated from the fit differ from the real data: {'; '.join(map(str, flagged[:3]))}."
        finding = Finding(name, "warning", message, _remedy(fit), data)
    else:
        furthest = min(statistics, key=lambda each: each.tail)
        scope = f" on {len(statistics)} statistics. At worst," if len(statistics) > 1 else ":"
        message = f"Data simulated from the fit resemble the real data{scope} {furthest}."
        finding = Finding(name, "pass", message, data=data)
    return [finding, *([_own_statistics(theirs)] if own else [])]


def prior_predictive(fit: Fit) -> Finding:
    """Priors should allow data like these. Allowing much else besides is no fault."""
    table = fit.sampled_rows
    table = table.take(evenly(np.arange(len(table)), 500))
    with np.errstate(all="ignore"):  # Vague priors overflow.
        draws = fit.posterior.draw_prior(affordable_draws(fit, 200), fit.request.rng("prior predictive"))
        statistics, _, panels = _simulate(fit, table, draws, "prior replicates", {})
    statistics = [each for each in statistics if each.name.startswith(("mean", "sd", "share"))]
    if not statistics:
        raise NotAvailable("The priors are so wide that data simulated from them overflow.")
    flagged = [each for each in statistics if each.is_outside]
    flagged = [each for each in flagged if not each.name.startswith("sd") or each.observed > each.replicates.max()]
    data = {"panels": panels, "statistics": _shown(statistics, flagged)}
    if not flagged:
        message = f"The priors allow data like these: {statistics[0]}."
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


def _part(draws: Draws, picks: np.ndarray | slice) -> Draws:
    return replace(draws, values={name: v[picks] for name, v in draws.values.items()}, chains=1, sample_stats={})


def _simulate(
    fit: Fit, table: Table, draws: Draws, purpose: str, own: Statistics
) -> tuple[list[Statistic], list[Statistic], list[dict[str, Any]]]:
    """The standard statistics, the user's, and the overlays, from one block of replicates at a time."""
    posterior, rng, forward = fit.posterior, fit.request.rng(purpose), response_of(fit).forward
    observed = posterior.observed_array(table)
    columns = _columns(fit, observed)
    step = max(1, _BLOCK_VALUES // observed.size)
    standard, theirs = [], []
    overlaid: list[np.ndarray] = []
    for start in range(-step, len(draws), step):
        part = slice(start, start + step)
        block = observed[None] if start < 0 else posterior.replicate(table, _part(draws, part), rng)
        theirs += [[_own_value(fit, name, function, y) for name, function in own.items()] for y in block]
        if start < 0 and (
            undefined := [name for name, value in zip(own, theirs[0], strict=True) if not np.isfinite(value)]
        ):
            raise PosterityError(f"The statistic {listed(undefined)} is not a finite number on the data themselves.")
        with np.errstate(all="ignore"):
            modelled: np.ndarray = forward(block).reshape(len(block), len(table), -1)
            summaries = [each for at, column in enumerate(columns) for each in _summaries(*column, modelled[:, :, at])]
        standard.append(np.array([values for _, values, _ in summaries]))
        overlaid += list(modelled[: _OVERLAID + 1 - len(overlaid), :, :_MOST_PANELS].copy())
        if start < 0:
            labels = [(name, least) for name, _, least in summaries]
    stacked = np.array(overlaid)
    panels = [overlay(*column, stacked[:, :, at]) for at, column in enumerate(columns[:_MOST_PANELS])]
    return (
        _statistics(labels, np.hstack(standard)),
        _statistics([(name, 0.0) for name in own], np.array(theirs).T),
        panels,
    )


def _statistics(labels: list[tuple[str, float]], values: np.ndarray) -> list[Statistic]:
    """Each row of `values` starts with the data's own. Replicates that leave a statistic undefined are left out."""
    return [
        Statistic(name, float(row[0]), row[1:][np.isfinite(row[1:])], least)
        for (name, least), row in zip(labels, values, strict=True)
        if np.isfinite(row[0]) and np.isfinite(row[1:]).any()
    ]


def _columns(fit: Fit, observed: np.ndarray) -> list[tuple[str, tuple[str, ...] | None]]:
    """Each observed column's name and, if it holds positions among labels, those."""
    target = fit.posterior.target
    if target.classes:
        return [(target.names[0], tuple(map(label_text, target.classes)))]
    if target.kind == "numeric" and observed.ndim == 1:
        return [(modelled_name(fit), None)]
    width = observed.reshape(len(observed), -1).shape[1]
    names = target.names if len(target.names) == width else [f"{target.names[0]}[{at}]" for at in range(width)]
    inputs = fit.posterior.predictors
    levels = {each.label: tuple(map(label_text, each.levels)) for each in inputs if each.levels is not None}
    return [(name, levels.get(name)) for name in names]


def _summaries(name: str, levels: tuple[str, ...] | None, block: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each statistic's name, its value in every row of the block, and the least gap in it that matters."""
    if levels is not None:
        for code in range(len(levels) == 2, min(len(levels), 12)):
            yield f"share of {name} = {levels[code]}", (block == code).mean(axis=1), limits.LEAST_SHARE_GAP
        return
    mean = block.mean(axis=1)
    scaled = block - mean[:, None]
    sd = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) / block.shape[1])
    scaled /= sd[:, None]
    squares = scaled * scaled
    yield f"mean of {name}", mean, 0.1 * sd[0]
    yield f"sd of {name}", sd, 0.1 * sd[0]
    yield f"skewness of {name}", np.einsum("ij,ij->i", squares, scaled) / block.shape[1], 0.4
    yield f"kurtosis of {name}", np.einsum("ij,ij->i", squares, squares) / block.shape[1], 0.75
    yield f"minimum of {name}", block.min(axis=1), 2.5 * sd[0]
    yield f"maximum of {name}", block.max(axis=1), 2.5 * sd[0]


def _own_value(fit: Fit, name: str, function: Callable[[np.ndarray], float], y: np.ndarray) -> float:
    classes = fit.posterior.target.classes
    value = np.asarray(function(np.array(classes)[y.astype(int)] if classes else y.copy()))
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise PosterityError(f"The statistic {name!r} must return one number for an array of y, not {value!r:.60}.")
    return float(value.item())
