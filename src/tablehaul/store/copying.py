"""Read chunks and COPY them into a staging table, in this process or in a cluster's worker."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Protocol

import pyarrow as pa
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql import insert

from tablehaul.formats.contract import Reject
from tablehaul.kernels.types import Bytes
from tablehaul.plan.batches import Batch, Chunk, read_chunk
from tablehaul.runtime.parallel import parallel_map
from tablehaul.store import ledger
from tablehaul.store.binary import encode
from tablehaul.store.catalog import Target
from tablehaul.store.database import Database, raw_cursor, run

_COPY_BLOCK = 1 << 18
_SMALL_FILES_BYTES = 1 << 20
# What is kept about each column of a chunk takes memory too, however few its rows.
_COLUMN_BYTES = 100
_MARK = insert(ledger.chunks).on_conflict_do_nothing().returning(ledger.chunks.c.end_byte)


class Connections(ExitStack):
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


class Job:
    """Doing a job twice, or twice at once, stages its chunks once.

    It is no dataclass, since Prefect and Dask would search one's every field for futures.
    """

    def __init__(self, chunks: list[Chunk], staging: Target | None, load_id: int) -> None:
        """Without a staging table, the chunks are only examined."""
        self.chunks = chunks
        self._staging = staging
        self._load_id = load_id

    def portable(self) -> "Job":
        """For another process, which reads the files itself."""
        chunks = [replace(chunk, range=chunk.range.portable()) for chunk in self.chunks]
        return Job(chunks, self._staging, self._load_id)

    def do(self, connections: Connections) -> list[Batch]:
        """The batches come without their rows."""
        done: list[Batch] = []
        staging = self._staging
        for chunks in bundles(self.chunks):
            batches = [read_chunk(chunk, convert=bool(staging)).measure() for chunk in chunks]
            if staging and all(batch.rows is not None for batch in batches):
                with connections.borrow() as connection:
                    self._copy(connection, staging, list(zip(chunks, batches, strict=True)))
            else:
                staging = None
            done += (replace(batch, rows=None, is_staged=bool(staging)) for batch in batches)
        return done

    def _copy(
        self, connection: Connection, staging: Target, read: list[tuple[Chunk, Batch]]
    ) -> None:
        """Commit the chunks' rows, their rejects and the marks that they are done, together.

        The marks come first. If one is there, an earlier attempt has done that chunk.
        """
        marks = [
            {"start_byte": chunk.end - chunk.size, "end_byte": chunk.end, "records": batch.records}
            for chunk, batch in read
        ]
        with connection.begin():
            # The commit that publishes is durable, and flushes all that came before it. The lock
            # fails for a straggler whose load has ended.
            run(
                connection,
                f"SET LOCAL synchronous_commit = off; LOCK {staging.sql} IN ROW EXCLUSIVE MODE",
            )
            new = set(connection.scalars(_MARK.values(load_id=self._load_id), marks))
            batches = [batch for chunk, batch in read if chunk.end in new]
            if rows := [batch.rows for batch in batches if batch.rows]:
                data = encode(rows[0] if len(rows) == 1 else pa.concat_batches(rows))
                with raw_cursor(connection) as cursor:
                    statement = f"COPY {staging.sql} FROM STDIN (FORMAT binary)"
                    cursor.copy_expert(statement, _Stream(data), _COPY_BLOCK)
            rejects = [reject for batch in batches for reject in batch.rejects]
            insert_rejects(connection, self._load_id, rejects)


def bundles(chunks: Iterable[Chunk], size: int = 0) -> Iterator[list[Chunk]]:
    """Up to `size` bytes of chunks at a time. Small files go together in any case."""
    bundle: list[Chunk] = []
    total = 0
    for chunk in chunks:
        most = max(size, min(chunk.plan.chunk_bytes, _SMALL_FILES_BYTES))
        weight = max(chunk.size, _COLUMN_BYTES * len(chunk.plan.columns))
        if bundle and total + weight > most:
            yield bundle
            bundle, total = [], 0
        bundle.append(chunk)
        if (total := total + weight) >= most:
            yield bundle
            bundle, total = [], 0
    if bundle:
        yield bundle


def insert_rejects(connection: Connection, load_id: int, rejects: list[Reject]) -> None:
    if entries := [{"load_id": load_id, **reject._asdict()} for reject in rejects]:
        connection.execute(ledger.rejects.insert(), entries)


Done = tuple[Job, list[Batch]]


class Executor(Protocol):
    """Whoever does the jobs."""

    @property
    def job_bytes(self) -> int:
        """A job takes chunks up to this much."""

    def do(self, jobs: Iterable[Job]) -> AbstractContextManager[Iterator[Done]]:
        """The results come in order, and few jobs are taken ahead of them."""


@dataclass
class Threads:
    database: Database
    count: int
    job_bytes: int = 0

    @contextmanager
    def do(self, jobs: Iterable[Job]) -> Iterator[Iterator[Done]]:
        with (
            Connections(self.database) as connections,
            parallel_map(lambda job: (job, job.do(connections)), jobs, self.count) as results,
        ):
            yield results


class _Stream:
    """Bytes as the file that psycopg2 wants to read from. BytesIO would copy them first."""

    def __init__(self, data: Bytes) -> None:
        self._rest = data

    def read(self, size: int = -1, /) -> bytes:
        block, self._rest = self._rest[:size], self._rest[size:]
        return block.tobytes()

    readline = read
