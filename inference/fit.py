"""The one result type."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..tables import limits
from ..tables.errors import NotAvailable
from ..tables.imprint import Imprint
from ..tables.rows import Account, Rows
from ..tables.table import Table
from .classes import ClassPredictive
from .posterior import Draws, LeftOut, Posterior, Request
from .predictive import check_probability

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    from .certificate import Certificate

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model fitted to data, by whichever route. Made by `po.fit`.

    `model` is what was fitted, and `account` states the rows read, used and dropped.
    """

    model: Any
    posterior: Posterior
    request: Request
    account: Account
    held_rows: Rows | None
    imprint: Imprint | None = None  # Of the rows, once they are no longer held.

    @property
    def method(self) -> str:
        """The route that ran."""
        return self.posterior.method

    @property
    def seed(self) -> int:
        """The seed that repeats this fit."""
        return self.request.seed

    @property
    def rows_used(self) -> int:
        """The rows that were complete in the formula's columns."""
        return self.account.used

    @property
    def notes(self) -> tuple[str, ...]:
        """What reading and fitting found that you should know."""
        return (*self.account.notes, *self.posterior.notes)

    @property
    def estimates(self) -> pd.Series:
        """Posterior means, or the ML or MAP point, in the data's units."""
        return self.posterior.estimates().copy()

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each estimate's `mean`, `sd` and equal-tailed interval, with ArviZ's diagnostics for chains."""
        return self.posterior.summary(check_probability("prob", prob))

    @property
    def log_evidence(self) -> float:
        """ln p(data | model), on the scale of y itself."""
        return self.posterior.evidence().value

    @property
    def rows(self) -> Rows:
        """The training rows."""
        if self.held_rows is None:
            raise NotAvailable(
                "This fit no longer holds its rows. Pass them again, as in fit.loo(data) or fit.given(data)."
            )
        return self.held_rows

    @cached_property
    def draws(self) -> Draws:
        count = min(self.request.draws, self.posterior.most_draws or self.request.draws)
        size = count * self.posterior.parameter_count
        limits.require(size, limits.DRAWN_VALUES, "values to draw (draws x parameters)", "Ask for fewer draws.")
        return self.posterior.draw(count, self.request.rng("posterior"))

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws, for ArviZ.

        On small data it includes the log likelihood and the posterior predictive, computed when first read. On large
        data, `idata_with` adds them.
        """
        from .trees import default_tree

        return default_tree(self)

    def idata_with(self, *groups: str) -> "xr.DataTree":
        """`idata` with any of `log_likelihood`, `posterior_predictive`, `prior`, `prior_predictive`, `log_prior`."""
        from .trees import tree_with

        return tree_with(self, groups)

    @cached_property
    def left_out(self) -> LeftOut:
        """Leave-one-out results for every row."""
        return self.sampled_left_out if self.rows_used <= SAMPLE_ROWS else self.posterior.leave_one_out(self.rows)

    @cached_property
    def sampled_rows(self) -> Table:
        """The rows that checks and figures look at: all of them, or a fixed sample of a large table."""
        return self.rows.sample(SAMPLE_ROWS)

    @cached_property
    def sampled_left_out(self) -> LeftOut:
        """Leave-one-out results for `sampled_rows`, in full detail."""
        return self.posterior.leave_one_out(self.rows, self.sampled_rows)

    def loo(self, data: Any = None, *, group: str | None = None) -> "ELPDDataLOO":
        """Leave-one-out scores as ArviZ's result, on the scale of y itself; exact wherever the fit is.

        `data` gives the training rows again, for a fit that no longer holds them. `group` names a multilevel
        model's grouping to leave out a group at a time, which asks about new groups rather than new rows.
        """
        from .trees import as_elpd

        if group is not None:
            left_out = self.posterior.leave_group_out(self.given(data).rows, group)
            result = as_elpd(left_out.scores, left_out.fitted)
            return replace(result, elpd_i=result.elpd_i.assign_coords(obs=self.posterior.group_labels(group)))
        left_out = self.given(data).left_out
        return as_elpd(
            left_out.scores, left_out.fitted, left_out.pareto_k, 0 if left_out.pareto_k is None else len(self.draws)
        )

    def predict(self, new: Any, noise: bool = True, class_priors: Any = None) -> Any:
        """The `Predictive` at new rows, one out for each in.

        `noise=False` is the curve itself. `class_priors` maps each class to its share of the new rows, where that is
        not its share of the training rows.
        """
        predictive = self.posterior.predict(self.posterior.new_rows(new), noise, self._prediction_seed)
        if class_priors is None:
            return predictive
        if not isinstance(predictive, ClassPredictive):
            raise NotAvailable("class_priors is for a model that gives class probabilities. Leave it out.")
        return predictive.with_priors(class_priors)

    @cached_property
    def _prediction_seed(self) -> int:
        return int(np.random.SeedSequence([self.seed, 1]).generate_state(1)[0])

    def group_effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Each group's departure from the population's coefficients, with its interval."""
        return self.posterior.group_effects(check_probability("prob", prob))

    def check(self, data: Any = None, statistics: Any = None) -> Any:
        """Findings about how far to trust this fit, each with a verdict and a remedy."""
        from .checks import check

        return check(self.given(data), statistics)

    def verify(self, data: Any = None) -> "Certificate":
        """Check, on this fit's own data, that the solver solved the PyMC model that defines it."""
        from .certificate import certify

        return certify(self.given(data))

    def given(self, data: Any) -> "Fit":
        """This fit holding `data` as its training rows, once they are shown to be the same rows."""
        if data is None:
            return self
        from .updating import same_rows

        return replace(self, held_rows=same_rows(self, data))

    def update(self, more: Any) -> "Fit":
        """A new fit that includes more rows, under the same basis and priors, without revisiting the old ones."""
        from .updating import update

        return update(self, more)

    def calibrate(self, runs: int = 200, scheduler: Any = None) -> pd.DataFrame:
        """Test by simulation, on data like this fit's own, that its 90% intervals cover the truth 90% of the time."""
        from .calibration import calibrate

        return calibrate(self, runs, scheduler)

    def save(self, path: str | PathLike[str], rows: bool = True) -> None:
        """Write one netCDF file, which `po.load` and ArviZ open. `rows=False` leaves the training rows out."""
        from .storage import save

        save(self, path, rows)

    def __repr__(self) -> str:
        from ..reports.text import fit_text

        return fit_text(self)

    def _repr_html_(self) -> str:
        from ..reports.notebook import fit_html

        return fit_html(self)
