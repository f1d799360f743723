"""What the ledger tells people: past loads, and a table's rejected records."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.dialects import postgresql

from tablehaul.errors import TablehaulError
from tablehaul.store import catalog, ledger
from tablehaul.store.database import Database, literal, run
from tablehaul.store.ledger import loads, rejects
from tablehaul.store.recovery import target_of

_SHOWN = (
    *("id", "outcome", "mode", "source", "source_sha256", "file", "options", "records", "loaded"),
    *("rejected", "dropped", "inserted", "updated", "table_rows", "error", "flow_run_id"),
)


def recent_loads(table: str | None, limit: int) -> list[dict[str, Any]]:
    """The latest first. A table is found by name, so that failed loads into none count too."""
    query = select(loads).order_by(loads.c.id.desc()).limit(limit)
    if table:
        names = (loads.c.table_name, loads.c.schema_name + "." + loads.c.table_name)
        query = query.where(
            (names[0] == table.replace('"', "")) | (names[1] == table.replace('"', ""))
        )
    with Database().connect() as connection:
        with connection.begin():
            if not ledger.exists(connection):
                return []
        ledger.prepare(connection)
        found = []
        for entry in connection.execute(query).all():
            ended = entry.finished_at
            facts = {name: entry._mapping[name] for name in _SHOWN}
            if entry.outcome == "running" and catalog.is_idle(connection, target_of(entry)):
                facts["outcome"] = "interrupted"  # It was killed before it could say so.
            facts["table"] = catalog.display_name(connection, target_of(entry))
            facts["started_at"] = entry.started_at.astimezone().isoformat(" ", "seconds")
            facts["seconds"] = ended and round((ended - entry.started_at).total_seconds(), 1)
            found.append(facts)
        return found


def rejects_query(table: str, load_id: int | None) -> str:
    """For the loads whose rows the table holds, or for one."""
    with Database().connect() as connection:
        name, _ = catalog.find(connection, table)
        oid = run(connection, f"SELECT {literal(name)}::regclass::oid").scalar_one()
        is_ours = ledger.exists(connection)
        connection.rollback()
        if is_ours:
            ledger.prepare(connection)
        if not (is_ours and ledger.latest(connection, oid)):
            raise TablehaulError(
                f"tablehaul did not load {name}.", "`tablehaul runs` lists its loads."
            )
    chosen = rejects.c.load_id.in_([load_id] if load_id else ledger.current(oid))
    columns = [rejects.c[name] for name in ("load_id", "file", "line", "reason", "raw")]
    query = select(*columns).where(chosen).order_by(*rejects.primary_key)
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    return str(query.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
