"""Linear models at one value of their scales: least squares, ridge, and the evidence maximum."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from ...models.families import normal_log_density
from ...models.linear import LinearSetup, origin
from ...models.priors import Prior
from ...models.scales import Scale
from ...models.weights import Weights
from ...tables.errors import NotAvailable, counted
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import ScaleMixture
from ..posterior import Draws, Evidence, LeftOut
from ..predictive import NumericPredictive
from ..quadrature import LogDensity, maximise
from .base import LinearPosterior
from .exact import ExactPosterior
from .marginal import Marginal, extended


class PlugIn(LinearPosterior):
    """One theta and one sigma, with the predictive Normal(y(x), sigma²) that ignores their uncertainty."""

    def __init__(self, setup: LinearSetup, method: str) -> None:
        super().__init__(setup)
        self.method, self.alpha = method, 1.0
        count, width = setup.summary.factor.count, len(setup.weights.names)
        if method == "ml":
            self.route = "Maximum likelihood: least squares, with the noise variance divided by N."
            self.marginal = _least_squares(setup)
            self.variance = self.marginal.spectrum(1.0).residual / count
            if not setup.noise.is_learnt:
                self.variance = 1 / float(setup.noise.precision(np.zeros(())))
        else:
            self.marginal = Marginal(setup)
            self.alpha, beta = _marginal_mode(self.marginal)
            self.variance = 1 / beta
            modes = " and ".join(("ln " * scale.is_default) + scale.name for scale, _ in self.learnt_scales())
            self.route = "MAP: ridge regression" + (f", at the marginal mode of {modes}." if modes else ".")
        self.spare = count - width
        # Flat weights do not depend on the noise, which may be zero.
        self.beta = 1.0 if method == "ml" else 1 / self.variance
        (self.nodes,) = self.marginal.nodes(np.array([self.alpha]), np.array([self.beta]), np.zeros(1))

    def estimates(self) -> pd.Series:
        scales = {"sigma": math.sqrt(self.variance)}
        if self.method == "map" and self.marginal.alpha.is_learnt:
            scales["alpha"] = self.alpha
        coefficients = _refined_coefficients(self.setup) if self.method == "ml" else self.nodes.coefficients()[0][0]
        return pd.Series([*coefficients, *scales.values()], [*self.setup.weights.names, *scales])

    def summary(self, prob: float) -> pd.DataFrame:
        """For `ml`, classical standard errors and t intervals; for `map`, the Gaussian given the scales."""
        variances, reach = self.nodes.coefficients()[1][0], ndtri((1 + prob) / 2)
        if self.method == "ml" and self.setup.noise.is_learnt:
            variances = variances * (self.nodes.spectrum.residual / self.spare if self.spare else np.nan)
            reach = stdtrit(self.spare, (1 + prob) / 2)
        elif self.method == "ml":
            variances = variances * self.variance
        means = self.estimates()
        sds = np.append(np.sqrt(variances), np.full(len(means) - len(variances), np.nan))
        return pd.DataFrame({"mean": means, "sd": sds, "lower": means - reach * sds, "upper": means + reach * sds})

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        values, width = self.estimates(), len(self.setup.weights.names)
        scales = {name: np.array([value]) for name, value in values.iloc[width:].items()}
        return Draws({"w": values.to_numpy()[None, :width], **scales}, {"w": ["coef"]}, self.setup.weights.coords)

    def curves(self, table: Table, draws: Draws) -> np.ndarray:
        if draws.values.keys() - {"w", "sigma", "alpha"}:  # Draws from the prior.
            return super().curves(table, draws)
        return np.repeat(self.nodes.curve(self.setup.design.whole(table))[0], len(draws), axis=0)

    def log_prior(self, draws: Draws) -> np.ndarray:
        raise NotAvailable("A point estimate has no posterior draws to weigh against the prior.")

    def predict(self, table: Table, noise: bool, seed: int) -> NumericPredictive:
        design, table = self.setup.design, self.setup.design.select(table)
        values, scale = design.values(table), np.full((1, 1), math.sqrt(self.variance) * noise)

        def block(rows: slice) -> ScaleMixture:
            return ScaleMixture(np.ones((1, 1)), self.nodes.curve(design.matrix(values, rows))[0], scale)

        outside = design.extrapolated(table)
        return NumericPredictive(table.frame.index, outside, block, design.row_values, design.response, seed)

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        self.setup.log_jacobian()
        if self.method == "ml" and self.setup.noise.is_learnt and (self.spare < 2 or not self.variance):
            raise NotAvailable("Without a row this fit is perfect, so its plug-in predictive has no spread.")
        score = partial(self._left_out, part is not None)
        scores, fitted, *details = np.hstack(list(rows.map(score))) if part is None else score(part)
        is_exact = self.method == "ml" or not self.learnt_scales()
        method = "exact, plug-in" if is_exact else "plug-in, with the scales held fixed"
        return LeftOut(scores, float(fitted.sum()), method, None, *details)

    def updated(self, more: Rows) -> "PlugIn":
        return PlugIn(extended(self.setup, more), self.method)

    def _left_out(self, detail: bool, table: Table) -> np.ndarray:
        design, observed = self.setup.design, self.observed(table)
        targets = design.response.forward(observed)
        residual, slack = np.hstack([np.vstack(self.nodes.left_out(m, targets[r])) for r, m in design.blocks(table)])
        with np.errstate(divide="ignore", invalid="ignore"):
            error, variance = residual / slack, np.full(len(table), self.variance)
            if self.method == "ml" and self.setup.noise.is_learnt:
                variance = (self.nodes.spectrum.residual - residual * error) / (self.nodes.spectrum.count - 1)
            sd = np.sqrt(variance)
            scores = np.nan_to_num(normal_log_density(error, 0, sd), nan=-np.inf, neginf=-np.inf)
            fitted = normal_log_density(residual, 0, math.sqrt(self.variance))
            details = [ndtr(error / sd), targets - error, sd] if detail else []
        log_jacobian = design.response.log_jacobian(observed)
        return np.array([scores + log_jacobian, fitted + log_jacobian, *details])


class EvidenceMaximum(ExactPosterior):
    """The Gaussian posterior with every scale that is not fixed set to maximise the evidence (type-II ML)."""

    method = "evidence"

    def __init__(self, setup: LinearSetup) -> None:
        self.original = setup
        anywhere = Prior("HalfFlat")
        weights, noise = setup.weights, setup.noise
        if weights.alpha and weights.alpha.is_learnt:
            weights = replace(weights, alpha=Scale("alpha", anywhere, is_precision=True))
        free = Marginal(
            replace(setup, weights=weights, noise=Scale("beta", anywhere, True) if noise.is_learnt else noise)
        )
        if noise.is_learnt and setup.summary.factor.count > setup.rank and not free.spectrum(1.0).residual:
            raise free.perfect_fit()
        self.alpha, self.beta = _maximum(free, free.log_likelihood, free.spans())
        if weights.alpha:
            weights = replace(weights, alpha=Scale("alpha", self.alpha, is_precision=True))
        super().__init__(replace(setup, weights=weights, noise=Scale("beta", self.beta, is_precision=True)))
        self.is_alpha_learnt = free.alpha.is_learnt
        self.is_maximised = free.alpha.is_learnt or noise.is_learnt
        self.parameter_count = len(weights.names) + noise.is_learnt
        self.route = "Evidence maximum: the Gaussian posterior at the alpha and beta that maximise the evidence."

    def estimates(self) -> pd.Series:
        return pd.concat([super().estimates(), self._precisions()])

    def summary(self, prob: float) -> pd.DataFrame:
        summary, point = super().summary(prob), self._precisions()
        return pd.concat([summary, pd.DataFrame({"mean": point, "sd": 0.0, "lower": point, "upper": point})])

    def _precisions(self) -> pd.Series:
        return pd.Series({"alpha": self.alpha} if self.is_alpha_learnt else {}, dtype=float)

    def evidence(self) -> Evidence:
        return replace(super().evidence(), method="maximised over the scales" if self.is_maximised else "exact")

    def maximum_likelihood(self, rows: Rows) -> float:
        return PlugIn(self.original, "ml").maximum_likelihood(rows)

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        left_out = super().leave_one_out(rows, part)
        return replace(left_out, method="exact, with the scales held fixed") if self.is_maximised else left_out

    def updated(self, more: Rows) -> "EvidenceMaximum":
        return EvidenceMaximum(extended(self.original, more))

    def state(self) -> dict[str, Any]:
        return {"method": self.method, "setup": self.original.state()}


def _least_squares(setup: LinearSetup) -> Marginal:
    """Flat priors on the working weights, which are the best conditioned."""
    count, width = setup.summary.factor.count, len(setup.weights.names)
    if count < width:
        raise NotAvailable(
            f"Too few rows: maximum likelihood is not identified with {counted(width, 'coefficient')} and "
            f"{counted(count, 'row')}. Use fewer terms, or the default Bayesian fit."
        )
    if setup.redundancy:
        raise NotAvailable(
            f"The maximum-likelihood fit is not identified: {setup.redundancy}. "
            "Remove a term, or use the default Bayesian fit."
        )
    design = setup.design
    weights = Weights(
        setup.weights.names, np.eye(width), design.to_raw, origin(design), np.zeros(width, bool), None, ()
    )
    return Marginal(replace(setup, weights=weights), flat=True)


def _refined_coefficients(setup: LinearSetup) -> np.ndarray:
    """Back-substitution, which keeps a digit or two more than multiplying by an inverse."""
    triangle, width = setup.summary.factor.triangle, len(setup.weights.names)
    coefficients = setup.design.to_raw @ np.linalg.solve(triangle[:width, :width], triangle[:width, -1])
    coefficients[0] += origin(setup.design)
    return coefficients


def _marginal_mode(marginal: Marginal) -> tuple[float, float]:
    """The mode of each scale as its prior states it; under the default prior, the mode of ln sigma."""

    def log_density(alpha_axis: np.ndarray, noise_axis: np.ndarray) -> np.ndarray:
        slopes = marginal.alpha.log_slope(alpha_axis)[:, None]
        slopes = slopes + (0 if marginal.noise.is_default else marginal.noise.log_slope(noise_axis))
        return marginal.log_joint(alpha_axis, noise_axis) - slopes

    return _maximum(marginal, log_density, [(axis[0], axis[-1]) for axis in marginal.grid.axes])


def _maximum(marginal: Marginal, log_density: LogDensity, spans: list[tuple[float, float]]) -> tuple[float, float]:
    alpha_axis, noise_axis = maximise(log_density, spans, (0.25, 0.1))
    return float(marginal.alpha.precision(np.array(alpha_axis))), float(marginal.noise.precision(np.array(noise_axis)))
