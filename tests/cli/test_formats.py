"""Compressed files, pipes, encodings, workbooks and Parquet."""

import bz2
import datetime
import gzip
import io
import lzma
import sys
import zipfile
from compression import zstd

import openpyxl
import pandas as pd
import polars as pl
import pytest
from support import BAKERY_FIT

from fastgd.cli.files import unpack


def zipped(content, names=("bakery/data.csv", "__MACOSX/bakery/._data.csv")):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return file.getvalue()


def workbook(corner=(1, 1), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for i, row in enumerate(rows, corner[0]):
            for j, cell in enumerate(row, corner[1]):
                sheet.cell(i, j, cell)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def frame(bakery):
    return pl.read_csv(bakery.encode())


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, zipped]


@pytest.mark.parametrize("pack", PACKERS)
def test_compressed_files(cli, bakery, pack, mode):
    packed = pack(bakery.encode())
    assert cli.fit(packed, *mode) == pytest.approx(BAKERY_FIT)
    assert "cannot unpack" in cli.error(packed[: len(packed) // 2], *mode)


def test_an_archive_of_several_files_is_refused(cli, bakery):
    assert "holds 2 files" in cli.error(zipped(bakery, ["a.csv", "b.csv"]))


@pytest.mark.parametrize("pack", [gzip.compress, zipped])
def test_the_limit_on_unpacking(cli, bakery, pack, monkeypatch):
    padded = pack(bakery.encode() + b"\n" * 200_000)
    assert cli.fit(padded) == pytest.approx(BAKERY_FIT)
    monkeypatch.setattr(unpack, "FREE_BYTES", 100)
    assert cli.fit(pack(bakery.encode())) == pytest.approx(BAKERY_FIT)
    assert "over 200 times its size" in cli.error(padded)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(cli, bakery, pack, mode, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(bakery.encode()))))
    assert cli.fit(None, *mode, file="-") == pytest.approx(BAKERY_FIT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_names_the_encoding(cli, bakery, encoding):
    report = cli.report(("\ufeff" + bakery.replace("area", "área")).encode(encoding))
    assert report["coef"]["área"] == pytest.approx(BAKERY_FIT[0])


@pytest.mark.parametrize("n_rows_above", [0, 400])
def test_other_encodings_need_the_flag(cli, n_rows_above):
    text = ("g,y\n" + "tea,1\n" * n_rows_above + "café,3\ncafé,3\ntea,1\ntea,1\n").encode("cp1252")
    assert "--encoding cp1252" in cli.error(text)
    assert cli.fit(text, "--encoding", "cp1252") == pytest.approx([-2, 3])
    assert "unknown" in cli.error(text, "--encoding", "latin-99")


@pytest.mark.parametrize("corner", [(1, 1), (3, 2)])
def test_a_sheet_with_rows_above_its_header(cli, frame, corner, mode):
    rows = [["Bakeries"], ["Year", 2024], [], frame.columns, *frame.rows(), [], ["Source: head office"]]
    assert cli.fit(workbook(corner, Sales=rows), *mode) == pytest.approx(BAKERY_FIT)
    rows[5] = [8, "#DIV/0!", 366]
    assert f"row {5 + corner[0]}: column 'distance' has '#DIV/0!'" in cli.error(workbook(corner, Sales=rows), *mode)


def test_choosing_a_sheet(cli, frame):
    book = workbook(Blank=[], Line=[["x", "y"], [1, 2], [2, 4]], Sales=[frame.columns, *frame.rows()])
    assert cli.fit(book) == pytest.approx([2, 0], abs=1e-9)
    assert "reading the sheet 'Line'" in cli.stderr
    assert cli.fit(book, "--sheet", "sales") == pytest.approx(BAKERY_FIT)
    assert "no sheet 'Costs'; it has 'Blank', 'Line', 'Sales'" in cli.error(book, "--sheet", "Costs")
    assert "is empty" in cli.error(book, "--sheet", "Blank")


def test_a_workbooks_numbers_have_no_notation(cli):
    cli.fit("x;y\n1.000;2.000\n2.000;4.000\n", "--thousands", ".", "--save", "model.json")
    for flags in [], ["--decimal", ","]:
        assert cli.predicted(workbook(New=[["x"], [1.125]]), *flags) == pytest.approx([2.25])


def test_a_workbook_past_the_limits_is_refused(cli, monkeypatch):
    assert "reaches the cell XFD1000000" in cli.error(workbook((1_000_000, 16_384), Stray=[[1]]))
    monkeypatch.setattr("fastgd.cli.files.workbook.MOST_BYTES", 1000)
    assert "save the sheet as CSV" in cli.error(workbook(Sales=[[1]]))


def test_parquet(cli, bakery, mode):
    pd.read_csv(io.StringIO(bakery)).set_axis(list("abcdefghij")).to_parquet("data [1].parquet")
    assert cli.fit(None, "--target", "TURNOVER", *mode, file="data [1].parquet") == pytest.approx(BAKERY_FIT)


def test_parquet_types(cli, mode):
    columns = {
        "price": pl.Series(["1.5", "2.5", "3.5", "4.5", "7.5"]).cast(pl.Decimal(4, 1)),
        "code": pl.Series(["10", "20", "10", "20", "10"], dtype=pl.Categorical),
        "zip": ["10", "20", "10", "20", "10"],
        "region": ["NA", "EU", "NA", "EU", "NA"],
        "day": [datetime.date(2024, 1, day) for day in range(1, 6)],
        "tags": [[1]] * 5,
        "y": [3, 6, 7, 10, 15],
    }
    pl.DataFrame(columns).write_parquet("data.csv")
    assert cli.fit(None, "--features", "price", "code", *mode) == pytest.approx([2, 1, 0], abs=1e-9)
    assert cli.fit(None, "--features", "price", "region", *mode) == pytest.approx([2, -1, 1])
    for name, message in ("zip", "--categories"), ("day", "a date"), ("tags", "not numbers or labels"):
        assert message in cli.error(None, "--features", name, *mode)


def test_damaged_files_and_flags_that_do_not_apply(cli, bakery, frame):
    assert "as Parquet" in cli.error(b"PAR1" + bytes(40))
    assert "cannot read the workbook" in cli.error(b"\xd0\xcf\x11\xe0" + bytes(40))
    assert "--sheet does not apply" in cli.error(bakery, "--sheet", "Sales")
    frame.write_parquet("data.csv")
    assert "--sep does not apply" in cli.error(None, "--sep", ";")
