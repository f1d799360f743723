"""Upsert staged rows by a key. It needs no index on the key, so it checks the key itself."""

from typing import Any, cast

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.infer.decision import Column
from tablehaul.messages import counted, listed
from tablehaul.plan.column_names import snake_case
from tablehaul.store.catalog import DATETIME_KINDS, NUMBER_KINDS, Relation, Target
from tablehaul.store.database import quoted, run

_COMPARABLE = {*NUMBER_KINDS, *DATETIME_KINDS, "bool", "jsonb"}


def key_columns(keys: list[str], columns: list[Column], source: str) -> list[str]:
    names = {spelling: c.name for c in columns for spelling in (c.source_name, snake_case(c.name))}
    names |= {column.name: column.name for column in columns}
    if missing := [key for key in keys if key not in names]:
        raise TablehaulError(
            f"{source} has no column {listed(missing)}, which --key names.",
            f"Its columns are {listed((column.name for column in columns), 30)}.",
        )
    return list(dict.fromkeys(names[key] for key in keys))


def check_keys(connection: Connection, staging: Target, keys: dict[str, str], source: str) -> None:
    """`keys` has the expression for each key's value."""
    values = ", ".join(keys.values())
    any_null = " OR ".join(f"{value} IS NULL" for value in keys.values())
    query = f"SELECT count(*), min(left(ROW(s.*)::text, 200)) FROM {staging.sql} s WHERE {any_null}"
    count, example = cast(Any, run(connection, query).one())
    if count:
        raise TablehaulError(
            f"{source} has {counted(count, 'row')} with a NULL in {listed(keys)}, such as"
            f" {listed([example])}.",
            "Choose another --key, or drop them with --dropna-columns.",
        )
    if repeated := _repeated(connection, values, f"{staging.sql} s"):
        raise TablehaulError(
            f"{source} has the same {listed(keys)} in several rows: {repeated}.",
            "Name more columns with --key, or merge one file at a time.",
        )


def _repeated(connection: Connection, values: str, rows: str) -> str:
    query = (
        f"SELECT concat_ws(', ', {values}), count(*) OVER () FROM {rows}"
        f" GROUP BY {values} HAVING count(*) > 1 ORDER BY 1 LIMIT 3"
    )
    found: Any = run(connection, query).all()
    more = f" and {found[0][1] - 3:,} more" if found and found[0][1] > 3 else ""
    return listed(key for key, _ in found) + more


def update(
    connection: Connection,
    staging: Target,
    target: Target,
    relation: Relation,
    values: dict[str, str],
    keys: list[str],
    table: str,
) -> tuple[int, int, str]:
    """Update the rows that differ. Return how many have a key that is there, how many of those
    were updated, and the condition for those that are still to be inserted."""
    same_key = " AND ".join(f"t.{quoted(key)} = {values[key]}" for key in keys)
    joined = f"{staging.sql} s JOIN {target.sql} t ON {same_key}"
    if repeated := _repeated(connection, ", ".join(f"t.{quoted(key)}" for key in keys), joined):
        raise TablehaulError(
            f"{table} has the same {listed(keys)} in several rows: {repeated}.",
            "Name more columns with --key, or remove the duplicates from the table.",
        )
    others = {name: value for name, value in values.items() if name not in keys}

    def differs(name: str) -> str:
        form = "" if relation.columns[name].kind in _COMPARABLE else '::text COLLATE "C"'
        return f"t.{quoted(name)}{form} IS DISTINCT FROM {others[name]}{form}"

    changed = " OR ".join(map(differs, others)) or "false"
    query = f"SELECT count(*), count(*) FILTER (WHERE {changed}) FROM {joined}"
    matched, due = cast(Any, run(connection, query).one())
    if due:
        assignments = ", ".join(f"{quoted(name)} = {value}" for name, value in others.items())
        statement = (
            f"UPDATE {target.sql} t SET {assignments} FROM {staging.sql} s"
            f" WHERE {same_key} AND ({changed})"
        )
        if (updated := run(connection, statement).rowcount) != due:
            raise TablehaulError(
                f"{table} took {updated:,} of {due:,} updates.",
                "Check its triggers, rules and row security policies.",
            )
    return matched, due, f"NOT EXISTS (SELECT FROM {target.sql} t WHERE {same_key})"
