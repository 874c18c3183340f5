"""The solver for `Logistic`."""

from collections.abc import Mapping
from typing import Any

from ...models.logistic import Logistic, LogisticSetup
from ...tables.rows import Rows
from ..multilevel.logistic import GroupedLogistic
from ..posterior import Posterior, Request
from ..sampling.threads import one_pool
from .posterior import LogisticPosterior


@one_pool()
def solve(model: Logistic, rows: Rows, request: Request) -> Posterior:
    rows.table  # noqa: B018  Rows that come in chunks are refused before any work.
    return _posterior(model, model.bind(rows)).solved(rows, request)


def restore(model: Logistic, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    return _posterior(model, LogisticSetup.restore(state["setup"])).restored(state, rows)


def _posterior(model: Logistic, setup: LogisticSetup) -> LogisticPosterior:
    return (GroupedLogistic if setup.effects else LogisticPosterior)(model, setup)
