"""The predictive distribution of several labels jointly."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import PosterityError, listed
from ...tables.read import as_table
from ...tables.survey import Label
from ..classes import label_positions, labels_at
from ..gaps import by_pattern
from ..predictive import Predictive, generator_for


@dataclass(frozen=True, eq=False, repr=False)
class CellPredictive(Predictive):
    """A joint table, at rows whose `codes` are rows x `names` of positions among the `levels`, with -1 for a gap."""

    names: tuple[str, ...]
    levels: tuple[tuple[Label, ...], ...]
    probabilities: np.ndarray
    codes: np.ndarray
    seed: int | None = None

    @cached_property
    def log_density(self) -> np.ndarray:
        """ln p of each row's labels, summed over any that it lacks."""
        return self._scores(self.codes)

    def logpdf(self, observed: Any) -> np.ndarray:
        """`observed` is a frame or a dict of columns."""
        if isinstance(observed, Mapping) or hasattr(observed, "columns"):
            frame = as_table(observed).select(self.names, self.names).frame
            columns = [label_positions(frame[name], known) for name, known in zip(self.names, self.levels, strict=True)]
            if len(frame) in (1, len(self)):
                return np.broadcast_to(self._scores(np.column_stack(columns)), len(self)).copy()
        raise PosterityError(f"Give a frame of {listed(self.names)}, with one row or all the {len(self):,} rows.")

    def sample(self, n: int = 1000, seed: int | None = None) -> pd.DataFrame:
        """n new rows. Without a seed of its own it takes the fit's."""
        rng, table = generator_for(n, len(self.names), self.seed if seed is None else seed), self.probabilities
        positions = np.unravel_index(rng.choice(table.size, n, p=table.ravel()), table.shape)
        return pd.DataFrame(dict(zip(self.names, map(labels_at, self.levels, positions), strict=True)))

    def to_frame(self) -> pd.DataFrame:
        """`probability`, `log_density` and `extrapolated`."""
        columns = {"probability": np.exp(self.log_density), "log_density": self.log_density}
        return pd.DataFrame({**columns, "extrapolated": self.extrapolated}, index=self.index)

    def _scores(self, codes: np.ndarray) -> np.ndarray:
        found = np.full(len(codes), np.nan)
        for gaps, rows in by_pattern(codes < 0):
            margin = self.probabilities.sum(axis=tuple(np.flatnonzero(gaps))) if gaps.any() else self.probabilities
            found[rows] = margin[
                tuple(column[rows] for column, is_gap in zip(codes.T, gaps, strict=True) if not is_gap)
            ]
        with np.errstate(divide="ignore"):
            return np.log(found)
