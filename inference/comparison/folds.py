"""Cross-validation by refitting, so that the basis, the scaling and the default priors never see the held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from ...models.base import Model
from ...tables.errors import NotAvailable, PosterityError, counted
from ...tables.evaluation import column_values
from ...tables.survey import label_text
from ...tables.table import Table
from ..fit import Fit
from ..posterior import Posterior
from ..solvers import solver_for
from .criteria import CRITERIA, Scorecard

# With more than this share of held-out rows under labels new to it, a model cannot answer the question being asked.
_MOST_UNSEEN = 0.2


@dataclass(frozen=True)
class Folds:
    """A k-fold scheme.

    Args:
        k: The number of folds.
        stratify: True keeps the classes, or the range of a numeric response, evenly spread over the folds. A column
            name does the same for that column.
        group: A column whose rows stay together, which asks how well a model predicts new groups.
        time: A column of dates or numbers. The rows are cut into k + 1 periods, and each but the first is predicted
            from those before it.
    """

    k: int = 10
    stratify: bool | str = False
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.k, bool) or not isinstance(self.k, Integral) or self.k < (1 if self.time else 2):
            raise PosterityError(f"The number of folds must be a whole number from 2 up, not {self.k!r}.")
        if bool(self.stratify) + bool(self.group) + bool(self.time) > 1:
            raise PosterityError("Folds are stratified, by group or forward in time. Choose one of the three.")

    @property
    def column(self) -> str | None:
        return self.group or self.time or (self.stratify if isinstance(self.stratify, str) else None)

    def __str__(self) -> str:
        if self.group or self.time:
            return f"{self.k} folds by {self.group}" if self.group else f"{self.k} folds forward in {self.time}"
        return f"{self.k} {'stratified' if self.stratify else 'random'} folds"

    def assign(self, fit: Fit, guide: Table | None, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold. Forward in time, the first period is -1: it only ever trains."""
        count = fit.rows_used
        values = None if guide is None else column_values(guide.frame.iloc[:, 0])
        if self.time:
            if isinstance(values, pd.Categorical) and not values.ordered:
                raise PosterityError(f"{self.time!r} must hold dates or numbers to put the rows in order of time.")
            moments, order = np.unique(
                values.codes if isinstance(values, pd.Categorical) else values, return_inverse=True
            )
            self._require(len(moments) - 1, f"values of {self.time!r} after the first")
            return order * (self.k + 1) // len(moments) - 1
        if self.group:
            codes, groups = pd.factorize(values)
            self._require(len(groups), f"groups in {self.group!r}")
            sizes, loads, folds = np.bincount(codes), np.zeros(self.k), np.empty(len(groups), dtype=int)
            for group in np.lexsort((rng.random(len(groups)), -sizes)):
                folds[group] = loads.argmin()
                loads[folds[group]] += sizes[group]
            return folds[codes]
        self._require(count, "rows")
        keys = [rng.random(count)]
        if values is not None:
            keys.append(values.codes if isinstance(values, pd.Categorical) else values)
        elif self.stratify:
            keys.append(fit.posterior.observed_array(fit.rows.table).reshape(count, -1)[:, 0])
        folds = np.empty(count, dtype=int)
        folds[np.lexsort(keys)] = np.arange(count) % self.k
        return folds

    def _require(self, count: int, what: str) -> None:
        if count < self.k:
            raise PosterityError(f"{self.k} folds need at least {self.k} {what}, and there are {count}. Use fewer.")

    def training(self, folds: np.ndarray, fold: int) -> np.ndarray:
        return folds < fold if self.time else folds != fold


def fold_scores(fit: Fit, scheme: Folds, folds: np.ndarray, fold: int) -> np.ndarray:
    """The scores of one fold's rows under a fit to its training rows, with NaN for a row that has a new label."""
    training = fit.rows.take(scheme.training(folds, fold))
    try:
        if isinstance(fit.model, Model):
            posterior = solver_for(fit.model).solve(fit.model, training, fit.request)
        else:
            posterior = fit.posterior.refitted(training, fit.request)
        return scores_where_known(posterior, fit.rows.table.take(folds == fold))
    except PosterityError as error:
        raise NotAvailable(f"In fold {fold + 1}: {error}") from None


def scores_where_known(posterior: Posterior, table: Table) -> np.ndarray:
    """Log scores, with NaN for each row that has a level or a class that the fit never saw."""
    if posterior.target.kind == "labels":
        raise NotAvailable("This model gives labels without probabilities, so it has no log score.")
    known = np.ones(len(table), dtype=bool)
    for each in posterior.predictors:
        if each.levels is not None:
            known &= each.values(table, {}, unseen_ok=True) >= 0
    if posterior.target.classes:
        labels = pd.Categorical(posterior.observed(table))
        classes = set(map(label_text, posterior.target.classes))
        known &= np.array([label_text(label) in classes for label in labels.categories.tolist()])[labels.codes]
    scores = np.full(len(table), np.nan)
    if known.any():
        scores[known] = posterior.scores(table if known.all() else table.take(known))
    return scores


def record_held_out(
    column: str, method: str, cards: Mapping[str, Scorecard], scores: Mapping[str, np.ndarray]
) -> tuple[str, ...]:
    """Record the models' scores on the rows that all of them could score, and say if any row was left out."""
    usable = {name: each for name, each in scores.items() if np.isnan(each).mean() <= _MOST_UNSEEN}
    for name in scores.keys() - usable.keys():
        reason = (
            "Many held-out rows have a label that its training rows lack. Use a group term, (1 | g), for that column."
        )
        cards[name].withhold((column,), reason)
    unseen = np.isnan(list(usable.values())).any(axis=0)
    for name, each in usable.items():
        cards[name].record_scores(column, each[~unseen], method)
    if not unseen.any():
        return ()
    title = CRITERIA[column].title
    return (f"{title} scores leave out {counted(int(unseen.sum()), 'row')} with a label that the training rows lack.",)
