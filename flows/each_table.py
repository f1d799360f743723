"""This module runs the same steps for each table of a source."""

from collections.abc import Callable

from tablehaul.errors import TablehaulError
from tablehaul.options import IngestOptions
from tablehaul.runtime.parallel import run_concurrently
from tablehaul.runtime.settings import settings
from tablehaul.store.delivery import Loaded

_TABLES_AT_ONCE_ON_A_CLUSTER = 4


def for_each_table(
    steps: Callable[[str], Loaded], tables: list[str], options: IngestOptions
) -> list[Loaded]:
    """Run the steps for one table after another or, on a Dask cluster, for several at once.

    An error names the tables that were already complete.
    """
    complete: list[str] = []

    def run(table: str) -> Loaded:
        loaded = steps(table)
        complete.append(loaded.report.table)
        return loaded

    try:
        if settings().dask_scheduler and len(tables) > 1 and not options.limits.workers:
            return run_concurrently(run, tables, _TABLES_AT_ONCE_ON_A_CLUSTER)
        return list(map(run, tables))
    except TablehaulError as error:
        if complete:
            error.state += f" Already complete: {', '.join(complete)}."
        raise
