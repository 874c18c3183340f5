"""From log weights to probabilities and choices. Arrays end in classes x rows, so that NumPy's loops run along rows."""

import numpy as np

_NEGLIGIBLE = -300.0  # Such weights count for nothing, and underflow would make their arithmetic many times slower.


def exponentiate(log_weights: np.ndarray) -> np.ndarray:
    """Turn log weights, in place, into weights whose largest is 1 in each row. Gives the log of what that took off."""
    top = log_weights.max(axis=-2)
    log_weights -= top[..., None, :]
    np.exp(np.maximum(log_weights, _NEGLIGIBLE, out=log_weights), out=log_weights)
    return top


def log_total(log_weights: np.ndarray) -> np.ndarray:
    """The log of each row's total weight. The log weights are overwritten, as by `exponentiate`."""
    return exponentiate(log_weights) + np.log(log_weights.sum(axis=-2))


@np.errstate(invalid="ignore")
def normalise(log_weights: np.ndarray) -> np.ndarray:
    """Turn classes x rows of log weights into log probabilities in place, and give the log of each row's total.

    The largest is taken off first and on its own, so that probabilities sum to 1 however low the weights are.
    """
    top = log_weights.max(axis=0)
    log_weights -= top
    rest = np.log(np.exp(log_weights).sum(axis=0))
    log_weights -= rest
    return top + np.fmax(rest, 0)  # A row of no weight at all has a NaN here, and a total of -inf.


def picked(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, the position of a class that is chosen in proportion to its weight."""
    left = weights.sum(axis=-2)
    left *= rng.random(left.shape)
    positions = np.zeros(left.shape, dtype=np.int16)
    for k in range(weights.shape[-2] - 1):
        left -= weights[..., k, :]
        positions += left >= 0
    return positions


def first_at(values: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """For classes x rows, the first class at each row's own extreme, or -1 where that is NaN.

    NumPy's argmax takes a row at a time, which for a few classes is several times slower.
    """
    countdown = np.arange(len(values), 0, -1, dtype=np.min_scalar_type(len(values)))
    found = ((values == extremes) * countdown[:, None]).max(axis=0)
    return np.append(-1, countdown - 1).take(found)
