"""The formats that are known and not read: their signatures, and what to do about each."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from tablehaul.errors import NoTable
from tablehaul.unpack.signatures import HEAD_BYTES

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# A dump shows itself by its program's banner, or by its first statement that is not a setting.
_SQL_DUMP = (
    rb"(?i)(?>\s|--[^\n]*|/\*.*?\*/;?|(SET|USE|PRAGMA|BEGIN|START|DROP|CREATE (DATABASE|SCHEMA))"
    rb"\b[^\n;,]*;)*?"
    rb"(-- (PostgreSQL database|MySQL|MariaDB|phpMyAdmin SQL) (cluster )?dump"
    rb"|CREATE TABLE (IF NOT EXISTS )?[^\s,(]+\s*\(|INSERT INTO [^\s,(]+\s*(\(|VALUES))"
)


class _Unread(NamedTuple):
    what: str
    signature: bytes
    suffixes: str = ""
    """By these, a member of an archive or a folder is named without being fetched."""
    advice: str = ""


_FORMATS = [
    _Unread(
        "an Avro file",
        rb"Obj\x01.*avro\.",
        "avro",
        "Convert it to Parquet, as DuckDB does with COPY (FROM read_avro('a.avro')) TO"
        " 'a.parquet'.",
    ),
    _Unread(
        "R data",
        rb"RD[ABX][23]\n[ABX]\n|X\n\0\0\0[\x02\x03]\0|A\n[23]\n\d{6}\n\d{6}\n",
        "rds rda rdata",
        "In R, open it with readRDS() or load(), and save each table with arrow::write_parquet().",
    ),
    _Unread(
        "an Access database",
        rb"\0\x01\0\0Standard (Jet|ACE) DB",
        "mdb accdb",
        "Export each table as CSV, from Access or with mdb-export of mdbtools.",
    ),
    _Unread(
        "an HDF5 or NetCDF file",
        rb"\x89HDF\r\n\x1a\n|CDF[\x01\x02\x05]\0",
        "h5 hdf5 nc nc4",
        "Open it with xarray or pandas.read_hdf(), and save a DataFrame with to_parquet().",
    ),
    _Unread(
        "a dBase 7 table",
        rb"[\x04\x8c].[\x01-\x0c][\x01-\x1f].{8}\0\0",
        advice="Export it as CSV, or as a dBase III or IV table.",
    ),
    _Unread(
        "a PDF",
        rb"%PDF-",
        "pdf",
        "Ask its publisher for the data, or extract its tables as CSV with a tool such as Tabula.",
    ),
    _Unread(
        "a PostgreSQL dump",
        rb"PGDMP\x01",
        advice="Restore it into a database with pg_restore.",
    ),
    _Unread(
        "a SQL dump",
        _SQL_DUMP,
        "sql",
        "Run it with the client of the database that it is for, such as psql, mysql or sqlite3,"
        " and export the tables as CSV.",
    ),
    _Unread("a RAR archive", rb"Rar!\x1a\x07", "rar", "Unpack it with unrar, and load the folder."),
    _Unread(
        "a Git LFS pointer",
        rb"version https://git-lfs",
        advice="Fetch the file that it stands for with git lfs pull.",
    ),
    _Unread("an image", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"),
]
UNREAD_SUFFIXES = {suffix: one for one in _FORMATS for suffix in one.suffixes.split()}


def unread_by_content(head: bytes) -> NoTable | None:
    """Return what a file is, if its first bytes show that it is empty or of such a format."""
    start = head.removeprefix(_BYTE_ORDER_MARK)
    if len(head) < HEAD_BYTES and not start.strip():
        return NoTable("empty", "Check that the export or upload behind it succeeded.")
    found = next((one for one in _FORMATS if re.match(one.signature, start, re.DOTALL)), None)
    return NoTable(found.what, advice=found.advice) if found else None


def unread_by_name(name: str) -> NoTable | None:
    """Return what a file is, if it has the suffix of such a format."""
    found = UNREAD_SUFFIXES.get(PurePosixPath(name).suffix[1:].lower())
    return NoTable(found.what, advice=found.advice) if found else None
