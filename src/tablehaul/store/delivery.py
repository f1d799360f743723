"""What one load brings to one table, and what it leaves."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Text, literal_column, select

from tablehaul.messages import MessageLike
from tablehaul.options import LoadOptions
from tablehaul.plan.links import lacks_links
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import Download
from tablehaul.records.partitions import partitioned_folder
from tablehaul.report import (
    SHOWN_REJECT_CHARACTERS,
    SHOWN_REJECTS,
    CheckReport,
    Counts,
    RejectReport,
    Status,
    TableReport,
)
from tablehaul.store.ledger import Entry, rejects
from tablehaul.store.ledger.horizons import Horizon
from tablehaul.store.ledger.recorded_plan import recorded_plan, with_recorded_columns
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.postgres.database import first_characters


class Loaded(Record):
    """The result of a load, from which the table's files are written."""

    report: TableReport
    target: Target
    database: str
    source: str
    """The source's address."""
    sources: set[Path]
    """The fetched files, which no output may overwrite."""
    plan: Plan
    """The final plan, whose types fit every value."""
    version: str
    """A digest that changes whenever tablehaul changes the table."""
    warnings: list[MessageLike]
    equals_source: bool = False
    """Whether the table has just the plan's rows, whose order its files then keep."""
    was_rolled_back: bool = False
    """Whether the delivery was passed over for that reason."""
    horizon: Horizon | None = None
    """After a replace, the rows before this horizon are the source's."""


@dataclass(frozen=True)
class Delivery:
    """A planned source, its target table, and that table's options."""

    download: Download
    plan: Plan
    target: Target
    options: LoadOptions
    flow_run_id: str | None
    batch: str
    """A key that the loads of one run share."""
    table_name: str
    """The target's name in messages."""
    database_name: str
    siblings: frozenset[Target]
    """All the source's tables, which are published together."""
    started_at: datetime
    """When they were locked, by the database's clock."""

    @property
    def mode_name(self) -> str:
        return self.options.load_mode

    @property
    def checksums(self) -> set[str]:
        return {table.sha256 for table in self.plan.source_tables}

    @property
    def fingerprint(self) -> str:
        """Equal for deliveries that bring the same rows in the same way."""
        key = key_of(self.plan.key, self.mode_name, self.options.key)
        # A new check makes a load run again, or else the table's rows would never have met it.
        declared = self.options.checks.declared
        declared |= self.options.snapshots.model_dump(exclude_defaults=True)
        if period := self.download.period:
            declared["period"] = str(period)
        return key_of(key, declared) if declared else key

    @property
    def selection(self) -> str | None:
        """What picks the table's files as they come and go, with --table or partitions."""
        picked = self.options.select or [self.download.picks]
        has_partitions = partitioned_folder(self.plan.name) is not None
        return "\n".join(sorted(picked)) if self.options.table or has_partitions else None

    def result(self, entry: Entry, status: Status, plan: Plan | None = None) -> Loaded:
        """Return the result that a ledger entry tells of. `plan` has the files that it loaded."""
        plan = with_recorded_columns(plan or self.plan, entry.plan)
        return Loaded(
            report=_report_of(entry, self.table_name, status, plan),
            target=self.target,
            database=self.database_name,
            source=self.download.address,
            sources=self.download.paths,
            plan=plan,
            version=version_of(entry),
            warnings=entry.plan["warnings"],
            equals_source=entry.mode == "replace" and not lacks_links(plan),
        )


def as_it_stands(connection: Connection, target: Target, latest: Entry, mode: str) -> Loaded:
    """Return the result of a run in this mode that has brought the table nothing."""
    plan, rows = recorded_plan(latest.plan), catalog.count_rows(connection, target)
    report = _report_of(latest, catalog.display_name(connection, target), "unchanged", plan)
    zeros = dict.fromkeys((*Counts.model_fields, "superseded", "missing"), 0)
    version = version_of(latest)
    return Loaded(
        report=report.replace(**zeros, merged=None, checks=[], table_rows=rows, mode=mode),
        target=target,
        database=catalog.database_name(connection),
        source=latest.source,
        sources=set(),
        plan=plan,
        version=version if rows == latest.table_rows else key_of(version, rows),
        warnings=[],
    )


def _report_of(entry: Entry, table: str, status: Status, plan: Plan) -> TableReport:
    facts: dict[str, Any] = {**entry._mapping, "rows": entry.loaded}
    report = plan.report(table, status, entry.id, Counts.model_validate(facts))
    types = dict(entry.table_columns)
    report = report.replace(
        mode=entry.mode,
        checks=[CheckReport(**result) for result in entry.checks or ()],
        table_rows=entry.table_rows,
        columns=[column.replace(type=types[column.name]) for column in report.columns],
    )
    return report if entry.inserted is None else _with_changes(report, entry)


def version_of(entry: Entry) -> str:
    """Return the version that a load gives its table, which is known from the load's start."""
    return key_of(entry.id, entry.started_at.timestamp())


def _with_changes(report: TableReport, entry: Entry) -> TableReport:
    """Return the report with what a merge or a history did to the rows, if it was just loaded."""
    inserted, updated, removed = entry.inserted, entry.updated, entry.removed or 0
    superseded, missing = entry.superseded or 0, entry.missing or 0
    if report.status != "loaded":
        inserted, updated, removed, missing = 0, 0, 0, missing - removed
    unchanged = entry.loaded - inserted - updated - superseded
    return report.replace(
        merged={"inserted": inserted, "updated": updated, "unchanged": unchanged},
        superseded=superseded,
        missing=missing,
        removed=removed,
    )


def with_rejects(connection: Connection, loaded: Loaded) -> Loaded:
    if not loaded.report.rejected:
        return loaded
    start = literal_column(first_characters("raw", 4 * SHOWN_REJECT_CHARACTERS), Text)
    query = (
        select(rejects.c.file, rejects.c.line, start, rejects.c.reason)
        .where(rejects.c.load_id == loaded.report.load_id)
        .order_by(*rejects.primary_key)
        .limit(SHOWN_REJECTS)
    )
    found = [RejectReport.of(*row) for row in connection.execute(query)]
    return loaded.replace(report=loaded.report.replace(rejects=found))
