"""Posteriors that hold their whole PyMC model, and so know its prior and can fit it again."""

from abc import ABC
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import Draws, Posterior, Request
from ..sampling.nuts import run_nuts
from ..sampling.outcome import Outcome, no_evidence
from . import engines
from .anatomy import Anatomy, stated
from .graphs import detached, without_caches
from .layout import chosen, columns_of, no_rows
from .naming import flattened
from .observed import index_levels, observed_of
from .posterior import GraphPosterior
from .relabelling import dataset, with_own_names
from .stored import Stored

_REFIT_DRAWS = 2000


class DefinedPosterior(GraphPosterior, ABC):
    most_refits = 10

    def __init__(self, anatomy: Anatomy, request: Request) -> None:
        self.anatomy, self.request, self.parameter_count = anatomy, request, anatomy.size

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return self.anatomy.draw_prior(count, rng)

    def log_prior(self, draws: Draws) -> np.ndarray:
        return self.anatomy.log_prior(draws.values)

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        return self.anatomy.log_prior(draws.values, top_only=True)

    def priors(self) -> dict[str, str]:
        free = {each.name: each for each in self.anatomy.free}
        return {name: stated(free[name]) for name in self.draws.values if name in free}

    def maximum_likelihood(self, rows: Rows) -> float:
        found = engines.highest_likelihood(self.anatomy, self.draws.thinned(200)) if self.y else 0.0
        return found + float(np.sum(self.layout.response.log_jacobian(self.observed_array(rows.table))))

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        raise NotAvailable("This fit ran on the PyMC model itself, so there is no shortcut to certify.")

    def draws_without(self, table: Table, position: int) -> Draws:
        if self.method != "nuts" and (self.method != "adopted" or self.anatomy.discrete):
            raise NotAvailable("Only NUTS is run again for a single row.")
        model = self.masked(np.arange(len(table)) != position)
        run = run_nuts(model, replace(self.request, draws=_REFIT_DRAWS), keep=self.anatomy.kept, warn=False)
        if run.convergence.r_hat > 1.05:
            raise NotAvailable("The chains disagree without this row.")
        return run.draws

    def masked(self, kept: np.ndarray) -> pm.Model:
        """The model with only some rows in its likelihood. This needs nothing of how its data got into the graph."""
        model = detached(self.anatomy.model)
        variable = model[self.y.name]
        model.observed_RVs.remove(variable)
        with model:
            terms = pm.logp(variable, model.rvs_to_values[variable])
            mask = pt.shape_padright(pm.Data("rows kept by Posterity", kept), terms.ndim - 1)
            pm.Potential("likelihood of the rows kept", pt.where(mask, terms, 0.0).sum())
        return model


class OwnPosterior(DefinedPosterior):
    """The user's own model. `name` picks among several observed variables."""

    adopted: Stored | None = None  # The tree that the draws came in.

    def __init__(self, anatomy: Anatomy, request: Request, found: Outcome, name: str | None = None) -> None:
        super().__init__(anatomy, request)
        self.take(found)
        model, some = anatomy.model, found.draws.thinned(3).values
        try:
            y = observed_of(anatomy, chosen(list(anatomy.observed), name), some)
        except NotAvailable as reason:
            self.lacks(str(reason), tuple(anatomy.observed))
            self.rows = no_rows(anatomy.observed)
            return
        layout = columns_of(
            y.name, y.values, y.data, model.named_vars_to_dims, model.coords, index_levels(anatomy, y.data)
        )
        self.rows = layout.rows()
        self.describe(y, layout, self.rows.table, some)
        if anatomy.potentials:
            self.notes += ("The model's Potentials count as part of its prior, so no row's score includes them.",)

    def tabulated(self, draws: Draws) -> pd.DataFrame:
        return flattened(draws, draws.values)

    def refitted(self, rows: Rows, request: Request) -> Posterior:
        kept = np.zeros(len(self.y.values), dtype=bool)
        kept[self.positions(rows.table)] = True
        method = "auto" if self.method in ("adopted", "compound") else self.method
        if method == "ml":
            raise NotAvailable("Folds of a maximum-likelihood fit are for catalog models. Fit with method='map'.")
        anatomy = Anatomy(self.masked(kept))
        anatomy.kept = self.anatomy.kept
        found = engines.infer(anatomy, replace(request, method=method))
        twin = object.__new__(OwnPosterior)
        vars(twin).update(without_caches(self))
        twin.take(replace(found, evidence=no_evidence("A fit to a fold has no evidence.")))
        return twin

    def relabelled(self, tree: dict[str, Any]) -> dict[str, Any]:
        tree = with_own_names(tree, self.anatomy, self.y.name if self.is_pointwise else None)
        if self.adopted:
            return self.adopted.merged(tree)
        if "log_likelihood" in tree:  # There is room for arrays of rows x draws.
            names = [each.name for each in self.anatomy.model.deterministics if each.name not in self.draws.values]
            derived = self.anatomy.derived(self.draws.values, names)
            by_chain = {name: each.reshape(self.draws.chains, -1, *each.shape[1:]) for name, each in derived.items()}
            tree["posterior"] = tree["posterior"].assign(dataset(self.anatomy, by_chain, ("chain", "draw")))
        return tree
