"""This script runs a command with scratch PostgreSQL and Prefect servers in its environment."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tablehaul.servers import cluster
from tablehaul.servers.programs import server_folder


@contextmanager
def servers(home: Path) -> Iterator[None]:
    """Run both servers under `home` during the block, and point the environment at them."""
    for name in [name for name in os.environ if name.startswith(("TABLEHAUL_", "PREFECT_"))]:
        del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    login = f"scratch:{secrets.token_hex(12)}"
    os.environ.update(
        PATH=os.pathsep.join(
            [str(Path(sys.executable).parent), os.environ["PATH"], str(server_folder())]
        ),
        TABLEHAUL_HOME=str(home),
        PREFECT_HOME=str(home / "prefect"),
        PREFECT_API_AUTH_STRING=login,
        PREFECT_SERVER_API_AUTH_STRING=login,
    )
    command = [sys.executable, "-m", "tablehaul.flows.temporary_server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as prefect:
        assert prefect.stdout
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{int(prefect.stdout.readline())}/api"
        os.environ["TABLEHAUL_DATABASE_URL"] = cluster.ensure_running()
        try:
            yield
        finally:
            cluster.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tablehaul-") as scratch, servers(Path(scratch)):
        status = subprocess.call(sys.argv[1:])
    sys.exit(status)
