"""Every format gives the same table, typed cells keep their values, and the rest is refused."""

import bz2
import datetime as dt
import gzip
import io
import pickle
import zipfile
from decimal import Decimal

import numpy as np
import odfdo
import openpyxl
import pandas as pd
import polars as pl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from foldwise import InputError, ReadOptions, read_table
from tests.support.tables import case

FRAME = read_table(case("records.arff")).frame.reset_index(drop=True)
CSV = FRAME.to_csv(index=False).encode()


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def save_xlsx(path, rows, is_percent=False, merged=(), hidden=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in book.active["A"][1:] if is_percent else ():
        cell.number_format = "0.0%"
    for top, bottom in merged:
        book.active.merge_cells(f"A{top + 1}:A{bottom + 1}")
    if hidden:
        sheet = book.create_sheet("lookup")
        sheet.sheet_state = "hidden"
        for row in hidden:
            sheet.append(row)
    book.save(path)


def save_xls(path, rows, is_percent=False, merged=(), hidden=()):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    styles = {dt.datetime: xlwt.easyxf(num_format_str="yyyy-mm-dd")}
    percent = xlwt.easyxf(num_format_str="0.0%" if is_percent else "General")
    for name, content in {"data": rows, "lookup": hidden}.items():
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        sheet.visibility = int(name == "lookup")
        for i, row in enumerate(content):
            for j, value in enumerate(row):
                usual = xlwt.Style.default_style if j else percent
                sheet.write(i, j, value, styles.get(type(value), usual))
    for top, bottom in merged:
        book.get_sheet(0).merge(top, bottom, 0, 0)
    book.save(path)


def save_ods(path, rows, is_percent=False, merged=(), hidden=()):
    document = odfdo.Document("spreadsheet")
    document.body.clear()
    for name, content in {"data": rows, "lookup": hidden}.items():
        table = odfdo.Table(name)
        table.set_values([list(row) for row in content])
        document.body.append(table)
    table = document.body.tables[0]
    for i, row in enumerate(rows[1:] if is_percent else (), 1):
        table.set_value((0, i), row[0], cell_type="percentage")
    for top, bottom in merged:
        table.set_span((0, top, 0, bottom))
    document.set_table_displayed("lookup", False)
    document.save(path)


WORKBOOKS = pytest.mark.parametrize("save", [save_xlsx, save_xls, save_ods])
ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
WRITERS = {
    "gzip": lambda path: path.write_bytes(gzip.compress(CSV)),
    "zip": lambda path: path.write_bytes(zipped(**{"a/t.csv": CSV, "README.md": "About"})),
    "records": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "lines": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "columns": FRAME.to_json,
    "split": lambda path: FRAME.to_json(path, orient="split"),
    "table": lambda path: FRAME.to_json(path, orient="table", index=False),
    "stata": lambda path: FRAME.to_stata(path, write_index=False),
    "stata 14": lambda path: FRAME.to_stata(path, write_index=False, version=118),
    "spss": lambda path: pytest.importorskip("pyreadstat").write_sav(FRAME, str(path)),
    "xls": lambda path: save_xls(path, ROWS),
    "ods": lambda path: save_ods(path, ROWS),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.data"


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_table(path, name):
    WRITERS[name](path)
    assert FRAME.shape == (30, 3)
    pd.testing.assert_frame_equal(read_table(path).frame.reset_index(drop=True), FRAME)


def test_a_polars_frame_is_a_table():
    got = read_table(pl.read_csv(CSV)).frame.reset_index(drop=True)
    pd.testing.assert_frame_equal(got, FRAME)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bz2.compress(CSV), "other than gzip or zip"),
        (zipped(a=CSV, b=CSV), "holds 'a', 'b', and not one"),
        (gzip.compress(CSV)[:60], "damaged"),
        (pickle.dumps(FRAME), "a pickle"),
        (b"<?xml version='1.0'?>\n<a>1,2</a>\n<a>3,4</a>", "XML or HTML"),
        (b'[{"a": 1}, {"a": ', "cannot be read as json"),
        (b"[[1, 2], [3, 4]]", "holds no table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused_by_name(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(path)


def test_a_header_in_brackets_is_no_json(path):
    path.write_text("[a],[b]\n1,2\n3,4\n")
    assert list(read_table(path).frame) == ["[a]", "[b]"]


@WORKBOOKS
def test_typed_cells_keep_their_values_beside_decimal_commas(path, save):
    doses = [1.001, 2.375, 3.625, 100, 200, 500] * 5
    days = [dt.datetime(2024, 1, i + 1) for i in range(30)]
    save(path, [["dose", "text", "day"], *zip(doses, ["1,5", "2,5"] * 15, days, strict=True)])
    got = read_table(path).frame.to_dict("list")
    assert got == {"dose": doses, "text": [1.5, 2.5] * 15, "day": days}


def test_decimals_and_durations_in_parquet_keep_their_values(path):
    prices = [Decimal("1.250") + i for i in range(30)]
    frame = pd.DataFrame({"price": prices, "text": "1,5", "took": dt.timedelta(minutes=2)})
    frame.to_parquet(path)
    assert read_table(path).frame.iloc[1].tolist() == [2.25, 1.5, 120]


@WORKBOOKS
def test_a_percentage_is_what_its_export_shows(path, save):
    save(path, [["rate", "y"], *([i / 1000, i % 2] for i in range(110, 140))], is_percent=True)
    assert read_table(path).frame["rate"].tolist() == [i / 10 for i in range(110, 140)]


@WORKBOOKS
def test_hidden_sheets_are_passed_over_and_merged_cells_filled(path, save):
    rows = [["region", "x"], *(["" if i % 5 else f"r{i // 5}", i * 1.5] for i in range(30))]
    merged = [(top, top + 4) for top in range(1, 31, 5)]
    save(path, rows, merged=merged, hidden=[["code"], *([f"c{i}"] for i in range(99))])
    assert read_table(path).frame["region"].tolist() == [f"r{i // 5}" for i in range(30)]
    assert len(read_table(path, ReadOptions(sheet="lookup")).frame) >= 98


def test_1904_dates_durations_and_formulas_without_values(path):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active.append(["date", "took", "twice"])
    for i in range(30):
        book.active.append([43830 + 3 * i, dt.timedelta(hours=1 + 1.5 * i), f"=A{i + 2}*2"])
    book.save(path)
    table = read_table(path)
    assert table.frame.iloc[0].tolist()[:2] == [pd.Timestamp("2024-01-01"), 3600]
    assert np.diff(table.frame["took"]).tolist() == [5400] * 29
    assert "30 formulas with no value" in " ".join(table.notes)
