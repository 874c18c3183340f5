"""Whatever the user calls data, as a `Table`."""

from os import PathLike
from typing import Any

import pandas as pd

from .frames import from_memory
from .options import ReadOptions
from .table import Table


def as_table(data: Any, options: ReadOptions | None = None) -> Table:
    """A path, a pandas or Polars frame, a dict of columns or a `Table`, in memory."""
    if isinstance(data, Table):
        return data
    return from_memory(pd.read_csv(data) if isinstance(data, str | PathLike) else data, options or ReadOptions())


def read(source: Any, **options: Any) -> pd.DataFrame:
    return as_table(source, ReadOptions(**options)).frame
