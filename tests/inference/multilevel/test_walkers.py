"""`Logistic` with group terms, by walkers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import posterity as po
from posterity.inference.multilevel import logistic
from posterity.inference.multilevel.joint import Joint
from posterity.inference.sampling import convergence


def table(rows=600, groups=50, sd=1.0):
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(groups, size=rows), rng.integers(12, size=rows), rng.normal(size=rows)
    odds = 0.4 + x * (1 + 0.5 * rng.normal(size=groups)[g]) + sd * rng.normal(size=groups)[g] + np.cos(h)
    frame = pd.DataFrame({"g": g, "h": h, "x": 2000 + 30 * x, "y": rng.random(rows) < expit(odds)})
    return frame.assign(many=np.arange(rows) % 64)


MODELS = [
    po.Logistic("y ~ x + (1 | g)", alpha=0.5),
    po.Logistic("y ~ x + (1 + x | g) + (1 | h)"),
    po.Logistic("y ~ C(many) + (1 | g)", priors={"sd[Intercept|g]": po.Prior("Uniform", lower=0.1, upper=3)}),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_density_is_pymcs_and_the_force_is_its_gradient(model):
    fit = po.fit(model, table(), seed=1)
    assert fit.method == "hmc"
    assert fit.verify().passed
    joint, rng = Joint(fit.posterior.setup, fit.posterior.space.fixed_sds, fit.rows.table), np.random.default_rng(0)
    points = joint.rough().draw(20, rng)[0]
    steps = 1e-5 * rng.normal(size=points.shape)
    rises = (joint.log_density(points + steps) - joint.log_density(points - steps)) / 2
    np.testing.assert_allclose(np.vecdot(joint.force(points), steps), rises, atol=2e-8)


def test_against_quadrature(tmp_path):
    data = table(groups=30)
    fit = po.fit(po.Logistic("y ~ (1 | g)"), data, seed=1)
    intercept, sd = np.meshgrid(np.linspace(-1.5, 2, 71), np.linspace(0.025, 2.975, 60), indexing="ij")
    z = np.linspace(-6, 6, 121)
    proba, counts = expit(intercept[..., None] + sd[..., None] * z), data.groupby("g").y.agg(["sum", "size"])
    each = [(proba**k * (1 - proba) ** (n - k)) @ stats.norm.pdf(z) * 0.1 for k, n in counts.to_numpy()]
    joint = np.prod(each, axis=0) * stats.norm(0, 5).pdf(intercept) * stats.halfnorm(scale=2.5).pdf(sd)
    means = np.array([np.average(values, weights=joint) for values in (intercept, sd)])
    sds = np.sqrt([np.average(values**2, weights=joint) for values in (intercept, sd)] - means**2)
    summary = fit.summary()
    assert fit.method == "hmc"
    assert (abs(summary["mean"] - means) < 4 * summary["mcse_mean"]).all()
    assert (abs(summary["sd"] - sds) < 4 * summary["mcse_sd"]).all()
    assert fit.log_evidence == pytest.approx(np.log(joint.sum() * 0.05**2), abs=0.1)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    assert (loaded.method, loaded.log_evidence, loaded.loo().elpd) == ("hmc", fit.log_evidence, fit.loo().elpd)
    fit.save(tmp_path / "light.nc", rows=False)
    with pytest.raises(po.PosterityError, match="without its rows"):
        po.load(tmp_path / "light.nc").verify(data)


@pytest.mark.slow
@pytest.mark.parametrize("sd", [0.0, 3.0])
def test_against_nuts(sd):
    walked, nuts = (po.fit(MODELS[1], table(sd=sd), method, seed=1) for method in ("auto", "nuts"))
    assert (walked.method, nuts.method) == ("hmc", "nuts")
    ours, theirs = walked.summary(), nuts.summary()
    for column in ("mean", "sd"):
        error = np.hypot(ours[f"mcse_{column}"], theirs[f"mcse_{column}"])
        assert (abs(ours[column] - theirs[column]) < 4 * error).all()


@pytest.mark.slow
def test_walkers_that_fail_hand_over_to_nuts(monkeypatch):
    def failing(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(convergence, "LEAST_ESS", 10**6)
            return walked(*arguments)

    walked = logistic.GroupedLogistic._walked
    monkeypatch.setattr(logistic.GroupedLogistic, "_walked", failing)
    fit = po.fit(MODELS[0], table(), seed=1)
    assert fit.method == "nuts"
    assert not any("rely" in note for note in fit.notes)
