"""A posterior that is held as draws."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..posterior import Draws, Evidence, LeftOut, Posterior, chains_for
from .convergence import diagnose, effective_size
from .left_out import leave_one_out


class SampledPosterior(Posterior, ABC):
    """Estimates, summary, leave-one-out and state from `draws`.

    A subclass sets the attributes that `Posterior` lists, and gives `parameters`, `log_likelihood`, `replicate`,
    `observed` and `predict`. For checks it gives `conditionals`, and for rows of high Pareto k, `draws_without`.
    """

    draws: Draws
    found_evidence: Evidence | str = "This fit has no log evidence."  # Text is the reason why there is none.
    log_correction: np.ndarray | None = None  # ln p - ln q at each draw, where the draws are from an approximation q.
    most_refits: int = 20  # Lower it where a refit is slow.

    @abstractmethod
    def parameters(self) -> pd.DataFrame:
        """Draws x the quantities that `estimates` lists, in the data's units."""

    def conditionals(self, table: Table, draws: Draws) -> dict[str, np.ndarray]:
        """What each draw says of each row, as arrays that broadcast to draws x rows.

        For a numeric response: `pit`, the CDF at the observation, with the `mean` and `variance`, all of the
        transformed response. For classes: `log_proba`, draws x rows x classes.
        """
        return {}

    def draws_without(self, table: Table, position: int) -> Draws:
        """Draws given all the training rows but one, under the same basis and priors."""
        raise NotAvailable("This model cannot be refitted.")

    def estimates(self) -> pd.Series:
        first = self._parameters.iloc[0]  # Taken off first, so that a fixed value comes back exactly.
        return ((self._parameters - first).mean() + first).rename(None)

    def summary(self, prob: float) -> pd.DataFrame:
        values = self._parameters.to_numpy(dtype=float)
        lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        sd = (values - values[0]).std(axis=0, ddof=min(1, len(values) - 1))
        return pd.DataFrame({"mean": self.estimates(), "sd": sd, "lower": lower, "upper": upper, **self._diagnostics})

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return self.draws

    def evidence(self) -> Evidence:
        if isinstance(self.found_evidence, str):
            raise NotAvailable(self.found_evidence)
        return self.found_evidence

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        return leave_one_out(self, rows, part)

    @cached_property
    def efficiency(self) -> float:
        """The parameters' mean ESS over the number of draws, at most 1. It sets the length of PSIS's tail."""
        if len(self.draws) < 8 * self.draws.chains:
            return 1.0
        return float(np.clip(np.nanmean(effective_size(self._by_chain[:200])) / len(self.draws), 0.05, 1.0))

    def sampled_state(self) -> dict[str, Any]:
        """What `restore_sampled` needs. A subclass's `state` adds its setup."""
        draws, evidence = self.draws, self.found_evidence
        return {
            "method": self.method,
            "route": self.route,
            "notes": list(self.notes),
            "draws": {
                "values": [[name, values] for name, values in draws.values.items()],
                "dims": [[name, list(dims)] for name, dims in draws.dims.items()],
                "coords": [[name, np.asarray(labels).tolist()] for name, labels in draws.coords.items()],
                "chains": draws.chains,
                "sample_stats": dict(draws.sample_stats),
            },
            "evidence": evidence if isinstance(evidence, str) else asdict(evidence),
            "log_correction": self.log_correction,
            "most_refits": self.most_refits,
        }

    def restore_sampled(self, state: Mapping[str, Any]) -> None:
        """Set everything that `sampled_state` recorded."""
        self.method, self.route, self.notes = state["method"], state["route"], tuple(state["notes"])
        draws, evidence = state["draws"], state["evidence"]
        values, dims, coords = (dict(draws[part]) for part in ("values", "dims", "coords"))
        self.draws = Draws(values, dims, coords, draws["chains"], dict(draws["sample_stats"]))
        self.found_evidence = evidence if isinstance(evidence, str) else Evidence(**evidence)
        self.log_correction, self.most_refits = state["log_correction"], state["most_refits"]

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        return self.parameters()

    @property
    def _by_chain(self) -> np.ndarray:
        return self._parameters.to_numpy(dtype=float).T.reshape(self._parameters.shape[1], self.draws.chains, -1)

    @cached_property
    def _diagnostics(self) -> dict[str, np.ndarray]:
        """Independent draws from an approximation have none: they would vouch for something that they cannot see."""
        if self.method == "laplace" or len(self.draws) < 4 * self.draws.chains:
            return {}
        from arviz_stats.base import array_stats

        varied = np.ptp(self._by_chain, axis=(1, 2)) > 0
        values, found = self._by_chain[varied], np.full((5, len(varied)), np.nan)
        if varied.any():
            r_hat, bulk, tail = diagnose(values)
            found[:, varied] = [bulk, tail, r_hat, *(array_stats.mcse(values, method=of) for of in ("mean", "sd"))]
        return dict(zip(("ess_bulk", "ess_tail", "r_hat", "mcse_mean", "mcse_sd"), found, strict=True))


def trimmed(draws: Draws, count: int) -> Draws:
    """Exactly `count` of at least as many draws, evenly spaced, laid out in as many equal chains as they allow."""
    if len(draws) == count:
        return draws
    picks = np.arange(count) * len(draws) // count
    values, stats = ({name: each[picks] for name, each in part.items()} for part in (draws.values, draws.sample_stats))
    return replace(draws, values=values, sample_stats=stats, chains=chains_for(count))
