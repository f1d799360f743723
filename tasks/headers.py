"""Plan how to read a data file."""

import logging

from prefect import task

from tablehaul.options import Reading
from tablehaul.read.plan import Plan
from tablehaul.read.planning import make_plan, plan_key
from tablehaul.records import key_of
from tablehaul.tasks.policies import cached, step
from tablehaul.unpack.contents import DataFile

log = logging.getLogger(__name__)


def _key(data: DataFile, reading: Reading) -> str:
    return key_of("plan", plan_key(data, reading), data.name, data.file.path)


@task(name="parse_headers", **cached(_key))
def _parse_headers(data: DataFile, reading: Reading) -> Plan:
    with step():
        plan = make_plan(data, reading)
    log.info("%s: %s", data.name, ", ".join(plan.findings))
    return plan


def parse_headers(data: DataFile, reading: Reading) -> Plan:
    plan = _parse_headers(data, reading)
    if plan.text.file.is_intact():
        return plan
    # Prefect returns a cached result even after its files were deleted.
    return _parse_headers.with_options(refresh_cache=True)(data, reading)
