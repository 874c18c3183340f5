"""A fit's groups as ArviZ lays them out, in plain arrays, so that a file can be written without importing xarray."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .posterior import Draws

if TYPE_CHECKING:
    from .fit import Fit


class Group(NamedTuple):
    """The arguments of `xarray.Dataset`. Each variable comes with its dims, and each of `coords` labels one dim."""

    variables: Mapping[str, tuple[tuple[str, ...], Any]]
    coords: Mapping[str, Any]
    attrs: Mapping[str, Any]


def holds_observations(fit: "Fit") -> bool:
    """Whether there is an observation in memory for each row."""
    return fit.held_rows is not None and fit.rows.in_memory and fit.posterior.is_pointwise


def bare_groups(fit: "Fit", with_observed: bool) -> dict[str, Group]:
    """The groups that every tree and every saved file starts from."""
    draws = fit.draws
    attrs = {"inference_library": "posterity", "method": fit.method, "sample_dims": ["chain", "draw"]}
    groups = {"posterior": drawn(draws, draws.values)._replace(attrs=attrs)}
    if draws.sample_stats:
        groups["sample_stats"] = drawn(draws, draws.sample_stats)
    if with_observed:
        table, names = fit.rows.table, fit.posterior.target.names
        observed = fit.posterior.observed_array(table)
        coords: dict[str, Any] = {"obs": table.numbers}
        if observed.shape[1:] == (len(names),):
            coords["feature"] = list(names)
        groups["observed_data"] = Group({"y": (("obs", "feature")[: observed.ndim], observed)}, coords, {})
    return groups


def drawn(draws: Draws, values: Mapping[str, np.ndarray]) -> Group:
    """Arrays with an entry for each of the draws, by chain and draw."""
    layout = draws.chains, len(draws) // draws.chains
    variables = {}
    for name, array in values.items():
        dims = draws.dims.get(name) or [f"{name}_dim_{axis}" for axis in range(array.ndim - 1)]
        variables[name] = ("chain", "draw", *dims), array.reshape(*layout, *array.shape[1:])
    used = {dim for dims, _ in variables.values() for dim in dims}
    labels = {dim: each for dim, each in draws.coords.items() if dim in used}
    return Group(variables, {"chain": np.arange(layout[0]), "draw": np.arange(layout[1]), **labels}, {})
