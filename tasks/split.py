"""Write train and test files: of a table that was just loaded, or of any."""

from prefect import task

from tablehaul.options import IngestOptions, SplitOptions
from tablehaul.report import SplitReport
from tablehaul.store.load import Loaded
from tablehaul.tasks.policies import retried, step
from tablehaul.write.outputs import with_split
from tablehaul.write.split import split_table


@task(**retried())
def split_loaded(loaded: Loaded, options: IngestOptions, is_alone: bool) -> Loaded:
    with step():
        return with_split(loaded, options, is_alone=is_alone)


@task(**retried())
def write_split(options: SplitOptions) -> SplitReport:
    with step():
        return split_table(options)
