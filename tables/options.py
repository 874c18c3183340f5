"""The choices that settle what a file leaves open."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import PosterityError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is taken from the file itself.

    sheet: a workbook's sheet, by name or by number from 1.
    missing: the spellings of a missing value. Given any, no other word in a text column is missing.
    separator: the character between cells.
    decimal: "." or ",".
    encoding: a name that Python knows, such as "cp1250".
    dates: the order of day, month and year, as "dmy", "mdy" or "ymd".
    header: the line or spreadsheet row of the column names, from 1.
    """

    sheet: str | int | None = None
    missing: Iterable[str | float] | str | float | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    dates: str | None = None
    header: int | None = None

    def __post_init__(self) -> None:
        if self.missing is not None:
            object.__setattr__(self, "missing", self.missing_words)
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not isinstance(separator, str) or len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise self._refusal("separator", "one character, such as ';', or 'tab'")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise self._refusal("decimal", "'.' or ','")
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise self._refusal("dates", "'dmy', 'mdy' or 'ymd'")
        if self.header is not None and (not isinstance(self.header, int) or self.header < 1):
            raise self._refusal("header", "a line number, counting from 1")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                raise self._refusal("encoding", "the name of a text encoding, such as 'utf-8' or 'cp1252'") from None

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The spellings in `missing`, as text."""
        if self.missing is None:
            return ()
        words = (
            [self.missing] if isinstance(self.missing, str) or not isinstance(self.missing, Iterable) else self.missing
        )
        return tuple(str(word).strip() for word in words)

    def _refusal(self, name: str, expected: str) -> PosterityError:
        return PosterityError(f"The option {name} (--{name}) must be {expected}, not {getattr(self, name)!r}.")


def option(name: str, value: str | int) -> str:
    """An option as it is typed on the command line and in Python, for a message."""
    typed = value if str(value).isalnum() else repr(value)
    return f"--{name} {typed} or po.read(..., {name}={value!r})"
