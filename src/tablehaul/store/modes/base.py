"""The base class of the modes, with a method for each point where they differ."""

from abc import ABC, abstractmethod

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, MessageLike, listed
from tablehaul.plan.column_options import table_column_names
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.table_plan import Plan
from tablehaul.report import CheckReport
from tablehaul.store import ledger
from tablehaul.store.checks import shrinkage
from tablehaul.store.checks.declared import Pending
from tablehaul.store.checks.keys import check_no_null_keys, is_key, repeated_keys
from tablehaul.store.delivery import Delivery
from tablehaul.store.ledger import Entry
from tablehaul.store.ledger.recorded_plan import recorded_extra_columns, recorded_table_columns
from tablehaul.store.modes import indexes
from tablehaul.store.modes.publisher import Published, Publisher
from tablehaul.store.modes.schema_evolution import Evolution
from tablehaul.store.postgres import foreign_keys
from tablehaul.store.postgres.catalog import Relation
from tablehaul.store.postgres.database import quoted


class Mode(ABC):
    """A mode's decisions for one delivery. A load calls the methods in their order here."""

    keeps_rows = True
    """Whether the rows stay, so that the source is read with the table's names and types."""
    leaves_dead_rows = True
    """Whether publishing deletes or updates rows, so that a vacuum follows."""
    tracks_files = False
    """Whether `new_files` alone decides if there is anything to load."""
    deletes_rows = False
    """Whether publishing deletes rows, to which a foreign key may point."""
    repeated_key_fix = Message.of(
        "Name more columns with {--key}; or pass {--mode:merge} and {--latest-by:COLUMN}."
    )

    def __init__(self, connection: Connection, delivery: Delivery) -> None:
        self.connection = connection
        self.delivery = delivery
        self.doubles: list[CheckReport] = []
        """The failures for repeated rows that `without_copies` has found."""
        self.rolled_back: list[str] = []
        """The files that `new_files` has left out because they were rolled back."""

    def check_table(self, relation: Relation, previous: Entry | None) -> None:
        """Fail if this mode must not load the existing table. `previous` is its latest load."""
        if not relation.is_table:
            raise self.not_an_ordinary_table()
        is_history = previous and previous.mode == "history" and "valid_to" in relation.columns
        if is_history and self.delivery.mode_name != "history":
            raise TablehaulError(
                Message.of(
                    "{table} holds a history, which only {--mode:history} keeps.",
                    table=self.delivery.table_name,
                ),
                Message.of("Pass that and {--key}, or choose another name with {--table}."),
            )

    def on_unchanged(self, previous: Entry) -> None:  # noqa: B027
        """Take note that the delivery is the same as the `previous` load's."""

    def new_files(self, undone: set[str]) -> Plan:
        """Return the plan of what is to be loaded, which has no parts if the table has it all.

        `undone` has the checksums of the files that were rolled back.
        """
        return self.delivery.plan

    def check_plan(self, plan: Plan) -> None:
        """Fail, before anything is staged, if the plan's columns do not suit this mode."""
        self.key_columns(plan)
        self._index_columns(plan)

    def key_columns(self, plan: Plan) -> list[str]:
        return table_column_names(plan, self.delivery.options.key, "key")

    def without_copies(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions, plan: Plan
    ) -> Plan | None:
        """Return the plan to stage in place of `plan`, if some staged files are copies."""
        return None

    def check_keys(self, publisher: Publisher, pending: Pending) -> None:
        """Fail if a staged key is NULL or repeated."""
        keys = {name: pending.values[name] for name in self.key_columns(publisher.plan)}
        if is_key(self.connection, [*keys.values()], f"{pending.rows} s"):
            return
        check_no_null_keys(self.connection, publisher.staged, keys)
        if repeated := repeated_keys(self.connection, [*keys.values()], f"{pending.rows} s"):
            raise TablehaulError(
                f"{publisher.plan.name} has the same {listed(keys)} in several rows: {repeated}.",
                self.repeated_key_fix,
            )

    def losses(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> list[CheckReport]:
        """Return the signs that publishing would harm the table. --force overrules them."""
        if publisher.is_empty(relation):
            return []
        keys = self.key_columns(publisher.plan)
        return list(shrinkage.other_columns(publisher.staged, relation, keys))

    def last_columns(self, relation: Relation) -> dict[str, str]:
        """Return the table's columns that its latest load brought, with their names in that."""
        previous = ledger.latest_load(self.connection, relation.oid)
        recorded = recorded_table_columns(previous.plan) if previous else {}
        return {name: source for name, source in recorded.items() if name in relation.columns}

    def loaded_columns(
        self, relation: Relation, connection: Connection | None = None
    ) -> tuple[dict[str, str], set[str]]:
        """Return the table's columns that came from a source, and those that a load added.

        The first have their names in the source.
        """
        loaded: dict[str, str] = {}
        extras = set()
        for record in ledger.current_columns(connection or self.connection, relation.oid):
            loaded |= recorded_table_columns(record)
            extras |= recorded_extra_columns(record)
        return {name: loaded[name] for name in relation.columns if name in loaded}, extras

    def users_columns(self, relation: Relation) -> list[str]:
        """Return the table's columns that no load has filled."""
        loaded, extras = self.loaded_columns(relation)
        return [name for name in relation.columns if name not in loaded and name not in extras]

    def evolve(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> Evolution:
        """Return how the table's columns would change, or fail if they must not."""
        return publisher.plan_widening(relation, conventions.untyped)

    def pending(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions
    ) -> Pending:
        """Return what the table would hold, for the user's checks to query."""
        rows = self.staged_rows(publisher)
        if not relation:
            names = [column.name for column in publisher.plan.table_columns]
            return Pending(rows, {name: f"s.{quoted(name)}" for name in names})
        evolution = self.evolve(publisher, relation, conventions)
        filled = frozenset(relation.columns).difference(conventions.untyped)
        kept = self.kept_rows(publisher, relation, evolution)
        return Pending(rows, evolution.values, kept, filled)

    def staged_rows(self, publisher: Publisher) -> str:
        """Return the SQL for the staged rows that count."""
        return publisher.staging.sql

    def taken_rows(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions
    ) -> str:
        """Return the SQL for the staged rows whose values the table will have."""
        return self.staged_rows(publisher)

    def kept_rows(self, publisher: Publisher, relation: Relation, evolution: Evolution) -> str:
        """Return the SQL condition that the table's rows `t` meet if they stay as they are."""
        return "true"

    def create(self, publisher: Publisher) -> Published:
        """Publish the staged rows as a new table."""
        return publisher.rename_staging()

    def prepare_replication(self, publisher: Publisher) -> None:
        """Let the existing table take this mode's changes, even if it is published.

        A key that is added would become its replica identity, although the subscribers lack it.
        """
        if self.leaves_dead_rows or self.delivery.options.key:
            publisher.ensure_replica_identity()

    @abstractmethod
    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        """Publish the staged rows into the existing table."""

    def add_key(self, columns: list[str]) -> list[MessageLike]:
        """Give the table the key of --key, and return any warnings about that."""
        indexes.ensure_key(self.connection, self.delivery.target, columns)
        return []

    def add_indexes(self, plan: Plan) -> None:
        """Give the published table those of the indexes of --index that it lacks."""
        for columns in self._index_columns(plan):
            indexes.ensure_index(self.connection, self.delivery.target, columns)

    def on_recorded(self, connection: Connection, relation: Relation) -> None:  # noqa: B027
        """Add to the ledger, which now has the load, or no entry if it had only copies."""

    def _index_columns(self, plan: Plan) -> list[list[str]]:
        return [table_column_names(plan, [text], "index") for text in self.delivery.options.index]

    def outside_references(self) -> list[foreign_keys.ForeignKey]:
        """Return the user's foreign keys to the table from tables that are not of this source."""
        found = foreign_keys.pointing_to(self.connection, self.delivery.target)
        found = [key for key in found if key.comment != foreign_keys.SOURCE_KEY]
        return [key for key in found if key.child not in self.delivery.siblings]

    def check_unreferenced(self) -> None:
        """Fail if deleting the table's rows could break another table, or cascade to it."""
        if children := dict.fromkeys(key.child_name for key in self.outside_references()):
            raise TablehaulError(
                f"A foreign key of {listed(children)} points to"
                f" {self.delivery.table_name}, so replacing its rows would break or empty that"
                " table.",
                Message.of(
                    "Update it with {--mode:merge} and {--key}, or choose another name with"
                    " {--table}."
                ),
            )

    def not_an_ordinary_table(self) -> TablehaulError:
        """Return the error for a view or the like that has the table's name."""
        return TablehaulError(
            f"{self.delivery.table_name} exists, and is not an ordinary table.",
            Message.of("Choose another name with {--table}."),
        )
