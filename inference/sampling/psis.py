"""Pareto-smoothed importance sampling (Vehtari et al., 2024) on a block of rows at once.

The weights and k equal those of ArviZ's `psislw`, which takes one row at a time and is too slow for large tables.
"""

import numpy as np

GOOD_K = 0.7
LEAST_DRAWS = 25


def smooth(weights: np.ndarray, efficiency: float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the tail of each row of importance ratios, which are scaled so that the largest is 1.

    Gives the tail's ratios in ascending order, what smoothing makes of them, and Pareto k. `efficiency` is the draws'
    ESS over their number.
    """
    count = weights.shape[1]
    size = min(int(3 * (count / efficiency) ** 0.5), count // 2) if count * efficiency > 225 else count // 5
    top = np.sort(np.partition(weights, count - size - 1)[:, count - size - 1 :])
    cutoff, tail = top[:, :1], top[:, 1:]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(tail - cutoff)
        depth = -np.log1p(-np.arange(0.5, size) / size)
        smoothed = np.minimum(cutoff + scale[:, None] * np.expm1(shape[:, None] * depth) / shape[:, None], 1.0)
    failed = ~np.isfinite(smoothed).all(axis=1)
    smoothed[failed] = tail[failed]
    # No tail can be fitted where the ratios are all alike, which is harmless, or where a few dwarf the rest.
    shape[failed] = np.where(cutoff[failed, 0] > 0.1, 0.0, np.inf)
    return tail, smoothed, shape


def smoothed_weights(log_ratios: np.ndarray, efficiency: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Normalised weights and Pareto k, for rows x draws of log importance ratios."""
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    _, smoothed, shape = smooth(weights, efficiency)
    np.put_along_axis(weights, log_ratios.argsort(axis=1)[:, -smoothed.shape[1] :], smoothed, axis=1)
    return weights / weights.sum(axis=1, keepdims=True), shape


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens' (2009) estimate of each row's generalised Pareto, with k drawn a little towards 0.5."""
    size = excess.shape[1]
    nodes = 30 + int(size**0.5)
    quartile = excess[:, int(size / 4 - 0.5), None]
    rates = 1 / excess[:, -1:] + (1 - np.sqrt(nodes / np.arange(0.5, nodes))) / (3 * quartile)
    shapes = _mean_log(rates, excess)
    profile = size * (np.log(-rates / shapes) - shapes)
    shares = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (rates * shares).sum(axis=1) / shares.sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (size * shape + 5) / (size + 10), -shape / rate


def _mean_log(rates: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The mean of ln(1 - rate x) over a row, for each of its rates."""
    terms = rates[:, :, None] * excess[:, None, :]
    np.subtract(1.0, terms, out=terms)
    return np.log(terms, out=terms).mean(axis=2)
