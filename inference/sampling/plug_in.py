"""Leave-one-out for a point estimate: each row is scored by the point that the other rows give."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import Draws, LeftOut
from .laplace import inverse_root
from .left_out import as_left_out, joined, position_in
from .problem import Problem
from .threads import one_thread

if TYPE_CHECKING:
    from .weighted import WeightedPosterior

_STEP = 1e-3  # In sds.
_MOST_REFITS = 200
_REFIT_VALUES = 20_000_000  # Refits x rows x parameters.
_NEAR = 0.25  # In sds. A row that moves the point less than this is left out by one Newton step.


@one_thread()
def leave_one_out(posterior: "WeightedPosterior", rows: Rows, part: Table | None) -> LeftOut:
    table, whole = rows.table if part is None else part, rows.table
    problem, centre, held = posterior.point_problem(whole)
    curvature, free = problem.derivatives(centre)[1], [at for at in range(len(centre)) if at not in held]
    root = np.zeros((len(centre), len(free)))
    root[free] = inverse_root(curvature[np.ix_(free, free)])[0]
    nudged = Draws(problem.space.values(centre + _STEP * np.vstack([root.T, -root.T, np.zeros(len(centre))])))
    step, slopes, fitted = max(1, 2**21 // len(nudged)), [], []
    for start in range(0, len(table), step):
        terms = posterior.log_likelihood(table.take(slice(start, start + step)), nudged)
        slopes.append(np.subtract(*np.split(terms[:-1], 2)).T / (2 * _STEP))
        fitted.append(terms[-1])
    pulls = np.vstack(slopes)
    points, distances = centre - pulls @ root.T, np.linalg.norm(pulls, axis=1)
    most = int(np.clip(_REFIT_VALUES // (len(whole) * len(centre) ** 2), 5, _MOST_REFITS))
    refitted = [row for row in np.argsort(-distances)[:most] if distances[row] > _NEAR or len(table) <= most]
    for row in refitted:
        rest = whole.take(np.arange(len(whole)) != position_in(whole, table, row))
        points[row] = _without(posterior, problem, rest, centre, held)
    blocks = (slice(at, at + 64) for at in range(0, len(table), 64))
    found = joined([_paired(posterior, problem, table, points, block, part is not None) for block in blocks])
    method = "plug-in, " + ("refitted without each row" if len(refitted) == len(table) else "by a Newton step")
    return as_left_out(found | {"fitted": np.concatenate(fitted)}, method)


def _without(
    posterior: "WeightedPosterior", problem: Problem, rest: Table, centre: np.ndarray, held: list[int]
) -> np.ndarray:
    smaller = replace(problem, likelihood=posterior.likelihood(rest))
    if not problem.has_prior and (reason := smaller.likelihood.no_maximum()):
        raise NotAvailable(f"Without one of the rows there is no maximum-likelihood fit, as {reason}.")
    return smaller.climb(centre, held).centre


def _paired(
    posterior: "WeightedPosterior", problem: Problem, table: Table, points: np.ndarray, rows: slice, detail: bool
) -> dict[str, np.ndarray]:
    """Each of a few rows under its own point."""
    chunk, draws = table.take(rows), Draws(problem.space.values(points[rows]))
    found = {
        "scores": posterior.log_likelihood(chunk, draws),
        **(posterior.conditionals(chunk, draws) if detail else {}),
    }
    own = np.arange(len(chunk))
    return {
        name: np.broadcast_to(each, (len(own), len(own), *each.shape[2:]))[own, own] for name, each in found.items()
    }
