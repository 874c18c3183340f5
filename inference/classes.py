"""The predictive distribution of a class label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..tables.errors import PosterityError, listed
from ..tables.survey import Label, label_text
from .predictive import Predictive


def label_positions(observed: Any, classes: tuple[Label, ...]) -> np.ndarray:
    """Each label's position among the classes, or -1 for a gap."""
    labels = pd.Categorical(observed).remove_unused_categories()
    known = {label_text(label): position for position, label in enumerate(classes)}
    given = [label_text(label) for label in labels.categories.tolist()]
    if unknown := [label for label in given if label not in known]:
        raise PosterityError(f"{listed(unknown)} is not a class of this fit. Its classes are {listed(known)}.")
    return np.array([*(known[label] for label in given), -1])[labels.codes]


@dataclass(frozen=True, eq=False, repr=False)
class ClassPredictive(Predictive):
    """p(class | x). `log_proba` is rows x classes, normalised, and NaN where a row cannot be predicted."""

    classes: tuple[Label, ...]
    log_proba: np.ndarray

    @cached_property
    def proba(self) -> pd.DataFrame:
        """A column for each class."""
        return pd.DataFrame(np.exp(self.log_proba), index=self.index, columns=list(self.classes), copy=False)

    @cached_property
    def label(self) -> np.ndarray:
        """The most probable class."""
        labels = pd.Index(self.classes).to_numpy()[self.log_proba.argmax(axis=1)]
        missing = np.isnan(self.log_proba[:, 0])
        return np.where(missing, np.array(None), labels) if missing.any() else labels

    def logpdf(self, observed: Any) -> np.ndarray:
        codes = label_positions([observed] * len(self) if np.ndim(observed) == 0 else observed, self.classes)
        if len(codes) != len(self):
            raise PosterityError(f"Give one label, or one for each of the {len(self):,} predicted rows.")
        return np.where(codes < 0, np.nan, self.log_proba[np.arange(len(self)), codes])

    def to_frame(self) -> pd.DataFrame:
        """`label`, a column `p(class)` for each class, and `extrapolated`."""
        frame = self.proba.rename(columns=lambda label: f"p({label_text(label)})")
        frame.insert(0, "label", self.label)
        return frame.assign(extrapolated=self.extrapolated)
