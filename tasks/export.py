"""Write files: those of a loaded table, and exports."""

from prefect import task

from tablehaul.options import ExportOptions, IngestOptions
from tablehaul.report import ExportReport
from tablehaul.store.load import Loaded
from tablehaul.tasks.policies import retried, step
from tablehaul.write.export import export_rows
from tablehaul.write.outputs import with_csv, with_parquet


@task(**retried())
def export_parquet(loaded: Loaded, options: IngestOptions) -> Loaded:
    with step():
        return with_parquet(loaded, options)


@task(**retried())
def export_csv(loaded: Loaded, options: IngestOptions) -> Loaded:
    with step():
        return with_csv(loaded, options)


@task(**retried())
def write_export(options: ExportOptions) -> ExportReport:
    with step():
        return export_rows(options)
