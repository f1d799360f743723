"""Filling a staging table in parallel, under types that fit every value."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import Reject
from tablehaul.messages import listed
from tablehaul.options import Limits
from tablehaul.plan.batches import chunks_of
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.tally import Tally
from tablehaul.records.base import key_of
from tablehaul.runtime.progress import track
from tablehaul.store import ledger
from tablehaul.store.copying import PART_COLUMN, ROW_COLUMN, Executor, Job, bundles, insert_rejects
from tablehaul.store.ledger import recovery
from tablehaul.store.ledger.recorded_plan import plan_record, with_recorded_columns
from tablehaul.store.postgres.catalog import Target, count_rows, exists, is_unlogged
from tablehaul.store.postgres.database import quoted, run
from tablehaul.store.postgres.replication import may_replicate
from tablehaul.store.postgres.swap import can_swap

log = logging.getLogger(__name__)

_REJECT_BYTES = 1 << 18
# Revising the plan early only saves time, and is costly for wide tables. It is always revised at
# the end.
_JOBS_BETWEEN_REVISIONS = 8

TakeRows = Callable[[pa.RecordBatch], None]
RowSink = Callable[[Plan], AbstractContextManager[TakeRows]]
"""A context for each pass under a plan, which takes the staged rows in their order."""


def types_of(plan: Plan) -> list[tuple[str, str]]:
    return [(column.name, column.type.name) for column in plan.table_columns]


class Staged:
    """A full staging table, with its final plan and the totals of what was read.

    It is no dataclass, since Prefect would search one's every field for futures.
    """

    def __init__(self, table: Target, load_id: int, plan: Plan, tally: Tally) -> None:
        self.table = table
        self.load_id = load_id
        self.plan = plan
        self.tally = tally

    @property
    def rows_by_file(self) -> dict[str, int]:
        """Each file's number of rows, unless a transform has mixed those of several."""
        names = [table.name for table in self.plan.source_tables]
        counts = self.tally.rows_by_part
        return dict(zip(names, counts, strict=True)) if len(names) == len(counts) else {}

    def drop_numbering(self, connection: Connection) -> None:
        """Drop the columns that only staging has."""
        if self.plan.numbers_parts:
            run(connection, f"ALTER TABLE {self.table.sql} DROP COLUMN {PART_COLUMN}")
        if self.plan.numbers_rows:
            run(connection, f"ALTER TABLE {self.table.sql} DROP COLUMN {ROW_COLUMN}")


class Staging:
    """A staging table in the target's schema, where it gets that schema's default privileges.

    It is logged only if it is likely to become the table. Rows that are copied into an existing
    table are logged there. Where tables may be replicated it is unlogged too, since no publication
    includes such a table.
    """

    def __init__(
        self,
        target: Target,
        load_id: int,
        resumed: dict[str, Any] | None,
        sink: RowSink | None,
        *,
        replaces: bool,
    ) -> None:
        """Resume under the recorded plan `resumed`, if an earlier attempt has committed chunks."""
        self._replaces = replaces
        self._sink = sink
        self.load_id = load_id
        self._target = target
        self._resumed = resumed

    def fill(
        self, executor: Executor, connection: Connection, plan: Plan, limits: Limits
    ) -> Staged:
        """Stage all the plan's records."""
        plan = plan.replace(chunk_bytes=limits.chunk_bytes or plan.chunk_bytes)
        if self._resumed:
            plan = with_recorded_columns(plan, self._resumed)
            with connection.begin():
                is_exposed = may_replicate(connection) and not is_unlogged(
                    connection, self._table_for(plan)
                )
            if not is_exposed:
                log.info("%s: going on from the chunks of load %s", plan.name, self.load_id)
                staged = self._fill(executor, connection, plan, limits, resumes=True)
                with connection.begin():
                    if count_rows(connection, staged.table) == staged.tally.rows:
                        return staged
                # A server that crashes empties its unlogged tables, but keeps the chunks' marks.
                log.info("%s: loading again, because the server has lost chunks", plan.name)
        return self._fill(executor, connection, plan, limits, resumes=False)

    def _fill(
        self,
        executor: Executor,
        connection: Connection,
        plan: Plan,
        limits: Limits,
        *,
        resumes: bool,
    ) -> Staged:
        for number in range(plan.most_passes):
            table = self._table_for(plan)
            if number or not resumes:
                self._create(connection, table, plan)
            with self._sink(plan) if self._sink else nullcontext(None) as take:
                tally, is_complete = self._copy_chunks(executor, table, plan, limits, take)
            final = tally.final_plan()
            if is_complete and final.conversions == plan.conversions:
                if plan.origin:
                    self._copy_source_rejects(connection, plan.origin.rejects.path)
                return Staged(table, self.load_id, tally.with_statistics(final), tally)
            changed = [
                f"{new.name} {new.type.name}"
                for old, new in zip(plan.columns, final.columns, strict=True)
                if old.type.conversion != new.type.conversion
            ]
            why = "some rows are bad" if final.bad_rows != plan.bad_rows else ""
            why = why or f"later rows need {listed(changed)}"
            log.info("%s: loading again, because %s", plan.name, why)
            plan = final if final.bad_rows != plan.bad_rows else final.replace(examined=plan.size)
        raise TablehaulError(
            f"{plan.name} gave different values when it was read again.",
            "Run again once it is completely written.",
        )

    def _table_for(self, plan: Plan) -> Target:
        """Name a table for each plan, so that no straggler of an earlier plan can add to it."""
        digest = key_of(plan.conversions, plan.chunk_bytes)[:8]
        return self._target.replace(name=f"_tablehaul_staging_{self.load_id}_{digest}")

    def _create(self, connection: Connection, table: Target, plan: Plan) -> None:
        """Create an empty staging table, in place of any that this load had."""
        with connection.begin():
            recovery.discard_staging(connection, self.load_id)
            columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types_of(plan))
            columns += f", {ROW_COLUMN} bigint" if plan.numbers_rows else ""
            columns += f", {PART_COLUMN} integer" if plan.numbers_parts else ""
            if exists(connection, self._target):
                is_logged = self._replaces and can_swap(connection, self._target, types_of(plan))
            else:
                is_logged = not may_replicate(connection)
            kind = "TABLE" if is_logged else "UNLOGGED TABLE"
            run(connection, f"CREATE {kind} {table.sql} ({columns})")
            ledger.update(connection, self.load_id, staging=table.name, plan=plan_record(plan))

    def _copy_chunks(
        self, executor: Executor, table: Target, plan: Plan, limits: Limits, take: TakeRows | None
    ) -> tuple[Tally, bool]:
        """Copy chunks until the plan proves wrong, and from there on only count their values.

        Return the totals, and whether every chunk was copied.
        """
        tally = Tally(plan, limits)
        newer: Plan | None = None

        def jobs() -> Iterator[Job]:
            for chunks in bundles(chunks_of(plan), executor.job_bytes):
                if newer:
                    # The newer plan knows more columns to be text, which need no examining.
                    yield Job([replace(c, plan=newer) for c in chunks], None, self.load_id)
                else:
                    yield Job(chunks, table, self.load_id, returns_rows=bool(take))

        with track(f"Loading {plan.name}", plan.size) as advance, executor.run(jobs()) as results:
            for index, (job, batches) in enumerate(results):
                for chunk, batch in zip(job.chunks, batches, strict=True):
                    tally.add(chunk, batch)
                    advance(chunk.size)
                if take and (rows := [batch.rows for batch in batches if batch.rows is not None]):
                    take(rows[0] if len(rows) == 1 else pa.concat_batches(rows))
                has_failed = not (newer or batches[-1].is_staged)
                is_due = job.chunks[-1].end > plan.examined and index % _JOBS_BETWEEN_REVISIONS == 0
                if has_failed or is_due:
                    revised = plan.revise(tally.type_counts)
                    if has_failed or newer or revised.conversions != plan.conversions:
                        newer = revised
        return tally, not newer

    def _copy_source_rejects(self, connection: Connection, path: Path) -> None:
        """Enter the rejects that were set aside before a transform saw the rows."""
        with connection.begin(), path.open("rb") as file:
            own = (ledger.rejects.c.load_id == self.load_id) & (ledger.rejects.c.ordinal >= 0)
            connection.execute(ledger.rejects.delete().where(own))
            while lines := file.readlines(_REJECT_BYTES):
                rejects = [Reject(*json.loads(line)) for line in lines]
                insert_rejects(connection, self.load_id, rejects)
