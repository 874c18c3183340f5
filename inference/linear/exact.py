"""The full posterior of a Gaussian linear model: a grid over its scales, and Gaussian weights at each node."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ...models.families import normal_log_density
from ...models.linear import LinearSetup, Summary
from ...tables.errors import NotAvailable
from ...tables.indexed import Matrix
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import log_sum_exp
from ..posterior import Draws, Evidence, LeftOut
from ..predictive import NumericPredictive
from ..quadrature import Grid
from .base import LinearPosterior
from .left_out import leave_one_out, waic_terms
from .marginal import Marginal, extended, with_summary
from .mixture import WeightMixture, tail_index


class ExactPosterior(LinearPosterior):
    method = waic_method = "exact"

    def __init__(self, setup: LinearSetup) -> None:
        super().__init__(setup)
        self.marginal = Marginal(setup)
        self.grid = self.marginal.grid
        learnt = " and ".join(scale.name for scale, _ in self.learnt_scales())
        self.route = "Exact: the weights in closed form" + (f", and {learnt} by quadrature." if learnt else ".")

    @cached_property
    def mixture(self) -> WeightMixture:
        """On the whole grid, which reaches into the tails."""
        return WeightMixture.on_grid(self.marginal)

    @cached_property
    def _fine(self) -> Grid:
        """Fine enough that a uniform point in a cell is a draw: it adds under 0.1% to a scale's variance."""
        return self.grid.refined(self.marginal.log_joint, (4, 4) if min(self.grid.log_density.shape) > 1 else (16, 16))

    def estimates(self) -> pd.Series:
        return self._means

    @cached_property
    def _means(self) -> pd.Series:
        means = self.mixture.shortened.coefficients().moments()[0]
        means = np.where(np.isinf(means), np.nan, means)  # Tails too heavy for a mean are so on both sides.
        scales = {name: self._scale_moment(name, 1) for name in self._scale_names()}
        return pd.Series([*means, *scales.values()], [*self.setup.weights.names, *scales])

    def summary(self, prob: float) -> pd.DataFrame:
        levels = [(1 - prob) / 2, (1 + prob) / 2]
        coefficients = self.mixture.shortened.coefficients()
        rows = np.array([np.sqrt(coefficients.moments()[1]), *map(coefficients.quantile, levels)]).T.tolist()
        for name in self._scale_names():
            axis, value = self._scale(name)
            mean = self._scale_moment(name, 1)
            variance = self._scale_moment(name, 2, about=mean) if math.isfinite(mean) else math.inf
            rows.append([math.sqrt(variance), *np.sort(value(self._fine.quantiles(axis, levels)))])
        return pd.DataFrame(np.column_stack([self._means, rows]), self._means.index, ["mean", "sd", "lower", "upper"])

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        (alpha_nodes, _), axes = self._fine.sample(count, rng)
        # Where each alpha needs a decomposition of its own, the weights take that of the cell's centre.
        centres = axes[0] if self.marginal.is_separable else self._fine.axes[0][alpha_nodes]
        theta = self._weights_given(centres, axes[1], rng.standard_normal((count, len(self.setup.weights.names))))
        return self._named(theta, *axes)

    def predict(self, table: Table, noise: bool, seed: int) -> NumericPredictive:
        design, table = self.setup.design, self.setup.design.select(table)
        values, mixture = design.values(table), self.mixture.shortened

        def joint_sample(count: int, rng: np.random.Generator) -> np.ndarray:
            draws = self.draw(count, rng)
            return self.transformed_sample(table, draws, rng) if noise else self.curves(table, draws)

        return NumericPredictive(
            table.frame.index,
            design.extrapolated(table),
            block=lambda rows: mixture.predictive(design.matrix(values, rows), noise),
            width=max(len(mixture.weights), design.row_values),
            response=design.response,
            seed=seed,
            joint_sample=joint_sample,
            tail_logpdf=(lambda rows, t: self._logpdf(design.matrix(values, rows), t)) if noise else None,
            centre=(lambda rows: mixture.mean(design.matrix(values, rows))) if mixture.moment_limit > 1 else None,
        )

    def evidence(self) -> Evidence:
        if not self.setup.weights.is_proper or not all(prior.is_proper for _, prior in self.learnt_scales()):
            raise NotAvailable(
                "A flat prior is improper, so there is no evidence. Give every parameter a proper prior."
            )
        return Evidence(self.grid.log_integral + self.setup.log_jacobian(), "exact")

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        self.setup.log_jacobian()
        return leave_one_out(self.mixture, rows, part)

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        self.setup.log_jacobian()
        return np.concatenate(list(rows.map(partial(waic_terms, self.mixture))))

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        marginal, width = self.marginal, len(self.setup.weights.names)
        tails = [self._fine.quantiles(axis, [1e-5, 1 - 1e-5]) for axis in (0, 1)]
        axes = [rng.uniform(low, high, count) for low, high in tails]
        normals = rng.standard_normal((count, width)) * rng.uniform(0.5, 3, (count, 1))
        theta = self._weights_given(axes[0], axes[1], normals.copy())
        densities = np.empty(count)
        for point, (a, b) in enumerate(zip(axes[0][:, None], axes[1][:, None], strict=True)):
            alpha = float(marginal.alpha.precision(a)[0])
            spectrum = marginal.spectrum(alpha)
            variances = spectrum.conditional(alpha, marginal.noise.precision(b))[1]
            volume = np.linalg.slogdet(spectrum.basis)[1] + 0.5 * np.log(variances).sum()
            weights = normal_log_density(normals[point], 0, 1).sum() - volume
            scales = marginal.log_joint(a, b) - marginal.alpha.log_slope(a) - marginal.noise.log_slope(b)
            densities[point] = weights + scales.item() - self.grid.log_integral
        jacobian = self.setup.summary.log_jacobian
        evidence = self.grid.log_integral + (jacobian if math.isfinite(jacobian) else 0.0)
        return self._named(theta, *axes), densities + evidence

    def updated(self, more: Rows) -> "ExactPosterior":
        return ExactPosterior(extended(self.setup, more))

    def _scale_names(self) -> list[str]:
        return ["sigma", *(["alpha"] if self.marginal.alpha.is_learnt else [])]

    def _scale(self, name: str) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
        if name == "alpha":
            return 0, self.marginal.alpha.value
        return 1, lambda axis: self.marginal.noise.precision(axis) ** -0.5

    def _scale_moment(self, name: str, order: int, about: float = 0.0) -> float:
        axis, value = self._scale(name)
        values, log_weights = value(self.grid.axes[axis]), self.grid.marginal(axis)
        return (
            float(np.exp(log_weights) @ (values - about) ** order)
            if order < tail_index(values, log_weights)
            else math.inf
        )

    def _weights_given(self, alpha_axis: np.ndarray, noise_axis: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """It overwrites the normals."""
        alpha, beta = self.marginal.alpha.precision(alpha_axis), self.marginal.noise.precision(noise_axis)
        if self.marginal.is_separable:
            return self.marginal.spectrum(alpha[0]).draw(alpha, beta, normals)
        for value in np.unique(alpha):
            group = alpha == value
            normals[group] = self.marginal.spectrum(value).draw(alpha[group], beta[group], normals[group])
        return normals

    def _named(self, theta: np.ndarray, alpha_axis: np.ndarray, noise_axis: np.ndarray) -> Draws:
        axes = ((self.marginal.noise, noise_axis), (self.marginal.alpha, alpha_axis))
        return self.as_draws(theta, {scale.name: scale.value(axis) for scale, axis in axes if scale.is_learnt})

    def _logpdf(self, matrix: Matrix, t: np.ndarray) -> np.ndarray:
        """A value so far out that it would pull the scales off the grid is scored by the evidence that it adds."""
        (scores,), unsettled = self.mixture.by_rows(_log_densities, matrix, t)
        for row in unsettled:
            summary = self.setup.summary.merged(Summary.of_matrix(self.setup.design, matrix[[row]], t[[row]]))
            scores[row] = Marginal(with_summary(self.setup, summary)).grid.log_integral - self.grid.log_integral
        return scores


def _log_densities(mixture: WeightMixture, matrix: Matrix, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    terms = mixture.predictive(matrix, noise=True).log_terms(t)
    scores = log_sum_exp(terms)
    return scores[None], mixture.escapes(terms, scores) & np.isfinite(t)
