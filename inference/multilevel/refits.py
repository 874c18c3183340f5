"""Integrating over the variances afresh, without rows whose removal moves them too far for reweighting."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...tables.errors import PosterityError
from ..distributions import log_sum_exp
from ..sampling.laplace import find_mode
from .grid import ScaleGrid, fits_grid
from .interpolation import for_chains
from .marginal import Marginal
from .nodes import Nodes
from .proposal import adapt
from .summary import GroupSummary


@dataclass(frozen=True, eq=False)
class Refitter:
    """It is not `allowed` where the variances are fixed, or only NUTS reaches them."""

    marginal: Marginal
    allowed: bool
    seed: int

    def worst(self, doubts: np.ndarray, tolerance: float) -> np.ndarray:
        """The positions to refit: as many of the doubtful ones as the size of the problem allows."""
        marginal = self.marginal
        each = marginal.summary.count * (marginal.size + 1) + 100 * marginal.blocks.triangles.size + marginal.size**3
        most = int(np.clip(2e7 / each, 2 * (marginal.size < 300), 40)) * self.allowed
        worst = np.argsort(-doubts)[:most]
        return worst[doubts[worst] > tolerance]

    def without(self, summary: GroupSummary) -> tuple[float, Nodes | None]:
        """ln p(the other rows | these), as a ratio of evidences, and the posterior given these."""
        try:
            evidence, nodes = self._integrated(self.marginal.on(summary))
        except PosterityError:  # These fit perfectly, or are too few: they leave the others no density.
            return -math.inf, None
        return self._whole - evidence, nodes

    @cached_property
    def _whole(self) -> float:
        return self._integrated(self.marginal)[0]

    def _integrated(self, marginal: Marginal) -> tuple[float, Nodes]:
        if fits_grid(marginal):
            grid = ScaleGrid(marginal)
            return grid.grid.log_integral, grid.nodes
        rng = np.random.default_rng(self.seed)
        found = adapt(for_chains(marginal), find_mode(marginal.log_density, marginal.start()), rng)
        total = float(log_sum_exp(found.log_ratios))
        picks = rng.choice(len(found.points), 200, p=np.exp(found.log_ratios - total))
        return total - math.log(len(found.points)), Nodes.of_draws(marginal, marginal.named(found.points[picks]))
