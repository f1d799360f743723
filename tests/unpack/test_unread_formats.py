"""A format that is known and not read is named, with what to do."""

import sqlite3
from contextlib import closing

import pytest
from packing import COMPRESSORS, pack

from tablehaul.errors import TablehaulError

CSV = b"a,b\n1,2\n3,4\n"
FILES = [
    ("avro", b"Obj\x01\x04\x16avro.schema\x10{}", "an Avro file", "read_avro"),
    ("rds", COMPRESSORS["gz"](b"X\n\0\0\0\3\0\4\3\1\0\3\5\0"), "R data", "readRDS"),
    ("RData", COMPRESSORS["xz"](b"RDX3\nX\n\0\0\0\3"), "R data", "readRDS"),
    ("accdb", b"\0\1\0\0Standard ACE DB\0\2", "an Access database", "mdb-export"),
    ("h5", b"\x89HDF\r\n\x1a\n\0\0", "an HDF5 or NetCDF file", "xarray"),
    ("nc", b"CDF\1\0\0\0\0\0\0\0\n", "an HDF5 or NetCDF file", "xarray"),
    ("pdf", b"%PDF-1.7\n", "a PDF", "Tabula"),
    ("dump", b"PGDMP\1\x0f\0\4\x08", "a PostgreSQL dump", "pg_restore"),
    ("sql", b"--\n-- PostgreSQL database dump\n--\n\n\\restrict x\n", "a SQL dump", "psql"),
    ("sql", b"/*M!999999\\- sandbox */\r\n-- MariaDB dump 10.19\r\n", "a SQL dump", "mysql"),
    (
        "sql",
        b"PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCREATE TABLE t(a);",
        "a SQL dump",
        "psql",
    ),
    ("sql", b"\xef\xbb\xbfinsert into t values (1, 2);\n" * 3, "a SQL dump", "psql"),
]


@pytest.mark.parametrize(("suffix", "content", "what", "advice"), FILES, ids=range(len(FILES)))
def test_it_is_named_alone_and_in_an_archive(read, suffix, content, what, advice):
    archives = (pack("zip", {name: content}) for name in ("a.csv", "a.bin", f"a.{suffix}"))
    for source in (content, *archives):
        with pytest.raises(TablehaulError, match=f"(?s) is {what}.*{advice}"):
            read(source)


def test_beside_data_only_what_may_be_data_is_warned_of(read):
    members = {"a.csv": CSV, "paper.pdf": b"%PDF-", "schema.sql": b"", "b.mdb": b""}
    (warning,) = read(pack("zip", members)).warnings
    assert "b.mdb was not loaded: it is an Access database. Export" in str(warning)


@pytest.mark.parametrize(
    "text",
    [
        "set;use\n1;2\n3;4\n",
        "id,query\n1,CREATE TABLE t (a int);\n2,INSERT INTO t VALUES (1);\n",
        "X\n1\n2\n",
        "CDF,PDF\n1,2\n3,4\n",
    ],
)
def test_text_that_begins_alike_is_text(look, text):
    assert look(text).report.rows == 2


def test_a_geopackage_gives_its_layers_and_names_their_geometry(read):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            """create table gpkg_contents (table_name text primary key);
            create table gpkg_geometry_columns (table_name text, column_name text);
            insert into gpkg_geometry_columns values ('wells', 'geom');
            create virtual table rtree_wells_geom using rtree(id, minx, maxx);
            create table wells (fid integer primary key, geom point);
            insert into wells values (1, x'47500001');"""
        )
        content = database.serialize()
    found = read(content, "map.gpkg")
    assert [table.table.split(".")[-1] for table in found.tables] == ["wells"]
    (warning,) = map(str, found.warnings)
    assert "GeoPackage's geometry" in warning
    assert len(read(content, "map.gpkg", select=["gpkg_geometry_columns"]).tables) == 1
