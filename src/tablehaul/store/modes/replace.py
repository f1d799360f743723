"""The replace mode: the source's rows and columns in place of the table's."""

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, MessageLike, joined, listed
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.links import added_columns
from tablehaul.report import CheckReport
from tablehaul.store.checks import shrinkage
from tablehaul.store.checks.contradictions import changed_type
from tablehaul.store.checks.declared import Pending
from tablehaul.store.checks.keys import is_key
from tablehaul.store.ledger import Entry
from tablehaul.store.modes import indexes
from tablehaul.store.modes.base import Mode
from tablehaul.store.modes.publisher import Published, Publisher
from tablehaul.store.modes.replaced_columns import NewType, follow_source, new_types
from tablehaul.store.modes.schema_evolution import Evolution
from tablehaul.store.modes.user_columns import UserColumns
from tablehaul.store.postgres import additions
from tablehaul.store.postgres.catalog import Relation
from tablehaul.store.postgres.database import quoted, run
from tablehaul.store.postgres.freeze import can_truncate


class Replace(Mode):
    """A delete and an insert, unless staging can be swapped in.

    That is slower than TRUNCATE, but only it shows every reader the old rows or the new without a
    wait. A published table without a key is truncated all the same, or a subscriber would search
    it once for each deleted row.
    """

    keeps_rows = False
    deletes_rows = True
    _types: tuple[object, dict[str, NewType]] = None, {}

    def check_table(self, relation: Relation, previous: Entry | None) -> None:
        super().check_table(relation, previous)
        self._check_replaceable(relation)
        if not self.delivery.options.mode and (why := self._why_not_ours(previous)):
            raise TablehaulError(
                joined(f"{self.delivery.table_name} already exists, and ", why, "."),
                Message.of(
                    "Pass {--mode:replace}, append or merge; or to keep both, {--table} or"
                    " {--schema}."
                ),
            )

    def losses(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> list[CheckReport]:
        plan, checks = publisher.plan, self.delivery.options.checks
        if not (old_rows := publisher.count_rows()):
            return []
        loaded, _ = self.loaded_columns(relation)
        found = [
            *shrinkage.lost_rows(old_rows, publisher.rows, checks),
            *shrinkage.lost_columns(plan, loaded, checks),
        ]
        empty = shrinkage.empty_columns(publisher.staged, relation)
        full = shrinkage.full_columns(self.connection, f"{publisher.target.sql} t", empty)
        found += shrinkage.lost_values(full)
        types = self._new_types(publisher, relation)
        for column in plan.table_columns:
            if (why := types[column.name].misfit) is not None and self._has_values(column.name):
                found.append(changed_type(column, relation.types[column.name], why))
        return found

    def evolve(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> Evolution:
        columns = publisher.plan.table_columns
        names, own = {column.name for column in columns}, self.users_columns(relation)
        old = {n: column for n, column in relation.columns.items() if n in names or n not in own}
        may_move = self.delivery.options.schema_changes == "allow"
        types, hides_rows = self._new_types(publisher, relation), relation.hides_rows
        evolution = follow_source(columns, types, old, may_move=may_move, hides_rows=hides_rows)
        publisher.check_allowed(evolution)
        lost = [name for name in old if name not in names]
        if dependents := additions.keys_and_indexes(self.connection, relation, lost):
            raise TablehaulError(
                f"{publisher.plan.name} no longer has {listed(dict(dependents))}, so"
                f" {publisher.table_name} would lose the key or index"
                f" {listed(dict.fromkeys(name for _, name in dependents))}.",
                Message.of(
                    "If the column has a new name, pass {--rename:NEW=OLD}; if it is gone for good,"
                    " drop it from the table."
                ),
            )
        if relation.hides_rows and evolution.rewrites:
            raise TablehaulError(
                f"{publisher.would_change(evolution)}. That would also change the rows that row"
                " security hides.",
                "Change the columns yourself, or load as a role that sees every row.",
            )
        return evolution

    def pending(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions
    ) -> Pending:
        if not relation:
            return super().pending(publisher, relation, conventions)
        # What `evolve` would refuse must not hide the results of the checks.
        types = self._new_types(publisher, relation)
        return Pending(publisher.staging.sql, {name: own.value for name, own in types.items()})

    def prepare_replication(self, publisher: Publisher) -> None:
        if self.delivery.options.key or not self._truncates(publisher, publisher.describe()):
            super().prepare_replication(publisher)

    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        relation = publisher.lock("EXCLUSIVE")
        self._check_replaceable(relation)
        evolution = self.evolve(publisher, relation, conventions)
        own = UserColumns(publisher, relation, self.users_columns(relation), evolution)
        if not publisher.swaps:
            self._move_rows(publisher, relation, evolution, own)
        added = {name for name in evolution.values if name not in relation.columns}
        publisher.finish(evolution, relation)
        return Published(publisher.rows, True, added, filled_columns=own.checksums)

    def _move_rows(
        self, publisher: Publisher, relation: Relation, evolution: Evolution, own: UserColumns
    ) -> None:
        if own.names and (key := self._key_of_rows(publisher, relation)):
            if not self.delivery.options.key and self._truncates(publisher, relation):
                publisher.ensure_replica_identity()
            with own.carried(key) as insert:
                self._delete_rows(publisher, evolution)
                insert()
        else:
            with own.refilled():
                self._refill(publisher, relation, evolution)
        publisher.check_count(publisher.count_rows(), publisher.rows)

    def _key_of_rows(self, publisher: Publisher, relation: Relation) -> list[str]:
        """Return the delivered columns that tell the table's rows apart, if there are such."""
        target, given = publisher.target, self.key_columns(publisher.plan)
        shared = relation.columns.keys() & {c.name for c in publisher.plan.loaded_columns}
        shared -= {*added_columns(publisher.plan)}  # The same place may now have another record.
        if (
            given
            and shared >= {*given}
            and is_key(self.connection, [*map(quoted, given)], target.sql)
        ):
            return given
        keys = indexes.unique_keys(self.connection, target)
        return next((key for key in keys if shared >= {*key}), [])

    def _new_types(self, publisher: Publisher, relation: Relation) -> dict[str, NewType]:
        """Return the columns' types, which are worked out again only if the table has changed."""
        if self._types[0] != (subject := (publisher.staging, relation)):
            self._types = subject, new_types(publisher, relation)
        return self._types[1]

    def _has_values(self, name: str) -> bool:
        query = f"SELECT FROM {self.delivery.target.sql} WHERE {quoted(name)} IS NOT NULL LIMIT 1"
        return bool(run(self.connection, query).rowcount)

    def _truncates(self, publisher: Publisher, relation: Relation) -> bool:
        replication = publisher.replication
        is_better = replication.is_keyless and replication.sends_truncate
        return is_better and can_truncate(self.connection, relation)

    def _refill(self, publisher: Publisher, relation: Relation, evolution: Evolution) -> None:
        if self._truncates(publisher, relation):
            publisher.run(f"SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE {publisher.target.sql}")
            publisher.alter(evolution)
            publisher.insert_frozen(evolution)
        else:
            self._delete_rows(publisher, evolution)
            publisher.insert(evolution, publisher.rows)

    def _delete_rows(self, publisher: Publisher, evolution: Evolution) -> None:
        # Once a DELETE reads a column, it spares the rows that a SELECT policy hides.
        publisher.run(f"DELETE FROM {publisher.target.sql} WHERE tableoid IS NOT NULL")
        publisher.alter(evolution)

    def _check_replaceable(self, relation: Relation) -> None:
        if not relation.is_plain_table:
            raise self.not_an_ordinary_table()
        self.check_unreferenced()

    def _why_not_ours(self, previous: Entry | None) -> MessageLike | None:
        """Return why the table may not be replaced unasked, or None if it is this source's own."""
        delivery = self.delivery
        if not previous:
            return "tablehaul did not load it"
        if previous.mode != "replace":
            return Message.of("it was last loaded with {--mode:{mode}}", mode=previous.mode)
        if previous.source_identity != delivery.download.identity:
            return f"it was loaded from another source, {previous.source}"
        is_same_selection = (
            delivery.selection is not None and previous.selection == delivery.selection
        )
        if previous.file != delivery.plan.name and not is_same_selection:
            return f"it was loaded from another file of this source, {previous.file}"
        return None
