"""A new model is one class and one registry line, and prior_predictive needs no fit."""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import posterity as po
from posterity.models import catalog
from posterity.models.linear import LinearModel

PENGUINS = Path(__file__).parents[3] / "examples" / "penguins.csv"
FORMULA = "log(body_mass_g) ~ flipper_length_mm + sex"


@dataclass(frozen=True, repr=False)
class LaplaceRegression(LinearModel):
    def define(self, setup, table):
        data = setup.data(table)
        with pm.Model() as model:
            phi = pm.Data("phi", data["phi"], dims=("obs", "basis"))
            t = pm.Data("t", data["t"], dims="obs")
            theta = setup.weights.declare()
            pm.Laplace("y", mu=setup.weights.level + phi @ theta, b=setup.declare_sigma(), observed=t, dims="obs")
        return model


class Unchanged(po.Regression):
    pass


@cache
def rows():
    return po.read(PENGUINS).dropna().iloc[::4].reset_index(drop=True)


@cache
def fitted():
    return po.fit(LaplaceRegression(FORMULA), rows(), seed=1)


def test_a_new_model_predicts_raw_rows_on_the_scale_of_y():
    fit = fitted()
    assert (fit.method, list(fit.estimates.index)) == (
        "nuts",
        ["Intercept", "flipper_length_mm", "sex[T.male]", "sigma"],
    )
    values = fit.draws.thinned(2000).values
    centre = values["w"] @ [1, 200, 1]
    predictive = fit.predict({"flipper_length_mm": [200, None], "sex": ["male", "male"]})
    density = stats.laplace.pdf(np.log(4000), centre, values["sigma"]).mean() / 4000
    np.testing.assert_allclose(predictive.logpdf(4000), [np.log(density), np.nan])
    assert stats.laplace.cdf(np.log(predictive.quantile(0.9)[0]), centre, values["sigma"]).mean() == pytest.approx(0.9)
    with pytest.raises(po.PosterityError, match="'robot'"):
        fit.predict({"flipper_length_mm": [200], "sex": ["robot"]})


def test_a_new_model_compares_checks_and_reports(tmp_path):
    ranking = po.compare({"laplace": fitted(), "normal": po.Regression(FORMULA)}, rows(), folds=2, seed=1)
    assert np.ptp(ranking.table[["elpd_loo", "elpd_kfold", "log_evidence"]], axis=0).max() < 12
    assert {each.verdict for each in fitted().check() if each.name in ("sampler", "prior predictive")} == {"pass"}
    po.report(fitted(), tmp_path / "new.html")
    assert "pm.Laplace" in (tmp_path / "new.html").read_text()


@pytest.mark.parametrize("with_rows", [True, False])
def test_a_registered_model_saves_and_loads(with_rows, tmp_path, monkeypatch):
    class Registered(catalog.Entry):
        def load(self):
            return LaplaceRegression

    monkeypatch.setitem(catalog.CATALOG, "laplace", Registered("laplace.LaplaceRegression", FORMULA))
    fitted().save(tmp_path / "fit.nc", rows=with_rows)
    for copy in (po.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fitted()))):
        pd.testing.assert_frame_equal(copy.summary(), fitted().summary())
        pd.testing.assert_frame_equal(copy.predict(rows()[:9]).to_frame(), fitted().predict(rows()[:9]).to_frame())
        assert copy.log_evidence == fitted().log_evidence
        assert copy.loo(rows()).elpd == pytest.approx(fitted().loo().elpd)


def test_a_subclass_that_changes_nothing_agrees_with_the_exact_route():
    sampled, exact = po.fit(Unchanged(FORMULA), rows(), seed=1), po.fit(po.Regression(FORMULA), rows())
    assert (abs(sampled.estimates - exact.estimates) < 0.1 * exact.summary()["sd"]).all()
    assert sampled.log_evidence == pytest.approx(exact.log_evidence, abs=0.03)
    np.testing.assert_allclose(sampled.loo().elpd_i, exact.loo().elpd_i, atol=0.05)
    np.testing.assert_allclose(sampled.predict(rows()[:3]).interval(), exact.predict(rows()[:3]).interval(), rtol=0.005)


def test_an_overridden_build_is_what_is_sampled():
    class Pinned(po.Regression):
        def build(self, data):
            with super().build(data) as model:
                pm.Potential("pin", -0.5 * ((model["w"][1] - 0.02) / 1e-4) ** 2)
            return model

    fit = po.fit(Pinned(FORMULA), rows(), seed=1)
    assert fit.estimates["flipper_length_mm"] == pytest.approx(0.02, abs=3e-4)
    assert np.isfinite(fit.predict(rows()[:2]).median).all()


@pytest.mark.slow
def test_a_definition_with_inputs_of_its_own_predicts_by_being_defined_again():
    class Grouped(po.Multilevel):
        pass

    formula = "body_mass_g ~ flipper_length_mm + (1 | species)"
    ours, theirs = po.fit(Grouped(formula), rows(), seed=1), po.fit(po.Multilevel(formula), rows())
    new = rows().drop(columns="body_mass_g")[::20]
    np.testing.assert_allclose(ours.predict(new).mean, theirs.predict(new).mean, atol=15)


@pytest.mark.parametrize("model", [po.Regression(FORMULA), Unchanged(FORMULA)])
def test_the_prior_predictive_is_on_the_scale_of_y(model):
    tree = po.prior_predictive(model, rows(), draws=2000, seed=1)
    assert set(tree.children) == {"prior", "prior_predictive", "observed_data"}
    np.testing.assert_allclose(tree["observed_data"]["y"], rows()["body_mass_g"])
    weights, sigma = (tree["prior"][name].values.reshape(2000, -1) for name in ("w", "sigma"))
    basis = np.column_stack([np.ones(len(rows())), rows()["flipper_length_mm"], rows()["sex"] == "male"])
    noise = (np.log(tree["prior_predictive"]["y"].values.reshape(2000, -1)) - weights @ basis.T) / sigma
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert sigma.mean() == pytest.approx(np.log(rows()["body_mass_g"]).std(ddof=0) * (2 / np.pi) ** 0.5, rel=0.05)


def test_arviz_plots_the_prior_predictive_of_an_own_model():
    import arviz as az
    import matplotlib.pyplot as plt

    with pm.Model() as model:
        pm.Normal("height", pm.Normal("level", 170, 12), 5, observed=np.linspace(150, 190, 20))
    tree = po.prior_predictive(model, draws=1000, seed=1)
    assert tree["prior_predictive"]["height"].std().item() == pytest.approx(13, rel=0.07)
    assert tree.equals(po.prior_predictive(model, draws=1000, seed=1))
    az.plot_ppc_dist(tree, group="prior_predictive", backend="matplotlib")
    plt.close("all")


def test_the_catalogs_prior_predictive_needs_no_pymc():
    code = (
        "import sys, posterity as po; from posterity.models.catalog import CATALOG\n"
        "for name in CATALOG.keys() - {'discriminant'}:\n"
        "    tree = po.prior_predictive(CATALOG[name].make_example(), sys.argv[1], draws=40)\n"
        "    assert tree['prior_predictive']['y'].shape[2:] == tree['observed_data']['y'].shape\n"
        "    assert 'pymc' not in sys.modules, name"
    )
    subprocess.run([sys.executable, "-c", code, PENGUINS], check=True)
