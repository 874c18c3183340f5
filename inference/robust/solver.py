"""The solver for `RobustRegression`."""

from collections.abc import Mapping
from typing import Any

from ...models.linear import LinearSetup
from ...models.robust import RobustRegression
from ...tables.rows import Rows
from ..posterior import Posterior, Request
from ..sampling.threads import one_pool
from .posterior import RobustPosterior


@one_pool()
def solve(model: RobustRegression, rows: Rows, request: Request) -> Posterior:
    rows.table  # noqa: B018  Rows that come in chunks are refused before any work.
    return RobustPosterior(model, model.bind(rows)).solved(rows, request)


def restore(model: RobustRegression, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    return RobustPosterior(model, LinearSetup.restore(state["setup"])).restored(state, rows)
