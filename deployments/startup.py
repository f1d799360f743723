"""This module starts and stops the service without Docker: database, Prefect server and worker."""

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
    Component,
    Service,
    bypass_proxies,
    marker_environment,
    prefect_environment,
    processes,
)
from tablehaul.store.database import Database, private_cluster

log = logging.getLogger(__name__)

POOL = "tablehaul"
_MAX_CONCURRENT_RUNS = 4
_START_SECONDS = 300
_STOP_SECONDS = 30


class StartedService(Record):
    """A StartedService holds what `tablehaul up` tells the user about the running service."""

    service: Service
    database_url: str | None
    """The URL is None if the database is the user's own."""
    datasets: Path


def up(options: UpOptions) -> StartedService:
    """Start whichever components are not running.

    If that fails and the service was not up before, everything is stopped again.
    """
    with FileLock(home_folder("service") / "lock"):
        earlier = Service.read()
        service = earlier.replace(**options.model_dump(exclude_none=True))
        _check_can_start(earlier, service)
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
    return StartedService(service=service, database_url=database_url, datasets=datasets)


def down() -> list[str]:
    """Stop everything, and return the names of what was running."""
    with FileLock(home_folder("service") / "lock"):
        return _stop_all()


def _check_can_start(earlier: Service, service: Service) -> None:
    """Raise an error if the service is up with other settings, or if a port cannot be used."""
    worker = earlier.running("worker")
    if worker or earlier.running("server"):
        variable = "TABLEHAUL_DATABASE_URL"
        url_changed = worker and worker.environ().get(variable, "") != os.environ.get(variable, "")
        if url_changed or service != earlier:
            difference = f"another {variable}" if url_changed else "other ports"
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
    """Start the private database and return its URL, or check the user's own and return None."""
    if not settings().database_url:
        return str(private_cluster().serve(service.database_port, service.database_password))
    with Database().connect():
        return None


def _start_server(service: Service) -> Service:
    """Start the Prefect server, and return the service's state with its process id."""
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
    """Start the worker, and return the service's state with its process id."""
    log.info("Starting the worker")
    name = f"tablehaul {time.strftime('%Y-%m-%d %H.%M.%S')}"
    arguments = ["worker", "start", "--type", "process", "--pool", POOL, "--name", name]

    def is_registered(api: httpx.Client) -> bool:
        workers = api.post(f"/work_pools/{POOL}/workers/filter").json()
        return any(worker["name"] == name for worker in workers)

    environment = {"PREFECT_WORKER_QUERY_SECONDS": "2"}
    arguments += ["--limit", str(_MAX_CONCURRENT_RUNS)]
    return _start(service, "worker", arguments, environment, is_registered)


def _environment(service: Service, component: Component) -> dict[str, str]:
    """Return the environment for the processes of a component."""
    return {
        **prefect_environment(),
        **marker_environment(component),
        "TABLEHAUL_HOME": str(home_folder(".")),
        "PREFECT_API_URL": service.api_url,
        "PREFECT_API_AUTH_STRING": service.login,
        "PYTHONUNBUFFERED": "1",
    }


def _log_file(component: Component) -> Path:
    return home_folder("service") / f"{component}.log"


def _start(
    service: Service,
    component: Component,
    arguments: list[str],
    environment: dict[str, str],
    is_ready: Callable[[httpx.Client], object],
) -> Service:
    """Start a Prefect command in the background, wait until it is ready, and record its id."""
    with _log_file(component).open("ab") as output:
        process = psutil.Popen(
            [sys.executable, "-P", "-m", "prefect", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=_environment(service, component) | environment,
            cwd=home_folder("service"),
            start_new_session=True,
        )
    user, _, password = service.login.partition(":")
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(base_url=service.api_url, auth=(user, password), trust_env=False) as api:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if is_ready(api):
                    # The id is recorded only now, because local runs use a server as soon as it is
                    # recorded.
                    service = service.replace(pids={**service.pids, component: process.pid})
                    service.write()
                    return service
            time.sleep(0.1)
    raise TablehaulError(f"The Prefect {component} did not start.", f"See {_log_file(component)}.")


def _register(service: Service) -> None:
    """Register the deployments, in a process that has the worker's environment."""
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
    """Stop the runs, the worker, the server and the database, and name what was running."""
    # A worker that stops kills its runs. So the runs are terminated first, which lets them clean up
    # and record their final state.
    worker = Service.read().running("worker")
    _terminate([process for process in processes("worker") if process != worker])
    components: tuple[Component, ...] = ("worker", "server")
    stopped = []
    for component in components:
        if any(processes(component)):
            stopped.append(f"the Prefect {component}")
        while alive := list(processes(component)):
            _terminate(alive)
    if sys.platform != "win32" and private_cluster().stop():
        stopped.append("the private database")
    return stopped


def _terminate(alive: list[psutil.Process]) -> None:
    """Terminate the processes and wait for them, then kill any that are still alive."""
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
        deadline = time.monotonic() + _STOP_SECONDS
        while (alive := list(filter(_is_alive, alive))) and time.monotonic() < deadline:
            time.sleep(0.05)


def _is_alive(process: psutil.Process) -> bool:
    """Return whether the process is still running.

    A zombie counts as ended, because a container without an init process never reaps it.
    """
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
