"""The axis of a column of amounts or times, and the histogram on it.

The axes' ends are found first, for many columns in one scan. The scan that counts a column's values
can then fill its histogram too.
"""

from bisect import bisect
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tablehaul.store.postgres.catalog import DATETIME_KINDS, NUMBER_KINDS
from tablehaul.store.postgres.database import quoted, run
from tablehaul.write.profile.histogram import FEW_VALUES, Bins, number_bins, time_bins

AMOUNT_KINDS = {*NUMBER_KINDS, "money"}
_COLUMNS_A_SCAN = 500  # A select list has at most 1,664 entries.
_NOT_FINITE = ("-Infinity", "Infinity", "NaN")


class Axis(NamedTuple):
    """The positions of a column's least and greatest finite value, which differ."""

    kind: str
    first: Decimal
    last: Decimal
    is_all_finite: bool

    def clusters_query(self) -> str:
        """Return a query that gathers the values `v` of `counts`, each `n` times, for `histogram`.

        A cluster is all of one bin. The bins of a few values are not known until they are counted,
        so each of those is a cluster of its own, as NaN and the infinities are.
        """
        bins = self._bins(FEW_VALUES + 1, are_whole=self.kind.startswith("int"))
        edges = ",".join(f"{start:f}" for start in bins.starts[1:])
        are_few = f"""NOT EXISTS (
            SELECT FROM counts WHERE v IS NOT NULL OFFSET {FEW_VALUES + len(_NOT_FINITE)})"""
        stands_alone = are_few if self.is_all_finite else f"{are_few} OR x::text IN {_NOT_FINITE}"
        # OFFSET 0 has each position computed only once.
        return f"""
            SELECT json_agg(json_build_array(x::text, label, distinct_values, n, are_whole)
                ORDER BY x)
            FROM (
                SELECT width_bucket(x, '{{{edges}}}'),
                    CASE WHEN {stands_alone} THEN v::text END AS label, min(x) AS x,
                    count(*) AS distinct_values, sum(n) AS n, bool_and(x = trunc(x)) AS are_whole
                FROM (
                    SELECT {_position(_local("v", self.kind), self.kind)} AS x, v, n
                    FROM counts WHERE v IS NOT NULL OFFSET 0) placed
                GROUP BY 1, 2) clusters
        """

    def histogram(self, clusters: list[Any]) -> list[tuple[str, int]]:
        """Return the bars' labels and counts. NaN and the infinities have bars of their own."""
        finite = [cluster for cluster in clusters if cluster[0] not in _NOT_FINITE]
        positions, _, distinct, rows, are_whole = zip(*finite, strict=True)
        bins = self._bins(sum(distinct), are_whole=all(are_whole))
        filled = [0] * len(bins.starts)
        for position, count in zip(positions, rows, strict=True):
            filled[bisect(bins.starts, Decimal(position), lo=1) - 1] += count
        below = [(label, n) for x, label, _, n, _ in clusters if x == _NOT_FINITE[0]]
        above = [(label, n) for x, label, _, n, _ in clusters if x in _NOT_FINITE[1:]]
        return [*below, *zip(bins.labels, filled, strict=True), *above]

    def _bins(self, distinct: int, *, are_whole: bool) -> Bins:
        if self.kind in AMOUNT_KINDS:
            return number_bins(self.first, self.last, distinct, are_whole=are_whole)
        return time_bins(self.first, self.last, distinct, self.kind)


def find_axes(connection: Connection, table: str, kinds: dict[str, str]) -> dict[str, Axis]:
    """Return an axis for each column of amounts or times that has several finite values."""

    def ends(names: list[str], where: str = "true") -> list[tuple[str, Any, Any]]:
        positions = ", ".join(
            f"({_position(f'{end}({_local(quoted(name), kinds[name])})', kinds[name])})::text"
            for name in names
            for end in ("min", "max")
        )
        found = run(connection, f"SELECT {positions} FROM {table} WHERE {where}").one()
        return list(zip(names, found[::2], found[1::2], strict=True))

    axes = {}
    names = [name for name, kind in kinds.items() if kind in AMOUNT_KINDS | DATETIME_KINDS]
    for start in range(0, len(names), _COLUMNS_A_SCAN):
        for name, first, last in ends(names[start : start + _COLUMNS_A_SCAN]):
            is_all_finite = first not in _NOT_FINITE and last not in _NOT_FINITE
            if not is_all_finite:
                position = _position(quoted(name), kinds[name])
                ((_, first, last),) = ends([name], f"({position})::text NOT IN {_NOT_FINITE}")
            if first is not None and Decimal(first) != Decimal(last):
                axes[name] = Axis(kinds[name], Decimal(first), Decimal(last), is_all_finite)
    return axes


def _local(value: str, kind: str) -> str:
    """Return the SQL for a value, which for a timestamptz is its local time."""
    return f"{value}::timestamp" if kind == "timestamptz" else value


def _position(value: str, kind: str) -> str:
    """Return the SQL for where a value lies on its axis. A float lies where its digits say."""
    if kind in DATETIME_KINDS:
        return f"extract(epoch FROM {value})"
    if kind.startswith("float"):
        return f"{value}::text::numeric"
    return f"{value}::numeric" if kind == "money" else value
