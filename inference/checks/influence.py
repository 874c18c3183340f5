"""Rows that the others do not lead one to expect, and that move the fit."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from scipy.special import gammaincc, gammainccinv

from ...tables.errors import counted
from ...tables.rows import joined
from ...tables.table import Table
from ..fit import Fit
from ..posterior import Draws, Posterior
from . import limits
from .common import affordable_rows, figure, has_heavy_tailed_noise, series
from .findings import Finding
from .residuals import far_out

NAME = "influential rows"
_BLOCK_VALUES = 2**19
_SUSPECTS = 100


def of_numbers(fit: Fit, draws: Draws, is_biased: bool) -> Finding:
    """One wild row can spoil a fit of any size, so a large table is searched in full and not by its sample.

    Rows with a far-out predictor can hide behind each other or the prior. They show by the bias in all the rest.
    """
    table, left_out = fit.sampled_rows, fit.sampled_left_out
    if len(table) < fit.rows_used:
        shortlist = partial(_suspects, fit.posterior, draws.thinned(4))
        table = reduce(lambda first, second: shortlist(joined(first, second)), fit.rows.map(shortlist))
        left_out = fit.posterior.leave_one_out(fit.rows, table)
    assert left_out.pit is not None
    surprise = 2 * np.minimum(left_out.pit, 1 - left_out.pit) * fit.rows_used
    forced = far_out(fit, table) & is_biased
    return _finding(fit, table, draws, surprise, left_out.scores, forced)


def of_classes(fit: Fit, draws: Draws, proba: np.ndarray, codes: np.ndarray) -> Finding:
    ordered, own = np.sort(proba, axis=None), proba[np.arange(len(codes)), codes]
    surprise = np.cumsum(ordered)[np.searchsorted(ordered, own, side="right") - 1]
    return _finding(fit, fit.sampled_rows, draws, surprise, fit.sampled_left_out.scores)


def of_joint(fit: Fit, draws: Draws) -> Finding:
    """A Gaussian's log density falls short of its peak by a Gamma(columns / 2) amount.

    That tail is matched at the lowest tenth of the scores, so that a mixture's broad component does not count as odd,
    and stretched as a Student-t predictive on few rows stretches it. In a table of counts, a rare row is no fault.
    """
    scores, target = fit.sampled_left_out.scores, fit.posterior.target
    rows, columns = len(scores), len(target.names)
    shortfall = (np.quantile(scores, 0.1, method="higher") - scores) * max(rows - 2 * columns, 1) / (rows + columns)
    surprise = rows * gammaincc(columns / 2, np.maximum(gammainccinv(columns / 2, 0.1) + shortfall / 1.5, 0))
    return _finding(fit, fit.sampled_rows, draws, surprise if target.kind == "density" else np.ones(rows), scores)


def log_likelihoods(posterior: Posterior, table: Table, draws: Draws) -> Iterator[np.ndarray]:
    """Draws x rows, for one block of rows at a time."""
    step = max(256, _BLOCK_VALUES // max(len(draws), min(posterior.parameter_count, 512)))
    return (posterior.log_likelihood(table.take(slice(at, at + step)), draws) for at in range(0, len(table), step))


def shifts(posterior: Posterior, table: Table, draws: Draws) -> np.ndarray:
    """The posterior sd of each row's log likelihood; for a point estimate, the negative log likelihood.

    To first order, that sd is the most that dropping the row moves any estimate, in posterior sds of that estimate.
    """
    with np.errstate(invalid="ignore"):
        blocks = log_likelihoods(posterior, table, draws)
        values = np.concatenate([block.std(axis=0) if len(draws) > 1 else -block[0] for block in blocks])
    return np.where(np.isnan(values), np.inf, values)


def _suspects(posterior: Posterior, draws: Draws, table: Table) -> Table:
    if len(table) <= _SUSPECTS:
        return table
    return table.take(np.sort(np.argpartition(-shifts(posterior, table, draws), _SUSPECTS)[:_SUSPECTS]))


def _finding(
    fit: Fit, table: Table, draws: Draws, surprise: np.ndarray, scores: np.ndarray, forced: np.ndarray | bool = False
) -> Finding:
    """`surprise` is the number of rows that the model expects to be as improbable as each."""
    searched = len(table)
    if (room := affordable_rows(fit, len(draws))) < searched:  # A row must be improbable to be flagged at all.
        suspects = np.sort(np.argsort(scores, kind="stable")[:room])
        table, surprise, scores = table.take(suspects), surprise[suspects], scores[suspects]
    flagged = surprise < limits.OUTLIER_LEVEL
    if len(draws) > 1:
        measure = shifts(fit.posterior, table, draws)
        measure_name, threshold = "shift in posterior sds", limits.LEAST_SHIFT
        flagged &= measure > threshold
    else:
        typical = np.median(fit.sampled_left_out.scores)
        measure, measure_name, threshold = typical - scores, "log score below the median", np.nan
    # Student-t noise is there to absorb such rows.
    flagged = (flagged & (not has_heavy_tailed_noise(fit))) | forced
    order = np.lexsort((-measure, ~flagged))[:500]
    rows = [table.where(row) for row in order[flagged[order]]]
    kept = np.sort(order)
    data = {"numbers": table.numbers[kept], "measure": measure[kept], "flagged": flagged[kept], "rows": rows}
    data |= {"measure_name": measure_name, "threshold": threshold, "is_cut": len(kept) < searched}
    most = float(f"{measure[order[0]]:.2g}")
    size = f"moves an estimate by about {most:g} posterior sd{'s' * (most != 1)}"
    if len(draws) == 1:
        size = f"scores {figure(measure[order[0]])} nats below a typical row"
    if not rows:
        message = (
            f"No row is both out of line and steering the fit. The most influential, {table.where(order[0])}, {size}."
        )
        return Finding(NAME, "pass", message, data=data)
    is_one = len(rows) == 1
    message = (
        f"{counted(int(flagged.sum()), 'row')} {'is an outlier' if is_one else 'are outliers'} that the other rows "
        f"would not predict: {series(rows, 3)}. {'It' if is_one else 'The first'} {size}."
    )
    remedy = f"Look {'it' if is_one else 'them'} up in the source for a slip in typing, units or labelling."
    if np.any(forced):
        message = (
            f"The fit is pulled off all the other rows by {counted(len(rows), 'outlier')} with a predictor far "
            f"beyond the rest: {series(rows)}."
        )
        remedy += " If the value is a code for a gap, declare it with --missing; if it is real, take the column's log."
    elif fit.posterior.target.kind == "numeric":
        remedy += " If the values are right, the noise has heavy tails: use Student-t noise"
        remedy += "." if getattr(fit.model, "takes_groups", True) else ", as RobustRegression does."
    else:
        remedy += " If the values are right, refit without them to see which conclusions rest on them."
    return Finding(NAME, "warning", message, remedy, data)
