"""The command line, as a user meets it."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity.cli import main
from posterity.models.catalog import CATALOG

MASS = "body_mass_g ~ flipper_length_mm"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["posterity", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return command


def test_the_main_job(run, penguins, tmp_path):
    code, out, _ = run("report", penguins, MASS, "--degree", "0..6")
    assert code == 0
    assert "344 rows read, 342 used, 2 dropped" in out
    assert "Use degree 2" in out
    assert "Use degree 2" in (tmp_path / "report.html").read_text()


def test_fit_prints_one_json_object_that_matches_python(run, penguins):
    record = json.loads(run("fit", penguins, MASS, "--degree", "2", "--json")[1])
    assert (record["rows_used"], record["method"]) == (342, "exact")
    assert record["estimates"] == po.fit(po.Polynomial(MASS, 2), penguins).estimates.to_dict()


def test_printed_intervals_show_the_digits_that_matter(run, tmp_path):
    pd.DataFrame({"y": 103.19 + np.resize([-5.0, 5], 100)}).to_csv("y.csv", index=False)
    assert "102.3" in run("fit", "y.csv", "y ~ 1")[1]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["species ~ bill_length_mm + bill_depth_mm"], {"logistic", "lda", "qda", "naive-bayes"}),
        ([MASS, f"{MASS} + sex"], {MASS, f"{MASS} + sex"}),
        ([MASS, "--model", "regression", "--model", "robust"], {"regression", "robust"}),
        ([MASS, "--alpha", "1,100"], {"alpha 1", "alpha 100"}),
    ],
)
def test_compare_names_its_candidates(run, penguins, arguments, names):
    out = run("compare", penguins, *arguments, "--json")[1]
    assert json.loads(out)["recommended"] in names
    assert all(f'"{name}"' in out for name in names)


@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("I(year > 2007) ~ bill_length_mm", "Logistic"),
        (f"{MASS} + (1 | species)", "Multilevel"),
        ("sex + island", "Categorical"),
    ],
)
def test_the_response_chooses_the_model(run, penguins, formula, model):
    assert run("fit", penguins, formula, "--save", "fit.nc")[0] == 0
    assert type(po.load("fit.nc").model).__name__ == model


def test_predict_gives_a_row_for_each_row_and_says_what_it_could_not_do(run, penguins):
    run("fit", penguins, MASS, "--save", "fit.nc")
    code, out, err = run("predict", "fit.nc", penguins, "--keep", "island", "--prob", "0.5")
    frame, expected = pd.read_csv(io.StringIO(out)), po.load("fit.nc").predict(penguins)
    assert (code, list(frame)[:2]) == (0, ["island", "mean"])
    np.testing.assert_allclose(frame[["lower", "upper"]].T, expected.interval(0.5))
    assert "2 without a prediction" in err


def test_predict_decides_under_a_loss(run, penguins, tmp_path):
    (tmp_path / "loss.csv").write_text("truth,male,female\nfemale,9,0\nmale,0,1\n")
    run("fit", penguins, "sex ~ bill_depth_mm + body_mass_g", "--model", "lda", "--save", "fit.nc")
    assert run("predict", "fit.nc", penguins, "--loss", "loss.csv", "--reject-below", "0.6", "-o", "out.csv")[0] == 0
    frame = pd.read_csv("out.csv")
    np.testing.assert_array_equal(frame["rejected"], frame[["p(female)", "p(male)"]].max(axis=1) <= 0.6)
    np.testing.assert_array_equal(frame["decision"] == "male", frame["p(male)"] > 0.9)


def test_a_bad_row_leaves_no_output(run, penguins, tmp_path):
    run("fit", penguins, "body_mass_g ~ island", "--save", "fit.nc")
    (tmp_path / "new.csv").write_text("island\n" + "Dream\n" * 99 + "Atlantis\n")
    code, out, err = run("predict", "fit.nc", "new.csv", "-o", "out.csv")
    assert (code, out, (tmp_path / "out.csv").exists()) == (2, "", False)
    assert "'Atlantis' in row 100" in err


def test_models_lists_and_describes_the_catalog(run):
    assert [line.split()[0] for line in run("models")[1].splitlines()] == list(CATALOG)
    assert "1 / beta" in run("models", "polynomial")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "missing.csv", "y ~ x"], "missing.csv"),
        (["fit", "empty.csv", "y ~ x"], "empty"),
        (["fit", "d.csv", "y ~ w"], "no column 'w'"),
        (["fit", "d.csv", "y ~ x", "--model", "ols"], "no model 'ols'"),
        (["fit", "d.csv", "y ~ x", "--model", "polynomial"], "needs --degree"),
        (["fit", "d.csv", "y ~ x", "--degree", "0..3"], "compare"),
        (["fit", "d.csv", "y ~ x", "--degree", "two"], "--degree takes"),
        (["fit", "d.csv", "y ~ x", "--model", "lda", "--degree", "2"], "takes --degree"),
        (["compare", "d.csv", "y ~ x", "--degree", "0..99999999"], "Too many"),
        (["fit", "d.csv", "y ~ x", "--save", "d.csv"], "overwrite"),
        (["report", "d.csv", "y ~ x", "-o", "./d.csv"], "overwrite"),
        (["report", "d.csv", "y ~ x", "-o", "nowhere/r.html"], "does not exist"),
        (["predict", "d.csv", "d.csv"], "not a saved fit"),
        (["fit", "d.csv"], "Missing argument"),
    ],
)
def test_bad_input_exits_with_2_and_a_short_message(run, line, tmp_path, words, message):
    line.to_csv("d.csv", index=False)
    (tmp_path / "empty.csv").touch()
    code, out, err = run(*words)
    assert (code, out) == (2, "")
    assert message in err
    assert len(err) < 500


def test_standard_input_and_reading_flags(line):
    text = line.to_csv(index=False, sep="|", decimal=",")
    words = ["fit", "-", "y ~ x", "--json", "--separator", "|", "--decimal", ","]
    out = subprocess.check_output([sys.executable, "-m", "posterity", *words], input=text, text=True)
    assert json.loads(out)["estimates"] == po.fit(po.Regression("y ~ x"), line).estimates.to_dict()


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "posterity", "--help"], capture_output=True, text=True
    )
    assert "report" in done.stdout
    assert "numpy" not in done.stderr


def test_a_mixture_decides_among_its_components(run, penguins):
    po.fit(po.Mixture("flipper_length_mm", 2), penguins, draws=1000, seed=1).save("fit.nc")
    frame = pd.read_csv(io.StringIO(run("predict", "fit.nc", penguins, "--reject-below", "0.9")[1])).dropna(
        subset="label"
    )
    assert frame["rejected"].any()
    assert frame["rejected"].equals(frame[["p(0)", "p(1)"]].max(axis=1) <= 0.9)


def test_notes_suit_the_command(run, line):
    line.assign(cylinders=["rotary", *np.resize([4, 6, 8], 59)]).to_csv("data.csv")
    ranked = " ".join(run("info", "data.csv", "--target", "y")[1].split())
    assert "'cylinders' was taken as labels" in ranked
    assert "C(" not in ranked
    assert "Note" not in run("fit", "data.csv", "y ~ x")[1]
    line.rename(columns={"z": ""}).to_csv("data.csv")
    assert "without a name" in run("fit", "data.csv", "y ~ .")[1]


def test_predict_is_silent_about_columns_that_it_does_not_use(run, line):
    po.fit(po.Regression("y ~ x"), line).save("fit.nc")
    line.loc[0, ["z", "g"]] = np.nan
    line.to_csv("new.csv", na_rep="NA", index=False)
    assert run("predict", "fit.nc", "new.csv")[2] == "60 rows read, none dropped.\n"
    assert "NA was read as missing in 'g'" in run("predict", "fit.nc", "new.csv", "--keep", "g")[2]
