"""Losses for a numeric response (Bishop, section 1.5.5)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit, ndtr, stdtr

from ...models.families import normal_log_density, student_log_density
from ...models.simplex import check_positive
from ...tables.errors import NotAvailable, PosterityError
from ..distributions import ScaleMixture
from ..predictive import NumericPredictive, check_probability
from ..sampling.noisy import Noisy

_TAIL = 1e-13  # Integrals stop at these quantiles, past which 1 - CDF is mostly rounding.
_STEP = 0.6
_SCAN = [0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98]
_BLOCK_VALUES = 2**17
_SPELLINGS = "'squared', 'absolute', 'minkowski:1.5', 'quantile:0.9', or 'asymmetric:UNDER,OVER' as in 'asymmetric:3,1'"


@dataclass(frozen=True)
class Minkowski:
    """The loss |decision - y|^q. It is least at the mean for q = 2, the median for q = 1, and the mode as q nears 0."""

    q: float

    def __post_init__(self) -> None:
        check_positive("q", 0 if self.q is None else self.q)

    def least(self, predictive: NumericPredictive) -> tuple[np.ndarray, np.ndarray]:
        """The best decision for each row, and its expected loss."""
        if self.q == 2:
            return predictive.mean, predictive.moments[1]
        if self.q == 1:
            return AsymmetricLinear(1, 1).least(predictive)
        decisions, losses = np.hstack([self._least(_Misses(part, self.q)) for part in _parts(predictive)])
        return decisions, losses

    def _least(self, misses: "_Misses") -> np.ndarray:
        from scipy.optimize.elementwise import bracket_minimum, find_minimum

        scan = misses.predictive.quantile(_SCAN)
        median, width, gaps = scan[5], scan[-1] - scan[0], np.diff(scan[1:-1], axis=0)
        if misses.diverges(losses := misses.total(median)).any():
            raise NotAvailable(
                f"The predictive's tails are too heavy for the loss |error|^{self.q:g} to have a finite expectation. "
                "Use a smaller q, or loss='absolute'."
            )
        # A symmetric density that falls away from its centre is least there, whatever q is.
        is_symmetric = (abs(scan + scan[::-1] - 2 * median) <= 1e-9 * width + 1e-15 * abs(median)).all(axis=0)
        rows = np.flatnonzero(~(is_symmetric & (np.diff(gaps[4:], axis=0) >= 0).all(axis=0)) & (width > 0))
        if not rows.size:
            return np.array([median, losses])

        def relative(steps: np.ndarray, some: np.ndarray) -> np.ndarray:
            decisions = median.copy()
            decisions[some] += steps * width[some]
            return misses.total(decisions)[some] / losses[some]

        # Below q = 1 the loss is not convex and may have a dip at each mode, so the search starts at the lowest.
        best = np.argmin([misses.total(each) for each in scan], axis=0)[rows] if self.q < 1 else np.full(len(rows), 5)
        start = (scan[best, rows] - median[rows]) / width[rows]
        reach = gaps[np.clip(best - 1, 0, len(gaps) - 1), rows] / width[rows] / 2 + 1e-9
        around = bracket_minimum(relative, start, xl0=start - reach, xr0=start + reach, args=(rows,), maxiter=60)
        found = find_minimum(relative, around.bracket, args=(rows,), tolerances={"xatol": 1e-6, "frtol": 1e-13})
        median[rows], losses[rows] = median[rows] + found.x * width[rows], found.f_x * losses[rows]
        return np.array([median, losses])


@dataclass(frozen=True)
class AsymmetricLinear:
    """A cost of `under` for each unit by which the decision is too low, and `over` for each by which it is too high.

    It is least at the quantile under / (under + over).
    """

    under: float
    over: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_positive(name, 0 if value is None else value)

    def least(self, predictive: NumericPredictive) -> tuple[np.ndarray, np.ndarray]:
        """The best decision for each row, and its expected loss: infinite if the predictive has no mean."""
        decisions, losses = np.hstack([self._least(part) for part in _parts(predictive)])
        return decisions, losses

    def _least(self, predictive: NumericPredictive) -> np.ndarray:
        decisions = predictive.quantile(self.under / (self.under + self.over))
        block = predictive.block(slice(0, len(predictive)))
        if not predictive.response.steps and block.has_moment(1):
            if isinstance(block, ScaleMixture):
                return np.array([decisions, self._in_closed_form(block, decisions)])
            if isinstance(block, Noisy):
                losses = block.over_draws(lambda mixture, rows: self._in_closed_form(mixture, decisions[rows]))
                return np.array([decisions, losses])
        if (is_infinite := np.isinf(predictive.moments[0])).all():
            return np.array([decisions, np.full(len(decisions), np.inf)])
        misses = _Misses(predictive, 1.0)
        losses = self.under * misses.side(decisions, 1) + self.over * misses.side(decisions, -1)
        return np.array([decisions, np.where(is_infinite, np.inf, losses)])

    def _in_closed_form(self, mixture: ScaleMixture, decisions: np.ndarray) -> np.ndarray:
        """From the expected miss on the rarer side, which keeps its digits. The other side's is more by the bias."""
        gaps = decisions - mixture.loc if self.over > self.under else mixture.loc - decisions
        z, nu = gaps / np.maximum(mixture.scale, 1e-100), mixture.nu
        if nu is None:
            chance, bend = ndtr(z), np.exp(normal_log_density(z, 0.0, 1.0))
        else:
            chance, bend = stdtr(nu, z), np.exp(student_log_density(z, nu, 0.0, 1.0)) * (nu + z**2) / (nu - 1)
        rare = gaps * chance + mixture.scale * bend
        return mixture.weights[:, 0] @ ((self.under + self.over) * rare - min(self.under, self.over) * gaps)


def numeric_loss(loss: Any) -> Minkowski | AsymmetricLinear:
    """From an object, or from its spelling on the command line."""
    if isinstance(loss, Minkowski | AsymmetricLinear):
        return loss
    name, _, rest = loss.lower().partition(":") if isinstance(loss, str) else ("squared" * (loss is None), "", "")
    try:
        numbers = [float(word) for word in rest.split(",")] if rest else []
    except ValueError:
        name, numbers = "", []
    match name.strip(), numbers:
        case "squared" | "absolute" as kind, []:
            return Minkowski(2 if kind == "squared" else 1)
        case "minkowski", [q]:
            return Minkowski(q)
        case "quantile", [level]:
            return AsymmetricLinear(check_probability("The quantile", level), 1 - level)
        case "asymmetric", [under, over]:
            return AsymmetricLinear(under, over)
    given = repr(loss[:80]) if isinstance(loss, str) else "a loss matrix"
    raise PosterityError(f"The response is a number, so the loss cannot be {given}. Use {_SPELLINGS}.")


def _parts(predictive: NumericPredictive) -> Iterator[NumericPredictive]:
    """Runs of rows, each with its distributions made once, since a search asks for them hundreds of times."""
    step = max(64, _BLOCK_VALUES // 2 // predictive.width)
    for start in range(0, max(len(predictive), 1), step):
        rows = slice(start, min(start + step, len(predictive)))
        block = predictive.block(rows)
        index, outside = predictive.index[rows], predictive.extrapolated[rows]
        yield NumericPredictive(index, outside, lambda _, block=block: block, 1, predictive.response)  # type: ignore[misc]


class _Misses:
    """E |y - decision|^q, as the integral of q r^(q - 1) P(a miss of more than r) over r.

    The tanh-sinh rule on each side copes with the power at r = 0, and with the end of y's range.
    """

    def __init__(self, predictive: NumericPredictive, q: float) -> None:
        self.predictive, self.q = predictive, q
        low, lower, upper, high = predictive.quantile([_TAIL, 0.25, 0.75, 1 - _TAIL])
        self.ends = {-1: low, 1: high}
        # The longer the tails, the smaller the part of the range that holds the mass, and the finer the rule must be.
        with np.errstate(divide="ignore", invalid="ignore"):
            depth = np.nanmax(np.log((high - low) / (upper - lower)), initial=7.0).clip(max=60)
        t = np.arange(-math.asinh((25 / q + 35) / math.pi), 2.5, _STEP / depth / max(1, math.sqrt(q / 3)))
        logits = math.pi * np.sinh(t)
        self.shares = np.exp(log_expit(logits))
        self.log_weights = q * log_expit(logits) + log_expit(-logits) + np.log(q * math.pi * np.cosh(t) * (t[1] - t[0]))

    def side(self, decisions: np.ndarray, sign: int) -> np.ndarray:
        """The part from values of y above the decisions, or with a negative sign below them."""
        reach, total = np.maximum(sign * (self.ends[sign] - decisions), 0), np.zeros(len(decisions))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            log_size = self.q * np.log(reach)
            for share, log_weight in zip(self.shares, self.log_weights, strict=True):
                below = self.predictive.cdf(decisions + sign * share * reach)
                total += np.exp(log_weight + log_size) * (1 - below if sign > 0 else below)
        return total

    def total(self, decisions: np.ndarray) -> np.ndarray:
        return self.side(decisions, 1) + self.side(decisions, -1)

    def diverges(self, losses: np.ndarray) -> np.ndarray:
        """Where a moment that it needs does not exist, or the part that the integral leaves out is not small."""
        with np.errstate(over="ignore"):
            beyond = _TAIL * ((self.ends[1] - self.ends[-1]) / 2) ** self.q
        return (
            (beyond > 1e-2 * losses) | np.isinf(losses) | np.isinf(self.predictive.moments[: int(self.q)]).any(axis=0)
        )
