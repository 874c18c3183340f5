"""Predictions and decisions for a file of any size, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from ..tables.errors import PosterityError, counted
from ..tables.readings import Remark
from ..tables.source import Source
from ..tables.table import Table, loosely
from .fit import Fit
from .predictive import NumericPredictive


@dataclass
class Tally:
    """What has been predicted so far."""

    rows: int = 0
    missing: int = 0
    extrapolated: int = 0
    rejected: int = 0
    notes: dict[str, None] = field(default_factory=dict)

    def sentences(self) -> list[str]:
        found = {
            "without a prediction, for a missing input": self.missing,
            "outside the training range (extrapolated)": self.extrapolated,
            "rejected": self.rejected,
        }
        parts = [f"{count:,} {what}" for what, count in found.items() if count]
        return [*self.notes, "; ".join([f"{counted(self.rows, 'row')} read, none dropped", *parts]) + "."]


def predictions(
    fit: Fit, source: Source, prob: float, keep: list[str], decision: dict[str, Any], tally: Tally
) -> Iterator[pd.DataFrame]:
    """A row for each row of the source: its `keep` columns, its prediction and, given any `decision` option, that."""
    light = replace(fit, held_rows=None)
    used = {loosely(name) for name in (*(fit.imprint or fit.rows).names, *keep)}
    for frame, missing, notes in source.map(partial(_predicted, light, prob, keep, decision)):
        tally.rows += len(frame)
        tally.missing += missing
        tally.extrapolated += int(frame["extrapolated"].sum()) if "extrapolated" in frame else 0
        tally.rejected += int(frame["rejected"].sum()) if "rejected" in frame else 0
        tally.notes |= dict.fromkeys(
            note for note in notes if not isinstance(note, Remark) or not used.isdisjoint(map(loosely, note.columns))
        )
        yield frame


def _predicted(
    fit: Fit, prob: float, keep: list[str], decision: dict[str, Any], table: Table
) -> tuple[pd.DataFrame, int, tuple[str, ...]]:
    predictive = fit.predict(table)
    frame = predictive.to_frame(prob) if isinstance(predictive, NumericPredictive) else predictive.to_frame()
    missing = int(frame.iloc[:, 0].isna().sum())
    parts = [table.select(keep, keep).frame, frame]
    if any(value is not None for value in decision.values()):
        from .decisions import decide

        # For a mixture, the choice is among its components.
        parts.append(decide(getattr(predictive, "clusters", predictive), **decision))
    joined = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if joined.columns.has_duplicates:
        clash = joined.columns[joined.columns.duplicated()][0]
        raise PosterityError(f"The predictions have a column {clash!r} of their own. Rename it in the file to keep it.")
    return joined, missing, table.notes
