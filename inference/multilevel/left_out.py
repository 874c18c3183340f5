"""Leaving out a row, with every weight integrated out.

Given the variances that has a closed form, so a group of one row is no harder than any other. Dividing each node's
weight by the row's density removes it from the variances' posterior too. Where that moves them too far for the nodes,
they are integrated afresh. The basis and the priors stay as the full data set them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy import sparse

from ...models.families import LOG_2PI
from ...tables.errors import counted
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import log_sum_exp
from ..linear.gaussian_rows import left_out_details, log_likelihood_variance
from ..posterior import LeftOut
from .marginal import Marginal
from .nodes import Nodes
from .refits import Refitter
from .summary import GroupSummary, Layout, log_jacobians, slices, summarise, targets_of

_BLOCK_VALUES = 2**15
_HOPELESS = 10.0  # Weights that vary this much rest on a tenth of the nodes.
_MOST_DOUBTFUL = 100


@dataclass(frozen=True, eq=False)
class _Scored:
    """A chunk's results by column: score, doubt, then PIT, mean and sd if asked for. `doubtful` holds such rows."""

    results: np.ndarray
    fitted: float
    doubtful: dict[int, Table]


def leave_one_out(nodes: Nodes, refitter: Refitter, rows: Rows, part: Table | None, method: str) -> LeftOut:
    score = partial(_score, nodes, part is not None)
    chunks = list(rows.map(score)) if part is None else [score(part)]
    results, setup = np.hstack([chunk.results for chunk in chunks]), nodes.marginal.setup
    starts = np.cumsum([0, *(chunk.results.shape[1] for chunk in chunks)])
    doubtful = {at + start: row for c, start in zip(chunks, starts, strict=False) for at, row in c.doubtful.items()}
    for position in refitter.worst(results[1], nodes.tolerance):
        row = doubtful[position]
        value, rest = refitter.without(_summary_without(nodes.marginal, rows, row))
        results[:2, position] = value + log_jacobians(setup, row).item(), 0.0
        if rest is not None and part is not None:
            predictive = rest.predictive(Layout.of(setup, row), noise=True)
            mean, variance = predictive.moments()
            pit = predictive.cdf(targets_of(setup, row) + setup.weights.level)
            results[2:, position] = pit.item(), mean.item(), math.sqrt(variance.item())
    fitted = sum(chunk.fitted for chunk in chunks)
    return LeftOut(results[0], fitted, qualified(method, results[1], "row"), None, *results[2:])


def waic_terms(nodes: Nodes, table: Table) -> np.ndarray:
    terms = []
    for _, residual, leverage in _residuals(nodes, table):
        squares = residual**2 / nodes.noise
        spread = log_likelihood_variance(nodes.weights, 1 / nodes.noise, squares, leverage)
        terms.append(_log_predictive(nodes, squares, leverage) - spread)
    return np.concatenate(terms) + log_jacobians(nodes.marginal.setup, table)


def fitted_score(nodes: Nodes, table: Table) -> float:
    """The total log score of some training rows under the full posterior."""
    parts = (_log_predictive(nodes, each**2 / nodes.noise, leverage) for _, each, leverage in _residuals(nodes, table))
    return float(sum(part.sum() for part in parts) + log_jacobians(nodes.marginal.setup, table).sum())


def qualified(method: str, doubts: np.ndarray, noun: str) -> str:
    count = int(np.count_nonzero(doubts > _HOPELESS))
    return method + f", unreliable in {counted(count, noun)}" * bool(count)


def _residuals(nodes: Nodes, table: Table) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each block of rows: t, and nodes x rows of residuals and leverages."""
    setup, step = nodes.marginal.setup, max(_MOST_DOUBTFUL, _BLOCK_VALUES // nodes.row_width)
    for part in slices(setup, table):
        layout, targets = Layout.of(setup, part), targets_of(setup, part)
        for start in range(0, len(part), step):
            rows = slice(start, start + step)
            means, variances = nodes.curve(layout[rows])
            yield targets[rows] + setup.weights.level, targets[rows] - means, variances / nodes.noise


def _log_predictive(nodes: Nodes, squares: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    constants = nodes.log_weights - 0.5 * (np.log(nodes.noise) + LOG_2PI)
    return log_sum_exp(constants - 0.5 * (np.log1p(leverage) + squares / (1 + leverage)))


def _score(nodes: Nodes, detail: bool, table: Table) -> _Scored:
    """The rows that a short rule cannot settle are tried on the whole grid, if there is one."""
    marginal = nodes.marginal
    if sparse.issparse(marginal.blocks.between):  # Rows of one main group share most of their work.
        order = marginal.setup.effects.groupings[marginal.main].codes(table).argsort(kind="stable")
        results, fitted = _reweighted(nodes, detail, table.take(order))
        results[:, order] = results.copy()
    else:
        results, fitted = _reweighted(nodes, detail, table)
    worst = np.argsort(-results[1])[: min(np.count_nonzero(results[1] > nodes.tolerance), _MOST_DOUBTFUL)]
    if len(worst) and nodes.whole:
        again = _reweighted(nodes.whole, detail, table.take(worst))[0]
        is_settled = again[1] <= nodes.whole.tolerance
        again[1] = 0.0
        results[:, worst[is_settled]], worst = again[:, is_settled], worst[~is_settled]
    return _Scored(results, fitted, {at: table.take(np.array([at])) for at in worst})


def _reweighted(nodes: Nodes, detail: bool, table: Table) -> tuple[np.ndarray, float]:
    columns, fitted, log_jacobian = [], 0.0, log_jacobians(nodes.marginal.setup, table)
    for targets, residual, leverage in _residuals(nodes, table):
        slack, squares = np.maximum(1 - leverage, 1e-16), residual**2 / nodes.noise
        scores, shares, doubts = nodes.without(0.5 * (squares / slack - np.log(slack / nodes.noise) + LOG_2PI))
        if nodes.variances.flat.any():  # A row that alone fixes a flat weight has no density without itself.
            scores[slack.max(axis=0) < 1e-11] = -np.inf
        fitted += float(_log_predictive(nodes, squares, leverage).sum())
        details = left_out_details(shares, targets, residual / slack, nodes.noise / slack) if detail else []
        columns.append([scores, doubts, *details])
    results = np.hstack(columns)
    results[0] += log_jacobian
    return results, fitted + float(log_jacobian.sum())


def _summary_without(marginal: Marginal, rows: Rows, row: Table) -> GroupSummary:
    parts = rows.map(partial(_chunk_without, partial(summarise, marginal.setup, marginal.main), row))
    return reduce(GroupSummary.merged, (part for part in parts if part is not None))


def _chunk_without(summary: Callable[[Table], GroupSummary], row: Table, table: Table) -> GroupSummary | None:
    # Rows of several files can share a number, and rows of a frame an index, but hardly both.
    others = (table.numbers != row.numbers[0]) | (table.frame.index != row.frame.index[0])
    return summary(table.take(others)) if others.any() else None
