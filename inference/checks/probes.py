"""Would some further columns explain what a model has left over?"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns' span."""
    if not columns.size:
        return columns[:, :0]
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    if columns.shape[1] < len(columns):
        squares, turns = np.linalg.eigh(columns.T @ columns)
        if squares[0] > 1e-4 * squares[-1]:  # Squaring then costs four digits at most, and saves most of the time.
            return columns @ (turns / np.sqrt(squares))
    left, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, sizes > 1e-11 * sizes[0]]


def resistant_residuals(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """From Huber's fit. Least squares would spread the error of a wild row over all the others."""
    left = values
    for _ in range(10):
        bend = max(2 * np.median(abs(left)), 1e-12)
        weighted = basis.T * (bend / np.maximum(abs(left), bend))
        left = values - basis @ np.linalg.lstsq(weighted @ basis, weighted @ values)[0]
    return left


@dataclass(frozen=True)
class Gain:
    """`share` is the part of the residual variance explained, beyond what chance would. `merit` ranks rival terms."""

    p: float = 1.0
    share: float = 0.0
    merit: float = -math.inf


class Remainder:
    """Residuals with an orthonormal basis projected out.

    For labels they are Pearson residuals: `weights` are the Bernoulli sds, and their variance is at least `floor`.
    """

    def __init__(self, values: np.ndarray, basis: np.ndarray, weights: np.ndarray, floor: float = 0.0) -> None:
        self.basis, self.weights, self.floor = basis, weights, floor
        self.values = values - basis @ (basis.T @ values)
        self.slack = 1 - np.einsum("ij,ij->i", basis, basis)
        self.spare = np.count_nonzero(weights) - basis.shape[1]
        self.total = max(self.values @ self.values, 1e-18)

    def novel(self, columns: np.ndarray) -> np.ndarray:
        """Orthonormal directions for what the columns add to the basis."""
        columns = columns * self.weights[:, None]
        largest = np.einsum("ij,ij->j", columns, columns).max(initial=1e-300)
        columns -= self.basis @ (self.basis.T @ columns)
        squares, turns = np.linalg.eigh(columns.T @ columns)
        kept = squares > 1e-12 * largest
        return columns @ (turns[:, kept] / np.sqrt(squares[kept]))

    def without(self, columns: np.ndarray) -> "Remainder":
        return Remainder(self.values, np.column_stack([self.basis, self.novel(columns)]), self.weights, self.floor)

    def gain(self, columns: np.ndarray) -> Gain:
        """The F test, confirmed by one with HC3 errors, so that unequal variance or one row cannot pass for a term."""
        directions = self.novel(columns)
        width, spare = directions.shape[1], self.spare - directions.shape[1]
        if not width or spare < 3:
            return Gain()
        effects = directions.T @ self.values
        left = self.values - directions @ effects
        variance = max(left @ left / spare, self.floor, 1e-12 * self.total / spare)
        ratio = effects @ effects / variance
        p = fdtrc(width, spare, ratio / width)
        if p < 0.05:
            slack = np.maximum(self.slack - np.einsum("ij,ij->i", directions, directions), 1e-6)
            # HC3 overstates the variance by the mean leverage, which matters when terms are many.
            scaled = directions * (left / slack * math.sqrt(spare / len(left)))[:, None]
            robust = effects @ np.linalg.solve(scaled.T @ scaled + 1e-9 * variance * np.eye(width), effects)
            p = max(p, fdtrc(width, spare, robust / width))
        share = max(ratio - width, 0) / (ratio + spare)
        return Gain(float(p), float(share), self.spare * math.log1p(ratio / spare) - 3 * width)
