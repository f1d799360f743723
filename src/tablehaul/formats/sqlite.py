"""SQLite databases, which are only ever read."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.contract import FileHead, Key, OpenRequest, SkippedTable
from tablehaul.formats.geopackage import bookkeeping_tables, geometry_warnings
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import FRAME_BYTES, Spool, TableWriter
from tablehaul.formats.sqlite_values import Column, batch_of
from tablehaul.messages import printable
from tablehaul.runtime.parallel import parallel_map

_MAX_BATCH_ROWS = 2_048
# As in SQLite's own rules, the first of these that a declared type contains decides.
_DECLARED_TYPES = {
    "BOOL": "boolean",
    "INT": "bigint",
    "CHAR|CLOB|TEXT": "text",
    "BLOB": "bytea",
    "REAL|FLOA|DOUB": "double precision",
    "NUM|DEC|MONEY": "numeric",
}
_CLASSES = "group_concat(DISTINCT typeof({0}))"
# Numbers sort before any text. To find their lengths, SQLite would print them, which is slow.
_LONGEST = "max(CASE WHEN +{0} >= '' COLLATE BINARY THEN length({0}) END)"


class Sqlite(SpooledFormat):
    """Reader of a database's own tables. Views are not run."""

    repeats_files = True

    def recognizes(self, head: FileHead) -> bool:
        return head.data.startswith(b"SQLite format 3\0")

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        name, path = request.data.name, request.data.file.path
        try:
            with _connect(path) as database, _connect(path) as raw:
                database.text_factory = lambda data: data.decode(errors="surrogateescape")
                # The rows' text is not decoded, and its type tells it from a blob's bytes.
                raw.text_factory = bytearray
                yield from _tables(database, raw, request, spool)
        except (sqlite3.DatabaseError, UnicodeError) as error:
            raise TablehaulError(
                f"{name} is a damaged SQLite database ({printable(str(error))}).",
                "Get a fresh copy.",
            ) from None


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    # Opened as immutable, the file gets no lock and no journal beside it.
    address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
    with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA trusted_schema = OFF")
        yield database


def _tables(
    database: sqlite3.Connection, raw: sqlite3.Connection, request: OpenRequest, spool: Spool
) -> Iterator[SpooledTable | SkippedTable]:
    listing = "SELECT name, rootpage FROM sqlite_master WHERE type = 'table' ORDER BY name"
    found = [row for row in database.execute(listing) if not row[0].startswith("sqlite_")]
    if not found:
        raise NoTable("an SQLite database without tables")
    virtual = [table for table, root_page in found if not root_page]
    labels = {t: printable(f"{request.data.name}/{t.replace('/', ' ')}") for t, _ in found}
    unwanted = {
        table
        for table in bookkeeping_tables(list(labels))
        if not request.selection.names_exactly(labels[table])
    }
    keys = _keys(database, {t: labels[t] for t in labels if t not in {*virtual, *unwanted}})
    for table, label in labels.items():
        is_shadow = table.rpartition("_")[0] in virtual
        if table in unwanted or not request.selection.matches(label):
            yield SkippedTable(name=label)
        elif table in virtual or (is_shadow and not request.selection.names_exactly(label)):
            yield SkippedTable(name=label, what="a virtual table, or a part of one")
        else:
            with spool.table(label) as writer:
                _write_table(database, raw, table, writer)
                yield writer.finish(
                    ["format SQLite (by its content)"],
                    geometry_warnings(database, table),
                    declared_keys=keys[table],
                )


def _keys(database: sqlite3.Connection, labels: dict[str, str]) -> dict[str, list[Key]]:
    """Return each table's primary key, its foreign keys, and the columns that others point to."""
    # SQLite matches names in any letter case.
    tables, columns, primary = {table.lower(): table for table in labels}, {}, {}
    for table in labels:
        query = "SELECT name, pk FROM pragma_table_xinfo(?) ORDER BY pk"
        found = database.execute(query, [table]).fetchall()
        columns[table] = {name.lower(): name for name, _ in found}
        primary[table] = [name for name, place in found if place]
    keys = {
        t: [Key(columns=names, is_primary=True)] if names else [] for t, names in primary.items()
    }
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
    for table in labels:
        for _, rows in groupby(database.execute(query, [table]).fetchall(), itemgetter(0)):
            _, (name, *_), own, given = zip(*rows, strict=True)
            if not (parent := tables.get(name.lower())):
                continue
            theirs = [columns[parent].get(n.lower(), "") for n in given if n] or primary[parent]
            if all(theirs) and len(theirs) == len(own):
                keys[table].append(
                    Key(columns=[*own], parent=labels[parent], parent_columns=theirs)
                )
                if {*theirs} != {*primary[parent]}:
                    keys[parent].append(Key(columns=theirs))
    return keys


def _write_table(
    database: sqlite3.Connection, raw: sqlite3.Connection, table: str, writer: TableWriter
) -> None:
    columns, longest_row = _describe(database, raw, table)
    names = [column.name for column in columns]
    writer.begin_records(names, [column.declared for column in columns])
    cursor = raw.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(table)}")
    done, size = 0, max(1, min(_MAX_BATCH_ROWS, FRAME_BYTES // longest_row))
    while rows := cursor.fetchmany(size):
        try:
            batch = batch_of(rows, columns)
        except pa.ArrowInvalid:
            batch = batch_of(list(_valid_rows(rows, done + 1, writer)), columns)
        writer.add_batch(batch)
        done += len(rows)


def _describe(
    database: sqlite3.Connection, raw: sqlite3.Connection, table: str
) -> tuple[list[Column], int]:
    """Return a table's columns, and a bound on the size of a row."""
    declared = database.execute("SELECT name, type FROM pragma_table_xinfo(?)", [table]).fetchall()

    def measure(job: tuple[sqlite3.Connection, str]) -> Any:
        connection, aggregate = job
        each = ", ".join(aggregate.format(_quoted(name)) for name, _ in declared)
        return connection.execute(f"SELECT {each} FROM {_quoted(table)}").fetchone()

    with parallel_map(measure, [(database, _CLASSES), (raw, _LONGEST)], workers=2) as results:
        classes, lengths = results
    columns = []
    for (name, own_type), stored in zip(declared, classes, strict=True):
        kinds = (
            kind for parts, kind in _DECLARED_TYPES.items() if re.search(parts, own_type.upper())
        )
        columns.append(Column(name, next(kinds, None), frozenset((stored or "null").split(","))))
    return columns, sum((length or 8) + 8 for length in lengths)


def _valid_rows(rows: list[Any], first: int, writer: TableWriter) -> Iterator[Any]:
    """Yield the rows whose text is valid, and reject the others. A row's line is its number."""
    for number, row in enumerate(rows, first):
        data = b",".join(
            value if isinstance(value, bytearray) else b"" if value is None else b"%a" % value
            for value in row
        )
        raw = data.decode(errors="backslashreplace")
        if raw.encode() == data:
            yield row
        else:
            writer.reject(number, raw, "text that is not UTF-8")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
