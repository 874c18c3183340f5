"""Coordinates for a posterior that meets a wall on one side of some directions, and only a wide prior on the other.

A level whose rows all share one label is such a direction. Steps must be short enough for the wall, and so need
hundreds to cross the prior. Along u, where the distance from the wall is u + exp(u), the two have about one scale.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ...tables.indexed import Matrix
from ...tables.spiked import plus_product, row_norms
from .laplace import Ellipsoid

_LOOSE = 6.0  # The sd past which a margin is left to the prior.
_SAME, _APART = 0.8, 0.3  # Correlations between margins.


@dataclass(frozen=True, eq=False)
class Walls:
    """Each row of `distances` measures from one wall, and the same row of `moves` changes that distance alone, by 1.

    `rough` is the posterior in these coordinates. Without walls they are the points themselves.
    """

    distances: np.ndarray
    moves: np.ndarray
    rough: Ellipsoid

    @classmethod
    def of(cls, rough: Ellipsoid, margins: Matrix | None = None) -> "Walls":
        """From rows x dimensions of linear functions that the likelihood wants positive, and not much more."""
        if margins is None:
            nothing = np.zeros((0, len(rough.centre)))
            return cls(nothing, nothing, rough)
        whitened = margins @ rough.root
        sds = row_norms(whitened)
        loose = np.flatnonzero((sds > _LOOSE) & (margins @ rough.centre > 0))
        groups = _parallel(np.asarray(whitened[loose]) / sds[loose, None])
        distances = np.reshape(
            [np.asarray(margins[loose[each]]).mean(axis=0) for each in groups], (-1, len(rough.centre))
        )
        sds = np.linalg.norm(distances @ rough.root, axis=1)
        # Each distance must be free to move alone, or the Jacobian would not be a product over the walls.
        if np.linalg.matrix_rank(distances @ rough.root / sds[:, None], tol=_APART) < len(sds):
            distances, sds = distances[:0], sds[:0]
        whitened = distances @ rough.root
        moves = np.linalg.pinv(whitened).T @ rough.root.T
        centre = rough.centre + (np.log(2 * sds) - distances @ rough.centre) @ moves
        return cls(distances, moves, Ellipsoid(centre, plus_product(rough.root, moves.T * (1 / sds - 1), whitened)))

    def points(self, positions: np.ndarray) -> np.ndarray:
        return positions + np.exp(positions @ self.distances.T) @ self.moves

    def log_jacobian(self, positions: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, positions @ self.distances.T).sum(axis=1)

    def pulled(self, positions: np.ndarray, force: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """From the gradient of a log density of the points, that of the same density of the positions."""
        if not len(self.distances):
            return force(positions)
        grown = np.exp(along := positions @ self.distances.T)
        forces = force(positions + grown @ self.moves)
        return forces + (forces @ self.moves.T * grown + expit(along)) @ self.distances


def _parallel(directions: np.ndarray) -> list[np.ndarray]:
    """Unit vectors in groups that point the same way; or none, if the groups do not stand clear of each other."""
    groups: list[np.ndarray] = []
    left = np.ones(len(directions), dtype=bool)
    while left.any():
        cosines = directions @ directions[left.argmax()]
        is_member = cosines > _SAME
        if (abs(cosines[~is_member]) > _APART).any():
            return []
        groups.append(np.flatnonzero(is_member))
        left &= ~is_member
    return groups
