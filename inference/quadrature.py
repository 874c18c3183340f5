"""Integration over one or two smooth dimensions, on a grid that fits itself to the density.

The trapezoid rule on a smooth density that has died away at both ends converges exponentially, so a few dozen nodes
give ten digits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..tables.errors import PosterityError
from .distributions import log_sum_exp

DEPTH = 40.0  # The grid reaches to where the log density is this far below its peak.
_FARTHEST = 120.0  # A density that has not died away this far beyond the first scan never does.
_AGREEMENT = 1e-5  # Between the even and the odd nodes' sums. The error of all together is about its square.

LogDensity = Callable[..., np.ndarray]  # Takes each axis's nodes; gives the array of every combination.


class Unbounded(ArithmeticError):
    """The density does not die away along `axis`, towards its upper end or its lower."""

    def __init__(self, axis: int, upper: bool) -> None:
        super().__init__(axis, upper)
        self.axis, self.upper = axis, upper


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced axes, and an unnormalised log density on them. An axis of one node is a fixed parameter."""

    axes: tuple[np.ndarray, ...]
    log_density: np.ndarray

    @property
    def steps(self) -> list[float]:
        return [float(axis[-1] - axis[0]) / (len(axis) - 1) if len(axis) > 1 else 0.0 for axis in self.axes]

    @cached_property
    def log_weights(self) -> np.ndarray:
        return self.log_density - log_sum_exp(self.log_density.ravel())

    @cached_property
    def log_integral(self) -> float:
        return float(log_sum_exp(self.log_density.ravel())) + sum(math.log(step) for step in self.steps if step)

    @cached_property
    def edge(self) -> np.ndarray:
        """Which nodes lie on the boundary."""
        edge = np.ones(self.log_density.shape, dtype=bool)
        edge[tuple(slice(1, -1) if len(axis) > 1 else slice(None) for axis in self.axes)] = False
        return edge

    def marginal(self, axis: int) -> np.ndarray:
        """The log weights of one axis's nodes."""
        return log_sum_exp(_by_axis(self.log_weights, axis), axis=1)

    def refined(self, log_density: LogDensity, factors: Sequence[int]) -> "Grid":
        """The same range with each step divided by its factor."""
        axes = tuple(np.linspace(a[0], a[-1], (len(a) - 1) * f + 1) for a, f in zip(self.axes, factors, strict=True))
        return Grid(axes, _evaluated(log_density, axes))

    def quantiles(self, axis: int, levels: Sequence[float]) -> np.ndarray:
        """Along one axis, to the square of the step."""
        edges = np.append(self.axes[axis] - self.steps[axis] / 2, self.axes[axis][-1] + self.steps[axis] / 2)
        return np.interp(levels, np.append(0, np.cumsum(np.exp(self.marginal(axis)))), edges)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[tuple[np.ndarray, ...], list[np.ndarray]]:
        """Independent draws: each one's node on every axis, and a uniform point in that node's cell."""
        cumulative = np.cumsum(np.exp(self.log_weights.ravel()))
        picks = np.searchsorted(cumulative, rng.random(count) * cumulative[-1])
        nodes = np.unravel_index(picks, self.log_density.shape)
        cells = zip(self.axes, nodes, self.steps, strict=True)
        return nodes, [axis[node] + step * (rng.random(count) - 0.5) for axis, node, step in cells]


def fit_grid(log_density: LogDensity, spans: Sequence[tuple[float, float]], steps: Sequence[float]) -> Grid:
    """Scan `spans` at `steps`, then widen, trim and refine until the grid covers and resolves every mode."""
    axes = _scan(spans, steps)
    most = 4097 if sum(len(axis) > 1 for axis in axes) < 2 else 385
    for _ in range(200):
        values = _evaluated(log_density, axes)
        if not np.isfinite(values.max()):
            raise Unbounded(len(axes) - 1, upper=False)
        plans = [_plan(number, axis, _by_axis(values, number), most, spans[number]) for number, axis in enumerate(axes)]
        if all(isinstance(plan, slice) for plan in plans):
            kept = tuple(plan for plan in plans if isinstance(plan, slice))
            return Grid(tuple(axis[part] for axis, part in zip(axes, kept, strict=True)), values[kept])
        axes = [axis if isinstance(plan, slice) else plan for axis, plan in zip(axes, plans, strict=True)]
    raise PosterityError("The posterior of the scales is too irregular for a grid. Use method='nuts'.")


def maximise(log_density: LogDensity, spans: Sequence[tuple[float, float]], steps: Sequence[float]) -> list[float]:
    """The global maximum within `spans`: scan them, then climb from each of the highest local maxima of the scan."""
    from scipy.ndimage import maximum_filter
    from scipy.optimize import minimize

    axes = _scan(spans, steps)
    values = _evaluated(log_density, axes)
    summits = np.flatnonzero((values == maximum_filter(values, size=3, mode="nearest")) & np.isfinite(values))
    starts = np.transpose(np.unravel_index(summits[np.argsort(-values.ravel()[summits])[:6]], values.shape))
    options = {"ftol": 1e-15, "gtol": 1e-9}

    def depth(point: np.ndarray) -> float:
        return -_evaluated(log_density, point[:, None]).item()

    points = [[axis[node] for axis, node in zip(axes, start, strict=True)] for start in starts]
    if values.size == 1:
        return points[0]
    results = [minimize(depth, p, method="L-BFGS-B", jac="3-point", bounds=spans, options=options) for p in points]
    return list(min(results, key=lambda result: result.fun).x)


def gauss_rule(nodes: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rule of `count` nodes with the same first 2 count - 1 moments as a longer one (Lanczos, Golub-Welsch).

    A stack of `weights` gives a stack of rules.
    """
    centre = (weights @ nodes)[..., None]
    centred, basis = nodes - centre, np.empty((*weights.shape[:-1], count, len(nodes)))
    basis[..., 0, :] = np.sqrt(weights)
    for at in range(1, count):
        vector, known = (centred * basis[..., at - 1, :])[..., None], basis[..., :at, :]
        for _ in range(2):
            vector -= known.mT @ (known @ vector)
        basis[..., at, :] = (vector / np.sqrt(vector.mT @ vector))[..., 0]
    points, vectors = np.linalg.eigh((basis * centred[..., None, :]) @ basis.mT)
    return centre + points, vectors[..., 0, :] ** 2


def _scan(spans: Sequence[tuple[float, float]], steps: Sequence[float]) -> list[np.ndarray]:
    return [np.linspace(a, b, math.ceil((b - a) / step) + 1) for (a, b), step in zip(spans, steps, strict=True)]


def _evaluated(log_density: LogDensity, axes: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = log_density(*axes)
    return np.where(np.isfinite(values), values, -np.inf)


def _by_axis(values: np.ndarray, axis: int) -> np.ndarray:
    return values.swapaxes(0, axis).reshape(values.shape[axis], -1)


def _plan(
    number: int, axis: np.ndarray, values: np.ndarray, most: int, span: tuple[float, float]
) -> slice | np.ndarray:
    """The part of an axis to keep if it is good enough, or else the axis to try next."""
    if len(axis) == 1:
        return slice(None)
    profile = np.maximum(log_sum_exp(values, axis=1), -1e300)
    peak = int(profile.argmax())
    bend = np.zeros(len(axis))
    bend[1:-1] = 2 * profile[1:-1] - profile[:-2] - profile[2:]
    # A narrow mode may rise between two nodes by up to about an eighth of the bend there.
    summit = np.zeros(len(axis), dtype=bool)
    summit[1:-1] = (profile[1:-1] >= profile[:-2]) & (profile[1:-1] >= profile[2:])
    kept = np.flatnonzero(profile + np.where(summit, bend / 4, 0) >= profile[peak] - DEPTH)
    first, last = kept[0], kept[-1]
    step = axis[1] - axis[0]
    low, high = axis[max(first - 1, 0)], axis[min(last + 1, len(axis) - 1)]
    if first == 0 or last == len(axis) - 1:
        floor, ceiling = span[0] - _FARTHEST, span[1] + _FARTHEST
        if (first == 0 and low <= floor) or (last == len(axis) - 1 and high >= ceiling):
            raise Unbounded(number, upper=not (first == 0 and low <= floor))
        # Where the peak is at the end, the search must speed up; where only a tail is cut, half as much again will do.
        reach = (axis[-1] - axis[0]) * (2 if peak in (0, len(axis) - 1) else 0.5)
        low, high = max(low - reach * (first == 0), floor), min(high + reach * (last == len(axis) - 1), ceiling)
        return np.linspace(low, high, min(math.ceil((high - low) / step) + 2, most))
    shares = np.exp(profile - profile[peak])
    agree = abs(shares[::2].sum() - shares[1::2].sum()) < _AGREEMENT * shares.sum()
    if (agree and bend[peak] < 1) or (last - first > most // 2):
        return slice(first - 1, last + 2)
    finer = step * min(0.5, max(0.55 / math.sqrt(max(bend[peak], 1e-9)), 1 / 32))
    return np.linspace(low, high, min(math.ceil((high - low) / finer) + 1, most))
