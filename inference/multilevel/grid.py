"""Quadrature over the variances, where there are only one or two: a varying intercept and the noise, above all."""

import math
from functools import cached_property

import numpy as np
from scipy.special import softmax

from ...models.scales import Scale
from ...tables.errors import PosterityError
from ..quadrature import DEPTH, Grid, Unbounded, fit_grid, gauss_rule
from .first_look import perfect_fit
from .interpolation import for_grids
from .marginal import Marginal
from .nodes import Nodes

# The nodes of a Gauss rule, by the posterior sd of the log of the scale.
_RULE_SIZES = ((0.02, 4), (0.08, 6), (0.2, 10), (0.5, 16), (math.inf, 22))
_AGREEMENT = 1e-3  # Between alternate nodes' sums. The error of all together is about its square.
_MOST_NODES = 400_000
_MOST_WORK = 2e9  # For reweighting the whole grid.
_KNEE_DEPTH = 1.5
_KEPT_DEPTH = 22.0
_DRAWN_DEPTH = 17.0  # No draw falls where the log density is further than this below its peak.


def fits_grid(marginal: Marginal) -> bool:
    return not marginal.partials and len(marginal.scales) <= 2


class ScaleGrid:
    """The first axis is a group sd. If nothing else is learnt, the second has one node.

    Below its `knee` an sd no longer matters, and the density of its log falls only slowly. The grid's own coordinate u
    stands for the log sd u - exp(knee - u), which covers that tail in a few steps.
    """

    def __init__(self, marginal: Marginal) -> None:
        self.marginal, self.scales, self._at_points = marginal, marginal.scales, for_grids(marginal)
        self._knees = self._find_knees()
        try:
            self.grid = fit_grid(self._log_density, self._spans(), (0.7, 0.35))
        except Unbounded as error:
            raise self._improper(error) from None
        # Where most groups have one row, the mass lies on a thin ridge with long tails, which can need more nodes.
        for _ in range(5):
            weights, (first, second) = np.exp(self.grid.log_weights), (-1) ** np.indices(self.grid.log_density.shape)
            slanting, *along = (abs((signs * weights).sum()) > _AGREEMENT for signs in (first * second, first, second))
            factors = [
                1 + (len(a) > 1 and bool(each or slanting)) for a, each in zip(self.grid.axes, along, strict=True)
            ]
            if max(factors) == 1 or weights.size > _MOST_NODES:
                break
            self.grid = self._core(_KEPT_DEPTH).refined(self._log_density, factors)
        for axis, size in enumerate(np.concatenate(marginal.sizes)):
            # Rounding ends a density that would have stayed level for ever.
            if (
                self.scales[axis].value(self.placed(axis, self.grid.quantiles(axis, [0.9]))) * size
                > 1e9 * marginal.setup.spread
            ):
                raise self._improper(Unbounded(axis, upper=True))

    def placed(self, axis: int, coordinates: np.ndarray) -> np.ndarray:
        """From the grid's coordinates to the scale's own axis."""
        return coordinates - np.exp(self._knees[axis] - coordinates)

    @cached_property
    def axes(self) -> list[np.ndarray]:
        """The nodes, on the scales' own axes."""
        return [self.placed(*each) for each in enumerate(self.grid.axes)]

    def quantiles(self, levels: list[float]) -> list[np.ndarray]:
        """Likewise."""
        return [self.placed(axis, self._fine.quantiles(axis, levels)) for axis in (0, 1)]

    @cached_property
    def _fine(self) -> Grid:
        """Fine enough that a uniform point in a cell is a draw."""
        core = self._core(_DRAWN_DEPTH)
        factor = int(np.clip(math.sqrt(_MOST_NODES / core.log_density.size), 1, 4))
        if len(self.scales) == 1:
            return core.refined(self._log_density, (16, 1))
        return core.refined(self._between_nodes, (factor, factor)) if factor > 1 else core

    def _between_nodes(self, *axes: np.ndarray) -> np.ndarray:
        """A grid that integrates a density holds all its frequencies, and still more surely those of its square root,
        which Whittaker's sinc series therefore rebuilds."""
        grid = self.grid
        first, second = (
            np.sinc((new[:, None] - old) / step) for new, old, step in zip(axes, grid.axes, grid.steps, strict=True)
        )
        return np.log((first @ np.exp(grid.log_weights / 2) @ second.T) ** 2)

    def _core(self, depth: float) -> Grid:
        """The part of the grid that has the nodes within `depth` of the peak."""
        is_high = self.grid.log_density > self.grid.log_density.max() - depth
        found = (np.flatnonzero(is_high.any(axis=1 - axis)) for axis in (0, 1))
        kept = tuple(slice(max(each[0] - 1, 0), each[-1] + 2) for each in found)
        return Grid(tuple(a[part] for a, part in zip(self.grid.axes, kept, strict=True)), self.grid.log_density[kept])

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        coordinates = self._fine.sample(count, rng)[1][: len(self.scales)]
        return np.column_stack([self.placed(*each) for each in enumerate(coordinates)])

    @cached_property
    def nodes(self) -> Nodes:
        """A Gauss rule for the first axis, and at each of its nodes one for the second: dozens, not thousands."""
        firsts, shares = (each[0] for each in self._rules(0, self.grid.marginal(0)[None]))
        firsts, shares = firsts[shares > 1e-16], shares[shares > 1e-16]
        seconds, parts = self._rules(1, self._heights(firsts, self.axes[1]) + self._log_slope(1, self.grid.axes[1]))
        weights = shares[:, None] * parts
        kept = weights > 1e-16
        points = np.column_stack([firsts[kept.nonzero()[0]], seconds[kept]])
        log_weights = np.log(weights[kept] / weights[kept].sum())[:, None]
        return Nodes(self.marginal, self.marginal.named(points[:, : len(self.scales)]), log_weights, 0.3, self._whole())

    def _whole(self) -> Nodes | None:
        grid, kept = self.grid, self.grid.log_weights > -DEPTH
        if np.count_nonzero(kept) * max(self.marginal.work, 1e4) > _MOST_WORK:
            return None
        edge = grid.edge | (grid.log_weights < 5 - DEPTH)
        values = self.marginal.named(self._points(*self.axes)[kept.ravel()])
        return Nodes(self.marginal, values, grid.log_weights[kept][:, None], 1e-5, edge=edge[kept])

    def _rules(self, axis: int, log_densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes and weights of a rule for each of some densities along an axis.

        It is in ln(variance + floor), in which predictions are smooth all the way down to a group variance of zero.
        """
        weights, along = softmax(log_densities, axis=1), self.axes[axis]
        if axis == len(self.scales):
            return np.zeros(weights.shape), weights
        scale, floor = self.scales[axis], 0.0
        variances = 1 / scale.precision(along)
        if axis < len(self.marginal.unfelt):
            floor = min(self.marginal.unfelt[axis], math.sqrt((weights @ variances).min())) ** 2
        logs = np.log(variances + floor)
        spread = math.sqrt(np.vecdot(weights, (logs - (weights @ logs)[:, None]) ** 2).max()) / 2
        size = next(size for widest, size in _RULE_SIZES if spread < widest)
        if np.count_nonzero(weights > 1e-14, axis=1).max() <= size:
            return np.broadcast_to(along, weights.shape), weights * (weights > 1e-14)
        nodes, shares = gauss_rule(logs, np.maximum(weights, 1e-40), size)
        variances = np.clip(np.exp(nodes) - floor, variances.min(), variances.max())
        with np.errstate(divide="ignore", invalid="ignore"):
            places = scale.axis(1 / variances if scale.is_precision else np.sqrt(variances))
        return np.clip(np.nan_to_num(places), along[0], along[-1]), shares

    def _points(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.column_stack([np.repeat(first, len(second)), np.tile(second, len(first))])[:, : len(self.scales)]

    def _log_density(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        heights = self._heights(self.placed(0, first), self.placed(1, second))
        return heights + self._log_slope(0, first)[:, None] + self._log_slope(1, second)

    def _log_slope(self, axis: int, coordinates: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, self._knees[axis] - coordinates)

    def _heights(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        points = self._points(first, second)
        with np.errstate(all="ignore"):
            parts = [self._at_points(points[at : at + 4096]) for at in range(0, len(points), 4096)]
        return np.concatenate(parts).reshape(len(first), len(second))

    def _find_knees(self) -> list[float]:
        """Only a default prior is sure to be level near zero, and sigma only gets there if every row can be fitted."""
        marginal, knees = self.marginal, [-math.inf, -math.inf]
        for axis, unfelt in enumerate(marginal.unfelt):
            if self.scales[axis].is_default:
                knees[axis] = math.log(unfelt) - _KNEE_DEPTH
        if self.scales[-1] is marginal.setup.noise and marginal.setup.noise.is_default and marginal.is_saturated:
            knees[-1] = math.log(marginal.rough_sigma) - _KNEE_DEPTH
        return knees

    def _spans(self) -> list[tuple[float, float]]:
        marginal, sigma = self.marginal, self.marginal.rough_sigma
        spread, least = max(marginal.setup.spread, sigma), 0.1 * sigma / math.sqrt(marginal.summary.count)
        sds = [*((least / size, 20 * spread / size) for size in np.concatenate(marginal.sizes)), (1e-3, 1e3)]
        spans = [
            scale.span(sigma / 5, 5 * sigma) if scale is marginal.setup.noise else scale.span(*ends)
            for scale, ends in zip(self.scales, sds, strict=False)
        ]
        ends = zip([*spans, (0.0, 0.0)], self._knees, strict=False)
        return [(knee - math.log(DEPTH) - 0.2 if knee > -math.inf else low, high) for (low, high), knee in ends]

    def _improper(self, error: Unbounded) -> PosterityError:
        scale: Scale = self.scales[min(error.axis, len(self.scales) - 1)]
        if scale is self.marginal.setup.noise and error.upper == scale.is_precision:
            return perfect_fit()
        name = dict(enumerate(self.marginal.setup.effects.labels)).get(error.axis, scale.name)
        return PosterityError(
            f"With so few groups or rows and these flat or very heavy-tailed priors, the posterior of {name} is "
            "improper. Give it a prior such as HalfNormal."
        )
