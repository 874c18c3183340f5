"""What an engine returns. `Fit`, comparison, checks and reports see this interface and nothing behind it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..tables.errors import NotAvailable
from ..tables.read import as_table
from ..tables.rows import Rows
from ..tables.survey import Input, Label
from ..tables.table import Table
from .classes import label_positions
from .distributions import log_sum_exp
from .predictive import Predictive

METHODS = ("auto", "exact", "nuts", "laplace", "ml", "map", "evidence")
_NO_GROUPS = "This fit cannot leave groups out without refitting. Use po.compare(..., folds=po.Folds(k, group=...))."
POINT_METHODS = ("ml", "map", "evidence")


@dataclass(frozen=True)
class Request:
    """How the user asked for a fit. One seed feeds everything random, through a stream for each purpose."""

    method: str
    draws: int
    seed: int

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Target:
    """What a model's pointwise scores are about. Only models with the same kind and columns can be ranked.

    `numeric` and `density` scores are log densities, of a response and of several columns jointly; `class` and `mass`
    scores are log probabilities, likewise. `labels` is a model that gives classes but no scores.
    """

    kind: Literal["numeric", "class", "density", "mass", "labels"]
    names: tuple[str, ...]
    classes: tuple[Label, ...] = ()
    is_count: bool = False  # A numeric response of whole numbers, whose scores are log probabilities.

    @property
    def is_density(self) -> bool:
        return self.kind in ("numeric", "density") and not self.is_count


@dataclass(frozen=True)
class Evidence:
    """ln p(data), how it was found, and its numerical error. `is_joint` if it also explains the predictors."""

    value: float
    method: str
    error: float = 0.0
    is_joint: bool = False
    scope: tuple[str, ...] = ()  # The predictors that a joint evidence explains, as the formula writes them.


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws along the first axis, chain after chain, under the names of the PyMC model's variables."""

    values: dict[str, np.ndarray]
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Any] = field(default_factory=dict)
    chains: int = 1
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def thinned(self, most: int) -> "Draws":
        """At most `most` draws, evenly spaced, as one chain."""
        if len(self) <= most:
            return self
        picks = np.linspace(0, len(self) - 1, most).round().astype(int)
        return replace(self, values={name: v[picks] for name, v in self.values.items()}, chains=1, sample_stats={})


def chains_for(count: int) -> int:
    """How many equal chains to lay independent draws out in, so that R-hat is defined."""
    return next((chains for chains in (4, 2, 3, 5) if count % chains == 0 and count >= 4 * chains), 1)


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Each row under the posterior of the others. Scores are on y's own scale.

    `fitted` is the total log score of the same rows under the full posterior. The last four are filled in for checks:
    the PIT, the mean and the sd (these two of the transformed response) or the log probability of every class.
    A model of labels only has NaN scores, and a `log_proba` of 0 at its label and -inf elsewhere.
    """

    scores: np.ndarray
    fitted: float
    method: str
    pareto_k: np.ndarray | None = None
    pit: np.ndarray | None = None
    mean: np.ndarray | None = None
    sd: np.ndarray | None = None
    log_proba: np.ndarray | None = None


def standard_error(scores: np.ndarray) -> float:
    """Of a sum of pointwise scores, as ArviZ computes it."""
    return float(np.sqrt(len(scores) * np.var(scores))) if np.isfinite(scores).all() else np.nan


class Posterior(ABC):
    """One model's answer on one set of rows. What it cannot offer raises `NotAvailable` with the reason.

    Tables passed in hold the model's columns, checked and complete, except in `predict`.
    """

    method: str  # The route that ran: one of METHODS other than "auto", or a sampler's own name.
    route: str  # The same, as a sentence for a report.
    target: Target
    setup: Any  # What the model's `bind` returned.
    parameter_count: int  # Free parameters, noise included: the k of AIC.
    predictors: tuple[Input, ...] = ()  # The data's columns that predictions depend on, with their ranges or levels.
    most_draws: int | None = None  # Where each draw is very large.
    is_pointwise: bool = True  # Whether there is one likelihood term for each row.
    waic_method: str = "from the draws"
    notes: tuple[str, ...] = ()  # What the user should know, in sentences.
    comparison_notes: tuple[str, ...] = ()  # What the reader of a comparison that includes this fit should know.

    @property
    def complexity(self) -> tuple[float, ...]:
        """Orders models from simple to complex."""
        return self.parameter_count, 0.0

    @abstractmethod
    def estimates(self) -> pd.Series: ...

    @abstractmethod
    def summary(self, prob: float) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` on the index of `estimates`, then any diagnostics of chains."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        """Posterior draws. A sampler gives all that it holds, and a point estimate gives one."""

    @abstractmethod
    def predict(self, table: Table, noise: bool, seed: int) -> Predictive:
        """At the rows of any table of new data, which is neither selected nor complete."""

    @abstractmethod
    def observed(self, table: Table) -> Any:
        """The observations that scores are about, as `Predictive.logpdf` takes them."""

    @abstractmethod
    def log_likelihood(self, table: Table, draws: Draws) -> np.ndarray:
        """Draws x rows, of the target, on y's own scale."""

    @abstractmethod
    def replicate(self, table: Table, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Draws x rows (x columns, for several) of new observations. Classes are positions in `target.classes`."""

    @abstractmethod
    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        """Score all the training `rows`; or, for checks, only those in `part`, in full detail."""

    def new_rows(self, new: Any) -> Table:
        """Whatever the user gave to predict at, as a table."""
        return as_table(new)

    def relabelled(self, tree: dict[str, Any]) -> dict[str, Any]:
        """The groups of a DataTree under the names that the model's author gave to variables and dims."""
        return tree

    def observed_array(self, table: Table) -> np.ndarray:
        """The observations as numbers, in the form that `replicate` gives."""
        if self.target.classes:
            return label_positions(self.observed(table), self.target.classes)
        return np.asarray(self.observed(table))

    def scores(self, table: Table) -> np.ndarray:
        """The log predictive score of each of some new rows."""
        return self.predict(table, noise=True, seed=0).logpdf(self.observed(table))

    def leave_group_out(self, rows: Rows, group: str) -> LeftOut:
        """One joint score for each group, in the order of `group_labels`."""
        raise NotAvailable(_NO_GROUPS)

    def group_labels(self, group: str) -> list[str]:
        raise NotAvailable(_NO_GROUPS)

    def group_effects(self, prob: float) -> pd.DataFrame:
        raise NotAvailable("This model has no group terms such as (1 | g).")

    def evidence(self) -> Evidence:
        raise NotAvailable(f"A fit by {self.method!r} has no log evidence. Fit with method='auto'.")

    def maximum_likelihood(self, rows: Rows) -> float:
        """The largest log likelihood of the target that the model can reach, for AIC and BIC."""
        raise NotAvailable("This model has no maximum-likelihood fit.")

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        """Each row's log predictive density less the posterior variance of its log likelihood."""
        sample = draws()
        if len(sample) == 1:
            raise NotAvailable("WAIC needs a posterior, and this fit is a point estimate.")
        return np.concatenate(list(rows.map(partial(self._waic_terms, sample))))

    def priors(self) -> dict[str, str]:
        """Each parameter's prior in the data's units, for a report."""
        return {}

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        raise NotAvailable("This fit cannot draw from its prior. Use po.prior_predictive(model, data).")

    def log_prior(self, draws: Draws) -> np.ndarray:
        raise NotAvailable("This fit does not know its prior density.")

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        """The log density of the priors that have no learnt parameter of their own, which power scaling varies."""
        return self.log_prior(draws)

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        """Points, tails included, and this solver's own account of the log joint density at each.

        For an exact solver that is its log posterior plus its log evidence. Densities are of PyMC's free variables,
        untransformed.
        """
        raise NotAvailable(f"A fit by {self.method!r} has no posterior to certify. Fit with method='auto'.")

    def refitted(self, rows: Rows, request: Request) -> "Posterior":
        """For a model from outside the catalog: the same model fitted to some of its rows, as for a fold."""
        raise NotAvailable("This model cannot be refitted to other rows.")

    def updated(self, more: Rows) -> "Posterior":
        """The posterior with further rows, under the same basis and priors."""
        raise NotAvailable("This model cannot be updated from summaries. Fit it again on all the rows.")

    def state(self) -> dict[str, Any]:
        """Nested dicts and lists of JSON values and numeric arrays, from which the solver's `restore` rebuilds this."""
        raise NotAvailable("This fit cannot be saved whole. Save its draws with fit.idata.to_netcdf(path).")

    def _waic_terms(self, draws: Draws, table: Table) -> np.ndarray:
        step = max(1, 2**21 // len(draws))
        blocks = (self.log_likelihood(table.take(slice(at, at + step)), draws) for at in range(0, len(table), step))
        return np.concatenate([log_sum_exp(each) - np.log(len(draws)) - each.var(axis=0, ddof=1) for each in blocks])
