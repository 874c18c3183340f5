"""Batches of mixture parameters for the standardised columns, and what they make of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models.priors import LOG_2PI
from ..sampling.threads import one_thread

_BLOCK_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Tally:
    """Each component's share of the rows: their count, and their sum and scatter about the component's mean."""

    count: np.ndarray
    total: np.ndarray
    scatter: np.ndarray
    log_likelihood: np.ndarray


@dataclass(frozen=True, eq=False)
class Components:
    """Arrays are batch x components (x columns x columns). The precision is root @ root', with a lower root.

    Rows are passed as `points`, which is columns x rows.
    """

    log_weight: np.ndarray
    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Components"]) -> "Components":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(part.arrays for part in parts), strict=True)))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.log_weight, self.mean, self.root

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, picks: Any) -> "Components":
        return Components(*(array[picks] for array in self.arrays))

    def permuted(self, order: np.ndarray) -> "Components":
        """With component `order[..., j]` in place j."""
        return self[np.arange(len(self))[:, None], order]

    @property
    def precision(self) -> np.ndarray:
        return self.root @ self.root.mT

    @property
    def covariance(self) -> np.ndarray:
        inverse = np.linalg.inv(self.root)
        return inverse.mT @ inverse

    @property
    def log_diagonal(self) -> np.ndarray:
        return np.log(np.diagonal(self.root, axis1=-2, axis2=-1))

    @property
    def log_height(self) -> np.ndarray:
        """ln of each weighted density at its own mean."""
        return self.log_weight + self.log_diagonal.sum(axis=-1) - 0.5 * self.mean.shape[-1] * LOG_2PI

    def marginal(self, columns: np.ndarray) -> "Components":
        """The mixture of the columns under a mask."""
        if columns.all():
            return self
        covariance = self.covariance[..., columns, :][..., columns]
        return Components(self.log_weight, self.mean[..., columns], root_of_inverse(covariance))

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """Batch x components x rows of ln pi_k N(x | mu_k, Sigma_k)."""
        white = self._affine @ np.vstack([points, np.ones(points.shape[1])])
        white = white.reshape(*self.mean.shape, -1)
        terms = np.einsum("bkdn,bkdn->bkn", white, white)
        terms *= -0.5
        terms += self.log_height[..., None]
        return terms

    @one_thread()
    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Batch x rows."""
        found = np.empty((len(self), points.shape[1]))
        for batch, rows in self._tiles(points):
            found[batch, rows] = _normalise(self[batch].log_terms(points[:, rows]), divide=False)
        return found

    @one_thread()
    def log_mean_terms(self, points: np.ndarray) -> np.ndarray:
        """Components x rows of `log_terms`, averaged over the batch as densities."""
        found = np.empty((self.mean.shape[1], points.shape[1]))
        step = max(64, 4 * _BLOCK_VALUES // self.mean.size)
        for start in range(0, points.shape[1], step):
            terms = self.log_terms(points[:, start : start + step])
            found[:, start : start + step] = _normalise(terms.swapaxes(0, 1), divide=False)
        return found - np.log(len(self))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self))
        for batch, rows in self._tiles(points):
            found[batch] += _normalise(self[batch].log_terms(points[:, rows]), divide=False).sum(axis=-1)
        return found

    def tally(self, points: np.ndarray, rng: np.random.Generator | None = None) -> Tally:
        """Share out the rows by their responsibilities (the E step), or with `rng` draw a component for each."""
        count, total, scatter = (np.zeros(array.shape) for array in self.arrays)
        found = Tally(count, total, scatter, np.zeros(len(self)))
        for batch, rows in self._tiles(points):
            part = self[batch]
            shares = part.log_terms(points[:, rows])
            found.log_likelihood[batch] += _normalise(shares).sum(axis=-1)
            if rng is not None:
                _pick(shares, rng)
            gaps = points[:, rows] - part.mean[..., None]
            found.count[batch] += shares.sum(axis=-1)
            found.total[batch] += (gaps @ shares[..., None])[..., 0]
            found.scatter[batch] += (gaps * shares[:, :, None]) @ gaps.mT
        return found

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Batch x count x columns of new points."""
        ends = np.exp(self.log_weight).cumsum(axis=-1)
        picks = (rng.random((len(self), count, 1)) > ends[:, None, :-1]).sum(axis=-1)
        noise = rng.standard_normal((len(self), count, self.mean.shape[-1]))
        found = np.empty(noise.shape)
        for k, inverse in enumerate(np.linalg.inv(self.root).swapaxes(0, 1)):
            np.copyto(found, self.mean[:, None, k] + noise @ inverse, where=(picks == k)[..., None])
        return found

    @property
    def _affine(self) -> np.ndarray:
        """The matrix that takes [x, 1] to every component's whitened distance from x."""
        upper = self.root.mT
        return np.concatenate([upper, -upper @ self.mean[..., None]], axis=-1).reshape(self.mean.size, -1)

    def _tiles(self, points: np.ndarray) -> Iterator[tuple[slice, slice]]:
        """Pieces of batch x rows whose work stays in the processor's cache."""
        width, count = self.mean.shape[1] * len(points), points.shape[1]
        rows = max(1, min(count, max(256, _BLOCK_VALUES // width)))
        batch = max(1, _BLOCK_VALUES // (width * rows))
        for first in range(0, len(self), batch):
            for start in range(0, count, rows):
                yield slice(first, first + batch), slice(start, start + rows)


def root_of(matrix: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a matrix that rounding may have left not quite positive definite."""
    return np.linalg.cholesky(matrix * (1 + 1e-14 * matrix.shape[-1] * np.eye(matrix.shape[-1])))


def root_of_inverse(matrix: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the inverse, from that of the matrix in reverse order. Inverting first loses too much."""
    return np.tril(np.linalg.inv(root_of(matrix[..., ::-1, ::-1]))[..., ::-1, ::-1].mT)


def _normalise(terms: np.ndarray, divide: bool = True) -> np.ndarray:
    """Turn log terms into responsibilities in place, and give the log of their sum over components."""
    top = terms.max(axis=1)
    terms -= top[:, None]
    # Underflow makes exp many times slower, and such terms count for nothing.
    np.exp(np.maximum(terms, -300.0, out=terms), out=terms)
    total = terms.sum(axis=1)
    if divide:
        terms /= total[:, None]
    return top + np.log(total)


def _pick(shares: np.ndarray, rng: np.random.Generator) -> None:
    """Turn responsibilities into the indicators of one random choice, in place."""
    left = rng.random(shares[:, 0].shape)
    waiting = np.ones(left.shape, dtype=bool)
    for k in range(shares.shape[1] - 1):
        left -= shares[:, k]
        still = left >= 0
        shares[:, k] = waiting ^ still
        waiting = still
    shares[:, -1] = waiting
