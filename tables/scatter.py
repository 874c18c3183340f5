"""Counts, means and scatter about the means, for each class: all that a Gaussian class density needs of its rows."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

Structure = Literal["shared", "full", "diagonal"]

# A column with less than this share of its scatter left, once the earlier ones explain what they can, repeats them.
_DEPENDENT = 1e-11


def outer(vectors: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Each class's v v', from classes x columns, in the layout of `like`: summed if shared, squares if diagonal."""
    groups, blocks, size, _ = like.shape
    if groups < len(vectors) and size > 1:
        return (vectors.T @ vectors)[None, None]
    parts = vectors.reshape(len(vectors), blocks, size)
    return pooled(parts[..., :, None] * parts[..., None, :], groups)


def pooled(values: np.ndarray, groups: int) -> np.ndarray:
    """Values for each class, summed over the classes if these share one covariance."""
    return values if len(values) == groups else values.sum(axis=0, keepdims=True)


def diagonals(blocks: np.ndarray) -> np.ndarray:
    """... x columns, from ... x blocks x size x size."""
    return np.diagonal(blocks, axis1=-2, axis2=-1).reshape(*blocks.shape[:-3], blocks.shape[-3] * blocks.shape[-1])


def dependent(matrix: np.ndarray) -> np.ndarray:
    """Which columns are linear in the ones before them, from their scatter. Units do not matter."""
    with suppress(np.linalg.LinAlgError):
        if (np.linalg.cholesky(matrix).diagonal() ** 2 > _DEPENDENT * matrix.diagonal()).all():
            return np.zeros(len(matrix), dtype=bool)
    lower, found = np.zeros(matrix.shape), np.zeros(len(matrix), dtype=bool)
    for at in range(len(matrix)):
        rest = matrix[at:, at] - lower[at:, :at] @ lower[at, :at]
        found[at] = not rest[0] > _DEPENDENT * matrix[at, at]
        if not found[at]:
            lower[at:, at] = rest / np.sqrt(rest[0])
    return found


@dataclass(frozen=True, eq=False)
class Scatter:
    """`sums` holds block-diagonal matrices, as groups x blocks x size x size.

    There is a group for each class, or one that all share; and one block of all the columns, or a block for each. So
    one set of formulas serves every covariance structure. Sums are taken about each class's own mean, which is what
    keeps their digits when the spread is small beside the values.
    """

    counts: np.ndarray
    means: np.ndarray
    sums: np.ndarray

    @classmethod
    def empty(cls, classes: int, columns: int, structure: Structure) -> "Scatter":
        blocks = (columns, 1, 1) if structure == "diagonal" or columns < 2 else (1, columns, columns)
        groups = 1 if structure == "shared" else classes
        return cls(np.zeros(classes), np.zeros((classes, columns)), np.zeros((groups, *blocks)))

    def of(self, x: np.ndarray, classes: np.ndarray) -> "Scatter":
        """In this one's layout, the scatter of a block of columns x rows whose rows have the given class positions."""
        counts = np.bincount(classes, minlength=len(self.counts))
        present = np.flatnonzero(counts)
        starts = (np.cumsum(counts) - counts)[present]
        if len(present) > 1:
            x = x.take(np.argsort(classes.astype(np.int16), kind="stable"), axis=1, mode="clip")
        means, sums = np.zeros(self.means.shape), np.zeros(self.sums.shape)
        means[present] = np.add.reduceat(x, starts, axis=1).T / counts[present, None]
        centred = x - (np.repeat(means.T, counts, axis=1) if len(present) > 1 else means[present].T)
        if sums.shape[-1] == 1:
            squares = np.zeros(means.shape)
            squares[present] = np.add.reduceat(np.square(centred, out=centred), starts, axis=1).T
            sums[..., 0, 0] = pooled(squares, len(sums))
        elif len(sums) == 1:
            sums[0, 0] = centred @ centred.T
        else:
            for position, part in zip(present, np.split(centred, starts[1:], axis=1), strict=True):
                sums[position, 0] = part @ part.T
        return Scatter(counts.astype(float), means, sums)

    def merged(self, other: "Scatter") -> "Scatter":
        """The scatter of both sets of rows, by the pairwise update of Chan, Golub and LeVeque."""
        counts = self.counts + other.counts
        share, gap = other.counts / np.where(counts > 0, counts, 1), other.means - self.means
        between = outer(gap * np.sqrt(self.counts * share)[:, None], self.sums)
        return Scatter(counts, self.means + share[:, None] * gap, self.sums + other.sums + between)

    def only(self, keep: np.ndarray) -> "Scatter":
        """The columns under a mask."""
        if self.sums.shape[-1] == 1:
            return Scatter(self.counts, self.means[:, keep], self.sums[:, keep])
        sums = self.sums[:, :, keep][..., keep] if keep.any() else np.zeros((len(self.sums), 0, 1, 1))
        return Scatter(self.counts, self.means[:, keep], sums)

    @property
    def within(self) -> np.ndarray:
        """The scatter about the class means, summed over the classes: blocks x size x size."""
        return self.sums.sum(axis=0)

    @property
    def total(self) -> np.ndarray:
        """The scatter about the mean of all the rows."""
        gaps = self.means - self.counts @ self.means / self.counts.sum()
        return self.within + outer(gaps * np.sqrt(self.counts)[:, None], self.sums[:1])[0]
