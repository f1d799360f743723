"""Publishing tables with foreign keys among them in one transaction."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from psycopg2.errors import LockNotAvailable
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.messages import joined
from tablehaul.runtime.parallel import pause
from tablehaul.runtime.settings import settings
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import literal, quoted, run, translate_errors
from tablehaul.store.postgres.savepoints import savepoint
from tablehaul.store.postgres.sessions import describe_sessions

log = logging.getLogger(__name__)

SOURCE_KEY = "tablehaul: the source's key, kept while its rows meet it"
"""The comment on a key that gives way to a load."""

# Well under PostgreSQL's usual second, after which it would look for a deadlock.
_LOCK_ATTEMPT_MILLISECONDS = 200
_QUIET_SECONDS = 2
_USERS = (
    "SELECT pid FROM pg_locks WHERE relation = ANY(CAST(:names AS regclass[]))"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_POINTING_TO = text(
    """
    SELECT nspname, relname, conrelid::regclass::text, conname, pg_get_constraintdef(k.oid),
        obj_description(k.oid, 'pg_constraint'), confdeltype NOT IN ('a', 'r')
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE confrelid = to_regclass(:name) AND conrelid <> confrelid AND (conparentid = 0
        OR confrelid <> (SELECT confrelid FROM pg_constraint WHERE oid = k.conparentid))
    ORDER BY 1, 2, conname
    """
)


class ForeignKey(NamedTuple):
    """A reference from a child table to its parent."""

    parent: Target
    child: Target
    child_name: str
    name: str
    definition: str
    comment: str | None
    cascades: bool
    """Whether deleting a parent's row deletes or changes its children."""


def pointing_to(connection: Connection, parent: Target) -> list[ForeignKey]:
    """Return the foreign keys that other tables have to this one."""
    found: Any = connection.execute(_POINTING_TO, {"name": parent.sql})
    return [
        ForeignKey(parent, Target(schema_name=schema, name=table), *facts)
        for schema, table, *facts in found
    ]


@contextmanager
def publishing_order(
    connection: Connection,
    tables: Collection[Target],
    changed: list[Target],
    losing_rows: Collection[Target],
    links: Collection[tuple[Target, Target]] = (),
) -> Iterator[list[Target]]:
    """Yield the `changed` ones of a source's `tables`, with each parent before its children.

    The `links` are further pairs of a child and its parent, which may have no foreign key.

    No order helps where a parent is `losing_rows`, or where keys form a circle. Such keys are
    dropped for the block and then made again, which checks all their rows. Deferring them would
    not do: it does not stop a cascade, and it would search the child once for each deleted row.
    """
    keys = [key for table in changed for key in pointing_to(connection, table)]
    keys = [key for key in keys if key.child in tables]
    lifted = [key for key in keys if key.parent in losing_rows]
    parents = {t: [k.parent for k in keys if k.child == t and k not in lifted] for t in changed}
    for child, parent in links:
        parents[child].append(parent)
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:
        order, lifted = changed, keys
    lock_all(connection, {table for key in lifted for table in (key.parent, key.child)})
    for key in lifted:
        run(connection, f"ALTER TABLE {key.child.sql} DROP CONSTRAINT {quoted(key.name)}")
    yield order
    for key in lifted:
        _restore(connection, key)


def lock_all(connection: Connection, tables: set[Target]) -> None:
    """Lock all the tables, without holding some for long while others are in use.

    Otherwise a reader that joins them could be caught in a deadlock, and be cancelled.
    """
    if not tables:
        return
    names = ", ".join(sorted(table.sql for table in tables))
    usual = run(connection, "SHOW lock_timeout").scalar_one()
    started, is_shown = time.monotonic(), False
    while True:
        try:
            with savepoint(connection):
                run(
                    connection,
                    f"SET LOCAL lock_timeout = {_LOCK_ATTEMPT_MILLISECONDS}; LOCK {names};"
                    f" SET LOCAL lock_timeout = {literal(usual)}",
                )
            return
        except DBAPIError as error:
            is_overdue = time.monotonic() > started + settings().timeout
            if is_overdue or not isinstance(error.orig, LockNotAvailable):
                raise
        if not is_shown and time.monotonic() > started + _QUIET_SECONDS:
            who = describe_sessions(connection, _USERS, names=[table.sql for table in tables])
            log.warning(
                "Waiting up to %g s for %s to leave %s", settings().timeout, who or "others", names
            )
            is_shown = True
        pause(_LOCK_ATTEMPT_MILLISECONDS / 1000)


def _restore(connection: Connection, key: ForeignKey) -> None:
    name, child = quoted(key.name), key.child.sql
    statement = f"ALTER TABLE {child} ADD CONSTRAINT {name} {key.definition}"
    if key.comment:
        statement += f"; COMMENT ON CONSTRAINT {name} ON {child} IS {literal(key.comment)}"
    try:
        with translate_errors():
            run(connection, f"SET CONSTRAINTS ALL IMMEDIATE; {statement}")
    except TransientError:
        raise
    except TablehaulError as error:
        error.what = joined(
            f"The foreign key {key.name} of {key.child_name} would not hold.\n", error.what
        )
        error.fix = "Correct the source, or drop that key."
        raise
