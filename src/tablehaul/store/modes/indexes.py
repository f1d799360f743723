"""The primary key and the indexes of --key and --index."""

import logging
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError
from tablehaul.store.checks.keys import is_key
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import literal, quoted, run, translate_errors
from tablehaul.store.postgres.savepoints import savepoint

log = logging.getLogger(__name__)

_INDEXES = text(
    """
    SELECT ARRAY(
        SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS k(number, place)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
        WHERE place <= indnkeyatts ORDER BY place
    ), indisprimary, indisunique
    FROM pg_index WHERE indrelid = to_regclass(:name) AND indisvalid AND indpred IS NULL
    """
)


class _Index(NamedTuple):
    columns: list[str]
    is_primary: bool
    is_unique: bool


def ensure_key(connection: Connection, target: Target, columns: list[str]) -> None:
    """Make the columns the primary key, or unique if the table has another. Keep what will do."""
    indexes = _indexes_of(connection, target.sql)
    if not _has_key(indexes, columns):
        has_other = any(index.is_primary for index in indexes)
        _add_constraint(connection, target, "UNIQUE" if has_other else "PRIMARY KEY", columns)


def offer_key(connection: Connection, target: Target, columns: list[str]) -> bool:
    """Make the columns the primary key if nothing stands in the way, and return whether it did."""
    indexes = _indexes_of(connection, target.sql)
    if _has_key(indexes, columns) or any(index.is_primary for index in indexes):
        return False
    usual = run(connection, "SHOW lock_timeout").scalar_one()
    # The table may be another role's, have partitions, or be in use.
    with suppress(TablehaulError), translate_errors(), savepoint(connection):
        if is_key(connection, list(map(quoted, columns)), target.sql):
            run(connection, "SET LOCAL lock_timeout = 200")
            _add_constraint(connection, target, "PRIMARY KEY", columns)
            run(connection, f"SET LOCAL lock_timeout = {literal(usual)}")
            return True
    return False


def ensure_index(connection: Connection, target: Target, columns: list[str]) -> None:
    """Make an index on the columns, unless one begins with them."""
    if not any(i.columns[: len(columns)] == columns for i in _indexes_of(connection, target.sql)):
        names = ", ".join(map(quoted, columns))
        run(connection, f"SET CONSTRAINTS ALL IMMEDIATE; CREATE INDEX ON {target.sql} ({names})")


def has_key(connection: Connection, target: Target, columns: list[str]) -> bool:
    """Return whether a unique index keeps any two rows from having the same values in these."""
    return _has_key(_indexes_of(connection, target.sql), columns)


def primary_key(connection: Connection, table: str) -> list[str]:
    """Return the columns of the primary key of the table with this SQL name, if it has one."""
    return next((i.columns for i in _indexes_of(connection, table) if i.is_primary), [])


def unique_keys(connection: Connection, target: Target) -> list[list[str]]:
    """Return the columns of the primary key, and then those of each other unique index."""
    indexes = sorted(_indexes_of(connection, target.sql), key=lambda index: not index.is_primary)
    return [index.columns for index in indexes if index.is_unique]


def _indexes_of(connection: Connection, table: str) -> list[_Index]:
    found: Any = connection.execute(_INDEXES, {"name": table})
    return [_Index(*row) for row in found]


def _has_key(indexes: list[_Index], columns: list[str]) -> bool:
    return any(index.is_unique and set(index.columns) == set(columns) for index in indexes)


def _add_constraint(connection: Connection, target: Target, kind: str, columns: list[str]) -> None:
    names = ", ".join(map(quoted, columns))
    run(connection, f"SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE {target.sql} ADD {kind} ({names})")
    log.debug("%s has the %s (%s)", target.sql, kind.lower(), names)
