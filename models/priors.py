"""Priors under PyMC's own names."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..tables.errors import NotAvailable, PosterityError, choices
from .families import FAMILIES, REAL


@dataclass(frozen=True, init=False)
class Prior:
    """A PyMC distribution by name, as in `Prior("Gamma", alpha=2, beta=0.5)`.

    A parameter may itself be a `Prior`; the model then needs MCMC.
    """

    name: str
    arguments: tuple[tuple[str, Any], ...]

    def __init__(self, name: str, /, **parameters: Any) -> None:
        if not isinstance(name, str):
            raise PosterityError("A prior starts with the name of a PyMC distribution, as in Prior('Normal', sigma=1).")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "arguments", tuple((k, _checked(name, k, v)) for k, v in parameters.items()))
        if (values := self.numbers) is not None:
            for key, value in values.items():
                is_location = key in ("mu", "lower", "upper") or (name, key) == ("Cauchy", "alpha")
                if not is_location and not 0 < value < math.inf:
                    raise PosterityError(f"{key} in {self} must be positive and finite.")
            if name == "Uniform" and not -math.inf < values["lower"] < values["upper"] < math.inf:
                raise PosterityError(f"{self} needs finite bounds, with lower below upper.")

    def __str__(self) -> str:
        shown = (
            f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}" for key, value in self.arguments
        )
        return f"{self.name}({', '.join(shown)})"

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self.name), *(f'{key}={value!r}' for key, value in self.arguments)])})"

    @cached_property
    def numbers(self) -> dict[str, float] | None:
        """All the parameters, when this is a family and a spelling whose density NumPy has."""
        family, given = FAMILIES.get(self.name), dict(self.arguments)
        if family is None or not all(isinstance(value, float) for value in given.values()):
            return None
        if "sigma" in family.parameters and "sigma" not in given and given.get("tau", 0) > 0:
            given["sigma"] = given.pop("tau") ** -0.5
        values: dict[str, Any] = {**family.parameters, **given}
        return values if values.keys() == family.parameters.keys() and None not in values.values() else None

    @property
    def is_proper(self) -> bool:
        return self.name not in ("Flat", "HalfFlat")

    @property
    def is_gaussian_or_flat(self) -> bool:
        """If so, a weight with this prior can be integrated out."""
        return self.name in ("Normal", "Flat") and self.numbers is not None

    @property
    def is_hierarchical(self) -> bool:
        return any(isinstance(value, Prior) for _, value in self.arguments)

    @cached_property
    def support(self) -> tuple[float, float]:
        """The ends of the interval on which it has density."""
        if self.numbers is not None:
            return FAMILIES[self.name].support or (self.numbers["lower"], self.numbers["upper"])
        import pytensor.tensor as pt
        from pymc.distributions.transforms import _default_transform, circular

        variable = self._variable()
        if (transform := _default_transform(variable.owner.op, variable)) is None:
            return REAL
        if transform is circular:
            return -math.pi, math.pi
        ends = transform.backward(pt.as_tensor([-1e4, 1e4]), *variable.owner.inputs).eval(mode="FAST_COMPILE")
        low, high = sorted(ends)
        return float(low), float(high)

    def check_single(self) -> None:
        """Refuse it unless it is a valid prior for one number."""
        if self.numbers is not None:
            return
        import pymc as pm
        from pymc.logprob.utils import ParameterValueError

        if (variable := self._variable()).ndim:
            raise PosterityError(f"{self} describes several numbers, and the parameter is one. Give each its own.")
        try:
            if not self.is_hierarchical:
                pm.logp(variable, 0.5).eval(mode="FAST_COMPILE")
        except ParameterValueError as error:
            raise PosterityError(f"PyMC refuses the prior {self}: it needs {str(error).splitlines()[0]}.") from None

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """ln p(x), for x within the support."""
        x = np.asarray(x, dtype=float)
        if self.numbers is not None:
            return FAMILIES[self.name].log_density(x, **self.numbers)
        return _compiled_log_density(self)(x.ravel()).reshape(x.shape)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.is_proper:
            raise NotAvailable(f"The prior {self} is improper, so nothing can be drawn from it. Give a proper prior.")
        if self.numbers is not None and (draw := FAMILIES[self.name].draw):
            return draw(rng, count, **self.numbers)
        import pymc as pm

        return pm.draw(self._variable(), draws=count, random_seed=rng, mode="FAST_COMPILE").reshape(count)

    def declare(self, name: str, like: str | None = None, as_data: bool = False, **keywords: Any) -> Any:
        """Add it to the current PyMC model. A parameter with a prior of its own is named `<name>_<parameter>`.

        `like` names a variable whose learnt parameters this one shares. `as_data` holds the numbers in `pm.Data`, so
        that a compiled model serves other values of them.
        """
        import pymc as pm

        values = dict(self.arguments)
        for key, value in self.arguments:
            if isinstance(value, Prior):
                values[key] = pm.modelcontext(None)[f"{like}_{key}"] if like else value.declare(f"{name}_{key}")
            elif as_data:
                values[key] = pm.Data(f"{name}_{key}", value)
        return self._call(lambda family: family(name, **values, **keywords))

    def state(self) -> dict[str, Any]:
        """As JSON can hold it."""
        return {
            "prior": self.name,
            "parameters": {k: v.state() if isinstance(v, Prior) else v for k, v in self.arguments},
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Prior":
        values = {k: cls.restore(v) if isinstance(v, Mapping) else v for k, v in state["parameters"].items()}
        return cls(state["prior"], **values)

    def _variable(self) -> Any:
        values = {key: value._variable() if isinstance(value, Prior) else value for key, value in self.arguments}
        return self._call(lambda family: family.dist(**values))

    def _call(self, make: Callable[[Any], Any]) -> Any:
        import pymc as pm

        families = {k: v for k, v in vars(pm).items() if isinstance(v, type) and issubclass(v, pm.Distribution)}
        if self.name not in families:
            raise PosterityError(f"PyMC has no distribution {self.name!r}. {choices(self.name, families)}")
        if issubclass(families[self.name], pm.Discrete):
            raise PosterityError(f"{self} is discrete, and the parameter is continuous. Choose a continuous prior.")
        try:
            return make(families[self.name])
        except PosterityError:
            raise
        except (TypeError, ValueError) as error:
            raise PosterityError(f"PyMC refuses the prior {self}: {error}. See help(pymc.{self.name}).") from None


def _checked(name: str, key: str, value: Any) -> Any:
    if isinstance(value, Prior):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or np.isnan(array).any():
        raise PosterityError(f"{key} in the prior {name} must be a number or another Prior, not {value!r}.")
    return tuple(array.astype(float).tolist()) if array.ndim else float(array)


@cache
def _compiled_log_density(prior: Prior) -> Callable[[np.ndarray], np.ndarray]:
    import pymc as pm
    import pytensor.tensor as pt

    x = pt.vector("x")
    return pm.compile([x], pm.logp(prior._variable(), x), mode="FAST_COMPILE")
