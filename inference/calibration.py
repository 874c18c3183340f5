"""Simulation-based calibration around a fit's own data.

Draw parameters from the posterior, simulate a second copy of the rows from them, and add that copy to the data. If
inference is right, the drawn parameters are a draw from the new posterior too, so their rank in it is uniform. Unlike
calibration from the prior this needs no proper prior, and it tests the region that the data care about.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..models.base import Model
from ..tables import limits
from ..tables.errors import NotAvailable, check_count
from ..tables.rows import Rows
from .fit import Fit
from .posterior import POINT_METHODS, Draws
from .solvers import solver_for
from .updating import appended
from .workers import connected, run

_DRAWS = 1000
_BINS = 10


def calibrate(fit: Fit, runs: int, scheduler: Any) -> pd.DataFrame:
    runs = check_count("runs", runs, 2 * _BINS)
    limits.require(runs, len(fit.draws), "runs (each takes one posterior draw)", "Fit with more draws.")
    target = fit.posterior.target
    columns = set(target.names) <= set(fit.rows.names) and target.kind in ("numeric", "density", "class")
    conditional = target.kind != "class" or "w" in fit.draws.values  # A generative fit would need new features too.
    if not isinstance(fit.model, Model) or fit.method in POINT_METHODS or not columns or not conditional:
        raise NotAvailable("Calibration needs the posterior of a catalog model whose response is a column of the data.")
    truths = fit.draws.thinned(runs)
    jobs = [(fit, replace(truths, values={k: v[[at]] for k, v in truths.values.items()}), at) for at in range(runs)]
    with connected(scheduler) as client:
        ranks = pd.DataFrame(run(_ranks, jobs, client))
    from scipy.special import chdtrc

    counts = np.array([np.histogram(ranks[name], _BINS, (0, 1))[0] for name in ranks])
    unevenness = ((counts - runs / _BINS) ** 2).sum(axis=1) / (runs / _BINS)
    coverage = ((ranks > 0.05) & (ranks < 0.95)).mean()
    return pd.DataFrame({"coverage": coverage, "se": np.sqrt(0.09 / runs), "p_uniform": chdtrc(_BINS - 1, unevenness)})


def _ranks(fit: Fit, truth: Draws, number: int) -> dict[str, float]:
    table, target, rng = fit.rows.table, fit.posterior.target, fit.request.rng(f"calibration {number}")
    simulated = fit.posterior.replicate(table, truth, rng)[0].reshape(len(table), -1).T
    columns = [pd.Categorical.from_codes(simulated[0], target.classes)] if target.classes else simulated
    copy = replace(table, frame=table.frame.assign(**dict(zip(target.names, columns, strict=True))))
    try:
        posterior = fit.posterior.updated(Rows.of(copy, labels=fit.rows.labels))
    except NotAvailable:
        request = replace(fit.request, draws=_DRAWS, seed=int(rng.integers(2**31)))
        posterior = solver_for(fit.model).solve(fit.model, appended(fit.rows, copy), request)
    drawn, true = _reported(posterior.draw(_DRAWS, rng), fit), _reported(truth, fit)
    return {name: float(np.mean(drawn[name] < true[name])) for name in true}


def _reported(draws: Draws, fit: Fit) -> dict[str, np.ndarray]:
    """The draws of those estimates that are variables of the model, or labelled elements of one."""
    found = {}
    for name, values in draws.values.items():
        if values.ndim == 1:
            found[name] = values
        elif values.ndim == 2 and (dims := draws.dims.get(name)) and dims[0] in draws.coords:
            labels = (str(label) if name == "w" else f"{name}[{label}]" for label in draws.coords[dims[0]])
            found |= dict(zip(labels, values.T, strict=True))
        elif name == "w":  # A softmax has a row of coefficients for each class.
            labels = (f"{coef}[{label}]" for label in draws.coords["class"] for coef in draws.coords["coef"])
            found |= dict(zip(labels, values.reshape(len(values), -1).T, strict=True))
    return {name: found[name] for name in fit.estimates.index if name in found}
