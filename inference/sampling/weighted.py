"""The routes to the posterior of any model with weights and a few scales, and the result that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...models.base import Model
from ...models.standardising import redundancy_notes
from ...tables.errors import NotAvailable, PosterityError
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import Draws, LeftOut, Request, chains_for
from . import plug_in, routes
from .maximum import for_mode
from .outcome import Outcome, OutcomePosterior
from .problem import Likelihood, Problem
from .space import Space, Values
from .threads import one_thread

_REFIT_WORK = 10**10  # Some ten seconds.


class WeightedPosterior(OutcomePosterior, ABC):
    """A point estimate is one draw, and `errors` holds its standard errors."""

    space: Space
    rows: Rows | None

    def __init__(self, model: Model, setup: Any) -> None:
        self.model, self.setup, self.predictors = model, setup, setup.design.predictors
        self.notes = redundancy_notes(setup.redundancy)

    @abstractmethod
    def likelihood(self, table: Table) -> Likelihood: ...

    @abstractmethod
    def maximised(self, table: Table) -> Outcome:
        """The maximum-likelihood fit, or `NotAvailable` with the reason why there is none."""

    def problem(self, table: Table) -> Problem:
        return Problem(self.space, self.likelihood(table))

    def require_identified(self) -> None:
        """For maximum likelihood."""
        if self.setup.redundancy:
            raise NotAvailable(
                f"The maximum-likelihood fit is not identified: {self.setup.redundancy}. "
                "Remove a term, or use the default Bayesian fit."
            )

    def derived(self, values: Values) -> dict[str, np.ndarray]:
        """The PyMC model's Deterministics, other than `w`."""
        return {}

    def reported_scales(self, values: Values) -> dict[str, np.ndarray]:
        """What `estimates` lists after the coefficients, other than alpha."""
        return {}

    def vet(self, problem: Problem) -> None:
        """Refuse rows on which there is no posterior, and note what the user should know of them."""

    @one_thread()
    def solved(self, rows: Rows, request: Request) -> Self:
        """Run the route that was asked for, or the best one."""
        if request.method in ("exact", "evidence"):
            raise PosterityError(
                f"{type(self.model).__name__} has no closed form, so there is no {request.method} route. "
                "Use method='auto' to sample, or 'laplace', 'map' or 'ml' to approximate."
            )
        table, self.rows, self.seed = rows.table, rows, request.seed
        if request.method == "ml":
            outcome = self.maximised(table)
        else:
            problem = self.problem(table)
            self.vet(problem)
            outcome = routes.solve(problem, request, lambda: self.model.define(self.setup, table))
        probes = None if outcome.probes is None else self.named(outcome.probes)
        self.take(replace(outcome, draws=self.named(outcome.draws), probes=probes, notes=(*self.notes, *outcome.notes)))
        if self.errors is not None:
            self.errors[self.errors == 0] = math.nan  # What was held has no standard error.
        # An evaluation costs about as much as 5,000 multiplications, besides those of the design matrix, and one
        # parameter's diagnostics as much as two million.
        work = outcome.evaluations * (5000 + len(table) * (self.space.size + 20)) + 2_000_000 * self.space.size
        self.most_refits = int(np.clip(_REFIT_WORK // work, 1, 20)) if outcome.evaluations else 0
        return self

    def restored(self, state: Mapping[str, Any], rows: Rows | None) -> Self:
        self.restore_sampled(state)
        self.rows, self.seed = rows, state["seed"]
        return self

    def state(self) -> dict[str, Any]:
        return {**self.sampled_state(), "setup": self.setup.state(), "seed": self.seed}

    @property
    def complexity(self) -> tuple[float, ...]:
        """With as many weights, the model that is held by the larger fixed alpha is the simpler."""
        alpha = self.setup.weights.alpha
        return self.parameter_count, -alpha.prior if alpha and not alpha.is_learnt else 0.0

    @property
    def is_point(self) -> bool:
        return self.method in ("ml", "map")

    @property
    def outputs(self) -> list[str]:
        """The names of the rows of theta, where it has several."""
        return []

    def named(self, draws: Draws) -> Draws:
        """Draws of the free variables, with the PyMC model's Deterministics and dims."""
        weights, lead = self.space.weights, ["class"] if self.outputs else []
        coefficients = weights.coefficients(self.space.theta(draws.values))
        values = {"w": coefficients if lead else coefficients[:, 0], **self.derived(draws.values)}
        values |= dict(sorted(draws.values.items(), key=lambda item: item[0] == "z"))
        dims = {"w": [*lead, "coef"], "z": [*(["contrast"] if lead else []), "direction"]}
        dims |= {slot.name: lead for slot in self.space.given if lead}
        coords = weights.coords | ({"class": self.outputs, "contrast": np.arange(len(self.outputs))} if lead else {})
        return replace(draws, values=values, dims={k: v for k, v in dims.items() if k in values}, coords=coords)

    def summary(self, prob: float) -> pd.DataFrame:
        """A point's intervals for the scales are symmetric in their logs."""
        found = super().summary(prob)
        if self.is_point:
            scales = found.iloc[self.space.weight_count :]
            factor = np.exp(scales["upper"] / scales["mean"] - 1)
            found.loc[scales.index, ["lower", "upper"]] = np.c_[scales["mean"] / factor, scales["mean"] * factor]
        return found

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        if self.is_point:
            return plug_in.leave_one_out(self, rows, part)
        return super().leave_one_out(rows, part)

    def draws_without(self, table: Table, position: int) -> Draws:
        rest = table.take(np.arange(len(table)) != position)
        problem, request = self.problem(rest), Request("auto", 2000, self.seed + 1 + position)
        try:
            outcome = routes.sample(problem, request, lambda: self.model.define(self.setup, rest))
        except PosterityError as error:
            raise NotAvailable(str(error)) from None
        if outcome.notes:
            raise NotAvailable(outcome.notes[0])
        return outcome.draws

    @one_thread()
    def maximum_likelihood(self, rows: Rows) -> float:
        values = (self.draws if self.method == "ml" else self.maximised(rows.table).draws).values
        return float(Problem(self.space, self.likelihood(rows.table)).log_likelihood(values)[0])

    def priors(self) -> dict[str, str]:
        return self.setup.describe()

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return self.named(Draws(self.space.draw_prior(count, rng), chains=chains_for(count)))

    def log_prior(self, draws: Draws) -> np.ndarray:
        return self.space.log_prior(self._posterior_values(draws))

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        return self.space.log_prior(self._posterior_values(draws), top=True)

    def point_problem(self, table: Table) -> tuple[Problem, np.ndarray, list[int]]:
        """The density that a point estimate maximises, the point, and the coordinates that are held there."""
        problem, held = for_mode(Problem(self.space, self.likelihood(table)))
        if self.method == "ml":
            problem, held = Problem(self.space.flat(), problem.likelihood, has_prior=False), {}
        centre = problem.space.point(self.draws.values)
        return problem, centre, [*held.values(), *self.at_bounds(problem.space, centre)]

    def at_bounds(self, space: Space, point: np.ndarray) -> list[int]:
        """The coordinates of a point estimate that stopped at a limit, and not at a peak."""
        return []

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        """The density that the fast chain and Laplace use, around the mode and out into the tails."""
        space = self.space
        if self.rows is None:
            raise NotAvailable("This fit was loaded without its rows. Fit it again to verify it.")
        if space.is_hierarchical:
            raise NotAvailable("NUTS sampled the PyMC model itself, so there is no shortcut to certify.")
        problem = Problem(space, self.likelihood(self.rows.table))
        mode = problem.peaks()[0]
        steps = rng.standard_normal((count, space.size)) * rng.uniform(0.3, 3, (count, 1))
        points = mode.centre + steps @ mode.root.T
        return self.named(Draws(space.values(points))), replace(problem, plain=space.names).log_density(points)

    def _posterior_values(self, draws: Draws) -> Values:
        if self.is_point:
            raise NotAvailable("A point estimate has no posterior draws to weigh against the prior.")
        return draws.values

    @cached_property
    def _coefficient_names(self) -> list[str]:
        names = self.space.weights.names
        return [f"{name}[{label}]" for label in self.outputs for name in names] or list(names)

    def tabulated(self, draws: Draws) -> pd.DataFrame:
        weights, values, count = self.space.weights, draws.values, len(draws)
        rest = self.reported_scales(values)
        if "alpha" in self.space.slots and self.method != "ml":
            rest["alpha"] = values["alpha"]
        labels = {f"w_{position}": weights.names[position] for position, _ in weights.given}
        labels |= {f"w_{first}": self.setup.design.columns[first].term for _, first in weights.tied}
        for slot in self.space.slots.values():
            for name in values if slot.prior.is_hierarchical else ():
                if name.startswith(f"{slot.name}_"):
                    rest[labels.get(slot.name, slot.name) + name.removeprefix(slot.name)] = values[name]
        table = np.column_stack([values["w"].reshape(count, -1), *rest.values()])
        return pd.DataFrame(table, columns=[*self._coefficient_names, *rest], copy=False)
