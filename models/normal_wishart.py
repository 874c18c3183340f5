"""The conjugate distribution of Gaussians' means and precisions, before and after data."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import multigammaln

from ..tables.scatter import Scatter, diagonals, outer, pooled
from .families import LOG_2PI

_SMALL = 24  # Up to this size, a call to LAPACK for each matrix costs more than its arithmetic.
_BLOCK_VALUES = 2**17


def log_wishart_normaliser(dof: Any, log_det: Any, size: int) -> Any:
    """Of Wishart(nu, inverse(Psi)), from nu and ln |Psi|."""
    return dof / 2 * (size * math.log(2) - log_det) + multigammaln(dof / 2, size)


def bartlett(dof: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """For each nu, the Cholesky factor of a draw from Wishart(nu, I)."""
    factor, below = np.zeros((*dof.shape, size * size)), _below_diagonal(size)
    factor[..., below] = rng.standard_normal((*dof.shape, len(below)))
    factor[..., :: size + 1] = np.sqrt(rng.chisquare(dof[..., None] - np.arange(size)))
    return factor.reshape(*dof.shape, size, size)


def lower_inverse(lower: np.ndarray) -> np.ndarray:
    """The inverses of a stack of lower triangles. Small ones go by halves, so that the work is in stacked products."""
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    if size > _SMALL:
        from scipy.linalg.lapack import dtrtri

        inverse = np.empty(lower.shape)
        for each in np.ndindex(lower.shape[:-2]):
            inverse[each] = dtrtri(lower[each].T)[0].T
        return inverse
    half, inverse = size // 2, np.zeros(lower.shape)
    first = inverse[..., :half, :half] = lower_inverse(lower[..., :half, :half])
    second = inverse[..., half:, half:] = lower_inverse(lower[..., half:, half:])
    inverse[..., half:, :half] = -(second @ lower[..., half:, :half] @ first)
    return inverse


@dataclass(frozen=True, eq=False)
class NormalWishart:
    """precision ~ Wishart(nu, inverse(Psi)), and mean | precision ~ Normal(m, inverse(kappa precision)).

    `means` (m) and `mean_rows` (kappa) are for each class. `scatter` (Psi) and `dof` (nu) are laid out as a `Scatter`'s
    sums. An infinite kappa is a known mean. An infinite nu is a known covariance, which `scatter` then holds.
    """

    means: np.ndarray
    mean_rows: np.ndarray
    scatter: np.ndarray
    dof: np.ndarray

    @property
    def size(self) -> int:
        """The number of columns in a block."""
        return self.scatter.shape[-1]

    @property
    def knows_mean(self) -> bool:
        return bool(np.isinf(self.mean_rows[0]))

    @property
    def knows_covariance(self) -> bool:
        return bool(np.isinf(self.dof[0]))

    @property
    def parameter_count(self) -> int:
        spreads = self.scatter.size // self.size * (self.size + 1) // 2
        return self.means.size * (not self.knows_mean) + spreads * (not self.knows_covariance)

    @cached_property
    def root(self) -> np.ndarray:
        """The Cholesky factor of Psi."""
        return np.sqrt(self.scatter) if self.size == 1 else np.linalg.cholesky(self.scatter)

    @cached_property
    def whitening(self) -> np.ndarray:
        return lower_inverse(self.root)

    @cached_property
    def log_det(self) -> np.ndarray:
        """ln |Psi|, as groups x blocks."""
        return 2 * np.log(np.diagonal(self.root, axis1=-2, axis2=-1)).sum(axis=-1)

    def flat(self) -> "NormalWishart":
        """The limit in which only what is known is left, so that `after` gives the maximum-likelihood sums."""
        belief = self if self.knows_mean else replace(self, mean_rows=np.zeros(len(self.means)))
        return belief if self.knows_covariance else replace(belief, scatter=0 * self.scatter, dof=0 * self.dof)

    def rescaled(self, units: np.ndarray) -> "NormalWishart":
        """The same distribution, with each column measured in a new unit."""
        return replace(self, means=self.means / units, scatter=self.scatter / outer(units[None], self.scatter[:1]))

    def after(self, data: Scatter) -> "NormalWishart":
        """The posterior."""
        moved = data.counts / (self.mean_rows + data.counts)
        means = self.means + moved[:, None] * (data.means - self.means)
        scatter = self.scatter if self.knows_covariance else self.scatter + self.surprise(data)
        return NormalWishart(
            means, self.mean_rows + data.counts, scatter, self.dof + pooled(data.counts, len(self.dof))
        )

    def surprise(self, data: Scatter) -> np.ndarray:
        """The rows' scatter, with the part of their means' distance from m that kappa does not excuse."""
        weights = np.sqrt(data.counts * self._kept(data))
        return data.sums + outer(weights[:, None] * (data.means - self.means), data.sums)

    def evidence(self, data: Scatter) -> float:
        """ln p(rows | their classes)."""
        columns, counts = self.means.shape[1], pooled(data.counts, len(self.dof))
        total = 0.5 * columns * (np.log(self._kept(data)).sum() - counts.sum() * LOG_2PI)
        if self.knows_covariance:
            return float(total + self.misfit(self.surprise(data), counts))
        return float(total + self.after(data)._log_normaliser() - self._log_normaliser())

    def misfit(self, sums: np.ndarray, counts: np.ndarray) -> float:
        """-(N ln |Psi| + trace(sums / Psi)) / 2: a log likelihood under the covariance Psi, less its constant."""
        return -0.5 * float(counts @ self.log_det.sum(axis=1) + np.sum((self.whitening @ sums) * self.whitening))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means, precisions and covariances, with the draws first, by Bartlett's decomposition."""
        shape = (count, *self.scatter.shape)
        precisions, covariances = np.empty(shape), np.empty(shape)
        if not self.knows_covariance:  # Until they are used, its factors are kept where the precisions will be.
            precisions = bartlett(np.broadcast_to(self.dof[:, None], shape[:3]), self.size, rng)
        noise = rng.standard_normal((count, len(self.means), *shape[2:4], 1))
        step = max(1, _BLOCK_VALUES // self.scatter.size)
        for part in (slice(start, start + step) for start in range(0, count, step)):
            root, inverse_root = self.root, _turned(self.whitening)
            if not self.knows_covariance:
                root, inverse_root = root @ _turned(lower_inverse(precisions[part])), inverse_root @ precisions[part]
            noise[part] = root @ noise[part]
            precisions[part], covariances[part] = inverse_root @ _turned(inverse_root), root @ _turned(root)
        means = self.means + noise.reshape(count, *self.means.shape) / np.sqrt(self.mean_rows)[:, None]
        return means, precisions, covariances

    def log_density(self, means: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """At each draw, of whichever of the two is not known."""
        count, columns = len(means), self.means.shape[1]
        log_det = 2 * np.log(diagonals(np.linalg.cholesky(precisions))).sum(axis=-1)
        total = np.zeros(count)
        if not self.knows_covariance:
            trace = (precisions * self.scatter).reshape(count, -1).sum(axis=1)
            total += 0.5 * (log_det @ (self.dof - self.size - 1) - trace) - self._log_normaliser()
        if not self.knows_mean:
            gaps = (means - self.means).reshape(count, len(self.means), *self.scatter.shape[1:3], 1)
            distances = (gaps * (precisions @ gaps)).sum(axis=(2, 3, 4))
            constants = columns * (np.log(self.mean_rows) - LOG_2PI)
            total += 0.5 * (constants + log_det - self.mean_rows * distances).sum(axis=1)
        return total

    def _kept(self, data: Scatter) -> np.ndarray:
        """kappa / (kappa + N), also at zero and infinity."""
        return np.ones(len(self.means)) if self.knows_mean else self.mean_rows / (self.mean_rows + data.counts)

    def _log_normaliser(self) -> float:
        return float(log_wishart_normaliser(self.dof[:, None], self.log_det, self.size).sum())


@cache
def _below_diagonal(size: int) -> np.ndarray:
    return np.flatnonzero(np.tri(size, k=-1))


def _turned(matrices: np.ndarray) -> np.ndarray:
    """Small ones are transposed in memory too, as their stacked products are several times quicker that way."""
    return matrices.mT if matrices.shape[-1] > _SMALL else np.ascontiguousarray(matrices.mT)
