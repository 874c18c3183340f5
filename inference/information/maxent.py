"""The distribution that assumes least: p(x) ∝ exp(Σ λ f(x)), with each λ set to meet a constraint on E f(x)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...tables import limits
from ...tables.errors import PosterityError
from ..distributions import log_sum_exp
from ..probability.estimate import check_number
from ..probability.integrals import applied
from ..probability.laws import Elementwise
from ..probability.tabulate import joint

type Constraints = list[tuple[Elementwise, float]]

_CELLS = 20_000


def maximum_entropy(
    values: Sequence[Any] | None = None,
    *,
    lower: float = -math.inf,
    upper: float = math.inf,
    mean: float | None = None,
    variance: float | None = None,
    expectations: Mapping[Elementwise, float] | None = None,
) -> Any:
    """The distribution of greatest entropy with a given mean, variance and other `expectations`, as in {np.abs: 1}.

    Over some `values` it is a table. Otherwise it is a SciPy density from `lower` to `upper`: the uniform, exponential
    or Gaussian where that is the answer, and else a histogram fine enough to draw and integrate as the curve itself.
    """
    lower, upper = check_number("lower", lower), check_number("upper", upper)
    if not lower < upper:
        raise PosterityError(f"lower must be below upper, and {lower:g} is not below {upper:g}.")
    if not isinstance(expectations or {}, Mapping):
        raise PosterityError("expectations maps functions to their means, as in {np.abs: 1.0}.")
    others = [(f, _finite("An expectation", value)) for f, value in (expectations or {}).items()]
    constraints = [*_moments(mean, variance), *others]
    if values is not None:
        if (lower, upper) != (-math.inf, math.inf):
            raise PosterityError("Give either the values of a discrete variable or the ends of an interval, not both.")
        index = pd.Index(values, name="x")
        limits.require(len(index), limits.TABLE_CELLS, "values", "Give the ends of an interval instead.")
        if not len(index):
            raise PosterityError("There are no values to spread the probability over.")
        return joint(pd.Series(_tilted(_misses(constraints, index.to_numpy()), np.zeros(len(index))), index))
    from scipy import stats

    if not constraints and math.isfinite(upper - lower):
        return stats.uniform(lower, upper - lower)
    if not others and mean is not None and lower < mean < upper:
        if variance is not None and (lower, upper) == (-math.inf, math.inf):
            return stats.norm(mean, math.sqrt(variance))
        if variance is None and math.isfinite(lower) and upper == math.inf:
            return stats.expon(lower, mean - lower)
    edges = _edges(lower, upper, mean, variance)
    return stats.rv_histogram((_cell_masses(constraints, edges, lower, upper), edges), density=False)()


def _finite(name: str, value: float) -> float:
    if not math.isfinite(check_number(name, value)):
        raise PosterityError(f"{name} must be finite, not {value}.")
    return float(value)


def _moments(mean: float | None, variance: float | None) -> Constraints:
    if mean is None:
        if variance is not None:
            raise PosterityError("A variance is measured about a mean. Give the mean too.")
        return []
    centre = _finite("mean", mean)
    if variance is not None and _finite("variance", variance) <= 0:
        raise PosterityError(f"variance must be positive, not {variance!r}.")
    spread: Constraints = [] if variance is None else [(lambda x: (x - centre) ** 2, variance)]
    return [(lambda x: x, centre), *spread]


def _misses(constraints: Constraints, points: np.ndarray) -> np.ndarray:
    """Points x constraints: how far each function is from its target."""
    with np.errstate(all="ignore"):
        misses = np.array([applied(f, points) - target for f, target in constraints]).reshape(-1, len(points)).T
    if not np.isfinite(misses).all():
        raise PosterityError("A constraint's function is undefined at some of the values. Narrow them, as by lower=0.")
    return misses


def _edges(lower: float, upper: float, mean: float | None, variance: float | None) -> np.ndarray:
    """Cells that are finest about the mean and at each finite end, and widen geometrically away from those."""
    ends = [end for end in (lower, upper) if math.isfinite(end)]
    centre = mean if mean is not None and lower < mean < upper else sum(ends) / max(len(ends), 1)
    scale = math.sqrt(variance) if variance else min((abs(centre - end) for end in ends if end != centre), default=0.0)
    reach = upper - lower if len(ends) == 2 else 1e3 * scale or 1e9
    steps = np.geomspace(1e-7 * scale or 1e-9, reach, _CELLS)
    edges = np.concatenate([[centre, *ends], centre - steps, centre + steps, lower + steps[::4], upper - steps[::4]])
    return np.unique(edges[np.isfinite(edges) & (edges >= lower) & (edges <= upper)])


def _cell_masses(constraints: Constraints, edges: np.ndarray, lower: float, upper: float) -> np.ndarray:
    widths, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
    # Two-point Gauss averages, so that the histogram itself meets the constraints.
    misses = sum(_misses(constraints, middles + side * widths / math.sqrt(12)) for side in (-1, 1)) / 2
    assert isinstance(misses, np.ndarray)
    masses = _tilted(misses, np.log(widths))
    far = (middles < edges[0] * 0.5 + np.median(edges) * 0.5) & math.isinf(lower)
    far |= (middles > edges[-1] * 0.5 + np.median(edges) * 0.5) & math.isinf(upper)
    weights = masses[:, None] * np.column_stack([np.ones(len(masses)), abs(misses)])
    if np.any(weights[far].sum(axis=0) > 1e-4 * weights.sum(axis=0)):
        raise PosterityError(
            "No distribution has the most entropy under these constraints: mass can always move further out. "
            "Bound the range with lower and upper, or constrain the spread."
        )
    return masses


def _tilted(misses: np.ndarray, log_base: np.ndarray) -> np.ndarray:
    """Newton's method on ln Z(λ), which is convex, and whose gradient is each constraint's mean miss."""

    def weighted(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        total = float(log_sum_exp(log_weights))
        return total, log_weights - total

    log_p = weighted(log_base)[1]
    for _ in range(500):
        p = np.exp(log_p)
        gradient, size = p @ misses, p @ abs(misses)
        if np.all(abs(gradient) <= 1e-10 * size) or np.all(abs(misses[p > 1e-12]) == 0):
            return p
        centred = (misses - gradient) / np.maximum(size, 1e-300)
        step = centred @ np.linalg.lstsq(centred.T @ (centred * p[:, None]), -gradient / np.maximum(size, 1e-300))[0]
        # The step is centred, so ln Z falls by its promised gain less what this adds.
        gain = p @ step**2
        length = next((t for t in 0.5 ** np.arange(60) if weighted(log_p + t * step)[0] <= 0.9 * t * gain + 1e-14), 0)
        if not length * gain or not np.isfinite(step).all():
            break
        log_p = weighted(log_p + length * step)[1]
    raise PosterityError(
        "No distribution over these values meets the constraints. Check that the mean lies within their range, and "
        "that the variance and the other expectations are possible with it."
    )
