"""The private server."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from conftest import Postgres
from prefect_api import eventually

from tablehaul.errors import TablehaulError
from tablehaul.servers import cluster, programs


@pytest.fixture(params=["h", "it's a $long, spaced folder " + "x" * 100], ids=["short", "long"])
def home(request, tmp_path_factory, monkeypatch):
    """Below a folder that no other user can enter, as /root is."""
    outer = tmp_path_factory.mktemp("c")
    outer.chmod(0o700)
    monkeypatch.setenv("TABLEHAUL_HOME", str(outer / request.param))
    yield outer / request.param
    cluster.stop()
    assert stat.S_IMODE(outer.stat().st_mode) == 0o700


def postmaster(home):
    return psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))


def test_it_is_shared_private_and_keeps_its_data(home, command):
    with ThreadPoolExecutor(3) as pool:
        (url,) = set(pool.map(lambda _: command("url").stdout.strip(), range(3)))
    db = Postgres(url)
    db("create table t as select lower('É') as e")
    assert db.one("show listen_addresses") == ""
    folder = (home / "postgres").stat()
    assert (folder.st_uid, stat.S_IMODE(folder.st_mode)) == (os.geteuid(), 0o700)
    assert list((home / "postgres" / "data").glob(".s.PGSQL.5432"))

    assert "Stopped the private database" in command("down").stdout
    assert not (home / "postgres/data/postmaster.pid").exists()
    assert "not running" in command("down").stdout
    assert "é" in command("sql", "table t").stdout


@pytest.mark.parametrize("everything", [False, True])
def test_it_recovers_from_kill_9(home, everything):
    db = Postgres(cluster.ensure_running())
    db("create table t as select 7 as n")
    server = postmaster(home)
    if everything:
        # Its children would exit without it, and it would replace them if it ran.
        server.suspend()
        eventually(lambda: server.status() == psutil.STATUS_STOPPED)
        for child in server.children():
            child.kill()
    server.kill()
    assert Postgres(cluster.ensure_running()).one("table t") == 7


def test_missing_programs_are_explained(monkeypatch, tmp_path):
    with pytest.raises(TablehaulError, match="Install PostgreSQL 9 again"):
        programs.server_folder(9)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "_PLACES", ())
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    with pytest.raises(TablehaulError, match=r"Install it with: .* postgresql"):
        programs.server_folder()
