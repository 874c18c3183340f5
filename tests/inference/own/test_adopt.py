"""Draws that PyMC or Bambi made."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import posterity as po
from posterity.tables.errors import NotAvailable

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

RNG = np.random.default_rng(1)
X = RNG.normal(size=50)
Y = 0.8 * X + RNG.normal(size=50)
FRAME = pd.DataFrame({"x": X, "y": Y})
PRECISION = X @ X + 1
SLOPE = X @ Y / PRECISION


def line(noise=1.0):
    with pm.Model() as model:
        mu = pm.Deterministic("mu", pm.Normal("slope") * pm.Data("x", X))
        pm.Normal("y", mu, noise, observed=Y)
    return model


@cache
def sampled(*groups):
    """What pm.sample gives, from the exact posterior."""
    rng = np.random.default_rng(2)
    slope = rng.normal(SLOPE, PRECISION**-0.5, (4, 500))
    mu = slope[..., None] * X
    extra = {"log_likelihood": stats.norm.logpdf(Y, mu), "posterior_predictive": rng.normal(mu)}
    given = {"posterior": {"slope": slope, "mu": mu}, "observed_data": {"y": Y}, "constant_data": {"x": X}}
    return az.from_dict(given | {group: {"y": extra[group]} for group in groups})


FULL = ("log_likelihood", "posterior_predictive")


def test_a_bare_tree_summarises_and_says_what_it_lacks():
    fit = po.fit(sampled())
    assert fit.estimates.to_dict() == {"slope": pytest.approx(SLOPE, abs=0.01)}
    assert fit.summary()["ess_bulk"]["slope"] == pytest.approx(az.ess(sampled())["slope"].item())
    with pytest.raises(NotAvailable, match="compute_log_likelihood"):
        fit.loo()
    with pytest.raises(NotAvailable, match="Pass the model"):
        fit.predict({"x": [1]})


def test_stored_groups_give_loo_checks_a_report_and_a_ranking(tmp_path):
    sampled(*FULL).to_netcdf(tmp_path / "tree.nc")
    fit = po.adopt(tmp_path / "tree.nc")
    assert fit.loo().elpd == pytest.approx(az.loo(sampled(*FULL)).elpd, abs=0.01)
    verdicts = {finding.name: finding.verdict for finding in fit.check()}
    assert {verdicts[name] for name in ("LOO-PIT", "posterior predictive", "heavy tails")} == {"pass"}
    same = po.Regression("y ~ 0 + x", alpha=1.0, beta=1.0, standardize=False)
    ranking = po.compare({"tree": sampled(*FULL), "catalog": same}, FRAME)
    assert ranking.table["elpd_diff"].min() > -0.15
    po.report(ranking, tmp_path / "both.html")
    po.report(fit, tmp_path / "tree.html")
    xr.testing.assert_equal(fit.idata["posterior"].to_dataset(), sampled(*FULL)["posterior"].to_dataset())


def test_with_its_model_it_predicts_and_has_an_evidence():
    tree = sampled()
    fit = po.adopt(tree, line(), seed=1)
    assert fit.predict({"x": [2.0]}).sd[0] == pytest.approx((1 + 4 / PRECISION) ** 0.5, rel=0.01)
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf(Y, cov=np.outer(X, X) + np.eye(50)), abs=0.02
    )
    assert az.loo(fit.idata).elpd == pytest.approx(az.loo(sampled(*FULL)).elpd)
    assert set(tree.children) == {"posterior", "observed_data", "constant_data"}


def test_another_model_or_other_data_are_refused():
    with pytest.raises(po.PosterityError, match="log likelihood is not the tree's"):
        po.adopt(sampled(*FULL), line(noise=2.0))
    moved = line()
    pm.set_data({"x": X + 1}, model=moved)
    with pytest.raises(po.PosterityError, match="'x' is not what the tree was sampled on"):
        po.adopt(sampled(), moved)
    for bad, words in ((FRAME, "DataTree"), (xr.DataTree(), "no posterior group"), ("absent.nc", "Cannot read")):
        with pytest.raises(po.PosterityError, match=words):
            po.adopt(bad)


def test_chains_that_disagree_are_flagged():
    fit = po.adopt(az.from_dict({"posterior": {"a": RNG.normal(size=(4, 500)) + np.arange(4)[:, None]}}))
    assert "R-hat" in fit.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + (1 | g)", "gaussian"), ("label ~ x", "bernoulli"), ("p(wins, games) ~ x", "binomial")],
)
def test_a_bambi_fit_agrees_with_bambi(formula, family):
    import bambi

    frame = FRAME.assign(g=list("abcde") * 10, label=np.where(Y > 0, "up", "down"), wins=(Y > 0) * 2 + (X > 0), games=4)
    model = bambi.Model(formula, frame, family=family)
    tree = model.fit(draws=500, chains=2, cores=1, progressbar=False, random_seed=1)
    fit = po.adopt(tree, model)
    assert "log_likelihood" not in tree
    assert fit.loo().elpd == pytest.approx(az.loo(model.compute_log_likelihood(tree, inplace=False)).elpd, abs=0.05)
    if family == "binomial":
        assert fit.posterior.target.is_count
        return
    theirs = model.predict(tree, data=frame[:3], inplace=False)["posterior"]
    if family == "gaussian":
        np.testing.assert_allclose(fit.predict(frame[:3]).mean, theirs["mu"].mean(("chain", "draw")))
    else:
        success = frame["label"][tree["observed_data"]["label"].values == 1].iloc[0]
        np.testing.assert_allclose(fit.predict(frame[:3]).proba[success], theirs["p"].mean(("chain", "draw")))
