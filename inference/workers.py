"""Independent jobs, done here or on a Dask cluster. Each carries its own seed, so where it runs changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..tables.progress import progress


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client for a `scheduler`, which may be a client already, an address, or None for no cluster."""
    if scheduler is None:
        yield None
        return
    from ..tables.cluster import client_for

    with client_for(scheduler) as client:
        yield client


def run[T](function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], client: Any, label: str = "Fitting") -> list[T]:
    """`function(*job)` for each job, in order, with a progress bar on a terminal if they take long."""
    outcomes: Iterator[T]
    if client is None:
        outcomes = (function(*job) for job in jobs)
    else:
        from ..tables.cluster import results

        outcomes = results(client, [partial(function, *job) for job in jobs])
    done: list[T] = []
    with progress(label, len(jobs)) as report:
        for outcome in outcomes:
            done.append(outcome)
            report(len(done))
    return done
