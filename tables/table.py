"""A user's data in memory, with enough of its origin to name a bad cell."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .errors import PosterityError, choices


@dataclass(frozen=True, eq=False)
class Table:
    """Columns under unique text headers.

    `numbers` holds each row's number as its owner sees it: in a file, the line or spreadsheet row.
    `notes` says what reading changed or left out, in sentences that every result repeats.
    """

    frame: pd.DataFrame
    numbers: np.ndarray
    name: str = "the data"
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def columns(self) -> list[str]:
        """The headers that `y ~ .` stands for."""
        return list(self.frame.columns)

    def resolve(self, name: str) -> str:
        """The header that `name` refers to."""
        if name not in self.frame.columns:
            raise PosterityError(f"There is no column {name!r} in {self.name}. {choices(name, self.columns)}")
        return name

    def where(self, position: int) -> str:
        """Name the row at a position, for a message."""
        return f"row {self.numbers[position]} of {self.name}"

    def take(self, rows: np.ndarray | slice) -> "Table":
        """The rows at some positions, under a mask or in a slice."""
        return replace(self, frame=self.frame.iloc[rows], numbers=self.numbers[rows])

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> "Table":
        """The named columns, checked, under the names asked for. Columns in `labels` may mix numbers and words."""
        return replace(self, frame=self.frame[[self.resolve(name) for name in names]])

    def map[T](self, function: Callable[["Table"], T], names: Sequence[str] | None = None) -> Iterator[T]:
        """Apply a function to each chunk of rows, in order. A table in memory is its own only chunk."""
        yield function(self)
