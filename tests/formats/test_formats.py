"""Workbooks, JSON, ARFF and Parquet, under the rules of delimited text."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from packing import pack
from saved_formats import ARFF, CELLS, HEADER, LINES, OBJECTS, ROWS, SAVINGS, parquet, xlsx

from tablehaul.errors import TablehaulError


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_format_gives_the_same_table_whatever_it_is_called(load, db, saving, monkeypatch):
    monkeypatch.setattr("tablehaul.formats.json.records._BLOCK", 7)
    report = load(SAVINGS[saving], "download").report
    assert [column.name for column in report.columns] == HEADER
    assert db("table t order by id") == ROWS


def test_each_sheet_with_data_is_a_table_and_can_be_selected(ingest, write):
    path = write(
        xlsx(Sheet1=[HEADER, *CELLS], Prices=[["a", "b"], [1, 2]], Notes=[["Read this"]]),
        "Shop.xlsx",
    )
    report = ingest(path)
    assert [table.table for table in report.tables] == ["public.shop_sheet1", "public.prices"]
    assert report.warnings == ["Shop.xlsx/Notes was not loaded: it is a sheet without a table."]
    assert [table.source for table in ingest(path, select=["prices"]).tables] == [
        "Shop.xlsx/Prices"
    ]


def test_cells_keep_their_values(load, db):
    moment = datetime(2024, 1, 2, 3, 4, 5)
    rows = [
        list("abcdef"),
        ["007", 0.1 + 0.7, True, moment, time(8, 30), timedelta(hours=30)],
        ["1", "#DIV/0!"],
    ]
    report = load(xlsx(A=rows), "t.xlsx").report
    assert db("table t order by a")[0] == (
        "007",
        Decimal("0.7999999999999999"),
        True,
        moment,
        time(8, 30),
        "30:00:00",
    )
    assert report.columns[1].missing == {"#DIV/0!": 1}


def test_formulas_without_a_saved_result_are_told_of(load):
    assert "no saved result" in load(xlsx(A=[["a", "b"], [1, "=A2*2"]]), "t.xlsx").warnings[0]


def test_json_keeps_numbers_nesting_and_late_keys(load, db):
    text = '{"n": 1.10, "doc": {"a": [12345678901234567890.5, "\\u0000x"]}}\n'
    text += '{}\n{"doc": "word", "late": true}\n'
    loaded = load(text, "t.jsonl", row_number=True, with_parquet=True)
    assert [column.type for column in loaded.report.columns[:3]] == ["numeric", "jsonb", "boolean"]
    assert db("select n::text, doc::text, late from t order by source_row") == [
        ("1.10", '{"a": [12345678901234567890.5, "x"]}', None),
        (None, None, None),
        (None, '"word"', True),
    ]
    assert "1 NUL byte" in loaded.warnings[0]
    assert pq.read_table(loaded.report.parquet)["doc"][2].as_py() == '"word"'


def test_records_that_do_not_convert_are_rejected_with_their_own_lines(load, db):
    bad = ['{"a": 1, "a": 2}', "[1]", '{"a": "\\ud800"}', '{"a": ']
    load("\n".join(['{"a": "two\\nlines"}', "", *bad, '{"a": "x"}']), "t.jsonl", max_rejects=4)
    assert db("select line, raw from _tablehaul.rejects order by 1") == list(enumerate(bad, 3))
    db("delete from _tablehaul.rejects")
    report = load(ARFF + "3,Bo\n4,'Cy,?,?\n007,?,?,?\n", table="u", max_rejects=2).report
    assert db("select line, reason from _tablehaul.rejects order by 1") == [
        (11, "2 fields instead of 4"),
        (12, "a quote or an index that is wrong"),
    ]
    assert (report.rows, db("table u order by id")[-1]) == (3, (7, None, None, None))


def test_parquet_keeps_its_types(load, db):
    table = pa.table(
        {
            "code": ["12"],
            "big": pa.array([2**64 - 1], pa.uint64()),
            "x": pa.array([0.1], pa.float32()),
            "raw": [b"\0\xff"],
            "point": [{"x": 1.5, "day": date(2024, 1, 2)}],
            "none": pa.array([None], pa.date32()),
            "fine": pa.array([1], pa.timestamp("ns")),
        }
    )
    loaded = load(parquet(table), "t.parquet")
    assert [column.type for column in loaded.report.columns] == [
        *("text", "numeric", "double precision", "text", "jsonb", "date", "text")
    ]
    point = {"x": 1.5, "day": "2024-01-02"}
    assert db("table t") == [
        ("12", 2**64 - 1, 0.1, "\\x00ff", point, None, "1970-01-01 00:00:00.000000001")
    ]
    assert "fine is text" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(OBJECTS, indent=1)[:-9], "line 12 is not valid JSON"),
        ('{"a": [{"x": 1}], "b": [{"y": 2}]}', 'several lists of objects, "a", "b"'),
        ('{"errors": [{"message": "quota"}]}', "JSON without a list"),
        (LINES.encode() + b'{"name": "\xe9"}', "line 3 is not valid utf-8"),
        ("".join(f'{{"k{n}": 1}}\n' for n in range(1601)), "too many columns"),
        (SAVINGS["parquet"][:-20], "incomplete Parquet"),
        (SAVINGS["xls"][:700], "a damaged workbook"),
        (xlsx(A=[]), "a workbook without data"),
        ("@relation r\n@attribute a real\n", "without @data"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_named(load, db, content, message):
    with pytest.raises(TablehaulError, match=message):
        load(content, "download")
    assert not db.tables()


def test_an_archives_metadata_is_no_table(load):
    loaded = load(
        pack("zip", {"a.jsonl": LINES.encode(), "info.json": b'{"title": "Sales"}'}), "t.zip"
    )
    assert loaded.report.files == 1
