"""The routes to the posterior of any model with weights and a few scales, and the result that they share."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...models.base import Model
from ...tables.errors import NotAvailable, PosterityError
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import Draws, LeftOut, Request, chains_for
from . import plug_in, routes
from .convergence import SamplingWarning
from .posterior import SampledPosterior
from .problem import Likelihood, Problem
from .space import Space, Values
from .threads import one_thread

_REFIT_WORK = 10**10  # Some ten seconds.


class WeightedPosterior(SampledPosterior, ABC):
    """A point estimate is one draw, and `errors` holds its standard errors."""

    space: Space
    rows: Rows | None
    errors: np.ndarray | None = None

    def __init__(self, model: Model, setup: Any) -> None:
        self.model, self.setup, self.predictors = model, setup, setup.design.predictors
        if setup.redundancy:
            self.notes = (f"The data do not fix every coefficient, as {setup.redundancy}. The prior decides the rest.",)

    @abstractmethod
    def likelihood(self, table: Table) -> Likelihood: ...

    @abstractmethod
    def maximised(self, table: Table) -> routes.Answer:
        """The maximum-likelihood fit, or `NotAvailable` with the reason why there is none."""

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
            answer = self.maximised(table)
        else:
            problem = Problem(self.space, self.likelihood(table))
            self.vet(problem)
            answer = routes.solve(problem, request, lambda: self.model.define(self.setup, table))
        for doubt in answer.doubts:
            warnings.warn(doubt, SamplingWarning, stacklevel=2)
        self.method, self.route, self.notes = answer.method, answer.route, (*self.notes, *answer.doubts)
        self.draws, self.found_evidence = self.named(answer.draws), answer.evidence
        self.log_correction = answer.log_correction
        # An evaluation costs about as much as 5,000 multiplications, besides those of the design matrix.
        work = answer.evaluations * (5000 + len(table) * (self.space.size + 20))
        self.most_refits = int(np.clip(_REFIT_WORK // work, 1, 20)) if work else 0
        if answer.spread is not None:
            self.errors = self._errors(answer.spread)
        return self

    def restored(self, state: Mapping[str, Any], rows: Rows | None) -> Self:
        self.restore_sampled(state)
        self.rows, self.seed, self.errors = rows, state["seed"], state["errors"]
        return self

    def state(self) -> dict[str, Any]:
        return {**self.sampled_state(), "setup": self.setup.state(), "seed": self.seed, "errors": self.errors}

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

    def parameters(self) -> pd.DataFrame:
        return self._tabulated(self.draws.values)

    def summary(self, prob: float) -> pd.DataFrame:
        """For a point, Wald intervals from the curvature there."""
        if self.errors is None:
            return super().summary(prob)
        means, reach = self.estimates(), ndtri((1 + prob) / 2) * self.errors
        lower, upper = means - reach, means + reach
        scales = np.arange(len(means)) >= self.space.weight_count
        with np.errstate(all="ignore"):
            lower[scales], upper[scales] = (
                (means * np.exp(-reach / means))[scales],
                (means * np.exp(reach / means))[scales],
            )
        return pd.DataFrame({"mean": means, "sd": self.errors, "lower": lower, "upper": upper})

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        if self.is_point:
            return plug_in.leave_one_out(self, rows, part)
        return super().leave_one_out(rows, part)

    def draws_without(self, table: Table, position: int) -> Draws:
        rest = table.take(np.arange(len(table)) != position)
        problem, request = Problem(self.space, self.likelihood(rest)), Request("auto", 2000, self.seed + 1 + position)
        try:
            answer = routes.solve(problem, request, lambda: self.model.define(self.setup, rest), with_evidence=False)
        except PosterityError as error:
            raise NotAvailable(str(error)) from None
        if answer.doubts:
            raise NotAvailable(answer.doubts[0])
        return answer.draws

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
        problem, held = routes.for_mode(Problem(self.space, self.likelihood(table)))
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

    def _tabulated(self, values: Values) -> pd.DataFrame:
        weights, count = self.space.weights, len(values["w"])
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

    def _errors(self, spread: dict[str, np.ndarray]) -> np.ndarray:
        """The delta method, from the values a short step either side of the point along each axis of its Gaussian."""
        ahead, behind = np.split(self._tabulated(self.named(Draws(spread)).values).to_numpy(), 2)
        errors = np.linalg.norm(ahead - behind, axis=0) / (2 * routes.NUDGE)
        return np.where(errors > 0, errors, math.nan)
