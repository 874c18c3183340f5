"""The analyst's own pm.Model, against closed forms, SciPy and PyMC's own results."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import posterity as po
from posterity.inference.own.anatomy import Anatomy
from posterity.inference.own.likelihood import VALUE
from posterity.inference.own.observed import observed_of
from posterity.inference.own.predictive import mixture_over
from posterity.tables.errors import NotAvailable

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = X @ [1.0, -0.5] + RNG.normal(size=60)
GROUP = np.arange(60) % 3
COUNTS = RNG.poisson(np.exp(0.5 + 0.5 * X[:, 0] + 0.3 * GROUP))
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, "count": COUNTS})


def linear(wrap=lambda: pm.Data("X", X, dims=("row", "feature")), prior=lambda: pm.Normal("w", 0, 2, dims="feature")):
    """With known noise, so that everything has a closed form."""
    with pm.Model(coords={"feature": ["a", "b"], "row": range(60)}) as model:
        mu = pm.Deterministic("mu", wrap() @ prior(), dims="row")
        pm.Normal("out", mu, 1.0, observed=pm.Data("t", Y, dims="row"), dims="row")
    return model


def exact(x=X, y=Y):
    covariance = np.linalg.inv(x.T @ x + np.eye(2) / 4)
    return covariance @ x.T @ y, covariance


def exact_scores(train, test):
    mean, covariance = exact(X[train], Y[train])
    return stats.norm.logpdf(Y[test], X[test] @ mean, np.sqrt(1 + ((X[test] @ covariance) * X[test]).sum(axis=1)))


EVIDENCE = stats.multivariate_normal.logpdf(Y, cov=4 * X @ X.T + np.eye(60))
LOO = np.array([exact_scores(np.arange(60) != row, [row])[0] for row in range(60)])


@cache
def fitted():
    return po.fit(linear(), seed=1)


@cache
def counted():
    with pm.Model() as model:
        x, group = pm.Data("x", X[:, 0]), pm.Data("group", GROUP)
        rate = pt.exp(pm.Normal("level", shape=3)[group] + pm.Normal("slope") * x)
        pm.Poisson("count", rate, observed=COUNTS)
    return po.fit(model, seed=1)


def test_estimates_evidence_and_loo_match_the_closed_form():
    fit, (mean, covariance) = fitted(), exact()
    assert list(fit.estimates.index) == ["w[a]", "w[b]"]
    np.testing.assert_allclose(fit.estimates, mean, atol=0.012)
    np.testing.assert_allclose(fit.summary()["sd"], np.sqrt(covariance.diagonal()), rtol=0.06)
    assert abs(fit.log_evidence - EVIDENCE) < 4 * fit.posterior.evidence().error < 0.05
    np.testing.assert_allclose(fit.loo().elpd_i, LOO, atol=0.05)


def test_it_predicts_from_a_matrix_or_from_named_columns():
    new, (mean, covariance) = np.array([[0.5, 1.0], [np.nan, 0.0], [9.0, 0.0]]), exact()
    predictive = fitted().predict({"X": new})
    np.testing.assert_allclose(predictive.mean, new @ mean, atol=0.1)
    np.testing.assert_allclose(predictive.sd, np.sqrt(1 + ((new @ covariance) * new).sum(axis=1)), rtol=0.04)
    np.testing.assert_allclose(
        fitted().predict({"X": new}, noise=False).sd, np.sqrt(((new @ covariance) * new).sum(axis=1)), rtol=0.07
    )
    assert predictive.extrapolated.tolist() == [False, False, True]
    pd.testing.assert_frame_equal(fitted().predict({"b": new[:, 1], "a": new[:, 0]}).to_frame(), predictive.to_frame())
    assert len(fitted().predict(FRAME[:0]).to_frame()) == 0
    with pytest.raises(po.PosterityError, match="rows x 2"):
        fitted().predict({"X": np.zeros((4, 3))})


def test_the_tree_has_the_models_own_names():
    import arviz as az

    tree = fitted().idata
    assert tree["log_likelihood"]["out"].dims == tree["posterior"]["mu"].dims == ("chain", "draw", "row")
    assert az.loo(tree).elpd == pytest.approx(LOO.sum(), abs=0.15)
    theirs = pm.compute_log_likelihood(tree.copy(), model=linear(), extend_inferencedata=False, progressbar=False)
    np.testing.assert_allclose(tree["log_likelihood"]["out"], theirs["out"])
    expected = stats.norm.logpdf(fitted().draws.values["w"], 0, 2).sum(axis=1)
    np.testing.assert_allclose(fitted().idata_with("log_prior")["log_prior"]["joint"].values.ravel(), expected)


def test_the_users_model_and_the_fit_never_change_each_other():
    model = linear()
    model.set_initval(model["w"], np.ones(2))
    before = list(model.named_vars), dict(model.rvs_to_initial_values)
    fit = po.fit(model, draws=400, seed=1)
    fit.predict({"X": X[:3]}).to_frame()
    assert (list(model.named_vars), model.rvs_to_initial_values) == before
    np.testing.assert_array_equal(model["X"].get_value(), X)
    pm.set_data({"X": np.zeros((5, 2)), "t": np.zeros(5)}, model=model, coords={"row": range(5)})
    assert fit.loo().elpd == pytest.approx(LOO.sum(), abs=0.5)


def test_it_ranks_beside_the_catalog_and_folds_are_true_refits():
    same = po.Regression("y ~ 0 + a + b", alpha=0.25, beta=1.0, standardize=False)
    table = po.compare({"own": fitted(), "catalog": same}, FRAME, folds=3, seed=1).table
    for column, tolerance in {"elpd_loo": 0.15, "elpd_kfold": 0.2, "log_evidence": 0.03, "aic": 1e-5}.items():
        assert table.loc["own", column] == pytest.approx(table.loc["catalog", column], abs=tolerance)


def test_checks_and_the_report_run(tmp_path):
    verdicts = {finding.name: finding.verdict for finding in fitted().check()}
    assert {verdicts[name] for name in ("sampler", "LOO-PIT", "posterior predictive", "prior predictive")} == {"pass"}
    po.report(fitted(), tmp_path / "own.html")
    assert "w[a]" in (tmp_path / "own.html").read_text()


@pytest.mark.parametrize("method", ["map", "laplace", "ml"])
def test_the_peak_of_a_gaussian_posterior_is_exact(method):
    fit, (mean, covariance) = po.fit(linear(), method=method, seed=1), exact()
    if method == "ml":
        mean, covariance = np.linalg.lstsq(X, Y)[0], np.linalg.inv(X.T @ X)
    np.testing.assert_allclose(fit.estimates, mean, atol=0.01 if method == "laplace" else 1e-6)
    np.testing.assert_allclose(
        fit.summary()["sd"], np.sqrt(covariance.diagonal()), 0.05 if method == "laplace" else 1e-4
    )
    if method == "laplace":
        assert fit.log_evidence == pytest.approx(EVIDENCE, abs=1e-5)


def test_map_is_the_mode_of_the_parameter_as_stated():
    with pm.Model() as model:
        pm.Normal("y", 0, tau=pm.Gamma("precision", 2, 1), observed=[-1.0, 1.0, 2.0])
    assert 1 / po.fit(model, method="map").estimates["precision"] == pytest.approx(1.6, rel=1e-5)


def test_constants_give_everything_but_new_rows():
    fit = po.fit(linear(lambda: X), seed=1)
    np.testing.assert_allclose(fit.loo().elpd_i, LOO, atol=0.05)
    with pytest.raises(NotAvailable, match=r"constants. Wrap each in pm\.Data"):
        fit.predict({"X": X})


def test_figures_taken_from_the_training_rows_stay_fixed():
    fit = po.fit(linear(lambda: (x := pm.Data("X", X, dims=("row", "feature"))) - x.mean(axis=0)), seed=1)
    expected = (X[:2] - X.mean(axis=0)) @ fit.estimates.to_numpy()
    np.testing.assert_allclose(fit.predict({"X": X[:2]}).mean, expected, atol=0.02)
    assert fit.predict({"X": X[:1]}).mean[0] == pytest.approx(fit.predict({"X": X}).mean[0])


def test_counts_are_masses_and_an_unknown_group_is_refused():
    fit = counted()
    values = fit.draws.thinned(2000).values
    rates = np.exp(values["level"][:, 2] + values["slope"])
    predictive = fit.predict({"x": [1.0], "group": [2]})
    assert predictive.logpdf(3)[0] == pytest.approx(np.log(stats.poisson.pmf(3, rates).mean()))
    assert predictive.logpdf(2.5)[0] == -np.inf
    cdf = stats.poisson.cdf(np.arange(50)[:, None], rates).mean(axis=1)
    assert [each[0] for each in predictive.interval(0.9)] == np.searchsorted(cdf, [0.05, 0.95]).tolist()
    assert predictive.sd[0] ** 2 == pytest.approx(rates.mean() + rates.var())
    assert stats.kstest(fit.left_out.pit, "uniform").pvalue > 0.01
    with pytest.raises(po.PosterityError, match="density and the other a probability"):
        po.compare({"own": fit, "line": po.Regression("count ~ a")}, FRAME)
    for group in (3, -1):
        with pytest.raises(po.PosterityError, match="has not seen"):
            fit.predict({"x": [1.0], "group": [group]})


def test_whole_number_predictors_take_fractions_and_shifted_indices_are_checked():
    with pm.Model() as model:
        year, site = pm.Data("year", np.arange(60)), pm.Data("site", GROUP + 1)
        pm.Normal("y", pm.Normal("level", shape=3)[site - 1] + pm.Normal("trend") * year, observed=Y + np.arange(60))
    fit = po.fit(model, method="map")
    expected = fit.estimates["level[2]"] + 2.5 * fit.estimates["trend"]
    assert fit.predict({"year": [2.5], "site": [3]}).mean[0] == pytest.approx(expected)
    with pytest.raises(po.PosterityError, match="has not seen"):
        fit.predict({"year": [2.5], "site": [0]})


def test_labels_get_class_probabilities_even_far_out():
    with pm.Model() as model:
        pm.Bernoulli("up", logit_p=pm.Normal("slope", 1, 0.1) * pm.Data("x", X[:, 0]), observed=Y > 0)
    fit = po.fit(model, seed=1)
    slopes = fit.draws.thinned(2000).values["slope"]
    predictive = fit.predict({"x": [0.7, 100.0]})
    assert predictive.proba[1][0] == pytest.approx(np.mean(1 / (1 + np.exp(-0.7 * slopes))))
    assert predictive.logpdf(0)[1] == pytest.approx(np.log(np.exp(-100 * slopes).mean()))


FAMILIES = {
    "Laplace": lambda mu: {"mu": mu, "b": 0.7},
    "StudentT": lambda mu: {"nu": 9, "mu": mu, "sigma": 0.7},
    "Logistic": lambda mu: {"mu": mu, "s": 0.7},
    "Gumbel": lambda mu: {"mu": mu, "beta": 0.7},
    "SkewNormal": lambda mu: {"mu": mu, "sigma": 0.7, "alpha": 3},
    "HalfNormal": lambda mu: {"sigma": mu},
    "LogNormal": lambda mu: {"mu": mu, "sigma": 0.3},
    "Exponential": lambda mu: {"lam": mu},
    "Gamma": lambda mu: {"alpha": 3, "beta": mu},
    "InverseGamma": lambda mu: {"alpha": 9, "beta": mu},
    "Pareto": lambda mu: {"alpha": 12, "m": mu / 4},
    "Weibull": lambda mu: {"alpha": 2.5, "beta": mu},
    "Beta": lambda mu: {"alpha": 2.5, "beta": mu},
    "TruncatedNormal": lambda mu: {"mu": mu, "sigma": 2, "lower": 0},
    "Geometric": lambda mu: {"p": mu / 4},
    "Binomial": lambda mu: {"n": 7, "p": mu / 4},
    "BetaBinomial": lambda mu: {"n": 7, "alpha": mu, "beta": 2},
    "NegativeBinomial": lambda mu: {"mu": mu, "alpha": 3},
    "ZeroInflatedPoisson": lambda mu: {"psi": 0.7, "mu": mu},
}


@pytest.mark.parametrize("name", FAMILIES)
def test_each_familys_predictive_matches_pymcs_own_draws(name):
    family, factors = getattr(pm, name), np.array([1.0, 1.2])
    with pm.Model() as model:
        mu = pm.HalfNormal("factor") * pm.Data("x", [1.0, 1.5, 2.0])
        family("y", **FAMILIES[name](mu), observed=np.full(3, 1 if issubclass(family, pm.Discrete) else 0.9))
    y = observed_of(Anatomy(model), "y", {"factor": factors})
    assert not y.obstacle
    given = {"factor": factors, "x": np.array([2.5]), VALUE: y.values[:1]}
    ours = mixture_over(y.likelihood, given, 2, 0, np.array([True]))
    simulated = pm.draw(
        family.dist(**FAMILIES[name](2.5 * factors), shape=(20_000, 2)), random_seed=1, mode="FAST_COMPILE"
    )
    mean, variance = ours.moments()
    assert mean[0] == pytest.approx(simulated.mean(), abs=0.03 * simulated.std())
    assert variance[0] == pytest.approx(simulated.var(), rel=0.08)
    for q in (0.05, 0.5, 0.95):
        value = ours.quantile(q)[0]
        assert (simulated < value).mean() - 0.012 <= q <= (simulated <= value).mean() + 0.012
    assert ours.sample(500, np.random.default_rng(0)).mean() == pytest.approx(mean[0], abs=0.2 * simulated.std())


def potential():
    with linear() as model:
        pm.Potential("pull", -(model["w"].sum() ** 2))
    return model


def ordered():
    ordering = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 1]}
    return linear(prior=lambda: pm.Normal("w", 0, 2, dims="feature", **ordering))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: linear(prior=lambda: pm.Flat("w", shape=2)), "improper"),
        (potential, "Potential"),
        (ordered, "transform"),
    ],
)
def test_a_prior_that_is_not_a_density_gives_no_evidence_and_no_draws(make, reason):
    assert reason in Anatomy(make()).prior_flaw
    with pytest.raises(NotAvailable, match=reason):
        po.prior_predictive(make())
    if reason == "improper":
        with pytest.raises(NotAvailable, match=reason):
            po.fit(make(), seed=1).log_evidence  # noqa: B018


@pytest.mark.parametrize(("count", "reason"), [(0, "no observed variable"), (2, "several observed variables")])
def test_without_one_observed_variable_it_summarises_and_says_what_it_lacks(count, reason, tmp_path):
    with pm.Model() as model:
        level = pm.Normal("level")
        for k in range(count):
            pm.Normal(f"y{k}", level, observed=Y[: 5 + k])
    fit = po.fit(model, seed=1)
    assert fit.summary()["sd"]["level"] == pytest.approx((1 + 11 * bool(count)) ** -0.5, rel=0.07)
    for ask in (fit.loo, lambda: fit.predict({"x": [1]}), lambda: po.compare([fit, fit])):
        with pytest.raises(NotAvailable, match=reason):
            ask()
    po.report(fit, tmp_path / "own.html")
    if count:
        assert len(po.adopt(fit.idata, model, var_name="y1").loo().elpd_i) == 6


def test_power_scaling_leaves_out_group_effects_centred_or_not():
    with pm.Model() as model:
        mean, spread = pm.Normal("mean"), pm.HalfNormal("spread")
        effects = pm.Normal("centred", mean, spread, shape=3) + spread * pm.Normal("offset", shape=3)
        pm.Normal("y", effects[GROUP] + X @ pm.Normal("w", shape=2), observed=Y)
    assert {each.name for each in Anatomy(model).lower_level} == {"centred", "offset"}


@pytest.mark.slow
def test_discrete_latents_are_sampled_and_have_no_evidence():
    with pm.Model() as model:
        pm.Normal("y", 0.5 * pm.Bernoulli("on", 0.5), observed=Y[:8])
    fit = po.fit(model, seed=1)
    odds = np.exp(stats.norm.logpdf(Y[:8], 0.5).sum() - stats.norm.logpdf(Y[:8]).sum())
    assert fit.estimates["on"] == pytest.approx(odds / (1 + odds), abs=0.03)
    with pytest.raises(NotAvailable, match="discrete"):
        fit.log_evidence  # noqa: B018


@pytest.mark.slow
def test_a_row_of_high_pareto_k_is_refitted():
    y = np.append(Y[:9], 14.0)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("level", 0, 10), observed=y)
    left_out, precision = po.fit(model, seed=1).left_out, 9 + 1 / 100
    assert "refitted" in left_out.method
    assert left_out.scores[-1] == pytest.approx(
        stats.norm.logpdf(14, y[:9].sum() / precision, (1 + 1 / precision) ** 0.5), rel=0.05
    )
