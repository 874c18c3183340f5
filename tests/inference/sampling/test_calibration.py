"""The long checks: every route against a long NUTS run, and simulation-based calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import posterity as po
from posterity import Prior

pytestmark = pytest.mark.slow


def outliers(rows):
    return rows.assign(y=rows.y + 40 * (np.arange(len(rows)) % 25 == 0))


CASES = {
    "logistic": (po.Logistic("b ~ x + z + g"), 500, None, "metropolis"),
    "softmax": (po.Logistic("c ~ x + z"), 400, None, "metropolis"),
    "steep": (po.Logistic("b ~ x"), 300, lambda rows: rows.assign(b=rows.x + rows.z / 4 > 0), None),
    "few events": (po.Logistic("b ~ x"), 1000, lambda rows: rows.assign(b=rows.y > rows.y.quantile(0.985)), None),
    "far rows": (po.Logistic("b ~ x + z"), 200, lambda rows: rows.assign(z=np.exp(2.5 * rows.z)), None),
    "rare": (po.Logistic("b ~ x"), 1000, lambda rows: rows.assign(b=np.arange(1000) < 4), "nuts"),
    "separated": (po.Logistic("b ~ x"), 300, lambda rows: rows.assign(b=rows.x > 0), "nuts"),
    "small": (po.Logistic("b ~ x + z"), 15, None, "nuts"),
    "wide": (po.Logistic("b ~ bs(x, df=20) + bs(z, df=20)"), 100, None, "nuts"),
    "small softmax": (po.Logistic("c ~ x + z"), 20, None, "hmc"),
    "large separated": (po.Logistic("b ~ x + z + g"), 2500, lambda rows: rows.assign(b=rows.x > rows.z), "hmc"),
    "separated level": (
        po.Logistic("b ~ x + z + g"),
        2500,
        lambda rows: rows.assign(b=rows.b | (rows.g == "p")),
        "hmc",
    ),
    "wide robust": (po.RobustRegression("y ~ bs(x, df=20) + bs(z, df=20)"), 300, None, "hmc"),
    "robust": (po.RobustRegression("y ~ x + g"), 500, None, "metropolis"),
    "gaussian noise": (po.RobustRegression("z ~ x"), 100, None, None),
    "outliers": (po.RobustRegression("y ~ x"), 300, outliers, None),
    "small robust": (po.RobustRegression("y ~ x"), 12, None, "nuts"),
    "sparse prior": (po.Regression("y ~ x + z", priors={"z": Prior("Laplace", mu=0, b=0.1)}), 200, None, None),
    "bounded prior": (po.Regression("y ~ x + z", priors={"z": Prior("HalfNormal", sigma=1)}), 200, None, None),
    "learnt alpha": (po.Logistic("b ~ x + z + g", alpha=Prior("Gamma", alpha=2, beta=1)), 400, None, None),
}


@pytest.mark.parametrize("name", CASES)
def test_auto_against_a_long_nuts_run(simulated, assert_agree, name):
    model, count, change, route = CASES[name]
    frame = change(simulated(count)) if change else simulated(count)
    fit = po.fit(model, frame, seed=1, draws=12_000)
    long = po.fit(model, frame, method="nuts", seed=2, draws=40_000)
    assert route in (None, fit.method)
    assert not any("do not rely" in note for note in fit.notes)
    assert_agree(fit, long)
    ours, theirs, size = fit.posterior.parameters(), long.posterior.parameters(), fit.summary()["ess_tail"]
    for level in (0.005, 0.05, 0.95, 0.995):
        error = np.sqrt(level * (1 - level) * (1 / size + 1 / long.summary()["ess_tail"]))
        assert (abs((ours < theirs.quantile(level)).mean() - level) < 5 * error).all(), level
    first, second = fit.posterior.evidence(), long.posterior.evidence()
    assert abs(first.value - second.value) < 5 * np.hypot(first.error, second.error)


def test_a_hierarchical_prior_samples_cleanly(simulated):
    model = po.Regression("y ~ x + g", priors={"g": Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=1))})
    fit = po.fit(model, simulated(200), seed=1)
    assert not any("do not rely" in note for note in fit.notes)
    # Given its scale, the model is exact, so the scale's posterior follows from the evidence.
    scales = np.linspace(0.01, 4, 200)
    given = (po.Regression("y ~ x + g", priors={"g": Prior("Normal", mu=0, sigma=scale)}) for scale in scales)
    joint = np.array([po.fit(each, simulated(200)).log_evidence for each in given]) + stats.halfnorm.logpdf(scales)
    found = fit.summary().loc["g_sigma"]
    assert abs(found["mean"] - np.average(scales, weights=np.exp(joint - joint.max()))) < 4 * found["mcse_mean"]


def logistic_case(rng, x):
    w = rng.normal(size=2)
    return w, w[0] + w[1] * x + rng.logistic(size=len(x)) > 0


def softmax_case(rng, x):
    each = rng.normal(size=(3, 2)) / np.sqrt(2)
    scores = each[:, 0] + each[:, 1] * x[:, None] + rng.gumbel(size=(len(x), 3))
    return (each[1:] - each[0]).ravel(), scores.argmax(axis=1)


def robust_case(rng, x):
    w, sigma, nu = rng.normal(size=2), rng.lognormal(0, 0.5), 1 + rng.gamma(2, 10)
    return [*w, sigma, nu], w[0] + w[1] * x + sigma * rng.standard_t(nu, len(x))


def sparse_case(rng, x):
    w, sigma = [rng.normal(), rng.laplace(0, 0.3)], rng.lognormal(0, 0.5)
    return [*w, sigma], w[0] + w[1] * x + sigma * rng.normal(size=len(x))


FIXED, SIGMA = {"alpha": 1, "standardize": False}, {"sigma": Prior("LogNormal", mu=0, sigma=0.5)}
SIMULATIONS = {
    "logistic": (po.Logistic("y ~ x", **FIXED), logistic_case),
    "softmax": (po.Logistic("y ~ x", **FIXED), softmax_case),
    "robust": (po.RobustRegression("y ~ x", priors=SIGMA, **FIXED), robust_case),
    "sparse": (po.Regression("y ~ x", priors=SIGMA | {"x": Prior("Laplace", mu=0, b=0.3)}, **FIXED), sparse_case),
}


@pytest.mark.parametrize(("count", "repeats"), [(40, 100), (200, 250)])
@pytest.mark.parametrize("name", SIMULATIONS)
def test_the_truth_ranks_uniformly_among_the_draws(name, count, repeats):
    (model, simulate), rng, ranks = SIMULATIONS[name], np.random.default_rng(0), []
    x = rng.normal(size=count)
    while len(ranks) < repeats:
        truth, y = simulate(rng, x)
        if len(np.unique(y)) > len(truth) // 2:  # A condition on the data alone leaves the ranks uniform.
            fit = po.fit(model, pd.DataFrame({"x": x, "y": y}), seed=len(ranks), draws=1000)
            ranks.append((fit.posterior.parameters().to_numpy() < truth).mean(axis=0))
    assert stats.kstest(np.array(ranks), "uniform").pvalue.min() > 0.001
