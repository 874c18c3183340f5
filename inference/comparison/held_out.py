"""Scores on rows that a fit never saw. Each fold is a whole refit, so its basis and default priors never do either."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...models.base import Model
from ...tables.errors import NotAvailable, PosterityError, counted
from ...tables.evaluation import label_text
from ...tables.rows import Rows
from ...tables.table import Table
from ..fit import Fit
from ..posterior import Posterior, Request
from ..solvers import solver_for
from ..workers import run
from .criteria import CRITERIA, Scorecard
from .folds import Folds

# With more than this share of held-out rows under labels new to it, a model cannot answer the question being asked.
_MOST_UNSEEN = 0.2


def cross_validate(
    fits: Mapping[str, Fit], cards: Mapping[str, Scorecard], scheme: Folds, folds: np.ndarray, client: Any
) -> tuple[str, ...]:
    """Record k-fold scores, and give any notes."""
    scores = {}
    for name, fit in fits.items():
        in_catalog = isinstance(fit.model, Model)
        solve = partial(solver_for(fit.model).solve, fit.model) if in_catalog else fit.posterior.refitted
        jobs = [(solve, fit.rows, fit.request, scheme, folds, fold) for fold in range(scheme.k)]
        try:
            scores[name] = np.concatenate(run(_fold_scores, jobs, client if in_catalog else None))
        except NotAvailable as reason:
            cards[name].withhold(("elpd_kfold",), str(reason))
    return _record("elpd_kfold", str(scheme), cards, scores)


def score_test(fits: Mapping[str, Fit], cards: Mapping[str, Scorecard], test: Table) -> tuple[str, ...]:
    """Record scores on a held-out set, and give its account and any notes."""
    names = list(dict.fromkeys(name for fit in fits.values() for name in fit.rows.names))
    labels = {each.label for fit in fits.values() for each in fit.posterior.predictors if each.levels is not None}
    rows = Rows(test, names, labels.union(*(fit.rows.labels for fit in fits.values())))
    scores = {}
    for name, fit in fits.items():
        try:
            scores[name] = _scores_where_known(fit.posterior, rows.table)
        except NotAvailable as reason:
            cards[name].withhold(("elpd_test",), str(reason))
    return (f"Held-out set: {rows.account}", *_record("elpd_test", "held-out rows", cards, scores))


def _fold_scores(
    solve: Callable[[Rows, Request], Posterior],
    rows: Rows,
    request: Request,
    scheme: Folds,
    folds: np.ndarray,
    fold: int,
) -> np.ndarray:
    try:
        return _scores_where_known(
            solve(rows.take(scheme.training(folds, fold)), request), rows.table.take(folds == fold)
        )
    except PosterityError as error:
        raise NotAvailable(f"In fold {fold + 1}: {error}") from None


def _scores_where_known(posterior: Posterior, table: Table) -> np.ndarray:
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


def _record(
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
