"""What the cells of a text column look like. Evidence from chunks merges, so it is the same wherever they are cut."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .dates import ORDERS, parse_dates
from .numerals import CURRENCY, PATTERNS, WITH_UNIT
from .options import ReadOptions

# An NA without quotes in a file that quotes its text, which is how R tells a gap from a label.
BARE_NA = "\ue000NA"
# No value in a column of numbers, dates or booleans. Among words they may be labels.
GAPS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NV", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "None", "\\N", "."),
)
MANY = 20


class Cell(NamedTuple):
    """An example for a message."""

    text: str
    place: str


@dataclass
class Evidence:
    """For each trait, how many cells have it and the first that does.

    Traits: filled, blank, number, whole, date, boolean, measure (a number and its unit); "only ." and "only ," for
    numbers that need that decimal mark, and "either ." and "either ," for those that it changes; "not number",
    "not date" and "not dmy" (or another order); "code" for zero-padded digits; "long" for more digits than a float
    holds, and "huge" for more than an integer does.
    """

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, Cell] = field(default_factory=dict)
    gaps: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    # Distinct cells, collected only until there are too many to be a handful of labels.
    numbers: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)

    def absorb(self, later: "Evidence") -> None:
        """Add the evidence of later rows."""
        self.counts.update(later.counts)
        self.first = later.first | self.first
        self.gaps |= later.gaps
        self.units |= later.units
        for mine, theirs in ((self.numbers, later.numbers), (self.words, later.words)):
            if len(mine) <= MANY:
                mine |= theirs


def flags(mask: pa.Array) -> np.ndarray:
    """An Arrow mask for NumPy, with null as False."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def among(text: pa.Array, words: tuple[str, ...] | frozenset[str]) -> pa.Array:
    """Which cells are one of `words`."""
    return pc.is_in(text, pa.array(list(words), text.type))


def blank_out(text: pa.Array, mask: pa.Array) -> pa.Array:
    """The cells, with null under the mask."""
    return pc.if_else(mask, pa.scalar(None, text.type), text) if mask.true_count else text


def trim(text: pa.Array) -> pa.Array:
    """The cells without stray spaces, in one Unicode form so that equal labels compare equal."""
    text = pc.utf8_trim(text, " \0\x1a\t\r\n\xa0\u202f\u2009\u3000\u200b\ufeff")
    if not pc.string_is_ascii(text).false_count:
        return text
    return pc.utf8_normalize(pc.replace_substring(text, "\xa0", " "), "NFC")


def examine(text: pa.Array, options: ReadOptions, where: Callable[[int], str]) -> tuple[Evidence, pa.Array | None]:
    """The evidence in some cells, and their values too if they are plain numbers or ISO dates."""
    evidence = Evidence()
    if options.missing_words:
        text = blank_out(text, among(text, options.missing_words))
    values = _examine_plain(text, evidence, where)
    if values is None:
        evidence = Evidence()
        _examine_distinct(text, evidence, options, where)
    return evidence, values


def plain_values(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow's own conversion, if it takes every cell."""
    try:
        # A cast that fails still visits every cell, and slowly, so a few go first.
        if len(text) > 64:
            text[:32].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _examine_plain(text: pa.Array, evidence: Evidence, where: Callable[[int], str]) -> pa.Array | None:
    """The quick way through a clean column, which gives the same evidence as the thorough one."""
    gaps = ("", BARE_NA, *GAPS)
    start = text[:64].to_pylist()
    first = next((cell for cell in start if cell and cell not in gaps), "0")
    if first[0] not in "0123456789-+.":
        return None
    kinds = [pa.timestamp("us")] if first[4:5] == "-" == first[7:8] else [pa.int64(), pa.float64()]["." in first :]

    def cast(cells: pa.Array) -> pa.Array | None:
        return next((values for kind in kinds if (values := plain_values(cells, kind)) is not None), None)

    values = cast(text)
    if values is None or (values.type == pa.float64() and pc.is_nan(values).true_count):
        empty = among(text, gaps)
        if not empty.true_count:
            return None
        evidence.gaps = set(text.filter(empty).unique().to_pylist()) - {""}
        text = blank_out(text, empty)
        if (values := cast(text)) is None:
            return None
    filled = len(text) - text.null_count
    evidence.counts.update(filled=filled, blank=text.null_count)

    def record(trait: str, mask: pa.Array) -> bool:
        if mask.true_count:
            position = 0 if mask[0].as_py() else pc.index(mask, True).as_py()
            evidence.first[trait] = Cell(text[position].as_py(), where(position))
            evidence.counts[trait] = mask.true_count
        return bool(mask.true_count)

    distinct = set(start).difference((None, *gaps))
    if len(distinct) <= MANY and len(text) > 64:
        distinct = set(text.unique().drop_null()[: MANY + 1].to_pylist())
    if pa.types.is_timestamp(values.type):
        record("not number", text.is_valid())
        evidence.counts["date"], evidence.words = filled, distinct
        return values
    evidence.numbers = distinct
    record("number", text.is_valid())
    if "number" in evidence.first:
        evidence.first["not date"] = evidence.first["number"]
    if values.type == pa.int64():
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), pa.scalar(1)))
        extremes = pc.min_max(values).as_py().values()
        if padded.true_count or (filled and max(map(abs, extremes)) >= 10**15):
            return None
        evidence.counts["whole"] = filled
        return values
    only_point = r"^[-+]?(?:(?:0\d*|\d{4,})?\.|\d+\.(?:\d{0,2}|\d{4,})(?:\D|$))"
    if start[0] == first and re.match(only_point, first):
        evidence.first["only ."] = evidence.first["number"]
    elif not record("only .", pc.match_substring_regex(text[:32], only_point)):
        if pc.match_substring_regex(text, r"^[-+]?\d{16,}$|^\+\d+$").true_count:
            return None
        record("only .", pc.match_substring_regex(text, only_point))
        record("either .", pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}\.\d{3}(?:\D|$)"))
    return values


def _examine_distinct(text: pa.Array, evidence: Evidence, options: ReadOptions, where: Callable[[int], str]) -> None:
    encoded = text.dictionary_encode()
    cells = trim(encoded.dictionary)
    codes = encoded.indices.fill_null(len(cells)).to_numpy()
    weights = np.bincount(codes, minlength=len(cells) + 1)[:-1]

    def matching(pattern: str) -> np.ndarray:
        return flags(pc.match_substring_regex(cells, pattern))

    def record(trait: str, mask: np.ndarray) -> None:
        if mask.any():
            # A dictionary lists values in order of appearance.
            code = int(mask.argmax())
            evidence.first[trait] = Cell(cells[code].as_py(), where(int((codes == code).argmax())))
            evidence.counts[trait] = int(weights[mask].sum())

    def few(mask: np.ndarray) -> set[str]:
        return set(cells.filter(mask).unique()[: MANY + 1].to_pylist())

    gap = flags(among(cells, (BARE_NA, *GAPS)))
    filled = ~gap & ~flags(among(cells, ("", *options.missing_words)))
    evidence.gaps = few(gap)
    evidence.counts["filled"] = int(weights[filled].sum())
    evidence.counts["blank"] = len(text) - evidence.counts["filled"]
    evidence.counts["boolean"] = int(weights[filled & matching("(?i)^(?:true|false)$")].sum())
    number = date = np.zeros(len(cells), bool)
    if matching(r"\d|(?i:^.?inf(?:inity)?$)").any():
        point, comma = (filled & matching(PATTERNS[mark]) for mark in ".,")
        number = point | comma
        record("number", number)
        record("only .", point & ~comma)
        record("only ,", comma & ~point)
        record("either .", point & comma & matching(r"\."))
        record("either ,", point & comma & matching(","))
        record("code", number & matching(r"^0\d+$"))
        record("long", number & matching(r"^[-+]?\d{16,}$"))
        if "long" in evidence.first:
            past = flags(pc.greater(pc.utf8_ltrim(cells, "+-"), str(2**63 - 1))) & matching(r"^[-+]?\d{19}$")
            record("huge", past | matching(r"^[-+]?\d{20,}$"))
        record("whole", number & matching(r"^[-+]?\d+$"))
        if number.any():
            units = pc.extract_regex(cells.filter(number), f"(?P<unit>%|{CURRENCY})").drop_null()
            evidence.units = set(units.field("unit").unique().to_pylist())
        if (filled & ~number).any():
            record("measure", filled & ~number & matching(WITH_UNIT))
            date = _examine_dates(cells, filled & ~number, record)
    record("not number", filled & ~number)
    record("not date", filled & ~date)
    evidence.numbers, evidence.words = few(number), few(filled & ~number)


def _examine_dates(cells: pa.Array, possible: np.ndarray, record: Callable[[str, np.ndarray], None]) -> np.ndarray:
    ordered = pc.match_substring_regex(cells, r"^\d\d?[-/]\d").true_count
    dates = {order: parse_dates(cells, order) for order in (ORDERS if ordered else ORDERS[:1])}
    date = possible & np.any([~np.isnat(values) for values in dates.values()], axis=0)
    record("date", date)
    if ordered:
        for order, values in dates.items():
            record(f"not {order}", date & np.isnat(values))
        record("either order", date & (dates["dmy"] != dates["mdy"]))
    return date
