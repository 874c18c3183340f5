"""Generative classification with Gaussian classes (Bishop, section 1.5.4, approach a)."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, get_args

import numpy as np

from ..tables import limits
from ..tables.errors import PosterityError, choices, listed
from ..tables.rows import Rows
from ..tables.scatter import Scatter, Structure, dependent, diagonals
from ..tables.survey import Input, label_text
from ..tables.table import Table
from .covariance_defaults import for_classes
from .features import Features
from .gaussian_prior import GaussianPrior, given_priors
from .generative import GenerativeModel, GenerativeSetup
from .simplex import Simplex, check_positive

if TYPE_CHECKING:
    import pymc as pm

# One variable for all the classes compiles quickly, but copies a matrix for each row. Past this, each class has one.
_MOST_COPIED = 10_000_000


@dataclass(frozen=True, repr=False)
class GaussianClassifier(GenerativeModel):
    """A class from its features by Bayes' theorem, with a Gaussian density for each class.

        share ~ Dirichlet(concentration)
        class ~ Categorical(share)
        mean[k], precision[k] ~ NormalWishart(m, kappa, Psi, nu)
        x | class k ~ Normal(mean[k], inverse(precision[k]))

    Each categorical feature is independent of the rest within a class, with a Dirichlet over its levels.

    Args:
        formula: Such as `"species ~ length + log(mass) + sex"`.
        covariance: `shared` by all classes (LDA), `full` for each class (QDA), or `diagonal` (naive Bayes).
        concentration: The prior count of each class, and of each level of a categorical feature in each class.
        prior_mean: m, by default the mean of all the rows.
        prior_mean_rows: kappa, the number of rows that m is worth: at most 0.01 by default.
        prior_scatter: Psi, by default a multiple of the covariance within the classes.
        prior_dof: nu, by default such that the prior mean of each covariance is that within the classes.
        priors: Priors for `share`, `mean` and one of `sd`, `variance` or `precision`; `sd[x]` is for one feature.
    """

    covariance: Structure = "shared"
    concentration: float = field(default=1.0, kw_only=True)

    response = "class"
    equations = (
        "class ~ Categorical(share)",
        "x | class k ~ Normal(mean[k], covariance[k])",
        "p(class k | x) = share[k] p(x | class k) / p(x)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("concentration", self.concentration or 0)
        if self.covariance not in get_args(Structure):
            known = choices(str(self.covariance), get_args(Structure))
            raise PosterityError(f"There is no covariance {self.covariance!r}. {known}")

    def define(self, setup: GenerativeSetup, table: Table) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        features, classes = setup.features, setup.features.classes(table)
        with pm.Model(coords=setup.coords) as model:
            t = pm.Data("t", classes, dims="obs")
            pm.Categorical("y", p=setup.shares.declare("share", "class"), observed=t, dims="obs")
            if features.numbers:
                x = np.column_stack([each.values(table, features.states) for each in features.numbers])
                mean, covariance = setup.prior.declare(features.origin, by_class=True)
                if setup.prior.belief.size == 1:
                    sigma = covariance**0.5 if self.covariance == "shared" else (covariance**0.5)[t]
                    pm.Normal("x", mu=mean[t], sigma=sigma, observed=x, dims=("obs", "feature"))
                elif self.covariance == "shared":
                    pm.MvNormal("x", mu=mean[t], cov=covariance, observed=x, dims=("obs", "feature"))
                elif x.size * x.shape[1] <= _MOST_COPIED:
                    chol = pt.linalg.cholesky(covariance)[t]
                    pm.MvNormal("x", mu=mean[t], chol=chol, observed=x, dims=("obs", "feature"))
                else:
                    for k in np.unique(classes):
                        pm.MvNormal(f"x_{k}", mu=mean[k], cov=covariance[k], observed=x[classes == k])
            for at, each in enumerate(features.labels):
                counts = np.full((features.class_count, len(each.means)), setup.level_rows)
                p = pm.Dirichlet(f"p_{at}", a=counts, dims=("class", f"level_{at}"))
                pm.Categorical(f"label_{at}", p=p[t], observed=each.values(table, features.states), dims="obs")
        return model

    def bind(self, rows: Rows) -> GenerativeSetup:
        features = Features.learn(self.parsed(rows), rows, "GaussianClassifier")
        require_classes(features.outcome)
        notes = []
        if (constant := features.constant).any():
            notes.append(_left_out(features, constant, "the same in every training row"))
            features = features.only(~constant)
        tally = self.tally(features, rows, self.covariance)
        if (repeats := _repeats(tally.scatter)).any():
            notes.append(_left_out(features, repeats, "a linear function of other features"))
            features, tally = features.only(~repeats), replace(tally, scatter=tally.scatter.only(~repeats))
        priors, default = self.priors or {}, for_classes(tally.scatter, features.ranges)
        units = np.sqrt(diagonals(default.scatter)[0] / (default.dof[0] - default.size - 1))
        given = given_priors(priors, features.names, ["share"])
        prior = GaussianPrior.of(self.stated(default, features), units, given, features.origin)
        shares = Simplex.of(features.class_count, self.concentration, priors.get("share"))
        return GenerativeSetup(features, tally, prior, shares, float(self.concentration), tuple(notes))


def require_classes(outcome: Input | None) -> None:
    """Refuse a response with one class, or with so many that it is hardly a class."""
    assert outcome is not None and outcome.levels is not None
    remedy = "If the response is a quantity, use a regression."
    limits.require(len(outcome.levels), limits.CLASSES, f"classes in {outcome.label!r}", remedy)
    if len(outcome.levels) < 2:
        raise PosterityError(
            f"The response {outcome.label!r} has only one class, {label_text(outcome.levels[0])!r}, so there is "
            "nothing to tell apart. Check the column and any filter applied to the data."
        )


def _repeats(data: Scatter) -> np.ndarray:
    """Features that add nothing to the others. Kept, each would tilt every row toward the largest class."""
    columns = data.means.shape[1]
    if data.sums.shape[-1] == 1 or data.counts.sum() <= columns + len(data.counts):
        return np.zeros(columns, dtype=bool)
    repeats = dependent(data.within[0])
    return repeats & dependent(data.total[0]) if repeats.any() else repeats


def _left_out(features: Features, mask: np.ndarray, reason: str) -> str:
    return f"Left out as {reason}, and so no guide to the class: {listed(np.array(features.names)[mask])}."
