"""The page is what ran, and what it says to notice is so."""

import ast
import html
import inspect
import re
import subprocess
import sys
from functools import cache
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

import posterity as po
from posterity.tour import itinerary, sine

EXAMPLES = {
    name: getattr(import_module(f"posterity.tour.{module}"), name)
    for module, names in itinerary.SECTIONS.values()
    for name in names.split()
}


@cache
def ran(name):
    return SimpleNamespace(**EXAMPLES[name]())


def listings(page):
    return [html.unescape(re.sub("<[^>]*>", "", code)) for code in re.findall("<code>(.*?)</code>", page, re.DOTALL)]


def falls(values):
    return bool(np.all(np.diff(list(values)) < 0))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tour")
    subprocess.run([sys.executable, "-W", "error", "-m", "posterity", "chapter"], cwd=folder, check=True)
    assert [path.name for path in folder.iterdir()] == ["chapter.html"]
    return (folder / "chapter.html").read_text(encoding="utf-8")


def test_the_page_shows_the_code_that_ran_and_needs_nothing_else(page):
    for shown, example in zip(listings(page)[1:], EXAMPLES.values(), strict=True):
        body = ast.parse(inspect.getsource(example)).body[0].body[:-1]
        assert list(map(ast.dump, ast.parse(shown).body)) == list(map(ast.dump, body))
        assert "po." in shown and "posterity" not in shown and ".posterior" not in shown
    assert all("<svg" in part for part in page.split("<article>")[1:])
    assert not re.search(r'<script|(?:src|href)="(?!#|data:)', page)


@pytest.mark.slow
def test_each_listing_runs_as_copied(page, tmp_path):
    setup, *examples = listings(page)
    for example in examples:
        (tmp_path / "copied.py").write_text(f"{setup}\n{example}", encoding="utf-8")
        subprocess.run([sys.executable, "copied.py"], cwd=tmp_path, check=True)


def test_without_the_digits_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.setattr(itinerary, "SECTIONS", {"Opening": ("opening", "digits bandit")})
    itinerary.write_tour(str(tmp_path / "tour.html"))
    digits, bandit = (tmp_path / "tour.html").read_text(encoding="utf-8").split("<article>")[1:]
    assert "posterity[digits]" in digits and "<svg" not in digits and "<svg" in bandit


def test_a_data_file_is_not_overwritten(tmp_path):
    (tmp_path / "data.csv").write_text("x\n1\n")
    with pytest.raises(po.PosterityError, match="overwrite"):
        itinerary.write_tour(str(tmp_path / "data.csv"))


def test_claims_of_the_opening():
    assert ran("digits").wrong.sum() >= 8 and ran("digits").wrong.mean() < 0.07
    assert ran("clusters").agreement > 0.97
    arms = ran("bandit").arms
    assert arms[-60:].count("C") > max(50, arms[:60].count("C") + 10)


def test_claims_about_curves():
    v = ran("degrees")
    miss = {degree: np.sqrt(np.mean((y - sine.truth) ** 2)) for degree, y in v.curves.items()}
    assert miss[3] < 0.15 and min(miss[0], miss[1], miss[9]) > 0.35 and v.largest[9] > 1000 * v.largest[3]
    training, test = ran("errors").rms.to_numpy().T
    assert falls(training) and training[9] < 1e-9 and 0.29 < test.min() < 0.34 < 0.45 < test[9]
    assert falls(ran("more_data").miss.values())
    v = ran("regularisation")
    assert 2 * v.miss[v.best] < min(v.miss[-30], v.miss[0]) and np.ptp(v.curves[0]) < 1


def test_claims_about_probability():
    v = ran("rules")
    assert (v.faulty, v.blame["old"], v.cleared["old"]) == approx((0.1, 0.6, 0.14 / 0.9))
    v = ran("densities")
    assert v.in_x.value == approx(v.in_y.value)
    assert v.at[[v.density.argmax(), v.carried_over.argmax()]] == approx(np.exp([0.01, 0.5]), abs=0.02)
    v = ran("expectations")
    assert (v.exact.value, v.given_long.value, v.together.value) == approx((6, 19.5, 12))
    assert 7 < v.sampled[100].error / v.sampled[10_000].error < 14
    assert list(ran("bias").running.iloc[-1]) == approx([2 / 3, 1], abs=0.05)
    v = ran("three_fits")
    assert v.covered["ML"] < 0.5 and [v.covered["MAP"], v.covered["Bayes"]] == approx([0.9, 0.9], abs=0.04)
    point, bayes = v.bands["MAP"], v.bands["Bayes"]
    assert list(point["mean"]) == approx(list(bayes["mean"])) and np.ptp(point["sd"]) == 0
    assert min(bayes["sd"].iloc[[0, -1]]) > 1.3 * bayes["sd"].iloc[60]


def test_claims_about_selection():
    v = ran("validation")
    assert (v.per_row.loc[3] - v.per_row.loc[2] > 0.4).all() and (v.per_row.max() - v.per_row.loc[3] < 0.03).all()
    assert v.ranking.recommended == "degree 3"
    behind = ran("criteria").behind
    assert set(behind.idxmax()) == {3} and falls(behind.loc[9])
    v = ran("shells")
    assert v.outer_tenth > 0.85 and v.in_band > 0.95


def test_claims_about_decisions():
    v = ran("regions")
    crossing = v.x[(v.joint["ill"] > v.joint["well"]).idxmax()]
    assert v.least_loss < v.fewest_errors == crossing
    assert v.predicted.proba["ill"][v.x == v.least_loss].item() == approx(1 / 11, abs=0.005)
    rates = ran("rejection").rates
    assert rates["rejected"][0.5] == 0 and falls(rates["wrong"]) and falls(-rates["rejected"])
    v = ran("minkowski")
    assert list(v.best[2]) == approx(v.predicted.mean) and list(v.best[1]) == approx(v.predicted.median)
    assert falls(each.iloc[-1] for each in v.best.values())
    assert np.ptp(list(ran("approaches").wrong.values())) < 0.01
    v = ran("outliers")
    assert list(v.flagged) == [False, False, True] and v.predicted.proba["ill"].iloc[2] > 0.99


def test_claims_about_information():
    v = ran("coding")
    assert v.entropy < v.code.mean_length < v.entropy + 0.05 < v.if_even
    assert v.code.table["length"].is_monotonic_increasing
    v = ran("maximum_entropy")
    assert falls(v.entropies.values()) and np.ptp(v.die.p[1:] / v.die.p[:-1]) < 1e-9
    assert [shape.var() for shape in v.shapes.values()] == approx([1, 1, 1])
    v = ran("divergence")
    assert v.shares[np.less(v.forward, 1e-12)] == approx([v.p[0]]) and v.forward != approx(v.backward, abs=0.3)
    assert (v.mean_ratio.value, v.mean_of_curve.value) == approx((1, po.info.kl(v.p, v.q)))
    v = ran("likelihood")
    assert v.misfit - v.entropy == approx(v.kl, abs=0.02) and v.kl.min() > 0.05
    assert v.means[v.kl.argmin()] == approx(v.best["mean[x]"], abs=0.05)
    v = ran("dependence")
    assert v.correlation["line"] > 0.9 and max(abs(v.correlation["bowl"]), abs(v.correlation["fan"])) < 0.15
    assert min(v.shared["line"], v.shared["bowl"], v.shared["fan"]) > 0.2 and v.shared["nothing"] < 0.03
    v = ran("next_measurement")
    x = sine.grid["x"]
    assert 0.3 < x[v.gain.argmax()] < 0.8 and not 0.3 < x[v.gain.argmin()] < 0.8
