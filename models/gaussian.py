"""The Gaussian density (Bishop, section 1.2.4)."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables.errors import PosterityError, counted, listed
from ..tables.response import Response
from ..tables.rows import Rows
from ..tables.scatter import dependent, diagonals, outer
from ..tables.table import Table
from .covariance_defaults import for_density
from .features import Features
from .gaussian_prior import SPREADS, GaussianPrior, given_priors
from .generative import GenerativeModel, GenerativeSetup, as_scatter, per_column
from .simplex import Simplex

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False)
class Gaussian(GenerativeModel):
    """The mean and covariance of one or more numeric columns.

        precision ~ Wishart(nu, inverse(Psi))
        mean ~ Normal(m, inverse(kappa precision))
        x ~ Normal(mean, inverse(precision))

    Args:
        formula: The columns, such as `"height + log(weight)"`.
        mean: The mean, if it is known: a number, or one for each column.
        variance: The variance, if it is known: a number, one for each column, or the covariance matrix.
        prior_mean: m, by default the mean of the rows.
        prior_mean_rows: kappa, the number of rows that m is worth: 0.01 by default.
        prior_scatter: Psi, by default twice the rows' covariance.
        prior_dof: nu, by default the number of columns.
        priors: Priors for `mean` and for one of `sd`, `variance` or `precision`; `sd[x]` is for one column.
    """

    _: KW_ONLY
    mean: Any = field(default=None, hash=False)
    variance: Any = field(default=None, hash=False)

    response = None
    equations = (
        "precision ~ Wishart(nu, inverse(Psi))",
        "mean ~ Normal(m, inverse(kappa precision))",
        "x ~ Normal(mean, inverse(precision))",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep_plain("mean", "variance")
        for known, settings in (
            ("mean", ("prior_mean", "prior_mean_rows")),
            ("variance", ("prior_scatter", "prior_dof")),
        ):
            if getattr(self, known) is not None and any(getattr(self, name) is not None for name in settings):
                raise PosterityError(f"A known {known} has no prior. Leave out {known}, or {' and '.join(settings)}.")
        if self.mean is not None and self.variance is not None:
            raise PosterityError("With the mean and the variance both known there is nothing to fit. Leave one out.")

    def define(self, setup: GenerativeSetup, table: Table) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        features = setup.features
        values = np.column_stack([each.values(table, features.states) for each in features.numbers])
        with pm.Model(coords=setup.coords) as model:
            mean, covariance = setup.prior.declare(features.origin, by_class=False)
            if len(features.numbers) == 1:
                x = pm.Data("x", values[:, 0], dims="obs")
                pm.Normal("y", mu=mean[0], sigma=pt.sqrt(covariance[0]), observed=x, dims="obs")
            else:
                x = pm.Data("x", values, dims=("obs", "feature"))
                pm.MvNormal("y", mu=mean, cov=covariance, observed=x, dims=("obs", "feature"))
            if (log_jacobian := features.log_jacobian(table).sum()) and np.isfinite(log_jacobian):
                pm.Potential("jacobian", pt.as_tensor(log_jacobian))
        return model

    def bind(self, rows: Rows) -> GenerativeSetup:
        features = self._features(rows)
        tally = self.tally(features, rows, "full")
        given = given_priors(self.priors or {}, features.names)
        count, sums = tally.scatter.counts[0], tally.scatter.within * ~np.diag(features.constant)
        known = None if self.mean is None else (per_column("mean", self.mean, features) - features.origin)[None]
        if known is not None:
            sums = sums + count * outer(tally.scatter.means - known, tally.scatter.sums)[0]
        spare = max(count - (known is None), 1)
        if (flat := diagonals(sums) == 0).any():
            stated = {at for kind, at, _ in given if kind in SPREADS}
            if self.variance is None and self.prior_scatter is None and set(np.flatnonzero(flat)) - stated:
                raise PosterityError(
                    f"{listed(np.array(features.names)[flat])} is constant over {counted(int(count), 'row')}, so it "
                    "has no spread to learn. Leave it out, add rows, or give its variance or a prior for it."
                )
            sums = sums + spare * np.diag(flat)
        belief = self.stated(for_density(sums, spare), features)
        if known is not None:
            belief = replace(belief, means=known, mean_rows=np.full(1, np.inf))
        if self.variance is not None:
            covariance = as_scatter("variance", self.variance, features, belief.scatter)
            belief = replace(belief, scatter=covariance, dof=np.full(1, np.inf))
        prior = GaussianPrior.of(belief, np.sqrt(diagonals(sums) / spare), given, features.origin)
        notes = []
        if self.variance is None and (repeats := dependent(sums[0])).any():
            cause = f"{listed(np.array(features.names)[repeats])} is a linear function of the other columns"
            cause = "there are too few rows for so many columns" if spare < len(repeats) else cause
            notes.append(f"The rows' covariance is singular, as {cause}. The prior decides the rest.")
        return GenerativeSetup(features, tally, prior, Simplex(np.ones(1)), notes=tuple(notes))

    def _features(self, rows: Rows) -> Features:
        features = Features.learn(self.parsed(rows), rows, "Gaussian")
        if features.labels:
            raise PosterityError(
                f"Gaussian describes numbers, and {listed(each.label for each in features.labels)} holds labels. "
                "Leave it out, use Categorical for labels, or make it the response of a GaussianClassifier."
            )
        if not features.numbers:
            raise PosterityError(f"The formula {self.formula!r} names no column. List them, as in 'a + b'.")
        responses = [Response.of(each.expression, features.states) for each in features.numbers]
        # Two transforms of one column, as in x + log(x), cannot both be undone.
        if len({each.text for each in responses}) < len(responses):
            responses = [Response(each.text) for each in features.numbers]
        return replace(features, responses=tuple(responses))
