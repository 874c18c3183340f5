"""The figures by which models are compared, and how each is had from one fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...tables.errors import NotAvailable
from ..accuracy import held_out_error, training_error
from ..fit import SAMPLE_ROWS, Fit
from ..posterior import standard_error


@dataclass(frozen=True)
class Criterion:
    """A column of the table. `direction` says which way is better, and `error` names the column of its error."""

    title: str
    direction: Literal["higher", "lower", ""]
    meaning: str
    error: str | None = None


CRITERIA = {
    "elpd_loo": Criterion("LOO", "higher", "Log score of each row when it is left out, summed.", "se"),
    "elpd_kfold": Criterion("k-fold", "higher", "Log score of each fold under a fit to the rest, summed.", "se_kfold"),
    "elpd_test": Criterion("Test set", "higher", "Log score of the held-out rows, summed.", "se_test"),
    "elpd_diff": Criterion("Behind the best", "higher", "The ranking score less the best model's.", "dse"),
    "weight": Criterion("Stacking weight", "", "Share in the blend of models that predicts unseen rows best."),
    "p_loo": Criterion("Effective parameters", "", "How much better the rows score when fitted than when left out."),
    "parameters": Criterion("Parameters", "", "Free parameters, the noise included."),
    "elpd_waic": Criterion("WAIC", "higher", "An approximation to LOO from the full fit alone.", "se_waic"),
    "aic": Criterion("AIC", "lower", "2k - 2 ln L at the maximum likelihood, for k parameters."),
    "bic": Criterion("BIC", "lower", "k ln N - 2 ln L at the maximum likelihood."),
    "log_evidence": Criterion("Log evidence", "higher", "ln p(data | model). It depends on the priors.", "se_evidence"),
    "bayes_factor": Criterion("Bayes factor", "higher", "The evidence over that of the model with the most."),
    "probability": Criterion("Probability", "higher", "Of each model that has an evidence, if all began equal."),
    "rmse_train": Criterion("Training RMSE", "lower", "Root mean square error on the fitted rows."),
    "rmse_loo": Criterion("Held-out RMSE", "lower", "Root mean square error on each row when it is left out."),
    "error_train": Criterion("Training error", "lower", "Share of the fitted rows given the wrong class."),
    "error_loo": Criterion("Held-out error", "lower", "Share given the wrong class when left out.", "se_error"),
}
_ERRORS = {"numeric": ("rmse_train", "rmse_loo"), **dict.fromkeys(("class", "labels"), ("error_train", "error_loo"))}


@dataclass
class Scorecard:
    """One model's figures, the method of each, the reason for each that it lacks, and its pointwise scores."""

    values: dict[str, float] = field(default_factory=dict)
    methods: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    pointwise: dict[str, np.ndarray] = field(default_factory=dict)
    scope: frozenset[str] | None = None  # The features that its evidence explains too, if any.

    def attempt(self, columns: tuple[str, ...], measure: Callable[[], None]) -> None:
        """Run a measurement; where it does not apply, keep the reason for its columns."""
        try:
            measure()
        except NotAvailable as reason:
            self.withhold(columns, str(reason))

    def withhold(self, columns: tuple[str, ...], reason: str) -> None:
        for column in columns:
            self.reasons[column] = reason
            for kept in (self.values, self.methods, self.pointwise):
                kept.pop(column, None)
            self.values.pop(CRITERIA[column].error or "", None)

    def record(self, column: str, value: float, method: str, error: float | None = None) -> None:
        self.values[column], self.methods[column] = float(value), method
        if error is not None:
            self.values[str(CRITERIA[column].error)] = error

    def record_scores(self, column: str, scores: np.ndarray, method: str) -> None:
        if np.isnan(scores).any():
            raise NotAvailable("This model gives labels without probabilities, so it has no log score.")
        self.record(column, scores.sum(), method, standard_error(scores))
        self.pointwise[column] = scores


def scorecard(fit: Fit) -> Scorecard:
    """Every criterion that needs no refit."""
    card, posterior = Scorecard(), fit.posterior
    card.record("parameters", posterior.parameter_count, "counted")

    def loo() -> None:
        left_out = fit.left_out
        doubtful = 0 if left_out.pareto_k is None else int((left_out.pareto_k > 0.7).sum())
        card.record_scores(
            "elpd_loo", left_out.scores, left_out.method + f", unreliable in {doubtful} rows" * bool(doubtful)
        )
        card.record("p_loo", left_out.fitted - left_out.scores.sum(), left_out.method)

    def waic() -> None:
        terms = posterior.waic(fit.rows, lambda: fit.draws)
        card.record_scores("elpd_waic", terms, posterior.waic_method)
        del card.pointwise["elpd_waic"]

    def information() -> None:
        deviance, count = -2 * posterior.maximum_likelihood(fit.rows), posterior.parameter_count
        card.record("aic", deviance + 2 * count, "maximum likelihood")
        card.record("bic", deviance + count * math.log(fit.rows_used), "maximum likelihood")

    def evidence() -> None:
        found = posterior.evidence()
        card.record("log_evidence", found.value, found.method, found.error)
        card.scope = frozenset(found.scope or fit.rows.names) if found.is_joint else None

    card.attempt(("elpd_loo", "p_loo"), loo)
    card.attempt(("elpd_waic",), waic)
    card.attempt(("aic", "bic"), information)
    card.attempt(("log_evidence",), evidence)
    if posterior.target.kind in _ERRORS:
        card.attempt(_ERRORS[posterior.target.kind], lambda: _record_errors(fit, card))
    return card


def _record_errors(fit: Fit, card: Scorecard) -> None:
    (fitted, left_out), error = _ERRORS[fit.posterior.target.kind], held_out_error(fit)[0]
    extent = "all rows" if fit.rows_used <= SAMPLE_ROWS else f"a sample of {SAMPLE_ROWS:,} rows"
    card.record(fitted, training_error(fit), extent)
    binomial = math.sqrt(error * (1 - error) / len(fit.sampled_rows)) if CRITERIA[left_out].error else None
    card.record(left_out, error, extent, binomial)
