"""Read all of a table's files without loading them."""

from collections.abc import Generator

from tablehaul.options import Limits
from tablehaul.plan.batches import Batch, Chunk, chunks_of, read_chunk
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.tally import Tally
from tablehaul.runtime.parallel import mapped
from tablehaul.runtime.progress import track


def read_through(
    plan: Plan, limits: Limits, tally: Tally, doing: str
) -> Generator[tuple[Chunk, Batch], None, None]:
    def work(chunk: Chunk) -> tuple[Chunk, Batch]:
        return chunk, read_chunk(chunk).measured()

    with (
        track(f"{doing} {plan.name}", plan.size) as advance,
        mapped(work, chunks_of(plan, limits.chunk_bytes), limits.worker_count) as results,
    ):
        for chunk, batch in results:
            tally.add(chunk, batch)
            yield chunk, batch
            advance(chunk.size)


def examined(plan: Plan, limits: Limits) -> tuple[Plan, Tally]:
    """The final plan, and the totals under it. If a guess was wrong, that takes a second pass."""
    for _ in range(2):
        tally = Tally(plan, limits)
        for _ in read_through(plan, limits, tally, "Examining"):
            pass
        earlier, plan = plan, tally.final_plan()
        if plan.converts_like(earlier):
            break
    return tally.measured(plan), tally
