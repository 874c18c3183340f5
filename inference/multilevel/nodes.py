"""The posterior of the weights as a mixture of Gaussians, one for each of some values of the variances."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.covariances import Values
from ...models.groups import is_known, is_new
from ..distributions import ScaleMixture
from ..linear.nodes import stacked
from .conditional import Conditional
from .marginal import Marginal, Variances
from .summary import Layout


@dataclass(frozen=True, eq=False)
class Nodes:
    """A quadrature rule, some draws, or one point.

    Reweighting them is trusted until the variance of the new weights, relative to their mean, passes `tolerance`.
    A rule keeps the `whole` grid that it was made from, which is trusted until that much weight moves to its `edge`.
    """

    marginal: Marginal
    values: Values
    log_weights: np.ndarray  # A column.
    tolerance: float = math.inf
    whole: "Nodes | None" = None
    edge: np.ndarray | None = None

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
        return max(len(self), (self.marginal.size + 1) * next(self.marginal.batches(len(self))).stop // 8)

    @property
    def parts(self) -> Iterable[Conditional]:
        """Batches of the nodes. Those of a whole grid are too many to keep."""
        return self._kept_parts if self.edge is None else self._new_parts()

    @cached_property
    def _kept_parts(self) -> list[Conditional]:
        return list(self._new_parts())

    def _new_parts(self) -> Iterable[Conditional]:
        return (Conditional(self.marginal, self.variances[part]) for part in self.marginal.batches(len(self)))

    def without(self, surprises: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From nodes x cases of -ln p(case | the rest, node): the scores, the new weights, and the doubt in those."""
        terms = self.log_weights + surprises
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        totals = shares.sum(axis=0)
        shares /= totals
        doubts = (1 / self.weights[:, 0]) @ shares**2 - 1 if self.edge is None else self.edge @ shares
        return -top - np.log(totals), shares, np.nan_to_num(doubts, nan=np.inf)

    @cached_property
    def _dense_means(self) -> np.ndarray:
        """At each node, as `Marginal.bordered` gives them."""
        return self.marginal.bordered(self.variances, np.vstack([part.standard() for part in self.parts]))

    @cached_property
    def theta(self) -> np.ndarray:
        """The posterior mean of the population's weights."""
        return self.marginal.theta(self.weights[:, 0] @ self._dense_means)

    @cached_property
    def effects(self) -> dict[int, np.ndarray]:
        """The posterior means of each grouping's effects, groups x width."""
        marginal, dense = self.marginal, self.weights[:, 0] @ self._dense_means
        found = {k: dense[segment].reshape(marginal.counts[k], -1) for k, segment in marginal.segments.items()}
        count, width = marginal.setup.effects.shape(marginal.main)
        roots, total = self.weights[:, :, None] * self.variances.roots[marginal.main], np.zeros((width, count))
        for part in marginal.batches(len(self), count * width):
            given, means = Conditional(marginal, self.variances[part]), self._dense_means[part]
            offsets = given.offsets(means, np.zeros((width, len(means), count)))
            total += np.tensordot(roots[part], offsets, ([2, 0], [0, 1]))
        return found | {marginal.main: total.T}

    def mean(self, layout: Layout) -> np.ndarray:
        """Of y(x) less the level."""
        total = layout.basis @ self.theta
        for k, effects in self.effects.items():
            known = is_known(layout.codes[k], len(effects))
            total += np.einsum("na,na->n", effects[layout.codes[k] * known], layout.varying[k]) * known
        return total

    def curve(self, layout: Layout, any_group: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """As `Conditional.curve`, at every node."""
        return stacked([part.curve(layout, any_group) for part in self.parts])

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
        tails = np.full(len(layout), setup.noise.gaussian_tail if noise else 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            for k, grouping, covariance in setup.effects:
                own = layout.varying[k] * [scale.gaussian_tail for scale in covariance.scales]
                reach = np.linalg.norm(np.where(layout.varying[k], own, 0.0), axis=1)
                tails = np.fmax(tails, np.where(is_new(layout.codes[k], len(grouping.levels), noise), reach, 0.0))
            return 1 / tails
