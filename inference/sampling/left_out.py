"""Leave-one-out from draws: PSIS on a few rows at a time, and refits where it cannot be trusted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...tables.errors import NotAvailable, counted
from ...tables.progress import progress
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import log_sum_exp
from ..posterior import Draws, LeftOut
from .psis import GOOD_K, LEAST_DRAWS, smoothed_weights
from .threads import one_thread

if TYPE_CHECKING:
    from .posterior import SampledPosterior

_CHUNK_VALUES = 2**22  # Rows x draws asked of the model at once.
_BLOCK_VALUES = 2**16  # Rows x draws that stay in the processor's cache.
_MOST_REFITS = 20
_HOPELESS = 10  # Doubtful rows for each refit past which PSIS has failed throughout, and refits could not mend it.
_REFIT_VALUES = 2_000_000  # Refits x rows x parameters.
_DETAIL_VALUES = 2**20  # Rows x draws past which the details for checks come from a share of the draws.


@one_thread()
def leave_one_out(posterior: "SampledPosterior", rows: Rows, part: Table | None) -> LeftOut:
    draws, table = posterior.draws, rows.table if part is None else part
    if len(draws) < LEAST_DRAWS:
        raise NotAvailable(f"Leave-one-out needs at least {LEAST_DRAWS} draws. Fit with more.")
    step = max(1, _CHUNK_VALUES // len(draws))
    stride = max(1, len(draws) // 200)
    if len(posterior.target.classes) != 2:  # Of two classes, a row's score gives both probabilities.
        stride = max(1, min(stride, len(draws) * len(table) // _DETAIL_VALUES))
    chunks = []
    with progress("Leaving out each row", len(table)) as report:
        for start in range(0, len(table), step):
            chunk = table.take(slice(start, start + step))
            chunks.append(_score_chunk(posterior, chunk, stride if part is not None else 0))
            report(start + step)
    found = joined(chunks)
    refits = _refit(posterior, rows, table, found, part is not None)
    if "log_proba" in found:
        _agree(found["log_proba"], posterior.observed_array(table), found["scores"])
    method = "PSIS" + (f", with {counted(refits, 'row')} refitted" if refits else "")
    return as_left_out(found, method)


def joined(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The results for blocks of rows, end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_left_out(found: dict[str, np.ndarray], method: str) -> LeftOut:
    """From each row's `scores`, `fitted` score and any details. It consumes `found`."""
    if "variance" in found:
        found["sd"] = np.sqrt(found.pop("variance"))
    return LeftOut(found.pop("scores"), float(found.pop("fitted").sum()), method, **found)


def position_in(whole: Table, part: Table, row: int) -> int:
    """Where one row of a sample stands among all the rows."""
    return int(row if len(part) == len(whole) else np.flatnonzero(whole.numbers == part.numbers[row])[0])


def _score_chunk(posterior: "SampledPosterior", table: Table, stride: int) -> dict[str, np.ndarray]:
    """A stride of 0 leaves out the details."""
    draws, correction = posterior.draws, posterior.log_correction
    likelihood = posterior.log_likelihood(table, draws).T
    step = max(1, _BLOCK_VALUES // len(draws))
    blocks = (np.ascontiguousarray(likelihood[at : at + step]) for at in range(0, len(table), step))
    scores, fitted, shapes, peaks = np.hstack([_score(each, posterior.efficiency, correction) for each in blocks])
    found = {"scores": scores, "fitted": fitted, "pareto_k": shapes}
    if not stride:
        return found
    shift = np.zeros(len(draws)) if correction is None else correction
    few = Draws({name: each[::stride] for name, each in draws.values.items()}, draws.dims, draws.coords)
    ratios = shift[::stride] - likelihood[:, ::stride]
    with np.errstate(invalid="ignore"):
        details = _details(posterior, table, few, np.exp(ratios - log_sum_exp(ratios, axis=1)[:, None]))
        # Where a few draws carry much of the weight, all the draws are needed, and smoothed.
        if details and len(heavy := np.flatnonzero(peaks > 10)):
            weights = smoothed_weights(shift - likelihood[heavy], posterior.efficiency)[0]
            for name, values in _details(posterior, table.take(heavy), draws, weights).items():
                details[name][heavy] = values
    return found | details


def _score(likelihood: np.ndarray, efficiency: float, correction: np.ndarray | None) -> np.ndarray:
    """For rows x draws: the left-out and the fitted scores, Pareto k, and the largest weight over the mean weight."""
    count, lowest = likelihood.shape[1], likelihood.min(axis=1)
    with np.errstate(all="ignore"):
        shift = np.zeros(count) if correction is None else correction
        weights, shapes = smoothed_weights(shift - likelihood, efficiency)
        scores = np.where(np.isneginf(lowest), -np.inf, log_sum_exp(np.log(weights) + likelihood, axis=1))
        fitted = log_sum_exp(likelihood + shift, axis=1) - log_sum_exp(shift)
        return np.array([scores, fitted, shapes, count * weights.max(axis=1)])


def _details(posterior: "SampledPosterior", table: Table, draws: Draws, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Average what the model says of each row under each draw, with rows x draws of weights."""
    step = max(1, _CHUNK_VALUES // (len(draws) * max(len(posterior.target.classes), 4)))
    parts = []
    for start in range(0, len(table), step):
        shares = weights[start : start + step].T
        given, part = posterior.conditionals(table.take(slice(start, start + step)), draws), {}
        with np.errstate(divide="ignore", invalid="ignore"):
            if "log_proba" in given:
                part["log_proba"] = log_sum_exp(given["log_proba"] + np.log(shares)[:, :, None])
            part |= {name: (given[name] * shares).sum(axis=0) for name in ("pit", "mean") if name in given}
            if "variance" in given:
                spread = given["variance"] + (given["mean"] - part["mean"]) ** 2
                part["variance"] = np.where(shares > 0, spread * shares, 0.0).sum(axis=0)
        parts.append(part)
    return joined(parts)


def _refit(posterior: "SampledPosterior", rows: Rows, table: Table, found: dict[str, np.ndarray], detail: bool) -> int:
    """Score the rows of highest k by fitting without each, as many as the size of the problem allows."""
    shapes, whole = found["pareto_k"], rows.table
    most = int(np.clip(_REFIT_VALUES // (len(whole) * max(posterior.parameter_count, 1)), 2, _MOST_REFITS))
    most, doubtful = min(most, posterior.most_refits), np.count_nonzero(shapes > GOOD_K)
    if doubtful > max(_HOPELESS * most, len(table) / 25):
        return 0
    worst = np.argsort(-shapes)[: min(most, doubtful)]
    refits = 0
    with progress("Refitting without influential rows", len(worst)) as report:
        for done, row in enumerate(worst):
            report(done)
            try:
                draws = posterior.draws_without(whole, position_in(whole, table, row))
            except NotAvailable:
                continue
            one = table.take(slice(row, row + 1))
            found["scores"][row] = log_sum_exp(posterior.log_likelihood(one, draws))[0] - np.log(len(draws))
            equal = np.full((1, len(draws)), 1 / len(draws))
            for name, values in _details(posterior, one, draws, equal).items() if detail else ():
                found[name][row] = values[0]
            shapes[row], refits = 0.0, refits + 1
    return refits


def _agree(log_proba: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> None:
    """Give each row's own class its score, which used every draw, and scale the other classes to the remainder."""
    rows, before = np.arange(len(scores)), log_proba.copy()
    log_proba[rows, classes] = -np.inf
    with np.errstate(all="ignore"):
        log_proba += (np.log(-np.expm1(scores)) - log_sum_exp(log_proba, axis=1))[:, None]
    log_proba[rows, classes] = scores
    is_certain = ~(scores < -1e-9)  # The remainder has no digits left.
    log_proba[is_certain] = before[is_certain]
