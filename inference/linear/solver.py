"""The choice of route for `Regression` and `Polynomial`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...models.linear import LinearModel, LinearSetup
from ...models.priors import Prior
from ...tables.errors import PosterityError
from ...tables.rows import Rows
from ..posterior import Posterior, Request
from ..sampling.threads import one_pool
from .exact import ExactPosterior
from .point import EvidenceMaximum, PlugIn


@one_pool()
def solve(model: LinearModel, rows: Rows, request: Request) -> Posterior:
    method = request.method
    if method == "evidence" and model.alpha is None:
        model = replace(model, alpha=Prior("HalfFlat"))
    setup = model.bind(rows)
    obstacle = _obstacle(setup)
    if method == "ml" or (not obstacle and method not in ("nuts", "laplace")):
        return _closed_form(setup, method)
    if method in ("exact", "evidence"):
        raise PosterityError(f"There is no {method} route, because {obstacle}. Use method='auto' to sample.")
    from .sampled import sample

    return sample(model, setup, rows, request, obstacle)


def restore(model: LinearModel, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    if state["method"] in ("exact", "ml", "map", "evidence") and "draws" not in state:
        return _closed_form(LinearSetup.restore(state["setup"]), state["method"])
    from .sampled import restore_sampled

    return restore_sampled(model, state, rows)


def _closed_form(setup: LinearSetup, method: str) -> Posterior:
    if method in ("ml", "map"):
        return PlugIn(setup, method)
    return EvidenceMaximum(setup) if method == "evidence" else ExactPosterior(setup)


def _obstacle(setup: LinearSetup) -> str:
    """Why the weights cannot be integrated out; empty if they can."""
    for position, prior in setup.weights.given:
        if not prior.is_gaussian_or_flat:
            return f"the prior on {setup.weights.names[position]!r}, {prior}, is not a plain Normal or Flat"
    for scale in (setup.noise, setup.weights.alpha):
        if scale and isinstance(scale.prior, Prior) and scale.prior.is_hierarchical:
            return f"the prior on {scale.name} has priors of its own"
    return ""
