"""The split flow. `python flows/split.py ARGS` is `tablehaul split ARGS`."""

import sys

if __name__ == "__main__":
    from tablehaul.cli import main

    sys.exit(main(["split", *sys.argv[1:]]))

from typing import Any

from prefect import flow

from tablehaul.options import SplitOptions
from tablehaul.prefect_support.form import form_fields
from tablehaul.prefect_support.options_flow import takes
from tablehaul.prefect_support.run import FLOW_OPTIONS, named_by, open_run
from tablehaul.prefect_support.status import refresh_overview
from tablehaul.report import SplitReport
from tablehaul.tasks.split import write_split

FORM = form_fields(SplitOptions)


@takes(SplitOptions)
@flow(flow_run_name=named_by(SplitOptions, lambda options: options.table), **FLOW_OPTIONS)
def split(
    table: Any = FORM["table"],
    *,
    to: Any = FORM["to"],
    order_by: Any = FORM["order_by"],
    floats: Any = FORM["floats"],
    splitting: Any = FORM["splitting"],
) -> SplitReport:
    """Split a table into train and test files."""
    with open_run(SplitOptions, locals(), lambda options: options.table.split(".")) as run:
        report = write_split(run.options)
        refresh_overview()
    return run.publish(report)
