"""The Gaussian posteriors of the weights at several values of the scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.weights import Weights
from ...tables.indexed import Matrix
from .spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Nodes:
    """Nodes that share one spectrum. Results are nodes x rows."""

    weights: Weights
    spectrum: Spectrum
    alpha: np.ndarray
    beta: np.ndarray
    log_weights: np.ndarray

    @cached_property
    def conditional(self) -> tuple[np.ndarray, np.ndarray]:
        return self.spectrum.conditional(self.alpha, self.beta)

    @cached_property
    def _working(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights.to_working @ self.spectrum.basis, self.weights.to_working @ self.spectrum.centre

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of the named coefficients."""
        loadings = self.weights.to_raw @ self.spectrum.basis
        return self._moments(self.weights.coefficients(self.spectrum.centre), loadings)

    def curve(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of y(x) at rows of the working basis."""
        return self._moments(*self._project(matrix))

    def weighted_mean(self) -> np.ndarray:
        """These nodes' part in the posterior mean of the working weights."""
        weights = np.exp(self.log_weights)
        return weights.sum() * self._working[1] + self._working[0] @ (weights @ self.conditional[0])

    def left_out(self, matrix: Matrix, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training rows' residuals, and one minus their leverages.

        Each is its least-squares value plus what the prior holds back, a sum that stays accurate as the fit becomes
        perfect, where t - y(x) and 1 - h would cancel to nothing.
        """
        spectrum = self.spectrum
        offset, loadings = self._project(matrix)
        spanned = spectrum.singular > 0
        left = loadings[:, spanned] / spectrum.singular[spanned]
        squares = left**2
        slack = 1 - squares.sum(axis=1)
        residual = targets - offset - left @ spectrum.projection[spanned]
        interpolated = slack < 1e-11
        slack[interpolated] = residual[interpolated] = 0.0
        held = (spectrum.prior_precision(self.alpha) * self.conditional[1])[:, spanned]
        return residual + (held * spectrum.projection[spanned]) @ left.T, slack + held @ squares.T

    def _project(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        return self.weights.level + matrix @ self._working[1], (self._working[0].T @ matrix.T).T

    def _moments(self, offset: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Overwrites the loadings."""
        means, variances = self.conditional
        centres = means @ loadings.T
        centres += offset
        return centres, variances @ np.square(loadings, out=loadings).T


def stacked(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """One result from those of several `Nodes`."""
    return parts[0] if len(parts) == 1 else (np.vstack([a for a, _ in parts]), np.vstack([b for _, b in parts]))
