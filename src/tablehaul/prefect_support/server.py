"""The private Prefect server, as a script that takes the loopback ports to listen on.

Beside Prefect's own work, it marks killed runs as Crashed, bounds the logs and results, and
stops itself if it was started on demand and has been idle.
"""

import asyncio
import logging
import os
import sys
import time
from contextlib import ExitStack, suppress
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path

import uvicorn
from filelock import Timeout
from starlette.types import ASGIApp, Receive, Scope, Send

from tablehaul.runtime.process import gc_paused
from tablehaul.runtime.settings import Settings, home_folder, settings
from tablehaul.servers.logs import rotate_logs
from tablehaul.servers.ports import listen_on
from tablehaul.servers.prefect_server import has_clients, withdraw_server
from tablehaul.servers.service import Service

with gc_paused():
    from prefect.server.api.server import create_app

    from tablehaul.prefect_support.crashes import mark_killed_runs
    from tablehaul.prefect_support.sqlite_writes import queue_writes

log = logging.getLogger(__name__)

_CHORE_SECONDS = 2


class _Activity:
    """A wrapper of the app that knows when it last had a request or a client."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._last_use = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._last_use = time.monotonic()
        await self._app(scope, receive, send)

    def is_idle(self, seconds: float) -> bool:
        if has_clients():
            self._last_use = time.monotonic()
        return time.monotonic() > self._last_use + seconds


def _do_chores(activity: _Activity, folder: Path, config: Settings) -> bool:
    """Do the periodic work, and return whether the server is to stop."""
    if not folder.exists():
        return True  # Its home has been deleted.
    rotate_logs()
    mark_killed_runs()
    _delete_old_results(folder / "storage", date.today(), config.keep_runs_days)
    service = Service.read()
    may_stop = service.is_on_demand and service.pids.get("server") == os.getpid()
    if may_stop and activity.is_idle(config.idle_timeout):
        with suppress(Timeout):
            return withdraw_server()
    return False


@lru_cache(1)
def _delete_old_results(folder: Path, day: date, keep_days: int) -> None:
    """Once a day, delete old runs' files. Prefect keeps a failed run's exception in one."""
    oldest = time.time() - timedelta(days=keep_days).total_seconds()
    for path in folder.glob("*"):
        if path.is_file() and path.stat().st_mtime < oldest:
            path.unlink()


async def _serve(ports: list[int]) -> None:
    folder, activity = home_folder("prefect"), _Activity(queue_writes(create_app(final=True)))
    server = uvicorn.Server(
        uvicorn.Config(activity, log_level="warning", timeout_graceful_shutdown=2)
    )
    config = settings()
    with ExitStack() as stack:
        listeners = [stack.enter_context(listen_on(port)) for port in ports]
        serving = asyncio.create_task(server.serve(listeners))
        while not (await asyncio.wait([serving], timeout=_CHORE_SECONDS))[0]:
            try:
                if server.started and await asyncio.to_thread(_do_chores, activity, folder, config):
                    server.should_exit = True
            except Exception:
                log.exception("The server's periodic work failed.")
        await serving


if __name__ == "__main__":
    asyncio.run(_serve(list(map(int, sys.argv[1:]))))
