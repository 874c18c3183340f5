"""Keeping BLAS to one thread, and sharing long sums between two of our own.

The engines multiply many blocks that fit the processor's cache. Threads gain nothing on those, and on a busy machine
they wait for each other at every product, which has made a fit twenty times slower.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_SHARED_VALUES = 2**20  # Those from which a second thread pays for itself.


@contextmanager
def one_thread() -> Iterator[None]:
    """A context or a decorator."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def one_pool() -> Iterator[None]:
    """Likewise, for SciPy's BLAS alone. Its threads and NumPy's otherwise wait on each other, up to 0.1 s a call."""
    with _scipy_controller().limit(limits=1):
        yield


def added_in_halves(add_up: Callable[[slice], np.ndarray], count: int, values: int) -> np.ndarray:
    """`add_up` over a slice of `count` things, which hold some number of `values` between them."""
    if values < _SHARED_VALUES or count < 2:
        return add_up(slice(0, count))
    # NumPy works without Python's lock here. Always two halves, so that the rounding is the same on any machine.
    with ThreadPoolExecutor(1) as other:
        second = other.submit(add_up, slice(count // 2, count))
        return add_up(slice(0, count // 2)) + second.result()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _scipy_controller() -> Any:
    paths = [each["filepath"] for each in _controller().info()]
    return _controller().select(filepath=[path for path in paths if Path(path).parent.name == "scipy.libs"])
