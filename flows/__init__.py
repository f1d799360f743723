"""This package has the Prefect flows, which are tablehaul's Python API as well."""

import tablehaul.tasks  # noqa: F401  Turns Prefect's telemetry off before it is imported.
