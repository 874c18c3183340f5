"""Rows of a basis in which a category of many levels is held as each row's level, and not as columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .moments import Factor
from .spiked import Spiked, axes


@dataclass(frozen=True, eq=False)
class Indexed:
    """plain @ mixing, with each row's value added in one column of its own.

    It takes `@` and a choice of rows as an array does, and `np.asarray` writes it out.
    """

    plain: np.ndarray
    mixing: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    __array_ufunc__ = None  # So that an array on the left leaves the product to this class.

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.mixing.shape[1]

    @property
    def T(self) -> "_Transposed":
        return _Transposed(self)

    def __getitem__(self, rows: Any) -> "Indexed":
        return Indexed(self.plain[rows], self.mixing, self.columns[rows], self.values[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        dense = (self.mixing.T @ self.plain.T).T
        dense[np.arange(len(self)), self.columns] += self.values
        return dense

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Spiked):
            plain = np.hstack([self.plain, self._picked(other.left)])
            mixing = np.vstack([self.mixing @ other, other.right])
            return Indexed(plain, mixing, self.columns, self._picked(other.entries))
        return self.times(other, self.mixing @ other)

    def times(self, other: np.ndarray, mixed: np.ndarray) -> np.ndarray:
        """self @ other, given mixing @ other."""
        product = self._picked(other)
        product += self.plain @ mixed
        return product

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        return (self._spread @ other.T).T + (other @ self.plain) @ self.mixing

    def __mul__(self, by: np.ndarray) -> "Indexed":
        """By a column of values for the rows."""
        return replace(self, plain=self.plain * by, values=self.values * by[:, 0])

    def astype(self, dtype: type) -> "Indexed":
        return Indexed(self.plain.astype(dtype), self.mixing.astype(dtype), self.columns, self.values.astype(dtype))

    def beside(self, more: np.ndarray) -> "Indexed":
        """With further columns at the right."""
        (rank, width), count = self.mixing.shape, more.shape[1]
        mixing = np.block([[self.mixing, np.zeros((rank, count))], [np.zeros((count, width)), np.eye(count)]])
        return replace(self, plain=np.hstack([self.plain, more]), mixing=mixing)

    def row_norms(self) -> np.ndarray:
        own = np.vecdot(self.plain, self._picked(self.mixing.T))
        return np.sqrt(
            abs(np.vecdot(self.plain @ (self.mixing @ self.mixing.T), self.plain) + 2 * own + self.values**2)
        )

    def gram(self, weights: np.ndarray) -> Spiked:
        """self' diag(weights) self."""
        weighted = self.plain * weights[:, None]
        across = self._spread @ weighted
        right = np.vstack([self.mixing, across.T + (self.plain.T @ weighted) @ self.mixing])
        return Spiked(self._spread @ (weights * self.values), np.hstack([across, self.mixing.T]), right)

    def factor(self) -> Factor:
        """For values of 1, or 0 in rows that have no column. Rows that share a column reduce to their mean and the
        departures from it, so the time grows with the rows only as it does for the plain columns."""
        width = self.shape[1]
        groups = np.where(self.values, self.columns, width)
        present, first, groups, counts = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
        departures = self.plain - self.plain[first][groups]  # First, so that what is constant in a group leaves 0.
        offsets = _scatter(np.ones(len(self)), groups, len(counts)) @ departures / counts[:, None]
        within = Factor.of(departures - offsets[groups]).triangle
        within = within[within.any(axis=1)]
        between = (self.plain[first] + offsets) @ self.mixing + axes(width, present).T
        rows = np.vstack([between * np.sqrt(counts)[:, None], within @ self.mixing])
        triangle, height = Factor.of(np.asfortranarray(rows)).triangle, min(len(self), width)
        return Factor(len(self), np.pad(triangle[:height], [(0, max(height - len(triangle), 0)), (0, 0)]))

    def _picked(self, other: np.ndarray) -> np.ndarray:
        picked = other[self.columns]
        picked *= self.values.reshape(-1, *[1] * (other.ndim - 1))
        return picked

    @cached_property
    def _spread(self) -> Any:
        return _scatter(self.values, self.columns, self.shape[1])


def _scatter(values: np.ndarray, places: np.ndarray, count: int) -> Any:
    """A sparse matrix that adds rows, times their values, into `count` places."""
    from scipy.sparse import csc_array

    return csc_array((values, places, np.arange(len(values) + 1)), shape=(count, len(values)))


@dataclass(frozen=True, eq=False)
class _Transposed:
    matrix: Indexed

    __array_ufunc__ = None

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        return np.moveaxis(self.matrix @ other.reshape(-1, other.shape[-1]).T, 0, -1).reshape(*other.shape[:-1], -1)


type Matrix = np.ndarray | Indexed


class Multiplier:
    """Columns by which many small blocks of one matrix are multiplied. What indexed blocks share is found once."""

    def __init__(self, columns: np.ndarray) -> None:
        self.columns = columns
        self._shared: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def __call__(self, matrix: Matrix) -> np.ndarray:
        if not isinstance(matrix, Indexed):
            return matrix @ self.columns
        if not (shared := self._shared) or shared[0] is not matrix.mixing:
            shared = self._shared = matrix.mixing, np.ascontiguousarray(self.columns), matrix.mixing @ self.columns
        return matrix.times(*shared[1:])


def by_row(matrix: Matrix) -> Matrix:
    """Laid out so that rows are quick to pick."""
    return matrix if isinstance(matrix, Indexed) else np.ascontiguousarray(matrix)
