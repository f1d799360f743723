"""The Prefect flows, which are also the Python API."""

import os

import tablehaul.prefect_support  # noqa: F401  Turns Prefect's telemetry off before it is imported.
from tablehaul.runtime.process import collect_rarely, use_system_allocator

# A worker has started this process for one of these flows alone, so it is set up as the command is.
if os.environ.get("PREFECT__FLOW_ENTRYPOINT", "").startswith(f"{__name__}."):
    collect_rarely()
    use_system_allocator()
