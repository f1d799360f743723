"""The tasks that reach the database, and that load tables into it."""

from importlib.util import find_spec

from prefect import task
from prefect.runtime import flow_run

from tablehaul.errors import UsageError
from tablehaul.fetch.own_outputs import OwnOutputs
from tablehaul.options import IngestOptions, OutputOptions
from tablehaul.plan.table_plan import Plan
from tablehaul.prefect_support.each_table import for_each_table
from tablehaul.prefect_support.policies import RETRIED, RUN_ONCE, task_step, unsearched
from tablehaul.prefect_support.wording import worded
from tablehaul.records.files import Contents, Download
from tablehaul.records.loaded_files import LoadedFiles
from tablehaul.runtime.settings import Settings, settings
from tablehaul.store.delivery import Loaded
from tablehaul.store.ledger import loaded_files
from tablehaul.store.load import Load
from tablehaul.store.postgres.catalog import Target
from tablehaul.store.source_load import SourceLoad, check_database, open_source_load
from tablehaul.write.files.places import find_own_outputs
from tablehaul.write.parquet.staged import stage_with_parquet
from tablehaul.write.versions import versions_kept


@task(**RETRIED)
def connect(options: IngestOptions) -> OwnOutputs:
    """Reach the database, so that a wrong password shows before a long download.

    Return the files that its ledger knows as tablehaul's own, which are not to be loaded.
    """
    config = settings()
    with task_step():
        if config.dask_scheduler:
            _check_scale_out(config)
        check_database()
        return find_own_outputs(options)


def _check_scale_out(config: Settings) -> None:
    if not find_spec("prefect_dask"):
        raise UsageError(
            "TABLEHAUL_DASK_SCHEDULER is set, but prefect-dask is not installed.",
            "Install tablehaul with its dask extra.",
        )
    if not config.database_url:
        raise UsageError(
            "Dask workers cannot load into the private database.",
            "Set TABLEHAUL_DATABASE_URL, here and on every worker.",
        )


@task(**RETRIED)
def find_loaded_files(
    download: Download, contents: Contents, options: IngestOptions
) -> LoadedFiles:
    """Return the files that the table of --table already has."""
    assert options.table
    with task_step():
        target = Target(schema_name=options.schema, name=options.table)
        return loaded_files.find(target, download, contents)


@task(**RETRIED)
def load(
    download: Download,
    plans: dict[str, Plan],
    options: dict[str, IngestOptions],
    conditions: list[str],
    batch: str,
    side_by_side: bool,
) -> list[Loaded]:
    """Stage, check and publish the source's tables, under their locks.

    The three steps are retried together: with a lost connection the locks are lost too, so what was
    staged must be checked again. Chunks that were committed are not sent again.
    """

    def stage_one(table: Load) -> None:
        stage(table, unsearched(options[table.target.name]), settings().dask_scheduler)

    with (
        task_step(),
        open_source_load(download, plans, options, conditions, flow_run.id, batch) as source,
    ):
        while due := source.next_to_stage(all_at_once=side_by_side):
            for_each_table(stage_one, due, side_by_side)
        if not source.changed:
            return source.publish()
        check(source)
        with versions_kept(source.changed, options):
            return publish(source)


@task(**RUN_ONCE)
def stage(table: Load, outputs: OutputOptions, scheduler: str | None) -> None:
    """Copy one table's rows into a staging table, from this process or from a Dask cluster."""
    if not scheduler:
        with worded():
            stage_with_parquet(table, outputs)
        return
    # Dask is an extra.
    from tablehaul.prefect_support.dask_cluster import cluster_at
    from tablehaul.tasks.scale_out import load_chunks

    size, workers = table.plan.size, table.limits.workers
    with worded(), cluster_at(scheduler, load_chunks, size, workers) as cluster:
        table.stage(cluster)


@task(**RUN_ONCE)
def check(source: SourceLoad) -> None:
    """Hold the delivery back unless it is complete, looks sound, and passes the user's checks."""
    with worded():
        source.check()


@task(**RUN_ONCE)
def publish(source: SourceLoad) -> list[Loaded]:
    """Change the tables, all at once."""
    with worded():
        return source.publish()
