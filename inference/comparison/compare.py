"""Fit candidates to the same rows, score them by every criterion that applies, and rank them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...models.base import Model, shared_rows
from ...tables import limits
from ...tables.errors import NotAvailable, PosterityError
from ...tables.read import as_table
from ...tables.rows import Rows
from ...tables.source import open_source
from ...tables.table import Table
from ..distributions import log_sum_exp
from ..fit import Fit
from ..fitting import checked_request, fit_own, fit_rows
from ..posterior import Request
from .criteria import CRITERIA, Scorecard, scorecard
from .fairness import require_comparable
from .folds import Folds, fold_scores, record_held_out, scores_where_known
from .ranking import rank
from .result import Comparison
from .verdict import verdict


def compare(
    models: Mapping[str, Any] | Iterable[Any],
    data: Any = None,
    *,
    folds: int | Folds | None = None,
    test: Any = None,
    method: str = "auto",
    draws: int = 4000,
    seed: int | None = None,
) -> Comparison:
    """Compare models on the rows that all of them can use, and on the scale of the response itself.

    The ranking is by leave-one-out, unless folds by group or in time ask another question.

    Args:
        models: Names mapped to catalog models, your own `pm.Model`s or fits.
        data: The data for the catalog models.
        folds: A number of random folds, or a `po.Folds`, to add cross-validation by refitting.
        test: Held-out rows to score as well.
        method: As for `po.fit`.
        draws: As for `po.fit`.
        seed: Feeds every fit, and the folds.
    """
    request = checked_request(method, draws, seed)
    scheme = folds if isinstance(folds, Folds) or folds is None else Folds(folds)
    fits, guide = _fitted(_named(models), data, scheme, request)
    require_comparable(fits)
    cards = {name: scorecard(fit) for name, fit in fits.items()}
    first = next(iter(fits.values()))
    notes = (*first.account.notes, *_weigh_evidence(fits, cards))
    bases = {"elpd_loo": "leave-one-out"}
    if scheme:
        notes += _cross_validate(fits, cards, scheme, scheme.assign(first, guide, request.rng("folds")))
        by_folds = {"elpd_kfold": f"cross-validation ({scheme})"}
        bases = by_folds if scheme.group or scheme.time else bases | by_folds
    if test is not None:
        notes += _test(fits, cards, as_table(test))
        bases["elpd_test"] = "held-out"
    # Rank by the first score that the most models have.
    ranked_by = max(bases, key=lambda column: sum(column in card.pointwise for card in cards.values()))
    scores = {name: card.pointwise[ranked_by] for name, card in cards.items() if ranked_by in card.pointwise}
    if not scores:
        name, card = next(iter(cards.items()))
        raise NotAvailable(f"No model has a score to rank by. For {name!r}: {card.reasons[ranked_by]}")
    ranking = rank(scores, {name: fit.posterior.complexity for name, fit in fits.items()})
    for name, card in cards.items():
        if name in scores:
            gap, error, weight = ranking.frame.loc[name]
            card.record("elpd_diff", gap, bases[ranked_by], error)
            card.record("weight", weight, f"stacking on {bases[ranked_by]} scores")
        else:
            card.withhold(("elpd_diff", "weight"), card.reasons[ranked_by])
    unscored = [name for name in fits if name not in scores]
    table = _table({name: cards[name] for name in (*ranking.frame.index, *unscored)})
    probable = table["probability"].dropna()
    return Comparison(
        table=table,
        methods={(name, column): text for name, card in cards.items() for column, text in card.methods.items()},
        reasons={(name, column): text for name, card in cards.items() for column, text in card.reasons.items()},
        ranked_by=ranked_by,
        tied=ranking.tied,
        recommended=ranking.recommended,
        verdict=verdict(
            ranking, bases[ranked_by], unscored, (probable.idxmax(), probable.max()) if len(probable) else None
        ),
        fits=fits,
        account=first.account,
        notes=tuple(
            dict.fromkeys((*notes, *(note for fit in fits.values() for note in fit.posterior.comparison_notes)))
        ),
        seed=request.seed,
    )


def sweep(model: Model, data: Any, *, folds: int | Folds | None = None, **options: Any) -> Comparison:
    """Compare one model at several values of one setting, as in `sweep(model, data, alpha=[0.01, 1, 100])`.

    The result's `.sweep` puts the training error beside the held-out error. Other keywords are `compare`'s.
    """
    swept = [name for name in options if name in vars(model)]
    if len(swept) != 1 or not isinstance(options[swept[0]], Iterable):
        raise PosterityError("sweep takes a list for one of the model's settings, as in degree=range(10).")
    values = [np.asarray(value).item() for value in options.pop(swept[0])]
    models = {f"{swept[0]} {value:.6g}": replace(model, **{swept[0]: value}) for value in values}
    return compare(models, data, folds=folds, **options)


def _named(models: Mapping[str, Any] | Iterable[Any]) -> dict[str, Any]:
    if isinstance(models, list | tuple):
        labels = [repr(getattr(each, "model", each) if isinstance(each, Fit) else each) for each in models]
        models = {f"{k + 1}. {label[:80]}": each for k, (label, each) in enumerate(zip(labels, models, strict=True))}
    if not isinstance(models, Mapping) or not models:
        raise PosterityError("po.compare takes a dict of names and models, as in {'line': po.Regression('y ~ x')}.")
    limits.require(len(models), limits.CANDIDATES, "models to compare", "Compare them in rounds.")
    return dict(models)


def _fitted(
    models: dict[str, Any], data: Any, scheme: Folds | None, request: Request
) -> tuple[dict[str, Fit], Table | None]:
    """The fits, and the column that guides the folds."""
    unfitted = [name for name, model in models.items() if isinstance(model, Model)]
    also = [scheme.column] if scheme and scheme.column else []
    rows: dict[str, Rows] = {}
    guide = None
    if unfitted or also:
        if data is None:
            need = f"{unfitted[0]!r} is not fitted yet" if unfitted else f"The folds need the column {also[0]!r}"
            raise PosterityError(f"{need}, so po.compare needs the data: po.compare(models, data).")
        # A fit's own columns count too, so that the new fits drop the rows that it dropped.
        fitted = [each.model for each in models.values() if isinstance(each, Fit) and isinstance(each.model, Model)]
        shared = shared_rows([*(models[name] for name in unfitted), *fitted], open_source(data), also)
        rows, guide = dict(zip(unfitted, shared, strict=False)), shared[-1].table if also else None
    fits = {}
    for name, model in models.items():
        try:
            if isinstance(model, Fit):
                fits[name] = model if model.held_rows is not None else model.given(data)
            else:
                fits[name] = fit_rows(model, rows[name], request) if name in rows else fit_own(model, None, request)
        except PosterityError as error:
            raise type(error)(f"{name}: {error}") from None
        if guide is not None and len(guide) != fits[name].rows_used:
            raise PosterityError(
                f"{name!r} was not fitted to just the rows that have a value of {also[0]!r}. Refit it."
            )
    return fits, guide


def _weigh_evidence(fits: Mapping[str, Fit], cards: Mapping[str, Scorecard]) -> tuple[str, ...]:
    """Bayes factors and probabilities, among evidences that are densities of the same data."""
    having = [name for name, card in cards.items() if "log_evidence" in card.values]
    scopes = {name: frozenset(fits[name].rows.names) if cards[name].is_joint else None for name in having}
    if len(set(scopes.values())) > 1:
        reason = "Its evidence is a density of its features too, so it cannot be set against the other models'."
        for name in having:
            if cards[name].is_joint:
                cards[name].withhold(("log_evidence",), reason)
        having = [name for name in having if not cards[name].is_joint]
    evidences = np.array([cards[name].values["log_evidence"] for name in having])
    for name, card in cards.items():
        if name not in having or (len(having) == 1 < len(cards)):
            card.withhold(
                ("bayes_factor", "probability"), card.reasons.get("log_evidence", "No other model has an evidence.")
            )
            continue
        value, method = card.values["log_evidence"], card.methods["log_evidence"]
        card.record("bayes_factor", np.exp(value - evidences.max()), method)
        card.record("probability", np.exp(value - log_sum_exp(evidences)), method)
    if any(cards[name].is_joint for name in having):
        return (
            "The evidences are of the features and the classes together; the other scores are of the classes alone.",
        )
    return ()


def _cross_validate(
    fits: Mapping[str, Fit], cards: Mapping[str, Scorecard], scheme: Folds, folds: np.ndarray
) -> tuple[str, ...]:
    scores = {}
    for name, fit in fits.items():
        try:
            scores[name] = np.concatenate([fold_scores(fit, scheme, folds, fold) for fold in range(scheme.k)])
        except NotAvailable as reason:
            cards[name].withhold(("elpd_kfold",), str(reason))
    return record_held_out("elpd_kfold", str(scheme), cards, scores)


def _test(fits: Mapping[str, Fit], cards: Mapping[str, Scorecard], test: Table) -> tuple[str, ...]:
    names = list(dict.fromkeys(name for fit in fits.values() for name in fit.rows.names))
    rows = Rows(test, names, {name for fit in fits.values() for name in fit.rows.labels})
    scores = {}
    for name, fit in fits.items():
        try:
            scores[name] = scores_where_known(fit.posterior, rows.table)
        except NotAvailable as reason:
            cards[name].withhold(("elpd_test",), str(reason))
    return (f"Held-out set: {rows.account}", *record_held_out("elpd_test", "held-out rows", cards, scores))


def _table(cards: Mapping[str, Scorecard]) -> pd.DataFrame:
    present = {column for card in cards.values() for column in (*card.values, *card.reasons)}
    columns = [
        each for name, criterion in CRITERIA.items() if name in present for each in (name, criterion.error) if each
    ]
    values = [[card.values.get(column, np.nan) for column in columns] for card in cards.values()]
    return pd.DataFrame(values, index=list(cards), columns=columns).astype({"parameters": int})
