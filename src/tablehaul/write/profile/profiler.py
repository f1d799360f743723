"""The profile of a table's columns, computed in the database from one snapshot."""

from typing import Any, NamedTuple, cast

from sqlalchemy import Connection

from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import DATETIME_KINDS, NUMBER_KINDS
from tablehaul.store.postgres.database import Database, first_characters, quoted, run
from tablehaul.write.profile.histogram import number_bins, time_bins

_TOP = 10  # The number of commonest values that are listed.
_MAX_CHARS = 2_000
_AMOUNT_KINDS = {*NUMBER_KINDS, "money"}
# Other kinds are compared as text.
_ORDERED_KINDS = {*_AMOUNT_KINDS, *DATETIME_KINDS, "interval", "timetz"}
_IS_FINITE = "x::text NOT IN ('NaN', 'Infinity', '-Infinity')"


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
        columns = relation.columns.items()
        return Profile(
            name, rows, [_profile_column(connection, name, n, c.type, c.kind) for n, c in columns]
        )


def _profile_column(
    connection: Connection, table: str, name: str, type_name: str, kind: str
) -> ColumnProfile:
    """Profile one column. One scan counts each distinct value, and a second fills any histogram."""
    value = quoted(name) if kind in _ORDERED_KINDS else f'{quoted(name)}::text COLLATE "C"'
    counts = f"""
        WITH counts AS MATERIALIZED (SELECT {value} AS v, count(*) AS n FROM {table} GROUP BY 1),
        placed AS (SELECT ({_position(kind)})::text::numeric AS x, v, n FROM counts),
        finite AS (SELECT * FROM placed WHERE {_IS_FINITE})
    """
    found: Any = run(
        connection,
        f"""{counts}
        SELECT * FROM (
            SELECT coalesce(sum(n) FILTER (WHERE v IS NULL), 0), count(v),
                {_shown("min(v)")}, {_shown("max(v)")}, current_setting('TimeZone'),
                (SELECT json_agg(json_build_array({_shown("v")}, n) ORDER BY n DESC, v) FROM (
                    SELECT * FROM counts WHERE v IS NOT NULL ORDER BY n DESC, v LIMIT {_TOP}) top)
            FROM counts) facts,
            (SELECT min(x), max(x), count(*), bool_and(x = trunc(x)) FROM finite) span
        """,
    ).one()
    nulls, distinct, low, high, zone, top, first, last, finite, are_whole = found
    extent, zone = (low, high) if distinct else None, zone if kind == "timestamptz" else ""
    profile = ColumnProfile(name, type_name, int(nulls), distinct, extent, [], [], zone)
    if distinct <= _TOP or first == last:
        return profile._replace(top=[(value, count) for value, count in top or []])
    if kind in _AMOUNT_KINDS:
        bins = number_bins(first, last, finite, are_whole=are_whole)
    else:
        bins = time_bins(first, last, finite, kind)
    starts = f"'{{{','.join(map(str, bins.starts))}}}'::numeric[]"
    query = f"""{counts}
        SELECT width_bucket(x, {starts}), CASE WHEN NOT {_IS_FINITE} THEN v::text END, sum(n)
        FROM placed WHERE x IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2
    """
    rows = cast(Any, run(connection, query)).all()
    filled = {place: int(n) for place, label, n in rows if not label}
    bars = [(label, filled.get(place, 0)) for place, label in enumerate(bins.labels, 1)]
    # NaN and the infinities have bars of their own. Only -Infinity is below the first bin.
    below = [(label, int(n)) for place, label, n in rows if label and not place]
    above = [(label, int(n)) for place, label, n in rows if label and place]
    return profile._replace(histogram=below + bars + above)


def _position(kind: str) -> str:
    """Return the SQL for where the value `v` lies on an axis. A timestamptz is in local time."""
    if kind in DATETIME_KINDS:
        return f"extract(epoch FROM v{'::timestamp' if kind == 'timestamptz' else ''})"
    return "v::numeric" if kind == "money" else "v" if kind in NUMBER_KINDS else "NULL"


def _shown(value: str) -> str:
    """Return the SQL for as much of a value's text as a page may need."""
    return first_characters(f"{value}::text", _MAX_CHARS)
