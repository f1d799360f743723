"""Fit staged columns into an existing table's: cast them, widen it, or refuse.

PostgreSQL's own casts round numbers and cut text without a word, so each is first checked.
"""

import re
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.infer.decision import Column
from tablehaul.messages import listed
from tablehaul.store.catalog import DATETIME_KINDS, NUMBER_KINDS, Relation, TableColumn, Target
from tablehaul.store.database import quoted, run

_INTEGER_BITS = {"int2": 15, "int4": 31, "int8": 63}
_CUTTING_KINDS = {"varchar", "bpchar", "name", "char", "bit", "varbit"}
_FAMILIES = {
    **dict.fromkeys(NUMBER_KINDS, ("smallint", "integer", "bigint", "numeric", "double precision")),
    "date": ("date", "timestamp"),
    "timestamp": ("date", "timestamp"),
    "timestamptz": ("date", "timestamp", "timestamptz"),
    "time": ("time",),
}


@dataclass
class Fit:
    values: dict[str, str] = field(default_factory=dict)
    """For each of the table's columns that is filled, the expression over the staging table s."""
    steps: list[str] = field(default_factory=list)
    """Those of an ALTER TABLE."""
    changes: list[str] = field(default_factory=list)
    added: list[Column] = field(default_factory=list)
    rewrites: bool = False
    notes: list[str] = field(default_factory=list)


class Fitter:
    def __init__(self, connection: Connection, staging: Target, table: str) -> None:
        self._connection = connection
        self._staging = staging
        self._table = table

    def fit(self, columns: list[Column], relation: Relation, untyped: tuple[str, ...]) -> Fit:
        fit = Fit()
        for column in columns:
            name, existing = quoted(column.name), relation.columns.get(column.name)
            if not existing:
                fit.steps.append(f"ADD COLUMN {name} {column.type}")
                fit.changes.append(f"{column.name} was added as {column.type}")
                fit.added.append(column)
                kind = column.type
            elif column.name in untyped and column.has_values:
                kind = column.type
            else:
                kind = self._type_for(column, existing, fit.notes)
            if existing and kind != existing.type:
                using = " USING NULL" * (column.name in untyped)
                fit.steps.append(f"ALTER {name} TYPE {kind}{using}")
                fit.changes.append(f"{column.name} went from {existing.type} to {kind}")
                fit.rewrites = True
            is_direct = kind == column.type or (
                existing
                and column.type in _FAMILIES.get(existing.kind, ())
                and column.type != "double precision"
            )
            value = f"s.{name}" if is_direct else f"CAST(s.{name} AS text)"
            fit.values[column.name] = f"CAST({value} AS {kind})"
        if unfilled := [
            n for n, c in relation.columns.items() if n not in fit.values and not c.has_default
        ]:
            fit.notes.append(f"the source has no {listed(unfilled)}, so new rows have NULL there")
        return fit

    def _type_for(self, column: Column, existing: TableColumn, notes: list[str]) -> str:
        """The column's own type if every value survives it, or else a wider one."""
        value, kind = quoted(column.name), existing.kind
        if existing.is_generated:
            raise self._misfit(column, existing, "it is generated", "Leave it out with --columns.")
        if column.type == existing.type or not column.has_values:
            return existing.type
        if kind in _FAMILIES and column.type not in _FAMILIES[kind]:
            reason = column.problem or f"the source has {column.type}"
            raise self._misfit(
                column, existing, reason, "Correct the source, or change the column's type."
            )
        if kind == "timestamptz" and column.type != "timestamptz":
            zone = run(self._connection, "SHOW TimeZone").scalar_one()
            notes.append(f"{column.name} has no zone in the source, and was taken to be in {zone}")
        wider = ["bigint", "numeric"] if kind in _INTEGER_BITS else ["timestamp"] * (kind == "date")
        if (lost := self._lost(value, column.type, existing.kind, existing.base_type)) is None:
            return existing.type
        for candidate in [] if existing.is_domain else wider:
            if candidate != "bigint" or self._lost(value, column.type, "int8", candidate) is None:
                return candidate
        reason = f"it would round or cut {listed([lost])}"
        raise self._misfit(column, existing, reason, "Correct the source, or widen the column.")

    def _lost(self, value: str, source: str, kind: str, type_name: str) -> str | None:
        """A value that the type would not hold as it is."""
        number = f"{value}::text::numeric" if source == "double precision" else f"{value}::numeric"
        if bits := _INTEGER_BITS.get(kind):
            holds = f"{number} = trunc({number})"
            holds += f" AND {number} BETWEEN {-(1 << bits)} AND {(1 << bits) - 1}"
        elif digits := re.fullmatch(r"numeric\((\d+),(-?\d+)\)", type_name):
            precision, scale = map(int, digits.groups())
            holds = f"round({number}, {scale}) = {number} AND abs({number}) < 1e{precision - scale}"
        elif kind in ("float4", "float8"):
            # Whoever chose doubles accepts the nearest one for a fraction, but not for an integer.
            holds = f"{value}::{kind}::text::numeric = {number}"
            holds += f" OR {number} <> trunc({number})" * (kind == "float8")
        elif kind in DATETIME_KINDS:
            holds = f"CAST({value} AS {type_name}) = {value}"
        elif kind in _CUTTING_KINDS:
            whole = f"rtrim({value}::text)" if kind == "bpchar" else f"{value}::text"
            holds = f"CAST({value}::text AS {type_name})::text = {whole}"
        else:
            return None
        query = f"SELECT {value}::text FROM {self._staging.sql} WHERE NOT ({holds}) LIMIT 1"
        lost: str | None = run(self._connection, query).scalar()
        return lost

    def _misfit(self, column: Column, existing: TableColumn, why: str, fix: str) -> TablehaulError:
        return TablehaulError(f"{self._table}.{column.name} is {existing.type}, and {why}.", fix)
