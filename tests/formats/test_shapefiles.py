"""Shapefiles and dBase tables keep every value, or say what they leave out."""

import io
import json
import random
import struct
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import pytest
import shapefile
from depth import examples
from hypothesis import given
from hypothesis import strategies as st
from packing import COMPRESSORS, pack
from web_server import Answer

from tablehaul.errors import TablehaulError
from tablehaul.fetch.source import fetch

WGS84 = 'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]]]'


def dbf(fields, rows, *, driver=0, deleted=(), version=3, padding=b""):
    """Return a table, given each field's name, type, size, decimals and flags, and raw values."""
    descriptors = b"".join(
        struct.pack("<11sc4xBBB13x", name.encode(), kind.encode(), *[*rest, 0, 0][:3])
        for name, kind, *rest in fields
    )
    sizes = [field[2] for field in fields]
    sizes_in_header = len(rows), 33 + len(descriptors) + len(padding), 1 + sum(sizes)
    records = b"".join(
        (b"*" if n in deleted else b" ") + b"".join(map(bytes.ljust, row, sizes))
        for n, row in enumerate(rows)
    )
    header = struct.pack("<4BIHH17xB2x", version, 124, 1, 2, *sizes_in_header, driver)
    return header + descriptors + b"\r" + padding + records + b"\x1a"


def layer(*shapes, stem="roads", **others):
    """Return the files of a shapefile. A shape is the name of a Writer's method, and its input."""
    shapes = shapes or [("point", 1.5, 2), ("null",), ("point", -3, 4e-7)]
    files = {suffix: io.BytesIO() for suffix in ("shp", "shx", "dbf")}
    with shapefile.Writer(**files) as writer:
        writer.field("ID", "N", 5)
        for number, (method, *arguments) in enumerate(shapes, 1):
            getattr(writer, method)(*arguments)
            writer.record(number)
    parts = {suffix: file.getvalue() for suffix, file in files.items()}
    parts |= {"prj": WGS84.encode(), "cpg": b"UTF-8"} | others
    return {f"{stem}.{suffix}": data for suffix, data in parts.items() if data is not None}


def point(*coordinates):
    return {"type": "Point", "coordinates": list(coordinates)}


def square(low, high, *, is_hole=False):
    ring = [[low, low], [low, high], [high, high], [high, low], [low, low]]
    return ring[::-1] if is_hole else ring


POINTS = [(1, point(1.5, 2)), (2, None), (3, point(-3, 4e-7))]


@pytest.fixture
def beside(write):
    """Write files into one folder, and return the path of the first."""
    return lambda files: [write(data, f"set/{name}") for name, data in files.items()][0]  # noqa: RUF015


@pytest.mark.parametrize("way", ["path", "folder", "pattern", "zip", "tar", "gz", "url", "bucket"])
def test_a_shapefile_is_one_table_however_it_comes(load_all, db, write, beside, request, way):
    files = layer() | {"roads.sbn": b"\0\0\x27\x0a\xff\xff\xfe\x70", "roads.shp.xml": b"<a/>"}
    if way == "gz":
        files = {f"{name}.gz": COMPRESSORS["gz"](data) for name, data in files.items()}
    source = beside(files)
    if way in ("zip", "tar"):
        source = write(pack(way, files), "all.bin")
    elif way == "url":
        web = request.getfixturevalue("web")
        source, *_ = [web.serve(f"/{name}", Answer(data)) for name, data in files.items()]
    elif way == "bucket":
        bucket = request.getfixturevalue("bucket")
        for name, data in files.items():
            bucket.put(f"set/{name}", data)
        source = f"{bucket.url}/set/roads.shp"
    elif way in ("folder", "pattern"):
        source = source.parent if way == "folder" else source.with_stem("*")
    (loaded,) = load_all(source).values()
    assert (db("table roads"), loaded.warnings) == (POINTS, [])
    assert WGS84 in db.one("select col_description('roads'::regclass, 2)")


def test_layers_are_told_apart_and_selected(read):
    upper = {name.upper(): data for name, data in layer(("point", 1, 1), stem="b/wells").items()}
    lone = {"codes.dbf": dbf([("A", "C", 1)], [[b"x"], [b"y"]]), "grid.prj": b"x"}
    archive = pack("zip", layer() | upper | lone)

    def shapes(**options):
        found = read(archive, "all.zip", max_tables=3, **options)
        assert not found.warnings
        return {
            table.table.split(".")[-1]: (table.rows, len(table.columns)) for table in found.tables
        }

    assert shapes() == {"roads": (3, 2), "wells": (1, 2), "codes": (2, 1)}
    assert shapes(select=["*.shp"]) == {"roads": (3, 2), "wells": (1, 2)}
    assert shapes(select=["roads.shp", "roads.prj"]) == {"roads": (3, 2)}
    assert shapes(select=["roads.dbf"]) == {"roads": (3, 1)}


def test_a_shapefile_without_its_attributes_is_refused(look):
    with pytest.raises(TablehaulError, match=r"without the \.dbf file"):
        look(layer()["roads.shp"], "roads.shp")


@pytest.mark.parametrize(
    "change", [{"prj": b"LOCAL_CS[]"}, {"dbf": dbf([("ID", "N", 1)], [[b"7"], [b"8"], [b"9"]])}]
)
def test_a_change_in_a_companion_is_a_changed_source(load, db, beside, change):
    def state():
        comment = db.one("select col_description('t'::regclass, 2)")
        return db("table t"), comment

    path = beside(layer())
    assert [load(path).report.status for _ in range(2)] == ["loaded", "unchanged"]
    before, checksum = state(), fetch(str(path)).sha256
    beside({name: data for name, data in layer(**change).items() if name[-3:] in change})
    assert load(path).report.status == "loaded"
    assert state() != before
    assert fetch(str(path)).sha256 != checksum


def test_rows_appended_in_another_coordinate_system_are_warned_of(load, beside):
    load(beside(layer()), mode="append")
    other = beside(layer(("point", 5, 5), stem="paths", prj=b"LOCAL_CS[]"))
    assert 'now describes "geometry" otherwise' in load(other, mode="append").warnings[0]


TOUCHING = [[0, 5], [3, 4], [3, 6], [0, 5]]
FLAT_RING = [[20, 20], [21, 21], [20, 20]]
GEOMETRIES = [
    (("pointz", 1, 2, 3), "Point", [1, 2, 3]),
    (("multipoint", [[1, 2]]), "MultiPoint", [[1, 2]]),
    (("line", [[[1, 2], [3, 4]]]), "LineString", [[1, 2], [3, 4]]),
    (("linez", [[[1, 2, 3], [4, 5, 6]]] * 2), "MultiLineString", [[[1, 2, 3], [4, 5, 6]]] * 2),
    (
        ("poly", [square(1, 2, is_hole=True), square(0, 9)]),
        "Polygon",
        [square(0, 9), square(1, 2, is_hole=True)],
    ),
    (
        (
            "poly",
            [square(0, 9), square(2, 7), square(1, 8, is_hole=True), square(3, 4, is_hole=True)],
        ),
        "MultiPolygon",
        [[square(0, 9), square(1, 8, is_hole=True)], [square(2, 7), square(3, 4, is_hole=True)]],
    ),
    (
        ("poly", [square(0, 9), square(10, 19), TOUCHING, FLAT_RING]),
        "MultiPolygon",
        [[square(0, 9), TOUCHING], [square(10, 19)], [FLAT_RING]],
    ),
]


@pytest.mark.parametrize(("shape", "kind", "coordinates"), GEOMETRIES, ids=range(len(GEOMETRIES)))
def test_geometries_are_geojson(load, db, beside, shape, kind, coordinates):
    assert not load(beside(layer(shape))).warnings
    assert db("select geometry from t") == [({"type": kind, "coordinates": coordinates},)]


def test_measures_are_warned_of_and_an_empty_shape_is_null(load, db, beside):
    assert "measures" in load(beside(layer(("pointm", 1, 2, 3)))).warnings[0]
    files = layer(("line", [[[1, 2], [3, 4]]]))
    files["roads.shp"] = files["roads.shp"][:100] + struct.pack(">II", 1, 22) + b"\3" + bytes(43)
    load(beside(files))
    assert db("table t") == [(1, None)]


@pytest.mark.parametrize("index", [{}, {"shx": None}])
def test_a_deleted_record_takes_its_shape_with_it(load, db, beside, index):
    table = dbf([("GEOMETRY", "N", 1)], [[b"1"], [b"2"], [b"3"]], deleted=[0])
    loaded = load(beside(layer(dbf=table, **index)))
    assert db("select properties_geometry, geometry from t") == POINTS[1:]
    assert loaded.report.skipped_lines == 1
    assert "1 record marked as deleted" in loaded.warnings[0]


def test_the_index_says_where_an_edited_shape_is(load, db, beside):
    files = layer()
    shp, shx = files["roads.shp"], files["roads.shx"]
    files["roads.shp"] = shp + shp[100:112] + struct.pack("<2d", 8, 9)
    files["roads.shx"] = shx[:100] + struct.pack(">I", len(shp) // 2) + shx[104:]
    load(beside(files))
    assert db("table t") == [(1, point(8, 9)), *POINTS[1:]]


@pytest.mark.parametrize("count", [2, 4])
def test_shapes_and_records_must_be_as_many(look, beside, count):
    with pytest.raises(TablehaulError, match=f"{count} records of its .dbf"):
        look(beside(layer(dbf=dbf([("ID", "N", 1)], [[b"1"]] * count))))


@pytest.mark.parametrize("part", ["roads.shp", "roads.shx", "roads.dbf"])
def test_a_cut_part_is_refused_and_a_damaged_one_loses_no_rows(look, beside, part):
    files, chance = (
        layer(*[("poly", [square(0, 9), square(1, 2, is_hole=True)])] * 3),
        random.Random(1),
    )
    content = files[part]
    for size in range(len(content) - 2, 8, -len(content) // 12):
        with pytest.raises(TablehaulError, match="corrupt or incomplete"):
            look(beside(files | {part: content[:size]}))
    for place in chance.sample(range(len(content)), 20):
        damaged = content[:place] + b"\xf7" + content[place + 1 :]
        with suppress(TablehaulError):
            assert look(beside(files | {part: damaged})).report.rows == 3


@pytest.mark.parametrize(
    ("field", "raw", "kind", "expected"),
    [
        (
            ("N", 24, 2),
            [b"123456789012345678901.23", b" -.50", b"+007.", b""],
            "numeric",
            ["123456789012345678901.23", "-0.50", "7", None],
        ),
        (("F", 19, 11), [b" 1.25000000000e+002", b"1.5\0\0"], "numeric", ["125.000000000", "1.5"]),
        (("N", 4), [b"1.75", b"   2"], "numeric", ["1.75", "2"]),
        (("N", 4), [b"12", b"1x"], "text", ["12", "1x"]),
        (("N", 4), [b"", b""], "bigint", [None, None]),
        (("C", 4), [b"007", b" 1", b"NA", b""], "text", ["007", " 1", "NA", None]),
        (("D", 8), [b"20240229", b"00000000", b""], "date", ["2024-02-29", None, None]),
        (("D", 8), [b"20240229", b"20230229"], "text", ["2024-02-29", "20230229"]),
        (("L", 1), [b"T", b"n", b"?", b""], "boolean", ["true", "false", None, None]),
        (("L", 1), [b"T", b"x"], "text", ["true", "x"]),
    ],
    ids=range(10),
)
def test_values_are_exact_and_none_is_lost(load, db, field, raw, kind, expected):
    report = load(dbf([("V", *field)], [[value] for value in raw])).report
    assert (report.columns[0].type, [v for (v,) in db("select v::text from t")]) == (kind, expected)


def test_asterisks_are_null_with_a_warning(load, db):
    (warning,) = load(dbf([("V", "N", 3)], [[b"***"], [b"  1"], [b" **"]])).warnings
    assert "2 numbers of only asterisks in" in warning
    assert db("table t") == [(None,), (1,), (None,)]


def test_the_types_and_nulls_of_visual_foxpro(load, db):
    fields = [("I", "I", 4, 0, 2), ("B", "B", 8), ("Y", "Y", 8), ("T", "T", 8), ("V", "V", 4)]
    row = [struct.pack(*pair) for pair in [("<i", -5), ("<d", 0.1), ("<q", -12345)]]
    rows = [
        [*row, struct.pack("<ii", 2_460_312, 1000), b"ab \2", b"\2"],
        [*row, bytes(8), b"abcd", b"\1"],
    ]
    load(dbf([*fields, ("_NullFlags", "0", 1)], rows, version=0x32, padding=bytes(263)))
    assert db("table t") == [
        (-5, 0.1, Decimal("-1.2345"), datetime(2024, 1, 2, 0, 0, 1), "ab"),
        (None, 0.1, Decimal("-1.2345"), None, "abcd"),
    ]


MEMO = "Zoë wrote\r\nthis. " * 40 + "End"
SIZE = len(MEMO.encode())


@pytest.mark.parametrize(
    ("suffix", "pointer", "memos"),
    [
        ("dbt", b"         1", bytes(512) + MEMO.encode() + b"\x1a\x1a"),
        (
            "DBT",
            b"0000000002",
            struct.pack("<20xH106x4sI", 64, b"\xff\xff\x08\0", SIZE + 8) + MEMO.encode(),
        ),
        ("fpt", b"\x08\0\0\0", struct.pack(">6xH504xII", 64, 1, SIZE) + MEMO.encode()),
    ],
    ids=range(3),
)
def test_memos_are_read_or_warned_of(load, db, beside, suffix, pointer, memos):
    table = dbf([("ID", "N", 1), ("NOTE", "M", len(pointer))], [[b"1", pointer], [b"2", b""]])
    assert "memo fields" in load(table, table="alone").warnings[0]
    assert db("table alone") == [(1,), (2,)]
    load(beside({"t.dbf": table, f"t.{suffix}": memos}))
    assert db("table t") == [(1, MEMO), (2, None)]
    with pytest.raises(TablehaulError, match="memo lies beyond"):
        load(beside({"t.dbf": table, f"t.{suffix}": memos[:-9]}))


@pytest.mark.parametrize(
    ("text", "encoding", "cpg", "driver", "asked", "is_doubted"),
    [
        ("Москва", "cp866", None, 0x26, None, False),
        ("Москва", "cp1251", b"ANSI 1251\r\n", 0x26, None, False),
        ("Москва", "koi8-r", b"1251", 0x26, "koi8-r", False),
        ("Łódź", "iso8859-2", b"88592", 0, None, False),
        ("東京", "cp932", b"SJIS", 0, None, False),
        ("Zürich", "utf-8", None, 0x57, None, False),
        ("Zürich", "cp1252", b"System", 0x57, None, True),
        ("Café crème", "cp1252", None, 0, None, True),
    ],
)
def test_the_encoding(load, db, beside, text, encoding, cpg, driver, asked, is_doubted):
    files = {"t.dbf": dbf([("V", "C", 12)], [[text.encode(encoding)]], driver=driver)}
    loaded = load(beside(files | ({"t.cpg": cpg} if cpg else {})), encoding=asked)
    assert (db("table t"), bool(loaded.warnings)) == ([(text,)], is_doubted)


def test_only_a_character_that_the_width_cuts_may_be_invalid(load, db):
    loaded = load(dbf([("V", "C", 3)], [["éé".encode()[:3]]]))
    assert (db("table t"), "cut within a character" in loaded.warnings[0]) == ([("é",)], True)
    with pytest.raises(TablehaulError, match="--encoding"):
        load(dbf([("V", "C", 3)], [[b"\xe9"]]), encoding="utf-8")


def test_more_records_than_the_header_states_are_refused(look):
    table = dbf([("V", "C", 3)], [[b"a"], [b"b"]])
    with pytest.raises(TablehaulError, match="goes on after"):
        look(table[:4] + b"\1" + table[5:])


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8).map(str.strip)
RECORDS = st.tuples(
    st.none() | TEXTS.filter(bool),
    st.none() | st.integers(-(2**63), 2**63 - 1),
    st.none() | st.decimals(-(10**22), 10**22, places=3),
    st.none() | st.dates(),
    st.none() | st.booleans(),
    st.none() | st.builds(point, NUMBERS, NUMBERS),
)
FIRST = ("1", 1, Decimal("1.234"), date(2024, 1, 2), True, point(0.5, 1))


@pytest.mark.parametrize("has_shapes", [False, True])
@examples(5)
@given(rows=st.lists(RECORDS, max_size=6), mark=st.sampled_from([None, "point", "comma"]))
def test_each_value_is_unchanged(load, db, has_shapes, rows, mark):
    def raw(value):
        if isinstance(value, date):
            return value.isoformat().replace("-", "").encode()
        return (
            b"" if value is None else str(value)[: 1 if isinstance(value, bool) else None].encode()
        )

    rows = [FIRST, *rows]
    fields = [("A", "C", 40), ("B", "N", 20), ("C", "N", 28, 3), ("D", "D", 8), ("E", "L", 1)]
    table = dbf(fields, [list(map(raw, row[:5])) for row in rows])
    shapes = [("point", *row[5]["coordinates"]) if row[5] else ("null",) for row in rows]
    content = pack("zip", layer(*shapes, dbf=table)) if has_shapes else table
    report = load(content, decimal_mark=mark, force=True).report
    kinds = ["text", "bigint", "numeric", "date", "boolean", "jsonb"][: 5 + has_shapes]
    assert [column.type for column in report.columns] == kinds
    assert db("select a, b, c, d, e from t") == [row[:5] for row in rows]
    if has_shapes:
        found = db("select geometry::text from t")
        assert [text and json.loads(text, parse_int=float) for (text,) in found] == [
            r[5] for r in rows
        ]
