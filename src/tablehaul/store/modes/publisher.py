"""The steps by which every mode makes staged rows the table's.

Those that change the table all run within the one transaction that publishes.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError
from tablehaul.infer.column import Column
from tablehaul.infer.convention import CURRENCY, PERCENT
from tablehaul.messages import Message, MessageLike, counted, joined, listed
from tablehaul.store import ledger
from tablehaul.store.delivery import Delivery
from tablehaul.store.modes.schema_evolution import Evolution, Widener
from tablehaul.store.postgres.catalog import Relation, describe, is_known_empty, is_unlogged
from tablehaul.store.postgres.database import literal, quoted, run, translate_errors
from tablehaul.store.postgres.freeze import can_freeze, freeze, insert_frozen
from tablehaul.store.postgres.replication import Replication, give_identity, replication_of
from tablehaul.store.staging import Staged


@dataclass
class Published:
    """What a mode did to the table."""

    table_rows: int
    is_fresh: bool
    """Whether the table now has no rows of earlier loads."""
    typed_columns: set[str]
    """The columns whose types this load chose."""
    inserted: int | None = None
    updated: int | None = None
    superseded: int | None = None
    missing: int | None = None
    removed: int | None = None
    as_of: datetime | None = None
    filled_columns: dict[str, str] | None = None
    replaced_files: list[str] = field(default_factory=list)

    @property
    def ledger_facts(self) -> dict[str, Any]:
        """The fields that are columns of the load's entry in the ledger."""
        return {name: value for name, value in vars(self).items() if name in ledger.loads.c}


_UNIT = r" ?\(.{1,3}\)"


class Publisher:
    """The changes to a target table that a mode can ask for."""

    def __init__(
        self, connection: Connection, delivery: Delivery, staged: Staged, *, swaps: bool = False
    ) -> None:
        self.swaps = swaps
        """Whether staging will take the table's place, so that no rows are to be moved."""
        self.connection = connection
        self.target = delivery.target
        self.table_name = delivery.table_name
        self.staged = staged
        self.staging = staged.table
        self.plan = staged.plan
        self.rows = staged.tally.rows
        self.earlier_rows: int | None = None
        """The table's number of rows, if this run has counted them already."""
        self.warnings: list[MessageLike] = []
        self._allows_changes = delivery.options.schema_changes == "allow"
        self._is_replacing = delivery.mode_name == "replace"
        self._is_frozen = False

    @cached_property
    def replication(self) -> Replication:
        """How the table is published, as of the first call."""
        return replication_of(self.connection, self.target)

    def ensure_replica_identity(self) -> None:
        """Let the table's rows be updated and deleted, although it is published without a key."""
        give_identity(self.connection, self.replication.without_identity)
        if self.replication.without_identity:
            self.warnings += self.replication.warning(
                f"{self.table_name} had no replica identity",
                "It now has REPLICA IDENTITY FULL. Give it a primary key on each subscriber, which"
                " otherwise searches the whole table for every changed row.",
            )

    def run(self, statement: str) -> int:
        """Execute a statement, and return how many rows it found or changed."""
        return run(self.connection, statement).rowcount

    def count_rows(self) -> int:
        # No index has tableoid. Counting in one is slow while the table has fresh changes.
        query = f"SELECT count(tableoid) FROM {self.target.sql}"
        return int(run(self.connection, query).scalar_one())

    def is_empty(self, relation: Relation) -> bool:
        return is_known_empty(self.connection, self.target, relation)

    def count(self, rows: str) -> int:
        """Return how many rows an SQL FROM clause gives."""
        return int(run(self.connection, f"SELECT count(*) FROM {rows}").scalar_one())

    def describe(self) -> Relation:
        relation = describe(self.connection, self.target)
        assert relation
        return relation

    def lock(self, level: str) -> Relation:
        """Take one of PostgreSQL's table locks, and return the table as it then is."""
        self.run(f"LOCK TABLE {self.target.sql} IN {level} MODE")
        return self.describe()

    def rename_staging(self) -> Published:
        """Make the staging table the table, where there is none yet."""
        columns = self.plan.table_columns
        self.staged.drop_numbering(self.connection)
        if is_unlogged(self.connection, self.staging):
            self.run(f"ALTER TABLE {self.staging.sql} SET LOGGED")
        self.run(f"ALTER TABLE {self.staging.sql} RENAME TO {quoted(self.target.name)}")
        self.warnings += self.replication.warning(
            f"{self.table_name} is new",
            "Before its next load, create it on each subscriber, and copy its rows with ALTER"
            " SUBSCRIPTION ... REFRESH PUBLICATION.",
        )
        self._comment(columns, {})
        self._comment_on_table(None)
        return Published(self.rows, True, {column.name for column in columns})

    def plan_widening(self, relation: Relation, untyped: tuple[str, ...]) -> Evolution:
        """Return the least change with which the table keeps its rows and takes the staged ones.

        Fail if that change is not allowed. The `untyped` columns may take any type.
        """
        widener = Widener(self.connection, self.staging, self.table_name)
        evolution = widener.evolve(self.plan.table_columns, relation, untyped)
        self.check_allowed(evolution)
        return evolution

    def check_allowed(self, evolution: Evolution) -> None:
        """Fail if the table's columns would change, and --schema-changes forbids that."""
        if evolution.changes and not self._allows_changes:
            raise TablehaulError(
                f"{self.would_change(evolution)}.",
                Message.of("To allow that, leave {--schema-changes:fail} out."),
            )

    def alter(self, evolution: Evolution) -> None:
        if not evolution.steps:
            return
        steps = ", ".join(evolution.steps)
        try:
            with translate_errors():
                self.run(f"SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE {self.target.sql} {steps}")
        except TablehaulError as error:
            error.what = joined(f"{self.would_change(evolution)}.\n", error.what)
            raise

    def insert(self, evolution: Evolution, expected: int, rows: str | None = None) -> None:
        """Insert the staged rows, or those that the SQL `rows` gives. There must be this many."""
        inserted = self.run(
            f"INSERT INTO {self.target.sql} ({', '.join(map(quoted, evolution.values))})"
            f" OVERRIDING SYSTEM VALUE SELECT {', '.join(evolution.values.values())}"
            f" FROM {rows or self.staging.sql} s"
        )
        self.check_count(inserted, expected)

    def insert_frozen(self, evolution: Evolution) -> None:
        """Fill the table, which was just truncated, so that earlier snapshots see its rows."""
        columns = ", ".join(map(quoted, evolution.values))
        query = f"SELECT {', '.join(evolution.values.values())} FROM {self.staging.sql} s"
        self.check_count(insert_frozen(self.connection, self.target, columns, query), self.rows)
        self._is_frozen = True

    def change(self, statement: str, due: int, noun: str) -> None:
        """Run an UPDATE or a DELETE, and fail unless it changes this many rows."""
        if due and (done := self.run(statement)) != due:
            raise TablehaulError(
                f"{self.table_name} took {done:,} of {counted(due, noun)}.",
                "Check its triggers, rules and row security policies.",
            )

    def check_count(self, found: int, expected: int) -> None:
        """Fail if something on the table has added or swallowed rows."""
        if found != expected:
            raise TablehaulError(
                f"{self.table_name} would get {found:,} rows, not the {expected:,} that are due.",
                "Check its triggers, rules and row security policies.",
            )

    def finish(self, evolution: Evolution, before: Relation) -> None:
        """Drop the staging table, tidy the target, and warn about changes to its columns."""
        if not self.swaps:
            self.run(f"DROP TABLE {self.staging.sql}")
        comments = {name: column.comment for name, column in before.columns.items()}
        with_new_unit = [
            column
            for column in self.plan.table_columns
            if column not in evolution.added
            and column.comment != comments[column.name]
            and column.type.convention.keys() & {CURRENCY, PERCENT}
            and (column.type.unit or comments[column.name])
        ]
        may_comment = with_new_unit and self._is_owner(before.oid)
        self._comment(evolution.added + (with_new_unit if may_comment else []), comments)
        self._follow_descriptions(before)
        self._comment_on_table(before.oid)
        for name in evolution.values:
            if name in before.columns and before.columns[name].has_default:
                self._advance_sequence(name)
        # A subscriber that is not sent the TRUNCATE would get every row twice.
        needs_freezing = evolution.rewrites and not self._is_frozen
        if needs_freezing and can_freeze(before) and self.replication.sends_truncate:
            freeze(self.connection, self.target, before)
        if evolution.changes:
            changes = "; ".join(change.done for change in evolution.changes)
            self.warnings.append(f"{self.table_name} follows the file's columns: {changes}.")
            self.warnings += self.replication.warning(
                f"{self.table_name} has changed its columns",
                "Change them on each subscriber too, which may stop until then.",
            )
        self.warnings += [f"{self.table_name}: {note}." for note in evolution.notes]

    def would_change(self, evolution: Evolution) -> str:
        """Return the sentence that lists an evolution's changes, without its full stop."""
        changes = "; ".join(change.planned for change in evolution.changes)
        return f"{self.plan.name} would change {self.table_name}: {changes}"

    def _advance_sequence(self, column: str) -> None:
        """Move a column's sequence past the file's own ids, with which it would collide."""
        sequence = self.connection.scalar(
            text(
                "SELECT seqrelid::regclass::text FROM pg_sequence WHERE seqincrement > 0 AND"
                " seqrelid = pg_get_serial_sequence(:table, :column)::regclass AND"
                " has_sequence_privilege(seqrelid, 'UPDATE')"
            ),
            {"table": self.target.sql, "column": column},
        )
        if sequence:
            self.run(
                f"SELECT setval({literal(sequence)}, max({quoted(column)})::bigint)"
                f" FROM {self.target.sql}"
                f" HAVING max({quoted(column)}) >= (SELECT last_value FROM {sequence})"
            )

    def _is_owner(self, oid: int) -> bool:
        """Return whether this role may comment on the table."""
        query = f"SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = {oid}"
        return bool(run(self.connection, query).scalar_one())

    def _follow_descriptions(self, before: Relation) -> None:
        """Follow what a source says of its columns if all rows are new, or else warn."""
        texts = {
            name: {column.comment, re.sub(rf"{_UNIT}$", "", column.comment)}
            for name, column in before.columns.items()
            if column.comment
        }
        changed = [
            column
            for column in self.plan.table_columns
            if column.description and column.description not in texts.get(column.name, ())
        ]
        # A comment that no load has written is the user's.
        earlier = ledger.descriptions(self.connection, before.oid) if changed else set()
        stale = [c for c in changed if any((c.name, t) in earlier for t in texts.get(c.name, ()))]
        if stale and self._is_replacing and self._is_owner(before.oid):
            self._comment(stale, {})
        elif stale:
            self.warnings.append(
                f"{self.table_name}: the source now describes {listed(c.name for c in stale)}"
                f" otherwise than the comment does, as in {listed([stale[0].description])}."
                " No value is converted."
            )

    def _comment_on_table(self, oid: int | None) -> None:
        """Make the source's title the table's comment, unless the table has one of the user's."""
        if not (title := self.plan.title):
            return
        if oid:
            old = run(self.connection, f"SELECT obj_description({oid}, 'pg_class')").scalar()
            is_users = old and not ledger.has_had_title(self.connection, oid, old)
            if old == title or is_users or not self._is_owner(oid):
                return
        self.run(f"COMMENT ON TABLE {self.target.sql} IS {literal(title)}")

    def _comment(self, columns: list[Column], earlier: dict[str, str | None]) -> None:
        """Give columns their source's names and units as comments. One of the user's stays."""
        statements = []
        for column in columns:
            old = earlier.get(column.name) or ""
            is_ours = not old or re.fullmatch(
                rf"{re.escape(column.description or column.source_name)}({_UNIT})?", old
            )
            if comment := column.comment if is_ours else old:
                name = f"{self.target.sql}.{quoted(column.name)}"
                statements.append(f"COMMENT ON COLUMN {name} IS {literal(comment)}")
        if statements:
            self.run("; ".join(statements))
