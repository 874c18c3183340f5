"""Square matrices that are diagonal but for a few directions, and the algebra that they share with dense ones.

A category of many levels gives its prior and its Hessians this form. Products, roots and determinants then take time in
proportion to the size, where dense ones take its square or its cube.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

_ROUNDING = 1e-15
_BLOCK_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Spiked:
    """diag(entries) + left @ right. It takes `@` and `*` as an array does, and `np.asarray` writes it out."""

    entries: np.ndarray
    left: np.ndarray
    right: np.ndarray

    __array_ufunc__ = None  # So that an array on the left leaves the product to this class.

    @classmethod
    def of(cls, entries: np.ndarray) -> "Spiked":
        """A diagonal matrix."""
        return cls(entries, np.zeros((len(entries), 0)), np.zeros((0, len(entries))))

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    @property
    def T(self) -> "Spiked":
        return Spiked(self.entries, self.right.T, self.left.T)

    def diagonal(self) -> np.ndarray:
        return self.entries + np.vecdot(self.left, self.right.T)

    def row_norms(self) -> np.ndarray:
        return np.sqrt(abs((self @ self.T).diagonal()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return plus_diagonal(self.left @ self.right, self.entries)

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.asarray(self)[key]

    def __mul__(self, by: np.ndarray | float) -> "Spiked":
        """By a number, a value for each column, or a column of values for the rows."""
        if np.ndim(by) == 2:
            return Spiked(self.entries * np.ravel(by), self.left * by, self.right)
        return Spiked(self.entries * by, self.left, self.right * by)

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, Spiked):
            return (other.T @ self.T).T
        left = np.hstack([self.left, self.entries[:, None] * other.left])
        return Spiked(self.entries * other.entries, left, np.vstack([self.right @ other, other.right]))

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        product = (other @ self.left) @ self.right
        total, rows = np.atleast_2d(product, other)
        step = max(_BLOCK_VALUES * len(rows) // max(rows.size, 1), 1)
        for start in range(0, len(rows), step):  # A temporary as large as all the draws costs more than the sum.
            total[start : start + step] += rows[start : start + step] * self.entries
        return product

    def eigen(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """Of a symmetric matrix: a size for each axis; the eigenvalues and vectors that differ from 1 once rows and
        columns are divided by those; and whether it is positive definite. A negative entry is taken as positive."""
        entries, whole = abs(self.entries), self.diagonal()
        # The few axes that lie mostly in the low-rank part take their size from it.
        with np.errstate(over="ignore"):
            weights = abs(whole - self.entries) / np.maximum(entries, 1e-300)
        heavy = np.argsort(-weights)[: min(len(self.right), np.count_nonzero(weights > 1))]
        entries[heavy], squares = self.entries[heavy], entries.copy()
        squares[heavy] = abs(whole[heavy])
        (empty,) = np.nonzero(squares == 0)
        squares[empty] = 1.0
        sizes = np.sqrt(squares)
        scaled = Spiked(entries / squares, self.left / sizes[:, None], self.right / sizes)
        span = spanning(np.hstack([scaled.left, axes(len(self), np.union1d(heavy, empty))]))
        values, vectors = np.linalg.eigh(span.T @ scaled @ span)
        return sizes, values, span @ vectors, bool((entries == self.entries).all() and (values > 0).all())


type Square = np.ndarray | Spiked


def axes(size: int, positions: Any) -> np.ndarray:
    """Some columns of the identity."""
    return (np.arange(size)[:, None] == positions).astype(float)


def spanning(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, and no more of them than it needs."""
    from scipy.linalg import qr

    units = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    span, triangle, _ = qr(units, mode="economic", pivoting=True, check_finite=False)
    return span[:, abs(triangle.diagonal()) > _ROUNDING * len(span) ** 0.5]


def plus_product[M: Square](matrix: M, left: np.ndarray, right: np.ndarray) -> M:
    """matrix + left @ right."""
    if isinstance(matrix, Spiked):
        return Spiked(matrix.entries, np.hstack([matrix.left, left]), np.vstack([matrix.right, right]))  # type: ignore[return-value]
    return matrix + left @ right


def plus_diagonal[M: Square](matrix: M, entries: np.ndarray) -> M:
    """It may overwrite the matrix."""
    if isinstance(matrix, Spiked):
        return Spiked(matrix.entries + entries, matrix.left, matrix.right)  # type: ignore[return-value]
    np.einsum("ii->i", matrix)[...] += entries
    return matrix


def stretched[M: Square](matrix: M, directions: np.ndarray, factors: np.ndarray) -> M:
    """The matrix after a map that stretches some orthonormal rows, and leaves all other directions alone."""
    return plus_product(matrix, matrix @ directions.T * (factors - 1), directions)


def moved[M: Square](matrix: M, source: Any, target: Any, size: int) -> M:
    """Zeros of some size, with the rows and columns at `source` put at `target`. Each is a slice or positions."""
    if isinstance(matrix, Spiked):
        rank = len(matrix.right)
        found = Spiked(np.zeros(size), np.zeros((size, rank)), np.zeros((rank, size)))
        found.entries[target], found.left[target] = matrix.entries[source], matrix.left[source]
        found.right[:, target] = matrix.right[:, source]
        return found  # type: ignore[return-value]
    dense = np.zeros((size, size))
    dense[_block(target)] = matrix[_block(source)]
    return dense  # type: ignore[return-value]


def bordered[M: Square](matrix: M, across: np.ndarray, corner: np.ndarray) -> M:
    """A symmetric matrix with further rows and columns: [[matrix, across'], [across, corner]]."""
    if not isinstance(matrix, Spiked):
        return np.block([[matrix, across.T], [across, corner]])  # type: ignore[return-value]
    size = len(matrix) + len(corner)
    edge, new = np.hstack([across, corner / 2]), axes(size, np.arange(len(matrix), size))
    inner = moved(matrix, slice(None), slice(len(matrix)), size)
    return plus_product(inner, np.hstack([new, edge.T]), np.vstack([edge, new.T]))


def _block(at: Any) -> Any:
    return (at, at) if isinstance(at, slice) else np.ix_(at, at)


def solve(matrix: Square, columns: np.ndarray) -> np.ndarray:
    """By Woodbury's identity, where that applies."""
    if not isinstance(matrix, Spiked):
        return np.linalg.solve(matrix, columns)
    left, plain = matrix.left / matrix.entries[:, None], (columns.T / matrix.entries).T
    return plain - left @ np.linalg.solve(np.eye(len(matrix.right)) + matrix.right @ left, matrix.right @ plain)


def log_determinant(matrix: Square) -> float:
    """Without its sign."""
    if not isinstance(matrix, Spiked):
        return float(np.linalg.slogdet(matrix)[1])
    core = np.eye(len(matrix.right)) + (matrix.right / matrix.entries) @ matrix.left
    return float(np.log(abs(matrix.entries)).sum()) + log_determinant(core)


def row_norms(matrix: Any) -> np.ndarray:
    return np.linalg.norm(matrix, axis=1) if isinstance(matrix, np.ndarray) else matrix.row_norms()
