"""Where the table is on a sheet: under a title, above a footer, and between empty rows."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells
from .errors import PosterityError, counted
from .options import option
from .strings import GAPS, flags, trim
from .table import distinct_headers

SAMPLE_ROWS = 200
_FOOTER_ROWS = 30
_NOTHING = pa.scalar("")
_VALUE = re.compile(r"[-+−(]?[$€£]?\.?\d[\d.,/:' \xa0-]*(?:[eE][-+]?\d+|T[\d:.+Z]+)?[%)]?")
TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis):?")
# Also everyday labels, so these mark a footer only below an empty row.
_AVERAGE = re.compile(r"(?i)(?:average|mean):?")

# Rows, with the errors of their lines that had one cell only, which stand unless the line is a footer.
type Lines = tuple[Cells, dict[int, PosterityError]]


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The position of the column names among the first rows of a sheet, or None if they are all empty."""
    top = _Top(rows)
    if not top.present:
        return None
    headers = (at for at, below in pairwise(top.present) if not (top.is_title(at, below) or top.is_detail(at)))
    return next(headers, top.present[0])


class _Top:
    """The first rows of a sheet. Those in the middle are taken to be data, and the ones above are held against them."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.rows = rows
        self.present = [at for at, row in enumerate(rows) if any(map(str.strip, row))]
        self.body = self.present[len(self.present) // 2 :][:20]
        self.used = set().union(*map(self.filled, self.body))

    def filled(self, at: int) -> set[int]:
        return {k for k, cell in enumerate(self.rows[at]) if cell.strip()}

    def cell(self, at: int, k: int) -> str:
        return self.rows[at][k].strip() if k < len(self.rows[at]) else ""

    def is_value(self, at: int, k: int) -> bool:
        return bool(_VALUE.fullmatch(self.cell(at, k)))

    @cached_property
    def numeric(self) -> set[int]:
        return {k for k in self.used if 2 * sum(self.is_value(at, k) for at in self.body) >= len(self.body)}

    def names_numbers(self, at: int) -> bool:
        cells = [self.cell(at, k) for k in self.numeric - {0} or self.numeric]
        return bool(cells) and all(cell and cell not in GAPS and not _VALUE.fullmatch(cell) for cell in cells)

    def is_title(self, at: int, below: int) -> bool:
        filled, used, start = self.filled(at), self.used, self.rows[at][0]
        if len(filled & used) < len(used - {0}) / 2 or (len(used) > 1 and filled == {min(used)}):
            return True
        set_apart = below > at + 1 or start.startswith(("#", "```")) or start.endswith(":")
        better = len(self.filled(below) & used - {0}) > len(filled & used - {0})
        return (set_apart or better) and self.names_numbers(below)

    def is_detail(self, at: int) -> bool:
        """Whether a row, such as "Exported:,2024-05-01", is in a short run that an empty row parts from the names."""
        rows, near = self.rows, [later for later in self.present[:-1] if at < later < at + 15]
        ahead = next((later for later in near if later - 1 not in self.present), None)
        if ahead is None or rows[ahead] == rows[at]:
            return False
        if self.names_numbers(ahead):
            between = near[: near.index(ahead)]
            return len(between) < 2 or not all(self.is_value(row, k) for row in between for k in self.numeric)
        if self.filled(at) != {0, 1} or (self.numeric and len(self.filled(ahead)) <= 2):
            return False
        in_prose = rows[at][1].startswith(" ") and not any(cell.startswith(" ") for cell in rows[ahead])
        return rows[at][0].endswith(":") or in_prose


def header_names(cells: Sequence[str]) -> list[str]:
    """A header row as unique names. A column that has none is called what pandas calls it."""
    names = [unicodedata.normalize("NFC", " ".join(cell.replace("\ufeff", "").split())) for cell in cells]
    return distinct_headers([name or f"Unnamed: {position}" for position, name in enumerate(names)])


def title_note(name: str, unit: str, rows: Sequence[Sequence[str]], number: int) -> list[str]:
    """The note on what stands above a header that is on line or row `number`."""
    text = next((cell.strip() for row in rows for cell in row if cell.strip()), None)
    if text is None:
        return []
    skipped = f"what is above it ({text[:40]!r}) was skipped"
    return [f"The header is {unit} {number} of {name}, and {skipped}; {option('header', 1)} moves it."]


def tidy(name: str, blocks: Iterator[Lines], to_the_end: bool = True) -> Iterator[Cells]:
    """The data rows among the rows under a header. The last run carries the notes on the others.

    Blocks that do not go `to_the_end` of their file have no footer.
    """
    skipped: dict[str, tuple[int, float]] = {}

    def without(cells: Cells, mask: np.ndarray, what: str) -> Cells:
        if not mask.any():
            return cells
        count, first = skipped.get(what, (0, np.inf))
        skipped[what] = count + int(mask.sum()), min(first, int(cells.numbers[mask.argmax()]))
        kept = pa.array(~mask)
        columns = {header: column.filter(kept) for header, column in cells.columns.items()}
        return replace(cells, columns=columns, numbers=cells.numbers[~mask])

    def cleaned(cells: Cells, errors: dict[int, PosterityError], last: bool) -> Cells:
        empty = _empty_rows(list(cells.columns.values()))
        if last and len(empty):
            end = len(empty) - int(empty[::-1].argmin()) if not empty.all() else 0
            cells, empty = without(cells, np.arange(len(empty)) >= end, "empty row"), empty[:end]
        # In a file of one column, an empty line is a missing value.
        if len(cells.columns) > 1:
            if last:
                footer = _footer_rows(cells, empty, errors)
                cells, empty = without(cells, footer, "total or footnote row"), empty[~footer]
            cells = without(cells, empty, "empty row")
            cells = without(cells, _repeated_headers(cells), "repeated header")
        for number, error in errors.items():
            if number in cells.numbers:
                raise error
        return cells

    # The last run must hold all of any footer, so a run is let go only once enough rows are known to follow it.
    held, later = next(blocks), []
    for block in blocks:
        later.append(block)
        enough = sum(len(cells.numbers) for cells, _ in later) > _FOOTER_ROWS
        if enough and not _empty_rows(list(block[0].columns.values())).all():
            yield cleaned(*held, last=False)
            held, later = _joined(later), []
    cells = cleaned(*_joined([held, *later]), last=to_the_end)
    notes = [
        f"Skipped {counted(count, what)} in {name}, {'the first ' * (count > 1)}at {cells.unit} {first}."
        for what, (count, first) in skipped.items()
    ]
    yield replace(cells, notes=cells.notes + notes)


def _joined(blocks: list[Lines]) -> Lines:
    if len(blocks) == 1:
        return blocks[0]
    runs = [cells for cells, _ in blocks]
    columns = {header: pa.concat_arrays([run.columns[header] for run in runs]) for header in runs[0].columns}
    numbers = np.concatenate([run.numbers for run in runs])
    errors = {number: error for _, found in blocks for number, error in found.items()}
    return replace(runs[0], columns=columns, numbers=numbers, done=runs[-1].done), errors


def _empty_rows(columns: list[pa.Array]) -> np.ndarray:
    rows = np.arange(len(columns[0]))
    for column in columns:
        cells = column if len(rows) == len(column) else column.take(rows)
        rows = rows[flags(pc.or_kleene(cells.is_null(), pc.or_(pc.utf8_is_space(cells), pc.equal(cells, _NOTHING))))]
        if not len(rows):
            break
    empty = np.zeros(len(columns[0]), bool)
    empty[rows] = True
    return empty


def _repeated_headers(cells: Cells) -> np.ndarray:
    """The rows that say the header again, as they do where files were joined end to end."""
    named = [(header, column) for header, column in cells.columns.items() if not header.startswith("Unnamed: ")]
    # Under headers that are all numbers, such as 0 and 1, a row of those numbers is data.
    same = np.full(len(cells.numbers), len(named) > 1 and not all(_VALUE.fullmatch(header) for header, _ in named))
    for header, column in named:
        if not same.any():
            break
        same &= flags(pc.equal(column, pa.scalar(header)))
    return same


def _footer_rows(cells: Cells, empty: np.ndarray, lone: dict[int, PosterityError]) -> np.ndarray:
    footer = np.zeros(len(empty), bool)
    columns = list(cells.columns.values())
    for at in range(len(empty) - 1, max(len(empty) - _FOOTER_ROWS, 1), -1):
        if empty[at]:
            continue
        row = ((column, (column[at].as_py() or "").strip()) for column in columns)
        texts = (pair for pair in row if pair[1])
        column, text = next(texts, (columns[0], ""))
        if _VALUE.fullmatch(text) or text in GAPS:
            break
        others = [other for _, other in texts]
        set_apart = empty[max(at - 5, 0) : at].any() or cells.numbers[at] in lone or ": " in text or text[:1] in "*#"
        is_summary = TOTAL.fullmatch(text) or (empty[at - 1] and _AVERAGE.fullmatch(text))
        is_total = is_summary and all(_VALUE.fullmatch(other) for other in others)
        if not (is_total or (set_apart and not others)) or pc.equal(trim(column), pa.scalar(text)).true_count > 1:
            break
        footer[at] = True
    return footer
