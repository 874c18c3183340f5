"""The choice of route for `Multilevel`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...models.multilevel import Multilevel, MultilevelSetup
from ...tables import limits
from ...tables.errors import PosterityError
from ...tables.rows import Rows
from ..posterior import POINT_METHODS, Posterior, Request
from ..sampling.metropolis import Untrusted
from ..sampling.threads import one_pool
from .base import MultilevelPosterior, obstacle
from .exact import GridPosterior, PointPosterior
from .grid import ScaleGrid, fits_grid
from .marginal import Marginal
from .sampled import ChainPosterior
from .summary import GroupSummary

_MOST_CHAIN_PARAMETERS = 40  # Past this no independent proposal is ever accepted.


@one_pool()
def solve(model: Multilevel, rows: Rows, request: Request) -> Posterior:
    setup = model.bind(rows)
    main = max(range(len(setup.effects.groupings)), key=lambda k: math.prod(setup.effects.shape(k)))
    check_size(setup, main)
    _check_flat_priors(setup)
    marginal = Marginal(setup, main, GroupSummary.over(setup, main, rows))
    found = from_summary(marginal, request)
    return ChainPosterior.by_nuts(model, marginal, rows.table, request, found) if isinstance(found, str) else found


def check_size(setup: MultilevelSetup, main: int) -> None:
    others = setup.effects.size - math.prod(setup.effects.shape(main))
    what = f"group effects outside the largest grouping, {setup.effects.groupings[main].label!r}"
    limits.require(
        others, limits.CROSSED_EFFECTS, what, "Merge groups, or let fewer terms vary in the other groupings."
    )


def _check_flat_priors(setup: MultilevelSetup) -> None:
    weights = setup.weights
    flat = [at for at, (_, prior) in enumerate(weights.given, len(weights.shared)) if prior.name == "Flat"]
    columns = setup.summary.factor.triangle[:, :-1] @ weights.to_working[:, flat]
    if flat and np.linalg.matrix_rank(columns / np.linalg.norm(columns, axis=0).clip(1e-300), 1e-10) < len(flat):
        raise PosterityError(
            "The posterior is improper: coefficients with flat priors are collinear, or outnumber the rows. "
            "Remove a term, or give them Normal priors."
        )


def from_summary(marginal: Marginal, request: Request) -> MultilevelPosterior | str:
    """A posterior that needs no rows; or, where it takes NUTS, a clause that says why if the user did not ask."""
    method, reason = request.method, obstacle(marginal.setup)
    if method == "nuts" or (reason and method == "auto"):
        return reason * (method == "auto")
    if method == "exact" and not reason and not fits_grid(marginal):
        reason = "the model has more than two variance parameters, or a correlation"
    if reason and method != "ml":
        raise PosterityError(f"There is no {method} route, because {reason}. Use method='auto' to sample.")
    if method in POINT_METHODS:
        return PointPosterior(marginal, request)
    if method == "laplace":
        return ChainPosterior.by_laplace(marginal, request)
    if fits_grid(marginal):
        posterior = GridPosterior(marginal, request)
        posterior.scales = ScaleGrid(marginal)  # At once, so that an improper posterior is refused by the fit.
        return posterior
    if len(marginal.scales) + len(marginal.partials) > _MOST_CHAIN_PARAMETERS:
        return "the variances and correlations are too many for the fast chain"
    try:
        return ChainPosterior.by_chain(marginal, request)
    except Untrusted as doubt:
        return f"the fast chain was not trusted: {doubt}"


def restore(model: Multilevel, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    marginal = Marginal(MultilevelSetup.restore(state["setup"]), state["main"], GroupSummary.restore(state["groups"]))
    request = Request(**state["request"])
    if "draws" in state:
        return ChainPosterior.restored(marginal, request, state)
    return PointPosterior(marginal, request, state["values"]) if "values" in state else GridPosterior(marginal, request)
