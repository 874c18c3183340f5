"""Rows that are met a chunk at a time, so that the same code serves a frame, a large file and a cluster."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from .cells import find_inputs, is_file
from .errors import PosterityError
from .files import Chunk, Files, Piece, Survey
from .normal import is_text
from .options import ReadOptions
from .read import as_table
from .table import Table, named_columns, resolve

# Data that would take more memory than this is read in chunks.
LARGE_BYTES = 256 << 20
CHUNK_BYTES = 8 << 20
_BEST_COMPRESSION = 1000
_BYTES_PER_CELL = 32
_PIECE_CHUNKS = 8


@runtime_checkable
class Source(Protocol):
    """Rows under headers. A `Table` is the source that has one chunk."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What reading changed or left out, as far as it has been read. Each chunk carries them too."""

    @property
    def columns(self) -> list[str]:
        """The headers that `y ~ .` stands for."""

    @property
    def estimated_rows(self) -> int:
        """About how many rows there are, without reading them."""

    def resolve(self, name: str) -> str:
        """The header that `name` refers to."""

    def map[T](self, function: Callable[[Table], T], names: Sequence[str] | None = None) -> Iterator[T]:
        """Apply a function to each chunk of rows, in order. A chunk has at least the columns `names`."""


def open_source(data: Any, options: ReadOptions | None = None, client: Any = None) -> Source:
    """Large CSV or Parquet files, a folder of them or a Dask frame, to be read in chunks. Anything else, as a `Table`.

    With a Dask `client`, its workers read the chunks.
    """
    if client is not None:
        from .cluster import on_cluster

        return on_cluster(open_source(data, options), client)
    if isinstance(data, Table | ChunkedFiles):
        return data
    if type(data).__module__.startswith("dask."):
        from .cluster import DaskFrame

        return DaskFrame(data, options or ReadOptions())
    if not is_file(data):
        # Looked up on the type, because a frame answers to the names of its columns.
        return data if hasattr(type(data), "estimated_rows") else as_table(data, options)
    files = Files(*find_inputs(data), options or ReadOptions())
    size = sum(file.size for file in files.inputs)
    if files.format in ("text", "parquet") and size * _BEST_COMPRESSION > LARGE_BYTES:
        source = ChunkedFiles(files)
        if source.estimated_bytes > LARGE_BYTES:
            return source
    return files.table()


class ChunkedFiles:
    """Files that are read again for each `map`, in bounded memory.

    A first pass settles what each column of text holds, so every chunk is read as it would be in the whole.
    """

    def __init__(self, files: Files) -> None:
        self.name, self._files = files.name, files
        self._surveys: dict[frozenset[str], Survey] = {}
        self._stamps = self._stamped()
        with closing(files.chunks(min(CHUNK_BYTES, 1 << 18))) as chunks:
            first = next(chunks)
        self._headers = list(first.cells.columns)
        if files.format == "parquet":
            self.estimated_rows = files.stored[1]
        else:
            self.estimated_rows = round(len(first.cells.numbers) / first.done)
        row_bytes = sum(column.nbytes for column in first.cells.columns.values()) / max(len(first.cells.numbers), 1)
        if files.format == "text":
            # Arrow keeps an offset of four bytes for each cell, where the file has a separator of one.
            row_bytes -= 3 * len(self._headers)
        stored = sum(file.size for file in files.inputs)
        self.estimated_bytes = max(stored, self.estimated_rows * row_bytes)

    def __repr__(self) -> str:
        return f"<{self.name}: about {self.estimated_rows:,} rows, read in chunks>"

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for survey in self._surveys.values() for note in survey.notes))

    @property
    def columns(self) -> list[str]:
        return named_columns(self._headers)

    def resolve(self, name: str) -> str:
        return resolve(name, self._headers, self.name)

    def map[T](self, function: Callable[[Table], T], names: Sequence[str] | None = None) -> Iterator[T]:
        headers = frozenset(self._headers if names is None else map(self.resolve, names))
        survey = self._survey(headers)
        empty, any_rows = None, False
        for chunk in self._pass("Reading", headers):
            table = self._files.converted([chunk], survey, headers, {})
            if len(table):
                any_rows = True
                yield function(table)
            else:
                empty = table
        if empty is not None and not any_rows:
            yield function(empty)

    def jobs[T](self, function: Callable[[Table], T], names: Sequence[str] | None) -> list[Callable[[], list[T]]]:
        """`map`, as independent jobs that each read a piece of the files."""
        headers = frozenset(self._headers if names is None else map(self.resolve, names))
        survey = self._survey(headers)
        for file in self._files.inputs:
            self._refuse_changes(file.name)
        like = self._headers if self._files.format == "text" else ()
        pieces = self._files.pieces(_PIECE_CHUNKS * CHUNK_BYTES // (8 * len(headers) + 32))
        return [partial(_read_piece, self._files, survey, headers, like, function, piece) for piece in pieces]

    def narrowed(self, names: Sequence[str]) -> Source:
        """A table of just these columns if they are small enough to hold, which saves reading the file again."""
        if self.estimated_rows * len(names) * _BYTES_PER_CELL > LARGE_BYTES:
            return self
        headers = frozenset(map(self.resolve, names))
        survey, chunks = self._survey(headers), []
        for chunk in self._pass("Reading", headers):
            columns = {header: cells for header, cells in chunk.cells.columns.items() if header in headers}
            chunks.append(replace(chunk, cells=replace(chunk.cells, columns=columns)))
        return self._files.converted(chunks, survey, headers, {})

    def _survey(self, headers: frozenset[str]) -> Survey:
        if self._files.format == "parquet":
            types = self._files.stored[0]
            text = frozenset(header for header in headers if header not in types or is_text(types[header]))
        else:
            # One column's NA or decimal mark is judged by the others, so all of them count.
            text = frozenset(self._headers)
        if not text:
            return Survey({}, (), frozenset())
        if text not in self._surveys:
            self._surveys[text] = self._files.survey(self._pass("Checking", text))
        return self._surveys[text]

    def _pass(self, verb: str, headers: frozenset[str]) -> Iterator[Chunk]:
        # A wide table gets larger chunks, or the work for each column would outweigh the work for each cell.
        size = CHUNK_BYTES * min(max(len(headers) // 250, 1), 4)
        for chunk in _with_progress(_one_ahead(self._files.chunks(size, headers)), f"{verb} {self.name}"):
            if chunk.start == chunk.file.start:
                self._refuse_changes(chunk.file.name)
            yield chunk
        for file in self._files.inputs:
            self._refuse_changes(file.name)

    def _stamped(self) -> dict[str, tuple[Path, int, int]]:
        paths = {file.name: file.content for file in self._files.inputs if isinstance(file.content, Path)}
        return {name: _stamp(path) for name, path in paths.items()}

    def _refuse_changes(self, name: str) -> None:
        if name in self._stamps and _stamp(self._stamps[name][0]) != self._stamps[name]:
            raise PosterityError(f"{name} has changed since it was first read. Run again once it is complete.")


def _read_piece[T](
    files: Files,
    survey: Survey,
    headers: frozenset[str],
    like: Sequence[str],
    function: Callable[[Table], T],
    piece: Piece,
) -> list[T]:
    tables = (
        files.converted([chunk], survey, headers, {}) for chunk in files.chunks(CHUNK_BYTES, headers, piece, like)
    )
    return [function(table) for table in tables if len(table)]


def _stamp(path: Path) -> tuple[Path, int, int]:
    try:
        status = path.stat()
    except OSError:
        return path, -1, -1
    return path, status.st_size, status.st_mtime_ns


def _one_ahead(chunks: Generator[Chunk]) -> Iterator[Chunk]:
    """Read the next chunk while this one is worked on. Arrow reads without holding Python's lock."""
    with closing(chunks), ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            yield chunk


def _with_progress(chunks: Iterable[Chunk], description: str) -> Iterator[Chunk]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield from chunks
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    # Standard output may be carrying results, which must not be drawn into the bar's stream.
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=1.0)
        for chunk in chunks:
            yield chunk
            progress.update(task, completed=chunk.done)
