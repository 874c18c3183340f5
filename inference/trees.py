"""Fits as ArviZ's own objects."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from ..models.base import Model
from ..tables import limits
from ..tables.errors import PosterityError, choices
from ..tables.table import Table
from .fit import Fit
from .posterior import Draws, standard_error

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

GROUPS = ("log_likelihood", "posterior_predictive", "prior", "prior_predictive", "log_prior")
_TAKEN = ("obs", "chain", "draw", "y")
_SMALL = 10_000_000  # Rows x draws up to which the pointwise groups come unasked.


def default_tree(fit: Fit) -> xr.DataTree:
    return tree_with(fit, _unasked(fit))


def _unasked(fit: Fit) -> tuple[str, ...]:
    is_small = fit.held_rows is not None and fit.rows.in_memory and fit.rows_used * len(fit.draws) <= _SMALL
    return GROUPS[:2] if is_small and fit.posterior.is_pointwise and fit.posterior.target.kind != "labels" else ()


def tree_with(fit: Fit, groups: Sequence[str]) -> xr.DataTree:
    """The default tree with some further groups. With none, it is the bare tree that a saved file holds."""
    posterior, draws = fit.posterior, fit.draws
    groups = list(dict.fromkeys([*groups, *_unasked(fit)])) if groups else []
    attrs = {"inference_library": "posterity", "method": fit.method, "sample_dims": ["chain", "draw"]}
    tree = {"posterior": _dataset(draws, draws.values).assign_attrs(attrs)}
    if draws.sample_stats:
        tree["sample_stats"] = _dataset(draws, draws.sample_stats)
    if groups or (fit.held_rows is not None and fit.rows.in_memory and posterior.is_pointwise):
        table = fit.rows.table
        observed = posterior.observed_array(table)
        dims = ("obs", "feature")[: observed.ndim]
        coords: dict[str, Any] = {"obs": table.numbers}
        tree["observed_data"] = xr.Dataset({"y": (dims, observed)}, coords)
        if observed.ndim == 2 and len(posterior.target.names) == observed.shape[1]:
            tree["observed_data"].coords["feature"] = list(posterior.target.names)
        if groups and isinstance(fit.model, Model) and (predictors := _predictors(fit, table)):
            tree["constant_data"] = xr.Dataset(predictors, coords)
    for group in groups:
        if group not in GROUPS:
            raise PosterityError(f"There is no group {group!r} to add. {choices(group, GROUPS)}")
        is_prior = group.startswith("prior")
        source = posterior.draw_prior(fit.request.draws, fit.request.rng("prior")) if is_prior else draws
        if group in ("prior", "log_prior"):
            tree[group] = _dataset(source, source.values if is_prior else {"joint": posterior.log_prior(draws)})
            continue
        limits.require(len(table) * len(source), limits.DRAWN_VALUES, "values (rows x draws)", "Fit with fewer draws.")
        if group == "log_likelihood":
            compute, shape, dtype = (
                partial(posterior.log_likelihood, table, source),
                observed.shape[:1],
                np.dtype(float),
            )
        else:
            compute = partial(posterior.replicate, table, source, fit.request.rng(group))
            shape, dtype = observed.shape, observed.dtype
        labels = tree["observed_data"].coords
        values = indexing.LazilyIndexedArray(_Deferred(compute, (*_layout(source), *shape), dtype))
        tree[group] = xr.Dataset(
            {"y": (("chain", "draw", *dims[: len(shape)]), values)},
            _sample_coords(source) | {dim: labels[dim].values for dim in dims[: len(shape)] if dim in labels},
        )
    return xr.DataTree.from_dict(posterior.relabelled(tree))


def _predictors(fit: Fit, table: Table) -> dict[str, tuple[str, np.ndarray]]:
    """The numeric predictors, for `az.plot_lm`. A tree allows no slash in a name, and has a use for some names."""
    numeric = [each for each in fit.posterior.predictors if each.levels is None]
    names = (each.label.replace("/", "_") + "_" * (each.label in _TAKEN) for each in numeric)
    return {name: ("obs", each.values(table, {})) for name, each in zip(names, numeric, strict=True)}


def as_elpd(scores: np.ndarray, fitted: float, pareto_k: np.ndarray | None = None, samples: int = 0) -> "ELPDDataLOO":
    """Pointwise scores as the result that `az.compare` takes."""
    from arviz_stats.utils import ELPDDataLOO

    total = float(scores.sum())
    shapes: dict[str, Any] = {} if pareto_k is None else {"pareto_k": xr.DataArray(pareto_k, dims="obs")}
    return ELPDDataLOO(
        elpd=total,
        se=standard_error(scores),
        p=fitted - total,
        n_samples=samples,
        n_data_points=len(scores),
        scale="log",
        warning=pareto_k is not None and bool((pareto_k > 0.7).any()),
        good_k=0.7,
        elpd_i=xr.DataArray(scores, dims="obs"),
        **shapes,
    )


def _layout(draws: Draws) -> tuple[int, int]:
    return draws.chains, len(draws) // draws.chains


def _sample_coords(draws: Draws) -> dict[str, np.ndarray]:
    return dict(zip(("chain", "draw"), map(np.arange, _layout(draws)), strict=True))


def _dataset(draws: Draws, values: dict[str, np.ndarray]) -> xr.Dataset:
    variables = {}
    for name, array in values.items():
        dims = draws.dims.get(name) or [f"{name}_dim_{axis}" for axis in range(array.ndim - 1)]
        variables[name] = (("chain", "draw", *dims), array.reshape(*_layout(draws), *array.shape[1:]))
    used = {dim for dims, _ in variables.values() for dim in dims}
    return xr.Dataset(variables, _sample_coords(draws) | {k: v for k, v in draws.coords.items() if k in used})


class _Deferred(xr.backends.BackendArray):
    """An array that is computed when first read, through the hook that xarray gives to file readers."""

    def __init__(self, compute: Callable[[], np.ndarray], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.compute, self.shape, self.dtype = compute, shape, dtype
        self.values: np.ndarray | None = None

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        if self.values is None:
            self.values = self.compute().reshape(self.shape).astype(self.dtype, copy=False)
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self.values.__getitem__
        )
