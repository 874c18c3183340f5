"""Linear models against dense formulas, adaptive integration and brute-force refits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import posterity as po
from posterity.inference.quadrature import fit_grid

P = po.Prior
STATED = {"Intercept": P("Normal", mu=1, sigma=5), "x": P("Normal", mu=-0.5, sigma=3)}
NOISES = {
    "half-normal": ({"sigma": P("HalfNormal", sigma=2)}, None, stats.halfnorm(scale=2)),
    "half-Cauchy": ({"sigma": P("HalfCauchy", beta=0.7)}, None, stats.halfcauchy(scale=0.7)),
    "bounded": ({"sigma": P("Uniform", lower=0.1, upper=0.55)}, None, stats.uniform(0.1, 0.45)),
    "only in PyMC": ({"sigma": P("Weibull", alpha=1.5, beta=2)}, None, stats.weibull_min(1.5, scale=2)),
    "precision": ({}, P("Gamma", alpha=2, beta=0.5), stats.gamma(2, scale=2)),
}


def sine(rows, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, rows)
    return pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + rng.normal(0, noise, rows)})


def dense_evidence(phi, y, means, sds, sigma):
    return stats.multivariate_normal(phi @ means, (phi * np.square(sds)) @ phi.T + sigma**2 * np.eye(len(y))).logpdf(y)


@pytest.mark.parametrize("noise", NOISES)
def test_evidence_and_sigma_match_adaptive_integration(line, noise):
    priors, beta, prior = NOISES[noise]
    data = line.iloc[:9]
    fit = po.fit(po.Regression("y ~ x", priors=STATED | priors, beta=beta), data)
    phi, power = np.column_stack([np.ones(9), data.x]), -0.5 if beta else 1

    def integral(order, upper=np.inf):
        def density(v):
            evidence = dense_evidence(phi, data.y, [1, -0.5], [5, 3], v**power)
            return np.exp(evidence + prior.logpdf(v) - fit.log_evidence) * v ** (power * order)

        return integrate.quad(
            density, max(prior.support()[0], 1e-3), min(prior.support()[1], upper, 200), points=[0.3, 0.5]
        )[0]

    assert fit.method == "exact"
    assert integral(0) == pytest.approx(1, abs=1e-7)
    assert integral(1) == pytest.approx(fit.estimates["sigma"], rel=1e-6)
    if not beta:
        assert integral(0, fit.summary(0.9)["upper"]["sigma"]) == pytest.approx(0.95, abs=2e-4)
    assert fit.verify()


@pytest.mark.parametrize("own", [{}, {"x": P("Normal", mu=2, sigma=4)}])
def test_two_learnt_scales_match_a_dense_grid(own):
    data = sine(12)
    alpha, beta = P("Gamma", alpha=2, beta=30), P("Gamma", alpha=3, beta=0.4)
    fit = po.fit(po.Polynomial("y ~ x", 3, alpha=alpha, beta=beta, priors=own, standardize=False), data)
    phi, a, b = np.vander(data.x, 4, increasing=True), np.exp(np.linspace(-11, 2, 53)), np.exp(np.linspace(-4, 5, 46))
    means, fixed = np.array([0, 2.0 * bool(own), 0, 0]), np.array([False, bool(own), False, False])
    grid = np.array([[dense_evidence(phi, data.y, means, np.where(fixed, 4, u**-0.5), v**-0.5) for v in b] for u in a])
    mass = np.exp(grid) * np.outer(stats.gamma.pdf(a, 2, scale=1 / 30) * a, stats.gamma.pdf(b, 3, scale=2.5) * b)
    assert fit.log_evidence == pytest.approx(np.log(mass.sum() * 0.25 * 0.2), abs=1e-6)
    assert fit.estimates["alpha"] == pytest.approx(mass.sum(axis=1) @ a / mass.sum(), rel=1e-5)
    assert fit.verify()


@pytest.mark.parametrize(
    "model",
    [
        po.Regression("y ~ x * g"),
        po.Polynomial("y ~ x", 4, alpha=P("Gamma", alpha=2, beta=1)),
        po.Polynomial(
            "y ~ x + z", 2, alpha=P("HalfCauchy", beta=1), priors={"x": P("Normal", sigma=3), "z": P("Flat")}
        ),
    ],
)
def test_draws_follow_the_exact_summary(line, model):
    fit = po.fit(model, line.iloc[:25], draws=40_000, seed=1)
    draws = np.column_stack([fit.draws.values["w"], fit.draws.values["sigma"]])
    summary = fit.summary().iloc[: draws.shape[1]]
    assert (np.abs(draws.mean(axis=0) - summary["mean"]) < 0.02 * summary["sd"]).all()
    np.testing.assert_allclose(draws.std(axis=0), summary["sd"], rtol=0.025)
    np.testing.assert_allclose((draws < summary["lower"].to_numpy()).mean(axis=0), 0.05, atol=0.005)
    assert fit.verify()


def refit_scores(model, data):
    return [po.fit(model, data.drop(i)).predict(data.loc[[i]]).logpdf(data.y[[i]])[0] for i in data.index]


@pytest.mark.parametrize("outlier", [0, 30, 1e5])
@pytest.mark.parametrize("noise", ["half-normal", "half-Cauchy", "precision"])
def test_loo_equals_refits_even_with_a_gross_outlier(line, noise, outlier):
    data = line.iloc[:14].copy()
    data.loc[5, "y"] += outlier
    model = po.Regression("y ~ x", priors=STATED | NOISES[noise][0], beta=NOISES[noise][1])
    np.testing.assert_allclose(po.fit(model, data).loo().elpd_i, refit_scores(model, data), rtol=1e-9, atol=1e-6)


def test_an_outliers_score_matches_independent_integration(line):
    data = line.iloc[:14].copy()
    data.loc[5, "y"] += 300

    def evidence(rows):
        phi, grid = np.column_stack([np.ones(len(rows)), rows.x]), np.exp(np.linspace(-3, 8, 400))
        terms = [
            dense_evidence(phi, rows.y, [1, -0.5], [5, 3], s) + stats.halfcauchy.logpdf(s, scale=0.7) for s in grid
        ]
        return np.logaddexp.reduce(terms + np.log(grid))

    fit = po.fit(po.Regression("y ~ x", priors=STATED | NOISES["half-Cauchy"][0]), data)
    assert fit.loo().elpd_i[5] == pytest.approx(evidence(data) - evidence(data.drop(5)), abs=1e-6)


@pytest.mark.parametrize("alpha", [0.01, P("Gamma", alpha=2, beta=20)])
def test_loo_with_as_many_weights_as_rows(alpha):
    model = po.Polynomial("y ~ x", 9, alpha=alpha, priors={"sigma": P("HalfNormal", sigma=0.5)}, standardize=False)
    np.testing.assert_allclose(po.fit(model, sine(10)).loo().elpd_i, refit_scores(model, sine(10)), atol=1e-6)


def test_plug_in_loo_equals_refits(line):
    model, data = po.Regression("y ~ x + g"), line.iloc[:15]
    scores = [po.fit(model, data.drop(i), "ml").predict(data.loc[[i]]).logpdf(data.y[i])[0] for i in data.index]
    np.testing.assert_allclose(po.fit(model, data, "ml").loo().elpd_i, scores, atol=1e-10)


def test_a_row_with_a_constant_likelihood_scores_that_constant():
    fit = po.fit(po.Regression("y ~ 0 + x", beta=4), {"x": [0, 1, 2, 3], "y": [0.3, 1.1, 1.9, 3.2]})
    assert fit.loo().elpd_i[0] == pytest.approx(stats.norm.logpdf(0.3, 0, 0.5), abs=1e-12)


@pytest.mark.parametrize("shape", ["years", "wide"])
def test_predictive_variance_is_the_dense_formulas(shape):
    rng = np.random.default_rng(1)
    inputs = np.arange(2001.0, 2006)[:, None] if shape == "years" else rng.normal(size=(5, 10))
    data = pd.DataFrame(inputs).add_prefix("x").assign(y=rng.normal(size=5))
    phi = np.column_stack([np.ones(5), inputs])
    covariance = np.linalg.inv(0.3 * np.eye(phi.shape[1]) + 2 * phi.T @ phi)
    fit = po.fit(po.Regression("y ~ .", alpha=0.3, beta=2, standardize=False), data)
    np.testing.assert_allclose(fit.predict(data).sd ** 2, 0.5 + np.diag(phi @ covariance @ phi.T), rtol=1e-7)
    np.testing.assert_allclose(fit.predict(data, noise=False).mean, 2 * phi @ covariance @ phi.T @ data.y, rtol=1e-7)
    assert np.isfinite(po.fit(po.Regression("y ~ ."), data).loo().elpd)


@pytest.mark.parametrize("rows", [6, 40, 400, 30_000])
def test_flat_priors_give_students_t(rows):
    data, flat = sine(rows), {"Intercept": P("Flat"), "x": P("Flat"), "sigma": P("HalfFlat")}
    fit = po.fit(po.Regression("y ~ x", priors=flat), data)
    phi, new, nu = np.column_stack([np.ones(rows), data.x]), np.array([1, 1.5]), rows - 3
    weights, (squares,), *_ = np.linalg.lstsq(phi, data.y)
    truth = stats.t(nu, new @ weights, np.sqrt(squares / nu * (1 + new @ np.linalg.solve(phi.T @ phi, new))))
    predictive = fit.predict({"x": 1.5})
    np.testing.assert_allclose(np.ravel(predictive.interval(0.99)), truth.interval(0.99), rtol=1e-7)
    np.testing.assert_allclose([predictive.sd[0], predictive.cdf(-1)[0]], [truth.std(), truth.cdf(-1)], rtol=1e-5)
    for y in (0.0, 40.0, 1e5):
        assert predictive.logpdf(y)[0] == pytest.approx(truth.logpdf(y), rel=1e-7)
    with pytest.raises(po.PosterityError, match="improper"):
        _ = fit.log_evidence


@pytest.mark.parametrize("seed", range(6))
def test_the_evidence_maximum_is_global(seed):
    data = sine(25, seed)
    phi = np.vander(data.x, 4, increasing=True)

    def depth(logs):
        return -dense_evidence(phi, data.y, np.zeros(4), np.full(4, np.exp(-logs[0] / 2)), np.exp(-logs[1] / 2))

    best = min(optimize.minimize(depth, [a, 1], bounds=[(-12, 12), (-3, 6)]).fun for a in (-7, -2, 3))
    fit = po.fit(po.Polynomial("y ~ x", 3, standardize=False), data, method="evidence")
    assert fit.log_evidence == pytest.approx(-best, abs=1e-5)


def test_map_sets_beta_to_its_marginal_mode(line):
    data, prior = line.iloc[:8], P("Gamma", alpha=2, beta=0.5)
    phi = np.column_stack([np.ones(8), data.x])
    mode = optimize.minimize_scalar(
        lambda b: -dense_evidence(phi, data.y, [1, -0.5], [5, 3], b**-0.5) - stats.gamma.logpdf(b, 2, scale=2),
        bounds=(0.1, 50),
    ).x
    fit = po.fit(po.Regression("y ~ x", priors=STATED, beta=prior), data, method="map")
    assert fit.estimates["sigma"] == pytest.approx(mode**-0.5, rel=1e-5)


@given(st.integers(-6, 6), st.integers(-6, 6), st.floats(-1e4, 1e4), st.sampled_from([None, 3.0]), st.randoms())
def test_units_origin_baseline_and_order_change_nothing(y_power, x_power, shift, alpha, random):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=24), "g": np.resize(list("aabcc"), 24), "y": rng.normal(size=24)})
    moved = data.assign(
        x=(data.x + shift) * 10.0**x_power, y=(data.y + shift) * 10.0**y_power, g=data.g.replace("a", "z")
    )
    model = po.Regression("y ~ x * g + I(x**2)", alpha=alpha)
    before, after = po.fit(model, data), po.fit(model, moved.iloc[random.sample(range(24), 24)])
    np.testing.assert_allclose(after.predict(moved).mean / 10.0**y_power - shift, before.predict(data).mean, atol=1e-7)
    assert after.log_evidence + 24 * y_power * np.log(10) == pytest.approx(before.log_evidence, abs=1e-7)


@pytest.mark.parametrize("degree", [3, 6])
@pytest.mark.parametrize("spelled_out", [False, True])
def test_polynomials_in_calendar_years(degree, spelled_out):
    years = np.arange(1990, 2021)
    y = np.random.default_rng(2).normal(size=31) * 1e-3 + ((years - 2004) / 10) ** degree
    powers = " + ".join(f"I(year**{k})" for k in range(2, degree + 1))
    model = po.Regression(f"y ~ year + {powers}") if spelled_out else po.Polynomial("y ~ year", degree)
    truth = np.polynomial.Polynomial.fit(years, y, degree)(years)
    for method, tolerance in (("ml", 1e-12), ("auto", 1e-6)):
        fit = po.fit(model, {"year": years, "y": y}, method)
        np.testing.assert_allclose(fit.predict({"year": years}).mean, truth, atol=tolerance)


def test_a_prior_on_one_coefficient_is_its_marginal_prior(line):
    priors = {"x": P("Normal", mu=7, sigma=0.2), "Intercept": P("Normal", mu=-3, sigma=0.5)}
    prior = po.fit(po.Regression("y ~ x * g", priors=priors), line, draws=20_000, seed=0).idata_with("prior")["prior"]
    drawn = prior["w"].sel(coef=["Intercept", "x"])
    np.testing.assert_allclose(
        [drawn.mean(("chain", "draw")), drawn.std(("chain", "draw"))], [[-3, 7], [0.5, 0.2]], 0.02
    )


def test_collinear_and_constant_columns_are_named(line):
    for data, names in ((line.assign(w=2 * line.x), "'x', 'w' are collinear"), (line.assign(w=0.1), "'w' is constant")):
        fit = po.fit(po.Regression("y ~ x + z + w"), data)
        assert names in fit.notes[0]
        np.testing.assert_allclose(fit.predict(data).mean, po.fit(po.Regression("y ~ x + z"), data).predict(data).mean)
        assert fit.verify()
        with pytest.raises(po.PosterityError, match=f"not identified: {names}"):
            po.fit(fit.model, data, method="ml")


@pytest.mark.parametrize("inert", [0, 50])
def test_default_intervals_cover_the_truth(inert):
    rng, hits = np.random.default_rng(inert), []
    for _ in range(250):
        x, g = rng.normal(size=120), np.arange(120) % (inert + 1)
        data = {"x": x, "g": g, "y": 3 + 0.5 * x + rng.normal(size=120)}
        summary = (
            po.fit(po.Regression("y ~ x + C(g)" if inert else "y ~ x"), data).summary().loc[["Intercept", "x", "sigma"]]
        )
        hits.append((summary["lower"] < [3, 0.5, 1]) & (summary["upper"] > [3, 0.5, 1]))
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.9, atol=0.055)


@pytest.mark.parametrize("response", ["log(y)", "np.log10(y + 1)", "sqrt(y)", "I(-y / 1000)", "scale(y)"])
def test_predictions_are_about_y_itself(line, response):
    data = line.assign(y=line.y + 8)
    predictive = po.fit(po.Regression(f"{response} ~ x"), data, seed=0).predict({"x": 2.0})
    grid = np.linspace(6, 22, 3001)
    spread = po.fit(po.Regression(f"{response} ~ x"), data).predict({"x": np.full(len(grid), 2.0)})
    density = np.exp(spread.logpdf(grid))
    mean = np.trapezoid(density * grid, grid)
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-7)
    assert predictive.mean[0] == pytest.approx(mean, rel=1e-7)
    assert predictive.sd[0] ** 2 == pytest.approx(np.trapezoid(density * (grid - mean) ** 2, grid), rel=1e-5)
    assert predictive.cdf(predictive.quantile(0.2))[0] == pytest.approx(0.2, abs=1e-8)
    assert (predictive.sample(20_000) < predictive.quantile(0.2)).mean() == pytest.approx(0.2, abs=0.01)


def test_a_moment_that_does_not_exist_points_to_the_median(line):
    fit = po.fit(po.Regression("log(y) ~ x", beta=P("Gamma", alpha=2, beta=1)), line)
    with pytest.raises(po.PosterityError, match="median"):
        _ = fit.predict(line).mean
    assert list(fit.predict(line).to_frame()) == ["median", "lower", "upper", "extrapolated"]


def test_changing_the_data_afterwards_changes_nothing(line):
    fit, expected = po.fit(po.Regression("y ~ x"), line), po.fit(po.Regression("y ~ x"), line.copy())
    predictive, truth = fit.predict(line), expected.predict(line.copy())
    line.loc[0, ["x", "y"]] = 99.0
    assert fit.loo().elpd == expected.loo().elpd
    np.testing.assert_array_equal(predictive.mean, truth.mean)


def test_large_data_get_no_rows_by_draws_array():
    fit = po.fit(po.Regression("y ~ x"), sine(100_000))
    assert set(fit.idata.children) == {"posterior", "observed_data"}
    assert len(fit.loo().elpd_i) == 100_000


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: po.fit(po.Regression("y ~ xx"), d), "no column 'xx'"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.assign(x=[*d.x[:-1], "oops"])), r"'oops'.*row 60|row 60.*'oops'"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.assign(x=[np.inf, *d.x[1:]])), "infinite.*row 1"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.iloc[:1]), "Too few rows"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.iloc[:0]), "No row"),
        (lambda d: po.fit(po.Polynomial("y ~ x", 5), d.iloc[:4], "ml"), "Too few rows"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.assign(y=0.1)), "'y' is constant"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.assign(y=0.1 * d.x + 1000.3)), "perfectly"),
        (lambda d: po.fit(po.Regression("y ~ x"), d.assign(y=d.y * 1e200)), "too large"),
        (lambda d: po.fit(po.Regression("y ~ x"), d).predict({"x": pd.date_range("2020", periods=1)}), "holds dates"),
        (lambda d: po.fit(po.Regression("g ~ x"), d), "classifier"),
        (lambda d: po.fit(po.Regression("y ~ x"), d, method="mcmc"), "no method 'mcmc'"),
        (lambda d: po.fit(po.Regression("y ~ x"), d, draws=10**9), "Too many draws"),
        (lambda d: po.fit(po.Regression("y ~ x")), "needs data"),
        (lambda d: po.fit("y ~ x", d), "catalog model"),
        (lambda d: po.fit(po.Regression("y ~ x", priors={"xx": P("Flat")}), d), "no such coefficient"),
        (lambda d: po.fit(po.Regression("y ~ x", priors={"sigma": P("Normal")}), d), "negative values"),
        (lambda d: po.fit(po.Regression("y ~ x", priors={"x": P("Laplace", mu=0, b=1)}), d, "exact"), "no exact route"),
        (lambda d: po.Regression("y ~ x", beta=-1), "beta must be a positive"),
        (lambda d: po.Polynomial("y ~ x", 1.5), "whole number"),
        (lambda d: po.fit(po.Regression("y ~ x"), d).summary(90), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(line, make, message):
    with pytest.raises(po.PosterityError, match=message):
        make(line)


def test_loo_on_many_rows_equals_refits_for_typical_rows_and_outliers():
    data, model = sine(3000), po.Regression("y ~ x", priors=STATED | NOISES["half-normal"][0])
    data.loc[[10, 20], "y"] += [3, 60]
    fit = po.fit(model, data)
    ratios = [fit.log_evidence - po.fit(model, data.drop(i)).log_evidence for i in (0, 10, 20, 700)]
    np.testing.assert_allclose(fit.loo().elpd_i[[0, 10, 20, 700]], ratios, atol=1e-8)


@pytest.mark.parametrize("alpha", [None, 30.0])
@pytest.mark.parametrize("noise", [True, False])
def test_quantiles_of_many_rows_invert_the_cdf(alpha, noise):
    fit = po.fit(po.Polynomial("y ~ x", 3, alpha=alpha), sine(500))
    predictive = fit.predict({"x": [np.nan, *np.linspace(-1, 2, 999)]}, noise=noise)
    for q in (0.001, 0.5, 0.95):
        np.testing.assert_allclose(predictive.cdf(predictive.quantile(q)), [np.nan, *[q] * 999], atol=1e-9)


@pytest.mark.parametrize("centre", [-60, -25, 25, 60])
def test_the_grid_finds_a_posterior_far_from_where_it_starts(centre):
    grid = fit_grid(lambda axis: stats.norm.logpdf(axis, centre, 0.003), [(-1, 1)], [0.1])
    assert grid.log_integral == pytest.approx(0, abs=1e-9)
