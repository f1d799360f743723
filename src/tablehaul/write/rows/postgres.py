"""Rows from PostgreSQL, read by COPY in one read-only snapshot."""

import io
import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Semaphore
from typing import Any

import psycopg2
import pyarrow as pa
from sqlalchemy import Connection, text

from tablehaul.messages import MessageLike
from tablehaul.runtime.parallel import POLL_SECONDS
from tablehaul.store import ledger
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.database import quoted, raw_cursor, run, translate_errors
from tablehaul.store.postgres.user_sql import check_query
from tablehaul.write.rows.base import Field, check_count, check_names, position_of
from tablehaul.write.rows.copy_text import parse_copy_text

_BLOCK = 4 << 20
_BLOCKS_AHEAD = 8
# The names in ARROW_TYPES, where the catalog has others.
_KINDS = {
    "bool": "boolean",
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "oid": "bigint",
    "float4": "real",
    "float8": "double precision",
    "json": "jsonb",
}
# A domain resolves to its base type, and an array whose delimiter is the comma to its element type.
_TYPES = text(
    """
    WITH RECURSIVE chain(start, type, is_array) AS (
        SELECT oid, oid, false FROM pg_type WHERE oid = ANY(CAST(:oids AS oid[]))
        UNION ALL
        SELECT start, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
               is_array OR typtype <> 'd'
        FROM chain JOIN pg_type t ON t.oid = type
        WHERE typtype = 'd'
           OR (typoutput = 'array_out'::regproc AND typdelim = ',' AND NOT is_array)
    )
    SELECT start, is_array,
           CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE 'text' END
    FROM chain JOIN pg_type t ON t.oid = type
    WHERE typtype <> 'd' AND (typoutput <> 'array_out'::regproc OR typdelim <> ',' OR is_array)
    """
)


def without_semicolon(query: str) -> str:
    """Return the query without its final semicolon, ready to be used as a subquery.

    It is put on lines of its own, so that a comment at its end hides nothing that follows.
    """
    return "\n" + re.sub(r";\s*(--[^\n']*\s*)*\Z", "", query) + "\n"


class PostgresRows:
    """The rows of a table, a view or a query."""

    def __init__(
        self,
        connection: Connection,
        table: str | None,
        query: str | None,
        order_by: list[str],
        *,
        source_names: bool,
    ) -> None:
        self.connection = connection
        self.table_name: str | None = None
        self.warnings: list[MessageLike] = []
        if table:
            name, is_table = catalog.find_relation(connection, table)
            self.table_name, query = name, f"SELECT * FROM {name}"
            if is_table:  # The meaning of a view or a query may depend on the session's time zone.
                run(connection, "SET LOCAL TimeZone = 'UTC'")
        inner = without_semicolon(query or "")
        if not table:
            check_query(connection, inner)
        with raw_cursor(connection) as cursor:
            cursor.execute(f"SELECT * FROM ({inner}) q LIMIT 0")
            described = list(cursor.description or ())
        self.fields = self._fields(described)
        names = [field.name for field in self.fields]
        check_names(names)
        columns = list(map(quoted, names))
        for position, field in enumerate(self.fields):
            if field.kind == "money" and not field.is_array:  # Its text depends on the locale.
                columns[position] += "::numeric"
                self.fields[position] = field._replace(kind="numeric")
        self.query = inner
        """The query for the rows, with the columns of `names`. It may be narrowed to fewer rows."""
        self.names = names
        self._columns, self._order = ", ".join(columns), ""
        self.ordered_by = [position_of(name, names) for name in order_by]
        if order_by:
            keys = [str(position + 1) for position in self.ordered_by]
            # A table's ties are broken by the whole row, so that its physical order does not
            # matter. A query's ties keep the query's own order.
            tie_breaker = (
                'ROW(tablehaul_row.*)::text COLLATE "C"' if table else "row_number() OVER ()"
            )
            self._order = f" ORDER BY {', '.join(keys)}, {tie_breaker}"
        if source_names:
            self._restore_names([column.table_oid for column in described])

    def _fields(self, described: list[Any]) -> list[Field]:
        """Return a Field for each column in a cursor's description."""
        found = self.connection.execute(_TYPES, {"oids": [c.type_code for c in described]})
        types = {oid: (_KINDS.get(kind, kind), is_array) for oid, is_array, kind in found}
        fields = []
        for column in described:
            kind, is_array = types[column.type_code]
            precision, scale = column.precision, column.scale
            is_declared = precision and scale is not None and scale <= precision <= 1000
            fields.append(
                Field(column.name, kind, (precision, scale) if is_declared else None, is_array)
            )
        return fields

    def _restore_names(self, tables: list[int | None]) -> None:
        """Rename the fields to their names in the source, except where names would collide.

        `tables` has the OID of the table that each column comes from, if there is one.
        """
        known = {oid: ledger.source_names(self.connection, oid) for oid in set(tables) if oid}
        current = [field.name for field in self.fields]
        names = [
            known.get(oid or 0, {}).get(n) or n for oid, n in zip(tables, current, strict=True)
        ]
        self.fields = [
            field._replace(name=name) if names.count(name) == 1 and name not in current else field
            for field, name in zip(self.fields, names, strict=True)
        ]

    def batches(self, *, as_text: bool = False) -> Generator[pa.RecordBatch, None, None]:
        """Yield the rows, always as the text that COPY sends, while another thread runs it."""
        cursor, blocks = raw_cursor(self.connection), _BlockPipe()
        statement = f"SELECT {self._columns} FROM ({self.query}) AS tablehaul_row{self._order}"

        def copy() -> int:
            with io.BufferedWriter(blocks, _BLOCK) as file:
                cursor.copy_expert(f"COPY ({statement}) TO STDOUT", file)
            return cursor.rowcount

        count = 0
        run(self.connection, "SAVEPOINT copying")
        with translate_errors(), ThreadPoolExecutor(1) as thread:
            copying = thread.submit(copy)
            copying.add_done_callback(lambda _: blocks.end())
            try:
                for block in blocks.whole_lines():
                    batch = parse_copy_text(block, [field.name for field in self.fields])
                    count += batch.num_rows
                    yield batch
            except BaseException:
                blocks.abandon()
                with suppress(psycopg2.Error):
                    cursor.connection.cancel()
                raise
            check_count(count, copying.result())
        # A setting that the query has changed could change how it is parsed the next time.
        run(self.connection, "ROLLBACK TO copying")


class _BlockPipe(io.RawIOBase):
    """A pipe that carries COPY's output from one thread to another.

    It buffers enough to keep the server busy while a row group is being written.
    """

    def __init__(self) -> None:
        self._blocks: SimpleQueue[bytes] = SimpleQueue()
        self._free_slots = Semaphore(_BLOCKS_AHEAD)
        self._is_abandoned = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        """Queue a block, waiting while the pipe is full."""
        if self._is_abandoned:
            raise BrokenPipeError
        self._free_slots.acquire()
        self._blocks.put(bytes(data))
        return len(data)

    def end(self) -> None:
        """Tell the reader that no more blocks will come."""
        self._blocks.put(b"")

    def abandon(self) -> None:
        """Wake the writer and make its next write fail, because the reader has stopped."""
        self._is_abandoned = True
        self._free_slots.release()

    def _next_block(self) -> bytes:
        while True:
            with suppress(Empty):
                return self._blocks.get(timeout=POLL_SECONDS)

    def whole_lines(self) -> Iterator[bytes]:
        """Yield the data in blocks that each end with a line break."""
        partial_line: list[bytes] = []
        while block := self._next_block():
            self._free_slots.release()
            if end := block.rfind(b"\n") + 1:
                # Nothing is copied if the block holds just whole lines, as is usual.
                yield b"".join((*partial_line, block[:end]))
                partial_line.clear()
            if end < len(block):
                partial_line.append(block[end:])
