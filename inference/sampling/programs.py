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
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from ...tables.errors import NotAvailable
from ...tables.progress import waiting
from .native import c_density

_KEPT = 64
_LOCATION_SCALE = {"normal": (0, 1), "t": (1, 2), "laplace": (0, 1), "cauchy": (0, 1)}  # Where each has those two.
_compiled: OrderedDict[Hashable, Any] = OrderedDict()


def program_of(
    model: pm.Model, shapes: dict[str, tuple[int, ...]], names: Sequence[str], uncentred: Sequence[str]
) -> tuple[tuple[Any, list[np.ndarray]], ...]:
    """The C density of the variables in `shapes`, and the function from points to `names`, each with its data."""
    key, stated = _statement(model, names)
    make = partial(_Program.of, model, shapes, names, uncentred, stated)
    program = _reused((key, *shapes.items(), tuple(uncentred)), make)
    return tuple(
        (code, [np.asarray((stated[each] if isinstance(each, int) else each).get_value()) for each in data])
        for code, data in ((program.density, program.density_data), (program.values, program.values_data))
    )


@dataclass(frozen=True, eq=False)
class _Program:
    """A model's code. Its data are positions among those of the model's `_statement`, or else the shared variables."""

    density: Any
    density_data: list[Any]
    values: Any
    values_data: list[Any]

    @classmethod
    def of(
        cls,
        model: pm.Model,
        shapes: dict[str, tuple[int, ...]],
        names: Sequence[str],
        uncentred: Sequence[str],
        stated: list[Any],
    ) -> "_Program":
        inputs = {name: model.rvs_to_values[model[name]] for name in shapes}
        outputs = [model.logp(), *model.replace_rvs_by_values([model[name] for name in names])]
        for variable in reversed([each for each in model.free_RVs if each.name in uncentred]):
            location, scale = model.replace_rvs_by_values(_location_and_scale(variable))
            value, standard = inputs[variable.name], inputs[variable.name].type()
            outputs = graph_replace(outputs, {value: (location + scale * standard).astype(value.dtype)}, strict=False)
            outputs[0] += (pt.log(scale) + pt.zeros_like(standard)).sum()
            inputs[variable.name] = standard
        variables, positions = list(inputs.values()), {each: at for at, each in enumerate(stated)}
        structure, shared = _structure(variables, outputs[:1])
        with model:
            density = _reused((structure, model.check_bounds), partial(_density, variables, shared, outputs[0]))
        structure, read = _structure(variables, outputs[1:])
        batched = partial(_batched, variables, list(shapes.values()), read, outputs[1:])
        density_data, values_data = ([positions.get(each, each) for each in part] for part in (shared, read))
        return cls(density, density_data, _reused((structure, *shapes.values()), batched), values_data)


def funnels(model: pm.Model) -> list[str]:
    """The free variables of a location-scale family whose scale is itself learnt."""
    plain = [each for each in model.free_RVs if model.rvs_to_transforms.get(each) is None]
    scaled = [each for each in plain if getattr(each.owner.op, "name", None) in _LOCATION_SCALE]
    return [each.name for each in scaled if set(ancestors(_location_and_scale(each)[1:])) & set(model.free_RVs)]


def _location_and_scale(variable: Any) -> list[Any]:
    parameters = variable.owner.op.dist_params(variable.owner)
    return [parameters[at] for at in _LOCATION_SCALE[variable.owner.op.name]]


def _statement(model: pm.Model, names: Sequence[str]) -> tuple[Hashable, list[Any]]:
    """The `_structure` of the model as it is written, which is far quicker to have than that of its log density.

    Some distributions never equal their own copies. Those models share their code only once the density is derived.
    """
    observed = [each for variable in model.observed_RVs for each in (variable, model.rvs_to_values[variable])]
    structure, shared = _structure([], [*(model[name] for name in names), *observed, *model.potentials])
    transforms = tuple(model.rvs_to_transforms[each] for each in model.free_RVs)
    return (structure, tuple(names), len(observed), transforms, model.check_bounds), shared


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
            elif isinstance(variable.type, RandomType):
                parts.append(variable.type)
            else:
                parts.append(variable.signature() if isinstance(variable, Constant) else variable)
        return numbers[variable]

    for node in toposort(outputs, blockers=inputs):
        parts.append((node.op, tuple(map(number, node.inputs))))
        numbers |= {each: len(numbers) + k for k, each in enumerate(node.outputs)}
    ends = tuple(map(number, outputs))
    return (*parts, ends), shared
