"""What a mixture says of new rows: how probable each is, and which component it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...models.mixture import MixtureSetup
from ..classes import ClassPredictive
from ..density import DensityPredictive
from ..gaps import by_pattern
from ..mahalanobis import FARTHEST
from ..softmax import normalise
from .components import Components


@dataclass(frozen=True, eq=False, repr=False)
class MixturePredictive(DensityPredictive):
    """`clusters` has the components as classes, which `po.decide` takes."""

    clusters: ClassPredictive = field(kw_only=True)

    @property
    def proba(self) -> pd.DataFrame:
        """The responsibilities: a column for each component."""
        return self.clusters.proba

    @property
    def label(self) -> np.ndarray:
        """The most responsible component."""
        return self.clusters.label

    def logpdf(self, observed: Any = None) -> np.ndarray:
        """ln p(x) of the predicted rows themselves, or of others."""
        return self.log_density if observed is None else super().logpdf(observed)

    def to_frame(self) -> pd.DataFrame:
        """`label`, a column `p(component)` for each, `log_density` and `extrapolated`."""
        frame = self.clusters.to_frame()
        frame.insert(len(frame.columns) - 1, "log_density", self.log_density)
        return frame


def responsibilities(setup: MixtureSetup, at: Components, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows x components of ln p(component | x), and ln p(x), with the density averaged over the draws.

    Gaps are integrated out. A row of nothing but gaps is NaN.
    """
    found = np.full((setup.components, len(values)), np.nan)
    points = setup.standardised(values).clip(-FARTHEST, FARTHEST)
    for gaps, rows in by_pattern(np.isnan(values)):
        found[:, rows] = at.marginal(~gaps).log_mean_terms(points[:, rows][~gaps]) - np.log(setup.spread[~gaps]).sum()
    return found.T, normalise(found)
