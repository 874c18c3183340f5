import os
import signal
import subprocess
import sys
import time

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import posterity as po
from posterity.inference.posterior import Request
from posterity.inference.sampling import programs
from posterity.inference.sampling.compiled import Compiled, Whitening
from posterity.inference.sampling.convergence import SamplingWarning
from posterity.inference.sampling.nuts import run_nuts

REQUEST = Request("nuts", 2000, 1)


def mean_model(values, prior_sd=2.0):
    with pm.Model() as model:
        mean = pm.Normal("mean", 0, prior_sd)
        pm.Deterministic("twice", 2 * mean)
        pm.Normal("y", mean, 1, observed=pm.Data("values", values))
    return model


def test_a_poor_whitening_leaves_the_posterior_and_the_evidence_alone():
    values = np.array([0.5, 1.5, 2.5])
    whitening = Whitening(np.array([-3.0]), np.array([[7.0]]), ("mean",))
    run = run_nuts(mean_model(values), Request("nuts", 4002, 1), whitening=whitening, keep=["twice"])
    draws, evidence = run.draws.values["mean"], run.evidence(np.random.default_rng(0))
    assert len(draws) == len(run.draws.sample_stats["diverging"]) == 4002
    assert (draws.mean(), draws.std()) == pytest.approx((4.5 / 3.25, 3.25**-0.5), abs=0.05)
    np.testing.assert_array_equal(run.draws.values["twice"], 2 * draws)
    assert abs(evidence.value - stats.multivariate_normal.logpdf(values, cov=4 + np.eye(3))) < 4 * evidence.error


def test_code_is_shared_by_other_data_but_not_by_other_constants():
    first, other_rows = Compiled(mean_model(np.zeros(3))), Compiled(mean_model(np.ones(5)))
    other_prior = Compiled(mean_model(np.zeros(3), prior_sd=3.0))
    assert first._bound.density is other_rows._bound.density is not other_prior._bound.density
    for each, values, sd in ((first, [0] * 3, 2), (other_rows, [1] * 5, 2), (other_prior, [0] * 3, 3)):
        expected = stats.norm.logpdf(0.3, 0, sd) + stats.norm.logpdf(values, 0.3).sum()
        assert each.log_density(np.array([[0.3]]))[0] == pytest.approx(expected)


def test_code_is_not_shared_by_other_transforms_or_other_roles():
    def build(transform, observed):
        with pm.Model() as model:
            scale = pm.HalfNormal("scale", 1, default_transform=transform)
            first, second = pm.Data("first", [1.0]), pm.Data("second", [3.0])
            pm.Normal("y", first, scale, observed=second if observed else first)
        return Compiled(model).log_density(np.array([[0.5]]))[0]

    for transform, scale, jacobian in ((pm.distributions.transforms.log, np.exp(0.5), 0.5), (None, 0.5, 0)):
        for observed in (True, False):
            expected = stats.halfnorm.logpdf(scale) + jacobian + stats.norm.logpdf(2 * observed, 0, scale)
            assert build(transform, observed) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model", [po.Regression("log(y + 50) ~ x"), po.RobustRegression("y ~ x"), po.Logistic("b ~ x")]
)
def test_a_refit_compiles_nothing(model, simulated, monkeypatch):
    po.fit(model, simulated(80), method="nuts", draws=100, seed=1)
    monkeypatch.setattr(programs, "c_density", lambda *_: pytest.fail("compiled again"))
    assert po.fit(model, simulated(95, seed=1), method="nuts", draws=100, seed=1).verify()


def test_a_funnel_is_retried_in_other_coordinates():
    with pm.Model() as model:
        pm.Normal("x", 1, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=5)
    run = run_nuts(model, REQUEST)
    v, x = run.draws.values["v"], run.draws.values["x"]
    assert (run.uncentred, run.notes) == (("x",), ())
    assert (v.std(), ((x - 1) / np.exp(v / 2)[:, None]).std()) == pytest.approx((3, 1), rel=0.08)
    assert run.evidence(np.random.default_rng(0)).value == pytest.approx(0, abs=0.05)


def test_a_bad_run_says_what_failed():
    with pm.Model() as model:
        pm.Potential("peaks", -100 * (pm.Flat("x", shape=6) ** 2 - 1) ** 2)
    with pytest.warns(SamplingWarning, match="after 3 attempts, so do not rely on.*R-hat.*several modes"):
        run = run_nuts(model, REQUEST)
    assert len(run.notes) == 1


def test_impossible_and_discrete_models_are_refused():
    with pytest.raises(po.PosterityError, match="no starting point"):
        run_nuts(mean_model(np.array([np.inf])), REQUEST)
    with pm.Model() as model:
        pm.Poisson("count", 3)
    with pytest.raises(po.PosterityError, match="'count' is discrete"):
        run_nuts(model, REQUEST)


SCRIPT = """
import sys
import numpy as np
import posterity as po

x = np.linspace(-2, 2, 20_000)
data = {"x": x, "y": np.sin(1e5 * x) > x}
small = po.fit(po.Logistic("y ~ x"), {name: values[::400] for name, values in data.items()}, method="nuts", seed=1)
print(*small.summary().loc["x", ["mean", "mcse_mean"]], flush=True)
if sys.argv[1:]:
    po.fit(po.Logistic("y ~ x"), data, method="nuts", draws=200_000)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")
def test_an_unguarded_script_shows_progress_and_stops_at_ctrl_c(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    screen, terminal = os.openpty()
    command, env = [sys.executable, script, "long"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env, start_new_session=True) as child:
        try:
            os.close(terminal)
            shown = b""
            child.stdout.readline()
            while b"Sampling" not in shown:
                shown += os.read(screen, 4096)
            child.send_signal(signal.SIGINT)
            start = time.monotonic()
            while b"KeyboardInterrupt" not in shown:
                shown += os.read(screen, 4096)
            assert child.wait(10) != 0
            assert time.monotonic() - start < 10
        finally:
            child.kill()
            os.close(screen)
    with pytest.raises(ProcessLookupError):
        os.killpg(child.pid, 0)


@pytest.mark.slow
def test_one_seed_agrees_between_a_cold_and_a_warm_cache(tmp_path):
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    runs = [subprocess.check_output([sys.executable, "-c", SCRIPT], env=env).split() for _ in range(3)]
    (cold, error), (warm, _), (again, _) = np.array(runs, dtype=float)
    assert abs(cold - warm) < 6 * error
    assert warm == again
