"""How close a fit comes to each row when that row is left out."""

import numpy as np

from ..tables.errors import NotAvailable
from .fit import Fit


def left_out_predictions(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """For a numeric response: what the other rows predict for each sampled row, and what was observed."""
    if (centres := fit.sampled_left_out.mean) is None:
        raise NotAvailable("This fit has no point prediction for a row that is left out.")
    design = getattr(fit.posterior.setup, "design", None)
    return design.response.inverse(centres) if design else centres, fit.posterior.observed_array(fit.sampled_rows)


def held_out_error(fit: Fit) -> tuple[float, float]:
    """The RMSE or the error rate on left-out rows, and that of the best constant."""
    if fit.posterior.target.kind == "numeric":
        predicted, observed = left_out_predictions(fit)
        return float(np.sqrt(np.mean((observed - predicted) ** 2))), float(observed.std(ddof=len(observed) > 1))
    if fit.posterior.target.kind not in ("class", "labels") or (log_proba := fit.sampled_left_out.log_proba) is None:
        raise NotAvailable("This model predicts no single response.")
    observed = fit.posterior.observed_array(fit.sampled_rows)
    return float(np.mean(log_proba.argmax(axis=1) != observed)), 1 - np.bincount(observed).max() / len(observed)
