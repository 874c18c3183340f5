"""A mixture of Gaussians, for clustering and density estimation (Bishop, sections 2.3.9 and 9.2)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables import limits
from ..tables.design import Design
from ..tables.errors import PosterityError, check_count, choices, counted
from ..tables.rows import Rows
from ..tables.table import Table
from .base import Model, checked_priors
from .priors import Prior
from .weights import WEAK_SD

if TYPE_CHECKING:
    import pymc as pm

MOST_COMPONENTS = 50
MOST_PARAMETERS = 5_000
CONCENTRATION = 2.0
LKJ_SHAPE = 2.0
_RIDGE = 1e-8  # Keeps the prior proper when one column is a sum of others.


def parameter_count(components: int, columns: int) -> int:
    """The free weights, means and covariances."""
    return components * (columns + 1) * (columns + 2) // 2 - 1


@dataclass(frozen=True, eq=False)
class MixtureSetup:
    """A mixture bound to its rows. Priors are stated for the standardised columns, (x - centre) / spread.

    `scatter` is Psi, the prior mean of a component's covariance there. `given` holds the user's own priors.
    """

    design: Design
    components: int
    centre: np.ndarray
    spread: np.ndarray
    scatter: np.ndarray
    concentration: float
    given: Mapping[str, Prior]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.label for each in self.design.inputs)

    @property
    def freedom(self) -> int:
        """nu: the fewest whole degrees of freedom that give a covariance a prior mean."""
        return len(self.centre) + 2

    @property
    def coords(self) -> dict[str, Any]:
        return {"component": np.arange(self.components), "feature": list(self.names), "other_feature": list(self.names)}

    def observed(self, table: Table) -> np.ndarray:
        """Rows x columns, in the data's units."""
        return np.column_stack(self.design.values(table))

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Columns x rows, from what `observed` gives."""
        return np.ascontiguousarray(((values - self.centre) / self.spread).T)

    def data(self, table: Table) -> dict[str, np.ndarray]:
        """The values of the PyMC model's `pm.Data`."""
        return {"x": self.observed(table)}

    def own_priors(self, kind: str) -> list[Prior]:
        """A prior for each column's `mean` or `sd` in the data's units, if the user gave one for any column."""
        if not any(key.startswith(kind) for key in self.given):
            return []
        if kind == "mean":
            usual = [Prior("Normal", mu=c, sigma=WEAK_SD * s) for c, s in zip(self.centre, self.spread, strict=True)]
        else:
            usual = [Prior("InverseGamma", alpha=3, beta=2 * s) for s in self.spread * np.sqrt(np.diag(self.scatter))]
        named = zip(self.names, usual, strict=True)
        return [self.given.get(f"{kind}[{name}]", self.given.get(kind, prior)) for name, prior in named]

    def declare_means(self) -> Any:
        """Add the means to the current PyMC model, and give them in the data's units."""
        import pymc as pm
        import pytensor.tensor as pt

        if priors := self.own_priors("mean"):
            mean = pt.stack([prior.declare(f"mean_{k}", dims="component") for k, prior in enumerate(priors)], axis=-1)
        else:
            z = pm.Normal("z", sigma=WEAK_SD, dims=("component", "feature"))
            mean = pm.Data("centre", self.centre, dims="feature") + pm.Data("spread", self.spread, dims="feature") * z
        return pm.Deterministic("mean", mean, dims=("component", "feature"))

    def declare_precisions(self) -> Any:
        """Add the covariances to the current PyMC model, and give their inverses in the data's units."""
        import pymc as pm
        import pytensor.tensor as pt

        dims = ("component", "feature", "other_feature")
        if priors := self.own_priors("sd"):
            sd = pt.stack([prior.declare(f"sd_{k}", dims="component") for k, prior in enumerate(priors)], axis=-1)
            root = sd[..., None]
            if len(priors) > 1:
                root = root * pm.LKJCorr("correlation_root", len(priors), LKJ_SHAPE, size=self.components, dims=dims)
            covariance = pm.Deterministic("covariance", root @ root.mT, dims=dims)
            return pt.linalg.inv(covariance) if len(priors) > 1 else 1 / covariance
        # As pm.Data, these figures let the compiled model serve other data.
        if len(self.names) == 1:  # The same distribution, without the linear algebra that is slow to compile.
            standard = pm.Gamma("precision", self.freedom / 2, pm.Data("scatter", self.scatter.item()) / 2, dims=dims)
        else:
            root = pm.Data("scale_root", np.linalg.cholesky(np.linalg.inv(self.scatter)), shape=self.scatter.shape)
            standard = pm.Wishart("precision", nu=self.freedom, scale_chol=root, dims=dims)
        precision = standard / pm.Data("units", np.outer(self.spread, self.spread), shape=self.scatter.shape)
        pm.Deterministic("covariance", pt.linalg.inv(precision), dims=dims)
        return precision

    def describe(self) -> dict[str, str]:
        """Each parameter's prior, in the data's units."""
        described = {"weight": f"Dirichlet(a={self.concentration:.4g})"}
        means, sds = self.own_priors("mean"), self.own_priors("sd")
        for k, (name, centre, spread) in enumerate(zip(self.names, self.centre, self.spread, strict=True)):
            usual = f"sqrt of InverseGamma(alpha=1.5, beta={self.scatter[k, k] * spread**2 / 2:.4g})"
            described[f"mean[{name}]"] = str(means[k] if means else Prior("Normal", mu=centre, sigma=WEAK_SD * spread))
            described[f"sd[{name}]"] = str(sds[k]) if sds else usual
        if len(self.names) > 1:
            joint = f"with the sds, InverseWishart(nu={self.freedom})"
            described["corr"] = f"LKJCorr(eta={LKJ_SHAPE:g})" if sds else joint
        return described

    def state(self) -> dict[str, Any]:
        given = [[key, prior.state()] for key, prior in self.given.items()]
        return {**vars(self), "design": self.design.state(), "given": given}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "MixtureSetup":
        given = {key: Prior.restore(prior) for key, prior in state["given"]}
        return cls(**{**state, "design": Design.restore(state["design"]), "given": given})


@dataclass(frozen=True, repr=False)
class Mixture(Model[MixtureSetup]):
    """Each row comes from one of several Gaussians, and which one is unknown.

        pi ~ Dirichlet(2)
        mu_k ~ Normal(the data's mean, 2.5 x their sd, or wider if rows lie far out)
        Sigma_k ~ InverseWishart(D + 2, Psi)
        x ~ sum_k pi_k Normal(mu_k, Sigma_k)

    Args:
        formula: The numeric columns, as in `"eruptions + waiting"`.
        components: K, the number of Gaussians. Compare several values to choose one.
        priors: For `weight` (a Dirichlet), `mean[column]` and `sd[column]`, in the data's units. All the components
            share each.
    """

    components: int = 2
    _: KW_ONLY
    priors: Mapping[str, Prior] | None = field(default=None, hash=False)

    response = None
    equations = (
        "pi ~ Dirichlet(a)",
        "mu_k ~ Normal(m, s)",
        "Sigma_k ~ InverseWishart(D + 2, Psi)",
        "x ~ sum_k pi_k Normal(mu_k, Sigma_k)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "components", check_count("components", self.components))
        limits.require(self.components, MOST_COMPONENTS, "components", "Use fewer.")
        object.__setattr__(self, "priors", checked_priors(self.priors))

    def settings(self) -> dict[str, Any]:
        return {"components": self.components, **super().settings()}

    def bind(self, rows: Rows) -> MixtureSetup:
        table, formula = rows.table, self.parsed(rows)
        design = Design.learn(formula, rows, None)
        if not design.inputs or any(len(term) > 1 for term in formula.terms):
            raise PosterityError(f"A Mixture takes a plain list of columns, as in 'a + b', not {self.formula[:100]!r}.")
        for each in design.inputs:
            if each.levels is not None or len(each.means) > 1:
                raise PosterityError(f"A Mixture describes numbers, and {each.label!r} is not one. Leave it out.")
            if each.high - each.low <= 1e-15 * abs(each.high):
                raise PosterityError(
                    f"{each.label!r} is constant over all {counted(len(table), 'row')}, so it has no density. "
                    "Leave it out, or add rows."
                )
        width = len(design.inputs)
        count = parameter_count(self.components, width)
        limits.require(count, MOST_PARAMETERS, "parameters in the mixture", "Use fewer columns or components.")
        if len(table) < self.components:
            raise PosterityError(f"{self.components} components need as many rows. {rows.account} Use fewer.")
        x = np.column_stack(design.values(table))
        centre, sd = x.mean(axis=0), x.std(axis=0)
        z = (x - centre) / sd
        # A small cluster can lie many sds out, so the prior on the means keeps every row within two of its own sds.
        spread = sd * np.maximum(1, abs(z).max(axis=0) / (2 * WEAK_SD))
        widths = np.array([_cluster_width(column, self.components) for column in z.T]) * sd / spread
        # With few rows for the columns, the correlations would claim thin directions that are not there.
        doubt = np.clip((width / len(z)) ** 3, _RIDGE, 1.0)
        scatter = ((1 - doubt) * z.T @ z / len(z) + doubt * np.eye(width)) * np.outer(widths, widths)
        given = dict(self.priors or {})
        concentration = _concentration(given.pop("weight")) if "weight" in given else CONCENTRATION
        _check_shared(given, [each.label for each in design.inputs])
        return MixtureSetup(design, self.components, centre, spread, scatter, concentration, given)

    def define(self, setup: MixtureSetup, table: Table) -> "pm.Model":
        import pymc as pm

        with pm.Model(coords=setup.coords) as model:
            x = pm.Data("x", setup.observed(table), dims=("obs", "feature"))
            mean, precision = setup.declare_means(), setup.declare_precisions()
            if setup.components == 1:
                pm.MvNormal("y", mu=mean[0], cov=model["covariance"][0], observed=x, dims=("obs", "feature"))
            else:
                weight = pm.Dirichlet("weight", a=np.full(setup.components, setup.concentration), dims="component")
                if len(setup.names) == 1:
                    parts = pm.Normal.dist(mu=mean[:, 0], tau=precision[:, 0, 0])
                else:
                    parts = [pm.MvNormal.dist(mu=mean[k], tau=precision[k]) for k in range(setup.components)]
                pm.Mixture("y", w=weight, comp_dists=parts, observed=x, dims=("obs", "feature"))
        return model


def _cluster_width(column: np.ndarray, components: int) -> float:
    """A guess at one cluster's sd: the width of a dense stretch that holds half a cluster's share of the values.

    The column's own sd would also count the gaps between clusters. Repeats count once, so they cannot shrink it.
    """
    values = np.unique(column)
    reach = max(len(values) // (2 * components), min(3, len(values) - 1))
    return min(1.0, float(np.quantile(values[reach:] - values[:-reach], 0.25)))


def _concentration(prior: Prior) -> float:
    arguments = dict(prior.arguments)
    values = set(np.atleast_1d(arguments.get("a", ())).tolist())
    if prior.name == "Dirichlet" and len(arguments) == len(values) == 1:
        value = values.pop()
        if isinstance(value, float) and 0 < value < np.inf:
            return value
    raise PosterityError(f"The weights take one positive number for all, as in Prior('Dirichlet', a=1), not {prior}.")


def _check_shared(priors: Mapping[str, Prior], names: list[str]) -> None:
    valid = ["weight", "mean", "sd", *(f"{kind}[{name}]" for kind in ("mean", "sd") for name in names)]
    for key, prior in priors.items():
        if key not in valid:
            raise PosterityError(f"There is a prior for {key!r}, but no such parameter. {choices(key, valid)}")
        if not prior.is_proper:
            raise PosterityError(f"With {prior} on {key}, a component without rows has no posterior. Use a proper one.")
        if any(isinstance(value, tuple) for _, value in prior.arguments):
            raise PosterityError(f"The components have no order, so they share the prior on {key}. Give it no lists.")
        if key.startswith("sd") and not prior.is_hierarchical and prior.support[0] < 0:
            raise PosterityError(f"{key} is positive, but {prior} allows negative values. Use one such as LogNormal.")
