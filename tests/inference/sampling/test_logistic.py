import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, log_expit, logsumexp, softmax
from scipy.stats import norm

import posterity as po

SEPARATED = {"x": [-3, -2, -1, 1, 2, 3], "y": [0, 0, 0, 1, 1, 1]}


@pytest.mark.parametrize(("case", "term"), [("arsenic", "arsenic"), ("log_arsenic", "log(arsenic)")])
def test_wells(reference, case, term):
    folder, expected = reference("wells_logistic")
    published, check = expected["cases"][case]["reference"], expected["cases"][case]["check"]
    model = po.Logistic(f"switched ~ I(dist / 100) + {term}", alpha=1, standardize=False)
    fit = po.fit(model, folder / "wells.csv", seed=1)
    summary, loo = fit.summary(), fit.loo()
    assert fit.method == "metropolis"
    assert (abs(summary["mean"] - check["mean"]) < 4 * summary["mcse_mean"]).all()
    np.testing.assert_allclose(summary["sd"], check["sd"], rtol=0.05)
    assert (loo.elpd, loo.se, loo.p) == pytest.approx([published[key] for key in ("elpd_loo", "se", "p_loo")], abs=0.3)


@pytest.mark.parametrize("case", ["logistic_balance", "logistic_student", "logistic_all"])
def test_islr_default(reference, case):
    folder, expected = reference("islr_default")
    case = expected["cases"][case]
    model = po.Logistic("default ~ " + " + ".join(case["features"]))
    summary = po.fit(model, folder / "default.csv", method="ml").summary()
    np.testing.assert_allclose(summary["mean"], case["check"]["coef"], rtol=1e-6)
    np.testing.assert_allclose(summary["sd"], case["check"]["se"], rtol=1e-6)
    assert (abs(po.fit(model, folder / "default.csv", seed=1).estimates - summary["mean"]) < 0.2 * summary["sd"]).all()


def test_vowel_error_counts(reference):
    folder, expected = reference("esl_vowel")
    frame = pd.read_csv(folder / "vowel.csv")
    train, test = (frame[frame.is_train == part].drop(columns="is_train") for part in (1, 0))
    fit = po.fit(po.Logistic("y ~ ."), train, method="ml")
    errors = [(fit.predict(part).label != part.y).sum() for part in (train, test)]
    assert errors == [expected["check"]["logistic"][key] for key in ("train_errors", "test_errors")]


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")])
def test_any_coding_of_two_labels(labels):
    data = {"x": range(8), "y": [labels[k] for k in (0, 0, 1, 0, 1, 0, 1, 1)]}
    fit = po.fit(po.Logistic("y ~ x"), data, method="ml")
    assert fit.estimates["x"] == pytest.approx(0.594, abs=5e-4)
    assert f"positive class is '{labels[1]}'" in fit.notes[0]
    assert list(fit.predict({"x": [0, 7]}).label) == list(labels)


def test_softmax_by_ml_equals_statsmodels(simulated):
    frame = simulated(300)
    fit = po.fit(po.Logistic("c ~ x + z"), frame, method="ml")
    theirs = smf.mnlogit("k ~ x + z", frame.assign(k=pd.Categorical(frame.c).codes)).fit(disp=False)
    assert list(fit.estimates.index[:4]) == ["Intercept[b]", "x[b]", "z[b]", "Intercept[c]"]
    np.testing.assert_allclose(fit.estimates, theirs.params.to_numpy().T.ravel(), rtol=1e-7)
    np.testing.assert_allclose(fit.summary()["sd"], theirs.bse.to_numpy().T.ravel(), rtol=1e-6)
    assert fit.posterior.maximum_likelihood(fit.rows) == pytest.approx(theirs.llf)


@pytest.mark.parametrize("data", [SEPARATED, {"x": [-2, -1, 0, 0, 1, 2], "y": SEPARATED["y"]}], ids=["whole", "tied"])
def test_separation(data):
    with pytest.raises(po.PosterityError, match=r"does not exist.*separate"):
        po.fit(po.Logistic("y ~ x"), data, method="ml")
    with pytest.raises(po.PosterityError, match="improper"):
        po.fit(po.Logistic("y ~ x", priors={"x": po.Prior("Flat")}), data)
    fit = po.fit(po.Logistic("y ~ x"), data, seed=1)
    assert fit.method == "nuts"
    assert 0 < fit.estimates["x"] < 5
    assert any("prior-driven" in note for note in fit.notes)
    with pytest.raises(po.PosterityError, match="separate"):
        fit.posterior.maximum_likelihood(fit.rows)


def test_a_steep_slope_or_a_far_row_is_not_separation():
    x = np.append(np.linspace(-1, 1, 400), 1e6)
    y = x > 0
    y[[198, 201]] = True, False
    assert 100 < po.fit(po.Logistic("y ~ x"), {"x": x, "y": y}, method="ml").estimates["x"] < 300


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        (po.Logistic("one ~ x"), "auto", "only one label, 'a'"),
        (po.Logistic("b ~ x + I(2 * x)"), "ml", "not identified"),
        (po.Logistic("b ~ x"), "exact", "no closed form"),
        (po.Logistic("b ~ x", priors={"xx": po.Prior("Normal")}), "auto", "no such coefficient"),
    ],
)
def test_refusals(simulated, model, method, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(model, simulated(50).assign(one="a"), method=method)


@pytest.mark.parametrize("count", [25, 400])
def test_posterior_evidence_and_loo_against_a_grid(simulated, count):
    frame = simulated(count)
    fit = po.fit(po.Logistic("b ~ x", alpha=0.25, standardize=False), frame, seed=1)
    reach = 30 / np.sqrt(count)
    a, b = (axis.ravel() for axis in np.meshgrid(*(np.linspace(m - reach, m + reach, 101) for m in fit.estimates)))
    terms = log_expit(np.where(frame.b, 1, -1) * (a[:, None] + b[:, None] * frame.x.to_numpy()))
    joint = terms.sum(axis=1) + norm.logpdf(a, 0, 2) + norm.logpdf(b, 0, 2)
    summary, evidence = fit.summary(), fit.posterior.evidence()
    assert fit.method == ("nuts" if count < 60 else "metropolis")
    assert (abs(summary["mean"] - softmax(joint) @ np.column_stack([a, b])) < 4 * summary["mcse_mean"]).all()
    assert abs(evidence.value - logsumexp(joint) - 2 * np.log(reach / 50)) < 4 * evidence.error
    np.testing.assert_allclose(
        fit.loo().elpd_i, logsumexp(joint) - logsumexp(joint[:, None] - terms, axis=0), atol=0.08
    )
    np.testing.assert_allclose(np.exp(fit.left_out.log_proba).sum(axis=1), 1)


def test_answers_ignore_the_baselines_the_units_and_the_origin(simulated):
    frame = simulated(60)
    other = frame.assign(c=frame.c.replace({"a": "d"}), g=frame.g.replace({"p": "s"}), x=1e6 * frame.x + 3e7)
    model = po.Logistic("c ~ x * g")
    first, second = (po.fit(model, each, method="map").predict(each).proba for each in (frame, other))
    np.testing.assert_allclose(first, second[["d", "b", "c"]], atol=1e-7)


def test_the_default_prior_yields_to_clear_collinear_data():
    rng = np.random.default_rng(0)
    x, gap, year = rng.normal(size=4000), rng.normal(size=4000), rng.integers(1990, 2021, 4000)
    y = gap + ((year - 2005) / 10) ** 2 - 1 + rng.logistic(size=4000) > 0
    data, model = {"y": y, "a": x, "b": x + gap / 1000, "year": year}, po.Logistic("y ~ a + b + year + I(year**2)")
    best = po.fit(model, data, method="ml").summary()
    assert (abs(po.fit(model, data, seed=1).estimates - best["mean"]) < 0.25 * best["sd"]).all()


def test_the_default_prior_predicts_nearly_separable_data():
    from sklearn.datasets import load_breast_cancer

    features, y = load_breast_cancer(return_X_y=True)
    frame = pd.DataFrame(features).add_prefix("x").assign(y=y)
    predictive = po.fit(po.Logistic("y ~ ."), frame[::2], seed=1, draws=2000).predict(frame[1::2])
    assert (predictive.label == y[1::2]).mean() > 0.94
    assert predictive.logpdf(y[1::2]).mean() > -0.22


@pytest.mark.parametrize(
    "settings",
    [{}, {"alpha": po.Prior("Gamma", alpha=2, beta=1)}, {"priors": {"x": po.Prior("Uniform", lower=-4, upper=4)}}],
)
@pytest.mark.parametrize("response", ["b", "c"])
def test_the_density_is_pymcs(simulated, response, settings):
    assert po.fit(po.Logistic(f"{response} ~ x + g", **settings), simulated(200), method="laplace", seed=1).verify()


@pytest.mark.parametrize("response", ["b", "c"])
def test_predictions_are_the_average_over_all_draws(simulated, response):
    fit = po.fit(po.Logistic(f"{response} ~ x"), simulated(300), seed=1)
    x = np.array([0, 0.5, -2, 4, 30, 1e6, np.nan])
    w = fit.draws.values["w"].reshape(4000, -1, 2)
    logits = np.concatenate([np.zeros((4000, 1, 6)), w @ np.array([np.ones(6), x[:6]])], axis=1)
    expected = logsumexp(logits - logsumexp(logits, axis=1, keepdims=True), axis=0).T - np.log(4000)
    found = fit.predict({"x": x}).log_proba
    np.testing.assert_allclose(found[:6], expected, atol=3e-3, rtol=1e-9)
    np.testing.assert_allclose([fit.predict({"x": [each]}).log_proba[0] for each in x], found, rtol=1e-12, atol=1e-12)
    assert np.isnan(found[6]).all()


def test_plug_in_loo_against_refits(simulated):
    frame, model = simulated(40), po.Logistic("b ~ x")
    fits = (po.fit(model, frame.drop(row), method="ml").estimates for row in frame.index)
    proba = np.array([expit(w["Intercept"] + w["x"] * x) for w, x in zip(fits, frame.x, strict=True)])
    np.testing.assert_allclose(po.fit(model, frame, method="ml").loo().elpd_i, np.log(abs(~frame.b - proba)), atol=1e-6)


def test_fit_loo_and_prediction_hold_no_rows_by_draws_array(simulated):
    frame = simulated(25_000)
    tracemalloc.start()
    fit = po.fit(po.Logistic("b ~ x + z"), frame, seed=1, draws=2000)
    assert len(fit.left_out.scores) == len(fit.predict(frame)) == 25_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25_000 * 2000 * 8 / 4


def test_the_fast_routes_never_import_pymc():
    script = """
import sys, numpy as np, posterity as po
x = np.linspace(-2, 2, 500)
data = {"x": x, "y": x + np.sin(1e5 * x) ** 5}
for model in po.Logistic("I(y > 0) ~ x"), po.RobustRegression("y ~ x", nu=4):
    for method in "auto", "laplace", "map", "ml":
        fit = po.fit(model, data, method=method, seed=1)
        fit.summary(), fit.left_out, fit.predict(data).to_frame()
assert not {"pymc", "pytensor", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
