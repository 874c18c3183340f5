"""Work on several chunks at once. Arrow and NumPy do theirs without holding Python's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import pyarrow as pa

# Each holds a chunk in memory, and one reader cannot keep more of them busy.
_MOST_THREADS = 4


def in_threads[A, B](function: Callable[[A], B], items: Iterable[A]) -> Generator[B]:
    """`function` of each item, in order. The next item is made while the last few are being worked on."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[B]] = deque()
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
