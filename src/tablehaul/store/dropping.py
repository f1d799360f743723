"""Dropping a loaded table, and forgetting it in the ledger."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from psycopg2.errorcodes import DEPENDENT_OBJECTS_STILL_EXIST
from sqlalchemy import Connection, select

from tablehaul.errors import TablehaulError, data_state
from tablehaul.messages import listed
from tablehaul.store import ledger
from tablehaul.store.declared_keys import added_keys, drop_key
from tablehaul.store.ledger import last_runs, loads, migrations, outputs, recovery
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import Database, run, sqlstate, translate_errors
from tablehaul.store.postgres.locks import TableLocks, lock_tables


@dataclass(frozen=True)
class Known:
    """A table that has entries in the ledger."""

    target: Target
    name: str
    database: str
    oid: int | None
    """None if the table is gone, or what has its name now was not loaded."""


def find_known(table: str) -> Known:
    """Return the table of this name, with or without its schema, or fail if it was never loaded."""
    with Database().connect() as connection:
        with connection.begin():
            has_ledger = ledger.exists(connection)
        spellings = {}
        if has_ledger:
            migrations.prepare(connection)
            names = (select(t.c.schema_name, t.c.table_name) for t in (loads, last_runs))
            for schema, name in connection.execute(next(names).union(*names)).all():
                spellings[Target(schema_name=schema, name=name)] = (f"{schema}.{name}", name)
        found = [t for t, own in spellings.items() if {table, table.replace('"', "")} & {*own}]
        if not found:
            raise TablehaulError(
                f"tablehaul has loaded no table {listed([table])}.",
                "`tablehaul status` lists them.",
            )
        shown = sorted(catalog.display_name(connection, target) for target in found)
        if len(found) > 1:
            raise TablehaulError(f"That may be {listed(shown)}.", "Put its schema in front.")
        oid = _loaded_oid(connection, found[0])
        return Known(found[0], shown[0], catalog.database_name(connection), oid)


def drop_table(known: Known, lock_files: AbstractContextManager[list[str]]) -> list[str]:
    """Drop the table unless anything depends on it, and delete and return the locked files.

    A run writes its files after it has released the table, so they have a lock of their own.
    """
    database = Database()
    with (
        data_state("Nothing was dropped."),
        lock_tables(database, [known.target]) as locks,
        lock_files as files,
    ):
        _drop_and_forget(database, locks, known, files)
        with data_state(f"{known.name} was dropped, but its Parquet file was not deleted."):
            for file in files:
                Path(file).unlink(missing_ok=True)
    return files


def _drop_and_forget(database: Database, locks: TableLocks, known: Known, files: list[str]) -> None:
    """Drop the table, and forget it and these output files.

    The records of its other files stay, so that they are still not taken for a delivery.
    """
    target = known.target
    with database.connect() as connection, connection.begin():
        locks.extend(connection)
        if _loaded_oid(connection, target) != known.oid:
            raise TablehaulError(f"{known.name} has changed meanwhile.", "Run this again.")
        if known.oid:
            _drop(connection, target)
        recovery.abandon_others(connection, target, "")
        # A table that was renamed is still there, and an append to it needs to know its files.
        is_own = (loads.c.schema_name == target.schema_name) & (loads.c.table_name == target.name)
        ids = select(loads.c.id).where(is_own, ~ledger.relation_exists())
        for records in (ledger.files, ledger.rejects, ledger.chunks):
            connection.execute(records.delete().where(records.c.load_id.in_(ids)))
        connection.execute(loads.delete().where(is_own, ~ledger.relation_exists()))
        ledger.follow_renames(connection, target)
        for records in (last_runs, ledger.gaps):
            connection.execute(
                records.delete().filter_by(schema_name=target.schema_name, table_name=target.name)
            )
        connection.execute(ledger.datasets.delete().filter_by(tables=[target.model_dump()]))
        is_deleted = (outputs.c.table_name == known.name) & outputs.c.place.in_(files)
        connection.execute(outputs.delete().where(is_deleted))


def _loaded_oid(connection: Connection, target: Target) -> int | None:
    relation = catalog.describe(connection, target)
    return relation.oid if relation and ledger.latest_load(connection, relation.oid) else None


def _drop(connection: Connection, target: Target) -> None:
    for key, name in added_keys(connection, [target]).items():
        if key.parent == target and not key.is_required:
            drop_key(connection, key, name)
    try:
        with translate_errors():
            run(connection, f"DROP TABLE {target.sql} RESTRICT")
    except TablehaulError as error:
        if sqlstate(error) == DEPENDENT_OBJECTS_STILL_EXIST:
            error.fix = "Drop or change those first."
        raise
