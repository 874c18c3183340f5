"""A factor keeps QR's digits, whichever way it was found."""

import numpy as np
import pytest

from posterity.tables.moments import Factor


def factor(matrix, step=2000):
    def blocks():
        return (matrix[start : start + step].copy() for start in range(0, len(matrix), step))

    return Factor.of_blocks(blocks, *matrix.shape).triangle


@pytest.mark.parametrize("rest", [1, 0.15, 0.05, 1e-3, 1e-7])
@pytest.mark.parametrize("from_row", [0, 2000])
def test_least_squares_is_as_accurate_as_by_qr(rest, from_row):
    """The columns share all but `rest`, from the start or only after a first block that looks harmless."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(8000, 16))
    matrix[from_row:] += rng.normal(size=(8000 - from_row, 1)) / rest
    matrix *= 10.0 ** rng.integers(-6, 7, 16)
    found, expected = factor(matrix), np.linalg.qr(matrix, mode="r")
    errors = abs(abs(found) - abs(expected)) / abs(expected.diagonal())
    assert errors.diagonal().max() < 2e-14 / min(rest, 0.1)
    weights = [np.linalg.solve(each[:-1, :-1], each[:-1, -1]) for each in (found, expected)]
    np.testing.assert_allclose(*weights, rtol=2e-12 / min(rest, 0.1))


@pytest.mark.parametrize("sizes", [(10, 3), (3, 10), (2, 2), (10, 10), (0, 7)])
def test_merging_gives_the_factor_of_all_the_rows(sizes):
    first, second = (np.random.default_rng(size).normal(size=(size, 5)) for size in sizes)
    merged, rows = Factor.of(first.copy()).merged(Factor.of(second.copy())), np.vstack([first, second])
    assert merged.count == len(rows) and not np.tril(merged.triangle, -1).any()
    np.testing.assert_allclose(merged.triangle.T @ merged.triangle, rows.T @ rows, atol=1e-13)
