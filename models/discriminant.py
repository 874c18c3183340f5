"""A discriminant function (Bishop, section 1.5.4, approach c)."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables.design import Design
from ..tables.errors import PosterityError
from ..tables.moments import Factor, merged
from ..tables.rows import Rows
from ..tables.table import Table
from .base import Model
from .gaussian_classifier import require_classes

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class DiscriminantSetup:
    """`factor` is that of [basis | class indicators]."""

    design: Design
    factor: Factor

    @classmethod
    def over(cls, design: Design, rows: Rows) -> "DiscriminantSetup":
        return cls(design, merged(rows.map(partial(_factor, design))))

    def extended(self, more: Rows) -> "DiscriminantSetup":
        return replace(self, factor=self.factor.merged(self.over(self.design, more).factor))

    def state(self) -> dict[str, Any]:
        return {"design": self.design.state(), "factor": asdict(self.factor)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "DiscriminantSetup":
        return cls(Design.restore(state["design"]), Factor(**state["factor"]))


def indicators(design: Design, table: Table) -> np.ndarray:
    """Rows x classes, with a 1 at each row's class."""
    assert design.outcome is not None
    return (design.outcome.values(table, design.states) == np.arange(len(design.outcome.means))[:, None]).T


def _factor(design: Design, table: Table) -> Factor:
    targets = indicators(design, table)
    if not design.has_intercept:
        return design.factor(table, lambda rows: targets[rows])
    # The last indicator is the intercept less the others. Without it the columns are distinct, and quick to factor.
    factor = design.factor(table, lambda rows: targets[rows, :-1])
    triangle, width = factor.triangle, len(design.columns)
    whole = np.column_stack([triangle, triangle[:, 0] - triangle[:, width:].sum(axis=1)])
    return replace(factor, triangle=np.pad(whole, [(0, int(factor.count > len(whole))), (0, 0)]))


@dataclass(frozen=True, repr=False)
class Discriminant(Model[DiscriminantSetup]):
    """A label straight from the features, by least squares on class indicators. It gives no probabilities.

        f[k](x) = w[k]' phi(x), with w minimising sum (f[k](x) - [class is k])²
        label = the k with the largest f[k](x)

    Args:
        formula: Such as `"species ~ length * mass"`.
    """

    response = "class"
    equations = ("f[k](x) = w[k]' phi(x), by least squares on the indicator of class k", "label = argmax f[k](x)")

    def define(self, setup: DiscriminantSetup, table: Table) -> "pm.Model":
        import pymc as pm

        # Least squares is this model's mode. Its Gaussian is a loss, and no belief about zeros and ones.
        with pm.Model() as model:
            phi = pm.Data("phi", setup.design.whole(table), dims=("obs", "basis"))
            t = pm.Data("t", indicators(setup.design, table).astype(float), dims=("obs", "class"))
            theta = pm.Flat("theta", dims=("basis", "class"))
            pm.Normal("y", mu=phi @ theta, sigma=1, observed=t, dims=("obs", "class"))
        return model

    def bind(self, rows: Rows) -> DiscriminantSetup:
        design = Design.learn(self.parsed(rows), rows, "class")
        require_classes(design.outcome)
        if not design.columns:
            raise PosterityError(f"The formula {self.formula!r} leaves no term. Write 'y ~ 1' for a constant alone.")
        return DiscriminantSetup.over(design, rows)
