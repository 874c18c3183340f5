"""What every route to a `Multilevel` posterior shares: all of them know the weights exactly, given the variances."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ...models.covariances import Values
from ...models.families import normal_log_density
from ...models.groups import NO_GROUP
from ...models.multilevel import MultilevelSetup
from ...models.priors import Prior
from ...tables.errors import NotAvailable
from ...tables.rows import Rows
from ...tables.table import Table
from ..distributions import ScaleMixture
from ..linear.base import LinearPosterior
from ..linear.marginal import extended
from ..posterior import POINT_METHODS, Draws, LeftOut, Request, chains_for
from ..predictive import NumericPredictive
from .conditional import Conditional
from .drawing import Normals, main_offsets, sample_rows, with_dense
from .grouped import Grouped
from .left_groups import leave_group_out
from .left_out import leave_one_out, waic_terms
from .marginal import Marginal
from .maximum import maximum
from .nodes import Nodes
from .refits import Refitter
from .summary import GroupSummary, Layout, targets_of

_BLOCK_VALUES = 2**16
_HELD_EFFECTS = 50_000_000
_CERTIFIED_REACH = 2.0


def obstacle(setup: MultilevelSetup) -> str:
    """Why the variances have no density of their own in NumPy; empty if they have."""
    for position, prior in setup.weights.given:
        if not prior.is_gaussian_or_flat:
            return f"the prior on {setup.weights.names[position]!r}, {prior}, is not a plain Normal or Flat"
    named = [*zip(setup.effects.labels, setup.effects.scales, strict=False)]
    for name, scale in [*named, *((each.name, each) for each in (setup.noise, setup.weights.alpha) if each)]:
        if isinstance(scale.prior, Prior) and scale.prior.is_hierarchical:
            return f"the prior on {name} has priors of its own"
    return ""


class MultilevelPosterior(Grouped, LinearPosterior, ABC):
    setup: MultilevelSetup
    left_out_method: str

    def __init__(self, marginal: Marginal, request: Request) -> None:
        super().__init__(marginal.setup)
        self.marginal, self.request = marginal, request
        self.parameter_count += len(self.effects.labels)
        self.describe_groups()
        if request.method not in (*POINT_METHODS, "nuts") and not self._has_room(request.draws):
            self.notes += (
                f"The draws leave out the effects of {self.effects.groupings[marginal.main].label!r}, which are too "
                "many to hold. group_effects() and predictions have them. To have them drawn, ask for fewer draws.",
            )

    @property
    @abstractmethod
    def nodes(self) -> Nodes: ...

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Values:
        """Draws of every variable but the main groups' offsets."""

    @property
    def is_proper(self) -> bool:
        weights = self.setup.weights
        return weights.is_proper and self.effects.is_proper and all(p.is_proper for _, p in self.learnt_scales())

    def reported(self, values: Values) -> dict[str, np.ndarray]:
        """The estimates that follow the coefficients, for each of some values of the variances."""
        components = np.hstack(list(self.effects.components(values).values())).T
        alpha = {"alpha": values["alpha"]} if "alpha" in values else {}
        sigma = self.marginal.variances(values).sigma
        return {"sigma": sigma, **dict(zip(self.effects.labels, components, strict=True)), **alpha}

    def coefficients(self) -> ScaleMixture:
        """The population's."""
        weights = self.setup.weights
        mixture = self.nodes.linear(self._ungrouped(np.asarray(weights.to_raw)))
        return replace(mixture, loc=mixture.loc + weights.coefficients(np.zeros(len(weights.names))))

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        return self.completed(self.sample(count, rng), rng.standard_normal)

    def completed(self, values: Values, normals: Normals) -> Draws:
        """With the main groups' offsets, unless they are there or too many, and all that follows from the offsets."""
        found = {name: each.copy() for name, each in values.items()}  # The effects may overwrite their offsets.
        if (name := f"offset_{self.marginal.main}") not in found and self._has_room(len(found["w"])):
            found[name] = main_offsets(self.marginal, values, normals)
        return self.labelled(self.effects.completed(found))

    def labelled(self, values: Values) -> Draws:
        first = [name for name in ("w", "sigma", "sd", "cor", "alpha") if name in values]
        ordered = {name: values[name] for name in (*first, *sorted(values, key=lambda name: not name.startswith("u_")))}
        dims = {"w": ["coef"], "z": ["direction"], **self.effects.dims}
        return Draws(ordered, dims, self.setup.weights.coords | self.effects.coords, chains_for(len(values["w"])))

    def curves(self, table: Table, draws: Draws) -> np.ndarray:
        if f"u_{self.marginal.main}" not in draws.values:
            layout, rng = Layout.of(self.setup, table), self.request.rng("effects")
            return sample_rows(self.marginal, draws.values, layout, False, rng)
        return super().curves(table, draws) + self.effects.total(table, draws.values)

    def predict(self, table: Table, noise: bool, seed: int) -> NumericPredictive:
        design = self.setup.design
        table = self.effects.select(design, table)
        layout = Layout.lazily(self.setup, table)

        def joint_sample(count: int, rng: np.random.Generator) -> np.ndarray:
            return sample_rows(self.marginal, self.sample(count, rng), layout(slice(0, len(table))), noise, rng)

        return NumericPredictive(
            table.frame.index,
            self.effects.extrapolated(design, table),
            block=lambda rows: self.nodes.predictive(layout(rows), noise),
            width=self.nodes.row_width,
            response=design.response,
            seed=seed,
            joint_sample=joint_sample,
            centre=lambda rows: self.setup.weights.level + self.nodes.mean(layout(rows)),
        )

    def leave_one_out(self, rows: Rows, part: Table | None = None) -> LeftOut:
        self.setup.log_jacobian()
        return leave_one_out(self.nodes, self._refitter, rows, part, self.left_out_method)

    def leave_group_out(self, rows: Rows, group: str) -> LeftOut:
        self.setup.log_jacobian()
        return leave_group_out(
            self.nodes, self._refitter, rows.table, self.grouping_number(group), self.left_out_method
        )

    def waic(self, rows: Rows, draws: Callable[[], Draws]) -> np.ndarray:
        self.setup.log_jacobian()
        return np.concatenate(list(rows.map(partial(waic_terms, self.nodes))))

    def maximum_likelihood(self, rows: Rows) -> float:
        """With the group effects integrated out, as is usual for a mixed model."""
        return maximum(self.flattened(), profiled=True)[1] + self.setup.log_jacobian()

    def flattened(self) -> Marginal:
        if self.setup.redundancy:
            raise NotAvailable(
                f"The maximum-likelihood fit is not identified: {self.setup.redundancy}. "
                "Remove a term, or use the default Bayesian fit."
            )
        return Marginal(self.setup, self.marginal.main, self.marginal.summary, flat=True)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return self.labelled(
            super().draw_prior(count, rng).values | self.effects.completed(self.effects.draw_prior(count, rng))
        )

    def log_prior(self, draws: Draws) -> np.ndarray:
        return self._population_prior(draws) + self.effects.log_prior(draws.values)

    def log_top_prior(self, draws: Draws) -> np.ndarray:
        total, values = self._population_prior(draws) + self.effects.log_top_prior(draws.values), draws.values
        if "alpha" in values:
            shared = values["z"][:, self.setup.weights.shared]
            total -= normal_log_density(shared, 0.0, values["alpha"][:, None] ** -0.5).sum(axis=1)
        return total

    def _population_prior(self, draws: Draws) -> np.ndarray:
        priors = [*(prior for _, prior in self.setup.weights.given), *(each.prior for each in self.marginal.scales)]
        if any(isinstance(prior, Prior) and prior.is_hierarchical for prior in priors):
            raise NotAvailable("A prior has priors of its own, so only PyMC knows its density.")
        return super().log_prior(draws)

    def certify(self, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
        if reason := obstacle(self.setup):
            raise NotAvailable(f"This fit ran on the PyMC model itself, as {reason}. It has no shortcut to certify.")
        marginal = self.marginal
        points = marginal.points(self.sample(count, rng))
        centre = points.mean(axis=0)
        points += 1.5 * (points - centre)
        points[marginal.variances(marginal.named(points)).sigma < 100 * marginal.least_sigma] = centre

        def normals(shape: tuple[int, ...]) -> np.ndarray:
            """All equally far out, so that their density is known."""
            return rng.choice([-_CERTIFIED_REACH, _CERTIFIED_REACH], shape)

        values = with_dense(marginal, marginal.named(points), normals)
        values[f"offset_{marginal.main}"] = main_offsets(marginal, values, normals)
        variances = marginal.variances(values)
        volumes = [Conditional(marginal, variances[part]).log_volume() for part in marginal.batches(count)]
        total = marginal.log_density(points) - marginal.log_slopes(points).sum(axis=1) + np.concatenate(volumes)
        total += (len(self.setup.weights.names) + self.effects.size) * normal_log_density(_CERTIFIED_REACH, 0.0, 1.0)
        jacobian = self.setup.summary.log_jacobian
        return self.completed(values, normals), total + (jacobian if math.isfinite(jacobian) else 0.0)

    def updated(self, more: Rows) -> "MultilevelPosterior":
        from .solver import check_size, from_summary

        old, main = self.setup, self.marginal.main
        setup = MultilevelSetup.joining(extended(old, more), old.effects.extended(more))
        check_size(setup, main)
        summary = self.marginal.summary.widened(old, setup, main).merged(GroupSummary.over(setup, main, more))
        found = from_summary(Marginal(setup, main, summary), self.request)
        if isinstance(found, str):
            raise NotAvailable("This fit needs NUTS, which needs every row. Fit it again on all the rows.")
        return found

    def state(self) -> dict[str, Any]:
        parts = {"main": self.marginal.main, "groups": self.marginal.summary.state(), "request": asdict(self.request)}
        return {"method": self.method, "setup": self.setup.state(), **parts}

    def effect_summary(self, number: int, prob: float) -> np.ndarray:
        count, width = self.effects.shape(number)
        found, step = [], max(16, _BLOCK_VALUES // (width * self.nodes.row_width))
        for start in range(0, count, step):
            groups = np.arange(start, min(start + step, count))
            layout = self._ungrouped(np.zeros((len(groups) * width, len(self.setup.weights.names))))
            layout.codes[number] = np.repeat(groups, width)
            layout.varying[number] = np.tile(self.effects.covariances[number].to_raw, (len(groups), 1))
            found.append(described(self.nodes.linear(layout), prob))
        return np.hstack(found).reshape(4, count, width)

    def variance_draws(self) -> tuple[Values, np.ndarray]:
        values = self.sample(2000, self.request.rng("components"))
        return values, self.marginal.variances(values).sigma ** 2

    def pooling(self, rows: Rows, number: int, prob: float) -> dict[str, np.ndarray]:
        """A group alone is fitted by least squares to what the population and the other groupings leave."""
        grouping, covariance = self.effects.groupings[number], self.effects.covariances[number]
        pooled = self.effect_summary(number, prob)[[0, 2, 3]]
        own = reduce(GroupSummary.merged, rows.map(partial(_left_over, self.nodes, number)))
        is_fixed = np.einsum("jaa->ja", own.triangles).all(axis=1)
        alone = np.full(own.triangles.shape[:2], np.nan)
        between = own.between.reshape(*alone.shape, 1)
        alone[is_fixed] = np.linalg.solve(own.triangles[is_fixed], between[is_fixed])[..., 0] @ covariance.to_raw.T
        return {name: np.vstack([alone[:, at], pooled[..., at]]) for at, name in enumerate(grouping.names)}

    @cached_property
    def _refitter(self) -> Refitter:
        return Refitter(self.marginal, len(self.nodes) > 1 and not obstacle(self.setup), self.request.seed)

    def _has_room(self, draws: int) -> bool:
        return draws * math.prod(self.effects.shape(self.marginal.main)) <= _HELD_EFFECTS

    def _ungrouped(self, basis: np.ndarray) -> Layout:
        widths = [each.width for each in self.effects.covariances]
        return Layout(
            basis, [np.full(len(basis), NO_GROUP) for _ in widths], [np.zeros((len(basis), w)) for w in widths]
        )


def described(mixture: ScaleMixture, prob: float) -> np.ndarray:
    """The mean, the sd and the interval's two ends."""
    mean, variance = mixture.moments()
    return np.array([mean, np.sqrt(variance), mixture.quantile((1 - prob) / 2), mixture.quantile((1 + prob) / 2)])


def _left_over(nodes: Nodes, number: int, table: Table) -> GroupSummary:
    """The summary, by one grouping, of the residuals from everything else."""
    layout = Layout.of(nodes.marginal.setup, table)
    own = Layout(layout.basis[:, :0], [layout.codes[number]], [layout.varying[number]])
    layout.codes[number] = np.full(len(table), NO_GROUP)
    residuals = targets_of(nodes.marginal.setup, table) - nodes.mean(layout)
    return GroupSummary.of_layout(own, residuals, [nodes.marginal.counts[number]], 0)
