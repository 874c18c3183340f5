"""How a classifier's decisions turn out on rows that it has not seen: each row is judged with itself left out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable
from ...tables.survey import Input
from ..classes import NO_PROBABILITIES, LabelPredictive
from ..fit import Fit
from .choice import Rejection
from .matrix import LossMatrix

_CURVE_POINTS = 200
_GRID = 160


@dataclass(frozen=True)
class Mean:
    """An average over rows, and its standard error."""

    value: float
    error: float

    @property
    def is_clear(self) -> bool:
        """Whether it is over two standard errors from zero."""
        return abs(self.value) > 2 * self.error

    @classmethod
    def of(cls, values: np.ndarray) -> "Mean":
        if len(values) < 2:
            return cls(float(values[0]) if len(values) else np.nan, np.nan)
        return cls(float(values.mean()), float((values != values[0]).any() * values.std(ddof=1) / np.sqrt(len(values))))


@dataclass(frozen=True, eq=False)
class Regions:
    """Decisions on a grid of one or two features, with the last axis along the first, and the rows' own positions.

    `actions` are positions among the loss matrix's, and -1 where the rule rejects.
    """

    inputs: tuple[Input, ...]
    axes: tuple[np.ndarray, ...]
    actions: np.ndarray
    rows: tuple[np.ndarray, ...]


class Assessment:
    """A fit's rule under a loss and a reject threshold, on the rows that checks look at."""

    def __init__(self, fit: Fit, loss: Any = None, reject_below: float | None = None) -> None:
        self.fit, self.classes = fit, fit.posterior.target.classes
        self.has_probabilities = fit.posterior.target.kind == "class"
        if not self.has_probabilities and (loss is not None or reject_below is not None):
            raise NotAvailable(NO_PROBABILITIES)
        self.matrix, self.rejection = LossMatrix.of(loss, self.classes), Rejection(reject_below)
        if (log_proba := fit.sampled_left_out.log_proba) is None:
            raise NotAvailable("This fit has no class probabilities for a row that is left out.")
        self.proba, self.truth = np.exp(log_proba), fit.posterior.observed_array(fit.sampled_rows)
        self.actions, self.confidence = self._decided(self.proba), self.proba.max(axis=1)
        self.accepted, self.is_wrong = self.actions >= 0, self.proba.argmax(axis=1) != self.truth

    @cached_property
    def confusion(self) -> np.ndarray:
        """True classes x actions, and a last column of rejects."""
        width = len(self.matrix.actions) + 1
        cells = self.truth * width + self.actions % width
        return np.bincount(cells, minlength=len(self.classes) * width).reshape(-1, width)

    @property
    def error(self) -> Mean:
        """Of the most probable class, with nothing rejected."""
        return Mean.of(self.is_wrong)

    @cached_property
    def constant(self) -> int:
        """The action that does best without looking at the rows."""
        return int(np.argmin(np.bincount(self.truth, minlength=len(self.classes)) @ self.matrix.values))

    def loss(self, action: int | None = None) -> Mean:
        """Of the rule, or of always taking one action. Nothing is rejected: a constant would share in that gain."""
        return Mean.of(self._losses(action))

    @property
    def accepted_loss(self) -> Mean:
        """Of the rule, on the rows that it does not reject."""
        return Mean.of(self._losses(None)[self.accepted])

    @property
    def saving(self) -> Mean:
        """The best constant action's loss less the rule's, row by row."""
        return Mean.of(self._losses(self.constant) - self._losses(None))

    @property
    def claimed_error(self) -> float:
        """The error that the probabilities themselves expect. Calibrated ones come close to `error`."""
        return float(1 - self.confidence.mean())

    def rejecting(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each threshold, the share of rows rejected and the error among the rest."""
        order = np.argsort(self.confidence)
        rejected = np.searchsorted(self.confidence[order], thresholds, side="right")
        wrong = np.append(np.cumsum(self.is_wrong[order][::-1])[::-1], np.nan)[rejected]
        return rejected / len(order), wrong / np.maximum(len(order) - rejected, 1)

    @property
    def reject_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """`rejecting` from none of the rows to nine tenths of them."""
        levels = np.quantile(self.confidence, np.linspace(0, 0.9, _CURVE_POINTS), method="lower")
        rates, errors = self.rejecting(np.append(0, np.unique(levels)))
        return rates[rates < 1], errors[rates < 1]

    @property
    def operating_point(self) -> tuple[float, float]:
        """The share of rows that the rule rejects, and the error of the most probable class among the rest."""
        return float(1 - self.accepted.mean()), Mean.of(self.is_wrong[self.accepted]).value

    def surprising(self, most: int) -> np.ndarray:
        """The misclassified rows whose own class was given the least probability."""
        order = np.argsort(self.fit.sampled_left_out.scores, kind="stable")
        return order[self.is_wrong[order]][:most]

    def outlying(self, false_alarm: float) -> tuple[np.ndarray, float] | None:
        """From a generative model: ln p(x) of each row when it is left out, and the threshold of an outlier."""
        if (left_out := getattr(self.fit.posterior, "left_out_density", None)) is None:
            return None
        table = self.fit.sampled_rows
        return left_out(table), float(self.fit.predict(table.take(slice(1))).outlier_threshold(false_alarm)[0])

    def regions(self) -> Regions | None:
        """None unless there are one or two features, with a number among them."""
        inputs = tuple(sorted(self.fit.posterior.predictors, key=lambda each: each.levels is not None))
        if len(inputs) not in (1, 2) or inputs[0].levels is not None:
            return None
        if any(len(each.means) > 12 or (each.levels is None and each.low == each.high) for each in inputs):
            return None
        rows = tuple(each.values(self.fit.sampled_rows, {}) for each in inputs)
        axes = tuple(_axis(each, values) for each, values in zip(inputs, rows, strict=True))
        grids = np.meshgrid(*axes)
        new = self.fit.predict(
            {each.label: _cells(each, grid.ravel()) for each, grid in zip(inputs, grids, strict=True)}
        )
        if isinstance(new, LabelPredictive):
            return Regions(inputs, axes, new.positions.reshape(grids[0].shape), rows)
        return Regions(inputs, axes, self._decided(np.exp(new.log_proba)).reshape(grids[0].shape), rows)

    def _decided(self, proba: np.ndarray) -> np.ndarray:
        positions, expected = self.matrix.best(proba)
        return np.where(self.rejection.applies(expected, proba), -1, positions)

    def _losses(self, action: int | None) -> np.ndarray:
        return self.matrix.values[self.truth, self.matrix.best(self.proba)[0] if action is None else action]


def _axis(each: Input, values: np.ndarray) -> np.ndarray:
    """Within the training range, where every transform of the column is defined; and only 0 and 1 for a flag."""
    if each.levels is not None:
        return np.arange(len(each.levels))
    return np.arange(2.0) if np.isin(values, (0, 1)).all() else np.linspace(each.low, each.high, _GRID)


def _cells(each: Input, positions: np.ndarray) -> Any:
    if each.levels is not None:
        return pd.Index(each.levels)[positions]
    return pd.to_datetime(positions, unit="D") if each.is_date else positions
