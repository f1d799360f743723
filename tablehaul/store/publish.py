"""Make staged rows the table's rows, within the caller's transaction."""

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.phrases import listed
from tablehaul.read.columns import Column
from tablehaul.store.catalog import Relation, Target, count_rows, describe
from tablehaul.store.database import literal, quoted, run


def check_replaceable(name: str, relation: Relation) -> None:
    if not relation.is_plain_table:
        raise TablehaulError(
            f"{name} exists, and is not an ordinary table.", "Choose another name with --table."
        )
    if relation.referenced_by:
        raise TablehaulError(
            f"A foreign key of {listed(relation.referenced_by)} points to {name}, so replacing its"
            " rows would break or empty that table.",
            "Drop the foreign key, or choose another name with --table.",
        )


def create(connection: Connection, staging: Target, target: Target, columns: list[Column]) -> None:
    run(connection, f"ALTER TABLE {staging.sql} RENAME TO {quoted(target.name)}")
    _comment(connection, target, columns)


def replace(
    connection: Connection, staging: Target, target: Target, name: str, columns: list[Column]
) -> list[str]:
    """Swap the rows of an existing table, and return how its columns had to change.

    DELETE is slower than TRUNCATE or a rename, but only it shows every reader the old rows or the
    new, and leaves views and grants where they are.
    """
    run(connection, f"LOCK TABLE {target.sql} IN EXCLUSIVE MODE")
    relation = describe(connection, target)
    assert relation
    check_replaceable(name, relation)
    run(connection, f"DELETE FROM {target.sql}")
    changes = _follow(connection, target, relation, columns)
    names = ", ".join(quoted(column.name) for column in columns)
    inserted = run(
        connection,
        f"INSERT INTO {target.sql} ({names}) OVERRIDING SYSTEM VALUE"
        f" SELECT {names} FROM {staging.sql}",
    )
    staged, present = count_rows(connection, staging), count_rows(connection, target)
    if not staged == present == inserted.rowcount:
        raise TablehaulError(
            f"{name} would hold {present:,} rows, {inserted.rowcount:,} of them from the"
            f" {staged:,} that were read.",
            "Check its triggers, rules and row security policies.",
        )
    run(connection, f"DROP TABLE {staging.sql}")
    return changes


def _follow(
    connection: Connection, target: Target, relation: Relation, columns: list[Column]
) -> list[str]:
    """Give the emptied table the file's columns."""
    wanted = {column.name: column.type for column in columns}
    kept = [name for name in relation.columns if name in wanted]
    changes = [f"{name} was dropped" for name in relation.columns if name not in wanted]
    changes += [f"{name} was added" for name in wanted if name not in kept]
    retyped = [name for name in kept if relation.columns[name] != wanted[name]]
    changes += [f"{name} went from {relation.columns[name]} to {wanted[name]}" for name in retyped]

    # A column can be moved only by making it anew, which would lose what was built on it.
    in_order = [
        name for index, name in enumerate(kept) if kept[: index + 1] == [*wanted][: index + 1]
    ]
    if not relation.columns_in_use.intersection(kept[len(in_order) :]):
        kept = in_order
    elif changes:
        changes.append("the columns that were there keep their order")

    added = [column for column in columns if column.name not in kept]
    steps = [f"DROP COLUMN {quoted(name)}" for name in relation.columns if name not in kept]
    steps += [f"ALTER {quoted(n)} TYPE {wanted[n]} USING NULL" for n in retyped if n in kept]
    steps += [f"ADD COLUMN {quoted(column.name)} {column.type}" for column in added]
    if steps:
        run(connection, f"ALTER TABLE {target.sql} {', '.join(steps)}")
        _comment(connection, target, added)
    return changes


def _comment(connection: Connection, target: Target, columns: list[Column]) -> None:
    statements = [
        f"COMMENT ON COLUMN {target.sql}.{quoted(column.name)} IS {literal(column.source_name)}"
        for column in columns
        if column.source_name
    ]
    if statements:
        run(connection, "; ".join(statements))
