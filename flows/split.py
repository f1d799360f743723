"""This module has the split flow. `python flows/split.py ARGS` is `tablehaul split ARGS`."""

import sys

if __name__ == "__main__":
    from tablehaul.cli import main

    sys.exit(main(["split", *sys.argv[1:]]))

from tablehaul.flows.declaration import flow_of, log_warnings
from tablehaul.options import SplitOptions
from tablehaul.report import SplitReport
from tablehaul.tasks.artifacts import publish_split_report
from tablehaul.tasks.split import write_split


@flow_of(SplitOptions, run_name=lambda options: options.table)
def split(options: SplitOptions) -> SplitReport:
    """Split a table into train and test files."""
    report = write_split(options)
    log_warnings(report.warnings)
    publish_split_report(report)
    return report
