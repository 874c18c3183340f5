"""Data simulated from a model, summarised in the same ways as the real data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...tables.errors import PosterityError, listed
from ...tables.survey import label_text
from ...tables.table import Table
from ..fit import Fit
from ..posterior import Draws
from . import limits
from .common import affordable_draws, figure, modelled_name, response_of
from .overlays import overlay

Statistics = Mapping[str, Callable[[np.ndarray], float]]
type Column = tuple[str, tuple[str, ...] | None]

_BLOCK_VALUES = 2**19
_MOST_PANELS = 6
_OVERLAID = 30
_MOST_SHARES = 12
_MOMENTS = ("mean", "sd", "skewness", "kurtosis", "minimum", "maximum")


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


def simulate(
    fit: Fit, table: Table, draws: Draws, count: int, purpose: str, own: Statistics
) -> tuple[list[Statistic], list[Statistic], list[dict[str, Any]]]:
    """The standard statistics, the user's, and the overlays, from `count` or more replicates of the rows."""
    observed, forward = fit.posterior.observed_array(table), response_of(fit).forward
    columns = _columns(fit, observed)
    theirs = [[_own_value(fit, name, function, observed) for name, function in own.items()]]
    if undefined := [name for name, value in zip(own, theirs[0], strict=True) if not np.isfinite(value)]:
        raise PosterityError(f"The statistic {listed(undefined)} is not a finite number on the data themselves.")

    def modelled(block: np.ndarray) -> np.ndarray:
        """Data sets x columns x rows."""
        return np.ascontiguousarray(forward(block).reshape(len(block), len(table), -1).mT)

    data = modelled(observed[None])
    standard, overlaid = [_summaries(columns, data)], [data[0, :_MOST_PANELS]]
    for block in _replicates(fit, table, draws.thinned(count), count, purpose, observed.size):
        theirs += [[_own_value(fit, name, function, y) for name, function in own.items()] for y in block]
        values = modelled(block)
        standard.append(_summaries(columns, values))
        overlaid += list(values[: _OVERLAID + 1 - len(overlaid), :_MOST_PANELS].copy())
    stacked = np.array(overlaid)
    return (
        _statistics(list(_labels(columns, data[0])), np.vstack(standard).T),
        _statistics([(name, 0.0) for name in own], np.array(theirs).T),
        [overlay(*column, stacked[:, at]) for at, column in enumerate(columns[:_MOST_PANELS])],
    )


def _replicates(fit: Fit, table: Table, draws: Draws, count: int, purpose: str, size: int) -> Iterator[np.ndarray]:
    """A block at a time. Too few draws serve again, as the same object, so that an engine factors them only once."""
    rng, step = fit.request.rng(purpose), max(1, _BLOCK_VALUES // size)
    if len(draws) == 1:
        draws = _part(draws, np.zeros(affordable_draws(fit, count), int))
    for start in range(0, len(draws), step):
        part = draws if step >= len(draws) else _part(draws, slice(start, start + step))
        for _ in range(-(-count // len(draws))):
            yield fit.posterior.replicate(table, part, rng)


def _part(draws: Draws, picks: np.ndarray | slice) -> Draws:
    return replace(draws, values={name: v[picks] for name, v in draws.values.items()}, chains=1, sample_stats={})


def _statistics(labels: list[tuple[str, float]], values: np.ndarray) -> list[Statistic]:
    """Each row of `values` starts with the data's own. Replicates that leave a statistic undefined are left out."""
    return [
        Statistic(name, float(row[0]), row[1:][np.isfinite(row[1:])], least)
        for (name, least), row in zip(labels, values, strict=True)
        if np.isfinite(row[0]) and np.isfinite(row[1:]).any()
    ]


def _columns(fit: Fit, observed: np.ndarray) -> list[Column]:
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


def _shown_levels(levels: tuple[str, ...]) -> range:
    return range(len(levels) == 2, min(len(levels), _MOST_SHARES))


def _labels(columns: list[Column], data: np.ndarray) -> Iterator[tuple[str, float]]:
    """The name of each of the `_summaries`, and the least gap in it that matters."""
    for (name, levels), values in zip(columns, data, strict=True):
        if levels is None:
            sd = values.std()
            gaps = 0.1 * sd, 0.1 * sd, 0.4, 0.75, 2.5 * sd, 2.5 * sd
            yield from ((f"{moment} of {name}", gap) for moment, gap in zip(_MOMENTS, gaps, strict=True))
    for name, levels in columns:
        if levels is not None:
            yield from ((f"share of {name} = {levels[at]}", limits.LEAST_SHARE_GAP) for at in _shown_levels(levels))


def _summaries(columns: list[Column], block: np.ndarray) -> np.ndarray:
    """Data sets x statistics: the `_MOMENTS` of each column of numbers, then the shares of each column's levels."""
    is_number = np.array([levels is None for _, levels in columns])
    numbers, rows = block if is_number.all() else block[:, is_number].astype(float), block.shape[2]
    with np.errstate(all="ignore"):
        mean = numbers.mean(axis=2)
        centred = numbers - mean[..., None]
        sd = np.sqrt(np.vecdot(centred, centred) / rows)
        centred /= sd[..., None]
        squares = centred * centred
        shape = np.vecdot(squares, centred) / rows, np.vecdot(squares, squares) / rows
    moments = np.stack([mean, sd, *shape, numbers.min(axis=2), numbers.max(axis=2)], axis=2)
    shares = [
        (block[:, at] == code).mean(axis=1)
        for at, (_, levels) in enumerate(columns)
        for code in (() if levels is None else _shown_levels(levels))
    ]
    return np.column_stack([moments.reshape(len(block), -1), *shares])


def _own_value(fit: Fit, name: str, function: Callable[[np.ndarray], float], y: np.ndarray) -> float:
    classes = fit.posterior.target.classes
    value = np.asarray(function(np.array(classes)[y.astype(int)] if classes else y.copy()))
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise PosterityError(f"The statistic {name!r} must return one number for an array of y, not {value!r:.60}.")
    return float(value.item())
