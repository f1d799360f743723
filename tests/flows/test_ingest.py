"""The flow as Python calls it, and as Prefect records it."""

import asyncio
import socket

import pyarrow.parquet as pq
import pytest
from packing import pack
from web_server import Answer

from tablehaul.errors import TablehaulError, UsageError

CSV = b"id,city\n1,Z\xfcrich\n2,Gen\xe8ve\n"
TAG = {"ETag": '"1"'}


def task_runs(api, count):
    return api.ended_tasks(api.last_run(), count)


def states(api, count):
    return [(run["name"].rpartition("-")[0], run["state_name"]) for run in task_runs(api, count)]


def logs(api, awaited):
    return api.logged(api.last_run(), awaited)


def test_an_archive_becomes_tables_and_a_rerun_does_nothing(ingest, web, db, api):
    archive = pack("7z", {"train.csv": CSV, "stops.tsv": b"a\tb\n1\t2\n", "README": b"Hello"})
    url = web.serve("/swiss.7z", Answer(archive, headers=TAG))
    report = ingest(url)
    assert [(t.table, t.status) for t in report.tables] == [
        ("public.swiss_train", "loaded"),
        ("public.stops", "loaded"),
    ]
    assert db("select city from swiss_train order by id") == [("Zürich",), ("Genève",)]
    assert pq.read_table(report.tables[0].parquet)["city"].to_pylist() == ["Zürich", "Genève"]
    assert "Loaded 2 rows into public.swiss_train" in logs(api, "Loaded 2 rows")
    assert db("select distinct flow_run_id from _tablehaul.loads") == [(api.last_run()["id"],)]
    assert [name for name, _ in states(api, 11)] == [
        *("connect", "download", "unzip", "parse_headers"),
        *("load", "stage", "stage", "check", "publish", "export_parquet", "export_parquet"),
    ]

    again = ingest(url)
    assert [table.status for table in again.tables] == ["unchanged"] * 2
    assert again.warnings == report.warnings
    assert web.statuses == [200, 304]
    assert db.one("select count(*) from _tablehaul.loads") == 2
    assert states(api, 7) == [
        *[("connect", "Completed"), ("download", "Completed"), ("unzip", "Cached")],
        ("parse_headers", "Cached"),
        ("load", "Completed"),
        *[("export_parquet", "Completed")] * 2,
    ]


@pytest.mark.parametrize("lost", ["*/*", "*/utf8"])
def test_deleted_files_are_rebuilt(ingest, write, db, home, lost):
    path = write(pack("zip", {"cities.csv": CSV}), "t.zip")
    ingest(path)
    files = list((home / "unpacked").glob(lost))
    assert files
    for file in files:
        file.unlink()
    assert ingest(path, force=True).tables[0].status == "loaded"
    assert db.one("select city from cities where id = 1") == "Zürich"


def test_a_deleted_spool_is_rebuilt(ingest, write, db, home):
    path = write('{"id": 1}\n{"id": 2}\n', "t.jsonl")
    ingest(path)
    (file,) = (home / "unpacked").glob("*/table-1")
    file.unlink()
    assert ingest(path).tables[0].status == "unchanged"
    assert ingest(path, force=True).tables[0].rows == 2


def test_a_changed_side_file_is_not_answered_from_the_cache(ingest, write):
    path = write("1,a\n2,b\n", "x.data")
    for name in ("height", "weight"):
        write(f"a, b.\n{name}: continuous.\n", "x.names")
        assert ingest(path).tables[0].columns[0].name == name


def test_transient_failures_are_retried(ingest, web, api):
    url = web.serve("/cities.csv", Answer(status=503), Answer(CSV, cut_after=9), CSV)
    assert ingest(url).tables[0].rows == 2
    assert task_runs(api, 9)[1]["run_count"] == 3


def test_a_404_is_not_retried(ingest, web):
    with pytest.raises(TablehaulError, match="404"):
        ingest(web.serve("/cities.csv", Answer(status=404)))
    assert web.statuses == [404]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(CSV, cut_after=9), "cut off before the download was complete"),
        (Answer(pack("zip", {"cities.csv": CSV})[:-30]), "corrupt or incomplete zip"),
        (Answer(b"<!doctype html><title>Log in</title>"), "an HTML page"),
        (Answer(b""), "is empty"),
    ],
    ids=["truncated", "corrupt", "html", "empty"],
)
def test_a_bad_download_leaves_the_table(ingest, web, db, answer, message):
    url = web.serve("/cities.csv", CSV, answer)
    ingest(url)
    with pytest.raises(TablehaulError, match=message) as caught:
        ingest(url)
    assert caught.value.state == "No table was changed."
    assert caught.value.fix
    assert db.one("select count(*) from cities") == 2


def test_an_unreachable_database_is_retried_before_any_download(ingest, web, api, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgres://ada:s3cret@127.0.0.1:{unused.getsockname()[1]}/x"
        monkeypatch.setenv("TABLEHAUL_DATABASE_URL", url)
        with pytest.raises(TablehaulError, match=r"(?s)Cannot connect.*No table was changed"):
            ingest(web.serve("/cities.csv", CSV))
    assert (task_runs(api, 1)[0]["run_count"], web.statuses) == (4, [])
    assert "s3cret" not in f"{api.last_run()}{task_runs(api, 1)}{logs(api, 'Flow run encountered')}"


def test_a_signed_address_reaches_its_server_and_nothing_else(ingest, web, db, api, home):
    url = web.serve("/cities.csv", Answer(status=503), Answer(CSV, headers=TAG))
    report = ingest.with_options(name="renamed")(f"{url}?X-Amz-Signature=s3cret")
    assert web.requests[0][0].endswith("s3cret")
    assert api.last_run()["parameters"]["source"] == f"{url}?..."
    kept = [
        report,
        api.last_run(),
        task_runs(api, 9),
        logs(api, "Wrote"),
        db("table _tablehaul.loads"),
    ]
    kept += [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert "s3cret" not in str(kept)
    assert ingest(f"{url}?X-Amz-Signature=other").tables[0].status == "unchanged"


def test_a_failure_names_its_table_and_changes_none(ingest, write, db):
    path = write(pack("zip", {"one.csv": CSV, "two.csv": b"a,b\n1,2\n3,4\n5,6\n7\n8\n"}), "t.zip")
    with pytest.raises(TablehaulError, match=r"two was not changed, nor was any other"):
        ingest(path)
    assert db.tables() == []


def test_another_member_of_the_same_source_does_not_wipe_a_table(ingest, write):
    path = write(pack("zip", {"jan.csv": CSV, "feb.csv": b"a,b\n1,2\n"}), "t.zip")
    ingest(path, select=["jan*"], table="month")
    with pytest.raises(TablehaulError, match="another file of this source"):
        ingest(path, select=["feb*"], table="month")


def test_one_parquet_file_for_several_tables_is_refused(ingest, write, db):
    with pytest.raises(UsageError, match="`select`"):
        ingest(write(pack("zip", {"a.csv": CSV, "b.csv": CSV}), "t.zip"), parquet="x.parquet")
    assert not db.tables()


@pytest.mark.parametrize(("name", "value"), [("parquet", False), ("csv", True)])
def test_a_bool_names_no_folder(ingest, write, tmp_path, monkeypatch, name, value):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=name):
        ingest(write(CSV), **{name: value})
    assert not (tmp_path / str(value)).exists()


def test_a_retry_waits_as_long_as_it_is_asked_to(ingest, web, monkeypatch):
    waits = []
    monkeypatch.setattr("tablehaul.prefect_support.policies.pause", waits.append)
    ingest(web.serve("/cities.csv", Answer(status=429, headers={"Retry-After": "42"}), CSV))
    assert waits == [42]


def test_it_can_be_called_within_an_event_loop_as_in_a_notebook(ingest):
    async def cell():
        return ingest()

    assert asyncio.run(cell()).tables[0].rows == 200


def test_options_are_the_flows_parameters(ingest, db):
    properties = ingest.parameters.properties
    assert list(properties)[:3] == ["source", "table", "schema"]
    assert all("description" in field or "$ref" in field for field in properties.values())
    report = ingest(schema="shop", no_parquet=True, reading={"floats": True})
    assert (report.tables[0].table, report.tables[0].parquet) == ("shop.sample_orders", None)
    assert (
        db.one("select pg_typeof(max(unit_price))::text from shop.sample_orders")
        == "double precision"
    )
