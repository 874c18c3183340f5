"""The action of least expected loss, or a refusal to decide."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable, PosterityError
from ...tables.survey import Label
from ...tables.table import assemble
from ..classes import NO_PROBABILITIES, ClassPredictive, LabelPredictive, label_index, labels_at
from ..predictive import NumericPredictive, Predictive
from ..softmax import first_at
from .matrix import LossMatrix
from .numeric import AsymmetricLinear, Minkowski, numeric_loss

# Probabilities pass through logarithms, and one that is meant to equal a threshold may come out a rounding away.
_ROUNDING = 8 * np.finfo(float).eps


@dataclass(frozen=True)
class Rejection:
    """Reject when the largest probability is at or below `below`, or the least expected loss at or above `cost`."""

    below: float | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        if self.below is not None and not (isinstance(self.below, Real) and 0 <= self.below <= 1):
            raise PosterityError(f"reject_below must be a probability from 0 to 1, such as 0.9, not {self.below!r}.")
        if self.cost is not None and not (isinstance(self.cost, Real) and math.isfinite(self.cost)):
            raise PosterityError(f"reject_cost must be a finite number, in the loss's units, not {self.cost!r}.")

    def applies(self, expected: np.ndarray, proba: np.ndarray | None = None) -> np.ndarray:
        rejected = np.zeros(len(expected), dtype=bool)
        if self.below is not None and proba is not None:
            rejected |= proba.max(axis=1) <= self.below * (1 + _ROUNDING)
        if self.cost is not None:
            rejected |= expected >= self.cost - _ROUNDING * abs(self.cost)
        return rejected


def decide(
    predictive: Predictive, loss: Any = None, reject_below: float | None = None, reject_cost: float | None = None
) -> pd.DataFrame:
    """The decision of least expected loss for each row, as a frame of `decision`, `expected_loss` and `rejected`.

    A rejected row has no decision. Its expected loss is `reject_cost` if there is one, and otherwise that of the
    decision that was withheld. A row that could not be predicted has neither, and is not marked as rejected.

    Args:
        predictive: The result of `fit.predict`.
        loss: For classes, a frame or a file whose rows are the true classes and whose columns are the decisions; by
            default each mistake costs 1. For numbers, `"squared"` (the default), `"absolute"`, `po.Minkowski(q)` or
            `po.AsymmetricLinear(under, over)`.
        reject_below: Reject a row whose largest class probability is at or below this.
        reject_cost: Reject a row whose least expected loss is at or above this.
    """
    rejection = Rejection(reject_below, reject_cost)
    if isinstance(predictive, ClassPredictive):
        decisions, expected, rejected = _of_classes(predictive, loss, rejection)
    elif isinstance(predictive, NumericPredictive):
        decisions, expected, rejected = _of_numbers(predictive, loss, rejection)
    elif isinstance(predictive, LabelPredictive):
        if loss is not None or rejection != Rejection():
            raise NotAvailable(NO_PROBABILITIES)
        decisions = _column(predictive.classes, predictive.positions)
        expected, rejected = np.full(len(predictive), np.nan), np.zeros(len(predictive), dtype=bool)
    elif isinstance(predictive, Predictive):
        raise NotAvailable("A joint density has no response to decide about. Fit a model with one, as in 'y ~ x'.")
    else:
        raise PosterityError(f"po.decide takes the result of fit.predict(new), not {type(predictive).__name__}.")
    if reject_cost is not None:
        expected = np.where(rejected, reject_cost, expected)
    return assemble({"decision": decisions, "expected_loss": expected, "rejected": rejected}, predictive.index.view())


def _of_classes(predictive: ClassPredictive, loss: Any, rejection: Rejection) -> tuple[Any, np.ndarray, np.ndarray]:
    if isinstance(loss, Minkowski | AsymmetricLinear) or (isinstance(loss, str) and loss in ("squared", "absolute")):
        raise PosterityError(f"The loss {loss!r} is for numbers, and the response is a class. Give a loss matrix.")
    matrix, proba = LossMatrix.of(loss, predictive.classes), np.exp(predictive.log_proba)
    positions, expected = _most_probable(proba.T) if loss is None else matrix.best(proba)
    rejected = rejection.applies(expected, proba)
    positions[rejected] = -1
    return _column(matrix.actions, positions), expected, rejected


def _of_numbers(predictive: NumericPredictive, loss: Any, rejection: Rejection) -> tuple[Any, np.ndarray, np.ndarray]:
    if rejection.below is not None:
        raise PosterityError("reject_below needs class probabilities. For a number, use reject_cost.")
    decisions, expected = numeric_loss(loss).least(predictive)
    rejected = rejection.applies(expected)
    return np.where(rejected, np.nan, decisions), expected.copy(), rejected


def _most_probable(proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance of a mistake is summed over the other classes, which keeps its digits when it is tiny."""
    positions = first_at(proba, proba.max(axis=0))
    return positions, (proba * (positions != np.arange(len(proba))[:, None])).sum(axis=0)


def _column(actions: tuple[Label, ...], positions: np.ndarray) -> Any:
    """As `labels_at`, but text is taken in pandas' own type, which a frame would otherwise convert row by row."""
    labels = label_index(*actions)
    return labels.array.take(positions, allow_fill=True) if labels.dtype == "str" else labels_at(actions, positions)
