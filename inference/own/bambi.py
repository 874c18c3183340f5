"""A Bambi fit. Bambi's own `predict` gives the likelihood's parameters at any rows, and PyMC's graph does the rest."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from ...tables.errors import NotAvailable, PosterityError
from ...tables.expressions import column
from ...tables.read import as_table
from ...tables.response import Response
from ...tables.rows import Rows
from ...tables.survey import Input, Label, survey
from ...tables.table import Table
from ..posterior import Draws, Posterior, Request
from ..sampling.outcome import no_evidence
from .anatomy import stated, value_of
from .graphs import sources, stand_in, with_inputs
from .likelihood import VALUE, Likelihood
from .naming import flattened
from .observed import Observed
from .posterior import GraphPosterior
from .stored import Stored, StoredPosterior


def bambi_posterior(model: Any, stored: Stored, request: Request) -> Posterior:
    if not model.built:
        raise PosterityError("This Bambi model has not been built. Call its build() or fit(), and adopt again.")
    graph = model.backend.model
    (variable,) = graph.observed_RVs
    values = value_of(graph.rvs_to_values[variable])
    if stored.differing({variable.name: values}):
        raise PosterityError(
            "The Bambi model's response is not what the tree was sampled on. Pass the one that made it."
        )
    try:
        posterior = BambiPosterior(model, stored, variable, values)
    except NotAvailable:
        # A response such as p(y, n) or censored(y, status): Bambi fills in the groups, and they are looked up.
        tree = xr.DataTree.from_dict(stored.groups)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            model.compute_log_likelihood(tree)
            model.predict(tree, kind="response", random_seed=request.seed)
        return StoredPosterior(Stored(tree), None)
    stored.confirm(posterior)
    return posterior


@dataclass(frozen=True, eq=False)
class FrameLayout:
    """The columns that Bambi's formula reads."""

    outcome: Input
    predictors: tuple[Input, ...]
    classes: tuple[Label, ...]
    response: Response

    @property
    def names(self) -> tuple[str, ...]:
        return (self.outcome.label,)

    def new_rows(self, new: Any) -> Table:
        return as_table(new)

    def select(self, table: Table) -> Table:
        labels = [each.label for each in self.predictors if each.levels is not None]
        return table.select([each.label for each in self.predictors], labels)

    def data(self, table: Table) -> dict[str, np.ndarray]:
        return {}

    def observed(self, table: Table) -> Any:
        return table.frame[self.outcome.label].array if self.classes else self.outcome.values(table, {})


class BambiPosterior(GraphPosterior):
    def __init__(self, model: Any, stored: Stored, variable: Any, values: np.ndarray) -> None:
        self.model, self.stored, graph = model, stored, model.backend.model
        self._parameters_named = [name for name in model.family.likelihood.params if name in graph.named_vars]
        cut = {graph[name]: stand_in(graph[name], any_rows=graph[name].ndim > 0) for name in self._parameters_named}
        left = sources(variable.owner.op.dist_params(variable.owner), cut)
        is_fixed = (each.owner is None and each.type.shape[:1] == values.shape[:1] for each in left - set(cut))
        name = model.response_term.term.name.partition("[")[0]
        if values.ndim != 1 or left & set(graph.free_RVs) - set(cut) or any(is_fixed) or name not in model.data:
            raise NotAvailable("The response is not one plain column.")
        draws = stored.draws
        kept = {name: draws.values[name] for name in stored.parameters}
        reason = "Bambi's draws leave out the variables that it sampled in, so they give no evidence. Compare by LOO."
        self.take(replace(stored.outcome(replace(draws, values=kept)), evidence=no_evidence(reason)))
        self.parameter_count = sum(each[0].size for each in kept.values())
        likelihood = Likelihood(
            with_inputs([variable], cut)[0], list(cut.values()), [], pt.vector(VALUE, dtype=variable.dtype)
        )
        layout = self._layout(name, values, likelihood.family in ("bernoulli", "categorical"))
        some = self._given(self.rows.table, self.draws.thinned(2))
        self.describe(Observed(variable.name, likelihood, values, {}, {}), layout, self.rows.table, some)

    def tabulated(self, draws: Draws) -> pd.DataFrame:
        return flattened(draws, draws.values)

    def inputs(self, table: Table, draws: Draws, values: np.ndarray) -> dict[str, np.ndarray]:
        return {**self._given(table, draws), VALUE: values}

    def relabelled(self, tree: dict[str, Any]) -> dict[str, Any]:
        own = self.stored.groups["observed_data"][self.y.name]
        for group in ("log_likelihood", "posterior_predictive"):
            if group in tree:
                tree[group] = tree[group].rename({"y": own.name, "obs": own.dims[0]}).assign_coords(own.coords)
        return self.stored.merged(tree)

    def priors(self) -> dict[str, str]:
        return {each.name: stated(each) for each in self.model.backend.model.free_RVs}

    def _layout(self, name: str, values: np.ndarray, is_class: bool) -> FrameLayout:
        designs = [each.design for each in self.model.distributional_components.values()]
        terms = [term for each in designs for part in (each.common, each.group) if part for term in part.terms.values()]
        used = [each for each in self.model.data.columns if each != name and any(each in t.var_names for t in terms)]
        groups = {each for term in terms if hasattr(term, "factor") for each in term.factor.var_names}
        self.rows = Rows(as_table(self.model.data), [name, *used], groups | ({name} if is_class else set()))
        if len(self.rows) != len(values):
            raise NotAvailable("Bambi used other rows than the complete ones.")
        labels = [column(each) for each in self.rows.labels]
        outcome, *predictors = survey([column(each) for each in self.rows.names], self.rows, {}, labels).values()
        classes: tuple[Label, ...] = ()
        if is_class:
            # Each class takes the label that its rows carry. Under y['yes'] of three labels, one class has two.
            pairs = sorted(set(zip(values.tolist(), outcome.values(self.rows.table, {}).tolist(), strict=True)))
            if [position for position, _ in pairs] != list(range(len(pairs))):
                raise NotAvailable("A class holds several labels.")
            classes = tuple((outcome.levels or ())[code] for _, code in pairs)
        return FrameLayout(outcome, tuple(predictors), classes, Response(column(name).text))

    def _given(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        source = self.stored.groups["posterior"]
        variables = {k: (("chain", "draw", *self.stored.draws.dims[k]), v[None]) for k, v in draws.values.items()}
        coords = {dim: source[dim].values for dims, _ in variables.values() for dim in dims[2:]}
        tree = xr.DataTree.from_dict(
            {"posterior": xr.Dataset(variables, coords | {"chain": [0], "draw": np.arange(len(draws))})}
        )
        names = self.rows.names[1:]
        frame = pd.DataFrame({name: np.asarray(table.frame[name]) for name in names}, index=range(len(table)))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.model.predict(tree, data=frame)
        return {name: tree["posterior"].to_dataset()[name].values[0] for name in self._parameters_named}
