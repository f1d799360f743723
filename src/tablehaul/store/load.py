"""The steps of one table's load: stage, check and publish."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from sqlalchemy import Connection, func

from tablehaul.errors import TablehaulError, TransientError, data_state
from tablehaul.fetch.address import redact_url
from tablehaul.messages import MessageLike, counted
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.links import added_columns, nesting_of, with_ids_after
from tablehaul.plan.shared_keys import differing_keys, with_key_types
from tablehaul.plan.table_plan import Plan
from tablehaul.report import CheckReport, ChecksFailed
from tablehaul.store import ledger
from tablehaul.store.adapting import Adapter, learned, with_table_names
from tablehaul.store.checks.accounting import check_accounting
from tablehaul.store.checks.bad_rows import failing_rows
from tablehaul.store.checks.contradictions import contradictions
from tablehaul.store.checks.declared import DeclaredChecks, Pending, checked_columns
from tablehaul.store.checks.keys import is_key
from tablehaul.store.checks.verdict import held_back
from tablehaul.store.copying import ROW_COLUMN, Executor, ThreadExecutor
from tablehaul.store.delivery import Delivery, Loaded, version_of
from tablehaul.store.ledger import Entry, edits, kept, loaded_files, recovery
from tablehaul.store.ledger.horizons import horizon_of_replace
from tablehaul.store.ledger.recorded_plan import plan_record
from tablehaul.store.modes.children import Child, Roots
from tablehaul.store.modes.publisher import Published, Publisher
from tablehaul.store.modes.registry import mode_of
from tablehaul.store.modes.schema_evolution import limited_columns, misfit_tests
from tablehaul.store.nested_columns import check_flattened_names, with_absent_fields
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Relation
from tablehaul.store.postgres.database import Database, quoted, run, translate_errors
from tablehaul.store.staging import RowSink, Staged, Staging
from tablehaul.store.unchanged import Past

log = logging.getLogger(__name__)


class Load:
    """The load of a delivery into a table whose lock is held.

    Unless `find_earlier` finds that there is nothing to do, `stage`, `check`, `publish` and
    `finish` are called in turn.
    """

    def __init__(self, database: Database, connection: Connection, delivery: Delivery) -> None:
        self._database = database
        self._connection = connection
        self.delivery = delivery
        self.mode = mode_of(connection, delivery)
        self._load_id: int | None = None
        self._conventions = Conventions()
        self._is_swapped = False
        self.target = delivery.target
        self.table_name = delivery.table_name
        self.options = delivery.options
        self.limits = delivery.options.limits
        self.plan = delivery.plan
        """The files to load, which for an append are only the new ones."""
        self.key_types: dict[str, str] = {}
        """The types of the key columns of the source's other tables, by name."""
        self.checks: list[CheckReport] = []
        self.staged: Staged | None = None
        self.result: Loaded | None = None
        self.version: kept.Version | None = None
        """The table as it is before this load, if that has been kept."""
        self.warnings: list[MessageLike] = []
        with connection.begin():
            self._past = Past(connection, delivery)
        self.relation, self.previous = self._past.relation, self._past.previous
        self.was_rolled_back = self._past.was_rolled_back

    @property
    def _is_passed_over(self) -> bool:
        return bool(self.result and self.result.was_rolled_back)

    @property
    def begins_batch(self) -> bool:
        """Whether the table exists, and this is its first change in this run."""
        previous = self.previous
        return bool(self.relation) and not (previous and previous.batch == self.delivery.batch)

    @property
    def final_plan(self) -> Plan | None:
        """The plan that fits every value, once the load is staged or found unchanged."""
        known = self.staged or self.result
        return known.plan if known else None

    @property
    def deletes_rows(self) -> bool:
        return self.mode.deletes_rows

    def would_retype(self, key_types: dict[str, str]) -> bool:
        """Return whether its final plan lacks key types of other tables that it can take."""
        plan, keeps_rows = self.final_plan, self.mode.keeps_rows
        needs_staged = keeps_rows or isinstance(self.mode, Child)
        if not plan or (needs_staged and not self.staged) or self._is_passed_over:
            return False
        return bool(differing_keys(plan, key_types, keeps_rows=keeps_rows))

    def is_unchanged(self) -> bool:
        """Return whether the table is as an earlier load of this delivery has left it."""
        with self._step(), self._connection.begin():
            return bool(self._past.same_load(self.mode, is_trial=True))

    def find_earlier(self, *, may_skip: bool = True) -> None:
        """Set `result` if the table has the delivery already. Fail if it must not be loaded."""
        connection, relation, previous = self._connection, self.relation, self.previous
        with self._step(), connection.begin():
            if may_skip and (result := self._past.same_load(self.mode)):
                recovery.abandon_others(connection, self.target, "")
                self.result = result
                return
            if relation:
                self.mode.check_table(relation, previous)
            self.plan = self.mode.new_files(self._past.undone_files)
            self.warnings += self._past.rollback_warnings(self.mode.rolled_back)
            if not self.plan.parts:
                self.result = self._nothing_new(connection)

    def leave_alone(self) -> None:
        """Set `result` for the table of a list whose records bring nothing new."""
        with self._step(), self._connection.begin():
            recovery.abandon_others(self._connection, self.target, "")
            self.result = self._past.same_load(self.mode) or self._nothing_new(self._connection)

    def as_roots(self) -> Roots:
        assert self.staged
        publisher = Publisher(self._connection, self.delivery, self.staged)
        return Roots(self.mode, publisher, self.relation, self._conventions)

    def keeps_key(self, columns: tuple[str, ...]) -> bool:
        """Return whether these columns are sure to tell the rows apart once they are published."""
        assert self.staged
        if self.mode.keeps_rows:
            return {*columns} == {*self.mode.key_columns(self.staged.plan)}
        publisher = Publisher(self._connection, self.delivery, self.staged)
        pending = self.mode.pending(publisher, self.relation, self._conventions)
        return is_key(self._connection, [pending.values[c] for c in columns], f"{pending.rows} s")

    def pass_over(self) -> None:
        """Leave the table as it is, because this delivery was rolled back."""
        self.warnings += self._past.rollback_warnings([t.name for t in self.plan.source_tables])
        with self._step(), self._connection.begin():
            self.result = self._nothing_new(self._connection).replace(was_rolled_back=True)

    def stage(
        self, executor: Executor | None = None, sink_for: Callable[[str], RowSink] | None = None
    ) -> None:
        """Copy the rows into a staging table. Without an executor, this process's threads do.

        With an executor, several tables may be staged at once, so each takes a connection.
        `sink_for` is given the version that the table will have, and its sink gets the rows too.
        If some files prove to be copies, nothing is staged, and the others are due again.
        """
        checks, self.result = self.options.checks, None
        own = self._database.connect() if executor else nullcontext(self._connection)
        with self._step(), own as connection:
            with connection.begin():
                plan = self._read_as_before(connection)
                plan = with_key_types(plan, self.key_types, keeps_rows=self.mode.keeps_rows)
                self.mode.check_plan(plan)
                checked_columns(plan, checks)
                has_limits = self.relation and limited_columns(self.relation)
                has_row_checks = bool(checks.not_null or checks.check or has_limits)
                finds_bad_rows = plan.rejects_bad_rows and has_row_checks
                # The items of a list follow the record that --latest-by picks, by its number.
                picks_rows = bool(nesting_of(plan) and self.options.snapshots.latest_by)
                plan = plan.replace(numbers_rows=finds_bad_rows or picks_rows)
                load_id, resumed = self._begin(connection, plan)
                sink = sink_for(version_of(ledger.entry(connection, load_id))) if sink_for else None
            self._load_id, replaces = load_id, not self.mode.keeps_rows
            staging = Staging(self.target, load_id, resumed, sink, replaces=replaces)
            executor = executor or ThreadExecutor(
                self._database, connection, self.limits.worker_count
            )
            self.staged = staging.fill(executor, connection, plan, self.limits)
            # The checks see the table's types, so the rows that those would cut go first.
            for find in (self._cut_rows, self._failing_rows) if finds_bad_rows else ():
                with connection.begin():
                    found = {} if self._is_misread(self.staged) else find(connection, self.staged)
                if found:
                    log.info("%s: loading again, because some rows are bad", plan.name)
                    staging = Staging(self.target, load_id, None, sink, replaces=replaces)
                    plan = self.staged.plan.with_bad_rows(found)
                    self.staged = staging.fill(executor, connection, plan, self.limits)
            with connection.begin():
                self._pass_over_copies(connection, self.staged)

    def check(self) -> None:
        """Fail unless the staged rows may be published."""
        connection, options, staged = self._connection, self.delivery.options, self.staged
        assert staged
        publisher = Publisher(connection, self.delivery, staged)
        with self._step(), connection.begin():
            run(connection, "SET TRANSACTION READ ONLY")
            check_accounting(connection, staged)
            relation = publisher.describe() if self.relation else None
            losses = self.mode.doubles + (self._losses(publisher, relation) if relation else [])
            if options.force:
                losses = [loss.replace(outcome="forced") for loss in losses]
            declared = []
            if options.checks.declared or options.key:
                pending = self.mode.pending(publisher, relation, self._conventions)
                checks = DeclaredChecks(connection, publisher.target, staged, pending)
                declared = list(checks.run(options.checks))
            self.checks = losses + declared
            if any(result.outcome == "failed" for result in self.checks):
                raise held_back(staged.plan.name, losses, declared)
            if options.key:
                self.mode.check_keys(publisher, pending)

    def publish(self, *, swaps: bool = False) -> None:
        """Change the table, and record that in the ledger, within the caller's transaction.

        If it `swaps`, an existing table gets all but its rows, which come with the swap.
        """
        connection, delivery, staged = self._connection, self.delivery, self.staged
        assert staged
        self._is_swapped = swaps and bool(self.relation)
        publisher = Publisher(connection, delivery, staged, swaps=self._is_swapped)
        with self._step():
            if self.version:
                kept.record(connection, staged.load_id, self.version)
                publisher.earlier_rows = self.version.rows
            elif self.previous and not self.begins_batch:
                publisher.earlier_rows = self.previous.table_rows
            if self.relation:
                self.mode.prepare_replication(publisher)
                published = self.mode.update(publisher, self._conventions)
            else:
                published = self.mode.create(publisher)
            publisher.warnings += self._add_key_and_indexes(staged.plan)
            # A swap has analysed its staging. A feed's later periods are analysed after the last.
            is_later_period = delivery.download.period and self.relation and not self.begins_batch
            if not (self._is_swapped or is_later_period):
                catalog.analyze(connection, delivery.target, len(staged.plan.table_columns))
            entry = self._record(staged, published)
        result = delivery.result(entry, "loaded", staged.plan)
        report = result.report.replace(replaced_files=published.replaced_files)
        warnings = result.warnings + publisher.warnings + self.warnings
        self.result = result.replace(report=report, warnings=warnings)

    def note_horizon(self) -> None:
        """Give the result of a replace its horizon, once the table has its rows."""
        if self.result and not self.mode.keeps_rows:
            horizon = horizon_of_replace(self._connection, self.target)
            self.result = self.result.replace(horizon=horizon)

    def index_unchanged(self) -> None:
        """Give a table that takes no rows its key and indexes, within the caller's transaction."""
        assert self.result
        options, relation = self.delivery.options, self.relation
        assert relation
        if (options.key or options.index) and not self._is_passed_over:
            with self._step():
                plan = with_table_names(self.delivery.plan, relation, self.table_name)
                warnings = self.result.warnings + self._add_key_and_indexes(plan)
                self.result = self.result.replace(warnings=warnings)

    def finish(self) -> None:
        """Tidy the table once its new rows are committed."""
        assert self.staged
        log.info("Loaded %s into %s", counted(self.staged.tally.rows, "row"), self.table_name)
        if self.relation and self.mode.leaves_dead_rows and not self._is_swapped:
            catalog.vacuum(self._connection, self.target, self.table_name)

    def clean_up(self, error: BaseException) -> None:
        """Drop the staging after a final failure, or else keep it, in the caller's transaction."""
        if self._load_id is None:
            return
        reason = str(error.what) if isinstance(error, TablehaulError) else type(error).__name__
        is_final = isinstance(error, Exception) and not isinstance(error, TransientError)
        close = recovery.abandon if is_final else recovery.interrupt
        close(self._connection, self._load_id, reason)
        if isinstance(error, ChecksFailed):
            ledger.update(self._connection, self._load_id, checks=self._check_records())

    @contextmanager
    def _step(self) -> Iterator[None]:
        """Have the block's errors say which table they are about."""
        others = ", nor was any other table" if len(self.delivery.siblings) > 1 else ""
        state = f"{self.target.schema_name}.{self.target.name} was not changed{others}."
        with data_state(state), translate_errors():
            yield

    def _is_misread(self, staged: Staged) -> bool:
        return not self.options.force and any(contradictions(staged.plan, self._conventions))

    def _cut_rows(self, connection: Connection, staged: Staged) -> dict[int, str]:
        tests = misfit_tests(staged.plan.table_columns, self.relation) if self.relation else {}
        return failing_rows(connection, staged.table.sql, tests, staged.tally.room)

    def _failing_rows(self, connection: Connection, staged: Staged) -> dict[int, str]:
        publisher = Publisher(connection, self.delivery, staged)
        values = self.mode.pending(publisher, self.relation, self._conventions).values
        rows = Pending(staged.table.sql, values | {ROW_COLUMN: f"s.{ROW_COLUMN}"})
        return DeclaredChecks(connection, self.target, staged, rows).failing_rows(
            self.options.checks
        )

    def _pass_over_copies(self, connection: Connection, staged: Staged) -> None:
        relation, conventions = self.relation, self._conventions
        if self._is_misread(staged):
            return
        publisher = Publisher(connection, self.delivery, staged)
        if not (rest := self.mode.without_copies(publisher, relation, conventions, self.plan)):
            return
        self.plan, self.staged = rest, None
        if not rest.parts:
            assert relation
            recovery.withdraw(connection, staged.load_id)
            self._load_id = None
            self.mode.on_recorded(connection, relation)
            self.result = self._nothing_new(connection)

    def _losses(self, publisher: Publisher, relation: Relation) -> list[CheckReport]:
        """Return the signs that the delivery is misread or broken, which --force overrules."""
        found = list(contradictions(publisher.plan, self._conventions))
        if found and self.mode.keeps_rows and not self.options.force:
            # Misread values cannot be compared with the table's, as the other checks would.
            self.checks = found
            raise held_back(publisher.plan.name, found, [])
        return found + self.mode.losses(publisher, relation, self._conventions)

    def _add_key_and_indexes(self, plan: Plan) -> list[MessageLike]:
        """Give the table what --key and --index ask for, and return any warnings."""
        columns = self.mode.key_columns(plan)
        warnings = self.mode.add_key(columns) if columns else []
        self.mode.add_indexes(plan)
        return warnings

    def _nothing_new(self, connection: Connection) -> Loaded:
        return self._past.nothing_new(connection, self.plan.copies, self.warnings)

    def _check_records(self) -> list[dict[str, object]]:
        return [result.model_dump() for result in self.checks]

    def _read_as_before(self, connection: Connection) -> Plan:
        """Return the plan that reads the delivery as the table's earlier ones were read."""
        plan, relation, keeps_rows = self.plan, self.relation, self.mode.keeps_rows
        if plan.reading.flatten or plan.reading.unnest:
            plan = self._with_nested_columns(connection, plan)
        if not relation:
            return plan
        adapter = Adapter(relation, self.previous, self.options, keeps_rows=keeps_rows)
        self._conventions = adapter.conventions(connection, self.target, plan)
        return adapter.adapt(plan, self._conventions, self.table_name)

    def _with_nested_columns(self, connection: Connection, plan: Plan) -> Plan:
        relation, keeps_rows = self.relation, self.mode.keeps_rows
        loaded = self.mode.loaded_columns(relation, connection)[0] if relation else {}
        check_flattened_names(plan, loaded if keeps_rows else {})
        if keeps_rows and not isinstance(self.mode, Child):
            for name in loaded.keys() & added_columns(plan):
                query = f"SELECT max({quoted(name)}::bigint) FROM {self.target.sql}"
                plan = with_ids_after(plan, run(connection, query).scalar() or 0)
        return with_absent_fields(plan, loaded, keeps_rows=keeps_rows)

    def _begin(self, connection: Connection, plan: Plan) -> tuple[int, dict[str, Any] | None]:
        """Enter the load in the ledger, or take up the entry of an attempt that was cut short.

        Return the entry's id, and that attempt's recorded plan.
        """
        delivery, target = self.delivery, self.target
        catalog.ensure_schema(connection, target.schema_name)
        options = delivery.options.model_dump(
            mode="json", exclude_defaults=True, exclude={"source", "tables"}
        )
        # Until the load is published, its fingerprint also covers all that the table has a say in.
        fingerprint = plan.resume_key
        facts = {
            "mode": delivery.mode_name,
            "source": delivery.download.address,
            "source_identity": delivery.download.identity,
            "source_sha256": delivery.download.sha256,
            "file": plan.name,
            "selection": delivery.selection,
            "options": {k: redact_url(v) if isinstance(v, str) else v for k, v in options.items()},
            "fingerprint": fingerprint,
            "flow_run_id": delivery.flow_run_id,
            "period": delivery.download.period and str(delivery.download.period),
            "batch": delivery.batch,
        }
        if self._load_id:  # The rows are staged again, with other types.
            ledger.update(connection, self._load_id, **facts)
            return self._load_id, None
        if earlier := recovery.abandon_others(connection, target, fingerprint):
            ledger.update(
                connection, earlier.id, outcome="running", finished_at=None, error=None, **facts
            )
            return earlier.id, earlier.plan
        return ledger.begin(connection, target, **facts), None

    def _record(self, staged: Staged, published: Published) -> Entry:
        """Finish the load's entry in the ledger, and return it."""
        connection, delivery, tally = self._connection, self.delivery, staged.tally
        relation = catalog.describe(connection, delivery.target)
        assert relation
        # A column that was read as text, but that the table casts, needs no warning.
        cast = {name for name, kind in relation.types.items() if kind != "text"}
        columns = [
            column.replace(type=column.type.replace(problem=""))
            if column.type.problem and column.name in cast
            else column
            for column in staged.plan.columns
        ]
        plan = staged.plan.replace(columns=columns)
        plan = plan.replace(warnings=tally.warnings(plan))
        conventions = learned(self._conventions, plan, self.options, published.typed_columns)
        loaded_files.record(connection, staged.load_id, plan.source_tables, staged.rows_by_file)
        ledger.finish(
            connection,
            staged.load_id,
            "loaded",
            relation=delivery.target.sql,
            fingerprint=delivery.fingerprint,
            plan=plan_record(plan),
            habits=conventions.model_dump(exclude_defaults=True),
            warnings=list(map(str, plan.warnings)),
            table_columns=list(relation.types.items()),
            checks=self._check_records(),
            published_in=func.txid_current(),
            snapshot=self._snapshot(relation, published),
            **published.ledger_facts,
            loaded=tally.rows,
            **tally.counts.model_dump(exclude={"rows"}),
        )
        self.mode.on_recorded(connection, relation)
        if self.options.force:
            kept.allow(connection, self.target, delivery.download.period, delivery.checksums)
        if self.begins_batch or not self.relation:
            # Without this version, there would be no way back to the earlier ones.
            count = self.options.keep or 1 if self.version else 0
            kept.prune(connection, self.target, relation.oid, count)
        if published.is_fresh:
            ledger.prune(connection, delivery.target, relation.oid)
        entry = ledger.latest_load(connection, relation.oid)
        assert entry
        return entry

    def _snapshot(self, relation: Relation, published: Published) -> str:
        """Return the snapshot after which others' changes are in no version, and not replaced."""
        earlier = self.version and self.version.snapshot
        if self.previous and not self.begins_batch:
            earlier = self.previous.snapshot
        if earlier and not published.is_fresh:
            return earlier
        return edits.take_snapshot(self._connection, relation.oid)
