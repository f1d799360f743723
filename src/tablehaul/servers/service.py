"""This module records the ports, passwords and processes of `tablehaul up` for other commands."""

import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil
from pydantic import Field

from tablehaul.records.base import Record
from tablehaul.runtime.disk import read_record, write_record
from tablehaul.runtime.settings import home_folder

Component = Literal["server", "worker"]

# The service's processes are recognised by this environment variable, which all their children
# inherit. A process id may be reused, and would not lead to orphans.
_MARKER_VARIABLE = "TABLEHAUL_SERVICE"


def new_password() -> str:
    """Return a random password."""
    return secrets.token_hex(16)


class Service(Record):
    """A Service holds the service's ports, passwords and process ids, as saved in service.json."""

    port: int = 4200
    database_port: int = 15432
    login: str = Field(default_factory=lambda: f"tablehaul:{new_password()}", repr=False)
    database_password: str = Field(default_factory=new_password, repr=False)
    pids: dict[Component, int] = Field(default_factory=dict)

    @staticmethod
    def read() -> "Service":
        """Return the saved state, or else the defaults with new passwords."""
        return read_record(_state_file(), Service) or Service()

    def write(self) -> None:
        """Save the state for other commands to read."""
        write_record(_state_file(), self)

    @property
    def ui_url(self) -> str:
        """Return the URL of Prefect's UI."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def api_url(self) -> str:
        """Return the URL of Prefect's API."""
        return f"{self.ui_url}/api"

    def running(self, component: Component) -> psutil.Process | None:
        """Return the component's main process, or None if it is not running."""
        with suppress(psutil.Error):
            if component in self.pids and _is_marked(
                process := psutil.Process(self.pids[component]), component
            ):
                return process
        return None


def _state_file() -> Path:
    """Return the path of service.json."""
    return home_folder("service") / "service.json"


def marker_environment(component: Component) -> dict[str, str]:
    """Return the environment variable that marks a process as this home's server or worker."""
    return {_MARKER_VARIABLE: f"{component} of {home_folder('.')}"}


def _is_marked(process: psutil.Process, component: Component) -> bool:
    """Return whether the process has the component's marker in its environment."""
    return marker_environment(component).items() <= process.environ().items()


def processes(component: Component) -> Iterator[psutil.Process]:
    """Yield the component's main process, and all the processes that it has started."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and _is_marked(process, component):
                yield process


def prefect_environment() -> dict[str, str]:
    """Return the environment for our own server or worker, without the user's Prefect settings."""
    analytics = os.environ.get("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    environment = {name: value for name, value in os.environ.items() if "PREFECT" not in name}
    if analytics.lower() in ("false", "0"):
        environment["DO_NOT_TRACK"] = "1"
    return environment | {
        "PREFECT_HOME": str(home_folder("prefect")),
        "PREFECT_SERVER_ANALYTICS_ENABLED": analytics,
        # If leases were held in memory, a restart would lose a lease but keep its slot taken, which
        # would block `sync` for good.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": (
            "prefect.server.concurrency.lease_storage.filesystem"
        ),
    }


def bypass_proxies() -> None:
    """Add 127.0.0.1 to NO_PROXY.

    A proxy cannot reach this machine's loopback address, and must not see the login.
    """
    for name in ("no_proxy", "NO_PROXY"):
        others = os.environ.get(name) or os.environ.get(name.swapcase()) or ""
        if "127.0.0.1" not in others.split(",") and others != "*":
            others = ",".join(filter(None, [others, "127.0.0.1"]))
        os.environ[name] = others
