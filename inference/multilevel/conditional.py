"""The Gaussian posterior of all the weights, given the variances."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...models.groups import is_known, is_new
from . import small
from .marginal import Marginal, Variances
from .summary import Layout


class Conditional:
    """For a batch of nodes. Given the dense weights too, the main groups are independent of one another."""

    def __init__(self, marginal: Marginal, variances: Variances) -> None:
        self.marginal, self.variances = marginal, variances

    def factor(self) -> np.ndarray:
        return self.marginal.factor(self.variances, self.marginal.products(self.variances)[0])

    def standard(self, normals: np.ndarray | float = 0.0) -> np.ndarray:
        """The dense weights' xi, nodes x dense: the mean, or a draw if given standard normals."""
        return _solved(self.factor(), normals)

    def log_volume(self) -> np.ndarray:
        """ln of the density of a draw of theta and all the offsets, over that of the normals that made it."""
        products, log_determinant = self.marginal.products(self.variances)
        pivots = np.einsum("bii->bi", self.marginal.factor(self.variances, products))[:, :-1]
        sds = np.hstack([self.variances.sds, self.variances.unseen])
        return np.log(pivots).sum(axis=1) - np.log(sds).sum(axis=1) + log_determinant / 2

    def offsets(self, bordered: np.ndarray, normals: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Of the main groups, or of some, given the dense weights. They and `normals` are width x nodes x groups."""
        blocks = self.marginal.blocks
        between = blocks.between if groups is None else blocks.between[_rows_of(groups, blocks.width)]
        whitener, gain = self._local(blocks.kind if groups is None else blocks.kind[groups])
        residuals = (-bordered @ between.T).reshape(len(bordered), -1, blocks.width).transpose(2, 0, 1)
        normals += small.applied(gain, residuals)
        return small.applied(small.transposed(whitener), normals)

    def curve(self, layout: Layout, any_group: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance, nodes x rows, of y(x) less the level.

        A row without a group has the population's curve, or with `any_group` that of a new group.
        """
        mean, dense, own = self.loadings(layout)
        variance = np.einsum("bdn,bdn->bn", dense, dense) + np.einsum("a...,a...->...", own, own)
        if self.marginal.unseen.size:
            variance += self.variances.unseen**2 @ (self.marginal.unseen.T @ layout.basis.T) ** 2
        for k, (count, root) in enumerate(zip(self.marginal.counts, self.variances.roots, strict=True)):
            if (fresh := is_new(layout.codes[k], count, any_group)).any():
                variance[:, fresh] += ((layout.varying[k][fresh] @ root) ** 2).sum(axis=2)
        return mean, variance

    def loadings(self, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The curve's mean at some rows, and its loadings on independent standard normals: nodes x dense x rows on
        those that all rows share, and width x nodes x rows on those of each row's main group."""
        marginal, main, blocks = self.marginal, self.marginal.main, self.marginal.blocks
        basis, known = layout.basis @ marginal.seen, is_known(layout.codes[main], marginal.counts[main])
        groups, dense = layout.codes[main] * known, np.column_stack([basis, np.zeros(len(layout))])
        whitener, gain = self._local(blocks.kind[groups])
        own = small.applied(whitener, self.variances.roots[main].transpose(2, 0, 1) @ (layout.varying[main].T * known))
        # A main group's effect answers to what the dense weights leave of its between rows.
        pull = small.applied(small.transposed(gain), own)
        if sparse.issparse(blocks.between):
            present, position = np.unique(groups, return_inverse=True)
            onto, shape = self._projection.reshape(-1, marginal.size + 1).T, (-1, *self._projection.shape[:2])
            rows = (sparse.hstack([layout.indicators(marginal.counts, main), dense], "csr") @ onto).reshape(shape)
            for term, each in enumerate(pull):
                between = (blocks.between[present * blocks.width + term] @ onto).reshape(shape)
                rows -= each.T[:, :, None] * between[position]
            projected = rows.transpose(1, 2, 0)
        else:
            if marginal.others:
                dense = np.hstack([layout.indicators(marginal.counts, main).toarray(), dense])
            between = blocks.between.reshape(-1, blocks.width, marginal.size + 1)[groups].transpose(1, 2, 0).copy()
            projected = self._projection @ (np.ascontiguousarray(dense.T) - np.einsum("abn,adn->bdn", pull, between))
        return basis @ marginal.centre + projected[:, -1], projected[:, :-1], own

    @cached_property
    def _projection(self) -> np.ndarray:
        """Takes a row to its loadings on independent standard normals, and last to its mean."""
        factor, marginal = self.factor(), self.marginal
        # Laid out so that all the nodes together are one matrix, which a sparse row multiplies with no copy.
        columns = np.zeros((marginal.size + 1, *factor.shape[:2]))
        spread = marginal.weights(self.variances, small.inverse(factor[:, :-1, :-1]).mT)
        columns[:-1, :, :-1] = spread.swapaxes(0, 1)
        columns[:, :, -1] = marginal.bordered(self.variances, _solved(factor, 0.0)).T
        projection = columns.transpose(1, 2, 0)
        return projection if sparse.issparse(marginal.blocks.between) else projection.copy()

    def _local(self, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For groups of these kinds, W and G such that offset = W' (G residuals + standard normals)."""
        blocks, sigma = self.marginal.blocks, self.variances.sigma
        is_repeated = len(kinds) > len(blocks.triangles)
        roots = self.marginal.relative_roots(self.variances)
        loadings = small.transposed(
            blocks.loadings(roots, blocks.triangles if is_repeated else blocks.triangles[kinds])
        )
        whitener = small.whitener(loadings)
        gain = small.product(whitener, loadings) / sigma[:, None]
        return (whitener.take(kinds, axis=-1), gain.take(kinds, axis=-1)) if is_repeated else (whitener, gain)


def _solved(factor: np.ndarray, normals: np.ndarray | float) -> np.ndarray:
    return small.back_solved(factor[:, :-1, :-1], (factor[:, -1, :-1] + normals)[:, :, None])[:, :, 0]


def _rows_of(groups: np.ndarray, width: int) -> np.ndarray:
    return (groups[:, None] * width + np.arange(width)).ravel()
