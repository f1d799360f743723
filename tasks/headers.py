"""Plan how to read a table's files."""

import logging

from prefect import task

from tablehaul.options import Cleaning, Reading
from tablehaul.plan.planning import make_plan, plan_key
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import key_of
from tablehaul.runtime import cache
from tablehaul.tasks.policies import cached, step
from tablehaul.unpack.contents import DataFile

log = logging.getLogger(__name__)


def _key(files: list[DataFile], reading: Reading, cleaning: Cleaning, may_grow: bool) -> str:
    return key_of(
        "plan",
        may_grow,
        plan_key(files, reading, cleaning),
        [(data.name, data.file.path) for data in files],
    )


@task(name="parse_headers", **cached(_key))
def _parse_headers(
    files: list[DataFile], reading: Reading, cleaning: Cleaning, may_grow: bool
) -> Plan:
    with step():
        plan = make_plan(files, reading, cleaning, may_grow=may_grow)
    log.info("%s: %s", plan.name, ", ".join(plan.findings))
    return plan


def parse_headers(
    files: list[DataFile], reading: Reading, cleaning: Cleaning, may_grow: bool
) -> Plan:
    plan = _parse_headers(files, reading, cleaning, may_grow)
    if cache.claim(plan.files):
        return plan
    # Prefect returns a cached result even after its files were deleted.
    return _parse_headers.with_options(refresh_cache=True)(files, reading, cleaning, may_grow)
