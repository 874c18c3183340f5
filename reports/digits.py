"""Numbers as text, with the digits that their uncertainty supports."""

import math
from collections.abc import Sequence

_PLAIN_DIGITS = 4
_MOST_DIGITS = 15


def number(value: float, error: float | None = None) -> str:
    """A value rounded where its error has its second significant digit. Without an error it keeps four digits.

    A missing value is empty.
    """
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    if error is not None and 0 < error < math.inf:
        place = max(_exponent(error, 2) - 1, _exponent(value, _MOST_DIGITS) - _MOST_DIGITS + 1 if value else -323)
        return _written(value, place)
    if not value:
        return "0"
    place = _exponent(value, _PLAIN_DIGITS) - _PLAIN_DIGITS + 1
    digits, mark, power = _written(value, min(place, 0) if place < 5 else place).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + mark + power


def percent(share: float) -> str:
    """A share in whole percent, with more digits only where it would round to none or all."""
    if math.isnan(share):
        return ""
    gap = min(share, 1 - share)
    if not 0 < gap < 0.01:
        return f"{share:.0%}"
    return f"{share:.1%}" if gap >= 0.001 else "<0.1%" if share < 0.5 else ">99.9%"


def level(prob: float) -> str:
    """The probability of an interval, as it was asked for."""
    return f"{100 * prob:.10g}%"


def ticks(values: Sequence[float]) -> list[str]:
    """Round values along an axis, with the fewest digits that give each of them exactly."""
    sizes = [abs(value) for value in values if value]
    if len(values) < 2 or not sizes:
        return [number(value) for value in values]
    if min(values) > 0 and max(sizes) >= 100 * min(sizes):  # A logarithmic axis.
        return [
            number(value) if 1e-3 <= value < 1e5 else _written(value, _exponent(value, 1), True) for value in values
        ]
    step, place = abs(values[1] - values[0]), _exponent(max(sizes), 1)
    while 10.0**place > step / 100 and any(abs(round(float(v), -place) - v) > step / 1000 for v in values):
        place -= 1
    is_long = (place > 4 and max(sizes) >= 1e7) or max(sizes) < 1e-3
    return [_written(value, place if is_long else min(place, 0), is_long) for value in values]


def _exponent(value: float, digits: int) -> int:
    """The power of ten of a value, once it is rounded to some significant digits."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def _written(value: float, place: int, as_power: bool = False) -> str:
    """Rounded to a multiple of 10 ** place."""
    if not as_power and place <= 0 and (place >= -6 or abs(value) >= 1e-3):
        return f"{value:z.{-place}f}"
    if not as_power and 0 < place < 5 and abs(value) < 1e15:
        return f"{round(float(value), -place):z.0f}"
    if not (rounded := round(float(value), -place)):
        return "0"
    digits, _, power = f"{rounded:.{max(_exponent(rounded, _MOST_DIGITS) - place, 0)}e}".partition("e")
    return f"{digits}e{int(power)}"
