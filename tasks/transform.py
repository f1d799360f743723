"""Pass a table's rows through the user's function."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from tablehaul.options import IngestOptions
from tablehaul.plan.table_plan import Plan
from tablehaul.plan.transform import transformed
from tablehaul.tasks.policies import step


@task(cache_policy=NO_CACHE, persist_result=False)
def transform(plan: Plan, spec: str, options: IngestOptions) -> Plan:
    """The engine caches its result, by the function's source."""
    with step():
        return transformed(plan, spec, options.limits, force=options.force)
