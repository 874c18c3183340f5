"""Each statistic behind the checks, against another derivation; and the checks' error rates, by simulation."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import posterity as po
from posterity.inference.checks.overlays import overlay
from posterity.inference.checks.probes import Remainder, orthonormal
from posterity.inference.checks.sensitivity import sensitivity
from posterity.inference.checks.shape import l_skewness, student_fit

STUDY = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "calibration.py"))


def test_power_scaling_agrees_with_arviz():
    from arviz_stats.base import array_stats

    draws = np.random.default_rng(0).normal(size=(4, 4000))
    for centre in (0.0, 0.5, 3.0):
        log_prior = -0.25 * (draws - centre) ** 2
        weights = [np.exp((power - 1) * log_prior) for power in (0.99, 1.01)]
        expected = array_stats.power_scale_sense(draws, *weights, 0.99, 1.01, chain_axis=0, draw_axis=1)
        assert sensitivity(draws.reshape(1, -1), log_prior.ravel())[0] == pytest.approx(expected, rel=0.05)


def test_the_added_variable_test_is_the_f_test_when_that_is_the_more_cautious():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y, terms, added = x + rng.normal(size=80), sm.add_constant(x), np.column_stack([x**2, x**3, 2 * x])
    expected = sm.OLS(y, np.column_stack([terms, added[:, :2]])).fit().compare_f_test(sm.OLS(y, terms).fit())[1]
    assert Remainder(y, orthonormal(terms), np.ones(80)).gain(added).p == pytest.approx(expected)


def test_l_skewness_and_its_error():
    samples = np.random.default_rng(0).exponential(size=(300, 400))
    ratios, errors = np.array([l_skewness(each) for each in samples]).T
    assert ratios.mean() == pytest.approx(1 / 3, abs=0.01)
    assert ratios[0] == pytest.approx(stats.lmoment(samples[0], 3), abs=0.005)
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.15)


def test_the_student_fit_reaches_scipys_likelihood():
    values = 7 + 3 * np.random.default_rng(0).standard_t(4, 2000)
    best = stats.t.logpdf(values, *stats.t.fit(values)).sum() - stats.norm.logpdf(values, *stats.norm.fit(values)).sum()
    nu, ratio = student_fit(values)
    assert nu == 4 and ratio == pytest.approx(2 * best, abs=2)


def test_overlays_are_densities():
    panel = overlay("y", None, np.random.default_rng(0).normal(5, 2, (3, 20_000)))
    assert panel["observed"] == pytest.approx(stats.norm.pdf(panel["grid"], 5, 2), abs=0.01)


def test_a_rows_influence_is_how_far_dropping_it_moves_the_fit():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=199), 3.0)
    y = x + np.append(rng.normal(size=199), 3.0)
    model = po.Regression("y ~ x", beta=1)
    fit, without = po.fit(model, {"x": x, "y": y}, seed=0), po.fit(model, {"x": x[:-1], "y": y[:-1]})
    full, rest = (each.predict({"x": [3.0]}, noise=False) for each in (fit, without))
    measure = fit.check()["influential rows"].data["measure"][-1]
    assert measure == pytest.approx(((full.mean - rest.mean) / full.sd).item(), rel=0.15)


@pytest.mark.slow
def test_sound_models_raise_few_alarms():
    alarms = [[bool(names) for names in STUDY["simulate"](each, 100)] for each in STUDY["SOUND"]]
    assert np.concatenate(alarms).mean() < 0.07
    for scenario, raised in zip(STUDY["SOUND"], alarms, strict=True):
        assert stats.binom.sf(sum(raised) - 1, len(raised), 0.1) > 0.05, scenario.name


@pytest.mark.slow
@pytest.mark.parametrize("scenario", STUDY["FAULTY"], ids=lambda each: each.name)
def test_a_clear_fault_is_named_first(scenario):
    reports = STUDY["simulate"](scenario, 100)
    assert np.mean([names[:1] == [scenario.fault] for names in reports]) >= 0.9
    assert np.mean([len(names) for names in reports]) < 2.5


@pytest.mark.filterwarnings("ignore:DataTree.ds")
def test_a_fits_sensitivity_is_the_one_that_arviz_finds_in_its_tree():
    import arviz as az

    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=40)), "y": x + rng.normal(size=40)}
    fit = po.fit(po.Regression("y ~ x", priors={"x": po.Prior("Normal", mu=0, sigma=0.4)}), data, seed=0)
    found, tree = fit.check()["prior sensitivity"].data, fit.idata_with("log_prior")
    for group in ("prior", "likelihood"):
        theirs = az.psense(tree, var_names=["w"], group=group)["w"].sel(coef="x")
        assert found[group][found["names"].index("x")] == pytest.approx(float(theirs), rel=0.2)
