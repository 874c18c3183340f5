"""The coordinates in which "Normal(0, 2.5) on every weight" is a sensible prior."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from ..tables.design import Design
from ..tables.errors import listed
from ..tables.moments import Factor

# A direction of the standardised design this much shorter than a column is rounding error, not information.
_COLLINEAR = 1e-9
_CLEAR = 1e-6  # With none shorter than this, no direction comes near that, however the terms are standardised.


@dataclass(frozen=True, eq=False)
class Standardised:
    """Two maps from standardised weights to the design's working weights.

    `by_term` gives each term zero mean and uncorrelated columns of unit variance, so units, origin and baseline level
    drop out. `whitened` also removes the correlation between terms, as Zellner's g-prior does: however collinear the
    terms, a weight of 1 then moves the fitted values by one sd, so a fixed scale never fights clear data.
    Directions that the data do not span keep their `by_term` scale, which keeps the prior proper.
    """

    design: Design
    means: np.ndarray  # Of the columns after the intercept, if there is one.
    sizes: np.ndarray  # Their sds; 1 for a constant.
    unit: np.ndarray  # Their factor, once they are centred and divided by those.

    @classmethod
    def of(cls, design: Design, factor: Factor) -> "Standardised":
        """From the factor of the working basis; columns after the design's are ignored."""
        width, first = len(design.columns), int(design.has_intercept)
        triangle = factor.triangle[:width, :width] / np.sqrt(factor.count)
        centred = triangle[first:, first:]
        sizes = np.linalg.norm(centred, axis=0)
        constant = sizes <= _COLLINEAR * np.linalg.norm(triangle[:, first:], axis=0)
        sizes[constant] = 1.0
        means = triangle[0, 1:] / triangle[0, 0] if first else np.zeros(0)
        return cls(design, means, sizes, centred * (~constant / sizes))

    def scaling(self, alpha: object) -> np.ndarray:
        """The map for a prior. Ridge shrinkage works through the correlation between terms, so whitening would defeat
        a stated `alpha`."""
        return self.whitened if alpha is None else self.by_term

    @cached_property
    def by_term(self) -> np.ndarray:
        return self._to_working(self._within_terms[0])

    @cached_property
    def whitened(self) -> np.ndarray:
        if self._inverse is not None:
            return self._to_working(self._inverse)
        within, (singular, directions) = self._within_terms[0], self._spanned
        return self._to_working(within + (within @ directions.T * (1 / singular - 1)) @ directions)

    @property
    def rank(self) -> int:
        return self.design.has_intercept + len(self._spanned[0] if self._inverse is None else self._inverse)

    def redundancy(self, names: list[str], rows: int) -> str:
        """What keeps the design from full rank, as a clause; empty if nothing does."""
        if self.rank == len(names):
            return ""
        if len(names) > rows:
            return f"there are more weights ({len(names):,}) than rows ({rows:,})"
        unspanned = 1 - (self._spanned[1] ** 2).sum(axis=0)
        involved = [names[position] for position in np.flatnonzero(unspanned > 1e-8) + self.design.has_intercept]
        return f"{listed(involved)} {'is constant' if len(involved) == 1 else 'are collinear or constant'}"

    @cached_property
    def _inverse(self) -> np.ndarray | None:
        """Of the factor, where it is clearly of full rank. That whitens the columns with no decomposition."""
        from scipy.linalg.lapack import dtrtri

        if not 0 < len(self.unit) == len(self.sizes):
            return None
        inverse, is_singular = dtrtri(self.unit)
        return inverse if not is_singular and abs(inverse).max() * len(inverse) < 1 / _CLEAR else None

    @cached_property
    def _within_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The map that takes the correlation out of each term's columns, and the factor after it."""
        within, standard, start = np.eye(len(self.sizes)), self.unit.copy(), 0
        for _, members in groupby(each.term for each in self.design.columns[self.design.has_intercept :]):
            block = slice(start, start := start + len(list(members)))
            if block.stop - block.start > 1:
                singular, directions = _span(standard[: block.stop, block])
                within[block, block] += (directions.T * (1 / singular - 1)) @ directions
                standard[:, block] = standard[:, block] @ within[block, block]
        return within, standard

    @cached_property
    def _spanned(self) -> tuple[np.ndarray, np.ndarray]:
        return _span(self._within_terms[1])

    def _to_working(self, slopes: np.ndarray) -> np.ndarray:
        first = int(self.design.has_intercept)
        full = np.eye(first + len(slopes))
        full[first:, first:] = slopes / self.sizes[:, None]
        if first:
            full[0, 1:] = -self.means @ full[1:, 1:]
        return full


def redundancy_notes(redundancy: str) -> tuple[str, ...]:
    """What a fit says of a design that lacks full rank."""
    return (f"The data do not fix every coefficient, as {redundancy}. The prior decides the rest.",) * bool(redundancy)


def _span(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values that are not rounding error, and their directions as rows."""
    _, singular, directions = np.linalg.svd(factor, full_matrices=False)
    return singular[singular > _COLLINEAR], directions[singular > _COLLINEAR]
