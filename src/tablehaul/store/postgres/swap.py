"""Putting a staging table in a table's place by renaming it, where nobody could tell.

Unlike DELETE and INSERT, a rename shows the new table to every snapshot. A snapshot that is older
than the last chunk would see only a part of its rows, so none may exist, here or on a standby.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg2.errorcodes import LOCK_NOT_AVAILABLE
from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import quoted, run, sqlstate, translate_errors
from tablehaul.store.postgres.definitions import copy_definition, definition_of
from tablehaul.store.postgres.replication import may_replicate
from tablehaul.store.postgres.savepoints import savepoint

log = logging.getLogger(__name__)

# A standby that is fed from the archive, or from Aurora's storage, is in no list.
_MAY_BE_WATCHED = """
    SELECT EXISTS (SELECT FROM pg_stat_replication) OR EXISTS (SELECT FROM pg_replication_slots)
        OR current_setting('archive_mode') <> 'off'
        OR to_regproc('aurora_replica_status') IS NOT NULL
        OR EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D')
"""
# Views, triggers, policies, foreign keys, defaults, sequences and the like are all in pg_depend.
# A constraint that is NOT VALID would hold for inserted rows, but not for the staged ones.
_STANDS_ALONE = text(
    """
    SELECT FROM pg_class c JOIN pg_type t ON t.oid = reltype
    WHERE c.oid = to_regclass(:name) AND relkind = 'r' AND relpersistence = 'p'
    AND pg_has_role(relowner, 'USAGE') AND NOT relrowsecurity
    AND NOT EXISTS (
        SELECT FROM pg_depend d
        LEFT JOIN pg_class i ON classid = 'pg_class'::regclass AND i.oid = objid
        LEFT JOIN pg_constraint k ON classid = 'pg_constraint'::regclass AND k.oid = objid
        WHERE (refclassid = 'pg_class'::regclass AND refobjid = c.oid
            OR refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, typarray))
        AND deptype <> 'i'
        AND (i.relkind = 'i' OR contype NOT IN ('f', 't') AND convalidated AND conrelid = c.oid)
            IS NOT TRUE)
    AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
        AND refclassid IN ('pg_class'::regclass, 'pg_extension'::regclass))
    AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid)
    AND NOT EXISTS (
        SELECT FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = c.oid)
    """
)
# Every role sees these columns. Autovacuum has no role, and shows nobody what it reads.
_EARLIER_SNAPSHOTS = """
    SELECT pg_stat_clear_snapshot();
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL
    AND pid <> pg_backend_pid() AND age(backend_xmin) >= age('{}'::xid)
"""


class NoSwap(Exception):
    """The signal that the rows must be deleted and inserted after all."""


def can_swap(connection: Connection, target: Target, columns: list[tuple[str, str]]) -> bool:
    """Return whether a table with these columns and types could take the target's place."""
    relation = catalog.describe(connection, target)
    has_columns = relation and list(relation.types.items()) == columns
    return bool(has_columns and _is_unwatched(connection, target))


def _is_unwatched(connection: Connection, target: Target) -> bool:
    if may_replicate(connection) or run(connection, _MAY_BE_WATCHED).scalar_one():
        return False
    return bool(connection.execute(_STANDS_ALONE, {"name": target.sql}).rowcount)


@contextmanager
def swap_attempt(connection: Connection) -> Iterator[None]:
    """Undo the block if it fails, and go on unless a retry is due.

    If the fault is in the rows, deleting and inserting them reports it.
    """
    try:
        with translate_errors(), savepoint(connection):
            yield
    except (NoSwap, TablehaulError) as error:
        if isinstance(error, TransientError) and sqlstate(error) != LOCK_NOT_AVAILABLE:
            raise
        log.debug("Staging is not renamed: %s", error)


class Swap:
    """One table's swap, within a `swap_attempt`. Call `prepare`, then `lock`, then `finish`."""

    def __init__(
        self, connection: Connection, target: Target, staging: Target, last_write: str | None
    ) -> None:
        """`last_write` is the id of the latest transaction that staged rows, if any has."""
        self._connection, self._target, self._staging = connection, target, staging
        self._last_write = last_write

    def prepare(self) -> None:
        """Give staging the table's definition and its statistics, while readers go on."""
        connection = self._connection
        self._check_snapshots()
        wanted = definition_of(connection, self._target)
        if wanted.uncopied != definition_of(connection, self._staging).uncopied:
            raise NoSwap("the table has a setting that is not copied")
        copy_definition(connection, wanted, self._staging)
        catalog.analyze(connection, self._staging, len(wanted.columns))
        self._copy = definition_of(connection, self._staging)

    def lock(self) -> None:
        """Keep readers out, unless there is one now."""
        run(self._connection, f"LOCK {self._target.sql} IN ACCESS EXCLUSIVE MODE NOWAIT")

    def finish(self) -> None:
        """Drop the table, and give staging and its indexes their names."""
        connection, target, staging = self._connection, self._target, self._staging
        self._check_snapshots()
        # GRANT and REVOKE take no lock, but cannot pass this change to the table's catalog row.
        old = staging.replace(name=f"{staging.name}_old")
        run(connection, f"ALTER TABLE {target.sql} RENAME TO {quoted(old.name)}")
        wanted = definition_of(connection, old)
        if wanted != self._copy or not _is_unwatched(connection, old):
            raise NoSwap("the table has something that staging lacks")
        statements = [
            f"DROP TABLE {old.sql}",
            f"ALTER TABLE {staging.sql} RENAME TO {quoted(target.name)}",
            *(
                f"ALTER INDEX {staging.replace(name=own.name).sql} RENAME TO {quoted(index.name)}"
                for own, index in zip(self._copy.indexes, wanted.indexes, strict=True)
            ),
        ]
        run(connection, "; ".join(statements))

    def _check_snapshots(self) -> None:
        query = _EARLIER_SNAPSHOTS.format(self._last_write)
        if self._last_write and run(self._connection, query).rowcount:
            raise NoSwap("a session has a snapshot from before the last chunk")
