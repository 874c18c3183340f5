"""What every catalog entry must do. Registering an entry is what tests it."""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.inference.linear.spectrum import Spectrum
from posterity.inference.solvers import solver_for
from posterity.models.catalog import CATALOG

ROOT = Path(__file__).parent.parent

every_entry = pytest.mark.parametrize("name", CATALOG)
SCORED = [name for name in CATALOG if name != "discriminant"]
scored_entries = pytest.mark.parametrize("name", SCORED)


@cache
def rows():
    return po.read(ROOT / "examples" / "penguins.csv").dropna().iloc[::3].reset_index(drop=True)


@cache
def fitted(name):
    return po.fit(CATALOG[name].make_example(), rows(), seed=1)


def is_exact(name):
    return fitted(name).method == "exact"


def predicted(fit, data):
    return fit.predict(data).to_frame()


@scored_entries
def test_the_solver_solves_the_pymc_model(name):
    certificate = fitted(name).verify()
    assert certificate.passed, certificate
    assert certificate.points >= 24


def test_a_wrong_solver_fails_the_certificate(monkeypatch):
    right = Spectrum.conditional
    monkeypatch.setattr(Spectrum, "conditional", lambda *arguments: np.multiply(right(*arguments), 1 + 1e-6))
    assert not po.fit(CATALOG["regression"].make_example(), rows()).verify()


def test_a_subclass_never_inherits_a_solver():
    @dataclass(frozen=True, repr=False)
    class Edited(po.Regression):
        pass

    assert solver_for(Edited("y ~ x")).__name__ == "posterity.inference.own.solver"


@scored_entries
def test_the_likelihood_is_pymcs_row_by_row(name):
    from pymc.model.transform.conditioning import remove_value_transforms

    fit = fitted(name)
    points, model = fit.draws.thinned(3), remove_value_transforms(fit.model.build(rows()))
    terms = model.compile_logp(vars=model.observed_RVs, sum=False, jacobian=False, mode="FAST_COMPILE")
    # A generative classifier's PyMC model explains the features too.
    ours = getattr(fit.posterior, "joint_log_likelihood", fit.posterior.log_likelihood)(fit.rows.table, points)
    for at, expected in enumerate(ours):
        values = terms({each.name: points.values[each.name][at] for each in model.free_RVs})
        by_row = np.zeros(len(expected))
        for variable, value in zip(model.observed_RVs, values, strict=True):
            # With a covariance for each class, the variable x_k holds the rows of class k.
            chosen = len(value) == len(by_row) or fit.posterior.observed_array(fit.rows.table) == int(variable.name[2:])
            by_row[chosen] += value.reshape(len(value), -1).sum(axis=1)
        np.testing.assert_allclose(by_row, expected, 1e-8, 1e-8)


@scored_entries
def test_loo_agrees_with_refits_and_with_importance_sampling(name):
    import arviz as az

    fit = fitted(name)
    ours = fit.loo().elpd_i.to_numpy()
    assert ours.sum() == pytest.approx(az.loo(fit.idata).elpd, abs=1.0)
    refit = po.fit(fit.model, rows().drop(7), seed=1)
    # Default priors are scaled to the data, so a whole refit moves them slightly.
    assert refit.posterior.scores(fit.rows.table.take(slice(7, 8)))[0] == pytest.approx(ours[7], abs=0.05)


@every_entry
def test_units_origin_and_row_order_change_nothing(name):
    fit = fitted(name)
    scaled = {"bill_length_mm": 1e3, "bill_depth_mm": 1e-4, "flipper_length_mm": 7.0, "body_mass_g": 1e-6}
    moved = rows().assign(**{column: (rows()[column] + 500) * factor for column, factor in scaled.items()})
    other = po.fit(fit.model, moved[::-1], seed=1)
    if name not in SCORED:
        np.testing.assert_array_equal(other.predict(moved).label, fit.predict(rows()).label)
        return
    jacobian = sum(np.log(scaled.get(column, 1)) for column in fit.posterior.target.names)
    np.testing.assert_allclose(
        other.loo().elpd_i[::-1] + jacobian, fit.loo().elpd_i, atol=1e-6 if is_exact(name) else 0.15
    )


@every_entry
def test_a_seed_repeats_it_and_rows_are_predicted_alone(name):
    fit, again = fitted(name), po.fit(CATALOG[name].make_example(), rows(), seed=1)
    pd.testing.assert_series_equal(again.estimates, fit.estimates, check_exact=is_exact(name), rtol=0.05, atol=0.05)
    pd.testing.assert_frame_equal(predicted(fit, rows()[5:6]), predicted(fit, rows())[5:6], rtol=1e-4)
    assert list(fit.summary().index) == list(fit.estimates.index)
    assert len(fit.predict(rows()[:0])) == 0


@every_entry
def test_a_saved_or_pickled_fit_is_the_same_fit(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit.nc")
    for copy in (po.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (copy.model, copy.method, copy.notes) == (fit.model, fit.method, fit.notes)
        pd.testing.assert_frame_equal(copy.summary(), fit.summary())
        pd.testing.assert_frame_equal(predicted(copy, rows()), predicted(fit, rows()))
        if name in SCORED:
            assert po.compare({"copy": copy, "fit": fit}).table["elpd_diff"].abs().max() < 1e-6
            assert copy.log_evidence == fit.log_evidence


@scored_entries
def test_updates_add_up_to_one_batch(name):
    if not is_exact(name):
        with pytest.raises(po.PosterityError, match="all the rows"):
            fitted(name).update(rows()[:5])
        return
    first, more = po.fit(fitted(name).model, rows()[::2]), rows()[1::2]
    batch, chunks = first.update(more), first.update(more[30:]).update(more[:1]).update(more[1:30])
    pd.testing.assert_series_equal(chunks.estimates, batch.estimates, rtol=1e-7)
    assert chunks.log_evidence == pytest.approx(batch.log_evidence, abs=1e-8)
    assert chunks.verify()


def test_exact_routes_never_import_pymc(penguins):
    code = (
        "import sys, posterity as po; from posterity.models.catalog import CATALOG\n"
        "for name in sys.argv[2:]:\n"
        "    fit = po.fit(CATALOG[name].make_example(), sys.argv[1])\n"
        "    fit.summary(), fit.idata, fit.loo(), fit.log_evidence, fit.predict(sys.argv[1]).to_frame(), fit.check()\n"
        "print(*sys.modules)"
    )
    exact = [name for name in SCORED if is_exact(name)]
    modules = subprocess.check_output([sys.executable, "-c", code, penguins, *exact], text=True).split()
    assert len(exact) >= 7
    assert not {"pymc", "pytensor", "numba"} & set(modules)


@pytest.mark.slow
@scored_entries
def test_nuts_on_the_definition_agrees(name):
    fit = fitted(name)
    sampled = po.fit(fit.model, rows(), method="nuts", draws=8000, seed=2)
    ours, theirs = fit.summary(), sampled.summary().loc[fit.estimates.index]
    varies = ours["sd"] > 0
    assert sampled.method == "nuts"
    assert (abs(ours["mean"] - theirs["mean"]) <= 0.15 * ours["sd"])[varies].all()
    for end in ("lower", "upper"):
        assert (abs(ours[end] - theirs[end]) <= 0.1 * (ours["upper"] - ours["lower"]))[varies].all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regression", "polynomial", "gaussian", "logistic", "robust"])
def test_simulation_based_calibration(name):
    result = fitted(name).calibrate(300)
    assert len(result) >= 3
    assert (abs(result["coverage"] - 0.9) < 3.5 * result["se"]).all()
    assert (result["p_uniform"] > 1e-4).all()
