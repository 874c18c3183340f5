"""Gaussian and Categorical, against SciPy's distributions, brute force and published values."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import posterity as po
from posterity.inference.conjugate.marginals import of_correlations

STATED = {"prior_mean": [1, 0, -1], "prior_mean_rows": 0.7, "prior_scatter": [2.0, 3.0, 0.5], "prior_dof": 5}
KNOWN = [[2.0, 0.5, 0.0], [0.5, 1.0, 0.2], [0.0, 0.2, 3.0]]
MODELS = {
    "both learnt": po.Gaussian("a + b + c", **STATED),
    "known mean": po.Gaussian("a + b + c", mean=[1, 0, -1], prior_scatter=2.0, prior_dof=4),
    "known covariance": po.Gaussian("a + b + c", variance=KNOWN, prior_mean=0, prior_mean_rows=0.3),
    "one column": po.Gaussian("a", prior_mean=1, prior_mean_rows=2, prior_scatter=3, prior_dof=2.5),
    "a transform": po.Gaussian("log(d) + a", prior_mean=0, prior_scatter=1.5),
    "a table": po.Categorical("g + h", concentration=0.7),
}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.multivariate_normal([1, 2, 3], KNOWN, 14), columns=list("abc"))
    return frame.assign(d=rng.lognormal(size=14), g=list("xy") * 7, h=list("pqrpqrppqrqqrp"))


@pytest.mark.parametrize("name", MODELS)
def test_the_solver_solves_the_pymc_model(name, rows):
    assert po.fit(MODELS[name], rows, seed=0).verify().error < 1e-10


@pytest.mark.parametrize("method", ["exact", "ml", "map"])
@pytest.mark.parametrize("name", MODELS)
def test_leave_one_out_equals_refitting(name, method, rows):
    fit = po.fit(MODELS[name], rows, method=method)
    table = fit.rows.table
    refits = [po.fit(fit.model, rows.drop(i), method=method).posterior.scores(table.take([i]))[0] for i in rows.index]
    np.testing.assert_allclose(fit.left_out.scores, refits, rtol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_a_row_adds_its_score_to_the_evidence_and_updating_agrees(name, rows):
    whole, part = po.fit(MODELS[name], rows), po.fit(MODELS[name], rows[:-1])
    assert whole.log_evidence - part.log_evidence == pytest.approx(whole.left_out.scores[-1], abs=1e-9)
    pd.testing.assert_frame_equal(po.fit(whole.model, rows[:8]).update(rows[8:]).summary(), whole.summary(), rtol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_exact_summaries_and_waic_agree_with_the_draws(name, rows):
    fit = po.fit(MODELS[name], rows, draws=40_000, seed=1)
    values = fit.draws.values
    pairs = np.triu_indices(values["corr"].shape[-1], 1) if "corr" in values else None
    columns = [values[key] for key in ("p", "mean", "sd") if key in values]
    draws, summary = np.hstack(columns + ([values["corr"][:, *pairs]] if pairs else [])), fit.summary()
    found = np.array([draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, [0.05, 0.95], axis=0)]).T
    assert (abs(found - summary.to_numpy()) < 0.06 * summary[["sd"]].to_numpy()).all()
    terms = fit.posterior.log_likelihood(fit.rows.table, fit.draws)
    waic = np.log(np.exp(terms).mean(axis=0)) - terms.var(axis=0)
    np.testing.assert_allclose(fit.posterior.waic(fit.rows, None), waic, rtol=0.015)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_fit_predicts_the_same(name, rows, tmp_path):
    fit = po.fit(MODELS[name], rows, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    pd.testing.assert_frame_equal(loaded.predict(rows).to_frame(), fit.predict(rows).to_frame())


def test_the_predictive_is_a_student_t_whose_gaps_are_marginalised(rows):
    x, count = rows[list("abc")].to_numpy(), len(rows)
    gap = x.mean(axis=0) - STATED["prior_mean"]
    kappa, dof = 0.7 + count, 5 + count - 2
    psi = np.diag(STATED["prior_scatter"]) + count * np.cov(x.T, ddof=0) + 0.7 * count / kappa * np.outer(gap, gap)
    centre, shape = x.mean(axis=0) - 0.7 / kappa * gap, psi * (kappa + 1) / kappa / dof
    new = pd.DataFrame([[1, 2, 3], [np.nan, 0, 9], [4, np.nan, np.nan], [np.nan] * 3], columns=list("abc"))
    found = po.fit(MODELS["both learnt"], rows).predict(new).log_density
    for value, row in zip(found, new.to_numpy()[:3], strict=False):
        seen = ~np.isnan(row)
        assert value == pytest.approx(stats.multivariate_t(centre[seen], shape[seen][:, seen], dof).logpdf(row[seen]))
    assert np.isnan(found[3])


def test_one_column_is_a_numeric_predictive_that_compares_with_a_constant(rows):
    fit = po.fit(po.Gaussian("log(d)"), rows, seed=1)
    new = fit.predict({"d": [0.5, 2.0]})
    np.testing.assert_allclose(new.log_density, new.logpdf([0.5, 2.0]))
    assert integrate.quad(lambda y: np.exp(new.logpdf(y)[0]), 0, 2)[0] == pytest.approx(new.cdf(2.0)[0])
    assert new.median[0] == pytest.approx(stats.gmean(rows.d))
    assert len(fit.predict({"other": [1, 2, 3]}).median) == 3
    table = po.compare({"density": fit.model, "regression": po.Regression("log(d) ~ 1")}, rows).table
    assert np.ptp(table["aic"]) < 1e-9
    assert np.ptp(table["elpd_loo"]) < 0.5


def test_left_out_details_equal_those_of_a_refit(rows):
    details, refit = po.fit(MODELS["one column"], rows).sampled_left_out, po.fit(MODELS["one column"], rows[1:])
    new = refit.predict(rows[:1])
    assert [details.pit[0], details.mean[0], details.sd[0]] == pytest.approx([*new.cdf(rows.a[0]), *new.mean, *new.sd])


def test_maximum_likelihood_counts_the_variance():
    data = {"x": [1, 2, 3, 4, 5]}
    estimates = po.fit(po.Gaussian("x"), data, method="ml").estimates
    assert estimates.to_dict() == pytest.approx(
        {"mean[x]": 3, "sd[x]": math.sqrt(2), "variance[x]": 2, "unbiased_variance[x]": 2.5}
    )
    table = po.compare({"gaussian": po.Gaussian("x")}, data).table
    assert table.loc["gaussian", ["parameters", "aic", "bic"]].tolist() == pytest.approx([2, 21.655, 20.874], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "family", "variance"), [("precision", "Gamma", 1.6), ("variance", "InverseGamma", 8 / 9)]
)
def test_map_names_the_parameter_whose_mode_it_is(name, family, variance):
    model = po.Gaussian("x", mean=0, priors={name: po.Prior(family, alpha=2, beta=1)})
    fit = po.fit(model, {"x": [-1, 1, 2]}, method="map")
    assert fit.estimates["variance[x]"] == pytest.approx(variance)
    assert f"mode of the {name}" in fit.posterior.route


def test_a_normal_prior_on_the_mean_with_a_known_variance_is_exact():
    fit = po.fit(po.Gaussian("x", variance=4, priors={"mean": po.Prior("Normal", mu=10, sigma=1)}), {"x": [0.0]})
    assert fit.method == "exact"
    assert fit.summary().iloc[0, :2].tolist() == pytest.approx([8, math.sqrt(0.8)])
    assert fit.log_evidence == pytest.approx(stats.norm(10, math.sqrt(5)).logpdf(0))


def test_nist_univariate_sets(reference):
    folder, expected = reference("nist_univariate")
    for case in expected["cases"].values():
        data = pd.read_csv(folder / case["file"])
        name, digits = data.columns[0], case["check"]["digits_float64_two_pass"]["sd"]
        estimates = po.fit(po.Gaussian(name), data, method="ml").estimates
        assert estimates[f"mean[{name}]"] == pytest.approx(case["certified"]["mean"], rel=1e-14, abs=0)
        sd = math.sqrt(estimates[f"unbiased_variance[{name}]"])
        assert sd == pytest.approx(case["certified"]["sd"], rel=10 ** (1 - digits), abs=0)


def test_old_faithful(reference):
    folder, expected = reference("old_faithful")
    posterior = po.fit(po.Gaussian("eruptions + waiting"), folder / "faithful.csv", method="ml").posterior
    np.testing.assert_allclose(posterior.mean, expected["check"]["mean"], rtol=1e-10)
    np.testing.assert_allclose(posterior.covariance, expected["check"]["covariance_ml"], rtol=1e-10)


def test_defaults_ignore_units_and_put_no_floor_under_a_close_relation():
    rng = np.random.default_rng(2)
    a = rng.normal(size=300)
    data = pd.DataFrame({"a": a, "b": a + 0.01 * rng.normal(size=300)})
    fit, moved = (po.fit(po.Gaussian("a + b"), each) for each in (data, data.assign(b=data.b * 1e6 + 1e9)))
    assert 1 - fit.estimates["corr[a, b]"] == pytest.approx(1 - data.corr().iloc[0, 1], rel=0.05)
    np.testing.assert_allclose(moved.left_out.scores + math.log(1e6), fit.left_out.scores, atol=1e-8)


@pytest.mark.parametrize(("centre", "dof"), [(0.0, 3), (0.9, 4), (-0.5, 40), (0.999, 150)])
def test_correlation_moments_equal_their_closed_forms(centre, dof):
    from scipy.special import hyp2f1, poch

    mean = centre * poch(dof / 2, 0.5) ** 2 / (dof / 2) * hyp2f1(0.5, 0.5, dof / 2 + 1, centre**2)
    found = of_correlations(np.array([centre]), dof, 0.05)[:, 0]
    assert found[0] == pytest.approx(mean, abs=1e-6)
    if not centre:  # With three degrees of freedom, such a correlation is uniform.
        assert found[1:] == pytest.approx([3**-0.5, -0.9, 0.9], abs=1e-3)


def test_a_table_is_the_rule_of_succession_and_marginalises_gaps(rows):
    fit = po.fit(po.Categorical("h"), rows)
    assert fit.estimates.to_dict() == pytest.approx({"p[p]": 6 / 17, "p[q]": 6 / 17, "p[r]": 5 / 17})
    assert fit.summary().loc["p[r]", "lower"] == pytest.approx(stats.beta(5, 12).ppf(0.05))
    assert fit.predict({"any": [0]}).proba.iloc[0].tolist() == pytest.approx(fit.estimates.tolist())
    joint = po.fit(po.Categorical("g + h"), rows)
    np.testing.assert_array_equal(joint.posterior.counts, pd.crosstab(rows.g, rows.h))
    found = joint.predict({"g": ["x", None], "h": ["r", "r"]}).to_frame()["probability"]
    assert found.tolist() == pytest.approx([joint.estimates["p[x, r]"], 5 / 17])


def test_a_wrong_solver_fails_the_certificate(rows):
    fit = po.fit(MODELS["both learnt"], rows, seed=0)
    setup = fit.posterior.setup
    scatter = replace(setup.tally.scatter, sums=setup.tally.scatter.sums * 1.0001)
    wrong = fit.posterior.on(replace(setup, tally=replace(setup.tally, scatter=scatter)))
    assert not replace(fit, posterior=wrong).verify()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: po.Gaussian("g"), "'g' holds labels"),
        (lambda: po.Gaussian("a:b"), "interaction"),
        (lambda: po.Gaussian("a + I(0 * b)"), "constant over 14 rows"),
        (lambda: po.Gaussian("a + b", mean=[1, 2, 3]), "one entry for each of 'a', 'b'"),
        (lambda: po.Gaussian("a + b", mean={"a": 1, "z": 2}), "one entry for each of 'a', 'b'"),
        (lambda: po.Gaussian("a + b", variance=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: po.Gaussian("a", variance=-1), "must be positive"),
        (lambda: po.Gaussian("a", mean="zero"), "finite numbers"),
        (lambda: po.Gaussian("a + b", prior_dof=1), "at least 2"),
        (lambda: po.Gaussian("a", priors={"sigma": po.Prior("HalfNormal")}), "no parameter 'sigma'"),
        (lambda: po.Gaussian("a", priors={"sd": po.Prior("Normal")}), "can be negative"),
        (lambda: po.Gaussian("a", mean=0, priors={"mean": po.Prior("Normal")}), "known cannot have a prior"),
        (lambda: po.Categorical("g", concentration=0), "positive number"),
        (lambda: po.Categorical("g", priors={"p": po.Prior("Dirichlet", a=[1, 2, 3])}), "2 of them"),
    ],
)
def test_bad_settings_are_refused_by_name(make, message, rows):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(make(), rows)


def test_collinear_columns_have_a_posterior_but_no_maximum_likelihood(rows):
    model = po.Gaussian("a + b + I(a + b)")
    fit = po.fit(model, rows)
    assert np.isfinite(fit.left_out.scores).all()
    assert "'I(a + b)' is a linear function" in fit.notes[0]
    with pytest.raises(po.PosterityError, match="not identified"):
        po.fit(model, rows, method="ml")


@pytest.mark.parametrize("term", ["I(1000 * a)", "scale(a)", "log(a + 50)"])
def test_the_transform_of_a_missing_column_leaves_the_density_alone(term, rows):
    new, data = pd.DataFrame({"a": [np.nan, np.nan], "b": [0.5, np.nan]}), rows.assign(a=7 * rows.a)
    found, plain = (po.fit(po.Gaussian(f"{each} + b"), data, "ml").predict(new) for each in (term, "a"))
    expected = [stats.norm.logpdf(0.5, data.b.mean(), data.b.std(ddof=0)), np.nan]
    np.testing.assert_allclose([found.log_density, found.logpdf(new), plain.log_density], [expected] * 3)
