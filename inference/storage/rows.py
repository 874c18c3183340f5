"""Training rows as plain state."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from ...tables.evaluation import plain_label
from ...tables.table import Table, assemble


def table_state(table: Table) -> dict[str, Any]:
    """Of the data's origin only the file's own name is kept, not its folder."""
    columns = []
    for name, values in table.arrays.items():
        if isinstance(values, pd.Categorical):
            used = values.remove_unused_categories()
            levels = [plain_label(label) for label in used.categories.tolist()]
            columns.append({"name": name, "values": np.asarray(used.codes), "levels": levels, "ordered": used.ordered})
        elif values.dtype.kind == "M":
            dates = np.asarray(values)
            columns.append({"name": name, "values": dates.view(np.int64), "unit": np.datetime_data(dates.dtype)[0]})
        else:
            columns.append({"name": name, "values": np.asarray(values, bool if values.dtype.kind == "b" else None)})
    return {"name": PurePath(table.name).name, "numbers": table.numbers, "columns": columns}


def restore_table(state: Mapping[str, Any]) -> Table:
    columns = {}
    for column in state["columns"]:
        values = column["values"]
        if "levels" in column:
            values = pd.Categorical.from_codes(values, column["levels"], ordered=column["ordered"])
        columns[column["name"]] = values.view(f"M8[{column['unit']}]") if "unit" in column else values
    return Table(assemble(columns, pd.RangeIndex(len(state["numbers"]))), state["numbers"], state["name"])
