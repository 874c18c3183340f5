"""What a model expects before it has seen the response."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ..models.base import Model, shared_rows
from ..tables import limits
from ..tables.errors import PosterityError
from ..tables.read import as_table
from ..tables.rows import Rows
from .fitting import checked_request, fit_rows, require_own_model
from .posterior import Request, chains_for
from .solvers import solver_for

if TYPE_CHECKING:
    import pymc as pm

_GROUPS = ("prior", "prior_predictive", "observed_data")


def prior_predictive(model: Any, data: Any = None, draws: int = 500, seed: int | None = None) -> xr.DataTree:
    """Parameters drawn from the prior, and a simulated response at each row for each draw.

    The result has the groups `prior`, `prior_predictive` and `observed_data`, on the scale of y itself.

    Args:
        model: A catalog entry, or your own `pm.Model`.
        data: The rows to simulate at, which also set the scale of the default priors. Your own model carries its own.
        draws: The number of draws.
        seed: Repeats the draws.
    """
    request = checked_request("auto", draws, seed)
    if isinstance(model, Model):
        if data is None:
            raise PosterityError(f"{model!r} needs rows to simulate at: po.prior_predictive(model, data).")
        rows = shared_rows([model], as_table(data))[0]
        _require_room(request, len(rows))
        return xr.DataTree.from_dict(_of_catalog(model, rows, request))
    require_own_model("po.prior_predictive", model, data)
    return xr.DataTree.from_dict(_simulated(model, request))


def _of_catalog(model: Model, rows: Rows, request: Request) -> dict[str, xr.Dataset]:
    # A solver knows its model's prior in NumPy, and its quickest route takes far less time than importing PyMC.
    for method in () if solver_for(model).__name__.endswith(".own.solver") else ("exact", "map"):
        with suppress(PosterityError), warnings.catch_warnings(action="ignore"):
            tree = fit_rows(model, rows, replace(request, method=method)).idata_with("prior", "prior_predictive")
            return {group: tree[group].to_dataset().load() for group in _GROUPS}
    setup, table = model.prepare(rows)
    defined = model.define(setup, table) if type(model).build is Model.build else model.build(table.frame)
    groups = _simulated(defined, request)
    for group in _GROUPS[1:]:
        if hasattr(setup, "design") and "y" in groups[group]:
            y = groups[group]["y"]
            groups[group]["y"] = y.copy(data=setup.design.response.inverse(y.values))
        if groups[group].sizes.get("obs") == len(table):
            groups[group] = groups[group].assign_coords(obs=table.numbers)
    return groups


def _simulated(model: "pm.Model", request: Request) -> dict[str, xr.Dataset]:
    from .own.anatomy import Anatomy
    from .own.relabelling import dataset

    anatomy, chains = Anatomy(model, ["jacobian"]), chains_for(request.draws)
    _require_room(request, anatomy.size + sum(each.size for each in anatomy.observed.values()))
    names = {"prior": [*(each.name for each in anatomy.free), *anatomy.kept], "prior_predictive": [*anatomy.observed]}
    drawn = anatomy.simulate([name for each in names.values() for name in each], request.draws, request.rng("prior"))
    laid_out = {name: np.reshape(each, (chains, -1, *each.shape[1:])) for name, each in drawn.items()}
    groups = {
        group: dataset(anatomy, {name: laid_out[name] for name in each}, ("chain", "draw"))
        for group, each in names.items()
        if each
    }
    return groups | ({"observed_data": dataset(anatomy, anatomy.observed)} if anatomy.observed else {})


def _require_room(request: Request, width: int) -> None:
    remedy = "Ask for fewer draws, or pass a sample of the rows."
    limits.require(request.draws * width, limits.DRAWN_VALUES, "values to draw (draws x rows)", remedy)
