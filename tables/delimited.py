"""CSV and its relatives, as runs of text cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .cells import Cells, Input
from .errors import PosterityError, counted
from .evidence import BARE_NA
from .layout import SAMPLE_ROWS, find_header, header_names, tidy, title_note
from .options import ReadOptions, option
from .text import text_blocks

_NO_SEPARATOR = "\x1f"
_LONGEST_CELL = 1 << 24
_QUOTED = r'"[^"\n]*"'


@dataclass(frozen=True)
class _Dialect:
    """How the lines under the header are cut. They have `width` cells, of which those past `headers` are empty."""

    name: str
    separator: str
    headers: list[str]
    width: int
    quotes_text: bool
    padded: bool

    def misfit(self, line: int, cells: int) -> PosterityError:
        cause = f"Line {line} of {self.name} has {counted(cells, 'cell')}, but the header has {len(self.headers)}"
        fix = (
            "Put quotes around a cell that holds the separator"
            if cells > len(self.headers)
            else "Add the missing cells"
        )
        others = f"{option('separator', ';')} and {option('header', 2)}"
        return PosterityError(f"{cause}. {fix}. If the separator or the header's line was mistaken, see {others}.")

    def unclosed(self, line: int) -> PosterityError:
        cause = f"Line {line} of {self.name} opens a quote that is never closed properly"
        return PosterityError(f'{cause}. Remove it, or put the cell in quotes and double the one inside: "a ""b".')


def read_delimited(file: Input, options: ReadOptions, size: int) -> Iterator[Cells]:
    """The data rows of a text file, about `size` bytes at a time."""
    notes: list[str] = []
    blocks = text_blocks(file, options.encoding, size, notes)
    start, done, wanted = b"", 1.0, SAMPLE_ROWS + (options.header or 0)
    for block, done in blocks:  # noqa: B007
        start += block
        if len(start.split(b"\n", wanted)) > wanted:
            break
    lines = start.split(b"\n", wanted)[:-1]
    dialect, consumed = _read_head(file.name, [line.decode() + "\n" for line in lines], options, notes)
    start = start[sum(len(line) + 1 for line in lines[:consumed]) :]
    del lines
    yield from tidy(file.name, _parse_blocks(chain([(start, done)], blocks), dialect, consumed + 1, notes))


def _separator(name: str, lines: list[str]) -> str:
    sample = "".join([line[:5000] for line in lines if line.strip()][:60])
    present = [mark for mark in ",;\t|" if mark in re.sub(_QUOTED, "", sample)]
    if len(present) > 1:
        from clevercsv import Detector

        found = Detector().detect(sample.replace("\0", ""), delimiters=present)
        return found.delimiter if found and found.delimiter else _NO_SEPARATOR
    if present:
        # One column of numbers such as 1,5 has commas everywhere but in its header.
        header, _, below = sample.partition("\n")
        alone = present == [","] and "," not in header and re.fullmatch(r"(?:(?:-?[\d.]+(?:,\d+)?|NA)\n)+", below)
        return _NO_SEPARATOR if alone else present[0]
    return (
        " "
        if re.search(r'[\d"] +[-\d".]|\w +-?\d*\.\d', sample) and not name.lower().endswith(".csv")
        else _NO_SEPARATOR
    )


def _unpadded(text: str, separator: str) -> str:
    """The text without the spaces that line its columns up."""
    padding = "^ +| +$|(?<= ) +" if separator == " " else f"(?:^|(?<={re.escape(separator)})) +"
    return re.sub(f'("[^"]*")|{padding}', r"\1", text, flags=re.MULTILINE)


def _split(text: str, separator: str, strict: bool = False) -> Iterator[tuple[list[str], int]]:
    """Each record's cells, and the number of lines read by its end."""
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(len(text))
    reader = csv.reader(io.StringIO(text, newline="\n"), delimiter=separator, strict=strict)
    return ((row, reader.line_num) for row in reader)


def _read_head(name: str, lines: list[str], options: ReadOptions, notes: list[str]) -> tuple[_Dialect, int]:
    """The dialect, and the number of lines up to the end of the header."""
    separator = options.separator
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\n', lines[0], re.IGNORECASE)):
        separator, lines = separator or declared[1], ["\n", *lines[1:]]
    if (
        "".join(lines[:5])
        .lstrip()
        .lower()
        .startswith(("<!doctype", "<html", "<?xml", "%pdf", "version https://git-lfs"))
    ):
        raise PosterityError(f"{name} is not a table: it starts with {lines[0][:40].strip()!r}. Export it as CSV.")
    skipped = (options.header or 1) - 1
    separator = separator or _separator(name, lines[skipped:])
    text = "".join(lines[skipped:])
    padded = separator == " " or f'{separator} "' in re.sub(f"(?m)(?:^|(?<={re.escape(separator)})){_QUOTED}", "", text)
    text = _unpadded(text, separator) if padded else text
    records = list(_split(text, separator))
    rows = [row for row, _ in records]
    position = (0 if rows and any(rows[0]) else None) if options.header else find_header(rows)
    if position is None:
        where = f"has nothing on line {options.header}" if options.header else "is empty"
        raise PosterityError(f"{name} {where}. It needs a line of column names, and then a line for each row.")
    first, last = records[position - 1][1] if position else 0, records[position][1]
    notes += title_note(name, "line", rows[:position], first + 1)

    header, body = rows[position], [row for row in rows[position + 1 :] if any(row)]
    text_lines = text.split("\n")
    width = Counter(len(row) for row in body).most_common(1)[0][0] if body else len(header)
    if width == len(header) + 1 and any(row[-1].strip() for row in body):
        # R leaves out the header of its row names. Among commas, only its quotes tell that from decimal commas.
        distinct = len({row[0] for row in body}) == len(body)
        if (
            distinct
            and (separator != "," or text_lines[first].startswith('"'))
            and all(len(row) == width for row in body[:-1])
        ):
            header = ["", *header]
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    below = "\n".join(text_lines[last:])
    bare = re.sub(r'"[^"]*"', "", below)
    quotes_text = '"' in below and set(re.findall(r"\b[^\W\d_]+", bare)) <= {"NA", "NaN", "Inf", "TRUE", "FALSE"}
    dialect = _Dialect(name, separator, header_names(header), max(width, len(header)), quotes_text, padded)
    if last - first > 1 and last == len(text_lines) - 1:
        raise dialect.unclosed(skipped + first + 1)
    return dialect, skipped + last


def _parse_blocks(
    blocks: Iterator[tuple[bytes, float]], dialect: _Dialect, line: int, notes: list[str]
) -> Iterator[tuple[Cells, dict[int, PosterityError]]]:
    rest = b""
    for block, done in blocks:
        if len(rest) > _LONGEST_CELL:
            raise dialect.unclosed(line)
        columns, numbers, lone, lines, rest = _parse(rest + block, dialect, line, notes)
        line += lines
        named = dict(zip(dialect.headers, columns, strict=False))
        yield Cells(named, numbers, "line", done, notes, dialect.separator), lone
    if rest:
        raise dialect.unclosed(line)


def _parse(
    block: bytes, dialect: _Dialect, line: int, notes: list[str]
) -> tuple[list[pa.Array], np.ndarray, dict[int, PosterityError], int, bytes]:
    """Columns, line numbers and lines of one cell; then the lines taken, and the start of a cell that goes on."""
    quoted = b'"' in block
    text = _unpadded(block.decode(), dialect.separator).encode() if dialect.padded else block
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


def _tokenise(text: bytes, dialect: _Dialect) -> tuple[list[pa.Array], dict[int, str]]:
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


def _refuse_swallowed_rows(record: bytes, dialect: _Dialect, line: int) -> None:
    """A stray quote runs on to the next one, and makes one cell of all the rows between."""
    try:
        list(_split(record.decode(), dialect.separator, strict=True))
    except csv.Error:
        raise dialect.unclosed(line) from None


def _mend(
    ragged: dict[int, str], dialect: _Dialect, notes: list[str]
) -> tuple[dict[int, list[str]], dict[int, PosterityError]]:
    """Rows that differ only in empty cells at the end. Any other could have its cells under the wrong headers."""
    mended, lone = {}, {}
    for line, text in ragged.items():
        if text.startswith(("#", "```", "\x1a")) and text.count(dialect.separator) < dialect.width - 1:
            if (note := f"Lines of {dialect.name} that are comments, not rows, were skipped.") not in notes:
                notes.append(note)
            continue
        cells, _ = next(_split(text, dialect.separator), ([], 0))
        filled = max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)
        if filled and not filled <= len(dialect.headers) <= len(cells):
            if filled > 1:
                raise dialect.misfit(line, len(cells))
            lone[line] = dialect.misfit(line, len(cells))
        mended[line] = cells[:filled] + [""] * (dialect.width - filled)
    return mended, lone
