"""Folders, patterns, pipes and Python's objects; and several files as one table."""

import hashlib
import io
import os
import subprocess
import sys
import threading
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow.parquet as pq
import pytest
from packing import COMPRESSORS, pack

from tablehaul.errors import TablehaulError
from tablehaul.fetch.checksums import hash_in_background
from tablehaul.fetch.source import fetch

CSV = b"id,city\n1,Bern\n2,Chur\n"


@pytest.mark.parametrize("rows", [0, 1, 3_000_000])
@pytest.mark.parametrize("change", [b"", b"3,Zug\n"])
def test_a_checksum_that_was_begun_early_is_that_of_the_file_when_it_is_fetched(
    write, rows, change
):
    path = write(CSV * rows)
    with hash_in_background(path):
        if change:
            path.write_bytes(change + CSV * rows)
        found = fetch(str(path)).sha256
    assert found == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_folder_gives_a_table_for_each_file_and_is_left_alone(ingest, write, tmp_path, db):
    members = {
        "A.csv": CSV,
        "a.csv": CSV + b"3,Zug\n",
        "2024/train.csv.gz": COMPRESSORS["gz"](CSV),
        "in.zip": pack("zip", {"b.csv": CSV}),
        "notes.txt": b"Read me, please.",
        "logo.png": b"",
        ".git/x.csv": CSV,
    }
    paths = [write(content, f"[my] towns/{name}") for name, content in members.items()]
    report = ingest(tmp_path / "[my] towns")
    assert [(table.table, table.source, table.rows) for table in report.tables] == [
        ("public.my_towns_train", "2024/train.csv", 2),
        ("public.a", "A.csv", 2),
        ("public.a_2", "a.csv", 3),
        ("public.b", "in.zip/b.csv", 2),
    ]
    assert report.other_files == 2
    assert [path.read_bytes() for path in paths] == list(members.values())


def test_a_pattern_brings_side_files_and_skips_the_cache(write, home):
    for name in ("x/a.data", "x/a.names", "b.data", "b.csv", "downloads/0/c.data"):
        write(CSV, f"home/{name}")
    assert [file.name for file in fetch(f"{home}/**/*.data").files] == [
        "b.data",
        "x/a.data",
        "x/a.names",
    ]
    assert len(fetch(str(home)).files) == 4


def test_several_files_become_one_table_whatever_their_layout(ingest, write, tmp_path, db):
    write("ID,Price,City\n1,2,Bern\n2,3\n", "m/part-1.csv")
    write(
        "Sales\n\ncity;id;price;\nZürich;3;4,5;\nx;y\nGenève;4;5;\n".encode("cp1252"),
        "m/part-2.csv",
    )
    write("ID,Price,City\n5,6,Zug\n", "m/part-10.csv")
    write("ID,Price,City\n", "m/part-11.csv")
    options = {
        "table": "sales",
        "reading": {"file_column": "file", "row_number": True},
        "limits": {"max_rejects": 2, "max_tables": 1},
    }
    report = ingest(tmp_path / "m", **options)
    (table,) = report.tables
    assert (table.source, table.files, table.skipped_lines) == ("part-1.csv and 3 more files", 4, 2)
    rows = [
        (1, 2, "Bern", "part-1.csv", 1),
        (3, Decimal("4.5"), "Zürich", "part-2.csv", 2),
        (4, 5, "Genève", "part-2.csv", 3),
        (5, 6, "Zug", "part-10.csv", 4),
    ]
    assert db("select id, price, city, file, source_row from sales order by source_row") == rows
    assert pq.read_table(table.parquet)["id"].to_pylist() == [1, 3, 4, 5]
    assert db("select file, line from _tablehaul.rejects order by 1") == [
        ("part-1.csv", 3),
        ("part-2.csv", 5),
    ]
    assert "line 3 of part-1.csv" in str(report.warnings)

    assert ingest(tmp_path / "m", **options).tables[0].status == "unchanged"
    write("id,price,city\n6,7,Sion\n", "m/part-0.csv")
    assert ingest(tmp_path / "m", **options).tables[0].rows == 5


def test_files_with_other_columns_are_listed(load, db):
    members = {"a.csv": CSV, "b.csv": b"id,town\n1,x\n", "c.csv": b"id,town\n2,y\n", "d.csv": CSV}
    with pytest.raises(TablehaulError) as caught:
        load(pack("zip", members), "t.zip")
    assert 'columns of a.csv:\n"b.csv", "c.csv": lacks "city", and has "town" too.' in str(
        caught.value
    )
    assert not db.tables()


def test_members_of_the_very_same_name_keep_their_rejects_apart(load, db):
    archive = pack("zip", {"a.csv": CSV + b"3\n", "./a.csv": CSV + b"4\n"})
    assert load(archive, "t.zip", limits={"max_rejects": 2}).report.rows == 4
    assert db("select file, raw from _tablehaul.rejects order by 2") == [
        ("a.csv", "3"),
        ("a (2).csv", "4"),
    ]


def test_many_small_files_are_the_tasks_of_one_and_the_last_can_change_a_type(
    ingest, write, db, api
):
    members = {f"{n}.csv": b"n,code\n%d,7\n" % n for n in range(120)} | {
        "z.csv": b"n,code\n0,007\n"
    }
    ingest(write(pack("zip", members), "t.zip"), table="t")
    assert db("select count(*), sum(n), min(code) from t") == [(121, sum(range(120)), "007")]
    assert len(api.ended_tasks(api.last_run(), 9)) == 9


def test_standard_input_is_a_new_source_unless_it_is_the_same(command, db):
    def piped(content):
        environment = os.environ | command.environment
        arguments = [command.program, "ingest", "-"]
        return subprocess.run(arguments, input=content, env=environment, capture_output=True)

    assert b"public.stdin: loaded, 2 rows" in piped(COMPRESSORS["gz"](CSV)).stdout
    assert b"--mode replace" in piped(CSV + b"3,Zug\n").stderr
    assert db.one("select count(*) from stdin") == 2


def test_a_named_pipe(home, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(CSV,)).start()
    assert fetch(str(tmp_path / "pipe")).files[0].file.path.read_bytes() == CSV


def test_file_objects(ingest, write):
    written = io.BytesIO()
    written.write(pack("zip", {"towns.csv": CSV}))
    assert ingest(written).tables[0].table == "public.towns"
    assert ingest(source=io.StringIO(CSV.decode()), table="text").tables[0].rows == 2
    with write(CSV, "cities.csv").open("rb") as file:
        assert ingest(file).tables[0].table == "public.cities"


def test_a_dataframe_keeps_its_types_and_stays_out_of_prefect(ingest, db, api):
    frame = pd.DataFrame(
        {
            "Code": ["123", None, ' s3cret,"\n'],
            "n": pd.array([2**60, None, -1], "Int64"),
            "x": [1.0, float("nan"), 1.234],
            "day": [date(2024, 1, 2), None, None],
            "at": pd.to_datetime(["2024-01-02 03:04:05.5", None, None]).tz_localize("Asia/Tokyo"),
            "mixed": [1, None, "a"],
            "kind": pd.Categorical(["NA", None, "b"]),
            "tags": [["a"], None, []],
        }
    )
    (table,) = ingest(frame, table="t", reading={"row_number": True}).tables
    assert [column.type for column in table.columns[:-1]] == [
        *("text", "bigint", "double precision", "date", "timestamptz", "text", "text", "jsonb")
    ]
    columns = "code, n, x, day, (at at time zone 'UTC')::text, mixed, kind, tags"
    assert db(f"select {columns} from t order by source_row") == [
        ("123", 2**60, 1.0, date(2024, 1, 2), "2024-01-01 18:04:05.5", "1", "NA", ["a"]),
        (None,) * 8,
        (' s3cret,"\n', -1, 1.234, None, None, "a", "b", []),
    ]
    assert "s3cret" not in str(api.last_run())
    indexed = ingest(frame.set_index("Code")[["n"]], table="u").tables[0]
    assert [column.name for column in indexed.columns] == ["code", "n"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_name_that_is_not_utf_8(write, ingest, command, db):
    path = write("id,x\n1,2\n", os.fsdecode(b"d\xe9p\xf4t/caf\xe9.csv"))
    assert command.json("ingest", path)["tables"][0]["rows"] == 1
    assert ingest(path).tables[0].status == "unchanged"
    for source in (path.parent, path.parent / "*.csv", [path]):
        ingest(source, table="t", mode="append", file_column="file")
    assert db.one("select count(*) from t") == 1
    assert "UTF-8" in command("ingest", "--csv", path.parent, status=2).stderr
