"""The routes for large, wide, separated and many-class problems."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit, softmax

import posterity as po
from posterity import Prior
from posterity.inference.posterior import Request
from posterity.inference.sampling import routes
from posterity.inference.sampling.doubts import doubts_of
from posterity.inference.sampling.hamiltonian import run_walkers
from posterity.inference.sampling.laplace import Ellipsoid
from posterity.inference.sampling.walls import Walls


def without_walls(centre, root):
    return Walls.of(Ellipsoid(centre, root))


def wide(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame.assign(y=frame.x0 + rng.standard_t(4, rows))


def test_a_poor_start_and_a_wrong_force_leave_the_density_alone():
    shapes = np.array([2.0, 5.0, 300.0])
    walk = run_walkers(
        lambda points: (shapes * points - np.exp(points)).sum(axis=1),
        lambda points: 0.9 * (1.01 * shapes - np.exp(points)),
        without_walls(np.log(shapes) + 0.2, np.diag([0.1, 2.0, 0.3])),
        40_000,
        np.random.default_rng(0),
    )
    levels = np.array([0.005, 0.05, 0.5, 0.95, 0.995])[:, None]
    below = (np.exp(walk.points[:, None]) < stats.gamma(shapes).ppf(levels)).mean(axis=0)
    assert not walk.convergence.faults
    assert (abs(below - levels) < 4 * np.sqrt(levels * (1 - levels) / 10_000)).all()


def test_walkers_on_two_peaks_fail_their_diagnostics():
    walk = run_walkers(
        lambda points: -100 * ((points**2 - 1) ** 2).sum(axis=1),
        lambda points: -400 * points * (points**2 - 1),
        without_walls(np.zeros(2), np.eye(2)),
        2000,
        np.random.default_rng(0),
    )
    assert walk.convergence.faults


@pytest.mark.parametrize(
    "model",
    [
        po.Logistic("b ~ x + C(many)"),
        po.Logistic("c ~ x + g", priors={"g": Prior("Uniform", lower=-4, upper=4)}),
        po.Logistic("c ~ x + z", alpha=Prior("Gamma", alpha=2, beta=1)),
        po.RobustRegression("y ~ x + C(many)", priors={"x": Prior("StudentT", nu=3)}),
        po.RobustRegression("y ~ x", nu=4, beta=Prior("Gamma", alpha=2, beta=1)),
        po.RobustRegression("I(1e7 * x + y) ~ x", alpha=Prior("Gamma", alpha=2, beta=1)),
    ],
    ids=repr,
)
def test_the_force_is_the_gradient(simulated, model):
    fit = po.fit(model, simulated(3000).assign(many=np.arange(3000) % 100), method="map")
    problem = fit.posterior.problem(fit.rows.table)
    mode = problem.peaks()[0]
    points = mode.draw(3, np.random.default_rng(0))[0]
    rises = [np.subtract(*np.split(problem.log_density(at + 1e-2 * mode.probes()), 2)) for at in points]
    np.testing.assert_allclose(problem.force(points) @ mode.root, np.array(rises) / 2e-2, atol=2e-3)


def test_levels_of_one_label_against_quadrature():
    """Without an intercept, and under the book's prior, each level's posterior is its own."""
    ones, size = np.tile([0, 12, 12, *range(2, 11)], 3), 12
    levels = np.repeat(np.arange(len(ones)), size)
    data = {"g": levels, "y": np.tile(np.arange(size), len(ones)) < ones[levels]}
    fit = po.fit(po.Logistic("y ~ 0 + C(g)", alpha=50.0**-2, standardize=False), data, seed=1)
    grid = np.arange(-300, 300, 0.05)
    joint = ones[:, None] * log_expit(grid) + (size - ones[:, None]) * log_expit(-grid) + stats.norm.logpdf(grid, 0, 50)
    shares, summary = softmax(joint, axis=1), fit.summary()
    sds = np.sqrt(shares @ grid**2 - (shares @ grid) ** 2)
    assert (fit.method, doubts_of(fit.posterior)) == ("hmc", ())
    assert fit.draws.sample_stats["n_steps"].mean() < 15
    assert (abs(summary["mean"] - shares @ grid) < 4 * summary["mcse_mean"]).all()
    assert (abs(summary["sd"] - sds) < 4.5 * summary["mcse_sd"]).all()


def test_walls_that_cannot_move_alone_are_not_used():
    corners = np.eye(12)[:, :11] - 1 / 12  # Nearly perpendicular directions that add up to nothing.
    margins, rough = np.column_stack([corners, np.full(12, 1e-3)]), Ellipsoid(np.eye(12)[-1], 20 * np.eye(12))
    assert len(Walls.of(rough, margins[:6]).distances) == 6
    assert len(Walls.of(rough, margins).distances) == 0


def test_a_separated_level_is_named(simulated):
    frame = simulated(400)
    frame.loc[:3, ["g", "b"]] = "z", False
    fit = po.fit(po.Logistic("b ~ x + g"), frame, method="map")
    assert f"coefficients ({fit.estimates.index[-1]!r}):" in fit.notes[-1]


def test_more_weights_than_rows_against_importance_sampling():
    """With the weights integrated out, the noise of each row is a draw from its prior that can be weighed."""
    frame, rng = wide(8, 12), np.random.default_rng(0)
    priors = {"sigma": Prior("HalfNormal", sigma=1)}
    fit = po.fit(po.RobustRegression("y ~ .", alpha=1, nu=4, priors=priors, standardize=False), frame, seed=1)
    basis, y = np.column_stack([np.ones(8), frame.drop(columns="y")]), frame.y.to_numpy()
    sigma = abs(rng.normal(size=50_000))
    variances = sigma[:, None] ** 2 * 4 / rng.chisquare(4, (len(sigma), 8))
    covariances = basis @ basis.T + variances[:, :, None] * np.eye(8)
    solved = np.linalg.solve(covariances, y)
    weights = np.exp(-0.5 * (solved @ y + np.linalg.slogdet(2 * math.pi * covariances)[1]))
    expected, summary = weights @ np.column_stack([solved @ basis, sigma]) / weights.sum(), fit.summary()
    assert fit.method == "metropolis"
    assert (abs(summary["mean"] - expected) < 4.5 * summary["mcse_mean"]).all()
    assert fit.log_evidence == pytest.approx(math.log(weights.mean()), abs=0.03)


def test_hard_shapes_pass_without_importing_pymc():
    script = """
import sys, warnings, numpy as np, pandas as pd, posterity as po
warnings.simplefilter("error", po.SamplingWarning)
rng = np.random.default_rng(0)
def table(rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
long, short, flat = table(2000, 10), table(60, 2), table(70, 150)
for model, data, method in (
    (po.Logistic, long.assign(y=long.x0 > 0), "hmc"),
    (po.Logistic, short.assign(y=np.digitize(short.x0, [-0.5, 0.5])), "hmc"),
    (po.Logistic, flat.assign(y=flat.x0 > 0), "hmc"),
    (po.RobustRegression, flat.assign(y=flat.x0), "metropolis"),
):
    assert po.fit(model("y ~ ."), data, seed=1).method == method
assert not {"pymc", "pytensor", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fit_by_hmc_saves_checks_and_calibrates(simulated, tmp_path):
    fit = po.fit(po.Logistic("c ~ x"), simulated(40), seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = po.load(tmp_path / "fit.nc")
    assert (loaded.method, loaded.log_evidence) == ("hmc", fit.log_evidence)
    assert loaded.verify()
    assert loaded.check()["sampler"].verdict == "pass"
    calibration = fit.calibrate(20)
    assert list(calibration.index) == list(fit.estimates.index)
    assert calibration["coverage"].mean() > 0.7


def test_a_huge_problem_with_two_peaks_is_walked_and_doubted(monkeypatch):
    """Half the rows lie on each of two lines, and NUTS would take minutes at the size that this stands for."""
    monkeypatch.setattr(routes, "_ENDLESS_VALUES", 0)
    monkeypatch.setattr(routes, "_TOO_MANY_VALUES", 0)
    x, noise = np.linspace(1, 2, 20), np.random.default_rng(0).normal(0, 0.05, 20)
    frame = pd.DataFrame({"x": np.tile(x, 2), "y": np.append(5 * x + noise, -5 * x - noise)})
    fit = po.fit(po.RobustRegression("y ~ 0 + x", nu=1, beta=400), frame, method="map")
    problem = fit.posterior.problem(fit.rows.table)
    peaks = [problem.climb(sign * problem.peaks()[0].centre) for sign in (1, -1)]
    outcome = routes._by_gradients(problem, peaks, Request("auto", 2000, 1), define=None)
    assert outcome.method == "hmc" and "several peaks" in outcome.notes[0]


@pytest.mark.parametrize("classes", [2, 3])
def test_more_weights_than_labels_against_importance_sampling(monkeypatch, classes):
    """Only the directions that the rows see are walked, where the prior's draws, weighed, cover them all."""
    monkeypatch.setattr(routes, "_MANY_VALUES", 0)
    frame, rng = wide(6, 9).assign(y=np.arange(6) % classes), np.random.default_rng(0)
    fit = po.fit(po.Logistic("y ~ .", alpha=4), frame, seed=1)
    posterior, table = fit.posterior, fit.rows.table
    prior = posterior.draw_prior(200_000, rng)
    weights = np.exp(posterior.log_likelihood(table, prior).sum(axis=1))
    values, summary = prior.values["w"].reshape(len(prior), -1), fit.summary()
    mean = np.average(values, axis=0, weights=weights)
    sd = np.average((values - mean) ** 2, axis=0, weights=weights) ** 0.5
    assert fit.method == "hmc"
    assert (abs(summary["mean"] - mean) < 0.12 * sd).all()
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.08)
    assert fit.log_evidence == pytest.approx(math.log(weights.mean()), abs=0.1)
    heights = posterior.log_prior(fit.draws) + posterior.log_likelihood(table, fit.draws).sum(axis=1)
    np.testing.assert_allclose(fit.draws.sample_stats["lp"], heights)
