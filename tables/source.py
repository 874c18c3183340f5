"""Rows that are met a chunk at a time, so that the same code serves a frame, a large file and a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from .cells import find_inputs, is_file
from .chunks import Chunk, Piece, text_pieces
from .errors import PosterityError
from .files import Files, Survey
from .normal import is_text
from .options import ReadOptions
from .progress import progress
from .read import as_table
from .table import Table, named_columns, resolve
from .threads import in_threads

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
    if _may_be_large(files) and (source := ChunkedFiles(files)).estimated_bytes > LARGE_BYTES:
        return source
    return files.table()


def _may_be_large(files: Files) -> bool:
    """Whether the rows might not fit in memory, and can be read again."""
    if files.format not in ("text", "parquet") or any(isinstance(file.content, bytes) for file in files.inputs):
        return False
    packed = files.format == "parquet"
    return (
        sum(file.size * (_BEST_COMPRESSION if packed or file.compression else 1) for file in files.inputs) > LARGE_BYTES
    )


class ChunkedFiles:
    """Files that are read again for each `map`, in bounded memory.

    A first pass settles what each column of text holds, so every chunk is read as it would be in the whole.
    """

    def __init__(self, files: Files) -> None:
        self.name, self._files = files.name, files
        self._surveys: dict[frozenset[str], Survey] = {}
        self._paths = {file.name: file.content for file in files.inputs if isinstance(file.content, Path)}
        self._stamps = {name: _stamp(path) for name, path in self._paths.items()}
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
        job = partial(_on_chunk, self._files, self._survey(headers), headers, function)
        yield from in_threads(job, _with_rows(self._pass("Reading", headers)))

    def jobs[T](self, function: Callable[[Table], T], names: Sequence[str] | None) -> list[Callable[[], list[T]]]:
        """`map`, as independent jobs that each read a piece of the files."""
        headers = frozenset(self._headers if names is None else map(self.resolve, names))
        survey = self._survey(headers)
        self._refuse_changes(self._paths)
        if self._files.format == "text":
            like, pieces = self._headers, text_pieces(survey.starts, self._files.options.encoding, _PIECE_CHUNKS)
        else:
            like, pieces = [], self._files.parquet_pieces(_PIECE_CHUNKS * CHUNK_BYTES // (8 * len(headers) + 32))
        job = partial(_on_chunk, self._files, replace(survey, starts=()), headers, function)
        read = partial(self._files.chunks, self._chunk_bytes(headers), headers, like=like)
        return [partial(_on_piece, job, read, piece) for piece in pieces]

    def narrowed(self, names: Sequence[str]) -> Source:
        """A table of just these columns if they are small enough to hold, which saves reading the file again."""
        if self.estimated_rows * len(names) * _BYTES_PER_CELL > LARGE_BYTES:
            return self
        headers = frozenset(map(self.resolve, names))
        survey, chunks = self._survey(headers), []
        for chunk in self._pass("Reading", headers):
            columns = {header: cells for header, cells in chunk.cells.columns.items() if header in headers}
            chunks.append(replace(chunk, cells=replace(chunk.cells, columns=columns)))
        return self._files.converted(chunks, survey, headers)

    def _survey(self, headers: frozenset[str]) -> Survey:
        if self._files.format == "parquet":
            types = self._files.stored[0]
            text = frozenset(header for header in headers if header not in types or is_text(types[header]))
        else:
            # One column's NA or decimal mark is judged by the others, so all of them count.
            text = frozenset(self._headers)
        if not text:
            return Survey()
        if text not in self._surveys:
            self._surveys[text] = self._files.survey(in_threads(self._files.examined, self._pass("Checking", text)))
        return self._surveys[text]

    def _chunk_bytes(self, headers: frozenset[str]) -> int:
        """A wide table gets larger chunks, or the work for each column would outweigh the work for each cell."""
        wide = 5 if self._files.format == "parquet" else 250
        return CHUNK_BYTES * min(max(len(headers) // wide, 1), 4)

    def _pass(self, verb: str, headers: frozenset[str]) -> Iterator[Chunk]:
        with progress(f"{verb} {self.name}", 1.0, patience=0) as report:
            for chunk in self._files.chunks(self._chunk_bytes(headers), headers):
                if chunk.start == chunk.file.start:
                    self._refuse_changes([chunk.file.name])
                report(chunk.done)
                yield chunk
        self._refuse_changes(self._paths)

    def _refuse_changes(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._paths and _stamp(self._paths[name]) != self._stamps[name]:
                raise PosterityError(f"{name} has changed since it was first read. Run again once it is complete.")


def _on_chunk[T](
    files: Files, survey: Survey, headers: frozenset[str], function: Callable[[Table], T], chunk: Chunk
) -> T:
    return function(files.converted([chunk], survey, headers))


def _on_piece[T](job: Callable[[Chunk], T], read: Callable[[Piece], Iterable[Chunk]], piece: Piece) -> list[T]:
    return [job(chunk) for chunk in read(piece) if len(chunk.cells.numbers)]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _with_rows(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The chunks that have rows or, if none has, one that shows the columns."""
    any_rows = False
    for chunk in chunks:
        if len(chunk.cells.numbers):
            any_rows = True
            yield chunk
    if not any_rows:
        yield chunk
