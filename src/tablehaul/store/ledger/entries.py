"""Queries and updates of the ledger's loads."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    cast,
    column,
    func,
    select,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH, OID

from tablehaul.store.ledger.tables import (
    SCHEMA,
    Entry,
    chunks,
    files,
    last_runs,
    loads,
    rejects,
    version,
    versions,
)
from tablehaul.store.postgres.catalog import Target, describe

# A table's rejects are kept for the loads whose rows it has, and for this many before them.
_REPLACED_LOADS_KEPT = 5

_oid = cast(loads.c.relation, OID)


def exists(connection: Connection) -> bool:
    return describe(connection, Target(schema_name=SCHEMA, name=version.name)) is not None


def is_of(oid: int) -> ColumnElement[bool]:
    """Return the condition that a load was published into this relation."""
    return _oid == oid


def relation_exists() -> ColumnElement[bool]:
    """Return the condition that the table which a load was published into is still there."""
    relations = table("pg_class", column("oid"), schema="pg_catalog")
    return select(relations).where(relations.c.oid == _oid).exists()


def latest_published() -> Select[int]:
    """Return a query for the id of the latest published load under each table's name."""
    query = select(func.max(loads.c.id)).where(loads.c.outcome == "loaded")
    return query.group_by(loads.c.schema_name, loads.c.table_name).correlate(None)


def has_been_loaded() -> ColumnElement[bool]:
    """Return the condition that a load was published under the name of a row of `last_runs`."""
    same_name = [loads.c[name] == last_runs.c[name] for name in ("schema_name", "table_name")]
    return select(loads.c.id).where(*same_name, loads.c.outcome == "loaded").exists()


def follow_renames(connection: Connection, target: Target) -> None:
    """Give the loads under this name the names that their tables have now."""
    statement = text(
        f"UPDATE {SCHEMA}.loads SET schema_name = nspname, table_name = relname"
        " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE c.oid = relation AND (schema_name, table_name) = (:schema_name, :name)"
    )
    connection.execute(statement, target.model_dump())


def follow_swap(connection: Connection, old: int, new: int) -> None:
    """Give a relation's loads to the one that takes its place."""
    connection.execute(loads.update().where(_oid == old).values(relation=cast(new, OID)))


def last_chunk_transaction(connection: Connection, load_id: int) -> str | None:
    """Return the highest id of the transactions that have staged a running load's chunks."""
    query = f"SELECT xmin FROM {SCHEMA}.chunks WHERE load_id = :id ORDER BY age(xmin) LIMIT 1"
    return connection.scalar(text(query), {"id": load_id})  # type: ignore[no-any-return]


def entry(connection: Connection, load_id: int) -> Entry:
    return connection.execute(select(loads).where(loads.c.id == load_id)).one()


def latest_load(connection: Connection, oid: int) -> Entry | None:
    """Return the last load that was published into a relation, or None if there is none."""
    query = select(loads).where(_oid == oid).order_by(loads.c.id.desc())
    return connection.execute(query.limit(1)).first()


def current_load_ids(oid: int, before: int | None = None) -> Select[int]:
    """Return a query for the ids of the loads whose rows a relation holds.

    With `before`, it has those whose rows it held before that load, and all later ones.
    """
    fresh = select(func.coalesce(func.max(loads.c.id), 0)).where(_oid == oid, loads.c.is_fresh)
    fresh = fresh.where(loads.c.id < before) if before else fresh
    return select(loads.c.id).where(
        _oid == oid, loads.c.id >= fresh.correlate(None).scalar_subquery()
    )


def tables_of_batch(connection: Connection, batch: str) -> dict[int, Target]:
    """Return the tables that a run has loaded, by their OIDs and under their present names."""
    query = text(
        f"SELECT DISTINCT c.oid, nspname, relname FROM {SCHEMA}.loads"
        " JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE batch = :batch ORDER BY 2, 3"
    )
    found: Any = connection.execute(query, {"batch": batch})
    return {oid: Target(schema_name=schema, name=name) for oid, schema, name in found}


def latest_exact_load(oid: int) -> Select[int]:
    """Return a query for the id of the last load that left a relation just its source's rows."""
    is_exact = func.coalesce(loads.c.missing, 0) == func.coalesce(loads.c.removed, 0)
    query = current_load_ids(oid).where(loads.c.is_fresh | (is_exact & (loads.c.mode != "append")))
    return query.order_by(loads.c.id.desc()).limit(1)


def current_columns(connection: Connection, oid: int) -> list[dict[str, Any]]:
    """Return the parts about columns of the recorded plans whose rows a relation holds."""
    parts = [loads.c.plan[key].label(key) for key in ("columns", "picked", "extras")]
    query = select(*parts).where(loads.c.id.in_(current_load_ids(oid))).order_by(loads.c.id)
    return [row._asdict() for row in connection.execute(query)]


def has_load(connection: Connection, oid: int, fingerprint: str) -> bool:
    """Return whether one of the loads whose rows a relation holds had this fingerprint."""
    query = select(loads.c.id).where(loads.c.id.in_(current_load_ids(oid)))
    return connection.scalar(query.where(loads.c.fingerprint == fingerprint).limit(1)) is not None


def has_had_title(connection: Connection, oid: int, title: str) -> bool:
    """Return whether any load of a relation had this title above its table."""
    query = select(loads.c.id).where(_oid == oid, loads.c.plan["title"].astext == title)
    return connection.scalar(query.limit(1)) is not None


def descriptions(connection: Connection, oid: int) -> set[tuple[str, str]]:
    """Return each column's name with each description that a load of the relation gave it."""
    path = cast('$.columns[*] ? (@.description != "")', JSONPATH)
    found = select(func.jsonb_path_query(loads.c.plan, path, type_=JSONB).label("one"))
    one = found.where(_oid == oid).subquery().c.one
    query = select(one["name"].astext, one["description"].astext).distinct()
    return {(name, description) for name, description in connection.execute(query)}


def source_names(connection: Connection, oid: int) -> dict[str, str]:
    """Return each column's name in the source, if tablehaul loaded the relation."""
    if not exists(connection):
        return {}
    query = select(loads.c.plan["columns"]).where(_oid == oid)
    columns = connection.scalar(query.order_by(loads.c.id.desc()).limit(1)) or []
    return {column["name"]: column["source_name"] for column in columns}


def files_with_new_rejects(connection: Connection, load_id: int, earlier: Select[int]) -> set[str]:
    """Return a load's files that have a reject whose text none of the `earlier` loads has."""
    old = rejects.alias()
    is_old = select(old).where(old.c.load_id.in_(earlier), old.c.raw == rejects.c.raw).exists()
    query = select(rejects.c.file).where(rejects.c.load_id == load_id, ~is_old).distinct()
    return set(connection.scalars(query))


def begin(connection: Connection, target: Target, **facts: Any) -> int:
    """Record a new running load with these column values, and return its id."""
    insert = loads.insert().values(
        schema_name=target.schema_name, table_name=target.name, outcome="running", **facts
    )
    return int(connection.execute(insert.returning(loads.c.id)).scalar_one())


def update(connection: Connection, load_id: int, **facts: Any) -> None:
    connection.execute(loads.update().where(loads.c.id == load_id).values(facts))


def finish(connection: Connection, load_id: int, outcome: str, **facts: Any) -> None:
    """Record a load's outcome and its end, and forget its staging table and its chunks."""
    ended = {"outcome": outcome, "finished_at": func.clock_timestamp(), "staging": None}
    update(connection, load_id, **ended, **facts)
    connection.execute(chunks.delete().where(chunks.c.load_id == load_id))


def prune(connection: Connection, target: Target, oid: int) -> None:
    """Delete the files and rejects of a table's replaced loads, except for the latest few.

    The loads of a dropped table of the same name count as replaced, and those that a rollback
    could bring back do not.
    """
    was_dropped = ~relation_exists()
    oldest = connection.scalar(select(func.min(versions.c.load_id)).join(loads).where(is_of(oid)))
    replaced = (
        select(loads.c.id)
        .where(loads.c.schema_name == target.schema_name, loads.c.table_name == target.name)
        .where(loads.c.outcome == "loaded", is_of(oid) | was_dropped)
        .where(loads.c.id.not_in(current_load_ids(oid).correlate(None)))
        .order_by(loads.c.id.desc())
        .offset(_REPLACED_LOADS_KEPT)
    )
    needed = current_load_ids(oid, before=oldest)
    for records in (files, rejects):
        connection.execute(
            records.delete().where(
                records.c.load_id.in_(replaced), records.c.load_id.not_in(needed)
            )
        )
