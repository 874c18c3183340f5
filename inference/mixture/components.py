"""Batches of mixture parameters for the standardised columns, and what they make of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...models.families import LOG_2PI
from ...models.normal_wishart import lower_inverse
from ..mahalanobis import Distances, Expanded, distances_from
from ..sampling.threads import one_thread
from ..softmax import exponentiate, log_total, picked


@dataclass(frozen=True, eq=False)
class Tally:
    """Each component's share of the rows: their count, and their sum and scatter about the component's mean.

    The log likelihood comes with the E step only.
    """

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
        return cls(
            *(np.concatenate(arrays) for arrays in zip(*((p.log_weight, p.mean, p.root) for p in parts), strict=True))
        )

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, picks: Any) -> "Components":
        return Components(self.log_weight[picks], self.mean[picks], self.root[picks])

    def replaced(self, picks: np.ndarray, others: "Components") -> "Components":
        """With some of the batch taken from `others`."""
        positions = np.arange(len(self))
        positions[picks] = len(self) + np.arange(len(others))
        return Components.joined([self, others])[positions]

    def permuted(self, order: np.ndarray) -> "Components":
        """With component `order[..., j]` in place j."""
        return self[np.arange(len(self))[:, None], order]

    @property
    def precision(self) -> np.ndarray:
        return self.root @ self.root.mT

    @property
    def covariance(self) -> np.ndarray:
        inverse = lower_inverse(self.root)
        return inverse.mT @ inverse

    @property
    def log_diagonal(self) -> np.ndarray:
        return np.log(self.root.diagonal(0, -2, -1))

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

    @cached_property
    def terms(self) -> Distances:
        """ln pi_k N(x | mu_k, Sigma_k)."""
        return distances_from(self.mean, self.root.mT[:, :, None], -0.5, self.log_height)

    @one_thread()
    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Batch x rows."""
        found = np.empty((len(self), points.shape[1]))
        for batch, rows, _, terms in self.terms.tiles(points):
            found[batch, rows] = log_total(terms)
        return found

    @one_thread()
    def log_mean_terms(self, points: np.ndarray) -> np.ndarray:
        """Components x rows of `terms`, averaged over the batch as densities."""
        found = np.empty((self.mean.shape[1], points.shape[1]))
        for batch, rows, _, terms in self.terms.tiles(points):
            total = log_total(terms.swapaxes(0, 1))
            found[:, rows] = np.logaddexp(found[:, rows], total) if batch.start else total
        return found - np.log(len(self))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self))
        for batch, _, _, terms in self.terms.tiles(points):
            found[batch] += log_total(terms).sum(axis=-1)
        return found

    def tally(self, points: np.ndarray, rng: np.random.Generator | None = None) -> Tally:
        """Share out the rows by their responsibilities (the E step), or with `rng` draw a component for each."""
        terms, (count, width) = self.terms, self.mean.shape[1:]
        moments, log_likelihood = np.zeros((len(self), count, width + 1, width + 1)), np.zeros(len(self))
        shift = moments + np.eye(width + 1)  # From [x, 1] to [x - mean, 1].
        shift[..., :-1, -1] = -self.mean
        for batch, rows, lifted, shares in terms.tiles(points):
            top = exponentiate(shares)
            if rng is None:
                totals = shares.sum(axis=1)
                shares /= totals[:, None]
                log_likelihood[batch] += (top + np.log(totals)).sum(axis=-1)
            else:
                shares[:] = picked(shares, rng)[:, None] == np.arange(count, dtype=np.int16)[:, None]
            if isinstance(terms, Expanded):
                moments[batch] += terms.moments(shares, lifted)
            else:
                gaps = shift[batch] @ np.vstack([points[:, rows], np.ones(shares.shape[-1])])
                moments[batch] += (gaps * shares[:, :, None]) @ gaps.mT
        if isinstance(terms, Expanded):
            # With the most that rounding can take off the squares put back, the scatter stays positive.
            moments.reshape(-1, (width + 1) ** 2)[:, : -1 : width + 2] *= 1 + 1e-13
            moments = shift @ moments @ shift.mT
        return Tally(moments[..., -1, -1], moments[..., :-1, -1], moments[..., :-1, :-1], log_likelihood)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Batch x count x columns of new points."""
        picks = picked(np.broadcast_to(np.exp(self.log_weight)[..., None], (*self.log_weight.shape, count)), rng)
        noise = rng.standard_normal((len(self), count, self.mean.shape[-1]))
        found = np.empty(noise.shape)
        for k, inverse in enumerate(lower_inverse(self.root).swapaxes(0, 1)):
            np.copyto(found, self.mean[:, None, k] + noise @ inverse, where=(picks == k)[..., None])
        return found


def root_of(matrix: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a matrix that rounding may have left not quite positive definite."""
    return np.linalg.cholesky(matrix * (1 + 1e-14 * matrix.shape[-1] * np.eye(matrix.shape[-1])))


def root_of_inverse(matrix: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the inverse, from that of the matrix in reverse order. Inverting first loses too much."""
    return np.linalg.inv(root_of(matrix[..., ::-1, ::-1])[..., ::-1, ::-1]).mT
