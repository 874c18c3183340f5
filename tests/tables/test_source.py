import gzip
import io
import pickle
import sys
import time

import numpy as np
import pandas as pd
import pytest
from cloudpickle import dumps
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from posterity.tables import source as sources
from posterity.tables.errors import PosterityError
from posterity.tables.read import as_table
from posterity.tables.source import Source, open_source
from posterity.tables.table import Table
from posterity.tables.threads import in_threads

ROWS = [f"{at},{'ab'[at // 200]},{at % 9 + 1}/1/2024" for at in range(400)]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 100)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 1500)
    monkeypatch.setattr(sources, "_PIECE_CHUNKS", 1)


def outcome(source, name):
    try:
        chunks = list(source.map(lambda chunk: chunk.select([name]), [name]))
    except PosterityError as error:
        return str(error)
    cells = [None if pd.isna(cell) else cell for chunk in chunks for cell in chunk.frame[name]]
    places = [chunk.where(at) for chunk in chunks for at in range(len(chunk))]
    return cells, places, {(chunk.frame[name].dtype.kind) for chunk in chunks}


class InPieces:
    """Reads as a cluster does."""

    def __init__(self, source):
        self.source = source

    def map(self, function, names):
        return [result for job in self.source.jobs(function, names) for result in pickle.loads(dumps(job))()]


def assert_same_as_in_memory(path):
    chunked, whole = open_source(path), as_table(path)
    assert isinstance(chunked, Source) and isinstance(whole, Source) and not isinstance(chunked, Table)
    assert chunked.columns == whole.columns
    for name in whole.columns:
        assert outcome(chunked, name) == outcome(whole, name) == outcome(InPieces(chunked), name)
    assert set(chunked.notes) == set(whole.notes)


@pytest.mark.parametrize(
    "late",
    [
        *("1.5,c,25/1/2024", ",,1/25/2024", "oops,7,never", "NA,NA,NA", "inf,é,", '"1,234",a,', "", ",,"),
        *('1,"two\nlines\n' + "and more\n" * 400 + '",', "007,a,", "Total,,"),
    ],
    ids=lambda late: late[:16],
)
@pytest.mark.parametrize("after", [0, 100])
def test_a_late_surprise_gives_what_it_does_in_memory(tmp_path, late, after):
    (path := tmp_path / "big.csv").write_text("\r\n".join(["Title", "x,g,day", *ROWS, late, *ROWS[:after]]), "utf-8")
    assert_same_as_in_memory(path)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["1", "2.5", "", "NA", "a", '"a,\nb"', "1.234", "true"]), min_size=1, max_size=4))
def test_any_sorted_column_gives_what_it_does_in_memory(tmp_path, runs):
    (path := tmp_path / "big.csv").write_text("x,y\n" + "".join(f"{cell},1\n" * 300 for cell in runs))
    assert_same_as_in_memory(path)


def test_compressed_and_late_code_page(tmp_path):
    (path := tmp_path / "big.csv.gz").write_bytes(
        gzip.compress("\n".join(["x,g,day", *ROWS, "1,größe,"]).encode("cp1252"))
    )
    assert_same_as_in_memory(path)
    assert outcome(open_source(path), "g")[0][-1] == "größe"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_one_text_file_is_shared_out_wherever_its_lines_can_be_found(tmp_path, end, encoding):
    rows = [row.replace(",b,", ',"größe,\nbreite",') for row in ROWS] + ROWS
    (path := tmp_path / "big.csv").write_text("\n".join(["x,g,day", *rows, "Total,,"]), encoding, newline=end)
    assert_same_as_in_memory(path)
    assert (len(open_source(path).jobs(len, ["x"])) > 3) == ("\n" in end and encoding != "utf-16")


def test_long_lines_are_read_in_chunks_too(tmp_path):
    (path := tmp_path / "wide.csv").write_text("x,g\n" + f"1,{'a' * 400}\n" * 600 + "\nSource: the lab\n")
    assert_same_as_in_memory(path)
    assert max(open_source(path).map(len, ["x"])) < 250


def test_a_stream_is_loaded_whole_however_large():
    assert isinstance(open_source(io.StringIO("\n".join(["x,g,day", *ROWS]))), Table)


def test_threads_keep_the_order_and_read_only_a_little_ahead():
    made = []
    results = in_threads(lambda at: time.sleep(0.002 * (at % 3)) or at, (made.append(at) or at for at in range(30)))
    assert next(results) == 0 and len(made) <= 5
    assert list(results) == list(range(1, 30))


def test_parquet_folder_with_keys(tmp_path):
    for year, last in ((2023, 5), (2024, None)):
        (tmp_path / f"year={year}").mkdir()
        frame = pd.DataFrame({"n": pd.array([*range(199), last], "Int64"), "g": ["a"] * 199 + [f"z{year}"]})
        frame["order"] = pd.Categorical(["low"] * 150 + ["high"] * 50, ["low", "high"])
        frame.to_parquet(tmp_path / f"year={year}" / "part.parquet", row_group_size=70)
    (tmp_path / "_SUCCESS").touch()
    assert_same_as_in_memory(tmp_path)
    source = open_source(tmp_path)
    assert source.estimated_rows == 400
    assert outcome(source, "year")[0] == [2023] * 200 + [2024] * 200
    assert outcome(source, "n")[1][-1] == f"row 200 of {tmp_path.name}/year=2024/part.parquet"
    assert set(source.map(lambda chunk: tuple(chunk.frame), ["N"])) == {("n",)}
    assert sum(source.map(len, [])) == 400


def test_a_bad_row_in_a_folder_is_named_with_its_file(tmp_path):
    (tmp_path / "2.csv").write_text("\n".join(["x,g,day", *ROWS]))
    (tmp_path / "10.csv").write_text("G,x,day\na,1,\nb,oops,\n")
    assert_same_as_in_memory(tmp_path)
    assert f"row 2 (line 3 of {tmp_path.name}/10.csv)" in outcome(open_source(tmp_path), "x")
    (tmp_path / "11.csv").write_text("x,other\n1,2\n")
    assert "11.csv does not have the same columns" in outcome(open_source(tmp_path), "g")


def test_estimate_progress_and_a_file_that_changes(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    np.savetxt(path := tmp_path / "[big].csv", np.ones((2000, 2)), delimiter=",", header="x,y")
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    source = open_source(path)
    assert source.estimated_rows == pytest.approx(2000, rel=0.2)
    assert sum(source.map(len, ["x"])) == 2000
    assert "Reading [big].csv" in sys.stderr.getvalue()
    path.write_text("x,y\n1,2\n")
    assert "has changed" in outcome(source, "x")


def test_small_inputs_are_tables(penguins, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 1 << 20)
    assert isinstance(open_source(penguins), Table)
    assert isinstance(open_source({"x": 1}), Table)
