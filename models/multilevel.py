"""Linear regression whose intercepts and slopes vary by group."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables.design import Design
from ..tables.errors import PosterityError
from ..tables.formula import parse_formula
from ..tables.rows import Rows
from ..tables.table import Table
from .effects import Effects
from .groups import Grouping
from .linear import LinearModel, LinearSetup, origin
from .priors import Prior
from .standardising import Standardised
from .weights import Weights

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class MultilevelSetup(LinearSetup):
    """The population's weights and the noise as in a regression, and the group effects."""

    effects: Effects

    @classmethod
    def joining(cls, population: LinearSetup, effects: Effects) -> "MultilevelSetup":
        return cls(**{each.name: getattr(population, each.name) for each in fields(LinearSetup)}, effects=effects)

    def describe(self) -> dict[str, str]:
        return super().describe() | self.effects.describe()

    def state(self) -> dict[str, Any]:
        return super().state() | {"effects": self.effects.state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "MultilevelSetup":
        return cls.joining(LinearSetup.restore(state), Effects.restore(state["effects"]))


@dataclass(frozen=True, repr=False)
class Multilevel(LinearModel):
    """A numeric response whose intercept and slopes vary by group, each group borrowing strength from the others.

        w ~ Normal(0, 1 / alpha)
        u[g] ~ Normal(0, S),  S = diag(sd) cor diag(sd),  sd ~ HalfNormal,  cor ~ LKJ(1)
        t ~ Normal(w' phi(x) + u[g]' psi(x), 1 / beta)

    Args:
        formula: Such as `"y ~ x + (1 + x | g)"`. `||` leaves out the correlations, `(1 | a) + (1 | b)` crosses two
            groupings, and `(1 | a / b)` nests b in a.
        alpha: The precision of the population's standardised weights: a number, or a prior to learn it.
        beta: The noise precision 1 / sigma², in the response's units: a number or a prior.
        priors: Priors for coefficients, `sigma`, sds such as `"sd[x|g]"` and correlations, `"cor[g]"`.
        standardize: False puts one `alpha` over the population's raw weights, the constant's too.
    """

    takes_groups = True
    equations = ("u[g] ~ Normal(0, diag(sd) cor diag(sd))", "mu = w' phi(x) + u[g]' psi(x)", "t ~ Normal(mu, sigma)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not parse_formula(self.formula).groups:
            raise PosterityError("Multilevel needs a group term, as in 'y ~ x + (1 | g)'. Without one, use Regression.")

    def bind(self, rows: Rows) -> MultilevelSetup:
        groupings = Grouping.all_of(self.parsed(rows), rows)
        if self.beta is None or isinstance(self.beta, Prior):
            for grouping in groupings:
                grouping.require_repeats()
        shared, own = Effects.split(self.priors, rows)
        population = LinearModel.bind(replace(self, priors=shared), rows)
        design = population.design
        # Where one group holds most of the rows, the spread of the rows says little about that of the groups.
        means = [sum(rows.map(partial(_group_sums, design, each))) / each.sizes for each in groupings]
        spread = max(population.spread, *(float(np.sqrt(np.mean(each**2))) for each in means))
        if spread > population.spread:
            weights = Weights.of(
                design,
                Standardised.of(design, population.summary.factor).scaling(self.alpha),
                list(population.weights.names),
                location=origin(design),
                spread=spread,
                alpha=self.alpha,
                priors={name: prior for name, prior in shared.items() if name not in self.parameters},
                standardize=self.standardize,
            )
            population = replace(population, weights=weights)
        return MultilevelSetup.joining(population, Effects.of(groupings, rows, spread, own))

    def define(self, setup: MultilevelSetup, table: Table) -> "pm.Model":  # type: ignore[override]
        import pymc as pm

        data = setup.data(table)
        with pm.Model() as model:
            phi = pm.Data("phi", data["phi"], dims=("obs", "basis"))
            t = pm.Data("t", data["t"], dims="obs")
            theta = setup.weights.declare()
            by_group = setup.effects.declare(table)
            sigma = setup.declare_sigma()
            pm.Normal("y", mu=setup.weights.level + phi @ theta + by_group, sigma=sigma, observed=t, dims="obs")
            setup.declare_jacobian(table)
        return model


def _group_sums(design: Design, grouping: Grouping, table: Table) -> np.ndarray:
    targets = design.response.forward(design.response.observed(table, design.states))
    return np.bincount(grouping.codes(table), targets - origin(design), len(grouping.levels))
