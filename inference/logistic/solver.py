"""The solver for `Logistic`."""

from collections.abc import Mapping
from typing import Any

from ...models.logistic import Logistic, LogisticSetup
from ...tables.rows import Rows
from ..posterior import Posterior, Request
from .posterior import LogisticPosterior


def solve(model: Logistic, rows: Rows, request: Request) -> Posterior:
    rows.table  # noqa: B018  Rows that come in chunks are refused before any work.
    return LogisticPosterior(model, model.bind(rows)).solved(rows, request)


def restore(model: Logistic, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    return LogisticPosterior(model, LogisticSetup.restore(state["setup"])).restored(state, rows)
