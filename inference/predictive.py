"""Predictive distributions, one row out for each row in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..tables import limits
from ..tables.errors import NotAvailable, PosterityError, check_count
from ..tables.response import Response, Step
from .distributions import Distribution

_BLOCK_VALUES = 2**16


def check_probability(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise PosterityError(f"{name} must be a number between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def generator_for(n: int, width: int, seed: int | None) -> np.random.Generator:
    """For n draws of `width` numbers each, once they are shown to fit in memory."""
    size = check_count("n", n) * width
    limits.require(size, limits.DRAWN_VALUES, "values to draw (n x the size of each)", "Ask for fewer at a time.")
    return np.random.default_rng(seed)


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(ABC):
    """What a fit expects at new rows. A row that lacks an input the model needs has missing predictions.

    `extrapolated` marks the rows with a number outside the range of the training rows.
    """

    index: pd.Index
    extrapolated: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    @abstractmethod
    def logpdf(self, observed: Any) -> np.ndarray:
        """The log density, or log probability, of one observed value per row."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The predictions as a table."""

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _repr_html_(self) -> str | None:
        return self.to_frame()._repr_html_()


@dataclass(frozen=True, eq=False, repr=False)
class NumericPredictive(Predictive):
    """A distribution of y for each row. For a response such as `log(y)`, everything here is about y itself.

    `block` gives the distributions of the transformed response on a slice of rows, each of about `width` numbers; they
    are made on demand, so memory does not grow with rows x components. Where the rows' joint distribution or the far
    tails can be had more exactly than a block shows them, `joint_sample` and `tail_logpdf` take over.
    `centre` gives the transformed response's mean alone, where that exists and is quicker.
    """

    block: Callable[[slice], Distribution]
    width: int
    response: Response = Response()  # noqa: RUF009
    seed: int | None = None
    joint_sample: Callable[[int, np.random.Generator], np.ndarray] | None = None
    tail_logpdf: Callable[[slice, np.ndarray], np.ndarray] | None = None
    centre: Callable[[slice], np.ndarray] | None = field(default=None, kw_only=True)

    @property
    def mean(self) -> np.ndarray:
        """Of y, for each row. It raises where the tails are too heavy for one."""
        if self.centre and not self.response.steps:
            return self.transformed_mean
        return self._existing("mean", self.moments[0])

    @property
    def sd(self) -> np.ndarray:
        """Of y, for each row, likewise."""
        return np.sqrt(self._existing("sd", self.moments[1]))

    @cached_property
    def transformed_mean(self) -> np.ndarray:
        """The mean on the scale that the model describes, such as that of log y."""
        if self.centre:
            return np.concatenate([self.centre(rows) for rows in self._slices()])
        return self._collect(lambda _, block: block.moments()[0])

    @cached_property
    def median(self) -> np.ndarray:
        """Of y, for each row. It always exists."""
        return self.quantile(0.5)

    def quantile(self, q: Any) -> np.ndarray:
        """The value below which y falls with probability q. A list of q gives one row of values for each."""
        if np.ndim(q):
            levels = [check_probability("q", each) for each in q]
            levels = levels if self.response.increasing else [1 - level for level in levels]
            values = self._collect(lambda _, block: np.array([block.quantile(level) for level in levels]))
            return self.response.inverse(values)
        return self.quantile([q])[0]

    def interval(self, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of the equal-tailed interval."""
        tail = (1 - check_probability("prob", prob)) / 2
        lower, upper = self.quantile([tail, 1 - tail])
        return lower, upper

    def cdf(self, values: Any) -> np.ndarray:
        """The probability that y is at most a value: one for all rows, or one per row."""
        y = self._per_row(values)
        t = self.response.forward(y)
        below = self._collect(lambda rows, block: block.cdf(t[rows]))
        below = below if self.response.increasing else 1 - below
        outside = np.isnan(t) & ~np.isnan(y)
        return np.where(outside, y > self.median, below) if outside.any() else below

    def logpdf(self, observed: Any) -> np.ndarray:
        y = self._per_row(observed)
        t = self.response.forward(y)
        if self.tail_logpdf:
            values = np.concatenate([self.tail_logpdf(rows, t[rows]) for rows in self._slices()])
        else:
            values = self._collect(lambda rows, block: block.logpdf(t[rows]))
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(t) | np.isnan(y), values + self.response.log_jacobian(y), -np.inf)

    def expectation(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """E f(y) for each row, by quadrature, for a smooth f that acts on each element of an array."""
        return self._collect(lambda _, block: block.expectation(lambda t: function(self.response.inverse(t))))

    def sample(self, n: int = 1000, seed: int | None = None) -> np.ndarray:
        """n x rows. Without a seed of its own it takes the fit's."""
        rng = generator_for(n, len(self), self.seed if seed is None else seed)
        if self.joint_sample:
            return self.response.inverse(self.joint_sample(n, rng))
        return self.response.inverse(self._collect(lambda _, block: block.sample(n, rng)))

    def to_frame(self, prob: float = 0.9) -> pd.DataFrame:
        """`mean` and `sd` where they exist, `median`, the interval's `lower` and `upper`, and `extrapolated`."""
        tail = (1 - check_probability("prob", prob)) / 2
        moments = {"mean": self.moments[0], "sd": np.sqrt(self.moments[1])}
        columns = {name: values for name, values in moments.items() if not np.isinf(values).any()}
        columns |= dict(zip(("median", "lower", "upper"), self.quantile([0.5, tail, 1 - tail]), strict=True))
        return pd.DataFrame({**columns, "extrapolated": self.extrapolated}, index=self.index)

    def rows(self, rows: slice) -> "NumericPredictive":
        """The marginal distributions of a run of rows."""
        start, tails = rows.start, self.tail_logpdf

        def shifted(part: slice) -> slice:
            return slice(start + part.start, start + part.stop)

        return replace(
            self,
            index=self.index[rows],
            extrapolated=self.extrapolated[rows],
            block=lambda part: self.block(shifted(part)),
            joint_sample=None,
            centre=None,
            tail_logpdf=(lambda part, t: tails(shifted(part), t)) if tails else None,
        )

    def _slices(self) -> Iterator[slice]:
        step = max(64, _BLOCK_VALUES // self.width)
        return (slice(start, min(start + step, len(self))) for start in range(0, max(len(self), 1), step))

    def _collect(self, compute: Callable[[slice, Distribution], np.ndarray]) -> np.ndarray:
        return np.concatenate([compute(rows, self.block(rows)) for rows in self._slices()], axis=-1)

    @cached_property
    def moments(self) -> np.ndarray:
        """The means and the variances, infinite where they do not exist."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._collect(lambda _, block: np.array(_moments_of_y(block, self.response)))

    def _existing(self, name: str, values: np.ndarray) -> np.ndarray:
        if np.isinf(values).any():
            raise NotAvailable(
                f"The predictive {name} of {self.response.expression.label} does not exist: its tails are too heavy. "
                "Use the median, .quantile(0.5), and .interval()."
            )
        return values

    def _per_row(self, values: Any) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(values, dtype=float), len(self))
        except (TypeError, ValueError):
            raise PosterityError(f"Give one number, or one for each of the {len(self):,} predicted rows.") from None


def _moments_of_y(block: Distribution, response: Response) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of y, given the distribution of its transform t."""
    curved = [position for position, (kind, _, _) in enumerate(response.steps) if kind != "affine"]
    kinds = [response.steps[position][:2] for position in curved]
    if all(kind == "power" and power > 0 for kind, power in kinds) and curved:
        mean = block.expectation(response.inverse)
        variance = block.expectation(lambda t: (response.inverse(t) - mean) ** 2)
        order = math.prod(1 / power for _, power in kinds)
        return (mean if block.has_moment(order) else mean + math.inf), (
            variance if block.has_moment(2 * order) else mean + math.inf
        )
    if not curved:
        offset, slope = _undone(response.steps)
        mean, variance = block.moments()
    elif kinds == [("log", 0.0)]:
        shift, rate = _undone(response.steps[curved[0] + 1 :])
        offset, slope = _undone(response.steps[: curved[0]])
        first, second = block.log_moment(rate), block.log_moment(2 * rate)
        mean = np.exp(first + shift)
        variance = np.where(np.isinf(second), np.inf, mean**2 * np.expm1(second - 2 * first))
    else:  # A reciprocal, or a log of a log: a Gaussian t gives y no moments.
        infinite = block.quantile(0.5) + math.inf
        return infinite, infinite
    return offset + slope * mean, slope**2 * variance


def _undone(steps: tuple[Step, ...]) -> tuple[float, float]:
    """The offset and slope of the inverse of some affine steps."""
    offset, slope = 0.0, 1.0
    for _, a, b in reversed(steps):
        offset, slope = (offset - b) / a, slope / a
    return offset, slope
