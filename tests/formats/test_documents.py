"""Records are read from SQLite, XML, HTML, nested JSON, GeoJSON, partitions and .Z files."""

import gzip
import json
import random
import sqlite3
import zipfile
from contextlib import closing
from datetime import date
from decimal import Decimal

import ncompress
import pytest

from tablehaul.errors import TablehaulError


def types(loaded):
    return {column.name: column.type for column in loaded.report.columns}


def database(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


SHOP = """
    create table "Order ""Lines"" " (id integer primary key autoincrement, code text, day text,
        price decimal(8, 2), weight real, paid boolean, photo blob, mixed integer, unset int);
    insert into "Order ""Lines"" " values
        (1, '12', '2024-01-13', 1.1, 0.1, 1, x'00ff', 5, null),
        (2, '', '', 2, null, 0, null, 'a' || char(0) || 'b', null),
        (3, cast(x'e9' as text), null, 0, 0, 0, null, 0, null);
    create table iris (a, b); insert into iris values (1, 'x');
    create view slow as select * from iris;
    create virtual table search using fts5(body);
"""


def test_each_table_of_an_sqlite_file_is_loaded_and_the_file_is_left_alone(load_all, db, tmp_path):
    path = database(tmp_path / "in" / "shop #1?.db", f"pragma journal_mode = wal; {SHOP}")
    before = path.read_bytes()
    loaded = load_all(path)
    assert sorted(loaded) == ["iris", "order_lines"]
    assert list(types(loaded["order_lines"]).values()) == [
        *("bigint", "text", "date", "numeric", "double precision", "boolean", "bytea", "text"),
        "bigint",
    ]
    assert db("select code, day, price, weight, paid, photo::text, mixed from order_lines") == [
        ("12", date(2024, 1, 13), Decimal("1.1"), 0.1, True, "\\x00ff", "5"),
        ("", None, 2, None, False, None, "ab"),
    ]
    assert db("select line, reason from _tablehaul.rejects") == [(3, "text that is not UTF-8")]
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    assert list(load_all(path, select="iris", schema="other")) == ["iris"]


def test_an_sqlite_column_may_mix_storage_classes(load_all, db, tmp_path, monkeypatch):
    monkeypatch.setattr("tablehaul.formats.sqlite._MAX_BATCH_ROWS", 4)
    values = "(1), (0), (1), (2), (null), (x'00ff'), (2.0), ('é'), (1e-5), (1.0), (9e999), (0.1)"
    script = f"""
        create table t (untyped, flag boolean);
        insert into t select column1, column1 from (values {values});
    """
    load_all(database(tmp_path / "d.sqlite", script))
    untyped, flags = zip(*db("select untyped, flag from t"), strict=True)
    assert untyped == (
        "1",
        "0",
        "1",
        "2",
        None,
        "\\x00ff",
        "2.0",
        "é",
        "1e-05",
        "1.0",
        "inf",
        "0.1",
    )
    assert flags == (
        "true",
        "false",
        "true",
        *untyped[3:6],
        "2",
        "é",
        "1e-05",
        "true",
        "inf",
        "0.1",
    )


def test_an_sqlite_file_that_is_in_use_or_damaged_is_refused(load_all, tmp_path, write):
    path = database(tmp_path / "shop.db", f"pragma journal_mode = wal; {SHOP}")
    with pytest.raises(TablehaulError, match="damaged SQLite"):
        load_all(write(path.read_bytes()[:5000], "cut.db"))
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("insert into iris values (2, 'y')")
        with pytest.raises(TablehaulError, match=r"some changes may be in shop\.db-wal"):
            load_all(path)


def test_tables_whose_names_are_written_alike_are_both_loaded(load_all, tmp_path):
    path = database(tmp_path / "d.db", 'create table "a b" (n int); create table "a/b" (m int)')
    assert list(load_all(path)) == ["d_a_b", "d_a_b_2"]


def test_a_database_beside_the_same_files_doubles_nothing(load_all, load, tmp_path):
    copy = database(
        tmp_path / "d.sqlite", "create table Iris (a, b); insert into Iris values (1, 2)"
    )
    members = {"Iris.csv": "a,b\n1,2\n", "database.sqlite": copy.read_bytes()}
    path = zipped(tmp_path / "kaggle.zip", members)
    assert [(n, t.report.source) for n, t in load_all(path).items()] == [("iris", "Iris.csv")]
    assert load(path).report.rows == 1


ORDERS = """<?xml version="1.0" encoding="{encoding}"?>
<o:export xmlns:o="urn:x"><o:orders>
  <o:order id="007"><day>13.01.2024</day><sum currency="€">1.50</sum><tag>a</tag><tag>b</tag>
    <to><city> Köln &amp; <![CDATA[<Bonn>]]></city></to><note/></o:order>
  <o:order id="8"><sum currency="$">1.5</sum><tag k="v">c</tag><field name="Zip">1</field></o:order>
</o:orders></o:export>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_xml_records_have_a_column_for_each_value(load, db, encoding):
    loaded = load(ORDERS.format(encoding=encoding).encode(encoding), "t.xml")
    assert list(types(loaded)) == [
        *("id", "day", "sum_currency", "sum", "tag", "to_city", "note", "zip")
    ]
    assert db("table t order by 1") == [
        ("007", date(2024, 1, 13), "€", 1.5, ["a", "b"], "Köln & <Bonn>", None, None),
        ("8", None, "$", 1.5, [{"@k": "v", "#text": "c"}], None, None, 1),
    ]
    assert loaded.warnings == []


def test_xml_with_two_lists_needs_records(load, db):
    text = '<r><v>2</v><a n="1"/><a n="2"/><b><c n="3"/><c n="4"/></b></r>'
    with pytest.raises(TablehaulError, match=r'(?s)"r.a", "r.b.c".*--records'):
        load(text, "t.xml")
    for path in ("r.b.c", "c", "/r/b/c"):
        loaded = load(text, "t.xml", records=path)
        assert db("table t") == [(3,), (4,)]
    assert '"r.v", "r.a.n" left out' in loaded.warnings[0]
    with pytest.raises(TablehaulError, match='without records at "x"'):
        load(text, "t.xml", records="x")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('<!DOCTYPE r [<!ENTITY e "x">]><r><a n="1">&e;</a><a/></r>', "never expanded"),
        ('<!DOCTYPE r [<!ENTITY e SYSTEM "side.txt">]><r><a><n>&e;</n></a><a/></r>', "never exp"),
        ('<!DOCTYPE r SYSTEM "side.txt"><r><a n="M&uuml;ller"/><a n="2"/></r>', "never expanded"),
        ("<r><a><n>1</n></a>\n<a><n>2</n></a>", "line 2 is not valid XML"),
        ("<Error><Code>AccessDenied</Code></Error>", "without repeated records"),
        ("<a>" * 200 + "</a>" * 200, "nested more than"),
    ],
)
def test_xml_that_is_unsafe_cut_or_an_error_is_refused(look, write, text, problem):
    write("private", "side.txt")
    with pytest.raises(TablehaulError, match=problem):
        look(text, "t.xml")


def test_xml_in_an_archive_is_data_only_where_nothing_else_is(load_all, tmp_path):
    text = '<r><a n="1"/><a n="2"/></r>'
    assert list(load_all(zipped(tmp_path / "a.zip", {"x.xml": text, "README": "Hi"}))) == ["x"]
    both = zipped(tmp_path / "b.zip", {"meta.xml": text, "y.csv": "a,b\n1,2\n"})
    assert list(load_all(both)) == ["y"]
    assert list(load_all(both, select="*.xml")) == ["meta"]


EXPORT = """<html><head><title>Stock</title><style>td {color: red}</style></head><body>
<form><input type="hidden" name="state"><h1>Stock by site</h1>
<TABLE><tr><th rowspan=2>Site<th rowspan=2>Item<th colspan=2>Units</tr><tr><th>in<th>out
<tr><td rowspan="2">Köln<td>nuts &amp;<br>bolts<td>1,200.50<td>&nbsp;
<tr><td><b>nails</b><td>3<td>4
<tr><td>Bonn<td>pins<td>5<td>6
</TABLE><p>Source: the stores</p></form></body></html>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_html_table_that_is_called_xls_is_a_sheet(load, db, encoding):
    loaded = load(EXPORT.encode(encoding), "t.xls")
    assert (list(types(loaded)), loaded.report.title) == (
        ["site", "item", "units_in", "units_out"],
        "Stock by site",
    )
    assert db("table t") == [
        *(("Köln", "nuts &\nbolts", 1200.5, None), ("Köln", "nails", 3, 4), ("Bonn", "pins", 5, 6))
    ]


def test_html_tables_with_other_headers_are_other_tables(load_all, write):
    def table(header, *rows):
        cells = "".join(f"<tr><td>{a}<td>{b}" for a, b in rows)
        return f"<table><tr><th>{header}<th>city{cells}</table>"

    text = table("name", "ab", "cd") + table("name", "ef") + table("firm", "gh", "ij")
    loaded = load_all(write(text, "t.xls"))
    assert {name: t.report.rows for name, t in loaded.items()} == {"t": 3, "t_2": 2}


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("t.csv", EXPORT, "is an HTML page"),
        ("t.csv", "\n<!DOCTYPE html><html><body>Sign in, please", "is an HTML page"),
        ("t.csv.gz", gzip.compress(b"<html>", mtime=0), "is an HTML page"),
        ("t.xls", "<html><body>Please try again</body></html>", "is an HTML page"),
        ("t.xls", EXPORT.replace('"hidden"', '"password"'), "is an HTML page"),
        ("t.xls", EXPORT.replace("<title>Stock", "<title>Server Error"), "is an HTML page"),
        ("t.xls", "<table><tr><td>User<td><input><tr><td>PIN<td><input></table>", "an HTML page"),
        ("t.xls", EXPORT.partition("<td>6")[0], "cut off"),
    ],
    ids=range(8),
)
def test_other_html_is_refused(look, name, text, problem):
    with pytest.raises(TablehaulError, match=problem):
        look(text, name)


@pytest.mark.parametrize(
    ("answer", "records"),
    [
        ({"meta": {"n": 2}, "result": {"page": {"items": [{"n": 1}, {"n": 2}]}}}, None),
        ({"meta": {"fields": [{"id": "n"}]}, "data": [{"n": 1}, {"n": 2}]}, None),
        ([{"page": 1}, [{"n": 1}, {"n": 2}]], None),
        ({"a": [{"m": 1}], "b.c": {"d": [{"n": 1}, {"n": 2}]}}, "b.c.d"),
        ({"pages": [{"rows": [{"n": 1}]}, {"rows": {"n": 2}}]}, "$.pages/rows"),
        ({"table": {"rows": [["n"], [1], [2]]}}, "table.rows"),
    ],
    ids=str,
)
@pytest.mark.parametrize("indent", [None, 2])
def test_records_are_found_within_an_answer(load, db, answer, records, indent):
    load(json.dumps(answer, indent=indent), "t.json", records=records)
    assert db("select n from t") == [(1,), (2,)]


def test_an_answer_in_doubt_names_its_lists_and_an_error_is_refused(look, write):
    text = json.dumps({"links": [{"a": 1}], "result": {"rows": [{"n": 1}, {"n": 2}]}})
    with pytest.raises(TablehaulError, match=r'(?s)"links", "result.rows".*--records'):
        look(text, "t.json")
    with pytest.raises(TablehaulError, match=r'without records at "rows" \(it has some at "links"'):
        look(text, "t.json", records="rows")
    assert look(write(text, "in/a.json").parent, records="result.rows").report.rows == 2
    with pytest.raises(TablehaulError, match="without a list"):
        look(json.dumps({"error": {"details": [{"code": 403}]}}), "t.json")


@pytest.mark.parametrize("first", ["// exported", "```json"])
def test_json_below_a_comment_is_not_taken_for_delimited_text(look, first):
    with pytest.raises(TablehaulError, match="line 1 is not valid JSON"):
        look(f"{first}\n{json.dumps({'rows': [{'n': 1}]}, indent=1)}", "t.json")


def test_a_number_at_the_edge_of_a_block_is_read_whole(load, db):
    for padding in range(65_512, 65_524):
        text = f'{{"p": "{"x" * padding}", "n": 12.5e10, "data": [{{"n": {padding}}}]}}'
        load(text, "t.json")
        assert db("table t") == [(padding,)]


def test_geojson_has_its_properties_as_columns(load, db):
    point = {"type": "Point", "coordinates": [1.5, 2]}
    features = [
        {"type": "Feature", "id": 7, "geometry": point, "properties": {"type": "a", "geometry": 1}},
        {"type": "Feature", "id": 8, "geometry": None, "properties": None},
    ]
    collection = json.dumps({"type": "FeatureCollection", "name": "x", "features": features})
    for name, text in (
        ("t.geojson", collection),
        ("t.jsonl", "\n".join(map(json.dumps, features))),
    ):
        loaded = load(text, name, mode="replace")
        assert (list(types(loaded)), loaded.warnings) == (
            ["id", "type", "properties_geometry", "geometry"],
            [],
        )
        assert db("table t") == [(7, "a", 1, point), (8, None, None, None)]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_an_export_of_partitions_loads_back_as_one_table(export, load_all, db, kind):
    db(
        "create table sales as select n, 1950 + n % 60 as year,"
        " (array['a/b=c', 'Köln %', null])[1 + n % 3] as city from generate_series(1, 120) n"
    )
    folder = export("sales", "copy", partition_by=["year", "city"], format=kind)
    ((name, loaded),) = load_all(folder, with_parquet=True).items()
    assert (name, types(loaded)) == ("copy", {"n": "bigint", "year": "bigint", "city": "text"})
    assert db("table copy order by n") == db("table sales order by n")
    db("delete from sales where year = 1950")
    export("sales", "copy", partition_by=["year", "city"], format=kind)
    assert load_all(folder)["copy"].report.table_rows == 118


def test_equal_files_in_other_partitions_are_other_rows(load_all, db, write):
    for day in (1, 2, 3):
        write("n,m\n1,2\n", f"lake/orders/day=2024-01-0{day}/part-0.csv")
        write("k,day\n1,5\n", f"lake/logs/day=5/hour={day}/clicks.csv")
        folder = write("u,v\n1,2\n", f"lake/logs/day=5/hour={day}/views.csv").parents[3]
        load_all(folder, mode="append")
    assert db.tables() == ["clicks", "orders", "views"]
    assert db("select day from orders order by 1") == [(date(2024, 1, n),) for n in (1, 2, 3)]
    assert db("table clicks order by hour") == [(1, 5, n) for n in (1, 2, 3)]


def test_compress_files_unpack(load_all, db, write):
    chance = random.Random(1)
    values = [chance.randrange(10**9) for _ in range(60_000)]
    packed = ncompress.compress("".join(f"{n},a\n" for n in values).encode())
    assert list(load_all(write(packed, "in/adult.data.Z").parent)) == ["adult"]
    assert db.one("select sum(column_1) from adult") == sum(values)
    with pytest.raises(TablehaulError, match="corrupt or incomplete"):
        load_all(write(packed[:-1], "cut.csv.Z"))
