"""Leaving out a row, or a whole group, with every weight integrated out.

Given the variances both have closed forms, so a group of one row is no harder than any other. Dividing each node's
weight by that density removes the rows from the variances' posterior too. Where it moves them too far for the nodes,
the variances are integrated afresh. The basis and the priors stay as the full data set them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce

import numpy as np
from scipy.special import ndtr

from ...models.priors import LOG_2PI
from ...tables.errors import PosterityError, counted
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import log_sum_exp
from ..posterior import LeftOut
from ..sampling.laplace import find_mode
from ..sampling.progress import progress
from .blocks import Blocks
from .grid import ScaleGrid, fits_grid
from .marginal import Marginal
from .nodes import Nodes
from .proposal import adapt
from .summary import GroupSummary, Layout, slices, summarise, targets_of

_BLOCK_VALUES = 2**15
_HOPELESS = 10.0  # Weights that vary this much rest on a tenth of the nodes.


@dataclass(frozen=True, eq=False)
class Refitter:
    """Integrates over the variances again. That is not `allowed` where they are fixed, or only NUTS reaches them."""

    marginal: Marginal
    allowed: bool
    seed: int

    def worst(self, doubts: np.ndarray, tolerance: float) -> np.ndarray:
        """The positions to refit: as many of the doubtful ones as the size of the problem allows."""
        marginal = self.marginal
        each = marginal.summary.count * (marginal.size + 1) + 100 * marginal.blocks.triangles.size + marginal.size**3
        most = int(np.clip(2e7 / each, 2 * (marginal.size < 300), 40)) * self.allowed
        worst = np.argsort(-doubts)[:most]
        return worst[doubts[worst] > tolerance]

    def without(self, summary: GroupSummary) -> tuple[float, Nodes | None]:
        """ln p(the other rows | these), as a ratio of evidences, and the posterior given these."""
        try:
            evidence, nodes = self._integrated(self.marginal.on(summary))
        except PosterityError:  # These fit perfectly, or are too few: they leave the others no density.
            return -math.inf, None
        return self._whole - evidence, nodes

    @cached_property
    def _whole(self) -> float:
        return self._integrated(self.marginal)[0]

    def _integrated(self, marginal: Marginal) -> tuple[float, Nodes]:
        if fits_grid(marginal):
            grid = ScaleGrid(marginal)
            return grid.grid.log_integral, grid.nodes
        rng = np.random.default_rng(self.seed)
        found = adapt(marginal.log_density, find_mode(marginal.log_density, marginal.start()), rng)
        total = float(log_sum_exp(found.log_ratios))
        picks = rng.choice(len(found.points), 200, p=np.exp(found.log_ratios - total))
        return total - math.log(len(found.points)), Nodes.of_draws(marginal, marginal.named(found.points[picks]))


@dataclass(eq=False)
class _Scored:
    """A chunk's results by column: score, doubt, then PIT, mean and sd if asked for. `doubtful` holds such rows."""

    results: np.ndarray
    fitted: float
    doubtful: dict[int, Table] = field(default_factory=dict)


def leave_one_out(nodes: Nodes, refitter: Refitter, rows: Rows, part: Table | None, method: str) -> LeftOut:
    score = partial(_score, nodes, part is not None)
    chunks = list(rows.map(score)) if part is None else [score(part)]
    results, setup = np.hstack([chunk.results for chunk in chunks]), nodes.marginal.setup
    starts = np.cumsum([0, *(chunk.results.shape[1] for chunk in chunks)])
    doubtful = {at + start: row for c, start in zip(chunks, starts, strict=False) for at, row in c.doubtful.items()}
    for position in refitter.worst(results[1], nodes.tolerance):
        row = doubtful[position]
        value, rest = refitter.without(_summary_without(nodes.marginal, rows, row))
        results[:2, position] = value + np.sum(setup.design.response.log_jacobian(setup.observed(row))), 0.0
        if rest is not None and part is not None:
            predictive = rest.predictive(Layout.of(setup, row), noise=True)
            mean, variance = predictive.moments()
            pit = predictive.cdf(targets_of(setup, row) + setup.weights.level)
            results[2:, position] = pit.item(), mean.item(), math.sqrt(variance.item())
    fitted = sum(chunk.fitted for chunk in chunks)
    return LeftOut(results[0], fitted, _qualified(method, results[1], "row"), None, *results[2:])


def leave_group_out(nodes: Nodes, refitter: Refitter, rows: Rows, number: int, method: str) -> LeftOut:
    """One score for each group of a grouping: the joint density of all its rows, given all the other groups'."""
    marginal, table, setup = nodes.marginal, rows.table, nodes.marginal.setup
    layout, targets, main = Layout.of(setup, table), targets_of(setup, table), marginal.main
    members, blocks = (_members(layout.codes[k], marginal.counts[k]) for k in (number, main))
    parts = [nodes.variances[part] for part in marginal.batches(len(nodes))]
    whole = [marginal.products(each) for each in parts]
    full = marginal.log_likelihood(nodes.variances)

    def summary(positions: np.ndarray) -> GroupSummary:
        """Of some rows, with only their own main groups."""
        chosen, counts = layout[positions], list(marginal.counts)
        present, chosen.codes[main] = np.unique(chosen.codes[main], return_inverse=True)
        counts[main] = len(present)
        return GroupSummary.of_layout(chosen, targets[positions], counts, main)

    terms = np.empty((len(nodes), len(members)))
    with progress("Leaving out each group", len(members)) as report, np.errstate(all="ignore"):
        for group, own in enumerate(members):
            # Only the main groups that share a row with this one change.
            touched = np.concatenate([blocks[each] for each in np.unique(layout.codes[main][own])])
            changes = ((-1, touched), (1, touched[layout.codes[number][touched] != group]))
            signed = [(sign, Blocks(summary(each), marginal.centre)) for sign, each in changes if len(each)]
            rest = []
            for variances, (products, log_determinant) in zip(parts, whole, strict=True):
                for sign, each in signed:
                    change = marginal.products(variances, each)
                    products, log_determinant = products + sign * change[0], log_determinant + sign * change[1]
                rest.append(marginal.integral(variances, products, log_determinant, len(table) - len(own)))
            terms[:, group] = np.concatenate(rest) - full
            report(group)
        scores, _, doubts = _reweighted(nodes, terms)
    for group in refitter.worst(doubts, nodes.tolerance):
        others = summarise(setup, main, table.take(layout.codes[number] != group))
        scores[group], doubts[group] = refitter.without(others)[0], 0.0
    log_jacobian = np.broadcast_to(setup.design.response.log_jacobian(setup.observed(table)), len(table))
    scores = np.where(np.isnan(scores), -np.inf, scores) + np.bincount(layout.codes[number], log_jacobian, len(members))
    return LeftOut(scores, _score(nodes, False, table).fitted, _qualified(method, doubts, "group"))


def waic_terms(nodes: Nodes, table: Table) -> np.ndarray:
    """Given the variances a row's error is Gaussian, so its log likelihood has a mean and variance in closed form."""
    setup, weights, terms = nodes.marginal.setup, nodes.weights[:, 0], []
    for _, residual, leverage in _residuals(nodes, table):
        squares = residual**2 / nodes.noise
        centres = -0.5 * (np.log(nodes.noise) + squares + leverage)
        spread = weights @ (0.5 * leverage**2 + squares * leverage + (centres - weights @ centres) ** 2)
        terms.append(_log_predictive(nodes, squares, leverage) - spread)
    return np.concatenate(terms) + setup.design.response.log_jacobian(setup.observed(table))


def _residuals(nodes: Nodes, table: Table) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each block of rows: t, and nodes x rows of residuals and leverages."""
    setup, step = nodes.marginal.setup, max(64, _BLOCK_VALUES // nodes.row_width)
    for part in slices(setup, table):
        layout, targets = Layout.of(setup, part), targets_of(setup, part)
        for start in range(0, len(part), step):
            rows = slice(start, start + step)
            means, variances = nodes.curve(layout[rows])
            yield targets[rows] + setup.weights.level, targets[rows] - means, variances / nodes.noise


def _log_predictive(nodes: Nodes, squares: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    constants = nodes.log_weights - 0.5 * (np.log(nodes.noise) + LOG_2PI)
    return log_sum_exp(constants - 0.5 * (np.log1p(leverage) + squares / (1 + leverage)))


def _reweighted(nodes: Nodes, surprises: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From nodes x cases of -ln p(case | the rest, node): the scores, the new weights, and how much they vary."""
    terms = nodes.log_weights + surprises
    top = terms.max(axis=0)
    shares = np.exp(terms - top)
    totals = shares.sum(axis=0)
    shares /= totals
    return -top - np.log(totals), shares, np.nan_to_num((1 / nodes.weights[:, 0]) @ shares**2 - 1, nan=np.inf)


def _score(nodes: Nodes, detail: bool, table: Table) -> _Scored:
    setup, columns, fitted = nodes.marginal.setup, [], 0.0
    for targets, residual, leverage in _residuals(nodes, table):
        slack, squares = np.maximum(1 - leverage, 1e-16), residual**2 / nodes.noise
        scores, shares, doubts = _reweighted(nodes, 0.5 * (squares / slack - np.log(slack / nodes.noise) + LOG_2PI))
        if nodes.variances.flat.any():  # A row that alone fixes a flat weight has no density without itself.
            scores[slack.max(axis=0) < 1e-11] = -np.inf
        fitted += float(_log_predictive(nodes, squares, leverage).sum())
        found = [scores, doubts]
        if detail:
            errors, spreads = residual / slack, nodes.noise / slack
            error = (shares * errors).sum(axis=0)
            variance = (shares * (spreads + (errors - error) ** 2)).sum(axis=0)
            found += [(shares * ndtr(errors / np.sqrt(spreads))).sum(axis=0), targets - error, np.sqrt(variance)]
        columns.append(found)
    results, log_jacobian = np.hstack(columns), setup.design.response.log_jacobian(setup.observed(table))
    results[0] += log_jacobian
    doubtful = np.flatnonzero(results[1] > nodes.tolerance)
    worst = doubtful[np.argsort(-results[1, doubtful])[:100]]
    return _Scored(results, fitted + float(np.sum(log_jacobian)), {at: table.take(np.array([at])) for at in worst})


def _summary_without(marginal: Marginal, rows: Rows, row: Table) -> GroupSummary:
    parts = rows.map(partial(_chunk_without, partial(summarise, marginal.setup, marginal.main), row))
    return reduce(GroupSummary.merged, (part for part in parts if part is not None))


def _chunk_without(summary: Callable[[Table], GroupSummary], row: Table, table: Table) -> GroupSummary | None:
    # Rows of several files can share a number, and rows of a frame an index, but hardly both.
    others = (table.numbers != row.numbers[0]) | (table.frame.index != row.frame.index[0])
    return summary(table.take(others)) if others.any() else None


def _members(codes: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count))[:-1])


def _qualified(method: str, doubts: np.ndarray, noun: str) -> str:
    count = int(np.count_nonzero(doubts > _HOPELESS))
    return method + f", unreliable in {counted(count, noun)}" * bool(count)
