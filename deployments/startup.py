"""Start and stop the service without Docker: the database, a Prefect server and a worker."""

import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from filelock import FileLock

from tablehaul.datasets.entries import EXAMPLE, FILE_NAME
from tablehaul.errors import TablehaulError
from tablehaul.options import UpOptions
from tablehaul.records.base import Record
from tablehaul.runtime.settings import home_folder, settings
from tablehaul.servers.ports import is_free
from tablehaul.servers.service import (
    Part,
    Service,
    bypass_proxies,
    mark,
    prefect_environment,
    processes,
)
from tablehaul.store.database import Database, private_cluster

log = logging.getLogger(__name__)

POOL = "tablehaul"
_RUNS_AT_ONCE = 4
_START_SECONDS = 300
_STOP_SECONDS = 30


class Started(Record):
    service: Service
    database_url: str | None
    """Nothing if the database is the user's own."""
    datasets: Path


def up(options: UpOptions) -> Started:
    """Start whatever is not running. After a failure, nothing that this started listens."""
    with FileLock(home_folder("service") / "lock"):
        earlier = Service.read()
        service = earlier.replace(**options.model_dump(exclude_none=True))
        _check(earlier, service)
        was_up = service.running("server") or service.running("worker")
        service.write()
        bypass_proxies()
        try:
            database_url = _start_database(service)
            if not service.running("server"):
                service = _start_server(service)
            if not service.running("worker"):
                _register(service)
                service = _start_worker(service)
        except BaseException:
            if not was_up:
                _stop_all()
            raise
    datasets = home_folder(".") / FILE_NAME
    if not datasets.exists():
        shutil.copyfile(EXAMPLE, datasets)
    return Started(service=service, database_url=database_url, datasets=datasets)


def down() -> list[str]:
    """Stop everything, and name what was running."""
    with FileLock(home_folder("service") / "lock"):
        return _stop_all()


def _check(earlier: Service, service: Service) -> None:
    """Refuse before anything is started."""
    worker = earlier.running("worker")
    if worker or earlier.running("server"):
        variable = "TABLEHAUL_DATABASE_URL"
        moved = worker and worker.environ().get(variable, "") != os.environ.get(variable, "")
        if moved or service != earlier:
            difference = f"another {variable}" if moved else "other ports"
            raise TablehaulError(
                f"tablehaul is already up, with {difference}.",
                "To change that, run `tablehaul down` first.",
            )
    ports = {} if earlier.running("server") else {"--port": service.port}
    if not settings().database_url:
        if service.port == service.database_port:
            raise TablehaulError("--port and --database-port are the same.", "Change one.")
        if private_cluster().tcp_port() != service.database_port:
            ports["--database-port"] = service.database_port
    for option, port in ports.items():
        if not is_free(port):
            raise TablehaulError(
                f"Port {port} on 127.0.0.1 is taken by another program, or is not open to you.",
                f"Stop that program, or choose another port with {option}.",
                "Nothing was started.",
            )


def _start_database(service: Service) -> str | None:
    if not settings().database_url:
        return str(private_cluster().serve(service.database_port, service.database_password))
    with Database().connect():
        return None


def _start_server(service: Service) -> Service:
    log.info("Starting the Prefect server")
    environment = {
        "PREFECT_SERVER_API_AUTH_STRING": service.login,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": service.ui_url,
        "PREFECT_SERVER_UI_API_URL": "/api",
        # Prefect would copy the UI's files within its own package, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home_folder("prefect") / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    arguments = ["server", "start", "--host", "127.0.0.1", "--port", str(service.port)]
    # A temporary server that starts just now would migrate the same database.
    with FileLock(home_folder("prefect") / "start.lock"):
        return _start(service, "server", arguments, environment, lambda api: api.get("/hello"))


def _start_worker(service: Service) -> Service:
    log.info("Starting the worker")
    name = f"tablehaul {time.strftime('%Y-%m-%d %H.%M.%S')}"
    arguments = ["worker", "start", "--type", "process", "--pool", POOL, "--name", name]

    def has_reported(api: httpx.Client) -> bool:
        workers = api.post(f"/work_pools/{POOL}/workers/filter").json()
        return any(worker["name"] == name for worker in workers)

    environment = {"PREFECT_WORKER_QUERY_SECONDS": "2"}
    arguments += ["--limit", str(_RUNS_AT_ONCE)]
    return _start(service, "worker", arguments, environment, has_reported)


def _environment(service: Service, part: Part) -> dict[str, str]:
    return {
        **prefect_environment(),
        **mark(part),
        "TABLEHAUL_HOME": str(home_folder(".")),
        "PREFECT_API_URL": service.api_url,
        "PREFECT_API_AUTH_STRING": service.login,
        "PYTHONUNBUFFERED": "1",
    }


def _log_file(part: Part) -> Path:
    return home_folder("service") / f"{part}.log"


def _start(
    service: Service,
    part: Part,
    arguments: list[str],
    environment: dict[str, str],
    is_ready: Callable[[httpx.Client], object],
) -> Service:
    with _log_file(part).open("ab") as output:
        process = psutil.Popen(
            [sys.executable, "-P", "-m", "prefect", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=_environment(service, part) | environment,
            cwd=home_folder("service"),
            start_new_session=True,
        )
    user, _, password = service.login.partition(":")
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(base_url=service.api_url, auth=(user, password), trust_env=False) as api:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if is_ready(api):
                    # Only now, since local runs turn to a server as soon as it is recorded.
                    service = service.replace(pids={**service.pids, part: process.pid})
                    service.write()
                    return service
            time.sleep(0.1)
    raise TablehaulError(f"The Prefect {part} did not start.", f"See {_log_file(part)}.")


def _register(service: Service) -> None:
    log.info("Registering the deployments")
    with _log_file("worker").open("ab") as output:
        status = subprocess.call(
            [sys.executable, "-P", "-m", "tablehaul.deployments.register"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=_environment(service, "worker"),
            cwd=home_folder("service"),
        )
    if status:
        raise TablehaulError("The deployments were not registered.", f"See {_log_file('worker')}.")


def _stop_all() -> list[str]:
    # A worker that stops kills its runs. Asked first, they clean up and record their end.
    worker = Service.read().running("worker")
    _end([process for process in processes("worker") if process != worker])
    parts: tuple[Part, ...] = ("worker", "server")
    stopped = []
    for part in parts:
        if any(processes(part)):
            stopped.append(f"the Prefect {part}")
        while alive := list(processes(part)):
            _end(alive)
    if sys.platform != "win32" and private_cluster().stop():
        stopped.append("the private database")
    return stopped


def _end(alive: list[psutil.Process]) -> None:
    for ask in (psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                ask(process)
        deadline = time.monotonic() + _STOP_SECONDS
        while (alive := list(filter(_lives, alive))) and time.monotonic() < deadline:
            time.sleep(0.05)


def _lives(process: psutil.Process) -> bool:
    """A zombie has ended, though a container without an init process never reaps it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
