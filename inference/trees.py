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
from .datasets import Group, bare_groups, drawn, holds_observations
from .fit import Fit
from .posterior import standard_error

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

GROUPS = ("log_likelihood", "posterior_predictive", "prior", "prior_predictive", "log_prior")
_TAKEN = ("obs", "chain", "draw", "y")
_SMALL = 10_000_000  # Rows x draws up to which the pointwise groups come unasked.


def default_tree(fit: Fit) -> xr.DataTree:
    return tree_with(fit, _unasked(fit))


def _unasked(fit: Fit) -> tuple[str, ...]:
    is_small = holds_observations(fit) and fit.rows_used * len(fit.draws) <= _SMALL
    return GROUPS[:2] if is_small and fit.posterior.target.kind != "labels" else ()


def tree_with(fit: Fit, groups: Sequence[str]) -> xr.DataTree:
    """The default tree with some further groups. With none, it is the bare tree that a saved file holds."""
    posterior, draws = fit.posterior, fit.draws
    groups = list(dict.fromkeys([*groups, *_unasked(fit)])) if groups else []
    tree = bare_groups(fit, with_observed=bool(groups) or holds_observations(fit))
    if groups:
        table, observations = fit.rows.table, tree["observed_data"]
        dims, observed = observations.variables["y"]
        if isinstance(fit.model, Model) and (predictors := _predictors(fit, table)):
            tree["constant_data"] = Group(predictors, {"obs": table.numbers}, {})
    for group in groups:
        if group not in GROUPS:
            raise PosterityError(f"There is no group {group!r} to add. {choices(group, GROUPS)}")
        is_prior = group.startswith("prior")
        source = posterior.draw_prior(fit.request.draws, fit.request.rng("prior")) if is_prior else draws
        if group in ("prior", "log_prior"):
            tree[group] = drawn(source, source.values if is_prior else {"joint": posterior.log_prior(draws)})
            continue
        limits.require(len(table) * len(source), limits.DRAWN_VALUES, "values (rows x draws)", "Fit with fewer draws.")
        if group == "log_likelihood":
            compute = partial(posterior.log_likelihood, table, source)
            shape, dtype = observed.shape[:1], np.dtype(float)
        else:
            compute = partial(posterior.replicate, table, source, fit.request.rng(group))
            shape, dtype = observed.shape, observed.dtype
        samples = drawn(source, {}).coords
        values = indexing.LazilyIndexedArray(_Deferred(compute, (*map(len, samples.values()), *shape), dtype))
        labels = {dim: observations.coords[dim] for dim in dims[: len(shape)] if dim in observations.coords}
        tree[group] = Group({"y": ((*samples, *dims[: len(shape)]), values)}, {**samples, **labels}, {})
    return xr.DataTree.from_dict(posterior.relabelled({name: xr.Dataset(*group) for name, group in tree.items()}))


def _predictors(fit: Fit, table: Table) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """The numeric predictors, for `az.plot_lm`. A tree allows no slash in a name, and has a use for some names."""
    numeric = [each for each in fit.posterior.predictors if each.levels is None]
    names = (each.label.replace("/", "_") + "_" * (each.label in _TAKEN) for each in numeric)
    return {name: (("obs",), each.values(table, {})) for name, each in zip(names, numeric, strict=True)}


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
