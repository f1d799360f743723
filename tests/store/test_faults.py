"""After any fault a table is exactly old or exactly new, and a rerun ends with exact totals.

FAULTS=1000 pytest tests/store/test_faults.py -k random_moments -n2 -rP   makes that many faults.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress

import engine
import psutil
import psycopg2
import pyarrow.parquet as pq
import pytest
from conftest import Postgres
from cutting_proxy import CuttingProxy
from interrupting import midway
from prefect_api import eventually

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.runtime import progress
from tablehaul.servers import cluster
from tablehaul.store import rolling_back
from tablehaul.store.modes.publisher import Publisher
from tablehaul.store.postgres.database import run
from tablehaul.store.source_load import check_database

MODES = {
    "replace": {"mode": "replace"},
    "append": {"mode": "append"},
    "merge": {"mode": "merge", "key": ["id"]},
    "history": {"mode": "history", "key": ["id"]},
    "several tables": {"mode": "replace"},
}
# The plain replace swaps its staging in, unless a reader is in the way.
RANDOM_SCENES = [*MODES, "replace under a view", "several tables without keys"]
CHECKS = {"not_null": ["id"], "check": ["n >= 0"]}
OLD = [(n, n) for n in range(1000)]
NEW = [(n, 3 * n) for n in range(500, 20_500)]
CHUNK_SIZE = "10kB"
TOTALS = "select count(*), sum(id), sum(n) from t"
OTHER_SESSIONS = "select pid from pg_stat_activity where application_name = 'tablehaul'"
TERMINATE = OTHER_SESSIONS.replace("pid", "pg_terminate_backend(pid)")
OID = "select 't'::regclass::oid"
FAULTS = int(os.environ.get("FAULTS", 14))


def text_of(rows):
    return "id,n\n" + "".join(f"{key},{n}\n" for key, n in rows)


def totals(rows):
    return len(rows), sum(key for key, _ in rows), sum(n for _, n in rows)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A cluster of this module's own, since some of its tests kill it."""
    folder = tmp_path_factory.mktemp("faults")

    def call(function):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TABLEHAUL_HOME", str(folder))
            return function()

    database = Postgres(call(cluster.ensure_running))
    database.data, database.restart = (
        folder / "postgres" / "data",
        lambda: call(cluster.ensure_running),
    )
    yield database
    call(cluster.stop)


@pytest.fixture
def db(server, home, monkeypatch):
    monkeypatch.setenv("TABLEHAUL_DATABASE_URL", server.url)
    server("drop schema if exists _tablehaul, public cascade; create schema public")
    return server


class Scene:
    """The table t has the old rows, and the source at `path` has the new."""

    tables = ("t",)

    def __init__(self, options, db, load_all, write):
        self.db, self._load_all, self._write = db, load_all, write
        self.options = options | CHECKS | {"chunk_size": CHUNK_SIZE}
        self.source = self.path = write(text_of(NEW), "new/t.csv")
        self.query, mode = TOTALS, options["mode"]
        merged = list((dict(OLD) | dict(NEW)).items())
        self.old = totals(OLD)
        self.new = totals({"replace": NEW, "merge": merged}.get(mode, OLD + NEW))
        self.in_files = {self.old, self.new}
        if mode == "history":  # Every old version stays, and is closed.
            self.query = TOTALS.replace(" from", ", count(valid_to) from")
            self.old, self.new = (*self.old, 0), (*self.new, len(OLD))

    @property
    def arguments(self):
        flags = [
            (f"--{name.replace('_', '-')}", value[0] if isinstance(value, list) else value)
            for name, value in self.options.items()
        ]
        return ["ingest", self.source, "--no-parquet", *(part for flag in flags for part in flag)]

    def reset(self):
        path = self._write(text_of(OLD), "old/t.csv")
        if self.options["mode"] != "history":
            with_parquet = self.options.get("with_parquet")
            self._load_all(path.parent, mode="replace", force=True, with_parquet=with_parquet)
        elif "t" in self.db.tables():
            # Readers go on polling, so the table stays.
            self.db(
                "delete from t where valid_from > (select min(valid_from) from t);"
                "update t set valid_to = null"
            )
        else:
            self._load_all(path, **self.options)

    def load(self, **options):
        return self._load_all(self.source, **self.options | options)

    def state(self):
        return {self.old: "old", self.new: "new"}[self.db(self.query)[0]]

    def rerun(self):
        """Return how many chunks it found committed."""
        found = self.db.one("select count(*) from _tablehaul.chunks")
        self.load()
        assert (self.state(), self.db.tables()) == ("new", [*self.tables])
        return found


class SceneOfSeveralTables(Scene):
    """The table u has the same rows as t."""

    tables = ("t", "u")

    def __init__(self, options, db, load_all, write):
        super().__init__(options, db, load_all, write)
        self.source = write(text_of(NEW), "new/u.csv").parent
        self.query = f"select * from ({TOTALS}) t, ({TOTALS.replace('from t', 'from u')}) u"
        self.old, self.new = self.old * 2, self.new * 2
        write(text_of(OLD), "old/u.csv")


ADDITIONS = {
    "replace": "create index on t (n)",
    "replace under a view": "create view v as table t",
    "several tables": (
        "alter table t add primary key (id); alter table u add foreign key (id) references t"
    ),
}


@pytest.fixture(params=MODES)
def scene(request, db, load_all, write):
    kind = SceneOfSeveralTables if request.param.startswith("several tables") else Scene
    scene = kind(MODES.get(request.param, MODES["replace"]), db, load_all, write)
    scene.name = request.param
    scene.reset()
    db(ADDITIONS.get(scene.name, "select"))
    with readers_seeing(db, scene.query, {scene.old, scene.new}):
        yield scene


@contextmanager
def readers_seeing(db, query, states):
    """Have two readers poll throughout, one of them from an earlier snapshot."""
    seen, done = set(), threading.Event()

    def poll(before):
        while not done.wait(0.05):
            with suppress(psycopg2.DatabaseError, psycopg2.InterfaceError), db.connect() as reader:
                while not done.wait(0.05):
                    with reader, reader.cursor() as cursor:
                        cursor.execute(f"{before} {query}")
                        seen.add(cursor.fetchone())

    earlier = "set transaction isolation level repeatable read; select pg_sleep(0.05);"
    readers = [threading.Thread(target=poll, args=(before,)) for before in ("", earlier)]
    for reader in readers:
        reader.start()
    try:
        yield
        time.sleep(0.2)
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert set() < seen <= states


def stop_at_once(db):
    server = psutil.Process(int((db.data / "postmaster.pid").read_text().split()[0]))
    server.send_signal(signal.SIGQUIT)
    eventually(lambda: not (db.data / "postmaster.pid").exists())


@pytest.fixture
def forks(db):
    """A function that sends a line to a process which forks loads, and returns its answer."""
    with subprocess.Popen(
        [sys.executable, engine.__file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def ask(*request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield ask


def with_a_fault(db, forks, request, generator, duration):
    """Run a fork, harm it at a random moment, and return the fault and the exit code."""
    faults = {
        "kill -9": lambda pid: os.kill(pid, signal.SIGKILL),
        "Ctrl-C": lambda pid: os.kill(pid, signal.SIGINT),
        "lost connections": lambda pid: db(TERMINATE),
        "server crash": lambda pid: stop_at_once(db),
    }
    (fault,) = generator.choices([*faults], [12, 3, 3, 2])
    pid = forks(*request, True)
    time.sleep(generator.uniform(0.02, 1.05) * duration)
    faults[fault](pid)
    code = forks()
    db.restart()
    eventually(lambda: not db(OTHER_SESSIONS))
    return fault, code


def timed(forks, request):
    started = time.monotonic()
    forks(*request, True)
    assert forks() == 0
    return time.monotonic() - started


@pytest.mark.parametrize("scene", RANDOM_SCENES, indirect=True)
def test_random_faults_at_random_moments(scene, db, forks, home):
    """The moments are spread over the time of a trial load with its Parquet files, and beyond."""
    scene.options["with_parquet"] = True
    request = str(scene.source), scene.options
    scene.reset()
    forks(*request, False)
    scene.reset()
    duration = timed(forks, request)
    generator, outcomes, swaps = random.Random(scene.name), Counter(), 0
    for _ in range(-(-FAULTS // len(RANDOM_SCENES))):
        scene.reset()
        oid = db.one(OID)
        fault, code = with_a_fault(db, forks, request, generator, duration)
        state = scene.state()
        assert code in (75, 130, -signal.SIGKILL) or (code, state) == (0, "new"), fault
        assert {totals_in(file) for file in home.glob("parquet/*/*/*.parquet")} <= scene.in_files
        has_resumed = scene.rerun()
        files = [totals_in(file) for file in home.glob("parquet/*/*/*.parquet")]
        assert files == [scene.new[:3]] * len(scene.tables)
        side = "after the end" if code == 0 else "resumed" if has_resumed else state
        outcomes[fault, side] += 1
        swaps += db.one(OID) != oid
    print(scene.name, f"({swaps} swapped)", sorted(outcomes.items()))


def test_a_rollback_with_faults_at_random_moments(scene, db, forks, home):
    scene.options["with_parquet"] = True
    generator, duration = random.Random(scene.name), None
    for _ in range(1 + max(1, FAULTS // 15)):
        scene.load(force=True)
        if duration:
            fault, code = with_a_fault(db, forks, (None, {}), generator, duration)
            assert code in (75, 130, -signal.SIGKILL) or (code, scene.state()) == (0, "old"), fault
        else:
            duration = timed(forks, (None, {}))
        if scene.state() == "new":
            engine.roll_back()
        scene.load()
        assert (scene.state(), db.tables()) == ("old", [*scene.tables])
        files = [totals_in(file) for file in home.glob("parquet/*/*/*.parquet")]
        assert files == [scene.old[:3]] * len(scene.tables)


def test_a_rollback_that_fails_at_its_last_table(scene, db, monkeypatch):
    scene.load(keep=1)

    def record(connection, table):
        if table.target.name == scene.tables[-1]:
            run(connection, "select pg_terminate_backend(pg_backend_pid())")

    with monkeypatch.context() as patch:
        patch.setattr(rolling_back, "_record", record)
        with pytest.raises(TransientError, match="Nothing was rolled back"):
            engine.roll_back()
    assert (scene.state(), db.tables()) == ("new", [*scene.tables])
    engine.roll_back()
    assert scene.state() == "old"


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_periods_with_faults_at_random_moments(db, forks, load_all, write, home, mode):
    """A run corrects one period and adds two. Each is there whole, or not at all."""
    years = [NEW[:2000], NEW[2000:5000], NEW[5000:9000]]
    options = MODES[mode] | {"table": "t", "since": 2001, "until": 2003, "with_parquet": True}
    dated = write("", "2001.csv").with_name("{date:%Y}.csv")
    old = [(key, 0) for key, _ in years[0]]
    states = [totals(rows) for rows in (old, NEW[:2000], NEW[:5000], NEW[:9000])]
    generator, request, duration = random.Random(mode), (str(dated), options), None
    for _ in range(1 + max(2, FAULTS // 7)):
        db("drop table if exists t")
        write(text_of(old), "2001.csv")
        forks(str(dated), options | {"until": 2001}, False)
        for year, rows in enumerate(years, 2001):
            write(text_of(rows), f"{year}.csv")
        with readers_seeing(db, TOTALS, {*states}):
            if duration:
                with_a_fault(db, forks, request, generator, duration)
            else:
                duration = timed(forks, request)
            parquet = load_all(dated, **options)["t"].report.parquet
        assert (db(TOTALS), totals_in(parquet), db.tables()) == (states[-1:], states[-1], ["t"])


def totals_in(file):
    rows = pq.read_table(file)
    return totals(list(zip(rows["id"].to_pylist(), rows["n"].to_pylist(), strict=True)))


def test_ctrl_c(scene, command, db):
    with db.connect() as blocker, blocker.cursor() as cursor:
        cursor.execute("lock t in share mode")
        with command.start(*scene.arguments) as process:
            eventually(lambda: db("table _tablehaul.chunks"))
            process.send_signal(signal.SIGINT)
            blocker.rollback()
            _, errors = process.communicate(timeout=60)
    assert (process.returncode, scene.state()) == (130, "old"), errors
    assert scene.rerun()


def test_an_immediate_stop_of_the_server(scene, db):
    with midway(lambda: stop_at_once(db)), pytest.raises(TransientError):
        scene.load()
    db.restart()
    assert scene.state() == "old"
    scene.rerun()


@pytest.mark.parametrize(("moment", "state"), [("copy", "old"), ("commit", "new")])
def test_a_connection_that_is_cut(scene, db, monkeypatch, moment, state):
    with CuttingProxy(db.data / ".s.PGSQL.5432", moment) as proxy, monkeypatch.context() as patch:
        patch.setenv("TABLEHAUL_DATABASE_URL", proxy.url)
        with pytest.raises(TransientError) as caught:
            scene.load()
    assert ("changed" in caught.value.state) == (state == "old")
    assert scene.state() == state
    assert bool(scene.rerun()) == (moment == "copy")


@pytest.mark.parametrize("moment", ["copy", "commit"])
def test_the_flows_retry_finishes_the_same_load(scene, db, ingest, monkeypatch, moment):
    with CuttingProxy(db.data / ".s.PGSQL.5432", moment) as proxy, monkeypatch.context() as patch:
        patch.setenv("TABLEHAUL_DATABASE_URL", proxy.url)
        before = db.one("select max(id) from _tablehaul.loads")
        tables = ingest(scene.source, force=True, no_parquet=True, **scene.options).tables
    assert (proxy.has_cut, scene.state()) == (True, "new")
    assert [(table.status, table.load_id) for table in tables] == [
        ("loaded", before + 1 + n) for n in range(len(scene.tables))
    ]
    # No more is sent again than was on its way.
    assert proxy.copies <= len(tables) * (scene.path.stat().st_size // 10_000 + 1) + 4


def test_a_connection_that_is_lost_within_a_check(scene, db):
    lost = {"check": ["pg_terminate_backend(pg_backend_pid())"]}
    with pytest.raises(TransientError, match="was not changed"):
        scene.load(**lost)
    assert scene.state() == "old"
    assert scene.rerun()


def test_a_full_disk(scene, db):
    """The staging table's file becomes /dev/full, to which every write fails with ENOSPC."""

    def fill(label, total):
        if label.startswith("Loading"):
            file = db.data / db.one(f"select pg_relation_filepath('{db.tables()[0]}')")
            db("checkpoint")
            file.unlink()
            file.symlink_to("/dev/full")
        return nullcontext(lambda size: None)

    with (
        progress.add_display(fill),
        pytest.raises(TablehaulError, match=r"(?s)No space left.*Free some"),
    ):
        scene.load()
    assert (scene.state(), db.tables()) == ("old", [*scene.tables])
    scene.rerun()


def test_a_source_that_changes_during_the_load(scene, db):
    scene.path.write_text(text_of(NEW[::-1][:-9]))
    with (
        midway(lambda: scene.path.write_text(text_of(NEW))),
        pytest.raises(TablehaulError, match="changed while"),
    ):
        scene.load()
    assert (scene.state(), scene.rerun()) == ("old", 0)


def interrupt():
    raise KeyboardInterrupt


def test_a_load_resumes_under_the_types_that_it_had_reached(load, db, write):
    path = write("id,n\n" + "1,1\n" * 300_000 + "bad\n2,0.5\n")
    passes = []

    @contextmanager
    def second_pass(label, total):
        passes.append(label)
        yield lambda size: passes.count("Loading t.csv") == 2 and interrupt()

    with progress.add_display(second_pass), pytest.raises(KeyboardInterrupt):
        load(path, chunk_size="100kB")
    (staged,) = db(f"select distinct xmin::text from {db.tables()[0]} limit 1")
    report = load(path, chunk_size="30kB").report
    assert (report.load_id, report.rejected, db.one("select sum(n) from t")) == (1, 1, 300_000.5)
    assert staged in db("select distinct xmin::text from t")


def test_abandoned_staging_goes_and_live_staging_stays(load, db):
    for table in "ab":
        with midway(interrupt), pytest.raises(KeyboardInterrupt):
            load(text_of(NEW), table=table, chunk_size=CHUNK_SIZE)
    check_database()
    assert len(db.tables()) == 2
    load(text_of(OLD), table="a")
    assert len(db.tables()) == 2

    def another_run():
        db("update _tablehaul.loads set started_at = now() - interval '2d', finished_at = null")
        check_database()
        load(text_of(OLD), "other.csv", table="other")

    with midway(another_run):
        load(text_of(NEW), table="live", chunk_size=CHUNK_SIZE)
    assert db.tables() == ["a", "live", "other"]


def test_small_files_commit_together_and_each_once_however_they_are_bundled(
    load, db, write, monkeypatch
):
    for n in range(20):
        folder = write(f"id,n\n{n},1\n{n},2\n{n},3,malformed\n", f"parts/{n:02}.csv").parent

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Publisher, "rename_staging", interrupt)
        with pytest.raises(KeyboardInterrupt):
            load(folder, max_rejects="20")
    assert db("select count(*), count(distinct xmin::text) from _tablehaul.chunks") == [(20, 1)]
    # As an attempt with other bundles might have left it: every second file is still to do.
    staging = db.one("select staging from _tablehaul.loads")
    db(
        f"delete from {staging} where id % 2 = 1;"
        "delete from _tablehaul.rejects where split_part(raw, ',', 1)::int % 2 = 1;"
        "delete from _tablehaul.chunks where start_byte in (select start_byte from"
        " (select start_byte, row_number() over (order by start_byte) n from _tablehaul.chunks)"
        " c where n % 2 = 0)"
    )
    report = load(folder, max_rejects="20").report
    assert (report.load_id, report.rows, report.rejected) == (1, 40, 20)
    assert db("select count(distinct (id, n)), count(distinct xmin::text) from t") == [(40, 2)]
