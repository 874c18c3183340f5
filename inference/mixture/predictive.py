"""What a mixture says of new rows: how probable each is, and which component it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...models.mixture import MixtureSetup
from ..classes import ClassPredictive
from ..density import DensityPredictive
from ..distributions import log_sum_exp
from .components import Components


@dataclass(frozen=True, eq=False, repr=False)
class MixturePredictive(DensityPredictive):
    """`log_joint` gives rows x components of ln p(x, component)."""

    log_joint: Callable[[np.ndarray], np.ndarray] = field(kw_only=True)

    @cached_property
    def clusters(self) -> ClassPredictive:
        """The components as classes, which `po.decide` takes."""
        joint = self.log_joint(self.values)
        log_proba = joint - log_sum_exp(joint, axis=1)[:, None]
        return ClassPredictive(self.index, self.extrapolated, tuple(range(joint.shape[1])), log_proba)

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


def log_joint(setup: MixtureSetup, at: Components, values: np.ndarray) -> np.ndarray:
    """Rows x components, averaged over the draws, with gaps integrated out. A row of nothing but gaps is NaN."""
    found, known = np.full((len(values), setup.components), np.nan), ~np.isnan(values)
    patterns, kinds = (
        (known[:1], np.zeros(len(values))) if known.all() else np.unique(known, axis=0, return_inverse=True)
    )
    for kind, columns in enumerate(patterns):
        if columns.any():
            rows = kinds == kind
            points = ((values[rows] - setup.centre) / setup.spread)[:, columns].T
            found[rows] = at.marginal(columns).log_mean_terms(points).T - np.log(setup.spread[columns]).sum()
    return found
