"""Quadrature over the variances, where there are only one or two: a varying intercept and the noise, above all."""

import math
from functools import cached_property

import numpy as np

from ...models.scales import Scale
from ...tables.errors import PosterityError
from ..distributions import log_sum_exp
from ..quadrature import Grid, Unbounded, fit_grid, gauss_rule
from .marginal import Marginal, perfect_fit
from .nodes import Nodes

# The nodes of a Gauss rule, by the posterior sd of the log of the scale.
_RULE_SIZES = ((0.02, 4), (0.08, 6), (0.2, 10), (0.5, 16), (math.inf, 22))
_AGREEMENT = 1e-3  # Between alternate nodes' sums. The error of all together is about its square.
_MOST_NODES = 400_000
_KEPT_DEPTH = 22.0
_DRAWN_DEPTH = 17.0  # No draw falls where the log density is further than this below its peak.


def fits_grid(marginal: Marginal) -> bool:
    return not marginal.partials and len(marginal.scales) <= 2


class ScaleGrid:
    """The first axis is a group sd. If nothing else is learnt, the second has one node."""

    def __init__(self, marginal: Marginal) -> None:
        self.marginal, self.scales = marginal, marginal.scales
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
            if self.scales[axis].value(self.grid.quantiles(axis, [0.9])) * size > 1e9 * marginal.setup.spread:
                raise self._improper(Unbounded(axis, upper=True))

    @cached_property
    def fine(self) -> Grid:
        """Fine enough that a uniform point in a cell is a draw."""
        core = self._core(_DRAWN_DEPTH)
        factor = int(np.clip(math.sqrt(_MOST_NODES / core.log_density.size), 1, 4))
        return core.refined(self._log_density, (factor, factor) if len(self.scales) > 1 else (16, 1))

    def _core(self, depth: float) -> Grid:
        """The part of the grid that has the nodes within `depth` of the peak."""
        is_high = self.grid.log_density > self.grid.log_density.max() - depth
        found = (np.flatnonzero(is_high.any(axis=1 - axis)) for axis in (0, 1))
        kept = tuple(slice(max(each[0] - 1, 0), each[-1] + 2) for each in found)
        return Grid(tuple(a[part] for a, part in zip(self.grid.axes, kept, strict=True)), self.grid.log_density[kept])

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack(self.fine.sample(count, rng)[1][: len(self.scales)])

    @cached_property
    def nodes(self) -> Nodes:
        """A Gauss rule for the first axis, and at each of its nodes one for the second: dozens, not thousands."""
        firsts, shares = self._rule(0, self.grid.marginal(0))
        points, weights = [], []
        for first, share, heights in zip(firsts, shares, self._log_density(firsts, self.grid.axes[1]), strict=True):
            seconds, parts = self._rule(1, heights - log_sum_exp(heights))
            points.append(np.column_stack([np.full(len(seconds), first), seconds]))
            weights.append(share * parts)
        every = np.concatenate(weights)
        kept = every > 1e-16
        values = self.marginal.named(np.vstack(points)[kept, : len(self.scales)])
        return Nodes(self.marginal, values, np.log(every[kept] / every[kept].sum())[:, None], 0.3)

    def _rule(self, axis: int, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In ln(variance + floor), in which predictions are smooth all the way down to a group variance of zero."""
        if axis == len(self.scales):
            return np.zeros(1), np.ones(1)
        scale, floor, weights = self.scales[axis], 0.0, np.exp(log_weights)
        if axis < len(sizes := np.concatenate(self.marginal.sizes)):
            largest = max(each.sizes.max() for each in self.marginal.setup.effects.groupings)
            floor = (self.marginal.rough_sigma / sizes[axis]) ** 2 / largest
        variances = 1 / scale.precision(self.grid.axes[axis])
        floor = min(floor, weights @ variances)
        logs = np.log(variances + floor)
        spread = math.sqrt(weights @ (logs - weights @ logs) ** 2) / 2
        size = next(size for widest, size in _RULE_SIZES if spread < widest)
        if np.count_nonzero(weights > 1e-14) <= size:
            return self.grid.axes[axis][weights > 1e-14], weights[weights > 1e-14]
        nodes, shares = gauss_rule(logs, weights, size)
        variances = np.clip(np.exp(nodes) - floor, variances.min(), variances.max())
        with np.errstate(divide="ignore", invalid="ignore"):
            places = scale.axis(1 / variances if scale.is_precision else np.sqrt(variances))
        return np.clip(np.nan_to_num(places), *self.grid.axes[axis][[0, -1]]), shares

    def _log_density(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        points = np.column_stack([np.repeat(first, len(second)), np.tile(second, len(first))])[:, : len(self.scales)]
        with np.errstate(all="ignore"):
            parts = [self.marginal.log_density(points[at : at + 4096]) for at in range(0, len(points), 4096)]
        return np.concatenate(parts).reshape(len(first), len(second))

    def _spans(self) -> list[tuple[float, float]]:
        marginal, sigma = self.marginal, self.marginal.rough_sigma
        spread, least = max(marginal.setup.spread, sigma), 0.1 * sigma / math.sqrt(marginal.summary.count)
        sds = [*((least / size, 20 * spread / size) for size in np.concatenate(marginal.sizes)), (1e-3, 1e3)]
        spans = [
            scale.span(sigma / 5, 5 * sigma) if scale is marginal.setup.noise else scale.span(*ends)
            for scale, ends in zip(self.scales, sds, strict=False)
        ]
        return [*spans, (0.0, 0.0)][:2]

    def _improper(self, error: Unbounded) -> PosterityError:
        scale: Scale = self.scales[min(error.axis, len(self.scales) - 1)]
        if scale is self.marginal.setup.noise and error.upper == scale.is_precision:
            return perfect_fit()
        name = dict(enumerate(self.marginal.setup.effects.labels)).get(error.axis, scale.name)
        return PosterityError(
            f"With so few groups or rows and these flat or very heavy-tailed priors, the posterior of {name} is "
            "improper. Give it a prior such as HalfNormal."
        )
