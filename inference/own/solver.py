"""Fit a model that is known only by its PyMC graph: the user's own, or a catalog model without a solver."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pymc as pm

from ...models.base import Model
from ...tables.rows import Rows
from ...tables.survey import Input
from ..posterior import Posterior, Request
from . import engines
from .anatomy import Anatomy
from .catalog import CatalogPosterior, setup_class
from .defined import OwnPosterior


def solve_own(model: pm.Model, request: Request) -> tuple[Posterior, Rows]:
    """The rows hold the observed values and each `pm.Data` that follows them."""
    anatomy = Anatomy(model)
    posterior = OwnPosterior(anatomy, request, engines.infer(anatomy, request))
    return posterior, posterior.rows


def solve(model: Model, rows: Rows, request: Request) -> Posterior:
    rows = Rows.of(rows.table, rows.account, rows.labels)
    posterior = CatalogPosterior(model, model.bind(rows), rows, request)
    found = engines.infer(posterior.anatomy, request)
    posterior.take(replace(found, evidence=lambda: posterior.of_y(found.evidence())))
    posterior.settle()
    return posterior


def restore(model: Model, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    setup = setup_class(model).restore(state["setup"])
    groupings = [Input.restore(each) for each in state["groupings"]]
    posterior = CatalogPosterior(model, setup, rows, Request(state["method"], 1, state["seed"]), groupings)
    posterior.restore_sampled(state)
    posterior.settle()
    return posterior
