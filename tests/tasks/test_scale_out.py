"""Loads on a real Dask scheduler with two worker processes."""

import asyncio
import os
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import distributed
import psutil
import pytest
from conftest import Postgres
from prefect_api import eventually, free_ports

ROWS = 200_000


def start(stack, *arguments, **environment):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    process = stack.enter_context(
        subprocess.Popen(
            [*command, "--dashboard-address", "127.0.0.1:0"],
            env={**os.environ, **environment},
            stderr=subprocess.DEVNULL,
        )
    )
    stack.callback(process.kill)
    return process


@pytest.fixture(scope="module")
def dask(cluster):
    cluster("create database on_dask")
    db = Postgres(cluster.url.replace("/tablehaul?", "/on_dask?"))
    (port,) = free_ports(1)
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        scheduler = start(stack, "scheduler", "--port", str(port))
        workers = {
            name: start(
                stack,
                *("worker", address, "--nthreads", "1", "--no-nanny"),
                TABLEHAUL_DATABASE_URL=f"{db.url}&application_name={name}",
            )
            for name in ("first", "second")
        }
        connections = psutil.Process(scheduler.pid).net_connections
        eventually(lambda: sum(c.status == "ESTABLISHED" for c in connections()) >= 2)
        variables = {"TABLEHAUL_DASK_SCHEDULER": address, "TABLEHAUL_DATABASE_URL": db.url}
        yield SimpleNamespace(db=db, workers=workers, variables=variables)


def test_the_files_of_an_archive(dask, command, api, tmp_path):
    with zipfile.ZipFile(tmp_path / "parts.zip", "w") as archive:
        for n in range(3):
            rows = "".join(f"{i},{n}\n" for i in range(40_000))
            archive.writestr(f"part{n}.csv", f"id,n\n{rows}bad\n" + "1,0.5\n" * (n == 2))
    arguments = ["ingest", tmp_path / "parts.zip", "--no-parquet", "--chunk-size", "50kB"]
    report = command.json(*arguments, **dask.variables)
    assert [(t["table"], t["rows"], t["rejected"]) for t in report["tables"]] == [
        (f"public.part{n}", 40_000 + (n == 2), 1) for n in range(3)
    ]
    assert dask.db.one("select sum(n) from part2") == 80_000.5
    assert dask.db("select distinct line, raw from _tablehaul.rejects") == [(40_002, "bad")]
    run = api.last_run()
    eventually(lambda: [t for t in api.of_run("task_runs", run) if "load_chunks" in t["name"]])


def test_an_outcome_that_is_slow_to_arrive_is_fetched_once(dask, ingest, write, monkeypatch):
    send_recv, fetched = distributed.core.send_recv, []

    async def slow_send_recv(*arguments, **message):
        if message.get("op") == "gather":
            fetched.extend(message["keys"])
            await asyncio.sleep(1.5 if len(fetched) == 1 else 0)
        return await send_recv(*arguments, **message)

    monkeypatch.setattr(distributed.core, "send_recv", slow_send_recv)
    for name, value in dask.variables.items():
        monkeypatch.setenv(name, value)
    ingest(str(write("n\n1\n2\n", "slow.csv")), no_parquet=True)
    assert (len(fetched), dask.db("table slow")) == (1, [(1,), (2,)])


def test_a_jobs_error_is_the_loads(dask, command, db):
    variables = {**dask.variables, "TABLEHAUL_DATABASE_URL": db.url, "TABLEHAUL_RETRIES": "0"}
    assert "does not exist" in command("ingest", status=1, **variables).stderr
    assert "sample_orders" not in db.tables()


def test_a_worker_is_killed_in_the_midst_of_a_load(dask, command, write):
    """The ledger's lock holds both workers within a chunk's transaction, after some are done."""
    path = write("id,n\n" + "".join(f"{i},{3 * i}.25\n" for i in range(ROWS)), "big.csv")
    waiting = "select application_name from pg_stat_activity where wait_event_type = 'Lock'"
    arguments = ["ingest", path, "--no-parquet", "--chunk-size", "20kB"]
    command("ingest", "--no-parquet", TABLEHAUL_DATABASE_URL=dask.db.url)
    with command.start(*arguments, **dask.variables) as process:
        eventually(lambda: dask.db("table _tablehaul.chunks") or process.poll() is not None)
        with dask.db.connect() as blocker, blocker.cursor() as cursor:
            cursor.execute("lock _tablehaul.chunks in share mode")
            eventually(lambda: sorted(dask.db(waiting)) == [("first",), ("second",)], 60)
            dask.workers["first"].kill()
        _, log = process.communicate(timeout=120)
    assert process.returncode == 0, log
    assert "Trying again" not in log
    total = ROWS * (ROWS - 1) // 2
    assert dask.db("select count(*), count(distinct id), sum(id), sum(n) from big") == [
        (ROWS, ROWS, total, 3 * total + ROWS // 4)
    ]


def test_without_workers_or_a_scheduler_it_fails_soon(dask, command):
    for worker in dask.workers.values():
        worker.kill()
    variables = {**dask.variables, "TABLEHAUL_TIMEOUT": "2", "TABLEHAUL_RETRIES": "0"}
    assert "has no workers" in command("ingest", "--table", "x", status=1, **variables).stderr
    variables["TABLEHAUL_DASK_SCHEDULER"] = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    errors = command("ingest", "--table", "x", status=1, **variables).stderr
    assert "Cannot reach the Dask" in errors
    variables["TABLEHAUL_DATABASE_URL"] = ""
    assert "into the private database" in command("ingest", status=2, **variables).stderr
    command("down", **variables)  # The failure was recorded in the private database.
    assert "x" not in dask.db.tables()
