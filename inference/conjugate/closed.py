"""What the exact posterior and the point estimates share: all are the prior's sums plus the rows'."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from ...models.generative import GenerativeSetup
from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import ScaleMixture
from ..posterior import LeftOut
from ..sampling.threads import one_thread
from .base import GenerativePosterior
from .joint import HeldOut, Joint
from .parameters import Conjugate


class ClosedForm(GenerativePosterior, ABC):
    """`offset` is None for the full posterior, and otherwise as in `Components`."""

    scorer: Joint
    left_out_method: str

    def __init__(self, setup: GenerativeSetup, found: Conjugate, offset: float | None) -> None:
        super().__init__(setup)
        self.found, self.belief, self.offset = found, found.belief, offset
        self.scorer = found.joint(offset)

    @abstractmethod
    def covariances(self) -> np.ndarray:
        """The posterior means, or the point, in the layout of Psi."""

    @abstractmethod
    def on(self, setup: GenerativeSetup) -> "ClosedForm":
        """By the same method, on other rows."""

    @property
    def mean(self) -> pd.Series | pd.DataFrame:
        """For each column; for a classifier, a frame with a row for each class."""
        features = self.setup.features
        frame = pd.DataFrame(self.belief.means + features.origin, list(self.target.classes) or None, features.names)
        return frame if features.outcome else frame.iloc[0].rename(None)

    @property
    def covariance(self) -> pd.DataFrame:
        """The matrix; where each class has its own, these stacked, so that `.loc[label]` is one of them."""
        names, blocks = self.setup.features.names, self.covariances()
        matrices = [block[0] if self.belief.size > 1 else np.diag(block.ravel()) for block in blocks]
        frames = [pd.DataFrame(matrix, names, names) for matrix in matrices]
        return frames[0] if len(frames) == 1 else pd.concat(frames, keys=self.target.classes)

    def held_out(self, table: Table, detail: bool = False) -> HeldOut:
        return HeldOut.of(self.setup.features, self.scorer, table, detail)

    @one_thread()  # Around the whole pass, or threads that read chunks would each restore the other's limit.
    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        if part is None:
            held = HeldOut.joined(list(rows.map(partial(HeldOut.of, self.setup.features, self.scorer))))
        else:
            held = self.held_out(part, detail=True)
        left_out = self.as_left_out(held, self.left_out_method)
        if np.isnan(left_out.scores).any():
            raise NotAvailable(
                "Without some row this estimate does not exist: a covariance turns singular, or no class has seen the "
                "row's level. Use the default Bayesian fit."
            )
        return self._with_details(left_out, part) if part is not None and self.target.kind == "numeric" else left_out

    def column(self, noise: bool) -> ScaleMixture:
        belief = self.belief
        return self._column(belief.means, belief.scatter[0, 0], 1 / belief.mean_rows[0], belief.dof, noise)

    @one_thread()
    def updated(self, more: Rows) -> "ClosedForm":
        posterior = self.on(self.setup.extended(more))
        # The larger batch shows better how ordinary rows score.
        if len(more) >= self.setup.tally.scatter.counts.sum():
            posterior.training = more
        elif "typical" in vars(self):
            posterior.typical = self.typical
        else:
            posterior.training = self.training
        return posterior

    def state(self) -> dict[str, Any]:
        return {"method": self.method, "setup": self.setup.state(), "typical": self.typical_state()}

    def _column(
        self, loc: np.ndarray, scatter: np.ndarray, spread: float, dof: np.ndarray, noise: bool
    ) -> ScaleMixture:
        variance = scatter * (noise + spread * (self.offset is None)) / self.scorer.components.divisors(dof)
        is_student = self.offset is None and not self.belief.knows_covariance
        return ScaleMixture(np.ones((1, 1)), loc, np.sqrt(variance), dof[:, None] if is_student else None)

    def _with_details(self, left_out: LeftOut, table: Table) -> LeftOut:
        """The PIT, mean and sd of each value of one column, without it."""
        belief, x = self.belief, self.setup.features.whole(table)
        stretch, residuals = 1 / (1 - 1 / belief.mean_rows[0]), x - belief.means
        scatter = belief.scatter[0, 0] - (not belief.knows_covariance) * stretch * residuals**2
        each = self._column(x - stretch * residuals, scatter, stretch - 1, belief.dof - 1, noise=True)
        z = ((x - each.loc) / each.scale)[0]
        pit = ndtr(z) if each.nu is None else stdtr(each.nu[0], z)
        pit = pit if self.setup.features.responses[0].increasing else 1 - pit
        return replace(
            left_out, pit=pit, mean=each.loc[0] + self.setup.features.origin[0], sd=np.sqrt(each.moments()[1])
        )
