"""The default Normal-Wishart priors. They are scaled to the training rows, so no answer depends on units or origins."""

import math

import numpy as np

from ..tables.scatter import Scatter, diagonals, outer, pooled
from .normal_wishart import NormalWishart

MEAN_ROWS = 0.01
_LEAST_MEAN_ROWS = 1e-9  # Below this, leaving out a class's only row would cost too many digits.
_ROUNDING = 1e-12


def is_flat(data: Scatter, ranges: np.ndarray) -> np.ndarray:
    """Groups x columns: where the rows differ by no more than rounding."""
    return diagonals(data.sums) <= pooled(data.counts, len(data.sums))[:, None] * (_ROUNDING * ranges) ** 2


def for_density(sums: np.ndarray, spare: float) -> NormalWishart:
    """The weakest whole nu, with Psi twice the sample covariance.

    In one dimension the posterior mean of the variance then agrees with the reference prior's, to first order in 1 / N.
    """
    size = sums.shape[-1]
    covariance = _shrunk(sums / spare, diagonals(sums) / spare, (2 * size / spare) ** 2, spare)
    return NormalWishart(np.zeros((1, size)), np.full(1, MEAN_ROWS), 2 * covariance[None], np.full(1, float(size)))


def for_classes(data: Scatter, ranges: np.ndarray) -> NormalWishart:
    """Every class is expected to have the covariance within the classes, with the weight of some rows.

    A class with its own matrix gets half as many such rows as there are features, which keeps it usable when it has
    fewer rows than features.
    """
    (groups, _, size, _), count = data.sums.shape, data.counts.sum()
    spare, total = max(count - len(data.counts), 1), diagonals(data.total) / count
    # A feature that no class varies in says nothing of its spread, so it borrows a little of that between classes.
    variances = np.where(is_flat(data, ranges).all(axis=0), total / spare, diagonals(data.within) / spare)
    weight = math.ceil(size / 2) if groups > 1 else 1
    covariance = _shrunk(data.within / spare, variances, 10 * size / spare, count / weight)
    if groups > 1:
        covariance += _as_blocks(variances * (_reach(data, ranges, total, variances) - 1), covariance)
    # The prior of the means must reach the farthest class, or that distance would count as scatter.
    farthest = np.max(data.means**2 / variances, initial=1.0)
    return NormalWishart(
        np.zeros(data.means.shape),
        np.full(len(data.counts), np.clip(1 / farthest, _LEAST_MEAN_ROWS, MEAN_ROWS)),
        np.repeat(weight * covariance[None], groups, axis=0),
        np.full(groups, size + 1.0 + weight),
    )


def _reach(data: Scatter, ranges: np.ndarray, total: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """How much to widen each variance, for features that lie still in some class and spike elsewhere.

    Such a class would take the feature's first spike, as of a pixel near the edge of an image, as proof against it.
    The widening grows with how far the range exceeds that of as many Gaussian rows.
    """
    is_still = (diagonals(data.sums) < 0.1 * data.counts[:, None] * variances)[data.counts >= 5].any(axis=0)
    excess = np.maximum(ranges**2 / (8 * math.log(data.counts.sum()) * total), 1)
    return np.where(is_still, np.minimum(excess**1.5, ranges**2 / total / 4), 1.0).clip(1)


def _shrunk(covariance: np.ndarray, variances: np.ndarray, share: float, rows: float) -> np.ndarray:
    """A covariance moved toward its diagonal.

    With few rows it goes all the way: their own correlations would be singular, and would leak each row into its
    leave-one-out score. With many it keeps just enough to survive rounding beside the scatter of `rows` rows.
    """
    share = min(1.0, max(share, 10 * _ROUNDING * rows)) if covariance.shape[-1] > 1 else 1.0
    return (1 - share) * covariance + share * _as_blocks(variances, covariance)


def _as_blocks(variances: np.ndarray, like: np.ndarray) -> np.ndarray:
    return outer(np.sqrt(variances)[None], like[None])[0] * np.eye(like.shape[-1])
