"""Whether chains can be trusted, by ArviZ's rank-normalised R-hat and ESS."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...tables.errors import counted

CHAINS = 4
MOST_R_HAT = 1.01
MOST_R_HAT_FOR_EVIDENCE = 1.05
LEAST_ESS = 400
LEAST_RUN = 2000  # Shorter chains cannot show that they have mixed, so fewer draws are thinned from this many.
# ArviZ takes about as long over a quantity as sampling it did. Of more than this many, it gets the worst by each sign.
_MOST_JUDGED, _SUSPECTS = 100, 6
_RUNS, _BLOCK = 20, 32

# nutpie's statistics under the names that PyMC's own sampler gives them, which are those that ArviZ looks for.
NUTPIE_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


class SamplingWarning(UserWarning):
    """The draws, or an approximation, failed their diagnostics. The fit's notes say the same."""


@dataclass(frozen=True)
class Convergence:
    """The largest R-hat and the smallest bulk or tail ESS, each with the variable that has it."""

    r_hat: float
    r_hat_of: str
    ess: float
    ess_of: str
    divergences: int = 0

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray], chains: int, divergences: int = 0) -> "Convergence":
        """From draws along the first axis, chain after chain. Quantities that never vary are passed over."""
        names = [name for name, each in values.items() for _ in range(each[0].size)]
        table = np.hstack([each.reshape(len(each), -1) for each in values.values()], dtype=float)
        varied = np.flatnonzero(np.ptp(table, axis=0) > 0)
        if not len(varied):
            return cls(np.inf, names[0], 0.0, names[0], divergences)
        if len(varied) > _MOST_JUDGED:
            blocks = (varied[at : at + _BLOCK] for at in range(0, len(varied), _BLOCK))
            worst_first = np.argsort(-np.hstack([_suspicion(table[:, each], chains) for each in blocks]))
            varied = varied[np.unique(worst_first[:, :_SUSPECTS])]
        r_hat, bulk, tail = diagnose(table.T[varied].reshape(len(varied), chains, -1))
        r_hat, ess = np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf), np.nan_to_num(np.minimum(bulk, tail))
        worst, least = names[varied[r_hat.argmax()]], names[varied[ess.argmin()]]
        return cls(float(r_hat.max()), worst, float(ess.min()), least, divergences)

    @property
    def faults(self) -> list[str]:
        """What failed, as clauses."""
        found = (
            (self.divergences > 0, counted(self.divergences, "divergent transition")),
            (self.r_hat > MOST_R_HAT, f"R-hat is {self.r_hat:.3f} for {self.r_hat_of}, above {MOST_R_HAT}"),
            (self.ess < LEAST_ESS, f"the effective sample size is {self.ess:.0f} for {self.ess_of}, under {LEAST_ESS}"),
        )
        return [text for failed, text in found if failed]

    @property
    def badness(self) -> float:
        """Orders failed runs."""
        return max(self.r_hat - MOST_R_HAT, 0) * 100 + max(1 - self.ess / LEAST_ESS, 0) + self.divergences / 20


def _suspicion(table: np.ndarray, chains: int) -> np.ndarray:
    """Quick signs of poor mixing, for draws x quantities: how far half-chains differ, and how far short runs do.

    Each is of the values, their distances from the mean, and their visits to either tail, as ArviZ's tests are.
    """
    length = max(len(table) // (2 * chains * _RUNS), 1)
    runs = min(len(table) // (2 * chains), _RUNS)
    standard = (table - table.mean(axis=0)).T
    standard = (standard / np.linalg.norm(standard, axis=1, keepdims=True) * len(table) ** 0.5).astype(np.float32)
    halves = standard.reshape(len(standard), chains, -1)[..., : 2 * runs * length].reshape(
        -1, 2 * chains * runs * length
    )
    signs = []
    for each in (halves.clip(-3, 3), abs(halves).clip(0, 3), halves < -1.5, halves > 1.5):
        values = np.subtract(each, each.mean(axis=1, keepdims=True, dtype=np.float32), dtype=np.float32)
        sums = values.reshape(len(values), 2 * chains, runs, length) @ np.ones(length, np.float32)
        spread = np.vecdot(values, values) + 1e-12
        signs += [(sums.sum(axis=2) ** 2).sum(axis=1) / spread, (sums**2).sum(axis=(1, 2)) / spread]
    return np.nan_to_num(signs, nan=np.inf)


def chain_length(draws: int, chains: int = CHAINS) -> int:
    """For a run that can be judged, and that holds at least some number of draws."""
    return -(-max(draws, LEAST_RUN) // chains)


def diagnose(draws: np.ndarray) -> np.ndarray:
    """R-hat, bulk ESS and tail ESS of each quantity in an array of quantities x chains x draws."""
    from arviz_stats.base import array_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = array_stats.ess(draws, method="bulk"), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        return np.array([array_stats.rhat(draws), *sizes])


def effective_size(draws: np.ndarray) -> np.ndarray:
    """The ESS of each quantity's mean, in an array of quantities x chains x draws."""
    from arviz_stats.base import array_stats

    return array_stats.ess(draws, method="mean")
