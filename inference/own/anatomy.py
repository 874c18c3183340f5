"""What can be read off a PyMC model as a whole: its parameters, its prior, and what it lacks."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.transforms import LogTransform
from pymc.printing import str_for_dist
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant

from ...tables.errors import NotAvailable, PosterityError, listed
from ..posterior import Draws, chains_for
from .graphs import PYTHON, Compiling, Values, batched, detached, sources, stand_in, with_inputs

_IMPROPER = ("flat", "half_flat", "icar")
_FEW_ROWS, _MOST_KEPT = 100, 10_000
_BLOCK_VALUES = 2**22


def family(variable: Any) -> str:
    """The name of a random variable's distribution."""
    op = variable.owner.op
    return str(getattr(op, "name", None) or type(op).__name__)


def stated(variable: Any) -> str:
    """A random variable's distribution with its parameters, as PyMC prints it."""
    return str_for_dist(variable).partition(" ~ ")[2]


def value_of(variable: Any) -> np.ndarray:
    """The numbers in a graph that has no inputs."""
    if isinstance(variable, Constant | SharedVariable):
        return np.array(variable.data if isinstance(variable, Constant) else variable.get_value())
    return np.asarray(variable.eval(mode=PYTHON))


class Anatomy(Compiling):
    """A private copy of a model. `normalised` names the Potentials that are known to leave it a true density."""

    def __init__(self, model: pm.Model, normalised: Sequence[str] = ()) -> None:
        self.model, self._order = detached(model), list(model.named_vars)
        self.free = list(self.model.free_RVs)
        self.potentials = [each for each in self.model.potentials if each.name not in normalised]
        observed = (self.model[each.name] for each in model.observed_RVs)
        self.observed = {each.name: value_of(self.model.rvs_to_values[each]) for each in observed}
        self.discrete = [each.name for each in self.free if np.dtype(each.dtype).kind != "f"]
        if not self.free:
            raise PosterityError("The model has no free variable, so there is nothing to infer. Give one a prior.")
        self._inputs = {each: stand_in(each) for each in self.free}

    @cached_property
    def start(self) -> dict[str, np.ndarray]:
        """One draw that PyMC would start from, to learn shapes."""
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            point = make_initial_point_fn(model=self.model, return_transformed=False)(0)
        return {each.name: np.asarray(point[each.name])[None] for each in self.free}

    @cached_property
    def size(self) -> int:
        """The number of free parameters; a simplex of K has K - 1."""
        return self.unconstrained(self.start).shape[1]

    @cached_property
    def kept(self) -> list[str]:
        """The Deterministics that are parameters, rather than a value for each row."""
        found, counts = list(self.model.deterministics), {n for each in self.observed.values() for n in each.shape[:1]}
        shapes = [each.shape[1:] for each in self.function(found)(self.start)] if found else []

        def follows_rows(variable: Any, shape: tuple[int, ...]) -> bool:
            rows = counts & set(shape)
            given = [each for each in sources([variable], self.free) if isinstance(each, Constant | SharedVariable)]
            is_data = (rows & set(value_of(each).shape) for each in given if isinstance(each.type, pt.TensorType))
            is_imputed = bool(sources([variable], self.free) & set(self.model.observed_RVs))
            return (
                is_imputed or math.prod(shape) > _MOST_KEPT or (bool(rows) and (max(rows) > _FEW_ROWS or any(is_data)))
            )

        return [each.name for each, shape in zip(found, shapes, strict=True) if not follows_rows(each, shape)]

    @cached_property
    def data(self) -> dict[str, np.ndarray]:
        return {each.name: value_of(each) for each in self.model.data_vars}

    def derived(self, values: Values, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Some Deterministics at draws of the free variables."""
        count = len(values[self.free[0].name])
        found = self.function([self.model[name] for name in names])(values) if names else []
        return {name: np.broadcast_to(each, (count, *each.shape[1:])) for name, each in zip(names, found, strict=True)}

    def function(self, outputs: Sequence[Any]) -> Callable[[Values], list[np.ndarray]]:
        """Some of the model's variables as a function of draws of the free ones."""
        return batched(self._cut(outputs), list(self._inputs.values()))

    def as_draws(self, values: Values, chains: int, sample_stats: Values | None = None) -> Draws:
        """With the model's dims and coords, and its variables in the order that it declares them."""
        dims = {name: list(each) for name, each in self.model.named_vars_to_dims.items() if None not in each}
        ordered = {name: values[name] for name in self._order if name in values}
        dims = {name: each for name, each in dims.items() if name in values}
        used = {dim for each in dims.values() for dim in each}
        coords = {dim: list(labels) for dim, labels in self.model.coords.items() if dim in used and labels is not None}
        return Draws(ordered, dims, coords, chains, dict(sample_stats or {}))

    def unconstrained(self, values: Values) -> np.ndarray:
        """Draws x the coordinates that NUTS moves in."""
        parts = self._forward(values)
        return np.hstack([each.reshape(len(each), -1) for each in parts]).astype(float)

    def log_prior(self, values: Values, top_only: bool = False) -> np.ndarray:
        return self._total(self._top_prior if top_only else self._prior, values)

    def log_likelihood(self, values: Values) -> np.ndarray:
        """Of all the observed variables together."""
        return self._total(self._likelihood, values)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return self.as_draws(
            self.simulate([*(each.name for each in self.free), *self.kept], count, rng), chains_for(count)
        )

    def simulate(self, names: Sequence[str], count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Run the model forwards from its prior."""
        if flaw := self.prior_flaw:
            raise NotAvailable(f"Nothing can be drawn from the prior, because {flaw}.")
        with np.errstate(all="ignore"), pytensor.config.change_flags(mode="FAST_COMPILE"):
            found = pm.draw([self.model[name] for name in names], draws=count, random_seed=rng, mode=PYTHON)
        return {name: each if count > 1 else np.asarray(each)[None] for name, each in zip(names, found, strict=True)}

    @cached_property
    def prior_flaw(self) -> str:
        """Why the prior is not the product of its distributions, each integrating to one; empty if it is."""
        for each in self.free:
            parts = [part for part in sources([each], set(self.free) - {each}) if part.owner]
            if any(family(part) in _IMPROPER for part in parts if part is each or part not in self.free):
                return f"the prior on {each.name!r} is improper. Give it a proper one"
            used, usual = self.model.rvs_to_transforms[each], _default_transform(each.owner.op, each)
            is_loose = used is None or (isinstance(used, LogTransform) and usual is not None)
            if not is_loose and type(used) is not type(usual):
                return f"the transform on {each.name!r} cuts its prior without rescaling it. Put that in the prior"
        if self.potentials:
            names = listed(each.name for each in self.potentials)
            return f"the Potential {names} changes the density by an unknown factor. Write it as a distribution"
        return ""

    @cached_property
    def lower_level(self) -> list[Any]:
        """The free variables whose prior is learnt: through its parameters, or by a learnt factor (non-centred)."""
        free = set(self.free)
        lower = {each for each in self.free if sources(each.owner.inputs, free) & free}
        for product in sources([*self.model.basic_RVs, *self.model.deterministics], ()):
            if product.owner and product.owner.op == pt.mul:
                behind = [sources([factor], free) for factor in product.owner.inputs]
                scales = [any(self.model.rvs_to_transforms[each] for each in part & free) for part in behind]
                for position, part in enumerate(behind):
                    if any(scales[:position] + scales[position + 1 :]):
                        lower |= {each for each in part & free if each.ndim and not self.model.rvs_to_transforms[each]}
        return [each for each in self.free if each in lower]

    def _cut(self, outputs: Sequence[Any]) -> list[Any]:
        observed = {each: pt.as_tensor(self.observed[each.name]).astype(each.dtype) for each in self.model.observed_RVs}
        return with_inputs(outputs, self._inputs | observed)

    def _density(self, variables: Sequence[Any], extra: Sequence[Any] = ()) -> Callable[[Values], list[np.ndarray]]:
        terms = [pt.sum(each) for each in self._cut(extra)]
        for each in variables:
            value = self._inputs[each] if each in self._inputs else self._cut([each])[0]
            terms.append(pm.logp(self._given_parents(each), value).sum())
        return batched([pt.add(pt.zeros(()), *terms)], list(self._inputs.values()))

    def _given_parents(self, variable: Any) -> Any:
        node = variable.owner
        return node.clone_with_new_inputs(self._cut(node.inputs), strict=False).outputs[variable.index]

    @cached_property
    def _prior(self) -> Callable[[Values], list[np.ndarray]]:
        return self._density(self.free, self.potentials)

    @cached_property
    def _top_prior(self) -> Callable[[Values], list[np.ndarray]]:
        return self._density([each for each in self.free if each not in self.lower_level])

    @cached_property
    def _likelihood(self) -> Callable[[Values], list[np.ndarray]]:
        return self._density(self.model.observed_RVs)

    @cached_property
    def _forward(self) -> Callable[[Values], list[np.ndarray]]:
        transforms = self.model.rvs_to_transforms
        return self.function([transforms[v].forward(v, *v.owner.inputs) if transforms[v] else v for v in self.free])

    def _total(self, function: Callable[[Values], list[np.ndarray]], values: Values) -> np.ndarray:
        width = max((len(each) for each in (self.observed | self.data).values() if each.ndim), default=1)
        count, step = len(values[self.free[0].name]), max(1, _BLOCK_VALUES // max(width, self.size))
        total = np.empty(count)
        for start in range(0, count, step):
            total[start : start + step] = function({k: v[start : start + step] for k, v in values.items()})[0]
        return total
