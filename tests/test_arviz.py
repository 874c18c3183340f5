"""ArviZ's diagnostics and plots, on the tree of every catalog model. docs/arviz.md lists the same ones."""

import re
from functools import cache
from pathlib import Path

import arviz as az
import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt

import posterity as po
from posterity.models.catalog import CATALOG

pytestmark = pytest.mark.filterwarnings("ignore")

SEX, MASS = "sex ~ body_mass_g + bill_depth_mm", "body_mass_g ~ flipper_length_mm"
MODELS = {
    "regression": (po.Regression(f"{MASS} + sex"), ["w", "sigma"]),
    "polynomial": (po.Polynomial(MASS, 2), ["w", "sigma"]),
    "robust": (po.RobustRegression(MASS), ["w", "sigma"]),
    "multilevel": (po.Multilevel(f"{MASS} + (1 | species)"), ["w", "sigma", "sd"]),
    "logistic": (po.Logistic(SEX), ["w"]),
    "lda": (po.GaussianClassifier(SEX), ["mean", "sd"]),
    "qda": (po.GaussianClassifier("species ~ bill_length_mm", "full"), ["mean", "sd"]),
    "naive-bayes": (po.GaussianClassifier(SEX, "diagonal"), ["mean"]),
    "column": (po.Gaussian("body_mass_g"), ["mean", "sd"]),
    "gaussian": (po.Gaussian("body_mass_g + bill_depth_mm"), ["mean", "sd"]),
    "mixture": (po.Mixture("flipper_length_mm + bill_depth_mm", 2), ["mean"]),
    "categorical": (po.Categorical("sex + species"), ["p"]),
}
EVERY = set(MODELS)
REGRESSIONS = {"regression", "polynomial", "robust", "multilevel"}
TWO_CLASSES = {"logistic", "lda", "naive-bayes"}
CLASSES = {*TWO_CLASSES, "qda"}
NUMBERS = {*REGRESSIONS, "column"}
ONE_VALUE = NUMBERS | CLASSES

OF_PARAMETERS = """plot_autocorr plot_convergence_dist plot_dgof plot_dgof_dist plot_dist plot_ess plot_ess_evolution
    plot_forest plot_mcse plot_pair plot_parallel plot_prior_posterior plot_psense_dist plot_psense_quantities plot_rank
    plot_rank_dist plot_ridge plot_trace plot_trace_dist""".split()  # noqa: SIM905
# Each plot with the models that it suits, and how to call it on a tree and the names of the parameters.
PLOTS = {name: (EVERY, lambda plot, tree, names: plot(tree, var_names=names)) for name in OF_PARAMETERS}
for models, plots in [
    (EVERY, "plot_ppc_dist plot_ppc_tstat"),
    (ONE_VALUE, "plot_ppc_pit plot_ppc_dist_pit plot_ppc_interval plot_loo_pit plot_loo_interval"),
    (REGRESSIONS | CLASSES, "plot_lm"),
    (CLASSES, "plot_ppc_rootogram"),
]:
    PLOTS |= dict.fromkeys(plots.split(), (models, lambda plot, tree, names: plot(tree)))


def by_class(plot, tree, names):
    return plot(tree, data_type="binary" if tree["observed_data"]["y"].max() == 1 else "categorical")


def first(tree, names):
    values = tree["posterior"][names[0]]
    return values.isel(dict.fromkeys(values.dims[2:], 0), drop=True)


PLOTS |= {
    "plot_ppc_pava": (CLASSES, by_class),
    "plot_loo_pava": (CLASSES, by_class),
    "plot_ppc_pava_residuals": (
        TWO_CLASSES,
        lambda plot, tree, _: plot(tree, tree["constant_data"]["body_mass_g"]),
    ),
    "plot_pair_focus": (EVERY, lambda plot, tree, names: plot(tree, first(tree, names), var_names=names)),
    "plot_bf": (REGRESSIONS | {"logistic"}, lambda plot, tree, names: plot(tree, "w")),
    "plot_khat": (EVERY, lambda plot, tree, names: plot(az.loo(tree))),
    "plot_compare": (EVERY, lambda plot, tree, names: plot(az.compare({"one": tree, "same": tree}))),
}
# The first needs NUTS, and has its own test. The others are for survival times and for simulation-based calibration.
OTHER_PLOTS = {"plot_energy", "plot_ppc_censored", "plot_ecdf_pit"}
QUICK = {("regression", "plot_lm"), ("lda", "plot_ppc_pava"), ("gaussian", "plot_forest"), ("gaussian", "plot_dist")}


@pytest.fixture(scope="module")
def rows(penguins):
    return po.read(penguins).dropna().iloc[::5]


@pytest.fixture(scope="module")
def fit_of(rows):
    return cache(lambda name: po.fit(MODELS[name][0], rows, draws=800, seed=1))


@pytest.fixture(scope="module")
def tree_of(fit_of):
    return cache(lambda name: fit_of(name).idata_with("prior", "log_prior"))


@pytest.fixture(autouse=True)
def without_a_screen():
    mpl.use("agg")
    yield
    plt.close("all")


def is_drawn(plots):
    return any(ax.has_data() for ax in plots.viz["figure"].item().axes)


def test_no_model_and_no_plot_is_left_out():
    assert set(CATALOG) - EVERY == {"discriminant"}  # It has no posterior.
    plots = {name for name in dir(az) if name.startswith("plot_")}
    assert plots >= set(PLOTS) | OTHER_PLOTS
    page = (Path(__file__).parents[1] / "docs" / "arviz.md").read_text(encoding="utf-8")
    assert set(re.findall(r"plot_\w+", page)) == set(PLOTS) | OTHER_PLOTS


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in ("robust", "mixture"))) for name in MODELS]
)
def test_diagnostics_agree_with_the_fit(fit_of, tree_of, name):
    fit, tree, names = fit_of(name), tree_of(name), MODELS[name][1]
    assert len(az.summary(tree)) >= len(fit.estimates)
    assert max(float(each.max()) for each in az.rhat(tree, var_names=names).values()) < 1.05
    assert min(float(each.min()) for each in az.ess(tree, var_names=names).values()) > 100
    assert az.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=1)
    if name != "mixture":  # ArviZ's table has a dim of its own called "component".
        assert np.isfinite(az.psense_summary(tree, var_names=names)["prior"]).all()
    if name in ONE_VALUE:
        assert float(az.loo_pit(tree)["y"].mean()) == pytest.approx(0.5, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_other_statistics_are_finite(tree_of, name):
    tree, names = tree_of(name), MODELS[name][1]
    found = [each(tree, var_names=names) for each in (az.mcse, az.hdi, az.eti, az.psense, az.mode, az.kde, az.thin)]
    found += [
        az.ci_in_rope(tree, (-1, 1), var_names=names),
        az.weight_predictions([tree, tree])["posterior_predictive"],
    ]
    assert all(np.isfinite(values).all() for each in found for values in each.data_vars.values())
    figures = [az.loo_subsample(tree, 30).elpd, az.loo_i(0, tree).elpd, az.diagnose(tree, show_diagnostics=False)]
    if name in NUMBERS:
        figures += [az.loo_score(tree).mean, az.loo_metrics(tree).mean, az.metrics(tree).mean, az.loo_r2(tree, "y")[0]]
        figures += [az.loo_expectations(tree)[0].mean(), az.loo_influence(tree)[0].to_dataarray().mean()]
    assert np.isfinite(np.array(figures, float)).all()


def test_trees_and_exact_scores_rank_alike(fit_of):
    names = ["regression", "multilevel", "column"]
    by_trees = az.compare({name: fit_of(name).idata for name in names}, round_to="none")
    exact = az.compare({name: fit_of(name).loo() for name in names}, round_to="none")
    assert by_trees["elpd"].to_dict() == pytest.approx(exact["elpd"].to_dict(), abs=1)


@pytest.mark.parametrize(
    ("name", "plot"),
    [
        pytest.param(name, plot, marks=[] if (name, plot) in QUICK else [pytest.mark.slow])
        for name in MODELS
        for plot, (models, _) in PLOTS.items()
        if name in models
    ],
)
def test_plots(tree_of, name, plot):
    tree = tree_of(name)
    if name == "categorical" and "psense" in plot:  # ArviZ cannot power-scale a posterior of one variable.
        tree = tree.copy()
        tree["posterior"]["odds"] = tree["posterior"]["p"] / (1 - tree["posterior"]["p"])
    assert is_drawn(PLOTS[plot][1](getattr(az, plot), tree, MODELS[name][1]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regression", "logistic", "multilevel"])
def test_plots_of_nuts(rows, name):
    fit = po.fit(MODELS[name][0], rows, method="nuts", draws=1000, seed=1)
    assert is_drawn(az.plot_energy(fit.idata))
    assert float(az.bfmi(fit.idata)["energy"].min()) > 0.3
    assert is_drawn(az.plot_khat(az.loo(fit.idata)))


def test_predictors_of_any_name_are_in_the_tree_but_not_in_a_file_without_rows(line, tmp_path):
    line = line.rename(columns={"x": "km/h", "z": "draw"})
    fit = po.fit(po.Regression("y ~ scale(`km/h`) + draw + g"), line, draws=200, seed=1)
    held = {name: each.values.tolist() for name, each in fit.idata["constant_data"].items()}
    assert held == {"km_h": line["km/h"].tolist(), "draw_": line["draw"].tolist()}
    fit.save(tmp_path / "fit.nc", rows=False)
    assert set(az.from_netcdf(tmp_path / "fit.nc").children) == {"posterior", "posterity"}


@pytest.mark.slow
def test_pymc_predicts_from_the_posterior_in_the_tree(fit_of, rows):
    import pymc as pm

    fit = fit_of("regression")
    theirs = pm.sample_posterior_predictive(fit.idata, fit.model.build(rows), random_seed=1, progressbar=False)
    assert theirs["posterior_predictive"]["y"].mean(("chain", "draw")).values == pytest.approx(
        fit.predict(rows).mean, abs=80
    )
