"""The PyMC definitions, sampled, against the exact answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import posterity as po

pytestmark = pytest.mark.slow
SPECIES = "species ~ bill_length_mm + body_mass_g + sex"


@pytest.mark.parametrize(
    "model",
    [
        *(po.GaussianClassifier(SPECIES, covariance) for covariance in ("shared", "full", "diagonal")),
        po.Gaussian("bill_length_mm + log(body_mass_g)"),
        po.Categorical("species + sex"),
    ],
    ids=repr,
)
def test_nuts_on_the_definition_agrees_with_the_exact_posterior(model, penguins, tmp_path):
    exact, sampled = (po.fit(model, penguins, method=method, seed=1) for method in ("exact", "nuts"))
    a, b = exact.summary(), sampled.summary()
    assert list(a.index) == list(b.index)
    assert (abs(a["mean"] - b["mean"]) < 4.5 * b["mcse_mean"]).all()
    np.testing.assert_allclose(b["sd"], a["sd"], rtol=0.1)
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.2)
    assert sampled.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.6)
    assert set(sampled.draws.values) == set(exact.draws.values)
    sampled.save(tmp_path / "fit.nc")
    found = po.load(tmp_path / "fit.nc").predict(penguins).log_density
    np.testing.assert_allclose(found, exact.predict(penguins).log_density, atol=0.2)


def test_priors_without_a_conjugate_form_are_sampled_and_say_so():
    x = np.array([1.2, 3.4, 0.1, 2.2, 2.9])
    priors = {"mean": po.Prior("Normal", mu=0, sigma=1), "sd[x]": po.Prior("HalfNormal", sigma=2)}
    fit = po.fit(po.Gaussian("x", priors=priors), {"x": x}, seed=1)
    mean, sd = np.meshgrid(np.linspace(-5, 6, 400), np.linspace(0.05, 10, 400))
    weights = (
        stats.norm.pdf(mean) * stats.halfnorm.pdf(sd, scale=2) * stats.norm.pdf(x[:, None, None], mean, sd).prod(0)
    )
    assert fit.estimates.tolist() == pytest.approx([np.average(each, weights=weights) for each in (mean, sd)], abs=0.06)
    assert "not conjugate" in fit.notes[0]
    assert fit.predict({"x": [0.0]}).mean[0] == pytest.approx(fit.estimates["mean[x]"], abs=0.06)
    assert po.fit(fit.model, {"x": x}, method="map").estimates["mean[x]"] == pytest.approx(1.4, abs=0.2)
    with pytest.raises(po.PosterityError, match="no exact route"):
        po.fit(fit.model, {"x": x}, method="exact")


def test_a_classifier_takes_any_prior(penguins):
    priors = {
        "sd[body_mass_g]": po.Prior("LogNormal", mu=7, sigma=0.001),
        "share": po.Prior("Gamma", alpha=1e4, beta=1),
    }
    fit = po.fit(
        po.GaussianClassifier("species ~ bill_length_mm + body_mass_g", "diagonal", priors=priors), penguins, seed=1
    )
    assert fit.estimates["sd[Gentoo, body_mass_g]"] == pytest.approx(np.exp(7), rel=0.01)
    assert fit.estimates["share[Chinstrap]"] == pytest.approx(1 / 3, abs=0.005)
    assert np.mean(fit.predict(penguins).label == pd.read_csv(penguins).species) > 0.9


def test_a_subclass_is_sampled_and_still_predicts_from_its_features(penguins):
    class Mine(po.GaussianClassifier):
        pass

    formula = "species ~ bill_length_mm"
    fit, exact = po.fit(Mine(formula), penguins, seed=1), po.fit(po.GaussianClassifier(formula), penguins)
    assert fit.method == "nuts"
    np.testing.assert_allclose(fit.predict(penguins).proba, exact.predict(penguins).proba, atol=0.02)
    approximate = po.fit(exact.model, penguins, method="laplace", seed=1)
    assert approximate.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.5)
