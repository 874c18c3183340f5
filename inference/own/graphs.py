"""Pieces of a PyMC model's graph as NumPy functions of many draws at once.

Arrays do the work, so PyTensor's Python back end is as quick here as compiled code and takes no time to compile.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.compile.mode import Mode
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors

from ...tables.errors import PosterityError

Values = Mapping[str, np.ndarray]
PYTHON = Mode("py", "fast_compile")
_REWRITES = ("canonicalize", "stabilize", "specialize")  # These keep the far tails, as in ln(1 - sigmoid(x)).
_FOR_C = ("cxx_only", "local_usmm")  # These look for a BLAS library to link to, and warn without one.


@node_rewriter([pt.softplus, pt.log1mexp, pt.clip])
def _as_ufuncs(graph: Any, node: Any) -> list[Any]:
    """The Python back end would run these one element at a time."""
    x = node.inputs[0]
    if node.op.scalar_op == pt.softplus.scalar_op:
        found = pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))
    elif node.op.scalar_op == pt.log1mexp.scalar_op:
        found = pt.where(x < -np.log(2), pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x)))
    else:
        found = pt.minimum(pt.maximum(x, node.inputs[1]), node.inputs[2])
    return [found.astype(node.outputs[0].dtype)]


_ARRAYS = PYTHON.register((dfs_rewriter(_as_ufuncs), 100))


def detached(model: pm.Model) -> pm.Model:
    """A copy with data of its own, so that neither we nor a later `pm.set_data` can change what the other sees."""
    if model.parent is not None:
        raise PosterityError(f"{model.name!r} is nested in another model. Pass the outermost one.")
    # PyMC refuses to copy a model that has initial values, so they go round it.
    shell = object.__new__(type(model))
    vars(shell).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
    twin = shell.copy()
    twin.check_bounds = model.check_bounds
    for variable, start in model.rvs_to_initial_values.items():
        if not isinstance(start, pt.TensorVariable):
            twin.rvs_to_initial_values[twin[variable.name]] = copy.copy(start)
    return twin


def sources(outputs: Iterable[Any], stops: Iterable[Any]) -> set[Any]:
    """Every variable that the outputs are computed from, looking no further back than `stops`."""
    return set(ancestors(list(outputs), blockers=list(stops)))


def with_inputs(outputs: Sequence[Any], inputs: Mapping[Any, Any]) -> list[Any]:
    """The same computation from other variables, whose shapes may be looser."""
    return clone_replace(list(outputs), dict(inputs), rebuild_strict=False) if inputs else list(outputs)


def stand_in(variable: Any, name: str | None = None, any_rows: bool = False) -> Any:
    """An input of a variable's type, with any number of rows if asked."""
    shape = (None, *variable.type.shape[1:]) if any_rows else variable.type.shape
    return pt.tensor(name or variable.name, dtype=variable.dtype, shape=shape)


def batched(
    outputs: Sequence[Any], drawn: Sequence[Any], fixed: Sequence[Any] = ()
) -> Callable[[Values], list[np.ndarray]]:
    """A function from values by name, with draws along the first axis of those in `drawn`, to draws of the outputs.

    An output that no draw affects has a first axis of length one.
    """
    # PyMC's parameter checks judge a whole array at once, which would let one row spoil the others.
    unchecked = dfs_rewriter(local_remove_check_parameter)
    plain: Any = rewrite_graph(clone_replace(list(outputs)), _REWRITES, unchecked, exclude=_FOR_C)
    many = [pt.tensor(each.name, dtype=each.dtype, shape=(None, *each.type.shape)) for each in drawn]
    found: Any = vectorize_graph(plain, dict(zip(drawn, many, strict=True)))
    found = [each if each.ndim > one.ndim else each[None] for each, one in zip(found, plain, strict=True)]
    used = sources(found, ())
    inputs = [each for each in (*many, *fixed) if each in used]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        function = pytensor.function(inputs, found, mode=_ARRAYS, on_unused_input="ignore")
    return partial(_call, function, [(str(each.name), each.dtype) for each in inputs])


def _call(function: Any, inputs: Sequence[tuple[str, str]], values: Values) -> list[np.ndarray]:
    with np.errstate(all="ignore"), pytensor.config.change_flags(mode="FAST_COMPILE"):
        return function(*(np.asarray(values[name], dtype=dtype) for name, dtype in inputs))


class Compiling:
    """Keeps compiled functions in cached properties, and makes them again after being pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def without_caches(holder: object) -> dict[str, Any]:
    """An object's attributes, other than its cached properties."""
    return {k: v for k, v in vars(holder).items() if not isinstance(getattr(type(holder), k, None), cached_property)}
