"""Unconstrained coordinates for the variances of a model with group terms."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from ...models.covariances import Partial, Values
from ...models.scales import Scale


class Axes:
    """A *point* holds the learnt scales, each on its own axis, and then the logits of the partial correlations."""

    def __init__(self, scales: Sequence[Scale], partials: Sequence[Partial]) -> None:
        self.scales, self.partials = scales, partials

    def named(self, points: np.ndarray) -> dict[str, np.ndarray]:
        values = {scale.name: scale.value(axis) for scale, axis in zip(self.scales, points.T, strict=False)}
        logits = points.T[len(self.scales) :]
        return values | {each.name: expit(axis) for each, axis in zip(self.partials, logits, strict=True)}

    def points(self, values: Values) -> np.ndarray:
        axes = [scale.axis(values[scale.name]) for scale in self.scales]
        return np.column_stack([*axes, *(logit(values[each.name]) for each in self.partials)])

    def log_slopes(self, points: np.ndarray) -> np.ndarray:
        """ln d value / d axis, for each coordinate of each point."""
        slopes = [scale.log_slope(axis) for scale, axis in zip(self.scales, points.T, strict=False)]
        return np.column_stack([*slopes, _log_slope(points[:, len(self.scales) :])])

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        total = np.sum([scale.log_prior(axis) for scale, axis in zip(self.scales, points.T, strict=False)], axis=0)
        for each, logits in zip(self.partials, points.T[len(self.scales) :], strict=True):
            total += each.log_density(expit(logits)) + _log_slope(logits)
        return total


def _log_slope(logits: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, logits) - np.logaddexp(0, -logits)
