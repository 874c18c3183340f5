"""A PyMC model's log density as machine code for nutpie, compiled once for each *structure*.

Two models share the code when their graphs are the same and differ only in the values of their `pm.Data`.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort

from ...tables.errors import NotAvailable, listed
from .laplace import Ellipsoid
from .native import Bound, c_density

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
        self._data = [np.asarray(each.get_value(borrow=True)) for each in shared]
        white = len(self.whitening.centre)
        key = (structure, tuple(self.shapes.values()), white, model.check_bounds)
        if key not in _compiled:
            with model:
                _compiled[key] = _compile(inputs, list(self.shapes.values()), shared, outputs, white)
        _compiled.move_to_end(key)
        density, self._values = _compiled[key]
        while len(_compiled) > _KEPT:
            _compiled.popitem(last=False)
        self._bound = Bound(density, len(self.initial), [self.whitening.centre, self.whitening.root, *self._data])

    def sampler(self, starts: np.ndarray | None = None) -> Any:
        """nutpie's model. Chains start near one of some points, or else spread about the whitening or PyMC's start."""
        white = len(self.whitening.centre)
        centres = np.append(np.zeros(white), self.initial[white:])[None] if starts is None else self.standard(starts)
        reach = np.where(np.arange(len(self.initial)) < white, 2.0, 1.0) if starts is None else 0.01

        def start(seed: int) -> np.ndarray:
            rng = np.random.default_rng(seed)
            return centres[rng.integers(len(centres))] + reach * rng.uniform(-1, 1, len(self.initial))

        return self._bound.for_nutpie(start)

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
        return self._bound(self.standard(points))


def _compile(
    inputs: list[Any], shapes: list[tuple[int, ...]], shared: list[Any], outputs: list[Any], white: int
) -> tuple[Any, Any]:
    """The C density of one flat vector, and a function from many points and the data to the named variables."""
    ends, data = np.cumsum([0, *map(math.prod, shapes)]).tolist(), [each.type() for each in shared]

    def at(point: Any, graphs: list[Any]) -> list[Any]:
        parts = zip(inputs, ends, ends[1:], shapes, strict=False)
        pieces = {v: (point[a:b].reshape(shape) if shape else point[a]).astype(v.dtype) for v, a, b, shape in parts}
        return graph_replace(graphs, pieces | dict(zip(shared, data, strict=True)), strict=False)

    one, many = pt.tensor(dtype="float64", shape=(ends[-1],)), pt.tensor(dtype="float64", shape=(None, ends[-1]))
    centre, root = pt.tensor(dtype="float64", shape=(white,)), pt.tensor(dtype="float64", shape=(white, white))
    point = centre + root @ one[:white] if white else one
    point = pt.concatenate([point, one[white:]]) if 0 < white < ends[-1] else point
    height = rewrite_graph(at(point, outputs[:1])[0].astype("float64"), include=("canonicalize", "stabilize"))
    function = pm.compile(
        [one, centre, root, *data], [height, pt.grad(height, one)], mode="NUMBA", on_unused_input="ignore"
    )
    if function.get_shared():
        raise NotAvailable("NUTS needs a log density that is not itself random, as it is with Minibatch or Simulator.")
    named = at(one, outputs[1:])
    batched = [
        each if each.ndim > single.ndim else pt.broadcast_to(each, (many.shape[0], *each.shape))
        for each, single in zip(vectorize_graph(named, {one: many}), named, strict=True)
    ]
    # This one runs once a fit, which is quicker in Python than it is to compile.
    return c_density(function), pytensor.function([many, *data], batched, mode="FAST_COMPILE", on_unused_input="ignore")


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
