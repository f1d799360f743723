"""The ingest flow. `python flows/ingest.py ARGS` is `tablehaul ingest ARGS`."""

import sys

if __name__ == "__main__":
    from tablehaul.cli import main

    sys.exit(main(["ingest", *sys.argv[1:]]))

import logging

from prefect.runtime import flow_run

from tablehaul.errors import TablehaulError
from tablehaul.fetch.download import Download
from tablehaul.flows.declaration import flow_of
from tablehaul.options import IngestOptions
from tablehaul.read.table_names import dataset_name, table_names
from tablehaul.report import Report
from tablehaul.store.load import Loaded
from tablehaul.tasks.artifacts import publish_report
from tablehaul.tasks.download import download
from tablehaul.tasks.export import export_parquet
from tablehaul.tasks.headers import parse_headers
from tablehaul.tasks.load import connect, load
from tablehaul.tasks.unzip import unzip
from tablehaul.unpack.contents import Contents, DataFile
from tablehaul.write.parquet import check_destination

log = logging.getLogger(__name__)


@flow_of(IngestOptions, run_name=dataset_name, required="source")
def ingest(options: IngestOptions) -> Report:
    """Load a dataset into PostgreSQL tables, and write each as Parquet."""
    connect()
    fetched = download(options.source, options.sha256, options.select)
    contents = unzip(fetched, options.select, options.limits, bool(options.table))
    tables = _tables(fetched, contents, options)
    plans = [parse_headers(files, options.reading) for files in tables.values()]

    results: list[Loaded] = []
    for plan, table in zip(plans, tables, strict=True):
        try:
            loaded = load(fetched, plan, table, options)
            results.append(loaded if options.no_parquet else export_parquet(loaded, options))
        except TablehaulError as error:
            if results:
                error.state += f" Already complete: {', '.join(r.report.table for r in results)}."
            raise

    warnings = [*contents.warnings, *(text for result in results for text in result.warnings)]
    for warning in warnings:
        log.warning("%s", warning, extra={"in_summary": True})
    report = Report(
        source=fetched.address,
        sha256=fetched.sha256,
        tables=[result.report for result in results],
        other_files=contents.other_files,
        warnings=warnings,
    )
    publish_report(flow_run.name or dataset_name(options), report)
    return report


def _tables(
    fetched: Download, contents: Contents, options: IngestOptions
) -> dict[str, list[DataFile]]:
    if options.table:
        return {options.table: contents.files}
    check_destination(options, len(contents.files))
    names = table_names([file.name for file in contents.files], fetched.name, fetched.folder_name)
    return {name: [file] for name, file in zip(names, contents.files, strict=True)}
