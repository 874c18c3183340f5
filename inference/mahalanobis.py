"""Squared distances of many rows from many Gaussians, which is where every Gaussian density spends its time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache

import numpy as np

# Multiplying out |W (x - m)|² loses as many times the rounding error as its terms are large. Past this it is not done.
MOST_CANCELLED = 1e5
FARTHEST = 1e100  # In standard deviations. Past it a square would overflow, and no probability can change any more.
_WIDE = 100  # Past this many columns, one Gaussian at a time is work enough, and their pairs outgrow the cache.
_TILE_VALUES, _LEAST_ROWS = 2**16, 256


class Distances(ABC):
    """offset + scale |W (x - m)|², as batch x classes x rows, at an x of columns x rows."""

    shape: tuple[int, ...]  # Batch x classes.
    depth = 1  # The values worked out for each one that is kept.

    def lift(self, x: np.ndarray) -> np.ndarray:
        """What the whole batch needs of some rows."""
        return x

    @abstractmethod
    def at(self, lifted: np.ndarray, batch: slice) -> np.ndarray: ...

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.at(self.lift(x), slice(None))

    def tiles(self, x: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray, np.ndarray]]:
        """Pieces that stay in the processor's cache: their part of the batch, their rows, those lifted, and values."""
        count, each = self.shape[0], self.shape[1] * self.depth
        width = max(1, min(x.shape[1], max(_LEAST_ROWS, _TILE_VALUES // max(count * each, len(x) ** 2))))
        step = max(1, _TILE_VALUES // (each * width))
        for start in range(0, x.shape[1], width):
            rows = slice(start, start + width)
            lifted = self.lift(x[:, rows])
            for first in range(0, count, step):
                batch = slice(first, first + step)
                yield batch, rows, lifted, self.at(lifted, batch)


def distances_from(
    means: np.ndarray,
    whitening: np.ndarray,
    scale: float = 1.0,
    offsets: np.ndarray | float = 0.0,
    *,
    magnified: float = 1.0,
    is_relative: bool = False,
) -> Distances:
    """By the quickest formula that is accurate for these Gaussians.

    Args:
        means: Batch x classes x columns.
        whitening: Lower or upper triangles, as batch x groups x blocks x size x size: the layout of a `Scatter`'s sums.
        scale: For all the Gaussians.
        offsets: For each.
        magnified: How many times over an error in a distance will count in a log density.
        is_relative: Whether a term that all the classes have in common may be left out.
    """
    (count, classes, _), (_, groups, blocks, size, _) = means.shape, whitening.shape
    means = means.reshape(count, classes, blocks, size)
    centres, most = whitening @ means[..., None], MOST_CANCELLED / magnified
    is_shared = groups < classes or count * classes == 1
    if is_shared and blocks == 1 and (centres**2).sum(axis=-2).max(initial=0) < most:
        return _Shared(whitening[:, 0, 0], centres[:, :, 0, :, 0], scale, offsets, is_relative)
    if size > _WIDE:
        return _Wide(means[:, :, 0], whitening[:, :, 0], scale, offsets)
    maps = np.empty((count, classes, blocks, size, size + 1))
    maps[..., :-1], maps[..., -1:] = whitening, -centres
    if blocks and size <= 4 * count * classes:
        forms = maps.mT.copy() @ maps  # The copy spares NumPy's symmetric product, which is slow on small matrices.
        squares = forms.diagonal(0, -2, -1)[..., :-1] * (means**2 + whitening.diagonal(0, -2, -1) ** -2)
        if squares.sum(axis=-1).max() < most:
            return Expanded(forms, scale, offsets)
    return _Whitened(maps, scale, offsets)


class _Whitened(Distances):
    """Each Gaussian maps [x, 1] to a whitened residual of its own, so nothing cancels."""

    def __init__(self, maps: np.ndarray, scale: float, offsets: np.ndarray | float) -> None:
        self.shape, (self.blocks, self.size) = maps.shape[:2], maps.shape[2:4]
        self.maps, self.scale, self.offsets = np.moveaxis(maps, 2, 0), scale, np.broadcast_to(offsets, self.shape)
        self.depth = max(self.blocks * self.size, 1)

    def lift(self, x: np.ndarray) -> np.ndarray:
        return _with_ones(x, self.blocks, self.size)

    def at(self, lifted: np.ndarray, batch: slice) -> np.ndarray:
        offsets, rows = self.offsets[batch], lifted.shape[-1]
        maps = self.maps[:, batch].reshape(self.blocks, offsets.size, self.size, self.size + 1)
        found, step = np.empty((offsets.size, rows)), max(1, 8 * _TILE_VALUES // (self.depth * max(rows, 1)))
        for first in range(0, len(found), step):
            part = found[first : first + step]
            white = maps[:, first : first + step].reshape(self.blocks, len(part) * self.size, self.size + 1) @ lifted
            white = white.reshape(self.blocks, len(part), self.size, rows)
            np.einsum("bkdn,bkdn->kn", white, white, out=part)
        found *= self.scale
        found += offsets.reshape(-1, 1)
        return found.reshape(*offsets.shape, rows)


class _Wide(Distances):
    """One Gaussian at a time, with no work on the empty half of its triangle."""

    def __init__(self, means: np.ndarray, whitening: np.ndarray, scale: float, offsets: np.ndarray | float) -> None:
        self.shape, self.means, self.scale, self.is_lower = means.shape[:2], means, scale, _is_lower(whitening)
        self.whitening = np.broadcast_to(whitening, (*self.shape, *whitening.shape[2:]))
        self.offsets = np.broadcast_to(offsets, self.shape)

    def at(self, lifted: np.ndarray, batch: slice) -> np.ndarray:
        from scipy.linalg.blas import dtrmm

        means, whitening = self.means[batch], self.whitening[batch]
        found = np.empty((*means.shape[:2], lifted.shape[1]))
        for each in np.ndindex(means.shape[:2]):
            gaps = (lifted - means[each][:, None]).T  # Transposed, since BLAS reads by columns.
            white = dtrmm(1.0, whitening[each].T, gaps, side=1, lower=not self.is_lower, overwrite_b=True)
            found[each] = np.einsum("nd,nd->n", white, white)
        return self.scale * found + self.offsets[batch, :, None]


class _Shared(Distances):
    """Under one covariance, the classes differ only by terms that are linear in x."""

    wide: _Wide | None = None

    def __init__(
        self, whitening: np.ndarray, centres: np.ndarray, scale: float, offsets: np.ndarray | float, is_relative: bool
    ) -> None:
        self.shape, self.whitening, self.scale = centres.shape[:2], None if is_relative else whitening, scale
        self.slopes, self.constants = -2 * scale * centres @ whitening, offsets + scale * (centres**2).sum(axis=-1)
        if not is_relative and whitening.shape[-1] > _WIDE:
            self.wide = _Wide(np.zeros(centres[:, :1].shape), whitening[:, None], scale, 0.0)

    def at(self, lifted: np.ndarray, batch: slice) -> np.ndarray:
        found = _applied(self.slopes[batch], lifted)
        found += self.constants[batch, :, None]
        if self.wide is not None:
            found += self.wide.at(lifted, batch)
        elif self.whitening is not None:
            white = _applied(self.whitening[batch], lifted)
            found += self.scale * np.einsum("bdn,bdn->bn", white, white)[:, None]
        return found


class Expanded(Distances):
    """A distance is linear in the products of pairs from [x, 1], so one matrix product serves every Gaussian."""

    def __init__(self, forms: np.ndarray, scale: float, offsets: np.ndarray | float) -> None:
        self.shape, self.blocks, self.size = forms.shape[:2], forms.shape[2], forms.shape[3] - 1
        cells, times, self._positions = _pairs(self.size + 1)
        self.weights = (forms.reshape(-1, (self.size + 1) ** 2).take(cells, axis=1) * (scale * times)).reshape(
            *self.shape, -1
        )
        self.weights[..., -1] += offsets

    def lift(self, x: np.ndarray) -> np.ndarray:
        extended, end = _with_ones(x, self.blocks, self.size), 0
        products = np.empty((self.blocks, self.weights.shape[-1] // self.blocks, x.shape[1]))
        for at in range(self.size + 1):
            start, end = end, end + self.size + 1 - at
            np.multiply(extended[:, at, None], extended[:, at:], out=products[:, start:end])
        return products.reshape(self.weights.shape[-1], x.shape[1])

    def at(self, lifted: np.ndarray, batch: slice) -> np.ndarray:
        return _applied(self.weights[batch], lifted)

    def moments(self, shares: np.ndarray, lifted: np.ndarray) -> np.ndarray:
        """For one block: the sums of [x, 1] [x, 1]' over the rows, weighted by batch x classes x rows of shares."""
        return _applied(shares, lifted.T).take(self._positions, axis=-1)


def _applied(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A stack of matrices times one, as a single product."""
    return (matrices.reshape(-1, len(right)) @ right).reshape(*matrices.shape[:2], right.shape[1])


def _is_lower(triangles: np.ndarray) -> bool:
    return not np.triu(triangles.any(axis=(0, 1)), 1).any()


def _with_ones(x: np.ndarray, blocks: int, size: int) -> np.ndarray:
    extended = np.empty((blocks, size + 1, x.shape[1]))
    extended[:, :-1], extended[:, -1] = x.reshape(blocks, size, x.shape[1]), 1.0
    return extended


@cache
def _pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of a symmetric matrix: the upper triangle's flat cells, how often each occurs, and each cell's place in them."""
    first, second = np.triu_indices(size)
    positions = np.empty((size, size), dtype=int)
    positions[first, second] = positions[second, first] = np.arange(len(first))
    return first * size + second, 2.0 - (first == second), positions
