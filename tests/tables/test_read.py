import bz2
import datetime
import gzip
import io
import json
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posterity.tables import files
from posterity.tables.errors import PosterityError
from posterity.tables.read import ReadOptions, as_table, read

CLEAN = "größe cm,city,n\n1.5,São Paulo,1200\n-2.25,Zürich,3\n1234.5,São Paulo,45\n"
EXPECTED = {"größe cm": [1.5, -2.25, 1234.5], "city": ["São Paulo", "Zürich", "São Paulo"], "n": [1200, 3, 45]}


def table(content, **options):
    return as_table(io.BytesIO(content.encode() if isinstance(content, str) else content), ReadOptions(**options))


def values(source, names=None, labels=()):
    frame = source.select(names or source.columns, labels).frame
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()}


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.csv", content)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "German thousands": "größe cm;city;n\n1,5;São Paulo;1.200\n-2,25;Zürich;3\n1.234,5;São Paulo;45\n",
    "English thousands": CLEAN.replace("1200", '"1,200"').replace("1234.5", '"1,234.5"'),
    "spaced thousands": CLEAN.replace("1200", "1\xa0200").replace("1234.5", "1 234.5"),
    "currency": CLEAN.replace("1.5", "$1.50").replace("-2.25", "($2.25)"),
    "minus sign": CLEAN.replace("-", "−"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Sizes, by city\n\n" + CLEAN,
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "details": "Exported:,2024-05-01\nBy:,the lab\n\n" + CLEAN,
    "comments": "# one\n# two\n" + CLEAN,
    "empty rows": CLEAN.replace("3\n", "3\n\n,,\n  \n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing commas": CLEAN.replace("\n", ",\n").replace(",n,", ",n"),
    "one trailing comma": CLEAN.replace(",3\n", ",3,\n"),
    "header's trailing comma": CLEAN.replace(",n\n", ",n,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",São Paulo", ', "São Paulo"'),
    "total": CLEAN + ",Total,1248\n",
    "footnote": CLEAN + "\nSource: the lab\n",
    "joined files": CLEAN.replace("3\n", "3\ngröße cm,city,n\n"),
    "write.csv": '"","größe cm","city","n"\n"1",1.5,"São Paulo",1200\n"2",-2.25,"Zürich",3\n"3",1234.5,"São Paulo",45',
    "write.table": '"größe cm" "city" "n"\n"1" 1.5 "São Paulo" 1200\n"2" -2.25 "Zürich" 3\n"3" 1234.5 "São Paulo" 45',
    "decomposed accents": CLEAN.replace("ü", "u\u0308").replace("ö", "o\u0308"),
    "JSON Lines": pd.DataFrame(EXPECTED).to_json(orient="records", lines=True),
    "JSON": pd.DataFrame(EXPECTED).to_json(orient="records"),
    "Parquet": pd.DataFrame(EXPECTED).to_parquet(),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(form):
    assert values(table(SAVED[form])) == EXPECTED


def test_zip_archive_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "data.zip").write_bytes(zipped(CLEAN))
    assert values(as_table(tmp_path / "data.zip")) == EXPECTED
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    assert values(as_table("-")) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["José", "Muñoz", "Crème"]),
        ("cp1252", ["größe", "b"]),
        ("cp1250", ["Plzeň", "České Budějovice", "Přerov"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp932", ["東京", "大阪", "ひろしま"]),
        ("gbk", ["北京", "上海", "城市"]),
    ],
)
def test_code_pages(encoding, labels):
    found = table(("g,y\n" + "".join(f"{label},1.25\n" for label in labels) * 50).encode(encoding))
    assert values(found)["g"] == labels * 50
    assert "--encoding" in found.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\noops,3\n4,5\n", r"'x'.*'oops' in row 2 \(line 3 .*--missing oops.*C\(x\)"),
        ("x,y\n1,2\n-inf,3\n", r"'x'.*infinite.*row 2 \(line 3 "),
        ("x,y\n2024-01-31,2\n2024-02-30,3\n", r"'2024-02-30' in row 2.*not a date"),
        ('x,y\n"1,234",2\n"5,678",3\n', r"ambiguous.*'1,234'.*--decimal.*decimal='\.'"),
        ("x;y\n1.234;2\n950;3\n", r"ambiguous.*'1.234'.*--decimal"),
        ("x;y\n.;1\n1.234;2\n", r"ambiguous.*'1.234'.*--decimal"),
        ("x;y\n1.5;2\n2,5;3\n", "two decimal marks"),
        ("x;y\n" + "2,5;3\n" * 100 + "1.5;2\n", "two decimal marks"),
        ("x;y\n" + "2,5;3\n" * 100 + ",;2\n", "',' in row 101 .* not a number"),
        ("x,y\n01/02/2024,2\n03/04/2024,3\n", r"ambiguous.*--dates dmy.*dates='mdy'"),
        ("x,y\n13/02/2024,2\n03/14/2024,3\n", "mixes orders"),
        ("x,y\n$1,2\n€2,3\n", "mixes the units"),
        ("x,y\n" + "".join(f"{n} kg,1\n" for n in range(30)), "units among its numbers"),
        ("x,y,x\n1,2,3\n", "'x' is repeated"),
    ],
)
def test_a_doubtful_column_stops_only_the_formulas_that_use_it(content, message):
    found = table(content)
    assert found.select(["y"]).frame["y"].dtype == np.int64
    with pytest.raises(PosterityError, match=message):
        found.select(found.columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* 2 cells"),
        ("x,y\n1,2\n4,5,6\n6,7\n", "Line 3 .* 3 cells"),
        ("x,y\n1,2,5\n2,3,5\n", "Line 2 .* 3 cells"),
        ("x,y\n1,2\n3,4\n5", "Line 4 .* 1 cell"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Line 3 .* quote"),
        ('x,y\n1,"a\n2,b\n3,"c\n4,d\n', "Line 2 .* quote"),
        ('{"x": 1}\n{"x": \n', "Line 2 .* JSON"),
        ("<!DOCTYPE html>\n<p>", "not a table"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (SAVED["Parquet"][:-20], "damaged"),
        (b"PK\x03\x04" + bytes(50), "damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_broken_files(content, message):
    with pytest.raises(PosterityError, match=message):
        table(content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x,y\n"1,234",2\n', {"decimal": "."}, [1234]),
        ('x,y\n"1,234",2\n', {"decimal": ","}, [1.234]),
        ("x;y\n1.234;2\n", {"decimal": ","}, [1234]),
        ("x,y\n1.234,2\n", {}, [1.234]),
        ("x;y\n" + "2,5;3\n" * 100 + "1.234;2\nNA;1\n", {}, [2.5] * 100 + [1234, None]),
        ("x,y\n01/02/2024,2\n", {"dates": "dmy"}, [pd.Timestamp("2024-02-01")]),
        ("x,y\n01/02/2024,12/25/2024\n", {}, [pd.Timestamp("2024-01-02")]),
        ("x,y\n-999,2\n?,3\n1,4\n", {"missing": [-999, "?"]}, [None, None, 1]),
        ("a,b\nx,y\nu,v\n", {"header": 2}, ["u"]),
        ("x:y\n1:2\n", {"separator": ":"}, [1]),
        ("x,y\nŁódź,1\n".encode("cp1250"), {"encoding": "cp1250"}, ["Łódź"]),
        ("x,y\n7%,1\n12.5 %,2\n", {}, [0.07, 0.125]),
        ("x,y\nTRUE,1\nfalse,2\n,3\n", {}, [True, False, None]),
        ("x\n1\n\n3\n\n", {}, [1, None, 3]),
        ("x\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ("Title\n\nx\n1\n2\n", {}, [1, 2]),
        ("x,y\n", {}, []),
        ("Survey, 2024\n\nx,y\na,b\nc,d\n", {}, ["a", "c"]),
        ("Exported:,today\nBy:,me\n\nx,1999,2000\na,1,2\nb,3,4\n", {}, ["a", "b"]),
        ("x   y\n 1.5  2\n10.5  3\n", {}, [1.5, 10.5]),
        ("x,2020,2021\na,1,2\nb,3,4\n", {}, ["a", "b"]),
        ("x,y\n\na,b\n\nc,d\n", {}, ["a", "c"]),
        ("x,y\nTotal,1\nPart,2\nTotal,3\n", {}, ["Total", "Part", "Total"]),
        ("x,y\nGood,1\nPoor,2\nAverage,3\n", {}, ["Good", "Poor", "Average"]),
    ],
)
def test_options_and_other_columns_settle_what_is_open(content, options, expected):
    assert values(table(content, **options), ["x"])["x"] == expected


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-03-25 14:30", "2024/3/25 14:30:00", "25.03.2024 14:30", "25/03/24 14:30", "3/25/2024 2:30 PM"),
        *("25 March 2024 14:30", '"Mar 25, 2024 2:30pm"', "25-Mar-24 14:30", "2024-03-25T16:00:00+01:30"),
        *("2024-03-25T14:30:00.000Z", "2024-03-25T14:00-0030"),
    ],
)
def test_spellings_of_a_date(spelling):
    assert values(table(f"x,y\n{spelling},1\nNA,2\n"))["x"] == [pd.Timestamp("2024-03-25 14:30"), None]


@pytest.mark.parametrize(
    ("content", "options", "expected", "note"),
    [
        ("g,y\nNA,1\nNone,2\nEU,3\n", {}, ["NA", "None", "EU"], "NA was read as a label.*--missing NA"),
        ("g,y\nNA,1\nNone,NA\nEU,3\n", {}, [None, "None", "EU"], "NA was read as missing"),
        ('"g","y"\nNA,1\n"NA",2\n"EU",3\n', {}, [None, "NA", "EU"], "NA without quotes was read as missing"),
        ('"g","y"\n"NA","1"\n"EU","NA"\n', {}, [None, "EU"], "NA was read as missing"),
        ("g,y\nNA,1\nEU,3\n", {"missing": "NA"}, [None, "EU"], "^$"),
        ("g,y\nNA,1\nEU,NA\n", {"missing": ""}, ["NA", "EU"], "^$"),
    ],
)
def test_na_among_labels(content, options, expected, note):
    found = table(content, **options)
    assert values(found)["g"] == expected
    assert pd.Series([" ".join(found.notes)]).str.contains(note).all()


def test_dates_with_short_years_are_dates_in_a_frame_too():
    assert values(as_table({"x": ["Mar 25, 24"]}))["x"] == [pd.Timestamp("2024-03-25")]


def test_labels_may_mix_numbers_and_words_and_keep_their_digits():
    found = table("n,zip,id\n1,02134,12345678901234567890\n2,10001,12345678901234567891\n3+,02134,1\n")
    assert values(found, labels=found.columns) == {
        "n": ["1", "2", "3+"],
        "zip": ["02134", "10001", "02134"],
        "id": ["12345678901234567890", "12345678901234567891", "1"],
    }
    assert values(found, ["zip"])["zip"] == [2134, 10001, 2134]


def test_rows_are_named_by_their_lines_and_skipped_ones_are_noted():
    found = table('Title\n\nx,note\n1,"two\nlines"\n\n2,b\n')
    assert found.numbers.tolist() == [4, 7]
    assert found.take(slice(1, 2)).where(0) == "row 2 (line 7 of the stream)"
    assert "'Title'" in found.notes[0]
    assert "1 empty row" in found.notes[1]


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Cover"
    book.active["B2"], book.active["B3"] = "A trial", "See the next sheet"
    sheet = book.create_sheet("Data")
    rows = [["Trial"], [], [None, "x", "day", "g", "w"], [None, 1.234, datetime.date(2024, 1, 2), "a", 1]]
    for row in [*rows, [], [None, 0.1 + 0.7, datetime.datetime(2024, 1, 3, 12), "NA", "#DIV/0!"]]:
        sheet.append(row)
    book.save(path := tmp_path / "trial.xlsx")
    found = as_table(path)
    days = [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-03 12:00")]
    assert values(found, ["x", "day", "g"]) == {"x": [1.234, 0.1 + 0.7], "day": days, "g": ["a", "NA"]}
    with pytest.raises(PosterityError, match=r"'#DIV/0!' in row 2 \(sheet row 6 of trial.xlsx"):
        found.select(["w"])
    book["Cover"]["B2"], book["Cover"]["B3"] = "k", 5
    book.save(path)
    with pytest.raises(PosterityError, match=r"'Cover', 'Data'.*--sheet"):
        as_table(path)
    assert read(path, sheet="cover")["k"].tolist() == read(path, sheet=1)["k"].tolist() == [5]


def test_a_read_frame_remembers_its_file_until_its_rows_change(tmp_path):
    (path := tmp_path / "cars.csv").write_text("Cars\n,x,y\na,3,2\nb,1,oops\nc,2,5\n")
    with pytest.warns(UserWarning, match="oops"):
        frame = read(path)
    assert (list(frame), list(frame.index)) == (["x", "y"], ["a", "b", "c"])
    frame.iloc[0, 0] = 4
    assert as_table(frame.assign(z=1)).notes == as_table(path).notes
    with pytest.raises(PosterityError, match=r"line 4 of cars\.csv"):
        as_table(frame).select(["y"])
    with pytest.raises(PosterityError, match=r"row 1 \(index 0\) of the data"):
        as_table(frame.sort_values("x").reset_index(drop=True)).select(["y"])
    assert json.dumps(frame.attrs) == '{"source": "cars.csv"}'


def test_mistaken_paths_and_options(penguins):
    with pytest.raises(PosterityError, match=r"Did you mean 'penguins\.csv'"):
        read(penguins.with_name("pengiuns.csv"))
    with pytest.raises(PosterityError, match="'separator'"):
        read(penguins, sep=";")
    with pytest.raises(PosterityError, match="--decimal"):
        read(penguins, decimal=";")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20), st.sampled_from(".,"))
def test_floats_come_back_bit_for_bit(numbers, mark):
    content = "x;y\n" + "".join(f"{number!r};0.5\n".replace(".", mark) for number in numbers)
    assert values(table(content))["x"] == numbers


@given(
    st.lists(st.tuples(st.text('ab ,;"\n\té', max_size=6), st.integers(1 - 2**63, 2**63 - 1)), min_size=3, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_labels_come_back(rows, separator, encoding):
    frame = pd.DataFrame([(f"<{label}>", number) for label, number in rows], columns=["g", "n"])
    assert values(table(frame.to_csv(sep=separator, index=False).encode(encoding))) == frame.to_dict("list")


@given(st.binary(max_size=60) | st.text('x1.,;"\n -#NA', max_size=40))
def test_any_bytes_give_a_table_or_a_message(content):
    try:
        found = table(content)
        assert len(found.select(found.columns)) == len(found.frame)
    except PosterityError as error:
        assert str(error).endswith(".")


ROWS = [f"{at}.{at**5},{'ab'[at % 2]},{1000 + at}" for at in range(400)]


@pytest.mark.parametrize(
    ("late", "quick"),
    [
        *(
            (row, True)
            for row in ("0.1234567890123456789,c,1000", "1.5,,", "1.5, a ,2000.5", '1.5,"c,d",1000', "1,NA,1000")
        ),
        ("NA,a,1000", True),
        *((row, False) for row in ("", ",,", "1.5,a", "1,a,1000,4", "oops,a,1000", "NA,NA,1000", "1,a,0012")),
        *((row, False) for row in ('1,"a\nb",1000', "x,g,n", "1,a,12345678901234567890", '1,"a,1000')),
    ],
)
def test_the_quick_way_gives_what_the_thorough_one_does(tmp_path, monkeypatch, late, quick):
    (path := tmp_path / "data.csv").write_text("\n".join(["x,g,n", *ROWS, late, ROWS[9], ""]))

    def outcome():
        try:
            found = as_table(path)
            return found.notes, found.numbers.tolist(), found.frame.dtypes.tolist(), values(found, labels=["n"])
        except PosterityError as error:
            return str(error)

    thorough = outcome()
    monkeypatch.setattr(files, "QUICK_BYTES", 6400)
    assert outcome() == thorough
    if quick:
        monkeypatch.setattr(files, "_WHOLE_FILE_BYTES", None)
        assert outcome() == thorough


def test_a_large_file_loses_the_spaces_before_its_quotes_too(tmp_path, monkeypatch):
    (path := tmp_path / "data.csv").write_text("x, g\n" + '1.5, "a"\n2.5, "b"\n' * 400)
    monkeypatch.setattr(files, "QUICK_BYTES", 6400)
    assert read(path)["g"].tolist() == ["a", "b"] * 400


def test_labels_that_turn_into_digits_keep_their_spelling_in_a_large_file(tmp_path):
    (path := tmp_path / "data.csv").write_text("x,g\n" + "1.5,a\n" * 600_000 + "2.5,007\n" * 500_000)
    assert read(path)["g"].value_counts().to_dict() == {"a": 600_000, "007": 500_000}


def test_a_row_that_equals_numeric_headers_is_data(tmp_path):
    (tmp_path / "matrix.csv").write_text("0,1\n0,1\n5,0\n")
    assert read(tmp_path / "matrix.csv").to_numpy().tolist() == [[0, 1], [5, 0]]
