"""Which of several reference mixtures a draw is nearest to, and in what order of its components.

The answer depends on the draw alone, so the draws that are already in order fill exactly one of K! equal regions.
"""

import numpy as np

from .components import Components

_BLOCK = 512


def nearest(at: Components, references: Components) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each draw: the position of its reference, the order that matches it, and their divergence per row."""
    orders, divergences = zip(*(matched(at, references[k : k + 1]) for k in range(len(references))), strict=True)
    best, each = np.argmin(divergences, axis=0), np.arange(len(at))
    return best, np.array(orders)[best, each], np.array(divergences)[best, each]


def belongs(at: Components, references: Components, wanted: int | np.ndarray) -> np.ndarray:
    """Whether each draw is nearest to the wanted reference, with its components in that one's order."""
    best, order, _ = nearest(at, references)
    return (best == wanted) & (order == np.arange(order.shape[1])).all(axis=1)


def matched(at: Components, reference: Components) -> tuple[np.ndarray, np.ndarray]:
    """The order of each draw's components with the least KL divergence from the reference's, and that divergence."""
    costs = np.concatenate([_costs(at[start : start + _BLOCK], reference) for start in range(0, len(at), _BLOCK)])
    order = costs.argmin(axis=2)
    if len(clashes := np.flatnonzero((np.sort(order) != np.arange(order.shape[1])).any(axis=1))):
        from scipy.optimize import linear_sum_assignment

        order[clashes] = [linear_sum_assignment(each)[1] for each in costs[clashes]]
    return order, np.take_along_axis(costs, order[..., None], axis=2).sum(axis=(1, 2))


def _costs(at: Components, reference: Components) -> np.ndarray:
    """Draws x the reference's components x the draw's."""
    count, width = reference.mean.shape[1:]
    covariance = reference.covariance[0]
    # Components without rows coincide at a mode. A nudge tells them apart, or no order would be the best.
    nudge = 1e-4 * np.arange(count)[:, None] * covariance[:, 0] / np.sqrt(covariance[:, :1, 0])
    white = (reference.mean[0] + nudge - at.mean[:, :, None]) @ at.root
    squares = (white**2).sum(axis=-1) + at.precision.reshape(len(at), count, -1) @ covariance.reshape(count, -1).T
    costs = np.exp(reference.log_weight) * ((squares - width) / 2 + reference.log_height - at.log_height[..., None])
    return np.nan_to_num(costs.mT, nan=1e100, posinf=1e100)


def in_order(at: Components) -> Components:
    """With the components in order of their means in the first column."""
    return at.permuted(at.mean[..., 0].argsort(axis=-1))
