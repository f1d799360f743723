"""Fill a staging table from a file, in parallel, under types that fit every value."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.options import Limits
from tablehaul.plan.batches import Reject, chunks_of
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.tally import Tally
from tablehaul.records.base import key_of
from tablehaul.runtime.progress import track
from tablehaul.store import ledger, recovery
from tablehaul.store.catalog import Target, count_rows
from tablehaul.store.copying import Executor, Job, bundles, insert_rejects
from tablehaul.store.database import quoted, run

log = logging.getLogger(__name__)

_REJECT_BYTES = 1 << 18
# Only an early warning, and costly for wide tables: the plan is revised at the end in any case.
_JOBS_BETWEEN_REVISIONS = 8


class Staging:
    """A logged table in the target's schema, so that it has that schema's default privileges."""

    def __init__(self, target: Target, load_id: int, begun: dict[str, Any] | None = None) -> None:
        """`begun` is the plan under which an earlier attempt has committed chunks."""
        self.load_id = load_id
        self.table = target
        self._begun = begun

    def _prepare(self, connection: Connection, plan: Plan, *, afresh: bool) -> None:
        # A name of its own for each plan, so that no straggler of an earlier one can add to it.
        digest = key_of([column.conversion for column in plan.columns], plan.chunk_bytes)[:8]
        self.table = self.table.replace(name=f"_tablehaul_staging_{self.load_id}_{digest}")
        if afresh:
            with connection.begin():
                recovery.discard_staging(connection, self.load_id)
                columns = ", ".join(f"{quoted(c.name)} {c.type}" for c in plan.table_columns)
                run(connection, f"CREATE TABLE {self.table.sql} ({columns})")
                ledger.update(
                    connection, self.load_id, staging=self.table.name, plan=plan.recorded()
                )

    def fill(
        self, executor: Executor, connection: Connection, plan: Plan, limits: Limits
    ) -> tuple[Plan, Tally]:
        """Load all the files. One wrong guess or many, they are read at most twice."""
        plan = plan.replace(chunk_bytes=limits.chunk_bytes or plan.chunk_bytes)
        if self._begun:
            log.info("%s: going on from the chunks of load %s", plan.name, self.load_id)
            plan = plan.as_recorded(self._begun)
        for attempt in range(2):
            self._prepare(connection, plan, afresh=bool(attempt or not self._begun))
            tally, complete = self._pass(executor, plan, limits)
            final = tally.final_plan()
            if complete and final.converts_like(plan):
                with connection.begin():
                    if plan.origin:
                        self._keep_rejects(connection, plan.origin.rejects.path)
                    self._check(connection, plan, tally)
                return tally.measured(final), tally
            changed = [
                f"{new.name} {new.type}"
                for old, new in zip(plan.columns, final.columns, strict=True)
                if old.conversion != new.conversion
            ]
            log.info("%s: loading again, because later rows need %s", plan.name, listed(changed))
            plan = final.replace(examined=plan.size)
        raise TablehaulError(
            f"{plan.name} gave different values when it was read again.",
            "Run again once it is completely written.",
        )

    def _pass(self, executor: Executor, plan: Plan, limits: Limits) -> tuple[Tally, bool]:
        """Copy chunks until the plan proves wrong, and from there on only gather evidence."""
        tally = Tally(plan, limits)
        newer: Plan | None = None

        def jobs() -> Iterator[Job]:
            for chunks in bundles(chunks_of(plan), executor.job_bytes):
                if newer:
                    # It knows more columns to be text, which need no examining.
                    yield Job([replace(c, plan=newer) for c in chunks], None, self.load_id)
                else:
                    yield Job(chunks, self.table, self.load_id)

        with track(f"Loading {plan.name}", plan.size) as advance, executor.do(jobs()) as results:
            for index, (job, batches) in enumerate(results):
                for chunk, batch in zip(job.chunks, batches, strict=True):
                    tally.add(chunk, batch)
                    advance(chunk.size)
                has_failed = not (newer or batches[-1].is_staged)
                is_due = job.chunks[-1].end > plan.examined and index % _JOBS_BETWEEN_REVISIONS == 0
                if has_failed or is_due:
                    revised = plan.revised(tally.evidence)
                    if has_failed or newer or not revised.converts_like(plan):
                        newer = revised
        return tally, not newer

    def _keep_rejects(self, connection: Connection, path: Path) -> None:
        connection.execute(ledger.rejects.delete().where(ledger.rejects.c.load_id == self.load_id))
        with path.open("rb") as file:
            while lines := file.readlines(_REJECT_BYTES):
                rejects = [Reject(*json.loads(line)) for line in lines]
                insert_rejects(connection, self.load_id, rejects)

    def _check(self, connection: Connection, plan: Plan, tally: Tally) -> None:
        """Records read = loaded + rejected + dropped, by the database's own count."""
        chunks, rejects = ledger.chunks.c, ledger.rejects.c
        covered = select(func.coalesce(func.sum(chunks.end_byte - chunks.start_byte), 0))
        found = (
            count_rows(connection, self.table),
            connection.scalar(select(func.count()).where(rejects.load_id == self.load_id)),
            connection.scalar(covered.where(chunks.load_id == self.load_id)),
        )
        expected = (
            tally.rows,
            tally.rejected + (plan.origin.rejected if plan.origin else 0),
            plan.size,
        )
        if found != expected:
            counts = "{:,} rows and {:,} rejects from {:,} bytes"
            raise TablehaulError(
                f"{plan.name} gave {counts.format(*expected)}, but the database has"
                f" {counts.format(*found)}.",
                f"Check that nothing else writes to {self.table.name}, and run again.",
            )
