"""Whether chains can be trusted: rank-normalised R-hat and ESS (Vehtari et al., 2021), for many quantities at once.

The figures equal ArviZ's. Every fit passes through here, and ArviZ's import and its loop over quantities would take
longer than the fast chain itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...tables.errors import counted

CHAINS = 4
MOST_R_HAT = 1.01
LEAST_ESS = 400


class SamplingWarning(UserWarning):
    """The draws, or an approximation, failed their diagnostics. The fit's notes say the same."""


@dataclass(frozen=True)
class Convergence:
    """The largest R-hat and the smallest bulk or tail ESS, each with the variable that has it."""

    r_hat: float
    r_hat_of: str
    ess: float
    ess_of: str
    divergences: int = 0

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray], chains: int, divergences: int = 0) -> "Convergence":
        """From draws along the first axis, chain after chain. Quantities that never vary are passed over."""
        names = [name for name, each in values.items() for _ in range(each[0].size)]
        table = np.vstack([each.reshape(len(each), -1).T for each in values.values()]).astype(float, copy=False)
        varied = np.flatnonzero(np.ptp(table, axis=1) > 0)
        if not len(varied):
            return cls(np.inf, names[0], 0.0, names[0], divergences)
        blocks = np.array_split(varied, -(-len(varied) * table.shape[1] // 2**17))
        r_hat, bulk, tail = np.hstack([diagnose(table[b].reshape(len(b), chains, -1)) for b in blocks if len(b)])
        r_hat, ess = np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf), np.nan_to_num(np.minimum(bulk, tail))
        worst, least = names[varied[r_hat.argmax()]], names[varied[ess.argmin()]]
        return cls(float(r_hat.max()), worst, float(ess.min()), least, divergences)

    @property
    def faults(self) -> list[str]:
        """What failed, as clauses."""
        found = (
            (self.divergences > 0, counted(self.divergences, "divergent transition")),
            (self.r_hat > MOST_R_HAT, f"R-hat is {self.r_hat:.3f} for {self.r_hat_of}, above {MOST_R_HAT}"),
            (self.ess < LEAST_ESS, f"the effective sample size is {self.ess:.0f} for {self.ess_of}, under {LEAST_ESS}"),
        )
        return [text for failed, text in found if failed]

    @property
    def badness(self) -> float:
        """Orders failed runs."""
        return max(self.r_hat - MOST_R_HAT, 0) * 100 + max(1 - self.ess / LEAST_ESS, 0) + self.divergences / 20


def diagnose(draws: np.ndarray) -> np.ndarray:
    """R-hat, bulk ESS and tail ESS of each quantity in an array of quantities x chains x draws."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)
    low, high = np.quantile(draws, [0.05, 0.95], axis=(1, 2), keepdims=True)
    scores, folded = _normal_scores(split), _normal_scores(abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    with np.errstate(divide="ignore", invalid="ignore"):
        tail = np.minimum(effective_size(split <= low), effective_size(split <= high))
        return np.array([np.fmax(_r_hat(scores), _r_hat(folded)), effective_size(scores), tail])


def effective_size(draws: np.ndarray) -> np.ndarray:
    """The ESS of each quantity's mean, by Geyer's initial monotone sequence."""
    from scipy.fft import irfft, next_fast_len, rfft

    count, chains, length = draws.shape
    means, padded = draws.mean(axis=2, keepdims=True), next_fast_len(2 * length, real=True)
    spectrum = rfft(draws - means, padded)
    covariance = irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :length] / length
    total = covariance[:, :1] + (means.var(axis=1, ddof=1) if chains > 1 else 0.0)
    is_constant = total[:, 0] <= 0
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / np.where(total > 0, total, 1)
    correlation[:, 0] = 1.0
    pairs = correlation[:, : max((length - 1) // 2, 1) * 2].reshape(count, -1, 2).sum(axis=2)
    ended = pairs <= 0
    ended[:, -1] = True
    stop, each = ended.argmax(axis=1), np.arange(count)
    kept = np.where(np.arange(pairs.shape[1]) < stop[:, None], np.minimum.accumulate(pairs, axis=1), 0.0)
    last = correlation[each, 2 * stop]
    time = 2 * kept.sum(axis=1) - 1 + np.where((last > 0) | (pairs[each, stop] >= 0), last, 0.0)
    return chains * length / np.where(is_constant, 1.0, np.maximum(time, 1 / np.log10(chains * length)))


def _r_hat(draws: np.ndarray) -> np.ndarray:
    length = draws.shape[2]
    return np.sqrt(draws.mean(axis=2).var(axis=1, ddof=1) / draws.var(axis=2, ddof=1).mean(axis=1) + 1 - 1 / length)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Each draw's rank on the probit scale. Ties, which every rejected proposal makes, share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    size, order = flat.shape[1], flat.argsort(axis=1)
    order += size * np.arange(len(flat))[:, None]
    ordered = flat.ravel()[order]
    is_first = np.ones(flat.shape, dtype=bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=flat.size)
    by_half_rank = ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.size)
    scores[order.ravel()] = np.repeat(by_half_rank[2 * (firsts % size) + lengths - 1], lengths)
    return scores.reshape(draws.shape)
