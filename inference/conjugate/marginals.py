"""Exact marginal summaries. Each function gives the mean, the sd and the interval's two ends, stacked first."""

import math

import numpy as np
from scipy.special import betaincinv, gammainccinv, ndtr, ndtri, poch, stdtrit

from ...models.normal_wishart import NormalWishart
from ...tables.scatter import diagonals


def of_probabilities(concentration: np.ndarray, tail: float | None) -> np.ndarray:
    """Each entry of a Dirichlet is Beta. Without a `tail`, here and below, the interval is skipped."""
    total = concentration.sum(axis=-1, keepdims=True)
    mean, rest = concentration / total, total - concentration
    if tail is None:
        return mean[None]
    ends = [np.where(rest > 0, betaincinv(concentration, rest, q), 1.0) for q in (tail, 1 - tail)]
    return np.array([mean, np.sqrt(mean * (1 - mean) / (total + 1)), *ends])


def of_means(belief: NormalWishart, tail: float) -> np.ndarray:
    """Student-t, or Gaussian under a known covariance."""
    squares, dof = diagonals(belief.scatter) / belief.mean_rows[:, None], belief.dof[:, None] - belief.size + 1
    if belief.knows_covariance:
        sd, reach = np.sqrt(squares), -ndtri(tail) * np.sqrt(squares)
    else:
        sd = np.where(dof > 2, np.sqrt(squares / np.maximum(dof - 2, 1e-300)), np.inf)
        reach = -stdtrit(dof, tail) * np.sqrt(squares / dof)
    return np.array([belief.means, sd, belief.means - reach, belief.means + reach])


def of_sds(belief: NormalWishart, tail: float) -> np.ndarray:
    """Each variance is inverse gamma."""
    shape, rate = (belief.dof[:, None] - belief.size + 1) / 2, diagonals(belief.scatter) / 2
    ratio = poch(shape, -0.5)
    with np.errstate(divide="ignore", invalid="ignore"):
        # For many rows the difference of the two moments cancels, and its expansion takes over.
        variance = np.where(shape < 1e4, 1 / (shape - 1) - ratio**2, (0.25 + 15 / (32 * shape)) / shape**2)
    sd = np.sqrt(rate * np.where(shape > 1, variance, np.inf))
    return np.array([np.sqrt(rate) * ratio, sd, *(np.sqrt(rate / gammainccinv(shape, q)) for q in (tail, 1 - tail))])


def of_correlations(centres: np.ndarray, dof: float, tail: float) -> np.ndarray:
    """Correlations under 2 x 2 inverse Wisharts of `dof` degrees, whose Psi have the correlations `centres`.

    Inverting a 2 x 2 matrix only changes its correlation's sign, so this is Hotelling's density of a sample
    correlation. It is integrated on Fisher's z scale, where it is smooth and nearly Gaussian.
    """
    steps = np.linspace(-1, 1, 201) * max(8.5 / math.sqrt(dof - 1), 24 / (dof - 1))
    middle = np.arctanh(np.clip(centres, -1 + 1e-16, 1 - 1e-16))[:, None]
    r = np.tanh(middle + steps)
    argument, term, series = (1 + np.tanh(middle) * r) / 2, np.ones(r.shape), np.ones(r.shape)
    for k in range(400):
        term *= argument * ((k + 0.5) ** 2 / ((dof + 0.5 + k) * (k + 1)))
        series += term
        if term.max() < 1e-12:
            break
    log_density = 0.5 * np.log(np.cosh(middle + steps)) - (dof - 0.5) * np.log1p(2 * np.sinh(steps / 2) ** 2)
    weights = series * np.exp(log_density - log_density.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * r).sum(axis=1)
    # The trapezoid rule with Euler and Maclaurin's correction, read off on the probit scale, where it is nearly a line.
    below = np.cumsum(weights, axis=1) - weights / 2 - np.gradient(weights, axis=1) / 12
    probits = ndtri(below.clip(ndtr(-7), ndtr(7)))
    ends = np.array([np.interp([ndtri(tail), -ndtri(tail)], each, steps) for each in probits])
    return np.array([mean, np.sqrt((weights * (r - mean[:, None]) ** 2).sum(axis=1)), *np.tanh(middle + ends).T])
