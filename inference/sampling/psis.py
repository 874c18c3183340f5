"""Pareto-smoothed importance sampling, by ArviZ."""

import math

import numpy as np

GOOD_K = 0.7
LEAST_DRAWS = 25


def smoothed_weights(log_ratios: np.ndarray, efficiency: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Normalised weights and Pareto k, for rows x draws of log importance ratios.

    `efficiency` is the draws' ESS over their number.
    """
    count = log_ratios.shape[1]
    efficiency = max(efficiency, 36 / count)
    # ArviZ smooths the largest 3 sqrt(count / efficiency) ratios, or a fifth if that is fewer, and much of its time
    # goes on the rest. So it is shown just five tails' worth, in order, at the efficiency that gives the same tail.
    shown = min(math.floor(15 * math.sqrt(count / efficiency)) + 2, count)
    tail = math.floor(min(3 * math.sqrt(count / efficiency), count / 5))
    at = log_ratios.argpartition(count - tail - 1, axis=1)[:, -tail - 1 :]
    at = np.take_along_axis(at, np.take_along_axis(log_ratios, at, axis=1).argsort(axis=1), axis=1)
    top = np.take_along_axis(log_ratios, at, axis=1)
    with np.errstate(all="ignore"):
        smoothed, shapes = _smoothed(top, shown, efficiency * shown / count)
        failed = ~np.isfinite(shapes) | np.isnan(smoothed).any(axis=1)
        smoothed[failed] = top[failed]
        largest = smoothed[:, -1:]
        weights = np.exp(log_ratios - largest)
        np.put_along_axis(weights, at, np.exp(smoothed - largest), axis=1)
        weights /= weights.sum(axis=1, keepdims=True)
        # No tail can be fitted where the largest ratios are all alike, which is harmless, or a few dwarf the rest.
        shapes[failed] = np.where(weights[failed].max(axis=1) < 10 / count, 0.0, np.inf)
    return weights, shapes


def _smoothed(top: np.ndarray, shown: int, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """For rows of a cutoff and then the tail above it. Copies of the cutoff stand in for all the smaller ratios."""
    from arviz_stats.base import array_stats

    smoothed, shapes = top.copy(), np.full(len(top), np.nan)
    # It refuses a tail of under five values, or of equal ones.
    if top.shape[1] > 5 and len(rows := np.flatnonzero(np.isfinite(top[:, -1]) & (top[:, -1] - top[:, 1] > 1e-300))):
        padded = np.pad(top[rows], ((0, 0), (shown - top.shape[1], 0)), mode="edge")
        found, shapes[rows] = array_stats.psislw(-padded, efficiency)  # It takes log likelihoods, and negates them.
        shift = top[rows, :1] - found[:, :1]  # It also normalises.
        smoothed[rows] = found[:, -top.shape[1] :] + shift
    return smoothed, shapes
