"""Section 1.5: decisions."""

from typing import Any

import numpy as np
import pandas as pd

import posterity as po
from posterity.tour.patients import patients


def regions() -> dict[str, Any]:
    fit = po.fit(po.GaussianClassifier("state ~ x"), patients(400), seed=1)
    x = np.linspace(-3, 5, 401)
    predicted = fit.predict({"x": x})
    joint = predicted.proba.mul(np.exp(predicted.log_density), axis=0)

    # A row for each true state, and a column for each decision.
    loss = pd.DataFrame({"ill": [0, 1], "well": [10, 0]}, index=["ill", "well"])
    fewest_errors = x[po.decide(predicted)["decision"] == "ill"].min()
    least_loss = x[po.decide(predicted, loss)["decision"] == "ill"].min()
    return locals()


def rejection() -> dict[str, Any]:
    fit = po.fit(po.GaussianClassifier("state ~ x"), patients(400), seed=1)
    test = patients(5000, seed=2)
    predicted = fit.predict(test)
    rates = pd.DataFrame(columns=["rejected", "wrong"], dtype=float)
    for threshold in (0.5, 0.6, 0.7, 0.8, 0.9, 0.95):
        made = po.decide(predicted, reject_below=threshold)
        wrong = (made["decision"] != test["state"])[~made["rejected"]]
        rates.loc[threshold] = made["rejected"].mean(), wrong.mean()
    return locals()


def minkowski() -> dict[str, Any]:
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 1, 200)
    t = np.exp(1.5 * x + rng.normal(0, 0.6, 200))  # skewed upwards
    fit = po.fit(po.Regression("log(t) ~ x"), {"x": x, "t": t}, seed=1)

    at = np.linspace(0, 1, 9)
    predicted = fit.predict({"x": at})
    best = {q: po.decide(predicted, po.Minkowski(q))["decision"] for q in (2, 1, 0.3)}
    return locals()


def approaches() -> dict[str, Any]:
    train, test = patients(200), patients(5000, seed=2)
    models = {
        "generative": po.GaussianClassifier("state ~ x + z"),
        "discriminative": po.Logistic("state ~ x + z"),
        "discriminant": po.Discriminant("state ~ x + z"),
    }
    fits = {name: po.fit(model, train, seed=1) for name, model in models.items()}
    wrong = {
        name: np.mean(fit.predict(test).label != test["state"])
        for name, fit in fits.items()
    }
    x, z = np.meshgrid(np.linspace(-3.5, 5, 240), np.linspace(-3.5, 4.5, 20))
    plane = {"x": x.ravel(), "z": z.ravel()}
    ill = {name: fit.predict(plane).label == "ill" for name, fit in fits.items()}
    return locals()


def outliers() -> dict[str, Any]:
    train = patients(200)
    fit = po.fit(po.GaussianClassifier("state ~ x + z"), train, seed=1)
    new = pd.DataFrame({"x": [0.0, 2.5, 7.5], "z": [0.0, 1.5, -2.0]})
    predicted = fit.predict(new)
    flagged = predicted.outliers(false_alarm=0.01)

    x, z = np.meshgrid(np.linspace(-4.5, 8.5, 50), np.linspace(-4.5, 5.5, 50))
    plane = fit.predict({"x": x.ravel(), "z": z.ravel()})
    margin = plane.log_density - plane.outlier_threshold(false_alarm=0.01)
    return locals()
