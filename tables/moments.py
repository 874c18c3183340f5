"""The summary of rows that every Gaussian model stands on, and its merge."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

# The least eigenvalue of the columns' scaled sums of products at which those sums are used. Their rounding error is
# magnified by its inverse, and QR's by between that and its square root, so they lose at most one digit more.
_DISTINCT = 0.01
_SLIGHT_WORK = 1e6  # Rows x columns², below which QR takes no time.


@dataclass(frozen=True, eq=False)
class Factor:
    """A count and R, the triangular factor of a matrix's QR decomposition.

    R'R holds all the sums of squares and products, which in themselves would square the condition number. With fewer
    rows than columns R has only as many rows.
    """

    count: int
    triangle: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Factor":
        """Factor a block of rows. A Fortran-ordered `matrix` is overwritten."""
        from scipy.linalg.lapack import dgeqrt

        count, width = matrix.shape
        if not matrix.size:
            return cls(count, np.zeros((0, width)))
        return cls(count, np.triu(dgeqrt(min(count, _panel(width)), matrix, overwrite_a=True)[0][:width]))

    @classmethod
    def of_blocks(cls, blocks: Callable[[], Iterable[np.ndarray]], count: int, width: int) -> "Factor":
        """Factor `count` rows, which `blocks` gives afresh at each call.

        Where no column is nearly a blend of the others, Cholesky's factor of the sums of products is about as accurate
        as QR and several times quicker. The first block shows whether to try, and the total whether to keep the result.
        """
        if count > width and count * width**2 > _SLIGHT_WORK:
            products = (block.T @ block for block in blocks())
            if _is_distinct(first := next(products)) and _is_distinct(total := sum(products, first)):
                return cls(count, np.linalg.cholesky(total, upper=True))
        return reduce(cls.merged, map(cls.of, blocks()), cls(0, np.zeros((0, width))))

    def merged(self, other: "Factor") -> "Factor":
        """The factor of both sets of rows: updating, streaming and clusters all come down to this."""
        if not self.count or not other.count:
            return self if self.count else other
        count, width = self.count + other.count, self.triangle.shape[1]
        if len(self.triangle) < width:
            return Factor(count, Factor.of(np.vstack([self.triangle, other.triangle])).triangle)
        from scipy.linalg.lapack import dtpqrt  # The same QR, without the work on zeros.

        return Factor(count, dtpqrt(len(other.triangle), _panel(width), self.triangle, other.triangle)[0])


def _panel(width: int) -> int:
    return min(width, 4 if width <= 64 else 32)


def _is_distinct(products: np.ndarray) -> bool:
    from scipy.linalg.lapack import dpotrf

    squares = products.diagonal()
    return squares.min() > 1e-200 and not dpotrf(products - _DISTINCT * np.diag(squares), overwrite_a=True)[1]


def merged(factors: Iterable[Factor]) -> Factor:
    """Merge factors in order, so that the result does not depend on who computed them."""
    return reduce(Factor.merged, factors)


def mean_and_sd(factor: Factor) -> tuple[float, float]:
    """The mean and the sd (over N - 1) of x, from the factor of [1 | x]."""
    first, *rest = factor.triangle
    return float(first[1] / first[0]), abs(float(rest[0][1])) / np.sqrt(factor.count - 1) if rest else 0.0
