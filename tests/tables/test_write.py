import csv
import errno
import os

import numpy as np
import pandas as pd
import pytest

from posterity.tables.errors import PosterityError
from posterity.tables.read import read
from posterity.tables.write import atomic, refuse_overwrite, write_csv


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path):
    (path := tmp_path / "out.txt").write_text("earlier")
    with pytest.raises(PosterityError, match="No space left"), atomic(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.txt", "earlier")]


def test_permissions_and_links_survive(tmp_path):
    (usual := tmp_path / "usual").touch()
    (private := tmp_path / "private").touch(0o640)
    (link := tmp_path / "link").symlink_to(private)
    for path in (tmp_path / "new", link):
        with atomic(path) as temporary:
            temporary.write_text("text")
    assert (tmp_path / "new").stat().st_mode == usual.stat().st_mode
    assert (link.is_symlink(), private.read_text(), private.stat().st_mode & 0o777) == (True, "text", 0o640)


@pytest.mark.parametrize(("name", "message"), [("absent/out.csv", "does not exist"), (".", "is a folder")])
def test_impossible_targets(tmp_path, name, message):
    with pytest.raises(PosterityError, match=message):
        write_csv([], tmp_path / name)


def test_inputs_are_not_overwritten_under_any_name(tmp_path):
    (data := tmp_path / "data.csv").touch()
    os.link(data, tmp_path / "same.csv")
    for output, given in ((data, data), (tmp_path / "same.csv", data), (tmp_path / "new.csv", tmp_path)):
        with pytest.raises(PosterityError, match="input"):
            refuse_overwrite(output, [None, given])
    refuse_overwrite(tmp_path / "report.html", [data, tmp_path, "-", {"x": 1}])


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "+a", "-b", "@c", " =d", "-1.5", 'say "x", y', "a;=b"]
    frame = pd.DataFrame({"=cmd": labels, "g": pd.Categorical(labels), "x": -0.5})
    write_csv([frame[:3], frame[3:]], path := tmp_path / "out.csv")
    header, *rows = csv.reader(path.read_text().splitlines())
    safe = ["'=1+1", "'+a", "'-b", "'@c", "' =d", "-1.5", 'say "x", y', "a;=b"]
    assert (header, rows) == (["'=cmd", "g", "x"], [[label, label, "-0.5"] for label in safe])


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_written_files_read_back_exactly(tmp_path, name):
    numbers = np.random.default_rng(0).normal(size=3) * [1e-300, np.nan, 1e20]
    days = pd.to_datetime(["2024-01-02", None, "2024-03-04"]).as_unit("us")
    frame = pd.DataFrame({"x": numbers, "n": [1, 2, 3], "ok": [True, False, True], "g": ["é", None, "b"], "day": days})
    write_csv([frame], tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), frame, check_exact=True)


def test_standard_output_gets_all_or_nothing(capsys):
    def failing():
        yield pd.DataFrame({"x": [1]})
        raise PosterityError("A bad row.")

    with pytest.raises(PosterityError, match="bad row"):
        write_csv(failing(), None)
    write_csv([pd.DataFrame({"x": [1.5, None]})], None)
    assert capsys.readouterr().out == 'x\n1.5\n""\n'
