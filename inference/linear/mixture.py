"""The posterior of the weights as a finite mixture of Gaussians, and the predictions that follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...tables.indexed import Matrix
from ..distributions import ScaleMixture
from ..quadrature import gauss_rule
from .marginal import Marginal
from .nodes import Nodes, stacked

# The nodes that a Gauss rule needs for probabilities good to about 1e-8, by the posterior sd of ln sigma.
_RULE_SIZES = ((0.01, 3), (0.03, 4), (0.08, 6), (0.2, 12))
_MOST_TILT = 0.3  # In nats over three or more nodes, which keeps a log score to 1e-8.

# Takes a mixture, rows of the working basis and their t; gives results x rows, and which rows escape its nodes.
type RowResults = Callable[[WeightMixture, Matrix, np.ndarray], tuple[np.ndarray, np.ndarray]]


def tail_index(values: np.ndarray, log_weights: np.ndarray) -> float:
    """The order below which a positive parameter has moments, from how its density falls at the end of its grid."""
    if len(values) < 2:
        return math.inf
    last, before = (-1, -2) if values[-1] > values[0] else (0, 1)
    run = math.log(values[last] / values[before])
    return float(log_weights[before] - log_weights[last]) / run - 0.05 if run > 0 else math.inf


@dataclass(frozen=True, eq=False)
class WeightMixture:
    """`edge` marks the nodes on the grid's boundary; a shortened mixture has none.

    The noise sd has moments below the order `moment_limit`.
    """

    marginal: Marginal
    parts: list[Nodes]
    edge: np.ndarray | None
    moment_limit: float = math.inf

    @classmethod
    def on_grid(cls, marginal: Marginal) -> "WeightMixture":
        grid = marginal.grid
        alpha, beta = marginal.alpha.precision(grid.axes[0]), marginal.noise.precision(grid.axes[1])
        parts = marginal.nodes(np.repeat(alpha, len(beta)), np.tile(beta, len(alpha)), grid.log_weights.ravel())
        return cls(marginal, parts, grid.edge.ravel(), tail_index(beta**-0.5, grid.marginal(1)))

    @cached_property
    def log_weights(self) -> np.ndarray:
        return np.concatenate([part.log_weights for part in self.parts])[:, None]

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)

    @cached_property
    def beta(self) -> np.ndarray:
        return np.concatenate([part.beta for part in self.parts])[:, None]

    @cached_property
    def _spread(self) -> float:
        """The posterior sd of ln sigma."""
        weights, log_beta = self.weights[:, 0], np.log(self.beta[:, 0])
        return math.sqrt(weights @ (log_beta - weights @ log_beta) ** 2) / 2

    @cached_property
    def shortened(self) -> "WeightMixture":
        """Far fewer nodes with the same moments and quantiles; only the far tails differ."""
        alpha = np.concatenate([part.alpha for part in self.parts])
        weights, log_beta = self.weights[:, 0], np.log(self.beta[:, 0])
        size = next((size for widest, size in _RULE_SIZES if self._spread < widest), math.inf)
        if not self.marginal.alpha.is_learnt and size < len(weights):
            log_beta, weights = gauss_rule(log_beta, weights, int(size))
            alpha = alpha[: len(weights)]
        kept = weights * np.maximum(1, np.exp(weights @ log_beta - log_beta)) > 1e-13
        parts = self.marginal.nodes(alpha[kept], np.exp(log_beta[kept]), np.log(weights[kept] / weights[kept].sum()))
        return replace(self, parts=parts, edge=None)

    def escapes(self, terms: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """For log terms (nodes x rows) and their log sums, the rows whose sum these nodes get wrong."""
        if self.edge is None:  # A Gauss rule is good for a term that varies little over its nodes.
            return np.ptp(terms - self.log_weights, axis=0) > _MOST_TILT
        return terms[self.edge].max(axis=0, initial=-np.inf) > totals - 17

    def by_rows(self, compute: RowResults, matrix: Matrix, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Results for rows of the working basis and their t, and the rows that even the whole grid cannot settle.

        With many training rows the short rule settles nearly every row, and only outliers need the whole grid.
        """
        results, pending = None, np.arange(len(t))
        if 0 < self._spread < _RULE_SIZES[1][0] and not self.marginal.alpha.is_learnt:
            results, escaped = compute(self.shortened, matrix, t)
            pending = pending[escaped]
        unsettled, step = np.zeros(len(t), dtype=bool), max(1, 2**17 // len(self.weights))
        for start in range(0, max(len(pending), results is None), step):
            rows = pending[start : start + step]
            part, unsettled[rows] = compute(self, matrix[rows], t[rows])
            results = np.empty((len(part), len(t))) if results is None else results
            results[:, rows] = part
        assert results is not None
        return results, np.flatnonzero(unsettled)

    def coefficients(self) -> ScaleMixture:
        means, variances = stacked([part.coefficients() for part in self.parts])
        return ScaleMixture(self.weights, means, np.sqrt(variances), moment_limit=self._weights_limit)

    def predictive(self, matrix: Matrix, noise: bool) -> ScaleMixture:
        """Of t, or of the curve itself, at rows of the working basis."""
        means, variances = stacked([part.curve(matrix) for part in self.parts])
        # How fast the predictive variance grows with sigma²: Gaussian weights are bounded by their prior.
        growth = noise + ((variances * self.beta).min(axis=0) if self._follows_noise else 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            rate_limit = np.where(growth > 0, 1 / (self.marginal.noise.gaussian_tail * np.sqrt(growth)), np.inf)
        if noise:
            variances += 1 / self.beta
        limit, typical = (self.moment_limit, self._noise) if noise else (self._weights_limit, None)
        return ScaleMixture(self.weights, means, np.sqrt(variances, out=variances), None, limit, rate_limit, typical)

    def mean(self, matrix: Matrix) -> np.ndarray:
        """Of the curve, at rows of the working basis."""
        return self.marginal.setup.weights.level + matrix @ self._mean_weights

    @cached_property
    def _mean_weights(self) -> np.ndarray:
        return np.sum([part.weighted_mean() for part in self.parts], axis=0)

    @cached_property
    def _noise(self) -> ScaleMixture:
        return ScaleMixture(self.weights, np.zeros(self.beta.shape), self.beta**-0.5)

    @cached_property
    def _follows_noise(self) -> bool:
        return bool(self.parts[0].spectrum.flat.any())

    @property
    def _weights_limit(self) -> float:
        return self.moment_limit if self._follows_noise else math.inf
