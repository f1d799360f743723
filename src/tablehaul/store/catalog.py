"""What PostgreSQL's catalog says about a table, and the locks that guard it."""

import logging
import re
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.records.base import Record, key_of
from tablehaul.store.database import quoted, run

log = logging.getLogger(__name__)

_FULLY_SAMPLED_COLUMNS = 100
NUMBER_KINDS = {"int2", "int4", "int8", "float4", "float8", "numeric"}
DATETIME_KINDS = {"date", "time", "timestamp", "timestamptz"}

_SHORT_TYPES = {
    "time without time zone": "time",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}


class Target(Record):
    schema_name: str
    name: str

    @property
    def sql(self) -> str:
        return quoted(self.schema_name, self.name)


@dataclass(frozen=True)
class TableColumn:
    type: str
    kind: str
    """PostgreSQL's own short name for the type, or for a domain's base, such as int8."""
    base_type: str
    is_in_use: bool
    """An index, view, constraint, default or grant rests on it."""
    has_default: bool
    is_generated: bool
    comment: str | None

    @property
    def is_domain(self) -> bool:
        return self.type != self.base_type


@dataclass(frozen=True)
class Relation:
    oid: int
    is_table: bool
    is_plain_table: bool
    """With no partitions or heirs that hold its rows."""
    has_policies: bool
    referenced_by: list[str]
    columns: dict[str, TableColumn]
    """In the table's order."""

    @property
    def types(self) -> dict[str, str]:
        return {name: column.type for name, column in self.columns.items()}


_RELATION = text(
    """
    SELECT oid, relkind IN ('r', 'p'),
        relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
        relrowsecurity,
        ARRAY(SELECT conrelid::regclass::text FROM pg_constraint
              WHERE confrelid = c.oid AND conrelid <> c.oid)
    FROM pg_class c WHERE oid = to_regclass(:name)
    """
)
_COLUMNS = text(
    """
    SELECT attname, format_type(atttypid, atttypmod), base.typname,
        format_type(base.oid, greatest(atttypmod, own.typtypmod)),
        attnotnull OR attacl IS NOT NULL OR EXISTS (
            SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass
            AND refobjid = attrelid AND refobjsubid = attnum),
        atthasdef OR attidentity <> '', attgenerated <> '', col_description(attrelid, attnum)
    FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
    WHERE attrelid = :oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    """
)


def describe(connection: Connection, target: Target) -> Relation | None:
    return describe_named(connection, target.sql)


def describe_named(connection: Connection, name: str) -> Relation | None:
    found: Any = connection.execute(_RELATION, {"name": name}).first()
    if not found:
        return None
    rows: Any = connection.execute(_COLUMNS, {"oid": found[0]})
    columns = {
        column: TableColumn(_SHORT_TYPES.get(own, own), kind, _SHORT_TYPES.get(base, base), *facts)
        for column, own, kind, base, *facts in rows
    }
    oid, is_table, is_plain_table, has_policies, referenced_by = found
    return Relation(oid, is_table, is_plain_table, has_policies, referenced_by, columns)


def find(connection: Connection, name: str) -> tuple[str, bool]:
    """A relation's name for SQL, and whether it is a table. It may be given as SQL spells it, or
    exactly, as --table takes it."""
    spellings = [quoted(name), quoted(*name.split(".", 1))]
    part = r'(?:[^\W\d][\w$]*|"(?:[^"]|"")+")'
    if re.fullmatch(rf"{part}(\.{part})?", name):
        spellings.append(name)
    statement = text(
        "SELECT format('%I.%I', nspname, relname), relkind IN ('r', 'p') FROM pg_class c"
        " JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(:name)"
    )
    for spelling in spellings:
        if '""' not in spelling.split(".") and (
            found := connection.execute(statement, {"name": spelling}).first()
        ):
            return found[0], found[1]
    raise TablehaulError(
        f"There is no table or view {listed([name])}.",
        "Check its name, and put its schema in front.",
    )


def display_name(connection: Connection, target: Target) -> str:
    """The table's name with only the quotes that it needs."""
    statement = text("SELECT quote_ident(:schema_name) || '.' || quote_ident(:name)")
    return str(connection.scalar(statement, target.model_dump()))


def analyze(connection: Connection, target: Target, columns: int) -> None:
    """ANALYZE sorts its sample once for each column, so a very wide table gets a smaller one."""
    if columns > _FULLY_SAMPLED_COLUMNS:
        usual = int(run(connection, "SHOW default_statistics_target").scalar_one())
        smaller = max(1, usual * _FULLY_SAMPLED_COLUMNS // columns)
        run(connection, f"SET LOCAL default_statistics_target = {smaller}")
    run(connection, f"ANALYZE {target.sql}")


def count_rows(connection: Connection, target: Target) -> int:
    return int(run(connection, f"SELECT count(*) FROM {target.sql}").scalar_one())


def ensure_schema(connection: Connection, name: str) -> None:
    """IF NOT EXISTS would still need the right to create, and is not safe against a twin."""
    lock_until_commit(connection, "schema", name)
    exists = text("SELECT FROM pg_namespace WHERE nspname = :name")
    if not connection.execute(exists, {"name": name}).rowcount:
        run(connection, f"CREATE SCHEMA {quoted(name)}")


def lock_until_commit(connection: Connection, *subject: str) -> None:
    run(connection, f"SELECT pg_advisory_xact_lock({_lock_number(*subject)})")


def lock_table(connection: Connection, target: Target) -> None:
    """Wait until no other run is loading this table. The turn ends with the connection."""
    number = _lock_number("table", target.schema_name, target.name)
    if not run(connection, f"SELECT pg_try_advisory_lock({number})").scalar_one():
        log.info("Waiting for another run that is loading %s", display_name(connection, target))
        run(connection, f"SELECT pg_advisory_lock({number})")


def is_idle(connection: Connection, target: Target) -> bool:
    """Whether no run is loading the table. If so, none can begin until the transaction ends."""
    number = _lock_number("table", target.schema_name, target.name)
    return bool(run(connection, f"SELECT pg_try_advisory_xact_lock({number})").scalar_one())


def _lock_number(*subject: str) -> int:
    return int(key_of("tablehaul", *subject)[:15], 16)
