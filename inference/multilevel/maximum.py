"""The variances that maximise a likelihood.

The climb is over the entries of each Cholesky factor, of either sign. An sd of zero or a correlation of one is then an
ordinary smooth peak, and needs no bound.
"""

import numpy as np

from ...tables.errors import NotAvailable
from ..sampling.laplace import find_mode
from .marginal import Marginal


def maximum(marginal: Marginal, profiled: bool) -> tuple[dict[str, np.ndarray], float]:
    """The named values and the log likelihood there, with the population's weights at their best or integrated out."""
    setup, covariances = marginal.setup, marginal.setup.effects.covariances
    others = [each for each in marginal.scales[len(setup.effects.scales) :] if each is setup.noise or not marginal.flat]
    cells = [[*((row, row) for row in range(c.width)), *((p.row, p.column) for p in c.partials)] for c in covariances]

    def named(points: np.ndarray) -> dict[str, np.ndarray]:
        columns = iter(points.T)
        values: dict[str, np.ndarray] = {}
        for covariance, sizes, own in zip(covariances, marginal.sizes, cells, strict=True):
            root = np.zeros((len(points), covariance.width, covariance.width))
            for row, column in own:
                root[:, row, column] = np.sinh(next(columns)) * marginal.rough_sigma / sizes[row]
            values |= covariance.named(root)
        for scale, column in zip(others, columns, strict=True):
            sd = np.exp(column) * (marginal.rough_sigma if scale is setup.noise else 1.0)
            values[scale.name] = sd**-2 if scale.is_precision else sd
        return values

    def height(points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(marginal.log_likelihood(marginal.variances(named(points)), profiled), nan=-np.inf)

    diagonal = np.array([*(row == column for own in cells for row, column in own), *(False for _ in others)])
    starts = np.arcsinh([0.2, max(setup.spread / marginal.rough_sigma / 2, 1.0)])
    best = max((find_mode(height, start * diagonal) for start in starts), key=lambda mode: mode.height)
    values = named(best.centre[None])
    if marginal.is_saturated and marginal.variances(values).sigma.item() < 1e-3 * marginal.rough_sigma:
        raise NotAvailable(
            "The likelihood is greatest with no noise at all, as the groups have too few rows for their effects. "
            "Let fewer terms vary, or use the default Bayesian fit."
        )
    return values, best.height
