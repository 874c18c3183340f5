"""Pareto-smoothed importance sampling, by ArviZ."""

from contextlib import suppress

import numpy as np

from ..distributions import log_sum_exp

GOOD_K = 0.7
LEAST_DRAWS = 25


def smoothed_weights(log_ratios: np.ndarray, efficiency: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Normalised weights and Pareto k, for rows x draws of log importance ratios.

    `efficiency` is the draws' ESS over their number.
    """
    from arviz_stats.base import array_stats

    count = log_ratios.shape[1]
    log_weights, shapes = np.empty(log_ratios.shape), np.full(len(log_ratios), np.nan)
    with np.errstate(all="ignore"):
        for row, ratios in enumerate(log_ratios):
            # It takes log likelihoods and negates them itself, and it refuses a tail of equal values.
            with suppress(ValueError):
                log_weights[row], shapes[row] = array_stats.psislw(-ratios, max(efficiency, 36 / count))
        failed = ~np.isfinite(shapes) | np.isnan(log_weights).any(axis=1)
        if failed.any():
            log_weights[failed] = log_ratios[failed] - log_sum_exp(log_ratios[failed], axis=1)[:, None]
            # No tail can be fitted where the largest ratios are all alike, which is harmless, or a few dwarf the rest.
            shapes[failed] = np.where(log_weights[failed].max(axis=1) < np.log(10 / count), 0.0, np.inf)
    return np.exp(log_weights), shapes
