"""Whatever the user calls data, as a `Table`."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .table import Table


def as_table(data: Any) -> Table:
    """A path, a pandas or Polars frame, a dict of columns or a `Table`, in memory."""
    if isinstance(data, Table):
        return data
    frame = pd.read_csv(data) if isinstance(data, str | PathLike) else pd.DataFrame(data)
    return Table(frame, np.arange(1, len(frame) + 1))
