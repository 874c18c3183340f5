"""Any catalog model, from its definition alone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from types import get_original_bases
from typing import Any, get_args, get_origin

import numpy as np
import pandas as pd

from ...models.base import Model
from ...models.weights import Weights
from ...tables.design import Design
from ...tables.errors import NotAvailable, PosterityError
from ...tables.evaluation import labels_of
from ...tables.expressions import column
from ...tables.read import as_table
from ...tables.response import Response
from ...tables.rows import Rows
from ...tables.survey import Input, Label, survey
from ...tables.table import Table
from ..posterior import Draws, Evidence, Request
from .anatomy import Anatomy, value_of
from .defined import DefinedPosterior
from .layout import chosen
from .naming import flattened
from .observed import observed_of

_STAND_IN_ROWS = 7


@dataclass(frozen=True, eq=False)
class FormulaLayout:
    """Rows reach the model through its design: by `setup.data` if that gives every array, else by defining it anew."""

    model: Model
    setup: Any
    has_data: bool
    groupings: tuple[Input, ...]  # The formula's other columns, which the design leaves to the model.

    @property
    def design(self) -> Design:
        return self.setup.design

    @property
    def names(self) -> tuple[str, ...]:
        if self.design.outcome is None:
            return tuple(each.label for each in self.design.inputs)
        return (self.design.outcome.label if self.classes else self.response.expression.label,)

    @property
    def classes(self) -> tuple[Label, ...]:
        return (self.design.outcome and self.design.outcome.levels) or ()

    @property
    def response(self) -> Response:
        return self.design.response

    @property
    def predictors(self) -> tuple[Input, ...]:
        return (*self.design.predictors, *self.groupings) if self.design.outcome else ()

    def new_rows(self, new: Any) -> Table:
        return as_table(new)

    def select(self, table: Table) -> Table:
        inputs = (*self.design.predictors, *self.groupings)
        return table.select([each.label for each in inputs], [each.label for each in inputs if each.levels is not None])

    def data(self, table: Table) -> dict[str, np.ndarray]:
        if self.has_data:
            return self.setup.data(table)
        frame = table.frame.assign(**{k: v for k, v in _some_response(self.design).items() if k not in table.frame})
        defined = self.model.define(self.setup, Table(frame, table.numbers, table.name))
        return {each.name: value_of(each) for each in defined.data_vars}

    def observed(self, table: Table) -> Any:
        design = self.design
        if design.outcome is None:
            return np.column_stack(design.values(table))
        if self.classes:
            return labels_of(design.outcome.expression, table, design.states)
        return design.response.observed(table, design.states)


class CatalogPosterior(DefinedPosterior):
    def __init__(
        self, model: Model, setup: Any, rows: Rows | None, request: Request, groupings: Sequence[Input] = ()
    ) -> None:
        if not isinstance(getattr(setup, "design", None), Design):
            raise PosterityError(
                f"{type(model).__name__}.bind must return an object whose `design` is the formula's Design, as from "
                "Design.learn(self.parsed(rows), rows, self.response)."
            )
        self.groupings = tuple(groupings) if rows is None else _groupings(model, setup.design, rows)
        table = _stand_in_rows(setup.design, self.groupings) if rows is None else rows.table
        is_built = type(model).build is not Model.build and rows is not None
        super().__init__(
            Anatomy(model.build(table.frame) if is_built else model.define(setup, table), ["jacobian"]), request
        )
        self.model, self.setup, self._table, self._has_rows = model, setup, table, rows is not None

    def settle(self) -> None:
        """Look at the likelihood, once there are draws to try it on."""
        anatomy, some, table = self.anatomy, self.draws.thinned(3).values, self._table
        try:
            y = observed_of(anatomy, chosen(list(anatomy.observed), None), some)
        except NotAvailable as reason:
            self.lacks(str(reason), tuple(anatomy.observed))
            return
        offered = self.setup.data(table) if hasattr(self.setup, "data") else {}
        has_data = all(np.array_equal(offered.get(name, ()), each) for name, each in y.data.items())
        layout = FormulaLayout(self.model, self.setup, has_data, self.groupings)
        self.describe(y, layout, table if self._has_rows else None, some)
        if len(y.values) != len(table) or not np.allclose(self._modelled(table), y.values, rtol=1e-9, atol=0):
            raise PosterityError(
                f"{type(self.model).__name__} observes something other than its formula's response, so its scores and "
                "predictions would be on the wrong scale. Transform the response in the formula, as in log(y) ~ x."
            )
        if not y.obstacle and not layout.has_data:
            again = layout.data(table.take(slice(1, None, 2)))
            if not all(k in again and np.allclose(again[k], v[1::2], rtol=1e-9, atol=0) for k, v in y.data.items()):
                obstacle = "its pm.Data are computed from all the rows together. Learn such figures in `bind`"
                self._observed = replace(y, obstacle=obstacle)

    def tabulated(self, draws: Draws) -> pd.DataFrame:
        """The coefficients under their own names, then the rest, without the coordinates that they are sampled in."""
        weights = getattr(self.setup, "weights", None)
        if weights is None or draws.values.get("w", np.zeros(0)).shape[1:] != (len(weights.names),):
            return flattened(draws, draws.values)
        hidden = {"w", *_coordinates(weights)}
        rest = sorted((name for name in draws.values if name not in hidden), key=lambda name: name != "sigma")
        return pd.concat([pd.DataFrame(draws.values["w"], columns=list(weights.names)), flattened(draws, rest)], axis=1)

    def priors(self) -> dict[str, str]:
        weights, stated = getattr(self.setup, "weights", None), super().priors()
        if weights is None or "w" not in self.draws.values:
            return stated
        hidden = _coordinates(weights)
        return weights.describe() | {name: prior for name, prior in stated.items() if name not in hidden}

    def of_y(self, evidence: Evidence) -> Evidence:
        """A definition that leaves out the Jacobian of its response's transform has the evidence of t, not of y."""
        if not self.is_pointwise or not self.layout.response.steps:
            return evidence
        total = float(np.sum(self.layout.response.log_jacobian(self.observed(self._table))))
        if not np.isfinite(total):
            raise NotAvailable("The response's transform is infinitely steep at an observed value. Shift it.")
        return (
            evidence if "jacobian" in self.anatomy.model.named_vars else replace(evidence, value=evidence.value + total)
        )

    def state(self) -> dict[str, Any]:
        if not hasattr(self.setup, "state"):
            raise NotAvailable(f"To be saved, {type(self.setup).__name__} needs `state` and `restore` methods.")
        own = {"setup": self.setup.state(), "groupings": list(map(asdict, self.groupings)), "seed": self.request.seed}
        return {**self.sampled_state(), "from_definition": True, **own}


def setup_class(model: Model) -> Any:
    """What `bind` says it returns, or the `Setup` of `Model[Setup]`: from the model's code, and never from a file."""
    for kind in type(model).__mro__:
        if isinstance(stated := getattr(vars(kind).get("bind"), "__annotations__", {}).get("return"), type):
            return stated
        for base in get_original_bases(kind):
            if get_origin(base) is Model:
                return get_args(base)[0]
    raise NotAvailable(f"To be loaded, {type(model).__name__} must name its setup, as in class Mine(Model[MySetup]).")


def _coordinates(weights: Weights) -> set[str]:
    """The variables that the coefficients are sampled in."""
    return {"z", *(f"w_{position}" for position, _ in weights.given)}


def _groupings(model: Model, design: Design, rows: Rows) -> tuple[Input, ...]:
    known = {each.label for each in design.predictors}
    others = [column(name) for name in model.parsed(rows).predictors if name not in known]
    return (
        tuple(survey(others, rows, {}, [each for each in others if each.label in rows.labels]).values())
        if others
        else ()
    )


def _some_response(design: Design) -> dict[str, Any]:
    """A value that the response could take, for a definition that insists on one."""
    if design.outcome is None:
        return {}
    if design.outcome.levels:
        return dict.fromkeys(design.outcome.expression.columns, design.outcome.levels[0])
    typical = float(design.response.inverse(np.array(design.outcome.means))[0])
    return dict.fromkeys(design.outcome.expression.columns, typical)


def _stand_in_rows(design: Design, groupings: Sequence[Input]) -> Table:
    """Rows to define the model on, for a fit that was saved without its own."""
    columns: dict[str, Any] = {}
    for each in (*design.predictors, *groupings):
        values = np.linspace(each.low, each.high, _STAND_IN_ROWS)
        if each.levels is not None:
            columns[each.label] = pd.Categorical([each.levels[k % len(each.levels)] for k in range(_STAND_IN_ROWS)])
        else:
            columns[each.label] = pd.to_datetime(values, unit="D") if each.is_date else values
    return as_table(pd.DataFrame(columns | _some_response(design), index=range(_STAND_IN_ROWS)))
