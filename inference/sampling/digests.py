"""Short stand-ins for the draws, so that predicting a row costs only as much as its uncertainty calls for.

A digest is an evenly spaced subset of the draws, moved so that its mean and covariance are exactly those of them all.
It errs only from the third moment on. For a log probability whose sd over the draws is s, M points err by about
s³ / sqrt(6 M), and a row takes the shortest digest that keeps this under half the error of the draws themselves.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .threads import one_thread

_SIZES = (64, 512)
_BLOCK_VALUES = 2**16


class Digests:
    """Of draws x quantities."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.mean = values, values.mean(axis=0)
        sizes = [size for size in _SIZES if 2 * values.shape[1] <= size <= len(values) // 2]
        self.limits = [(1.5 * size / len(values)) ** 0.25 for size in sizes]
        self.tiers = [*map(self._digest, sizes), values]

    @cached_property
    def root(self) -> np.ndarray:
        """R with R'R the covariance, so that a combination c of the quantities has the sd |R c|."""
        return np.linalg.qr(self.values - self.mean, mode="r") / np.sqrt(len(self.values))

    @one_thread()
    def by_spread(
        self, spread: np.ndarray, compute: Callable[[int, np.ndarray], np.ndarray], size: int = 1
    ) -> np.ndarray:
        """Call `compute` with a tier's number and some of its rows, and put the results together in row order.

        `size` is the count of numbers that it makes for each row and draw.
        """
        tiers = np.searchsorted(self.limits, np.nan_to_num(spread))
        parts = []
        for tier, draws in enumerate(self.tiers):
            rows, step = np.flatnonzero(tiers == tier), max(_BLOCK_VALUES // (len(draws) * size), 8)
            parts += [compute(tier, rows[at : at + step]) for at in range(0, len(rows), step)]
        joined = np.concatenate(parts) if parts else compute(0, np.arange(0))
        ordered = np.empty_like(joined)
        ordered[np.argsort(tiers, kind="stable")] = joined
        return ordered

    def _digest(self, size: int) -> np.ndarray:
        picked = self.values[np.arange(size) * len(self.values) // size]
        # Orthonormal columns beside a constant one have mean zero and are uncorrelated.
        standard, triangle = np.linalg.qr(np.column_stack([np.ones(size), picked - self.mean]))
        signs = np.where(triangle.diagonal()[1:] * self.root.diagonal() < 0, -1.0, 1.0)
        return self.mean + np.sqrt(size) * (standard[:, 1:] * signs) @ self.root
