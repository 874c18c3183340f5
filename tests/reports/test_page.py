import html
import io
import re
import shutil
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.models.catalog import CATALOG
from posterity.reports import outline, page
from posterity.reports.canvas import svgs
from posterity.reports.subject import Subject
from posterity.tables.errors import NotAvailable


def sections(path):
    """Each section's visible text, by its title."""
    found = re.findall(r"<h2>(.*?)</h2>(.*?)</section>", path.read_text(encoding="utf-8"), re.DOTALL)
    return {title: " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split()) for title, body in found}


def test_the_order_and_the_contents(curves, page_of):
    text = sections(page_of(curves))
    assert list(text) == ["Verdict", "Data", "Comparison", "Model", "Estimates", "Checks", "Reproduce"]
    assert text["Verdict"].startswith(curves.verdict)
    assert "Rows read 344 Rows used 342 Rows dropped 2" in text["Data"]
    assert all(criterion.title in text["Comparison"] for criterion in curves.criteria.values())
    assert "mu = w₀ + w₁ · flipper_length_mm + w₂ · flipper_length_mm^2" in text["Model"]
    assert "Posterior predictive check" in text["Checks"]
    assert "Seed 1 " in text["Reproduce"]


def test_the_verdict_on_cars_catches_all_three_traps(cars, page_of):
    verdict = sections(page_of(cars))["Verdict"]
    assert verdict.startswith("Use degree 2") and "a tie" in verdict
    assert re.search(r"warning .*intervals? .*\d\d%.*horsepower|warning .*horsepower.*intervals? .*\d\d%", verdict)
    assert "horsepower from 46 to 230" in verdict and "extrapolation" in verdict
    checks = sections(page_of(cars))["Checks"]
    assert all(finding.remedy in checks for finding in cars.fits["degree 2"].check().warnings)


def test_the_page_stands_alone_and_names_no_folder(curves, page_of, penguins):
    text = page_of(curves).read_text(encoding="utf-8")
    assert "<script" not in text and str(penguins.parent) not in text
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="([^"]*)"', text))
    assert text.count("<svg") == len(re.findall(r'role="img" aria-label="[^"]{40,}"', text)) == len(po.figures(curves))


def test_one_seed_gives_one_page(several, page_of, penguins, tmp_path):
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        again = po.report(po.fit(several.model, penguins, seed=1), tmp_path / "again.html")
        assert mpl.rcParams["font.size"] == 30
    assert again.read_bytes() == page_of(several).read_bytes()


def test_the_command_gains_its_seed_and_a_fit_needs_no_rows(several, tmp_path):
    path = po.report(replace(several, held_rows=None), tmp_path / "r.html", command="posterity report a.csv 'y ~ x'")
    text = sections(path)
    assert "posterity report a.csv 'y ~ x' --seed 1" in text["Reproduce"]
    assert "body_mass_g by species" in text["Effects"]


def test_a_section_that_cannot_be_made_gives_its_reason(several, tmp_path, monkeypatch):
    def refuse(subject):
        raise NotAvailable("It has no such thing.")

    monkeypatch.setattr(outline, "MAKERS", (("Extra", refuse),))
    assert sections(po.report(several, tmp_path / "r.html")) == {"Extra": "Not available. It has no such thing."}


def test_data_are_never_overwritten(penguins, tmp_path):
    data = shutil.copy(penguins, tmp_path / "birds.txt")
    other = shutil.copy(penguins, tmp_path / "other.csv")
    (tmp_path / "link.html").symlink_to(data)
    fit = po.fit(po.Regression("body_mass_g ~ sex"), data)
    for path in (data, other, tmp_path / "link.html"):
        with pytest.raises(po.PosterityError, match="would overwrite"):
            po.report(fit, path)
    assert data.read_bytes() == other.read_bytes() == penguins.read_bytes()
    with pytest.raises(po.PosterityError, match=r"po\.fit or po\.compare"):
        po.report(fit.model, tmp_path / "r.html")


def test_many_rows_and_columns_make_a_small_page(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(25_000, 14))).add_prefix("x").assign(g=rng.integers(120, size=25_000))
    fit = po.fit(po.Regression("x0 ~ . - g + C(g)"), frame, seed=1)
    text = sections(path := po.report(fit, tmp_path / "r.html"))
    assert path.stat().st_size < 3_000_000 and "Left out to keep" not in path.read_text(encoding="utf-8")
    assert "sample of 2,000 of the 25,000 rows" in text["Effects"] and "20,000" in text["Checks"]
    assert "Showing 100 of 134 estimates" in text["Estimates"]


def test_figures_give_way_before_the_size_limit_does(several, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_BYTES", 120_000)
    path = po.report(several, tmp_path / "r.html")
    assert path.stat().st_size <= 120_000
    assert "Left out to keep this file small" in sections(path)["Checks"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_figures_stand_alone_with_their_labels_as_text(awkward):
    figures = po.figures(awkward)
    figure = figures["effect: $a^$ or $b"]
    assert figure is figures["effect: $a^$ or $b"] and figure.axes[0].get_xlabel() == "$a^$ or $b"
    # As mathematics these labels would not parse.
    figure.savefig(io.BytesIO(), format="pdf")
    figures["ranking"].savefig(io.BytesIO(), format="png")
    with pytest.raises(KeyError, match="Did you mean 'ranking'"):
        figures["rankings"]
    assert figures.get("nothing") is None


def test_dates_are_labelled_as_dates():
    days = pd.date_range("2015-01-01", "2020-01-01", periods=40)
    fit = po.fit(po.Regression("y ~ day"), {"day": days, "y": np.sin(np.arange(40))})
    labels = [label.get_text() for label in po.figures(fit)["effect: day"].axes[0].get_xticklabels()]
    assert {"2016", "2018", "2020"} <= set(labels)


def odd_fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    frame = pd.DataFrame({"x": x, "twice": 2 * x, "one": 1.0, "flag": x > 0, "y": np.exp(x + rng.normal(size=40))})
    frame["day"] = pd.date_range("2020-01-01", periods=40, freq="9D")
    yield "constant", "y ~ 1", frame, "auto"
    yield "collinear", "y ~ x + twice + one", frame, "auto"
    yield "dates and flags", "log(y) ~ day + flag", frame, "map"
    yield "three rows", "I(1 / y) ~ x", frame[:3], "auto"
    yield "perfect", "twice ~ x", frame, "ml"


@pytest.mark.parametrize("case", list(odd_fits()), ids=lambda case: case[0])
def test_odd_fits_have_whole_reports(case, tmp_path):
    _, formula, frame, method = case
    fit = po.fit(po.Regression(formula), frame, method=method, seed=1)
    text = sections(po.report(fit, tmp_path / "r.html"))
    assert all(name in text["Estimates"] for name in fit.estimates.index)
    assert not re.search(r"\bnan\b", " ".join(text.values()))


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOG)
def test_every_catalog_entry_has_a_report(name, penguins, tmp_path):
    fit = po.fit(CATALOG[name].make_example(), penguins, draws=1000, seed=1)
    text = sections(po.report(fit, tmp_path / "r.html"))
    assert fit.estimates.index[0] in text["Estimates"] and "pm.Model" in text["Model"]
    assert not re.search(r"\bnan\b", " ".join(text.values()))


def test_a_class_response_gets_probabilities_and_decisions(penguins, tmp_path):
    formula = "species ~ bill_length_mm + bill_depth_mm"
    models = {"lda": po.GaussianClassifier(formula), "labels": po.Discriminant(formula)}
    text = sections(po.report(po.compare(models, penguins, seed=1), tmp_path / "r.html", reject_below=0.8))
    assert "Decision regions" in text["Verdict"] and "p(species) by bill_depth_mm" in text["Effects"]
    assert "no log score" in text["Comparison"] and "at or below 0.8" in text["Decisions"]
    assert "reject_below=0.8" in text["Reproduce"]


def test_a_chart_looks_the_same_whatever_was_drawn_before_it(curves, several, penguins):
    days = {"day": pd.date_range("2015-01-01", "2020-01-01", periods=40), "y": np.sin(np.arange(40))}
    results = [
        curves,
        several,
        po.fit(po.Regression("y ~ day"), days, seed=1),
        po.fit(po.GaussianClassifier("species ~ bill_length_mm + bill_depth_mm"), penguins, seed=1),
        po.fit(po.Gaussian("bill_length_mm + bill_depth_mm"), penguins, seed=1),
    ]
    sections = [section for result in results for section in outline.outline(Subject.of(result))]
    charts = [chart for section in sections for chart in outline.charts(section.blocks)]
    kinds = list({(chart.name.partition(":")[0], "day" in chart.title): chart for chart in charts}.values())
    alone = {chart: svgs([chart])[chart] for chart in kinds}
    for order in (kinds, kinds[::-1]):
        assert [chart.name for chart, drawing in svgs(order).items() if drawing != alone[chart]] == []


def test_a_far_row_does_not_flatten_the_effect_and_many_gaps_reach_the_verdict(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    y = np.r_[500, (x + 0.1 * rng.normal(size=300))[1:200], np.full(100, np.nan)]
    fit = po.fit(po.Regression("y ~ x", beta=100), {"x": x, "y": y}, seed=1)
    verdict = sections(po.report(fit, tmp_path / "r.html"))["Verdict"]
    assert "1 value beyond the scale is at its edge" in verdict and "33% of the rows were dropped" in verdict
    assert po.figures(fit)["effect: x"].axes[0].get_ylim()[1] < 10
