"""Sections 1.3 and 1.4: choosing a model, and the curse of dimensionality."""

# The examples are shown as they stand, so they carry nothing for the type checker.
# mypy: disable-error-code="index"

from typing import Any

import numpy as np
import pandas as pd

import posterity as po
from posterity.tour.sine import sine


def validation() -> dict[str, Any]:
    train, held_out = sine(30), sine(300, seed=2)
    model = po.Polynomial("t ~ x", degree=0)
    ranking = po.sweep(model, train, degree=range(10), folds=5, test=held_out, seed=1)
    per_row = ranking.sweep[["elpd_test", "elpd_kfold", "elpd_loo"]] / [300, 30, 30]
    return locals()


def criteria() -> dict[str, Any]:
    model = po.Polynomial("t ~ x", degree=0)
    table = po.sweep(model, sine(30), degree=range(10), seed=1).sweep
    # Halved and negated, AIC and BIC are on the scale of a log probability.
    scores = pd.concat([table[["aic", "bic"]] / -2, table["log_evidence"]], axis=1)
    behind = scores - scores.max()
    return locals()


def terms() -> dict[str, Any]:
    inputs = [1, 2, 3, 5, 10, 20, 30, 50, 100]
    counts = {
        degree: [po.probability.polynomial_terms(size, degree) for size in inputs]
        for degree in (1, 2, 3, 5)
    }
    return locals()


def shells() -> dict[str, Any]:
    depth, radius = np.linspace(0, 1, 200), np.linspace(0, 13, 200)
    sizes = (1, 2, 20, 100)
    shares = {size: po.probability.shell_fraction(size, depth) for size in sizes}
    outer_tenth = po.probability.shell_fraction(20, 0.1)

    radial = {size: po.probability.gaussian_radius(size).pdf(radius) for size in sizes}
    in_band = po.probability.between(po.probability.gaussian_radius(100), 8.5, 11.5)
    return locals()
