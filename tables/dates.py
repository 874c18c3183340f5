"""Dates as people write them: 2024-01-31, 31/01/24, Jan 31, 2024, each with or without a time of day."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ORDERS = ("dmy", "mdy", "ymd")

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_NAME = "(?:" + "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS) + "|sept)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)"
_MONTH = r"(?P<month>\d\d?)"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?P<ahead>[-+]\d\d):?(?P<ahead_minutes>\d\d)?)?)?"
)
_CERTAIN = (
    rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
    rf"(?P<year>\d{{4}})年{_MONTH}月{_DAY}日",
    rf"{_WEEKDAY}{_DAY}(?:st|nd|rd|th|\.)?[- /]?(?P<month>{_NAME})\.?,?[- /]?{_YEAR}",
    rf"{_WEEKDAY}(?P<month>{_NAME})\.?[- ]{_DAY}(?:st|nd|rd|th)?,?[- ]{_YEAR}",
    rf"(?P<month>{_NAME})\.?[- ](?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[- ](?P<month>{_NAME})",
    r"(?P<year>(?:1[6-9]|2[01])\d\d)-(?P<month>\d\d)",
    # Every country that writes dots puts the day first.
    rf"{_DAY}\. ?{_MONTH}\. ?(?P<year>\d{{4}})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
)
_BY_ORDER = {
    "dmy": rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}",
    "mdy": rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",
    "ymd": r"(?P<year>\d\d)[-/](?P<month>\d\d)[-/](?P<day>\d\d)",
}
_ROUGHLY = rf"(?i)^(?:\d+[-/.年] ?\d|.{{0,17}}{_NAME}.*\d\d|\d{{4}}[- ]{_NAME})"
NO_DATE = np.datetime64("NaT", "us")


def parse_dates(text: pa.Array, order: str) -> np.ndarray:
    """Each cell as a time in UTC, or NaT where it is no date under that order of day, month and year."""
    dates = np.full(len(text), NO_DATE)
    left = np.flatnonzero(pc.match_substring_regex(text, _ROUGHLY).to_numpy(zero_copy_only=False))
    for spelling in (_BY_ORDER[order], *_CERTAIN):
        if not len(left):
            break
        parts = pc.extract_regex(text.take(left), f"(?i)^{spelling}{_TIME}$")
        found = parts.is_valid().to_numpy(zero_copy_only=False)
        if found.any():
            dates[left[found]] = _assemble(parts.drop_null())
            left = left[~found]
    return dates


def _assemble(parts: pa.StructArray) -> np.ndarray:
    def number(name: str) -> np.ndarray:
        digits = pc.replace_substring(parts.field(name), ",", ".")
        return pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()).to_numpy()

    year = number("year")
    # Two-digit years turn over where spreadsheets' do, at 1930.
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = year + short * np.where(year < 30, 2000, 1900)
    names = pc.utf8_lower(pc.utf8_slice_codeunits(parts.field("month"), 0, 3))
    named = pc.index_in(names, pa.array([month[:3] for month in _MONTHS], names.type))
    month = number("month") if named.null_count else named.to_numpy() + 1
    day = number("day") if "day" in parts.type.names else np.ones(len(parts))
    hour, minute, second = number("hour"), number("minute"), number("second")
    half = pc.utf8_lower(parts.field("half")).to_numpy(zero_copy_only=False)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    ahead = number("ahead")
    offset = 60 * ahead + np.copysign(number("ahead_minutes"), ahead)

    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months + (day - 1).astype(np.int64).astype("timedelta64[D]")
    real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    real &= (hour <= 24) & (minute < 60) & (second < 61)
    microseconds = np.rint(((hour * 60 + minute - offset) * 60 + second) * 1e6).astype(np.int64)
    return np.where(real, days + microseconds.astype("timedelta64[us]"), NO_DATE)
