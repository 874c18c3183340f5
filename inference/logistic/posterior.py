"""The posterior of a logistic or softmax model."""

from functools import cached_property
from typing import Any

import numpy as np

from ...models.base import Model
from ...models.logistic import LogisticSetup
from ...tables.errors import NotAvailable, PosterityError
from ...tables.evaluation import labels_of
from ...tables.survey import label_text
from ...tables.table import Table
from ..classes import ClassPredictive
from ..distributions import log_sum_exp
from ..posterior import Draws, Target
from ..sampling import routes
from ..sampling.digests import Digests
from ..sampling.laplace import Mode
from ..sampling.problem import Problem
from ..sampling.space import Space
from ..sampling.threads import one_thread
from ..sampling.weighted import WeightedPosterior
from .likelihood import Softmax, log_softmax

_BLOCK_VALUES = 2**18
_SAFE_LOGIT = 300.0  # Up to here, a probability neither overflows nor underflows.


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
        return [label_text(label) for label in self.setup.classes[1:]] if self.space.outputs > 1 else []

    def likelihood(self, table: Table) -> Softmax:
        return Softmax(self.setup.basis(table), self.setup.codes(table), self.space.outputs)

    def vet(self, problem: Problem) -> None:
        likelihood, space = problem.likelihood, self.space
        assert isinstance(likelihood, Softmax)
        if flat := [space.common + k for k, slot in enumerate(space.given) if slot.prior.name == "Flat"]:
            loose = Softmax(likelihood.basis[:, flat], likelihood.codes, space.outputs)
            if loose.spanning.shape[1] < len(flat) or loose.is_separated:
                raise PosterityError(
                    "The posterior is improper: the terms with flat priors are collinear, or separate the classes. "
                    "Give them proper priors, or leave them to the default."
                )
        if likelihood.is_separated:
            self.notes += (
                "The predictors separate the classes, wholly or in part, so the data set no upper limit to some "
                "coefficients: their size is prior-driven, and there is no maximum-likelihood fit.",
            )

    def maximised(self, table: Table) -> routes.Answer:
        if self.setup.redundancy:
            raise NotAvailable(
                f"The maximum-likelihood fit is not identified: {self.setup.redundancy}. "
                "Remove a term, or use the default Bayesian fit."
            )
        # The working basis is well conditioned whatever the priors are.
        working = Softmax(self.setup.design.whole(table), self.setup.codes(table), self.space.outputs)
        if working.is_separated:
            raise NotAvailable(
                "The maximum-likelihood fit does not exist: the predictors separate the classes, so larger "
                "coefficients are always more likely. Use the default Bayesian fit, or method='map'."
            )
        mode: Mode = working.summit[0]
        points = mode.centre + routes.NUDGE * np.vstack([np.zeros(len(mode.centre)), mode.root.T, -mode.root.T])
        back = np.linalg.solve(self.setup.weights.to_working, working.spanning)
        theta = points.reshape(len(points), self.space.outputs, -1) @ back.T
        found, spread = Draws(self.space.weight_values(theta[:1])), self.space.weight_values(theta[1:])
        return routes.Answer("ml", "Maximum likelihood by Newton's method.", found, spread=spread)

    def observed(self, table: Table) -> Any:
        return labels_of(self.outcome.expression, table, self.setup.design.states)

    @one_thread()
    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        basis, codes, theta = self.setup.basis(table), self.setup.codes(table), self.space.theta(draws.values)
        columns = np.ascontiguousarray(theta.T).reshape(theta.shape[2], -1)
        found, step = np.empty((len(table), len(draws))), max(_BLOCK_VALUES // 4 // columns.shape[1], 8)
        for start in range(0, len(table), step):
            rows = slice(start, start + step)
            found[rows] = _own_log_proba(basis[rows], codes[rows], columns, self.space.outputs)
        return found.T

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        return {"log_proba": self._log_proba(self.setup.basis(table), draws).transpose(1, 2, 0)}

    @one_thread()
    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        basis, found = self.setup.basis(table), np.empty((len(draws), len(table)), dtype=int)
        step = max(_BLOCK_VALUES // (len(draws) * self.space.outputs), 1)
        for start in range(0, len(table), step):
            below = np.exp(self._log_proba(basis[start : start + step], draws)[:-1]).cumsum(axis=0)
            found[:, start : start + step] = (rng.random(below.shape[1:]) > below).sum(axis=0)
        return found

    @one_thread()
    def predict(self, table: Table, noise: bool, seed: int) -> ClassPredictive:
        design, table = self.setup.design, self.setup.design.select(table)
        log_proba = np.empty((len(table), len(self.setup.classes)))
        for rows, matrix in design.blocks(table, least_width=self.space.weight_count):
            log_proba[rows] = self._averaged(np.ascontiguousarray(matrix))
        shares = np.array(self.outcome.means)
        return ClassPredictive(
            table.frame.index, design.extrapolated(table), self.setup.classes, log_proba, shares=shares
        )

    def _log_proba(self, basis: np.ndarray, draws: Draws) -> np.ndarray:
        """Classes x draws x rows."""
        return log_softmax(self.space.theta(draws.values).swapaxes(0, 1) @ basis.T, axis=0)

    @cached_property
    def _digests(self) -> Digests:
        working = self.space.theta(self.draws.values) @ self.setup.weights.to_working.T
        return Digests(working.reshape(len(working), -1))

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        """Each tier as (outputs x draws) x weights."""
        shape = (-1, self.space.outputs, len(self.setup.weights.names))
        return [tier.reshape(shape).swapaxes(0, 1).reshape(-1, shape[2]) for tier in self._digests.tiers]

    def _averaged(self, matrix: np.ndarray) -> np.ndarray:
        """Rows x classes of log probabilities, averaged over the posterior."""
        digests, outputs = self._digests, self.space.outputs
        spread = np.zeros(len(matrix))
        if digests.limits:
            roots = np.split(digests.root, outputs, axis=1)
            spread = np.sqrt(np.max([np.einsum("ij,ij->i", matrix @ (r.T @ r), matrix) for r in roots], axis=0).clip(0))

        def compute(tier: int, rows: np.ndarray) -> np.ndarray:
            count = len(digests.tiers[tier])
            logits = (matrix[rows] @ self._columns[tier].T).reshape(len(rows), outputs, count)
            if not max(logits.max(initial=0), -logits.min(initial=0)) < _SAFE_LOGIT:
                with np.errstate(invalid="ignore"):
                    return log_sum_exp(log_softmax(logits, axis=1), axis=2) - np.log(count)
            odds = np.exp(logits, out=logits)
            first = odds.sum(axis=1) + 1 if outputs > 1 else odds[:, 0] + 1
            np.reciprocal(first, out=first)
            return np.log(np.column_stack([first.sum(axis=1), np.vecdot(odds, first[:, None])]) / count)

        return digests.by_spread(spread, compute, outputs)


def _own_log_proba(basis: np.ndarray, codes: np.ndarray, columns: np.ndarray, outputs: int) -> np.ndarray:
    """Rows x draws of the log probability of each row's own class."""
    if outputs > 1:
        return log_softmax((basis @ columns).reshape(len(basis), outputs, -1), axis=1)[np.arange(len(codes)), codes]
    against = (basis * (1 - 2 * codes)[:, None]) @ columns
    if against.max() > _SAFE_LOGIT:
        return -np.logaddexp(0, against)
    return np.negative(np.log1p(np.exp(against, out=against), out=against), out=against)
