"""The likelihood of class labels, and whether it has a maximum."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..distributions import log_sum_exp
from ..sampling.laplace import Mode, find_mode, inverse_root
from ..sampling.problem import Guess, Likelihood
from ..sampling.sums import sum_log1p

_FEW_EVENTS = 10


def log_softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    """The log probability of every class, from the logits of all but the first."""
    full = np.concatenate([np.zeros_like(logits.take([0], axis=axis)), logits], axis=axis)
    full -= full.max(axis=axis, keepdims=True)
    # The leading class's term is exactly 1. Leaving it to log1p keeps the digits of a probability near 1.
    is_top = full == 0
    rest = np.where(is_top, 0.0, np.exp(full)).sum(axis=axis, keepdims=True) + (
        is_top.sum(axis=axis, keepdims=True) - 1
    )
    with np.errstate(divide="ignore"):
        return full - np.log1p(rest)


class Softmax(Likelihood):
    """`codes` are positions among `outputs` + 1 classes."""

    def __init__(self, basis: np.ndarray, codes: np.ndarray, outputs: int) -> None:
        self.basis, self.codes, self.outputs, self.count = np.ascontiguousarray(basis), codes, outputs, len(codes)
        self.indicators = (codes[:, None] == np.arange(1, outputs + 1)).astype(float)
        self.class_sums = self.indicators.T @ self.basis

    def total(self, theta: np.ndarray, scales: Sequence[np.ndarray] = ()) -> np.ndarray:
        columns = np.ascontiguousarray(theta.T).reshape(theta.shape[2], -1)
        normalisers = sum_log1p(self.basis, columns, self.outputs, np.exp, lambda a: np.logaddexp(0, log_sum_exp(a, 1)))
        return theta.reshape(len(theta), -1) @ self.class_sums.ravel() - normalisers

    def derivatives(self, theta: np.ndarray, scales: Sequence[float] = ()) -> tuple[np.ndarray, np.ndarray]:
        width, log_proba = self.basis.shape[1], log_softmax(theta @ self.basis.T, axis=0)[1:]
        proba, rest = np.exp(log_proba), -np.expm1(log_proba)
        curvature = np.zeros((theta.size, theta.size))
        step = max(2**20 // theta.size, 256)
        for start in range(0, self.count if self.outputs > 1 else 0, step):
            rows = slice(start, start + step)
            weighted = (proba.T[rows, :, None] * self.basis[rows, None]).reshape(-1, theta.size)
            curvature -= weighted.T @ weighted
        for output in range(self.outputs):
            block, weighted = (
                slice(output * width, (output + 1) * width),
                self.basis * np.sqrt(proba * rest)[output, :, None],
            )
            curvature[block, block] = weighted.T @ weighted
        return (np.where(self.indicators.T, rest, -proba) @ self.basis).ravel(), curvature

    def guesses(self) -> list[Guess]:
        return [Guess(np.zeros((self.outputs, self.basis.shape[1])), {})]

    def hardship(self) -> str:
        if self.is_separated:
            return "the classes are separated"
        rarest = int(np.bincount(self.codes, minlength=self.outputs + 1).min())
        return f"the rarest class has only {rarest} of the rows" if rarest < _FEW_EVENTS else ""

    def no_maximum(self) -> str:
        return "the predictors separate the classes" if self.is_separated else ""

    @cached_property
    def spanning(self) -> np.ndarray:
        """A change of weights that makes the columns of the basis orthonormal, and drops those that are redundant."""
        triangle = np.linalg.qr(self.basis, mode="r")
        sizes = np.maximum(np.linalg.norm(triangle, axis=0), 1e-300)
        _, singular, directions = np.linalg.svd(triangle / sizes, full_matrices=False)
        kept = singular > 1e-11
        return (directions[kept] / singular[kept, None]).T / sizes[:, None] * np.sqrt(self.count)

    @cached_property
    def summit(self) -> tuple[Mode, bool]:
        """Where Newton's method stops in the `spanning` weights, and whether that is a maximum.

        Where a plane parts a class from the others, wholly or but for ties, the likelihood rises for ever: each step
        gains next to nothing and yet moves some logits by about 1. At a true maximum the steps vanish.
        """
        spanned = Softmax(self.basis @ self.spanning, self.codes, self.outputs)
        shape = (self.outputs, self.spanning.shape[1])

        def derivatives(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return spanned.derivatives(point.reshape(shape))

        mode = find_mode(lambda points: spanned.total(points.reshape(-1, *shape)), np.zeros(shape).ravel(), derivatives)
        gradient, curvature = derivatives(mode.centre)
        root, is_peak = inverse_root(curvature)
        step = root @ (gradient @ root)
        is_still = mode.converged and is_peak and abs(step.reshape(shape) @ spanned.basis.T).max() < 0.01
        return replace(mode, centre=mode.centre + step, root=root), bool(is_still)

    @property
    def is_separated(self) -> bool:
        return self.spanning.size > 0 and not self.summit[1]
