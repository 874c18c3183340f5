"""Multilevel models against NUTS on their own PyMC definition, and against data simulated from their priors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import posterity as po
from posterity.inference.certificate import log_joint
from posterity.inference.multilevel.logistic import GroupedLogistic
from posterity.inference.posterior import Draws, Request


@pytest.fixture(scope="module")
def labelled():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(30), rng.integers(1, 25, 30))
    x, effects = rng.normal(size=len(g)), 1.5 * rng.normal(size=30)
    logits = np.column_stack([0 * x, x + effects[g], -x])
    classes = np.array(list("abc"))[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    return pd.DataFrame({"g": g, "x": x, "y": rng.random(len(g)) < expit(0.5 + x + effects[g]), "c": classes})


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "c ~ x + (1 + x | g)"])
def test_grouped_logistic_has_pymcs_density(labelled, formula):
    model = po.Logistic(formula)
    setup, table = model.prepare(labelled)
    posterior = GroupedLogistic(model, setup)
    draws = posterior.draw_prior(5, np.random.default_rng(1))
    ours = posterior.log_prior(draws) + posterior.log_likelihood(table, draws).sum(axis=1)
    np.testing.assert_allclose(ours, log_joint(model.define(setup, table), draws), rtol=1e-10)


def test_grouped_logistic_averages_over_new_groups(labelled):
    model = po.Logistic("y ~ x + (1 | g)")
    posterior = GroupedLogistic(model, model.prepare(labelled)[0])
    one = {"z": np.array([0.2, 1.0]), "scale_0_0": np.array(2.0), "offset_0": np.full((30, 1), -1.0)}
    posterior.seed = 1
    posterior.draws = posterior.named(Draws({name: np.repeat([each], 2000, axis=0) for name, each in one.items()}))
    centre, new = posterior.estimates()["Intercept"], posterior.new_rows({"x": [0, 0, 0], "g": [3, 99, None]})
    averaged = stats.norm(centre, 2).expect(expit)
    for noise, last in ((True, averaged), (False, expit(centre))):
        found = posterior.predict(new, noise, seed=1).proba[True]
        np.testing.assert_allclose(found, [expit(centre - 2), averaged, last], atol=1e-4)


def test_the_expected_gain_depends_on_the_group(labelled):
    model = po.Logistic("y ~ x + (1 | g)")
    posterior = GroupedLogistic(model, model.prepare(labelled)[0])
    offsets = np.zeros((2000, 30, 1))
    offsets[:, 3, 0] = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    values = {"z": np.zeros((2000, 2)), "scale_0_0": np.full(2000, 2.0), "offset_0": offsets}
    posterior.seed, posterior.draws = 1, posterior.named(Draws(values))
    fit = po.Fit(model, posterior, Request("nuts", 2000, 1), None, None)
    p = expit(posterior.estimates()["Intercept"] + 2 * offsets[:, 3, 0])
    gain = stats.bernoulli(p.mean()).entropy() - stats.bernoulli(p).entropy().mean()
    found = po.info.expected_gain(fit, {"x": [0, 0, 0], "g": [2, 3, 99]})
    np.testing.assert_allclose(found.value, [0, gain, gain], atol=1e-9)


def test_every_pair_of_classes_varies_alike(labelled):
    model = po.Logistic("c ~ x + (1 | g)")
    values = GroupedLogistic(model, model.prepare(labelled)[0]).draw_prior(500, np.random.default_rng(1)).values
    second, third = (values["u_0"][..., 0] / values["sd"][..., None]).swapaxes(0, 1)
    np.testing.assert_allclose([second.std(), third.std(), (third - second).std()], 1, atol=0.03)


@pytest.mark.slow
def test_grouped_logistic_matches_quadrature_and_saves(labelled, tmp_path):
    normal = po.Prior("Normal", sigma=2)
    fit = po.fit(po.Logistic("y ~ (1 | g)", priors={"Intercept": normal}), labelled, seed=1)
    counts = labelled.groupby("g").y.agg(["sum", "size"])
    intercept, sd = np.meshgrid(np.linspace(-2, 3, 101), np.linspace(0.025, 4.975, 100), indexing="ij")
    z = np.linspace(-6, 6, 121)
    proba = expit(intercept[..., None] + sd[..., None] * z)
    each = [(proba**k * (1 - proba) ** (n - k)) @ stats.norm.pdf(z) * 0.1 for k, n in counts.to_numpy()]
    joint = np.prod(each, axis=0) * stats.norm(0, 2).pdf(intercept) * stats.halfnorm(scale=2.5).pdf(sd)
    expected = [np.average(intercept, weights=joint), np.average(sd, weights=joint)]
    np.testing.assert_allclose(fit.estimates, expected, atol=0.04)
    assert fit.log_evidence == pytest.approx(np.log(joint.sum() * 0.05**2), abs=0.2)
    (k, n), rows = counts.iloc[0], np.flatnonzero(labelled.g == 0)
    k -= labelled.y[rows[0]]
    rest = (proba**k * (1 - proba) ** (n - 1 - k)) @ stats.norm.pdf(z) * 0.1
    assert fit.left_out.scores[rows[0]] == pytest.approx(-np.log(np.average(rest / each[0], weights=joint)), abs=0.03)
    assert fit.check()["sampler"].verdict == "pass"
    fit.save(tmp_path / "fit.nc")
    new = {"g": [0, 99]}
    pd.testing.assert_frame_equal(po.load(tmp_path / "fit.nc").predict(new).proba, fit.predict(new).proba)


@pytest.mark.slow
@pytest.mark.parametrize("term", ["(1 | Subject)", "(1 + Days | Subject)"])
def test_agreement_with_a_long_nuts_run(sleep, term):
    model = po.Multilevel(f"Reaction ~ Days + {term}")
    fast, nuts = (po.fit(model, sleep, method=method, draws=16_000, seed=1) for method in ("auto", "nuts"))
    for name in {"w", "sigma", "sd", "cor", "u_0"} & fast.draws.values.keys():
        ours, theirs = (np.quantile(each.draws.values[name], [0.1, 0.5, 0.9], axis=0) for each in (fast, nuts))
        assert (abs(ours - theirs) / nuts.draws.values[name].std(axis=0)).max() < 0.15, name
    assert nuts.log_evidence == pytest.approx(fast.log_evidence, abs=0.05)
    assert nuts.left_out.scores.sum() == pytest.approx(fast.left_out.scores.sum(), abs=0.5)


@pytest.mark.slow
def test_a_prior_that_is_not_gaussian_goes_to_nuts(sleep):
    def fitted(prior):
        return po.fit(po.Multilevel("Reaction ~ Days + (1 | Subject)", priors={"Days": prior}), sleep, seed=1)

    nuts, exact = fitted(po.Prior("StudentT", nu=1e4, mu=8, sigma=1)), fitted(po.Prior("Normal", mu=8, sigma=1))
    assert nuts.method == "nuts"
    assert "'Days'" in nuts.notes[0]
    assert (abs(nuts.estimates - exact.estimates) < 0.15 * exact.summary()["sd"]).all()
    np.testing.assert_allclose(nuts.predict(sleep).mean, exact.predict(sleep).mean, atol=0.5)
    np.testing.assert_allclose(nuts.left_out.scores, exact.left_out.scores, atol=0.08)


@pytest.mark.slow
def test_a_prior_with_priors_of_its_own_predicts_new_groups(sleep):
    prior = po.Prior("HalfNormal", sigma=po.Prior("Exponential", lam=0.02))
    fit = po.fit(po.Multilevel("Reaction ~ Days + (1 | Subject)", priors={"1|Subject": prior}), sleep, seed=1)
    predictive = fit.predict({"Days": [0], "Subject": ["new"]})
    assert fit.method == "nuts"
    assert predictive.sd == pytest.approx(predictive.sample(8000).std(), rel=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["(1 | g)", "(1 + x | g) + (1 | h)"])
def test_simulation_based_calibration(grouped, terms):
    from posterity.inference.multilevel.solver import from_summary
    from posterity.inference.multilevel.summary import summarise

    fit, runs, rng = (
        po.fit(po.Multilevel(f"y ~ x + {terms}"), grouped(), draws=400, seed=1),
        300,
        np.random.default_rng(2),
    )
    marginal, table = fit.posterior.marginal, fit.rows.table
    truths, ranks = fit.posterior.draw_prior(runs, rng), []

    def tracked(draws):
        names = [name for name in ("w", "sigma", "sd", "cor", "u_0", "u_1") if name in draws.values]
        return np.hstack([draws.values[name].reshape(len(draws), -1)[:, :3] for name in names])

    for run, (truth, y) in enumerate(zip(tracked(truths), fit.posterior.replicate(table, truths, rng), strict=True)):
        summary = summarise(marginal.setup, marginal.main, replace(table, frame=table.frame.assign(y=y)))
        posterior = from_summary(marginal.on(summary), replace(fit.request, seed=run))
        if not isinstance(posterior, str):  # Choosing runs by their data leaves the ranks uniform.
            ranks.append((tracked(posterior.draw(400, rng)) < truth).mean(axis=0))
    assert len(ranks) > 0.95 * runs
    assert min(stats.kstest(each, "uniform").pvalue for each in np.transpose(ranks)) > 1e-3
