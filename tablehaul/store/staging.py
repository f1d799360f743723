"""Fill a staging table from a file, in parallel, under types that fit every value."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

import pyarrow as pa
from sqlalchemy import Connection, func, select

from tablehaul.errors import TablehaulError
from tablehaul.options import Limits
from tablehaul.parallel import mapped
from tablehaul.phrases import listed
from tablehaul.progress import track
from tablehaul.read.batches import Batch, Chunk, Reject, chunks_of, read_chunk
from tablehaul.read.plan import Plan
from tablehaul.read.tally import Tally
from tablehaul.store import ledger
from tablehaul.store.binary import encode
from tablehaul.store.catalog import Target, count_rows
from tablehaul.store.database import Database, quoted, raw_cursor, run

log = logging.getLogger(__name__)

_COPY_BLOCK = 1 << 18
# Only an early warning, and costly for wide tables: the plan is revised at the end in any case.
_CHUNKS_BETWEEN_REVISIONS = 8


class Staging:
    """A logged table in the target's schema, so that it has that schema's default privileges."""

    def __init__(self, target: Target, load_id: int) -> None:
        self.load_id = load_id
        self.table = target.but(name=f"_tablehaul_staging_{load_id}")

    def discard(self, connection: Connection) -> None:
        run(connection, f"DROP TABLE IF EXISTS {self.table.sql}")
        for table in (ledger.chunks, ledger.rejects):
            connection.execute(table.delete().where(table.c.load_id == self.load_id))

    def fill(
        self, database: Database, connection: Connection, plan: Plan, limits: Limits
    ) -> tuple[Plan, Tally]:
        """Load the whole file. One wrong guess or many, it is read at most twice."""
        for _ in range(2):
            with connection.begin():
                self.discard(connection)
                columns = ", ".join(f"{quoted(c.name)} {c.type}" for c in plan.table_columns)
                run(connection, f"CREATE TABLE {self.table.sql} ({columns})")
            tally, complete = self._pass(database, plan, limits)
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
            plan = final.but(examined=plan.size)
        raise TablehaulError(
            f"{plan.name} gave different values when it was read again.",
            "Run again once it is completely written.",
        )

    def _pass(self, database: Database, plan: Plan, limits: Limits) -> tuple[Tally, bool]:
        """Copy chunks until the plan proves wrong, and from there on only gather evidence."""
        tally = Tally(plan, limits)
        outdated = threading.Event()
        current = plan

        def work(chunk: Chunk) -> tuple[Chunk, Batch]:
            if outdated.is_set():
                # The newer plan knows more columns to be text, which need no examining.
                return chunk, read_chunk(replace(chunk, plan=current), convert=False)
            batch = read_chunk(chunk)
            if batch.rows is None:
                outdated.set()
            else:
                batch = batch.measured()
                with connections.borrow() as connection:
                    self.copy(connection, chunk, batch)
            return chunk, replace(batch, rows=None)

        with (
            _Connections(database) as connections,
            track(f"Loading {plan.name}", plan.size) as advance,
            mapped(work, chunks_of(plan, limits.chunk_bytes), limits.worker_count) as results,
        ):
            for index, (chunk, batch) in enumerate(results):
                tally.add(chunk, batch)
                advance(chunk.size)
                if chunk.end > plan.examined and index % _CHUNKS_BETWEEN_REVISIONS == 0:
                    revised = plan.revised(tally.evidence)
                    if outdated.is_set() or not revised.converts_like(plan):
                        current = revised
                        outdated.set()
        return tally, not outdated.is_set()

    def copy(self, connection: Connection, chunk: Chunk, batch: Batch) -> None:
        """Commit a chunk's rows, its rejects and the mark that it is done, together."""
        assert batch.rows is not None
        data = _Stream(encode(batch.rows)) if batch.rows.num_rows else None
        with connection.begin():
            # The commit that publishes is durable, and flushes all that came before it.
            run(connection, "SET LOCAL synchronous_commit = off")
            if data:
                with raw_cursor(connection) as cursor:
                    statement = f"COPY {self.table.sql} FROM STDIN (FORMAT binary)"
                    cursor.copy_expert(statement, data, _COPY_BLOCK)
            if batch.rejects:
                self._insert_rejects(connection, batch.rejects)
            mark = {"start_byte": chunk.end - chunk.size, "end_byte": chunk.end}
            connection.execute(
                ledger.chunks.insert(), {"load_id": self.load_id, "records": batch.records, **mark}
            )

    def _keep_rejects(self, connection: Connection, path: Path) -> None:
        with path.open("rb") as file:
            while lines := file.readlines(_COPY_BLOCK):
                self._insert_rejects(connection, [Reject(*json.loads(line)) for line in lines])

    def _insert_rejects(self, connection: Connection, rejects: list[Reject]) -> None:
        entries = [{"load_id": self.load_id, **reject._asdict()} for reject in rejects]
        connection.execute(ledger.rejects.insert(), entries)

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


class _Connections(ExitStack):
    """Opens a connection only when all are busy, so a small file needs just one."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._idle: SimpleQueue[Connection] = SimpleQueue()

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        try:
            connection = self._idle.get_nowait()
        except Empty:
            connection = self.enter_context(self._database.connect())
        yield connection
        self._idle.put(connection)


class _Stream:
    """Buffers as the file that psycopg2 wants to read from."""

    def __init__(self, buffers: list[bytes | pa.Buffer]) -> None:
        self._blocks = (
            bytes(buffer[start : start + _COPY_BLOCK])
            for buffer in buffers
            for start in range(0, len(buffer), _COPY_BLOCK)
        )

    def read(self, size: int = -1, /) -> bytes:
        return next(self._blocks, b"")

    readline = read
