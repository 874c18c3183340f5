"""Independent jobs, done here or on a Dask cluster. Each carries its own seed, so where it runs changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client for a `scheduler`, which may be a client already, an address, or None for no cluster."""
    if scheduler is None:
        yield None
        return
    from ..tables.cluster import client_for

    with client_for(scheduler) as client:
        yield client


def run[T](function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], client: Any) -> list[T]:
    """`function(*job)` for each job, in order."""
    if client is None:
        return [function(*job) for job in jobs]
    from ..tables.cluster import results

    return list(results(client, [partial(function, *job) for job in jobs]))
