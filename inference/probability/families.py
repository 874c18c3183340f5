"""SciPy's distributions as laws: the frozen ones, the newer random variables, and the multivariate ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ...tables.errors import PosterityError
from .laws import Law, whole_atoms


def scipy_law(source: Any, name: str) -> Law:
    if isinstance(source, stats.rv_continuous | stats.rv_discrete):
        if source.numargs:
            raise PosterityError(f"{name} lacks its parameters: write scipy.stats.{source.name}({source.shapes}).")
        return _frozen(source, source, {"loc": 0.0, "scale": 1.0}, name)
    if isinstance(getattr(source, "dist", None), stats.rv_continuous | stats.rv_discrete):
        keys = [*(source.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        parameters = {"loc": 0.0, "scale": 1.0, **dict(zip(keys, source.args, strict=False)), **source.kwds}
        return _frozen(source, source.dist, parameters, name)
    if hasattr(source, "icdf"):
        return _variable(source, name)
    if type(source).__name__.endswith("_frozen") and np.ndim(source.rvs(size=2, random_state=0)) <= 2:
        return _multivariate(source)
    raise PosterityError(f"{name} must be a distribution of numbers or of vectors, with its parameters filled in.")


def gaussian_law(mean: Any, covariance: Any, columns: tuple[Any, ...]) -> Law:
    """Of one variable, or of several."""
    if len(columns) == 1:
        return scipy_law(stats.norm(np.ravel(mean)[0], np.sqrt(np.ravel(covariance)[0])), "The Gaussian")
    spread = np.sqrt(np.diag(covariance))
    standard = stats.multivariate_normal(None, covariance / np.outer(spread, spread), allow_singular=True)
    law = _rescaled(standard, mean, spread, columns)
    return replace(
        law,
        mean=lambda: mean,
        variance=lambda: covariance,
        entropy=lambda: 0.5 * np.linalg.slogdet(2 * np.pi * np.e * covariance)[1],
        family="multivariate_normal",
        parameters={"mean": mean, "cov": covariance},
    )


def _rescaled(standard: Any, loc: np.ndarray, spread: np.ndarray, columns: tuple[Any, ...]) -> Law:
    """From units of each column's own spread. SciPy would take columns of unlike sizes for a singular matrix."""

    def sample(count: int, rng: np.random.Generator) -> Any:
        values = loc + spread * standard.rvs(count, random_state=rng)
        return pd.DataFrame(values, columns=list(columns)) if isinstance(columns[0], str) else values

    volume = np.log(spread).sum()
    return Law(
        sample,
        lambda x: standard.logpdf((np.asarray(x) - loc) / spread) - volume,
        entropy=lambda: standard.entropy() + volume,
        columns=columns,
    )


def _support(source: Any, name: str) -> tuple[float, float]:
    low, high = source.support()
    if np.ndim(low):
        raise PosterityError(f"{name} has arrays for parameters, so it is many distributions. Pass one at a time.")
    if np.isnan(low):
        raise PosterityError(f"{name} has invalid parameters, such as a scale that is not positive. Correct them.")
    return float(low), float(high)


def _frozen(source: Any, family: Any, parameters: dict[str, Any], name: str) -> Law:
    is_discrete, support = isinstance(family, stats.rv_discrete), _support(source, name)
    kind = type(family)

    def atoms() -> tuple[np.ndarray, np.ndarray] | None:
        if hasattr(family, "xk"):
            return family.xk + parameters["loc"], family.pk
        return whole_atoms(source.logpmf, source.median())

    def laplace(x: Any) -> Any:
        """SciPy takes the logarithm of this density only after it has underflowed."""
        return -abs(np.subtract(x, parameters["loc"])) / parameters["scale"] - np.log(2 * parameters["scale"])

    # SciPy's general-purpose moments and entropy give no error, and return a number for a sum that diverges.
    has_moments = not is_discrete and (kind._stats, kind._munp) != (
        stats.rv_continuous._stats,
        stats.rv_continuous._munp,
    )
    has_moments |= is_discrete and kind._stats is not stats.rv_discrete._stats
    has_entropy = not is_discrete and kind._entropy is not stats.rv_continuous._entropy
    return Law(
        lambda count, rng: source.rvs(size=count, random_state=rng),
        logpdf=source.logpmf if is_discrete else laplace if kind is type(stats.laplace) else source.logpdf,
        cdf=source.cdf,
        sf=source.sf,
        ppf=None if is_discrete else source.ppf,
        isf=None if is_discrete else source.isf,
        mean=source.mean if has_moments else None,
        variance=source.var if has_moments else None,
        entropy=source.entropy if has_entropy else None,
        atoms=atoms if is_discrete else None,
        is_discrete=is_discrete,
        support=support,
        family=family.name if kind is type(getattr(stats, family.name, None)) else "",
        parameters=parameters,
    )


def _variable(source: Any, name: str) -> Law:
    support = _support(source, name)
    if isinstance(source, stats.Normal):
        return scipy_law(stats.norm(source.mean(), source.standard_deviation()), name)
    is_discrete = bool(source.pmf(source.median()) > 0)
    return Law(
        lambda count, rng: source.sample(count, rng=rng),
        logpdf=source.logpmf if is_discrete else source.logpdf,
        cdf=source.cdf,
        sf=source.ccdf,
        ppf=None if is_discrete else source.icdf,
        isf=None if is_discrete else source.iccdf,
        atoms=(lambda: whole_atoms(source.logpmf, source.median())) if is_discrete else None,
        is_discrete=is_discrete,
        support=support,
    )


def _multivariate(source: Any) -> Law:
    family, width = type(source).__name__.removesuffix("_frozen"), np.size(source.rvs(size=2, random_state=0)) // 2
    is_discrete = hasattr(source, "logpmf")

    def sample(count: int, rng: np.random.Generator) -> np.ndarray:
        return source.rvs(size=count, random_state=rng).reshape(count, width)

    logpdf = source.logpmf if is_discrete else getattr(source, "logpdf", None)
    law = Law(sample, logpdf, is_discrete=is_discrete, columns=tuple(range(width)), family=family)
    if family == "multivariate_normal":
        return gaussian_law(source.mean, source.cov, tuple(range(width)))
    if family == "multivariate_t":
        return student_law(source.df, source.loc, source.shape, tuple(range(width)))
    if family == "dirichlet":
        law = replace(law, logpdf=lambda x: source.logpdf(np.transpose(x)), parameters={"alpha": source.alpha})
    mean, covariance, entropy = (getattr(source, name, None) for name in ("mean", "cov", "entropy"))
    return replace(law, mean=mean, variance=covariance, entropy=entropy)


def student_law(nu: float, loc: Any, shape: Any, columns: tuple[Any, ...]) -> Law:
    """Student's t of one variable, or of several."""
    if len(columns) == 1:
        return scipy_law(stats.t(nu, np.ravel(loc)[0], np.sqrt(np.ravel(shape)[0])), "The Student t")
    spread = np.sqrt(np.diag(shape))
    return replace(
        _rescaled(stats.multivariate_t(None, shape / np.outer(spread, spread), nu), loc, spread, columns),
        mean=lambda: loc if nu > 1 else loc + np.inf,
        variance=lambda: shape * nu / (nu - 2) if nu > 2 else shape + np.inf,
        family="multivariate_t",
        parameters={"nu": nu, "mean": loc, "cov": shape},
    )


def conjugate_law(posterior: Any) -> Law | None:
    """A new row under a closed-form fit of `Gaussian`, unless its columns are transformed or modelled apart."""
    features, components = posterior.setup.features, posterior.scorer.components
    if components.size != components.columns or any(each.steps for each in features.responses):
        return None
    belief, shape, names = components.belief, components.shape, tuple(posterior.target.names)
    centre, matrix = belief.means[0] + features.origin, belief.root[0, 0] @ belief.root[0, 0].T / shape.rate[0]
    if shape.power is None:
        return gaussian_law(centre, matrix / 2, names)
    nu = 2 * shape.power[0] - components.size
    return student_law(nu, centre, matrix / nu, names)


def elliptical_part(law: Law, kept: list[int], known: dict[int, float]) -> Law:
    """Some columns of a Gaussian or Student-t vector, given the values of some others."""
    assert law.columns is not None
    mean, matrix, fixed = law.parameters["mean"], law.parameters["cov"], list(known)
    offset = np.array(list(known.values())) - mean[fixed]
    solved = np.linalg.solve(matrix[np.ix_(fixed, fixed)], np.column_stack([offset, matrix[np.ix_(fixed, kept)]]))
    centre = mean[kept] + offset @ solved[:, 1:]
    spread = matrix[np.ix_(kept, kept)] - matrix[np.ix_(kept, fixed)] @ solved[:, 1:]
    columns = tuple(law.columns[at] for at in kept)
    if "nu" not in law.parameters:
        return gaussian_law(centre, spread, columns)
    nu = law.parameters["nu"]
    return student_law(nu + len(fixed), centre, spread * (nu + offset @ solved[:, 0]) / (nu + len(fixed)), columns)
