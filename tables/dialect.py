"""What the first lines of a text file say of how it is written: its separator, its quoting and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .errors import PosterityError, counted
from .layout import find_header, header_names, title_note
from .options import ReadOptions, option

_NO_SEPARATOR = "\x1f"
_QUOTED = r'"[^"\n]*"'
_NOT_A_TABLE = ("<!doctype", "<html", "<?xml", "%pdf", "version https://git-lfs")
_BARE_IN_R = {"NA", "NaN", "Inf", "TRUE", "FALSE"}


@dataclass(frozen=True)
class Dialect:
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


def read_head(name: str, lines: list[str], options: ReadOptions, notes: list[str]) -> tuple[Dialect, int]:
    """The dialect, and the number of lines up to the end of the header."""
    separator = options.separator
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?[,;\t]*\n', lines[0], re.IGNORECASE)):
        separator, lines = separator or declared[1], ["\n", *lines[1:]]
    if "".join(lines[:5]).lstrip().lower().startswith(_NOT_A_TABLE):
        raise PosterityError(f"{name} is not a table: it starts with {lines[0][:40].strip()!r}. Export it as CSV.")
    skipped = (options.header or 1) - 1
    separator = separator or _separator(name, lines[skipped:])
    text = "".join(lines[skipped:])
    padded = separator == " " or _has_spaces_before_quotes(text, separator)
    text = unpadded(text, separator) if padded else text
    found = list(records(text, separator))
    rows = [row for row, _ in found]
    position = (0 if rows and any(rows[0]) else None) if options.header else find_header(rows)
    if position is None:
        where = f"has nothing on line {options.header}" if options.header else "is empty"
        raise PosterityError(f"{name} {where}. It needs a line of column names, and then a line for each row.")
    first, last = found[position - 1][1] if position else 0, found[position][1]
    notes += title_note(name, "line", rows[:position], first + 1)

    *top, below = text.split("\n", last)
    # Among commas, only R's quotes tell its row names from decimal commas.
    may_name_rows = separator != "," or top[first].startswith('"')
    header, width = _over_the_rows(rows[position], [row for row in rows[position + 1 :] if any(row)], may_name_rows)
    dialect = Dialect(name, separator, header_names(header), width, _quotes_text(below), padded)
    if last - first > 1 and not below:
        raise dialect.unclosed(skipped + first + 1)
    return dialect, skipped + last


def _over_the_rows(header: list[str], body: list[list[str]], may_name_rows: bool) -> tuple[list[str], int]:
    """The header's cells as they stand over the columns, and the number of cells in a row."""
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    if may_name_rows and width == len(header) + 1 and any(row[-1].strip() for row in body):
        # R leaves out the header of its row names.
        distinct = len({row[0] for row in body}) == len(body)
        if distinct and all(len(row) == width for row in body[:-1]):
            header = ["", *header]
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    return header, max(width, len(header))


def _has_spaces_before_quotes(text: str, separator: str) -> bool:
    sign, quoted_cell = f'{separator} "', f"(?m)(?:^|(?<={re.escape(separator)})){_QUOTED}"
    return sign in text and sign in re.sub(quoted_cell, "", text)


def _quotes_text(rows: str) -> bool:
    """Whether every word is in quotes, as R writes them."""
    return '"' in rows and set(re.findall(r"\b[^\W\d_]+", re.sub(r'"[^"]*"', "", rows))) <= _BARE_IN_R


def _separator(name: str, lines: list[str]) -> str:
    sample = "".join([line[:5000] for line in lines if line.strip()][:60])
    unquoted = re.sub(_QUOTED, "", sample)
    present = [mark for mark in ",;\t|" if mark in unquoted]
    if len(present) > 1:
        even = [mark for mark in present if len({line.count(mark) for line in unquoted.split("\n")[:-1]}) == 1]
        if len(even) == 1:
            return even[0]
        from clevercsv import Detector

        found = Detector().detect(sample.replace("\0", ""), delimiters=present)
        return found.delimiter if found and found.delimiter else _NO_SEPARATOR
    if present:
        # One column of numbers such as 1,5 has commas everywhere but in its header.
        header, _, below = sample.partition("\n")
        alone = present == [","] and "," not in header and re.fullmatch(r"(?:(?:-?[\d.]+(?:,\d+)?|NA)\n)+", below)
        return _NO_SEPARATOR if alone else present[0]
    spaced = re.search(r'[\d"] +[-\d".]|\w +-?\d*\.\d', sample) and not name.lower().endswith(".csv")
    return " " if spaced else _NO_SEPARATOR


def unpadded(text: str, separator: str) -> str:
    """The text without the spaces that line its columns up."""
    padding = "^ +| +$|(?<= ) +" if separator == " " else f"(?:^|(?<={re.escape(separator)})) +"
    return re.sub(f'("[^"]*")|{padding}', r"\1", text, flags=re.MULTILINE)


def records(text: str, separator: str, strict: bool = False) -> Iterator[tuple[list[str], int]]:
    """Each record's cells, and the number of lines read by its end."""
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(len(text))
    reader = csv.reader(io.StringIO(text, newline="\n"), delimiter=separator, strict=strict)
    return ((row, reader.line_num) for row in reader)
