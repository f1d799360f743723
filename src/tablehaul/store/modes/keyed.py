"""The base of the modes that find a table's rows by their key.

They need no index on the key, so they check it themselves. In their SQL, `s` is a staged row and
`t` is one of the table's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, counted, joined, listed, mention
from tablehaul.options.column_types import DemandedType
from tablehaul.plan.column_options import column_spellings, table_column_names
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.table_plan import Plan
from tablehaul.report import CheckReport
from tablehaul.store import ledger
from tablehaul.store.checks import shrinkage
from tablehaul.store.checks.contradictions import trimmed_keys
from tablehaul.store.checks.declared import Pending
from tablehaul.store.checks.keys import is_key, repeated_keys
from tablehaul.store.modes import indexes
from tablehaul.store.modes.base import Mode
from tablehaul.store.modes.publisher import Publisher
from tablehaul.store.modes.schema_evolution import Evolution
from tablehaul.store.postgres.catalog import (
    DATETIME_KINDS,
    NUMBER_KINDS,
    Relation,
    TableColumn,
    Target,
)
from tablehaul.store.postgres.database import literal, quoted, run

# Values of other types are compared as text, since some have no equality, or a loose one.
_COMPARABLE = {*NUMBER_KINDS, *DATETIME_KINDS, "bool", "bytea", "jsonb", "uuid"}
# The planner expects nearly all rows to differ, and would not share a join that passes on so many.
# Compiling the comparison takes longer than it saves, and much longer for a wide table.
_JOIN_SETTINGS = "SET LOCAL parallel_tuple_cost = 0; SET LOCAL jit = off"


def differs(name: str, column: TableColumn, value: str) -> str:
    """Return the SQL condition that a column of `t` has another value than this expression."""
    form = "" if column.kind in _COMPARABLE else '::text COLLATE "C"'
    return f"t.{quoted(name)}{form} IS DISTINCT FROM {value}{form}"


@dataclass(frozen=True)
class Matches:
    """How the staged rows compare with the table's. Most are usually equal."""

    staging: Target
    unequal: Target
    """A table with the place and the state of each staged row that is not equal."""
    staged: int
    new: int = 0
    outdated: int = 0
    """The number of staged rows older than the table's, by --latest-by."""
    changed: int = 0

    def rows(self, *states: str) -> str:
        """Return the SQL for the staged rows, in their order, that these of the counts are of."""
        if sum(getattr(self, state) for state in states) == self.staged:
            return self.staging.sql
        wanted = ", ".join(map(literal, states))
        places = f"SELECT place FROM {self.unequal.sql} WHERE state IN ({wanted}) ORDER BY 1"
        # OFFSET has each row fetched from its place. A join would read the whole staging table.
        row = f"SELECT r.* FROM {self.staging.sql} r WHERE r.ctid = u.id OFFSET 0"
        return f"(SELECT r.* FROM ({places}) u (id), LATERAL ({row}) r)"


class KeyedMode(Mode):
    """A mode that compares each staged row with the table's row of the same key."""

    repeated_key_fix = Message.of(
        "Name more columns with {--key}, or pick one row with {--latest-by:COLUMN}."
    )
    is_current = "true"
    """The SQL condition of the table's rows that are compared."""

    def check_plan(self, plan: Plan) -> None:
        super().check_plan(plan)
        self.latest_column(plan)

    def latest_column(self, plan: Plan) -> str | None:
        name = self.delivery.options.snapshots.latest_by
        return table_column_names(plan, [name], "latest_by")[0] if name else None

    def check_keys(self, publisher: Publisher, pending: Pending) -> None:
        super().check_keys(publisher, pending)
        if latest := self.latest_column(publisher.plan):
            self._check_has_order(publisher.plan, latest)
            self._check_no_ties(publisher, latest)

    def losses(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> list[CheckReport]:
        return [
            *super().losses(publisher, relation, conventions),
            *trimmed_keys(publisher.plan, conventions),
            *self._wiped_values(publisher, relation, conventions),
        ]

    def _wiped_values(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> Iterator[CheckReport]:
        """Yield a failure if the delivery would empty columns that are full."""
        keys = self.key_columns(publisher.plan)
        empty = [n for n in shrinkage.empty_columns(publisher.staged, relation) if n not in keys]
        table, checks = f"{publisher.target.sql} t", self.delivery.options.checks
        full = shrinkage.full_columns(self.connection, f"{table} WHERE {self.is_current}", empty)
        if not (full and relation.columns.keys() >= {*keys}):
            return
        evolution = self.evolve(publisher, relation, conventions)
        counts = (
            f"count(*) FILTER (WHERE {shrinkage.has_value(f't.{quoted(name)}')}"
            f" AND NOT {shrinkage.has_value(evolution.values[name])})"
            for name in full
        )
        rows = f"{self.staged_rows(publisher)} s JOIN {table}"
        query = (
            f"SELECT {', '.join(counts)} FROM {rows} ON {self.same_key(publisher.plan, evolution)}"
        )
        wiped: dict[str, Any] = dict(zip(full, run(self.connection, query).one(), strict=True))
        lost = [name for name in full if wiped[name] > checks.shrink_share * full[name]]
        columns = len(publisher.plan.loaded_columns) - len(keys)
        least = 1 if len(full) == columns else shrinkage.TINY_TABLE_ROWS
        hollow = shrinkage.hollow_rows(full, columns, min(wiped.values()), checks, least)
        yield from shrinkage.lost_values(lost) if lost else hollow

    def may_hide_rows(self, publisher: Publisher, relation: Relation) -> bool:
        """Return whether a row that seems missing may be a rejected record.

        It cannot be one that was rejected too when the table last had just the source's rows.
        """
        if self.delivery.options.force or not publisher.staged.tally.counts.rejected:
            return False
        earlier = ledger.latest_exact_load(relation.oid)
        return bool(
            ledger.files_with_new_rejects(self.connection, publisher.staged.load_id, earlier)
        )

    def warn_of_hidden_rows(self, publisher: Publisher, count: int, verb: str) -> None:
        if count:
            publisher.warnings.append(
                Message.of(
                    "{table}: {rows} that the source seems to lack may be among its rejects, so"
                    " none was {verb}. Correct those records; or if the rows are gone, pass"
                    " {--force}.",
                    table=publisher.table_name,
                    rows=counted(count, "row"),
                    verb=verb,
                )
            )

    def staged_rows(self, publisher: Publisher) -> str:
        plan, staging = publisher.plan, publisher.staging.sql
        if not self.latest_column(plan):
            return staging
        key = self._key_sql(plan)
        return f"(SELECT DISTINCT ON ({key}) * FROM {staging} ORDER BY {key}, {self._order(plan)})"

    def taken_rows(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions
    ) -> str:
        plan, rows = publisher.plan, self.staged_rows(publisher)
        if not (
            relation
            and relation.columns.keys() >= {self.latest_column(plan), *self.key_columns(plan)}
        ):
            return rows
        evolution = self.evolve(publisher, relation, conventions)
        later = (
            f"SELECT FROM {publisher.target.sql} t"
            f" WHERE {self.same_key(plan, evolution)} AND {self._is_outdated(plan, evolution)}"
        )
        return f"(SELECT * FROM {rows} s WHERE NOT EXISTS ({later}))"

    def same_key(self, plan: Plan, evolution: Evolution) -> str:
        """Return the condition that `t` is the current row with the key of `s`."""
        equal = [f"t.{quoted(key)} = {evolution.values[key]}" for key in self.key_columns(plan)]
        return " AND ".join([*equal, self.is_current])

    def is_missing(self, publisher: Publisher, evolution: Evolution) -> str:
        """Return the condition that `t` is current, and that no staged row has its key."""
        same_key = self.same_key(publisher.plan, evolution)
        staged = f"SELECT FROM {publisher.staging.sql} s WHERE {same_key}"
        return f"{self.is_current} AND NOT EXISTS ({staged})"

    def check_has_key_columns(self, plan: Plan, relation: Relation) -> None:
        """Fail if the table lacks a column of the key, so that all its rows would seem missing."""
        if lacking := [key for key in self.key_columns(plan) if key not in relation.columns]:
            raise TablehaulError(
                Message.of(
                    "{table} has no column {lacking}, which {--key} names.",
                    table=self.delivery.table_name,
                    lacking=listed(lacking),
                ),
                Message.of("Choose another {--key}, or match the table's column with {--rename}."),
            )

    def drop_superseded(self, publisher: Publisher) -> int:
        """Leave only the latest staged row of each key, and return how many others there were."""
        plan, staging = publisher.plan, publisher.staging.sql
        if not self.latest_column(plan):
            return 0
        window = f"PARTITION BY {self._key_sql(plan)} ORDER BY {self._order(plan)}"
        dropped = publisher.run(
            f"DELETE FROM {staging} s USING (SELECT ctid, row_number() OVER ({window})"
            f" FROM {staging}) r (id, place) WHERE s.ctid = r.id AND r.place > 1"
        )
        publisher.rows -= dropped
        return dropped

    @contextmanager
    def match(
        self, publisher: Publisher, evolution: Evolution, compared: list[str]
    ) -> Iterator[Matches]:
        """Compare the staged rows with the table's in these columns, in one join."""
        plan, values, relation = publisher.plan, evolution.values, publisher.describe()
        keys, same_key = self.key_columns(plan), self.same_key(plan, evolution)
        self._check_keys_match_once(publisher, relation, same_key)
        columns, staging = relation.columns, publisher.staging
        outdated = self._is_outdated(plan, evolution)
        differing = (
            " OR ".join(
                differs(name, columns[name], values[name]) for name in compared if name not in keys
            )
            or "false"
        )
        table = staging.replace(name=f"{staging.name}_unequal")
        publisher.run(_JOIN_SETTINGS)
        publisher.run(
            f"ANALYZE {staging.sql} ({self._key_sql(plan)}); CREATE UNLOGGED TABLE {table.sql} AS"
            f" SELECT s.ctid AS place, CASE WHEN t.tableoid IS NULL THEN 'new'"
            f" WHEN {outdated} THEN 'outdated' ELSE 'changed' END AS state"
            f" FROM {staging.sql} s LEFT JOIN {publisher.target.sql} t ON {same_key}"
            f" WHERE t.tableoid IS NULL OR {outdated} OR {differing}; ANALYZE {table.sql}"
        )
        counts: Any = run(self.connection, f"SELECT state, count(*) FROM {table.sql} GROUP BY 1")
        yield Matches(staging, table, publisher.rows, **dict(counts.all()))
        publisher.run(f"DROP TABLE {table.sql}")

    def _is_outdated(self, plan: Plan, evolution: Evolution) -> str:
        """Return the condition that `s` is older than `t`, by --latest-by."""
        if not (latest := self.latest_column(plan)):
            return "false"
        old = f"t.{quoted(latest)}"
        return f"coalesce({old} > {evolution.values[latest]}, {old} IS NOT NULL)"

    def _check_keys_match_once(
        self, publisher: Publisher, relation: Relation, same_key: str
    ) -> None:
        """Fail if the table has several rows for a staged key."""
        keys, table = self.key_columns(publisher.plan), publisher.target
        values = [f"t.{quoted(key)}" for key in keys]
        if relation.is_plain_table and indexes.has_key(self.connection, table, keys):
            return
        if is_key(self.connection, values, f"{table.sql} t WHERE {self.is_current}"):
            return
        joined = f"{publisher.staging.sql} s JOIN {table.sql} t ON {same_key}"
        if repeated := repeated_keys(self.connection, values, joined):
            raise TablehaulError(
                f"{publisher.table_name} has the same {listed(keys)} in several rows: {repeated}.",
                Message.of(
                    "Name more columns with {--key}, or remove the duplicates from the table."
                ),
            )

    def _key_sql(self, plan: Plan) -> str:
        return ", ".join(map(quoted, self.key_columns(plan)))

    def _order(self, plan: Plan) -> str:
        """Return the SQL order in which a key's latest row comes first."""
        names = [str(self.latest_column(plan)), *(column.name for column in plan.extras)]
        return ", ".join(f"{quoted(name)} DESC NULLS LAST" for name in names)

    def _check_has_order(self, plan: Plan, name: str) -> None:
        """Fail if the column of --latest-by is text, in which 9 would come after 10."""
        column = next(column for column in plan.table_columns if column.name == name)
        is_text = column.type.name == "text" and column.statistics.has_values
        demanded = [DemandedType.parse(pair).column for pair in self.delivery.options.reading.type]
        is_demanded = name in map(column_spellings(plan).get, demanded)
        if is_text and column.position >= 0 and not is_demanded:
            what = joined(f"{plan.name}: {name}, which ", mention("latest_by"), " names, is text")
            raise TablehaulError(
                joined(joined(what, column.type.problem, separator=": "), "."),
                Message.of(
                    "Give it a type with {--type}; if its order as text is right, pass"
                    " {--type:{name}=text}.",
                    name=name,
                ),
            )

    def _check_no_ties(self, publisher: Publisher, latest: str) -> None:
        """Fail if a key has several latest rows that differ."""
        plan, keys = publisher.plan, self.key_columns(publisher.plan)
        key, aliases = self._key_sql(plan), [f"key_{n}" for n in range(len(keys))]
        content = ", ".join(quoted(c.name) for c in plan.table_columns if c not in plan.extras)
        window = f"PARTITION BY {key} ORDER BY {quoted(latest)} DESC NULLS LAST"
        rows = (
            f"(SELECT {key}, ROW({content})::text, rank() OVER ({window})"
            f" FROM {publisher.staging.sql}) r ({', '.join(aliases)}, content, place)"
            " WHERE place = 1"
        )
        if tied := repeated_keys(self.connection, aliases, rows, "DISTINCT content"):
            raise TablehaulError(
                f"{plan.name} has different rows with the same {listed(keys)} and the same"
                f" {listed([latest])}: {tied}.",
                Message.of(
                    "Name more columns with {--key}, or choose another column for {--latest-by}."
                ),
            )
