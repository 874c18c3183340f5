"""The sum over rows of ln(1 + x), for many draws: the inner loop of the logistic and Student-t likelihoods."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ...tables.indexed import Matrix, Multiplier
from .threads import added_in_halves

_BLOCK_VALUES = 2**16
_GROUP = 32


def sum_log1p(
    matrix: Matrix,
    columns: np.ndarray,
    outputs: int,
    term: Callable[..., np.ndarray],
    careful: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """For each draw, the sum over rows of ln(1 + sum over outputs of term(matrix @ columns)).

    `columns` is weights x (outputs x draws), and `term` a ufunc. Rows are multiplied in groups, so that one logarithm
    serves each group. Where a product overflows, `careful` gives rows x draws of logs from rows x outputs x draws.
    """
    return added_in_halves(
        lambda rows: _over_rows(matrix[rows], columns, outputs, term, careful),
        len(matrix),
        len(matrix) * columns.shape[1],
    )


def _over_rows(
    matrix: Matrix,
    columns: np.ndarray,
    outputs: int,
    term: Callable[..., np.ndarray],
    careful: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    draws = columns.shape[1] // outputs
    step = max(_BLOCK_VALUES // columns.shape[1] // _GROUP, 1) * _GROUP
    whole, total = len(matrix) - len(matrix) % _GROUP, np.zeros(draws)
    edges, product = [*range(0, whole, step), whole, len(matrix)], Multiplier(columns)
    with np.errstate(over="ignore", invalid="ignore"):
        for start, stop in pairwise(edges):
            if start == stop:
                continue
            terms = product(matrix[start:stop])
            term(terms, out=terms)
            factors = terms.reshape(-1, outputs, draws).sum(axis=1) if outputs > 1 else terms
            factors += 1.0
            found = np.log(factors.reshape(min(_GROUP, stop - start), -1, draws).prod(axis=0)).sum(axis=0)
            if not np.isfinite(found).all():
                found = careful(product(matrix[start:stop]).reshape(-1, outputs, draws)).sum(axis=0)
            total += found
    return total
