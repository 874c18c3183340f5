"""A file or a folder of files as tables: one for all of it, or one for each chunk, read in the same way."""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells, Input
from .clean import is_plain, read_clean
from .delimited import read_delimited
from .errors import PosterityError, listed
from .evidence import Evidence, examine
from .frames import without_numbers
from .normal import from_arrow, is_text
from .options import ReadOptions
from .readings import Context, Reading, convert, decide
from .table import UNNAMED, File, Table, assemble, column_values, loosely

_PAST_THE_FIRST = re.compile(r"Unnamed: [1-9]")

QUICK_BYTES = 1 << 21
_WHOLE_FILE_BYTES = 1 << 23


@dataclass(frozen=True)
class Chunk:
    """Rows of one file, with their position among all the rows and the share of all the bytes read so far."""

    cells: Cells
    file: File
    start: int
    done: float

    def where(self, position: int) -> str:
        return self.file.place(self.start + position, int(self.cells.numbers[position]))


@dataclass(frozen=True)
class Piece:
    """Rows that one worker reads, with the positions among all the rows at which they and their file start."""

    source: Input
    file_start: int
    start: int


@dataclass(frozen=True)
class Survey:
    """What a pass over all the rows has settled about the columns of text."""

    readings: Mapping[str, Reading]
    notes: tuple[str, ...]
    unused: frozenset[str]


type Parsed = dict[tuple[int, str], pa.Array | None]


class Files:
    """Inputs of one format that have the same columns."""

    def __init__(self, name: str, inputs: Sequence[Input], options: ReadOptions) -> None:
        self.name, self.inputs, self.options = name, inputs, options
        formats = {file.format(): file.name for file in inputs if file.size} or {"text": name}
        if len(formats) > 1:
            raise PosterityError(
                f"{name} mixes formats, as in {listed(formats.values())}. Keep one kind in the folder."
            )
        (self.format,) = formats
        if options.sheet is not None and self.format != "workbook":
            raise PosterityError(f"{name} is not a workbook, so it has no sheet {options.sheet!r}. Leave out --sheet.")

    @cached_property
    def stored(self) -> tuple[dict[str, pa.DataType], int]:
        """The column types and the number of rows of Parquet files."""
        from .parquet import describe

        return describe(self.inputs)

    def table(self) -> Table:
        """All the rows."""
        if (table := self._clean_table()) is not None:
            return table
        chunks = list(self.chunks(_WHOLE_FILE_BYTES))
        parsed: Parsed = {}
        survey = self.survey(chunks, parsed)
        return self.converted(chunks, survey, None, parsed)

    def _clean_table(self) -> Table | None:
        """The same table in a fraction of the time, if the input is one large CSV file with nothing odd in it."""
        source, *others = self.inputs
        usual = self.format == "text" and self.options == ReadOptions() and not others and not source.keys
        if not usual or source.size < QUICK_BYTES or isinstance(source.content, bytes):
            return None
        with closing(self.chunks(QUICK_BYTES // 32)) as chunks:
            start = next(chunks)
        seen = {header: examine(cells, self.options, start.where)[0] for header, cells in start.cells.columns.items()}
        plain = {header: evidence for header, evidence in seen.items() if is_plain(evidence)}
        if (found := read_clean(source.content, start.cells, plain)) is None:
            return None
        chunk, numbers = replace(start, cells=found[0]), found[1]
        parsed: Parsed = {}
        survey = self.survey([chunk], parsed, plain)
        if any(reading.problem or reading.style == "," for reading in survey.readings.values()):
            return None
        table = self.converted([chunk], survey, None, parsed)
        columns = numbers | {header: column_values(table.frame, at) for header, at in table.headers.items()}
        ordered = {header: columns[header] for header in seen if header in columns}
        return replace(table, frame=assemble(ordered, table.frame.index))

    def pieces(self, least_rows: int) -> Iterator[Piece]:
        """The parts that can be read at the same time: runs of Parquet row groups, or whole files."""
        if self.format != "parquet":
            # Their lengths are not known yet, so each file's rows are counted from a point of its own.
            yield from (Piece(source, number << 40, number << 40) for number, source in enumerate(self.inputs))
            return
        from .parquet import pieces

        start = 0
        for source in self.inputs:
            for part, before, rows in pieces(source, least_rows):
                yield Piece(part, start - before, start)
                start += rows

    def chunks(
        self, size: int, headers: Collection[str] | None = None, piece: Piece | None = None, like: Iterable[str] = ()
    ) -> Generator[Chunk]:
        """The rows as they are stored, about `size` bytes at a time, with at least the columns `headers`.

        For one `piece` alone, `like` gives the first file's spelling of the headers.
        """
        total, before, start = sum(file.size for file in self.inputs) or 1, 0, piece.start if piece else 0
        expected = {header: loosely(header) for header in like} or None
        for source in [piece.source] if piece else self.inputs:
            first = piece.file_start if piece else start
            for cells in self._cells(source, size, headers):
                keys = {key: pa.repeat(value, len(cells.numbers)) for key, value in source.keys}
                columns = cells.columns | {key: values for key, values in keys.items() if key not in cells.columns}
                if expected is None:
                    expected = {header: loosely(header) for header in columns}
                elif columns.keys() != expected.keys():
                    columns = self._matched(columns, expected, source)
                done = (before + cells.done * source.size) / total
                yield Chunk(replace(cells, columns=columns), File(source.name, cells.unit, first), start, done)
                start += len(cells.numbers)
            before += source.size

    def _cells(self, source: Input, size: int, headers: Collection[str] | None) -> Iterator[Cells]:
        if self.format == "text":
            return read_delimited(source, self.options, size)
        if self.format == "parquet":
            from .parquet import read_parquet

            return read_parquet(source, size, headers)
        from .sheets import read_json, read_workbook

        return (read_json if self.format == "json" else read_workbook)(source, self.options)

    def _matched(self, columns: dict[str, pa.Array], expected: dict[str, str], source: Input) -> dict[str, pa.Array]:
        found = {loosely(header): header for header in columns}
        if len(found) == len(columns) == len(expected) and found.keys() == set(expected.values()):
            return {header: columns[found[key]] for header, key in expected.items()}
        differing = listed(sorted(columns.keys() ^ expected.keys()))
        cause = f"{source.name} does not have the same columns as {self.inputs[0].name}: only one has {differing}"
        raise PosterityError(f"{cause}. Give every file in the folder the same columns.")

    def survey(
        self, chunks: Iterable[Chunk], parsed: Parsed | None = None, known: Mapping[str, Evidence] | None = None
    ) -> Survey:
        """Settle how the text is read. `parsed` collects the values that this has converted on the way."""
        evidence = dict(known or {})
        notes: dict[str, None] = {}
        separators, keys = set(), {key for file in self.inputs for key, _ in file.keys}
        for number, chunk in enumerate(chunks):
            notes |= dict.fromkeys(chunk.cells.notes)
            separators.add(chunk.cells.separator)
            for header, column in chunk.cells.columns.items():
                if is_text((column := self._retyped(header, column)).type):
                    found, values = examine(column, self.options, chunk.where)
                    evidence.setdefault(header, Evidence()).absorb(found)
                    if parsed is not None:
                        parsed[number, header] = values
        context = Context(self.options, ";" if ";" in separators else min(separators))
        readings: dict[str, Reading] = {}
        remarks: list[str] = []
        if self.format == "parquet":
            for header, found in evidence.items():
                reading, remark = decide({header: found}, replace(context, typed=header not in keys))
                readings |= reading
                remarks += remark
        else:
            readings, remarks = decide(evidence, context)
        unnamed = [header for header in evidence if UNNAMED.fullmatch(header)]
        unused = frozenset(header for header in unnamed if not evidence[header].counts["filled"])
        # A first column without a name holds row names, which nobody expects among the predictors.
        if kept := [header for header in unnamed if header not in unused and _PAST_THE_FIRST.match(header)]:
            remarks.append(f"A column without a name is used only where a formula spells it out: {listed(kept)}.")
        return Survey(readings, (*_at_most(list(notes), 12), *remarks), unused)

    def _retyped(self, header: str, column: pa.Array) -> pa.Array:
        if self.format == "parquet" and (kind := self.stored[0].get(header, column.type)) != column.type:
            # Integers that a float would round stay as they are.
            with suppress(pa.ArrowInvalid):
                return column.cast(kind)
        return column

    def converted(
        self, chunks: Sequence[Chunk], survey: Survey, headers: Collection[str] | None, parsed: Parsed
    ) -> Table:
        """One table of consecutive chunks. Their cells are used up, so that memory holds one form at a time."""
        columns, readings = {}, {}
        for header in list(chunks[0].cells.columns):
            if header in survey.unused or (headers is not None and header not in headers):
                continue
            parts = [self._retyped(header, chunk.cells.columns.pop(header)) for chunk in chunks]
            if reading := survey.readings.get(header):
                if reading.kind == "text" or reading.codes:
                    readings[header] = reading
                if not reading.codes:
                    parts = [convert(part, reading, parsed.pop((at, header), None)) for at, part in enumerate(parts)]
            columns[header] = from_arrow(_joined(parts))
        numbers = np.concatenate([chunk.cells.numbers for chunk in chunks])
        frame = assemble(columns, pd.RangeIndex(chunks[0].start, chunks[0].start + len(numbers)))
        if self.format == "parquet":
            frame = without_numbers(frame, self.options.missing_words)
        files = tuple(dict.fromkeys(chunk.file for chunk in chunks))
        return Table(frame, numbers, self.name, survey.notes, files, readings, self.options)


def _joined(parts: list[pa.Array]) -> pa.Array | pa.ChunkedArray:
    if len(parts) == 1:
        return parts[0]
    if len({part.type for part in parts}) > 1:
        # Only integers too long for a float differ from the rest of their column.
        parts = [part.cast(pa.int64()) for part in parts]
    return pa.chunked_array(parts)


def _at_most(notes: list[str], most: int) -> list[str]:
    return (
        notes if len(notes) <= most else [*notes[:most], f"{len(notes) - most:,} more notes like these are left out."]
    )
