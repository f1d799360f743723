"""The modes for the table of a nested list, whose rows change with their root's.

A child's row is known by its link and its position, and the link begins with the root's key.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tablehaul.columnar.arrays import Array
from tablehaul.messages import Message, MessageLike, counted, joined
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.links import family_key, nesting_of, record_count
from tablehaul.plan.table_plan import Plan
from tablehaul.report import CheckReport
from tablehaul.store.checks.shrinkage import TINY_TABLE_ROWS
from tablehaul.store.copying import ROW_COLUMN
from tablehaul.store.modes.base import Mode
from tablehaul.store.modes.history import History
from tablehaul.store.modes.keyed import KeyedMode
from tablehaul.store.modes.merge import Merge
from tablehaul.store.modes.publisher import Published, Publisher
from tablehaul.store.modes.replace import Replace
from tablehaul.store.modes.schema_evolution import Evolution
from tablehaul.store.postgres.catalog import Relation, Target
from tablehaul.store.postgres.database import quoted, run

_FETCHED_ROWS = 100_000
_ABSENCE_FIX = Message.of(
    "If the lists are empty, pass {--force}, or if that is usual here {--max-shrink:100%}. To"
    " leave them as they are, the records must have them."
)


@dataclass
class Roots:
    """The staged rows of a family's root, as its children see them."""

    mode: Mode
    publisher: Publisher
    relation: Relation | None
    conventions: Conventions

    @cached_property
    def key(self) -> list[str]:
        return family_key(self.publisher.plan)

    @property
    def taken(self) -> Target:
        """The table of `record_taken`."""
        staging = self.publisher.staging
        return staging.replace(name=f"{staging.name}_taken")

    def taken_mask(self) -> Array | None:
        """Return, by row number, the rows that --latest-by leaves, if it is given."""
        if not self.mode.delivery.options.snapshots.latest_by:
            return None
        mask, connection = (
            np.zeros(record_count(self.publisher.plan) + 1, bool),
            self.mode.connection,
        )
        run(connection, f"DECLARE taken CURSOR FOR SELECT s.{ROW_COLUMN} FROM {self._rows()} s")
        while numbers := run(connection, f"FETCH {_FETCHED_ROWS} taken").scalars().all():
            mask[np.array(numbers)] = True
        run(connection, "CLOSE taken")
        return mask

    def record_taken(self) -> None:
        """Keep the keys of the rows that count, since publishing drops the staged rows."""
        values = self.mode.pending(self.publisher, self.relation, self.conventions).values
        key = ", ".join(f"{values[name]} AS {quoted(name)}" for name in self.key)
        self.publisher.run(
            f"CREATE UNLOGGED TABLE {self.taken.sql} AS SELECT {key} FROM {self._rows()} s;"
            f" ANALYZE {self.taken.sql}"
        )

    def staying(self) -> str:
        """Return the SQL for the table's rows that stay as they are, before it is published."""
        kept = self.mode.pending(self.publisher, self.relation, self.conventions).kept_rows
        return f"(SELECT * FROM {self.publisher.target.sql} t WHERE {kept})"

    def has(self, rows: str, links: list[str]) -> str:
        """Return the condition that the root of a child's row `t` is among these."""
        pairs = zip(map(quoted, self.key), map(quoted, links), strict=False)
        same = " AND ".join(f"r.{key} = t.{link}" for key, link in pairs)
        return f"EXISTS (SELECT FROM {rows} r WHERE {same})"

    def _rows(self) -> str:
        return self.mode.taken_rows(self.publisher, self.relation, self.conventions)


class Child(Mode):
    """What the modes of a child share."""

    roots: Roots

    def follow(self, roots: Roots) -> None:
        self.roots = roots

    def key_columns(self, plan: Plan) -> list[str]:
        return family_key(plan)

    def add_key(self, columns: list[str]) -> list[MessageLike]:
        return []  # It is among the `declared_keys`.

    def losses(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> list[CheckReport]:
        # That a few items all go is no sign of a broken delivery, while the records are there.
        is_few = self.delivery.options.checks.max_shrink is None and not publisher.rows
        if is_few and publisher.count_rows() < TINY_TABLE_ROWS:
            return []
        return super().losses(publisher, relation, conventions)


class KeyedChild(Child, KeyedMode):
    """A child that loses the rows which their root no longer has, and those whose root is gone."""

    current_roots = "true"

    def is_missing(self, publisher: Publisher, evolution: Evolution) -> str:
        roots, links = self.roots, self.key_columns(publisher.plan)
        current = f"(SELECT * FROM {roots.publisher.target.sql} WHERE {self.current_roots})"
        untaken = f"(SELECT * FROM {current} t WHERE NOT {roots.has(roots.taken.sql, roots.key)})"
        return f"{super().is_missing(publisher, evolution)} AND NOT {roots.has(untaken, links)}"

    def may_hide_rows(self, publisher: Publisher, relation: Relation) -> bool:
        return False  # A root that may be among the rejects stays, and so do its items.


class ChildReplace(Child, Replace):
    pass


class ChildHistory(KeyedChild, History):
    current_roots = "valid_to IS NULL"

    def add_key(self, columns: list[str]) -> list[MessageLike]:
        return History.add_key(self, columns)


class ChildMerge(KeyedChild, Merge):
    def follow(self, roots: Roots) -> None:
        super().follow(roots)
        self.deletes_rows = True

    def losses(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> list[CheckReport]:
        """Hold back records without the list, which may be meant to update only other fields."""
        found = KeyedMode.losses(self, publisher, relation, conventions)
        nesting = nesting_of(self.delivery.plan)
        if nesting and nesting.absence and self.delivery.options.checks.shrink_share < 1:
            kept = self.kept_rows(publisher, relation, Evolution())
            if lost := publisher.count(f"{publisher.target.sql} t WHERE NOT {kept}"):
                what = joined(nesting.absence, f" {counted(lost, 'item')} would be deleted")
                found.append(CheckReport.failed("keeps the rows", lost, what, [_ABSENCE_FIX]))
        return found

    def kept_rows(self, publisher: Publisher, relation: Relation, evolution: Evolution) -> str:
        return self.roots.has(self.roots.staying(), self.key_columns(publisher.plan))


class ChildAppend(ChildMerge):
    """The root decides which files are new. Where its rows give way, their items do."""

    tracks_files = True

    def follow(self, roots: Roots) -> None:
        super().follow(roots)
        self.deletes_rows = self.leaves_dead_rows = roots.mode.deletes_rows

    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        done = super().update(publisher, conventions)
        return Published(done.table_rows, done.is_fresh, done.typed_columns)

    def create(self, publisher: Publisher) -> Published:
        return replace(super().create(publisher), inserted=None, updated=None, superseded=None)
