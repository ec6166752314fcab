import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest

import anchorware as aw
from anchorbook import insides
from anchorbook.datasets import uci
from anchorware._tables import unpacking

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = """store,day,price,units,offer
Café,2024-01-05,1234.5,12000,true
Süd,2024-02-17,,3,false
Café,2024-11-23,-7.25,1500,true
"""
EXPECTED = pd.DataFrame(
    {
        "store": ["Café", "Süd", "Café"],
        "day": pd.to_datetime(["2024-01-05", "2024-02-17", "2024-11-23"]).as_unit("us"),
        "price": [1234.5, np.nan, -7.25],
        "units": [12000, 3, 1500],
        "offer": [True, False, True],
    }
)
GERMAN = """store;day;price;units;offer
Café;05.01.2024;1.234,5;12.000;TRUE
Süd;17.02.2024;;3;FALSE
Café;23.11.2024;-7,25;1.500;TRUE
"""


def edited(**changes):
    text = CLEAN
    for old, new in zip(changes["old"].split("|"), changes["new"].split("|"), strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


ROWS = [list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy().tolist()]
DATES = "2024-01-05|2024-02-17|2024-11-23"
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "german": GERMAN,
    "german from excel": ("sep=;\n" + GERMAN).replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    **{e: CLEAN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")},
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "title": "Sales, by store\nExported:,today\n\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",\n\n,,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "row numbers": EXPECTED.to_csv(),
    "row numbers from R": "".join(
        f"{n}," * (n > 0) + line + "\n" for n, line in enumerate(CLEAN.split())
    ),
    "comment": "# made, by, some, tool, v1\n" + CLEAN,
    "month first with dots": edited(old=DATES, new="01.05.2024|02.17.2024|11.23.2024"),
    "thousands": edited(old="1234.5|12000|1500", new='"1,234.50"|"12,000"|"1,500"'),
    "accounts": edited(old="1234.5|-7.25", new="$1 234.5|($7.25)"),
    "day first": edited(old=DATES, new="05/01/2024|17/02/2024|23/11/2024"),
    "month first": edited(old=DATES, new="1/5/24|2/17/24|11/23/24"),
    "month names": edited(old=DATES, new='5 Jan 2024|"February 17, 2024"|23-Nov-24'),
    **{f"gap {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "n/a", "#N/A", "-", ".")},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pyarrow.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"a/t.csv": CLEAN, "__MACOSX/a/._t.csv": "x"}),
    "parquet": EXPECTED.to_parquet(),
    "gzipped parquet": gzip.compress(EXPECTED.set_index("store").to_parquet()),
    "excel": workbook(["old"], notes=[["Read me"]], old=ROWS, data=[["Sales"], [], *ROWS]),
    "excel of text": workbook(data=[line.split(",") for line in CLEAN.split()]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, read):
    pd.testing.assert_frame_equal(read(FORMS[form]), EXPECTED)


def test_headers_in_another_case_serve_the_same_market(read):
    shouted = read(CLEAN.replace("store,day", " STORE ,Day"), expect=["store"])
    assert list(shouted)[:2] == ["store", "Day"]
    market = aw.Market(EXPECTED, "regression", min_rows=1)
    assert (insides.read(market, shouted).X == insides.read(market, EXPECTED).X).all()


@pytest.mark.parametrize(
    "content, message, option, expected",
    [
        ("a;b\nx;1.234\n", r"'1.234' in row 2 of column 'b'.*decimal=", {"decimal": ","}, 1234),
        ('a,b\nx,"1,234"\n', r"could be 1234 or 1.234", {"decimal": ","}, 1.234),
        ("a,b\nx,01/02/2024\n", "dayfirst=", {"dayfirst": True}, pd.Timestamp("2024-02-01")),
        (
            "a,b\nx,あ\n".encode("shift_jis") + b"y,\x81\x40\n",
            "encoding=",
            {"encoding": "sjis"},
            "あ",
        ),
        (workbook(p=[["a", "b"], [1, 2]], q=[["a", "b"], [3, 4]]), "sheet=", {"sheet": "q"}, 4),
        ('b,c\n1.250,"38,40"\n', "could be 1.25 or 1250", {"decimal": ".", "text": "c"}, 1.25),
        ("b\nSmith, J\nDoe, K\n", "row 1 or row 2", {"separator": "\t"}, "Smith, J"),
        (workbook(p=[["b"], [7]], q=[["a", "b"], [3, 4]]), "sheet=", {"sheet": "p"}, 7),
        ("a,a\na,b\nx,5\n", "header_row=", {"header_row": 2}, 5),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(content, message, option, expected, read):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **option)["b"][0] == expected


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "it is empty"),
        ("a,b\n", "no rows under it"),
        ("a,,c\nAnn,x,Rome\nBob,y,Oslo\n", "'x' in column 2, which has no name"),
        ("1.5,2\n3,4\n", "row 1 should name the columns"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "row 4 has '7' in column 3"),
        ("a,b\n" + "1,2\n" * 300 + "5,6,7,8,9\n", "line 302"),
        ('a,b\n1,"2\n3,4\n', "do not line up"),
        ("a,b\nx,2024-02-30\n", "'2024-02-30' in row 2 .* not a real date"),
        ("a,b\nx,13/01/2024\ny,01/13/2024\n", "other way round"),
        (FORMS["gzip"][:-12], "damaged or cut short"),
        (FORMS["excel"][:900], "damaged or cut short"),
        (FORMS["parquet"][:900], "Parquet"),
        (zipped(a="x", b="y"), "must hold one table"),
        (",".join(f"c{i}" for i in range(10_001)) + "\n", "10,001 columns"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_named_with_its_cause(content, message, read):
    with pytest.raises(ValueError, match=f"table.dat: .*{message}"):
        read(content)


def test_small_files_that_unpack_past_the_limits_are_refused(read, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "a", 1
    book.save(buffer := io.BytesIO())
    with pytest.raises(ValueError, match="over 50,000,000 cells"):
        read(buffer.getvalue())
    monkeypatch.setattr(unpacking, "MOST_BYTES", 10_000)
    for content in (gzip.compress(b"a" * 10**6), zipped(a="a" * 10**6), b"a" * 10**6):
        with pytest.raises(ValueError, match="GiB"):
            read(content)


def test_codes_and_words_stay_text(read):
    table = read(
        'zip,card,size,note,id\n01234,1234567890123456789,none,"=1+1",7\n'
        '99501,1234567890123456788,small,"a,\nb",8\n',
        text="ID",
    )
    assert table.iloc[0].tolist() == ["01234", "1234567890123456789", "none", "=1+1", "7"]
    assert table["note"][1] == "a,\nb"


def test_codes_that_are_all_digits_in_one_file_still_match_the_market(read):
    market = aw.Market(read("zip,n\n01234,1\n99501,2\n7B,3\n"), "regression", min_rows=1)
    text, digits = read("zip,n\n99501,1\n01234,1\n"), read("zip,n\n99501,1\n1234,1\n")
    assert (insides.read(market, digits).X == insides.read(market, text).X).all()
    assert insides.read(market, digits).given["zip"].tolist() == ["99501", "01234"]


@pytest.mark.parametrize(
    "content, message, n_rows",
    [
        ("a,b\nx,1\ny,2\nTotal,3\n", "left out row 4", 2),
        ("a,b\nx,1\ny,2\n\nSource: us\n", "left out row 5", 2),
        ("a,b\nx,1\na,b\ny,2\n", "1 repeat of the header, first in row 3", 2),
        ("a,b\n" + "x,1\n" * 9 + "y,12O\n", "'12O' in row 11 of column 'b'", 10),
        ("a,b\nEU,1\nNA,2\n", "'NA' in row 3 .* kept as text", 2),
    ],
)
def test_nothing_is_left_out_or_reinterpreted_in_silence(content, message, n_rows, read):
    with pytest.warns(UserWarning, match=message):
        assert read(content).notna().all(axis=1).sum() == n_rows


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-01T12:00:00Z", "2024-03-01 17:30:00+05:30", "2024-03-01 00:30:00-0330"],
        ["2024-05-01 00:00:00+01:00", "2024-05-02T00:00:00.5+01"],
    ],
)
def test_times_keep_their_offsets(cells, repeats, read):
    table = read("t,n\n" + "".join(f"{cell},1\n" for cell in [*cells, ""]) * repeats)
    expected = [pd.Timestamp(cell).isoformat() for cell in cells]
    assert [moment.isoformat() for moment in table["t"].dropna()] == expected * repeats
    assert table["t"].isna().sum() == repeats


@pytest.mark.parametrize("seed", range(5))
def test_random_numbers_survive_either_convention(seed, read):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-9, 9, (30, 3)))
    table = table.add_prefix("x")
    for options in ({}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}):
        back = read(table.to_csv(index=False, **options))
        pd.testing.assert_frame_equal(back, table, check_exact=True)


@pytest.mark.parametrize(
    "content, options, expected",
    [
        (",n\nnorth,5\nsouth,6\n", {}, {"unnamed": ["north", "south"], "n": [5, 6]}),
        (pd.DataFrame({"n": [5]}, ["north"]).to_parquet(), {}, {"unnamed": ["north"], "n": [5]}),
        ("0,1\n10,25\n20,35\n", {"header_row": 1}, {"0": [10, 20], "1": [25, 35]}),
        ("x\n1,5\n2,5\n", {}, {"x": [1.5, 2.5]}),
        ("Title\nx,y\na,1\nb,2\n", {}, {"x": ["a", "b"], "y": [1, 2]}),
        ("v,n\n1.2.10, $-  \n1.2.11,$5\n", {}, {"v": ["1.2.10", "1.2.11"], "n": [0, 5]}),
        ("d\n03.01.2024\n", {}, {"d": [pd.Timestamp("2024-01-03")]}),
        ("d\n03.01.2024\n", {"dayfirst": False}, {"d": [pd.Timestamp("2024-03-01")]}),
        (workbook(s=[["n"], [-999], [2]]), {"missing": [-999]}, {"n": [-1, 2]}),
        ("a,b\n1," + "x" * 200_000, {}, {"a": [1], "b": ["x" * 200_000]}),
    ],
    ids=range(10),
)
def test_small_tables_that_are_easy_to_misread(content, options, expected, read):
    assert read(content, **options).replace(np.nan, -1).to_dict("list") == expected


def test_an_old_excel_workbook_reads_as_pandas_reads_it():
    path = uci.FILE_OF["concrete"].path()
    table = aw.read_table(path)
    assert table.shape == (1030, 9)
    np.testing.assert_array_equal(table, pd.read_excel(path))
