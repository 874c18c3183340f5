"""What every fit with group terms offers, whatever its response."""

import shlex
from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from ...models.covariances import Values
from ...models.effects import Effects
from ...tables.errors import PosterityError, choices
from ...tables.rows import Rows
from ...tables.table import loosely
from ..posterior import Posterior

IMPROPER = "A flat prior is improper, so there is no evidence. Give every parameter a proper prior."
ADVICE = "Let fewer terms vary, drop the correlations with ||, or give the group sds tighter priors."


class Grouped(Posterior, ABC):
    """Its `setup` has `effects`."""

    @property
    def effects(self) -> Effects:
        return self.setup.effects

    @abstractmethod
    def effect_summary(self, number: int, prob: float) -> np.ndarray:
        """Mean, sd, lower and upper x groups (x outputs) x terms of one grouping's effects, in the data's units."""

    @abstractmethod
    def variance_draws(self) -> tuple[Values, np.ndarray]:
        """Some draws of the scales and correlations, and the variance of the noise in each."""

    @abstractmethod
    def pooling(self, rows: Rows, number: int, prob: float) -> dict[str, np.ndarray]:
        """For each quantity by which groups differ, 4 x groups: what a group's own rows say alone (NaN if too few),
        then its posterior mean and interval. All are departures from the population."""

    def group_effects(self, prob: float) -> pd.DataFrame:
        frames = []
        for k, grouping, _ in self.effects:
            outputs = {"class": self.effects.outputs} if self.effects.outputs else {}
            levels = {"grouping": [grouping.label], "group": grouping.labels, **outputs, "term": grouping.names}
            index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
            frame = pd.DataFrame(self.effect_summary(k, prob).reshape(4, -1).T, index, ["mean", "sd", "lower", "upper"])
            frames.append(frame.assign(rows=np.repeat(grouping.sizes, len(frame) // len(grouping.sizes))))
        return pd.concat(frames)

    def grouping_number(self, group: str) -> int:
        labels = [each.label for each in self.effects.groupings]
        wanted = {loosely(part) for part in str(group).split(":")}
        matches = [k for k, label in enumerate(labels) if wanted == {loosely(part) for part in label.split(":")}]
        if not matches:
            raise PosterityError(f"{group!r} is not a grouping of this model. {choices(str(group), labels)}")
        return labels.index(group) if group in labels else matches[0]

    def group_labels(self, group: str) -> list[str]:
        return self.effects.groupings[self.grouping_number(group)].labels

    def describe_groups(self) -> None:
        """Set what comparisons need to know."""
        self.predictors = self.effects.predictors(self.setup.design)
        grouping = self.effects.groupings[0].columns[0]
        self.comparison_notes = (
            "Leave-one-out drops one row and keeps the rest of its group, so it says how well a model predicts further "
            "rows of the groups that it has seen. To ask how well it predicts new groups, leave out whole groups: "
            f"--group {shlex.quote(grouping)} or folds=po.Folds(k, group={grouping!r}).",
        )
