"""Section 1.6: information."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import posterity as po
from posterity.tour.sine import grid, sine


def coding() -> dict[str, Any]:
    kinds = ["sun", "cloud", "rain", "fog", "snow", "hail"]
    sky = pd.Series([0.45, 0.25, 0.15, 0.08, 0.05, 0.02], kinds)
    code = po.info.optimal_code(sky)
    entropy = po.info.entropy(sky, base=2)
    if_even = po.info.entropy(np.full(6, 1 / 6), base=2)
    return locals()


def maximum_entropy() -> dict[str, Any]:
    die = po.info.maximum_entropy(range(1, 7), mean=4.5)

    shapes = {  # each with a mean of 0 and a variance of 1
        "maximum entropy": po.info.maximum_entropy(mean=0, variance=1),
        "Laplace": stats.laplace(0, np.sqrt(1 / 2)),
        "uniform": stats.uniform(-np.sqrt(3), np.sqrt(12)),
    }
    entropies = {name: po.info.entropy(shape) for name, shape in shapes.items()}
    x = np.linspace(-4, 4, 401)
    heights = {name: shape.pdf(x) for name, shape in shapes.items()}
    return locals()


def divergence() -> dict[str, Any]:
    p = [0.1, 0.9]
    shares = np.linspace(0.01, 0.99, 99)
    forward = [po.info.kl(p, [share, 1 - share]) for share in shares]
    backward = [po.info.kl([share, 1 - share], p) for share in shares]

    q = [0.4, 0.6]
    ratios = np.divide(q, p)
    ratio = dict(zip(ratios, p, strict=True))  # the distribution of q / p, under p
    mean_of_curve = po.probability.expectation(ratio, lambda r: -np.log(r))
    mean_ratio = po.probability.expectation(ratio)
    return locals()


def likelihood() -> dict[str, Any]:
    source = stats.gamma(4)  # not a Gaussian
    x = source.rvs(20_000, random_state=1)
    best = po.fit(po.Gaussian("x"), {"x": x}, method="ml").estimates

    means = np.linspace(2.5, 5.5, 13)
    models = [stats.norm(mean, best["sd[x]"]) for mean in means]
    sample = po.info.observed(x)
    misfit = np.array([po.info.cross_entropy(sample, q) for q in models])
    kl = np.array([po.info.kl(source, q) for q in models])
    entropy = po.info.entropy(source)
    return locals()


def dependence() -> dict[str, Any]:
    rng = np.random.default_rng(1)
    x, noise = rng.uniform(-1, 1, 500), rng.normal(0, 0.15, 500)
    shapes = {
        "line": x + noise,
        "bowl": 2 * x**2 - 1 + noise,
        "fan": 2 * (x + 1) * noise,
        "nothing": 3 * noise,
    }
    shared = {name: po.info.mutual_information(x, y) for name, y in shapes.items()}
    correlation = {name: np.corrcoef(x, y)[0, 1] for name, y in shapes.items()}
    return locals()


def next_measurement() -> dict[str, Any]:
    seen = sine(40).query("x < 0.3 or x > 0.8")
    fit = po.fit(po.Polynomial("t ~ x", degree=5), seen, seed=1)
    taught = po.info.learnt(fit, base=2)
    gain = po.info.expected_gain(fit, grid, base=2).value
    band = fit.predict(grid, noise=False).to_frame(0.9)
    return locals()
