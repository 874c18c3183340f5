"""The predictive distribution of several columns jointly."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..tables.errors import NotAvailable, PosterityError, listed
from ..tables.read import as_table
from .outliers import FALSE_ALARM, Typical, simulated, thresholds
from .predictive import NumericPredictive, Predictive, generator_for


@dataclass(frozen=True, eq=False, repr=False)
class DensityPredictive(Predictive):
    """p(x), which is the same for every row, at some `rows`: an array of rows x `names`, with NaN for a gap.

    `score` gives ln p of such an array with its gaps marginalised, and `draw` gives new rows. A fit that has `scored`
    the rows already may put off building their array. `typical` tells how the training rows scored when left out.
    """

    names: tuple[str, ...]
    rows: np.ndarray | Callable[[], np.ndarray]
    score: Callable[[np.ndarray], np.ndarray]
    draw: Callable[[int, np.random.Generator], np.ndarray]
    seed: int | None = None
    _: KW_ONLY
    scored: np.ndarray | None = None
    typical: Callable[[], Typical | None] = lambda: None

    @cached_property
    def values(self) -> np.ndarray:
        return self.rows() if callable(self.rows) else self.rows

    @cached_property
    def log_density(self) -> np.ndarray:
        """ln p(x) of each row, over the columns that it has."""
        return self._scores(self.values) if self.scored is None else self.scored

    def logpdf(self, observed: Any) -> np.ndarray:
        """`observed` is a frame, a dict of columns, or an array of rows x `names`."""
        values = self._as_values(observed)
        if values.shape not in ((1, len(self.names)), (len(self), len(self.names))):
            raise PosterityError(f"Give {listed(self.names)} for one row, or for each of the {len(self):,} rows.")
        return np.broadcast_to(self._scores(values), len(self)).copy()

    def sample(self, n: int = 1000, seed: int | None = None) -> pd.DataFrame:
        """n new rows. Without a seed of its own it takes the fit's."""
        rng = generator_for(n, len(self.names), self.seed if seed is None else seed)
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
