"""Laplace's approximation, judged by the importance ratios of its own draws."""

from dataclasses import dataclass

import numpy as np

from ...tables.errors import NotAvailable
from ..posterior import Evidence, Request
from .evidence import importance
from .laplace import LogDensity, Mode
from .psis import GOOD_K, smoothed_weights

ROUTE = "Laplace's approximation: independent draws from a Gaussian at the mode of the unconstrained parameters."
_LEAST_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Approximation:
    """`log_correction` weights the points towards the true posterior. `doubts` are reasons not to rely on them."""

    points: np.ndarray
    log_correction: np.ndarray
    evidence: Evidence
    doubts: tuple[str, ...]


def approximate(log_density: LogDensity, mode: Mode, request: Request, peaks: int = 1) -> Approximation:
    if not mode.converged:
        raise NotAvailable("The posterior has no smooth peak for Laplace's approximation. Use method='auto' to sample.")
    points, proposed = mode.draw(max(request.draws, _LEAST_DRAWS), request.rng("laplace"))
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(log_density(points) - proposed, nan=-np.inf, neginf=-np.inf)
    weights, (shape,) = smoothed_weights(ratios[None])
    doubts: tuple[str, ...] = ()
    if not shape <= GOOD_K or peaks > 1 or (weights**2).sum() * len(points) > 4:
        found = "the posterior has several peaks" if peaks > 1 else f"Pareto k is {shape:.2f}"
        doubts = (f"Laplace's approximation is poor here ({found}). Use method='auto' to sample the posterior itself.",)
    # Importance sampling would correct the evidence by this much, give or take its own error.
    checked = importance(ratios)
    error = abs(checked.value - mode.log_integral) + checked.error
    correction = np.maximum(ratios - ratios.max(), -700)[: request.draws]
    evidence = Evidence(mode.log_integral, "Laplace's approximation", error)
    return Approximation(points[: request.draws], correction, evidence, doubts)
