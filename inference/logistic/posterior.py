"""The posterior of a logistic or softmax model."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ...models.base import Model
from ...models.logistic import LogisticSetup
from ...tables.errors import NotAvailable, PosterityError, listed
from ...tables.evaluation import labels_of
from ...tables.indexed import Matrix, Multiplier, by_row
from ...tables.spiked import row_norms
from ...tables.survey import label_text
from ...tables.table import Table
from ..classes import ClassPredictive
from ..posterior import Draws, Target
from ..sampling.basis import Basis
from ..sampling.digests import Digests
from ..sampling.outcome import Outcome, point_outcome
from ..sampling.problem import Problem
from ..sampling.space import Space
from ..sampling.threads import one_thread
from ..sampling.weighted import WeightedPosterior
from ..softmax import exponentiate, picked
from .likelihood import Softmax, SteerableSoftmax
from .probabilities import log_softmax, mean_log_proba, own_log_proba

_BLOCK_VALUES = 2**18


class LogisticPosterior(WeightedPosterior):
    setup: LogisticSetup

    def __init__(self, model: Model, setup: LogisticSetup) -> None:
        super().__init__(model, setup)
        assert setup.design.outcome is not None
        self.outcome, (first, *others) = setup.design.outcome, map(label_text, setup.classes)
        self.target = Target("class", (self.outcome.label,), setup.classes)
        self.space = Space(setup.weights, (), len(others))
        self.parameter_count = self.space.weight_count
        meaning = f"Coefficients are for the log odds of each class against {first!r}."
        if len(others) == 1:
            meaning = f"The positive class is {others[0]!r}: coefficients are for its log odds against {first!r}."
        self.notes = (meaning, *self.notes)

    @property
    def outputs(self) -> list[str]:
        return self.setup.outputs

    def likelihood(self, table: Table) -> Softmax:
        rows = Basis(self.setup.design, self.setup.weights.to_working, table, self.space.outputs)
        return SteerableSoftmax(rows, self.setup.codes(table))

    def vet(self, problem: Problem) -> None:
        likelihood, space = problem.likelihood, self.space
        assert isinstance(likelihood, Softmax)
        if flat := [space.common + k for k, slot in enumerate(space.given) if slot.prior.name == "Flat"]:
            loose = Softmax(np.asarray(likelihood.basis)[:, flat], likelihood.codes, space.outputs)
            if loose.rank < len(flat) or loose.is_separated:
                raise PosterityError(
                    "The posterior is improper: the terms with flat priors are collinear, or separate the classes. "
                    "Give them proper priors, or leave them to the default."
                )
        if likelihood.is_separated:
            free = list(compress(space.weights.names, likelihood.unbounded(space.weights.to_raw)))
            self.notes += (
                "The predictors separate the classes, wholly or in part, so the data set no upper limit to some "
                f"coefficients{f' ({listed(free, 4)})' if free else ''}: their size is prior-driven, and there is no "
                "maximum-likelihood fit.",
            )

    def maximised(self, table: Table) -> Outcome:
        self.require_identified()
        # The working basis is well conditioned whatever the priors are.
        working = Softmax(self.setup.design.whole(table), self.setup.codes(table), self.space.outputs)
        if working.is_separated:
            raise NotAvailable(
                "The maximum-likelihood fit does not exist: the predictors separate the classes, so larger "
                "coefficients are always more likely. Use the default Bayesian fit, or method='map'."
            )
        mode, back = working.summit[0], np.linalg.solve(self.setup.weights.to_working, working.spanning)

        def as_draws(points: np.ndarray, chains: int) -> Draws:
            return Draws(self.space.weight_values(points.reshape(len(points), self.space.outputs, -1) @ back.T))

        return point_outcome(mode.centre, mode.root, as_draws, "ml", "Maximum likelihood by Newton's method.")

    def observed(self, table: Table) -> Any:
        return labels_of(self.outcome.expression, table, self.setup.design.states)

    @one_thread()
    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        basis, codes, theta = self.setup.basis(table), self.setup.codes(table), self.space.theta(draws.values)
        columns = np.ascontiguousarray(theta.T).reshape(theta.shape[2], -1)
        found, step = np.empty((len(table), len(draws))), max(_BLOCK_VALUES // 4 // columns.shape[1], 1)
        logits = Multiplier(columns)
        for start in range(0, len(table), step):
            rows = slice(start, start + step)
            found[rows] = own_log_proba(logits(basis[rows]).reshape(-1, self.space.outputs, len(draws)), codes[rows])
        return found.T

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        logits = self.space.theta(draws.values).swapaxes(0, 1) @ self.setup.basis(table).T
        return {"log_proba": log_softmax(logits, axis=0).transpose(1, 2, 0)}

    @one_thread()
    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        basis, found = self.setup.basis(table), np.empty((len(draws), len(table)), dtype=int)
        theta, step = self.space.theta(draws.values), max(_BLOCK_VALUES // (len(draws) * self.space.outputs), 64)
        for start in range(0, len(table), step):
            logits = theta @ basis[start : start + step].T
            weights = np.concatenate([np.zeros_like(logits[:, :1]), logits], axis=1)
            exponentiate(weights)
            found[:, start : start + step] = picked(weights, rng)
        return found

    @one_thread()
    def predict(self, table: Table, noise: bool, seed: int) -> ClassPredictive:
        design, table = self.setup.design, self.setup.design.select(table)
        log_proba = np.empty((len(table), len(self.setup.classes)))
        for rows, matrix in design.blocks(table, least_width=self.space.weight_count):
            log_proba[rows] = self._averaged(by_row(matrix))
        shares = np.array(self.outcome.means)
        return ClassPredictive(
            table.frame.index, design.extrapolated(table), self.setup.classes, log_proba, shares=shares
        )

    @cached_property
    def _digests(self) -> Digests:
        working = self.space.theta(self.draws.values) @ self.setup.weights.to_working.T
        return Digests(working.reshape(len(working), -1))

    @cached_property
    def _products(self) -> list[Multiplier]:
        """By each tier, as weights x (outputs x draws)."""
        shape = (-1, self.space.outputs, len(self.setup.weights.names))
        turned = (np.ascontiguousarray(tier.reshape(shape).T) for tier in self._digests.tiers)
        return [Multiplier(each.reshape(shape[2], -1)) for each in turned]

    @cached_property
    def _roots(self) -> list[np.ndarray]:
        """Of the covariance of each output's working weights."""
        parts = np.split(self._digests.root, self.space.outputs, axis=1)
        return [np.ascontiguousarray((np.linalg.qr(each, mode="r") if len(parts) > 1 else each).T) for each in parts]

    def _averaged(self, matrix: Matrix) -> np.ndarray:
        """Rows x classes of log probabilities, averaged over the posterior."""
        digests, outputs = self._digests, self.space.outputs
        spread = np.zeros(len(matrix))
        if digests.limits:
            spread = np.max([row_norms(matrix @ root) for root in self._roots], axis=0)

        def compute(tier: int, rows: np.ndarray) -> np.ndarray:
            logits = self._products[tier](matrix[rows])
            return mean_log_proba(logits.reshape(len(rows), outputs, len(digests.tiers[tier])))

        return digests.by_spread(spread, compute, outputs)
