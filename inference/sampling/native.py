"""A PyTensor log density and its gradient as the C function that nutpie calls.

`nutpie.compile_pymc_model` builds that function afresh in every process, which takes seconds even when PyTensor's cache
is warm. This one holds no data and no addresses, so it goes into that cache too.
"""

import ctypes
import math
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

from .laplace import Ellipsoid

_NUMBERS = types.CPointer(types.double)

# `data` points to all the lengths, then to the whitening's centre and root, then to each array. nutpie takes a positive
# code as a divergence.
_DENSITY = """
def density(size, standard, gradient, height, data):
    lengths = carray(data[0], ({dims},), np.int64)
    white = lengths[0]
    centre, root = carray(data[1], (white,), np.float64), carray(data[2], (white, white), np.float64)
    point, slope = np.empty(size), np.empty(size)
    for row in range(size):
        total = centre[row] if row < white else standard[row]
        for column in range(white if row < white else 0):
            total += root[row, column] * standard[column]
        point[row] = total
    at = 0
{split}
    try:
        found = inner({arguments})
    except Exception:
        return 1
    height[0], at = found[0].item(), 0
{join}
    for row in range(size):
        gradient[row] = 0.0 if row < white else slope[row]
    for row in range(white):
        for column in range(white):
            gradient[column] += root[row, column] * slope[row]
    for row in range(size):
        if not np.isfinite(gradient[row]):
            return 3
    return 0 if np.isfinite(height[0]) else 4
"""
_COPY = """
def copy(size, expanded, point, draw, data):
    for at in range(size):
        draw[at] = point[at]
    return 0
"""


def c_density(function: Any, count: int) -> Any:
    """From a function in numba mode, of `count` variables and then data, that gives the density and each gradient."""
    split, join, arguments, dims = [], [], [], 1
    for number, each in enumerate(function.maker.fgraph.inputs):
        lengths = [f"lengths[{dims + axis}]" for axis in range(each.ndim)]
        shape, size, dims = "".join(f"{length}, " for length in lengths), " * ".join(lengths) or 1, dims + each.ndim
        if number >= count:
            arguments.append(f"carray(data[{3 + number - count}], ({shape}), np.{each.dtype.replace('bool', 'bool_')})")
            continue
        piece = f"point[at : at + {size}].reshape(({shape}))" if each.ndim else "np.asarray(point[at])"
        split += [f"    variable_{number} = {piece}", f"    at += {size}"]
        values = f"found[{number + 1}].flat" if each.ndim else f"(found[{number + 1}].item(),)"
        join += [f"    for value in {values}:", "        slope[at] = value", "        at += 1"]
        arguments.append(f"variable_{number}")
    inner = function.vm.jit_fn.py_func
    signature = types.int64(types.int64, _NUMBERS, _NUMBERS, _NUMBERS, types.CPointer(types.voidptr))
    source = _DENSITY.format(dims=dims, split="\n".join(split), join="\n".join(join), arguments=", ".join(arguments))
    return _c_function(source, "density", signature, CACHED_SRC_FUNCTIONS.get(inner), inner=numba_njit(inner))


class Bound:
    """A compiled density with its variables' shapes, a whitening of the first few, and data that it keeps alive."""

    def __init__(
        self, density: Any, shapes: Sequence[tuple[int, ...]], whitening: Ellipsoid, data: Sequence[np.ndarray]
    ) -> None:
        self.density, self.size = density, sum(map(math.prod, shapes))
        every = [whitening.centre.shape, *shapes, *(each.shape for each in data)]
        lengths = np.array([length for shape in every for length in shape], dtype=np.int64)
        self._arrays = [
            lengths,
            *(np.array(each, dtype=float, order="C") for each in (whitening.centre, whitening.root)),
        ]
        self._arrays += [np.array(each, order="C") for each in data]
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
            initial_point_func=start,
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
    return numba.cfunc(signature, fastmath={"reassoc", "contract"}, cache=key is not None and config.numba__cache)(
        function
    )
