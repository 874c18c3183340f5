"""`Spiked` and `Indexed` against the dense matrices that they stand for."""

import numpy as np
import pytest

from posterity.inference.sampling.laplace import inverse_root
from posterity.tables import spiked
from posterity.tables.indexed import Indexed
from posterity.tables.spiked import Spiked

SIZE = 12


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def square(rng):
    return Spiked(rng.uniform(1, 2, SIZE), rng.normal(size=(SIZE, 3)), rng.normal(size=(3, SIZE)))


def rows(rng, count=40):
    ones = (rng.random(count) < 0.9).astype(float)
    return Indexed(rng.normal(size=(count, 3)), rng.normal(size=(3, SIZE)), rng.integers(3, SIZE, count), ones)


def same(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    "apply",
    [
        lambda m, v: m.T,
        lambda m, v: m.diagonal(),
        lambda m, v: m @ m.T @ m,
        lambda m, v: v @ m @ v.T,
        lambda m, v: m @ v[0] + v[1] @ m,
        lambda m, v: 2.0 * m * v[0] * v[1][:, None],
        lambda m, v: spiked.plus_diagonal(spiked.plus_product(m, v.T, v), v[0]),
        lambda m, v: spiked.moved(m, np.array([1, 4, 5]), slice(2, 5), 7),
        lambda m, v: spiked.bordered(m, v, v @ v.T),
        lambda m, v: spiked.solve(m, v.T),
        lambda m, v: spiked.solve(m, v[0]),
        lambda m, v: spiked.log_determinant(m),
        lambda m, v: spiked.row_norms(m),
    ],
)
def test_spiked_algebra(rng, apply):
    matrix, vectors = square(rng), rng.normal(size=(2, SIZE))
    same(apply(matrix, vectors), apply(np.asarray(matrix), vectors))


@pytest.mark.parametrize(
    "apply",
    [
        lambda m, s, v: m[5:9],
        lambda m, s, v: m @ s @ v.T,
        lambda m, s, v: m @ v[0],
        lambda m, s, v: np.array([v, 2 * v]) @ (m @ s).T,
        lambda m, s, v: np.arange(40.0) @ (m @ s),
        lambda m, s, v: spiked.row_norms(m @ s * np.arange(40.0)[:, None]),
    ],
)
def test_indexed_algebra(rng, apply):
    matrix, change, vectors = rows(rng), square(rng), rng.normal(size=(2, SIZE))
    same(apply(matrix, change, vectors), apply(np.asarray(matrix), np.asarray(change), vectors))


@pytest.mark.parametrize("count", [1, 5, 40])
def test_the_factor_holds_the_sums_of_products(rng, count):
    matrix = rows(rng, count).beside(rng.normal(size=(count, 2)))
    dense, triangle = np.asarray(matrix), matrix.factor().triangle
    assert triangle.shape == (min(count, SIZE + 2), SIZE + 2) and not np.tril(triangle, -1).any()
    same(triangle.T @ triangle, dense.T @ dense)


def test_the_root_of_an_inverse_keeps_its_digits_whatever_the_units(rng):
    matrix, weights, units = rows(rng, 200), rng.uniform(0.1, 2, 200), 10.0 ** rng.integers(-8, 9, SIZE)
    dense = np.asarray(matrix).T * weights @ np.asarray(matrix)
    root, is_peak = inverse_root(matrix.gram(weights) * units * units[:, None])
    assert is_peak
    same(np.asarray(root @ root.T) * units * units[:, None], np.linalg.inv(dense))
    assert not inverse_root(matrix.gram(np.where(matrix.columns == 5, -weights, weights)))[1]
