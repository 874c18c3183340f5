"""The sums of squares and products that are left once the main grouping's effects are integrated out.

A group's between rows S have covariance sigma² M, with M = I + R L L' R' for the root L over sigma, so they add
S' M^-1 S to the within products. Every term is positive, so nothing cancels.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from . import small
from .summary import GroupSummary

_TABLE_VALUES = 2**25


class Blocks:
    """A summary's columns as [other groupings | population | t - population @ centre].

    Groups with the same R, such as those of one size when only the intercept varies, are of one `kind` and share M.
    """

    def __init__(self, summary: GroupSummary, centre: np.ndarray) -> None:
        def centred(matrix: np.ndarray) -> np.ndarray:
            return np.column_stack([matrix[:, :-1], matrix[:, -1] - matrix[:, :-1] @ centre])

        self.width = summary.triangles.shape[1]
        flat = np.ascontiguousarray(summary.triangles).reshape(len(summary.triangles), -1)
        keys = flat.view(f"V{flat.itemsize * flat.shape[1]}")[:, 0]
        _, examples, self.kind, self.members = np.unique(keys, True, True, True)
        self.triangles = summary.triangles[examples]
        between, within, cross = centred(summary.between), centred(summary.within), centred(summary.cross)
        self.between: Any = sparse.hstack([summary.links, between], format="csr") if len(cross) else between
        self.within = np.block([[summary.crossed, cross], [cross.T, within.T @ within]])

    def loadings(self, roots: np.ndarray, triangles: np.ndarray) -> np.ndarray:
        """R L, as width x width x roots x triangles."""
        return roots.transpose(2, 0, 1)[None] @ np.ascontiguousarray(triangles.transpose(1, 2, 0))[:, None]

    def products(self, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each root over sigma: the products of the columns, and the sum of ln |M| over the groups."""
        whitener, size = small.whitener(self.loadings(roots, self.triangles)), len(self.within)
        log_determinant = -2 * np.log(np.einsum("aa...->a...", whitener).prod(axis=0)) @ self.members
        if self._table is None:
            total = np.array([self._summed(whitener[:, :, node]) for node in range(len(roots))])
        else:
            pairs = zip(*np.triu_indices(self.width), self._table, strict=True)
            terms = (np.einsum("a...,a...->...", whitener[b:, a], whitener[b:, b]) @ table for a, b, table in pairs)
            total = next(terms)
            for term in terms:
                total += term
        total = total.reshape(len(roots), size, size)
        total += self.within
        return total, log_determinant

    @cached_property
    def _table(self) -> list[Any] | None:
        """For each entry of M^-1, what it multiplies in each kind: all the groups then cost one matrix product."""
        size, kinds, between = len(self.within), len(self.triangles), sparse.csr_array(self.between)
        filled = np.diff(between.indptr).astype(float)
        if self.width * min(self.width * kinds * size**2, filled @ filled) > _TABLE_VALUES:
            return None
        rows, tables = [between[at :: self.width] for at in range(self.width)], []
        for a, b in zip(*np.triu_indices(self.width), strict=True):
            columns = rows[a].indices + size * np.repeat(self.kind, np.diff(rows[a].indptr))
            by_kind = sparse.csr_array((rows[a].data, columns, rows[a].indptr), shape=(len(self.kind), kinds * size))
            sums = (by_kind.T @ rows[b]).tocoo()
            kind, row = np.divmod(sums.row.astype(np.int64), size)
            table = sparse.csr_array((sums.data, (kind, row * size + sums.col)), shape=(kinds, size**2))
            if a != b:
                table = table + sparse.csr_array((sums.data, (kind, sums.col * size + row)), shape=table.shape)
            tables.append(table.toarray() if kinds * size**2 <= max(8 * table.nnz, 2**12) else table)
        return tables

    def _summed(self, whitener: np.ndarray) -> np.ndarray:
        groups = np.arange(len(self.kind) + 1)
        whitened = (
            sparse.bsr_array((whitener.transpose(2, 0, 1)[self.kind], groups[:-1], groups)).tocsr() @ self.between
        )
        total = whitened.T @ whitened
        return total.toarray() if sparse.issparse(total) else total
