"""The posterior of a regression with Student-t noise."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betaln, stdtr

from ...models.linear import LinearSetup
from ...models.priors import Prior
from ...models.robust import RobustRegression
from ...tables.errors import NotAvailable, PosterityError
from ...tables.rows import Rows
from ...tables.table import Table
from ..linear.sampled import SampledLinear
from ..sampling.outcome import Outcome, point_outcome
from ..sampling.problem import Problem
from ..sampling.space import Space, Values
from ..sampling.weighted import WeightedPosterior
from .interpolation import Interpolation
from .likelihood import StudentNoise

_MOST_NU = 1e4  # Maximum likelihood stops here, where the noise is Gaussian to four digits.


class RobustPosterior(SampledLinear):
    def __init__(self, model: RobustRegression, setup: LinearSetup) -> None:
        self.tails, self.least_nu = model.tails, model.least_nu
        super().__init__(model, setup, [self.tails])

    def likelihood(self, table: Table) -> StudentNoise:
        return StudentNoise(self.setup, table, self.tails, self.least_nu)

    def problem(self, table: Table) -> Problem:
        likelihood = self.likelihood(table)
        passes_through = Interpolation.suits(self.space, self.setup.rank, self.setup.summary.factor.count)
        return Problem(
            self.space, likelihood, tailored=Interpolation(self.space, likelihood) if passes_through else None
        )

    def vet(self, problem: Problem) -> None:
        """As sigma falls, each spare row on the curve gains a factor 1 / sigma, and each other row sigma^nu."""
        likelihood, prior = problem.likelihood, self.tails.prior
        assert isinstance(likelihood, StudentNoise)
        count, rank = likelihood.count, self.setup.rank
        on_curve = likelihood.rows_on_one_curve() if self.setup.noise.is_learnt and count > rank else 0
        least = self.least_nu + (prior.support[0] if isinstance(prior, Prior) else prior)
        if on_curve and on_curve - rank >= 1 + least * (count - on_curve):
            raise PosterityError(
                f"The model fits {on_curve:,} of the {count:,} rows perfectly, so the noise sigma has no posterior: "
                "smaller is always better. Fix the noise precision with beta=, or use Regression with method='ml'."
            )
        super().vet(problem)

    def maximised(self, table: Table) -> Outcome:
        self.require_identified()
        problem, found = Problem(self.space.flat(), self.likelihood(table), has_prior=False), []
        for start in problem.starts():
            mode = problem.climb(start)
            if self.tails.is_learnt and abs(mode.centre[-1]) > math.log(_MOST_NU):
                end = np.append(mode.centre[:-1], math.copysign(math.log(_MOST_NU), mode.centre[-1]))
                mode = problem.climb(end, [len(end) - 1])
                mode = replace(mode, root=mode.root * (np.arange(len(end)) < len(end) - 1))
            sigma = self.sigmas(problem.space.values(mode.centre[None]))[0]
            found += [mode] if mode.converged and sigma > 1e-10 * self.setup.spread else []
        if not found:
            raise NotAvailable(
                "The maximum-likelihood fit does not exist: the curve can pass through enough rows for sigma to fall "
                "to zero. Use the default Bayesian fit."
            )
        best = max(found, key=lambda mode: mode.height)
        return point_outcome(
            best.centre, best.root, problem.space.draws, "ml", "Maximum likelihood by Newton's method."
        )

    def at_bounds(self, space: Space, point: np.ndarray) -> list[int]:
        if self.method != "ml" or not self.tails.is_learnt:
            return []
        at = space.slots[self.tails.name].at.start
        return [at] if abs(point[at]) > math.log(_MOST_NU) - 1e-6 else []

    def maximum_likelihood(self, rows: Rows) -> float:
        self.setup.log_jacobian()
        return WeightedPosterior.maximum_likelihood(self, rows)

    def nus(self, values: Values) -> np.ndarray:
        return self.least_nu + self.space.stated(self.tails, values)

    def derived(self, values: Values) -> dict[str, np.ndarray]:
        return super().derived(values) | ({"nu": self.nus(values)} if self.least_nu else {})

    def reported_scales(self, values: Values) -> dict[str, np.ndarray]:
        return super().reported_scales(values) | ({"nu": self.nus(values)} if self.tails.is_learnt else {})

    def priors(self) -> dict[str, str]:
        stated = str(self.tails.prior) if self.tails.is_learnt else f"fixed at {self.tails.prior:.4g}"
        return super().priors() | {"nu": "1 + " * bool(self.least_nu) + stated}

    def noise_log_density(self, t: np.ndarray, curves: np.ndarray, values: Values) -> np.ndarray:
        nu = self.nus(values)
        width = self.sigmas(values) * np.sqrt(nu)
        constant, step = betaln(0.5, nu / 2) + np.log(width), max(2**16 // len(nu), 1)
        for start in range(0, len(t), step):
            block = curves.T[start : start + step]
            block -= t[start : start + step, None]
            block *= 1 / width
            np.log1p(np.square(block, out=block), out=block)
            block *= -(nu + 1) / 2
            block -= constant
        return curves

    def noise_cdf(self, z: np.ndarray, values: Values) -> np.ndarray:
        nu = self.nus(values)[:, None]
        if z.size < 10_000 or self.is_point:
            return stdtr(nu, z)
        return self._noisy.student.cdf_and_slope(self._noisy.student.level(nu), z)[0]
