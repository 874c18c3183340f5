"""Each formula for the distances, and the helpers beside them, against the plainest way to the same numbers."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from posterity.inference.gaps import by_pattern
from posterity.inference.mahalanobis import distances_from
from posterity.inference.softmax import first_at, picked


@pytest.mark.parametrize(("apart", "is_upper"), [(1, False), (1, True), (1e6, False)])
@pytest.mark.parametrize(
    ("groups", "blocks", "size"), [(1, 1, 4), (3, 1, 4), (3, 4, 1), (1, 1, 1), (3, 1, 110), (1, 1, 110)]
)
def test_distances_keep_their_digits_however_far_apart_the_means_are(groups, blocks, size, apart, is_upper):
    rng, count = np.random.default_rng(0), 2 if size > 4 else 100
    means = apart * rng.normal(size=(3, blocks * size)) + rng.normal(size=(count, 3, blocks * size))
    whitening = np.tril(rng.normal(size=(count, groups, blocks, size, size))) / size + 4 * np.eye(size)
    whitening = whitening.mT if is_upper else whitening
    x = (means[0, rng.integers(3, size=300)] + rng.normal(size=(300, blocks * size))).T
    offsets, expected = rng.normal(size=(count, 3)), np.empty((count, 3, 300))
    for at, k in np.ndindex(count, 3):
        white = block_diag(*whitening[at, k % groups]) @ (x - means[at, k, :, None])
        expected[at, k] = offsets[at, k] - 0.5 * (white**2).sum(axis=0)
    found = np.full(expected.shape, np.nan)
    for batch, rows, _, values in distances_from(means, whitening, -0.5, offsets).tiles(x):
        found[batch, :, rows] = values
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-7)
    relative = distances_from(means, whitening, -0.5, offsets, is_relative=True)(x)
    np.testing.assert_allclose(np.diff(relative, axis=1), np.diff(expected, axis=1), rtol=1e-9, atol=1e-7)


def test_nearly_collinear_columns_keep_their_digits():
    rng = np.random.default_rng(0)
    root = np.array([[1, 0], [1, 1e-6]])
    white, whitening = rng.normal(size=(2, 50)), np.broadcast_to(np.linalg.inv(root), (8, 1, 1, 2, 2))
    found = distances_from(np.zeros((8, 1, 2)), whitening)(root @ white)
    np.testing.assert_allclose(found[0, 0], (white**2).sum(axis=0), atol=1e-8)


@pytest.mark.parametrize("classes", [1, 3, 255, 256, 500])
def test_the_first_extreme_is_the_argmax(classes):
    values = np.random.default_rng(0).integers(40, size=(classes, 200)).astype(float)
    values[:, 7] = np.nan
    assert first_at(values, values.max(axis=0)).tolist() == np.where(np.arange(200) == 7, -1, values.argmax(0)).tolist()


def test_classes_are_picked_in_proportion_to_their_weights():
    picks = picked(np.broadcast_to(np.array([[2.0], [0], [5], [3]]), (4, 40_000)), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(picks) / len(picks), [0.2, 0, 0.5, 0.3], atol=0.01)


def test_every_row_with_a_value_is_grouped_under_its_own_gaps():
    gaps = np.random.default_rng(0).random((300, 10)) < 0.7
    seen = np.zeros(300, dtype=int)
    for pattern, rows in by_pattern(gaps):
        assert (gaps[rows] == pattern).all()
        seen[rows] += 1
    assert seen.tolist() == (~gaps.all(axis=1)).tolist()
