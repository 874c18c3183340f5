"""Entropy and KL divergence of distributions: in closed form where there is one, and otherwise as expectations."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln

from ...tables.errors import NotAvailable, PosterityError, listed
from ..probability.estimate import Estimate
from ..probability.integrals import Sampling, expect
from ..probability.laws import Elementwise, Law


def law_entropy(law: Law, sampling: Sampling) -> Estimate:
    if law.entropy:
        return Estimate(law.entropy())
    log_p = log_density(law)
    return expect(law, lambda x: -log_p(x), sampling)


def law_divergence(p: Law, q: Law, sampling: Sampling) -> Estimate:
    log_p, log_q = log_density(p), log_density_at(p, q)
    if (closed := _closed_form(p, q)) is not None:
        return Estimate(max(closed, 0.0))
    if _escapes(p, q):
        return Estimate(math.inf)
    found = expect(p, lambda x: log_p(x) - log_q(x), sampling)
    return replace(found, value=np.maximum(found.value, 0.0))


def law_cross_entropy(p: Law, q: Law, sampling: Sampling) -> Estimate:
    log_q = log_density_at(p, q)
    if p.entropy and (closed := _closed_form(p, q)) is not None:
        return Estimate(p.entropy() + closed)
    return Estimate(math.inf) if _escapes(p, q) else expect(p, lambda x: -log_q(x), sampling)


def log_density(law: Law) -> Elementwise:
    if law.logpdf is None:
        raise NotAvailable("This distribution has no density to take the logarithm of.")
    return law.logpdf


def log_density_at(p: Law, q: Law) -> Elementwise:
    """ln q, at values of p."""
    if p.is_discrete != q.is_discrete:
        raise PosterityError(
            "p and q are misaligned: one gives probabilities and the other a density. Compare like with like."
        )
    if len(p.columns or ()) != len(q.columns or ()) or (q.rows is not None and p.rows != q.rows):
        raise PosterityError("p and q are misaligned: they differ in their number of columns or of predicted rows.")
    log_q = log_density(q)
    if q.family and p.ppf and p.rows is None:
        middle = p.ppf(np.array([0.5]))
        with np.errstate(all="ignore"):
            if q.support[0] < middle[0] < q.support[1] and log_q(middle)[0] == -np.inf and not _escapes(p, q):
                raise NotAvailable("p lies so far into the tail of q that SciPy's density of q underflows there.")
    if not (p.columns and q.columns and isinstance(p.columns[0], str) and isinstance(q.columns[0], str)):
        return lambda x: log_q(np.asarray(x))
    if set(p.columns) != set(q.columns):
        raise PosterityError(f"p and q are misaligned: p is of {listed(p.columns)} and q of {listed(q.columns)}.")
    return lambda x: log_q(pd.DataFrame(np.asarray(x), columns=p.columns)[list(q.columns or ())].to_numpy())


def _escapes(p: Law, q: Law) -> bool:
    """Whether p has mass, however little, where q has none."""
    if not p.cdf or p.rows is not None:
        return False
    slack = 1e-12 * max((abs(end) for end in p.support if math.isfinite(end)), default=0.0)
    below, above = p.support[0] < q.support[0] - slack, p.support[1] > q.support[1] + slack
    if p.is_discrete or not p.ppf:  # Its stated support may be wider than its mass.
        assert p.sf
        below, above = below and p.cdf(q.support[0] - p.is_discrete) > 0, above and p.sf(q.support[1]) > 0
    return bool(below or above)


def _closed_form(p: Law, q: Law) -> float | None:
    (family, first), (other, second) = _standard(p), _standard(q)
    if not family or family != other:
        return None
    if p.columns and q.columns and set(p.columns) == set(q.columns) and family == "gaussian":
        order = [q.columns.index(name) for name in p.columns]
        second = second[0][order], second[1][np.ix_(order, order)]
    if family in ("gaussian", "log-gaussian"):
        return _gaussians(*first, *second)
    if family == "dirichlet":
        a, b = first[0], second[0]
        normalisers = gammaln(a.sum()) - gammaln(a).sum() - gammaln(b.sum()) + gammaln(b).sum()
        return float(normalisers + (a - b) @ (digamma(a) - digamma(a.sum())))
    (a, scale), (b, other_scale) = first, second
    return float(
        (a - b) * digamma(a)
        - gammaln(a)
        + gammaln(b)
        + b * math.log(other_scale / scale)
        + a * (scale / other_scale - 1)
    )


def _standard(law: Law) -> tuple[str, tuple[Any, ...]]:
    """The family that a law belongs to, among those whose members have a closed divergence, and its parameters."""
    given = law.parameters
    match law.family, given.get("loc", 0):
        case "norm", loc:
            return "gaussian", (np.array([loc], float), np.array([[given["scale"] ** 2]], float))
        case "multivariate_normal", _:
            return "gaussian", (given["mean"], given["cov"])
        case "lognorm", 0:
            return "log-gaussian", (np.log([given["scale"]]), np.array([[given["s"] ** 2]], float))
        case "gamma" | "expon", 0:
            return "gamma", (given.get("a", 1.0), given["scale"])
        case "chi2", 0:
            return "gamma", (given["df"] / 2, 2 * given["scale"])
        case "beta", 0 if given["scale"] == 1:
            return "dirichlet", (np.array([given["a"], given["b"]], float),)
        case "dirichlet", _:
            return "dirichlet", (given["alpha"],)
    return "", ()


def _gaussians(mean: np.ndarray, covariance: np.ndarray, other_mean: np.ndarray, other: np.ndarray) -> float:
    try:
        root, other_root = np.linalg.cholesky(covariance), np.linalg.cholesky(other)
    except np.linalg.LinAlgError:
        raise PosterityError("A Gaussian with a singular covariance has no density. Leave out a column.") from None
    ratio, shift = np.linalg.solve(other_root, root), np.linalg.solve(other_root, mean - other_mean)
    return float(((ratio**2).sum() + shift @ shift - len(mean)) / 2 - np.log(np.diag(ratio)).sum())
