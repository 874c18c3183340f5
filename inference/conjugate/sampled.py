"""The conjugate models from their PyMC definitions: for priors with no conjugate form, and on request."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ...models.base import Model
from ...models.categorical import TableSetup
from ...models.generative import GenerativeSetup
from ...tables.errors import NotAvailable, PosterityError
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import ScaleMixture, log_sum_exp
from ..posterior import Draws, Evidence, LeftOut, Posterior, Request
from ..sampling.outcome import Outcome, laplace_outcome, point_outcome
from ..sampling.posterior import SampledPosterior
from ..sampling.psis import smoothed_weights
from ..softmax import normalise
from .base import GenerativePosterior
from .joint import Average, HeldOut
from .parameters import Parameters
from .solver import restore_setup
from .table import TablePosterior

_PREDICTIVE_DRAWS = 1_000
_BLOCK_VALUES = 2**22
_MOST_FOR_MODE = 300  # The mode is found by differences, whose cost grows with the square of the parameters.


class SampledGenerative(GenerativePosterior, SampledPosterior):
    @cached_property
    def scorer(self) -> Average:  # type: ignore[override]
        return Average(list(self._thinned.joints()))

    def parameters(self) -> pd.DataFrame:
        values = self.draws.values
        parts = {name: values[name] for name in self.setup.dims if name in values and not name.startswith("z_")}
        if "corr" in parts:
            parts["corr"] = parts["corr"][..., self.pairs[0], self.pairs[1]]
        return self.labelled(parts).T

    def column(self, noise: bool) -> ScaleMixture:
        means, sds = self._thinned.means.reshape(-1, 1), self._thinned.roots.reshape(-1, 1)
        return ScaleMixture(np.full(means.shape, 1 / len(means)), means, noise * sds)

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        if self.target.kind != "numeric":
            return {}
        features, parameters = self.setup.features, Parameters(self.setup, draws)
        means, sds = parameters.means.reshape(-1, 1), parameters.roots.reshape(-1, 1)
        pit = ndtr((features.whole(table) - means) / sds * (1 if features.responses[0].increasing else -1))
        return {"pit": pit, "mean": means + features.origin[0], "variance": sds**2}

    def held_out(self, table: Table, detail: bool = False) -> HeldOut:
        return self._weighted(table)[0]

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        if not self.target.classes:
            return super().leave_one_out(rows, part)
        if len(self.draws) == 1:
            raise NotAvailable("Leave-one-out for this mode would need a refit for every row. Compare with folds=10.")
        held, pareto_k = self._weighted(rows.table if part is None else part)
        return replace(self.as_left_out(held, "PSIS"), pareto_k=pareto_k)

    def state(self) -> dict[str, Any]:
        return {**self.sampled_state(), "setup": self.setup.state(), "typical": self.typical_state()}

    @cached_property
    def _thinned(self) -> Parameters:
        return Parameters(self.setup, self.draws.thinned(_PREDICTIVE_DRAWS))

    def _weighted(self, table: Table) -> tuple[HeldOut, np.ndarray]:
        """A row leaves with its features, so draws are weighed by its joint likelihood, not by that of its class."""
        features, parameters, count = self.setup.features, Parameters(self.setup, self.draws), len(self.draws)
        x, classes = features.whole(table), features.classes(table)
        step = max(1, _BLOCK_VALUES // (count * features.class_count))
        (fitted, left), pareto_k = np.empty((2, features.class_count, len(table))), np.zeros(len(table))
        for start in range(0, len(table), step):
            rows = slice(start, start + step)
            log_joint = np.empty((count, features.class_count, len(classes[rows])))
            for part, some, tile in parameters.log_joints(x[:, rows]):
                log_joint[part, :, some] = tile
            ratios = -log_joint[:, classes[rows], np.arange(log_joint.shape[2])].T
            weights = np.ones(ratios.shape)
            if count > 1:
                ratios += 0 if self.log_correction is None else self.log_correction
                weights, pareto_k[rows] = smoothed_weights(ratios, self.efficiency)
            with np.errstate(divide="ignore"):
                left[:, rows] = log_sum_exp(log_joint + np.log(weights.T)[:, None])
            fitted[:, rows] = log_sum_exp(log_joint) - np.log(count)
        own, of_features, marginal = (classes, np.arange(len(table))), normalise(left), normalise(fitted)
        held = HeldOut(left[own], of_features, fitted[own].sum(), marginal.sum(), left.T)
        return held.on_own_scale(features, table), pareto_k


class SampledTable(TablePosterior, SampledPosterior):
    @property
    def probabilities(self) -> np.ndarray:
        return self.draws.values["p"].mean(axis=0).reshape(self.counts.shape)

    def parameters(self) -> pd.DataFrame:
        return pd.DataFrame(self.draws.values["p"], columns=self.index)

    def state(self) -> dict[str, Any]:
        return {**self.sampled_state(), "setup": self.setup.state()}


def solve(model: Model, rows: Rows, request: Request) -> Posterior:
    """For a subclass, whose definition may differ in its priors but keeps the names of the variables."""
    if request.method in ("exact", "ml", "evidence"):
        raise PosterityError(f"A subclass has no {request.method} route, as it may have changed the model. Use 'auto'.")
    return sample(model, model.bind(rows), rows, request, "")


def restore(model: Model, state: Mapping[str, Any], rows: Rows | None) -> Posterior:
    posterior = _holder(restore_setup(model, state))
    posterior.restore_sampled(state)
    if isinstance(posterior, SampledGenerative):
        posterior.restore_typical(state["typical"])
    return posterior


def sample(model: Model, setup: GenerativeSetup | TableSetup, rows: Rows, request: Request, obstacle: str) -> Posterior:
    definition, posterior = model.define(setup, rows.table), _holder(setup)
    keep = [each.name for each in definition.deterministics]
    if request.method in ("laplace", "map"):
        if posterior.parameter_count > _MOST_FOR_MODE:
            raise NotAvailable(f"This model has too many parameters for method={request.method!r}. Use method='auto'.")
        outcome = _about_mode(definition, keep, setup.coords, request)
    else:
        outcome = _by_nuts(definition, keep, request)
    posterior.method, posterior.route, posterior.draws = outcome.method, outcome.route, outcome.draws
    posterior.notes, posterior.log_correction = posterior.notes + outcome.notes, outcome.log_correction
    try:
        posterior.found_evidence = outcome.evidence()
    except NotAvailable as reason:
        posterior.found_evidence = str(reason)
    if obstacle and request.method == "auto":
        posterior.notes += (f"Sampled by NUTS, because {obstacle}.",)
    if not all(prior.is_proper for prior in setup.given.values()):
        posterior.found_evidence = "A flat prior is improper, so there is no evidence. Give proper priors."
    if isinstance(posterior, SampledGenerative):
        posterior.training = rows
        if isinstance(posterior.found_evidence, Evidence) and posterior.target.classes:
            posterior.found_evidence = replace(posterior.found_evidence, is_joint=True, scope=posterior.scope)
    return posterior


def _holder(setup: GenerativeSetup | TableSetup) -> SampledPosterior:
    return SampledTable(setup) if isinstance(setup, TableSetup) else SampledGenerative(setup)


def _by_nuts(definition: Any, keep: list[str], request: Request) -> Outcome:
    from ..sampling.nuts import run_nuts

    run = run_nuts(definition, request, keep=keep)
    return Outcome(run.draws, "nuts", run.route, lambda: run.evidence(request.rng("evidence")), run.notes)


def _about_mode(definition: Any, keep: list[str], coords: Mapping[str, Any], request: Request) -> Outcome:
    from ..sampling.compiled import Compiled
    from ..sampling.laplace import find_mode

    compiled = Compiled(definition, keep=keep)
    mode = find_mode(compiled.log_density, compiled.initial)
    if not mode.converged:
        raise NotAvailable("The search for the posterior's mode did not converge. Use method='auto'.")

    def as_draws(points: np.ndarray, chains: int) -> Draws:
        values = compiled.values(points)
        dims = {name: list(each) for name, each in definition.named_vars_to_dims.items() if name in values}
        return Draws(values, dims, coords, chains)

    if request.method == "laplace":
        return laplace_outcome(compiled.log_density, mode, as_draws, request)
    route = "MAP: the joint mode on PyMC's unconstrained scale, which is that of the logs of the scales."
    return point_outcome(mode.centre, None, as_draws, "map", route)
