"""From a model and data to a `Fit`."""

import secrets
from numbers import Integral
from typing import Any

from ..models.base import Model, shared_rows
from ..tables import limits
from ..tables.errors import PosterityError, choices
from ..tables.rows import Rows
from ..tables.source import open_source
from .fit import Fit
from .posterior import METHODS, Request
from .solvers import solver_for


def fit(model: Any, data: Any = None, method: str = "auto", draws: int = 4000, seed: int | None = None) -> Fit:
    """Fit a model by the best route to its posterior.

    Args:
        model: A catalog entry, or your own `pm.Model`.
        data: A path, a pandas or Polars frame, or a dict of columns. Your own model carries its data already.
        method: `auto`, `exact`, `nuts`, `laplace`, `ml`, `map`, or `evidence` for the scales that maximise it.
        draws: The number of posterior draws, over all chains.
        seed: Feeds draws, predictions and folds. Without one, the fit picks one and records it.
    """
    request = checked_request(method, draws, seed)
    if not isinstance(model, Model):
        return fit_own(model, data, request)
    if data is None:
        raise PosterityError(f"{model!r} needs data: po.fit(model, data), with a path, a frame or a dict of columns.")
    return fit_rows(model, shared_rows([model], open_source(data))[0], request)


def fit_rows(model: Model, rows: Rows, request: Request) -> Fit:
    """Fit a catalog model to rows that are already chosen."""
    posterior = solver_for(model).solve(model, rows, request)
    return Fit(model, posterior, request, rows.account, rows)


def fit_own(model: Any, data: Any, request: Request) -> Fit:
    if not any(kind.__module__.startswith("pymc.") and kind.__name__ == "Model" for kind in type(model).__mro__):
        raise PosterityError(
            f"po.fit takes a catalog model, as in po.Regression('y ~ x'), or a pm.Model, not {type(model).__name__}."
        )
    if data is not None:
        raise PosterityError("A pm.Model carries its own data: call po.fit(model) without any.")
    from .own.solver import solve_own

    posterior, rows = solve_own(model, request)
    return Fit(model, posterior, request, rows.account, rows)


def checked_request(method: str, draws: int, seed: int | None) -> Request:
    if method not in METHODS:
        raise PosterityError(f"There is no method {method!r}. {choices(str(method).lower(), METHODS)}")
    if isinstance(draws, bool) or not isinstance(draws, Integral) or draws < 1:
        raise PosterityError(f"draws must be a whole number from 1 up, not {draws!r}.")
    limits.require(draws, limits.DRAWS, "draws", "A few thousand are enough for most summaries.")
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise PosterityError(f"seed must be a whole number from 0 up, not {seed!r}.")
    return Request(method, int(draws), secrets.randbelow(2**31) if seed is None else int(seed))
