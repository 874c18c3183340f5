"""The predictive distribution of a curve plus Gaussian or Student-t noise, from draws of both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...tables.indexed import Indexed, Matrix, Multiplier
from ..distributions import ScaleMixture, log_sum_exp
from .digests import Digests
from .student import StudentTable, TabulatedMixture

_MANY_DRAWS = 500  # Fewer are too lumpy for an expansion to follow, and are quick to use as they are.
_NARROW = 0.4  # The spread up to which a quantile is expanded about that of the noise: about the shortest digest's.


class NoisyDraws:
    """Draws of the working weights, the noise scale and, unless the noise is Gaussian, nu."""

    def __init__(self, weights: np.ndarray, level: float, sigma: np.ndarray, nu: np.ndarray | None) -> None:
        self.level, self.sigma, self.nu, self.width = level, sigma, nu, weights.shape[1]
        self.digests = Digests(np.column_stack([weights, np.log(sigma), *([] if nu is None else [np.log(nu)])]))
        self.typical_sigma = math.exp(self.digests.mean[self.width])
        self._products = [Multiplier(tier[:, : self.width].T) for tier in self.digests.tiers]
        self._expansions: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def student(self) -> StudentTable:
        return StudentTable(np.exp(np.concatenate([tier[:, -1] for tier in self.digests.tiers])))

    @cached_property
    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """Uncorrelated draws of unit variance, and the matrix that turns them into the weights less their mean."""
        count = len(self.sigma)
        standard, root = np.linalg.qr((self.digests.values - self.digests.mean)[:, : self.width])
        return (standard * math.sqrt(count)).astype(np.float32), root / math.sqrt(count)

    def curves(self, matrix: Matrix, tier: int = -1) -> np.ndarray:
        product = self._products[tier]
        return self.level + (product(matrix).T if isinstance(matrix, Indexed) else product.columns.T @ matrix.T)

    def mixture(self, matrix: Matrix, tier: int = -1) -> ScaleMixture:
        draws = self.digests.tiers[tier]
        return self._mixture(np.full((len(draws), 1), 1 / len(draws)), self.curves(matrix, tier), draws)

    def offsets(self, q: float, matrix: Matrix, spread: np.ndarray) -> np.ndarray:
        """Quantiles less the mean, at rows where the curve's sd is a small share, `spread`, of the noise's.

        To the order that a digest keeps, a row then matters only through that share, and linearly through how its
        curve varies with the noise. So three mixtures serve for all the rows.
        """
        if q not in self._expansions:
            self._expansions[q] = self._expansion(q)
        polynomial, tilt = self._expansions[q]
        return np.polyval(polynomial, spread**2) + matrix @ tilt

    def _expansion(self, q: float) -> tuple[np.ndarray, np.ndarray]:
        draws, squares = self.digests.values, np.linspace(0, _NARROW**2, 3)
        # Three Gauss-Hermite points for the curve under each draw, with a variance that follows that draw's noise.
        relative = self.sigma / np.sqrt(np.mean(self.sigma**2))
        curves = np.outer(np.sqrt(3) * np.kron([0, -1, 1], relative), self.typical_sigma * np.sqrt(squares))
        shares = np.repeat([4.0, 1.0, 1.0], len(draws))[:, None] / (6 * len(draws))
        mixture = self._mixture(shares, curves, np.tile(draws[:, self.width :], (3, 1)))
        found = mixture.quantile(q)
        terms = mixture.log_terms(found)[: len(draws), 0]
        tilt = np.exp(terms - log_sum_exp(terms[:, None])) @ (draws - self.digests.mean)[:, : self.width]
        return np.polyfit(squares, found, 2), tilt

    def _mixture(self, shares: np.ndarray, curves: np.ndarray, draws: np.ndarray) -> ScaleMixture:
        """`draws` end in the logs of the scales."""
        parts = shares, curves, np.exp(draws[:, [-1 if self.nu is None else -2]])
        if self.nu is None:
            return ScaleMixture(*parts)
        nu = np.exp(draws[:, -1:])
        return TabulatedMixture(*parts, nu, student=self.student) if len(self.sigma) > 1 else ScaleMixture(*parts, nu)


@dataclass(frozen=True, eq=False)
class Curve:
    """The curve itself at rows of the working basis, as a `Distribution`."""

    draws: NoisyDraws
    matrix: Matrix

    @cached_property
    def sd(self) -> np.ndarray:
        return np.linalg.norm(self.draws.digests.root[:, : self.draws.width] @ self.matrix.T, axis=0)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.draws.level + self.matrix @ self.draws.digests.mean[: self.draws.width], self.sd**2

    def has_moment(self, order: float) -> bool:
        return True

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return function(self.draws.curves(self.matrix, self._middle)).mean(axis=0)

    def log_moment(self, rate: float) -> np.ndarray:
        return self._each(abs(rate) * self.sd, lambda tier, rows: self._smoothed(tier, rows, 0.0).log_moment(rate))

    def cdf(self, t: np.ndarray) -> np.ndarray:
        below = self._each(None, lambda _, rows: (self.draws.curves(self.matrix[rows]) <= t[rows]).mean(axis=0))
        return below + 0 * self.sd

    def logpdf(self, t: np.ndarray) -> np.ndarray:
        """A kernel estimate, by Silverman's rule."""
        width = min(1.06 * len(self.draws.sigma) ** -0.2, 1.0)
        return self._each(None, lambda tier, rows: self._smoothed(tier, rows, width).logpdf(t[rows]))

    def quantile(self, q: float) -> np.ndarray:
        standard, root = self.draws.standardised
        below, share = divmod(q * (len(standard) - 1), 1)
        # In units of each row's sd, single precision keeps far more digits than the draws have, at twice the speed.
        directions = (self.matrix @ root.T / np.maximum(self.sd, 1e-300)[:, None]).astype(np.float32)

        def compute(_: int, rows: np.ndarray) -> np.ndarray:
            curves = directions[rows] @ standard.T
            curves.partition(int(below))
            low = curves[:, int(below)]
            return low + share * (curves[:, int(below) + 1 :].min(axis=1) - low) if share else low

        return Curve.moments(self)[0] + self.sd * self._each(None, compute)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        picks = rng.integers(len(self.draws.sigma), size=count)
        return self._noised(
            self.draws.level + self.draws.digests.values[picks, : self.draws.width] @ self.matrix.T, picks, rng
        )

    @property
    def _middle(self) -> int:
        return max(len(self.draws.digests.tiers) - 2, 0)

    def _noised(self, curves: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return curves

    def _smoothed(self, tier: int, rows: np.ndarray, width: float) -> ScaleMixture:
        curves = self.draws.curves(self.matrix[rows], tier)
        return ScaleMixture(np.full((len(curves), 1), 1 / len(curves)), curves, width * self.sd[None, rows])

    def _each(self, spread: np.ndarray | None, compute: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """Without a `spread`, every row takes all the draws."""
        return self.draws.digests.by_spread(np.full(len(self.matrix), np.inf) if spread is None else spread, compute)


@dataclass(frozen=True, eq=False)
class Noisy(Curve):
    """The curve plus noise. E exp(r t) exists for |r| below `rate_limit`."""

    rate_limit: float = math.inf

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        (mean, variance), nu = super().moments(), self.draws.nu
        if not self.has_moment(2):
            return (mean if self.has_moment(1) else mean + math.inf), mean + math.inf
        return mean, variance + np.mean(self.draws.sigma**2 * (1 if nu is None else nu / (nu - 2)))

    def has_moment(self, order: float) -> bool:
        return self.draws.nu is None or bool(order < self.draws.nu.min())

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return self.draws.mixture(self.matrix, 0).expectation(function)

    def log_moment(self, rate: float) -> np.ndarray:
        if self.draws.nu is not None or abs(rate) >= self.rate_limit:
            return self.sd + math.inf
        spread = np.hypot(rate * self.sd, np.std((rate * self.draws.sigma) ** 2 / 2))
        return self._mixed(spread, lambda mixture, _: mixture.log_moment(rate))

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return self._mixed(self._spread(2.0), lambda mixture, rows: mixture.cdf(t[rows]))

    def logpdf(self, t: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            terms = self._each(np.zeros(len(t)), lambda tier, rows: self._log_spread(rows, t))
        spread = np.maximum(terms, self._spread(1.0))
        return self._mixed(spread, lambda mixture, rows: mixture.logpdf(t[rows]))

    def quantile(self, q: float) -> np.ndarray:
        depth = math.sqrt(max(-2 * math.log(min(q, 1 - q)) - 3, 1.0))  # About the Gaussian's z at q.
        spread, found = self._spread(depth), Curve.moments(self)[0]
        wide = np.flatnonzero(spread > (_NARROW if len(self.draws.sigma) >= _MANY_DRAWS else -1))
        if len(wide) < len(found):
            found += self.draws.offsets(q, self.matrix, self.sd / self.draws.typical_sigma)
        if len(wide):
            rest = replace(self, matrix=self.matrix[wide])
            found[wide] = rest._mixed(spread[wide], lambda mixture, _: mixture.quantile(q))
        return found

    def over_draws(self, compute: Callable[[ScaleMixture, np.ndarray], np.ndarray]) -> np.ndarray:
        """An expectation that has a formula for a mixture, from `compute(mixture, rows)` on a few rows at a time."""
        # Near the order at which moments end, a few draws decide one, and no digest can stand in for them.
        return self._mixed(self._spread(2.0) + (0 if self.has_moment(2) else math.inf), compute)

    def _log_spread(self, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self.draws.mixture(self.matrix[rows], 0).log_terms(t[rows]).std(axis=0)

    def _spread(self, z: float) -> np.ndarray:
        """Roughly, the sd over the draws of a log tail probability, z noise sds from the curve."""
        noise = np.linalg.norm(self.draws.digests.root[:, self.draws.width])
        return z * np.hypot(self.sd / self.draws.typical_sigma, z * noise)

    def _mixed(self, spread: np.ndarray, compute: Callable[[ScaleMixture, np.ndarray], np.ndarray]) -> np.ndarray:
        return self._each(spread, lambda tier, rows: compute(self.draws.mixture(self.matrix[rows], tier), rows))

    def _noised(self, curves: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        nu = self.draws.nu
        noise = rng.standard_normal(curves.shape) if nu is None else rng.standard_t(nu[picks, None], curves.shape)
        return curves + self.draws.sigma[picks, None] * noise
