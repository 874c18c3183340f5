"""Log probabilities of classes, from the logits of all but the first."""

import numpy as np

from ..distributions import log_sum_exp

_SAFE_LOGIT = 300.0  # Up to here, a probability neither overflows nor underflows.


def log_softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    """Of every class."""
    full = np.concatenate([np.zeros_like(logits.take([0], axis=axis)), logits], axis=axis)
    full -= full.max(axis=axis, keepdims=True)
    # The leading class's term is exactly 1. Leaving it to log1p keeps the digits of a probability near 1.
    is_top = full == 0
    ties = is_top.sum(axis=axis, keepdims=True) - 1
    rest = np.where(is_top, 0.0, np.exp(full)).sum(axis=axis, keepdims=True) + ties
    with np.errstate(divide="ignore"):
        return full - np.log1p(rest)


def own_log_proba(logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Rows x draws, of each row's own class. `logits` are rows x outputs x draws, and are overwritten."""
    # They become every other class's logit less that of the row's own, whose place the first class takes.
    if logits.shape[1] == 1:
        logits *= (1.0 - 2 * codes)[:, None, None]
    else:
        own, rows = np.zeros((len(logits), 1, logits.shape[2])), np.flatnonzero(codes)
        own[rows, 0], logits[rows, codes[rows] - 1] = logits[rows, codes[rows] - 1], 0.0
        logits -= own
    if logits.max(initial=0) > _SAFE_LOGIT:
        return -np.logaddexp(0, log_sum_exp(logits, axis=1))
    return -np.log1p(_summed(np.exp(logits, out=logits)))


def mean_log_proba(logits: np.ndarray) -> np.ndarray:
    """Rows x classes, of the mean over draws. `logits` are rows x outputs x draws, and are overwritten."""
    count = logits.shape[2]
    if not max(logits.max(initial=0), -logits.min(initial=0)) < _SAFE_LOGIT:
        with np.errstate(invalid="ignore"):
            return log_sum_exp(log_softmax(logits, axis=1), axis=2) - np.log(count)
    odds = np.exp(logits, out=logits)
    first = _summed(odds) + 1
    np.reciprocal(first, out=first)
    return np.log(np.column_stack([first.sum(axis=1), np.vecdot(odds, first[:, None])]) / count)


def _summed(odds: np.ndarray) -> np.ndarray:
    return odds.sum(axis=1) if odds.shape[1] > 1 else odds[:, 0]
