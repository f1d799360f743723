"""This module has the export flow. `python flows/export.py ARGS` is `tablehaul export ARGS`."""

import sys

if __name__ == "__main__":
    from tablehaul.cli import main

    sys.exit(main(["export", *sys.argv[1:]]))

from tablehaul.flows.declaration import flow_of, log_warnings
from tablehaul.options import ExportOptions
from tablehaul.report import ExportReport
from tablehaul.tasks.artifacts import publish_export_report
from tablehaul.tasks.export import write_export


@flow_of(ExportOptions, run_name=lambda options: options.table or "query")
def export(options: ExportOptions) -> ExportReport:
    """Write a table, a view or a query to Parquet, CSV or TSV."""
    report = write_export(options)
    log_warnings(report.warnings)
    publish_export_report(report)
    return report
