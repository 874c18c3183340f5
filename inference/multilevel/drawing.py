"""Exact draws of the weights, given draws of the variances. No chain moves through them, so there is no funnel."""

from collections.abc import Callable

import numpy as np

from ...models.covariances import Values
from ...models.groups import NO_GROUP, is_known
from .conditional import Conditional
from .marginal import Marginal
from .perturbation import pays, perturbed
from .summary import Layout

_BLOCK_VALUES = 2**15

Normals = Callable[[tuple[int, ...]], np.ndarray]  # Standard normals of a shape; zeros in their place give the means.


def dense_draws(marginal: Marginal, values: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """`with_dense`, by the quicker of two ways."""
    if not pays(marginal, len(next(iter(values.values())))):
        return with_dense(marginal, values, rng.standard_normal)
    middle = {name: np.sort(each)[[len(each) // 2]] for name, each in values.items()}
    standard = perturbed(marginal, marginal.variances(values), marginal.variances(middle), rng)
    return with_dense(marginal, values, rng.standard_normal, standard)


def with_dense(
    marginal: Marginal, values: Values, normals: Normals, standard: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Add the population's weights and the other groupings' offsets. `standard` has any xi that are drawn already."""
    variances, setup = marginal.variances(values), marginal.setup
    count = len(variances)
    standard = np.full((count, marginal.size), np.nan) if standard is None else standard
    missing = np.flatnonzero(np.isnan(standard[:, 0]))
    for part in marginal.batches(len(missing)):
        draws = missing[part]
        standard[draws] = Conditional(marginal, variances[draws]).standard(normals((len(draws), marginal.size)))
    theta = marginal.theta(marginal.bordered(variances, standard))
    theta += (variances.unseen * normals(variances.unseen.shape)) @ marginal.unseen.T
    shapes = {k: setup.effects.shape(k) for k in marginal.segments}
    offsets = {f"offset_{k}": standard[:, each].reshape(count, *shapes[k]) for k, each in marginal.segments.items()}
    sigma = {"sigma": variances.sigma} if setup.noise.is_learnt else {}
    return {**setup.weights.variables(theta), **sigma, **values, **offsets}


def main_offsets(marginal: Marginal, values: Values, normals: Normals, groups: np.ndarray | None = None) -> np.ndarray:
    """The offsets of the main groups, or of some, given all the other `values`."""
    variances, width = marginal.variances(values), marginal.blocks.width
    count, wanted = len(variances), marginal.counts[marginal.main] if groups is None else len(groups)
    others = [(values[f"offset_{k}"] @ variances.roots[k].mT).reshape(count, -1) for k in marginal.segments]
    population = marginal.setup.weights.theta(values) @ marginal.seen - marginal.centre
    bordered, offsets = np.column_stack([*others, population, np.full(count, -1.0)]), np.empty((count, wanted, width))
    step = max(_BLOCK_VALUES // (wanted * width), 8 if wanted < _BLOCK_VALUES else 1)
    for start in range(0, count, step):
        given = Conditional(marginal, variances[part := slice(start, start + step)])
        noise = normals((width, len(given.variances), wanted))
        offsets[part] = given.offsets(bordered[part], noise, groups).transpose(1, 2, 0)
    return offsets


def sample_rows(
    marginal: Marginal, values: Values, layout: Layout, noise: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draws x rows of t, or of the curve, given all but the main groups' offsets.

    With `noise`, each row that names no group has a new one to itself.
    """
    variances, weights = marginal.variances(values), marginal.setup.weights
    total = weights.level + weights.theta(values) @ layout.basis.T
    for k, (codes, count) in enumerate(zip(layout.codes, marginal.counts, strict=True)):
        if noise:
            codes = np.where(codes == NO_GROUP, max(codes.max(initial=0) + 1, count) + np.arange(len(codes)), codes)
        groups, positions = np.unique(codes, return_inverse=True)
        offsets, known = np.zeros((len(total), len(groups), layout.varying[k].shape[1])), is_known(groups, count)
        if known.any() and k == marginal.main:
            offsets[:, known] = main_offsets(marginal, values, rng.standard_normal, groups[known])
        elif known.any():
            offsets[:, known] = values[f"offset_{k}"][:, groups[known]]
        offsets[:, groups >= count] = rng.standard_normal(offsets[:, groups >= count].shape)
        effects = offsets @ variances.roots[k].mT
        for term, column in enumerate(layout.varying[k].T):
            total += effects[:, :, term][:, positions] * column
    return total + variances.sigma[:, None] * rng.standard_normal(total.shape) if noise else total
