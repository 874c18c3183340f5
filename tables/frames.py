"""Data that is already in memory, as a `Table`: pandas and Polars frames, Arrow tables and dicts of columns."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .errors import PosterityError
from .normal import Values, from_arrow
from .options import ReadOptions
from .table import Table, assemble, distinct_headers

_OF_ONE_TYPE = ("floating", "integer", "mixed-integer-float", "complex", "boolean")


class Origin(str):
    """The name of a frame's file, in the frame's `attrs`, with the table that it was read as.

    It is a string so that pandas can still write the frame to Parquet, and it pickles as nothing more.
    """

    index_: pd.Index
    table: Table

    @property
    def notes(self) -> tuple[str, ...]:
        """What reading changed or left out."""
        return self.table.notes

    def __deepcopy__(self, memo: dict[int, Any]) -> "Origin":
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def remember(frame: pd.DataFrame, table: Table) -> None:
    """Let a frame carry its file's notes and row numbers for as long as it has the file's rows."""
    origin = Origin(table.name)
    origin.index_, origin.table = frame.index, replace(table.select([]), notes=table.notes)
    frame.attrs["source"] = origin


def from_memory(data: Any, options: ReadOptions) -> Table:
    """The table of a frame or a dict. Every row is kept, and no column is looked at until it is selected."""
    frame = _as_frame(data)
    headers = frame.columns.tolist()
    if not all(isinstance(header, str) for header in headers) or len(set(headers)) < len(headers):
        names = [" ".join(map(str, header)).strip() if isinstance(header, tuple) else str(header) for header in headers]
        frame = frame.set_axis(distinct_headers(names), axis=1)
    if options.missing_words:
        frame = without_numbers(frame, options.missing_words)
    origin = frame.attrs.get("source")
    # Filtering, sorting and resetting all make a new index, even when its labels are the same.
    if isinstance(origin, Origin) and frame.index.is_(origin.index_):
        read = origin.table
        if not frame.index.equals(read.frame.index):
            frame = frame.set_axis(read.frame.index)
        return Table(frame, read.numbers, read.name, read.notes, read.files, options=options)
    return Table(frame, np.arange(1, len(frame) + 1), options=options)


def without_numbers(frame: pd.DataFrame, missing: Iterable[str]) -> pd.DataFrame:
    """The frame with gaps in place of those `missing` words that are numbers, such as -999."""
    for word in missing:
        with suppress(ValueError):
            number = float(word)
            marked = [name for name, column in frame.items() if column.dtype.kind in "fiu" and column.eq(number).any()]
            frame = frame.copy(deep=False)
            for name in marked:
                frame[name] = frame[name].mask(frame[name] == number)
    return frame


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        # While this copy lives, pandas gives the user's frame new memory before any write to it.
        return data.copy(deep=False)
    if isinstance(data, Mapping):
        return _from_columns(data)
    if isinstance(data, pd.Series):
        # A named series is a column; one that is indexed by names is a row of some frame.
        is_row = data.index.inferred_type == "string" and not isinstance(data.name, str)
        return _from_columns(data.to_dict()) if is_row else data.to_frame()
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(list(data))
    if type(data).__name__ == "LazyFrame":
        data = data.collect()
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        table = data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data)
        columns = dict(zip(distinct_headers(table.column_names), map(from_arrow, table.columns), strict=True))
        return assemble(columns, pd.RangeIndex(table.num_rows))
    given = "No data was given" if data is None else f"A value of type {type(data).__name__} is not a table"
    raise PosterityError(f"{given}. Pass a file's path, a pandas or Polars frame, or a dict such as {{'x': [1, 2]}}.")


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    indexes = [values.index for values in data.values() if isinstance(values, pd.Series)]
    if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes[1:]):
        cause = "The series in the dict have different indexes, so their rows could pair by label or by position"
        raise PosterityError(f"{cause}. Pass pd.DataFrame(data) for the first, or arrays for the second.")
    single = {name for name, values in data.items() if not pd.api.types.is_list_like(values)}
    columns = {name: _as_values(name, [values] if name in single else values) for name, values in data.items()}
    lengths = {len(values): name for name, values in columns.items() if name not in single}
    if len(lengths) > 1:
        sizes = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise PosterityError(
            f"The columns differ in length: {sizes}. Give each the same number of values, or one value."
        )
    rows = next(iter(lengths), 1 if columns else 0)
    if rows != 1:
        columns |= {name: columns[name].repeat(rows) for name in single}
    named = dict(zip(distinct_headers([str(name) for name in columns]), columns.values(), strict=True))
    return assemble(named, indexes[0] if indexes else pd.RangeIndex(rows))


def _as_values(name: Any, values: Any) -> Values:
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray) and not isinstance(values, pd.arrays.NumpyExtensionArray):
        return values.copy()
    if isinstance(values, set | frozenset):
        raise PosterityError(f"Column {name!r} is a set, which has no order. Give it as a list.")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if hasattr(values, "__array__"):
        array = np.array(values)  # A copy, as the user may go on to change theirs.
    else:
        cells = list(values.values() if isinstance(values, Mapping) else values)
        # NumPy would turn [1, "a"] into text, and so hide a stray word.
        plain = pd.api.types.infer_dtype(cells, skipna=False) in _OF_ONE_TYPE
        array = np.array(cells) if plain else np.fromiter(cells, object, len(cells))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise PosterityError(f"Column {name!r} has the shape {array.shape}. Give each column as a flat list or array.")
    if array.dtype.kind in "mM":
        return pd.Series(array).array
    return array.astype(object) if array.dtype.kind in "UST" else array
