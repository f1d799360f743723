"""Loads that were cut short: the one to resume, and those to clear away."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Connection, func, select

from tablehaul.errors import TablehaulError
from tablehaul.store import catalog, ledger
from tablehaul.store.catalog import Target
from tablehaul.store.database import run, translated
from tablehaul.store.ledger import Entry, loads

KEPT_FOR = timedelta(days=1)

_UNFINISHED = select(loads).where(loads.c.outcome.in_(["running", "interrupted"]))


def abandon_others(connection: Connection, target: Target, fingerprint: str) -> Entry | None:
    """Abandon the table's unfinished loads but one with this fingerprint, which is returned.

    The caller must hold the table's lock, so that whoever began those loads is gone.
    """
    found = None
    own = (loads.c.schema_name == target.schema_name) & (loads.c.table_name == target.name)
    for entry in connection.execute(_UNFINISHED.where(own).order_by(loads.c.id.desc())).all():
        is_staged = entry.staging and catalog.describe(
            connection, target.replace(name=entry.staging)
        )
        if is_staged and entry.fingerprint == fingerprint and not found:
            found = entry
        else:
            abandon(connection, entry.id, "A later run took its place.")
    return found


def sweep(connection: Connection) -> None:
    """Clear away what was left for other tables long ago, unless a run is at work on them."""
    last_seen = func.coalesce(loads.c.finished_at, loads.c.started_at)
    with connection.begin():
        stale = connection.execute(_UNFINISHED.where(last_seen < func.now() - KEPT_FOR)).all()
    for entry in stale:
        # It may be another role's, or locked by someone who is looking at it.
        with suppress(TablehaulError), translated(), connection.begin():
            run(connection, "SET LOCAL lock_timeout = 1")
            if catalog.is_idle(connection, target_of(entry)):
                abandon(connection, entry.id, "No run resumed it.")


def abandon(connection: Connection, load_id: int, reason: str) -> None:
    if connection.execute(_UNFINISHED.where(loads.c.id == load_id)).first():
        discard_staging(connection, load_id)
        ledger.finish(connection, load_id, "failed", error=reason)


def interrupt(connection: Connection, load_id: int, reason: str) -> None:
    """If the answer to its COMMIT was all that was lost, the load is not unfinished."""
    if connection.execute(_UNFINISHED.where(loads.c.id == load_id)).first():
        ledger.update(
            connection, load_id, outcome="interrupted", error=reason, finished_at=func.now()
        )


def discard_staging(connection: Connection, load_id: int) -> None:
    entry = connection.execute(select(loads).where(loads.c.id == load_id)).one()
    if entry.staging:
        run(connection, f"DROP TABLE IF EXISTS {target_of(entry).replace(name=entry.staging).sql}")
    for table in (ledger.chunks, ledger.rejects):
        connection.execute(table.delete().where(table.c.load_id == load_id))


def target_of(entry: Entry) -> Target:
    return Target(schema_name=entry.schema_name, name=entry.table_name)
