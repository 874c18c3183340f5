"""Every column of a table as a variable to rank: read whatever it holds, described, and flagged if it is of no use."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import PosterityError
from ...tables.readings import AS_LABELS
from ...tables.table import Table, Values
from .estimators import is_counted
from .observations import Column, most_discrete_levels

_NAMED_AS_ID = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key|index|serial)$|[a-z]I[dD]$|^(?i:id)[\W_]")


@dataclass(frozen=True, eq=False)
class Variable:
    """`column` has the rows that are `present`."""

    name: str
    column: Column
    present: np.ndarray
    is_date: bool

    @classmethod
    def of(cls, name: str, values: Values) -> "Variable":
        present = ~pd.isna(values)
        return cls(name, Column.of(values[present]), present, values.dtype.kind == "M")

    def on(self, rows: np.ndarray) -> Column:
        """Some of the rows that it has."""
        return self.column if np.count_nonzero(rows) == len(self.column) else self.column.take(rows[self.present])

    @property
    def flag(self) -> str:
        if self.column.levels < 2:
            return "constant" if self.column.levels else "empty"
        return "identifier" if not self.is_date and _is_identifier(self.name, self.column) else ""

    def described(self, unit: float) -> dict[str, Any]:
        column = self.column
        is_discrete = bool(len(column)) and is_counted(column)
        kinds = {"dates": self.is_date, "labels": not column.is_ordered, "discrete": is_discrete, "continuous": True}
        return {
            "kind": next(kind for kind, applies in kinds.items() if applies),
            "distinct": column.levels,
            "missing": len(self.present) - len(column),
            "entropy": unit * column.entropy if is_discrete else math.nan,
            "flag": self.flag,
        }


def variables_of(table: Table, names: list[str], target: str | None) -> tuple[dict[str, Variable], list[str]]:
    """With the notes from reading them. One column that cannot be read is no reason to rank none of the others."""
    notes, parts = dict.fromkeys(table.notes), []
    try:
        parts.append(table.select(names))
    except PosterityError:
        for name in names:
            part, note = _alone(table, name, name == target)
            parts += [] if part is None else [part]
            notes |= dict.fromkeys([note] if note else [])
    if not parts:
        raise PosterityError(f"No column of {table.name} can be read. {' '.join(notes)}")
    found = {name: Variable.of(name, values) for part in parts for name, values in part.arrays.items()}
    return found, list(notes | {note: None for part in parts for note in part.notes})


def _alone(table: Table, name: str, is_needed: bool) -> tuple[Table | None, str]:
    """One column, unless it cannot be read, and what to say of it."""
    try:
        return table.select([name]), ""
    except PosterityError as error:
        problem = str(error).partition(AS_LABELS)[0]
    with suppress(PosterityError):
        part = table.select([name], labels=[name])
        # Words among a few numbers make labels. Among many, they are slips in a column of measurements.
        if part.frame[name].nunique() <= most_discrete_levels(len(table)):
            return part, f"{name!r} was taken as labels. {problem}"
    if is_needed:
        raise PosterityError(problem)
    return None, f"{name!r} was left out. {problem}"


def _is_identifier(name: str, column: Column) -> bool:
    """Labels that seldom repeat; or whole numbers that seldom do, and that count the rows or are named as a key."""
    count = len(column)
    if count < 5 or column.levels <= (0.9 if column.is_ordered else 0.5) * count:
        return False
    if not column.is_ordered:
        return count >= 20 or column.levels == count
    if np.any(column.values != np.round(column.values)):
        return False
    low, span = float(column.values[0]), float(column.values[-1]) - float(column.values[0])
    # By the birthday bound, measurements with so narrow a range would have collided.
    never_collides = column.levels == count and (span < 1.5 * count or count**2 > 40 * span)
    # A file may be sorted by a measurement too, but that has a range of its own size.
    is_serial = count >= 20 and bool(np.all(np.diff(column.codes) > 0)) and span < max(20 * count, low / 10)
    return bool(_NAMED_AS_ID.search(name)) or never_collides or is_serial
