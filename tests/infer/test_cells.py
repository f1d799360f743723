"""In JSON and workbooks, typed values are believed, and only strings are inferred."""

import json
from datetime import date, datetime, time, timedelta

import pytest
from depth import examples
from hypothesis import given
from hypothesis import strategies as st
from saved_formats import xlsx

from tablehaul.columnar.cells import CellType, from_cells
from tablehaul.errors import TablehaulError
from tablehaul.infer import number_strings
from tablehaul.infer.column import Column, ColumnType, Hints
from tablehaul.infer.conversion import read_typed_column, read_typed_columns
from tablehaul.options import Reading


def json_lines(values):
    return "".join(json.dumps({"id": n, "v": v}) + "\n" for n, v in enumerate(values))


def workbook(values):
    return xlsx(A=[["id", "v"], *enumerate(values)])


def stored(db):
    return [text for (text,) in db("select v::text from t order by id")]


@pytest.fixture(params=[json_lines, workbook])
def saved(request):
    return request.param


@pytest.mark.parametrize("chunk_size", [None, 16])
@pytest.mark.parametrize(
    ("values", "kind", "expected", "advice"),
    [
        ([1.234, 2.125], "numeric", None, None),
        ([1.234, 2.125, "2,5"], "text", None, "--decimal-mark comma"),
        ([1.5, "2.50", "-3"], "numeric", None, None),
        (["1.5", "2.50"], "numeric", None, None),
        (["12E3", "4411"], "text", None, "--type v=numeric"),
        (["+5", "6"], "text", None, "--type v=numeric"),
        (["-0", "6"], "text", None, "--type v=numeric"),
        ([".5", "6"], "text", None, "--type v=numeric"),
        (["1.1", "1.2", "1.10"], "text", None, '"1.1", "1.10" would lose their difference'),
        (["1,234.5"], "text", None, "--decimal-mark point"),
        ([501, "00501"], "text", None, None),
        ([1, 2, "NA"], "bigint", ["1", "2", None], None),
        ([1, 2, "many"], "text", None, '1 value of 3 cannot be read as a number like the rest: "m'),
        ([1, 2, "2024-01-13"], "text", None, 'like the rest: "2024-01-13"'),
        (["13.01.2024", "03.02.2024"], "date", ["2024-01-13", "2024-02-03"], None),
    ],
)
def test_a_column_becomes(load, db, saved, chunk_size, values, kind, expected, advice):
    loaded = load(saved(values), "t.jsonl", chunk_size=chunk_size)
    assert (loaded.report.columns[1].type, stored(db)) == (kind, expected or list(map(str, values)))
    assert advice in loaded.warnings[0] if advice else not loaded.warnings


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_decimal_mark_is_only_for_strings(load, db, saved, mode):
    load(saved([0.5]), "first.jsonl")
    load(saved([52.123, "2,5", "1.234,5"]), "t.jsonl", decimal_mark="comma", mode=mode)
    assert db("select v::text from t where v > 1 order by id") == [
        ("52.123",),
        ("2.5",),
        ("1234.5",),
    ]


def test_a_code_is_not_appended_as_a_number_unless_its_type_is_demanded(load, db, saved):
    load(saved([1]), "first.jsonl")
    with pytest.raises(TablehaulError, match=r'v is bigint, and strings such as "12E3" would ch'):
        load(saved(["12E3"]), "t.jsonl", mode="append")
    load(saved(["12E3"]), "t.jsonl", mode="append", type=["v=numeric"])
    assert db.one("select max(v) from t") == 12_000


@pytest.mark.parametrize("chunk_size", [None, 16])
@pytest.mark.parametrize(
    ("values", "kind"),
    [(["1.5", "2.0", "2.25", "3.75"], "numeric"), (["1.1", "1.2", "1.3", "1.10"], "text")],
)
def test_too_many_strings_to_compare_are_judged_by_their_padding(
    look, monkeypatch, chunk_size, values, kind
):
    monkeypatch.setattr(number_strings, "MAX_DISTINCT", 2)
    assert look(json_lines(values), "t.jsonl", chunk_size=chunk_size).report.columns[1].type == kind


@pytest.mark.parametrize(
    ("values", "kind", "expected", "missing"),
    [
        (["", None, " x "], "text", ["", None, " x "], {}),
        (["", ""], "text", ["", ""], {}),
        ([" 5", "6"], "text", [" 5", "6"], {}),
        ([1, ""], "bigint", ["1", None], {"": 1}),
        ([True, 1], "text", ["true", "1"], {}),
        ([2**64, 1], "numeric", [str(2**64), "1"], {}),
    ],
)
def test_json_keeps_empty_strings_and_spaces(load, db, values, kind, expected, missing):
    column = load(json_lines(values), "t.jsonl", floats=True).report.columns[1]
    assert (column.type, stored(db), column.missing) == (kind, expected, missing)


NUMBERS = [
    "0",
    "-7",
    "70000",
    "1.50",
    "-0.001",
    "2.0",
    "1e3",
    "9" * 19,
    "1" * 30 + ".5",
    "1e999999",
]


@examples(200)
@given(
    st.lists(st.lists(st.sampled_from(["", *NUMBERS]), min_size=3, max_size=3), min_size=2),
    st.sampled_from(["smallint", "bigint", "numeric", "double precision", "date"]),
    st.booleans(),
)
def test_columns_of_numbers_are_read_together_as_each_is_alone(texts, kind, is_wanted):
    arrays = [from_cells([bool(text) * CellType.NUMBER for text in own], own) for own in texts]
    hints = Hints(wanted=kind if is_wanted else None)
    column = Column(name="v", source_name="v", position=0, type=ColumnType(name=kind), hints=hints)
    together = read_typed_columns(arrays, [column] * len(arrays), Reading(), convert=True)
    assert together == [read_typed_column(one, column, Reading(), convert=True) for one in arrays]


def test_a_late_number_widens_only_its_own_column(load, db):
    lines = ['{"a": 1, "b": 2, "c": 1.50, "d": null, "e": 0.5}'] * 30_000
    lines.append('{"a": 3, "b": 2.25, "c": null, "d": 4, "e": 1e999999}')
    load("\n".join(lines), "t.jsonl")
    types = "select array_agg(data_type::text order by column_name) from information_schema.columns"
    assert db.one(f"{types} where table_name = 't'") == [
        *("bigint", "numeric", "numeric", "bigint", "text")
    ]
    assert db("select t::text, count(*) from t group by 1 order by 2") == [
        ("(3,2.25,,4,1e999999)", 1),
        ("(1,2,1.50,,0.5)", 30_000),
    ]


def test_a_json_number_beyond_postgresqls_range_is_text(load, db):
    loaded = load('{"id": 1, "v": 1e999999}\n{"id": 2, "v": 1}\n', "t.jsonl")
    assert (stored(db), '"1e999999"' in loaded.warnings[0]) == (["1e999999", "1"], True)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([date(2024, 1, 2), "13.01.2024"], "date", ["2024-01-02", "2024-01-13"]),
        (
            [date(2024, 1, 2), datetime(2024, 1, 2, 8, 30)],
            "timestamp",
            ["2024-01-02 00:00:00", "2024-01-02 08:30:00"],
        ),
        ([time(8, 30), timedelta(hours=30)], "interval", ["08:30:00", "30:00:00"]),
        ([date(2024, 1, 2), 5], "text", ["2024-01-02", "5"]),
        ([" padded "], "text", ["padded"]),
    ],
)
def test_a_workbooks_cells_get_the_type_that_holds_them_all(load, db, values, kind, expected):
    report = load(workbook(values), "t.xlsx", date_order="dmy").report
    assert (report.columns[1].type, stored(db)) == (kind, expected)


def test_a_late_value_changes_the_type_of_a_large_file(load, db):
    report = load(json_lines([*range(100_000), 0.5]), "t.jsonl", chunk_size="200kB").report
    assert (report.columns[1].type, db.one("select sum(v) from t")) == ("numeric", 4_999_950_000.5)


PLAIN = ["12", 12, "word", "", "2024-01-13", True, None]


def test_plain_values_stay_json_beside_another_files_nested_ones(load, db, write):
    write(json_lines([{"a": 1}]), "in/1.jsonl")
    load(write(json_lines([None, *PLAIN]), "in/2.jsonl").parent, dropna=True)
    assert [v for (v,) in db("select v from t order by id")] == [{"a": 1}, *PLAIN[:-1]]


def test_plain_values_stay_json_in_a_column_that_had_nested_ones(load, db):
    load(json_lines([{"a": 1}]), "1.jsonl", mode="append")
    load('{"id": -1}\n', "2.jsonl", mode="append")
    db("delete from t where id = 0")
    load(json_lines(PLAIN), "3.jsonl", mode="append")
    assert [v for (v,) in db("select v from t where id >= 0 order by id")] == PLAIN


@pytest.mark.parametrize(
    ("kind", "value"),
    [("uuid", "0e4b1f0c-8d0a-4c5e-9d58-3f1b2a6c7d8e"), ("jsonb", '{"a": 1}'), ("boolean", "true")],
)
def test_strings_are_cast_to_the_users_column_and_an_empty_one_is_null(load, db, kind, value):
    db(f"create table t (id int, v {kind})")
    load(json_lines([value, ""]), "t.jsonl", mode="append")
    assert stored(db) == [value, None]
