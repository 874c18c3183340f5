"""The numbers behind the figures, against least squares and known densities."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import posterity as po
from posterity.inference.accuracy import held_out_error
from posterity.inference.effects import effects
from posterity.inference.marginals import fitted_density, posterior_densities


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.uniform(1, 30, 301), "z": rng.normal(size=301), "g": rng.choice(list("abc"), 301)})
    return frame.assign(y=np.exp(0.05 * frame.x + 0.5 * frame.z + 0.2 * rng.normal(size=301)))


def test_curves_and_partial_residuals_match_least_squares(frame):
    basis = np.column_stack([np.ones(301), frame.x, frame.z])
    w = np.linalg.lstsq(basis, np.log(frame.y))[0]
    effect = effects(po.fit(po.Regression("log(y) ~ x + z"), frame, method="ml"))[0]
    z = frame.z.median()
    assert list(effect.held.values()) == [z]
    np.testing.assert_allclose(effect.curves[0].centre, np.exp(w[0] + w[1] * effect.x + w[2] * z))
    np.testing.assert_allclose(effect.points.y, frame.y * np.exp(w[2] * (z - frame.z)))
    assert effect.curves[0].interval is None


def test_bands_match_the_classical_ones(frame):
    import statsmodels.formula.api as smf

    frame = frame.assign(t=np.log(frame.y))
    (effect,) = effects(po.fit(po.Regression("t ~ x"), frame))
    classical = smf.ols("t ~ x", frame).fit().get_prediction(pd.DataFrame({"x": effect.x})).summary_frame(0.1)
    np.testing.assert_allclose(effect.curves[0].interval.T, classical[["mean_ci_lower", "mean_ci_upper"]], atol=2e-3)
    np.testing.assert_allclose(effect.curves[0].new_row.T, classical[["obs_ci_lower", "obs_ci_upper"]], atol=5e-3)
    assert effect.x[-1] > frame.x.max()


def test_only_an_interacting_category_splits_a_curve(frame):
    x, g, z = effects(po.fit(po.Regression("y ~ x * g + z"), frame))
    assert [curve.label for curve in x.curves] == ["a", "b", "c"]
    assert (z.by, g.levels) == (None, ("a", "b", "c"))
    assert x.curves[1].seen == tuple(frame.x[frame.g == "b"].agg(["min", "max"]))


def test_a_transform_is_not_followed_out_of_its_domain(frame):
    (effect,) = effects(po.fit(po.Regression("y ~ log(31 - x)"), frame))
    assert effect.x.max() < 31 and np.isfinite(effect.curves[0].centre).all()


def test_class_probabilities_and_their_bands_follow_the_draws(frame):
    from scipy.special import expit

    frame = frame.assign(high=np.where(frame.y > 2, "yes", "no"))
    fit = po.fit(po.Logistic("high ~ x"), frame, draws=400, seed=1)
    (effect,) = effects(fit)
    (curve,) = effect.curves
    chances = expit(fit.draws.values["w"] @ [np.ones(len(effect.x)), effect.x])
    assert curve.label == "yes"
    np.testing.assert_allclose(curve.centre, chances.mean(axis=0), atol=5e-3)
    np.testing.assert_allclose(curve.interval, np.quantile(chances, [0.05, 0.95], axis=0), atol=1e-3)
    assert effect.points.y.mean() == pytest.approx((frame.high == "yes").mean(), abs=0.01)


def test_a_fitted_density_is_the_predictive_one(frame):
    fit = po.fit(po.Gaussian("x + z"), frame, seed=1)
    (_, z), pair = fitted_density(fit, 2)
    np.testing.assert_allclose(z.fitted.height, stats.norm(frame.z.mean(), frame.z.std()).pdf(z.fitted.x), atol=0.015)
    assert z.heights @ np.diff(z.edges) == pytest.approx(1)
    # A Gaussian's contour that holds a share p is at 1 - p of its peak.
    np.testing.assert_allclose(pair.levels / pair.height.max(), [0.1, 0.5], rtol=0.1)


def test_the_largest_effects_are_kept():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 15))).add_prefix("x")
    fit = po.fit(po.Regression("y ~ ."), frame.assign(y=frame.x9 - 2 * frame.x13 + 0.3 * rng.normal(size=200)))
    assert [effect.predictor.label for effect in effects(fit, most=2)] == ["x9", "x13"]


def test_a_fit_without_its_rows_still_has_curves(frame):
    fit = po.fit(po.Regression("y ~ x"), frame)
    (bare,), (whole,) = effects(replace(fit, held_rows=None)), effects(fit)
    assert bare.points is None
    np.testing.assert_array_equal(bare.curves[0].centre, whole.curves[0].centre)


def test_the_held_out_error_is_the_press_statistic(frame):
    basis = np.column_stack([np.ones(301), frame.x])
    hat = basis @ np.linalg.pinv(basis)
    press = np.sqrt(np.mean(((frame.y - hat @ frame.y) / (1 - np.diag(hat))) ** 2))
    assert held_out_error(po.fit(po.Regression("y ~ x"), frame))[0] == pytest.approx(press, rel=1e-3)


def test_posterior_densities_are_those_of_their_estimates(frame):
    fit = po.fit(po.Regression("y ~ x + sigma"), frame.rename(columns={"z": "sigma"}), seed=1)
    densities, summary = posterior_densities(fit, fit.estimates.index), fit.summary()
    assert list(densities) == list(summary.index)
    for name, density in densities.items():
        normal = stats.norm(*summary.loc[name, ["mean", "sd"]]).pdf(density.x)
        np.testing.assert_allclose(density.height, normal, atol=0.1 * normal.max())


def test_of_many_classes_those_that_a_curve_passes_through_are_drawn():
    rng = np.random.default_rng(0)
    k = np.repeat(np.arange(9), [60, 60, 60, 20, 20, 20, 60, 60, 60])
    rows = {"x": k % 3 + rng.normal(0, 0.2, len(k)), "z": k // 3 + rng.normal(0, 0.2, len(k)), "k": k}
    along_x = effects(po.fit(po.GaussianClassifier("k ~ x + z"), rows, draws=400, seed=1))[0]
    assert {"3", "4", "5"} <= {curve.label for curve in along_x.curves}
    assert sum(curve.centre for curve in along_x.curves) == pytest.approx(1, abs=0.01)
