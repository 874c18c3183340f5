"""What data have taught a model, and what further data would."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from ...tables.errors import NotAvailable, PosterityError
from ...tables.read import as_table
from ...tables.table import Table
from ..distributions import ScaleMixture
from ..fit import Fit
from ..multilevel.grouped import Grouped
from ..posterior import Draws
from ..predictive import NumericPredictive
from ..probability.estimate import MONTE_CARLO, QUADRATURE, Estimate
from ..probability.integrals import dependence
from ..sampling.noisy import Noisy
from .units import per_nat

_BLOCK_VALUES = 2**20
_MOST_TERMS = 50_000_000
_BATCHES = 8
_ROWS = 64


def learnt(fit: Fit, base: float = math.e, *, data: Any = None) -> Estimate:
    """What the data taught: KL(posterior || prior), which is E[ln p(data | θ)] - ln p(data) under the posterior.

    `data` gives the training rows again, for a fit that no longer holds them.
    """
    unit, fit = per_nat(base), _with_posterior(fit).given(data)
    posterior: Any = fit.posterior
    evidence = posterior.evidence()
    # The evidence of a generative classifier also explains the inputs, so the likelihood must as well.
    likelihood = getattr(posterior, "joint_log_likelihood", None) if evidence.is_joint else posterior.log_likelihood
    if likelihood is None:
        raise NotAvailable("This model's evidence covers its inputs too, and it has no likelihood of those.")
    draws = fit.draws.thinned(max(_MOST_TERMS // fit.rows_used, 200))
    totals = np.sum(list(fit.rows.map(partial(_totals, likelihood, draws))), axis=0)
    error = totals.std(ddof=1) / math.sqrt(len(totals)) * dependence(totals - totals.mean())
    return Estimate(max(totals.mean() - evidence.value, 0.0), math.hypot(error, evidence.error), MONTE_CARLO).scaled(
        unit
    )


def expected_gain(fit: Fit, candidates: Any, base: float = math.e) -> Estimate:
    """What one more observation at each candidate row is expected to teach. Measure next where it is largest.

    It is I[y; θ | x] = H[y | x] - E H[y | x, θ]: the part of the prediction's entropy that is not noise.
    """
    unit, kind = per_nat(base), _with_posterior(fit).posterior.target.kind
    if kind not in ("numeric", "class"):
        raise NotAvailable("This model has no inputs to choose. Use a regression, or a classifier with probabilities.")
    value, error = (_numeric_gain if kind == "numeric" else _class_gain)(fit, candidates)
    return Estimate(np.maximum(value, 0.0), error, MONTE_CARLO if np.any(error > 0) else QUADRATURE).scaled(unit)


def _with_posterior(fit: Fit) -> Fit:
    if not isinstance(fit, Fit):
        raise PosterityError(f"Give what po.fit returned, not {type(fit).__name__}.")
    if fit.method in ("ml", "map") or fit.request.draws < 2:
        raise NotAvailable("A single point has no posterior spread to measure. Fit with method='auto' and many draws.")
    return fit


def _totals(likelihood: Any, draws: Draws, table: Table) -> np.ndarray:
    step = max(1, _BLOCK_VALUES // len(draws))
    parts = (table.take(slice(start, start + step)) for start in range(0, len(table), step))
    return sum((likelihood(part, draws).sum(axis=1) for part in parts), np.zeros(len(draws)))


def _class_gain(fit: Fit, candidates: Any) -> tuple[np.ndarray, np.ndarray]:
    posterior, table = fit.posterior, as_table(candidates)
    posterior.predict(table, True, 0)  # Its messages name what is wrong with the rows.
    inputs = list(dict.fromkeys(name for each in posterior.predictors for name in each.expression.columns))
    labels = [name for each in posterior.predictors if each.levels is not None for name in each.expression.columns]
    response, draws = posterior.target.names[0], fit.draws.thinned(4000)
    if isinstance(posterior, Grouped):
        table = posterior.effects.select(posterior.setup.design, table)
    else:
        table = table.select(inputs, labels)
    complete = np.flatnonzero(~table.frame[inputs].isna().to_numpy().any(axis=1))
    found = np.full((2, len(table)), np.nan)
    step = max(1, _BLOCK_VALUES // len(draws))
    for rows in (complete[start : start + step] for start in range(0, len(complete), step)):
        part, terms = table.take(rows), np.zeros((len(draws), len(rows)))
        for label in posterior.target.classes:
            supposed = replace(part, frame=part.frame.assign(**{response: label}))
            p = np.exp(posterior.log_likelihood(supposed.select([*part.headers, response], [response]), draws))
            terms -= entr(p) + p * np.log(np.maximum(p.mean(axis=0), 1e-300))
        mean = terms.mean(axis=0)
        found[:, rows] = mean, terms.std(axis=0) / math.sqrt(len(draws)) * dependence(terms - mean)
    return found[0], found[1]


def _numeric_gain(fit: Fit, candidates: Any) -> tuple[np.ndarray, np.ndarray]:
    """On the model's own scale, such as log y, since an invertible transform changes no information."""
    noisy, curve = fit.predict(candidates), fit.predict(candidates, noise=False)
    if not isinstance(noisy, NumericPredictive) or not isinstance(curve, NumericPredictive):
        raise NotAvailable("This model's predictions do not separate the noise from the curve.")
    parts = [slice(start, min(start + _ROWS, len(noisy))) for start in range(0, max(len(noisy), 1), _ROWS)]
    value, error = np.hstack([_block_gain(noisy.block(rows), curve.block(rows)) for rows in parts])
    return value, error


def _block_gain(noisy: Any, curve: Any) -> np.ndarray:
    if isinstance(noisy, Noisy):
        return _drawn_gain(noisy.draws.mixture(noisy.matrix))
    if not (isinstance(noisy, ScaleMixture) and isinstance(curve, ScaleMixture)) or len(noisy.loc) != len(curve.loc):
        raise NotAvailable("This model's predictions do not separate the noise from the curve.")
    noise = np.sqrt(noisy.scale**2 - curve.scale**2)
    if len(noisy.weights) >= 8 * _BATCHES and not np.ptp(noisy.weights):
        return _drawn_gain(noisy, noise)
    return np.outer([1, 0], _mixture_gain(noisy, noise))


def _drawn_gain(mixture: ScaleMixture, noise: np.ndarray | None = None) -> np.ndarray:
    """For a mixture with a component for each draw. Runs of draws, taken alone, give the error."""
    count, noise = len(mixture.weights), mixture.scale if noise is None else noise
    # Where the curve is far less certain than the noise, draws leave gaps. Kernels fill those and keep the variance.
    centre, variance = mixture.loc.mean(axis=0), np.maximum(mixture.loc.var(axis=0), 1e-300)
    filling = np.maximum(0.09 * variance - (mixture.scale**2).mean(axis=0), 0)
    loc = centre + np.sqrt(1 - filling / variance) * (mixture.loc - centre)
    scale = np.sqrt(mixture.scale**2 + filling)

    def gain(run: np.ndarray) -> np.ndarray:
        parts = [each if each is None or len(each) < count else each[run] for each in (loc, scale, mixture.nu, noise)]
        return _mixture_gain(ScaleMixture(np.full((len(run), 1), 1 / len(run)), *parts[:3]), parts[3])  # type: ignore[arg-type]

    runs = [gain(run) for run in np.array_split(np.arange(count), min(_BATCHES, count))]
    return np.array([gain(np.arange(count)), np.std(runs, axis=0, ddof=1) / math.sqrt(len(runs))])


def _mixture_gain(mixture: ScaleMixture, noise: np.ndarray) -> np.ndarray:
    weights = mixture.weights[:, 0]
    shape = np.broadcast_shapes(mixture.weights.shape, mixture.loc.shape, mixture.scale.shape)

    def average(values: np.ndarray) -> np.ndarray:
        return weights @ np.broadcast_to(values, shape)

    centre = average(mixture.loc)
    width = np.exp(average(np.log(mixture.scale**2 + (mixture.loc - centre) ** 2)) / 2)
    # The trapezoid rule in asinh t, on which scale even Student's tails fall off quickly.
    step, reach = (0.125, 7.0) if mixture.nu is None else (0.25, 14.0)
    nodes = np.arange(-reach, reach + step / 2, step)
    log_p = np.array([np.maximum(mixture.logpdf(centre + width * math.sinh(u)), -1e300) for u in nodes])
    shares = np.exp(log_p - log_p.max(axis=0)) * np.cosh(nodes)[:, None]
    return -(shares * log_p).sum(axis=0) / shares.sum(axis=0) - average(np.log(noise) + _standard_entropy(mixture.nu))


def _standard_entropy(nu: np.ndarray | None) -> Any:
    """Of Gaussian or Student-t noise with a scale of 1."""
    if nu is None:
        return 0.5 * math.log(2 * math.pi * math.e)
    from scipy import stats

    return stats.t.entropy(nu)
