"""What a fit expects as one predictor varies and the others stay at typical values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from ..tables.errors import NotAvailable, PosterityError
from ..tables.read import as_table
from ..tables.response import Response
from ..tables.survey import Input, Label, label_text
from ..tables.table import Table
from .fit import Fit
from .posterior import Draws
from .predictive import NumericPredictive

MOST_LEVELS = 20
MOST_CURVES = 6
_GRID = 61
_MARGIN = 0.15  # How far past the data a curve is followed, as a share of their range.
_POINTS = 2000
_DRAWN_VALUES = 1_000_000
_BATCH = 100


@dataclass(frozen=True, eq=False)
class Curve:
    """The median response or a class's probability, with 2 x points intervals for it and for a new row.

    `seen` is the stretch of the predictor that the rows behind this curve cover.
    """

    label: str
    centre: np.ndarray
    interval: np.ndarray | None
    new_row: np.ndarray | None
    seen: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Points:
    """Rows to set beside the curves, each with the position of its curve."""

    x: np.ndarray
    y: np.ndarray
    curve: np.ndarray


@dataclass(frozen=True, eq=False)
class Effect:
    """`x` holds values of the predictor, or counts its `levels`. There is a curve for each level of `by`, or class.

    Where other predictors are `held`, the points of a numeric response are partial residuals: each row is moved by what
    the fit expects from setting those predictors to their held values.
    """

    predictor: Input
    x: np.ndarray
    levels: tuple[str, ...] | None
    curves: tuple[Curve, ...]
    by: Input | None
    held: dict[Input, Any]
    points: Points | None

    @property
    def size(self) -> float:
        """How far the predictor moves the prediction, within the data's range."""
        inside = slice(None) if self.levels else (self.x >= self.predictor.low) & (self.x <= self.predictor.high)
        return max(float(np.ptp(curve.centre[inside])) for curve in self.curves)


def as_values(predictor: Input, x: Any) -> np.ndarray:
    """Numbers as the predictor's column would hold them."""
    return as_dates(x) if predictor.is_date else np.asarray(x)


def as_dates(days: Any) -> np.ndarray:
    """From days since 1970."""
    return (np.asarray(days) * 86_400e3).round().astype("datetime64[ms]")


def effects(fit: Fit, prob: float = 0.9, most: int = 12) -> list[Effect]:
    """The effect of each predictor, or of the `most` that move the prediction furthest."""
    if fit.posterior.target.kind == "labels":
        raise NotAvailable("This model gives labels without probabilities, so there is no curve to draw.")
    probe, chosen = _Probe(fit, prob), list(fit.posterior.predictors)
    if len(chosen) > most:
        reaches = np.concatenate([probe.reaches(batch) for batch in batched(chosen, _BATCH)])
        chosen = [chosen[position] for position in np.sort(np.argsort(-reaches, kind="stable")[:most])]
    return [probe.effect(each) for each in chosen]


class _Probe:
    """Predictions at made-up rows. A predictor's values are floats throughout: numbers, days or level positions."""

    def __init__(self, fit: Fit, prob: float) -> None:
        self.fit, self.predictors = fit, fit.posterior.predictors
        self.tails = [(1 - prob) / 2, (1 + prob) / 2]
        self.is_numeric = fit.posterior.target.kind == "numeric"
        self.rows = None if fit.held_rows is None else fit.sampled_rows
        self.values = {} if self.rows is None else {each: each.values(self.rows, {}) for each in self.predictors}
        self.typical = {each: self._typical(each) for each in self.predictors}

    def reaches(self, predictors: Sequence[Input]) -> list[float]:
        """How far each predictor moves the prediction."""
        centres = self._centres([{each: self._inside(each, 7)} for each in predictors])
        return [float(np.ptp(centre, axis=0).max()) for centre in centres]

    def effect(self, predictor: Input) -> Effect:
        by = self._partner(predictor) if self.is_numeric else None
        for x in self._grids(predictor):
            try:
                curves = self._numeric(predictor, x, by) if self.is_numeric else self._classes(predictor, x)
                break
            except PosterityError as error:  # A transform such as log need not be defined away from the data.
                failure = error
        else:
            raise NotAvailable(f"The fit cannot predict along {predictor.label!r}. {failure}")
        held = {each: self._value(each, at) for each, at in self.typical.items() if each not in (predictor, by)}
        if self.rows is None or (held and self.fit.posterior.target.is_count):  # A moved count is no count.
            points = None
        elif self.is_numeric:
            points = self._partial_residuals(predictor, by)
        else:
            points = self._shares(predictor, curves, bool(held))
        if not self._is_discrete(predictor):
            return Effect(predictor, x, None, curves, by, held, points)
        if points is not None:
            kept = np.isin(points.x, x)
            points = Points(np.searchsorted(x, points.x[kept]), points.y[kept], points.curve[kept])
        levels = tuple(label_text(self._value(predictor, at)) for at in x)
        return Effect(predictor, np.arange(len(x)), levels, curves, by, held, points)

    def _typical(self, predictor: Input) -> float:
        """The commonest level, or a middle value that really occurs."""
        if predictor.levels is not None:
            return float(np.argmax(predictor.means))
        return float(np.quantile(self.values[predictor], 0.5, method="lower")) if self.values else predictor.means[0]

    def _value(self, predictor: Input, at: float) -> Label:
        return float(at) if predictor.levels is None else predictor.levels[int(at)]

    def _is_discrete(self, predictor: Input) -> bool:
        if predictor.levels is not None or predictor.low == predictor.high:
            return not predictor.is_date
        is_binary = bool(self.values) and np.isin(self.values[predictor], [predictor.low, predictor.high]).all()
        return bool(is_binary) and not predictor.is_date

    def _inside(self, predictor: Input, count: int) -> np.ndarray:
        if predictor.levels is not None:
            return np.sort(np.argsort(predictor.means, kind="stable")[-MOST_LEVELS:])
        return np.unique(np.linspace(predictor.low, predictor.high, 2 if self._is_discrete(predictor) else count))

    def _grids(self, predictor: Input) -> Iterator[np.ndarray]:
        """The values to try, the widest first."""
        inside, low, high = self._inside(predictor, _GRID), predictor.low, predictor.high
        if not self._is_discrete(predictor):
            steps = _MARGIN * (high - low) * np.linspace(0, 1, 9)[1:]
            below, above = low - steps, high + steps
            # A quantity that never changes sign is not followed across zero.
            below, above = below[(below > 0) | (low < 0)], above[(above < 0) | (high > 0)]
            yield np.unique(np.concatenate([below, inside, above]))
        yield inside

    def _table(self, varied: Mapping[Input, np.ndarray], more: dict[str, Any] | None = None) -> Table:
        count, columns = len(next(iter(varied.values()))), {}
        for each in self.predictors:
            x = varied[each] if each in varied else np.full(count, self.typical[each])
            if each.levels is None:
                columns[each.label] = as_values(each, x)
            else:
                columns[each.label] = pd.Categorical.from_codes(x.astype(int), list(map(label_text, each.levels)))
        return as_table(pd.DataFrame(columns | (more or {})))

    def _centre(self, varied: Mapping[Input, np.ndarray]) -> np.ndarray:
        """On the scale where the model is additive; or the class probabilities."""
        predictive = self.fit.predict(self._table(varied), noise=not self.is_numeric)
        return _transformed(predictive) if self.is_numeric else np.exp(predictive.log_proba)

    def _centres(self, settings: Sequence[Mapping[Input, np.ndarray]]) -> list[np.ndarray]:
        """`_centre` for several sets of rows in one prediction, whose cost is mostly by the column."""
        if not settings:
            return []
        ends = np.cumsum([len(next(iter(varied.values()))) for varied in settings])
        stacked = {each: np.full(ends[-1], self.typical[each]) for varied in settings for each in varied}
        for varied, end in zip(settings, ends, strict=True):
            for each, x in varied.items():
                stacked[each][end - len(x) : end] = x
        return np.split(self._centre(stacked), ends[:-1])

    def _partner(self, predictor: Input) -> Input | None:
        """The category that gets a curve for each level: the one that most alters this effect, or the only other."""
        others = [each for each in self.predictors if each != predictor]
        few = [each for each in others if self._is_discrete(each) and 1 < len(self._inside(each, 2)) <= MOST_CURVES]
        x, gaps = self._inside(predictor, 7), {}
        levels = {other: self._inside(other, 2) for other in few[:_BATCH]}
        crossed = [{predictor: np.tile(x, len(at)), other: np.repeat(at, len(x))} for other, at in levels.items()]
        for other, flat in zip(levels, self._centres(crossed), strict=True):
            centres = flat.reshape(-1, len(x))
            gap = np.ptp(centres - centres.mean(axis=1, keepdims=True), axis=0).max()
            if gap > 1e-6 * np.ptp(centres) or (len(others) == 1 and not self._is_discrete(predictor)):
                gaps[other] = gap
        return max(gaps, key=lambda other: gaps[other], default=None)

    def _numeric(self, predictor: Input, x: np.ndarray, by: Input | None) -> tuple[Curve, ...]:
        curves = []
        for level in [0.0] if by is None else self._inside(by, 2):
            table = self._table({predictor: x} | ({} if by is None else {by: np.full(len(x), level)}))
            centre, *ends = self.fit.predict(table, noise=False).quantile([0.5, *self.tails])
            interval = np.array(ends) if (ends[1] > ends[0]).any() else None
            seen = (predictor.low, predictor.high)
            if by is not None and self.values and (own := self.values[predictor][self.values[by] == level]).size:
                seen = (own.min(), own.max())
            label = "" if by is None else label_text(self._value(by, level))
            curves.append(Curve(label, centre, interval, self.fit.predict(table).quantile(self.tails), seen))
        return tuple(curves)

    def _partial_residuals(self, predictor: Input, by: Input | None) -> Points:
        kept = {each: self.values[each][self._picks] for each in (predictor, by) if each is not None}
        y = self.fit.posterior.observed_array(self._picked)
        if len(kept) < len(self.predictors):
            response, residuals = self._residuals
            y = response.inverse(self._centre(kept) + residuals)
        curve = np.zeros(len(y), int) if by is None else np.searchsorted(self._inside(by, 2), kept[by])
        return Points(kept[predictor], y, curve)

    @cached_property
    def _picks(self) -> np.ndarray:
        count = len(self.fit.sampled_rows)
        return np.sort(self.fit.request.rng("effects").permutation(count)[:_POINTS])

    @cached_property
    def _picked(self) -> Table:
        return self.fit.sampled_rows.take(self._picks)

    @cached_property
    def _residuals(self) -> tuple[Response, np.ndarray]:
        """From the predictors alone, so that a row keeps its group's effect, as the band for a new row does."""
        table = self._table({each: values[self._picks] for each, values in self.values.items()})
        fitted, observed = self.fit.predict(table, noise=False), self.fit.posterior.observed_array(self._picked)
        return fitted.response, fitted.response.forward(observed) - _transformed(fitted)

    def _drawn_classes(self, proba: np.ndarray) -> list[int]:
        """The second of two classes; or of more, those that become most probable somewhere along the curve."""
        if proba.shape[1] == 2:
            return [1]
        return sorted(np.argsort(-proba.max(axis=0), kind="stable")[:MOST_CURVES].tolist())

    @cached_property
    def _draws(self) -> Draws:
        """One object for every effect, so that an engine can keep what it has worked out about them."""
        return self.fit.draws.thinned(int(np.clip(_DRAWN_VALUES // self.fit.posterior.parameter_count, 60, 400)))

    def _classes(self, predictor: Input, x: np.ndarray) -> tuple[Curve, ...]:
        posterior, draws = self.fit.posterior, self._draws
        proba = self._centre({predictor: x})
        drawn = self._drawn_classes(proba)
        labels = [posterior.target.classes[position] for position in drawn]
        intervals: Any = [None] * len(labels)
        # A class's probability under each draw is the likelihood of rows that are given that class.
        # A response that is an expression cannot be given one, and its curves go without intervals.
        with suppress(PosterityError, KeyError):
            if len(draws) > 1:
                given = {posterior.target.names[0]: pd.Categorical([label for label in labels for _ in x])}
                scores = posterior.log_likelihood(self._table({predictor: np.tile(x, len(labels))}, given), draws)
                intervals = np.split(np.exp(np.quantile(scores, self.tails, axis=0)), len(labels), axis=1)
        centres, seen = proba[:, drawn].T, (predictor.low, predictor.high)
        return tuple(
            Curve(label_text(label), centre, interval, None, seen)
            for label, centre, interval in zip(labels, centres, intervals, strict=True)
        )

    def _shares(self, predictor: Input, curves: Sequence[Curve], is_adjusted: bool) -> Points | None:
        """Each class's share of the rows in groups along the predictor, where no other predictor would confound it."""
        if is_adjusted or self.rows is None:
            return None
        x, observed = self.values[predictor], self.fit.posterior.observed_array(self.rows)
        edges = np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) // 20, 2, 12)) + 1)[1:-1])
        groups = np.unique(x if self._is_discrete(predictor) else np.searchsorted(edges, x), return_inverse=True)[1]
        classes = list(map(label_text, self.fit.posterior.target.classes))
        sizes, drawn = np.bincount(groups), [classes.index(curve.label) for curve in curves]
        shares = [np.bincount(groups, observed == position) / sizes for position in drawn]
        places = np.unique(x) if self._is_discrete(predictor) else np.bincount(groups, x) / sizes
        return Points(np.tile(places, len(drawn)), np.concatenate(shares), np.repeat(range(len(drawn)), len(sizes)))


def _transformed(predictive: NumericPredictive) -> np.ndarray:
    """The centre of the transformed response: its mean, which is quick, or its median where it has no mean."""
    mean = predictive.transformed_mean
    return mean if np.isfinite(mean).all() else predictive.response.forward(predictive.median)
