"""Leaving out a whole group: the joint density of its rows, given all the other groups'.

Given the variances there are two closed forms. One inverts a matrix of the group's own rows, and the other takes them
out of the sums of products. Each group gets the smaller. The variances are then reweighted as they are for a row.
"""

from collections.abc import Iterator

import numpy as np

from ...models.families import LOG_2PI
from ...tables.progress import progress
from ...tables.table import Table
from ..posterior import LeftOut
from . import small
from .blocks import Blocks, by_size
from .conditional import Conditional
from .left_out import fitted_score, qualified
from .nodes import Nodes
from .refits import Refitter
from .summary import GroupSummary, Layout, log_jacobians, summarise, targets_of

_BLOCK_VALUES = 2**19
_FEW_ROWS = 24
_LEAST_SLACK = 1e-6  # One minus a leverage has lost too many digits below this.


def leave_group_out(nodes: Nodes, refitter: Refitter, table: Table, number: int, method: str) -> LeftOut:
    marginal, setup = nodes.marginal, nodes.marginal.setup
    layout, targets = Layout.of(setup, table), targets_of(setup, table)
    codes, surprises = layout.codes[number], np.full((len(nodes), marginal.counts[number]), np.nan)
    with progress("Leaving out each group", surprises.shape[1]) as report, np.errstate(all="ignore"):
        for groups, members in by_size(codes, np.bincount(codes, minlength=marginal.counts[number])):
            if (size := members.shape[1]) <= max(_FEW_ROWS, marginal.size):
                step = max(_BLOCK_VALUES // (size * max(len(nodes) * size, 8 * nodes.row_width)), 1)
                for start in range(0, len(groups), step):
                    rows = members[start : start + step]
                    parts = (_by_rows(part, layout[rows.ravel()], targets[rows]) for part in nodes.parts)
                    surprises[:, groups[start : start + step]] = np.vstack(list(parts))
        rest = np.flatnonzero(np.isnan(surprises).any(axis=0))
        for group, found in zip(rest, _by_products(nodes, layout, targets, number, rest), strict=False):
            surprises[:, group] = found
            report(int(group))
        scores, _, doubts = nodes.without(surprises)
    for group in refitter.worst(doubts, nodes.tolerance):
        others = summarise(setup, marginal.main, table.take(codes != group))
        scores[group], doubts[group] = refitter.without(others)[0], 0.0
    scores = np.where(np.isnan(scores), -np.inf, scores) + np.bincount(codes, log_jacobians(setup, table), len(scores))
    return LeftOut(scores, fitted_score(nodes, table), qualified(method, doubts, "group"))


def _by_rows(given: Conditional, layout: Layout, targets: np.ndarray) -> np.ndarray:
    """Nodes x groups of -ln p(group | the rest), for groups x rows of t; NaN where it would be inexact.

    With H the rows' block of the hat matrix, their left-out errors are (I - H)^-1 r, of covariance sigma² (I - H)^-1.
    """
    (mean, dense, own), size = given.loadings(layout), targets.shape[1]
    sigma, shape = given.variances.sigma[:, None, None], (len(mean), *targets.shape)
    dense, own = ((each / sigma).reshape(*shape, -1) for each in (dense.transpose(0, 2, 1), own.transpose(1, 2, 0)))
    mains = layout.codes[given.marginal.main].reshape(targets.shape)
    # A border of residuals comes out of the factorisation whitened. Its corner only has to be large.
    bordered = np.full((*shape[:2], size + 1, size + 1), 1e200)
    bordered[..., :-1, :-1] = np.eye(size) - dense @ dense.mT - own @ own.mT * (mains[:, None] == mains[..., None])
    bordered[..., -1, :-1] = bordered[..., :-1, -1] = (targets - mean.reshape(shape)) / sigma
    lower = small.cholesky(bordered.reshape(-1, size + 1, size + 1)).reshape(bordered.shape)
    pivots, whitened = np.einsum("...ii->...i", lower)[..., :-1], lower[..., -1, :-1]
    terms = 0.5 * (whitened**2 + LOG_2PI) - np.log(pivots / sigma)
    return np.where(pivots**2 > _LEAST_SLACK, terms, np.nan).sum(axis=2)


def _by_products(
    nodes: Nodes, layout: Layout, targets: np.ndarray, number: int, groups: np.ndarray
) -> Iterator[np.ndarray]:
    """The same at every node, for one group after another."""
    marginal, main = nodes.marginal, nodes.marginal.main
    members, blocks = (_members(layout.codes[k], marginal.counts[k]) for k in (number, main))
    whole = [(part.variances, *marginal.products(part.variances)) for part in nodes.parts]
    full = marginal.log_likelihood(nodes.variances)

    def blocks_of(positions: np.ndarray) -> Blocks:
        """Of some rows, with only their own main groups."""
        chosen, counts = layout[positions], list(marginal.counts)
        present, chosen.codes[main] = np.unique(chosen.codes[main], return_inverse=True)
        counts[main] = len(present)
        return Blocks(GroupSummary.of_layout(chosen, targets[positions], counts, main), marginal.seen, marginal.centre)

    for group in groups:
        # Only the main groups that share a row with this one change.
        touched = np.concatenate([blocks[each] for each in np.unique(layout.codes[main][members[group]])])
        changes = ((-1, touched), (1, touched[layout.codes[number][touched] != group]))
        signed, rest = [(sign, blocks_of(each)) for sign, each in changes if len(each)], []
        for variances, products, log_determinant in whole:
            for sign, each in signed:
                change = each.products(marginal.relative_roots(variances))
                products, log_determinant = products + sign * change[0], log_determinant + sign * change[1]
            rest.append(marginal.integral(variances, products, log_determinant, len(layout) - len(members[group])))
        yield np.concatenate(rest) - full


def _members(codes: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count))[:-1])
