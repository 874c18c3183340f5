"""`Logistic` with group terms, in non-centred coordinates: by walkers where they pass, or else by NUTS."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtri

from ...models.base import Model
from ...models.covariances import Values
from ...models.groups import is_known, is_new
from ...models.logistic import LogisticSetup
from ...models.priors import Prior
from ...tables.errors import NotAvailable, PosterityError
from ...tables.indexed import Multiplier
from ...tables.rows import Rows
from ...tables.survey import label_text
from ...tables.table import Table
from ..classes import ClassPredictive
from ..logistic.posterior import LogisticPosterior
from ..logistic.probabilities import log_softmax, mean_log_proba, own_log_proba
from ..posterior import Draws, Request, chains_for
from ..sampling.doubts import warned
from ..sampling.hamiltonian import run_walkers
from ..sampling.outcome import Outcome, no_evidence
from ..sampling.routes import walk_outcome
from ..sampling.walls import Walls
from .grouped import ADVICE, IMPROPER, Grouped
from .joint import Joint

_BLOCK_VALUES = 2**17
_FEWEST_GROUPS = 8  # Fewer leave their sd so loose that walkers of one step size diverge.


class GroupedLogistic(Grouped, LogisticPosterior):
    setup: LogisticSetup
    method = "nuts"
    most_refits = 5

    def __init__(self, model: Model, setup: LogisticSetup) -> None:
        super().__init__(model, setup)
        self.parameter_count += len(self.effects.labels)
        self.describe_groups()

    def solved(self, rows: Rows, request: Request) -> Self:
        if request.method not in ("auto", "nuts"):
            raise PosterityError(
                f"There is no {request.method} route for Logistic with group terms, whose effects cannot be integrated "
                "out in closed form. Use method='auto' to sample."
            )
        self.effects.require_room(request.draws)
        self.vet(self.problem(rows.table))
        outcome, is_proper = self._run(rows.table, request), self.setup.weights.is_proper and self.effects.is_proper
        evidence = outcome.evidence if is_proper else no_evidence(IMPROPER)
        self.rows, self.seed, notes = rows, request.seed, (*self.notes, *outcome.notes)
        warned(*outcome.notes)
        self.take(replace(outcome, draws=self.named(outcome.draws), evidence=evidence, notes=notes))
        return self

    def _run(self, table: Table, request: Request) -> Outcome:
        if request.method == "auto" and self._can_walk and not (outcome := self._walked(table, request)).notes:
            return outcome
        from ..sampling.nuts import run_nuts

        run = run_nuts(self.model.define(self.setup, table), request, target_accept=0.9, advice=ADVICE, warn=False)
        return Outcome(run.draws, "nuts", run.route, partial(run.evidence, request.rng("evidence")), run.notes)

    @property
    def _can_walk(self) -> bool:
        priors = [each.prior for each in self.effects.scales]
        is_plain = not self.space.slots and not any(isinstance(p, Prior) and p.is_hierarchical for p in priors)
        fewest = min(len(each.levels) for each in self.effects.groupings)
        return is_plain and self.space.outputs == 1 and fewest >= _FEWEST_GROUPS

    def _walked(self, table: Table, request: Request) -> Outcome:
        joint = Joint(self.setup, self.space.fixed_sds, table)
        walk = run_walkers(joint.log_density, joint.force, Walls.of(joint.rough()), request.draws, request.rng("hmc"))
        return walk_outcome(walk, joint.log_density, lambda at, chains: Draws(joint.values(at), chains=chains), request)

    def named(self, draws: Draws) -> Draws:
        values, draws = self.effects.completed(draws.values), super().named(draws)
        values["w"] = draws.values["w"]
        values = {name: values[name] for name in ("w", "sd", "cor", *values) if name in values}
        dims = {name: each for name, each in (*draws.dims.items(), *self.effects.dims.items()) if name in values}
        return replace(draws, values=values, dims=dims, coords={**draws.coords, **self.effects.coords})

    def reported_scales(self, values: Values) -> dict[str, np.ndarray]:
        return dict(zip(self.effects.labels, np.hstack(list(self.effects.components(values).values())).T, strict=True))

    def draws_without(self, table: Table, position: int) -> Draws:
        rest = table.take(np.arange(len(table)) != position)
        run = self._run(rest, Request("nuts" if self.method == "nuts" else "auto", 2000, self.seed + 1 + position))
        if run.notes:
            raise NotAvailable(run.notes[0])
        return self.named(run.draws)

    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        codes = self.setup.codes(table)
        return np.vstack([own_log_proba(each, codes[rows]) for rows, each in self._logits(table, draws.values)]).T

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        return {"log_proba": np.hstack([each for _, each in self._log_probas(table, draws.values)])}

    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        below = (np.exp(each[..., :-1]).cumsum(axis=2) for _, each in self._log_probas(table, draws.values))
        return np.hstack([(rng.random((*each.shape[:2], 1)) > each).sum(axis=2) for each in below])

    def predict(self, table: Table, noise: bool, seed: int) -> ClassPredictive:
        design = self.setup.design
        table = self.effects.select(design, table)
        log_proba = np.empty((len(table), len(self.setup.classes)))
        for rows, each in self._logits(table, self.draws.values, any_group=noise):
            log_proba[rows] = mean_log_proba(each)
        extrapolated, shares = self.effects.extrapolated(design, table), np.array(self.outcome.means)
        return ClassPredictive(table.frame.index, extrapolated, self.setup.classes, log_proba, shares=shares)

    def _log_probas(self, table: Table, values: Values) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of draws x rows x classes."""
        return ((rows, log_softmax(each, axis=1).transpose(2, 0, 1)) for rows, each in self._logits(table, values))

    def _logits(self, table: Table, values: Values, any_group: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of rows x outputs x draws. A new group has the effects of `_new_effects`."""
        theta, design = (self.space.theta(values) @ self.setup.weights.to_working.T).T, self.setup.design
        inputs, columns = design.values(table), np.ascontiguousarray(theta).reshape(len(theta), -1)
        terms = [term for k, _, _ in self.effects for term in self._terms(k, table, values, any_group)]
        step, product = max(1, _BLOCK_VALUES // columns.shape[1]), Multiplier(columns)
        for start in range(0, len(table), step):
            logits = product(design.matrix(inputs, rows := slice(start, min(start + step, len(table)))))
            for effects, positions, column in terms:
                logits += effects[positions[rows]] * column[rows, None]
            yield rows, logits.reshape(-1, *theta.shape[1:])

    def _terms(self, number: int, table: Table, values: Values, any_group: bool) -> Iterator[tuple[np.ndarray, ...]]:
        """For each varying coefficient: groups x (outputs x draws) of effects, each row's group, and its input."""
        grouping, covariance = self.effects.groupings[number], self.effects.covariances[number]
        codes, count, basis = grouping.codes(table), len(grouping.levels), self.effects.basis(number, table)
        known, fresh = is_known(codes, count), is_new(codes, count, any_group)
        present, positions = np.unique(codes * known, return_inverse=True)
        for term, column in enumerate((basis @ np.linalg.inv(covariance.to_raw)).T):
            effects = np.ascontiguousarray(values[f"u_{number}"][..., present, term].T)
            yield effects.reshape(len(present), math.prod(effects.shape[1:])), positions, column * known
            if fresh.any():
                new = self._new_effects(values)[number][..., term].T.reshape(1, -1)
                yield new, np.zeros(len(table), int), basis[:, term] * fresh

    def _new_effects(self, values: Values) -> list[np.ndarray]:
        """A new group's effects in each draw, draws x outputs x terms, from evenly spread normals in a random order."""
        count, found = len(values["w"]), []
        rng = Request("nuts", count, self.seed).rng("new groups")
        normals = ndtri((np.arange(count) + 0.5) / count)[:, None, None]
        for each in self.effects.covariances:
            offsets = rng.permuted(np.tile(normals, (1, self.space.outputs, each.width)), axis=0)
            found.append(self.effects.mixing @ offsets @ each.root(values).mT)
        return found

    def maximum_likelihood(self, rows: Rows) -> float:
        raise NotAvailable("With group terms the likelihood of a logistic model has no closed form to maximise.")

    def priors(self) -> dict[str, str]:
        return super().priors() | self.effects.describe()

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        values = {**self.space.draw_prior(count, rng), **self.effects.draw_prior(count, rng)}
        return self.named(Draws(values, chains=chains_for(count)))

    def log_prior(self, draws: Draws) -> np.ndarray:
        return super().log_prior(draws) + self.effects.log_prior(draws.values)

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        return super().log_top_prior(draws) + self.effects.log_top_prior(draws.values)

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        if self.method == "nuts":
            raise NotAvailable("This fit ran NUTS on the PyMC model itself, so it has no shortcut to certify.")
        if self.rows is None:
            raise NotAvailable("This fit was loaded without its rows. Fit it again to verify it.")
        joint = Joint(self.setup, self.space.fixed_sds, self.rows.table)
        points = joint.rough().draw(count, rng)[0]
        jacobians = joint.axes.log_slopes(points[:, joint.width :]).sum(axis=1) + np.log(joint.sds).sum()
        return Draws(joint.values(points)), joint.log_density(points) - jacobians

    def effect_summary(self, number: int, prob: float) -> np.ndarray:
        effects = self.draws.values[f"u_{number}"]
        ends = np.quantile(effects, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        return np.moveaxis(np.array([effects.mean(axis=0), effects.std(axis=0), *ends]), -2, 1)

    def variance_draws(self) -> tuple[Values, np.ndarray]:
        """The noise is that of the latent logistic variable whose sign is the class."""
        return self.draws.values, np.full(len(self.draws), np.pi**2 / 3)

    def pooling(self, rows: Rows, number: int, prob: float) -> dict[str, np.ndarray]:
        """A group's own log odds are often infinite, so this is in class shares, less those without its effect."""
        table, grouping, values = rows.table, self.effects.groupings[number], self.draws.thinned(400).values
        codes, classes, count = grouping.codes(table), self.setup.codes(table), len(grouping.levels)

        def shares(values: Values) -> np.ndarray:
            totals = np.zeros((count, len(values["w"]), len(self.setup.classes)))
            for part, each in self._log_probas(table, values):
                np.add.at(totals, codes[part], np.exp(each).swapaxes(0, 1))
            return totals / grouping.sizes[:, None, None]

        fitted, base = shares(values), shares({**values, f"u_{number}": 0 * values[f"u_{number}"]}).mean(axis=1)
        found = {}
        for at, label in list(enumerate(self.setup.classes))[1:]:
            ends = np.quantile(fitted[..., at], [(1 - prob) / 2, (1 + prob) / 2], axis=1)
            own = np.bincount(codes, classes == at, count) / grouping.sizes
            found[f"share of {label_text(label)}"] = np.array([own, fitted[..., at].mean(axis=1), *ends]) - base[:, at]
        return found
