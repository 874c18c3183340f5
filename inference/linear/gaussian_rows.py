"""What a mixture of Gaussian posteriors says of its own training rows. Arrays are nodes x rows, or columns of nodes."""

import numpy as np
from scipy.special import ndtr


def log_likelihood_variance(
    weights: np.ndarray, noise_precision: np.ndarray, squares: np.ndarray, leverage: np.ndarray
) -> np.ndarray:
    """WAIC's penalty, from the squared residuals over the noise variance.

    At one node a row's error is Gaussian, so its log likelihood has a mean and a variance in closed form.
    """
    shares, means = weights[:, 0], 0.5 * (np.log(noise_precision) - squares - leverage)
    return shares @ (0.5 * leverage**2 + squares * leverage + (means - shares @ means) ** 2)


def left_out_details(shares: np.ndarray, t: np.ndarray, errors: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
    """The PIT, mean and sd of each row when left out, from each node's share, error and predictive variance then."""
    error = (shares * errors).sum(axis=0)
    variance = (shares * (variances + (errors - error) ** 2)).sum(axis=0)
    return [(shares * ndtr(errors / np.sqrt(variances))).sum(axis=0), t - error, np.sqrt(variance)]
