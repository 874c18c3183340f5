"""A table of probabilities (Bishop, section 1.2)."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial, reduce
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables import limits
from ..tables.errors import PosterityError, choices
from ..tables.rows import Rows
from ..tables.survey import label_text
from ..tables.table import Table
from .base import Model, checked_priors
from .features import Features
from .priors import Prior
from .simplex import Simplex, check_positive

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class TableSetup:
    """`counts` has an axis for each column. Cells are numbered with the last column varying fastest."""

    features: Features
    counts: np.ndarray
    prior: Simplex

    @property
    def coords(self) -> dict[str, list[str]]:
        levels = [map(label_text, each.levels or ()) for each in self.features.labels]
        return {"cell": [", ".join(cell) for cell in product(*levels)]}

    @property
    def given(self) -> dict[str, Prior]:
        """The priors that have no conjugate form."""
        return {"p": self.prior.given} if self.prior.given else {}

    def extended(self, more: Rows) -> "TableSetup":
        return replace(self, counts=self.counts + count_cells(self.features, more))

    def state(self) -> dict[str, Any]:
        return {"features": self.features.state(), "counts": self.counts, "prior": self.prior.state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "TableSetup":
        return cls(Features.restore(state["features"]), state["counts"], Simplex.restore(state["prior"]))


def cells(features: Features, table: Table) -> np.ndarray:
    """The cell of each complete row."""
    cell, *others = (each.values(table, features.states) for each in features.labels)
    for codes, levels in zip(others, _shape(features)[1:], strict=True):
        cell = cell * levels + codes
    return cell


def count_cells(features: Features, rows: Rows) -> np.ndarray:
    return reduce(np.add, rows.map(partial(_count_chunk, features))).reshape(_shape(features))


def _count_chunk(features: Features, table: Table) -> np.ndarray:
    return np.bincount(cells(features, table), minlength=math.prod(_shape(features)))


def _shape(features: Features) -> tuple[int, ...]:
    return tuple(len(each.means) for each in features.labels)


@dataclass(frozen=True, repr=False)
class Categorical(Model[TableSetup]):
    """The probabilities of one column's levels, or the joint table of several columns.

        p ~ Dirichlet(concentration)
        cell ~ Categorical(p)

    Args:
        formula: The columns, such as `"box + fruit"`. Numbers are taken as labels.
        concentration: The prior count of each cell. By default one column gets 1 for each level, and a joint table
            spreads as many rows as its longest column has levels.
        priors: A prior for `p`, such as `Prior("Dirichlet", a=[2, 1, 1])`.
    """

    _: KW_ONLY
    concentration: float | None = None
    priors: Mapping[str, Prior] | None = field(default=None, hash=False)

    response = None
    is_generative = True
    equations = ("p ~ Dirichlet(concentration)", "cell ~ Categorical(p)")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("concentration", self.concentration)
        object.__setattr__(self, "priors", checked_priors(self.priors))
        for name in (self.priors or {}).keys() - {"p"}:
            raise PosterityError(f"There is no parameter {name!r} to give a prior. {choices(name, ['p'])}")
        if self.priors and self.concentration is not None:
            raise PosterityError("concentration and priors['p'] both describe the prior of p. Give one.")

    def define(self, setup: TableSetup, table: Table) -> "pm.Model":
        import pymc as pm

        with pm.Model(coords=setup.coords) as model:
            t = pm.Data("t", cells(setup.features, table), dims="obs")
            pm.Categorical("y", p=setup.prior.declare("p", "cell"), observed=t, dims="obs")
        return model

    def bind(self, rows: Rows) -> TableSetup:
        features = Features.learn(self.parsed(rows), rows, "Categorical", as_labels=True)
        if not (shape := _shape(features)):
            raise PosterityError(f"The formula {self.formula!r} names no column. List them, as in 'a + b'.")
        size, remedy = math.prod(shape), "Use fewer columns, or merge some levels."
        limits.require(size, limits.TABLE_CELLS, "cells in the table", remedy)
        limits.require(len(shape), 32, "columns in the table", remedy)
        if size == 1:
            raise PosterityError(f"{self.formula!r} has the same label in every row, so there is nothing to learn.")
        prior = Simplex.of(size, self.concentration or max(shape) / size, (self.priors or {}).get("p"))
        return TableSetup(features, count_cells(features, rows), prior)
