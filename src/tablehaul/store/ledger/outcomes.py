"""How the latest run of each table and dataset ended, even if it loaded nothing.

A run is in `open_runs` until it records its end. One that is there without its lease was killed.
"""

from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import Connection, case, func, select
from sqlalchemy.dialects.postgresql import insert

from tablehaul.servers.leases import find_leases, home_id
from tablehaul.store import ledger
from tablehaul.store.ledger import datasets, last_runs, loads, migrations, open_runs
from tablehaul.store.ledger.attempts import Attempt
from tablehaul.store.ledger.changes import source_changed_at
from tablehaul.store.ledger.listings import lock_outcomes, record_dataset
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import Database

if TYPE_CHECKING:  # `status` need not import the readers.
    from tablehaul.store.delivery import Loaded

Failure = Literal["failed", "interrupted"]

# The failure of a source that has no table yet is shown for this long.
NEVER_LOADED_KEPT_FOR = timedelta(days=7)
KILLED = "Its process was killed."


def record_start(attempt: Attempt) -> None:
    """Record that a run has begun. It must hold its lease."""
    values = {"home": home_id(), "attempt": attempt.model_dump(mode="json")}
    row = insert(open_runs).values(flow_run_id=attempt.flow_run_id, **values)
    with Database().connect() as connection:
        migrations.prepare(connection)
        with connection.begin():
            record_killed_runs(connection)
            connection.execute(row.on_conflict_do_update(open_runs.primary_key, set_=values))


def record_success(attempt: Attempt, results: list["Loaded"]) -> datetime | None:
    """Record that a run has brought its tables up to date.

    If its source has been the same for longer than --stale-after allows, return since when.
    """
    by_table = {loaded.target: loaded for loaded in results}
    changed = {loaded.target for loaded in results if loaded.report.status == "loaded"}
    with Database().connect() as connection, connection.begin():
        _close(connection, attempt)
        is_outdated = (last_runs.c.source_identity == attempt.identity) | (
            last_runs.c.finished_at < func.now() - NEVER_LOADED_KEPT_FOR
        )
        connection.execute(last_runs.delete().where(~ledger.has_been_loaded(), is_outdated))
        tables = list(by_table) or attempt.tables(connection)
        now = connection.execute(select(func.now())).scalar_one()
        since = source_changed_at(connection, tables, attempt.identity) or now
        facts = {"error": None, "succeeded_at": now, "changed_at": since}
        for target, loaded in by_table.items():
            own = {
                "outcome": "loaded" if target in changed else "unchanged",
                "source": loaded.source,
                "stale_after": None if attempt.dataset else attempt.stale_after,
                **_parquet_facts(connection, loaded),
            }
            _record_table(connection, attempt, target, facts | own)
        outcome = "loaded" if changed else "unchanged"
        _record_dataset(connection, attempt, tables, {"outcome": outcome, **facts})
        is_news = loads.c.flow_run_id == attempt.flow_run_id, loads.c.finished_at == since
        is_stale = attempt.stale_after is not None and now - since > attempt.stale_after
        return since if is_stale and not connection.scalar(select(loads).where(*is_news)) else None


def record_files(attempt: Attempt, loaded: "Loaded") -> None:
    """Record that a run which is about to fail has written a table's files all the same."""
    with Database().connect() as connection, connection.begin():
        lock_outcomes(connection)
        facts = {"outcome": "failed", **_parquet_facts(connection, loaded)}
        _record_table(connection, attempt, loaded.target, facts)


def mark_parquet(connection: Connection, target: Target, *, is_behind: bool) -> None:
    own = last_runs.update().filter_by(schema_name=target.schema_name, table_name=target.name)
    connection.execute(own.values(is_parquet_behind=is_behind))


def record_failure(attempt: Attempt, outcome: Failure, error: str) -> None:
    """Record how a run ended for its dataset, and for the tables that it was to load."""
    with Database().connect() as connection, connection.begin():
        _record_failure(connection, attempt, outcome, error)


def record_killed_runs(connection: Connection) -> None:
    """Record the end of this home's runs that could not. Unless there is one, this only reads."""
    stored = migrations.as_stored(connection, open_runs)
    begun = [row.flow_run_id for row in connection.execute(select(stored)) if row.home == home_id()]
    leases = find_leases("run") if begun else {}
    for flow_run_id in (one for one in begun if not leases.get(one)):
        lock_outcomes(connection)
        # It may have ended in good order since.
        query = select(open_runs.c.attempt).filter_by(flow_run_id=flow_run_id)
        if found := connection.scalar(query):
            _record_failure(connection, Attempt(**found), "interrupted", KILLED)


def _record_failure(connection: Connection, attempt: Attempt, outcome: Failure, error: str) -> None:
    _close(connection, attempt)
    facts, tables = {"outcome": outcome, "error": error}, attempt.tables(connection)
    for target in tables:
        behind = {"is_parquet_behind": True} if _lacks_files(connection, attempt, target) else {}
        _record_table(connection, attempt, target, {**facts, **behind})
    _record_dataset(connection, attempt, tables, facts)


def _close(connection: Connection, attempt: Attempt) -> None:
    """Take a run out of `open_runs`, with earlier ones like it that another home may have left."""
    lock_outcomes(connection)
    is_own = open_runs.c.flow_run_id == attempt.flow_run_id
    subject = {"dataset"} if attempt.dataset else {"dataset", "schema_name", "name", "select"}
    is_superseded = (
        (open_runs.c.home != home_id())
        & open_runs.c.attempt.contains(attempt.model_dump(include=subject))
        & (open_runs.c.started_at < select(open_runs.c.started_at).where(is_own).scalar_subquery())
    )
    connection.execute(open_runs.delete().where(is_own | is_superseded))


def _lacks_files(connection: Connection, attempt: Attempt, target: Target) -> bool:
    """Return whether the run loaded the table, and did not get to the end of its Parquet file."""
    names = {"schema_name": target.schema_name, "table_name": target.name}
    is_own = last_runs.c.flow_run_id == attempt.flow_run_id
    written = case((is_own, last_runs.c.finished_at), else_=last_runs.c.succeeded_at)
    written_at = connection.scalar(select(written).select_from(last_runs).filter_by(**names))
    query = select(loads.c.finished_at, loads.c.options["no_parquet"])
    query = query.filter_by(**names, outcome="loaded", flow_run_id=attempt.flow_run_id)
    return any(
        not no_parquet and (not written_at or written_at < moment)
        for moment, no_parquet in connection.execute(query)
    )


def _parquet_facts(connection: Connection, loaded: "Loaded") -> dict[str, Any]:
    """Return what a success says of Parquet. Without one, a file that was behind stays so."""
    parquet, target = loaded.report.parquet, loaded.target
    query = select(last_runs.c.parquet).filter_by(
        schema_name=target.schema_name, table_name=target.name, is_parquet_behind=True
    )
    if not parquet and (behind := connection.scalar(query)) and Path(behind).exists():
        return {}
    return {"parquet": parquet and str(parquet), "is_parquet_behind": False}


def _record_table(
    connection: Connection, attempt: Attempt, target: Target, facts: dict[str, Any]
) -> None:
    values = {
        **_ending(attempt),
        "source_identity": attempt.identity,
        "dataset": attempt.dataset and attempt.dataset.name,
        **facts,
    }
    row = insert(last_runs).values(schema_name=target.schema_name, table_name=target.name, **values)
    connection.execute(row.on_conflict_do_update(last_runs.primary_key, set_=values))


def _record_dataset(
    connection: Connection, attempt: Attempt, tables: list[Target], facts: dict[str, Any]
) -> None:
    if not (key := attempt.dataset):
        return
    names = [table.model_dump() for table in sorted(tables, key=lambda table: table.sql)]
    values = {**_ending(attempt), "tables": names, "stale_after": attempt.stale_after, **facts}
    # An entry that was removed while it ran stays removed.
    if connection.scalar(select(datasets.c.file).filter_by(**key.model_dump())):
        record_dataset(connection, key, **values)
    # The same entry at another path is that of a file that was moved, or of another checkout.
    moved = datasets.delete().filter_by(name=key.name, tables=names, is_served=False)
    connection.execute(moved.where(datasets.c.file != key.file))


def _ending(attempt: Attempt) -> dict[str, Any]:
    return {
        "source": attempt.source,
        "flow_run_id": attempt.flow_run_id,
        "finished_at": func.now(),
    }
