"""Nats, bits, or any other base of the logarithm."""

import math
from numbers import Real

from ...tables.errors import PosterityError


def per_nat(base: float) -> float:
    """How many units of this base there are in a nat."""
    if isinstance(base, bool) or not isinstance(base, Real) or not 1 < base < math.inf:
        raise PosterityError(f"base must be a number above 1, such as 2 for bits or math.e for nats, not {base!r}.")
    return 1 / math.log(base)


def unit_name(base: float) -> str:
    return {math.e: "nats", 2: "bits"}.get(base, f"digits of base {base:g}")
