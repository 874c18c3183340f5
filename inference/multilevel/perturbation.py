"""Draws of very many dense weights, with no factorisation for each.

The solution of A x = b + e, for noise e whose covariance is A, is Gaussian with mean A^-1 b and precision A. Every
draw has its own A, but all are so near the median one that conjugate gradients, preconditioned by that, need few steps.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from . import small
from .blocks import Blocks
from .conditional import Conditional
from .marginal import Marginal, Variances

_TOLERANCE = 1e-4  # The length of a draw's error over all the weights together, in posterior sds.
_FEWEST_DRAWS = 100
_FEWEST_STEPS, _MOST_STEPS = 10, 60


def pays(marginal: Marginal, count: int) -> bool:
    """Whether this is likely to be the quicker way to so many draws."""
    return count >= _FEWEST_DRAWS and _affordable_steps(marginal) >= _FEWEST_STEPS


def _affordable_steps(marginal: Marginal) -> int:
    """As many as take about as long as one factorisation."""
    blocks, size = marginal.blocks, marginal.size
    between = blocks.between.size * (2 if sparse.issparse(blocks.between) else 0.1)
    each = 0.1 * size**2 + 15 * size + between + 6 * len(blocks.kind) * blocks.width**2
    return min(int(marginal.work / each), _MOST_STEPS)


def perturbed(marginal: Marginal, variances: Variances, median: Variances, rng: np.random.Generator) -> np.ndarray:
    """Draws x dense of xi. A draw is NaN if it did not converge in the steps that are worth taking."""
    blocks, size, steps = marginal.blocks, marginal.size, _affordable_steps(marginal)
    found, effects = np.full((len(variances), size), np.nan), len(blocks.kind) * blocks.width**2
    inverse = small.inverse(Conditional(marginal, median).factor()[:, :-1, :-1])[0]
    guide, root = inverse.T @ inverse, _root(blocks)
    step = max(2**18 // max(size, effects), 32)
    for start in range(0, len(found), step):
        part = slice(start, start + step)
        found[part] = _drawn(marginal, variances[part], root, partial(_solved, guide, steps), rng)
        if np.isnan(found[part, 0]).mean() > 0.5:
            break
    return found


def _drawn(
    marginal: Marginal,
    variances: Variances,
    root: np.ndarray,
    solve: Callable[..., np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    blocks, count, sigma = marginal.blocks, len(variances), variances.sigma[:, None]
    whitener = blocks.whitener(marginal.relative_roots(variances)).take(blocks.kind, axis=-1)
    has_prior = np.append(np.ones(marginal.others), ~variances.flat)

    def whitened(columns: np.ndarray) -> np.ndarray:
        return small.applied(whitener, (columns @ blocks.between.T).reshape(count, -1, blocks.width).transpose(2, 0, 1))

    def gathered(within: np.ndarray, between: np.ndarray) -> np.ndarray:
        """What whitened between rows, and products within the groups, say of xi."""
        rows = small.applied(small.transposed(whitener), between).transpose(1, 2, 0).reshape(count, -1)
        return marginal.weights(variances, (within + rows @ blocks.between)[:, :-1, None], transposed=True)[:, :, 0]

    def product(standard: np.ndarray) -> np.ndarray:
        columns = np.column_stack([marginal.weights(variances, standard[:, :, None])[:, :, 0], np.zeros(count)])
        return gathered(columns @ blocks.within, whitened(columns)) / sigma**2 + has_prior * standard

    origin = marginal.bordered(variances, np.zeros((count, marginal.size))) / sigma
    within = rng.standard_normal((count, len(root))) @ root - origin @ blocks.within
    right = gathered(within, rng.standard_normal(whitener.shape[1:]) - whitened(origin)) / sigma
    right += has_prior * rng.standard_normal(right.shape)
    right[:, marginal.others :] += variances.means
    return solve(product, right)


def _solved(
    guide: np.ndarray, steps: int, product: Callable[[np.ndarray], np.ndarray], right: np.ndarray
) -> np.ndarray:
    """Conjugate gradients for each row of `right`. SciPy's takes one system at a time."""
    solution, residual, direction = np.zeros(right.shape), right, right @ guide
    squares = np.vecdot(residual, direction)
    for _ in range(steps):
        image = product(direction)
        length = (squares / np.maximum(np.vecdot(direction, image), 1e-300))[:, None]
        solution += length * direction
        residual -= length * image
        guided = residual @ guide
        before, squares = squares, np.vecdot(residual, guided)
        if squares.max() < _TOLERANCE**2:
            break
        direction = guided + (squares / np.maximum(before, 1e-300))[:, None] * direction
    return np.where(squares[:, None] < _TOLERANCE**2, solution, np.nan)


def _root(blocks: Blocks) -> np.ndarray:
    """R with R' R = the products within the groups, which are singular."""
    from scipy.linalg.lapack import dpstrf

    sizes = np.sqrt(blocks.squares).clip(1e-150)
    upper, pivots, rank, _ = dpstrf(blocks.within / sizes / sizes[:, None], tol=1e-14)
    return np.triu(upper)[:rank, np.argsort(pivots)] * sizes
