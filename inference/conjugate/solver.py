"""The choice of route for `Gaussian`, `Categorical` and `GaussianClassifier`."""

from collections.abc import Mapping
from typing import Any

from ...models.base import Model
from ...models.categorical import Categorical, TableSetup
from ...models.generative import GenerativeSetup
from ...tables.errors import PosterityError
from ...tables.rows import Rows
from ..posterior import Posterior, Request
from ..sampling.threads import one_thread
from .closed import ClosedForm
from .exact import ExactPosterior
from .point import PlugIn
from .table import ClosedTable


def solve(model: Model, rows: Rows, request: Request) -> Posterior:
    method = request.method
    if method == "evidence":
        raise PosterityError(f"method='evidence' sets a regression's alpha and beta. For {model!r}, use 'auto'.")
    with one_thread():
        setup = model.bind(rows)
    obstacle = next((f"the prior on {name!r}, {prior}, is not conjugate" for name, prior in setup.given.items()), "")
    if method == "ml" or (not obstacle and method not in ("nuts", "laplace")):
        posterior = _closed_form(setup, "exact" if method == "auto" else method)
        if isinstance(posterior, ClosedForm):
            posterior.training = rows
        if posterior.method == "exact" and (most := posterior.most_draws or request.draws) < request.draws:
            posterior.notes += (
                f"Each draw is so large that fit.idata holds {most:,} of them, not {request.draws:,}. Estimates, "
                "predictions and LOO are exact, and use none.",
            )
        return posterior
    if method == "exact":
        raise PosterityError(f"There is no exact route, because {obstacle}. Use method='auto' to sample.")
    from .sampled import sample

    return sample(model, setup, rows, request, obstacle)


def restore(model: Model, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    if "draws" in state:
        from . import sampled

        return sampled.restore(model, state, rows)
    posterior = _closed_form(restore_setup(model, state), state["method"])
    if isinstance(posterior, ClosedForm):
        posterior.restore_typical(state["typical"])
    return posterior


def restore_setup(model: Model, state: Mapping[str, Any]) -> GenerativeSetup | TableSetup:
    return (TableSetup if isinstance(model, Categorical) else GenerativeSetup).restore(state["setup"])


def _closed_form(setup: GenerativeSetup | TableSetup, method: str) -> Posterior:
    if isinstance(setup, TableSetup):
        return ClosedTable(setup, method)
    return ExactPosterior(setup) if method == "exact" else PlugIn(setup, method)
