"""Draws that PyMC or Bambi has already made, as a `Fit`."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from ...tables.errors import PosterityError, choices, listed
from ..fit import Fit
from ..fitting import checked_request
from ..posterior import Request
from .stored import Stored, StoredPosterior


def adopt(tree: Any, model: Any = None, *, var_name: str | None = None, seed: int | None = None) -> Fit:
    """Take draws that are already made, without sampling again.

    Alone, they give summaries and diagnostics; LOO and a place in a comparison if the tree has a `log_likelihood`; and
    checks if it has a `posterior_predictive`. With their model, nothing need be stored and they predict too.

    Args:
        tree: The DataTree from `pm.sample` or from Bambi's `fit`, or the path of one saved as netCDF.
        model: The `pm.Model` or Bambi model that was sampled.
        var_name: The observed variable to score, where there are several.
        seed: Feeds replications, predictions and refits.
    """
    given = _loaded(tree) if isinstance(tree, str | PathLike) else tree
    if not isinstance(given, xr.DataTree):
        raise PosterityError(f"po.adopt takes the DataTree that PyMC or Bambi returned, not {type(tree).__name__}.")
    stored = Stored(given)
    if var_name is not None and var_name not in stored.scored:
        raise PosterityError(f"The tree has no observed variable {var_name!r}. {choices(var_name, stored.scored)}")
    request = checked_request("auto", len(stored.draws), seed)
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__ if kind.__name__ == "Model"}
    posterior: Any
    if model is None:
        posterior = StoredPosterior(stored, var_name)
    elif "bambi" in homes:
        from .bambi import bambi_posterior

        posterior = bambi_posterior(model, stored, request)
    elif "pymc" in homes:
        posterior = _with_model(model, stored, var_name, request)
    else:
        raise PosterityError(
            f"Beside a DataTree goes the pm.Model or Bambi model that made it, not {type(model).__name__}."
        )
    return Fit(given if model is None else model, posterior, request, posterior.rows.account, posterior.rows)


def _loaded(path: str | PathLike[str]) -> xr.DataTree:
    try:
        return xr.load_datatree(Path(path).expanduser(), engine="h5netcdf")
    except OSError as error:
        raise PosterityError(f"Cannot read {path} as netCDF ({error}). Give a file from tree.to_netcdf().") from None


def _with_model(model: Any, stored: Stored, var_name: str | None, request: Request) -> Any:
    from . import engines
    from .anatomy import Anatomy
    from .defined import OwnPosterior

    anatomy, held = Anatomy(model), stored.draws
    for name, start in anatomy.start.items():
        if name not in held.values or held.values[name].shape[1:] != start.shape[1:]:
            raise PosterityError(
                f"The tree has no draws of the model's {name!r}, of shape {start.shape[1:]}. Pass the model that was "
                "sampled (for Bambi, its own Model), or adopt the tree alone."
            )
    if changed := stored.differing(anatomy.observed | anatomy.data):
        raise PosterityError(
            f"The model's {listed(changed)} is not what the tree was sampled on. Restore the training data with "
            "pm.set_data, and adopt again."
        )
    values = {each.name: held.values[each.name] for each in anatomy.free}
    values |= anatomy.derived(values, anatomy.kept)
    draws = anatomy.as_draws(values, held.chains, held.sample_stats)
    outcome = stored.outcome(draws)
    evidence = engines.evidence_of(anatomy, draws, stored.convergence, request)
    posterior = OwnPosterior(anatomy, request, replace(outcome, evidence=evidence), var_name)
    posterior.adopted = stored
    stored.confirm(posterior)
    return posterior
