"""From a predictive p(features, class) and new rows to what `fit.predict` returns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...models.features import Features, log_slopes
from ...tables.errors import PosterityError
from ...tables.table import Table
from ..classes import ClassPredictive
from ..density import ColumnPredictive, DensityPredictive
from ..distributions import ScaleMixture
from ..outliers import Typical, simulated, thresholds
from ..sampling.threads import one_thread
from ..softmax import normalise
from .joint import Scorer

_SCORED_ROWS = 4096


def predict_classes(
    features: Features, scorer: Scorer, table: Table, seed: int, typical: Callable[[], Typical | None]
) -> ClassPredictive:
    assert features.outcome is not None
    try:
        table = features.select(table)
    except PosterityError:
        # An absent column is more often misspelt than unknown, so it is not taken as a gap.
        if absent := _absence(features, table):
            raise PosterityError(f"{absent} If its values are unknown, add it as an empty column.") from None
        raise
    log_proba, log_marginal, outside = _scan(features, scorer, table)
    return ClassPredictive(
        table.frame.index,
        outside,
        features.outcome.levels or (),
        log_proba.T,
        shares=scorer.shares,
        log_marginal=log_marginal,
        thresholds=partial(class_thresholds, scorer, seed, typical, lambda: np.isnan(features.whole(table).T)),
    )


def class_thresholds(
    scorer: Scorer,
    seed: int,
    typical: Callable[[], Typical | None],
    gaps: Callable[[], np.ndarray],
    false_alarm: float,
    shares: np.ndarray,
) -> np.ndarray:
    def draw(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        return scorer.sample(count, rng, shares).T

    def shortfall(rate: float) -> float:
        """Under the training shares, which are those of the rows that it compares with."""
        if (found := typical()) is None:
            return 0.0
        return found.shortfall(
            rate, _marginal(scorer, scorer.shares, simulated(rate, partial(draw, scorer.shares), seed))
        )

    return thresholds(false_alarm, gaps(), partial(draw, shares), partial(_marginal, scorer, shares), seed, shortfall)


def predict_density(
    features: Features, scorer: Scorer, table: Table, seed: int, typical: Callable[[], Typical | None]
) -> DensityPredictive:
    table, responses = features.select(table), features.responses
    slopes = features.log_jacobian(table) if features.is_transformed else 0.0
    _, log_density, outside = _scan(features, scorer, table)
    log_density += slopes
    if np.isnan(features.numbers[0].values(table, features.states)).any():
        log_density[np.isnan(features.whole(table)).all(axis=0)] = np.nan

    def score(rows: np.ndarray) -> np.ndarray:
        x = np.array([each.forward(column) for each, column in zip(responses, rows.T, strict=True)]).T
        with np.errstate(invalid="ignore"):
            found = _marginal(scorer, scorer.shares, x - features.origin) + log_slopes(responses, rows.T, len(rows))
        return np.where((~np.isfinite(x) & ~np.isnan(rows)).any(axis=1), -np.inf, found)

    def draw(count: int, rng: np.random.Generator) -> np.ndarray:
        columns = zip(responses, features.origin, scorer.sample(count, rng, scorer.shares), strict=True)
        return np.column_stack([each.inverse(origin + column) for each, origin, column in columns])

    index, names, values = table.frame.index, features.observed_names, partial(features.observed, table)
    return DensityPredictive(index, outside, names, values, score, draw, seed, scored=log_density, typical=typical)


def predict_column(
    features: Features,
    new_value: ScaleMixture,
    table: Table,
    at_rows: Callable[[], DensityPredictive],
    seed: int,
    joint_sample: Callable[[int, np.random.Generator], np.ndarray],
) -> ColumnPredictive:
    """The column itself is optional in the new rows: without it they only set how many predictions there are."""
    scored = None if _absence(features, table) else at_rows()
    centres = new_value.loc + features.origin[0]

    def block(rows: slice) -> ScaleMixture:
        return replace(new_value, loc=np.broadcast_to(centres, (len(centres), rows.stop - rows.start)))

    outside = np.zeros(len(table), dtype=bool) if scored is None else scored.extrapolated
    response = features.responses[0]
    return ColumnPredictive(table.frame.index, outside, block, len(centres), response, seed, joint_sample, None, scored)


def _absence(features: Features, table: Table) -> str:
    """Why one of the model's columns cannot be found; empty if all can."""
    try:
        for each in features.predictors:
            table.resolve(each.label)
    except PosterityError as error:
        return str(error)
    return ""


@one_thread()
def _scan(features: Features, scorer: Scorer, table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In one pass: a classifier's ln p(class | x) as classes x rows, ln p(x), and which rows are out of range."""
    log_proba, log_marginal = np.empty((features.class_count, len(table))), np.empty(len(table))
    outside, (low, high) = np.zeros(len(table), dtype=bool), features.bounds[..., None]
    for rows, x in features.blocks(table):
        log_joint, numbers = scorer.log_joint(x), x[: len(low)]
        if features.outcome:
            log_marginal[rows], log_proba[:, rows] = normalise(log_joint), log_joint
        else:
            log_marginal[rows] = log_joint[0]
        outside[rows] = ((numbers < low) | (numbers > high)).any(axis=0)
    for each in features.unused:
        values = each.values(table, features.states)
        outside |= (values < each.low) | (values > each.high)
    return log_proba, log_marginal, outside


@one_thread()
def _marginal(scorer: Scorer, shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """ln p(x) of rows x features, under some class shares."""
    with np.errstate(divide="ignore"):
        change = np.log(shares / scorer.shares)[:, None]
    parts = np.split(rows, range(_SCORED_ROWS, len(rows), _SCORED_ROWS))
    return np.concatenate([normalise(scorer.log_joint(np.ascontiguousarray(part.T)) + change) for part in parts])
