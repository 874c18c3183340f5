"""ArviZ's diagnostics and plots, on the trees of fits."""

import arviz as az
import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore")

SEX = "sex ~ body_mass_g + bill_depth_mm"
MODELS = {
    "regression": (po.Regression("body_mass_g ~ flipper_length_mm + sex"), ["w", "sigma"]),
    "logistic": (po.Logistic(SEX), ["w"]),
    "lda": (po.GaussianClassifier(SEX), ["mean", "sd"]),
    "column": (po.Gaussian("body_mass_g"), ["mean", "sd"]),
    "columns": (po.Gaussian("body_mass_g + bill_depth_mm"), ["mean", "sd"]),
    "multilevel": (po.Multilevel("body_mass_g ~ flipper_length_mm + (1 | species)"), ["w", "sigma", "sd"]),
}
EVERY = ["plot_dist", "plot_forest", "plot_trace_dist", "plot_rank", "plot_pair", "plot_prior_posterior"]
EVERY += ["plot_psense_dist", "plot_ppc_dist", "plot_ppc_tstat"]
ONE_NUMBER = ["plot_ppc_pit", "plot_loo_pit", "plot_ppc_interval"]
PLOTS = {
    "regression": [*EVERY, *ONE_NUMBER, "plot_lm"],
    "logistic": [*EVERY, *ONE_NUMBER, "plot_lm", "plot_ppc_pava"],
    "lda": [*EVERY, *ONE_NUMBER, "plot_lm", "plot_ppc_pava"],
    "column": [*EVERY, *ONE_NUMBER],
    "columns": EVERY,
    "multilevel": [*EVERY, *ONE_NUMBER, "plot_lm"],
}
QUICK = {("regression", "plot_lm"), ("lda", "plot_ppc_pava"), ("columns", "plot_forest"), ("columns", "plot_dist")}


@pytest.fixture(scope="module")
def rows(penguins):
    return po.read(penguins).dropna().iloc[::5]


@pytest.fixture(scope="module")
def fits(rows):
    return {name: po.fit(model, rows, draws=800, seed=1) for name, (model, _) in MODELS.items()}


@pytest.fixture(autouse=True)
def without_a_screen():
    mpl.use("agg")
    yield
    plt.close("all")


def is_drawn(plots):
    return any(ax.has_data() for ax in plots.viz["figure"].item().axes)


@pytest.mark.parametrize("name", MODELS)
def test_diagnostics_agree_with_the_fit(fits, name):
    fit, names = fits[name], MODELS[name][1]
    tree = fit.idata_with("log_prior")
    assert len(az.summary(tree)) >= len(fit.estimates)
    assert max(float(each.max()) for each in az.rhat(tree, var_names=names).values()) < 1.05
    assert min(float(each.min()) for each in az.ess(tree, var_names=names).values()) > 100
    assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=1)
    assert np.isfinite(az.psense_summary(tree, var_names=names)["prior"]).all()
    if name != "columns":
        assert float(az.loo_pit(tree)["y"].mean()) == pytest.approx(0.5, abs=0.12)


def test_trees_and_exact_scores_rank_alike(fits):
    names = ["regression", "multilevel", "column"]
    by_trees = az.compare({name: fits[name].idata for name in names}, round_to="none")
    exact = az.compare({name: fits[name].loo() for name in names}, round_to="none")
    assert by_trees["elpd"].to_dict() == pytest.approx(exact["elpd"].to_dict(), abs=1)


@pytest.mark.parametrize(
    ("name", "plot"),
    [
        pytest.param(name, plot, marks=[] if (name, plot) in QUICK else [pytest.mark.slow])
        for name, plots in PLOTS.items()
        for plot in plots
    ],
)
def test_plots(fits, name, plot):
    options = {"var_names": MODELS[name][1]} if plot == "plot_pair" else {}
    assert is_drawn(getattr(az, plot)(fits[name].idata_with("prior", "log_prior"), **options))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regression", "logistic", "multilevel"])
def test_plots_of_nuts(rows, name):
    fit = po.fit(MODELS[name][0], rows, method="nuts", draws=1000, seed=1)
    assert is_drawn(az.plot_energy(fit.idata))
    assert is_drawn(az.plot_khat(az.loo(fit.idata)))


def test_predictors_of_any_name_are_in_the_tree_but_not_in_a_file_without_rows(line, tmp_path):
    line = line.rename(columns={"x": "km/h", "z": "draw"})
    fit = po.fit(po.Regression("y ~ scale(`km/h`) + draw + g"), line, draws=200, seed=1)
    held = {name: each.values.tolist() for name, each in fit.idata["constant_data"].items()}
    assert held == {"km_h": line["km/h"].tolist(), "draw_": line["draw"].tolist()}
    fit.save(tmp_path / "fit.nc", rows=False)
    assert set(az.from_netcdf(tmp_path / "fit.nc").children) == {"posterior", "posterity"}


@pytest.mark.slow
def test_pymc_predicts_from_the_posterior_in_the_tree(fits, rows):
    import pymc as pm

    fit = fits["regression"]
    theirs = pm.sample_posterior_predictive(fit.idata, fit.model.build(rows), random_seed=1, progressbar=False)
    assert theirs["posterior_predictive"]["y"].mean(("chain", "draw")).values == pytest.approx(
        fit.predict(rows).mean, abs=80
    )
