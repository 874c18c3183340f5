"""Section 1.2: probability."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import posterity as po
from posterity.tour.sine import sine


def rules() -> dict[str, Any]:
    makers = pd.Series({"old": 0.2, "new": 0.8}).rename_axis("machine")
    quality = pd.DataFrame({"faulty": [0.3, 0.05], "sound": [0.7, 0.95]}, makers.index)

    table = po.probability.bayes(makers, quality.rename_axis(columns="part"))  # product
    faulty = table.marginal("part")["faulty"]  # sum
    blame = table.given(part="faulty")  # Bayes
    cleared = table.given(part="sound")
    return locals()


def densities() -> dict[str, Any]:
    x = stats.norm(0.5, 0.7)
    y = po.probability.transform(x, np.exp)

    at = np.linspace(0.01, 7, 200)
    density = y.pdf(at)
    carried_over = density / y.jacobian(at)  # p(x) alone, at x = ln y
    in_x = po.probability.between(x, np.log(2), np.log(4))
    in_y = po.probability.between(y, 2, 4)
    return locals()


def expectations() -> dict[str, Any]:
    wait = stats.gamma(2)
    exact = po.probability.expectation(wait, np.square)
    given_long = po.probability.expectation(wait, np.square, given=(3, None))
    together = po.probability.covariance(wait, None, np.square)

    draws = wait.rvs(10_000, random_state=1)
    sampled = {
        count: po.probability.expectation(draws[:count], np.square)
        for count in (10, 30, 100, 300, 1000, 3000, 10_000)
    }
    return locals()


def bias() -> dict[str, Any]:
    samples = np.random.default_rng(2).normal(size=(300, 3))  # the true variance is 1
    fits = [po.fit(po.Gaussian("x"), {"x": x}, method="ml") for x in samples]
    estimates = pd.DataFrame([fit.estimates for fit in fits])
    running = estimates[["variance[x]", "unbiased_variance[x]"]].expanding().mean()
    return locals()


def three_fits() -> dict[str, Any]:
    train, test = sine(12), sine(1000, seed=2)
    plain = po.Polynomial("t ~ x", degree=9)
    held = po.Polynomial("t ~ x", degree=9, alpha=0.005, beta=11.1, standardize=False)
    fits = {
        "ML": po.fit(plain, train, method="ml"),
        "MAP": po.fit(held, train, method="map"),
        "Bayes": po.fit(held, train, seed=1),
    }
    wider = {"x": np.linspace(-0.1, 1.1, 120)}
    bands = {name: fit.predict(wider).to_frame(0.9) for name, fit in fits.items()}
    covered = {}
    for name, fit in fits.items():
        lower, upper = fit.predict(test).interval(0.9)
        covered[name] = test["t"].between(lower, upper).mean()
    return locals()
