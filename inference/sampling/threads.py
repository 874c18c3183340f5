"""Keeping BLAS to one thread.

The engines multiply many blocks that fit the processor's cache. Threads gain nothing on those, and on a busy machine
they wait for each other at every product, which has made a fit twenty times slower.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def one_thread() -> Iterator[None]:
    """A context or a decorator."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
