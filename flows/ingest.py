"""The ingest flow. `python flows/ingest.py ARGS` is `tablehaul ingest ARGS`."""

import sys

if __name__ == "__main__":
    from tablehaul.cli import main

    sys.exit(main(["ingest", *sys.argv[1:]]))

from tablehaul.errors import TablehaulError
from tablehaul.flows.declaration import flow_of, log_warnings
from tablehaul.options import IngestOptions
from tablehaul.plan.table_names import dataset_name, tables_of
from tablehaul.plan.table_plan import Plan
from tablehaul.report import Report
from tablehaul.runtime.parallel import side_by_side
from tablehaul.runtime.settings import settings
from tablehaul.store.load import Loaded
from tablehaul.tasks.artifacts import publish_report
from tablehaul.tasks.download import download
from tablehaul.tasks.export import export_csv, export_parquet
from tablehaul.tasks.headers import parse_headers
from tablehaul.tasks.load import connect, find_new_files, load
from tablehaul.tasks.split import split_loaded
from tablehaul.tasks.transform import transform
from tablehaul.tasks.unzip import unzip
from tablehaul.write.outputs import check_destinations

_TABLES_ON_A_CLUSTER = 4


@flow_of(IngestOptions, run_name=dataset_name, required="source")
def ingest(options: IngestOptions) -> Report:
    """Load a dataset into PostgreSQL tables, and write each as Parquet."""
    connect()
    fetched = download(options.source, options.sha256, options.select)
    contents = unzip(fetched, options.select, options.limits, bool(options.table))
    tables = tables_of(fetched, contents, options.table)
    check_destinations(options, len(tables))
    if appends := options.mode == "append":
        tables = {table: find_new_files(files, table, options) for table, files in tables.items()}
    plans = [
        parse_headers(files, options.reading, options.cleaning, appends)
        for files in tables.values()
    ]
    if spec := options.cleaning.transform:
        plans = [transform(plan, spec, options) for plan in plans]

    complete: list[str] = []

    def haul(item: tuple[Plan, str]) -> Loaded:
        loaded = load(fetched, *item, options)
        if not options.no_parquet:
            loaded = export_parquet(loaded, options)
        if options.csv:
            loaded = export_csv(loaded, options)
        if options.split_to:
            loaded = split_loaded(loaded, options, len(tables) == 1)
        complete.append(loaded.report.table)
        return loaded

    items = list(zip(plans, tables, strict=True))
    try:
        if settings().dask_scheduler and items[1:] and not options.limits.workers:
            results = side_by_side(haul, items, _TABLES_ON_A_CLUSTER)
        else:
            results = list(map(haul, items))
    except TablehaulError as error:
        if complete:
            error.state += f" Already complete: {', '.join(complete)}."
        raise

    warnings = [*contents.warnings, *(text for result in results for text in result.warnings)]
    log_warnings(warnings)
    report = Report(
        source=fetched.address,
        sha256=fetched.sha256,
        tables=[result.report for result in results],
        other_files=contents.other_files,
        warnings=warnings,
    )
    publish_report(report)
    return report
