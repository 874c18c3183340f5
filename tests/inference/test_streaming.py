"""One merge, three uses: updating, files read in chunks, and a cluster. Each must give the in-memory answer."""

import json
import os
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import posterity as po
from posterity.inference import updating
from posterity.tables import source

MODELS = {
    "terms": po.Regression("log(y) ~ x * g + scale(z)"),
    "splines": po.Regression("y ~ bs(x, df=5) + cr(z, df=4)"),
    "ridge": po.Polynomial("y ~ x + z", 3, alpha=po.Prior("Gamma", alpha=2, beta=1)),
    "gaussian": po.Gaussian("x + z"),
    "table": po.Categorical("g + h"),
    "qda": po.GaussianClassifier("g ~ x + z + h", covariance="full"),
}


@pytest.fixture(scope="module")
def sorted_rows():
    """Sorted by x, with a level that first appears at the end, some gaps, and one gross outlier."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(1990, 2020, 3000))
    frame = pd.DataFrame(
        {"x": x, "z": rng.normal(size=3000), "g": np.where(x < 2019, rng.choice(["b", "c"], 3000), "a")}
    )
    frame = frame.assign(h=rng.choice(["u", "v"], 3000), y=50 + (x - 2000) + rng.normal(size=3000))
    frame.loc[::500, "z"] = np.nan
    frame.loc[1234, "y"] += 400
    return frame


@pytest.fixture(scope="module")
def files(sorted_rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    sorted_rows.to_csv(folder / "one.csv", index=False)
    sorted_rows.to_parquet(folder / "one.parquet", row_group_size=250)
    for suffix in ("csv", "parquet"):
        (folder / suffix).mkdir()
        for number in range(3):
            part = sorted_rows.iloc[1000 * number : 1000 * (number + 1)]
            getattr(part, f"to_{suffix}")(folder / suffix / f"{number}.{suffix}", index=False)
    return folder


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(source, "LARGE_BYTES", 1000)
    monkeypatch.setattr(source, "CHUNK_BYTES", 1 << 15)
    monkeypatch.setattr(source, "_PIECE_CHUNKS", 1)


def assert_same(fit, expected, rows=None):
    pd.testing.assert_series_equal(fit.estimates, expected.estimates, rtol=1e-8, atol=1e-11)
    assert fit.log_evidence == pytest.approx(expected.log_evidence, rel=1e-10)
    assert str(fit.account) == str(expected.account)
    np.testing.assert_allclose(fit.loo(rows).elpd_i, expected.loo().elpd_i, rtol=1e-8, atol=1e-8)


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(
    ("name", "path"),
    [*((name, "one.parquet") for name in MODELS), ("terms", "one.csv"), ("qda", "csv"), ("terms", "parquet")],
)
def test_streaming_gives_the_in_memory_answer(sorted_rows, files, name, path):
    fit = po.fit(MODELS[name], files / path)
    assert not fit.rows.in_memory
    assert_same(fit, po.fit(MODELS[name], sorted_rows))


@pytest.mark.usefixtures("everything_is_large")
def test_comparison_and_report_stream(sorted_rows, files, tmp_path):
    models = {f"degree {m}": po.Polynomial("y ~ x", m) for m in range(3)}
    streamed = po.compare(models, files / "one.parquet")
    pd.testing.assert_frame_equal(streamed.table, po.compare(models, sorted_rows).table, rtol=1e-8, atol=1e-4)
    assert f"Use {streamed.recommended}" in po.report(streamed, tmp_path / "report.html").read_text()


def test_a_few_columns_of_a_large_file_are_simply_loaded(sorted_rows, files):
    chunked = source.ChunkedFiles(source.Files(*source.find_inputs(files / "csv"), source.ReadOptions()))
    fit = po.fit(MODELS["terms"], chunked)
    assert fit.rows.in_memory
    assert_same(fit, po.fit(MODELS["terms"], sorted_rows))


@pytest.mark.usefixtures("everything_is_large")
def test_a_model_that_cannot_stream_says_what_can_be_done(files):
    with pytest.raises(po.PosterityError, match=r"cannot stream.*sample"):
        po.fit(po.RobustRegression("y ~ x"), files / "one.parquet")


@pytest.mark.usefixtures("everything_is_large")
def test_a_bad_row_deep_in_a_folder_is_named(sorted_rows, tmp_path):
    sorted_rows.iloc[:1000].to_parquet(tmp_path / "0.parquet")
    sorted_rows.assign(y=sorted_rows.y.where(sorted_rows.index != 2500, -1)).iloc[1000:].to_parquet(
        tmp_path / "1.parquet"
    )
    with pytest.raises(po.PosterityError, match=r"row 1501 of .*1\.parquet"):
        po.fit(po.Regression("log(y) ~ x"), tmp_path)


BOOK = po.Polynomial("y ~ x + g", 2, alpha=0.01, priors={"sigma": po.Prior("Exponential", lam=1)}, standardize=False)


@pytest.mark.parametrize("method", ["auto", "ml", "map", "evidence"])
def test_updating_equals_one_fit_under_the_same_priors(line, method):
    line = line.sort_values("x")
    fit = po.fit(BOOK, line[:20], method).update(line[20:21]).update(line[21:])
    whole = po.fit(BOOK, line, method)
    pd.testing.assert_frame_equal(fit.summary(), whole.summary(), rtol=1e-6)
    np.testing.assert_allclose(fit.loo().elpd_i, whole.loo().elpd_i, rtol=1e-6)
    assert fit.rows_used == 60
    assert not fit.predict(line).extrapolated.any()


def test_an_update_keeps_the_first_basis_and_is_certified(line):
    first = po.fit(po.Regression("y ~ scale(x) + g"), line[:30])
    fit = first.update(line[30:])
    assert fit.log_evidence - first.log_evidence == pytest.approx(
        sum(first.update(line[30:k]).predict(line[k : k + 1]).logpdf(line.y[k])[0] for k in range(31, 60))
        + first.predict(line[30:31]).logpdf(line.y[30])[0]
    )
    assert fit.verify()
    with pytest.raises(po.PosterityError, match="'g' is 'new'"):
        fit.update(line.assign(g="new"))


def test_a_fit_without_its_rows_takes_them_again_and_checks_them(line, tmp_path, monkeypatch):
    monkeypatch.setattr(updating, "KEPT_VALUES", 0)
    po.fit(BOOK, line[:30]).save(tmp_path / "fit.nc", rows=False)
    fit = po.load(tmp_path / "fit.nc").update(line[30:])
    assert_same(fit, po.fit(BOOK, line), rows=line)
    assert fit.loo(line[::-1]).elpd == pytest.approx(fit.loo(line).elpd)
    assert len(fit.check(line))
    with pytest.raises(po.PosterityError, match="no longer holds"):
        fit.loo()
    for other in (line[1:], line.assign(y=line.y[::-1].to_numpy()), line.assign(x=-line.x, y=-line.y)):
        with pytest.raises(po.PosterityError, match="not the same rows"):
            fit.loo(other)


@pytest.mark.usefixtures("everything_is_large")
def test_updating_does_not_revisit_a_streamed_file(sorted_rows, tmp_path):
    rows = sorted_rows.sample(frac=1, random_state=0)
    rows[:2000].to_parquet(tmp_path / "old.parquet", index=False)
    fit = po.fit(BOOK, tmp_path / "old.parquet")
    (tmp_path / "old.parquet").unlink()
    assert_same(fit.update(rows[2000:]), po.fit(BOOK, rows), rows=rows)


@pytest.fixture(scope="module")
def client():

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.mark.parametrize("name", ["terms", "qda"])
def test_a_dask_frame_gives_the_in_memory_answer(sorted_rows, client, name):

    with client.as_current():
        fit = po.fit(MODELS[name], dd.from_pandas(sorted_rows, npartitions=5), scheduler=client)
        assert_same(fit, po.fit(MODELS[name], sorted_rows))


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("path", ["one.parquet", "parquet", "csv"])
def test_workers_read_files_for_themselves(sorted_rows, files, client, path):
    with get_task_stream(client) as stream:
        fit = po.fit(MODELS["terms"], files / path, scheduler=client)
    assert len(stream.data) >= 9
    assert_same(fit, po.fit(MODELS["terms"], sorted_rows))


def test_independent_work_does_not_depend_on_the_workers(line, client):
    models = {f"degree {m}": po.Polynomial("y ~ x", m) for m in range(3)}
    here, there = (po.compare(models, line, folds=4, seed=1, scheduler=each) for each in (None, client))
    pd.testing.assert_frame_equal(here.table, there.table)
    groups = po.fit_groups(models["degree 1"], line, by="g", seed=1, scheduler=client)
    assert list(groups) == ["a", "b", "c"]
    pd.testing.assert_series_equal(groups["b"].estimates, po.fit(models["degree 1"], line[line.g == "b"]).estimates)
    pd.testing.assert_frame_equal(groups["a"].calibrate(20), groups["a"].calibrate(20, scheduler=client))


def test_the_command_line_takes_a_scheduler(penguins, client):
    command = [
        sys.executable,
        "-m",
        "posterity",
        "compare",
        penguins,
        "body_mass_g ~ bill_length_mm",
        "--degree",
        "1..2",
    ]
    options = ["--json", "--seed", "1", "--folds", "3"]
    outputs = [
        subprocess.check_output([*command, *options, *more]) for more in ([], ["--scheduler", client.scheduler.address])
    ]
    assert json.loads(outputs[0]) == json.loads(outputs[1])


def test_a_worker_that_dies_in_mid_fit_changes_nothing(sorted_rows, client, tmp_path):

    marker = tmp_path / "died"

    def die_once(part):
        if 2000 in part.index and not marker.exists():
            marker.touch()
            os._exit(1)
        return part

    frame = dd.from_pandas(sorted_rows, npartitions=6)
    fit = po.fit(MODELS["ridge"], frame.map_partitions(die_once, meta=frame._meta), scheduler=client)
    assert marker.exists()
    pd.testing.assert_series_equal(
        fit.estimates, po.fit(MODELS["ridge"], frame, scheduler=client).estimates, rtol=0, atol=0
    )
    assert_same(fit, po.fit(MODELS["ridge"], sorted_rows))
