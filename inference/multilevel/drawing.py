"""Exact draws of the weights, given draws of the variances. No chain moves through them, so there is no funnel."""

import numpy as np

from ...models.covariances import Values
from ...models.groups import NO_GROUP
from ...models.priors import normal_log_density
from .conditional import Conditional
from .marginal import Marginal
from .summary import Layout


def with_dense(
    marginal: Marginal, values: Values, rng: np.random.Generator, reach: float = 1.0
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Add the population's weights and the other groupings' offsets, and give their log density.

    `reach` scales the randomness: 0 gives the means.
    """
    variances, setup = marginal.variances(values), marginal.setup
    count = len(variances)
    standard, theta = np.empty((count, marginal.size)), np.empty((count, len(marginal.centre)))
    log_density = np.empty(count)
    for part in marginal.batches(count):
        given, normals = Conditional(marginal, variances[part]), reach * rng.standard_normal(standard[part].shape)
        standard[part], log_density[part] = given.standard(normals), given.log_density(normals)
        theta[part] = marginal.centre + given.bordered(standard[part])[:, marginal.others : -1]
    shapes = {k: setup.effects.shape(k) for k in marginal.segments}
    offsets = {f"offset_{k}": standard[:, each].reshape(count, *shapes[k]) for k, each in marginal.segments.items()}
    sigma = {"sigma": variances.sigma} if setup.noise.is_learnt else {}
    return {**setup.weights.variables(theta), **sigma, **values, **offsets}, log_density


def main_offsets(
    marginal: Marginal, values: Values, rng: np.random.Generator, reach: float = 1.0, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the main groups, or of some, given all the other `values`; and their log density."""
    variances, width = marginal.variances(values), marginal.blocks.width
    count = len(variances)
    others = [(values[f"offset_{k}"] @ variances.roots[k].mT).reshape(count, -1) for k in marginal.segments]
    theta = marginal.setup.weights.theta(values)
    bordered = np.column_stack([*others, theta - marginal.centre, np.full(count, -1.0)])
    offsets = np.empty((count, marginal.counts[marginal.main] if groups is None else len(groups), width))
    log_density = np.empty(count)
    for part in marginal.batches(count, offsets[0].size * width):
        normals = reach * rng.standard_normal(offsets[part].shape)
        offsets[part], volume = Conditional(marginal, variances[part]).offsets(bordered[part], normals, groups)
        log_density[part] = volume - 0.5 * np.einsum("bja,bja->b", normals, normals)
    return offsets, log_density + offsets[0].size * normal_log_density(0.0, 0.0, 1.0)


def sample_rows(
    marginal: Marginal, values: Values, layout: Layout, noise: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draws x rows of t, or of the curve, given all but the main groups' offsets."""
    variances, weights = marginal.variances(values), marginal.setup.weights
    total = weights.level + weights.theta(values) @ layout.basis.T
    for k, count in enumerate(marginal.counts):
        groups, positions = slots(layout.codes[k], count, noise)
        known = groups[(groups >= 0) & (groups < count)]
        if k == marginal.main and len(known):
            held = main_offsets(marginal, values, rng, groups=known)[0]
        else:
            held = values.get(f"offset_{k}", np.empty((len(total), 0, layout.varying[k].shape[1])))[:, known]
        effects = filled(held, groups, count, rng) @ variances.roots[k].mT
        for term, column in enumerate(layout.varying[k].T):
            total += effects[:, :, term][:, positions] * column
    return total + variances.sigma[:, None] * rng.standard_normal(total.shape) if noise else total


def slots(codes: np.ndarray, count: int, any_group: bool) -> tuple[np.ndarray, np.ndarray]:
    """The groups of some rows, in order, and each row's position among them.

    With `any_group`, each row that names no group has a new one to itself.
    """
    if any_group:
        codes = np.where(codes == NO_GROUP, max(codes.max(initial=0) + 1, count) + np.arange(len(codes)), codes)
    return np.unique(codes, return_inverse=True)


def filled(known: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The offsets of `groups`, along the last axis but one: zero for no group, then the known ones, then fresh ones."""
    *first, _, width = known.shape
    none = np.zeros((*first, np.count_nonzero(groups == NO_GROUP), width))
    return np.concatenate([none, known, rng.standard_normal((*first, np.count_nonzero(groups >= count), width))], -2)
