"""Make staged rows the table's rows, within the caller's transaction."""

from dataclasses import dataclass, field

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError
from tablehaul.infer.decision import Column
from tablehaul.messages import listed
from tablehaul.options import IngestOptions
from tablehaul.plan.table_plan import Plan
from tablehaul.store import merge
from tablehaul.store.catalog import Relation, Target, count_rows, describe
from tablehaul.store.database import literal, quoted, run, translated
from tablehaul.store.freeze import freeze
from tablehaul.store.schema_evolution import Fit, Fitter

# A replace keeps such a type where something rests on the column.
_WIDER = {("bigint", "numeric"), ("date", "timestamp")}


@dataclass
class Published:
    table_rows: int
    is_fresh: bool
    made: set[str]
    """The columns whose type this load has chosen."""
    inserted: int | None = None
    updated: int | None = None
    notes: list[str] = field(default_factory=list)


def check_target(name: str, relation: Relation, mode: str) -> None:
    if not (relation.is_plain_table if mode == "replace" else relation.is_table):
        raise TablehaulError(
            f"{name} exists, and is not an ordinary table.", "Choose another name with --table."
        )
    if relation.referenced_by and mode == "replace":
        raise TablehaulError(
            f"A foreign key of {listed(relation.referenced_by)} points to {name}, so replacing its"
            " rows would break or empty that table.",
            "Update it with --mode merge and --key, or choose another name with --table.",
        )


@dataclass
class Publisher:
    connection: Connection
    staging: Target
    target: Target
    name: str
    plan: Plan
    rows: int
    options: IngestOptions

    def create(self) -> Published:
        columns = self.plan.table_columns
        if keys := self._keys():
            values = {key: f"s.{quoted(key)}" for key in keys}
            merge.check_keys(self.connection, self.staging, values, self.plan.name)
        self._run(f"ALTER TABLE {self.staging.sql} RENAME TO {quoted(self.target.name)}")
        if keys:
            self._run(
                f"ALTER TABLE {self.target.sql} ADD PRIMARY KEY ({', '.join(map(quoted, keys))})"
            )
        self._comment(columns)
        counts = (self.rows, 0) if keys else (None, None)
        return Published(self.rows, True, {column.name for column in columns}, *counts)

    def replace(self) -> Published:
        """DELETE is slower than TRUNCATE or a rename, but only it shows every reader the old rows
        or the new, and leaves views and grants where they are."""
        relation = self._lock("EXCLUSIVE", "replace")
        if not (self.rows or self.options.force) and (
            old := count_rows(self.connection, self.target)
        ):
            raise TablehaulError(
                f"{self.plan.name} has no rows, and {self.name} has {old:,}.",
                "To empty the table, pass --force.",
            )
        fit = self._following(relation)
        self._check_allowed(fit)
        self._run(f"DELETE FROM {self.target.sql}")
        self._alter(fit)
        self._insert(fit, self.rows)
        if (present := count_rows(self.connection, self.target)) != self.rows:
            raise self._interfered(present, self.rows)
        made = {name for name in fit.values if name not in relation.columns}
        return Published(self.rows, True, made, notes=self._finish(fit, relation))

    def add(self, untyped: tuple[str, ...]) -> Published:
        """Append, or merge."""
        keys = self._keys()
        relation = self._lock("SHARE ROW EXCLUSIVE" if keys else "ROW EXCLUSIVE", "append")
        was_empty = not self._run(f"SELECT FROM {self.target.sql} LIMIT 1")
        fitter = Fitter(self.connection, self.staging, self.name)
        fit = fitter.fit(self.plan.table_columns, relation, untyped)
        self._check_allowed(fit)
        if keys:
            merge.check_keys(
                self.connection, self.staging, {k: fit.values[k] for k in keys}, self.plan.name
            )
        self._alter(fit)
        inserted = updated = None
        if keys:
            altered = describe(self.connection, self.target)
            assert altered
            matched, updated, is_new = merge.update(
                self.connection, self.staging, self.target, altered, fit.values, keys, self.name
            )
            self._insert(fit, inserted := self.rows - matched, is_new)
        else:
            self._insert(fit, self.rows)
        notes = self._finish(fit, relation)
        made = {column.name for column in fit.added}
        return Published(
            count_rows(self.connection, self.target), was_empty, made, inserted, updated, notes
        )

    def _run(self, statement: str) -> int:
        return run(self.connection, statement).rowcount

    def _keys(self) -> list[str]:
        return merge.key_columns(self.options.key, self.plan.table_columns, self.plan.name)

    def _lock(self, level: str, mode: str) -> Relation:
        self._run(f"LOCK TABLE {self.target.sql} IN {level} MODE")
        relation = describe(self.connection, self.target)
        assert relation
        check_target(self.name, relation, mode)
        return relation

    def _following(self, relation: Relation) -> Fit:
        """Give the emptied table the file's columns."""
        columns, fit = self.plan.table_columns, Fit()
        wanted = {}
        for column in columns:
            old = relation.columns.get(column.name)
            says_nothing = not (column.has_values or column.wanted or column.declared)
            stays = old and (says_nothing or (old.is_in_use and (column.type, old.type) in _WIDER))
            wanted[column.name] = old.type if old and stays else column.type
            value = "NULL" if says_nothing else f"s.{quoted(column.name)}"
            fit.values[column.name] = f"CAST({value} AS {wanted[column.name]})"
        kept = [name for name in relation.columns if name in wanted]
        retyped = [name for name in kept if relation.columns[name].type != wanted[name]]
        fit.changes = [f"{name} was dropped" for name in relation.columns if name not in wanted]
        fit.changes += [f"{name} was added" for name in wanted if name not in kept]
        fit.changes += [f"{n} went from {relation.columns[n].type} to {wanted[n]}" for n in retyped]

        # A column can be moved only by making it anew, which would lose what was built on it.
        in_order = [name for at, name in enumerate(kept) if kept[: at + 1] == [*wanted][: at + 1]]
        may_move = self.options.schema_changes == "allow"
        if may_move and not any(relation.columns[name].is_in_use for name in kept[len(in_order) :]):
            kept = in_order
        elif fit.changes and kept != in_order:
            fit.changes.append("the columns that were there keep their order")

        fit.added = [column for column in columns if column.name not in kept]
        fit.steps = [f"DROP COLUMN {quoted(name)}" for name in relation.columns if name not in kept]
        fit.steps += [
            f"ALTER {quoted(n)} TYPE {wanted[n]} USING NULL" for n in retyped if n in kept
        ]
        fit.steps += [f"ADD COLUMN {quoted(c.name)} {wanted[c.name]}" for c in fit.added]
        fit.rewrites = bool(fit.steps)
        return fit

    def _check_allowed(self, fit: Fit) -> None:
        if fit.changes and self.options.schema_changes == "fail":
            raise TablehaulError(
                f"{self._would_change(fit)}.", "To allow that, leave --schema-changes fail out."
            )

    def _would_change(self, fit: Fit) -> str:
        changes = "; ".join(fit.changes).replace(" was ", " is ").replace(" went ", " goes ")
        return f"{self.plan.name} would change {self.name}: {changes}"

    def _alter(self, fit: Fit) -> None:
        if not fit.steps:
            return
        try:
            with translated():
                self._run(
                    f"SET CONSTRAINTS ALL IMMEDIATE;"
                    f" ALTER TABLE {self.target.sql} {', '.join(fit.steps)}"
                )
        except TablehaulError as error:
            error.what = f"{self._would_change(fit)}.\n{error.what}"
            raise

    def _insert(self, fit: Fit, expected: int, condition: str = "true") -> None:
        inserted = self._run(
            f"INSERT INTO {self.target.sql} ({', '.join(map(quoted, fit.values))})"
            f" OVERRIDING SYSTEM VALUE SELECT {', '.join(fit.values.values())}"
            f" FROM {self.staging.sql} s WHERE {condition}"
        )
        if inserted != expected:
            raise self._interfered(inserted, expected)

    def _interfered(self, found: int, expected: int) -> TablehaulError:
        return TablehaulError(
            f"{self.name} would get {found:,} rows, not the {expected:,} that are due.",
            "Check its triggers, rules and row security policies.",
        )

    def _finish(self, fit: Fit, relation: Relation) -> list[str]:
        self._run(f"DROP TABLE {self.staging.sql}")
        self._comment(fit.added, {name: c.comment for name, c in relation.columns.items()})
        for name in fit.values:
            if name in relation.columns and relation.columns[name].has_default:
                self._advance_sequence(name)
        if fit.rewrites:
            freeze(self.connection, self.target, relation)
        changed = [f"{self.name} follows the file's columns: {'; '.join(fit.changes)}."]
        return changed * bool(fit.changes) + [f"{self.name}: {note}." for note in fit.notes]

    def _advance_sequence(self, column: str) -> None:
        """Past the file's own ids, or the table's next default would collide with one."""
        sequence = self.connection.scalar(
            text(
                "SELECT seqrelid::regclass::text FROM pg_sequence WHERE seqincrement > 0 AND"
                " seqrelid = pg_get_serial_sequence(:table, :column)::regclass AND"
                " has_sequence_privilege(seqrelid, 'UPDATE')"
            ),
            {"table": self.target.sql, "column": column},
        )
        if sequence:
            self._run(
                f"SELECT setval({literal(sequence)}, max({quoted(column)})::bigint)"
                f" FROM {self.target.sql}"
                f" HAVING max({quoted(column)}) >= (SELECT last_value FROM {sequence})"
            )

    def _comment(self, columns: list[Column], earlier: dict[str, str | None] | None = None) -> None:
        """A column that was made anew, to move it, keeps its comment."""
        statements = [
            f"COMMENT ON COLUMN {self.target.sql}.{quoted(column.name)} IS {literal(comment)}"
            for column in columns
            if (comment := (earlier or {}).get(column.name) or column.source_name)
        ]
        if statements:
            self._run("; ".join(statements))
