"""A positive parameter that sets a spread: fixed or learnt, stated as a standard deviation or as a precision."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..tables.errors import PosterityError
from .priors import Prior


def check_scale(name: str, value: object) -> None:
    """A scale is left to its default, fixed at a positive number, or given a prior."""
    if value is None or isinstance(value, Prior):
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise PosterityError(f"{name} must be a positive number or a po.Prior, not {value!r}.")


@dataclass(frozen=True)
class Scale:
    """A scale and its *axis*: the whole real line, mapped onto the prior's support as PyMC maps it.

    Densities are smooth along the axis even where the prior ends abruptly, which is what quadrature needs.
    """

    name: str
    prior: Prior | float
    is_precision: bool = False
    is_default: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.prior, Prior):
            self.prior.check_single()
        if isinstance(self.prior, Prior) and not self.prior.is_hierarchical and self.prior.support[0] < 0:
            raise PosterityError(
                f"{self.name} is positive, but its prior {self.prior} allows negative values. "
                "Use one such as HalfNormal, Exponential, Gamma or TruncatedNormal with lower=0."
            )

    @property
    def is_learnt(self) -> bool:
        return isinstance(self.prior, Prior)

    def value(self, axis: np.ndarray) -> np.ndarray:
        """The parameter as stated, at points of the axis."""
        if not isinstance(self.prior, Prior):
            return np.full(np.shape(axis), float(self.prior))
        low, high = self.prior.support
        return low + (np.exp(axis) if high == math.inf else (high - low) / (1 + np.exp(-axis)))

    def axis(self, value: np.ndarray) -> np.ndarray:
        """The inverse of `value`."""
        if not isinstance(self.prior, Prior):
            return np.zeros(np.shape(value))
        low, high = self.prior.support
        return np.log(value - low) - (0 if high == math.inf else np.log(high - value))

    def precision(self, axis: np.ndarray) -> np.ndarray:
        return self.value(axis) if self.is_precision else self.value(axis) ** -2.0

    def log_slope(self, axis: np.ndarray) -> np.ndarray:
        """ln d value / d axis."""
        if not isinstance(self.prior, Prior):
            return np.zeros(np.shape(axis))
        low, high = self.prior.support
        return axis if high == math.inf else math.log(high - low) - np.logaddexp(0, axis) - np.logaddexp(0, -axis)

    def log_prior(self, axis: np.ndarray) -> np.ndarray:
        """The prior's log density along the axis."""
        if not isinstance(self.prior, Prior):
            return np.zeros(np.shape(axis))
        return self.prior.log_density(self.value(axis)) + self.log_slope(axis)

    def span(self, least_sd: float, most_sd: float) -> tuple[float, float]:
        """A stretch of the axis on which to start looking, given the sds that the data make plausible."""
        if not isinstance(self.prior, Prior):
            return 0.0, 0.0
        low, high = (most_sd**-2, least_sd**-2) if self.is_precision else (least_sd, most_sd)
        if (width := self.prior.support[1] - self.prior.support[0]) < math.inf:
            return min(math.log(low / width), -8.0), 8.0
        return math.log(low), math.log(high)

    @property
    def gaussian_tail(self) -> float:
        """s such that the prior of the sd falls at least as fast as exp(-sd² / 2s²); infinite if none does."""
        if not isinstance(self.prior, Prior):
            return 0.0
        if self.prior.is_hierarchical:
            return math.inf
        if self.is_precision:
            if self.prior.name == "InverseGamma" and self.prior.numbers:
                return (2 * self.prior.numbers["beta"]) ** -0.5
            return 0.0 if self.prior.support[0] > 0 else math.inf
        if self.prior.support[1] < math.inf:
            return 0.0
        is_normal = self.prior.name in ("HalfNormal", "TruncatedNormal")
        return (self.prior.numbers or dict(self.prior.arguments)).get("sigma", 1.0) if is_normal else math.inf

    def declare(self) -> Any:
        """Add it to the current PyMC model if it is learnt, and give the standard deviation."""
        import pymc as pm

        # A default follows the data's spread. Held as data, it lets a compiled model serve other rows.
        if isinstance(self.prior, Prior):
            value = self.prior.declare(self.name, as_data=self.is_default)
        else:
            value = pm.Data(self.name, float(self.prior)) if self.is_default else np.float64(self.prior)
        return value**-0.5 if self.is_precision else value

    def __str__(self) -> str:
        return f"{self.name} ~ {self.prior}" if self.is_learnt else f"{self.name} = {self.prior:.4g}"

    def state(self) -> dict[str, Any]:
        return {**vars(self), "prior": self.prior.state() if isinstance(self.prior, Prior) else float(self.prior)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Scale":
        prior = Prior.restore(state["prior"]) if isinstance(state["prior"], Mapping) else state["prior"]
        return cls(state["name"], prior, state["is_precision"], state["is_default"])
