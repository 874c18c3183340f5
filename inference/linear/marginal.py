"""The density of a linear model's two scales, alpha and beta, once its weights are integrated out."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...models.linear import LinearSetup, Summary, origin
from ...models.scales import Scale
from ...models.standardising import Standardised
from ...tables.errors import PosterityError, counted
from ...tables.rows import Rows
from ..quadrature import Grid, Unbounded, fit_grid
from .nodes import Nodes
from .spectrum import Spectrum

# Residuals this small beside the response are rounding error.
_ROUNDING = 2e-15


def with_summary(setup: LinearSetup, summary: Summary) -> LinearSetup:
    """The same basis and priors on other rows."""
    standardised = Standardised.of(setup.design, summary.factor)
    redundancy = standardised.redundancy(list(setup.weights.names), summary.factor.count)
    return replace(setup, summary=summary, rank=standardised.rank, redundancy=redundancy)


def extended(setup: LinearSetup, more: Rows) -> LinearSetup:
    """The same basis and priors, with further rows."""
    summary = setup.summary.merged(Summary.over(setup.design, more))
    return with_summary(replace(setup, design=setup.design.widened(more)), summary)


class Marginal:
    """ln p(t, alpha, beta) along the two scales' axes. `flat` replaces every weight's prior by a flat one."""

    def __init__(self, setup: LinearSetup, flat: bool = False) -> None:
        self.setup, self.flat = setup, flat
        self.alpha = setup.weights.alpha or Scale("alpha", 1.0, is_precision=True)
        self.noise = setup.noise
        weights, triangle = setup.weights, setup.summary.factor.triangle
        self._factor = triangle[:, :-1] @ weights.to_working
        self._target = triangle[:, -1] + (origin(setup.design) - weights.level) * triangle[:, 0]
        self._shared = np.append(weights.shared, np.zeros(len(weights.given), dtype=bool)) & self.alpha.is_learnt
        self._spectra: dict[float, Spectrum] = {}

    @cached_property
    def is_separable(self) -> bool:
        """Whether one decomposition serves every alpha: it does if the other weights cannot stand in for alpha's."""
        if not self._shared.any():
            return True
        sds = self.setup.weights.gaussian(1.0)[1]
        fixed = ~self._shared & np.isfinite(sds)
        if not fixed.any():
            return True
        units = self._factor / np.maximum(np.linalg.norm(self._factor, axis=0), 1e-300)
        return bool(np.isfinite(sds).all() and abs(units[:, fixed].T @ units[:, self._shared]).max() < 1e-12)

    def spectrum(self, alpha: float) -> Spectrum:
        key = 1.0 if self.is_separable and self.alpha.is_learnt else alpha
        if key not in self._spectra:
            setup, count = self.setup, self.setup.summary.factor.count
            means, sds = setup.weights.gaussian(key)
            if self.flat:
                means, sds = np.zeros_like(means), np.full_like(sds, np.inf)
            rounding = count * (_ROUNDING * math.hypot(setup.spread, origin(setup.design))) ** 2 * len(means)
            if len(self._spectra) * len(means) ** 2 > 2**25:
                self._spectra.clear()
            shared = self._shared & self.is_separable
            self._spectra[key] = Spectrum.of(
                self._factor, self._target, count, setup.rank, means, sds, shared, rounding
            )
        return self._spectra[key]

    def log_likelihood(self, alpha_axis: np.ndarray, noise_axis: np.ndarray) -> np.ndarray:
        """ln p(t | alpha, beta) at every pair."""
        beta = self.noise.precision(noise_axis)
        return np.array([self.spectrum(alpha).log_marginal(alpha, beta) for alpha in self.alpha.precision(alpha_axis)])

    def log_joint(self, alpha_axis: np.ndarray, noise_axis: np.ndarray) -> np.ndarray:
        priors = self.alpha.log_prior(alpha_axis)[:, None] + self.noise.log_prior(noise_axis)
        return self.log_likelihood(alpha_axis, noise_axis) + priors

    def spans(self) -> list[tuple[float, float]]:
        """Where on each axis the data could plausibly put the scales."""
        setup, count = self.setup, self.setup.summary.factor.count
        size = max(float(np.linalg.norm(self._target)) / math.sqrt(count), setup.spread)
        floor = abs(setup.summary.factor.triangle[-1, -1]) / math.sqrt(count) if count > len(self._shared) else 0.0
        sizes = np.linalg.norm(self._factor[:, self._shared], axis=0) / math.sqrt(count)
        sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
        least = max(floor, 1e-16 * size)
        return [
            self.alpha.span(1e-3 * max(least, 1e-6 * size) / sizes.max(), 1e6 * size / sizes.min()),
            self.noise.span(least / 20, 50 * size),
        ]

    @cached_property
    def grid(self) -> Grid:
        """The posterior of the scales."""
        try:
            return fit_grid(self.log_joint, self.spans(), (0.7, 0.2 if self.noise.is_precision else 0.1))
        except Unbounded as error:
            raise self._improper(error) from None

    def nodes(self, alpha: np.ndarray, beta: np.ndarray, log_weights: np.ndarray) -> list[Nodes]:
        """The weights' posteriors at pairs of precisions, which must come sorted by alpha."""
        ends = np.flatnonzero((np.diff(alpha) != 0) & (not self.is_separable)) + 1
        parts = zip(*(np.split(values, ends) for values in (alpha, beta, log_weights)), strict=True)
        return [Nodes(self.setup.weights, self.spectrum(part[0][0]), *part) for part in parts]

    def perfect_fit(self) -> PosterityError:
        return PosterityError(
            "The model fits these rows perfectly, with rows to spare, so the noise sigma has no posterior: smaller is "
            "always better. Use method='ml' for the coefficients, or fix the noise precision with beta=."
        )

    def _improper(self, error: Unbounded) -> PosterityError:
        if error.axis == 0:
            return PosterityError("The posterior of alpha is improper. Give alpha a proper prior, such as a Gamma.")
        if error.upper == self.noise.is_precision:
            return self.perfect_fit()
        return PosterityError(
            f"Too few rows: with {counted(self.setup.summary.factor.count, 'row')} and these flat or very heavy-tailed "
            "priors, the posterior of sigma is improper. Add rows, or give sigma a prior such as HalfNormal."
        )
