"""The directions along which residuals are examined: each predictor, and the fitted value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...tables.expressions import quoted
from ...tables.survey import Input, label_text
from ...tables.table import Table
from .common import figure

FITTED = "the fitted value"
_MOST_LEVELS = 12
_LEAST_IN_LEVEL = 5


@dataclass(frozen=True, eq=False)
class Axis:
    """A number for each row, or a position in `levels`. `text` is how a formula spells it."""

    label: str
    text: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    is_date: bool = False
    _bins: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, predictor: Input, table: Table) -> "Axis":
        values = predictor.values(table, {})
        if predictor.levels is None:
            return cls(predictor.label, predictor.text, values, is_date=predictor.is_date)
        return cls.of_labels(predictor.label, values, predictor.levels)

    @classmethod
    def of_labels(cls, label: str, values: np.ndarray, labels: Sequence[Any]) -> "Axis":
        """From positions among some labels. Rare ones are pooled, as alone they say too little."""
        counts = np.bincount(values, minlength=len(labels))
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        common = np.sort(common[counts[common] >= _LEAST_IN_LEVEL])
        codes = np.full(len(counts), len(common))
        codes[common] = np.arange(len(common))
        levels = (*(label_text(labels[level]) for level in common), "(other)")
        return cls(label, quoted(label), codes[values], levels[: codes[values].max() + 1])

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.values, return_inverse=True, return_counts=True)[1:]

    @property
    def distinct(self) -> int:
        return len(self._ties[1])

    @cached_property
    def ranks(self) -> np.ndarray:
        """Mid-ranks, between 0 and 1."""
        inverse, counts = self._ties
        return ((np.cumsum(counts) - counts / 2) / len(inverse))[inverse]

    def powers(self, degree: int) -> np.ndarray:
        """Polynomials of degree 1 and up, in a form that stays well conditioned."""
        unit = 2 * (self.values - self.values.min()) / np.ptp(self.values) - 1
        return np.polynomial.chebyshev.chebvander(unit, degree)[:, 1:]

    def waves(self, count: int) -> np.ndarray:
        """Cosines of the rank: any smooth shape, with no leverage for far-out values."""
        return np.polynomial.chebyshev.chebvander(np.cos(np.pi * self.ranks), count)[:, 1:]

    @cached_property
    def bend(self) -> np.ndarray:
        """The square, less the straight line that fits it best."""
        unit = self.contrasts[:, 0]
        square = unit * unit
        return square - 1 - unit * (square @ unit / len(unit))

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Standardised columns that stand for the main effect."""
        columns = self.values[:, None] if self.levels is None else self.values[:, None] == np.unique(self.values)[1:]
        return (columns - columns.mean(axis=0)) / columns.std(axis=0)

    def bins(self, most: int) -> np.ndarray:
        """Each row's bin, from 0 with none empty. Bins are of about equal size, and ties stay together."""
        if self.levels is not None or self.distinct <= most:
            return self._ties[0]
        if most not in self._bins:
            coarse = (self.ranks * most).astype(int)
            self._bins[most] = (np.cumsum(np.bincount(coarse) > 0) - 1).astype(np.int8)[coarse]
        return self._bins[most]

    def bin_labels(self, bins: np.ndarray) -> list[str]:
        members = (self.values[bins == each] for each in range(bins.max() + 1))
        if self.levels is not None:
            return [self.levels[each[0]] for each in members]
        return [span(each.min(), each.max(), np.ptp(self.values), self.is_date) for each in members]


def span(low: float, high: float, width: float, is_date: bool) -> str:
    ends = (str(np.datetime64(int(end // 1), "D")) if is_date else figure(end, width) for end in (low, high))
    return " to ".join(dict.fromkeys(ends))


def bin_means(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(bins, values) / np.bincount(bins)


def bin_count(rows: int, least: int = 15, most: int = 5) -> int:
    return int(np.clip(rows // least, 2, most))
