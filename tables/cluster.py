"""Rows that live on a Dask cluster. A function goes to each piece of the data, and only its result comes back."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from .errors import PosterityError
from .options import ReadOptions
from .read import as_table
from .source import ChunkedFiles, Source
from .table import Table

_CHUNK_VALUES = 2**21


@contextmanager
def client_for(scheduler: Any) -> Iterator[Any]:
    """The user's client, or one that is connected for the length of the block."""
    try:
        from distributed import Client
    except ImportError:
        raise PosterityError('A scheduler needs Dask. Install the extra: pip install ".[dask]"') from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise PosterityError(f"No Dask scheduler answers at {scheduler} ({error}). Check its address.") from None
    with client:
        yield client


def results[T](client: Any, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Each job's result, in order. Dask places the jobs, and runs again those of a worker that dies."""
    from distributed import KilledWorker

    futures = client.map(operator.call, jobs, pure=False)[::-1]
    try:
        while futures:
            yield futures.pop().result()
    except KilledWorker as error:
        raise PosterityError(f"A job killed every worker that tried it, perhaps for lack of memory: {error}") from None
    finally:
        client.cancel(futures)


def on_cluster(source: Source, client: Any) -> Source:
    """A source whose chunks this client's workers read. A table in memory stays where it is."""
    if isinstance(source, DaskFrame):
        source.client = client
    return ClusterFiles(source, client) if isinstance(source, ChunkedFiles) else source


class ClusterFiles:
    """Files that the workers read for themselves, a row group or a file each, so they must see them at one path."""

    def __init__(self, files: ChunkedFiles, client: Any) -> None:
        self._files, self._client = files, client
        self.name, self.columns, self.estimated_rows = files.name, files.columns, files.estimated_rows

    @property
    def notes(self) -> tuple[str, ...]:
        return self._files.notes

    def resolve(self, name: str) -> str:
        return self._files.resolve(name)

    def map[T](self, function: Callable[[Table], T], names: Sequence[str] | None = None) -> Iterator[T]:
        if self._client.status != "running":
            yield from self._files.map(function, names)
            return
        for piece in results(self._client, self._files.jobs(function, names)):
            yield from piece


class DaskFrame:
    """A Dask data frame, computed by whichever scheduler Dask is set to use."""

    name = "the Dask frame"
    notes: tuple[str, ...] = ()
    client: Any = None

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        if not hasattr(frame, "columns") or not hasattr(frame, "npartitions"):
            raise PosterityError(f"A Dask {type(frame).__name__} is not a table. Pass a Dask data frame.")
        self._frame, self._options = frame, options
        self._empty = as_table(pd.DataFrame(columns=frame.columns))
        self._lengths: list[int] | None = None

    @property
    def columns(self) -> list[str]:
        return self._empty.columns

    @property
    def estimated_rows(self) -> int:
        return len(self._frame) if self._lengths is None else sum(self._lengths)

    def resolve(self, name: str) -> str:
        return replace(self._empty, name=self.name).resolve(name)

    def map[T](self, function: Callable[[Table], T], names: Sequence[str] | None = None) -> Iterator[T]:
        import dask

        frame = self._frame
        if names is not None:
            frame = frame[
                [frame.columns[self._empty.headers[header]] for header in dict.fromkeys(map(self.resolve, names))]
            ]
        starts = [None] * frame.npartitions if self._lengths is None else [0, *accumulate(self._lengths)]
        # An optimised graph may fuse partitions, and differently for each choice of columns.
        apply = dask.delayed(partial(_on_partition, function, self._options), pure=False, traverse=False)
        parts = frame.to_delayed(optimize_graph=False)
        jobs = [apply(part, number, start) for number, (part, start) in enumerate(zip(parts, starts, strict=False))]
        done = dask.compute(*jobs, scheduler=self.client if self.client and self.client.status == "running" else None)
        self._lengths = [length for length, _ in done]
        for _, piece in done:
            yield from piece


def _on_partition[T](
    function: Callable[[Table], T], options: ReadOptions, frame: pd.DataFrame, number: int, start: int | None
) -> tuple[int, list[T]]:
    """Rows are numbered through the whole frame once a pass has counted them, and until then within the partition."""
    table = as_table(frame, options)
    name = DaskFrame.name if start is not None else f"partition {number} of {DaskFrame.name}"
    table = replace(table, name=name, numbers=np.arange(1, len(table) + 1) + (start or 0))
    step = max(_CHUNK_VALUES // max(frame.shape[1], 1), 1)
    return len(table), [function(table.take(slice(at, at + step))) for at in range(0, len(table), step)]
