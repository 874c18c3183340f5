"""What every route to a Gaussian linear model shares: its likelihood, its prior, and the least-squares fit."""

import math
from abc import ABC
from typing import Any

import numpy as np

from ...models.families import LOG_2PI, normal_log_density
from ...models.linear import LinearSetup
from ...models.priors import Prior
from ...models.scales import Scale
from ...models.standardising import redundancy_notes
from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import Draws, Posterior, Target, chains_for
from .marginal import Marginal


class LinearPosterior(Posterior, ABC):
    setup: LinearSetup

    def __init__(self, setup: LinearSetup) -> None:
        self.setup = setup
        self.target = Target("numeric", (setup.design.response.expression.label,))
        self.predictors = setup.design.predictors
        self.parameter_count = len(setup.weights.names) + setup.noise.is_learnt
        self.notes = redundancy_notes(setup.redundancy)

    @property
    def complexity(self) -> tuple[float, ...]:
        """With as many weights, the model that is held by the larger fixed alpha is the simpler."""
        alpha = self.setup.weights.alpha
        return self.parameter_count, -alpha.prior if alpha and not isinstance(alpha.prior, Prior) else 0.0

    def observed(self, table: Table) -> np.ndarray:
        return self.setup.observed(table)

    def curves(self, table: Table, draws: Draws) -> np.ndarray:
        """y(x) for each draw."""
        weights = self.setup.weights
        return weights.level + weights.theta(draws.values) @ self.setup.basis(table).T

    def sigmas(self, draws: Draws) -> np.ndarray:
        """The noise sd of each draw, as a column."""
        if "sigma" in draws.values:
            return draws.values["sigma"][:, None]
        return self.setup.noise.precision(np.zeros((len(draws), 1))) ** -0.5

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        response, y = self.setup.design.response, self.observed(table)
        log_density = normal_log_density(response.forward(y), self.curves(table, draws), self.sigmas(draws))
        return log_density + response.log_jacobian(y)

    def transformed_sample(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """New values of t."""
        curves = self.curves(table, draws)
        return curves + self.sigmas(draws) * rng.standard_normal(curves.shape)

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        return self.setup.design.response.inverse(self.transformed_sample(table, draws, rng))

    def maximum_likelihood(self, rows: Rows) -> float:
        setup, count = self.setup, self.setup.summary.factor.count
        if setup.redundancy:
            raise NotAvailable(f"The maximum-likelihood fit is not identified: {setup.redundancy}.")
        residual = Marginal(setup).spectrum(1.0).residual
        if setup.noise.is_learnt and not residual:
            raise NotAvailable("The maximum-likelihood fit is perfect, so its likelihood is infinite.")
        beta = count / residual if setup.noise.is_learnt else float(setup.noise.precision(np.zeros(())))
        return 0.5 * (count * (math.log(beta) - LOG_2PI) - beta * residual) + self.setup.log_jacobian()

    def priors(self) -> dict[str, str]:
        return self.setup.describe()

    def learnt_scales(self) -> list[tuple[Scale, Prior]]:
        scales = (self.setup.noise, self.setup.weights.alpha)
        return [(scale, scale.prior) for scale in scales if scale and isinstance(scale.prior, Prior)]

    def as_draws(self, theta: np.ndarray, scales: dict[str, np.ndarray]) -> Draws:
        """Name draws as the PyMC model does. `scales` holds the learnt ones."""
        weights = self.setup.weights
        values = weights.variables(theta)
        sigma = {"sigma": scales["beta"] ** -0.5} if "beta" in scales else {}
        values = {"w": values.pop("w"), **sigma, **scales, **values}
        return Draws(values, {"w": ["coef"], "z": ["direction"]}, weights.coords, chains_for(len(theta)))

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        scales = {scale.name: prior.draw(count, rng) for scale, prior in self.learnt_scales()}
        return self.as_draws(self.setup.weights.draw_prior(self.alphas(scales, count), rng), scales)

    def log_prior(self, draws: Draws) -> np.ndarray:
        weights = self.setup.weights
        total = weights.log_prior(weights.theta(draws.values), self.alphas(draws.values, len(draws)))
        return total + sum(prior.log_density(draws.values[scale.name]) for scale, prior in self.learnt_scales())

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        if "alpha" not in draws.values or "z" not in draws.values:
            return self.log_prior(draws)
        shared = draws.values["z"][:, self.setup.weights.shared]
        return self.log_prior(draws) - normal_log_density(shared, 0.0, draws.values["alpha"][:, None] ** -0.5).sum(
            axis=1
        )

    def alphas(self, values: dict[str, np.ndarray], count: int) -> np.ndarray:
        """alpha for each draw, learnt or not."""
        alpha = self.setup.weights.alpha
        return values["alpha"] if "alpha" in values else alpha.precision(np.zeros(count)) if alpha else np.ones(count)

    def state(self) -> dict[str, Any]:
        return {"method": self.method, "setup": self.setup.state()}
