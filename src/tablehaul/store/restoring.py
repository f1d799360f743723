"""Giving one table the columns and the rows of a kept version, within the caller's transaction.

Rows that are as they were are left alone where that can be told: by a key, or by their age. In the
SQL, `s` is a kept row and `t` is one of the table's.
"""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection

from tablehaul.columnar.column_types import column_type_for
from tablehaul.errors import TablehaulError
from tablehaul.infer.column import Column
from tablehaul.infer.typed_values import in_own_type
from tablehaul.messages import counted
from tablehaul.runtime.progress import track
from tablehaul.store.checks.keys import is_key
from tablehaul.store.copying import copy_rows
from tablehaul.store.ledger.edits import is_written_since
from tablehaul.store.ledger.kept import KeptColumn, Version
from tablehaul.store.modes import indexes
from tablehaul.store.modes.keyed import differs
from tablehaul.store.modes.replaced_columns import NewType, follow_source
from tablehaul.store.postgres import additions, catalog
from tablehaul.store.postgres.catalog import Relation, Target
from tablehaul.store.postgres.database import literal, quoted, run
from tablehaul.store.postgres.freeze import can_freeze, freeze
from tablehaul.store.postgres.replication import give_identity, replication_of

_BATCH_VALUES = 1_000_000


class Restoration:
    """Call `plan` and `run` once the table is locked. `stage` may do the slow part before."""

    def __init__(
        self, connection: Connection, target: Target, name: str, version: Version, path: Path
    ) -> None:
        self._connection, self._target, self._name = connection, target, name
        self._version = version
        self._staging = target.replace(name=f"_tablehaul_staging_{path.stem}")
        self._path, self._is_staged = path, False

    def stage(self) -> None:
        """Copy the version's rows into a table, unless that is done. `run` drops it again."""
        if self._is_staged:
            return
        self._is_staged = True
        with pq.ParquetFile(self._path) as file, track(f"Reading the kept {self._name}", None):
            schema = file.schema_arrow
            columns = (f"{quoted(field.name)} {column_type_for(field.type)}" for field in schema)
            self._run(f"CREATE UNLOGGED TABLE {self._staging.sql} ({', '.join(columns)})")
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(max(1, _BATCH_VALUES // len(schema)), [group]):
                    rows = pa.record_batch(list(map(in_own_type, batch.columns)), schema.names)
                    copy_rows(self._connection, self._staging, rows)

    def plan(self, loaded_columns: dict[str, str]) -> None:
        """Work out the changes to the columns. One that came after the last load's stays."""
        self._before = self._describe()
        kept = self._version.columns
        new = {column.name: NewType(column.type, _value(column)) for column in kept}
        old = {n: c for n, c in self._before.columns.items() if n in loaded_columns or n in new}
        columns = [Column(name=c.name, source_name=c.comment, position=0) for c in kept]
        self._evolution = follow_source(columns, new, old, may_move=True, hides_rows=False)
        is_retyped = any(c.name in old and old[c.name].type != c.type for c in kept)
        self.empties_table = is_retyped or bool(self._evolution.added)

    def run(self) -> list[str]:
        """Restore the table, and return any warnings."""
        connection, target, evolution = self._connection, self._target, self._evolution
        replication = replication_of(connection, target)
        give_identity(connection, replication.without_identity)
        if self.empties_table:
            self._run(f"DELETE FROM {target.sql}")
        if evolution.steps:
            steps = ", ".join(evolution.steps)
            self._run(f"SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE {target.sql} {steps}")
        for column in (column for column in evolution.added if column.comment):
            name = f"{target.sql}.{quoted(column.name)}"
            self._run(f"COMMENT ON COLUMN {name} IS {literal(column.comment)}")
        relation = self._describe()
        values = {n: v for n, v in evolution.values.items() if not relation.columns[n].is_generated}
        if self.empties_table or not self._delete_additions(relation):
            self.stage()
            if not self.empties_table and (key := self._key(values)):
                self._restore_by_key(relation, values, key)
            else:
                self._run(f"DELETE FROM {target.sql}")
                self._insert(values, "true")
        if (rows := catalog.count_rows(connection, target)) != self._version.rows:
            raise TablehaulError(
                f"{self._name} would get {rows:,} rows, not the {self._version.rows:,} it had.",
                "Check its triggers and rules.",
            )
        warnings = self._trigger_warnings(relation, values)
        self._run(f"DROP TABLE IF EXISTS {self._staging.sql}")
        if evolution.rewrites and can_freeze(relation) and replication.sends_truncate:
            freeze(connection, target, relation)
        catalog.analyze(connection, target, len(values))
        if evolution.steps:
            what = f"{self._name} has changed its columns"
            warnings += replication.warning(what, "Change them on each subscriber too.")
        return warnings

    def has_key(self, columns: tuple[str, ...]) -> bool:
        """Return whether these columns tell the kept rows apart."""
        self.stage()
        values = [_value(column) for column in self._version.columns if column.name in columns]
        rows = f"{self._staging.sql} s"
        return len(values) == len(columns) and is_key(self._connection, values, rows)

    def _key(self, values: dict[str, str]) -> list[str]:
        """Return the columns that tell apart both the table's rows and the kept, if there are."""
        for key in indexes.unique_keys(self._connection, self._target):
            if {*key} <= values.keys() and all(
                is_key(self._connection, columns, rows)
                for columns, rows in (
                    ([*map(quoted, key)], self._target.sql),
                    ([values[name] for name in key], f"{self._staging.sql} s"),
                )
            ):
                return key
        return []

    def _restore_by_key(self, relation: Relation, values: dict[str, str], key: list[str]) -> None:
        table, staged = f"{self._target.sql} t", f"{self._staging.sql} s"
        same = " AND ".join(f"t.{quoted(name)} = {values[name]}" for name in key)
        self._run(f"ANALYZE {self._staging.sql}; SET LOCAL jit = off")
        self._run(f"DELETE FROM {table} WHERE NOT EXISTS (SELECT FROM {staged} WHERE {same})")
        tests = {n: differs(n, relation.columns[n], value) for n, value in values.items()}
        found = ", ".join(f"bool_or({test})" for test in tests.values())
        flags: Any = run(self._connection, f"SELECT {found} FROM {staged} JOIN {table} ON {same}")
        if names := [name for name, flag in zip(tests, flags.one(), strict=True) if flag]:
            self._run(
                f"UPDATE {table} SET {', '.join(f'{quoted(n)} = {values[n]}' for n in names)}"
                f" FROM {staged} WHERE {same} AND ({' OR '.join(tests[n] for n in names)})"
            )
        self._insert(values, f"NOT EXISTS (SELECT FROM {table} WHERE {same})")

    def _delete_additions(self, relation: Relation) -> bool:
        """Delete the newer rows if that leaves all the kept ones, and return whether it does."""
        table, snapshot = self._target.sql, self._version.snapshot
        if not (is_newer := is_written_since(self._connection, relation.oid, snapshot)):
            return False
        older = run(self._connection, f"SELECT count(*) FROM {table} WHERE NOT {is_newer}").scalar()
        if older == self._version.rows:
            self._run(f"DELETE FROM {table} WHERE {is_newer}")
        return older == self._version.rows

    def _insert(self, values: dict[str, str], condition: str) -> None:
        self._run(
            f"INSERT INTO {self._target.sql} ({', '.join(map(quoted, values))}) OVERRIDING SYSTEM"
            f" VALUE SELECT {', '.join(values.values())} FROM {self._staging.sql} s"
            f" WHERE {condition}"
        )

    def _trigger_warnings(self, relation: Relation, values: dict[str, str]) -> list[str]:
        if not (self._is_staged and additions.has_trigger(self._connection, relation)):
            return []
        # Unlike a row, JSON has an equality whatever the columns' types.
        old, new = (
            f"SELECT to_jsonb(ROW({', '.join(values.values())})) FROM {table.sql} s"
            for table in (self._staging, self._target)
        )
        count = run(self._connection, f"SELECT count(*) FROM ({old} EXCEPT ALL {new}) r").scalar()
        what = f"The triggers of {self._name} have changed {counted(count or 0, 'restored row')}."
        return [what] if count else []

    def _describe(self) -> Relation:
        relation = catalog.describe(self._connection, self._target)
        assert relation
        return relation

    def _run(self, statement: str) -> None:
        run(self._connection, statement)


def _value(column: KeptColumn) -> str:
    """Return the expression for a kept value, without the zeros that Parquet has added."""
    value = f"CAST(s.{quoted(column.name)} AS {column.type})"
    if column.least_scale is None:
        return value
    return f"round({value}, greatest({column.least_scale}, min_scale({value})))"
