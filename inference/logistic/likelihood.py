"""The likelihood of class labels, and whether it has a maximum."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...tables.indexed import Indexed, Matrix, by_row
from ...tables.spiked import Spiked, Square, plus_product, row_norms, stretched
from ..distributions import log_sum_exp
from ..sampling.basis import Basis, weighted_gram
from ..sampling.laplace import Mode, find_mode, inverse_root
from ..sampling.problem import Guess, Likelihood, Steerable
from ..sampling.sums import sum_log1p
from .probabilities import log_softmax

_FEW_EVENTS = 10
_UNBOUNDED = 10.0  # A standard error, in logits for one sd of a term.
_TOP_LOGIT = 80.0  # Past this, odds overflow in single precision.


class Softmax(Likelihood):
    """`codes` are positions among `outputs` + 1 classes."""

    def __init__(self, basis: Matrix, codes: np.ndarray, outputs: int) -> None:
        self.basis, self.codes, self.outputs, self.count = by_row(basis), codes, outputs, len(codes)
        self.indicators = (codes[:, None] == np.arange(1, outputs + 1)).astype(float)
        self.class_sums = self.indicators.T @ self.basis

    def total(self, theta: np.ndarray, scales: Sequence[np.ndarray] = ()) -> np.ndarray:
        columns = np.ascontiguousarray(theta.T).reshape(theta.shape[2], -1)
        normalisers = sum_log1p(self.basis, columns, self.outputs, np.exp, lambda a: np.logaddexp(0, log_sum_exp(a, 1)))
        return theta.reshape(len(theta), -1) @ self.class_sums.ravel() - normalisers

    def derivatives(self, theta: np.ndarray, scales: Sequence[float] = ()) -> tuple[np.ndarray, Square]:
        log_proba = log_softmax(theta @ self.basis.T, axis=0)[1:]
        proba, rest = np.exp(log_proba), -np.expm1(log_proba)
        gradient = (np.where(self.indicators.T, rest, -proba) @ self.basis).ravel()
        if self.outputs == 1:
            return gradient, weighted_gram(self.basis, proba[0] * rest[0])
        curvature, width = -self._between_classes(proba), self.basis.shape[1]
        for output in range(self.outputs):
            block = slice(output * width, (output + 1) * width)
            curvature[block, block] = weighted_gram(self.basis, proba[output] * rest[output])
        return gradient, curvature

    def _between_classes(self, proba: np.ndarray) -> np.ndarray:
        """For every pair of outputs, the products of the basis under the product of their probabilities."""
        if isinstance(self.basis, Indexed):
            return np.block([[np.asarray(self.basis.gram(one * other)) for one in proba] for other in proba])
        size = self.outputs * self.basis.shape[1]
        total, step = np.zeros((size, size)), max(2**20 // size, 256)
        for start in range(0, self.count, step):
            weighted = (proba.T[start : start + step, :, None] * self.basis[start : start + step, None]).reshape(
                -1, size
            )
            total += weighted.T @ weighted
        return total

    def guesses(self) -> list[Guess]:
        return [Guess(np.zeros((self.outputs, self.basis.shape[1])), {})]

    def hardship(self) -> str:
        if self.is_separated:
            return "the classes are separated, at least in a few rows"
        rarest = int(np.bincount(self.codes, minlength=self.outputs + 1).min())
        return f"the rarest class has only {rarest} of the rows" if rarest < _FEW_EVENTS else ""

    def no_maximum(self) -> str:
        return "the predictors separate the classes" if self.is_separated else ""

    @property
    def spanning(self) -> Square:
        """A change of weights that makes the columns of the basis orthonormal, or zero where they are redundant."""
        return self._spanning[0]

    @property
    def rank(self) -> int:
        return self.spanning.shape[1] - self._spanning[1].shape[1]

    @cached_property
    def _spanning(self) -> tuple[Square, np.ndarray]:
        """With the directions that it sends to zero. A dense one has no columns for those."""
        if isinstance(self.basis, Indexed):
            sizes, values, vectors, _ = self.basis.gram(np.full(self.count, 1 / self.count)).eigen()
            is_idle = values < 1e-10
            factors = np.where(is_idle, np.inf, values) ** -0.5
            return stretched(Spiked.of(1 / sizes), vectors.T, factors), vectors[:, is_idle]
        triangle = np.linalg.qr(self.basis, mode="r")
        sizes = np.maximum(np.linalg.norm(triangle, axis=0), 1e-300)
        _, singular, directions = np.linalg.svd(triangle / sizes, full_matrices=False)
        kept = singular > 1e-11
        change = (directions[kept] / singular[kept, None]).T / sizes[:, None] * np.sqrt(self.count)
        return change, np.zeros((change.shape[1], 0))

    @cached_property
    def summit(self) -> tuple[Mode, bool]:
        """Where Newton's method stops in the `spanning` weights, and whether that is a maximum.

        Where a plane parts a class from the others, wholly or but for ties, the likelihood rises for ever: each step
        gains next to nothing and yet moves some logits by about 1. At a true maximum the steps vanish.
        """
        spanned = Softmax(self.basis @ self.spanning, self.codes, self.outputs)
        shape = (self.outputs, self.spanning.shape[1])
        idle = np.kron(np.eye(self.outputs), self._spanning[1]) * np.sqrt(self.count)

        def derivatives(point: np.ndarray) -> tuple[np.ndarray, Square]:
            gradient, curvature = spanned.derivatives(point.reshape(shape))
            return gradient, plus_product(curvature, idle, idle.T)

        mode = find_mode(lambda points: spanned.total(points.reshape(-1, *shape)), np.zeros(shape).ravel(), derivatives)
        gradient, curvature = derivatives(mode.centre)
        root, is_peak = inverse_root(curvature)
        step = root @ (gradient @ root)
        is_still = mode.converged and is_peak and abs(step.reshape(shape) @ spanned.basis.T).max() < 0.01
        return replace(mode, centre=mode.centre + step, root=root), bool(is_still)

    def unbounded(self, to_raw: Square) -> np.ndarray:
        """Which coefficients of separated classes the data leave free to grow, in any output."""
        if self.rank == self.count:
            return np.ones(len(to_raw), dtype=bool)
        change, root = to_raw @ self.spanning, self.summit[0].root
        roots = [root] if self.outputs == 1 else np.split(np.asarray(root), self.outputs)
        return np.max([row_norms(change @ each) for each in roots], axis=0) > _UNBOUNDED * row_norms(change)

    @property
    def is_separated(self) -> bool:
        # As many directions as rows can give the rows any labels.
        return self.rank == self.count or (self.rank > 0 and not self.summit[1])


class SteerableSoftmax(Softmax, Steerable):
    """On a design's own rows."""

    def __init__(self, rows: Basis, codes: np.ndarray) -> None:
        super().__init__(rows.whole(), codes, rows.outputs)
        self.rows = rows

    def slopes(self, theta: np.ndarray, scales: Sequence[np.ndarray] = ()) -> np.ndarray:
        count, outputs, width = theta.shape

        def probabilities(_: slice, logits: np.ndarray) -> np.ndarray:
            odds, first = logits.reshape(outputs, count, -1), np.ones(1, np.float32)
            if not odds.max() < _TOP_LOGIT:
                top = odds.max(axis=0, initial=0.0)
                odds -= top
                first = np.exp(-top)
            np.exp(odds, out=odds)
            odds *= 1 / (first + odds.sum(axis=0))
            return odds.reshape(logits.shape)

        expected = self.rows.pulled(theta.swapaxes(0, 1).reshape(-1, width), probabilities)
        return (self.class_sums - expected.reshape(outputs, count, width).swapaxes(0, 1)).reshape(count, -1)

    def margins(self) -> Matrix | None:
        return self.basis * (2 * self.indicators - 1) if self.outputs == 1 and self.is_separated else None

    def few_rows(self) -> np.ndarray | None:
        return np.asarray(self.basis) if self.count < self.basis.shape[1] else None
