"""Proposals for a curve with enough weights to pass through every row.

The data then say almost nothing of the noise, and its scale forms a funnel with the weights that no gradient can cross.
So draw the scales and each row's noise from their priors, and the weights from their Gaussian given that the curve
plus this noise is the data. All that is left to weigh is the prior density of that curve.
"""

import numpy as np

from ...models.families import normal_log_density
from ..linear.sampled import sd_of
from ..sampling.space import Space
from .likelihood import StudentNoise


class Interpolation:
    def __init__(self, space: Space, likelihood: StudentNoise) -> None:
        self.space, self.likelihood = space, likelihood
        self.sds = space.fixed_sds
        self.spanned, self.triangle = np.linalg.qr((np.asarray(likelihood.basis) * self.sds).T)

    @staticmethod
    def suits(space: Space, rank: int, count: int) -> bool:
        """The weights must have one fixed Gaussian prior, and the scales priors that can be drawn from."""
        is_plain = all(slot.prior.is_proper and not slot.prior.is_hierarchical for slot in space.scale_slots)
        return rank == count and not space.given and "alpha" not in space.slots and is_plain

    def __call__(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points, and their log importance ratios."""
        from scipy.linalg import solve_triangular

        space, likelihood = self.space, self.likelihood
        values = space.draw_prior(count, rng)
        noise, tails = (space.stated(scale, values)[:, None] for scale in likelihood.scales)
        errors = rng.standard_t(likelihood.least_nu + tails, (count, likelihood.count))
        curves = likelihood.target - sd_of(likelihood.scales[0], noise) * errors
        fixed = solve_triangular(self.triangle, curves.T, trans="T", check_finite=False).T
        free = values["z"] / self.sds
        z = (free + (fixed - free @ self.spanned) @ self.spanned.T) * self.sds
        points = np.column_stack([z, *(slot.axis(values[slot.name], 1e-12) for slot in space.scale_slots)])
        return points, normal_log_density(fixed, 0.0, 1.0).sum(axis=1) - np.log(abs(self.triangle.diagonal())).sum()
