"""Coordinates on all of R^n about one mixture, in which Newton's method, Laplace and bridge sampling work."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ...models.mixture import MixtureSetup, parameter_count
from ...models.normal_wishart import lower_inverse
from ...models.weights import WEAK_SD
from ..sampling.laplace import Mode, find_mode
from .components import Components
from .prior import log_prior

# The likelihood; times the prior; and times the Jacobian too, which makes it the posterior of the coordinates.
Goal = Literal["ml", "map", "posterior"]
_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Chart:
    """Zero is `origin`, and one unit is about a posterior sd there, were the component of each row known.

    A position holds the log odds of the weights, then for each component a shift of its mean and the lower triangle of
    T in root = origin's root @ T, whose diagonal is in logs.
    """

    setup: MixtureSetup
    points: np.ndarray
    origin: Components

    @classmethod
    def about(cls, setup: MixtureSetup, points: np.ndarray, modes: Components) -> list["Chart"]:
        """One for each of several mixtures."""
        return [cls(setup, points, modes[k : k + 1]) for k in range(len(modes))]

    @property
    def size(self) -> int:
        return parameter_count(*self.origin.mean.shape[1:])

    def components(self, positions: np.ndarray) -> Components:
        count, width = self.origin.mean.shape[1:]
        log_weight = self.origin.log_weight + np.pad(positions[:, : count - 1] @ self._odds.T, ((0, 0), (0, 1)))
        rest = positions[:, count - 1 :].reshape(len(positions), count, -1) * self._units
        factor, diagonal = np.zeros((len(positions), count, width, width)), np.arange(width)
        factor[..., *np.tril_indices(width)] = rest[..., width:]
        factor[..., diagonal, diagonal] = np.exp(factor[..., diagonal, diagonal])
        return Components(
            log_weight - np.logaddexp.reduce(log_weight, axis=-1, keepdims=True),
            self.origin.mean + (self._inverse.mT @ rest[..., :width, None])[..., 0],
            self.origin.root @ factor,
        )

    def positions(self, at: Components) -> np.ndarray:
        """The inverse of `components`."""
        width, change = at.mean.shape[-1], at.log_weight - self.origin.log_weight
        factor, diagonal = self._inverse @ at.root, np.arange(width)
        factor[..., diagonal, diagonal] = np.log(factor[..., diagonal, diagonal])
        shift = (self.origin.root.mT @ (at.mean - self.origin.mean)[..., None])[..., 0]
        rest = np.concatenate([shift, factor[..., *np.tril_indices(width)]], axis=-1) / self._units
        odds = np.linalg.solve(self._odds, (change[:, :-1] - change[:, -1:]).T).T
        return np.hstack([odds, rest.reshape(len(at), -1)])

    def log_jacobian(self, at: Components) -> np.ndarray:
        """From positions to the weights, means and precisions."""
        count, width = at.mean.shape[1:]
        order = np.arange(width)
        roots = (at.log_diagonal * (width + 1 - order) + self.origin.log_diagonal * (order - 1)).sum(axis=(1, 2))
        units = np.log(self._odds.diagonal()).sum() + width * (width + 3) / 2 * np.log(self._units).sum()
        return at.log_weight.sum(axis=-1) + roots + units + count * width * math.log(2)

    def log_density(self, positions: np.ndarray, goal: Goal = "posterior") -> np.ndarray:
        at = self.components(positions)
        height = at.log_likelihood(self.points)
        if goal != "ml":
            height += log_prior(self.setup, at)
        return height + self.log_jacobian(at) if goal == "posterior" else height

    def peak(self, goal: Goal, steps: int = 50) -> Mode:
        """Climb from the origin, under the conjugate priors."""

        def derivatives(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slopes = self.gradient(position + _STEP * np.eye(self.size + 1, self.size, k=-1), goal)
            bends = (slopes[0] - slopes[1:]) / _STEP
            return slopes[0], (bends + bends.T) / 2

        return find_mode(lambda positions: self.log_density(positions, goal), np.zeros(self.size), derivatives, steps)

    def gradient(self, positions: np.ndarray, goal: Goal) -> np.ndarray:
        """By Fisher's identity, that of the complete-data density with the responsibilities held fixed."""
        at, setup = self.components(positions), self.setup
        tally, order = at.tally(self.points), np.arange(at.mean.shape[-1])
        has_prior, has_jacobian = goal != "ml", goal == "posterior"
        shares = tally.count + has_prior * (setup.concentration - 1) + has_jacobian
        by_odds = (shares - np.exp(at.log_weight) * shares.sum(axis=-1, keepdims=True))[:, :-1] @ self._odds
        by_mean = at.precision @ tally.total[..., None] - has_prior * at.mean[..., None] / WEAK_SD**2
        by_factor = -self.origin.root.mT @ (tally.scatter + has_prior * setup.scatter) @ at.root
        by_factor[..., order, order] *= np.exp(at.log_diagonal - self.origin.log_diagonal)
        by_factor[..., order, order] += tally.count[..., None] + has_prior + has_jacobian * (len(order) + 1 - order)
        rest = np.concatenate([(self._inverse @ by_mean)[..., 0], by_factor[..., *np.tril_indices(len(order))]], -1)
        return np.hstack([by_odds, (rest * self._units).reshape(len(at), -1)])

    @cached_property
    def _units(self) -> np.ndarray:
        return (np.exp(self.origin.log_weight.T) * self.points.shape[1] + 1) ** -0.5

    @cached_property
    def _odds(self) -> np.ndarray:
        variances = self._units[:, 0] ** 2
        return np.linalg.cholesky(np.diag(variances[:-1]) + variances[-1])

    @cached_property
    def _inverse(self) -> np.ndarray:
        return lower_inverse(self.origin.root)
