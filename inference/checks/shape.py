"""The shape of the noise, once its mean and spread are accounted for: skew and heavy tails."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, chdtrc, gammaln, ndtr, ndtri

from ..fit import Fit
from . import limits
from .common import chance, design_of, evenly, figure, has_heavy_tailed_noise, log_response, modelled_name, series
from .findings import Finding
from .residuals import Residuals

_NUS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30])[:, None]


def l_skewness(values: np.ndarray) -> tuple[float, float]:
    """Hosking's ratio of L-moments, which a few wild values cannot dominate, and its standard error."""
    count = len(values)
    gaps, below = np.diff(np.sort(values)), np.arange(1, count) / count
    second = gaps @ (below * (1 - below))
    if not second:
        return 0.0, np.inf
    ratio = gaps @ (below * (1 - below) * (2 * below - 1)) / second
    influence = np.cumsum(gaps * (6 * below**2 - 6 * below + 1 - ratio * (2 * below - 1))) / second
    # Never below the variance for Gaussian values, 0.1866 / n.
    return float(ratio), float(np.sqrt(max(np.append(influence, 0).var(), 0.1866) / count))


def student_fit(values: np.ndarray) -> tuple[float, float]:
    """The most likely degrees of freedom, and twice the log likelihood ratio of that Student-t to a Gaussian."""
    centred = values - np.median(values)
    if not centred.any():
        return np.inf, 0.0
    squares = centred**2 / values.var()
    variances = np.full(_NUS.shape, max(2.2 * np.median(squares), 1e-12))
    for _ in range(8):  # The parameter-expanded EM step, which converges in a few.
        weights = 1 / (_NUS + squares / variances)
        variances = np.maximum((weights @ squares) / weights.sum(axis=1), 1e-12)[:, None]
    constants = gammaln((_NUS + 1) / 2) - gammaln(_NUS / 2) - 0.5 * np.log(_NUS * variances / 2)
    gains = (constants - (_NUS + 1) / 2 * np.log1p(squares / (_NUS * variances))).mean(axis=1) + 0.5
    best = gains.argmax()
    return (float(_NUS[best, 0]), float(2 * len(values) * gains[best])) if gains[best] > 0 else (np.inf, 0.0)


def skew(fit: Fit, noise: np.ndarray, cause: str | None) -> Finding:
    ratio, error = l_skewness(noise)
    p = 2 * ndtr(-abs(ratio) / error)
    figures, data = f"L-skewness {ratio:z.2f}, {chance(p)}", {"l_skewness": ratio}
    if p > limits.SKEW_LEVEL or abs(ratio) < limits.LEAST_L_SKEWNESS:
        return Finding("skew", "pass", f"The residuals are symmetric enough ({figures}).", data=data)
    trimmed = len(noise) // 20 + 1
    if l_skewness(np.sort(noise)[trimmed:-trimmed])[0] / ratio < 0.4:
        message = f"Apart from the few furthest out, the residuals are symmetric enough (with them, {figures})."
        return Finding("skew", "pass", message, data=data)
    side, where = ("right", "above") if ratio > 0 else ("left", "below")
    message = f"The noise is skewed to the {side} ({figures}): its heavier tail lies {where} the prediction."
    remedy = f"Give the noise in {modelled_name(fit)} a skew, as pm.SkewNormal does, in a PyMC model of your own."
    if ratio > 0 and (logged := log_response(fit)):
        remedy = f"Fit {logged} and compare. Otherwise g{remedy[1:]}"
    return Finding("skew", "warning", message, remedy, data, _unless_clear(cause, p))


def _unless_clear(cause: str | None, p: float) -> str | None:
    """No correction for an earlier fault is perfect, so what shows after one must be very clear to count apart."""
    return cause if p > 1e-4 else None


def heavy_tails(fit: Fit, residuals: Residuals, noise: np.ndarray, cause: str | None) -> Finding:
    nu, ratio = student_fit(noise)
    p = chdtrc(1, ratio) / 2 if ratio else 1.0  # Halved, because the Gaussian lies on the family's boundary.
    data = _quantile_plot(noise) | {"nu": nu}
    if p > limits.TAILS_LEVEL or nu > limits.MOST_NU:
        best = f"a Student-t with about {nu:g} degrees of freedom" if ratio else "no Student-t"
        message = f"Large errors are about as rare as the model expects: {best} fits a little better ({chance(p)})."
        message = message if ratio else "Large errors are no more common than the model expects."
        return Finding("heavy tails", "pass", message, data=data)
    furthest = np.argsort(-abs(noise))[:3]
    rows = series([residuals.layout.table.where(row) for row in furthest[: 1 + (len(noise) > 50) * 2]])
    message = (
        f"The noise has heavy tails, like a Student-t with about {nu:g} degrees of freedom ({chance(p)}). "
        f"The largest error is {figure(abs(noise).max() / noise.std())} times their sd. Furthest out: {rows}."
    )
    remedy = "Use a likelihood with heavier tails, such as pm.StudentT."
    if has_heavy_tailed_noise(fit):
        remedy = "Let nu go lower, through priors={'nu': ...}, and look for errors in those rows."
    elif design_of(fit) and not fit.model.takes_groups:
        remedy = "Fit RobustRegression (--model robust), whose Student-t noise discounts such rows, and compare."
    wild = residuals.gross & (abs(residuals.scores) > 6)
    follows = "influential rows" if wild.any() and student_fit(noise[~wild])[1] < 4 else _unless_clear(cause, p)
    return Finding("heavy tails", "warning", message, remedy, data, follows)


def _quantile_plot(noise: np.ndarray) -> dict[str, Any]:
    count = len(noise)
    ranks = np.arange(1, count + 1)
    if count > 200:  # Evenly along the axis, so that the tails keep every point.
        ranks = np.unique(np.ceil(count * ndtr(np.linspace(1, -1, 200) * ndtri(0.5 / count))).astype(int))
    ranks = evenly(ranks, 200)
    lower, upper = (ndtri(betaincinv(ranks, count + 1 - ranks, level)) for level in (0.005, 0.995))
    centred = np.sort(noise) - np.median(noise)
    observed = centred[ranks - 1] / max(np.sqrt(np.pi / 2) * abs(centred).mean(), 1e-300)
    return {"expected": ndtri((ranks - 0.5) / count), "observed": observed, "lower": lower, "upper": upper}
