"""Estimates from the distances between nearest neighbours. Most give a term for every row, whose mean is the estimate.

Ties are broken at random, from a fixed seed. That leaves information unchanged, since the tied value can be recovered
from the untied one and the rest is noise.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import digamma, ndtri

from .observations import Column

_PARALLEL_ROWS = 20_000
_IN_A_PLANE = 3  # Between two numbers, more neighbours would soon reach across a thin relation.


def neighbour_count(rows: int) -> int:
    """More neighbours give less noise, but blur the finest structure."""
    return min(3 if rows < 500 else 4 if rows < 4000 else 5, rows - 1)


def untied_ranks(columns: Sequence[Column]) -> list[np.ndarray]:
    """Each column's ranks, from 0. They follow from the values alone, and not from the order of the rows."""
    count, rng = len(columns[0]), np.random.default_rng(0)
    ranks = [column.codes for column in columns]
    if tied := [at for at, column in enumerate(columns) if column.levels < count]:
        order = np.lexsort(ranks)
        for at in tied:
            shuffled = order[rng.permutation(count)]
            codes = columns[at].codes.astype(np.min_scalar_type(columns[at].levels))  # Narrow types sort by radix.
            ranks[at] = np.empty(count, np.intp)
            ranks[at][shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(count)
    return ranks


def normal_scores(count: int) -> np.ndarray:
    """Places for the ranks, symmetric to the last bit: those of a Gaussian without its tails.

    Even spacing would tie the distances, and long tails would leave the outer points without near neighbours.
    """
    scores = ndtri(0.1 + 0.8 * (np.arange(count) + 0.5) / count)
    return (scores - scores[::-1]) / 2


def between_numbers(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Kraskov, Stögbauer and Grassberger's first estimator, on ranks: rows x columns for each side."""
    count, scores = len(x), normal_scores(len(x))
    k = min(_IN_A_PLANE, count - 1)
    radius = _distances(scores[np.hstack([x, y])], k)
    psi = digamma(np.arange(1, count + 1))
    return digamma(k) + digamma(count) - psi[_within(x, scores, radius)] - psi[_within(y, scores, radius)]


def steadied(estimate: float, x: np.ndarray, y: np.ndarray) -> float:
    """A neighbour estimate between two columns of ranks, with less noise where their relation is nearly Gaussian.

    Given Gaussian marginals and a correlation, the Gaussian has the most entropy, so its information is a lower bound,
    and one with little noise. The excess over it is shrunk by Breiman's garrote, which hardly touches a clear one.
    """
    count = len(x)
    scores = ndtri((np.arange(count) + 0.5) / count)
    unexplained = max(1 - (scores[x] @ scores[y] / (scores @ scores)) ** 2, 1e-300)
    bound = -0.5 * (math.log(unexplained) + 1 / max(count - 2, 1))
    excess, noise = estimate - bound, 6 / (_IN_A_PLANE * count)
    return bound + (excess - noise / excess if excess > math.sqrt(noise) else 0.0)


def with_classes(ranks: np.ndarray, classes: Column) -> np.ndarray:
    """Ross's estimator: how many rows lie nearer than a row's k-th neighbour of its own class.

    A class of one row says nothing either way.
    """
    count, sizes = len(ranks), classes.counts[classes.codes]
    k = np.minimum(neighbour_count(count), sizes - 1)
    known = np.maximum(k, 1)
    passed = _passed_on_a_line(ranks[:, 0], classes, known) if ranks.shape[1] == 1 else _passed(ranks, classes, known)
    return np.where(k > 0, digamma(count) - digamma(sizes) + digamma(known) - passed, 0.0)


def entropy_terms(columns: Sequence[Column]) -> np.ndarray:
    """Kozachenko and Leonenko's differential entropy. Ties are spread over the step that they were rounded to."""
    count, width = len(columns[0]), len(columns)
    if any(column.levels == 1 for column in columns):
        return np.full(count, -np.inf)
    points = np.column_stack([_unrounded(*pair) for pair in zip(columns, untied_ranks(columns), strict=True)])
    spread = np.subtract(*np.quantile(points, [0.75, 0.25], axis=0))
    points, volume = (points - np.median(points, axis=0)) / spread, np.log(spread).sum()
    if width > 1:
        _, singular, turn = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        if singular[-1] < 1e-12 * singular[0] or count <= width:
            return np.full(count, -np.inf)
        points, volume = points @ turn.T / singular, volume + np.log(singular).sum()
    k = min(neighbour_count(count) * (3 if width == 1 and count >= 500 else 1), count - 1)
    return digamma(count) - digamma(k) + width * np.log(2 * _distances(points, k)) + volume


def divergence_terms(ranks: np.ndarray, count: int) -> np.ndarray:
    """KL divergence of the first `count` rows of pooled ranks from the others, by how many of each share a ball."""
    from scipy.spatial import KDTree

    points = normal_scores(len(ranks))[ranks]
    ours, theirs = points[:count], points[count:]
    # Enough of their rows that a ball which holds them should hold a few of ours too.
    k = min(round(2 * neighbour_count(count) * max(len(theirs) / count, 1)), len(theirs))
    radius = KDTree(theirs).query(ours, [k], p=np.inf)[0][:, 0]
    near = KDTree(ours).query_ball_point(ours, radius * (1 - 1e-9), p=np.inf, return_length=True)
    return digamma(near) - digamma(k) + digamma(len(theirs) + 1) - digamma(count)


def _distances(points: np.ndarray, k: int) -> np.ndarray:
    """To each point's k-th neighbour, by the largest difference in any coordinate."""
    from scipy.spatial import KDTree

    tree = KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)
    distances = np.empty(len(points))
    # In the tree's own order, one query finds in the cache what the last one read.
    workers = -1 if len(points) >= _PARALLEL_ROWS else 1
    distances[tree.indices] = tree.query(points[tree.indices], [k + 1], p=np.inf, workers=workers)[0][:, 0]
    return distances


def _within(ranks: np.ndarray, scores: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """How many other points lie strictly inside each radius."""
    radius = radius * (1 - 1e-9)
    if ranks.shape[1] > 1:
        from scipy.spatial import KDTree

        return KDTree(scores[ranks]).query_ball_point(scores[ranks], radius, p=np.inf, return_length=True) - 1
    in_order = np.empty(len(radius))
    in_order[ranks[:, 0]] = radius
    return (scores.searchsorted(scores + in_order, "right") - scores.searchsorted(scores - in_order) - 1)[ranks[:, 0]]


def _passed_on_a_line(ranks: np.ndarray, classes: Column, k: np.ndarray) -> np.ndarray:
    """ψ of the rows met in stepping out left and right by turns, up to the k-th of the same class.

    If class and rank are independent, that count is negative hypergeometric, and the estimator has no bias at all.
    """
    count, most = len(ranks), int(k.max())
    order = np.argsort(classes.codes * count + ranks)
    places, codes, k = ranks[order], classes.codes[order], k[order]
    gaps = np.full((2, most, count), 4 * count)
    for step in range(1, most + 1):
        gap = np.where(codes[step:] == codes[:-step], places[step:] - places[:-step], 4 * count)
        gaps[0, step - 1, step:] = gaps[1, step - 1, :-step] = gap
    room, passed = (places, count - 1 - places), np.zeros(count)
    for first, second in ((0, 1), (1, 0)):
        turn = np.sort(np.vstack([2 * gaps[first] - 1, 2 * gaps[second]]), axis=0)[k - 1, np.arange(count)]
        passed[order] += digamma(np.minimum((turn + 1) // 2, room[first]) + np.minimum(turn // 2, room[second])) / 2
    return passed


def _passed(ranks: np.ndarray, classes: Column, k: np.ndarray) -> np.ndarray:
    scores, radius = normal_scores(len(ranks)), np.ones(len(ranks))
    for rows in np.split(np.argsort(classes.codes, kind="stable"), np.cumsum(classes.counts)[:-1]):
        if len(rows) > 1:
            radius[rows] = _distances(scores[ranks[rows]], int(k[rows[0]]))
    return digamma(_within(ranks, scores, radius) + 1)


def _unrounded(column: Column, ranks: np.ndarray) -> np.ndarray:
    values = column.values.astype(float)
    if column.levels == len(column):
        return values[column.codes]
    gaps = np.diff(values)
    step = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[column.codes]
    sizes = column.counts[column.codes]
    # Dealt out by rank, which keeps the result free of the order of the rows.
    shares = np.random.default_rng(1).random(len(column))[ranks] - 0.5
    return values[column.codes] + np.where(sizes > 1, step * shares, 0.0)
