"""The sums of squares and products that are left once the main grouping's effects are integrated out.

A group's between rows S have covariance sigma² M, with M = I + R L L' R' for the root L over sigma, so they add
S' M^-1 S to the within products. Every term is positive, so nothing cancels.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from . import small
from .summary import GroupSummary

_TABLE_VALUES = 2**25
_SPARSE_SHARE = 0.1  # A matrix with more of its entries filled is quicker to use whole.


class Blocks:
    """A summary's columns as [other groupings | population @ seen | t - population @ seen @ centre].

    Groups with the same R, such as those of one size when only the intercept varies, are of one `kind` and share M.
    """

    def __init__(self, summary: GroupSummary, seen: np.ndarray, centre: np.ndarray) -> None:
        def centred(matrix: np.ndarray) -> np.ndarray:
            population = matrix[:, :-1] @ seen
            return np.column_stack([population, matrix[:, -1] - population @ centre])

        self.width = summary.triangles.shape[1]
        flat = np.ascontiguousarray(summary.triangles).reshape(len(summary.triangles), -1)
        keys = flat.view(f"V{flat.itemsize * flat.shape[1]}")[:, 0]
        _, examples, self.kind, self.members = np.unique(keys, True, True, True)
        self.triangles = summary.triangles[examples]
        between, within, cross = centred(summary.between), centred(summary.within), centred(summary.cross)
        self.between: Any = between
        if len(cross):
            linked = sparse.hstack([summary.links, between], format="csr")
            self.between = linked if linked.nnz < _SPARSE_SHARE * math.prod(linked.shape) else linked.toarray()
        self.within = np.block([[summary.crossed, cross], [cross.T, within.T @ within]])

    @property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares over the rows, by which to judge what is rounding error."""
        return self.within.diagonal() + (self.between**2).sum(axis=0)

    def loadings(self, roots: np.ndarray, triangles: np.ndarray) -> np.ndarray:
        """R L, as width x width x roots x triangles."""
        return roots.transpose(2, 0, 1)[None] @ np.ascontiguousarray(triangles.transpose(1, 2, 0))[:, None]

    def whitener(self, roots: np.ndarray) -> np.ndarray:
        """W with W' W = M^-1, as width x width x roots x kinds."""
        return small.whitener(self.loadings(roots, self.triangles))

    def products(self, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each root over sigma: the products of the columns, and the sum of ln |M| over the groups."""
        whitener, size = self.whitener(roots), len(self.within)
        log_determinant = -2 * np.log(np.einsum("aa...->a...", whitener).prod(axis=0)) @ self.members
        if self._table is None:
            total = np.array([self._summed(whitener[:, :, node]) for node in range(len(roots))])
        else:
            pairs = zip(*np.triu_indices(self.width), self._table, strict=True)
            parts = ((np.einsum("a...,a...->...", whitener[b:, a], whitener[b:, b]), table) for a, b, table in pairs)
            is_many = small.is_many(len(roots), size)
            terms = ((table.T @ each.T).T if is_many else np.ascontiguousarray(each @ table) for each, table in parts)
            total = next(terms)
            for term in terms:
                total += term
        total = total.reshape(len(roots), size, size)
        total += self.within
        return total, log_determinant

    @cached_property
    def _table(self) -> list[Any] | None:
        """For each entry of M^-1, what it multiplies in each kind: all the groups then cost one matrix product."""
        values, is_sparse = self.width * len(self.triangles) * len(self.within) ** 2, sparse.issparse(self.between)
        if is_sparse:
            values = min(values, np.sum(np.diff(self.between.indptr) ** 2.0))
        if self.width * values > _TABLE_VALUES:
            return None
        rows = [self.between[at :: self.width] for at in range(self.width)]
        sums = self._sparse_sums if is_sparse else self._dense_sums
        return [sums(rows[a], rows[b], a != b) for a, b in zip(*np.triu_indices(self.width), strict=True)]

    def _dense_sums(self, first: np.ndarray, second: np.ndarray, both_ways: bool) -> np.ndarray:
        """Kinds x entries of first' second, over each kind's groups."""
        sums = np.empty((len(self.members), *self.within.shape))
        for kinds, groups in by_size(self.kind, self.members):
            sums[kinds] = first[groups].mT @ second[groups]
        return (sums + sums.mT if both_ways else sums).reshape(len(sums), -1)

    def _sparse_sums(self, first: Any, second: Any, both_ways: bool) -> Any:
        size, kinds = len(self.within), len(self.members)
        columns = first.indices + size * np.repeat(self.kind, np.diff(first.indptr))
        by_kind = sparse.csr_array((first.data, columns, first.indptr), shape=(len(self.kind), kinds * size))
        sums = (by_kind.T @ second).tocoo()
        kind, row = np.divmod(sums.row.astype(np.int64), size)
        table = sparse.csr_array((sums.data, (kind, row * size + sums.col)), shape=(kinds, size**2))
        if both_ways:
            table = table + sparse.csr_array((sums.data, (kind, sums.col * size + row)), shape=table.shape)
        return table.toarray() if kinds * size**2 <= 8 * table.nnz else table

    def _summed(self, whitener: np.ndarray) -> np.ndarray:
        groups = np.arange(len(self.kind) + 1)
        whitened = (
            sparse.bsr_array((whitener.transpose(2, 0, 1)[self.kind], groups[:-1], groups)).tocsr() @ self.between
        )
        total = whitened.T @ whitened
        return total.toarray() if sparse.issparse(total) else total


def by_size(codes: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The groups of each size, and groups x that size of their members' positions, so that they can be stacked."""
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        groups = np.flatnonzero(sizes == size)
        yield groups, order[starts[groups, None] + np.arange(size)]
