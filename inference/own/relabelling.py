"""ArviZ's groups under the names, dims and coords that a model's author chose, as `pm.sample` would give them."""

from typing import Any

import xarray as xr
from pymc.backends.arviz import find_constants

from .anatomy import Anatomy

_POINTWISE = ("log_likelihood", "posterior_predictive", "prior_predictive")


def with_own_names(tree: dict[str, Any], anatomy: Anatomy, scored: str | None) -> dict[str, Any]:
    """`tree` calls the scored variable "y", its rows "obs" and its other values "feature"."""
    tree = tree | {"observed_data": dataset(anatomy, anatomy.observed)}
    if constants := find_constants(anatomy.model):
        tree["constant_data"] = dataset(anatomy, constants)
    if scored is None:
        return tree
    own = tree["observed_data"][scored]
    for group in (group for group in _POINTWISE if group in tree):
        values = tree[group]["y"].variable
        if values.ndim > 3 and own.ndim > 2:
            values = xr.Variable(("chain", "draw", *own.dims), values.values.reshape(*values.shape[:2], *own.shape))
        # Renaming through a Dataset leaves values that are not yet computed as they are.
        renamed = xr.Dataset({scored: values}).rename_dims(
            {old: new for old, new in zip(values.dims[2:], own.dims, strict=False) if old != new}
        )
        coords = {dim: (own if dim in own.dims else tree[group])[dim].values for dim in renamed.dims}
        tree[group] = renamed.assign_coords(coords)
    return tree


def dataset(anatomy: Anatomy, values: dict[str, Any], sample_dims: tuple[str, ...] = ()) -> xr.Dataset:
    """Some of a model's variables, after any axes of chains and draws."""
    model, arrays = anatomy.model, {}
    for name, each in values.items():
        given = [*model.named_vars_to_dims.get(name, ()), *[None] * each.ndim][: each.ndim - len(sample_dims)]
        arrays[name] = ((*sample_dims, *(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given))), each)
    found = xr.Dataset(arrays)
    labels = {dim: model.coords.get(str(dim)) for dim in found.dims}
    return found.assign_coords({dim: list(each or range(found.sizes[dim])) for dim, each in labels.items()})
