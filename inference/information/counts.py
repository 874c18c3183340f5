"""Mutual information between discrete columns, less what chance alone would show."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import digamma, gammaln

from .observations import Column, fused

_MOST_CELLS = 5_000


def counted_information(x: Column, y: Column, adjust: bool = True) -> float:
    """The information in the table of frequencies, stretched so that chance comes to 0 and the most possible stays.

    So a column shares with itself exactly its entropy, and a label for each row shares nothing with anything.
    """
    most = min(x.entropy, y.entropy)
    both = fused([x, y])
    found = most if both.levels == max(x.levels, y.levels) else min(x.entropy + y.entropy - both.entropy, most)
    if not adjust:
        return max(found, 0.0)
    chance = chance_information(x.counts, y.counts)
    return most * max((found - chance) / (most - chance), 0.0) if most - chance > 1e-7 * most else 0.0


def chance_information(first: np.ndarray, second: np.ndarray) -> float:
    """The mean information over all shuffles of one column, in which each cell's count is hypergeometric."""
    total = int(first.sum())
    log_factorial = gammaln(np.arange(total + 1) + 1.0)
    sizes, repeats = np.unique(second, return_counts=True)
    b, chance = sizes[:, None], 0.0
    for a, times in zip(*np.unique(first, return_counts=True), strict=True):
        mean = a * (b / total)
        reach = math.ceil(9 * math.sqrt(mean.max()) + 12)
        cell = np.maximum(mean.astype(int) - reach, np.maximum(a + b - total, 1)) + np.arange(min(2 * reach, a))
        possible = cell <= np.minimum(a, b)
        cell = np.minimum(cell, np.minimum(a, b))
        log_p = log_factorial[a] + log_factorial[b] + log_factorial[total - a] + log_factorial[total - b]
        log_p = log_p - log_factorial[total] - log_factorial[cell] - log_factorial[a - cell] - log_factorial[b - cell]
        p = np.exp(log_p - log_factorial[total - a - b + cell]) * possible
        chance += times * (repeats @ (p * cell * np.log(cell / mean)).sum(axis=1)) / total
    return float(chance)


def with_prior(counts: np.ndarray) -> np.ndarray:
    """Dirichlet parameters under `Categorical`'s default prior: as many rows as the longest axis, spread evenly."""
    return counts + max(counts.shape) / counts.size


def table_of(columns: Sequence[Column]) -> np.ndarray:
    """The count of every combination."""
    shape = tuple(column.levels for column in columns)
    cells = np.ravel_multi_index([column.codes for column in columns], shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)


def counted_error(x: Column, y: Column, estimate: float) -> float:
    """How far the posterior lies from an estimate, in root mean square; for a very large table, a standard error."""
    if x.levels * y.levels > _MOST_CELLS:
        both = fused([x, y])
        terms = np.log(both.counts[both.codes] / x.counts[x.codes] / y.counts[y.codes])
        return math.sqrt((terms.var() + 1 / len(x)) / len(x))
    cells = with_prior(table_of([x, y]))
    total, first, second = cells.sum(), cells.sum(axis=1), cells.sum(axis=0)
    mean = _mean_entropy(first) + _mean_entropy(second) - _mean_entropy(cells)
    # The delta method, and the variance of the chi-squared term that is all that is left under independence.
    terms = np.log(cells * total / np.outer(first, second))
    spread = np.average((terms - np.average(terms, weights=cells)) ** 2, weights=cells) / (total + 1)
    chance = (x.levels - 1) * (y.levels - 1) / (2 * (total + 1) * (total + 2))
    return math.sqrt((mean - estimate) ** 2 + spread + chance)


def _mean_entropy(concentration: np.ndarray) -> float:
    """Of a table whose cells are Dirichlet."""
    total = concentration.sum()
    return float(digamma(total + 1) - np.vdot(concentration, digamma(concentration + 1)) / total)
