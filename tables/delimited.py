"""CSV and its relatives, as runs of text cells."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .cells import Cells, Input, Span
from .dialect import Dialect, read_head, records, unpadded
from .errors import PosterityError
from .layout import SAMPLE_ROWS, Lines, tidy
from .options import ReadOptions
from .strings import BARE_NA
from .text import Block, text_blocks

_LONGEST_CELL = 1 << 24


def read_delimited(file: Input, options: ReadOptions, size: int, span: Span | None = None) -> Iterator[Cells]:
    """The data rows of a text file or of a span of it, about `size` bytes at a time."""
    notes: list[str] = []
    is_later = span is not None and span.start > 0
    blocks = text_blocks(file, options.encoding, size, notes, None if is_later else span)
    start, wanted = Block(b"", 1.0), SAMPLE_ROWS + (options.header or 0)
    lines: list[bytes] = []
    while len(lines) < wanted and (block := next(blocks, None)):
        start = Block(start.text + block.text, block.done)
        lines = list(islice(io.BytesIO(start.text), wanted))
    dialect, consumed = read_head(file.name, [line.decode() for line in lines], options, notes)
    if span and is_later:
        blocks, line = text_blocks(file, options.encoding, size, notes, span), span.line
    else:
        below = Block(start.text[sum(map(len, lines[:consumed])) :], start.done)
        blocks, line = chain([below], blocks), consumed + 1
    return tidy(file.name, _parse_blocks(blocks, dialect, line, notes), to_the_end=not (span and span.stop))


def _parse_blocks(blocks: Iterator[Block], dialect: Dialect, line: int, notes: list[str]) -> Iterator[Lines]:
    rest = b""
    for block in blocks:
        if len(rest) > _LONGEST_CELL:
            raise dialect.unclosed(line)
        onward = block.onward._replace(line=line) if block.onward and not rest else None
        columns, numbers, lone, lines, rest = _parse(rest + block.text, dialect, line, notes)
        line += lines
        named = dict(zip(dialect.headers, columns, strict=False))
        yield Cells(named, numbers, "line", block.done, notes, dialect.separator, onward), lone
    if rest:
        raise dialect.unclosed(line)


def _parse(
    block: bytes, dialect: Dialect, line: int, notes: list[str]
) -> tuple[list[pa.Array], np.ndarray, dict[int, PosterityError], int, bytes]:
    """Columns, line numbers and lines of one cell; then the lines taken, and the start of a cell that goes on."""
    quoted = b'"' in block
    text = unpadded(block.decode(), dialect.separator).encode() if dialect.padded else block
    # An added empty line comes back as a row of its own unless the block ends inside quotes.
    closing = quoted or not block
    columns, ragged = _tokenise(text + b"\n" if closing else text, dialect)
    count = len(columns[0]) + len(ragged)
    regular = np.ones(count, bool)
    regular[list(ragged)] = False
    spans = np.ones(count, np.int64)
    rest = b""
    if quoted and text.count(b"\n") + 1 != count:
        spans[regular] += sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in columns)
        spans[~regular] += np.array([row.count("\n") for row in ragged.values()], np.int64)
        lines = block.split(b"\n")
        starts = np.cumsum(spans) - spans
        rest = b"\n".join(lines[starts[-1] :])
        for at in np.flatnonzero(spans[:-1] > 1):
            _refuse_swallowed_rows(b"\n".join(lines[starts[at] : starts[at] + spans[at]]), dialect, line + starts[at])
    numbers = line + np.cumsum(spans) - spans
    if closing:
        if ragged.pop(count - 1, None) is None:
            columns = [column[:-1] for column in columns]
        numbers, regular, spans = numbers[:-1], regular[:-1], spans[:-1]

    mended, lone = _mend({int(numbers[at]): row for at, row in ragged.items()}, dialect, notes)
    numbers = numbers[regular]
    if mended:
        numbers = np.concatenate([numbers, list(mended)])
        order = np.argsort(numbers)
        added = (pa.array(cells, pa.string()) for cells in zip(*mended.values(), strict=True))
        columns = [pa.concat_arrays(pair).take(order) for pair in zip(columns, added, strict=True)]
        numbers = numbers[order]
    for column in columns[len(dialect.headers) :]:
        if (surplus := pc.index(pc.match_substring_regex(column, r"\S"), True).as_py()) >= 0:
            raise dialect.misfit(numbers[surplus], dialect.width)
    return columns, numbers, lone, int(spans.sum()), rest


def _tokenise(text: bytes, dialect: Dialect) -> tuple[list[pa.Array], dict[int, str]]:
    """The columns of the records that have the usual number of cells, and the text of the others by position."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(dialect.width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["NA" if dialect.quotes_text else ""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not dialect.quotes_text,
        ),
    )
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    if dialect.quotes_text:
        columns = [column.fill_null(BARE_NA) if column.null_count else column for column in columns]
    return columns, ragged


def _refuse_swallowed_rows(record: bytes, dialect: Dialect, line: int) -> None:
    """A stray quote runs on to the next one, and makes one cell of all the rows between."""
    try:
        list(records(record.decode(), dialect.separator, strict=True))
    except csv.Error:
        raise dialect.unclosed(line) from None


def _mend(
    ragged: dict[int, str], dialect: Dialect, notes: list[str]
) -> tuple[dict[int, list[str]], dict[int, PosterityError]]:
    """Rows that differ only in empty cells at the end. Any other could have its cells under the wrong headers."""
    mended, lone = {}, {}
    for line, text in ragged.items():
        if text.startswith(("#", "```", "\x1a")) and text.count(dialect.separator) < dialect.width - 1:
            if (note := f"Lines of {dialect.name} that are comments, not rows, were skipped.") not in notes:
                notes.append(note)
            continue
        cells, _ = next(records(text, dialect.separator), ([], 0))
        filled = max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)
        if filled and not filled <= len(dialect.headers) <= len(cells):
            if filled > 1:
                raise dialect.misfit(line, len(cells))
            lone[line] = dialect.misfit(line, len(cells))
        mended[line] = cells[:filled] + [""] * (dialect.width - filled)
    return mended, lone
