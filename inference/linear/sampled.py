"""A Gaussian linear model by sampling or by Laplace: when that is asked for, or a prior rules out the exact route."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from ...models.families import LOG_2PI, normal_log_density
from ...models.linear import LinearModel, LinearSetup, Summary, origin
from ...models.scales import Scale
from ...tables.errors import NotAvailable, PosterityError
from ...tables.indexed import by_row
from ...tables.rows import Rows
from ...tables.spiked import Square, plus_diagonal
from ...tables.table import Table
from ..posterior import Draws, Evidence, LeftOut, Posterior, Request, Target
from ..predictive import NumericPredictive
from ..sampling.noisy import Curve, Noisy, NoisyDraws
from ..sampling.outcome import Outcome
from ..sampling.problem import Guess, Likelihood, Problem, ridge
from ..sampling.space import Space, Values
from ..sampling.weighted import WeightedPosterior
from .marginal import Marginal
from .point import PlugIn


def sample(model: LinearModel, setup: LinearSetup, rows: Rows, request: Request, obstacle: str) -> Posterior:
    posterior = SampledLinear(model, setup)
    if obstacle and request.method == "auto":
        posterior.notes += (f"There is no exact route, because {obstacle}. The posterior was sampled instead.",)
    return posterior.solved(rows, request)


def restore_sampled(model: LinearModel, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    return SampledLinear(model, LinearSetup.restore(state["setup"])).restored(state, rows)


def sd_of[T: (float, np.ndarray)](noise: Scale, stated: T) -> T:
    return stated**-0.5 if noise.is_precision else stated


def guessed_noise(noise: Scale, sd: float) -> dict[str, float]:
    return {noise.name: sd**-2 if noise.is_precision else sd}


def by_stated_noise(
    noise: Scale, stated: float, at: int, gradient: np.ndarray, curvature: Square
) -> tuple[np.ndarray, Square]:
    """Turn derivatives by ln sigma, at position `at`, into derivatives by the noise as it is stated."""
    is_noise = np.arange(len(gradient)) == at
    first = np.where(is_noise, (-0.5 if noise.is_precision else 1.0) / stated, 1.0)
    gradient = gradient * first
    return gradient, plus_diagonal(curvature * first * first[:, None], np.where(is_noise, gradient / stated, 0.0))


class GaussianNoise(Likelihood):
    """From the triangular factor alone, so that its cost does not grow with the rows."""

    def __init__(self, setup: LinearSetup, summary: Summary) -> None:
        triangle = summary.factor.triangle
        self.count, self.spread, self.scales = summary.factor.count, setup.spread, (setup.noise,)
        self.factor = triangle[:, :-1] @ setup.weights.to_working
        self.target = triangle[:, -1] + (origin(setup.design) - setup.weights.level) * triangle[:, 0]
        self.constant = summary.log_jacobian if math.isfinite(summary.log_jacobian) else 0.0

    def total(self, theta: np.ndarray, scales: Sequence[np.ndarray]) -> np.ndarray:
        sigma, squares = (
            sd_of(self.scales[0], scales[0]),
            ((self.target - theta[:, 0] @ self.factor.T) ** 2).sum(axis=1),
        )
        return self.constant - self.count * (np.log(sigma) + LOG_2PI / 2) - squares / (2 * sigma**2)

    def derivatives(self, theta: np.ndarray, scales: Sequence[float]) -> tuple[np.ndarray, Square]:
        sigma = np.float64(sd_of(self.scales[0], scales[0]))
        factor, residual = self.factor / sigma, (self.target - self.factor @ theta[0]) / sigma
        pull, squares = residual @ factor, residual @ residual
        gradient = np.append(pull, squares - self.count)
        curvature = np.block([[factor.T @ factor, 2 * pull[:, None]], [2 * pull, 2 * squares]])
        return by_stated_noise(self.scales[0], scales[0], len(pull), gradient, curvature)

    def guesses(self) -> list[Guess]:
        theta = ridge(self.factor.T @ self.factor, self.target @ self.factor)
        sd = float(np.linalg.norm(self.target - self.factor @ theta)) / math.sqrt(self.count)
        sd = max(sd, 1e-12 * self.spread) if self.count > len(theta) + 1 else self.spread / 2
        return [Guess(theta[None], guessed_noise(self.scales[0], sd))]


class SampledLinear(WeightedPosterior):
    """The noise is Gaussian unless a subclass gives `nus`."""

    setup: LinearSetup

    def __init__(self, model: LinearModel, setup: LinearSetup, tails: Sequence[Scale] = ()) -> None:
        super().__init__(model, setup)
        self.target = Target("numeric", (setup.design.response.expression.label,))
        self.space = Space(setup.weights, (setup.noise, *tails))
        self.parameter_count = len(setup.weights.names) + sum(each.is_learnt for each in (setup.noise, *tails))

    def likelihood(self, table: Table) -> Likelihood:
        return GaussianNoise(self.setup, Summary.of(self.setup.design, table))

    def vet(self, problem: Problem) -> None:
        setup = self.setup
        triangle, count = setup.summary.factor.triangle, setup.summary.factor.count
        flat = [self.space.common + k for k, slot in enumerate(self.space.given) if slot.prior.name == "Flat"]
        columns = triangle[:, :-1] @ setup.weights.to_working[:, flat]
        if flat and np.linalg.matrix_rank(columns / np.linalg.norm(columns, axis=0).clip(1e-300), 1e-12) < len(flat):
            raise PosterityError(
                "The posterior is improper: coefficients with flat priors are collinear, or outnumber the rows. "
                "Remove a term, or give them Normal priors."
            )
        rounding = 1e-14 * math.hypot(setup.spread, origin(setup.design)) * math.sqrt(count)
        if (
            setup.noise.is_learnt
            and count > len(triangle) - 1 >= triangle.shape[1] - 1
            and abs(triangle[-1, -1]) < rounding
        ):
            raise Marginal(setup).perfect_fit()

    def maximised(self, table: Table) -> Outcome:
        raise NotAvailable("Least squares is in closed form. Fit with method='ml'.")

    def maximum_likelihood(self, rows: Rows) -> float:
        return PlugIn(self.setup, "ml").maximum_likelihood(rows)

    def nus(self, values: Values) -> np.ndarray | None:
        return None

    def sigmas(self, values: Values) -> np.ndarray:
        return sd_of(self.setup.noise, self.space.stated(self.setup.noise, values))

    def derived(self, values: Values) -> dict[str, np.ndarray]:
        return {"sigma": self.sigmas(values)} if "beta" in self.space.slots else {}

    def reported_scales(self, values: Values) -> dict[str, np.ndarray]:
        return {"sigma": self.sigmas(values)}

    def observed(self, table: Table) -> np.ndarray:
        return self.setup.observed(table)

    def curves(self, table: Table, draws: Draws) -> np.ndarray:
        """Draws x rows of y(x), laid out row by row."""
        curves = self.setup.basis(table) @ self.space.theta(draws.values)[:, 0].T
        curves += self.setup.weights.level
        return curves.T

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        response, y = self.setup.design.response, self.observed(table)
        found = self.noise_log_density(response.forward(y), self.curves(table, draws), draws.values)
        if response.steps:
            found += response.log_jacobian(y)
        return found

    def noise_log_density(self, t: np.ndarray, curves: np.ndarray, values: Values) -> np.ndarray:
        """It may overwrite `curves`."""
        return normal_log_density(t, curves, self.sigmas(values)[:, None])

    def noise_cdf(self, z: np.ndarray, values: Values) -> np.ndarray:
        return ndtr(z)

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        response, curves = self.setup.design.response, self.curves(table, draws)
        sigma, nu = self.sigmas(draws.values)[:, None], self.nus(draws.values)
        below = self.noise_cdf((response.forward(self.observed(table)) - curves) / sigma, draws.values)
        with np.errstate(divide="ignore"):
            variance = sigma**2 if nu is None else sigma**2 * (nu / np.maximum(nu - 2, 0))[:, None]
        return {"pit": below, "mean": curves, "variance": variance}

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        curves, nu = self.curves(table, draws), self.nus(draws.values)
        noise = rng.standard_normal(curves.shape) if nu is None else rng.standard_t(nu[:, None], curves.shape)
        return self.setup.design.response.inverse(curves + self.sigmas(draws.values)[:, None] * noise)

    def predict(self, table: Table, noise: bool, seed: int) -> NumericPredictive:
        design, table = self.setup.design, self.setup.design.select(table)
        values, tail = design.values(table), self.setup.noise.gaussian_tail

        def block(rows: slice) -> Curve:
            matrix = by_row(design.matrix(values, rows))
            return Noisy(self._noisy, matrix, 1 / tail if tail else math.inf) if noise else Curve(self._noisy, matrix)

        def joint_sample(count: int, rng: np.random.Generator) -> np.ndarray:
            return block(slice(0, len(table))).sample(count, rng)

        width = max(len(design.columns), 16)
        return NumericPredictive(
            table.frame.index, design.extrapolated(table), block, width, design.response, seed, joint_sample
        )

    def evidence(self) -> Evidence:
        self.setup.log_jacobian()
        return super().evidence()

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        self.setup.log_jacobian()
        return super().leave_one_out(rows, part)

    @cached_property
    def _noisy(self) -> NoisyDraws:
        values, weights = self.draws.values, self.setup.weights
        working = self.space.theta(values)[:, 0] @ weights.to_working.T
        return NoisyDraws(working, weights.level, self.sigmas(values), self.nus(values))
