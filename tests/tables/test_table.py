import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from posterity.tables.errors import PosterityError
from posterity.tables.read import ReadOptions, as_table

DAY = pd.Timestamp("2024-01-02")


@pytest.mark.parametrize(
    ("column", "kind", "expected"),
    [
        (np.array([1, 2], np.uint8), "int64", [1, 2]),
        (np.array([0.5, 2], np.float32), "float64", [0.5, 2]),
        (pd.array([1, None], "Int32"), "float64", [1, None]),
        (pd.array([1, 2], "Int32"), "int64", [1, 2]),
        (pd.array([1.5, None], "float64[pyarrow]"), "float64", [1.5, None]),
        ([1.234, None], "float64", [1.234, None]),
        ([Decimal("1.5"), 2], "float64", [1.5, 2]),
        (np.ma.array([1.5, 2], mask=[0, 1]), "float64", [1.5, None]),
        (["1.5", "2"], "float64", [1.5, 2]),
        ([True, False], "bool", [True, False]),
        ([True, None], "boolean", [True, None]),
        (["b", None, "NA"], "category", ["b", None, "NA"]),
        (["4", "6", "4"], "category", ["4", "6", "4"]),
        ([datetime.date(2024, 1, 2), None], "datetime64", [DAY, None]),
        (["2024-01-02"], "datetime64", [DAY]),
        (pd.to_datetime(["2024-01-02 01:00"]).tz_localize("CET"), "datetime64", [DAY]),
        (pd.period_range("2024-01-02", periods=1), "datetime64", [DAY]),
        (pd.to_timedelta(["1min"]), "float64", [60]),
    ],
)
def test_columns_take_a_normal_type(column, kind, expected):
    for data in ({"x": column}, pd.DataFrame({"x": column})):
        found = as_table(data).select(["x"]).frame["x"]
        assert str(found.dtype).startswith(kind)
        assert [None if pd.isna(cell) else cell for cell in found] == expected


def test_polars_frames():
    order = pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"]))
    data = pl.DataFrame({"n": [1, None], "g": ["b", "a"], "order": order, "day": [DAY.date()] * 2, "ok": [True, None]})
    frame = as_table(data).select(data.columns).frame
    assert frame.iloc[0].tolist() == [1.0, "b", "low", DAY, True]
    assert frame.iloc[1].isna().tolist() == [True, False, False, False, True]
    assert (list(frame["g"].cat.categories), list(frame["order"].cat.categories)) == (["a", "b"], ["low", "high"])


def test_numbers_are_not_copied():
    frame = pd.DataFrame({"x": np.arange(5.0), "n": np.arange(5)})
    selected = as_table(frame).select(["x", "n"]).frame
    assert all(np.shares_memory(frame[name].to_numpy(), selected[name].to_numpy()) for name in frame)


def test_scalars_broadcast_and_empty_rows_stay():
    assert as_table({"x": [1, 2], "g": "a"}).select(["g"]).frame["g"].tolist() == ["a", "a"]
    assert len(as_table({"x": 1, "g": "a"})) == 1
    assert len(as_table({"x": [None, 1.0]}).select(["x"])) == 2


def test_headers_resolve_loosely_only_when_that_is_unique():
    table = as_table(pd.DataFrame([[1, 2, 3, 4, 5]], columns=["Unnamed: 0", " Speed  km/h", "ab", "AB", 7]))
    assert table.columns == [" Speed  km/h", "ab", "AB", "7"]
    assert table.select(["speed km/h", "AB"]).frame.to_dict("list") == {"speed km/h": [2], "AB": [4]}
    with pytest.raises(PosterityError, match="any of the columns 'ab', 'AB'"):
        table.resolve("Ab")
    with pytest.raises(PosterityError, match="Did you mean ' Speed  km/h'"):
        table.resolve("Speed km")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"x": [1, "oops", 3]}, index=list("abc")), r"'oops' in row 2 \(index 'b'\)"),
        ({"x": ["1.5", "?", "2"]}, r"'\?' in row 2"),
        ({"x": ["130", "165", "150"]}, "stores numbers as text"),
        ({"x": np.r_[np.zeros(40_000), np.inf]}, "infinite value inf in row 40001"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "differ in length"),
        ({"x": np.zeros((2, 2))}, "shape"),
        ({"x": [[1, 2], [3]]}, "several values in one cell"),
        ({"x": [1j]}, "complex"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], index=[1, 0])}, "different indexes"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "repeated"),
        (np.zeros((2, 2)), "not a table"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(PosterityError, match=message):
        as_table(data).select(["x"])


def test_labels_missing_numbers_and_look_alikes():
    assert as_table({"x": [1, "2+", 1]}).select(["x"], ["x"]).frame["x"].tolist() == ["1", "2+", "1"]
    marked = as_table({"x": [1, -999]}, ReadOptions(missing=-999)).select(["x"])
    assert marked.frame["x"].isna().tolist() == [False, True]
    assert "'Dream', 'dream'" in as_table({"g": ["Dream", "dream", "Biscoe"]}).select(["g"]).notes[0]
