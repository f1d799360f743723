"""The bookkeeping in the schema _tablehaul: loads, their chunks and their rejects."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Row,
    Table,
    Text,
    cast,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import JSONB, OID, REGCLASS

from tablehaul.errors import TablehaulError
from tablehaul.store.catalog import Target, describe, ensure_schema
from tablehaul.store.database import run

SCHEMA = "_tablehaul"
FORMAT_VERSION = 2
# What takes each format to the next.
_MIGRATIONS = {
    1: f"""
        ALTER TABLE {SCHEMA}.loads ADD selection text, ADD dropped bigint NOT NULL DEFAULT 0;
        ALTER TABLE {SCHEMA}.rejects
            DROP CONSTRAINT rejects_pkey, ADD PRIMARY KEY (load_id, file, line)
    """,
}

_metadata = MetaData(schema=SCHEMA)
version = Table(
    "version", _metadata, Column("format", Integer, primary_key=True, autoincrement=False)
)
loads = Table(
    "loads",
    _metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    Column("schema_name", Text, nullable=False),
    Column("table_name", Text, nullable=False),
    # A regclass is dumped by name, so it still means the table after a restore.
    Column("relation", REGCLASS),
    Column("outcome", Text, nullable=False),
    Column("mode", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("source_identity", Text, nullable=False),
    Column("source_sha256", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("plan", JSONB),
    Column("warnings", JSONB),
    Column("records", BigInteger),
    Column("loaded", BigInteger),
    Column("rejected", BigInteger),
    Column("skipped_lines", BigInteger),
    Column("error", Text),
    Column("flow_run_id", Text),
    Column("started_at", DateTime(timezone=True), nullable=False, server_default=func.now()),
    Column("finished_at", DateTime(timezone=True)),
    Column("selection", Text),
    Column("dropped", BigInteger, nullable=False, server_default="0"),
    Index("loads_by_table", "schema_name", "table_name", "id"),
)
chunks = Table(
    "chunks",
    _metadata,
    Column("load_id", ForeignKey(loads.c.id), primary_key=True),
    Column("start_byte", BigInteger, primary_key=True),
    Column("end_byte", BigInteger, nullable=False),
    Column("records", BigInteger, nullable=False),
)
rejects = Table(
    "rejects",
    _metadata,
    Column("load_id", ForeignKey(loads.c.id), primary_key=True),
    Column("file", Text, primary_key=True),
    Column("line", BigInteger, primary_key=True),
    Column("raw", Text, nullable=False),
    Column("reason", Text, nullable=False),
)


def prepare(connection: Connection) -> None:
    """Create or migrate the ledger, and refuse one that a later release wrote."""
    with connection.begin():
        ensure_schema(connection, SCHEMA)
        if not describe(connection, Target(schema_name=SCHEMA, name=version.name)):
            _metadata.create_all(connection, checkfirst=False)
            connection.execute(version.insert().values(format=FORMAT_VERSION))
        found = connection.execute(select(version.c.format)).scalar_one()
        while found in _MIGRATIONS:
            run(connection, _MIGRATIONS[found])
            found += 1
            connection.execute(version.update().values(format=found))
    if found != FORMAT_VERSION:
        raise TablehaulError(
            f"The ledger in {SCHEMA} has format {found}; this tablehaul knows {FORMAT_VERSION}.",
            "Upgrade tablehaul.",
        )


def _of(target: Target) -> Any:
    return (loads.c.schema_name == target.schema_name) & (loads.c.table_name == target.name)


def latest(connection: Connection, target: Target) -> Row[*tuple[Any, ...]] | None:
    """The last load that was published under this name."""
    query = select(loads, cast(loads.c.relation, OID).label("oid"))
    query = query.where(_of(target), loads.c.outcome == "loaded").order_by(loads.c.id.desc())
    return connection.execute(query.limit(1)).first()


def source_names(connection: Connection, oid: int) -> dict[str, str]:
    """What its source called each column, if the relation was loaded by tablehaul."""
    if not describe(connection, Target(schema_name=SCHEMA, name=loads.name)):
        return {}
    query = select(loads.c.plan["columns"]).where(cast(loads.c.relation, OID) == oid)
    columns = connection.scalar(query.order_by(loads.c.id.desc()).limit(1)) or []
    return {column["name"]: column["source_name"] for column in columns}


def unfinished(connection: Connection, target: Target) -> list[int]:
    query = select(loads.c.id).where(_of(target), loads.c.outcome == "running")
    return list(connection.scalars(query))


def begin(connection: Connection, target: Target, **facts: Any) -> int:
    entry = loads.insert().values(
        schema_name=target.schema_name, table_name=target.name, outcome="running", **facts
    )
    return int(connection.execute(entry.returning(loads.c.id)).scalar_one())


def finish(connection: Connection, load_id: int, outcome: str, **facts: Any) -> None:
    facts = {"outcome": outcome, "finished_at": func.clock_timestamp(), **facts}
    connection.execute(loads.update().where(loads.c.id == load_id).values(facts))
    connection.execute(chunks.delete().where(chunks.c.load_id == load_id))
