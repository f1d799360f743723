"""Publishing a source's replaced tables by swapping their staging in: all of them, or none.

An earlier snapshot sees the new rows of a swapped table, but the old rows of any other.
"""

from sqlalchemy import Connection

from tablehaul.store import ledger
from tablehaul.store.ledger import edits
from tablehaul.store.load import Load
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.database import run
from tablehaul.store.postgres.swap import Swap, can_swap, swap_attempt
from tablehaul.store.staging import Staged, types_of


def publish_by_swap(connection: Connection, loads: list[Load]) -> bool:
    """Publish the staged loads within the caller's transaction, or else return False.

    The swaps come last, since readers wait from then until the commit.
    """
    replacing = {load: load.staged for load in loads if load.relation and load.staged}
    if not (replacing and all(_is_swappable(connection, *pair) for pair in replacing.items())):
        return False
    swaps, oids = [], []
    for load, staged in replacing.items():
        run(connection, f"LOCK {load.target.sql} IN EXCLUSIVE MODE")
        last_write = ledger.last_chunk_transaction(connection, staged.load_id)
        swaps.append(Swap(connection, load.target, staged.table, last_write))
        oids.append([catalog.oid_of(connection, table) for table in (load.target, staged.table)])
    with swap_attempt(connection):
        for load in loads:
            load.publish(swaps=True)
        for staged, swap, (old, new) in zip(replacing.values(), swaps, oids, strict=True):
            staged.drop_numbering(connection)
            swap.prepare()
            ledger.follow_swap(connection, old, new)
            ledger.update(connection, staged.load_id, snapshot=edits.take_snapshot(connection, new))
        for swap in swaps:
            swap.lock()
        for swap in swaps:
            swap.finish()
        return True
    return False


def _is_swappable(connection: Connection, load: Load, staged: Staged) -> bool:
    if load.mode.keeps_rows or catalog.is_unlogged(connection, staged.table):
        return False
    return can_swap(connection, load.target, types_of(staged.plan))
