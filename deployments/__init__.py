"""What running as a service needs: start-up, the deployments' registration, and examples."""

import tablehaul.tasks  # noqa: F401  Turns Prefect's telemetry off before it is imported.
