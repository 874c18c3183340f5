"""RobustRegression, and Regression by sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import posterity as po
from posterity import Prior
from posterity.inference.sampling.problem import Problem

GAMMA = Prior("Gamma", alpha=2, beta=1)


@pytest.mark.parametrize("method", ["nuts", "laplace"])
@pytest.mark.parametrize("model", [po.Regression("log(y + 50) ~ x + g"), po.Polynomial("y ~ x", 3, alpha=GAMMA)])
def test_sampling_agrees_with_the_exact_route(simulated, assert_agree, model, method):
    frame = simulated(300)
    exact, fit = po.fit(model, frame), po.fit(model, frame, method=method, seed=1)
    evidence = fit.posterior.evidence()
    assert fit.method == method
    assert abs(evidence.value - exact.log_evidence) < 4 * evidence.error + 0.01
    assert fit.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.5)
    np.testing.assert_allclose(fit.left_out.pit, exact.left_out.pit, atol=0.02)
    np.testing.assert_allclose(fit.left_out.sd, exact.left_out.sd, rtol=0.02)
    for noise in (True, False):
        ours, theirs = (each.predict(frame[:5], noise).to_frame().astype(float) for each in (fit, exact))
        assert (abs(ours - theirs).max(axis=1) < 0.2 * theirs["sd"]).all()
    if method == "nuts":
        assert_agree(fit, exact)


def test_influential_rows_are_refitted():
    x = np.linspace(0, 1, 10)
    data = {"x": x, "y": np.sin(2 * np.pi * x) + np.random.default_rng(0).normal(0, 0.3, 10)}
    model = po.Polynomial("y ~ x", 9, alpha=5e-3, beta=11.1, standardize=False)
    fit = po.fit(model, data, method="nuts", seed=1)
    assert "refitted" in fit.left_out.method
    assert fit.loo().pareto_k.max() <= 0.7
    np.testing.assert_allclose(fit.loo().elpd_i, po.fit(model, data).loo().elpd_i, atol=0.35)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (Prior("Laplace", mu=1.8, b=0.2), stats.laplace(1.8, 0.2)),
        (Prior("Uniform", lower=0, upper=2), stats.uniform(0, 2)),
        (Prior("Cauchy", alpha=1.65, beta=0.002), stats.cauchy(1.65, 0.002)),
        (Prior("Weibull", alpha=3, beta=2), stats.weibull_min(3, scale=2)),
    ],
    ids=["Laplace", "Uniform", "Cauchy", "Weibull"],
)
def test_any_prior_against_quadrature(simulated, prior, density):
    frame = simulated(100)
    frame["y"] = 2 * frame.x + frame.z
    model = po.Regression("y ~ 0 + x", beta=1, priors={"x": prior})
    slopes = np.arange(1.2, 2.8, 1e-4) + 5e-5
    joint = stats.norm.logpdf(frame.y.to_numpy(), slopes[:, None] * frame.x.to_numpy()).sum(axis=1) + density.logpdf(
        slopes
    )
    fit = po.fit(model, frame, seed=1)
    summary, evidence = fit.summary().loc["x"], fit.posterior.evidence()
    assert "no exact route" in fit.notes[0]
    assert abs(summary["mean"] - np.exp(joint - logsumexp(joint)) @ slopes) < 4 * summary["mcse_mean"]
    assert abs(evidence.value - logsumexp(joint) - np.log(1e-4)) < 4 * evidence.error
    assert po.fit(model, frame, method="map").estimates["x"] == pytest.approx(slopes[joint.argmax()], abs=2e-4)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Prior("Normal", mu=[0, 1]), "several numbers"),
        (Prior("Beta", alpha=-1, beta=1), "needs alpha > 0"),
        (Prior("Poisson", mu=1), "discrete"),
    ],
)
def test_unusable_priors(simulated, prior, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(po.Regression("y ~ x", priors={"x": prior}), simulated(30))


def test_map_under_laplace_priors_is_the_lasso(simulated):
    from sklearn.linear_model import Lasso

    frame = simulated(100).assign(w=lambda rows: rows.x + rows.z**2)
    priors = {"Intercept": Prior("Flat")} | dict.fromkeys("xzw", Prior("Laplace", mu=0, b=0.03))
    fit = po.fit(po.Regression("y ~ x + z + w", beta=1, priors=priors), frame, method="map")
    lasso = Lasso(alpha=1 / 3, tol=1e-12).fit(frame[list("xzw")], frame.y)
    assert 0 in lasso.coef_
    np.testing.assert_allclose(fit.estimates[:4], [lasso.intercept_, *lasso.coef_], atol=1e-4)


def test_a_terms_columns_share_their_hyperprior(simulated):
    model = po.Regression("y ~ x + g", priors={"g": Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=1))})
    assert sorted(each.name for each in model.build(simulated(30)).free_RVs) == [
        "sigma",
        "w_2",
        "w_2_sigma",
        "w_3",
        "z",
    ]
    with pytest.raises(po.PosterityError, match="priors of its own"):
        po.fit(model, simulated(30), method="laplace")


@pytest.mark.slow
def test_the_noise_may_have_a_hyperprior(simulated):
    model = po.Regression("log(y + 50) ~ x", priors={"sigma": Prior("HalfNormal", sigma=Prior("HalfNormal", sigma=1))})
    frame = simulated(100)
    fit, exact = po.fit(model, frame, seed=1), po.fit(po.Regression("log(y + 50) ~ x"), frame)
    assert list(fit.estimates.index) == ["Intercept", "x", "sigma", "sigma_sigma"]
    np.testing.assert_allclose(fit.predict(frame[:3]).interval(), exact.predict(frame[:3]).interval(), atol=0.1)


MODELS = [
    po.RobustRegression("y ~ x + g"),
    po.RobustRegression("log(y + 50) ~ x", nu=4, beta=Prior("Gamma", alpha=2, beta=0.001)),
    po.RobustRegression("y ~ x", nu=Prior("Uniform", lower=2, upper=30), priors={"x": Prior("HalfNormal", sigma=3)}),
    po.Regression("y ~ x + z", beta=GAMMA, priors={"z": Prior("StudentT", nu=3)}),
    po.Logistic("c ~ x + z", priors={"x": Prior("Uniform", lower=-4, upper=4)}),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_density_is_pymcs_and_its_derivatives_are_right(simulated, model):
    fit = po.fit(model, simulated(300), method="map")
    assert fit.verify()
    problem = Problem(fit.posterior.space, fit.posterior.likelihood(fit.rows.table))
    mode = problem.peaks()[0]
    point, steps = mode.centre + mode.root.sum(axis=1), 1e-4 * mode.root.T
    gradient, curvature = problem.derivatives(point)
    rises = (problem.log_density(point + steps) - problem.log_density(point - steps)) / 2
    bends = (
        np.array([problem.derivatives(point - step)[0] - problem.derivatives(point + step)[0] for step in steps]) / 2
    )
    np.testing.assert_allclose(steps @ gradient / 1e-4, rises / 1e-4, atol=1e-4)
    np.testing.assert_allclose(steps @ curvature @ mode.root / 1e-4, bends @ mode.root / 1e-4, atol=1e-3)


def test_student_ml_against_scipy(simulated):
    frame = simulated(500)
    fit = po.fit(po.RobustRegression("y ~ x"), frame, method="ml")
    best = optimize.minimize(lambda p: -stats.t.logpdf(frame.y, p[3], p[0] + p[1] * frame.x, p[2]).sum(), [1, 2, 1, 5])
    assert list(fit.estimates.index) == ["Intercept", "x", "sigma", "nu"]
    np.testing.assert_allclose(fit.estimates, best.x, rtol=1e-4)
    assert fit.posterior.maximum_likelihood(fit.rows) == pytest.approx(-best.fun)


def test_outliers_do_not_move_the_line_in_any_units(simulated):
    frame = simulated(200)
    frame.loc[frame.x.nlargest(8).index, "y"] -= 60
    plain, robust = (po.fit(model("y ~ x"), frame, seed=1) for model in (po.Regression, po.RobustRegression))
    assert abs(robust.estimates["x"] - 2) < 0.2 < 2 < abs(plain.estimates["x"] - 2)
    assert robust.loo().elpd > plain.loo().elpd + 100
    scaled = po.fit(po.RobustRegression("y ~ x"), frame.assign(y=frame.y * 1e-6, x=frame.x * 1e3), seed=1)
    assert (abs(scaled.estimates / [1e-6, 1e-9, 1e-6, 1] - robust.estimates) < 0.15 * robust.summary()["sd"]).all()
    predictive = robust.predict({"x": [0.0]})
    assert predictive.mean[0] == pytest.approx(robust.estimates["Intercept"])
    with pytest.raises(po.PosterityError, match="does not exist"):
        _ = predictive.sd


def test_both_of_two_rival_lines_are_found(simulated):
    half = simulated(100).assign(y=lambda rows: 3 * rows.x + rows.z / 10)
    fit = po.fit(po.RobustRegression("y ~ x", nu=0.7), pd.concat([half, half.assign(y=-half.y)]), seed=1)
    slopes = fit.draws.values["w"][:, 1]
    assert ((slopes > 2).mean(), (slopes < -2).mean()) == pytest.approx((0.5, 0.5), abs=0.05)


def test_rows_exactly_on_a_line_are_refused():
    data = {"x": np.arange(30), "y": np.append(0.1 * np.arange(28), [40, -7])}
    with pytest.raises(po.PosterityError, match="28 of the 30 rows perfectly"):
        po.fit(po.RobustRegression("y ~ x"), data)
    assert po.fit(po.RobustRegression("y ~ x", beta=100), data, method="map").estimates["x"] == pytest.approx(
        0.1, abs=1e-3
    )


@pytest.mark.parametrize("settings", [{"nu": -1}, {"nu": "4"}, {"nu": 4, "priors": {"nu": GAMMA}}])
def test_bad_nu(settings):
    with pytest.raises(po.PosterityError, match="nu"):
        po.RobustRegression("y ~ x", **settings)


@pytest.mark.parametrize("count", [30, 200, 2000])
def test_predictions_are_those_of_all_the_draws(simulated, count):
    fit = po.fit(po.RobustRegression("y ~ x"), simulated(count), seed=1)
    x, values = np.array([0, 1, -3, 10, 200]), fit.draws.values
    curves = values["w"] @ np.array([np.ones(5), x])
    each = stats.t(values["nu"][:, None], curves, values["sigma"][:, None])
    predictive = fit.predict({"x": x})
    np.testing.assert_allclose(predictive.mean, curves.mean(axis=0))
    for level in (0.001, 0.05, 0.5, 0.9):
        np.testing.assert_allclose(each.cdf(predictive.quantile(level)).mean(axis=0), level, rtol=0.02)
    for y in (2 * x + 1.5, 2 * x + 300):
        np.testing.assert_allclose(predictive.logpdf(y), logsumexp(each.logpdf(y), axis=0) - np.log(4000), atol=0.01)
    np.testing.assert_allclose(
        fit.predict({"x": x}, noise=False).quantile(0.1), np.quantile(curves, 0.1, axis=0), rtol=1e-5
    )
    alone = fit.predict({"x": [1, np.nan]}).to_frame()
    assert alone["lower"][0] == pytest.approx(predictive.interval()[0][1], rel=1e-8)
    assert np.isnan(alone["median"][1])


@pytest.mark.parametrize("method", ["auto", "laplace", "map"])
@pytest.mark.parametrize("model", MODELS[::2], ids=repr)
@pytest.mark.filterwarnings("ignore::posterity.inference.sampling.convergence.SamplingWarning")
def test_saved_fits_come_back_whole(simulated, tmp_path, model, method):
    frame = simulated(600)
    fit = po.fit(model, frame, method=method, seed=1, draws=400)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    assert (loaded.method, loaded.notes) == (fit.method, fit.notes)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(frame[:3]).to_frame(), fit.predict(frame[:3]).to_frame())
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)
