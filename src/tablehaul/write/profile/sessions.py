"""The sharing of work between two sessions that see the same snapshot.

PostgreSQL counts a column of many distinct values in a single process.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import TypeVar

from sqlalchemy import Connection, text

from tablehaul.errors import TablehaulError
from tablehaul.runtime.parallel import run_concurrently
from tablehaul.store.postgres.database import Database, literal, run

Result = TypeVar("Result")

_LOCAL_SETTINGS = """
    SELECT name, setting FROM pg_settings WHERE source = 'session'
    AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
"""


def map_in_two_sessions(
    work: Callable[[Connection, str], Result], names: list[str], first: Connection, table: str
) -> list[Result]:
    """Apply `work` to each name in whichever session is idle, or in `first` if no other can join.

    `first` must have read the table, and so hold its lock.
    """
    idle: SimpleQueue[Connection] = SimpleQueue()
    idle.put(first)

    def in_idle_session(name: str) -> Result:
        session = idle.get()
        try:
            return work(session, name)
        finally:
            idle.put(session)

    with ExitStack() as stack:
        with suppress(TablehaulError):
            idle.put(stack.enter_context(_joining(first, table)))
        return run_concurrently(in_idle_session, names, idle.qsize())


@contextmanager
def _joining(first: Connection, table: str) -> Iterator[Connection]:
    """Yield another session with the snapshot and settings of `first`, and the table's lock."""
    with Database().snapshot() as second:
        settings = [dict(row) for row in run(first, _LOCAL_SETTINGS).mappings()]
        snapshot = literal(run(first, "SELECT pg_export_snapshot()").scalar_one())
        # Only a transaction that has run no query can take over a snapshot.
        run(second, f"ROLLBACK AND CHAIN; SET TRANSACTION SNAPSHOT {snapshot}")
        second.execute(text("SELECT set_config(:name, :setting, true)"), settings)
        # Waiting here would be for a session that is itself waiting for the first one's lock.
        run(second, f"LOCK {table} IN ACCESS SHARE MODE NOWAIT")
        yield second
