"""The columns that a table has after a replace."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.infer.column import Column
from tablehaul.messages import MessageLike
from tablehaul.store.modes.publisher import Publisher
from tablehaul.store.modes.schema_evolution import Change, Evolution, Misfit, Widener, cast_to
from tablehaul.store.postgres.catalog import NUMBER_KINDS, Relation, TableColumn, Target
from tablehaul.store.postgres.database import quoted, run, translate_errors
from tablehaul.store.postgres.savepoints import savepoint

# A column of the second type stays for values of the first, if something rests on it.
_WIDER = {("bigint", "numeric"), ("date", "timestamp")}


class NewType(NamedTuple):
    """A column's type after a replace."""

    name: str
    value: str
    """The expression that fills it, over the staging table `s`."""
    misfit: MessageLike | None = None
    """Set if the table's type should have stayed, but does not hold the values."""


def new_types(publisher: Publisher, relation: Relation) -> dict[str, NewType]:
    """Return each staged column's type: the table's if the values fit it, or else a wider one."""
    connection, staging = publisher.connection, publisher.staging
    widener = Widener(connection, staging, publisher.table_name, keeps_rows=False)

    def new_type(column: Column) -> NewType:
        old, misfit = relation.columns.get(column.name), None
        if old and column.hints.expected and column.statistics.has_values:
            try:
                name = widener.type_for(column, old, [])
                if name == old.type:
                    misfit = _cast_error(connection, staging, column, old)
                if misfit is None:
                    return NewType(name, cast_to(column, name, old))
            except Misfit as error:
                misfit = error.why
        name = _own_type(column, old, relation.hides_rows)
        value = f"s.{quoted(column.name)}" if column.statistics.has_values else "NULL"
        return NewType(name, f"CAST({value} AS {name})", misfit)

    return {column.name: new_type(column) for column in publisher.plan.table_columns}


def follow_source(
    columns: list[Column],
    new: Mapping[str, NewType],
    old: dict[str, TableColumn],
    *,
    may_move: bool,
    hides_rows: bool,
) -> Evolution:
    """Return the changes that give the emptied table the `new` columns in place of the `old`."""
    types = {name: own.name for name, own in new.items()}
    evolution = Evolution({name: own.value for name, own in new.items()}, types)
    kept = [name for name in old if name in types]
    retyped = [name for name in kept if old[name].type != types[name]]
    evolution.changes = [
        *(Change.dropped(name) for name in old if name not in types),
        *(Change.added(name) for name in types if name not in old),
        *(Change.retyped(name, old[name].type, types[name]) for name in retyped),
    ]

    # A column can be moved only by making it anew, which would lose what was built on it.
    in_order = [name for at, name in enumerate(kept) if kept[: at + 1] == [*types][: at + 1]]
    is_in_use = hides_rows or any(old[name].is_in_use for name in kept[len(in_order) :])
    if may_move and not is_in_use:
        kept = in_order
    elif evolution.changes and kept != in_order:
        remark = "the columns that were there keep their order"
        evolution.changes.append(Change(remark, remark))

    evolution.added = [column for column in columns if column.name not in kept]
    evolution.steps = [
        *(f"DROP COLUMN {quoted(name)}" for name in old if name not in kept),
        *(f"ALTER {quoted(n)} TYPE {types[n]} USING NULL" for n in retyped if n in kept),
        *(f"ADD COLUMN {quoted(column.name)} {types[column.name]}" for column in evolution.added),
    ]
    evolution.rewrites = len(evolution.steps) > len(evolution.added)
    return evolution


def _cast_error(
    connection: Connection, staging: Target, column: Column, old: TableColumn
) -> MessageLike | None:
    """Return why PostgreSQL refuses a value as a type such as an enum, if it does."""
    is_checked = old.kind in (*NUMBER_KINDS, "text", "timestamp") and not old.is_domain
    if is_checked or column.type.name == old.type:
        return None
    try:
        with translate_errors(), savepoint(connection):
            run(connection, f"SELECT count({cast_to(column, old.type, old)}) FROM {staging.sql} s")
    except TransientError:
        raise
    except TablehaulError as error:
        return error.what
    return None


def _own_type(column: Column, old: TableColumn | None, hides_rows: bool) -> str:
    """Return the source's type for a column, unless it says nothing or the old one must stay."""
    if not old:
        return column.type.name
    has_type = column.statistics.has_values or column.hints.wanted or column.hints.declared
    is_needed = (old.is_in_use or hides_rows) and (column.type.name, old.type) in _WIDER
    return column.type.name if has_type and not is_needed else old.type
