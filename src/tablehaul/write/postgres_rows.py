"""The rows of a table or a query in PostgreSQL, from one read-only snapshot, by COPY."""

import io
import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from threading import Semaphore
from typing import Any

import psycopg2
import pyarrow as pa
from sqlalchemy import Connection, text

from tablehaul.store import catalog, ledger
from tablehaul.store.database import quoted, raw_cursor, run, translated
from tablehaul.write.copy_text import parsed
from tablehaul.write.rows import Field, check_count, check_names, position_of

_BLOCK = 4 << 20
_BLOCKS_AHEAD = 8
# A domain is its base type, and an array that separates with commas is told by its element's.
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
    """On lines of its own, so that a comment at its end hides nothing that follows."""
    return "\n" + re.sub(r";\s*(--[^\n']*\s*)*\Z", "", query) + "\n"


class PostgresRows:
    def __init__(
        self,
        connection: Connection,
        table: str | None,
        query: str | None,
        order_by: list[str],
        *,
        source_names: bool,
    ) -> None:
        self._connection = connection
        self.warnings: list[str] = []
        if table:
            name, is_table = catalog.find(connection, table)
            query = f"SELECT * FROM {name}"
            if is_table:  # The meaning of a view or a query may rest on the session's zone.
                run(connection, "SET LOCAL TimeZone = 'UTC'")
        inner = without_semicolon(query or "")
        with raw_cursor(connection) as cursor:
            cursor.execute(f"SELECT * FROM ({inner}) q LIMIT 0")
            described = list(cursor.description or ())
        self.fields = self._fields(described)
        names = [field.name for field in self.fields]
        check_names(names)
        # money's text is the locale's.
        columns = [quoted(f.name) + "::numeric" * _is_money(f) for f in self.fields]
        self.fields = [f._replace(kind="numeric") if _is_money(f) else f for f in self.fields]
        self._statement = f"SELECT {', '.join(columns)} FROM ({inner}) AS tablehaul_row"
        self.ordered_by = [position_of(name, names) for name in order_by]
        if order_by:
            keys = [str(position + 1) for position in self.ordered_by]
            # Ties go by a table's whole row, not by where it lies, and by a query's own order.
            ties = 'ROW(tablehaul_row.*)::text COLLATE "C"' if table else "row_number() OVER ()"
            self._statement += f" ORDER BY {', '.join(keys)}, {ties}"
        if source_names:
            self._restore_names([column.table_oid for column in described])

    def _fields(self, described: list[Any]) -> list[Field]:
        found = self._connection.execute(_TYPES, {"oids": [c.type_code for c in described]})
        types = {oid: (kind, is_array) for oid, is_array, kind in found}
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
        known = {oid: ledger.source_names(self._connection, oid) for oid in set(tables) if oid}
        own = [field.name for field in self.fields]
        names = [known.get(oid or 0, {}).get(n) or n for oid, n in zip(tables, own, strict=True)]
        self.fields = [
            field._replace(name=name) if names.count(name) == 1 and name not in own else field
            for field, name in zip(self.fields, names, strict=True)
        ]

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        cursor, blocks = raw_cursor(self._connection), _Blocks()

        def copy() -> int:
            with io.BufferedWriter(blocks, _BLOCK) as file:
                cursor.copy_expert(f"COPY ({self._statement}) TO STDOUT", file)
            return cursor.rowcount

        count = 0
        with translated(), ThreadPoolExecutor(1) as thread:
            copying = thread.submit(copy)
            copying.add_done_callback(lambda _: blocks.end())
            try:
                for block in blocks.whole_lines():
                    batch = parsed(block, [field.name for field in self.fields])
                    count += batch.num_rows
                    yield batch
            except BaseException:
                blocks.abandon()
                with suppress(psycopg2.Error):
                    cursor.connection.cancel()
                raise
            check_count(count, copying.result())


def _is_money(field: Field) -> bool:
    return field.kind == "money" and not field.is_array


class _Blocks(io.RawIOBase):
    """A pipe that is large enough to keep the server busy while a row group is being written."""

    def __init__(self) -> None:
        self._blocks: SimpleQueue[bytes] = SimpleQueue()
        self._room = Semaphore(_BLOCKS_AHEAD)
        self._is_abandoned = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._is_abandoned:
            raise BrokenPipeError
        self._room.acquire()
        self._blocks.put(bytes(data))
        return len(data)

    def end(self) -> None:
        self._blocks.put(b"")

    def abandon(self) -> None:
        self._is_abandoned = True
        self._room.release()

    def whole_lines(self) -> Iterator[bytes]:
        begun: list[bytes] = []
        while block := self._blocks.get():
            self._room.release()
            if end := block.rfind(b"\n") + 1:
                # Nothing is copied if the block holds just whole lines, as is usual.
                yield b"".join((*begun, block[:end]))
                begun.clear()
            if end < len(block):
                begun.append(block[end:])
