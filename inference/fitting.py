"""From a model and data to a `Fit`."""

import secrets
from dataclasses import replace
from typing import Any

from ..models.base import Model, shared_rows
from ..tables import limits
from ..tables.errors import PosterityError, check_count, choices, counted, named
from ..tables.evaluation import Label, plain_label
from ..tables.read import as_table
from ..tables.rows import Rows
from ..tables.source import open_source
from ..tables.table import Table
from .fit import Fit
from .posterior import METHODS, Request
from .solvers import solver_for
from .workers import connected, run


def fit(
    model: Any,
    data: Any = None,
    method: str = "auto",
    draws: int = 4000,
    seed: int | None = None,
    *,
    scheduler: Any = None,
) -> Fit:
    """Fit a model by the best route to its posterior.

    Args:
        model: A catalog entry, or your own `pm.Model`.
        data: A path, a pandas, Polars or Dask frame, or a dict of columns. Your own model carries its data already.
        method: `auto`, `exact`, `nuts`, `laplace`, `ml`, `map`, or `evidence` for the scales that maximise it.
        draws: The number of posterior draws, over all chains.
        seed: Feeds draws, predictions and folds. Without one, the fit picks one and records it.
        scheduler: A Dask client, or a scheduler's address, whose workers read large files.
    """
    request = checked_request(method, draws, seed)
    if not isinstance(model, Model):
        return fit_own(model, data, request)
    if data is None:
        raise PosterityError(f"{model!r} needs data: po.fit(model, data), with a path, a frame or a dict of columns.")
    with connected(scheduler) as client:
        return fit_rows(model, shared_rows([model], open_source(data, client=client))[0], request)


def fit_groups(
    model: Model,
    data: Any,
    by: str,
    method: str = "auto",
    draws: int = 4000,
    seed: int | None = None,
    *,
    scheduler: Any = None,
) -> dict[Label, Fit]:
    """A separate fit for each value of the column `by`. With a `scheduler`, its workers share the groups out.

    Each fit's account counts its own group's rows, and notes any rows that belong to no group.
    """
    request = checked_request(method, draws, seed)
    table = as_table(data)
    groups = table.select([by], [by]).frame[by]
    if lost := int(groups.isna().sum()):
        table = replace(table, notes=(*table.notes, f"{counted(lost, 'row')} with no {by!r} went into no group."))
    rest = replace(table, frame=table.frame.drop(columns=table.resolve(by)))
    members = {plain_label(label): at for label, at in groups.groupby(groups, observed=True).indices.items()}
    jobs = [(model, label, rest.take(positions), request) for label, positions in members.items()]
    with connected(scheduler) as client:
        return dict(zip(members, run(_fit_group, jobs, client), strict=True))


def _fit_group(model: Model, label: Label, table: Table, request: Request) -> Fit:
    with named(f"Group {label!r}"):
        return fit_rows(model, shared_rows([model], table)[0], request)


def fit_rows(model: Model, rows: Rows, request: Request) -> Fit:
    """Fit a catalog model to rows that are already chosen."""
    posterior = solver_for(model).solve(model, rows, request)
    return Fit(model, posterior, request, rows.account, rows)


def fit_own(model: Any, data: Any, request: Request) -> Fit:
    """Fit the user's own `pm.Model`, or adopt draws that they already have."""
    if type(model).__name__ == "DataTree":
        from .own.adopt import adopt

        return adopt(model, data, seed=request.seed)
    require_own_model("po.fit", model, data)
    from .own.solver import solve_own

    posterior, rows = solve_own(model, request)
    return Fit(model, posterior, request, rows.account, rows)


def require_own_model(function: str, model: Any, data: Any) -> None:
    """What is not a catalog model must be a `pm.Model`, which is known without importing PyMC."""
    if not any(kind.__module__.startswith("pymc.") and kind.__name__ == "Model" for kind in type(model).__mro__):
        raise PosterityError(
            f"{function} takes a catalog model, as in po.Regression('y ~ x'), or a pm.Model, "
            f"not {type(model).__name__}."
        )
    if data is not None:
        raise PosterityError(f"A pm.Model carries its own data: call {function}(model) without any.")


def checked_request(method: str, draws: int, seed: int | None) -> Request:
    if method not in METHODS:
        raise PosterityError(f"There is no method {method!r}. {choices(str(method).lower(), METHODS)}")
    draws = check_count("draws", draws)
    limits.require(draws, limits.DRAWS, "draws", "A few thousand are enough for most summaries.")
    return Request(method, draws, secrets.randbelow(2**31) if seed is None else check_count("seed", seed, 0))
