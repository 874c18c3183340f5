"""A loss for each true class and action, matched to the classes by label."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import PosterityError, listed
from ...tables.read import ReadOptions, as_table
from ...tables.survey import Label, label_text
from ..softmax import first_at

_LAYOUT = "Rows are the true classes and columns the decisions."


@dataclass(frozen=True, eq=False)
class LossMatrix:
    """`values` is classes x actions. The classes come first among the actions, then the others by name.

    That order is the same however the user's matrix was arranged, and so are the ties that it breaks.
    """

    actions: tuple[Label, ...]
    values: np.ndarray

    @classmethod
    def of(cls, loss: Any, classes: tuple[Label, ...]) -> "LossMatrix":
        """From a frame or a file. Without either, every mistake costs 1."""
        if loss is None:
            return cls(classes, 1 - np.eye(len(classes)))
        names = list(map(label_text, classes))
        frame = _labelled(loss, names)
        truths, actions = _matched(frame.index, names, "row"), _matched(frame.columns, names, "column")
        if unknown := [label for label in truths if label not in names]:
            raise PosterityError(
                f"The loss matrix has a row for {listed(unknown)}, which is not a class. The classes are "
                f"{listed(names)}. {_LAYOUT}"
            )
        if missing := [name for name in names if name not in truths]:
            raise PosterityError(f"The loss matrix has no row for the class {listed(missing)}. Add it. {_LAYOUT}")
        others, lacking = sorted(set(actions) - set(names)), [name for name in names if name not in actions]
        if not actions or 0 < len(lacking) < len(names):
            spelling = f", or correct {listed(others)}" * bool(others)
            raise PosterityError(
                f"The loss matrix has no column for the class {listed(lacking)}. Add it{spelling}. "
                "To decide among actions alone, name no column after a class."
            )
        order = [] if lacking else names
        columns = order + others
        cells = frame.to_numpy()[[truths[row] for row in names]][:, [actions[column] for column in columns]]
        if cells.dtype.kind not in "fiu" or not np.isfinite(cells).all():
            rows = zip(names, cells.tolist(), strict=True)
            cells = np.array([list(map(partial(_number, truth), columns, row)) for truth, row in rows])
        return cls((*classes[: len(order)], *others), cells.astype(float))

    def best(self, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows x classes of probabilities: the position of the action of least expected loss, and that loss."""
        expected = self.values.T @ proba.T
        least = expected.min(axis=0)
        return first_at(expected, least), least


def _labelled(loss: Any, names: Sequence[str]) -> pd.DataFrame:
    """With the true classes as its index."""
    if isinstance(loss, str | PathLike):
        table = as_table(loss, ReadOptions(missing=[""], header=1))
        headers = list(table.headers)
        for name in table.columns:
            table.resolve(name)
        return table.select(headers, headers).frame.astype(object).set_index(headers[0])
    if not hasattr(loss, "columns"):
        raise PosterityError(
            f"A loss for classes is a labelled frame or a file, not {type(loss).__name__}: "
            f"pd.DataFrame(values, index={list(names[:8])}, columns=...). {_LAYOUT}"
        )
    frame = loss if isinstance(loss, pd.DataFrame) else as_table(loss).frame
    if frame.index.name is not None or frame.index.tolist() != list(range(len(frame))) or frame.shape[1] < 2:
        return frame
    # A frame that was read from a file holds the true classes in its first column, and only counts its rows.
    if label_text(frame.columns[0]) in names:
        return frame
    first = frame.iloc[:, 0]
    if set(map(label_text, frame.index)) == set(names) and first.dtype.kind in "iuf":
        if set(map(label_text, first)) != set(names):
            return frame
        if not set(map(label_text, frame.columns)) >= set(names):
            raise PosterityError(
                f"The loss matrix's column {frame.columns[0]!r} could be an action or the true classes. Use "
                "set_index for the true classes, or give the index a name if it holds them already."
            )
    return frame.iloc[:, 1:].set_axis(first)


def _matched(labels: pd.Index, names: Sequence[str], side: str) -> dict[str, int]:
    """Each label's position. A spreadsheet writes True as TRUE, and a number as 1.0."""
    spellings = {name.upper(): name for name in names if name in ("True", "False")}
    spellings |= {f"{name}.0": name for name in names if name.lstrip("-").isdigit()}
    texts = [label_text(label) for label in labels.tolist()]
    texts = [text if text in names else spellings.get(text.strip().upper(), text.strip()) for text in texts]
    if repeated := [text for text, count in Counter(texts).items() if count > 1]:
        raise PosterityError(f"The loss matrix has more than one {side} for {listed(repeated)}. Keep one.")
    return {text: position for position, text in enumerate(texts)}


def _number(truth: str, action: str, cell: Any) -> float:
    value = pd.to_numeric(cell, errors="coerce") if isinstance(cell, str) else cell
    if not isinstance(value, Real) or not math.isfinite(value):
        shown = "empty" if cell is None or cell is pd.NA or cell != cell else repr(str(cell)[:40])
        raise PosterityError(
            f"The loss of deciding {action!r} when the truth is {truth!r} is {shown}. Give a finite number."
        )
    return float(value)
