"""The errors that users meet, and the wording that they share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral


class PosterityError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class NotAvailable(PosterityError):
    """A result that this model or route cannot offer. Comparisons and reports print the reason in its place."""


@contextmanager
def named(subject: str) -> Iterator[None]:
    """Say which of several models or groups an error is about."""
    try:
        yield
    except PosterityError as error:
        raise type(error)(f"{subject}: {error}") from None


def check_count(name: str, value: object, least: int = 1) -> int:
    """An argument that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PosterityError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:80]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def choices(wanted: str, valid: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest valid one, and the valid ones."""
    valid = list(valid)
    near = get_close_matches(wanted, valid, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from {listed(valid, 16)}."


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
