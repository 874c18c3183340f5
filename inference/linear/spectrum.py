"""Coordinates in which a linear model's prior and likelihood are both diagonal, whatever the noise precision."""

from dataclasses import dataclass

import numpy as np

from ...models.families import LOG_2PI
from ...tables.errors import PosterityError

# Columns whose sizes differ by more than this need Jacobi's SVD to keep the small singular values accurate.
_GRADED = 1e6
_ORTHOGONAL = 1e-14  # As nearly as an SVD's own vectors are.


@dataclass(frozen=True, eq=False)
class Spectrum:
    """theta = centre + basis @ u, where the data say singular * u = projection + noise, direction by direction.

    The prior precision of u is 0 in `flat` directions, alpha in `shared` ones, and 1 in the rest. `residual` is the sum
    of squares that no direction can explain.
    """

    centre: np.ndarray
    basis: np.ndarray
    singular: np.ndarray
    projection: np.ndarray
    flat: np.ndarray
    shared: np.ndarray
    residual: float
    count: int
    flat_volume: float  # The log volume, in theta, of a unit cube of the flat directions.

    @classmethod
    def of(
        cls,
        factor: np.ndarray,
        target: np.ndarray,
        count: int,
        rank: int,
        means: np.ndarray,
        sds: np.ndarray,
        shared: np.ndarray,
        rounding: float,
    ) -> "Spectrum":
        """For the likelihood |target - factor @ theta|² and independent priors, flat where the sd is infinite.

        The `shared` columns must be orthogonal to the other Gaussian ones. A residual below `rounding` is zero.
        """
        width, is_flat = len(means), np.isinf(sds)
        flats, others = np.flatnonzero(is_flat), np.flatnonzero(~is_flat)
        split = len(flats)
        system = np.column_stack([factor[:, flats], factor[:, others] * sds[others], target - factor @ means])
        if split:
            system = np.linalg.qr(system, mode="r")
            if len(system) < split or (abs(system.diagonal()[:split]) <= 1e-13 * _sizes(factor[:, flats])).any():
                raise PosterityError(
                    "The posterior is improper: coefficients with flat priors are collinear, or outnumber the rows. "
                    "Remove a term, or give them Normal priors."
                )
        rest, aim = system[split:, split:-1], system[split:, -1]
        left, singular, right = np.zeros(rest.shape), np.zeros(len(others)), np.zeros((len(others),) * 2)
        for block in (np.flatnonzero(shared[others]), np.flatnonzero(~shared[others])):
            if len(block):
                left[:, block], singular[block], right[np.ix_(block, block)] = _svd(rest[:, block])
        singular[np.argsort(singular)[: width - rank]] = 0.0
        projection = np.where(singular > 0, aim @ left, 0.0)
        residual = float(np.sum((aim - left @ projection) ** 2))
        basis = np.zeros((width, width))
        basis[others, split:] = sds[others, None] * right
        if split:
            explained = np.hstack([np.eye(split), -system[:split, split:-1] @ right])
            basis[flats] = np.linalg.solve(system[:split, :split], explained)
        return cls(
            centre=means,
            basis=basis,
            singular=np.append(np.ones(split), singular),
            projection=np.append(system[:split, -1], projection),
            flat=np.arange(width) < split,
            shared=np.append(np.zeros(split, dtype=bool), shared[others]),
            residual=residual if count > rank and residual > rounding else 0.0,
            count=count,
            flat_volume=float(-np.log(abs(system.diagonal()[:split])).sum()),
        )

    def prior_precision(self, alpha: np.ndarray | float) -> np.ndarray:
        return np.where(self.shared, np.asarray(alpha)[..., None], ~self.flat)

    def log_marginal(self, alpha: float, beta: np.ndarray) -> np.ndarray:
        """ln p(t | alpha, beta), with every weight integrated out."""
        proper = ~self.flat & (self.singular > 0)
        # The data's precision over the prior's, in each direction.
        ratio = beta[:, None] * (self.singular[proper] ** 2 / self.prior_precision(alpha)[proper])
        misfit = beta * (self.residual + (1 / (1 + ratio)) @ self.projection[proper] ** 2)
        free = self.count - int(self.flat.sum())
        return 0.5 * (free * (np.log(beta) - LOG_2PI) - misfit - np.log1p(ratio).sum(axis=1)) + self.flat_volume

    def conditional(self, alpha: np.ndarray | float, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior means and variances of u: nodes x directions."""
        variance = 1 / (self.prior_precision(alpha) + beta[:, None] * self.singular**2)
        return beta[:, None] * (self.singular * self.projection) * variance, variance

    def draw(self, alpha: np.ndarray, beta: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """A posterior theta for each pair of precisions and row of standard normals, which it overwrites."""
        step = max(1, 2**15 // len(self.centre))
        for rows in (slice(start, start + step) for start in range(0, len(normals), step)):
            means, variances = self.conditional(alpha[rows], beta[rows])
            normals[rows] *= np.sqrt(variances, out=variances)
            normals[rows] += means
        is_diagonal = np.count_nonzero(self.basis) == np.count_nonzero(self.basis.diagonal())
        theta = np.multiply(normals, self.basis.diagonal(), out=normals) if is_diagonal else normals @ self.basis.T
        return np.add(theta, self.centre, out=theta) if self.centre.any() else theta


def _sizes(columns: np.ndarray) -> np.ndarray:
    return np.linalg.norm(columns, axis=0)


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V with a column for every column of the matrix; directions beyond its rows have s = 0."""
    rows, width = matrix.shape
    sizes = _sizes(matrix)
    if rows >= width and sizes.min() > 0:  # As under the default prior, the columns may be orthogonal already.
        left = matrix / sizes
        if abs(left.T @ left - np.eye(width)).max() < _ORTHOGONAL * max(1, width / 10):
            return left, sizes, np.eye(width)
    if rows and sizes.max() > _GRADED * sizes[sizes > 0].min(initial=np.inf):
        from scipy.linalg.lapack import dgejsv

        padded = np.vstack([matrix, np.zeros((max(width - rows, 0), width))])
        singular, left, right, work, _, _ = dgejsv(padded, joba=0, jobr=0, jobp=0)
        return left[:rows], singular * work[0] / work[1], right
    left, singular, right = np.linalg.svd(matrix, full_matrices=rows < width)
    missing = width - len(singular)
    return np.hstack([left, np.zeros((rows, missing))]), np.append(singular, np.zeros(missing)), right.T
