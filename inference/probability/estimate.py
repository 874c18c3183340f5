"""A computed number that says how it was found, and the checks on the numbers that go in."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...tables.errors import PosterityError, check_count

EXACT, QUADRATURE, MONTE_CARLO = "exact", "quadrature", "Monte Carlo"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(NDArrayOperatorsMixin):
    """A `value`, its numerical `error` (by Monte Carlo, one standard error) and the `method` that gave it.

    The value is a float, or has an entry for each predicted row or each column. In arithmetic it acts as that value.
    """

    value: Any
    error: Any = 0.0
    method: str = EXACT

    def __post_init__(self) -> None:
        for name in ("value", "error"):
            if np.ndim(getattr(self, name)) == 0:
                object.__setattr__(self, name, float(getattr(self, name)))

    def scaled(self, factor: Any) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor), self.method)

    def __float__(self) -> float:
        return float(np.asarray(self.value).item())

    def __round__(self, digits: int = 0) -> Any:
        return np.round(self.value, digits)

    def __getitem__(self, key: Any) -> Any:
        return self.value[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(x.value if isinstance(x, Estimate) else x for x in inputs), **options)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        if np.ndim(self.value):
            largest = np.fmax.reduce(np.ravel(self.error), initial=0.0)
            return f"{self.value}\n({self.method}{f', errors up to {largest:.2g}' if largest else ''})"
        if not 0 < self.error < math.inf or self.error < 1e-7 * abs(self.value):
            return f"{self.value:.7g} ({self.method})"
        digits = 2 + max(0, math.floor(math.log10(abs(self.value) or self.error)) - math.floor(math.log10(self.error)))
        return f"{format(self.value, f'#.{digits}g').rstrip('.')} ± {self.error:.2g} ({self.method})"


def check_number(name: str, value: object) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise PosterityError(f"{name} must be a number, not {value!r}.")
    return float(value)


def generator(seed: object) -> np.random.Generator:
    return np.random.default_rng(check_count("seed", seed, 0))
