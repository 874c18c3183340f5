"""The prior of a mixture in NumPy: its density, its draws, and the conditional posteriors that it is conjugate to."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betaln, gammaln

from ...models.families import normal_log_density
from ...models.mixture import LKJ_SHAPE, MixtureSetup
from ...models.normal_wishart import bartlett, log_wishart_normaliser
from ...models.priors import Prior
from ...models.weights import WEAK_SD
from ...tables.errors import NotAvailable
from .components import Components, Tally, root_of_inverse


def log_prior(setup: MixtureSetup, at: Components) -> np.ndarray:
    """The density of all the weights but one, and of the means and the precisions of the standardised columns."""
    a, count = setup.concentration, setup.components
    weights = gammaln(a * count) - count * gammaln(a) + (a - 1) * at.log_weight.sum(axis=-1)
    if priors := setup.own_priors("mean"):
        means = _own(priors, setup.centre + setup.spread * at.mean) + np.log(setup.spread).sum()
    else:
        means = normal_log_density(at.mean, 0.0, WEAK_SD).sum(axis=-1)
    precisions = _by_sd(setup, at) if setup.own_priors("sd") else _wishart(setup, at)
    return weights + (means + precisions).sum(axis=-1)


def draw_prior(setup: MixtureSetup, count: int, rng: np.random.Generator) -> Components:
    shape = (count, setup.components, len(setup.centre))
    nothing = Tally(np.zeros(shape[:2]), np.zeros(shape), np.zeros((*shape, shape[-1])), np.zeros(count))
    at = draw_given(setup, np.zeros(shape), nothing, rng)
    if priors := setup.own_priors("mean"):
        at = replace(at, mean=(_draw_own(priors, shape, rng) - setup.centre) / setup.spread)
    if priors := setup.own_priors("sd"):
        # An LKJ(eta) matrix is the correlation matrix of a Wishart with D - 1 + 2 eta degrees of freedom.
        normals = rng.standard_normal((*shape, round(shape[-1] - 1 + 2 * LKJ_SHAPE)))
        normals *= (_draw_own(priors, shape, rng) / setup.spread / np.linalg.norm(normals, axis=-1))[..., None]
        at = replace(at, root=root_of_inverse(normals @ normals.mT))
    return at


def draw_given(setup: MixtureSetup, mean: np.ndarray, tally: Tally, rng: np.random.Generator) -> Components:
    """Given which rows each component has: the weights, the precisions at `mean`, and then new means."""
    # A Gamma(a + 1) times U^(1/a) is a Gamma(a), and its log does not underflow when a is small.
    shape = tally.count + setup.concentration
    log_weight = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
    log_weight -= np.logaddexp.reduce(log_weight, axis=-1, keepdims=True)
    root = root_of_inverse(setup.scatter + tally.scatter) @ bartlett(tally.count + setup.freedom, mean.shape[-1], rng)
    noise = rng.standard_normal((2, *mean.shape, 1))
    jolt = np.sqrt(tally.count)[..., None, None] * (root @ noise[0]) + noise[1] / WEAK_SD
    return Components(log_weight, _moved(mean, root, tally, jolt), root)


def most_probable_given(setup: MixtureSetup, mean: np.ndarray, tally: Tally) -> Components:
    """The modes of the conditionals that `draw_given` draws from: the M step towards the MAP point."""
    shares = tally.count + max(setup.concentration - 1, 1e-6)
    root = root_of_inverse((setup.scatter + tally.scatter) / (tally.count + 1)[..., None, None])
    return Components(np.log(shares / shares.sum(axis=-1, keepdims=True)), _moved(mean, root, tally, 0.0), root)


def _moved(mean: np.ndarray, root: np.ndarray, tally: Tally, jolt: np.ndarray | float) -> np.ndarray:
    """The conditional mode of the means. A jolt whose covariance is their precision makes it a draw."""
    precision = root @ root.mT
    pull = precision @ tally.total[..., None] - mean[..., None] / WEAK_SD**2 + jolt
    stiffness = tally.count[..., None, None] * precision + np.eye(mean.shape[-1]) / WEAK_SD**2
    return mean + np.linalg.solve(stiffness, pull)[..., 0]


def _wishart(setup: MixtureSetup, at: Components) -> np.ndarray:
    nu, width = setup.freedom, len(setup.centre)
    constant = -log_wishart_normaliser(nu, np.linalg.slogdet(setup.scatter)[1], width)
    trace = ((setup.scatter @ at.root) * at.root).sum(axis=(-2, -1))
    return constant + (nu - width - 1) * at.log_diagonal.sum(axis=-1) - trace / 2


def _by_sd(setup: MixtureSetup, at: Components) -> np.ndarray:
    """Priors on the sds and an LKJ prior on the correlations, as a density of the precision."""
    width = len(setup.centre)
    sd = np.sqrt(np.diagonal(at.covariance, axis1=-2, axis2=-1))
    log_determinant, log_sds = -2 * at.log_diagonal.sum(axis=-1), np.log(sd).sum(axis=-1)
    sizes = np.arange(1, width)
    shapes = LKJ_SHAPE + (sizes - 1) / 2
    constant = -(sizes * ((2 * shapes - 1) * math.log(2) + betaln(shapes, shapes))).sum()
    correlations = constant + (LKJ_SHAPE - 1) * (log_determinant - 2 * log_sds)
    jacobian = (width + 1) * log_determinant - width * (math.log(2) + log_sds) + np.log(setup.spread).sum()
    return _own(setup.own_priors("sd"), sd * setup.spread) + correlations + jacobian


def _own(priors: list[Prior], values: np.ndarray) -> np.ndarray:
    total = np.zeros(values.shape[:-1])
    for prior, column in zip(priors, np.moveaxis(values, -1, 0), strict=True):
        if prior.is_hierarchical:
            raise NotAvailable(f"The prior {prior} has priors of its own, so its density is not known. Fix them.")
        low, high = prior.support
        with np.errstate(all="ignore"):
            total += np.where((column > low) & (column < high), prior.log_density(column), -np.inf)
    return total


def _draw_own(priors: list[Prior], shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if any(prior.is_hierarchical for prior in priors):
        raise NotAvailable("These priors have priors of their own. Draw from them with po.prior_predictive.")
    return np.stack([prior.draw(shape[0] * shape[1], rng).reshape(shape[:2]) for prior in priors], axis=-1)
