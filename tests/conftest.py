"""Real parts for every test: one PostgreSQL cluster, one Prefect server, and loopback HTTP."""

import os
import shutil
import signal
import sys
import tempfile
import uuid
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace

import psycopg2
import pytest
from commands import Command, Forks
from hypothesis import HealthCheck, is_hypothesis_test, settings
from prefect_api import Api
from web_server import WebServer

# These start servers of their own, compile the kernels, wait for locks, or try many random inputs.
_LONG_FILES = (
    *("test_service.py", "test_compose.py", "test_manual.py", "test_shared_server.py"),
    *("test_scale_out.py", "test_cluster.py", "test_replication.py", "test_pooler.py"),
    *("test_compiling.py", "test_faults.py", "test_model.py", "test_dataset_model.py"),
    *("test_pieces.py", "test_random_tables.py", "test_waiting.py"),
)
_SERVERS = {"cluster", "prefect_server"}
_FOREIGN = ("PREFECT_", "TABLEHAUL_", "PG", "KAGGLE_", "AWS_", "FSSPEC_", "HF_TOKEN", "SSL_CERT_")
# The developer's own database and Prefect profile must be out of reach before Prefect is imported.
for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
    del os.environ[name]
SESSION = Path(tempfile.mkdtemp(prefix="tablehaul-tests-"))
os.environ.update(
    TABLEHAUL_HOME=str(SESSION),
    TABLEHAUL_RETRY_DELAY="0.05",
    PREFECT_HOME=str(SESSION / "prefect"),
    # Tests wait for the records of tasks, which the server would keep back for five seconds.
    PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="0.5",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    SSL_CERT_DIR=str(SESSION),  # Each HTTP client would load the system's certificates.
    NETRC=str(SESSION / "netrc"),
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
)
# Every process would otherwise compile the modules that have changed.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Tests that change HOME need not compile the kernels again.
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
# A shell starts a background job with Ctrl-C ignored, and tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "tablehaul", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tablehaul")


@pytest.fixture(scope="session", autouse=True)
def messages_stay_values():
    """An f-string would fix a message's options in the words of the command line."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tablehaul.messages.Message.__format__", None, raising=False)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    from tablehaul.runtime.process import gc_paused

    with gc_paused():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `make test` and `make test-fast` leave out."""
    for item in items:
        needs_s3 = "s3" in item.fixturenames
        if item.path.name in _LONG_FILES or is_hypothesis_test(item.function) or needs_s3:
            item.add_marker("long")
        elif _SERVERS.intersection(item.fixturenames):
            item.add_marker("slow")


def pytest_unconfigure():
    shutil.rmtree(SESSION, ignore_errors=True)


class Postgres:
    def __init__(self, url):
        self.url = url

    def connect(self):
        return closing(psycopg2.connect(self.url))

    def __call__(self, statement):
        with self.connect() as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def one(self, statement):
        ((value,),) = self(statement)
        return value

    def tables(self):
        return [
            row[0]
            for row in self(
                "select tablename from pg_tables where schemaname = 'public' order by 1"
            )
        ]


@pytest.fixture(scope="session")
def cluster():
    from tablehaul.servers import cluster

    url = cluster.ensure_running()
    admin = Postgres(url)
    # Tests that crash a server have one of their own.
    for setting in ("fsync", "full_page_writes"):
        admin(f"alter system set {setting} = off")
    admin("select pg_reload_conf()")
    yield admin
    cluster.stop()


@pytest.fixture(scope="session")
def prefect_server():
    """The server that flows in this process use, whatever their home, and commands too."""
    from tablehaul.servers import processes
    from tablehaul.servers.prefect_server import shared_server

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TABLEHAUL_HOME", str(SESSION))
        # It must outlast the tests, which run under other homes.
        patch.setenv("TABLEHAUL_IDLE_TIMEOUT", "7200")
        with shared_server() as service:
            server = service.running("server")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "tablehaul.prefect_support.connection.shared_server", lambda: nullcontext(service)
        )
        yield {"PREFECT_API_URL": service.api_url, "PREFECT_API_AUTH_STRING": service.login}
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
    processes.terminate([server])
    server.wait(60)
    processes.reap()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TABLEHAUL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def db(cluster, home, monkeypatch):
    name = f"test_{uuid.uuid4().hex}"
    cluster(f"create database {name}")
    database = Postgres(cluster.url.replace("/tablehaul?", f"/{name}?"))
    monkeypatch.setenv("TABLEHAUL_DATABASE_URL", database.url)
    yield database
    cluster(f"drop database {name} with (force)")


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def sites(tmp_path, monkeypatch):
    """Every web address but 127.0.0.1 leads to this stand-in."""
    from sites import Sites

    with Sites() as server:
        server.authority.cert_pem.write_to_path(certificate := tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, server.url)
        yield server


@pytest.fixture(scope="session")
def s3():
    from s3_server import s3_server

    with s3_server() as server:
        yield server


@pytest.fixture
def bucket(s3, monkeypatch):
    from s3_server import Bucket

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3[0])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    return Bucket(*s3)


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load_all(db):
    """Load a source's tables with the flow's body, and no Prefect server."""
    from engine import load_all

    return load_all


@pytest.fixture
def load(load_all, write):
    """Load text into the table t."""

    def load(content, name="t.csv", **values):
        path = content if isinstance(content, Path) else write(content, name)
        (loaded,) = load_all(path, **{"table": "t", **values}).values()
        return loaded

    return load


@pytest.fixture
def read(write, home):
    """Return the report on a source, with a preview of all its rows. It needs no database."""
    from tablehaul.options import IngestOptions
    from tablehaul.plan.inspection import inspect

    def read(content, name="t.csv", *, rows=1_000_000, **values):
        path = content if isinstance(content, Path) else write(content, name)
        options = IngestOptions.parse(IngestOptions.grouped({"source": str(path), **values}))
        return inspect(options, rows)[0]

    return read


@pytest.fixture
def look(read):
    """Return the `report` and the `warnings` of the one table t, as `load` does."""

    def look(content, name="t.csv", **values):
        found = read(content, name, rows=0, table="t", **values)
        (table,) = found.tables
        return SimpleNamespace(report=table, warnings=found.warnings)

    return look


@pytest.fixture
def export(db, tmp_path):
    """Export with the flow's task as a plain function, and return the path."""
    from tablehaul.messages import as_flag
    from tablehaul.options import ExportOptions
    from tablehaul.tasks.export import write_export

    def export(source, to="out.parquet", **values):
        place = to if "://" in to else tmp_path / to
        kind = "query" if " " in source else "table"
        export.report = write_export.fn(ExportOptions.parse({kind: source, "to": place, **values}))
        export.report = export.report.worded(as_flag)
        return place

    return export


@pytest.fixture
def ingest(prefect_server, db):
    from tablehaul.flows.ingest import ingest

    return ingest


@pytest.fixture
def api(prefect_server):
    with Api(*prefect_server.values()) as client:
        yield client


@pytest.fixture(scope="session")
def command_forks(prefect_server):
    return Forks(prefect_server)


@pytest.fixture
def command(prefect_server, command_forks, home):
    return Command(prefect_server, command_forks)
