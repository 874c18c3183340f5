"""The choice of route for `Mixture`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...models.mixture import Mixture, MixtureSetup
from ...tables import limits
from ...tables.errors import PosterityError, listed
from ...tables.rows import Rows
from ..posterior import POINT_METHODS, Posterior, Request
from ..sampling.threads import one_thread
from . import routes
from .components import Components
from .modes import search
from .posterior import MixturePosterior


@one_thread()
def solve(model: Mixture, rows: Rows, request: Request) -> Posterior:
    method, setup = request.method, model.bind(rows)
    if method in ("exact", "evidence"):
        raise PosterityError(f"A mixture has no {method!r} route. Use method='auto' to sample it, or 'ml' for EM.")
    if setup.given and method in ("map", "laplace"):
        raise PosterityError(f"With a prior on {listed(setup.given)}, a mixture has no {method!r} route. Use 'auto'.")
    if method not in POINT_METHODS:
        size = request.draws * setup.components * len(setup.names) ** 2
        limits.require(size, limits.DRAWN_VALUES // 5, "values to draw (draws x covariances)", "Ask for fewer draws.")
    posterior = MixturePosterior(setup, rows, request.seed)
    points = posterior.points(rows.table)
    posterior.modes = search(setup, points, request.rng("starts"))
    problem = routes.Problem(setup, points, posterior.modes, request)
    if method in POINT_METHODS:
        posterior.take(routes.at_point(problem, "ml" if method == "ml" else "map"))
    elif method == "laplace":
        posterior.take(routes.by_laplace(problem))
    elif method == "nuts" or setup.given:
        posterior.take(routes.by_nuts(problem, model.define(setup, rows.table)))
    else:
        posterior.take(routes.by_sampling(problem))
    if setup.given and method == "auto":
        posterior.notes += (f"The prior on {listed(setup.given)} is not conjugate, so the model was sampled by NUTS.",)
    posterior.notes += _flat_directions(setup, points, posterior.modes[:1])
    return posterior


def restore(model: Mixture, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    posterior = MixturePosterior(MixtureSetup.restore(state["setup"]), rows, state["seed"])
    posterior.restore_sampled(state)
    return posterior


def _flat_directions(setup: MixtureSetup, points: np.ndarray, mode: Components) -> tuple[str, ...]:
    """Say where only the prior keeps a component from collapsing."""
    tally = mode.tally(points)
    own = np.diagonal(tally.scatter[0], axis1=-2, axis2=-1) / np.diag(setup.scatter)
    within = tally.scatter[0].sum(axis=0)
    if points.shape[1] > len(points) + setup.components and (own.sum(axis=0) > 0.1).all():
        sizes = np.sqrt(within.diagonal())
        if np.linalg.eigvalsh(within / np.outer(sizes, sizes))[0] < 1e-8:
            return ("One column follows exactly from the others, so the rows have no true density. Leave it out.",)
    flat = (own < 0.1) & (tally.count[0, :, None] >= 5)
    if not flat.any():
        return ()
    names = listed(name for name, is_flat in zip(setup.names, flat.any(axis=0), strict=True) if is_flat)
    return (f"A component holds rows with (almost) one value of {names}, so its width there comes from the prior.",)
