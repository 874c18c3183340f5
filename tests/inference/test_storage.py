"""Saved fits. The round trip of every catalog model is in the contract test."""

import io
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import posterity as po
from posterity.inference.datasets import Group
from posterity.inference.storage.netcdf import file_image, read_group

SAVED = Path(__file__).parent / "saved"
FORMAT_1 = SAVED / "format-1"


@pytest.fixture
def saved(line, tmp_path):
    po.fit(po.Regression("y ~ bs(x, df=4) + g"), line, seed=3).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("format-*/*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_fits_in_every_format_open_whole(path, penguins):
    """These files are never made again: a later format adds a folder, and a migration that keeps this test passing.

    The later formats' files are format 1's, saved again.
    """
    fit, expected = po.load(path), json.loads((FORMAT_1 / "expected.json").read_text())[path.stem]
    rows = po.read(penguins).dropna().iloc[::8]
    assert (repr(fit.model), fit.method, fit.rows_used) == (expected["model"], expected["method"], len(rows))
    np.testing.assert_allclose(fit.estimates, expected["estimates"], rtol=1e-7)
    np.testing.assert_allclose(
        fit.predict(rows[:3]).to_frame().select_dtypes(float), expected["predicted"], 1e-6, 1e-12
    )
    assert fit.given(rows).rows_used == len(rows)
    assert len(fit.idata["posterior"].data_vars)


@pytest.mark.parametrize("path", sorted(SAVED.glob("many-levels/*.nc")), ids=lambda path: path.stem)
def test_fits_with_many_levels_open_whole(path):
    """Format 2 holds their matrices written out, and format 3 indexed. These are never made again either."""
    fit, expected = po.load(path), json.loads((path.parent / "expected.json").read_text())[path.stem]
    np.testing.assert_allclose(fit.estimates, expected["estimates"], 1e-7, 1e-9)
    predicted = fit.predict(fit.rows.table.frame[:3]).to_frame().select_dtypes(float)
    np.testing.assert_allclose(predicted, expected["predicted"], 1e-6, 1e-12)
    assert fit.posterior.evidence().value == pytest.approx(expected["evidence"])


labels = st.one_of(st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=6), st.integers(-5, 5))


@given(st.lists(labels, min_size=2, max_size=4, unique_by=str), st.sampled_from(["auto", "ml", "map"]), st.booleans())
def test_a_round_trip_changes_nothing(tmp_path_factory, levels, method, rows):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("trip") / "fit.nc"
    columns = {
        "g": pd.Categorical(np.resize(np.array(levels, dtype=object), 24), levels),
        "$array": rng.random(24) < 0.5,
    }
    data = pd.DataFrame({**columns, "day": pd.date_range("2020-01-01", periods=24), "y": rng.random(24) + 1})
    model = po.Regression("log(y) ~ g + poly(day, 2) + `$array`", priors={"$array": po.Prior("Normal", sigma=2)})
    fit = po.fit(model, data, method, draws=40, seed=1)
    fit.save(path, rows=rows)
    loaded = po.load(path)
    assert (loaded.model, loaded.seed, loaded.account) == (model, 1, fit.account)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(data).to_frame(), fit.predict(data).to_frame())
    xr.testing.assert_equal(loaded.idata["posterior"].to_dataset(), fit.idata["posterior"].to_dataset())
    assert loaded.loo(None if rows else data).elpd == pytest.approx(fit.loo().elpd)


def test_arviz_opens_it_and_it_can_be_replaced_compared_and_reported(saved, line, tmp_path):
    assert "sigma" in az.summary(xr.load_datatree(saved), kind="stats").index
    fit = po.load(saved)
    fit.save(saved)
    result = po.compare({"saved": po.load(saved), "flat": po.Regression("y ~ 1")}, line)
    assert "Use saved" in po.report(result, tmp_path / "report.html").read_text()


def test_without_rows_no_training_value_is_in_the_file(line, tmp_path):
    po.fit(po.Regression("y ~ x"), line).save(tmp_path / "fit.nc", rows=False)
    content = (tmp_path / "fit.nc").read_bytes()
    assert not any(value.tobytes() in content for value in line[["x", "y"]].to_numpy().ravel())


def test_loading_and_predicting_import_no_pymc(saved):
    code = (
        "import sys, posterity as po; po.load(sys.argv[1]).predict({'x': 1, 'g': 'a'}).interval(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, saved], text=True).split()
    assert not {"pymc", "pytensor", "arviz", "xarray", "matplotlib"} & set(modules)


def edited(path, change):
    tree = xr.load_datatree(path)
    state = json.loads(tree["posterity/state"].values.tobytes())
    change(state)
    arrays = tree["posterity"].to_dataset().drop_vars("state")
    tree["posterity"] = arrays.assign(state=("state_index", np.frombuffer(json.dumps(state).encode(), np.uint8)))
    tree.to_netcdf(path)


def test_a_file_cannot_smuggle_code(saved, tmp_path):
    code = f"I(open({str(tmp_path / 'made')!r}, 'w'))"
    edited(saved, lambda state: state["posterior"]["setup"]["design"]["inputs"][0].update(text=code))
    with pytest.raises(po.PosterityError, match="not allowed"):
        po.load(saved).predict({"x": 1, "g": "a"}).mean  # noqa: B018
    edited(saved, lambda state: state["model"].update(formula=f"y ~ {code}"))
    with pytest.raises(po.PosterityError, match="not allowed"):
        po.load(saved)
    assert not (tmp_path / "made").exists()


def test_files_that_are_not_whole_fits_get_a_clear_error(saved, tmp_path, penguins):
    whole = saved.read_bytes()
    for size in (0, 100, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut.nc").write_bytes(whole[:size])
        with pytest.raises(po.PosterityError, match=r"cut short|not a saved fit"):
            po.load(tmp_path / "cut.nc")
    xr.Dataset({"a": ("b", [1])}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    for path, message in (
        (tmp_path / "foreign.nc", "not a fit saved by"),
        (penguins, "not a saved fit"),
        ("no", "Cannot read"),
    ):
        with pytest.raises(po.PosterityError, match=message):
            po.load(path)
    edited(saved, lambda state: state.pop("posterior"))
    with pytest.raises(po.PosterityError, match="damaged"):
        po.load(saved)
    with h5py.File(saved, "r+") as file:
        file.attrs["posterity_format"] = 99
    with pytest.raises(po.PosterityError, match=r"version 99.*Upgrade"):
        po.load(saved)


def test_a_full_disk_leaves_the_earlier_file_whole(saved, penguins):
    before = saved.read_bytes()
    done = subprocess.run(
        [sys.executable, "-B", "-m", "posterity", "fit", penguins, "body_mass_g ~ sex", "--save", saved],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, saved.read_bytes(), os.listdir(saved.parent)) == (2, before, ["fit.nc"])
    assert "Cannot write" in done.stderr


def test_a_subclass_is_not_saved_as_its_parent(line, tmp_path):
    fit = po.fit(po.Regression("y ~ x"), line)
    impostor = type("Regression", (po.Regression,), {})("y ~ x")
    with pytest.raises(po.PosterityError, match="Only a catalog model"):
        po.Fit(impostor, fit.posterior, fit.request, fit.account, fit.rows).save(tmp_path / "fit.nc")


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.nc")), ids=lambda path: path.stem)
def test_a_fit_is_written_as_xarray_wrote_it(path, tmp_path):
    fit = po.load(path)
    fit.save(tmp_path / "again.nc")
    with xr.open_datatree(path) as first, xr.open_datatree(tmp_path / "again.nc") as again:
        assert again.attrs == {"posterity_format": 3} and list(again.children) == list(first.children)
        for name, node in fit.idata_with().children.items():
            xr.testing.assert_equal(again[name].to_dataset(), node.to_dataset())
        for name in first.children.keys() - {"posterity"}:
            xr.testing.assert_identical(again[name].to_dataset(), first[name].to_dataset())
            assert dict(again[name].to_dataset().dtypes) == dict(first[name].to_dataset().dtypes)
        for name, values in fit.draws.values.items():
            assert list(first["posterior"][name].dims[2:]) == fit.draws.dims[name]
            np.testing.assert_array_equal(first["posterior"][name].values.ravel(), values.ravel())


def test_the_variables_in_a_file_do_not_grow_with_the_columns(tmp_path):
    def variables(columns):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, columns))).add_prefix("x")
        po.fit(po.Regression("x0 ~ ."), frame, draws=8).save(tmp_path / "fit.nc")
        with h5py.File(tmp_path / "fit.nc") as file:
            return list(file["posterity"])

    assert variables(40) == variables(3)


def test_any_array_reads_the_same_here_and_in_xarray():
    variables = {
        "flags": (("größe", "bare"), np.array([[True, False, True], [False, False, True]])),
        "turned": (("bare", "größe"), np.array([[1, np.nan, 3], [4, 5, -np.inf]], np.float32).T),
        "nothing": (("empty",), np.zeros(0)),
    }
    group = Group(variables, {"größe": ["a/b", "é"]}, {"names": ["u", "v"]})
    content = io.BytesIO(file_image({}, {"g": group}))
    xr.testing.assert_identical(xr.load_dataset(content, engine="h5netcdf", group="g"), xr.Dataset(*group))
    with h5py.File(content) as file:
        xr.testing.assert_equal(xr.Dataset(*read_group(file["g"])), xr.Dataset(*group))
