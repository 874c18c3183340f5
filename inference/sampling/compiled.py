"""A PyMC model's log density as machine code for nutpie, compiled once for each *structure*.

Two models share the code when their graphs are the same and differ only in the values of their `pm.Data`.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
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
from pytensor.graph.traversal import ancestors, toposort

from ...tables.errors import NotAvailable, listed
from .laplace import Ellipsoid
from .native import Bound, c_density
from .progress import waiting

_KEPT = 32
_LOCATION_SCALE = {"normal": (0, 1), "t": (1, 2), "laplace": (0, 1), "cauchy": (0, 1)}  # Where each has those two.
_compiled: OrderedDict[Hashable, Any] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Whitening(Ellipsoid):
    """A rough posterior of some free variables, flattened and joined in the order of `names`.

    It is on PyMC's unconstrained scale, such as ln sigma. It changes only the coordinates that NUTS moves in, so a poor
    one costs time and not accuracy.
    """

    names: tuple[str, ...]


class Compiled:
    """One model on its own data. A *point* joins the unconstrained values of its free variables, whitened ones first.

    `keep` names the Deterministics that `values` computes besides the free variables. The variables in `uncentred`,
    which must be among the model's `funnels`, are held as (value - location) / scale, and are not whitened.
    """

    def __init__(
        self,
        model: pm.Model,
        whitening: Whitening | None = None,
        keep: Sequence[str] = (),
        uncentred: Sequence[str] = (),
    ) -> None:
        if discrete := [model.values_to_rvs[value].name for value in model.discrete_value_vars]:
            raise NotAvailable(f"NUTS needs continuous parameters, and {listed(discrete)} is discrete. Sum it out.")
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            found = make_initial_point_fn(model=model, return_transformed=True)(0)
        initial = {rv.name: found[model.rvs_to_values[rv].name] * (rv.name not in uncentred) for rv in model.free_RVs}
        self.whitening = _without(whitening or Whitening(np.zeros(0), np.zeros((0, 0)), ()), uncentred, initial)
        self.shapes = {name: np.shape(initial[name]) for name in (*self.whitening.names, *initial)}
        self.initial = np.concatenate([np.ravel(initial[name]) for name in self.shapes]).astype(float)
        self.names = [*initial, *keep]
        inputs = {name: model.rvs_to_values[model[name]] for name in self.shapes}
        outputs = [model.logp(), *model.replace_rvs_by_values([model[name] for name in self.names])]
        for variable in reversed([each for each in model.free_RVs if each.name in uncentred]):
            location, scale = model.replace_rvs_by_values(_location_and_scale(variable))
            value, standard = inputs[variable.name], inputs[variable.name].type()
            outputs = graph_replace(outputs, {value: (location + scale * standard).astype(value.dtype)}, strict=False)
            outputs[0] += (pt.log(scale) + pt.zeros_like(standard)).sum()
            inputs[variable.name] = standard
        variables, shapes = list(inputs.values()), list(self.shapes.values())
        structure, shared = _structure(variables, outputs[:1])
        with model:
            density = _reused((structure, model.check_bounds), partial(_density, variables, shared, outputs[0]))
        self._bound = Bound(
            density, shapes, self.whitening, [np.asarray(each.get_value(borrow=True)) for each in shared]
        )
        structure, shared = _structure(variables, outputs[1:])
        self._values = _reused((structure, *shapes), partial(_batched, variables, shapes, shared, outputs[1:]))
        self._data = [each.get_value() for each in shared]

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


def funnels(model: pm.Model) -> list[str]:
    """The free variables of a location-scale family whose scale is itself learnt."""
    plain = [each for each in model.free_RVs if model.rvs_to_transforms.get(each) is None]
    scaled = [each for each in plain if getattr(each.owner.op, "name", None) in _LOCATION_SCALE]
    return [each.name for each in scaled if set(ancestors(_location_and_scale(each)[1:])) & set(model.free_RVs)]


def _location_and_scale(variable: Any) -> list[Any]:
    parameters = variable.owner.op.dist_params(variable.owner)
    return [parameters[at] for at in _LOCATION_SCALE[variable.owner.op.name]]


def _without(whitening: Whitening, names: Sequence[str], initial: dict[str, np.ndarray]) -> Whitening:
    """The marginal of the other variables."""
    if not set(names) & set(whitening.names):
        return whitening
    kept = np.concatenate([np.full(np.size(initial[name]), name not in names) for name in whitening.names])
    root = np.linalg.qr(whitening.root[kept].T, mode="r").T
    return Whitening(whitening.centre[kept], root, tuple(name for name in whitening.names if name not in names))


def _reused(key: Hashable, make: Callable[[], Any]) -> Any:
    _compiled[key] = found = _compiled.pop(key, None) or make()
    if len(_compiled) > _KEPT:
        _compiled.popitem(last=False)
    return found


def _density(variables: list[Any], shared: list[Any], height: Any) -> Any:
    """Lengths are arguments too, so one compilation serves any number of rows or of weights."""
    given, data = [pt.tensor(dtype="float64", shape=each.type.shape) for each in variables], [v.type() for v in shared]
    swaps = {old: new.astype(old.dtype) for old, new in zip([*variables, *shared], [*given, *data], strict=True)}
    height = graph_replace(height.astype("float64"), swaps, strict=False)
    height = rewrite_graph(height, include=("canonicalize", "stabilize"))
    slopes: Any = pt.grad(height, given, disconnected_inputs="ignore")
    function = pm.compile([*given, *data], [height, *slopes], mode="NUMBA", on_unused_input="ignore")
    if function.get_shared():
        raise NotAvailable("NUTS needs a log density that is not itself random, as it is with Minibatch or Simulator.")
    with waiting("Compiling the model, for this and later fits"):
        return c_density(function, len(given))


def _batched(variables: list[Any], shapes: list[tuple[int, ...]], shared: list[Any], outputs: list[Any]) -> Any:
    """From many points and the data to the outputs. It runs once a fit, which is quicker in Python than to compile."""
    ends, data = np.cumsum([0, *map(math.prod, shapes)]).tolist(), [each.type() for each in shared]
    one, many = pt.tensor(dtype="float64", shape=(ends[-1],)), pt.tensor(dtype="float64", shape=(None, ends[-1]))
    parts = zip(variables, ends, ends[1:], shapes, strict=False)
    pieces = {v: (one[a:b].reshape(shape) if shape else one[a]).astype(v.dtype) for v, a, b, shape in parts}
    named: list[Any] = graph_replace(outputs, pieces | dict(zip(shared, data, strict=True)), strict=False)
    stacked: list[Any] = vectorize_graph(named, {one: many})
    batched = [
        each if each.ndim > single.ndim else pt.broadcast_to(each, (many.shape[0], *each.shape))
        for each, single in zip(stacked, named, strict=True)
    ]
    return pytensor.function([many, *data], batched, mode="FAST_COMPILE", on_unused_input="ignore")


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
