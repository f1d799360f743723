"""Load planned files into one table: decide whether to, stage them, and publish them."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError, TransientError, stating
from tablehaul.fetch.address import shown
from tablehaul.messages import counted
from tablehaul.options import IngestOptions
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.tally import Tally
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import Download
from tablehaul.report import Counts, Status, TableReport
from tablehaul.runtime.settings import settings
from tablehaul.store import catalog, ledger, loaded_files, merge, recovery
from tablehaul.store.catalog import Relation, Target
from tablehaul.store.copying import Executor, Threads
from tablehaul.store.database import Database, run, translated
from tablehaul.store.ledger import Entry
from tablehaul.store.publish import Publisher, check_target
from tablehaul.store.saved_conventions import Habits, adapted
from tablehaul.store.staging import Staging

log = logging.getLogger(__name__)

# Without these, the server would keep the turn of a client that has vanished for hours.
_KEEP_ALIVE = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6"
)


class Loaded(Record):
    report: TableReport
    target: Target
    database: str
    sources: set[Path]
    """The files that were fetched, which no output may overwrite."""
    plan: Plan
    """The final plan, whose types fit every value."""
    version: str
    """Changes whenever tablehaul changes the table."""
    warnings: list[str]


def check_database() -> None:
    with Database().connect() as connection:
        ledger.prepare(connection)
        recovery.sweep(connection)


def load_table(
    download: Download,
    plan: Plan,
    table: str,
    options: IngestOptions,
    flow_run_id: str | None,
    executor: Executor | None = None,
) -> Loaded:
    """Without a executor, this process's threads load the chunks."""
    target = Target(schema_name=options.schema, name=table)
    with stating(f"{target.schema_name}.{target.name} was not changed."):
        database = Database()
        with database.connect() as connection:
            ledger.prepare(connection)
            executor = executor or Threads(database, options.limits.worker_count)
            return _Load(executor, connection, download, plan, target, options).run(flow_run_id)


class _Load:
    def __init__(
        self,
        executor: Executor,
        connection: Connection,
        download: Download,
        plan: Plan,
        target: Target,
        options: IngestOptions,
    ) -> None:
        self._crew = executor
        self._connection = connection
        self._download = download
        self._plan = plan
        self._target = target
        self._options = options
        self._mode = options.mode or "replace"
        self._fingerprint = key_of(plan.key, self._mode, options.key)
        # With --table, the table is whatever these pick, as the source's files come and go.
        picked = options.select or [download.picks]
        self._selection = "\n".join(sorted(picked)) if options.table else None
        with connection.begin():
            self._name = catalog.display_name(connection, target)
            self._database_name = run(connection, "SELECT current_database()").scalar_one()

    def run(self, flow_run_id: str | None) -> Loaded:
        connection, target = self._connection, self._target
        with connection.begin():
            run(connection, _KEEP_ALIVE)
            catalog.lock_table(connection, target)
            run(connection, f"SET lock_timeout = {max(1, int(settings().timeout * 1000))}")
        with connection.begin():
            relation = catalog.describe(connection, target)
            previous = ledger.latest(connection, relation.oid) if relation else None
            if (
                done := relation
                and previous
                and self._already_done(previous, relation, flow_run_id)
            ):
                recovery.resumable(connection, target, "")
                return done
            if relation:
                check_target(self._name, relation, self._mode)
                self._check_may_replace(previous)
            plan: Plan | None = self._plan
            if self._mode == "append":
                marks = loaded_files.marks_in(connection, target)
                plan = loaded_files.unseen(self._plan, marks, self._name, force=self._options.force)
            if not plan:
                assert previous
                return self._nothing_new(previous)
            habits = self._habits(previous, relation)
            plan = adapted(plan, habits, relation if self._mode != "replace" else None, self._name)
            merge.key_columns(self._options.key, plan.table_columns, plan.name)
            staging = self._begin(plan, flow_run_id)
        try:
            with translated():
                plan, tally = staging.fill(self._crew, connection, plan, self._options.limits)
                result = self._publish(staging, plan, tally, habits, is_new=relation is None)
        except BaseException as error:
            self._clean_up(staging.load_id, error)
            raise
        log.info("Loaded %s into %s", counted(tally.rows, "row"), self._name)
        if relation and self._mode != "append":
            self._vacuum()
        return result

    def _already_done(
        self, previous: Entry, relation: Relation, flow_run_id: str | None
    ) -> Loaded | None:
        if previous.fingerprint != self._fingerprint:
            return None
        if flow_run_id and previous.flow_run_id == flow_run_id:
            return self._result(previous, "loaded")  # Only the answer to its COMMIT was lost.
        # With --mode, another source takes the table over, and that has to be recorded.
        takes_over = self._options.mode and previous.source_identity != self._download.identity
        if self._options.force or takes_over or self._mode == "append":
            return None
        if not (
            dict(previous.table_columns).items() <= relation.types.items()
            and catalog.count_rows(self._connection, self._target) == previous.table_rows
        ):
            return None
        log.info("%s is unchanged: no load", self._name)
        return self._result(previous, "unchanged")

    def _nothing_new(self, previous: Entry) -> Loaded:
        log.info("%s already has these rows: no load", self._name)
        result = self._result(previous, "unchanged")
        nothing = dict.fromkeys(Counts.model_fields, 0)
        rows = catalog.count_rows(self._connection, self._target)
        report = result.report.replace(**nothing, mode="append", merged=None, table_rows=rows)
        return result.replace(
            report=report,
            version=key_of(result.version, rows) if rows != previous.table_rows else result.version,
            warnings=[],
        )

    def _check_may_replace(self, previous: Entry | None) -> None:
        if self._options.mode:
            return
        if not previous:
            why = "tablehaul did not load it"
        elif previous.mode != "replace":
            why = f"it was last loaded with --mode {previous.mode}"
        elif previous.source_identity != self._download.identity:
            why = f"it was loaded from another source, {previous.source}"
        elif previous.file != self._plan.name and (
            self._selection is None or previous.selection != self._selection
        ):
            why = f"it was loaded from another file of this source, {previous.file}"
        else:
            return
        raise TablehaulError(
            f"{self._name} already exists, and {why}.",
            "Pass --mode replace, append or merge; or to keep both, --table or --schema.",
        )

    def _habits(self, previous: Entry | None, relation: Relation | None) -> Habits:
        if not (previous and relation and previous.habits):
            return Habits()
        habits = Habits(**previous.habits)
        if self._mode != "replace":
            return habits.checked(self._connection, self._target, relation)
        # Another source that takes the table over has its own ways.
        return habits if previous.source_identity == self._download.identity else Habits()

    def _begin(self, plan: Plan, flow_run_id: str | None) -> Staging:
        connection, target = self._connection, self._target
        catalog.ensure_schema(connection, target.schema_name)
        options = self._options.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
        facts = {
            "mode": self._mode,
            "source": self._download.address,
            "source_identity": self._download.identity,
            "source_sha256": self._download.sha256,
            "file": plan.name,
            "selection": self._selection,
            "options": {k: shown(v) if isinstance(v, str) else v for k, v in options.items()},
            # Until it is published, also all that the table has a say in.
            "fingerprint": key_of(plan.key, plan.usual, plan.reading, plan.columns),
            "flow_run_id": flow_run_id,
        }
        if earlier := recovery.resumable(connection, target, str(facts["fingerprint"])):
            ledger.update(
                connection, earlier.id, outcome="running", finished_at=None, error=None, **facts
            )
            return Staging(target, earlier.id, earlier.plan)
        return Staging(target, ledger.begin(connection, target, **facts))

    def _publish(
        self, staging: Staging, plan: Plan, tally: Tally, habits: Habits, *, is_new: bool
    ) -> Loaded:
        connection, target = self._connection, self._target
        publisher = Publisher(
            connection, staging.table, target, self._name, plan, tally.rows, self._options
        )
        with connection.begin() as transaction:
            if is_new:
                published = publisher.create()
            elif self._mode == "replace":
                published = publisher.replace()
            else:
                published = publisher.add(habits.untyped)
            catalog.analyze(connection, target, len(plan.table_columns))
            relation = catalog.describe(connection, target)
            assert relation
            # A column that was read as text, but that the table casts, needs no warning.
            cast = {name for name, kind in relation.types.items() if kind != "text"}
            plan = plan.replace(
                columns=[c.replace(problem="") if c.name in cast else c for c in plan.columns]
            )
            loaded_files.record(connection, staging.load_id, plan)
            ledger.finish(
                connection,
                staging.load_id,
                "loaded",
                relation=target.sql,
                fingerprint=self._fingerprint,
                plan=plan.recorded(),
                habits=habits.after(plan, published.made).model_dump(),
                warnings=tally.warnings(plan),
                table_columns=list(relation.types.items()),
                table_rows=published.table_rows,
                is_fresh=published.is_fresh,
                inserted=published.inserted,
                updated=published.updated,
                loaded=tally.rows,
                **tally.counts.model_dump(exclude={"rows"}),
            )
            entry = ledger.latest(connection, relation.oid)
            assert entry
            try:
                with translated():
                    transaction.commit()
            except TransientError as error:
                error.state = f"{self._name} has all its old rows or all the new; a rerun tells."
                raise
        self._plan = plan
        result = self._result(entry, "loaded")
        return result.replace(warnings=result.warnings + published.notes)

    def _result(self, entry: Entry, status: Status) -> Loaded:
        plan = self._plan.as_recorded(entry.plan)
        facts: dict[str, Any] = {**entry._mapping, "rows": entry.loaded}
        report = plan.report(self._name, status, entry.id, Counts.model_validate(facts))
        types = dict(entry.table_columns)
        report = report.replace(
            mode=entry.mode,
            table_rows=entry.table_rows,
            columns=[column.replace(type=types[column.name]) for column in report.columns],
        )
        if entry.inserted is not None:
            written = (entry.inserted, entry.updated) if status == "loaded" else (0, 0)
            counts = (*written, entry.loaded - sum(written))
            report = report.replace(
                merged=dict(zip(("inserted", "updated", "unchanged"), counts, strict=True))
            )
        return Loaded(
            report=report,
            target=self._target,
            database=self._database_name,
            sources={member.file.path.resolve() for member in self._download.files},
            plan=plan,
            version=key_of(entry.id, entry.finished_at.timestamp()),
            warnings=entry.warnings,
        )

    def _clean_up(self, load_id: int, error: BaseException) -> None:
        """What an interruption leaves is kept, to be resumed. The connection may be gone."""
        reason = error.what if isinstance(error, TablehaulError) else type(error).__name__
        is_final = isinstance(error, Exception) and not isinstance(error, TransientError)
        close = recovery.abandon if is_final else recovery.interrupt
        with suppress(TablehaulError), translated():
            self._connection.rollback()
            with self._connection.begin():
                close(self._connection, load_id, reason)

    def _vacuum(self) -> None:
        """Let the next load reuse the old rows' space."""
        try:
            with translated():
                self._connection.execution_options(isolation_level="AUTOCOMMIT")
                run(self._connection, f"VACUUM (SKIP_LOCKED, TRUNCATE false) {self._target.sql}")
        except TablehaulError as error:
            log.warning("%s was loaded, but not vacuumed. %s", self._name, error.what)
