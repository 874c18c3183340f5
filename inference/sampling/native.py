"""A PyTensor log density and its gradient as the C function that nutpie calls.

`nutpie.compile_pymc_model` builds that function afresh in every process, which takes seconds even when PyTensor's cache
is warm. This one holds no data and no addresses, so it goes into that cache too.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from typing import Any

import numba
import numpy as np
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor import config
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

_NUMBERS = types.CPointer(types.double)

# nutpie takes a positive code as a divergence. `data` points to all the arrays' lengths, and then to each array.
_DENSITY = """
def density(size, point, gradient, height, data):
    lengths = carray(data[0], ({dims},), np.int64)
    try:
        value, slope = inner(carray(point, (size,)), {arrays})
    except Exception:
        return 1
    height[0] = value.item()
    code = 0 if np.isfinite(height[0]) else 4
    for at in range(len(slope)):
        gradient[at] = slope[at]
        if not np.isfinite(slope[at]):
            code = 3
    return code
"""
_COPY = """
def copy(size, expanded, point, draw, data):
    for at in range(size):
        draw[at] = point[at]
    return 0
"""


def c_density(function: Any) -> Any:
    """From a function in PyTensor's numba mode that maps a point and some arrays to the density and its gradient."""
    arrays, dims = [], 0
    for number, each in enumerate(function.maker.fgraph.inputs[1:], start=1):
        shape = "".join(f"lengths[{dims + axis}], " for axis in range(each.ndim))
        arrays.append(f"carray(data[{number}], ({shape}), np.{np.dtype(each.dtype).name.replace('bool', 'bool_')})")
        dims += each.ndim
    inner = function.vm.jit_fn.py_func
    signature = types.int64(types.int64, _NUMBERS, _NUMBERS, _NUMBERS, types.CPointer(types.voidptr))
    source = _DENSITY.format(dims=dims, arrays=", ".join(arrays))
    return _c_function(source, "density", signature, CACHED_SRC_FUNCTIONS.get(inner), inner=numba_njit(inner))


class Bound:
    """A compiled density on one set of data, which it keeps alive."""

    def __init__(self, density: Any, size: int, data: Sequence[np.ndarray]) -> None:
        self.density, self.size = density, size
        lengths = np.array([length for each in data for length in each.shape], dtype=np.int64)
        self._arrays = [lengths, *(np.array(each, order="C") for each in data)]
        self._addresses = np.array([each.ctypes.data for each in self._arrays], dtype=np.uintp)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The log density at each point, or -inf."""
        here, gradient, value = (
            (ctypes.c_double * self.size)(),
            (ctypes.c_double * self.size)(),
            (ctypes.c_double * 1)(),
        )
        call, data = self.density.ctypes, self._addresses.ctypes.data_as(ctypes.POINTER(ctypes.c_void_p))
        view, heights = np.frombuffer(here), np.empty(len(points))
        for position, point in enumerate(points):
            view[:], value[0] = point, np.nan
            call(self.size, here, gradient, value, data)
            heights[position] = value[0]
        return np.where(np.isnan(heights), -np.inf, heights)

    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> CompiledPyMCModel:
        """Its draws are of one vector, `point`. `start` turns a seed into a chain's first point."""
        return CompiledPyMCModel(
            compiled_logp_func=self.density,
            compiled_expand_func=_c_copy(),
            initial_point_func=start,  # type: ignore[arg-type]
            shared_data={str(number): each for number, each in enumerate(self._arrays)},
            shared_var_keys={},
            user_data=self._addresses,
            n_expanded=self.size,
            shape_info=(["point"], [slice(0, self.size)], [(self.size,)]),
            logp_func=None,
            expand_func=None,
            dims={},
            _n_dim=self.size,
            _shapes={"point": (self.size,)},
            _coords={},
        )


@cache
def _c_copy() -> Any:
    return _c_function(_COPY, "copy", types.int64(types.int64, types.int64, _NUMBERS, _NUMBERS, types.voidptr), "")


def _c_function(source: str, name: str, signature: Any, key: str | None, **names: Any) -> Any:
    """`key` identifies the code of the functions in `names`, or is None if that cannot be cached."""
    key = None if key is None else sha256((key + source).encode()).hexdigest()
    scope = {"__name__": __name__, "np": np, "carray": numba.carray, **names}
    function = compile_numba_function_src(source, name, scope, cache_key=key)
    return numba.cfunc(signature, cache=key is not None and config.numba__cache)(function)
