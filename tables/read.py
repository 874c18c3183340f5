"""Whatever the user calls data, as a `Table`."""

import warnings
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from .cells import find_inputs, is_file
from .errors import PosterityError, choices
from .files import Files
from .frames import from_memory, remember
from .normal import Values
from .options import ReadOptions
from .table import UNNAMED, Table, assemble

__all__ = ["ReadOptions", "as_table", "read"]

_DEFAULTS = ReadOptions()


def as_table(data: Any, options: ReadOptions | None = None) -> Table:
    """A path, "-" for standard input, a pandas or Polars frame, a dict of columns or a `Table`, in memory."""
    if isinstance(data, Table):
        return data
    if is_file(data):
        return Files(*find_inputs(data), options or _DEFAULTS).table()
    return from_memory(data, options or _DEFAULTS)


def read(source: Any, **options: Any) -> pd.DataFrame:
    """The pandas frame that a file or a folder stands for, read as a fit would read it.

    The options settle what a file leaves open: `sheet`, `missing`, `separator`, `decimal`, `encoding`, `dates` and
    `header`. Row names become the index. A column that cannot be read with certainty stays text, with a warning that
    says why; a fit that uses it stops with the same message. `frame.attrs["source"].notes` says what was changed
    or left out.
    """
    known = [field.name for field in fields(ReadOptions)]
    for name in options.keys() - known:
        raise PosterityError(f"po.read has no option {name!r}. {choices(name, known)}")
    table = as_table(source, ReadOptions(**options))
    for name in table.columns:
        table.resolve(name)
    if not table.files:
        return table.frame.copy()
    columns = {header: _writable(values) for header, values in table.arrays.items()}
    frame = assemble(columns, table.frame.index)
    for header, reading in table.readings.items():
        if reading.problem:
            warnings.warn(reading.problem, stacklevel=2)
        elif reading.codes and not reading.exact_as_text:
            frame[header] = table.select([header]).frame[header].copy()
    first = frame.columns[0] if len(frame.columns) > 1 else None
    if first is not None and UNNAMED.fullmatch(first):
        frame = frame.set_index(first).rename_axis(None)
    remember(frame, table)
    return frame


def _writable(values: Values) -> Values:
    """Arrow's memory is read-only, and the frame is the user's to change."""
    return values.copy() if isinstance(values, np.ndarray) and not values.flags.writeable else values
