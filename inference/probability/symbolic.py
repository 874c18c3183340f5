"""PyMC's distributions as laws. The common families become SciPy's, which has their closed forms."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rvs_in_graph
from scipy import stats

from ...tables.errors import NotAvailable, PosterityError
from .families import scipy_law
from .laws import Law, whole_atoms

# Compiling would take longer than the few evaluations that follow.
_MODE = "FAST_COMPILE"

# By the name of the random operation, with its parameters as PyTensor holds them.
_IN_SCIPY: dict[str, Callable[..., Any]] = {
    "normal": stats.norm,
    "halfnormal": stats.halfnorm,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "beta": stats.beta,
    "exponential": lambda scale: stats.expon(scale=scale),
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "invgamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "t": stats.t,
    "cauchy": stats.cauchy,
    "halfcauchy": lambda scale: stats.halfcauchy(scale=scale),
    "laplace": stats.laplace,
    "logistic": stats.logistic,
    "gumbel": stats.gumbel_r,
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "pareto": lambda shape, scale: stats.pareto(shape, scale=scale),
    "truncated_normal": lambda mu, sigma, a, b: stats.truncnorm((a - mu) / sigma, (b - mu) / sigma, mu, sigma),
    "bernoulli": stats.bernoulli,
    "binomial": stats.binom,
    "poisson": stats.poisson,
    "geometric": stats.geom,
    "negative_binomial": stats.nbinom,
    "multivariate_normal": stats.multivariate_normal,
    "dirichlet": stats.dirichlet,
}


def pymc_law(variable: Any) -> Law:
    """Of `pm.Normal.dist(...)`, of a model's variable under its prior, or of an expression in such variables."""
    if getattr(variable, "owner", None) is None or not rvs_in_graph([variable]) or variable.ndim > 1:
        raise PosterityError("Give one PyMC distribution of numbers or of vectors, such as pm.Normal.dist(0, 1).")
    operation = variable.owner.op
    name = str(getattr(operation, "name", ""))
    if name in ("flat", "half_flat"):
        raise NotAvailable("A flat distribution is improper, so it has no probabilities. Give a proper one.")
    if name in _IN_SCIPY and variable.ndim == operation.ndim_supp:
        parameters = operation.dist_params(variable.owner)
        if not rvs_in_graph(parameters):
            try:
                frozen = _IN_SCIPY[name](*(_value(each) for each in parameters))
            except (ValueError, ParameterValueError) as error:
                raise PosterityError(f"The PyMC distribution has invalid parameters: {error}") from None
            return scipy_law(frozen, "The PyMC distribution")
    return _general(variable)


def _value(parameter: Any) -> Any:
    # PyTensor keeps small constants in single precision or in one byte.
    return np.asarray(parameter.eval(mode=_MODE), dtype=float)[()]


def _general(variable: Any) -> Law:
    is_discrete = variable.dtype.startswith(("int", "uint", "bool"))

    def sample(count: int, rng: np.random.Generator) -> np.ndarray:
        if len(rvs_in_graph([variable])) == 1 and not _has_random_parameters(variable):
            batch = pm.distributions.shape_utils.change_dist_size(variable, count, expand=True)
            return pm.draw(batch, random_seed=rng, mode=_MODE)
        return pm.draw(variable, count, random_seed=rng)

    @cache
    def compiled(derive: Callable[[Any, Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
        value = pt.tensor(dtype=variable.dtype, shape=(None,) * (variable.ndim + 1))
        try:
            graph = derive(variable, value)
        except NotImplementedError:
            graph = None
        if graph is None or rvs_in_graph([graph]):
            raise NotAvailable(
                "PyMC has no density for this variable alone, as when its parameters are random too. "
                "Estimate from its draws: po.info.observed(pm.draw(variable, 10_000))."
            )
        # The columns of a vector of independent values are scored one by one.
        return pm.compile([value], graph.sum(axis=1) if graph.ndim > 1 else graph, mode=_MODE)

    def logpdf(values: Any) -> np.ndarray:
        values = np.asarray(values, dtype=float)
        batch = values.reshape(-1, *values.shape[values.ndim - variable.ndim :])
        with np.errstate(all="ignore"):
            scores = compiled(pm.logp)(batch.astype(variable.dtype))
        if is_discrete and not variable.ndim:
            scores = np.where(batch == np.round(batch), scores, -np.inf)
        return scores.reshape(values.shape[: values.ndim - variable.ndim])

    def atoms() -> tuple[np.ndarray, np.ndarray] | None:
        try:
            return whole_atoms(logpdf, float(np.round(np.median(sample(101, np.random.default_rng(0))))))
        except NotAvailable:
            return None

    def cdf(values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.exp(compiled(pm.logcdf)(np.ravel(values).astype(variable.dtype))).reshape(np.shape(values))

    if variable.ndim:
        width = np.size(pm.draw(variable, mode=_MODE))
        return Law(sample, logpdf, is_discrete=is_discrete, columns=tuple(range(width)))
    if is_discrete:
        return Law(sample, logpdf, atoms=atoms, is_discrete=True)
    try:
        compiled(pm.logcdf)
    except NotAvailable:
        return Law(sample, logpdf)
    return Law(sample, logpdf, cdf, lambda values: 1 - cdf(values))


def _has_random_parameters(variable: Any) -> bool:
    """Such a variable cannot be resized to draw many at once, because the draws would share those parameters."""
    return not hasattr(variable.owner.op, "ndim_supp") or bool(rvs_in_graph(variable.owner.inputs))
