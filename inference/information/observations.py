"""Columns of observations, reduced to what no change of units can touch: their order and their ties."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from ...tables.errors import PosterityError, counted
from ...tables.read import as_table
from ...tables.table import Values, column_values


@dataclass(frozen=True, eq=False)
class Column:
    """Complete observations, as `codes` into their sorted distinct `values`, each of which occurs `counts` times."""

    values: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    is_ordered: bool
    declared_discrete: bool | None = None

    @classmethod
    def of(cls, values: Values, discrete: bool | None = None) -> "Column":
        """From a selected column's own array."""
        if isinstance(values, pd.Categorical):
            # By first appearance would make estimates depend on the order of the rows.
            return cls.of_codes(values.codes, values.categories.to_numpy(), is_ordered=False)
        if values.dtype.kind == "M":
            return cls.of_numbers((np.asarray(values) - np.datetime64(0, "s")) / np.timedelta64(1, "D"), discrete)
        return cls.of_numbers(np.asarray(values, bool if values.dtype.kind == "b" else None), discrete)

    @classmethod
    def of_codes(
        cls, codes: np.ndarray, values: np.ndarray, is_ordered: bool, discrete: bool | None = None
    ) -> "Column":
        """From positions in some sorted values, not all of which need occur. Counting is quicker than sorting."""
        counts = np.bincount(codes, minlength=len(values))
        return cls(values[counts > 0], (np.cumsum(counts > 0) - 1)[codes], counts[counts > 0], is_ordered, discrete)

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, discrete: bool | None = None) -> "Column":
        values, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        return cls(values, codes, counts, True, discrete)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def levels(self) -> int:
        return len(self.counts)

    @property
    def is_discrete(self) -> bool:
        """Labels are. So are numbers that repeat enough for a table of two such columns to be well filled."""
        if not self.is_ordered or self.declared_discrete is not None:
            return not self.is_ordered or bool(self.declared_discrete)
        return self.levels <= most_discrete_levels(len(self))

    @cached_property
    def entropy(self) -> float:
        """Of the observed frequencies."""
        return float(entr(self.counts / len(self)).sum())

    def take(self, rows: np.ndarray) -> "Column":
        return self.of_codes(self.codes[rows], self.values, self.is_ordered, self.declared_discrete)

    def reversed(self) -> "Column":
        return replace(self, values=self.values[::-1], codes=self.levels - 1 - self.codes, counts=self.counts[::-1])


@dataclass(frozen=True, eq=False, repr=False)
class Observed:
    """Rows of one or more columns, to be taken as a sample and not as probabilities. Made by `po.info.observed`."""

    frame: pd.DataFrame
    discrete: bool | None = None
    is_indexed: bool = False

    def __repr__(self) -> str:
        return f"<{counted(len(self.frame), 'observation')} of {counted(self.frame.shape[1], 'column')}>"


def most_discrete_levels(rows: int) -> float:
    return max(2, min(rows / 2, 10), math.sqrt(rows) / 3)


def observed(values: Any, discrete: bool | None = None) -> Observed:
    """Mark a column, or a frame or matrix of several, as observations.

    Labels are discrete, and so are numbers with few distinct values. `discrete` overrules that for numbers.
    """
    if isinstance(values, Observed):
        return values if discrete is None else replace(values, discrete=discrete)
    if not pd.api.types.is_list_like(values):
        raise PosterityError(f"Observations are a column of values, such as frame['x'], not {type(values).__name__}.")
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = pd.DataFrame(values)
    is_frame = isinstance(values, Mapping) or hasattr(type(values), "columns")
    table = as_table(values if is_frame else {"observations": values})
    names = list(table.headers)
    if not names or not len(table):
        raise PosterityError("There are no observations. Give at least one row.")
    frame = table.select(names, labels=names).frame
    return Observed(frame, discrete, isinstance(values, pd.Series | pd.DataFrame))


def complete_columns(*samples: Any) -> list[list[Column]]:
    """The columns of each sample, on the rows that are complete in all of them. Any others are dropped aloud."""
    parts = [observed(sample) for sample in samples]
    if len(lengths := {len(part.frame) for part in parts}) > 1:
        raise PosterityError(
            f"The columns are misaligned: they have {' and '.join(f'{n:,}' for n in sorted(lengths))} rows. "
            "Give one value of each for every row."
        )
    indexes = [part.frame.index for part in parts if part.is_indexed]
    if any(not index.equals(indexes[0]) for index in indexes[1:]):
        raise PosterityError(
            "The columns are misaligned: their indexes differ, so rows could pair by label or by position. "
            "Take both from one frame for the first, or pass arrays for the second."
        )
    gaps = np.any([part.frame.isna().to_numpy().any(axis=1) for part in parts], axis=0)
    if gaps.all():
        raise PosterityError("No row is complete, so there is nothing to estimate from.")
    if gaps.any():
        warnings.warn(f"Left out {gaps.sum():,} of {counted(len(gaps), 'row')} for missing values.", stacklevel=4)
    return [
        [Column.of(column_values(part.frame, at)[~gaps], part.discrete) for at in range(part.frame.shape[1])]
        for part in parts
    ]


def fused(columns: Sequence[Column]) -> Column:
    """Several columns as one of labels, with a label for each combination that occurs."""
    joined = columns[0]
    for column in columns[1:]:
        cells, count = joined.codes * column.levels + column.codes, joined.levels * column.levels
        if count <= 4 * len(cells):
            joined = Column.of_codes(cells, np.arange(count), is_ordered=False)
        else:
            joined = replace(Column.of_numbers(cells), is_ordered=False)
    return joined
