"""Output that is whole or absent, and CSV that a spreadsheet opens without running anything."""

import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import is_data_file
from .errors import PosterityError
from .threads import in_threads

type PathLike = str | os.PathLike[str]

_BATCH_ROWS = 65_536
_RUNS_AS_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"
_NUMBER = r"^[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` only once the block has succeeded.

    A device or a pipe, such as /dev/null, cannot be replaced and is written directly.
    """
    given = Path(os.path.expanduser(path))
    try:
        if given.is_dir():
            raise PosterityError(f"Cannot write {path}: it is a folder. Name a file.")
        if given.exists() and not given.is_file():
            yield given
            return
        target = Path(os.path.realpath(given))
        if not target.parent.is_dir():
            raise PosterityError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PosterityError(f"Cannot write {path}: it is read-only. Choose another name, or allow writing to it.")
        # The suffix stays, because some writers take their format from it.
        temporary = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.partial{target.suffix[:16]}")
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        temporary.touch(0o666 if mode is None else 0o600, exist_ok=False)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if mode is not None:
                temporary.chmod(mode)
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise PosterityError(f"Cannot write {path}: {reason}. Any earlier file there is unchanged.") from error


def refuse_overwrite(output: PathLike | None, inputs: Iterable[Any]) -> None:
    """Refuse an output that is one of the inputs under any name, or that would be read as part of an input folder."""
    if output is None:
        return
    target = Path(os.path.realpath(os.path.expanduser(output)))
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            continue
        with suppress(OSError, AttributeError):
            status = os.fstat(sys.stdin.fileno()) if given == "-" else os.stat(os.path.expanduser(given))
            if stat.S_ISREG(status.st_mode) and os.path.samestat(status, target.stat()):
                name = "standard input" if given == "-" else given
                raise PosterityError(f"The output {output} would overwrite the input {name}. Choose another name.")
            inside = stat.S_ISDIR(status.st_mode) and target.is_relative_to(Path(given).expanduser().resolve())
            if inside and is_data_file(target):
                raise PosterityError(f"The output {output} is among the input files of {given}. Put it elsewhere.")


def write_csv(frames: Iterable[pd.DataFrame], path: PathLike | None = None) -> None:
    """Write frames with the same columns as one CSV file in UTF-8, or to standard output. Indexes are left out.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers keep every digit.
    """
    if path is None or path == "-":
        _print(frames)
        return
    with atomic(path) as temporary, temporary.open("wb") as file:
        suffix = Path(path).suffix.lower()
        if suffix == ".gz":
            import gzip

            with gzip.GzipFile("", "wb", 3, file) as compressed:
                _write(frames, compressed.write, ",")
        else:
            _write(frames, file.write, "\t" if suffix == ".tsv" else ",")


def _print(frames: Iterable[pd.DataFrame]) -> None:
    import shutil
    import tempfile

    # Held back until the last frame, so that a bad row deep in the input leaves no partial output.
    with tempfile.SpooledTemporaryFile(1 << 25) as held:
        try:
            _write(frames, held.write, ",")
            held.seek(0)
            sys.stdout.flush()
            if hasattr(sys.stdout, "buffer"):
                shutil.copyfileobj(held, sys.stdout.buffer)
            else:
                sys.stdout.write(held.read().decode())
            sys.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise PosterityError(f"Cannot write to standard output: {error.strerror}.") from error


def _write(frames: Iterable[pd.DataFrame], write: Callable[[Any], object], separator: str) -> None:
    for lines in in_threads(partial(_lines, separator), _batches(frames)):
        write(lines)


def _batches(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The header, as a row of text, and then the rows."""
    for position, frame in enumerate(frames):
        if not position:
            yield pd.DataFrame([list(map(str, frame.columns))])
        yield from (frame.iloc[start : start + _BATCH_ROWS] for start in range(0, len(frame), _BATCH_ROWS))


def _lines(separator: str, frame: pd.DataFrame) -> pa.Buffer:
    columns = [_cells(column) for _, column in frame.items()]
    if len(columns) == 1:
        # Readers skip an empty line, and so would lose the row.
        columns = [columns[0].fill_null('""')]
    between, end, nothing = (pa.scalar(text, pa.large_string()) for text in (separator, "\n", ""))
    rows = pc.binary_join_element_wise(*columns, between, null_handling="replace")
    rows = pc.binary_join_element_wise(rows, nothing, end)
    return rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "fiu":
        return _spelled(column)
    codes, distinct = pd.factorize(column)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    text = _spelled(distinct) if distinct.dtype.kind in "fiu" else _as_text(_spelled(distinct.astype("str")))
    return text.take(pa.array(codes, mask=codes < 0))


def _spelled(values: pd.Series | pd.Index) -> pa.Array:
    array = pa.array(values, from_pandas=True)
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).cast(pa.large_string())


def _as_text(text: pa.Array) -> pa.Array:
    risky = pc.and_not(pc.match_substring_regex(text, _RUNS_AS_FORMULA), pc.match_substring_regex(text, _NUMBER))
    if risky.true_count:
        text = pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    # A semicolon or a tab is the separator in some spreadsheets, where it would start a new cell.
    special = pc.match_substring_regex(text, '[,;\t\r\n"]')
    if special.true_count:
        quoted = pc.replace_substring_regex(pc.replace_substring(text, '"', '""'), r"(?s)^(.*)$", r'"\1"')
        text = pc.if_else(special, quoted, text)
    return text
