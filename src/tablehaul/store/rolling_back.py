"""Rolling back the last load of a table, and of the tables that were loaded with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, func, select

from tablehaul.errors import TablehaulError, TransientError, data_state
from tablehaul.fetch.checksums import checksum
from tablehaul.messages import Message
from tablehaul.runtime.settings import home_folder
from tablehaul.store import ledger
from tablehaul.store.declared_keys import added_keys, keys_renewed
from tablehaul.store.dropping import find_known
from tablehaul.store.ledger import Entry, edits, kept, loads
from tablehaul.store.ledger.entries import tables_of_batch
from tablehaul.store.ledger.kept import Version
from tablehaul.store.ledger.outcomes import mark_parquet
from tablehaul.store.ledger.recorded_plan import recorded_family
from tablehaul.store.postgres import catalog, foreign_keys
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import Database, commit_durably, run, translate_errors
from tablehaul.store.postgres.locks import lock_tables
from tablehaul.store.restoring import Restoration

_NOTHING_CHANGED = "Nothing was rolled back."


@dataclass(frozen=True)
class Undoing:
    """What a rollback does to one table."""

    target: Target
    name: str
    oid: int
    version: Version
    undone: list[Entry]
    """The loads since that version, from the earliest on."""
    previous: Entry | None
    """The load before them."""
    now: edits.Survey

    @property
    def path(self) -> Path:
        return home_folder("versions") / self.version.file


@dataclass(frozen=True)
class Rollback:
    tables: list[Undoing]
    created: list[str]
    """The tables that did not exist before, and are left as they are."""


def find_rollback(table: str, *, loses_edits: bool) -> Rollback:
    """Return what a rollback of this table would do, or fail if it cannot be done."""
    with data_state(_NOTHING_CHANGED):
        known = find_known(table)
        with Database().connect() as connection:
            latest = ledger.latest_load(connection, known.oid) if known.oid else None
            if not (known.oid and latest and kept.of_table(connection, known.oid)):
                raise _none_kept(known.name)
            tables, created = [], []
            for oid, target in tables_of_batch(connection, latest.batch).items():
                name = catalog.display_name(connection, target)
                if _was_created(connection, oid, latest.batch):
                    created.append(name)
                else:
                    tables.append(_undoing(connection, target, oid, latest.batch, loses_edits))
        for one in tables:
            if not one.path.is_file() or checksum(one.path) != one.version.sha256:
                raise TablehaulError(
                    f"The kept version of {one.name} is missing or damaged: {one.path}.",
                    "Roll back with the TABLEHAUL_HOME of the run that loaded it.",
                )
        return Rollback(tables, created)


@contextmanager
def rolled_back(rollback: Rollback, *, loses_edits: bool) -> Iterator[dict[str, list[str]]]:
    """Restore the tables in one transaction, and yield each one's warnings with its lock held."""
    database, targets = Database(), [one.target for one in rollback.tables]
    with data_state(_NOTHING_CHANGED), lock_tables(database, targets) as locks:
        with database.connect() as connection:
            with connection.begin() as transaction:
                locks.extend(connection)
                warnings = _restore(connection, rollback.tables, loses_edits)
                commit_durably(connection)
                try:
                    with translate_errors():
                        transaction.commit()
                except TransientError as error:
                    error.state = "It was rolled back whole or not at all; `tablehaul runs` tells."
                    raise
            for one in rollback.tables:
                catalog.vacuum(connection, one.target, one.name)
        yield warnings


def _restore(
    connection: Connection, tables: list[Undoing], loses_edits: bool
) -> dict[str, list[str]]:
    restorations = {
        one.target: Restoration(connection, one.target, one.name, one.version, one.path)
        for one in tables
    }
    for one in tables:
        if any(entry.mode != "append" for entry in one.undone):
            restorations[one.target].stage()
    for one in tables:
        run(connection, f"LOCK TABLE {one.target.sql} IN EXCLUSIVE MODE")
    for one in tables:
        again = _undoing(connection, one.target, one.oid, one.undone[-1].batch, loses_edits)
        if again.version != one.version or len(again.undone) != len(one.undone):
            raise TablehaulError(f"{one.name} has changed meanwhile.", "Run this again.")
        restorations[one.target].plan(dict(one.undone[-1].table_columns))
    targets, keys = list(restorations), list(added_keys(connection, restorations))
    if any(_had_other_lists(one) for one in tables):
        keys = [key for key in keys if not key.is_required]  # The next load makes them again.
    with keys_renewed(
        connection, targets, keys, lambda key: restorations[key.table].has_key(key.columns)
    ) as lost_keys:
        # A key that is lifted and made again cannot cascade, and fails if a row lost its parent.
        children = {
            key.child
            for target, restoration in restorations.items()
            for key in foreign_keys.pointing_to(connection, target)
            if key.cascades or restoration.empties_table
        }
        with foreign_keys.publishing_order(connection, {*targets, *children}, targets, targets):
            warnings = {one.name: restorations[one.target].run() for one in tables}
    for one in tables:
        warnings[one.name] += map(str, lost_keys[one.target])
        _record(connection, one)
    return warnings


def _had_other_lists(table: Undoing) -> bool:
    earlier = table.previous and recorded_family(table.previous.plan)
    return earlier != recorded_family(table.undone[-1].plan)


def _record(connection: Connection, table: Undoing) -> None:
    kept.undo(connection, table.oid, table.undone[0].id)
    if table.version.parquet:
        mark_parquet(connection, table.target, is_behind=True)
    if table.previous:
        # Without a snapshot, a further rollback knows that it might lose edits.
        snapshot = None if table.version.has_edits else edits.take_snapshot(connection, table.oid)
        ledger.update(
            connection, table.previous.id, snapshot=snapshot, published_in=func.txid_current()
        )


def _was_created(connection: Connection, oid: int, batch: str) -> bool:
    query = select(loads.c.batch, loads.c.is_fresh).where(ledger.is_of(oid)).order_by(loads.c.id)
    first = connection.execute(query.limit(1)).one()
    return bool(first.batch == batch and first.is_fresh and not kept.of_table(connection, oid))


def _undoing(
    connection: Connection, target: Target, oid: int, batch: str, loses_edits: bool
) -> Undoing:
    name, relation = catalog.display_name(connection, target), catalog.describe(connection, target)
    latest = ledger.latest_load(connection, oid)
    if not (relation and relation.oid == oid and latest and latest.batch == batch):
        raise TablehaulError(
            f"{name} has been loaded or changed since.", "Roll that table back first."
        )
    if not (versions := kept.of_table(connection, oid)):
        raise _none_kept(name)
    if relation.hides_rows:
        raise TablehaulError(
            f"Row security may hide rows of {name}.", "Roll back as a role that sees every row."
        )
    load_id, version = next(iter(versions.items()))
    now = edits.survey(connection, target, relation, latest)
    if now.edits and not loses_edits:
        raise TablehaulError(
            f"A rollback could lose someone's edits to {name}: since its last load, {now.edits}.",
            Message.of("To give them up, pass {--force}."),
        )
    own = select(loads).where(ledger.is_of(oid))
    undone = connection.execute(own.where(loads.c.id >= load_id).order_by(loads.c.id)).all()
    earlier = own.where(loads.c.id < load_id).order_by(loads.c.id.desc()).limit(1)
    return Undoing(target, name, oid, version, [*undone], connection.execute(earlier).first(), now)


def _none_kept(name: str) -> TablehaulError:
    return TablehaulError(
        f"No earlier version of {name} is kept.",
        Message.of(
            "A load into an existing table keeps one, unless it has {--keep:0}, or {--no-parquet}"
            " without {--keep}."
        ),
    )
