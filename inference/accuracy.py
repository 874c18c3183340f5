"""How close a fit comes to each row, when that row is fitted and when it is left out."""

import numpy as np

from ..tables.errors import NotAvailable
from .classes import label_positions
from .fit import Fit


def left_out_predictions(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """What the other rows predict for each sampled row, and what was observed. A class is given by its position."""
    posterior, left_out = fit.posterior, fit.sampled_left_out
    observed = posterior.observed_array(fit.sampled_rows)
    if posterior.target.kind == "numeric":
        if left_out.mean is None:
            raise NotAvailable("This fit has no point prediction for a row that is left out.")
        return fit.predict(fit.sampled_rows.take(slice(0, 1))).response.inverse(left_out.mean), observed
    if posterior.target.kind not in ("class", "labels"):
        raise NotAvailable("This model predicts no single response.")
    if left_out.log_proba is None:
        raise NotAvailable("This fit has no class for a row that is left out.")
    return left_out.log_proba.argmax(axis=1), observed


def held_out_error(fit: Fit) -> tuple[float, float]:
    """The RMSE or the error rate on left-out rows, and that of the best constant."""
    predicted, observed = left_out_predictions(fit)
    if fit.posterior.target.kind == "numeric":
        return _error(fit, predicted, observed), float(observed.std(ddof=len(observed) > 1))
    return _error(fit, predicted, observed), 1 - np.bincount(observed).max() / len(observed)


def training_error(fit: Fit) -> float:
    """The same for the fitted rows. A number is predicted by its transform's mean, taken back to y's scale."""
    predictive, target = fit.predict(fit.sampled_rows), fit.posterior.target
    if target.kind == "numeric":
        predicted = predictive.response.inverse(predictive.transformed_mean)
    else:
        predicted = label_positions(predictive.label, target.classes)
    return _error(fit, predicted, fit.posterior.observed_array(fit.sampled_rows))


def _error(fit: Fit, predicted: np.ndarray, observed: np.ndarray) -> float:
    if fit.posterior.target.kind == "numeric":
        return float(np.sqrt(np.mean((observed - predicted) ** 2)))
    return float(np.mean(predicted != observed))
