"""A mixture's posterior, by whichever route."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...models.mixture import MixtureSetup, parameter_count
from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..classes import ClassPredictive
from ..posterior import POINT_METHODS, Draws, Request, Target, chains_for
from ..sampling.outcome import OutcomePosterior
from . import prior
from .chart import Chart
from .components import Components
from .gibbs import advance
from .modes import search
from .predictive import MixturePredictive, responsibilities
from .routes import Problem, at_point
from .variables import as_draws, components_of, reported

_PREDICTIVE_DRAWS = 1000
_REFIT_CHAINS, _REFIT_WARM_UP, _REFIT_LENGTH = 40, 30, 50


class MixturePosterior(OutcomePosterior):
    setup: MixtureSetup
    modes: Components | None = None  # What EM found, while it is at hand.

    def __init__(self, setup: MixtureSetup, rows: Rows | None, seed: int) -> None:
        self.training = None if rows is None else rows.table
        self.setup, self.seed, self.target = setup, seed, Target("density", setup.names)
        self.parameter_count = parameter_count(setup.components, len(setup.names))

    def points(self, table: Table) -> np.ndarray:
        """The standardised columns x rows."""
        return self.setup.standardised(self.observed(table))

    def tabulated(self, draws: Draws) -> pd.DataFrame:
        return reported(self.setup, draws)

    def observed(self, table: Table) -> np.ndarray:
        return self.setup.observed(table)

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        found = self._components(draws).log_density(self.points(table))
        found -= np.log(self.setup.spread).sum()
        return found

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        return self.setup.centre + self.setup.spread * self._components(draws).sample(len(table), rng)

    def predict(self, table: Table, noise: bool, seed: int) -> MixturePredictive:
        if not noise:
            raise NotAvailable("A mixture has no curve to separate from its noise. Leave out noise=False.")
        setup, table = self.setup, self.setup.design.select(table)
        index, outside, values = table.frame.index, setup.design.extrapolated(table), self.observed(table)
        log_proba, scored = responsibilities(setup, self._thinned, values)
        clusters = ClassPredictive(index, outside, tuple(range(setup.components)), log_proba)
        return MixturePredictive(
            index, outside, setup.names, values, self._score, self._new, seed, scored=scored, clusters=clusters
        )

    def draws_without(self, table: Table, position: int) -> Draws:
        """Many short chains, each from one of this posterior's draws."""
        if self.setup.given:
            raise NotAvailable("Under priors of your own, a mixture is not refitted for single rows.")
        rng, starts = np.random.default_rng([self.seed, position]), self._components(self.draws.thinned(_REFIT_CHAINS))
        charts = [Chart(self.setup, np.delete(self.points(table), position, axis=1), starts[:1])]
        settled = advance(charts, starts, 1, _REFIT_WARM_UP, rng)
        return as_draws(self.setup, advance(charts, settled, _REFIT_LENGTH, 1, rng), len(starts))

    def maximum_likelihood(self, rows: Rows) -> float:
        request, points = Request("ml", 1, self.seed), self.points(rows.table)
        modes = search(self.setup, points, request.rng("starts")) if self.modes is None else self.modes
        draws = self.draws if self.method == "ml" else at_point(Problem(self.setup, points, modes, request), "ml").draws
        return float(self.log_likelihood(rows.table, draws).sum())

    def priors(self) -> dict[str, str]:
        return self.setup.describe()

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return as_draws(self.setup, prior.draw_prior(self.setup, count, rng), chains_for(count))

    def log_prior(self, draws: Draws) -> np.ndarray:
        if self.method in POINT_METHODS:
            raise NotAvailable("A point estimate has no posterior draws to weigh against the prior.")
        return prior.log_prior(self.setup, self._components(draws))

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        """The density that the sampler draws from, at posterior draws and at draws from the prior."""
        if self.setup.given or self.method in POINT_METHODS or self.training is None:
            raise NotAvailable(
                "Only a posterior under the default priors, holding its rows, has a shortcut to certify."
            )
        near = self._all[rng.integers(len(self.draws), size=count // 2)]
        draws = as_draws(self.setup, Components.joined([near, prior.draw_prior(self.setup, count - len(near), rng)]), 1)
        return draws, self.log_prior(draws) + self.log_likelihood(self.training, draws).sum(axis=1)

    def state(self) -> dict[str, Any]:
        return {**self.sampled_state(), "setup": self.setup.state(), "seed": self.seed}

    def _score(self, values: np.ndarray) -> np.ndarray:
        return responsibilities(self.setup, self._thinned, values)[1]

    def _new(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows in random order, as many from one draw as from another."""
        at = self._all[rng.permutation(len(self.draws))[:count]]
        points = at.sample(-(-count // len(at)), rng).reshape(-1, len(self.setup.names))
        return self.setup.centre + self.setup.spread * points[rng.permutation(len(points))[:count]]

    def _components(self, draws: Draws) -> Components:
        return self._all if draws is self.draws else components_of(self.setup, draws.values)

    @cached_property
    def _all(self) -> Components:
        return components_of(self.setup, self.draws.values)

    @cached_property
    def _thinned(self) -> Components:
        return self._components(self.draws.thinned(_PREDICTIVE_DRAWS))
