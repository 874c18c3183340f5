"""Training rows as plain state."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from ...tables.evaluation import plain_label
from ...tables.table import Table


def table_state(table: Table) -> dict[str, Any]:
    """Of the data's origin only the file's own name is kept, not its folder."""
    columns = []
    for name, series in table.frame.items():
        if isinstance(series.dtype, pd.CategoricalDtype):
            used = series.array.remove_unused_categories()
            levels = [plain_label(label) for label in used.categories.tolist()]
            columns.append({"name": name, "values": np.asarray(used.codes), "levels": levels, "ordered": used.ordered})
        elif series.dtype.kind == "M":
            columns.append({"name": name, "values": series.to_numpy().view(np.int64), "unit": series.dt.unit})
        else:
            columns.append({"name": name, "values": series.to_numpy(bool if series.dtype.kind == "b" else None)})
    return {"name": PurePath(table.name).name, "numbers": table.numbers, "columns": columns}


def restore_table(state: Mapping[str, Any]) -> Table:
    columns = {}
    for column in state["columns"]:
        values = column["values"]
        if "levels" in column:
            values = pd.Categorical.from_codes(values, column["levels"], ordered=column["ordered"])
        columns[column["name"]] = values.view(f"M8[{column['unit']}]") if "unit" in column else values
    return Table(pd.DataFrame(columns, copy=False), state["numbers"], state["name"])
