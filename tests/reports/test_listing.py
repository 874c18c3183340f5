"""The code that a report prints is run, and must be the model that was fitted."""

import ast
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.inference.certificate import log_joint
from posterity.models.catalog import CATALOG
from posterity.reports.blocks import Code
from posterity.reports.listing import pymc_code
from posterity.reports.sections import reproduce
from posterity.reports.subject import Subject

P = po.Prior


@pytest.fixture
def here(tmp_path, penguins, monkeypatch):
    shutil.copy(penguins, tmp_path)
    monkeypatch.chdir(tmp_path)


def run(code):
    namespace = {}
    exec(code, namespace)
    return namespace


def assert_same_model(listed, defined):
    assert {each.name for each in listed.unobserved_RVs} == {each.name for each in defined.unobserved_RVs}
    point = {key: value + 0.1 for key, value in defined.initial_point().items()}
    densities = [each.compile_logp(mode="FAST_COMPILE")(point) for each in (listed, defined)]
    assert np.isfinite(densities[0]) and densities[0] == pytest.approx(densities[1], rel=1e-10)


def assert_same_density(model, fit):
    """PyMC's log joint of the listing, against the exact solver's own account of it."""
    points, claimed = fit.posterior.certify(3, np.random.default_rng(0))
    np.testing.assert_allclose(log_joint(model, points), claimed, rtol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        po.Regression("log(body_mass_g) ~ bill_depth_mm + sex", alpha=P("Gamma", alpha=2, beta=1), beta=70.0),
        po.Regression(
            "bill_depth_mm ~ bill_length_mm * sex",
            priors={"bill_length_mm": P("Normal", mu=-1, sigma=2), "sigma": P("Exponential", lam=0.3)},
        ),
        po.Polynomial(
            "bill_depth_mm ~ bill_length_mm", 2, alpha=0.1, beta=P("Gamma", alpha=2, beta=3), standardize=False
        ),
    ],
    ids=["learnt alpha and a transform", "own priors", "the book's"],
)
def test_the_listing_is_the_fitted_model(here, model):
    fit = po.fit(model, "penguins.csv", seed=1)
    code = pymc_code(Subject.of(fit))
    assert ".declare()" not in code and "declare_sigma" not in code
    listed = run(code)["model"]
    assert_same_density(listed, fit)
    at = {each.name: fit.draws.values[each.name][0] for each in listed.free_RVs}
    w = listed["w"].eval(at, mode="FAST_COMPILE", on_unused_input="ignore")
    np.testing.assert_allclose(w, fit.draws.values["w"][0], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOG)
def test_every_catalog_entry_lists_its_definition(here, name):
    model = CATALOG[name].make_example()
    fit = po.fit(model, "penguins.csv", draws=400, seed=1)
    listed, defined = run(pymc_code(Subject.of(fit)))["model"], model.build("penguins.csv")
    assert_same_model(listed, defined)


@pytest.mark.parametrize(
    "model",
    [
        po.Logistic("species ~ bill_depth_mm", alpha=P("Gamma", alpha=2, beta=1)),
        po.Regression("bill_depth_mm ~ species", priors={"species": P("Normal", sigma=P("HalfNormal", sigma=2))}),
    ],
    ids=["three classes", "a shared hyperprior"],
)
def test_parts_without_a_spelling_are_copied_from_their_source(here, model):
    # The listing reads only the set-up, so there is no need to sample.
    setup, _ = model.prepare("penguins.csv")
    code = pymc_code(Subject(SimpleNamespace(model=model, posterior=SimpleNamespace(setup=setup), held_rows=None), ""))
    assert "def declare_" in code
    assert_same_model(run(code)["build"]("penguins.csv"), model.build("penguins.csv"))


def test_the_listing_drops_the_rows_that_the_comparison_dropped(here):
    models = {"line": po.Regression("body_mass_g ~ flipper_length_mm"), "sex": po.Regression("body_mass_g ~ sex")}
    comparison = po.compare(models, "penguins.csv", seed=1)
    assert (comparison.recommended, comparison.account.used) == ("line", 333)
    assert_same_density(run(pymc_code(Subject.of(comparison)))["model"], comparison.fits["line"])
    comparison.fits["line"].save("line.nc")
    assert "dropna(subset=['sex'])" in pymc_code(Subject.of(po.load("line.nc")))


def test_labels_are_literals():
    label = 'a\'"""\\\n]); raise SystemExit #'
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=20), 'it\'s "x"': rng.normal(size=20), "g": ["A", label] * 10})
    fit = po.fit(po.Regression('y ~ `it\'s "x"` + g'), frame, seed=1)
    code = pymc_code(Subject.of(fit))
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(code)))
    assert list(run(code)["build"](frame).coords["coef"]) == list(fit.estimates.index[:-1])


def test_the_path_is_the_one_typed_and_no_more(penguins):
    fit = po.fit(po.Regression("body_mass_g ~ sex"), penguins)
    assert "po.read('penguins.csv')" in pymc_code(Subject.of(fit))
    typed = Subject.of(fit, command="posterity report 'my data/penguins.csv' 'body_mass_g ~ sex'")
    assert "po.read('my data/penguins.csv')" in pymc_code(typed)


def test_the_script_repeats_an_unseeded_comparison(here):
    models = {f"degree {m}": po.Polynomial("body_mass_g ~ flipper_length_mm", m) for m in (1, 2)}
    first = po.compare(models, po.read("penguins.csv", missing="NA"), folds=po.Folds(3, stratify=True))
    (section,) = reproduce.sections(Subject.of(first))
    script = next(block.text for block in section.blocks if isinstance(block, Code))
    again = run(script.replace("po.report(result)", "").replace("...  #", "po.read('penguins.csv') #"))["result"]
    pd.testing.assert_frame_equal(again.table, first.table)
    name = first.recommended
    np.testing.assert_array_equal(again.fits[name].draws.values["w"], first.fits[name].draws.values["w"])
