"""The rows of a file or a folder as they are stored, a chunk at a time, before any text is given a meaning."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, zip_longest

import pyarrow as pa

from .cells import Cells, Input, Span
from .delimited import read_delimited
from .errors import PosterityError, listed
from .options import ReadOptions
from .table import File, loosely


@dataclass(frozen=True)
class Piece:
    """Rows that one worker reads, with the positions among all the rows at which their file and they start.

    `part` is a run of Parquet row groups or a span of text, or None for a whole file.
    """

    source: Input
    file_start: int
    start: int
    part: range | Span | None = None


@dataclass(frozen=True)
class Chunk:
    """Rows of one file, with their position among all the rows and the share of all the bytes read so far.

    `examined` keeps what a look at a column of text has already made of it.
    """

    cells: Cells
    source: Input
    file: File
    start: int
    done: float
    examined: dict[str, pa.Array] = field(default_factory=dict)

    def where(self, position: int) -> str:
        return self.file.place(self.start + position, int(self.cells.numbers[position]))

    @property
    def onward(self) -> Piece:
        """Where it starts, from which `text_pieces` shares a file out."""
        return Piece(self.source, self.file.start, self.start, self.cells.onward)


class Inputs:
    """Files of one format that have the same columns."""

    def __init__(self, name: str, inputs: Sequence[Input], options: ReadOptions) -> None:
        self.name, self.inputs, self.options = name, inputs, options
        formats = {file.format: file.name for file in inputs if file.size} or {"text": name}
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
            for cells in self._cells(source, size, headers, piece.part if piece else None):
                keys = {key: pa.repeat(value, len(cells.numbers)) for key, value in source.keys}
                columns = cells.columns | {key: values for key, values in keys.items() if key not in cells.columns}
                if expected is None:
                    expected = {header: loosely(header) for header in columns}
                elif columns.keys() != expected.keys():
                    columns = self._matched(columns, expected, source)
                if self.format == "parquet":
                    columns = {header: self._retyped(header, column) for header, column in columns.items()}
                done = (before + cells.done * source.size) / total
                file = File(source.name, cells.unit, first)
                yield Chunk(replace(cells, columns=columns), source, file, start, done)
                start += len(cells.numbers)
            before += source.size

    def parquet_pieces(self, least_rows: int) -> Iterator[Piece]:
        """Runs of row groups, which can be read at the same time."""
        from .parquet import row_group_runs

        start = 0
        for source in self.inputs:
            for groups, before, rows in row_group_runs(source, least_rows):
                yield Piece(source, start - before, start, groups)
                start += rows

    def _cells(
        self, source: Input, size: int, headers: Collection[str] | None, part: range | Span | None
    ) -> Iterator[Cells]:
        if self.format == "text":
            return read_delimited(source, self.options, size, part if isinstance(part, Span) else None)
        if self.format == "parquet":
            from .parquet import read_parquet

            return read_parquet(source, size, headers, part if isinstance(part, range) else None)
        from .sheets import read_json, read_workbook

        return (read_json if self.format == "json" else read_workbook)(source, self.options)

    def _retyped(self, header: str, column: pa.Array) -> pa.Array:
        if (kind := self.stored[0].get(header, column.type)) != column.type:
            # Integers that a float would round stay as they are.
            with suppress(pa.ArrowInvalid):
                return column.cast(kind)
        return column

    def _matched(self, columns: dict[str, pa.Array], expected: dict[str, str], source: Input) -> dict[str, pa.Array]:
        found = {loosely(header): header for header in columns}
        if len(found) == len(columns) == len(expected) and found.keys() == set(expected.values()):
            return {header: columns[found[key]] for header, key in expected.items()}
        differing = listed(sorted(columns.keys() ^ expected.keys()))
        cause = f"{source.name} does not have the same columns as {self.inputs[0].name}: only one has {differing}"
        raise PosterityError(f"{cause}. Give every file in the folder the same columns.")


def text_pieces(starts: Iterable[Piece], encoding: str | None, chunks_in_each: int) -> Iterator[Piece]:
    """Spans of text that can be read at the same time, from where each chunk of an earlier pass started."""
    for _, (first, *later) in groupby(starts, lambda piece: piece.source.name):
        cuts = [(piece, piece.part) for piece in later if isinstance(piece.part, Span)]
        cuts = [(first, Span(0, encoding)), *cuts[chunks_in_each - 1 :: chunks_in_each]]
        for (piece, span), stop in zip_longest(cuts, (span.start for _, span in cuts[1:])):
            yield replace(piece, part=span._replace(stop=stop))
