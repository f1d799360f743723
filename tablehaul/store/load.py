"""Load one planned file into one table: decide whether to, stage it, and publish it."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row

from tablehaul.errors import TablehaulError, TransientError, stating
from tablehaul.fetch.download import Download
from tablehaul.options import IngestOptions
from tablehaul.phrases import counted
from tablehaul.read.columns import Column
from tablehaul.read.plan import Plan
from tablehaul.read.tally import Tally
from tablehaul.records import Record
from tablehaul.report import Counts, Status, TableReport
from tablehaul.settings import settings
from tablehaul.store import catalog, ledger, publish
from tablehaul.store.catalog import Relation, Target
from tablehaul.store.database import Database, run, translated
from tablehaul.store.staging import Staging

log = logging.getLogger(__name__)

Entry = Row[*tuple[Any, ...]]

_NOT_RECORDED: Any = {
    "parts": {"__all__": {"header": True, "text": {"file", "example"}}},
    "origin": {"rejects"},
}


class Loaded(Record):
    report: TableReport
    target: Target
    database: str
    sources: set[Path]
    """The files that were fetched, which no output may overwrite."""
    plan: Plan
    """The final plan, whose types fit every value."""
    warnings: list[str]


def check_database() -> None:
    with Database().connect() as connection:
        ledger.prepare(connection)


def load_table(
    download: Download, plan: Plan, table: str, options: IngestOptions, flow_run_id: str | None
) -> Loaded:
    target = Target(schema_name=options.schema, name=table)
    with stating(f"{target.schema_name}.{target.name} was not changed."):
        database = Database()
        with database.connect() as connection:
            ledger.prepare(connection)
            return _Load(database, connection, download, plan, target, options).run(flow_run_id)


class _Load:
    def __init__(
        self,
        database: Database,
        connection: Connection,
        download: Download,
        plan: Plan,
        target: Target,
        options: IngestOptions,
    ) -> None:
        self._database = database
        self._connection = connection
        self._download = download
        self._plan = plan
        self._target = target
        self._options = options
        # With --table, the table is whatever these pick, as the source's files come and go.
        picked = options.select or [download.picks]
        self._selection = "\n".join(sorted(picked)) if options.table else None
        with connection.begin():
            self._name = catalog.display_name(connection, target)
            self._database_name = run(connection, "SELECT current_database()").scalar_one()

    def run(self, flow_run_id: str | None) -> Loaded:
        connection, target = self._connection, self._target
        with connection.begin():
            catalog.take_turn(connection, target)
            run(connection, f"SET lock_timeout = {max(1, int(settings().timeout * 1000))}")
        with connection.begin():
            # It is this run's turn, so whoever began these is gone.
            self._abandon(ledger.unfinished(connection, target), "The run ended unexpectedly.")
        with connection.begin():
            relation = catalog.describe(connection, target)
            previous = ledger.latest(connection, target)
            if not (relation and previous and previous.oid == relation.oid):
                previous = None
            if relation and previous and self._is_unchanged(previous, relation):
                log.info("%s is unchanged: no load", self._name)
                return self._result(previous, "unchanged", [])
            if relation:
                self._check_may_replace(previous, relation)
            catalog.ensure_schema(connection, target.schema_name)
            load_id = ledger.begin(
                connection,
                target,
                mode="replace",
                source=self._download.address,
                source_identity=self._download.identity,
                source_sha256=self._download.sha256,
                file=self._plan.name,
                selection=self._selection,
                fingerprint=self._plan.key,
                flow_run_id=flow_run_id,
            )
        staging = Staging(target, load_id)
        try:
            with translated():
                plan, tally = staging.fill(
                    self._database, connection, self._plan, self._options.limits
                )
                result = self._publish(staging, plan, tally, replacing=relation is not None)
        except BaseException as error:
            self._clean_up(load_id, error)
            raise
        log.info("Loaded %s into %s", counted(tally.rows, "row"), self._name)
        if relation:
            self._vacuum()
        return result

    def _is_unchanged(self, previous: Entry, relation: Relation) -> bool:
        if self._options.force or previous.fingerprint != self._plan.key:
            return False
        # With --mode, another source takes the table over, and that has to be recorded.
        if self._options.mode and previous.source_identity != self._download.identity:
            return False
        columns = self._recorded_plan(previous).table_columns
        return (
            all(relation.columns.get(column.name) == column.type for column in columns)
            and catalog.count_rows(self._connection, self._target) == previous.loaded
        )

    def _recorded_plan(self, entry: Entry) -> Plan:
        recorded = {key: [Column(**c) for c in entry.plan[key]] for key in ("columns", "extras")}
        return self._plan.but(**recorded)

    def _check_may_replace(self, previous: Entry | None, relation: Relation) -> None:
        publish.check_replaceable(self._name, relation)
        if self._options.mode:
            return
        if not previous:
            why = "tablehaul did not load it"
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
            "To overwrite it, pass --mode replace; to keep both, pass --table or --schema.",
        )

    def _publish(self, staging: Staging, plan: Plan, tally: Tally, *, replacing: bool) -> Loaded:
        connection, target, columns = self._connection, self._target, plan.table_columns
        changes = []
        with connection.begin() as transaction:
            if replacing:
                self._check_not_emptied(tally)
                changes = publish.replace(connection, staging.table, target, self._name, columns)
            else:
                publish.create(connection, staging.table, target, columns)
            run(connection, f"ANALYZE {target.sql}")
            ledger.finish(
                connection,
                staging.load_id,
                "loaded",
                relation=target.sql,
                plan=plan.model_dump(mode="json", exclude=_NOT_RECORDED),
                warnings=tally.warnings(plan),
                loaded=tally.rows,
                **tally.counts.model_dump(exclude={"rows"}),
            )
            entry = ledger.latest(connection, target)
            assert entry
            try:
                with translated():
                    transaction.commit()
            except TransientError as error:
                error.state = f"{self._name} has all its old rows or all the new; a rerun tells."
                raise
        notes = [f"{self._name} follows the file's columns: {'; '.join(changes)}."]
        return self._result(entry, "loaded", notes if changes else [])

    def _check_not_emptied(self, tally: Tally) -> None:
        if tally.rows or self._options.force:
            return
        if rows := catalog.count_rows(self._connection, self._target):
            raise TablehaulError(
                f"{self._plan.name} has no rows, and {self._name} has {rows:,}.",
                "To empty the table, pass --force.",
            )

    def _result(self, entry: Entry, status: Status, notes: list[str]) -> Loaded:
        plan = self._recorded_plan(entry)
        counts = Counts.model_validate({**entry._mapping, "rows": entry.loaded})
        report = plan.report(self._name, status, entry.id, counts)
        return Loaded(
            report=report,
            target=self._target,
            database=self._database_name,
            sources={member.file.path.resolve() for member in self._download.files},
            plan=plan,
            warnings=[*entry.warnings, *notes],
        )

    def _abandon(self, load_ids: list[int], reason: str) -> None:
        for load_id in load_ids:
            Staging(self._target, load_id).discard(self._connection)
            ledger.finish(self._connection, load_id, "failed", error=reason)

    def _clean_up(self, load_id: int, error: BaseException) -> None:
        """If the connection is gone, the next run on this table does it."""
        reason = error.what if isinstance(error, TablehaulError) else type(error).__name__
        with suppress(TablehaulError), translated(), self._connection.begin():
            if load_id in ledger.unfinished(self._connection, self._target):
                self._abandon([load_id], reason)

    def _vacuum(self) -> None:
        """Let the next replace reuse the old rows' space."""
        try:
            with translated():
                self._connection.execution_options(isolation_level="AUTOCOMMIT")
                run(self._connection, f"VACUUM (SKIP_LOCKED, TRUNCATE false) {self._target.sql}")
        except TablehaulError as error:
            log.warning("%s was loaded, but not vacuumed. %s", self._name, error.what)
