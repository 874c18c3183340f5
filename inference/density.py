"""The predictive distribution of several columns jointly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..tables import limits
from ..tables.errors import NotAvailable, PosterityError, listed
from ..tables.read import as_table
from .outliers import FALSE_ALARM, Typical, simulated, thresholds
from .predictive import NumericPredictive, Predictive


@dataclass(frozen=True, eq=False, repr=False)
class DensityPredictive(Predictive):
    """p(x), which is the same for every row, at the rows `values`: rows x `names`, with NaN for a gap.

    `score` gives ln p of such an array with its gaps marginalised, and `draw` gives new rows. `typical` tells how the
    training rows scored when left out, if that is known.
    """

    names: tuple[str, ...]
    values: np.ndarray
    score: Callable[[np.ndarray], np.ndarray]
    draw: Callable[[int, np.random.Generator], np.ndarray]
    seed: int | None = None
    typical: Callable[[], Typical | None] = field(default=lambda: None, kw_only=True)

    @cached_property
    def log_density(self) -> np.ndarray:
        """ln p(x) of each row, over the columns that it has."""
        return self._scores(self.values)

    def logpdf(self, observed: Any) -> np.ndarray:
        """`observed` is a frame, a dict of columns, or an array of rows x `names`."""
        values = self._as_values(observed)
        if values.shape not in ((1, len(self.names)), self.values.shape):
            raise PosterityError(f"Give {listed(self.names)} for one row, or for each of the {len(self):,} rows.")
        return np.broadcast_to(self._scores(values), len(self)).copy()

    def sample(self, n: int = 1000, seed: int | None = None) -> pd.DataFrame:
        """n new rows. Without a seed of its own it takes the fit's."""
        if not isinstance(n, Integral) or n < 1:
            raise PosterityError(f"n must be a whole number from 1 up, not {n!r}.")
        limits.require(n * len(self.names), limits.DRAWN_VALUES, "values to draw", "Ask for fewer at a time.")
        rng = np.random.default_rng(self.seed if seed is None else seed)
        return pd.DataFrame(self.draw(int(n), rng), columns=list(self.names))

    def outlier_threshold(self, false_alarm: float = FALSE_ALARM) -> np.ndarray:
        """The ln p(x) that the share `false_alarm` of ordinary rows fall below, given each row's missing columns."""
        return thresholds(false_alarm, np.isnan(self.values), self.draw, self.score, self.seed, self._shortfall)

    def outliers(self, false_alarm: float = FALSE_ALARM) -> np.ndarray:
        """Which rows are below `outlier_threshold`."""
        return self.log_density < self.outlier_threshold(false_alarm)

    def to_frame(self) -> pd.DataFrame:
        """`log_density` and `extrapolated`."""
        return pd.DataFrame({"log_density": self.log_density, "extrapolated": self.extrapolated}, index=self.index)

    def _scores(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values).all(axis=1), np.nan, self.score(values))

    def _shortfall(self, false_alarm: float) -> float:
        typical = self.typical()
        return (
            typical.shortfall(false_alarm, self.score(simulated(false_alarm, self.draw, self.seed))) if typical else 0
        )

    def _as_values(self, observed: Any) -> np.ndarray:
        if isinstance(observed, Mapping) or hasattr(observed, "columns"):
            observed = as_table(observed).select(self.names).frame
        try:
            values = np.asarray(observed, dtype=float)
        except (TypeError, ValueError):
            raise PosterityError(f"Give numbers for {listed(self.names)}.") from None
        return values.reshape(-1, 1) if len(self.names) == 1 else np.atleast_2d(values)


@dataclass(frozen=True, eq=False, repr=False)
class ColumnPredictive(NumericPredictive):
    """The distribution of one column. Where the new rows hold that column, `at_rows` scores their values."""

    at_rows: DensityPredictive | None = None

    @property
    def log_density(self) -> np.ndarray:
        return self._at_rows.log_density

    def outlier_threshold(self, false_alarm: float = FALSE_ALARM) -> np.ndarray:
        return self._at_rows.outlier_threshold(false_alarm)

    def outliers(self, false_alarm: float = FALSE_ALARM) -> np.ndarray:
        return self._at_rows.outliers(false_alarm)

    def to_frame(self, prob: float = 0.9) -> pd.DataFrame:
        frame = super().to_frame(prob)
        if self.at_rows is not None and len(self.at_rows) == len(self):
            frame.insert(frame.shape[1] - 1, "log_density", self.log_density)
        return frame

    @property
    def _at_rows(self) -> DensityPredictive:
        if self.at_rows is None:
            raise NotAvailable(f"The new rows have no values of {self.response.text} to score. Add that column.")
        return self.at_rows
