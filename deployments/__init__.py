"""This package runs tablehaul as a service: it has the start-up, registration and examples."""

import tablehaul.tasks  # noqa: F401  Turns Prefect's telemetry off before it is imported.
