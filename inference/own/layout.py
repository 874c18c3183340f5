"""How the rows of a table become a model's arrays. Here, for the user's own model: a column for each `pm.Data`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable, PosterityError, listed
from ...tables.expressions import column
from ...tables.read import as_table
from ...tables.response import Response
from ...tables.rows import Rows
from ...tables.survey import Input, Label
from ...tables.table import Table
from .naming import element_names

TRAINING = "the model's data"


class Layout(Protocol):
    """`names` are the response's, and `classes` its labels where the data name them."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def classes(self) -> tuple[Label, ...]: ...

    @property
    def response(self) -> Response: ...

    @property
    def predictors(self) -> tuple[Input, ...]: ...

    def new_rows(self, new: Any) -> Table: ...

    def select(self, table: Table) -> Table:
        """The columns of new data that prediction needs, checked."""

    def data(self, table: Table) -> dict[str, np.ndarray]:
        """The model's arrays on complete rows."""

    def observed(self, table: Table) -> Any:
        """The observations, as the user sees them."""


@dataclass(frozen=True, eq=False)
class Array:
    """One of a model's arrays, with rows on its first axis. One that indexes another array has `levels`."""

    name: str
    values: np.ndarray
    columns: tuple[str, ...]
    levels: tuple[int, ...] | None = None

    def read(self, table: Table) -> np.ndarray:
        if self.levels is not None:
            return np.array(self.levels)[self.inputs[0].values(table, {})]
        found = np.column_stack([self._numbers(table, name) for name in self.columns])
        return found.reshape(len(table), *self.values.shape[1:])

    @cached_property
    def inputs(self) -> list[Input]:
        count = len(self.values)
        if self.levels is not None:
            shares = np.bincount(np.searchsorted(self.levels, self.values), minlength=len(self.levels)) / count
            return [Input(column(self.name).text, count, tuple(shares.tolist()), self.levels)]
        flat = self.values.reshape(count, -1).astype(float).T
        return [
            Input(column(name).text, count, (float(each.mean()),), None, float(each.min()), float(each.max()))
            for name, each in zip(self.columns, flat, strict=True)
        ]

    @property
    def frame(self) -> pd.DataFrame:
        if self.levels is not None:
            return pd.DataFrame({self.name: pd.Categorical(self.values, self.levels)})
        flat = self.values.reshape(len(self.values), -1)
        return pd.DataFrame(flat.astype(float if flat.dtype.kind == "f" else np.int64), columns=list(self.columns))

    def _numbers(self, table: Table, name: str) -> np.ndarray:
        cells = table.frame[name]
        if not pd.api.types.is_numeric_dtype(cells):
            raise PosterityError(
                f"{name!r} holds numbers in the model, and text or dates in {table.name}. Code it as the model does."
            )
        return cells.to_numpy(dtype=float, na_value=np.nan)


class Columns:
    """The layout of a model from outside the catalog."""

    classes: tuple[Label, ...] = ()

    def __init__(self, observed: Array, data: Sequence[Array]) -> None:
        self.outcome, self.arrays = observed, tuple(data)
        self.names, self.response = observed.columns, Response(column(observed.name).text)
        self.predictors = tuple(each for array in data for each in array.inputs)

    def rows(self) -> Rows:
        frame = pd.concat([each.frame for each in (self.outcome, *self.arrays)], axis=1)
        labels = [each.name for each in self.arrays if each.levels is not None]
        return Rows.of(Table(frame, np.arange(1, len(frame) + 1), TRAINING), labels=labels)

    def new_rows(self, new: Any) -> Table:
        """A matrix may come whole, under the name of its `pm.Data`."""
        wide = [each for each in (self.outcome, *self.arrays) if each.values.ndim > 1]
        if isinstance(new, Mapping) and any(each.name in new for each in wide):
            new = dict(new)
            for each in (each for each in wide if each.name in new):
                given, shape = new.pop(each.name), each.values.shape[1:]
                if isinstance(given, pd.DataFrame) and set(each.columns) <= set(given.columns):
                    given = given[list(each.columns)]
                if np.shape(given)[1:] != shape:
                    wanted = " x ".join(map(str, ("rows", *shape)))
                    raise PosterityError(
                        f"{each.name!r} must be {wanted}, as in the model, not of shape {np.shape(given)}."
                    )
                new |= dict(zip(each.columns, np.reshape(np.asarray(given), (-1, len(each.columns))).T, strict=True))
        return as_table(new)

    def select(self, table: Table) -> Table:
        labels = [each.name for each in self.arrays if each.levels is not None]
        return table.select([name for each in self.arrays for name in each.columns], labels)

    def data(self, table: Table) -> dict[str, np.ndarray]:
        return {each.name: each.read(table) for each in self.arrays}

    def observed(self, table: Table) -> np.ndarray:
        found = self.outcome.read(table)
        return found.reshape(len(table), -1) if found.ndim > 1 else found


def columns_of(
    name: str,
    observed: np.ndarray,
    data: Mapping[str, np.ndarray],
    dims: Mapping[str, Sequence[str | None]],
    coords: Mapping[Any, Any],
    levels: Mapping[str, tuple[int, ...]] | None = None,
) -> Columns:
    """A matrix's columns take their coords as names where those are distinct text."""
    taken, arrays = {name, *data}, []
    for key, values in ({name: observed} | dict(data)).items():
        labels = [coords.get(dim) for dim in dims.get(key, ())[1:]]
        names = element_names(key, values.shape[1:], labels)
        plain = list(labels[0]) if values.ndim == 2 and labels and labels[0] is not None else []
        if all(isinstance(each, str) for each in plain) and len(set(plain) - taken) == len(plain) == len(names):
            names = list(map(str, plain))
        taken |= set(names)
        arrays.append(Array(key, values, tuple(names), (levels or {}).get(key)))
    return Columns(arrays[0], arrays[1:])


def no_rows(observed: Mapping[str, np.ndarray]) -> Rows:
    """For a model without one observed variable: as many rows as it has observations, and no columns."""
    count = sum(len(np.atleast_1d(each)) for each in observed.values())
    return Rows.of(Table(pd.DataFrame(index=range(count)), np.arange(1, count + 1), TRAINING))


def tie_breaks(table: Table) -> np.ndarray:
    """A number for each row, as if uniform on (0, 1), that belongs to the row whichever others it is with."""
    return pd.util.hash_array(table.numbers) / 2.0**64


def chosen(names: Sequence[str], wanted: str | None) -> str:
    """The one observed variable whose rows are scored."""
    if wanted is not None or len(names) == 1:
        return wanted or names[0]
    if not names:
        raise NotAvailable("The model has no observed variable, so it has no rows to score. Pass observed= to one.")
    raise NotAvailable(
        f"The model has several observed variables, {listed(names)}, so a row could mean any of them. "
        "Choose one with po.adopt(fit.idata, model, var_name=...)."
    )


def training_positions(training: Table | None, table: Table, predictors: Sequence[Input]) -> np.ndarray | None:
    """Where a table's rows stand among the training rows, if they are some of those, unchanged."""
    if training is None or table.name != training.name:
        return None
    found = pd.Index(training.numbers).get_indexer(table.numbers)
    same = (np.array_equal(table.frame[each.label], training.frame[each.label].iloc[found]) for each in predictors)
    return found if (found >= 0).all() and all(same) else None
