"""The Gaussian posterior of all the weights, given the variances."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...models.groups import NO_GROUP
from ...models.priors import normal_log_density
from . import small
from .marginal import Marginal, Variances
from .summary import Layout


class Conditional:
    """For a batch of nodes. Given the dense weights too, the main groups are independent of one another."""

    def __init__(self, marginal: Marginal, variances: Variances) -> None:
        self.marginal, self.variances = marginal, variances

    @cached_property
    def _factor(self) -> np.ndarray:
        return self.marginal.factor(self.variances, self.marginal.products(self.variances)[0])

    def standard(self, normals: np.ndarray | float = 0.0) -> np.ndarray:
        """The dense weights' xi, nodes x dense: the mean, or a draw if given standard normals."""
        return small.back_solved(self._factor[:, :-1, :-1], (self._factor[:, -1, :-1] + normals)[:, :, None])[:, :, 0]

    def log_density(self, normals: np.ndarray) -> np.ndarray:
        """Of the draw that `standard` makes, as a density of the offsets and theta."""
        volume = np.log(np.einsum("bii->bi", self._factor)[:, :-1]).sum(axis=1) - np.log(self.variances.sds).sum(axis=1)
        return normal_log_density(normals, 0.0, 1.0).sum(axis=1) + volume

    def bordered(self, standard: np.ndarray) -> np.ndarray:
        """The dense weights less their centre, then -1: what turns a row of the summary into minus its residual."""
        weights = self.marginal.weights(self.variances, standard[:, :, None])[:, :, 0]
        weights[:, self.marginal.others :] += self.variances.shift
        return np.column_stack([weights, np.full(len(weights), -1.0)])

    def offsets(
        self, bordered: np.ndarray, normals: np.ndarray, groups: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of the main groups, or of some, given the dense weights; and ln of the density of each draw
        over that of its `normals`. Both those and the offsets are nodes x groups x width."""
        blocks, width = self.marginal.blocks, self.marginal.blocks.width
        between = blocks.between if groups is None else blocks.between[_rows_of(groups, width)]
        whitener, gain = self._local(blocks.kind if groups is None else blocks.kind[groups])
        residuals = -(between @ bordered.T).reshape(-1, width, len(bordered)).transpose(1, 2, 0)
        offsets = small.applied(small.transposed(whitener), small.applied(gain, residuals) + normals.transpose(2, 0, 1))
        return offsets.transpose(1, 2, 0), -np.log(np.einsum("aa...->a...", whitener).prod(axis=0)).sum(axis=1)

    def curve(self, layout: Layout, any_group: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance, nodes x rows, of y(x) less the level.

        A row without a group has the population's curve, or with `any_group` that of a new group.
        """
        marginal, main, width = self.marginal, self.marginal.main, self.marginal.blocks.width
        dense = np.column_stack([layout.basis, np.zeros(len(layout))])
        if marginal.others:
            dense = np.hstack([layout.indicators(marginal.counts, main).toarray(), dense])
        variance = np.zeros((len(self.variances), len(layout)))
        for codes, varying, count, root in zip(
            layout.codes, layout.varying, marginal.counts, self.variances.roots, strict=True
        ):
            if (is_new := (codes >= count) | (any_group & (codes == NO_GROUP))).any():
                variance[:, is_new] += ((varying[is_new] @ root) ** 2).sum(axis=2)
        is_known = (layout.codes[main] >= 0) & (layout.codes[main] < marginal.counts[main])
        groups = layout.codes[main] * is_known
        whitener, gain = self._local(marginal.blocks.kind[groups])
        own = self.variances.roots[main].transpose(2, 0, 1) @ (layout.varying[main].T * is_known)
        own = small.applied(whitener, own)
        pull = small.applied(small.transposed(gain), own)
        # A main group's effect answers to what the dense weights leave of its between rows.
        between = marginal.blocks.between[_rows_of(groups, width)]
        between = (between.toarray() if sparse.issparse(between) else between).reshape(-1, width, marginal.size + 1)
        rows = np.ascontiguousarray(dense.T) - np.einsum("abn,adn->bdn", pull, between.transpose(1, 2, 0).copy())
        projected = self._projection @ rows
        variance += np.einsum("a...,a...->...", own, own) + np.einsum(
            "bdn,bdn->bn", projected[:, :-1], projected[:, :-1]
        )
        return layout.basis @ marginal.centre + projected[:, -1], variance

    @cached_property
    def _projection(self) -> np.ndarray:
        """Takes a row to its loadings on independent standard normals, and last to its mean."""
        size, lower = self.marginal.size, self._factor[:, :-1, :-1]
        spread = self.marginal.weights(
            self.variances, small.back_solved(lower, np.broadcast_to(np.eye(size), lower.shape))
        )
        projection = np.zeros(self._factor.shape)
        projection[:, :-1, :-1], projection[:, -1] = spread.mT, self.bordered(self.standard())
        return projection

    def _local(self, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For groups of these kinds, W and G such that offset = W' (G residuals + standard normals)."""
        blocks, sigma = self.marginal.blocks, self.variances.sigma
        is_repeated = len(kinds) > len(blocks.triangles)
        roots = self.variances.roots[self.marginal.main] / sigma[:, None, None]
        loadings = small.transposed(
            blocks.loadings(roots, blocks.triangles if is_repeated else blocks.triangles[kinds])
        )
        whitener = small.whitener(loadings)
        gain = small.product(whitener, loadings) / sigma[:, None]
        return (whitener.take(kinds, axis=-1), gain.take(kinds, axis=-1)) if is_repeated else (whitener, gain)


def _rows_of(groups: np.ndarray, width: int) -> np.ndarray:
    return (groups[:, None] * width + np.arange(width)).ravel()
