"""Logistic and softmax regression: the discriminative approach to classification (Bishop, sections 1.5.4 and 4.3)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables import limits
from ..tables.design import Design
from ..tables.errors import PosterityError, counted
from ..tables.indexed import Matrix
from ..tables.moments import merged
from ..tables.rows import Rows
from ..tables.survey import Label, label_text
from ..tables.table import Table
from .base import Model, checked_priors
from .effects import Effects
from .groups import Grouping
from .priors import Prior
from .scales import check_scale
from .standardising import Standardised
from .weights import WEAK_SD, Weights

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class LogisticSetup:
    """A logistic model bound to its training rows. Logits are of each other class against the first."""

    design: Design
    weights: Weights
    redundancy: str
    effects: Effects | None = None

    @property
    def classes(self) -> tuple[Label, ...]:
        assert self.design.outcome is not None and self.design.outcome.levels is not None
        return self.design.outcome.levels

    @property
    def outputs(self) -> list[str]:
        """Past two classes, the names of those that have logits."""
        return [label_text(label) for label in self.classes[1:]] if len(self.classes) > 2 else []

    def basis(self, table: Table) -> Matrix:
        """The matrix that theta multiplies."""
        return self.design.basis(table) @ self.weights.to_working

    def codes(self, table: Table) -> np.ndarray:
        """Each row's position among the classes."""
        assert self.design.outcome is not None
        return self.design.outcome.values(table, self.design.states)

    def data(self, table: Table) -> dict[str, np.ndarray]:
        """The values of the PyMC model's `pm.Data`. Without the response's columns, t is zeros."""
        assert self.design.outcome is not None
        known = set(self.design.outcome.expression.columns) <= set(table.frame.columns)
        codes = self.codes(table) if known else np.zeros(len(table), dtype=int)
        return {"phi": np.asarray(self.basis(table)), "t": codes}

    def describe(self) -> dict[str, str]:
        """Each coefficient's prior, in the data's units."""
        return self.weights.describe()

    def state(self) -> dict[str, Any]:
        parts = {"design": self.design.state(), "weights": self.weights.state(), "redundancy": self.redundancy}
        return parts | {"effects": self.effects.state() if self.effects else None}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "LogisticSetup":
        effects = Effects.restore(state["effects"]) if state.get("effects") else None
        return cls(Design.restore(state["design"]), Weights.restore(state["weights"]), state["redundancy"], effects)


@dataclass(frozen=True, repr=False)
class Logistic(Model[LogisticSetup]):
    """The probability of each class given x, with log odds that are linear in a basis.

        w ~ Normal(0, 1 / alpha)
        p(second class | x) = sigmoid(w' phi(x)), or past two classes p(class k | x) = softmax_k(w_k' phi(x))

    Labels may be numbers, booleans or text. Coefficients are log odds against the first label in sorted order.

    Args:
        formula: Such as `"default ~ balance + student"`, or `"passed ~ hours + (1 | school)"`.
        alpha: The precision of the standardised weights: a number, or a prior to learn it. By default it is weak.
        priors: Priors for single coefficients and whole terms, in the data's units. Each applies to every class.
        standardize: False puts one `alpha` over the raw weights, the constant's too.
    """

    _: KW_ONLY
    alpha: float | Prior | None = None
    priors: Mapping[str, Prior] | None = field(default=None, hash=False)
    standardize: bool = True

    response = "class"
    takes_groups = True
    equations = ("a_k = w_k' phi(x), with a_1 = 0", "p(class k | x) = exp(a_k) / sum_j exp(a_j)")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scale("alpha", self.alpha)
        object.__setattr__(self, "priors", checked_priors(self.priors))

    def bind(self, rows: Rows) -> LogisticSetup:
        if not (groupings := Grouping.all_of(self.parsed(rows), rows)):
            return self.bind_terms(rows, self.priors or {})
        for grouping in groupings:
            grouping.require_repeats()
        shared, own = Effects.split(self.priors, rows)
        setup = self.bind_terms(rows, shared)
        return replace(setup, effects=Effects.of(groupings, rows, WEAK_SD, own, setup.outputs))

    def bind_terms(self, rows: Rows, priors: Mapping[str, Prior]) -> LogisticSetup:
        """The formula's ordinary terms, under the priors that concern them."""
        design = Design.learn(self.parsed(rows), rows, "class")
        assert design.outcome is not None and design.outcome.levels is not None
        label, classes, count = design.outcome.label, design.outcome.levels, design.outcome.count
        if len(classes) < 2:
            raise PosterityError(
                f"The response {label!r} has only one label, {label_text(classes[0])!r}, in all {counted(count, 'row')}"
                ", so there is nothing to tell apart. Check the column and any filter applied to the data."
            )
        if not design.columns:
            raise PosterityError(f"The formula {self.formula!r} leaves no term. Write 'y ~ 1' for a constant alone.")
        limits.require(
            len(design.columns) * (len(classes) - 1),
            limits.DESIGN_COLUMNS,
            "coefficients (columns x classes)",
            "Use fewer terms or classes, or a GaussianClassifier.",
        )
        standardised = Standardised.of(design, merged(rows.map(design.factor)))
        names = design.names(["alpha"] if isinstance(self.alpha, Prior) else [])
        scaling = standardised.for_logits() if self.alpha is None else standardised.by_term
        # The intercept's prior is twice as wide as a slope's, since a rare class puts it far from zero.
        widths = np.append(1.0 + design.has_intercept, np.ones(len(names) - 1))
        weights = Weights.of(
            design,
            scaling * widths,
            names,
            location=0.0,
            spread=1.0,
            alpha=self.alpha,
            priors=priors,
            standardize=self.standardize,
        )
        return LogisticSetup(design, weights, standardised.redundancy(names, count))

    def define(self, setup: LogisticSetup, table: Table) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        data = setup.data(table)
        with pm.Model() as model:
            phi = pm.Data("phi", data["phi"], dims=("obs", "basis"))
            t = pm.Data("t", data["t"], dims="obs")
            if len(setup.classes) == 2:
                theta = setup.weights.declare()
                log_odds = phi @ theta
                if setup.effects:
                    log_odds += setup.effects.declare(table)
                pm.Bernoulli("y", logit_p=log_odds, observed=t, dims="obs")
            else:
                others = phi @ setup.weights.declare_for_classes(setup.outputs).T
                if setup.effects:
                    others += setup.effects.declare(table)
                logits = pt.concatenate([pt.zeros((others.shape[0], 1)), others], axis=1)
                pm.Categorical("y", logit_p=logits, observed=t, dims="obs")
        return model
