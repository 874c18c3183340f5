"""The coordinates in which "Normal(0, 2.5) on every weight" is a sensible prior."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..tables.design import Design
from ..tables.errors import listed
from ..tables.moments import Factor

# A direction of the standardised design this much shorter than a column is rounding error, not information.
_COLLINEAR = 1e-9


@dataclass(frozen=True, eq=False)
class Standardised:
    """Two maps from standardised weights to the design's working weights.

    `by_term` gives each term zero mean and uncorrelated columns of unit variance, so units, origin and baseline level
    drop out. `whitened` also removes the correlation between terms, as Zellner's g-prior does: however collinear the
    terms, a weight of 1 then moves the fitted values by one sd, so a fixed scale never fights clear data.
    Directions that the data do not span keep their `by_term` scale, which keeps the prior proper.
    """

    by_term: np.ndarray
    whitened: np.ndarray
    rank: int
    collinear: tuple[int, ...]

    @classmethod
    def of(cls, design: Design, factor: Factor) -> "Standardised":
        """From the factor of the working basis; columns after the design's are ignored."""
        width, first = len(design.columns), int(design.has_intercept)
        triangle = factor.triangle[:width, :width] / np.sqrt(factor.count)
        centred = triangle[first:, first:]
        sizes = np.linalg.norm(centred, axis=0)
        constant = sizes <= _COLLINEAR * np.linalg.norm(triangle[:, first:], axis=0)
        centred = np.where(constant, 0.0, centred)
        by_term = np.diag(1 / np.where(constant, 1.0, sizes))
        standard = centred * np.diag(by_term)
        start = 0
        for _, members in groupby(each.term for each in design.columns[first:]):
            block = slice(start, start := start + len(list(members)))
            if block.stop - block.start > 1:
                root = _inverse_root(standard[: block.stop, block])[0]
                by_term[block, block] = by_term[block, block] @ root
                standard[:, block] = standard[:, block] @ root
        root, spanned = _inverse_root(standard)
        unspanned = 1 - (spanned**2).sum(axis=0)
        collinear = np.flatnonzero(unspanned > 1e-8) + first

        def with_intercept(slopes: np.ndarray) -> np.ndarray:
            full = np.eye(width)
            full[first:, first:] = slopes
            if first:
                full[0, 1:] = -(triangle[0, 1:] / triangle[0, 0]) @ slopes
            return full

        return cls(with_intercept(by_term), with_intercept(by_term @ root), first + len(spanned), tuple(collinear))

    def redundancy(self, names: list[str], rows: int) -> str:
        """What keeps the design from full rank, as a clause; empty if nothing does."""
        if self.rank == len(names):
            return ""
        if len(names) > rows:
            return f"there are more weights ({len(names):,}) than rows ({rows:,})"
        involved = [names[position] for position in self.collinear]
        return f"{listed(involved)} {'is constant' if len(involved) == 1 else 'are collinear or constant'}"


def _inverse_root(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(F'F)^(-1/2) on the span of F's rows and the identity off it, with an orthonormal basis of that span."""
    _, singular, directions = np.linalg.svd(factor, full_matrices=False)
    singular, directions = singular[singular > _COLLINEAR], directions[singular > _COLLINEAR]
    return np.eye(factor.shape[1]) + (directions.T * (1 / singular - 1)) @ directions, directions
