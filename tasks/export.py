"""Write a loaded table's Parquet file."""

from prefect import task

from tablehaul.options import IngestOptions
from tablehaul.store.load import Loaded
from tablehaul.tasks.policies import retried, step
from tablehaul.write.parquet import write_parquet


@task(**retried())
def export_parquet(loaded: Loaded, options: IngestOptions) -> Loaded:
    with step():
        return write_parquet(loaded, options)
