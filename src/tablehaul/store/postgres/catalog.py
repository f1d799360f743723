"""What PostgreSQL's catalog says about a table, and advisory locks."""

import logging
import re
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.records.base import Record, key_of
from tablehaul.store.postgres.database import quoted, run, translate_errors

log = logging.getLogger(__name__)

_FULLY_SAMPLED_COLUMNS = 100
NUMBER_KINDS = {"int2", "int4", "int8", "float4", "float8", "numeric"}
DATETIME_KINDS = {"date", "time", "timestamp", "timestamptz"}
STRING_KINDS = {"text", "varchar", "bpchar", "name", "char", "citext"}

_SHORT_TYPES = {
    "time without time zone": "time",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}


class Target(Record):
    """The schema and the name of a table, which may not exist yet."""

    schema_name: str
    name: str

    @property
    def sql(self) -> str:
        """The qualified name, quoted for SQL."""
        return quoted(self.schema_name, self.name)


@dataclass(frozen=True)
class TableColumn:
    """A column of an existing table."""

    type: str
    kind: str
    """PostgreSQL's short name for the type, or for a domain's base type, such as int8."""
    base_type: str
    is_in_use: bool
    """Whether an index, view, constraint, default or grant depends on it."""
    has_default: bool
    is_generated: bool
    comment: str | None

    @property
    def is_domain(self) -> bool:
        return self.type != self.base_type


@dataclass(frozen=True)
class Relation:
    """An existing table, view or the like."""

    oid: int
    is_table: bool
    is_plain_table: bool
    """Whether it is a table without partitions or child tables."""
    has_policies: bool
    hides_rows: bool
    """Whether row security may hide rows from this role."""
    is_referenced: bool
    """Whether another table has a foreign key to it."""
    columns: dict[str, TableColumn]
    """By name, in the table's order."""

    @property
    def types(self) -> dict[str, str]:
        return {name: column.type for name, column in self.columns.items()}


_RELATION = text(
    """
    SELECT oid, relkind IN ('r', 'p'),
        relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
        relrowsecurity, row_security_active(oid),
        EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND conrelid <> c.oid)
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
    """Return what the catalog says about the target, or None if it does not exist."""
    return describe_named(connection, target.sql)


def describe_named(connection: Connection, name: str) -> Relation | None:
    """Return what the catalog says about the relation with this SQL name, if there is one."""
    found: Any = connection.execute(_RELATION, {"name": name}).first()
    if not found:
        return None
    rows: Any = connection.execute(_COLUMNS, {"oid": found[0]})
    columns = {
        column: TableColumn(_SHORT_TYPES.get(own, own), kind, _SHORT_TYPES.get(base, base), *facts)
        for column, own, kind, base, *facts in rows
    }
    oid, is_table, is_plain_table, has_policies, hides_rows, is_referenced = found
    return Relation(oid, is_table, is_plain_table, has_policies, hides_rows, is_referenced, columns)


def find_relation(connection: Connection, name: str) -> tuple[str, bool]:
    """Return a relation's name for SQL and whether it is a table, or fail if there is none.

    `name` may be given as SQL spells it, or literally, as --table takes it.
    """
    spellings = [quoted(name), quoted(*name.split(".", 1))]
    part = r'(?:[^\W\d][\w$]*|"(?:[^"]|"")+")'
    if re.fullmatch(rf"{part}(\.{part})?", name):
        spellings.append(name)
    # This is its present name. An earlier snapshot has a swapped table under that of its staging.
    statement = text(
        "SELECT identity, relkind IN ('r', 'p') FROM pg_class c,"
        " pg_identify_object(c.tableoid, c.oid, 0) WHERE c.oid = to_regclass(:name)"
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
    """Return the table's qualified name, with only the quotes that it needs."""
    statement = text("SELECT quote_ident(:schema_name) || '.' || quote_ident(:name)")
    return str(connection.scalar(statement, target.model_dump()))


def database_name(connection: Connection) -> str:
    return str(run(connection, "SELECT current_database()").scalar_one())


def analyze(connection: Connection, target: Target, columns: int) -> None:
    """Update the planner's statistics for a table that has this many columns.

    ANALYZE sorts its sample once for each column, so a very wide table gets a smaller sample.
    """
    statement = f"ANALYZE {target.sql}"
    if columns > _FULLY_SAMPLED_COLUMNS:
        usual = int(run(connection, "SHOW default_statistics_target").scalar_one())
        smaller = max(1, usual * _FULLY_SAMPLED_COLUMNS // columns)
        setting = "SET LOCAL default_statistics_target"
        statement = f"{setting} = {smaller}; {statement}; {setting} = {usual}"
    run(connection, statement)


def vacuum(connection: Connection, target: Target, name: str) -> None:
    """Let the next load reuse the old rows' space. The connection is left in autocommit."""
    try:
        with translate_errors():
            connection.execution_options(isolation_level="AUTOCOMMIT")
            with connection.begin():
                run(connection, f"VACUUM (SKIP_LOCKED, TRUNCATE false) {target.sql}")
    except TablehaulError as error:
        log.warning("%s has its new rows, but was not vacuumed. %s", name, error.what)


def count_rows(connection: Connection, target: Target) -> int:
    return int(run(connection, f"SELECT count(*) FROM {target.sql}").scalar_one())


def exists(connection: Connection, target: Target) -> bool:
    query = text("SELECT to_regclass(:name) IS NOT NULL")
    return bool(connection.scalar(query, {"name": target.sql}))


def oid_of(connection: Connection, target: Target) -> int:
    query = text("SELECT CAST(:name AS regclass)::oid")
    return int(connection.scalar(query, {"name": target.sql}))


def is_unlogged(connection: Connection, target: Target) -> bool:
    query = text("SELECT relpersistence = 'u' FROM pg_class WHERE oid = to_regclass(:name)")
    return bool(connection.scalar(query, {"name": target.sql}))


def is_known_empty(connection: Connection, target: Target, relation: Relation) -> bool:
    """Return whether the table has no rows, and none can be hidden from this role."""
    query = f"SELECT FROM {target.sql} LIMIT 1"
    return not (relation.hides_rows or run(connection, query).rowcount)


def ensure_schema(connection: Connection, name: str) -> None:
    """Create a schema unless it exists.

    IF NOT EXISTS would need the right to create even if the schema exists, and is not safe against
    another run that creates it at the same time.
    """
    lock_until_commit(connection, "schema", name)
    exists = text("SELECT FROM pg_namespace WHERE nspname = :name")
    if not connection.execute(exists, {"name": name}).rowcount:
        run(connection, f"CREATE SCHEMA {quoted(name)}")


def lock_until_commit(connection: Connection, *subject: str) -> None:
    """Wait for the advisory lock that these words name, and hold it until the transaction ends."""
    run(connection, f"SELECT pg_advisory_xact_lock({lock_number(*subject)})")


def lock_number(*subject: str) -> int:
    """Return the advisory lock key for these words, which is a hash that fits a bigint."""
    return int(key_of("tablehaul", *subject)[:15], 16)
