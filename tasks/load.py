"""Reach the database, and load a data file into it."""

from prefect import task
from prefect.runtime import flow_run

from tablehaul.fetch.download import Download
from tablehaul.options import IngestOptions
from tablehaul.read.plan import Plan
from tablehaul.store.load import Loaded, check_database, load_table
from tablehaul.tasks.policies import retried, step


@task(**retried())
def connect() -> None:
    """A wrong password should show before a long download, not after it."""
    with step():
        check_database()


@task(**retried())
def load(download: Download, plan: Plan, table: str, options: IngestOptions) -> Loaded:
    with step():
        return load_table(download, plan, table, options, flow_run.id)
