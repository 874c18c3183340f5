"""The curse of dimensionality, in numbers."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from ...tables import columns, limits
from ...tables.errors import PosterityError, check_count
from .estimate import check_number

_MOST_COUNTED = 10_000


def polynomial_terms(inputs: int, degree: int) -> int:
    """The coefficients of a polynomial of degree M in D inputs, the constant included: (D + M)! / (D! M!).

    `Polynomial` makes the same count first, and refuses a basis that is too large before building any of it.
    """
    inputs, degree = check_count("inputs", inputs, 0), check_count("degree", degree, 0)
    limits.require(min(inputs, degree), _MOST_COUNTED, "inputs and degrees at once", "Make one of them smaller.")
    return columns.polynomial_terms(inputs, degree)


def shell_fraction(dimension: Any, thickness: Any) -> Any:
    """The share of a unit ball's volume that lies within `thickness` of its surface: 1 - (1 - thickness)^D."""
    depth = np.asarray(thickness)
    if depth.dtype.kind not in "fiu" or not np.all((depth >= 0) & (depth <= 1)):
        raise PosterityError(f"thickness is a share of the radius, from 0 to 1, not {thickness!r}.")
    with np.errstate(divide="ignore"):
        return _plain(-np.expm1(_dimensions(dimension) * np.log1p(-depth.astype(float))))


def sphere_volume(dimension: Any, radius: float = 1.0) -> Any:
    """The volume inside a sphere. At a radius of 1/2, that is its share of the unit cube around it."""
    size = _dimensions(dimension)
    return _plain(np.exp(size * math.log(math.sqrt(math.pi) * _positive("radius", radius)) - gammaln(size / 2 + 1)))


def gaussian_radius(dimension: int, sd: float = 1.0) -> Any:
    """The SciPy distribution of the distance from the centre of a spherical Gaussian. It peaks at sd √(D - 1)."""
    from scipy.stats import chi

    return chi(check_count("dimension", dimension), scale=_positive("sd", sd))


def _dimensions(dimension: Any) -> np.ndarray:
    sizes = np.asarray(dimension)
    if sizes.dtype.kind not in "iu" or np.any(sizes < 1):
        raise PosterityError(f"dimension must be a whole number from 1 up, not {dimension!r}.")
    return sizes


def _positive(name: str, value: float) -> float:
    if not 0 < check_number(name, value) < math.inf:
        raise PosterityError(f"{name} must be positive and finite, not {value!r}.")
    return float(value)


def _plain(values: np.ndarray) -> Any:
    return values if values.ndim else float(values)
