"""One record for what any engine found, be it chains, a Gaussian approximation or a point, and its posterior."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import POINT_METHODS, Draws, Evidence, LeftOut, Request, chains_for
from ..sampling.approximation import ROUTE, approximate
from ..sampling.convergence import SamplingWarning
from ..sampling.laplace import LogDensity, Mode
from ..sampling.posterior import SampledPosterior

_PROBE = 1e-3
AsDraws = Callable[[np.ndarray, int], Draws]  # From points and their number of chains.


@dataclass(frozen=True, eq=False)
class Outcome:
    """`evidence` is called when first needed. A point's `probes` lie just off it, each way along its error's axes."""

    draws: Draws
    method: str
    route: str
    evidence: Callable[[], Evidence]
    notes: tuple[str, ...] = ()
    log_correction: np.ndarray | None = None
    probes: Draws | None = None


def no_evidence(reason: str) -> Callable[[], Evidence]:
    def refuse() -> Evidence:
        raise NotAvailable(reason)

    return refuse


def warned(note: str) -> tuple[str]:
    """A note about a failure, which is also a Python warning."""
    warnings.warn(note, SamplingWarning, stacklevel=3)
    return (note,)


def point_outcome(centre: np.ndarray, root: np.ndarray | None, as_draws: AsDraws, method: str, route: str) -> Outcome:
    """`root` is that of the inverse curvature, where there is one."""
    probes = None if root is None else as_draws(centre + _PROBE * np.vstack([root.T, -root.T]), 1)
    reason = f"A fit by {method!r} has no log evidence. Fit with method='auto'."
    return Outcome(as_draws(centre[None], 1), method, route, no_evidence(reason), probes=probes)


def laplace_outcome(log_density: LogDensity, mode: Mode, as_draws: AsDraws, request: Request) -> Outcome:
    found = approximate(log_density, mode, request)
    draws, notes = as_draws(found.points, chains_for(request.draws)), warned(*found.doubts) if found.doubts else ()
    return Outcome(draws, "laplace", ROUTE, lambda: found.evidence, notes, found.log_correction)


class OutcomePosterior(SampledPosterior, ABC):
    """A subclass gives `named` in place of `parameters`, and calls `take` or `restore_sampled`."""

    errors: np.ndarray | None = None  # Of a point estimate, from the curvature by the delta method.

    @abstractmethod
    def named(self, draws: Draws) -> pd.DataFrame:
        """Draws x the quantities that `estimates` lists, in the data's units."""

    def take(self, outcome: Outcome) -> None:
        self.draws, self.method, self.route, self.notes = outcome.draws, outcome.method, outcome.route, outcome.notes
        self.log_correction, self._find_evidence = outcome.log_correction, outcome.evidence
        if outcome.probes is not None:
            ahead, behind = np.split(self.named(outcome.probes).to_numpy(dtype=float), 2)
            self.errors = np.linalg.norm(ahead - behind, axis=0) / (2 * _PROBE)

    def parameters(self) -> pd.DataFrame:
        return self.named(self.draws)

    @cached_property
    def found_evidence(self) -> Evidence | str:  # type: ignore[override]
        try:
            return self._find_evidence()
        except NotAvailable as reason:
            return str(reason)

    def summary(self, prob: float) -> pd.DataFrame:
        if self.method not in POINT_METHODS:
            return super().summary(prob)
        mean, sd = self.estimates(), np.nan if self.errors is None else self.errors
        reach = ndtri((1 + prob) / 2) * sd
        return pd.DataFrame({"mean": mean, "sd": sd, "lower": mean - reach, "upper": mean + reach})

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        self.observed(rows.table.take(slice(1)))  # A model without scored rows says here what it lacks.
        if self.method in POINT_METHODS:
            raise NotAvailable("A point estimate has no draws to leave a row out of. Use folds, or method='auto'.")
        return super().leave_one_out(rows, part)

    def __getstate__(self) -> dict[str, Any]:
        """The evidence is found now, since the means of finding it do not pickle."""
        return {**vars(self), "found_evidence": self.found_evidence, "_find_evidence": None}

    def sampled_state(self) -> dict[str, Any]:
        return {**super().sampled_state(), "errors": self.errors}

    def restore_sampled(self, state: Mapping[str, Any]) -> None:
        super().restore_sampled(state)
        self.errors = state["errors"]
