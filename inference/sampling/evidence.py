"""The integral of an unnormalised density from draws, with its Monte Carlo error."""

import math

import numpy as np
from scipy.special import expit

from ...tables.errors import NotAvailable
from ..distributions import log_sum_exp
from ..posterior import Evidence
from .convergence import effective_size
from .laplace import Ellipsoid, LogDensity
from .threads import one_thread

_MOST_ERROR = 0.5


def importance(log_ratios: np.ndarray) -> Evidence:
    """From ln p - ln q at independent draws of q, whose ratios are known to have a light tail."""
    ratios = np.exp(log_ratios - log_ratios.max())
    error = float(ratios.std() / ratios.mean()) / math.sqrt(len(ratios))
    return Evidence(float(log_ratios.max()) + math.log(ratios.mean()), "importance sampling", error)


@one_thread()
def bridge(
    log_density: LogDensity, points: np.ndarray, chains: int, rng: np.random.Generator, known: np.ndarray | None = None
) -> Evidence:
    """Meng and Wong's (1996) optimal bridge, from posterior draws on all of R^n, chain after chain.

    The first half of each chain shapes a Gaussian and the second is bridged to it. `known` is the log density at the
    points, if that is at hand. The error is Frühwirth-Schnatter's (2004).
    """
    size, half = points.shape[1], len(points) // chains // 2
    if chains * half < 2 * size + 20:
        raise NotAvailable(f"The evidence of {size:,} parameters needs more draws: ask for {20 * size + 400:,}.")
    positions = np.arange(len(points)).reshape(chains, -1)
    early, late = points[positions[:, :half].ravel()], positions[:, half:].ravel()
    try:
        gaussian = Ellipsoid(early.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(early.T))))
    except np.linalg.LinAlgError:
        raise NotAvailable("The draws do not vary in every direction, so they give no evidence.") from None
    proposed, proposed_density = gaussian.draw(len(late), rng)
    with np.errstate(all="ignore"):
        outer = np.nan_to_num(log_density(proposed), nan=-np.inf, neginf=-np.inf) - proposed_density
        inner = (log_density(points[late]) if known is None else known[late]) - gaussian.log_density(points[late])
        share = min(float(effective_size(inner.reshape(1, chains, -1))[0]) / len(late), 1.0)
        value, odds = float(np.median(inner)), math.log(share) if share > 0 else math.nan
        for _ in range(1000):
            above = log_sum_exp(-np.logaddexp(odds, value - outer))
            change = float(above - log_sum_exp(-np.logaddexp(0, odds + inner - value)))
            value += change
            if not abs(change) > 1e-9:
                break
        from_gaussian, from_chains = expit(odds + outer - value), expit(value - inner - odds)
        independent = float(effective_size(from_chains.reshape(1, chains, -1))[0])
        spreads = [each.var() / each.mean() ** 2 for each in (from_gaussian, from_chains)]
        error = math.sqrt(spreads[0] / len(late) + spreads[1] / independent)
    if not (math.isfinite(value) and error < _MOST_ERROR):
        raise NotAvailable("The posterior is too far from a Gaussian for bridge sampling. Compare by LOO instead.")
    return Evidence(value, "bridge sampling", error)
