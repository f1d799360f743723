"""The profile of a table's columns, computed in the database from one snapshot."""

from typing import Any, NamedTuple

from sqlalchemy import Connection

from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import DATETIME_KINDS, TableColumn
from tablehaul.store.postgres.database import Database, first_characters, quoted, run
from tablehaul.write.profile.axis import AMOUNT_KINDS, Axis, find_axes
from tablehaul.write.profile.sessions import map_in_two_sessions

_TOP = 10  # The number of commonest values that are listed.
_MAX_CHARS = 2_000
# Other kinds are compared as text.
_ORDERED_KINDS = {*AMOUNT_KINDS, *DATETIME_KINDS, "interval", "timetz"}


class ColumnProfile(NamedTuple):
    """A column's statistics, with its commonest values or a histogram."""

    name: str
    type: str
    nulls: int
    distinct: int
    range: tuple[str, str] | None
    top: list[tuple[str, int]]
    """The commonest values with their counts, unless there is a histogram."""
    histogram: list[tuple[str, int]]
    """The bins' labels with their counts."""
    zone: str = ""
    """The time zone of a timestamptz's range and bins."""


class Profile(NamedTuple):
    table: str
    rows: int
    columns: list[ColumnProfile]


def profile_of(table: str) -> Profile:
    """Compute the profile of a table or a view."""
    with Database().snapshot() as connection:
        name, _ = catalog.find_relation(connection, table)
        rows = run(connection, f"SELECT count(*) FROM {name}").scalar_one()
        relation = catalog.describe_named(connection, name)
        assert relation
        # Compiling costs more than it saves here, as do workers that pass on many distinct values.
        run(connection, "SET LOCAL jit = off; SET LOCAL parallel_tuple_cost = 1")
        axes = find_axes(connection, name, {n: c.kind for n, c in relation.columns.items()})

        def profile(session: Connection, column: str) -> ColumnProfile:
            return _profile_column(
                session, name, column, relation.columns[column], axes.get(column)
            )

        names = list(relation.columns)
        if relation.is_plain_table and not relation.hides_rows:
            return Profile(name, rows, map_in_two_sessions(profile, names, connection, name))
        # The rows of a view or under a policy may depend on the session, as by now().
        return Profile(name, rows, [profile(connection, column) for column in names])


def _profile_column(
    connection: Connection, table: str, name: str, column: TableColumn, axis: Axis | None
) -> ColumnProfile:
    """Profile one column from one scan, which counts each distinct value."""
    kind = column.kind
    value = quoted(name) if kind in _ORDERED_KINDS else f'{quoted(name)}::text COLLATE "C"'
    # Most columns with an axis get a histogram, and no list of their commonest values.
    needs_top = f"count(v) <= {_TOP}" if axis else "true"
    # This makes the planner sort values that are mostly distinct, which is quicker than to hash.
    order = "ORDER BY 1" if axis else ""
    found: Any = run(
        connection,
        f"""
        WITH counts AS MATERIALIZED (
            SELECT {value} AS v, count(*) AS n FROM {table} GROUP BY 1 {order})
        SELECT coalesce(sum(n) FILTER (WHERE v IS NULL), 0), count(v),
            {_shown("min(v)")}, {_shown("max(v)")}, current_setting('TimeZone'),
            CASE WHEN {needs_top} THEN (
                SELECT json_agg(json_build_array({_shown("v")}, n) ORDER BY n DESC, v) FROM (
                    SELECT * FROM counts WHERE v IS NOT NULL ORDER BY n DESC, v LIMIT {_TOP}) top)
            END,
            CASE WHEN NOT {needs_top} THEN ({axis.clusters_query() if axis else "NULL"}) END
        FROM counts
        """,
    ).one()
    nulls, distinct, low, high, zone, top, clusters = found
    return ColumnProfile(
        name,
        column.type,
        int(nulls),
        distinct,
        range=(low, high) if distinct else None,
        top=[(value, count) for value, count in top or []],
        histogram=axis.histogram(clusters) if axis and clusters else [],
        zone=zone if kind == "timestamptz" else "",
    )


def _shown(value: str) -> str:
    """Return the SQL for as much of a value's text as a page may need."""
    return first_characters(f"{value}::text", _MAX_CHARS)
