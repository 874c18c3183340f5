"""A user's data in memory, with enough of its origin to name a bad cell."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from .errors import PosterityError, choices, listed
from .normal import Values, normalise
from .options import ReadOptions
from .readings import Reading, Remark

UNNAMED = re.compile(r"Unnamed: \d+|rownames|row\.names|\.\.\.1|__index_level_\d+__|")
_REPEATED = re.compile(r"(.*) \(repeated in column \d+\)", re.DOTALL)
_CACHED_ROWS = 32_768


class File(NamedTuple):
    """A file that gave a table its rows from `start` on. `unit` is what its numbers count: "line" or "row"."""

    name: str
    unit: str
    start: int = 0

    def place(self, row: int, number: int) -> str:
        """Name a row by its count among the data, and as an editor shows it."""
        count = row - self.start + 1
        if count == number and self.unit == "row":
            return f"row {count} of {self.name}"
        return f"row {count} ({self.unit} {number} of {self.name})"


@dataclass(frozen=True, eq=False)
class Table:
    """Columns under unique text headers.

    `numbers` holds each row's number as its owner sees it: in a file, the line or spreadsheet row.
    `notes` says what reading changed or left out, in sentences that every result repeats.
    Where there are `files`, the frame's index counts their rows from 0, and `readings` has what they settled about
    the columns that are still text.
    """

    frame: pd.DataFrame
    numbers: np.ndarray
    name: str = "the data"
    notes: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    readings: Mapping[str, Reading] = field(default_factory=dict)
    options: ReadOptions = field(default=ReadOptions())

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        return f"<Table of {self.name}: {len(self):,} rows of {listed(self.headers)}>"

    @cached_property
    def headers(self) -> dict[str, int]:
        """Every header, with its position."""
        return {header: position for position, header in enumerate(self.frame.columns.tolist())}

    @cached_property
    def arrays(self) -> dict[str, Values]:
        """Every column's own array, by header."""
        return {header: column_values(self.frame, position) for header, position in self.headers.items()}

    @property
    def columns(self) -> list[str]:
        """The headers that `y ~ .` stands for."""
        return named_columns(self.headers)

    @property
    def estimated_rows(self) -> int:
        return len(self)

    def resolve(self, name: str) -> str:
        """The header that `name` refers to."""
        return resolve(name, self.headers, self.name)

    def where(self, position: int) -> str:
        """Name the row at a position, for a message."""
        label, number = self.frame.index[position], int(self.numbers[position])
        if self.files:
            return self.files[max(bisect_right(self.files, label, key=lambda file: file.start) - 1, 0)].place(
                label, number
            )
        label = label.item() if isinstance(label, np.generic) else label
        return f"row {number} (index {label!r}) of {self.name}"

    def take(self, rows: np.ndarray | slice) -> "Table":
        """The rows at some positions, under a mask or in a slice."""
        return replace(self, frame=self.frame.iloc[rows], numbers=self.numbers[rows])

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> "Table":
        """The named columns, checked, under the names asked for. Columns in `labels` may mix numbers and words.

        Each comes back as float64, int64, bool ("boolean" if it has gaps), a Categorical or naive datetime64.
        """
        columns: dict[str, Values] = {}
        headers = {name: self.resolve(name) for name in names}
        notes = {
            note: None
            for note in self.notes
            if not (isinstance(note, Remark) and note.columns.isdisjoint(headers.values()))
        }
        for name, header in headers.items():
            values = _borrowed(column_values(self.frame, self.headers[header]), self.frame)
            if not isinstance(values, np.ndarray) or values.dtype != np.float64:
                reading = self.readings.get(header)
                values, remarks = normalise(values, header, name in labels, reading, self.options, self.where)
                notes.update(dict.fromkeys(remarks))
            columns[name] = values
        self._refuse_infinities({name: values for name, values in columns.items() if values.dtype.kind == "f"})
        frame = assemble(columns, self.frame.index)
        selected = Table(frame, self.numbers, self.name, tuple(notes), self.files, options=self.options)
        # These are slow to ask pandas for.
        vars(selected).update(headers={name: position for position, name in enumerate(columns)}, arrays=columns)
        return selected

    def map[T](self, function: Callable[["Table"], T], names: Sequence[str] | None = None) -> Iterator[T]:
        """Apply a function to each chunk of rows, in order. A table in memory is its own only chunk."""
        yield function(self)

    def _refuse_infinities(self, columns: Mapping[str, Values]) -> None:
        # By blocks of rows, because the columns of a frame made from a matrix interleave in memory.
        for start in range(0, len(self), _CACHED_ROWS):
            for name, values in columns.items():
                infinite = np.isinf(values[start : start + _CACHED_ROWS])
                if np.count_nonzero(infinite):
                    position = start + int(infinite.argmax())
                    cause = f"Column {name!r} has the infinite value {values[position]} in {self.where(position)}"
                    raise PosterityError(f"{cause}. Correct it, or leave the cell empty if the value is missing.")


def column_values(frame: pd.DataFrame, position: int) -> Values:
    """A column's own array. Making a Series of each would take most of the time of a small prediction."""
    return frame._get_column_array(position)


class _Loan:
    """The base of a borrowed array. It keeps the lending frame alive, and with it pandas' copy-on-write protection."""

    def __init__(self, values: np.ndarray, lender: pd.DataFrame) -> None:
        self.__array_interface__, self.kept = values.__array_interface__, (values, lender)


def _borrowed(values: Values, lender: pd.DataFrame) -> Values:
    """Numbers without a copy, and safe from changes that the user makes to their frame afterwards."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        values = np.asarray(_Loan(values, lender))
        values.flags.writeable = False
    return values


def assemble(columns: Mapping[str, Values], index: pd.Index) -> pd.DataFrame:
    """A frame over these very arrays, with no copy and none of the constructor's inference."""
    blocks = [
        (
            values.reshape(1, -1) if isinstance(values, np.ndarray) or values.dtype.kind in "mM" else values,
            np.array([at]),
        )
        for at, values in enumerate(columns.values())
    ]
    return create_dataframe_from_blocks(blocks, index, header_index(tuple(columns)).view())


@lru_cache(64)
def header_index(headers: tuple[str, ...]) -> pd.Index:
    """Headers as a frame's columns."""
    return pd.Index(headers, dtype="str")


def distinct_headers(headers: Sequence[str]) -> list[str]:
    """Tell repeated headers apart, in a way that `resolve` knows."""
    counts = Counter(headers)
    return [
        header if counts[header] == 1 else f"{header} (repeated in column {position})"
        for position, header in enumerate(headers, 1)
    ]


def _written(header: str) -> str:
    return repeated[1] if header.endswith(")") and (repeated := _REPEATED.fullmatch(header)) else header


def named_columns(headers: Iterable[str]) -> list[str]:
    """The headers as they were written, without row names and other columns that have no name."""
    return [header for header in dict.fromkeys(map(_written, headers)) if not UNNAMED.fullmatch(header)]


def loosely(name: str) -> str:
    """A name without its letter case, stray spaces or NumPy's leading "# ", and with an underscore as a space."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("# ").replace("_", " ").split())


def resolve(name: str, headers: Collection[str], origin: str) -> str:
    """The header that `name` refers to: itself, or else the only one that differs just in case and spaces."""
    if name in headers:
        return name
    if repeats := sum(_written(header) == name for header in headers):
        raise PosterityError(
            f"The header {name!r} is repeated: {repeats} columns of {origin} have it. Rename all but one."
        )
    wanted = loosely(name)
    matches = [header for header in headers if loosely(_written(header)) == wanted]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise PosterityError(
            f"{name!r} could be any of the columns {listed(matches)} of {origin}. Spell it as one of them."
        )
    known = named_columns(headers)
    raise PosterityError(
        f"There is no column {name!r} in {origin}. {choices(name, known) if known else 'It has no named columns.'}"
    )
