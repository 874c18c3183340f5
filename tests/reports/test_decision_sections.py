"""The report's sections on a class response."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.reports.blocks import Chart, Grid
from posterity.reports.canvas import svgs
from posterity.reports.sections.decisions import sections
from posterity.reports.subject import Subject


def parts(fit, **options):
    blocks = [block for section in sections(Subject.of(fit, **options)) for block in section.blocks]
    charts = {chart.name: svg for chart, svg in svgs(block for block in blocks if isinstance(block, Chart)).items()}
    return blocks[0], [block for block in blocks if isinstance(block, Grid)], charts


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (po.GaussianClassifier("species ~ log(bill_length_mm)", "full"), {"regions", "loss", "rejection"}),
        (po.Logistic("species ~ sex + bill_length_mm"), {"regions", "loss", "rejection"}),
        (po.GaussianClassifier("species ~ island"), {"loss", "rejection"}),
        (po.Discriminant("species ~ bill_length_mm + bill_depth_mm"), {"regions", "loss"}),
    ],
    ids=lambda each: repr(each)[:12] if hasattr(each, "formula") else "",
)
def test_every_class_fit_gets_its_left_out_confusion_table(model, names, penguins):
    fit = po.fit(model, penguins, seed=1)
    lead, grids, charts = parts(fit)
    counts = np.array([row[1:] for row in grids[0].rows], dtype=int)
    error = po.compare({"fit": fit}).table["error_loo"].iloc[0] if "rejection" in names else 1 - counts.trace() / 342
    assert counts.sum() == fit.rows_used
    assert 1 - counts.trace() / counts.sum() == pytest.approx(error)
    assert f"The error is {error:.1%}" in lead
    assert charts.keys() == names


def test_actions_rejects_and_planted_rows_all_show(penguins):
    data = pd.read_csv(penguins)
    data.loc[9, "bill_depth_mm"], data.loc[19, "species"] = 40.0, "Gentoo"
    labels = ["Adelie", "Chinstrap", "Gentoo"]
    loss = pd.DataFrame(1 - np.eye(3), labels, labels).assign(ask=0.1)
    fit = po.fit(po.GaussianClassifier("species ~ bill_length_mm + bill_depth_mm"), data)
    lead, grids, charts = parts(fit, loss=loss, reject_below=0.6)
    assert list(grids[0].headers) == ["True class", *labels, "ask", "Rejected"]
    assert "against 0.1 for the best constant decision, which is always ask" in lead
    assert grids[-2].rows[0][0] == "20"
    assert grids[-1].rows[0][0] == "10"
    assert "Decide ask" in charts["regions"]
    assert "none is left" in parts(fit, reject_below=1)[0]


def test_many_classes_get_a_list_of_the_commonest_mistakes():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(40), 10)
    fit = po.fit(po.GaussianClassifier("y ~ x"), {"x": y + rng.normal(size=400), "y": y})
    _, grids, charts = parts(fit)
    assert len(grids[0].rows) == 12
    assert all(abs(int(truth) - int(decided)) in (1, 2) for truth, decided, *_ in grids[0].rows)
    assert "regions" in charts
