"""What a fit expects as one predictor varies and the others stay at typical values."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..tables.errors import NotAvailable, PosterityError
from ..tables.read import as_table
from ..tables.response import Response
from ..tables.survey import Input, Label, label_text
from ..tables.table import Table
from .classes import ClassPredictive
from .fit import Fit
from .predictive import NumericPredictive

MOST_LEVELS = 20
MOST_CURVES = 6
_GRID = 61
_MARGIN = 0.15  # How far past the data a curve is followed, as a share of their range.
_POINTS = 2000
_DRAWS = 400
_SURVEYED = 100  # Predictors whose effects are measured to pick the largest.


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


def left_out_predictions(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """For a numeric response: what the other rows predict for each sampled row, and what was observed."""
    if (centres := fit.sampled_left_out.mean) is None:
        raise NotAvailable("This fit has no point prediction for a row that is left out.")
    design = getattr(fit.posterior.setup, "design", None)
    return design.response.inverse(centres) if design else centres, fit.posterior.observed_array(fit.sampled_rows)


def held_out_error(fit: Fit) -> tuple[float, float]:
    """The RMSE or the error rate on left-out rows, and that of the best constant."""
    if fit.posterior.target.kind == "numeric":
        predicted, observed = left_out_predictions(fit)
        return float(np.sqrt(np.mean((observed - predicted) ** 2))), float(observed.std(ddof=len(observed) > 1))
    if fit.posterior.target.kind not in ("class", "labels") or (log_proba := fit.sampled_left_out.log_proba) is None:
        raise NotAvailable("This model predicts no single response.")
    observed = fit.posterior.observed_array(fit.sampled_rows)
    return float(np.mean(log_proba.argmax(axis=1) != observed)), 1 - np.bincount(observed).max() / len(observed)


def effects(fit: Fit, prob: float = 0.9, most: int = 12) -> list[Effect]:
    """The effect of each predictor, or of the `most` that move the prediction furthest."""
    if fit.posterior.target.kind == "labels":
        raise NotAvailable("This model gives labels without probabilities, so there is no curve to draw.")
    probe, chosen = _Probe(fit, prob), list(fit.posterior.predictors)
    if len(chosen) > most:
        largest = sorted(chosen[:_SURVEYED], key=probe.reach, reverse=True)[:most]
        chosen = [each for each in chosen if each in largest]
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

    def reach(self, predictor: Input) -> float:
        return float(np.ptp(self._centre({predictor: self._inside(predictor, 7)}), axis=0).max())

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
        if self.rows is None:
            points = None
        else:
            points = self._partial_residuals(predictor, by) if self.is_numeric else self._shares(predictor, bool(held))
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

    def _table(self, varied: Mapping[Input, np.ndarray], **more: Any) -> Table:
        count, columns = len(next(iter(varied.values()))), {}
        for each in self.predictors:
            x = varied[each] if each in varied else np.full(count, self.typical[each])
            if each.levels is None:
                columns[each.label] = as_values(each, x)
            else:
                columns[each.label] = pd.Categorical.from_codes(x.astype(int), list(map(label_text, each.levels)))
        return as_table(pd.DataFrame(columns | more))

    def _centre(self, varied: Mapping[Input, np.ndarray]) -> np.ndarray:
        """On the scale where the model is additive; or the class probabilities."""
        predictive = self.fit.predict(self._table(varied), noise=not self.is_numeric)
        return _transformed(predictive) if self.is_numeric else np.exp(predictive.log_proba)

    def _partner(self, predictor: Input) -> Input | None:
        """The category that gets a curve for each level: the one that most alters this effect, or the only other."""
        others = [each for each in self.predictors if each != predictor]
        few = [each for each in others if self._is_discrete(each) and 1 < len(self._inside(each, 2)) <= MOST_CURVES]
        x, gaps = self._inside(predictor, 7), {}
        for other in few[:MOST_LEVELS]:
            levels = self._inside(other, 2)
            varied = {predictor: np.tile(x, len(levels)), other: np.repeat(levels, len(x))}
            centres = self._centre(varied).reshape(len(levels), -1)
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
        fitted, observed = self.fit.predict(self._picked, noise=False), self.fit.posterior.observed_array(self._picked)
        return fitted.response, fitted.response.forward(observed) - _transformed(fitted)

    @cached_property
    def _drawn_classes(self) -> list[int]:
        """The second of two classes, or the commonest of more."""
        count = len(self.fit.posterior.target.classes)
        if count <= MOST_CURVES or self.rows is None:
            return [1] if count == 2 else list(range(count))[:MOST_CURVES]
        sizes = np.bincount(self.fit.posterior.observed_array(self.rows), minlength=count)
        return sorted(np.argsort(-sizes, kind="stable")[:MOST_CURVES].tolist())

    def _classes(self, predictor: Input, x: np.ndarray) -> tuple[Curve, ...]:
        posterior, draws = self.fit.posterior, self.fit.draws.thinned(_DRAWS)
        predictive: ClassPredictive = self.fit.predict(self._table({predictor: x}))
        curves = []
        for position in self._drawn_classes:
            label, interval = posterior.target.classes[position], None
            if len(draws) > 1:
                # A class's probability under each draw is the likelihood of rows that are given that class.
                # A response that is an expression cannot be given one, and its curves go without intervals.
                with suppress(PosterityError, KeyError):
                    name = posterior.target.names[0]
                    table = self._table({predictor: x}, **{name: pd.Categorical([label] * len(x))})
                    interval = np.exp(np.quantile(posterior.log_likelihood(table, draws), self.tails, axis=0))
            centre = np.exp(predictive.log_proba[:, position])
            curves.append(Curve(label_text(label), centre, interval, None, (predictor.low, predictor.high)))
        return tuple(curves)

    def _shares(self, predictor: Input, is_adjusted: bool) -> Points | None:
        """Each class's share of the rows in groups along the predictor, where no other predictor would confound it."""
        if is_adjusted or self.rows is None:
            return None
        x, observed = self.values[predictor], self.fit.posterior.observed_array(self.rows)
        edges = np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) // 20, 2, 12)) + 1)[1:-1])
        groups = np.unique(x if self._is_discrete(predictor) else np.searchsorted(edges, x), return_inverse=True)[1]
        sizes, drawn = np.bincount(groups), self._drawn_classes
        shares = [np.bincount(groups, observed == position) / sizes for position in drawn]
        places = np.unique(x) if self._is_discrete(predictor) else np.bincount(groups, x) / sizes
        return Points(np.tile(places, len(drawn)), np.concatenate(shares), np.repeat(range(len(drawn)), len(sizes)))


def _transformed(predictive: NumericPredictive) -> np.ndarray:
    """The centre of the transformed response: its mean, which is quick, or its median where it has no mean."""
    try:
        return replace(predictive, response=Response()).mean
    except NotAvailable:
        return predictive.response.forward(predictive.median)
