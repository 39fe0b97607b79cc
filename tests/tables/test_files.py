"""A file as people save it reads as the clean one does, or is refused by name."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from foldwise.tables import _options as options
from foldwise.tables._errors import InputError
from foldwise.tables._options import ReadOptions
from foldwise.tables._read import files, large_text
from foldwise.tables.table import read_table
from tests.support.data import shared_file
from tests.support.tables import case

HEADER = ["id", "city", "amount", "day", "paid"]
ROWS = [
    [
        f"C{7 * n + 100}",
        ["Köln", "São Paulo", "Bern, CH"][n % 3],
        f"{n * 317.25 - 900:.2f}",
        f"2024-{n % 12 + 1:02}-{n * 5 % 28 + 1:02}",
        ["yes", "no"][n % 2],
    ]
    for n in range(30)
]


def written(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def changed(column, change, **dialect):
    rows = [[change(cell) if at == column else cell for at, cell in enumerate(r)] for r in ROWS]
    return written([HEADER, *rows], **dialect)


def dated(spelling):
    return changed(3, lambda cell: pd.Timestamp(cell).strftime(spelling))


@pytest.fixture
def read(tmp_path):
    def read(content, **reading):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**reading))

    return read


def assert_clean(got):
    assert [column.kind for column in got.columns.values()] == [
        *("identifier", "category", "number", "date", "category")
    ]
    assert list(got.frame) == HEADER
    expected = [[a, b, float(c), pd.Timestamp(d), e] for a, b, c, d, e in ROWS]
    assert got.frame.to_numpy().tolist() == expected


SWAP_MARKS = str.maketrans(",.", ".,")
VARIANTS = {
    "clean": written(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "spaces": written(delimiter=" "),
    "quoted": written(quoting=csv.QUOTE_ALL),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r"),
    "double spaced": written(lineterminator="\n\n"),
    "bom": written().encode("utf-8-sig"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "windows-1252": written().encode("cp1252"),
    "separate accents": written().replace("ö", "o\u0308"),
    "title": "Sales, first quarter\n\n" + written(),
    "padded title": "Sales,,,,\nExported:,2024-05-01,,,\n" + written(),
    "sep line": "sep=;\n" + written(delimiter=";"),
    "group names": "who,,what,when,\n" + written(),
    "units": written([HEADER, ["", "", "EUR", "", ""], *ROWS]),
    "units and dashes": written([HEADER, ["-", "-", "$", "-", "-"], *ROWS]),
    "empty rows": written([HEADER, *ROWS[:4], [""] * 5, [], *ROWS[4:], [""] * 5]),
    "empty column": written([[*row, ""] for row in (HEADER, *ROWS)]),
    "total": written([HEADER, *ROWS, ["Total", "", "111003.75", "", ""]]),
    "footnote": written() + "\nSource: our own books\n",
    "second table": written([HEADER, *ROWS[:9], [], ["South"], HEADER, *ROWS[9:]]),
    "stray spaces": changed(4, lambda cell: f" {cell}  ").replace("city", " city "),
    "letter case": written().replace("yes", "YES", 2),
    "decimal commas": changed(2, lambda cell: cell.replace(".", ","), delimiter=";"),
    "thousands": changed(2, lambda cell: f"${float(cell):,.2f}"),
    "german": changed(2, lambda cell: f"{float(cell):,.2f} €".translate(SWAP_MARKS)),
    "accounting": changed(2, lambda cell: f"({cell[1:]})" if "-" in cell else cell),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted": dated("%d.%m.%Y"),
    "month names": dated("%b %d, %Y"),
    "compact": dated("%Y%m%d"),
    "with offset": dated("%Y-%m-%dT01:00:00+01:00"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, name):
    assert_clean(read(VARIANTS[name]))


def test_workbooks_parquet_and_frames_read_alike(read, tmp_path):
    frame = read(written()).frame
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["sales"]}).to_excel(book, sheet_name="notes", index=False)
        frame.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.xlsx", tmp_path / "a.parquet", frame, frame.astype(str)):
        assert_clean(read_table(source))
    assert "'notes'" in read_table(tmp_path / "a.xlsx").notes[0]
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read_table(tmp_path / "a.xlsx", ReadOptions(sheet="dat"))


@pytest.mark.parametrize("columns", [slice(None), slice(2, 3), slice(1, None, 3)])
def test_a_header_is_found_if_and_only_if_there_is_one(read, columns):
    rows = [row[columns] for row in ROWS]
    bare, named = read(written(rows)), read(written([HEADER[columns], *rows]))
    assert (len(bare.frame), next(iter(bare.frame))) == (30, "column_1")
    assert (len(named.frame), list(named.frame)) == (30, HEADER[columns])


@pytest.mark.parametrize("names", [["0", "1", "2", "3"], ["2019", "2020", "2021", "level"]])
def test_numbers_can_be_names(read, names):
    rows = np.random.default_rng(0).random((20, 4)).tolist()
    assert list(read(written([names, *rows])).frame) == names


def test_repeated_and_blank_names_are_told_apart(read):
    got = read("a,a,,a_2\n1,2,3,4\n5,6,7,8\n")
    assert list(got.frame) == ["a", "a_3", "column_3", "a_2"]


def test_row_names_from_r_get_a_column(read):
    assert list(read('"x" "y"\n"a" 1 2\n"b" 3 4\n"c" 5 6\n').frame) == ["column_1", "x", "y"]


def test_a_sparse_last_row_is_data(read):
    assert len(read(written([HEADER, *ROWS, ["C999", "", "", "", ""]])).frame) == 31


def test_prose_keeps_its_line_breaks_and_commas(read):
    rows = [["a", "One, two\nthree, four, five\nsix, seven"], ["b", "x"], ["a", "y, z"]] * 4
    assert len(read(written([["label", "text"], *rows])).frame) == 12


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no data rows"),
        (written().replace('"Bern, CH"', "Bern, CH", 1), "Line 4 has 6 fields where 5"),
        (written(delimiter=";").replace("Köln", '"Köln', 1), "quote that opens on line 2"),
        ("d,x\n01/02/2024,1\n05/03/2024,2\n02/01/2024,3\n", "'01/02/2024' on line 2 may put"),
        ("d,x\n13/02/2024,1\n02/13/2024,2\n", "both day-first and month-first"),
        ("x;y\n1,234;a\n2,500;b\n", "may mark decimals or thousands"),
        ("x;y\n1,360;,5\n955;1\n1,402;1\n870;1\n1,001;1\n990;1\n", "decimals or thousands"),
        (b"\xd0\xcf\x11\xe0 and so on", "password-protected"),
        (b"PK\3\4 cut short", "damaged"),
        (b"PAR1 cut short", "damaged"),
        (np.random.default_rng(0).bytes(3000), "cannot be read as text"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_what_is_wrong_or_ambiguous_is_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    text = "d;x\n01/02/2024;1,234\n05/03/2024;-200\n02/01/2024;2,500\n"
    first = read(text, dates="day-first", decimal=",", missing=("-200.0",)).frame
    second = read(text, dates="month-first", decimal=".").frame
    assert first.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1.234]
    assert second.iloc[0].tolist() == [pd.Timestamp("2024-01-02"), 1234]
    assert first["x"].isna().tolist() == [False, True, False]
    assert list(read("а,б\n1,2\n3,4".encode("cp1251"), encoding="cp1251").frame) == ["а", "б"]  # noqa: RUF001


def test_a_sequence_settles_the_order_in_dates(read):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    got = read("month\n" + "\n".join(months.strftime("%d/%m/%Y")))
    assert got.frame["month"].tolist() == months.tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Europe +USA", "ascii"),
        *((text, "cp1252") for text in ("café", "Peña", "Orléans", "£5 off", "20 °C", "Göteborg")),
        ("北京 上海 广州 深圳 成都", "gb18030"),
        ("Москва Казань Самара", "cp1251"),
    ],
)
def test_the_usual_encodings_are_told_apart(read, text, encoding):
    others = text if encoding in ("gb18030", "cp1251") else "w"
    rows = f"a,b,y\n0.5,{text},1\n" + "".join(f"{i}.5,{others},{i % 2}\n" for i in range(30))
    assert read(rows.encode(encoding)).frame["b"].iloc[0] == text


def test_aligned_columns_numbered_samples_and_row_names():
    assert read_table(case("spaces-and-tab.data")).frame.shape == (30, 4)
    samples = read_table(case("numbered-samples.csv")).frame
    assert (len(samples), list(samples)[:4]) == (40, ["Gene", "Accession", "1", "flag"])
    assert read_table(case("r-row-names.csv")).columns["column_1"].kind == "identifier"


def test_a_table_may_be_wide(read):
    rows = np.random.default_rng(0).integers(0, 9, (20, 5002)).tolist()
    assert read(written([[f"g{i}" for i in range(5002)], *rows])).frame.shape == (20, 5002)


def read_long(read, monkeypatch, content):
    """Return the table, and whether PyArrow read its body."""
    layouts, read_between = [], large_text.read_between
    with monkeypatch.context() as patch:
        patch.setattr(
            large_text, "read_between", lambda *a: layouts.append(read_between(*a)) or layouts[-1]
        )
        got = read(content)
    with monkeypatch.context() as patch:
        patch.setattr(large_text, "_MIN_LINES", 10**9)
        expected = read(content)
    pd.testing.assert_frame_equal(got.frame, expected.frame)
    assert (got.columns, got.notes) == (expected.columns, expected.notes)
    return got, any(layouts)


LONG = [HEADER, *ROWS * 80]


@pytest.mark.parametrize(
    ("content", "is_regular"),
    [
        (written(LONG), True),
        (written(LONG[1:]).rstrip(), True),
        (written(LONG, lineterminator="\r\n", quoting=csv.QUOTE_ALL), True),
        ("Sales\n\n" + written([*LONG, ["Total", "", "1", "", ""]], delimiter=";"), True),
        (written([[*row, ""] for row in LONG], delimiter="|").replace("|", "| "), True),
        (written(LONG).replace(",", ", "), False),
        (written([*LONG[:999], [""] * 5, *LONG[999:]]), False),
        (written([*LONG[:999], [], *LONG[999:]]), False),
        (written([*LONG[:999], HEADER, *LONG[999:]]), False),
        (written([*LONG[:999], ROWS[0][:3], *LONG[999:]]), False),
        (written([*LONG[:999], ["C1", "two\nlines", *ROWS[0][2:]], *LONG[999:]]), False),
        (written([[*row, "x" * (i == 999)] for i, row in enumerate(LONG)]), False),
    ],
    ids=lambda _: "",
)
def test_a_long_file_is_read_by_pyarrow_only_to_the_same_result(
    read, monkeypatch, content, is_regular
):
    assert read_long(read, monkeypatch, content)[1] == is_regular


def test_limits_are_kept(read, monkeypatch, tmp_path):
    with pytest.raises(InputError, match="limit is 100,000"):
        read(",".join("x" * 100_001))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", " " * 20_000)
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to more"):
        read(gzip.compress(b"1\n" * 6000))
    with pytest.raises(InputError, match="unpacks to more"):
        read_table(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="the limit is"):
        read("1\n" * 6000)
    monkeypatch.setattr(options, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="limit of 100 cells"):
        read(written())


@pytest.mark.parametrize(
    ("name", "shape"),
    {
        "winequality-red.csv": (1599, 12),
        "Telco-Customer-Churn.csv": (7043, 21),
        "penguins_raw.csv": (344, 17),
        "titanic3.csv": (1309, 14),
        "adult-train.csv": (32561, 15),
        "AirQualityUCI.csv": (9357, 15),
        "parkinsons_updrs.data": (5875, 22),
        "forest-fires.csv": (244, 14),
        "real-estate.xlsx": (414, 8),
        "letterdata.csv": (20000, 17),
        "sms_spam.csv": (5574, 2),
    }.items(),
)
def test_public_files_have_their_published_shape(name, shape):
    assert read_table(shared_file(name)).frame.shape == shape
