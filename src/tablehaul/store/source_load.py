"""The load of all a source's tables, which are published together.

The run holds their locks from the first step to the last, and one transaction commits them all.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError, TransientError, data_state
from tablehaul.options import LoadOptions
from tablehaul.plan.shared_keys import shared_key_types
from tablehaul.plan.table_plan import Plan
from tablehaul.records.files import Download
from tablehaul.report import ChecksFailed
from tablehaul.store.checks.conditions import with_conditions
from tablehaul.store.checks.source_files import check_source_files
from tablehaul.store.checks.verdict import all_held_back
from tablehaul.store.declared_keys import TableKey, added_keys, keys_renewed, source_keys
from tablehaul.store.delivery import Delivery, Loaded, with_rejects
from tablehaul.store.families import Family, families_of
from tablehaul.store.ledger import migrations, recovery
from tablehaul.store.load import Load
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import Database, commit_durably, run, translate_errors
from tablehaul.store.postgres.foreign_keys import publishing_order
from tablehaul.store.postgres.locks import TableLocks, lock_tables
from tablehaul.store.swapping import publish_by_swap


def check_database() -> None:
    """Connect, create or migrate the ledger, and drop the staging that was abandoned long ago."""
    with Database().connect() as connection:
        migrations.prepare(connection)
        recovery.sweep(connection)


@contextmanager
def open_source_load(
    download: Download,
    plans: dict[str, Plan],
    options: Mapping[str, LoadOptions],
    conditions: list[str],
    flow_run_id: str | None,
    batch: str,
) -> Iterator["SourceLoad"]:
    """Wait until no other run is loading any of the tables, and hold their locks for the block.

    If the block fails, their staging is dropped, or kept for a retry to resume. The `conditions`
    are those of --check that are not one table's own.
    """
    targets = [Target(schema_name=options[table].schema, name=table) for table in plans]
    alone = f"{targets[0].schema_name}.{targets[0].name} was not changed."
    with data_state(alone if len(targets) == 1 else "No table was changed."):
        database, options = Database(), with_conditions(options, plans, conditions)
        with lock_tables(database, targets) as locks, database.connect() as connection:
            migrations.prepare(connection)
            with connection.begin():
                database_name = catalog.database_name(connection)
                now = run(connection, "SELECT clock_timestamp()").scalar_one()
                deliveries = [
                    Delivery(
                        download=download,
                        plan=plans[target.name],
                        target=target,
                        options=options[target.name],
                        flow_run_id=flow_run_id,
                        batch=batch,
                        table_name=catalog.display_name(connection, target),
                        database_name=database_name,
                        siblings=frozenset(targets),
                        started_at=now,
                    )
                    for target in targets
                ]
            loads = [Load(database, connection, delivery) for delivery in deliveries]
            try:
                families = families_of(connection, loads)
                for family in families:
                    family.find_earlier()
                due = [family.root for family in families if not family.root.result]
                # With anything new in it, this is another delivery than the one rolled back.
                if all(load.was_rolled_back for load in due):
                    for load in due:
                        load.pass_over()
                for family in families:
                    family.follow_root()
                yield SourceLoad(connection, locks, download, families)
            except BaseException as error:
                _clean_up(connection, locks, loads, error)
                raise


def _clean_up(
    connection: Connection, locks: TableLocks, loads: list[Load], error: BaseException
) -> None:
    """Record the loads' failure, unless the connection is gone or another run has taken over."""
    for load in loads:
        with suppress(TablehaulError), translate_errors():
            connection.rollback()
            with connection.begin():
                locks.extend(connection)
                load.clean_up(error)


class SourceLoad:
    """The loads of a source's tables.

    Stage what `next_to_stage` returns until that is nothing, and then call `check` and `publish`.
    """

    def __init__(
        self, connection: Connection, locks: TableLocks, download: Download, families: list[Family]
    ) -> None:
        self._connection = connection
        self._locks = locks
        self._download = download
        self._retyped: set[Load] = set()
        self._families = families
        self._family_of = {load: f for f in families for load in (f.root, *f.parents)}
        self.loads = list(self._family_of)

    @property
    def changed(self) -> list[Load]:
        """The loads that have staged rows to publish."""
        return [load for load in self.loads if load.staged]

    def next_to_stage(self, *, all_at_once: bool = False) -> list[Load]:
        """Return the next load to stage, or with `all_at_once` all that are due.

        A table whose keys turn out to need another table's type is staged again. Small tables come
        first, so that this seldom befalls a large one.
        """
        for family in self._families:
            if family.root.result and not all(child.result for child in family.parents):
                family.follow_root()  # The root's files have proved to be copies.
        plans = {load.target.name: plan for load in self.loads if (plan := load.final_plan)}
        due = [load for load in self.loads if not load.final_plan]
        is_retyping = not due
        shared = shared_key_types(plans, are_all=is_retyping)
        if is_retyping:
            due = [
                one for one in self.loads if one not in self._retyped and one.would_retype(shared)
            ]
        due = [load for load in due if self._is_ready(load, due)]
        due = sorted(due, key=lambda load: load.plan.size)[: None if all_at_once else 1]
        for load in due:
            self._family_of[load].prepare(load)
            load.key_types = shared
        if is_retyping:
            self._retyped.update(due)
        return due

    def _is_ready(self, load: Load, due: list[Load]) -> bool:
        """Return whether none of the tables that a load's rows are linked to is still `due`."""
        parent = self._family_of[load].parents.get(load)
        return not parent or (parent not in due and self._is_ready(parent, due))

    def check(self) -> None:
        """Fail unless all the staged rows may be published. The error has every failed check."""
        failures = []
        for load in self.changed:
            try:
                load.check()
            except ChecksFailed as failure:
                failures.append(failure)
        if failures:
            error = all_held_back(failures)
            error.by_table = {load.table_name: load.checks for load in self.changed}
            raise error

    def publish(self) -> list[Loaded]:
        """Change all the tables in one transaction, and return the result for each."""
        connection, changed = self._connection, {load.target: load for load in self.changed}
        losing_rows = {target for target, load in changed.items() if load.deletes_rows}
        tables = {load.target for load in self.loads}
        pairs = (pair for family in self._families for pair in family.parents.items())
        links = [(child.target, parent.target) for child, parent in pairs if child.staged]
        with translate_errors(), connection.begin() as transaction:
            self._locks.extend(connection)
            commit_durably(connection)
            for load in self.changed:
                assert load.staged
                check_source_files(self._download, load.staged.plan)
            with ExitStack() as stack:
                for family in self._families:
                    stack.enter_context(family.publishing())
                warnings = stack.enter_context(
                    keys_renewed(
                        connection,
                        changed,
                        self._keys(),
                        lambda key: changed[key.table].keeps_key(key.columns),
                    )
                )
                if not publish_by_swap(connection, self.changed):
                    order = publishing_order(connection, tables, list(changed), losing_rows, links)
                    for target in stack.enter_context(order):
                        changed[target].publish()
            for target, own in warnings.items():
                result = changed[target].result
                assert result
                changed[target].result = result.replace(warnings=result.warnings + own)
            for load in self.loads:
                if load.staged:
                    load.note_horizon()
                else:
                    load.index_unchanged()
            results = [with_rejects(connection, load.result) for load in self.loads if load.result]
            try:
                with translate_errors():
                    transaction.commit()
            except TransientError as error:
                error.state = self._state_in_doubt()
                raise
        for load in self.changed:
            load.finish()
        return results

    def _keys(self) -> list[TableKey]:
        """Return the keys that the tables are to have."""
        # An append or a history may well repeat a key.
        keyed = [load for load in self.loads if load.delivery.mode_name in ("replace", "merge")]
        keys = [key for family in self._families for key in family.table_keys()]
        keys += source_keys({load.target: load.final_plan or load.plan for load in keyed})
        # A source's foreign key is made again even if its other table is now loaded on its own.
        tables = {load.target for load in self.loads}
        earlier = added_keys(self._connection, [load.target for load in self.changed])
        return keys + [key for key in earlier if not key.tables <= tables]

    def _state_in_doubt(self) -> str:
        if len(self.loads) == 1:
            return f"{self.loads[0].table_name} has all its old rows or all the new; a rerun tells."
        return "The tables all have their old rows, or all their new; a rerun tells."
