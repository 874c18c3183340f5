"""The density of a multilevel model's variance parameters, once all its Gaussian weights are integrated out.

The main grouping goes block by block. The *dense* weights, those of the other groupings and the population's, go by
one Cholesky factor. All are written as a root times standard normals, so a variance of zero is no special case.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...models.covariances import Values
from ...models.families import LOG_2PI
from ...models.multilevel import MultilevelSetup
from . import small
from .axes import Axes
from .blocks import Blocks
from .first_look import directions, is_explained, perfect_fit, rough_fit
from .summary import GroupSummary, group_counts

_BATCH_VALUES = 2**17
_LEVEL = 1e-4


@dataclass(frozen=True, eq=False)
class Variances:
    """Some values of everything that is not integrated out, along the first axis.

    The weights that the rows see are `centre + shift + sds * xi`, with xi ~ Normal(`means`, 1), or flat where `flat`.
    A coefficient whose prior is not Gaussian is held at its value: it has a shift and no sd. `unseen` has the sds
    of the weights that no row sees.
    """

    sigma: np.ndarray
    roots: list[np.ndarray]
    sds: np.ndarray
    means: np.ndarray
    shift: np.ndarray
    unseen: np.ndarray
    flat: np.ndarray

    def __len__(self) -> int:
        return len(self.sigma)

    def __getitem__(self, part: slice | np.ndarray) -> "Variances":
        weights = (each[part] for each in (self.sds, self.means, self.shift, self.unseen))
        return Variances(self.sigma[part], [each[part] for each in self.roots], *weights, flat=self.flat)  # type: ignore[misc]


class Marginal(Axes):
    """The columns of `seen` and `unseen` are directions of theta; all are seen unless the weights outnumber the rows.

    `flat` replaces the prior of every population weight by a flat one.
    """

    def __init__(self, setup: MultilevelSetup, main: int, summary: GroupSummary, flat: bool = False) -> None:
        self.setup, self.main, self.summary, self.flat = setup, main, summary, flat
        self.counts = group_counts(setup)
        others = [scale for scale in (setup.weights.alpha, setup.noise) if scale and scale.is_learnt]
        super().__init__([*setup.effects.scales, *others], setup.effects.partials)
        turn, self._is_seen = directions(setup)
        self.seen, self.unseen = turn[:, self._is_seen], turn[:, ~self._is_seen]
        self.centre, self.rough_sigma = rough_fit(setup, summary, self.seen)
        self.blocks = Blocks(summary, self.seen, self.centre)
        self.others, self.size = len(summary.crossed), len(self.blocks.within) - 1
        if self.others and setup.noise.is_learnt and not self.is_saturated and is_explained(self.blocks):
            raise perfect_fit()
        ends = np.cumsum([0, *(math.prod(setup.effects.shape(k)) * (k != main) for k in range(len(self.counts)))])
        self.segments = {k: slice(ends[k], ends[k + 1]) for k in range(len(self.counts)) if k != main}

    def on(self, summary: GroupSummary) -> "Marginal":
        """The same model on other rows."""
        return Marginal(self.setup, self.main, summary, self.flat)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """ln p(t, point)."""
        total = self.log_likelihood(self.variances(self.named(points))) + self.log_prior(points)
        return np.where(np.isfinite(total), total, -np.inf)

    def variances(self, values: Values) -> Variances:
        weights, noise = self.setup.weights, self.setup.noise
        roots = [each.root(values) for each in self.setup.effects.covariances]
        count, (means, sds) = len(roots[0]), weights.gaussian(1.0)
        stated = values[noise.name] if noise.is_learnt else noise.value(np.zeros(count))
        flat = np.isinf(sds) | self.flat
        sds = np.tile(np.where(flat, 1.0, sds), (count, 1))
        if weights.alpha and not self.flat:
            alpha = values["alpha"] if weights.alpha.is_learnt else weights.alpha.value(np.zeros(count))
            sds[:, np.flatnonzero(weights.shared)] = alpha[:, None] ** -0.5
        sds, unseen, flat = sds[:, self._is_seen], sds[:, ~self._is_seen], flat[self._is_seen]
        standard, shift = np.where(flat, 0.0, means[self._is_seen] - self.centre) / sds, np.zeros(sds.shape)
        for at, (position, prior) in enumerate(weights.given, len(flat) - len(weights.given)):
            if not prior.is_gaussian_or_flat and not self.flat:
                shift[:, at] = values[f"w_{position}"] - self.centre[at]
                sds[:, at], standard[:, at], flat[at] = 0.0, 0.0, False
        sigma = np.maximum(stated**-0.5 if noise.is_precision else stated, self.least_sigma)
        return Variances(sigma, roots, sds, standard, shift, unseen, flat)

    @property
    def work(self) -> float:
        """Roughly the nanoseconds that one point's density takes. It only chooses between ways to the same answer."""
        size, between, entries = self.size, self.blocks.between, self.blocks.triangles.size
        sums = 10 * between.size if sparse.issparse(between) else entries * size**2 / 30
        return size**3 / 100 + 12 * size**2 + 5 * entries + sums

    def batches(self, count: int, each: int = 0) -> Iterator[slice]:
        """Runs of nodes whose arrays stay in the cache. `each` is the caller's own number of values for a node."""
        step = max(1, _BATCH_VALUES // max(self.blocks.triangles.size, (self.size + 1) ** 2 // 4, each))
        step = max(step, min(8, 2**22 // max(self.blocks.triangles.size, (self.size + 1) ** 2, each)))
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def relative_roots(self, variances: Variances) -> np.ndarray:
        """The main grouping's, over sigma."""
        return variances.roots[self.main] / variances.sigma[:, None, None]

    def products(self, variances: Variances) -> tuple[np.ndarray, np.ndarray]:
        return self.blocks.products(self.relative_roots(variances))

    def log_likelihood(self, variances: Variances, profiled: bool = False) -> np.ndarray:
        """ln p(t | variances). If `profiled`, the population's weights are at their best and not integrated out."""
        parts = (variances[part] for part in self.batches(len(variances)))
        return np.concatenate([self.integral(v, *self.products(v), self.summary.count, profiled) for v in parts])

    def integral(
        self,
        variances: Variances,
        products: np.ndarray,
        log_determinant: np.ndarray,
        count: int,
        profiled: bool = False,
    ) -> np.ndarray:
        """The same, from the products of any `count` rows."""
        pivots = np.einsum("bii->bi", self.factor(variances, products))
        volume = np.log(pivots[:, : self.others if profiled else -1]).sum(axis=1)
        constant = (count - (0 if profiled else variances.flat.sum())) * LOG_2PI
        return -0.5 * (constant + log_determinant + pivots[:, -1] ** 2) - count * np.log(variances.sigma) - volume

    def factor(self, variances: Variances, products: np.ndarray) -> np.ndarray:
        """The Cholesky factor of the dense weights' precision, bordered by t. It overwrites `products`."""
        population = slice(self.others, self.size)
        if variances.shift.any():
            products[:, :, -1] -= (products[:, :, population] @ variances.shift[:, :, None])[:, :, 0]
            products[:, -1] -= (variances.shift[:, None] @ products[:, population])[:, 0]
        self._mix(variances, products, transposed=True)
        self._mix(variances, products.mT, transposed=True)
        stretch = np.column_stack([self._stretch(variances), np.ones(len(variances))]) / variances.sigma[:, None]
        stretch = np.asarray(stretch, order="F" if small.is_many(*stretch.shape) else "C")
        products *= stretch[:, :, None]
        products *= stretch[:, None, :]
        np.einsum("bii->bi", products)[:, :-1] += np.append(np.ones(self.others), ~variances.flat)
        products[:, -1, population] += variances.means
        products[:, population, -1] += variances.means
        products[:, -1, -1] += (variances.means**2).sum(axis=1)
        return small.cholesky(products)

    def weights(self, variances: Variances, standard: np.ndarray, transposed: bool = False) -> np.ndarray:
        """From nodes x dense x columns of xi to the same of the dense weights, less their centre and shift."""
        scaled = standard * self._stretch(variances)[:, :, None]
        self._mix(variances, scaled, transposed)
        return scaled

    def bordered(self, variances: Variances, standard: np.ndarray) -> np.ndarray:
        """The dense weights less their centre, then -1: what turns a row of the summary into minus its residual."""
        weights = self.weights(variances, standard[:, :, None])[:, :, 0]
        weights[:, self.others :] += variances.shift
        return np.column_stack([weights, np.full(len(weights), -1.0)])

    def theta(self, bordered: np.ndarray) -> np.ndarray:
        """The part of it that the rows see."""
        return (self.centre + bordered[..., self.others : -1]) @ self.seen.T

    def _stretch(self, variances: Variances) -> np.ndarray:
        """The part of the dense weights' root that is diagonal."""
        stretch = np.column_stack([np.ones((len(variances), self.others)), variances.sds])
        for k, segment in self.segments.items():
            if variances.roots[k].shape[1] == 1:
                stretch[:, segment] = variances.roots[k][:, 0]
        return stretch

    def _mix(self, variances: Variances, matrices: np.ndarray, transposed: bool) -> None:
        """Multiply in place by the rest of it."""
        for k, segment in self.segments.items():
            if (width := variances.roots[k].shape[1]) > 1:
                root, rows = variances.roots[k].mT if transposed else variances.roots[k], matrices[:, segment]
                rows[...] = (root[:, None] @ rows.reshape(len(rows), -1, width, rows.shape[2])).reshape(rows.shape)

    @cached_property
    def sizes(self) -> list[np.ndarray]:
        """For each grouping, the root mean square over the rows of each column of its basis."""
        links = self.summary.links
        squares = self.summary.crossed.diagonal() + np.bincount(links.indices, links.data**2, self.others)
        totals = {k: squares[segment].reshape(self.counts[k], -1).sum(axis=0) for k, segment in self.segments.items()}
        totals[self.main] = (self.summary.triangles**2).sum(axis=(0, 1))
        return [np.sqrt(np.where(totals[k] > 0, totals[k] / self.summary.count, 1.0)) for k in sorted(totals)]

    @cached_property
    def least_sigma(self) -> float:
        """Where every row can be fitted, the likelihood is level below this, and rounding would swamp it."""
        if not (self.setup.noise.is_learnt and self.is_saturated):
            return 0.0
        spare = self.summary.count - len(self.centre)
        pooled = math.sqrt(self.blocks.squares[-1] / spare) if spare > 0 else math.inf
        return _LEVEL * min(self.rough_sigma, pooled)

    @cached_property
    def unfelt(self) -> np.ndarray:
        """For each group sd, roughly the least that the largest group could tell from zero."""
        largest = max(each.sizes.max() for each in self.setup.effects.groupings)
        return self.rough_sigma / math.sqrt(largest) / np.concatenate(self.sizes)

    def start(self, share: float = 0.5) -> np.ndarray:
        """A point from which to climb, with each group effect a `share` of the size of t."""
        spread = max(math.sqrt((self.blocks.between[:, [-1]] ** 2).sum() / self.summary.count), self.rough_sigma)
        sds = [*(share * spread / np.concatenate(self.sizes)), 1.0, 1.0][: len(self.scales)]
        if self.setup.noise.is_learnt:
            sds[-1] = self.rough_sigma
        with np.errstate(all="ignore"):
            axes = [
                each.axis(np.array(sd**-2 if each.is_precision else sd))
                for each, sd in zip(self.scales, sds, strict=True)
            ]
        return np.append(np.nan_to_num(axes, posinf=0.0, neginf=0.0), np.zeros(len(self.partials)))

    @property
    def is_saturated(self) -> bool:
        """Whether there are weights and effects enough to fit every row."""
        return self.summary.count <= self.size + self.summary.rank
