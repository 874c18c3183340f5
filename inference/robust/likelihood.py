"""The Student-t likelihood of a curve, with starts that outliers cannot pull astray."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import betaln, digamma, polygamma

from ...models.linear import LinearSetup
from ...models.scales import Scale
from ...tables.indexed import Indexed, Matrix
from ...tables.spiked import Square, bordered
from ...tables.table import Table
from ..linear.sampled import by_stated_noise, guessed_noise, sd_of
from ..sampling.basis import Basis, weighted_gram
from ..sampling.problem import Guess, Steerable, ridge
from ..sampling.sums import sum_log1p

_MAD_TO_SD = 1.4826
_SEARCH_ROWS, _SUBSETS = 1000, 60


class StudentNoise(Steerable):
    """nu is `least_nu` plus what `tails` states."""

    def __init__(self, setup: LinearSetup, table: Table, tails: Scale, least_nu: float) -> None:
        observed, response = setup.observed(table), setup.design.response
        self.rows = Basis(setup.design, setup.weights.to_working, table)
        self.target = response.forward(observed) - setup.weights.level
        self.matrix = self.rows.whole(self.target[:, None])
        self.basis = self.matrix[:, :-1] if isinstance(self.matrix, np.ndarray) else self.rows.whole()
        self.count, self.spread, self.scales, self.least_nu = len(table), setup.spread, (setup.noise, tails), least_nu
        self.gamma_like = [tails.name] if least_nu else []
        self.rounding = 1e-13 * math.hypot(setup.spread, setup.weights.level)
        jacobian = float(np.sum(response.log_jacobian(observed)))
        self.constant = jacobian if math.isfinite(jacobian) else 0.0

    def total(self, theta: np.ndarray, scales: Sequence[np.ndarray]) -> np.ndarray:
        nu = self.least_nu + scales[1]
        width = sd_of(self.scales[0], scales[0]) * np.sqrt(nu)
        columns = np.vstack([-theta[:, 0].T, np.ones(len(theta))]) / width
        misfit = sum_log1p(self.matrix, columns, 1, np.square, lambda ratios: 2 * np.log(np.hypot(1, ratios[:, 0])))
        return self.constant - self.count * (betaln(0.5, nu / 2) + np.log(width)) - (nu + 1) / 2 * misfit

    def derivatives(self, theta: np.ndarray, scales: Sequence[float]) -> tuple[np.ndarray, Square]:
        sigma, nu = np.float64(sd_of(self.scales[0], scales[0])), np.float64(self.least_nu + scales[1])
        z = (self.target - self.basis @ theta[0]) / sigma
        inverse, half = 1 / (nu + z * z), np.array([nu + 1, nu]) / 2
        share = z * z * inverse  # From 0 on the curve to 1 for an outlier.
        by_nu = self.count * (np.subtract(*digamma(half)) - 1 / nu) - np.log1p(z * z / nu).sum()
        by_scales = np.array([(nu + 1) * share.sum() - self.count, (by_nu + (nu + 1) / nu * share.sum()) / 2])
        across = np.array([2 * nu * (nu + 1) * z, z * (1 - z * z)]) * inverse**2 / sigma
        corner = np.full((2, 2), share @ (inverse - share))
        corner[0, 0] = 2 * nu * (nu + 1) * share @ inverse
        corner[1, 1] = (
            -self.count * (np.subtract(*polygamma(1, half)) / 4 + 0.5 / nu**2)
            - (nu - 1) / (2 * nu**2) * share.sum()
            + (nu + 1) / (2 * nu) * share @ inverse
        )
        gradient = np.append(((nu + 1) / sigma * z * inverse) @ self.basis, by_scales)
        gram = weighted_gram(self.basis, (nu + 1) / sigma**2 * inverse * (1 - 2 * share))
        curvature = bordered(gram, across @ self.basis, corner)
        return by_stated_noise(self.scales[0], scales[0], len(gram), gradient, curvature)

    def slopes(self, theta: np.ndarray, scales: Sequence[np.ndarray]) -> np.ndarray:
        sigma, nu = sd_of(self.scales[0], scales[0]), self.least_nu + scales[1]
        (anchor, residuals), width = self._anchored, sigma * np.sqrt(nu)
        inverse, sums = (1 / width[:, None]).astype(np.float32), {}

        def pull(rows: slice, moves: np.ndarray) -> np.ndarray:
            ratios = np.subtract(residuals[rows], moves, out=moves)
            ratios *= inverse
            growth = ratios * ratios
            growth += 1
            pulls, ones = ratios / growth, np.ones(ratios.shape[1], np.float32)
            sums[rows.start] = np.multiply(pulls, ratios, out=ratios) @ ones, np.log(growth, out=growth) @ ones
            return pulls

        by_theta = self.rows.pulled(theta[:, 0] - anchor, pull) * ((nu + 1) / width)[:, None]
        shares, logs = np.sum([sums[start] for start in sorted(sums)], axis=0, dtype=float)
        by_noise = ((nu + 1) * shares - self.count) * (-0.5 if self.scales[0].is_precision else 1.0) / scales[0]
        by_nu = self.count * (digamma((nu + 1) / 2) - digamma(nu / 2) - 1 / nu) - logs + (nu + 1) / nu * shares
        return np.column_stack([by_theta, by_noise, by_nu / 2])

    def guesses(self) -> list[Guess]:
        """Least squares; least trimmed squares, which outliers do not move; and any rival curve through those."""
        theta = _least_squares(self.basis, self.target)
        if self.count <= 2 * len(theta):
            return [self._guess(theta, self.spread / 2, 10.0)]
        guesses = [self._guess(theta, float(np.std(self.target - self.basis @ theta)), 10.0)]
        distances = abs(self.target - self.basis @ self.trimmed_fit)
        guesses.append(self._guess(self.trimmed_fit, _MAD_TO_SD * float(np.median(distances)), 2.0))
        # The lower quartile of the distances is about a third of an sd, and stays small with half the rows far off.
        if (far := distances > 10 * np.quantile(distances, 0.25)).mean() > 0.25:
            rival = _trimmed(self.basis[far], self.target[far])
            scale = _MAD_TO_SD * float(np.median(abs(self.target - self.basis @ rival)[far]))
            guesses += [self._guess(rival, scale, 2.0), self._guess(self.trimmed_fit, scale, 2.0)]
        return guesses

    def rows_on_one_curve(self) -> int:
        """How many rows the trimmed fit passes through, but for rounding."""
        near = abs(self.target - self.basis @ self.trimmed_fit) < 1e-6 * self.spread
        if 2 * near.sum() <= self.count:
            return 0
        theta = np.linalg.lstsq(np.asarray(self.basis[near]), self.target[near])[0]
        return int(np.sum(abs(self.target - self.basis @ theta) < self.rounding))

    @cached_property
    def trimmed_fit(self) -> np.ndarray:
        return _trimmed(self.basis, self.target)

    @cached_property
    def _anchored(self) -> tuple[np.ndarray, np.ndarray]:
        """A close fit and its residuals, from which single precision resolves the noise however small it is."""
        return self.trimmed_fit, (self.target - self.basis @ self.trimmed_fit).astype(np.float32)

    def _guess(self, theta: np.ndarray, sd: float, nu: float) -> Guess:
        noise = guessed_noise(self.scales[0], max(sd, 1e-12 * self.spread))
        return Guess(theta[None], {**noise, self.scales[1].name: nu})


def _trimmed(basis: Matrix, target: np.ndarray) -> np.ndarray:
    """Least trimmed squares on half the rows, by Rousseeuw and Van Driessen's (2006) search."""
    rng, width = np.random.default_rng(0), basis.shape[1]
    plain = basis.plain if isinstance(basis, Indexed) else basis
    # Sorting makes the search the same for any order of the rows.
    picks = np.unique(np.linspace(0, len(basis) - 1, max(_SEARCH_ROWS, 4 * width)).astype(int))
    rows = np.lexsort([plain[:, -1], target])[picks if plain is basis else slice(None)]  # No level may go missing.
    basis, plain, target, half = basis[rows], plain[rows], target[rows], min((len(rows) + width + 1) // 2, len(rows))

    def concentrated(kept: np.ndarray, steps: int) -> tuple[float, np.ndarray, np.ndarray]:
        for _ in range(steps):
            theta = _least_squares(basis[kept], target[kept])
            squares = (target - basis @ theta) ** 2
            kept = squares.argpartition(half - 1)[:half]
        return float(squares[kept].sum()), kept, theta

    sizes = plain.std(axis=0) + 1e-9 * abs(plain).max(axis=0) + 1e-300
    distances = np.linalg.norm((plain - np.median(plain, axis=0)) / sizes, axis=1)
    subsets = [np.arange(len(rows)), distances.argsort()[:half], abs(target - np.median(target)).argsort()[:half]]
    subsets += [rng.permutation(len(rows))[:width] for _ in range(_SUBSETS if width <= 12 else 0)]
    return concentrated(min((concentrated(each, 3) for each in subsets), key=lambda found: found[0])[1], 10)[2]


def _least_squares(basis: Matrix, target: np.ndarray) -> np.ndarray:
    return ridge(basis.gram(np.ones(len(basis))) if isinstance(basis, Indexed) else basis.T @ basis, target @ basis)
