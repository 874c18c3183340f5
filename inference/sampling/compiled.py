"""A PyMC model's log density as machine code for nutpie, compiled once for each *structure*.

Two models share the code when their graphs are the same and differ only in the values of their `pm.Data`.
"""

import ctypes
import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import toposort

from ...tables.errors import NotAvailable, listed
from .laplace import Ellipsoid

_KEPT = 16
_compiled: OrderedDict[Hashable, tuple[Any, Any]] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Whitening(Ellipsoid):
    """A rough posterior of some free variables, flattened and joined in the order of `names`.

    It is on PyMC's unconstrained scale, such as ln sigma. It changes only the coordinates that NUTS moves in, so a poor
    one costs time and not accuracy.
    """

    names: tuple[str, ...]


class Compiled:
    """One model on its own data. A *point* joins the unconstrained values of its free variables, whitened ones first.

    `keep` names the Deterministics that `values` computes besides the free variables.
    """

    def __init__(self, model: pm.Model, whitening: Whitening | None = None, keep: Sequence[str] = ()) -> None:
        if discrete := [model.values_to_rvs[value].name for value in model.discrete_value_vars]:
            raise NotAvailable(f"NUTS needs continuous parameters, and {listed(discrete)} is discrete. Sum it out.")
        self.whitening = whitening or Whitening(np.zeros(0), np.zeros((0, 0)), ())
        first = self.whitening.names
        free = [*(model[name] for name in first), *(each for each in model.free_RVs if each.name not in first)]
        self.names = [*(each.name for each in model.free_RVs), *keep]
        inputs = [model.rvs_to_values[each] for each in free]
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            initial = make_initial_point_fn(model=model, return_transformed=True)(0)
        self.shapes = {each.name: initial[value.name].shape for each, value in zip(free, inputs, strict=True)}
        self.initial = np.concatenate([initial[value.name].ravel() for value in inputs]).astype(float)
        outputs = [model.logp(), *model.replace_rvs_by_values([model[name] for name in self.names])]
        structure, shared = _structure(inputs, outputs)
        self._data = [each.get_value() for each in shared]
        white = len(self.whitening.centre)
        key = (structure, tuple(self.shapes.values()), white, model.check_bounds)
        if key not in _compiled:
            _compiled[key] = _compile(inputs, list(self.shapes.values()), shared, outputs, white, model.check_bounds)
        _compiled.move_to_end(key)
        sampler, self._values = _compiled[key]
        while len(_compiled) > _KEPT:
            _compiled.popitem(last=False)
        data = {f"data_{k}": value for k, value in enumerate(self._data)}
        data |= {"centre": self.whitening.centre, "root": self.whitening.root}
        self._sampler = sampler.with_data(**{each.name: data[each.name] for each in sampler.shared_var_keys})

    def sampler(self, starts: np.ndarray | None = None) -> Any:
        """nutpie's model. Chains start near one of some points, or else spread about the whitening or PyMC's start."""
        white = len(self.whitening.centre)
        centres = np.append(np.zeros(white), self.initial[white:])[None] if starts is None else self.standard(starts)
        reach = np.where(np.arange(len(self.initial)) < white, 2.0, 1.0) if starts is None else 0.01

        def start(seed: int) -> np.ndarray:
            rng = np.random.default_rng(seed)
            return centres[rng.integers(len(centres))] + reach * rng.uniform(-1, 1, len(self.initial))

        return replace(self._sampler, initial_point_func=start)

    def points(self, standard: np.ndarray) -> np.ndarray:
        """From the coordinates that NUTS moves in."""
        white = len(self.whitening.centre)
        return np.hstack([self.whitening.centre + standard[:, :white] @ self.whitening.root.T, standard[:, white:]])

    def standard(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        white = len(self.whitening.centre)
        moved = np.linalg.solve(self.whitening.root, (points[:, :white] - self.whitening.centre).T).T
        return np.ascontiguousarray(np.hstack([moved, points[:, white:]]))

    def values(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables on their own scales, and the kept Deterministics, at each point."""
        with np.errstate(all="ignore"):
            found = self._values(points, *self._data)
        return {name: np.array(each) for name, each in zip(self.names, found, strict=True)}

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The model's log joint density at each point, with the Jacobians of its transforms."""
        call, size = self._sampler.compiled_logp_func.ctypes, len(self.initial)
        here, gradient, value = (ctypes.c_double * size)(), (ctypes.c_double * size)(), (ctypes.c_double * 1)()
        view, data, heights = np.frombuffer(here), self._sampler.user_data.ctypes.data, np.empty(len(points))
        for position, view[:] in enumerate(self.standard(points)):
            value[0] = math.nan
            call(size, here, gradient, value, data)
            heights[position] = value[0]
        return np.where(np.isnan(heights), -np.inf, heights)


def _compile(
    inputs: list[Any], shapes: list[tuple[int, ...]], shared: list[Any], outputs: list[Any], white: int, checks: bool
) -> tuple[Any, Any]:
    """nutpie's model of one flat vector, and a function from many points and the data to the named variables."""
    ends = np.cumsum([0, *map(math.prod, shapes)]).tolist()

    def pieces(point: Any) -> dict[Any, Any]:
        parts = zip(inputs, ends, ends[1:], shapes, strict=False)
        return {v: (point[a:b].reshape(shape) if shape else point[a]).astype(v.dtype) for v, a, b, shape in parts}

    copies = {
        each: pytensor.shared(each.get_value(), name=f"data_{k}", shape=each.type.shape)
        for k, each in enumerate(shared)
    }
    with pm.Model(model=None, check_bounds=checks) as flat:
        point = pm.Flat("point", shape=ends[-1])
        if white:
            moved = pm.Data("centre", np.zeros(white)) + pm.Data("root", np.eye(white)) @ point[:white]
            point = moved if white == ends[-1] else pt.concatenate([moved, point[white:]])
        pm.Potential("density", graph_replace(outputs[0], pieces(point) | copies, strict=False))
    # Only the density is worth compiling. nutpie's other functions run once, and are quicker in Python.
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        sampler = nutpie.compile_pymc_model(flat, var_names=[], jitter_rvs=set())
    one, many, data = pt.tensor(shape=(ends[-1],)), pt.tensor(shape=(None, ends[-1])), [v.type() for v in shared]
    named = graph_replace(outputs[1:], pieces(one) | dict(zip(shared, data, strict=True)), strict=False)
    batched = [
        each if each.ndim > single.ndim else pt.broadcast_to(each, (many.shape[0], *each.shape))
        for each, single in zip(vectorize_graph(named, {one: many}), named, strict=True)
    ]
    return sampler, pytensor.function([many, *data], batched, mode="FAST_COMPILE", on_unused_input="ignore")


def _structure(inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[Hashable, list[Any]]:
    """A key that is equal only for graphs that compute the same function, and their shared variables in order."""
    numbers = {each: number for number, each in enumerate(inputs)}
    parts: list[Hashable] = [each.type for each in inputs]
    shared = []

    def number(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            if isinstance(variable, SharedVariable) and isinstance(variable.type, pt.TensorType):
                shared.append(variable)
                parts.append(variable.type)
            else:
                parts.append(variable.signature() if isinstance(variable, Constant) else variable)
        return numbers[variable]

    for node in toposort(outputs, blockers=inputs):
        parts.append((node.op, tuple(map(number, node.inputs))))
        numbers |= {each: len(numbers) + k for k, each in enumerate(node.outputs)}
    ends = tuple(map(number, outputs))
    return (*parts, ends), shared
