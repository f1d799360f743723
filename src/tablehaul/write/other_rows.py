"""The rows of any other database that SQLAlchemy knows.

SQLite's columns hold values of any type, and a query's columns declare none. So a first pass finds
the types that fit every value, within the same transaction as the pass that is written.
"""

import json
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, NoSuchTableError

from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.store.database import run
from tablehaul.write.postgres_rows import without_semicolon
from tablehaul.write.rows import Field, check_count, check_names, position_of

_BATCH_VALUES = 200_000
_KINDS: dict[type, str] = {
    bool: "bool",
    int: "int8",
    float: "float8",
    Decimal: "numeric",
    datetime: "timestamp",
    date: "date",
    time: "time",
    bytes: "bytea",
    dict: "json",
    list: "json",
}


@contextmanager
def other_connection(url: URL, variable: str) -> Iterator[Connection]:
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite and "uri" not in url.query and not Path(url.database or "").is_file():
        raise TablehaulError(f"{url.database} does not exist.", f"Check {variable}.")
    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            if is_sqlite:
                run(connection, "PRAGMA query_only = ON")
                run(connection, "BEGIN")
            else:
                raw: Any = connection.connection.dbapi_connection
                with suppress(NotImplementedError):
                    levels = connection.dialect.get_isolation_level_values(raw)
                    level = "REPEATABLE READ" if "REPEATABLE READ" in levels else "SERIALIZABLE"
                    connection.execution_options(isolation_level=level)
            yield connection
    except (NoSuchModuleError, ImportError):
        raise TablehaulError(
            f"{variable} needs the driver {url.drivername}, which is not installed.",
            "Install it with pip.",
        ) from None
    except DBAPIError as error:
        reason = str(error.orig).replace(url.password or "\0", "***")
        raise TablehaulError(
            f"{url.get_backend_name()}: {reason}.", f"Check the query, and {variable}."
        ) from None


class OtherRows:
    def __init__(
        self, connection: Connection, table: str | None, query: str | None, order_by: list[str]
    ) -> None:
        self._connection = connection
        self.warnings: list[str] = []
        declared: dict[str, str | None] = {}
        if table:
            query, declared = self._describe(table)
        self._statement = without_semicolon(query or "")
        self._count = 0
        pages = self._pages()
        names = list(next(pages))
        check_names(names)
        seen: list[set[str]] = [set() for _ in names]
        for page in pages:
            self._count += len(page)
            for name, kinds, values in zip(names, seen, zip(*page, strict=True), strict=True):
                kinds.update(_kind(v, declared.get(name)) for v in values if v is not None)
        self.fields = [
            Field(name, self._common(name, kinds) or declared.get(name) or "text")
            for name, kinds in zip(names, seen, strict=True)
        ]
        self.ordered_by = [position_of(name, names) for name in order_by]
        if order_by:
            keys = ", ".join(str(position + 1) for position in self.ordered_by)
            self._statement = f"SELECT * FROM ({self._statement}) q ORDER BY {keys}"

    def _describe(self, table: str) -> tuple[str, dict[str, str | None]]:
        inspector = inspect(self._connection)
        parts = [table] if inspector.has_table(table) else table.split(".", 1)
        try:
            columns = inspector.get_columns(*reversed(parts))
        except NoSuchTableError:
            raise TablehaulError(
                f"There is no table {listed([table])}.", "Check its name."
            ) from None
        declared = {}
        for column in columns:
            with suppress(NotImplementedError):
                declared[column["name"]] = _KINDS.get(column["type"].python_type)
        quote = self._connection.dialect.identifier_preparer.quote
        return f"SELECT * FROM {'.'.join(map(quote, parts))}", declared

    def _common(self, name: str, kinds: set[str]) -> str | None:
        if kinds <= {"bool", "int8", "large"} and kinds != {"bool"} and kinds:
            return "int8"
        if len(kinds) < 2:
            return next(iter(kinds), None)
        if kinds <= {"int8", "float8"}:
            return "float8"
        if kinds <= {"int8", "large", "float8", "numeric"}:
            return "numeric"
        self.warnings.append(f"{name} is text: its values are of several types.")
        return "text"

    def _pages(self) -> Iterator[Sequence[Any]]:
        """The names, and then lists of rows."""
        options = {"no_parameters": True, "stream_results": True}
        with self._connection.exec_driver_sql(self._statement, execution_options=options) as result:
            names = list(result.keys()) if result.returns_rows else []
            yield names
            yield from result.partitions(max(1, _BATCH_VALUES // len(names)))

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        pages = self._pages()
        names, count = list(next(pages)), 0
        for page in pages:
            count += len(page)
            arrays = [
                pa.array([_text(value, field.kind) for value in values], pa.string())
                for field, values in zip(self.fields, zip(*page, strict=True), strict=True)
            ]
            yield pa.RecordBatch.from_arrays(arrays, names)
        check_count(count, self._count)


def _kind(value: Any, declared: str | None) -> str:
    """The declared type, where the value is a way to store it, and otherwise the value's own."""
    kind = _KINDS.get(type(value), "text")
    if kind in ("int8", "float8") and declared == "numeric":
        return declared
    if kind == "int8" and declared == "bool" and value in (0, 1):
        return declared
    if kind == "int8" and abs(value) > 1 << 53:
        return "large" if -(1 << 63) <= value < 1 << 63 else "numeric"  # No double holds it.
    if kind == "text" and declared in ("date", "time", "timestamp"):
        with suppress(TypeError, ValueError):
            value, kind = _moment(value, declared), declared
    if getattr(value, "tzinfo", None):
        return "timestamptz" if kind == "timestamp" else "text"
    return kind


def _moment(text: str, kind: str) -> date | time:
    if re.search(r"\.\d{7}", text):
        raise ValueError  # Python would drop the rest.
    parsers: dict[str, Any] = {"date": date, "time": time}
    moment: date | time = parsers.get(kind, datetime).fromisoformat(text)
    return moment


def _text(value: Any, kind: str) -> str | None:
    if value is None:
        return None
    if kind == "bool":
        return "t" if value else "f"
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    if kind == "numeric":
        return f"{Decimal(str(value)):f}"
    if isinstance(value, str) and kind in ("date", "time", "timestamp", "timestamptz"):
        value = _moment(value, kind)
    return str(int(value) if kind == "int8" else value)
