"""This module has the task that opens the data files, and plans how to read their tables."""

import logging

from prefect import task

from tablehaul.options import IngestOptions
from tablehaul.plan.source_plan import SourcePlan, plan_source, source_plan_key
from tablehaul.records.files import Contents, Download
from tablehaul.tasks.policies import cache_options, task_step, while_files_last

log = logging.getLogger(__name__)


@while_files_last
@task(**cache_options(source_plan_key))
def parse_headers(
    download: Download, contents: Contents, options: IngestOptions, loaded: list[str]
) -> SourcePlan:
    """Find each table's layout, names and provisional types."""
    with task_step():
        source = plan_source(download, contents, options, loaded)
    for plan in source.plans.values():
        log.info("%s: %s", plan.name, ", ".join(plan.findings))
    return source
