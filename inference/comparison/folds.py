"""Ways to split rows into folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import PosterityError, check_count
from ...tables.evaluation import values_of
from ...tables.table import Table
from ..fit import Fit


@dataclass(frozen=True)
class Folds:
    """A k-fold scheme.

    Args:
        k: The number of folds.
        stratify: True keeps the classes, or the range of a numeric response, evenly spread over the folds. A column
            name does the same for that column.
        group: A column whose rows stay together, which asks how well a model predicts new groups.
        time: A column of dates or numbers. The rows are cut into k + 1 periods, and each but the first is predicted
            from those before it.
    """

    k: int = 10
    stratify: bool | str = False
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        check_count("The number of folds", self.k, 1 if self.time else 2)
        if bool(self.stratify) + bool(self.group) + bool(self.time) > 1:
            raise PosterityError("Folds are stratified, by group or forward in time. Choose one of the three.")

    @property
    def column(self) -> str | None:
        return self.group or self.time or (self.stratify if isinstance(self.stratify, str) else None)

    def __str__(self) -> str:
        if self.group or self.time:
            return f"{self.k} folds by {self.group}" if self.group else f"{self.k} folds forward in {self.time}"
        return f"{self.k} {'stratified' if self.stratify else 'random'} folds"

    def assign(self, fit: Fit, guide: Table | None, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold. Forward in time, the first period is -1: it only ever trains."""
        count = fit.rows_used
        values: Any = None if guide is None else values_of(guide, str(self.column))
        if self.time:
            if isinstance(values, pd.Categorical) and not values.ordered:
                raise PosterityError(f"{self.time!r} must hold dates or numbers to put the rows in order of time.")
            moments, order = np.unique(
                values.codes if isinstance(values, pd.Categorical) else values, return_inverse=True
            )
            self._require(len(moments) - 1, f"values of {self.time!r} after the first")
            return order * (self.k + 1) // len(moments) - 1
        if self.group:
            codes, groups = pd.factorize(values)
            self._require(len(groups), f"groups in {self.group!r}")
            sizes, loads, folds = np.bincount(codes), np.zeros(self.k), np.empty(len(groups), dtype=int)
            for group in np.lexsort((rng.random(len(groups)), -sizes)):
                folds[group] = loads.argmin()
                loads[folds[group]] += sizes[group]
            return folds[codes]
        self._require(count, "rows")
        keys = [rng.random(count)]
        if values is not None:
            keys.append(values.codes if isinstance(values, pd.Categorical) else values)
        elif self.stratify:
            keys.append(fit.posterior.observed_array(fit.rows.table).reshape(count, -1)[:, 0])
        folds = np.empty(count, dtype=int)
        folds[np.lexsort(keys)] = np.arange(count) % self.k
        return folds

    def _require(self, count: int, what: str) -> None:
        if count < self.k:
            raise PosterityError(f"{self.k} folds need at least {self.k} {what}, and there are {count}. Use fewer.")

    def training(self, folds: np.ndarray, fold: int) -> np.ndarray:
        return folds < fold if self.time else folds != fold
