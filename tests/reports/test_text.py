"""The terminal, the notebook and JSON."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from rich.cells import cell_len

import posterity as po
from posterity.reports.blocks import Grid
from posterity.reports.marks import told_apart
from posterity.reports.records import checks_record, comparison_record, fit_record
from posterity.reports.text import blocks_text, comparison_text, fit_text


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(name)).removeprefix(name).split()


def test_an_interval_keeps_the_digits_that_matter():
    values = np.random.default_rng(0).normal(size=100)
    fit = po.fit(po.Regression("y ~ 1"), {"y": 103.19 + 5 * (values - values.mean()) / values.std(ddof=1)})
    assert row(repr(fit), "Intercept") == ["103.19", "0.50", "102.36", "104.02"]
    assert row(fit_text(fit, 0.95), " ")[-2:] == ["2.5%", "97.5%"]


def test_a_comparison_states_its_verdict_directions_and_errors(curves, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = comparison_text(curves)
    assert max(map(len, text.splitlines())) <= 80
    assert " ".join(text.split()).startswith(curves.verdict)
    assert "higher is better" in text and "lower is better" in text
    score, _, error = row(text, "degree 2 *")[:3]
    assert [int(score), int(error)] == curves.table.loc["degree 2", ["elpd_loo", "se"]].round().tolist()


def test_an_empty_figure_has_its_reason(penguins):
    flat = po.Regression("body_mass_g ~ sex", priors={"Intercept": po.Prior("Flat")})
    comparison = po.compare({"flat": flat, "weak": po.Regression("body_mass_g ~ sex")}, penguins)
    assert re.search(r"No Log evidence.* for flat\. A flat prior is improper", " ".join(repr(comparison).split()))
    record = json.loads(json.dumps(comparison_record(comparison), allow_nan=False))
    assert record["table"]["flat"]["log_evidence"] is None
    assert "improper" in record["reasons"]["flat"]["log_evidence"]


def test_labels_cannot_drive_the_terminal_or_the_notebook(awkward):
    fit = awkward.fits[awkward.recommended]
    for result in (awkward, fit, fit.check()):
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", repr(result))
        assert not re.search("<(img|script|/svg|b>\\$)", result._repr_html_())
    assert "_[bold red]x[/]" in repr(fit)
    assert "\\x1b[31m[link=x]plain" in repr(awkward)


def test_wide_characters_and_line_ends_line_up():
    grid = Grid(["name", "value", "count"], [["日本", "0.3333", "123456"], ["a\nb", "", "7"]], prose=[0])
    lines = blocks_text([grid]).splitlines()
    assert [line.split() for line in lines] == [
        ["name", "value", "count"],
        ["日本", "0.3333", "123456"],
        ["a\\nb", "7"],
    ]
    assert len(set(map(cell_len, lines))) == 1


def test_a_record_keeps_every_digit_and_every_row(several, penguins):
    record = json.loads(json.dumps(fit_record(several), allow_nan=False))
    assert record["estimates"] == several.estimates.to_dict()
    assert [record[f"rows_{which}"] for which in ("read", "used", "dropped")] == [344, 333, 11]
    assert (record["missing"]["sex"], record["method"], record["seed"]) == (11, "exact", 1)
    point = fit_record(po.fit(several.model, penguins, method="ml"))
    assert point["summary"]["sigma"]["sd"] is None and point["log_evidence"] is None
    findings = json.loads(json.dumps(checks_record(several.check()), allow_nan=False))
    assert [each["message"] for each in findings] == [each.message for each in several.check()]


@pytest.mark.parametrize(
    ("action", "absent"),
    [("repr(fit)", "matplotlib arviz arviz_stats pymc jinja2"), ("po.report(fit)", "matplotlib.pyplot pymc pytensor")],
)
def test_output_imports_nothing_heavy(penguins, tmp_path, action, absent):
    script = f"""import sys, posterity as po
fit = po.fit(po.Regression("body_mass_g ~ flipper_length_mm"), sys.argv[1])
{action}
print(sorted(set(sys.argv[2:]) & set(sys.modules)))"""
    command = [sys.executable, "-c", script, str(penguins), *absent.split()]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_long_names_are_printed_once(line, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    long = "a model whose name takes up more than half of the terminal"
    text = comparison_text(po.compare({"line": po.Regression("y ~ x"), long: po.Regression("y ~ z")}, line))
    rows = [each for each in text.splitlines() if each.startswith("2  ")]
    assert sum(long in each for each in rows) == 1
    assert 1 < len(rows) < 5


def test_names_that_differ_only_in_the_middle_stay_distinct_on_a_chart():
    names = [f"height ~ age + ({terms} | Subject) + season" for terms in ("1", "1 + age", "1 + age + dose")]
    shown = told_apart([*names, "short"], 24)
    assert len(set(shown)) == 4
    assert max(map(len, shown)) <= 24
