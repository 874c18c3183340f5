"""What every file format has in common: an input to open, and runs of rows that come out of it."""

import codecs
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from .errors import PosterityError, choices, listed

_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh\d1AY&SY)|(?P<lzma>\xfd7zXZ)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<zip>PK\x03\x04)"
)
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_START_BYTES = 64
_FAILURES = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, pa.ArrowException


class Span(NamedTuple):
    """Whole lines of an uncompressed text file, from the byte `start`, which is on `line`, to `stop` or to the end.

    `encoding` is what the file has shown by then.
    """

    start: int
    encoding: str | None
    line: int = 0
    stop: int | None = None


@dataclass
class Cells:
    """Some rows of a file: text, or Parquet's own types.

    `numbers` are their lines or rows, as `unit` says. `done` is the share of the file read so far. `onward` is
    the rest of a text file from these rows on, if it can be read apart.
    """

    columns: dict[str, pa.Array]
    numbers: np.ndarray
    unit: str = "line"
    done: float = 1.0
    notes: list[str] = field(default_factory=list)
    separator: str = ","
    onward: Span | None = None


@dataclass(frozen=True)
class Input:
    """One file, or the bytes of a stream that can be read only once. `keys` are from folders such as year=2024."""

    name: str
    content: Path | bytes = field(repr=False)
    size: int
    keys: tuple[tuple[str, str], ...] = ()

    def raw(self) -> IO[bytes]:
        """The bytes as they are stored."""
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn a failure to read into a message."""
        try:
            yield
        except _FAILURES as error:
            if reason := getattr(error, "strerror", None):
                raise PosterityError(f"Cannot read {self.name}: {reason}.") from error
            raise self.damaged(error) from error

    def damaged(self, error: Exception) -> PosterityError:
        """The message for a file that its own library rejects."""
        return PosterityError(f"{self.name} is damaged or cut short ({str(error)[:200]}). Save or copy it again.")

    @cached_property
    def _start(self) -> bytes:
        with self.guarded(), self.raw() as raw:
            return raw.read(_START_BYTES)

    @property
    def compression(self) -> str | None:
        found = _COMPRESSION.match(self._start)
        return found.lastgroup if found else None

    @property
    def format(self) -> str:
        """One of "parquet", "workbook", "json" and "text". The content decides, since names are often wrong."""
        start, suffix = self._start, os.path.splitext(self.name)[1].lower()
        if start.startswith(b"PAR1") and self.size > 12:
            return "parquet"
        if start.startswith(_OLD_WORKBOOK) or (self.compression == "zip" and suffix != ".zip"):
            return "workbook"
        if self.compression:
            with self.opened() as (stream, _):
                start = stream.read(_START_BYTES)
        looks_like_json = b"".join(start.removeprefix(codecs.BOM_UTF8).split()).startswith((b'{"', b'[{"'))
        return "json" if looks_like_json or suffix in (".json", ".jsonl", ".ndjson") else "text"

    @contextmanager
    def opened(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The bytes after decompression, and the stored ones, whose position tells the progress."""
        with self.guarded(), self.raw() as raw, self._unpacked(raw) as stream:
            yield stream, raw

    def _unpacked(self, raw: IO[bytes]) -> IO[bytes]:
        match self.compression:
            case None:
                return raw
            case "zstd":
                return pa.CompressedInputStream(raw, "zstd")
            case "zip":
                archive = zipfile.ZipFile(raw)
                members = [item for item in archive.infolist() if not item.is_dir() and _visible(item.filename)]
                if len(members) != 1 or members[0].flag_bits & 1:
                    names = listed(item.filename for item in members) or "nothing"
                    raise PosterityError(f"{self.name} is an archive of {names}. Unpack it and name one file.")
                return archive.open(members[0])
            case module:
                return import_module(module).open(raw)


def _visible(path: str) -> bool:
    return not any(part.startswith((".", "_", "~$")) for part in Path(path).parts)


def is_data_file(path: Path) -> bool:
    """Whether a file in a folder is one that is read with it."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower() in _SUFFIXES


def is_file(data: Any) -> bool:
    """Whether `data` is a path, "-" or an open file, and not a table in memory."""
    return isinstance(data, str | os.PathLike | io.IOBase)


def find_inputs(data: Any) -> tuple[str, list[Input]]:
    """The name of a file, folder or stream, and its inputs in order."""
    if isinstance(data, io.IOBase) or data == "-":
        stream = data if isinstance(data, io.IOBase) else getattr(sys.stdin, "buffer", sys.stdin)
        name = Path(str(getattr(data, "name", "the stream"))).name if stream is data else "standard input"
        if stream is None or (stream is not data and stream.isatty()):
            raise PosterityError("Nothing is piped to standard input. Pipe a table in, or name a file in place of '-'.")
        content = stream.read()
        content = content.encode() if isinstance(content, str) else content
        return name, [Input(name, content, len(content))]
    if "://" in str(data)[:12]:
        raise PosterityError(f"{data} is an address, and only local files are read. Download it first.")
    if not str(data) or "\n" in str(data) or "\0" in str(data):
        raise PosterityError(f"{str(data)[:60]!r} is not a path. Name a file, or wrap a table's text in io.StringIO.")
    path = Path(os.path.expanduser(data)).absolute()
    try:
        if path.is_dir():
            return path.name, _in_folder(path)
        if path.is_file():
            return path.name, [Input(path.name, path, path.stat().st_size)]
        content = path.read_bytes()
        return path.name, [Input(path.name, content, len(content))]
    except FileNotFoundError:
        beside = sorted(near.name for near in path.parent.glob(f"*{path.suffix}") if _visible(near.name))
        remedy = choices(path.name, beside) if beside else "Check the path."
        raise PosterityError(f"The file {data} does not exist. {remedy}") from None
    except OSError as error:
        raise PosterityError(f"Cannot read {data}: {error.strerror}.") from error


def _in_folder(folder: Path) -> list[Input]:
    def in_natural_order(path: Path) -> list[str | int]:
        return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", str(path)))]

    inputs = []
    for path in sorted(folder.rglob("*"), key=in_natural_order):
        inside = path.relative_to(folder)
        if is_data_file(path) and _visible(str(inside)) and path.is_file():
            pairs = (part.split("=", 1) for part in inside.parts[:-1] if "=" in part)
            keys = tuple((key, unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")) for key, value in pairs)
            inputs.append(Input(f"{folder.name}/{inside.as_posix()}", path, path.stat().st_size, keys))
    if not inputs:
        raise PosterityError(f"The folder {folder.name} holds no CSV, TSV, Parquet or JSON Lines file. Name a file.")
    return inputs
