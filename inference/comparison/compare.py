"""Score candidates by every criterion that applies, and rank them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...models.base import Model
from ...tables.errors import NotAvailable, PosterityError
from ...tables.read import as_table
from ..fit import Fit
from ..fitting import checked_request
from ..workers import connected, run
from .criteria import CRITERIA, Scorecard, scorecard
from .entrants import fitted
from .evidence import weigh_evidence
from .fairness import require_comparable
from .folds import Folds
from .held_out import cross_validate, score_test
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
    scheduler: Any = None,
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
        scheduler: A Dask client, or a scheduler's address, to share out the models, the folds and large files.
    """
    request = checked_request(method, draws, seed)
    scheme = folds if isinstance(folds, Folds) or folds is None else Folds(folds)
    with connected(scheduler) as client:
        fits, guide = fitted(models, data, scheme.column if scheme else None, request, client)
        require_comparable(fits)
        first = next(iter(fits.values()))
        # Rows that are read in chunks already keep the cluster busy.
        sharer = client if first.rows.in_memory else None
        scored = dict(zip(fits, run(_scored, [(fit,) for fit in fits.values()], sharer, "Scoring"), strict=True))
        fits, cards = {k: fit for k, (fit, _) in scored.items()}, {k: card for k, (_, card) in scored.items()}
        notes = (*first.account.notes, *weigh_evidence(cards))
        bases = {"elpd_loo": "leave-one-out"}
        if scheme:
            notes += cross_validate(fits, cards, scheme, scheme.assign(first, guide, request.rng("folds")), client)
            by_folds = {"elpd_kfold": f"cross-validation ({scheme})"}
            bases = by_folds if scheme.group or scheme.time else bases | by_folds
    if test is not None:
        notes += score_test(fits, cards, as_table(test))
        bases["elpd_test"] = "held-out"
    return replace(_ranked(fits, cards, bases, notes, request.seed), folds=scheme)


def _scored(fit: Fit) -> tuple[Fit, Scorecard]:
    """The fit comes back too, as it now holds its leave-one-out results."""
    return fit, scorecard(fit)


def _ranked(
    fits: dict[str, Fit], cards: dict[str, Scorecard], bases: dict[str, str], notes: tuple[str, ...], seed: int
) -> Comparison:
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
        account=next(iter(fits.values())).account,
        notes=tuple(
            dict.fromkeys((*notes, *(note for fit in fits.values() for note in fit.posterior.comparison_notes)))
        ),
        seed=seed,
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


def _table(cards: Mapping[str, Scorecard]) -> pd.DataFrame:
    present = {column for card in cards.values() for column in (*card.values, *card.reasons)}
    columns = [
        each for name, criterion in CRITERIA.items() if name in present for each in (name, criterion.error) if each
    ]
    values = [[card.values.get(column, np.nan) for column in columns] for card in cards.values()]
    return pd.DataFrame(values, index=list(cards), columns=columns).astype({"parameters": int})
