"""Thresholds on ln p(x) below which a row is unusual, at a stated rate of false alarms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..tables import limits
from ..tables.errors import PosterityError
from .gaps import patterns_of
from .predictive import check_probability

FALSE_ALARM = 0.01
_LEAST_RATE, _MOST_PATTERNS = 1e-4, 2_000
# A quantile of the training rows is used only with this many rows below it, so a few outliers cannot hide the rest.
_SUPPORT = 10
_LOWEST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Typical:
    """The lowest values of ln p(x), in order, among `count` training rows that were each left out."""

    lowest: np.ndarray
    count: int

    @classmethod
    def of(cls, log_densities: np.ndarray) -> "Typical":
        return cls(np.sort(log_densities)[: int(_LOWEST_SHARE * (len(log_densities) + 1))], len(log_densities))

    def shortfall(self, false_alarm: float, simulated: np.ndarray) -> float:
        """How far the real rows' low quantile lies below that of the model's own rows; zero if it does not."""
        if len(self.lowest) < _SUPPORT:
            return 0.0
        rank = int(np.clip(false_alarm * (self.count + 1), _SUPPORT, len(self.lowest)))
        gap = float(np.quantile(simulated, rank / (self.count + 1)) - self.lowest[rank - 1])
        return gap if 0 < gap < np.inf else 0.0


def thresholds(
    false_alarm: float,
    gaps: np.ndarray,
    draw: Callable[[int, np.random.Generator], np.ndarray],
    score: Callable[[np.ndarray], np.ndarray],
    seed: int | None,
    shortfall: Callable[[float], float] | None = None,
) -> np.ndarray:
    """For each row, the value of ln p(x) that the share `false_alarm` of ordinary rows fall below.

    Ordinary rows come from `draw`, as rows x columns, and are scored without the columns that the row lacks (`gaps`).
    Real rows often have heavier tails than a model's own, and `shortfall` lowers the thresholds by that much.
    """
    if check_probability("false_alarm", false_alarm) < _LEAST_RATE:
        raise PosterityError(f"false_alarm must be at least {_LEAST_RATE:g}: rarer rows cannot be simulated reliably.")
    patterns, which = patterns_of(gaps)
    limits.require(len(patterns), _MOST_PATTERNS, "patterns of missing features", "Flag fewer rows at a time.")
    found = np.empty(len(patterns))
    ordinary = simulated(false_alarm, draw, seed)
    for at, pattern in enumerate(patterns):
        rows = np.where(pattern, np.nan, ordinary[: int(40 / false_alarm)]) if pattern.any() else ordinary
        found[at] = -np.inf if pattern.all() else np.quantile(score(rows), false_alarm, method="lower")
    return found[which] - (shortfall(false_alarm) if shortfall else 0.0)


def simulated(
    false_alarm: float, draw: Callable[[int, np.random.Generator], np.ndarray], seed: int | None
) -> np.ndarray:
    """Enough rows to fix a quantile's rate to within about a tenth of itself."""
    return draw(max(20_000, int(40 / false_alarm)), np.random.default_rng(seed))
