"""Section 1.1: fitting a polynomial."""

from typing import Any

import numpy as np
import pandas as pd

import posterity as po
from posterity.tour.sine import grid, sine, truth


def degrees() -> dict[str, Any]:
    train = sine(10)
    fits = {
        degree: po.fit(po.Polynomial("t ~ x", degree=degree), train, method="ml")
        for degree in (0, 1, 3, 9)
    }
    curves = {degree: fit.predict(grid).mean for degree, fit in fits.items()}
    largest = {degree: fit.estimates.abs().max() for degree, fit in fits.items()}
    return locals()


def errors() -> dict[str, Any]:
    sets = {"training": sine(10), "test": sine(1000, seed=2)}
    rms = pd.DataFrame(columns=list(sets), dtype=float)
    for degree in range(10):
        model = po.Polynomial("t ~ x", degree=degree)
        fit = po.fit(model, sets["training"], method="ml")
        for name, rows in sets.items():
            misses = fit.predict(rows).mean - rows["t"]
            rms.loc[degree, name] = np.sqrt(np.mean(misses**2))
    return locals()


def more_data() -> dict[str, Any]:
    sets = {rows: sine(rows) for rows in (10, 15, 30, 100)}
    model = po.Polynomial("t ~ x", degree=9)
    curves = {
        rows: po.fit(model, train, method="ml").predict(grid).mean
        for rows, train in sets.items()
    }
    miss = {rows: np.sqrt(np.mean((y - truth) ** 2)) for rows, y in curves.items()}
    return locals()


def regularisation() -> dict[str, Any]:
    train, beta = sine(10), 1 / 0.3**2
    curves, miss = {}, {}
    for log_lambda in range(-30, 3, 2):
        alpha = beta * np.exp(log_lambda)  # the penalty is alpha / beta
        model = po.Polynomial("t ~ x", 9, alpha=alpha, beta=beta, standardize=False)
        curves[log_lambda] = po.fit(model, train, method="map").predict(grid).mean
        miss[log_lambda] = np.sqrt(np.mean((curves[log_lambda] - truth) ** 2))
    best = pd.Series(miss).idxmin()
    return locals()
