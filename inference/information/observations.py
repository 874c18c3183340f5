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


@dataclass(frozen=True, eq=False)
class Column:
    """Complete observations, as `codes` into their sorted distinct `values`, each of which occurs `counts` times."""

    values: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    is_ordered: bool
    declared_discrete: bool | None = None

    @classmethod
    def of(cls, series: pd.Series, discrete: bool | None = None) -> "Column":
        if isinstance(series.dtype, pd.CategoricalDtype):
            # By first appearance would make estimates depend on the order of the rows.
            used = cls.of_numbers(series.cat.codes.to_numpy())
            return replace(used, values=series.cat.categories.to_numpy()[used.values], is_ordered=False)
        if series.dtype.kind == "M":
            return cls.of_numbers((series - pd.Timestamp(0)).dt.total_seconds().to_numpy() / 86_400, discrete)
        return cls.of_numbers(series.to_numpy(bool if series.dtype.kind == "b" else None), discrete)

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
        return self.levels <= max(2, min(len(self) / 2, 10), math.sqrt(len(self)) / 3)

    @cached_property
    def entropy(self) -> float:
        """Of the observed frequencies."""
        return float(entr(self.counts / len(self)).sum())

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
    return [[Column.of(series[~gaps], part.discrete) for _, series in part.frame.items()] for part in parts]


def fused(columns: Sequence[Column]) -> Column:
    """Several columns as one of labels, with a label for each combination that occurs."""
    joined = columns[0]
    for column in columns[1:]:
        joined = replace(Column.of_numbers(joined.codes * column.levels + column.codes), is_ordered=False)
    return joined
