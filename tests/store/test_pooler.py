"""Loads and exports through a real PgBouncer in transaction mode."""

import os
import pwd
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg2
import pytest
from conftest import Postgres
from interrupting import midway
from prefect_api import eventually, free_ports

from tablehaul.errors import TablehaulError
from tablehaul.servers import cluster
from tablehaul.store.ledger.history import recent_loads
from tablehaul.write.profile.profiler import profile_of

POOL_SIZE = 4
ROWS = "id,n\n" + "".join(f"{n},{n}\n" for n in range(5000))


@pytest.fixture(scope="module")
def pooler(tmp_path_factory):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "Install PgBouncer, as `make test-long` does."
    server_port, port = free_ports(2)
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as name:
        patch.setenv("TABLEHAUL_HOME", home := str(tmp_path_factory.mktemp("pooled")))
        direct = Postgres(cluster.serve(server_port, "pw"))
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text('"tablehaul" "pw"\n')
        (folder / "ini").write_text(
            f"[databases]\ntablehaul = host=127.0.0.1 port={server_port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {folder / 'users'}\npool_mode = transaction\n"
            f"default_pool_size = {POOL_SIZE}\nserver_round_robin = 1\nquery_wait_timeout = 30\n"
        )
        for file in folder.iterdir():
            file.chmod(0o644)
        user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        pooled = Postgres(direct.url.replace(str(server_port), str(port)))

        def is_ready():
            with suppress(psycopg2.OperationalError):
                return pooled("select 1")

        with subprocess.Popen([program, "-q", folder / "ini"], user=user) as process:
            try:
                eventually(is_ready)
                yield pooled
            finally:
                process.kill()
                patch.setenv("TABLEHAUL_HOME", home)
                cluster.stop()


@pytest.fixture
def db(pooler, home, monkeypatch):
    monkeypatch.setenv("TABLEHAUL_DATABASE_URL", pooler.url)
    monkeypatch.setenv("TABLEHAUL_TURN_TIMEOUT", "30")
    pooler("drop schema if exists _tablehaul, public cascade; create schema public")
    yield pooler
    with ExitStack() as stack:  # Each open transaction has a session of its own.
        for cursor in [stack.enter_context(pooler.connect()).cursor() for _ in range(POOL_SIZE)]:
            cursor.execute(
                "select name from pg_settings where source = 'session'"
                " and name not in ('application_name', 'client_encoding', 'transaction_read_only')"
                " union all select mode from pg_locks where locktype = 'advisory'"
                " union all select name from pg_cursors"
            )
            assert cursor.fetchall() == []


def test_every_mode_and_export_works_and_leaves_nothing_on_a_session(load, db, export):
    load(ROWS, chunk_size="5kB", workers=4)
    load(ROWS.replace("\n1,1\n", "\n1,1.5\n"), chunk_size="5kB", with_parquet=True)
    load("id,n\n9000,1\n", mode="append", check=["n > 0"], with_parquet=True)
    load("id,n\n9000,2\n", mode="merge", key="id")
    for text in ("id,n\n1,1\n", "id,n\n1,2\n"):
        load(text, table="h", mode="history", key="id")
    with pytest.raises(TablehaulError, match="--force"):
        load("id,n\n1,1\n", mode="replace")
    assert db("select count(*), sum(n) - 4999 * 2500 from t") == [(5001, 2.5)]
    assert len(export("t", "t.csv").read_text().splitlines()) == 5002
    assert (profile_of("h").rows, len(recent_loads("t", 10))) == (2, 5)


def test_two_runs_take_turns(load, write, caplog):
    path, second = write(ROWS), []

    def start_another():
        second.append(pool.submit(load, path, mode="append"))
        eventually(lambda: "Waiting" in caplog.text)

    with ThreadPoolExecutor() as pool, midway(start_another):
        assert load(path, mode="append", chunk_size="5kB").report.status == "loaded"
    assert second[0].result().report.status == "unchanged"


def test_a_run_that_is_killed_leaves_its_turn_and_its_chunks(load, write, db, command):
    load(ROWS.replace("id,n\n", "id,n\n-1,-1\n"))
    with db.connect() as blocker, blocker.cursor() as cursor:
        cursor.execute("lock t in share mode")
        with command.start("ingest", write(ROWS), "--no-parquet") as process:
            assert any("Waiting" in line for line in process.stderr)
            process.kill()
    assert load(ROWS).report.load_id == 2
