"""The weighted average of several models' predictions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...tables.errors import NotAvailable
from ...tables.response import Response
from ...tables.survey import label_text
from ..classes import ClassPredictive
from ..distributions import invert, log_sum_exp
from ..predictive import NumericPredictive, Predictive


def averaged(parts: Sequence[Predictive], weights: np.ndarray, seed: int) -> Predictive:
    first, extrapolated = parts[0], np.any([part.extrapolated for part in parts], axis=0)
    if len(parts) == 1:
        return first
    if len(numeric := [part for part in parts if isinstance(part, NumericPredictive)]) == len(parts):
        return NumericPredictive(
            first.index,
            extrapolated,
            block=lambda rows: _Blend([part.rows(rows) for part in numeric], weights),
            width=max(part.width for part in numeric),
            response=Response(numeric[0].response.text),
            seed=seed,
        )
    if len(classes := [part for part in parts if isinstance(part, ClassPredictive)]) == len(parts):
        order = [label_text(label) for label in classes[0].classes]
        terms = []
        for part, weight in zip(classes, weights, strict=True):
            labels = [label_text(label) for label in part.classes]
            # Fits of one response under two codings, such as 0/1 and no/yes, keep their own order.
            columns = [labels.index(label) for label in order] if set(labels) == set(order) else slice(None)
            terms.append(math.log(weight) + part.log_proba[:, columns])
        return ClassPredictive(first.index, extrapolated, classes[0].classes, log_sum_exp(np.array(terms)))
    raise NotAvailable("Only predictions of a number or a class can be averaged. Use one fit's own, from .fits.")


@dataclass(frozen=True, eq=False)
class _Blend:
    """A mixture on the scale of y itself, since its parts may transform y in different ways."""

    parts: list[NumericPredictive]
    weights: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means, variances = np.array([part.moments for part in self.parts]).swapaxes(0, 1)
        mean = self.weights @ means
        return mean, np.where(np.isinf(mean), np.inf, self.weights @ (variances + (means - mean) ** 2))

    def has_moment(self, order: float) -> bool:
        return order <= 2 and not np.isinf(self.moments()[math.ceil(order) - 1]).any()

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return self.weights @ [part.expectation(function) for part in self.parts]

    def log_moment(self, rate: float) -> np.ndarray:
        return np.log(self.expectation(lambda y: np.exp(rate * y)))

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return self.weights @ [part.cdf(t) for part in self.parts]

    def logpdf(self, t: np.ndarray) -> np.ndarray:
        return log_sum_exp(np.log(self.weights)[:, None] + [part.logpdf(t) for part in self.parts])

    def quantile(self, q: float) -> np.ndarray:
        each = np.array([part.quantile(q) for part in self.parts])
        return invert(lambda y: (self.cdf(y), np.exp(self.logpdf(y))), q, self.weights @ each, each.min(0), each.max(0))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        counts = zip(self.parts, rng.multinomial(count, self.weights), strict=True)
        return rng.permutation(np.vstack([part.sample(int(n), int(rng.integers(2**31))) for part, n in counts if n]))
