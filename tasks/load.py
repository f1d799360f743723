"""Reach the database, and load a data file into it."""

from contextlib import ExitStack
from importlib.util import find_spec

from prefect import task
from prefect.runtime import flow_run

from tablehaul.errors import UsageError
from tablehaul.options import IngestOptions
from tablehaul.plan.table_plan import Plan
from tablehaul.records.files import Download
from tablehaul.runtime.settings import settings
from tablehaul.store.catalog import Target
from tablehaul.store.load import Loaded, check_database, load_table
from tablehaul.store.loaded_files import new_files
from tablehaul.tasks.policies import retried, step
from tablehaul.unpack.contents import DataFile


@task(**retried())
def connect() -> None:
    """A wrong password should show before a long download, not after it."""
    with step():
        if settings().dask_scheduler:
            _check_scale_out()
        check_database()


def _check_scale_out() -> None:
    if not find_spec("prefect_dask"):
        raise UsageError(
            "TABLEHAUL_DASK_SCHEDULER is set, but prefect-dask is not installed.",
            "Install tablehaul with its dask extra.",
        )
    if not settings().database_url:
        raise UsageError(
            "Dask workers cannot load into the private database.",
            "Set TABLEHAUL_DATABASE_URL, here and on every worker.",
        )


@task(**retried())
def find_new_files(files: list[DataFile], table: str, options: IngestOptions) -> list[DataFile]:
    with step():
        return new_files(Target(schema_name=options.schema, name=table), files)


@task(**retried())
def load(download: Download, plan: Plan, table: str, options: IngestOptions) -> Loaded:
    with step(), ExitStack() as stack:
        executor = None
        if address := settings().dask_scheduler:
            from tablehaul.tasks.scale_out import cluster_at

            executor = stack.enter_context(cluster_at(address, plan.size, options.limits.workers))
        return load_table(download, plan, table, options, flow_run.id, executor)
