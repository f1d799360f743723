"""The primary and foreign keys that tablehaul adds unasked: a source's own, and those of --unnest.

Their comments tell them from the user's. A source's key gives way to rows that break it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.messages import MessageLike, joined
from tablehaul.plan.table_plan import Plan
from tablehaul.store.modes import indexes
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import literal, quoted, run, translate_errors
from tablehaul.store.postgres.foreign_keys import SOURCE_KEY, lock_all
from tablehaul.store.postgres.replication import give_identity, replication_of
from tablehaul.store.postgres.savepoints import savepoint

# Both comments are stored state: a key with any other counts as the user's.
_LINK_KEY = "tablehaul: links nested lists to their records"
_COLUMNS = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY AS u(number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
_KEYS = text(
    f"""
    SELECT conname, obj_description(k.oid, 'pg_constraint'), contype = 'p',
        n.nspname, c.relname, {_COLUMNS.format("conkey", "conrelid")},
        pn.nspname, p.relname, {_COLUMNS.format("confkey", "confrelid")}
    FROM pg_constraint k
    JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_class p ON p.oid = confrelid LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE contype IN ('p', 'u', 'f') AND to_regclass(:name) IN (conrelid, confrelid)
    ORDER BY conname
    """
)


@dataclass(frozen=True)
class TableKey:
    """A foreign key if it has a parent, and otherwise a primary key or a unique constraint."""

    table: Target
    columns: tuple[str, ...]
    parent: Target | None = None
    parent_columns: tuple[str, ...] = ()
    is_primary: bool = field(default=False, compare=False)
    is_required: bool = field(default=False, compare=False)
    """Whether the load fails without it."""

    @property
    def tables(self) -> set[Target]:
        return {self.table, self.parent or self.table}

    def __str__(self) -> str:
        kind = "foreign" if self.parent else "primary" if self.is_primary else "unique"
        ending = f" to {self.parent.name}" if self.parent else ""
        return f"{kind} key ({', '.join(self.columns)}){ending}"


def source_keys(plans: Mapping[Target, Plan]) -> Iterator[TableKey]:
    """Yield the keys that the tables' files declare, as far as their columns are loaded."""
    alone = {t: plan.source_tables[0] for t, plan in plans.items() if len(plan.source_tables) == 1}
    targets = {table.name: target for target, table in alone.items()}

    def names(target: Target, wanted: list[str]) -> tuple[str, ...]:
        own = {column.source_name: column.name for column in plans[target].loaded_columns}
        return tuple(map(own.__getitem__, wanted)) if own.keys() >= {*wanted} else ()

    for target, table in alone.items():
        for key in table.declared_keys:
            columns, parent = names(target, key.columns), targets.get(key.parent)
            if columns and not key.parent:
                yield TableKey(target, columns, is_primary=key.is_primary)
            elif columns and parent and (theirs := names(parent, key.parent_columns)):
                yield TableKey(target, columns, parent, theirs)


def added_keys(connection: Connection, tables: Collection[Target]) -> dict[TableKey, str]:
    """Return the name of each key that tablehaul has added to these tables, or that points to one.

    Foreign keys come first, as they must be dropped.
    """
    found = {k: name for t in tables for k, name, is_ours in _keys_of(connection, t) if is_ours}
    return dict(sorted(found.items(), key=lambda pair: not pair[0].parent))


@contextmanager
def keys_renewed(
    connection: Connection,
    changed: Collection[Target],
    wanted: list[TableKey],
    holds: Callable[[TableKey], bool],
) -> Iterator[dict[Target, list[MessageLike]]]:
    """Let the block change the tables, and then give them the `wanted` keys that their rows meet.

    A source's primary key stays in place if it `holds` for the new rows. What is yielded gets the
    warnings for each table.
    """
    outdated = {
        key: name
        for key, name in added_keys(connection, changed).items()
        if key not in wanted or not (key.is_required or (not key.parent and holds(key)))
    }
    lock_all(connection, {table for key in outdated for table in key.tables})
    for key, name in outdated.items():
        drop_key(connection, key, name)
    existed = {table for table in changed if catalog.exists(connection, table)}
    warnings: dict[Target, list[MessageLike]] = defaultdict(list)
    yield warnings
    for key in sorted(dict.fromkeys(wanted), key=lambda key: bool(key.parent)):
        if key.tables.isdisjoint(changed) or not (error := _add(connection, key, existed)):
            continue
        name = catalog.display_name(connection, key.table)
        if key.is_required:
            error.what = joined(f"{name} cannot get the {key}.\n", error.what)
            raise error
        warning = joined(f"{name} is left without its source's {key}. ", error.what)
        warnings[key.table if key.table in changed else key.parent or key.table].append(warning)


def drop_key(connection: Connection, key: TableKey, name: str) -> None:
    """Drop a key, unless something of the user's depends on it."""
    steps = [f"DROP CONSTRAINT {quoted(name)}"]
    steps += [f"ALTER {quoted(column)} DROP NOT NULL" for column in key.columns if key.is_primary]
    _attempt(connection, "; ".join(f"ALTER TABLE {key.table.sql} {step}" for step in steps))


def _add(connection: Connection, key: TableKey, existed: set[Target]) -> TablehaulError | None:
    """Add a key unless the table has it, and return the error if that fails."""
    table, columns = key.table, ", ".join(map(quoted, key.columns))
    before = {own: name for own, name, _ in _keys_of(connection, table)}
    if key in before or (not key.parent and indexes.has_key(connection, table, [*key.columns])):
        return None
    if key.parent:
        theirs = ", ".join(map(quoted, key.parent_columns))
        definition = f"FOREIGN KEY ({columns}) REFERENCES {key.parent.sql} ({theirs})"
    elif key.is_primary and not indexes.primary_key(connection, table.sql):
        definition = f"PRIMARY KEY ({columns})"
        if (
            table in existed
        ):  # The key must not become the replica identity, as subscribers lack it.
            give_identity(connection, replication_of(connection, table).without_identity)
    else:
        definition = f"UNIQUE ({columns})"
    if error := _attempt(connection, f"ALTER TABLE {table.sql} ADD {definition}"):
        return error
    name = next(name for own, name, _ in _keys_of(connection, table) if own == key)
    comment = literal(_LINK_KEY if key.is_required else SOURCE_KEY)
    run(connection, f"COMMENT ON CONSTRAINT {quoted(name)} ON {table.sql} IS {comment}")
    return None


def _attempt(connection: Connection, statement: str) -> TablehaulError | None:
    run(connection, "SET CONSTRAINTS ALL IMMEDIATE")
    try:
        with translate_errors(), savepoint(connection):
            run(connection, statement)
    except TransientError:
        raise
    except TablehaulError as error:
        return error
    return None


def _keys_of(connection: Connection, table: Target) -> Iterator[tuple[TableKey, str, bool]]:
    """Yield each key of or to a table, with its name, and whether tablehaul has added it."""
    found: Any = connection.execute(_KEYS, {"name": table.sql}).all()
    for name, comment, is_primary, schema, own, columns, parent_schema, parent, theirs in found:
        key = TableKey(
            Target(schema_name=schema, name=own),
            tuple(columns),
            parent and Target(schema_name=parent_schema, name=parent),
            tuple(theirs),
            is_primary=is_primary,
            is_required=comment == _LINK_KEY,
        )
        yield key, name, comment in (_LINK_KEY, SOURCE_KEY)
