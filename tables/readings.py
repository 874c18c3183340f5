"""From the evidence in text columns to what they hold, or to the reason that this cannot be told."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .dates import ORDERS, parse_dates
from .errors import listed
from .evidence import MANY, Cell, Evidence
from .numerals import parse_numbers
from .options import ReadOptions, option
from .strings import BARE_NA, BLANKS, GAPS, among, blank_out, has_point, plain_values, trim

type Kind = Literal["integer", "number", "boolean", "date", "text"]
AS_LABELS = " If the column holds labels, write C("  # The last remedy for a column, which needs a formula.


class Remark(str):
    """A note on how some columns were read, which a fit that uses none of them need not repeat."""

    columns: frozenset[str]

    def __new__(cls, text: str, columns: Iterable[str] = ()) -> "Remark":
        remark = super().__new__(cls, text)
        remark.columns = frozenset(columns)
        return remark


@dataclass(frozen=True)
class Reading:
    """How to convert a column's cells.

    A column with a `problem` stays text, and may be used only as labels. So may `codes`, such as 02134, which
    are numbers otherwise; `exact_as_text` is for those that a number would not hold in full.
    `style` is the decimal mark or the order of dates.
    """

    kind: Kind
    missing: frozenset[str]
    style: str = ""
    problem: str | None = None
    codes: bool = False
    exact_as_text: bool = False


@dataclass(frozen=True)
class Context:
    """What is known of the cells' origin. `typed` is for text that its owner could have stored as numbers."""

    options: ReadOptions
    separator: str = ","
    typed: bool = False


def decide(columns: Mapping[str, Evidence], context: Context) -> tuple[dict[str, Reading], list[str]]:
    """Each column's reading, and notes on them. A column that leaves something open follows the others."""
    judge = _Judge(columns, context)
    return {name: judge.reading(name, evidence) for name, evidence in columns.items()}, judge.notes()


def _shown(cell: Cell) -> str:
    return f"{cell.text[:60]!r} in {cell.place}"


def _mostly(evidence: Evidence, trait: str) -> bool:
    return evidence.counts[trait] > 0 and 2 * evidence.counts[trait] >= evidence.counts["filled"]


def _holds_numbers(evidence: Evidence) -> bool:
    has_decimals = "only ." in evidence.first or "only ," in evidence.first
    if has_decimals and len(evidence.numbers) > 3 and 5 * evidence.counts["number"] > evidence.counts["filled"]:
        return True
    return _mostly(evidence, "number") or len(evidence.numbers) > MANY >= len(evidence.words)


def _orders(evidence: Evidence) -> list[str]:
    # A two-digit year comes first only where nothing else fits.
    possible = [order for order in ORDERS if f"not {order}" not in evidence.first]
    return [order for order in possible if order != "ymd"] or possible


class _Judge:
    def __init__(self, columns: Mapping[str, Evidence], context: Context) -> None:
        self.context, self.options = context, context.options
        self.always = frozenset(("", BARE_NA, *self.options.missing_words))
        self.gaps = self.always | frozenset(GAPS)
        numeric = [evidence for evidence in columns.values() if _holds_numbers(evidence)]
        dated = [evidence for evidence in columns.values() if _mostly(evidence, "date")]
        self.marks = {mark for evidence in numeric for mark in ".," if f"only {mark}" in evidence.first}
        self.orders = {orders[0] for evidence in dated if len(orders := _orders(evidence)) == 1}
        self.used_gaps = {gap for evidence in numeric + dated for gap in evidence.gaps}
        self.remarks: dict[str, list[str]] = {}

    def notes(self) -> list[str]:
        return [Remark(remark.replace("{}", listed(names), 1), names) for remark, names in self.remarks.items()]

    def remark(self, name: str, template: str) -> None:
        self.remarks.setdefault(template, []).append(name)

    def reading(self, name: str, evidence: Evidence) -> Reading:
        counts = evidence.counts
        if not counts["filled"] and (not evidence.gaps or not self.context.typed):
            return Reading("number", self.gaps, ".")
        if counts["boolean"] == counts["filled"] > 0:
            return Reading("boolean", self.gaps)
        if _holds_numbers(evidence):
            return self.numbers(name, evidence)
        if _mostly(evidence, "date"):
            return self.dates(name, evidence)
        if _mostly(evidence, "measure") and len(evidence.words) > MANY:
            example = _shown(evidence.first["measure"])
            return self.refuse(name, evidence, f"has units among its numbers, such as {example}. Remove the units")
        return Reading("text", self.text_gaps(name, evidence))

    def refuse(self, name: str, evidence: Evidence, reason: str) -> Reading:
        term = name if name.isidentifier() else f"`{name}`"
        problem = f"Column {name!r} {reason}.{AS_LABELS}{term})."
        return Reading("text", self.text_gaps(name, evidence), problem=problem)

    def stray(self, name: str, evidence: Evidence, trait: str) -> Reading:
        cell, others = evidence.first[f"not {trait}"], evidence.counts["filled"] - evidence.counts[trait] - 1
        more = f" (nor {'is 1 other cell' if others == 1 else f'are {others:,} other cells'})" if others else ""
        remedy = f"Correct it, or mark it as missing with {option('missing', cell.text[:60])}"
        return self.refuse(name, evidence, f"holds {trait}s, but {_shown(cell)} is not a {trait}{more}. {remedy}")

    def text_gaps(self, name: str, evidence: Evidence) -> frozenset[str]:
        if BARE_NA in evidence.gaps:
            self.remark(name, "NA without quotes was read as missing in {}, because the file quotes its other text.")
        if self.options.missing is not None or self.context.typed:
            return self.always
        for gap in sorted(evidence.gaps - self.always):
            if gap in self.used_gaps:
                reason = f"as in the number or date columns. To keep it as a label, use {option('missing', '')}"
                self.remark(name, f"{gap} was read as missing in {{}}, {reason}.")
            else:
                self.remark(
                    name, f"{gap} was read as a label in {{}}. If it means missing, use {option('missing', gap)}."
                )
        return self.always | self.used_gaps

    def numbers(self, name: str, evidence: Evidence) -> Reading:
        first, counts = evidence.first, evidence.counts
        if "not number" in first:
            return self.stray(name, evidence, "number")
        whole = counts["whole"] == counts["filled"]
        if whole and self.context.typed:
            if len(evidence.numbers) <= MANY and counts["filled"] > len(evidence.numbers):
                self.remark(name, "The digits in {} are stored as text, so they were taken as labels.")
                return Reading("text", self.gaps)
            example = _shown(first["number"])
            return self.refuse(name, evidence, f"stores numbers as text, such as {example}. Use pd.to_numeric on it")
        if len(evidence.units) > 1:
            return self.refuse(name, evidence, f"mixes the units {listed(sorted(evidence.units))}. Convert them to one")
        proven = [mark for mark in ".," if f"only {mark}" in first]
        if len(proven) == 2:
            examples = f"{_shown(first['only .'])} and {_shown(first['only ,'])}"
            return self.refuse(name, evidence, f"mixes two decimal marks: {examples}. Write them all one way")
        if proven and self.options.decimal not in (None, proven[0]):
            example = _shown(first[f"only {proven[0]}"])
            reason = f"has {example}, which is no number with the decimal mark {self.options.decimal!r}. Correct it"
            return self.refuse(name, evidence, f"{reason}, or use {option('decimal', proven[0])}")
        mark = proven[0] if proven else self.options.decimal or self.implied_mark(evidence)
        if mark is None:
            cell = first.get("either ,") or first["either ."]
            remedy = f"Name the decimal mark with {option('decimal', '.')}, or with {option('decimal', ',')}"
            return self.refuse(name, evidence, f"is ambiguous: {_shown(cell)} may be a decimal or thousands. {remedy}")
        other = "," if mark == "." else "."
        if not proven and f"either {other}" in first and not self.options.decimal:
            self.remark(
                name, f"{other!r} was read as a thousands separator in {{}}, as other columns have decimal {mark!r}."
            )
        if "%" in evidence.units:
            self.remark(name, "Percentages in {} were read as fractions: 50% is 0.5.")
        kind: Kind = "integer" if whole and not counts["blank"] and "huge" not in first else "number"
        exact = self.context.typed or (whole and "long" in first and kind != "integer")
        return Reading(kind, self.gaps, mark, codes=exact or (whole and "code" in first), exact_as_text=exact)

    def implied_mark(self, evidence: Evidence) -> str | None:
        """The decimal mark of a column that fits both, such as 1,234."""
        if "either ," in evidence.first:
            return next(iter(self.marks)) if len(self.marks) == 1 else None
        if "either ." not in evidence.first or self.marks == {"."}:
            return "."
        if self.marks == {","} and self.context.separator != ",":
            return ","
        # Semicolons are the sign of a country where 1.234 is a thousand and more.
        return None if "," in self.marks or self.context.separator == ";" else "."

    def dates(self, name: str, evidence: Evidence) -> Reading:
        first = evidence.first
        if "not date" in first:
            return self.stray(name, evidence, "date")
        orders = _orders(evidence)
        if given := self.options.dates:
            if f"not {given}" in first:
                example = _shown(first[f"not {given}"])
                return self.refuse(name, evidence, f"has {example}, which is no date in the order {given}. Correct it")
            return Reading("date", self.gaps, given)
        if not orders:
            examples = f"{_shown(first['not mdy'])} and {_shown(first['not dmy'])}"
            return self.refuse(name, evidence, f"mixes orders of day and month: {examples}. Write them all one way")
        if len(orders) > 1 and "either order" in first:
            if len(self.orders) != 1 or not self.orders <= set(orders):
                remedy = f"For day first use {option('dates', 'dmy')}; for month first, {option('dates', 'mdy')}"
                example = _shown(first["either order"])
                return self.refuse(
                    name, evidence, f"is ambiguous: {example} may start with the day or the month. {remedy}"
                )
            orders = list(self.orders)
        if "either order" in first:
            self.remark(
                name, f"Dates in {{}} were read in the order {orders[0]}; {option('dates', 'ORDER')} sets another."
            )
        return Reading("date", self.gaps, orders[0])


_TYPES = {"integer": pa.int64(), "number": pa.float64(), "date": pa.timestamp("us")}


def convert(text: pa.Array, reading: Reading, examined: pa.Array | None = None) -> pa.Array:
    """The cells' values. `examined` is what `examine` has already made of them, if anything."""
    encoded, plain = (examined, None) if isinstance(examined, pa.DictionaryArray) else (None, examined)
    if kind := _TYPES.get(reading.kind):
        decimal = "," if reading.style == "," else "."
        if plain is None:
            given = reading.missing.difference(BLANKS)
            plain = plain_values(blank_out(text, among(text, given)) if given else text, [kind], decimal)
        elif decimal == "," and has_point(text):
            plain = None  # Its points were taken for decimal ones.
        if plain is not None:
            return plain if plain.type == kind else plain.cast(kind, safe=False)
    if encoded is None:
        encoded = text.dictionary_encode()
    cells = trim(encoded.dictionary)
    cells = blank_out(cells, among(cells, reading.missing))
    if reading.kind == "text" and cells.equals(encoded.dictionary):
        return text
    if reading.kind == "boolean":
        cells = pc.equal(pc.utf8_lower(cells), "true")
    elif reading.kind == "date":
        dates = parse_dates(cells.fill_null(""), reading.style)
        cells = pa.array(dates, mask=np.isnat(dates))
    elif reading.kind != "text":
        whole = reading.kind == "integer"
        cells = pc.utf8_ltrim(cells, "+").cast(pa.int64()) if whole else parse_numbers(cells, reading.style)
    return cells.take(encoded.indices)
