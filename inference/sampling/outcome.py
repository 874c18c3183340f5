"""One record for what any engine found, be it chains, a Gaussian approximation or a point, and its posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.spiked import Square
from ...tables.table import Table
from ..posterior import POINT_METHODS, Draws, Evidence, LeftOut, Request, chains_for
from .convergence import CHAINS
from .doubts import approximate_only, warned
from .evidence import importance
from .laplace import Ellipsoid, LogDensity, Mode
from .metropolis import Chain
from .posterior import SampledPosterior, trimmed
from .psis import GOOD_K, smoothed_weights

_PROBE = 1e-3  # In sds.
_LEAST_DRAWS = 1000  # To judge an approximation by.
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
    evaluations: int = 0  # Of the likelihood or its gradient.


def no_evidence(reason: str) -> Callable[[], Evidence]:
    def refuse() -> Evidence:
        raise NotAvailable(reason)

    return refuse


def point_outcome(centre: np.ndarray, root: Square | None, as_draws: AsDraws, method: str, route: str) -> Outcome:
    """`root` is that of the inverse curvature, where there is one."""
    probes = None if root is None else as_draws(centre + _PROBE * Ellipsoid(centre, root).probes(), 1)
    reason = f"A fit by {method!r} is a point estimate, and has no log evidence. Fit with method='auto'."
    return Outcome(as_draws(centre[None], 1), method, route, no_evidence(reason), probes=probes)


def laplace_outcome(
    log_density: LogDensity, mode: Mode, as_draws: AsDraws, request: Request, peaks: int = 1
) -> Outcome:
    """Laplace's approximation, judged by the importance ratios of its own draws. It warns when it is poor."""
    if not mode.converged:
        raise NotAvailable("The posterior has no smooth peak for Laplace's approximation. Use method='auto' to sample.")
    points, proposed = mode.draw(max(request.draws, _LEAST_DRAWS), request.rng("laplace"))
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(log_density(points) - proposed, nan=-np.inf, neginf=-np.inf)
    weights, (shape,) = smoothed_weights(ratios[None])
    notes: tuple[str, ...] = ()
    if not shape <= GOOD_K or peaks > 1 or (weights**2).sum() * len(points) > 4:
        found = "the posterior has several peaks" if peaks > 1 else f"Pareto k is {shape:.2f}"
        notes = warned(approximate_only(f"Laplace's approximation is poor here ({found})"))
    # Importance sampling would correct the evidence by this much, give or take its own error.
    checked = importance(ratios)
    error = abs(checked.value - mode.log_integral) + checked.error
    evidence = Evidence(mode.log_integral, "Laplace's approximation", error)
    route = "Laplace's approximation: independent draws from a Gaussian at the mode of the unconstrained parameters."
    draws = as_draws(points[: request.draws], chains_for(request.draws))
    correction = np.maximum(ratios - ratios.max(), -700)[: request.draws]
    return Outcome(draws, "laplace", route, lambda: evidence, notes, correction)


def chain_outcome(chain: Chain, as_draws: AsDraws, request: Request, around: str) -> Outcome:
    """Of the fast chain, whose proposals lay `around` something."""
    draws = replace(as_draws(chain.points, CHAINS), sample_stats=chain.sample_stats)
    route = (
        f"Independence Metropolis in {CHAINS} chains, with Student-t proposals around {around}: "
        f"{chain.sample_stats['accepted'].mean():.0%} accepted, Pareto k {chain.pareto_k:.2f}."
    )
    evidence = chain.evidence
    return Outcome(trimmed(draws, request.draws), "metropolis", route, lambda: evidence, evaluations=len(draws))


class OutcomePosterior(SampledPosterior, ABC):
    """A subclass gives `tabulated` in place of `parameters`, and calls `take` or `restore_sampled`."""

    errors: np.ndarray | None = None  # Of a point estimate, from the curvature by the delta method.

    @abstractmethod
    def tabulated(self, draws: Draws) -> pd.DataFrame:
        """Draws x the quantities that `estimates` lists, in the data's units."""

    def take(self, outcome: Outcome) -> None:
        self.draws, self.method, self.route, self.notes = outcome.draws, outcome.method, outcome.route, outcome.notes
        self.log_correction, self._find_evidence = outcome.log_correction, outcome.evidence
        if outcome.probes is not None:
            ahead, behind = np.split(self.tabulated(outcome.probes).to_numpy(dtype=float), 2)
            self.errors = np.linalg.norm(ahead - behind, axis=0) / (2 * _PROBE)

    def parameters(self) -> pd.DataFrame:
        return self.tabulated(self.draws)

    @cached_property
    def found_evidence(self) -> Evidence | str:  # type: ignore[override]
        try:
            return self._find_evidence()
        except NotAvailable as reason:
            return str(reason)

    def summary(self, prob: float) -> pd.DataFrame:
        """For a point, Wald intervals from the curvature there."""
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
