"""Linear algebra on very many very small matrices. Their two axes come first, so each entry is one long array.

LAPACK would spend most of its time on the call for each matrix.
"""

import numpy as np

_SMALL = 32


def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ab...,bc...->ac...", first, second)


def applied(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("ab...,b...->a...", matrix, vector)


def transposed(matrix: np.ndarray) -> np.ndarray:
    return matrix.swapaxes(0, 1)


def whitener(factor: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor of I + factor factor'."""
    size = len(factor)
    lower, inverse = np.empty(factor.shape), np.zeros(factor.shape)
    for row in range(size):
        for column in range(row + 1):
            entry = np.einsum("a...,a...->...", factor[row], factor[column])
            for k in range(column):
                entry -= lower[row, k] * lower[column, k]
            if column < row:
                np.multiply(entry, inverse[column, column], out=lower[row, column])
            else:  # The pivots of such a matrix are at least 1, whatever rounding says.
                np.divide(1.0, np.sqrt(np.maximum(entry, 0.0) + 1.0), out=inverse[row, row])
        for column in range(row):
            total = np.einsum("a...,a...->...", lower[row, column:row], inverse[column:row, column])
            np.multiply(total, -inverse[row, row], out=inverse[row, column])
    return inverse


def is_many(count: int, size: int) -> bool:
    """Whether a stack is best held with its matrix axes first in memory, whichever way it is indexed."""
    return size <= _SMALL and count >= 200


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Of a stack with the matrix axes last, which may be overwritten. One that is not positive definite gives NaN."""
    from scipy.linalg.lapack import dpotrf

    if matrices.shape[1] > _SMALL:  # In place, since NumPy's copies take as long as the work.
        for each in matrices:
            upper, failed = dpotrf(each.T, overwrite_a=True)
            each[...] = np.nan if failed else upper.T
        return matrices
    if is_many(*matrices.shape[:2]):
        lower = np.ascontiguousarray(matrices.transpose(1, 2, 0))
        with np.errstate(all="ignore"):
            for at in range(len(lower)):
                lower[at:, at] -= applied(lower[at:, :at], lower[at, :at])
                lower[at:, at] /= np.sqrt(lower[at, at])
                lower[:at, at] = 0.0
        return lower.transpose(2, 0, 1)
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full(matrices.shape, np.nan)
        return np.concatenate([cholesky(half) for half in np.array_split(matrices, 2)])


def inverse(lower: np.ndarray) -> np.ndarray:
    """Of a stack of lower triangles, with the matrix axes last."""
    from scipy.linalg.lapack import dtrtri

    if _is_large(lower):
        return np.array([dtrtri(each.T)[0].T for each in lower])
    return back_solved(lower, np.broadcast_to(np.eye(lower.shape[1]), lower.shape)).mT


def back_solved(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """x with lower' x = right, for stacks with the matrix axes last."""
    if _is_large(lower):
        from scipy.linalg import solve_triangular

        return solve_triangular(lower, right, trans="T", lower=True, check_finite=False)
    solved = np.empty(right.shape, order="F")
    for row in reversed(range(lower.shape[1])):
        known = np.einsum("bk,bkc->bc", lower[:, row + 1 :, row], solved[:, row + 1 :])
        solved[:, row] = (right[:, row] - known) / lower[:, row, row, None]
    return solved


def _is_large(stack: np.ndarray) -> bool:
    """Whether a call for each matrix beats a step for each row."""
    return stack.shape[1] > 2 * len(stack) ** 0.5 + 8
