"""What `tablehaul up` leaves for other commands to find: its ports, passwords and processes."""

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

Part = Literal["server", "worker"]

# A process id may be reused, and says nothing of orphans. This variable is inherited by all.
_MARK = "TABLEHAUL_SERVICE"


def new_password() -> str:
    return secrets.token_hex(16)


class Service(Record):
    port: int = 4200
    database_port: int = 15432
    login: str = Field(default_factory=lambda: f"tablehaul:{new_password()}", repr=False)
    database_password: str = Field(default_factory=new_password, repr=False)
    pids: dict[Part, int] = Field(default_factory=dict)

    @staticmethod
    def read() -> "Service":
        return read_record(_file(), Service) or Service()

    def write(self) -> None:
        write_record(_file(), self)

    @property
    def ui_url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.ui_url}/api"

    def running(self, part: Part) -> psutil.Process | None:
        with suppress(psutil.Error):
            if part in self.pids and _is_marked(process := psutil.Process(self.pids[part]), part):
                return process
        return None


def _file() -> Path:
    return home_folder("service") / "service.json"


def mark(part: Part) -> dict[str, str]:
    return {_MARK: f"{part} of {home_folder('.')}"}


def _is_marked(process: psutil.Process, part: Part) -> bool:
    return mark(part).items() <= process.environ().items()


def processes(part: Part) -> Iterator[psutil.Process]:
    """The part's own process, and all that it has started."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and _is_marked(process, part):
                yield process


def prefect_environment() -> dict[str, str]:
    """For a server or worker of our own, on which the user's Prefect settings have no bearing."""
    analytics = os.environ.get("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    environment = {name: value for name, value in os.environ.items() if "PREFECT" not in name}
    if analytics.lower() in ("false", "0"):
        environment["DO_NOT_TRACK"] = "1"
    return environment | {
        "PREFECT_HOME": str(home_folder("prefect")),
        "PREFECT_SERVER_ANALYTICS_ENABLED": analytics,
        # Held in memory, a restart would lose a lease but not its slot, and block `sync` for good.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": (
            "prefect.server.concurrency.lease_storage.filesystem"
        ),
    }


def bypass_proxies() -> None:
    """A proxy cannot reach this machine's loopback address, and must not see the login."""
    for name in ("no_proxy", "NO_PROXY"):
        others = os.environ.get(name) or os.environ.get(name.swapcase()) or ""
        if "127.0.0.1" not in others.split(",") and others != "*":
            others = ",".join(filter(None, [others, "127.0.0.1"]))
        os.environ[name] = others
