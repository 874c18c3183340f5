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
from .strings import BLANKS, among, blank_out, flags, plain_values, trim

MANY = 20
# Every number and date matches this, and few labels do. It is written for both Python and Arrow.
MAY_BE_A_VALUE = (
    r"(?i)^[^a-z]*(?:\d|inf(?:inity)?$|(?:US|R)\$|USD|EUR|GBP|CHF)"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d\d"
)
_NO_VALUE = {None, *BLANKS}
_GLANCE = 64
# A number whose point cannot be a separator of thousands.
_ONLY_POINT = re.compile(r"^[-+]?(?:(?:0\d*|\d{4,})?\.|\d+\.(?:\d{0,2}|\d{4,})(?:\D|$))")
_FLOAT_DIGITS = 15
_ONE = pa.scalar(1, pa.int32())

type _Record = Callable[[str, np.ndarray], None]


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


def examine(text: pa.Array, options: ReadOptions, where: Callable[[int], str]) -> tuple[Evidence, pa.Array]:
    """The evidence in some cells, and a head start for converting them.

    That is their values if they are plain numbers or ISO dates, and otherwise their dictionary encoding.
    """
    given = blank_out(text, among(text, options.missing_words)) if options.missing_words else text
    if plain := _examine_plain(given, where):
        return plain
    encoded = text.dictionary_encode()
    return _examine_distinct(encoded, options, where), encoded


def _plain_kinds(glance: list[str]) -> list[pa.DataType]:
    """The types worth trying on a column that starts with these cells."""
    first = glance[0] if glance else "0"
    if first[0] not in "0123456789-+.":
        return []
    if first[4:5] == "-" == first[7:8]:
        return [pa.timestamp("us")]
    return [pa.float64()] if "." in "".join(glance) else [pa.int64(), pa.float64()]


def _examine_plain(text: pa.Array, where: Callable[[int], str]) -> tuple[Evidence, pa.Array] | None:
    """The quick way through a clean column, which leads to the same reading as the thorough one."""
    glance = {at: cell for at, cell in enumerate(text[:_GLANCE].to_pylist()) if cell not in _NO_VALUE}
    decimal = "," if "," in "".join(glance.values()) else "."
    pointed = {at: cell.replace(decimal, ".") for at, cell in glance.items()}
    decisive = next((at for at, cell in pointed.items() if _ONLY_POINT.match(cell)), None)
    kinds = _plain_kinds(list(pointed.values()))
    if not kinds or (decimal == "," and decisive is None) or (values := plain_values(text, kinds, decimal)) is None:
        return None
    gaps: set[str] = set()
    if values.null_count > text.null_count:
        gaps = set(text.filter(values.is_null()).unique().to_pylist()) - {"", None}
        text = blank_out(text, values.is_null())
    filled = len(text) - text.null_count
    evidence = Evidence(Counter(filled=filled, blank=text.null_count), gaps=gaps)
    if not filled:
        return evidence, values

    def cell(position: int) -> Cell:
        return Cell(text[position].as_py(), where(position))

    def record(trait: str, pattern: str) -> None:
        if (position := pc.index(pc.match_substring_regex(text, pattern), True).as_py()) >= 0:
            evidence.first[trait] = cell(position)

    first = cell(min(glance) if glance else pc.index(text.is_valid(), True).as_py())
    distinct = set(glance.values())
    if len(distinct) <= MANY and len(text) > _GLANCE:
        distinct = set(text.unique()[: MANY + 2].to_pylist()) - _NO_VALUE
    if pa.types.is_timestamp(values.type):
        evidence.first["not number"], evidence.counts["date"], evidence.words = first, filled, distinct
        return evidence, values
    evidence.first["number"] = evidence.first["not date"] = first
    evidence.counts["number"], evidence.numbers = filled, distinct
    if pa.types.is_integer(values.type):
        evidence.counts["whole"] = filled
        return None if _has_codes(text) else (evidence, values)
    if decisive is not None:
        evidence.first[f"only {decimal}"] = cell(decisive)
    elif pc.match_substring_regex(text, r"^[-+]?\d{16,}$|^\+\d+$").true_count:
        return None
    else:
        record("only .", _ONLY_POINT.pattern)
        record("either .", r"^[-+]?[1-9]\d{0,2}\.\d{3}(?:\D|$)")
    return evidence, values


def _has_codes(text: pa.Array) -> bool:
    """Whether some have zeros in front, or more digits than a float holds."""
    lengths = pc.binary_length(text)
    if pc.max(lengths).as_py() > _FLOAT_DIGITS:
        return True
    return bool(pc.and_(pc.starts_with(text, "0"), pc.greater(lengths, _ONE)).true_count)


def _examine_distinct(encoded: pa.DictionaryArray, options: ReadOptions, where: Callable[[int], str]) -> Evidence:
    evidence, cells = Evidence(), trim(encoded.dictionary)
    codes = (encoded.indices.fill_null(len(cells)) if encoded.null_count else encoded.indices).to_numpy()
    weights = np.bincount(codes, minlength=len(cells) + 1)[:-1]

    def record(trait: str, mask: np.ndarray) -> None:
        if mask.any():
            # A dictionary lists values in order of appearance.
            code = int(mask.argmax())
            evidence.first[trait] = Cell(cells[code].as_py(), where(int((codes == code).argmax())))
            evidence.counts[trait] = int(weights[mask].sum())

    def few(mask: np.ndarray) -> set[str]:
        return set(cells.filter(mask).unique()[: MANY + 1].to_pylist()) if mask.any() else set()

    filled = ~flags(among(cells, (*BLANKS, *options.missing_words)))
    evidence.gaps = few(~filled) - {"", *options.missing_words}
    evidence.counts["filled"] = int(weights[filled].sum())
    evidence.counts["blank"] = len(codes) - evidence.counts["filled"]
    evidence.counts["boolean"] = int(weights[filled & flags(among(pc.ascii_lower(cells), ("true", "false")))].sum())
    number = date = np.zeros(len(cells), bool)
    if _matching(cells, MAY_BE_A_VALUE).any():
        point, comma = (filled & _matching(cells, PATTERNS[mark]) for mark in ".,")
        number = point | comma
        if number.any():
            _examine_numbers(cells, point, comma, record)
            units = pc.extract_regex(cells.filter(number), f"(?P<unit>%|{CURRENCY})").drop_null()
            evidence.units = set(units.field("unit").unique().to_pylist())
        if (filled & ~number).any():
            record("measure", filled & ~number & _matching(cells, WITH_UNIT))
            date = _examine_dates(cells, filled & ~number, record)
    record("not number", filled & ~number)
    record("not date", filled & ~date)
    evidence.numbers, evidence.words = few(number), few(filled & ~number)
    return evidence


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, pattern))


def _examine_numbers(cells: pa.Array, point: np.ndarray, comma: np.ndarray, record: _Record) -> None:
    """`point` and `comma` mark the cells that are numbers under each decimal mark."""
    whole = _matching(cells, r"^[-+]?\d+$") & point
    record("number", point | comma)
    record("only .", point & ~comma)
    record("only ,", comma & ~point)
    for mark in ".,":
        record(f"either {mark}", point & comma & flags(pc.match_substring(cells, mark)))
    record("whole", whole)
    if whole.any():
        digits = pc.utf8_ltrim(cells, "+-")
        lengths = pc.binary_length(digits).to_numpy()
        record("code", whole & (lengths > 1) & flags(pc.starts_with(cells, "0")))
        record("long", whole & (lengths > _FLOAT_DIGITS))
        record("huge", whole & ((lengths > 19) | ((lengths == 19) & flags(pc.greater(digits, str(2**63 - 1))))))


def _examine_dates(cells: pa.Array, possible: np.ndarray, record: _Record) -> np.ndarray:
    ordered = pc.match_substring_regex(cells, r"^\d\d?[-/]\d").true_count
    dates = {order: parse_dates(cells, order) for order in (ORDERS if ordered else ORDERS[:1])}
    date = possible & np.any([~np.isnat(values) for values in dates.values()], axis=0)
    record("date", date)
    if ordered:
        for order, values in dates.items():
            record(f"not {order}", date & np.isnat(values))
        record("either order", date & (dates["dmy"] != dates["mdy"]))
    return date
