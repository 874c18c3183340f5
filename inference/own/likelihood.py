"""One observed variable's distribution at each draw and each row, exactly as PyMC states it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as symbolic_mean
from pymc.distributions.shape_utils import change_dist_size
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import reseed_rngs
from pytensor.tensor.random.op import RandomVariable

from ..distributions import log_sum_exp
from .anatomy import family
from .graphs import PYTHON, Compiling, Values, batched, sources

VALUE = "observed value"

# SciPy's name for a family, and where PyTensor's parameters go among SciPy's arguments.
_SCIPY = {
    "normal": ("norm", "loc scale"),
    "t": ("t", "df loc scale"),
    "laplace": ("laplace", "loc scale"),
    "logistic": ("logistic", "loc scale"),
    "gumbel": ("gumbel_r", "loc scale"),
    "cauchy": ("cauchy", "loc scale"),
    "halfcauchy": ("halfcauchy", "scale"),
    "halfnormal": ("halfnorm", "loc scale"),
    "skewnormal": ("skewnorm", "loc scale a"),
    "lognormal": ("lognorm", "scale s"),
    "exponential": ("expon", "scale"),
    "gamma": ("gamma", "a scale"),
    "invgamma": ("invgamma", "a scale"),
    "pareto": ("pareto", "b scale"),
    "weibull": ("weibull_min", "c scale"),
    "beta": ("beta", "a b"),
    "poisson": ("poisson", "mu"),
    "geometric": ("geom", "p"),
    "binomial": ("binom", "n p"),
    "beta_binomial": ("betabinom", "n a b"),
    "negative_binomial": ("nbinom", "n p"),
}


class Likelihood(Compiling):
    """`variable` is computed from inputs: those in `drawn` come with an axis of draws, and those in `data` without.

    Methods take the inputs' values by name, with the observations under `VALUE`, and give draws x rows.
    """

    def __init__(self, variable: Any, drawn: Sequence[Any], data: Sequence[Any], value: Any) -> None:
        # The variable was made for the training rows, and its density would insist on their number.
        if (batch := value.ndim - getattr(variable.owner.op, "ndim_supp", value.ndim)) > 0:
            with suppress(NotImplementedError):
                variable = change_dist_size(variable, tuple(value.shape[axis] for axis in range(batch)))
        self.variable, self.drawn, self.value = variable, list(drawn), value
        self.family, self.is_discrete = family(variable), np.dtype(variable.dtype).kind != "f"
        self._fixed = [*data, value]
        self._log_density = pm.logp(variable, value)

    @property
    def is_pointwise(self) -> bool:
        """Whether the first axis of the observations runs over separate terms of the likelihood."""
        return self._log_density.ndim > 0

    @cached_property
    def needs(self) -> set[str]:
        """The names of the inputs that the density depends on."""
        used = sources([self._log_density], ())
        return {each.name for each in (*self.drawn, *self._fixed) if each in used}

    def log_density(self, given: Values) -> np.ndarray:
        found = self._logp(given)[0]
        return found.sum(axis=tuple(range(2, found.ndim))) if found.ndim > 2 else found

    def cdf(self, given: Values) -> np.ndarray | None:
        """None where PyMC has no formula."""
        return None if self._logcdf is None else np.exp(self._logcdf(given)[0])

    def parameters(self, given: Values) -> list[np.ndarray]:
        """The distribution's own parameters, each with as many axes before its own as draws x observations has."""
        op = self.variable.owner.op
        ranks = op.ndims_params if isinstance(op, RandomVariable) else [0] * len(op.dist_params(self.variable.owner))
        axes = 1 + self.value.ndim - op.ndim_supp
        found = zip(self._parameters(given), ranks, strict=True)
        return [np.expand_dims(each, tuple(range(1, 1 + axes + rank - each.ndim))) for each, rank in found]

    def class_count(self, given: Values) -> int:
        """How many labels it chooses among, or 0 if its values are quantities."""
        if self.value.ndim == 1 and self.family in ("bernoulli", "categorical"):
            return 2 if self.family == "bernoulli" else self.parameters(given)[0].shape[-1]
        return 0

    def log_proba(self, given: Values) -> np.ndarray:
        """Draws x rows x classes."""
        values = (np.full(len(given[VALUE]), label) for label in range(self.class_count(given)))
        found = np.stack([self.log_density({**given, VALUE: each}) for each in values], axis=-1)
        return found - log_sum_exp(found, axis=-1)[..., None]

    def moments(self, given: Values) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The mean and the variance: infinite where they do not exist, and None where there is no formula."""
        if self.family not in _SCIPY:
            return None if self._mean is None else self._mean(given)[0].reshape(-1, len(given[VALUE])), None
        import scipy.stats

        name, keywords = _SCIPY[self.family]
        arguments = dict(zip(keywords.split(), self.parameters(given), strict=True))
        if self.family == "lognormal":
            arguments["scale"] = np.exp(arguments["scale"])
        with np.errstate(all="ignore"):
            mean, variance = getattr(scipy.stats, name).stats(**arguments, moments="mv")
        return np.where(np.isnan(mean), np.inf, mean), np.where(np.isnan(variance), np.inf, variance)

    def sample(self, given: Values, count: int, rng: np.random.Generator, repeats: int = 1) -> np.ndarray:
        """`repeats` new sets of observations for each of the `count` draws, one draw after another."""
        op, shape = self.variable.owner.op, np.shape(given[VALUE])
        if self.class_count(given):
            ends = np.repeat(np.exp(self.log_proba(given)).cumsum(axis=-1)[..., :-1], repeats, axis=0)
            return (rng.random((count * repeats, *shape, 1)) > ends).sum(axis=-1)
        if isinstance(op, RandomVariable):
            size = (count, repeats, *shape[: len(shape) - op.ndim_supp])
            found = op.rng_fn(rng, *(each[:, None] for each in self.parameters(given)), size)
            return np.asarray(found).reshape(count * repeats, *shape)
        inputs, function = self._simulator
        drawn, parts = {each.name for each in self.drawn}, []
        generators = [each for each in function.get_shared() if not isinstance(each.type, pt.TensorType)]
        reseed_rngs(generators, int(rng.integers(2**62)))
        with np.errstate(all="ignore"), pytensor.config.change_flags(mode="FAST_COMPILE"):
            for draw in range(count):
                values = (given[v.name][draw] if v.name in drawn else given[v.name] for v in inputs)
                parts.append(function(repeats, *(np.asarray(x, v.dtype) for x, v in zip(values, inputs, strict=True))))
        return np.concatenate(parts)

    def _function(self, outputs: Sequence[Any]) -> Callable[[Values], list[np.ndarray]]:
        return batched(outputs, self.drawn, self._fixed)

    @cached_property
    def _logp(self) -> Callable[[Values], list[np.ndarray]]:
        return self._function([self._log_density])

    @cached_property
    def _parameters(self) -> Callable[[Values], list[np.ndarray]]:
        return self._function(self.variable.owner.op.dist_params(self.variable.owner))

    @cached_property
    def _logcdf(self) -> Callable[[Values], list[np.ndarray]] | None:
        try:
            return self._function([pm.logcdf(self.variable, self.value)])
        except (NotImplementedError, TypeError):  # Some families have a CDF for one value at a time only.
            return None

    @cached_property
    def _mean(self) -> Callable[[Values], list[np.ndarray]] | None:
        try:
            return self._function([symbolic_mean(self.variable)])
        except (NotImplementedError, UndefinedMomentException):
            return None

    @cached_property
    def _simulator(self) -> tuple[list[Any], Any]:
        """For a family that PyMC builds from others, which cannot be drawn for many parameter values at once."""
        repeats = pt.lscalar("repeats")
        variable = change_dist_size(self.variable, (repeats,), expand=True)
        used = sources([variable], ())
        inputs = [each for each in (*self.drawn, *self._fixed) if each in used]
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            return inputs, pm.compile([repeats, *inputs], variable, mode=PYTHON, on_unused_input="ignore")
