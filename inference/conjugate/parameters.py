"""Draws of a generative model, under the names of its PyMC variables, and what they say of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.families import LOG_2PI
from ...models.generative import GenerativeSetup
from ...models.normal_wishart import NormalWishart, lower_inverse
from ...models.simplex import dirichlet_log_density, draw_dirichlet
from ...tables.scatter import diagonals
from ..mahalanobis import Distances, distances_from
from ..posterior import Draws, chains_for
from ..sampling.threads import one_thread
from .components import Components
from .joint import Joint


@dataclass(frozen=True, eq=False)
class Conjugate:
    """The prior or the posterior: a Normal-Wishart, and Dirichlets of the shares and of each label's levels."""

    setup: GenerativeSetup
    belief: NormalWishart
    dirichlets: dict[str, np.ndarray]

    @classmethod
    def prior(cls, setup: GenerativeSetup) -> "Conjugate":
        tables = {f"p_{at}": np.full(each.shape, setup.level_rows) for at, each in enumerate(setup.tally.levels)}
        shares = {"share": setup.shares.concentration} if setup.features.outcome else {}
        return cls(setup, setup.prior.belief, shares | tables)

    def flat(self) -> "Conjugate":
        return Conjugate(self.setup, self.belief.flat(), {name: 0 * each for name, each in self.dirichlets.items()})

    def after(self) -> "Conjugate":
        tally = self.setup.tally
        counts = {"share": tally.scatter.counts} | {f"p_{at}": each for at, each in enumerate(tally.levels)}
        dirichlets = {name: each + counts[name] for name, each in self.dirichlets.items()}
        return Conjugate(self.setup, self.belief.after(tally.scatter), dirichlets)

    def widened(self, times: float) -> "Conjugate":
        """As from fewer rows, which puts draws in this one's tails."""
        belief, dirichlets = self.belief, {name: 1 + each / times for name, each in self.dirichlets.items()}
        dof = np.maximum(belief.dof / times, np.minimum(belief.dof, belief.size + 4))
        scatter = (
            belief.scatter if belief.knows_covariance else belief.scatter * (dof / belief.dof)[:, None, None, None]
        )
        return Conjugate(self.setup, NormalWishart(belief.means, belief.mean_rows / times, scatter, dof), dirichlets)

    def joint(self, offset: float | None) -> Joint:
        """The predictive; with an `offset`, that at a point."""
        tables = [each for name, each in self.dirichlets.items() if name != "share"]
        return Joint(
            Components(self.belief, offset), self.dirichlets.get("share", self.setup.tally.scatter.counts), tables
        )

    @one_thread()
    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        values = {name: draw_dirichlet(each, count, rng) for name, each in self.dirichlets.items()}
        if self.setup.features.numbers:
            values |= gaussian_values(self.setup, *self.belief.rescaled(self.setup.prior.units).draw(count, rng))
        return named(self.setup, values)

    def log_density(self, draws: Draws) -> np.ndarray:
        """Of the PyMC model's free variables."""
        total = np.zeros(len(draws))
        for name, concentration in self.dirichlets.items():
            total += dirichlet_log_density(draws.values[name], concentration)
        if not self.setup.features.numbers:
            return total
        standard = self.belief.rescaled(self.setup.prior.units)
        means = _shaped(draws, "z_mean", standard.means)
        known = standard.whitening.mT @ standard.whitening
        return total + standard.log_density(means, _shaped(draws, "z_precision", known))


def gaussian_values(
    setup: GenerativeSetup, means: np.ndarray, precisions: np.ndarray, covariances: np.ndarray
) -> dict[str, np.ndarray]:
    """The variables of Gaussians that are given in the PyMC model's standard units. `covariances` is overwritten."""
    origin, units, sds = setup.features.origin, setup.prior.units, np.sqrt(diagonals(covariances))
    mean = origin + means * units
    # Going back from the rounded mean keeps the two in step, also where the origin dwarfs the spread.
    values = {"mean": mean, "sd": sds * units, "z_mean": (mean - origin) / units, "z_precision": precisions}
    if covariances.shape[-1] > 1:
        covariances /= sds[:, :, None, :, None]
        covariances /= sds[:, :, None, None, :]
        np.einsum("...ii->...i", covariances)[...] = 1  # Exactly, or ArviZ tries to draw a density of the rounding.
        values["corr"] = covariances
    return values


def named(setup: GenerativeSetup, values: dict[str, np.ndarray]) -> Draws:
    """Those of some values that are variables of the PyMC model, in their shapes there."""
    dims, coords, count = setup.dims, setup.coords, len(next(iter(values.values())))
    order = sorted(dims.keys() & values.keys(), key=lambda name: (name.startswith("z_"), list(dims).index(name)))
    shaped = {name: values[name].reshape(count, *(len(coords[dim]) for dim in dims[name])) for name in order}
    return Draws(shaped, dims, coords, chains_for(count))


def _shaped(draws: Draws, name: str, known: np.ndarray) -> np.ndarray:
    """A variable in the shape of `known`, which stands in for it where it is not a variable."""
    shape = (len(draws), *known.shape)
    return draws.values[name].reshape(shape) if name in draws.values else np.broadcast_to(known, shape)


@dataclass(frozen=True, eq=False)
class Parameters:
    """Any draws, however they were made, in the layout of a `NormalWishart` with the draws first."""

    setup: GenerativeSetup
    draws: Draws

    @cached_property
    def means(self) -> np.ndarray:
        """Less the origin."""
        means = self.setup.prior.belief.means
        return _shaped(self.draws, "mean", means) - (self.setup.features.origin if "mean" in self.draws.values else 0)

    @cached_property
    def roots(self) -> np.ndarray:
        """The Cholesky factors of the covariances."""
        belief, values = self.setup.prior.belief, self.draws.values
        if "sd" not in values:
            return _shaped(self.draws, "sd", belief.root)
        sds = _shaped(self.draws, "sd", belief.scatter[..., :1])
        if "corr" not in values:
            return sds
        # A draw from a weak prior can be singular to rounding.
        return sds * np.linalg.cholesky(
            _shaped(self.draws, "corr", belief.scatter) + 2e-16 * belief.size * np.eye(belief.size)
        )

    @cached_property
    def shares(self) -> np.ndarray:
        return _shaped(self.draws, "share", np.ones(self.setup.features.class_count))

    @cached_property
    def tables(self) -> list[np.ndarray]:
        return [self.draws.values[f"p_{at}"] for at in range(len(self.setup.features.labels))]

    def joints(self) -> Iterator[Joint]:
        """p(features, class) at each draw."""
        classes, groups = self.means.shape[1], self.roots.shape[1]
        for at, (means, root) in enumerate(zip(self.means, self.roots, strict=True)):
            known = NormalWishart(means, np.full(classes, np.inf), root @ root.mT, np.full(groups, np.inf))
            yield Joint(Components(known), self.shares[at], [table[at] for table in self.tables])

    def log_joints(self, x: np.ndarray, is_relative: bool = False) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """ln p(features, class) of complete rows, in tiles of draws x classes x rows, each after its draws and rows.

        With `is_relative` they are good only for p(class | features).
        """
        numbers, labels = np.split(x, [self.means.shape[2]])
        for part, rows, _, found in (self._relative if is_relative else self._absolute).tiles(numbers):
            for table, codes in zip(self._log_tables, labels[:, rows].astype(int), strict=True):
                found += table[part].take(codes, axis=2)
            yield part, rows, found

    @cached_property
    def _absolute(self) -> Distances:
        return self._gaussians(is_relative=False)

    @cached_property
    def _relative(self) -> Distances:
        return self._gaussians(is_relative=True)

    @cached_property
    @np.errstate(divide="ignore")
    def _log_tables(self) -> list[np.ndarray]:
        return [np.log(table) for table in self.tables]

    def _gaussians(self, is_relative: bool) -> Distances:
        heights = np.log(self.shares) - np.log(diagonals(self.roots)).sum(axis=-1) - self.means.shape[2] / 2 * LOG_2PI
        return distances_from(self.means, lower_inverse(self.roots), -0.5, heights, is_relative=is_relative)
