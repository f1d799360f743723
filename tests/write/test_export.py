"""Exports: their snapshot, their destinations, and appending."""

import io
import signal
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from export_process import start_export
from prefect_api import eventually

import tablehaul
from tablehaul.errors import TablehaulError


def rows_of(path):
    return [tuple(row.values()) for row in pq.read_table(path).to_pylist()]


def test_the_command_takes_a_table_by_any_spelling(command, db, export, tmp_path, api):
    db('create schema "My Shop"; create view "My Shop"."a.b%" as select 1 n')
    db("create table t (n int)")
    report = command.json("export", '"My Shop"."a.b%"', "--to", tmp_path / "a.csv")
    assert report == {
        "to": str(tmp_path / "a.csv"),
        "rows": 1,
        "appended": False,
        "removed_partitions": 0,
        "sql": 'SELECT * FROM "My Shop"."a.b%"',
        "warnings": [],
        "run_url": str(api.base_url).replace("/api/", f"/runs/flow-run/{api.last_run()['id']}"),
    }
    assert api.of_run("artifacts", api.last_run())[0]["description"] == "1 row written"
    assert rows_of(export("ignored ", query=None, table="My Shop.a.b%")) == [(1,)]
    assert rows_of(export("PUBLIC.T")) == []
    with pytest.raises(TablehaulError, match="no table or view"):
        export("t;drop/**/table/**/t")
    assert "--to" in command("export", "t", status=2).stderr


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select nextval('s')", "read-only"),
        ("select 1 a, 2 a", 'called "a"'),
        ("select 1 / (n - 999999) from generate_series(1, 999999) n", "division by zero"),
    ],
)
def test_a_failed_query_leaves_the_file(db, export, query, message):
    db("create sequence s")
    path = export("select 7")
    with pytest.raises(TablehaulError, match=message) as caught:
        export(query)
    assert (caught.value.state, rows_of(path)) == (f"{path} was not changed.", [(7,)])


def test_it_is_one_snapshot_under_writes_though_it_starts_again(db, export):
    db(
        "create table t as select n id, 0::numeric round, repeat('x', 99)"
        " from generate_series(1, 90000) n"
    )
    done, rounds = threading.Event(), []

    def write():
        while not done.is_set():
            db(
                "update t set round = round + 1;"
                " insert into t select max(id) + 1, max(round) from t"
            )
            rounds.append(1)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        eventually(lambda: rounds)
        late = "case when id = 90000 then 0.5 + length(pg_sleep(1)::text) else 0 end"
        table = pq.read_table(export(f"select *, {late} late from t order by id"))
    finally:
        done.set()
        writer.join()
    (seen,) = table["round"].unique().to_pylist()
    assert table["id"].to_pylist() == list(range(1, 90001 + int(seen)))
    assert (seen < len(rounds), table["late"].type) == (True, pa.decimal128(18, 1))


@pytest.mark.parametrize(("append", "partition_by"), [(False, []), (True, []), (True, ["k"])])
def test_a_killed_export_leaves_the_old_file(export, append, partition_by):
    path = export("select 1 k, 'old' v", "o/out.parquet", partition_by=partition_by)
    endless = "select n / 1000000 k, md5(n::text) v from generate_series(1, 2000000) n"
    with start_export(query=endless, to=path, append=append, partition_by=partition_by) as process:
        eventually(lambda: list(path.parent.glob(".tablehaul-*")))
        process.kill()
    assert pq.read_table(path)["v"].to_pylist() == ["old"]
    export("select 2 k, 'new' v", "o/out.parquet", partition_by=partition_by, append=True)
    assert sorted(pq.read_table(path)["v"].to_pylist()) == ["new", "old"]
    assert list(path.parent.iterdir()) == [path]


def test_ctrl_c_that_reaches_another_thread_ends_a_wait_for_rows(db, export):
    sleepers = """
        from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"""
    terminated = []

    def interrupt():
        eventually(lambda: db(f"select pid {sleepers}"))
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        with suppress(AssertionError):
            eventually(lambda: not db(f"select pid {sleepers}"), 30)
        terminated.extend(db(f"select pg_terminate_backend(pid) {sleepers}"))

    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        export("select pg_sleep(200)::text as slept")
    thread.join()
    assert not terminated


def test_append_matches_names_and_widens_decimals(export):
    export("select 1 a, 1.5 b, '{{1}}'::int[] c", append=True).chmod(0o600)
    path = export("select 0.125 b, 2 a, null::int[] c", append=True, compression="snappy")
    assert rows_of(path) == [(1, Decimal("1.5"), [[1]]), (2, Decimal("0.125"), None)]
    assert (export.report.rows, path.stat().st_mode & 0o777) == (1, 0o600)
    assert pq.read_metadata(path).row_group(0).column(0).compression == "SNAPPY"
    message = "c is only in the file; d is not in the file; a is int32 in the file, but string"
    with pytest.raises(TablehaulError, match=message):
        export("select 'x' a, 1.5 b, 1 d", append=True)
    assert len(rows_of(path)) == 2


def test_simultaneous_appends_lose_nothing(export, tmp_path):
    threads = [
        threading.Thread(target=export, args=(f"select {n} n",), kwargs={"append": True})
        for n in range(4)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert sorted(rows_of(tmp_path / "out.parquet")) == [(0,), (1,), (2,), (3,)]


def test_append_to_csv(export, write):
    write("\ufeffa,b\r\n1,2", "out.csv")
    assert export("select 3 a, 4 b", "out.csv", append=True).read_bytes().endswith(b"1,2\n3,4\n")
    with pytest.raises(
        TablehaulError, match='has the columns "a", "b", but the rows have "b", "a"'
    ):
        export("select 3 b, 4 a", "out.csv", append=True)


def test_batch_size_is_the_row_groups(export):
    stored = pq.read_metadata(export("select generate_series(1, 25)", batch_size=10))
    assert [stored.row_group(n).num_rows for n in range(stored.num_row_groups)] == [10, 10, 5]
    assert stored.row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partitions(export, tmp_path, kind):
    def read():
        reader = duckdb.read_parquet if kind == "parquet" else duckdb.read_csv
        return sorted(
            reader(f"{tmp_path}/out/**/*.{kind}", hive_partitioning=True)
            .select("n, city, y")
            .fetchall()
        )

    options = {"partition_by": ["city,y"], "format": kind}
    rows = "select * from (values (1, '../a=b', 2024), (2, null, 2024), (3, '../a=b', 2024))"
    rows += " t(n, city, y)"
    export(f"{rows} limit 0", "out", **options)
    folder = export(rows, "out", append=True, **options)
    assert sorted(path.name for path in folder.iterdir()) == [
        "city=..%2Fa%3Db",
        "city=__HIVE_DEFAULT_PARTITION__",
    ]
    export("select 4 n, 'Zug' city, 2025 y", "out", append=True, **options)
    assert read() == [(1, "../a=b", 2024), (2, None, 2024), (3, "../a=b", 2024), (4, "Zug", 2025)]
    with pytest.raises(TablehaulError, match='partitioned by "city", "y"'):
        export(rows, "out", append=True, partition_by=["y"], format=kind)
    with pytest.raises(TablehaulError, match=r"schemas differ|has the columns"):
        export("select 4 m, 'Zug' city, 2025 y", "out", append=True, **options)
    export("select 5 n, 'Bern' city, 2025 y", "out", **options)
    assert read() == [(5, "Bern", 2025)]


def test_partitions_never_replace_a_folder_of_other_things(export, write):
    mine = write("precious", "out/notes.txt")
    with pytest.raises(TablehaulError, match=r'holds "notes.txt"'):
        export("select 1 a, 2 b", "out", partition_by=["a"])
    assert mine.exists()


def test_at_a_url(export, bucket, ingest):
    for n in (1, 2):
        export(f"select {n} n", f"{bucket.url}/a.parquet", append=True)
        export(f"select {n} n, 0 x", f"{bucket.url}/parts", partition_by=["n"])
        export(f"select {n} n", "memory://folder/a.csv", append=True)
    assert rows_of(io.BytesIO(bucket.get("a.parquet"))) == [(1,), (2,)]
    assert pd.read_csv("memory://folder/a.csv")["n"].tolist() == [1, 2]
    assert [
        table.source[:4]
        for table in ingest(f"{bucket.url}/parts", csv=f"{bucket.url}/c.csv").tables
    ] == ["n=2/"]
    assert bucket.get("c.csv") == b"x,n\n0,2\n"


def test_sqlite_as_the_source(export, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(
            """create table t (n integer, x real, price decimal(8,2), ok boolean, day date,
                at datetime, raw blob, mixed integer, none float);
            insert into t values (9007199254740993, 1, 1.5, 1, '2024-01-02', '2024-01-02T03:04:05',
                x'00ff', 1, null), (null, 0.1, 2, 0, null, null, null, 'many', null)"""
        )
    monkeypatch.setenv("SHOP", f"sqlite:///{tmp_path}/shop.db")
    path = export("t", database_variable="SHOP")
    assert rows_of(path) == [
        (
            9007199254740993,
            1.0,
            Decimal("1.5"),
            True,
            date(2024, 1, 2),
            datetime(2024, 1, 2, 3, 4, 5),
            b"\0\xff",
            "1",
            None,
        ),
        (None, 0.1, 2, False, None, None, None, "many", None),
    ]
    assert pq.read_schema(path).field("none").type == pa.float64()
    assert export.report.warnings == ["mixed is text: its values are of several types."]
    assert export("t", "t.csv", database_variable="SHOP").read_text().splitlines()[1] == (
        "9007199254740993,1.0,1.5,true,2024-01-02,2024-01-02 03:04:05,\\x00ff,1,"
    )
    assert (
        export("select count(*) c from t;", "a.csv", database_variable="SHOP").read_text()
        == "c\n2\n"
    )
    for source, variable, message in [
        ("delete from t", "SHOP", "syntax error"),
        ("u", "SHOP", "no table"),
        ("t", "UNSET", "not set"),
    ]:
        with pytest.raises(TablehaulError, match=message):
            export(source, database_variable=variable)


def test_a_dataframe_is_ready_for_numpy_and_can_be_exact(load, export):
    load("Unit Price,n,Gaps,Day,Word\n1.10,1,9007199254740993,2024-01-13,a\n0.3,2,,,\n5,3,,,b\n")
    frame = tablehaul.dataframe("t")
    assert [dtype.name for dtype in frame.dtypes][:4] == [
        "float64",
        "int64",
        "Int64",
        "datetime64[ms]",
    ]
    assert (frame["unit_price"].tolist(), frame["gaps"][0]) == ([1.1, 0.3, 5], 9007199254740993)
    exact = tablehaul.dataframe("select unit_price, n + 1 m from t", exact=True, source_names=True)
    assert (list(exact), str(exact["Unit Price"][0])) == (["Unit Price", "m"], "1.10")
    chunks = list(tablehaul.dataframe("t", chunk_size=2))
    assert [list(chunk.index) for chunk in chunks] == [[0, 1], [2]]
    assert list(chunks[0].dtypes) == list(chunks[1].dtypes)
    assert tablehaul.dataframe("select * from t where false").shape == (0, 5)
    assert export("t", "a.csv", source_names=True).read_text().startswith("Unit Price,n,Gaps,Day")


def test_chunks_that_are_abandoned_leave_no_query_running(db):
    chunks = tablehaul.dataframe("select generate_series(1, 1e12::bigint)", chunk_size=10)
    assert len(next(chunks)) == 10
    chunks.close()
    ours = "application_name = 'tablehaul' and datname = current_database()"
    eventually(lambda: not db(f"select 1 from pg_stat_activity where {ours}"))


def test_a_dataframe_loses_no_digit(db, caplog):
    db("create table t (long numeric, padded numeric(30, 20))")
    db("insert into t values (1, 0.1), (9007199254740993, 'NaN'), (2, null)")
    frame = tablehaul.dataframe("t")
    assert (frame["long"].tolist(), frame["padded"].dtype) == ([1, 9007199254740993, 2], "float64")
    assert 'the digits of "long"' in caplog.text
    chunks = tablehaul.dataframe("t", chunk_size=1)
    assert [chunk["long"].dtype for chunk in chunks] == ["float64", "object", "object"]
