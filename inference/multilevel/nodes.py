"""The posterior of the weights as a mixture of Gaussians, one for each of some values of the variances."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.covariances import Values
from ...models.groups import NO_GROUP
from ...models.priors import Prior
from ...models.scales import Scale
from ..distributions import ScaleMixture
from .conditional import Conditional
from .marginal import Marginal, Variances
from .summary import Layout


@dataclass(frozen=True, eq=False)
class Nodes:
    """A quadrature rule, some draws, or one point.

    Reweighting them is trusted until the variance of the new weights, relative to their mean, passes `tolerance`.
    """

    marginal: Marginal
    values: Values
    log_weights: np.ndarray  # A column.
    tolerance: float = math.inf

    @classmethod
    def of_draws(cls, marginal: Marginal, values: Values) -> "Nodes":
        """Evenly spaced draws. More rows leave the variances less uncertain, so they need fewer."""
        size, held = marginal.size + 1, len(next(iter(values.values())))
        affordable = min(5e7 / (marginal.summary.count * size * (1 + size / 50)), 2**24 / size**2)
        count = min(int(np.clip(affordable, 16, 800)), held)
        picks = (np.arange(count) * held + held // 2) // count
        thinned = {name: each[picks] for name, each in values.items() if each.ndim == 1}
        return cls(marginal, thinned, np.full((count, 1), -math.log(count)), 2.0)

    def __len__(self) -> int:
        return len(self.log_weights)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)

    @cached_property
    def variances(self) -> Variances:
        return self.marginal.variances(self.values)

    @property
    def noise(self) -> np.ndarray:
        """sigma², as a column."""
        return self.variances.sigma[:, None] ** 2

    @property
    def row_width(self) -> int:
        """About how many values `curve` holds at once for each row."""
        return max(len(self), (self.marginal.size + 1) * len(self._parts[0].variances) // 8)

    @cached_property
    def _parts(self) -> list[Conditional]:
        return [Conditional(self.marginal, self.variances[part]) for part in self.marginal.batches(len(self))]

    def curve(self, layout: Layout, any_group: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """As `Conditional.curve`, at every node."""
        means, variances = zip(*(part.curve(layout, any_group) for part in self._parts), strict=True)
        return (means[0], variances[0]) if len(means) == 1 else (np.vstack(means), np.vstack(variances))

    def linear(self, layout: Layout) -> ScaleMixture:
        """The distribution of any linear functions of the weights."""
        means, variances = self.curve(layout)
        return ScaleMixture(self.weights, means, np.sqrt(variances))

    def predictive(self, layout: Layout, noise: bool) -> ScaleMixture:
        """Of t, or of the curve itself."""
        means, variances = self.curve(layout, any_group=noise)
        scale, level = np.sqrt(variances + self.noise * noise), self.marginal.setup.weights.level
        return ScaleMixture(self.weights, level + means, scale, rate_limit=self._rate_limit(layout, noise))

    def _rate_limit(self, layout: Layout, noise: bool) -> np.ndarray | float:
        """E exp(r t) exists only while the priors of the sds that widen t fall off faster than it grows."""
        if len(self) == 1:
            return math.inf
        setup = self.marginal.setup
        tails = np.full(len(layout), _tail(setup.noise) if noise else 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            for k, grouping, covariance in setup.effects:
                is_new = (layout.codes[k] >= len(grouping.levels)) | (noise & (layout.codes[k] == NO_GROUP))
                parts = np.where(layout.varying[k], layout.varying[k] * [*map(_tail, covariance.scales)], 0.0)
                reach = np.linalg.norm(parts, axis=1)
                tails = np.fmax(tails, np.where(is_new, reach, 0.0))
            return 1 / tails


def _tail(scale: Scale) -> float:
    """A prior whose own scale is learnt is a mixture of ever wider ones."""
    return math.inf if isinstance(scale.prior, Prior) and scale.prior.is_hierarchical else scale.gaussian_tail
