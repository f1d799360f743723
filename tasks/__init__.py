"""This package has the Prefect tasks, which add retries and cache keys to engine functions."""

import os

# Prefect reads these as it is imported, and every flow imports this package first.
if os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false").lower() in ("false", "0"):
    os.environ.setdefault("DO_NOT_TRACK", "1")
