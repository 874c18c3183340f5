"""The coordinates in which "Normal(0, 2.5) on every weight" is a sensible prior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from ..tables.design import Design
from ..tables.errors import listed
from ..tables.moments import Factor
from ..tables.spiked import Spiked, Square, axes, moved, plus_diagonal, plus_product, solve, spanning, stretched

# A direction of the standardised design this much shorter than a column is rounding error, not information.
_COLLINEAR = 1e-9
_CLEAR = 1e-6  # With none shorter than this, no direction comes near that, however the terms are standardised.
# In no direction of the design does a classifier's prior move the logits by less than this share of one term's reach.
_LEAST_SHARE = 0.2
_LEVEL_SCALE = 2**0.5  # Two levels then differ as much as one sd either side of a number's mean does.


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

    def scaling(self, alpha: object) -> Square:
        """The map for a prior. Ridge shrinkage works through the correlation between terms, so whitening would defeat
        a stated `alpha`."""
        return self.whitened if alpha is None else self.by_term

    @cached_property
    def by_term(self) -> Square:
        return self._to_working(self._within_terms)

    @cached_property
    def whitened(self) -> Square:
        if self._inverse is not None:
            return self._to_working(self._inverse)
        singular, directions, _ = self._spanned
        return self._to_working(stretched(self._within_terms, directions, 1 / singular))

    def for_logits(self) -> Square:
        """The default map for a classifier.

        Whitening would expect as much of every direction of the design, however slight, and labels carry too little
        information to overrule that: on nearly separable data it predicts much worse. So terms are only standardised,
        and a category's levels all get one scale, however rare they are. Then just those directions in which the terms
        almost cancel are widened, enough that the prior cannot fight clear data.
        """
        base, (singular, directions, _) = self._levels_alike(), self._spanned
        slight = singular < _LEAST_SHARE
        extra = self._within_terms @ directions[slight].T * np.sqrt((_LEAST_SHARE / singular[slight]) ** 2 - 1)
        along, sizes, _ = np.linalg.svd(solve(base, extra), full_matrices=False)
        return self._to_working(stretched(base, along.T, np.hypot(1, sizes)))

    @property
    def rank(self) -> int:
        if self._inverse is not None:
            return len(self.design.columns)
        singular, _, searched = self._spanned
        return len(self.design.columns) - searched.shape[1] + len(singular)

    def redundancy(self, names: list[str], rows: int) -> str:
        """What keeps the design from full rank, as a clause; empty if nothing does."""
        if self.rank == len(names):
            return ""
        if len(names) > rows:
            return f"there are more weights ({len(names):,}) than rows ({rows:,})"
        _, directions, searched = self._spanned
        unspanned = (searched**2).sum(axis=1) - (directions**2).sum(axis=0)
        involved = [names[position] for position in np.flatnonzero(unspanned > 1e-8) + self.design.has_intercept]
        return f"{listed(involved)} {'is constant' if len(involved) == 1 else 'are collinear or constant'}"

    @cached_property
    def _levels(self) -> slice | None:
        """Of an indexed category, unless the rows lack some."""
        if not (category := self.design.category):
            return None
        block = slice(*(at - self.design.has_intercept for at in (category.columns.start, category.columns.stop)))
        return block if self.unit[:, block].any(axis=0).all() else None

    @cached_property
    def _inverse(self) -> np.ndarray | None:
        """Of the factor, where it is clearly of full rank. That whitens the columns with no decomposition."""
        from scipy.linalg.lapack import dtrtri

        if self._levels or not 0 < len(self.unit) == len(self.sizes):
            return None
        inverse, is_singular = dtrtri(self.unit)
        return inverse if not is_singular and abs(inverse).max() * len(inverse) < 1 / _CLEAR else None

    def _terms(self) -> Iterator[slice]:
        start = 0
        for _, members in groupby(each.term for each in self.design.columns[self.design.has_intercept :]):
            yield slice(start, start := start + len(list(members)))

    def _diagonal(self, entries: np.ndarray) -> Square:
        return Spiked.of(entries) if self._levels else np.diag(entries)

    @cached_property
    def _within_terms(self) -> Square:
        """The map that takes the correlation out of each term's columns."""
        within = self._diagonal(np.ones(len(self.sizes)))
        for block in self._terms():
            if block == self._levels:
                scales, together = self._level_axes
                singular, directions = _span(self.unit @ (scales * together).T)
                within = stretched(within * scales, directions @ together, 1 / singular)
            elif block.stop - block.start > 1:
                singular, directions = _span(self.unit[: block.stop, block])
                within = stretched(within, _placed(directions, block, len(within)), 1 / singular)
        return within

    @cached_property
    def _level_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Scales under which the indexed levels' columns are orthonormal, but for one direction that centring shortens.

        That direction comes as a row, or as no rows where nothing is centred.
        """
        assert self._levels and self.design.category
        scales = np.ones(len(self.sizes))
        if not self.design.has_intercept:
            return scales, np.zeros((0, len(scales)))
        roots = np.sqrt(self.means[self._levels] + self.design.category.shifts)
        scales[self._levels] = self.sizes[self._levels] / roots
        return scales, _placed(roots[None] / np.linalg.norm(roots), self._levels, len(scales))

    def _levels_alike(self) -> Square:
        """`_within_terms`, but that the levels of a category have independent effects of one size. So do the two values
        of a number that has no others, such as an indicator."""
        design, base = self.design, self._within_terms
        for block in self._terms():
            columns = design.columns[design.has_intercept :][block]
            (source, _, power), *more = columns[0].monomial
            found, scales = design.inputs[source], np.zeros(len(base))
            if more or power > 1 or len(columns[-1].monomial) > 1:
                continue
            if found.levels is not None:
                scales[block] = _LEVEL_SCALE * self.sizes[block]
            elif len(found.means) == 1 and (step := self._step(source, block.start)):
                scales[block] = _LEVEL_SCALE * 2**0.5 * self.sizes[block] / step
            else:
                continue
            base = plus_diagonal(base * (scales == 0), scales)
            if (count := len(columns)) < len(found.levels or ()):  # Each weight is a difference from the baseline.
                together = _placed(np.full((1, count), count**-0.5), block, len(base))
                base = stretched(base, together, np.sqrt([count + 1]))
        return base

    def _step(self, source: int, position: int) -> float:
        """The gap between a number's two values, in its working column; 0 if it has more or fewer.

        Only two values reach the most variance that a range and a mean allow (Bhatia and Davis, 2000).
        """
        found, scale = self.design.inputs[source], self.design.scales[source]
        most = (found.high - found.means[0]) * (found.means[0] - found.low) * scale**2
        centre = 0.0 if self.design.has_intercept else found.means[0] * scale
        return (found.high - found.low) * scale * (abs(self.sizes[position] ** 2 - centre**2 - most) < 1e-6 * most)

    @cached_property
    def _spanned(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`_span` of the factor after `_within_terms`, and the columns searched. All other singular values are 1."""
        within, size = self._within_terms, len(self.sizes)
        if not self._levels:
            return *_span(self.unit @ within), np.eye(size)
        others = axes(size, np.delete(np.arange(size), self._levels))
        overlaps = ((self.unit @ (within @ others)).T @ self.unit @ within)[:, self._levels]
        levels = np.vstack([_placed(overlaps, self._levels, size), self._level_axes[1]])
        searched = np.hstack([others, spanning(levels.T)])
        singular, directions = _span(self.unit @ (within @ searched))
        return singular, directions @ searched.T, searched

    def _to_working(self, slopes: Square) -> Square:
        slopes, width = slopes * (1 / self.sizes[:, None]), len(self.design.columns)
        if not self.design.has_intercept:
            return slopes
        first = axes(width, [0])
        full = plus_diagonal(moved(slopes, slice(None), slice(1, None), width), first[:, 0])
        return plus_product(full, first, np.append(0.0, -self.means @ slopes)[None])


def _placed(rows: np.ndarray, block: slice, size: int) -> np.ndarray:
    return np.pad(rows, [(0, 0), (block.start, size - block.stop)])


def redundancy_notes(redundancy: str) -> tuple[str, ...]:
    """What a fit says of a design that lacks full rank."""
    return (f"The data do not fix every coefficient, as {redundancy}. The prior decides the rest.",) * bool(redundancy)


def _span(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values that are not rounding error, and their directions as rows."""
    _, singular, directions = np.linalg.svd(factor, full_matrices=False)
    return singular[singular > _COLLINEAR], directions[singular > _COLLINEAR]
