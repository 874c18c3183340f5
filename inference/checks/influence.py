"""Rows that the others do not lead one to expect, and that move the fit."""

import numpy as np
from scipy.special import gammaincc, gammainccinv, ndtr

from ...tables.errors import counted
from ...tables.table import Table
from ..fit import Fit
from ..posterior import Draws
from . import limits
from .findings import Finding
from .residuals import Residuals
from .wording import figure, has_heavy_tailed_noise, series

NAME = "influential rows"
_BLOCK_VALUES = 2**19


def surprise_of_numbers(fit: Fit, residuals: Residuals) -> np.ndarray:
    """For each sampled row, the chance that any row would lie so far out."""
    chances = np.ones(len(fit.sampled_rows))
    chances[residuals.layout.positions] = 2 * ndtr(-abs(residuals.scores)) * len(residuals.scores)
    return chances


def surprise_of_labels(proba: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The expected number of rows with a label as improbable as each row's own."""
    ordered = np.sort(proba, axis=None)
    return np.cumsum(ordered)[np.searchsorted(ordered, proba[np.arange(len(codes)), codes], side="right") - 1]


def surprise_of_scores(scores: np.ndarray, columns: int) -> np.ndarray:
    """A Gaussian's log density falls short of its peak by a Gamma(columns / 2) amount.

    That tail is matched at the lowest tenth of the scores, so that a mixture's broad component does not count as odd,
    and stretched as a Student-t predictive on few rows stretches it.
    """
    rows = len(scores)
    shortfall = (np.quantile(scores, 0.1, method="higher") - scores) * max(rows - 2 * columns, 1) / (rows + columns)
    return rows * gammaincc(columns / 2, np.maximum(gammainccinv(columns / 2, 0.1) + shortfall / 1.5, 0))


def shifts(fit: Fit, table: Table, draws: Draws) -> np.ndarray:
    """The posterior sd of each row's log likelihood.

    To first order, it is the most that dropping the row moves any estimate, in posterior sds of that estimate.
    """
    step = max(1, _BLOCK_VALUES // len(draws))
    blocks = (
        fit.posterior.log_likelihood(table.take(slice(at, at + step)), draws) for at in range(0, len(table), step)
    )
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.concatenate([block.std(axis=0) for block in blocks]), nan=np.inf, posinf=np.inf)


def influential_rows(fit: Fit, draws: Draws, surprise: np.ndarray) -> Finding:
    table = fit.sampled_rows
    flagged = surprise < limits.OUTLIER_LEVEL
    if len(draws) > 1:
        measure, measure_name, threshold = shifts(fit, table, draws), "shift in posterior sds", limits.LEAST_SHIFT
        flagged &= measure > threshold
    else:
        scores = fit.sampled_left_out.scores
        measure, measure_name, threshold = np.median(scores) - scores, "log score below the median", np.nan
    # Student-t noise is there to absorb such rows.
    flagged &= not has_heavy_tailed_noise(fit)
    order = np.lexsort((-measure, ~flagged))[:500]
    rows = [table.where(row) for row in order[flagged[order]]]
    kept = np.sort(order)
    data = {"numbers": table.numbers[kept], "measure": measure[kept], "flagged": flagged[kept], "rows": rows}
    data |= {"measure_name": measure_name, "threshold": threshold}
    size = f"moves an estimate by about {measure[order[0]]:.2g} posterior sds"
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
        f"would not predict: {series(rows)}. {'It' if is_one else 'The first'} {size}."
    )
    remedy = f"Look {'it' if is_one else 'them'} up in the source for a slip in typing, units or labelling."
    if fit.posterior.target.kind == "numeric":
        remedy += " If the values are right, the noise has heavy tails: use Student-t noise, as RobustRegression does."
    else:
        remedy += " If the values are right, refit without them to see which conclusions rest on them."
    return Finding(NAME, "warning", message, remedy, data)
