"""The common distributions in NumPy, under PyMC's names and parameters, so that exact fits need no PyMC."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

LOG_2PI = math.log(2 * math.pi)
_POSITIVE, REAL = (0.0, math.inf), (-math.inf, math.inf)


def normal_log_density(x: Any, mu: Any, sigma: Any) -> np.ndarray:
    return -0.5 * (((x - mu) / sigma) ** 2 + LOG_2PI) - np.log(sigma)


def student_log_density(x: Any, nu: Any, mu: Any, sigma: Any) -> np.ndarray:
    from scipy.special import betaln

    constant = -betaln(0.5, nu / 2) - 0.5 * np.log(nu) - np.log(sigma)
    return constant - (nu + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / nu)


def _gamma(x: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    return alpha * math.log(beta) - math.lgamma(alpha) + (alpha - 1) * np.log(x) - beta * x


@dataclass(frozen=True)
class Family:
    parameters: Mapping[str, float | None]  # With PyMC's default, where it has one.
    support: tuple[float, float] | None  # None: between its parameters.
    log_density: Callable[..., Any]
    draw: Callable[..., Any] | None = None


FAMILIES = {
    "Flat": Family({}, REAL, np.zeros_like),
    "HalfFlat": Family({}, _POSITIVE, np.zeros_like),
    "Normal": Family({"mu": 0, "sigma": 1}, REAL, normal_log_density, lambda r, n, mu, sigma: r.normal(mu, sigma, n)),
    "HalfNormal": Family(
        {"sigma": 1},
        _POSITIVE,
        lambda x, sigma: math.log(2) + normal_log_density(x, 0, sigma),
        lambda r, n, sigma: abs(r.normal(0, sigma, n)),
    ),
    "StudentT": Family(
        {"nu": None, "mu": 0, "sigma": 1},
        REAL,
        student_log_density,
        lambda r, n, nu, mu, sigma: mu + sigma * r.standard_t(nu, n),
    ),
    "HalfStudentT": Family(
        {"nu": None, "sigma": 1},
        _POSITIVE,
        lambda x, nu, sigma: math.log(2) + student_log_density(x, nu, 0, sigma),
        lambda r, n, nu, sigma: sigma * abs(r.standard_t(nu, n)),
    ),
    "Cauchy": Family(
        {"alpha": None, "beta": None},
        REAL,
        lambda x, alpha, beta: student_log_density(x, 1, alpha, beta),
        lambda r, n, alpha, beta: alpha + beta * r.standard_cauchy(n),
    ),
    "Laplace": Family(
        {"mu": None, "b": None},
        REAL,
        lambda x, mu, b: -abs(x - mu) / b - math.log(2 * b),
        lambda r, n, mu, b: r.laplace(mu, b, n),
    ),
    "HalfCauchy": Family(
        {"beta": None},
        _POSITIVE,
        lambda x, beta: math.log(2) + student_log_density(x, 1, 0, beta),
        lambda r, n, beta: beta * abs(r.standard_cauchy(n)),
    ),
    "Exponential": Family(
        {"lam": 1}, _POSITIVE, lambda x, lam: math.log(lam) - lam * x, lambda r, n, lam: r.exponential(1 / lam, n)
    ),
    "Gamma": Family(
        {"alpha": None, "beta": None}, _POSITIVE, _gamma, lambda r, n, alpha, beta: r.gamma(alpha, 1 / beta, n)
    ),
    "InverseGamma": Family(
        {"alpha": None, "beta": 1},
        _POSITIVE,
        lambda x, alpha, beta: _gamma(1 / x, alpha, beta) - 2 * np.log(x),
        lambda r, n, alpha, beta: 1 / r.gamma(alpha, 1 / beta, n),
    ),
    "LogNormal": Family(
        {"mu": 0, "sigma": 1},
        _POSITIVE,
        lambda x, mu, sigma: normal_log_density(np.log(x), mu, sigma) - np.log(x),
        lambda r, n, mu, sigma: r.lognormal(mu, sigma, n),
    ),
    "Uniform": Family(
        {"lower": 0, "upper": 1},
        None,
        lambda x, lower, upper: np.full_like(x, -math.log(upper - lower)),
        lambda r, n, lower, upper: r.uniform(lower, upper, n),
    ),
}
