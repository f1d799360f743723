"""Dated addresses: which periods a run takes, and what each mode makes of them."""

from datetime import UTC, date, datetime, timedelta

import pyarrow.parquet as pq
import pytest
from engine import roll_back
from prefect_api import eventually
from web_server import Answer

from tablehaul.errors import TablehaulError, UsageError
from tablehaul.options import IngestOptions
from tablehaul.plan.inspection import inspect
from tablehaul.plan.table_names import dataset_name
from tablehaul.records.periods import Period, address_of, step_of
from tablehaul.store.ledger.status import read_status

BY_PERIOD = "select to_char(period, 'MM'), count(*), sum(n) from t group by 1 order by 1"
KEYED = {"key": ["id"]}


def text_of(rows):
    return "id,n\n" + "".join(f"{key},{n}\n" for key, n in rows)


class Months:
    """The months of 2023 on a web server."""

    def __init__(self, web, load_all):
        self.web, self._load_all = web, load_all
        self.address = web.url + "/t_{date:%Y-%m}.csv"

    def put(self, month, rows):
        answer = rows if isinstance(rows, Answer) else text_of(rows).encode()
        self.web.serve(f"/t_2023-{month:02}.csv", answer)

    def remove(self, month):
        del self.web.answers[f"/t_2023-{month:02}.csv"]

    def load(self, **options):
        self.web.requests.clear()
        options = {"since": "2023-01", **options}
        return self._load_all(self.address, **options)["t"]

    @property
    def asked(self):
        return [int(path[8:10]) for path, _ in self.web.requests if "2023" in path]


@pytest.fixture
def months(web, load_all, monkeypatch):
    monkeypatch.setattr("tablehaul.store.feed.Feed._now", lambda _: Period.parse("2023-06"))
    months = Months(web, load_all)
    for month in (1, 2, 3, 4):
        months.put(month, [(1, month), (month + 1, month)])
    return months


@pytest.mark.parametrize(
    ("address", "first", "second"),
    [
        ("a_{date:%Y}.csv", "a_2023.csv", "a_2024.csv"),
        ("{date:%y%m}", "2312", "2401"),
        ("y={date:%Y}/{date:%b-%-m}/%20", "y=2023/Dec-12/%20", "y=2024/Jan-1/%20"),
        ("?day={date}", "?day=2023-12-31", "?day=2024-01-01"),
        ("{date:%Y.%j}", "2023.365", "2024.001"),
        ("{date:%d %B %Y}-{date:%-H}", "31 December 2023-23", "01 January 2024-0"),
    ],
)
def test_the_finest_field_gives_the_step(address, first, second):
    period = Period.at(datetime(2023, 12, 31, 23, 59), step_of(address))
    both = list(period.through(Period.at(period.end, period.step)))
    assert [address_of(address, one) for one in both] == [first, second]
    assert Period.parse(str(period)) == period


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "{date:%m-%d}"}, "lacks the year"),
        ({"source": "{date:%Y-%d}"}, "lacks the month"),
        ({"source": "{date:%Y-%W}"}, "not %W"),
        ({"source": ["{date:%Y}", "a.csv"]}, "the same step"),
        ({"source": "a.csv", "since": "2023"}, "--since is for an address with a date"),
        ({"source": "{date}", "since": "2023-13"}, "must be such as"),
        ({"source": "{date}", "period": "2024..2023"}, "earlier period first"),
        ({"source": "{date}", "sha256": "0" * 64}, "not for a dated address"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        IngestOptions.parse(IngestOptions.grouped(options))


@pytest.mark.parametrize(
    "address",
    [
        "https://a.example/trips_{date:%Y-%m}.parquet",
        "s3://b/trips/year={date:%Y}/month={date:%m}/",
        "trips/{date:%Y/%m/%d}.csv.gz",
        "https://a.example/trips.csv?day={date}",
    ],
)
def test_the_table_is_named_without_the_date(address):
    assert dataset_name(IngestOptions(source=address)) == "trips"


def test_a_backfill_and_its_reruns(months, db):
    report = months.load(with_parquet=True).report
    assert (report.status, report.rows, report.table_rows) == ("loaded", 8, 8)
    assert report.period_text == "2023-01..2023-04 loaded; 2023-05..2023-06 not yet"
    assert pq.read_table(report.parquet)["period"][7].as_py() == date(2023, 4, 1)

    assert months.load(since=None).report.status == "unchanged"
    assert months.asked == [3, 4, 5, 6]

    for month in (1, 3, 5):
        months.put(month, [(7, 100)])
    report = months.load(with_parquet=True).report
    assert (report.replaced_files, report.table_rows) == (["t_2023-03.csv"], 8)
    assert pq.read_metadata(report.parquet).num_rows == 8
    totals = [("01", 2, 2), ("02", 2, 4), ("03", 1, 100), ("04", 2, 8), ("05", 1, 100)]
    assert db(BY_PERIOD) == totals

    months.load(period="2023-01")
    assert (months.asked, db(BY_PERIOD)) == ([1], [("01", 1, 100), *totals[1:]])


def test_equal_periods_are_both_loaded(months, db):
    for month in (1, 2):
        months.put(month, [(n, n) for n in range(50)])
    months.load(until="2023-02")
    assert db(BY_PERIOD) == [("01", 50, 1225), ("02", 50, 1225)]


def test_a_gap_fails_the_run_until_it_is_filled_or_excused(months, db):
    months.remove(2), months.remove(3)
    for _ in "12":
        with pytest.raises(TablehaulError, match=r"(?s)lacks 2023-02\.\.2023-03.*--skip-period"):
            months.load()
    assert [row[0] for row in db(BY_PERIOD)] == ["01", "04"]
    assert db("select period from _tablehaul.gaps order by 1") == [("2023-02",), ("2023-03",)]
    months.put(2, [(1, 1)])
    months.load(skip_period="2023-03")
    months.load()
    assert (3 in months.asked, db("select is_skipped from _tablehaul.gaps")) == (False, [(True,)])
    months.put(3, [(1, 1)])
    months.load(period="2023-03")
    assert (len(db(BY_PERIOD)), db("table _tablehaul.gaps")) == (4, [])


def test_until_makes_a_period_due_without_leaving_a_gap(months, db):
    with pytest.raises(TablehaulError, match=r"(?s)lacks 2023-05.*took 4 other periods"):
        months.load(until="2023-05")
    assert db("table _tablehaul.gaps") == []


def test_a_later_since_clears_the_gaps_before_the_first_period(months, db):
    with pytest.raises(TablehaulError, match=r"lacks 2022-11\.\.2022-12"):
        months.load(since="2022-11")
    months.load()
    assert db("table _tablehaul.gaps") == []


def test_a_bad_period_does_not_keep_the_others_out(months, db):
    months.put(2, [(1, -1)])
    with pytest.raises(TablehaulError, match=r"2023-02: t_2023-02.csv was held back"):
        months.load(check="n > 0")
    assert [row[0] for row in db(BY_PERIOD)] == ["01", "03", "04"]
    months.put(2, [(1, 1)])
    assert months.load(check="n > 0").report.rows == 1


def test_a_denial_means_absent_only_beside_an_answer(months, db):
    months.put(5, Answer(status=403))
    assert months.load().report.periods["2023-05"] == "not yet"
    for month in range(1, 7):
        months.put(month, Answer(status=403))
    with pytest.raises(TablehaulError, match="403"):
        months.load()


def test_an_address_without_any_period(months, db):
    months.web.answers.clear()
    with pytest.raises(TablehaulError, match=r"has none of 2023-01\.\.2023-06.*404"):
        months.load()
    with pytest.raises(UsageError, match="Pass --since"):
        months.load(since=None)


def test_files_that_the_vendor_has_removed_are_no_gaps(months, db):
    months.load()
    months.web.answers.clear()
    loaded = months.load(with_parquet=True)
    assert (loaded.report.status, pq.read_metadata(loaded.report.parquet).num_rows) == (
        "unchanged",
        8,
    )
    assert "no longer has the latest" in loaded.warnings[0]


def test_an_emptied_table_is_filled_again(months, db):
    months.load()
    db("truncate t")
    assert months.load().report.table_rows == 8


def test_files_that_a_shell_loop_appended_are_not_doubled(months, db, load_all):
    for month in (1, 2):
        months.put(month, [(100 * month + n, n) for n in range(30)])
        load_all(months.address.replace("{date:%Y-%m}", f"2023-0{month}"), table="t", mode="append")
    months.put(2, [(200 + n, n) for n in range(30)][::-1])
    with pytest.raises(TablehaulError, match="has no period of this address"):
        months.load()
    for _ in "12":
        assert months.load(mode="append").report.table_rows == 64


def test_another_address_does_not_replace_a_periods_rows(months, db, load_all, write):
    months.load()
    other = write(text_of([(9, 9)]), "2023-01.csv").with_name("{date:%Y-%m}.csv")
    options = {"table": "t", "mode": "append", "period": "2023-01"}
    with pytest.raises(TablehaulError, match="other rows of this period"):
        load_all(other, **options)
    db("drop table t")
    assert load_all([str(other), months.address], **options)["t"].report.rows == 3


def test_a_source_with_a_column_period_must_rename_it(load_all, write, db):
    dated = write("period,n\nQ1,1\n", "2023.csv").with_name("{date:%Y}.csv")
    with pytest.raises(TablehaulError, match="--rename period=source_period"):
        load_all(dated, table="t", period="2023")
    load_all(dated, table="t", period="2023", rename="period=quarter")
    assert db("table t") == [("Q1", 1, date(2023, 1, 1))]


def test_hours_up_to_now_in_folders_and_a_day_off(load_all, write, db, tmp_path):
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0, tzinfo=None)
    for moment in (now - timedelta(hours=1), now):
        write(text_of([(1, 1)]), f"in/{moment:%F/%H}/part.csv")
    load_all(tmp_path / "in/{date:%F/%H}", table="t", since=now - timedelta(hours=1))
    assert db("select max(period), count(*) from t") == [(now, 2)]
    for day in (6, 9):
        write(text_of([(1, 1)]), f"2023-01-0{day}.csv")
    days = {"since": "2023-01-06", "until": "2023-01-09", "skip_period": "saturday,Sunday"}
    assert load_all(tmp_path / "{date}.csv", table="u", **days)["u"].report.rows == 2


def test_a_bucket(bucket, load_all, db):
    for month in (1, 3):
        bucket.put(f"2023/{month}.csv", text_of([(1, month)]).encode())
    with pytest.raises(TablehaulError, match=r"lacks 2023-02\."):
        load_all(bucket.url + "/{date:%Y/%-m}.csv", table="t", period="2023-01..2023-03")
    assert db(BY_PERIOD) == [("01", 1, 1), ("03", 1, 3)]


def test_a_replace_takes_only_the_newest_period(months, db):
    months.load(mode="replace")
    assert (months.asked, db("select distinct n from t")) == ([6, 5, 4], [(4,)])
    months.remove(4)
    assert months.load(mode="replace").report.status == "unchanged"


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_late_or_corrected_period_gives_the_table_of_an_orderly_feed(months, db, mode):
    def as_in_order():
        months.load(mode=mode, schema="fresh", **KEYED)
        expected = sorted(db("table fresh.t"), key=str)
        db("drop table fresh.t")
        return sorted(db("table t"), key=str) == expected

    months.remove(2)
    with pytest.raises(TablehaulError, match="lacks 2023-02"):
        months.load(mode=mode, **KEYED)
    months.put(2, [(1, 2), (3, 2)])
    months.load(mode=mode, **KEYED)
    assert as_in_order()
    for month in (3, 4):
        months.put(month, [(1, 10 * month), (month + 1, 7)])
        months.load(mode=mode, **KEYED)
        assert as_in_order()
    assert months.load(mode=mode, **KEYED).report.status == "unchanged"
    if mode == "history":
        assert db.one("select max(valid_from)::date from t") == date(2023, 4, 1)


def test_a_merge_stops_at_a_bad_period_and_needs_the_later_ones(months, db):
    months.put(2, [(1, -1)])
    with pytest.raises(TablehaulError, match="held back"):
        months.load(mode="merge", check="n > 0", **KEYED)
    assert db("select distinct n from t") == [(1,)]
    months.load(mode="merge", skip_period="2023-02", **KEYED)
    months.remove(3)
    with pytest.raises(TablehaulError, match="2023-03 would have to be loaded again"):
        months.load(mode="merge", period="2023-02", **KEYED)
    assert db.one("select n from t where id = 1") == 4


@pytest.mark.parametrize("options", [{}, {"mode": "merge", **KEYED}, {"mode": "history", **KEYED}])
def test_a_runs_periods_are_rolled_back_together(months, db, options):
    options = options | {"with_parquet": True}
    months.load(until="2023-03", **options)
    before = sorted(db("table t"), key=str)
    months.put(2, [(1, 200), (3, 200)])
    months.load(**options)
    roll_back()
    assert len(months.load(**options).warnings) == 2
    assert sorted(db("table t"), key=str) == before
    months.put(2, [(1, 20), (3, 20)])
    months.load(**options)
    assert db("select n from t where id = 3 and n > 2") == [(20,)]
    if options.get("mode") == "merge":
        assert db.one("select n from t where id = 1") == 3


def test_the_graph_shows_each_period_and_one_export(months, ingest, api):
    report = ingest(months.address, since="2023-01", until="2023-03")
    assert report.source == months.address
    names = task_names(api)
    assert [name for name in names if name.startswith("period")] == [
        f"period 2023-0{month}" for month in (1, 2, 3)
    ]
    assert sum(name.startswith("export_parquet") for name in names) == 1


def task_names(api):
    def names():
        query = {"flow_runs": {"id": {"any_": [api.last_run()["id"]]}}}
        return sorted(task["name"] for task in api.post("/task_runs/filter", json=query).json())

    eventually(lambda: any(name.startswith("export_parquet") for name in names()))
    return names()


def test_inspect_reads_one_period(months):
    (table,) = inspect(IngestOptions(source=months.address, periods={"since": "2023-02"}), 5)[
        0
    ].tables
    assert (table.table, table.preview[0]) == ("public.t", [1, 2, "2023-02-01"])


def test_a_wrong_option_ends_a_backfill_early(months, db):
    with pytest.raises(TablehaulError, match="no column") as caught:
        months.load(not_null="m")
    assert (months.asked, "--skip-period" in str(caught.value)) == ([1, 2, 3], False)


def test_later_periods_are_merged_again_after_a_run_that_was_cut_short(months, db):
    months.load(mode="merge", **KEYED)
    months.put(1, [(1, 100)])
    with pytest.raises(TablehaulError, match=r"2023-02: .* held back"):
        months.load(mode="merge", period="2023-01", check="n <> 2", **KEYED)
    months.load(mode="merge", period="2023-01", **KEYED)
    assert db.one("select n from t where id = 1") == 4


def test_status_shows_a_gap_until_it_is_excused_and_a_rollback(months, ingest, db):
    months.remove(2)
    with pytest.raises(TablehaulError):
        ingest(months.address, since="2023-01", until="2023-03")
    (table,) = read_status().tables
    assert (table.outcome, table.gaps, "Parquet" in table.error) == ("failed", ["2023-02"], False)
    ingest(months.address, period="2023-04")
    (table,) = read_status().tables
    assert (table.ok, table.error) == (False, "It lacks 2023-02, until a run loads or skips that.")
    roll_back()
    ingest(months.address, skip_period="2023-02", until="2023-03")
    (table,) = read_status().tables
    assert (table.ok, table.outcome, table.rows) == (True, "rolled back", 4)


def test_a_bad_newest_period_that_is_withdrawn_is_not_yet_again(months, db):
    months.put(5, Answer(b""))
    with pytest.raises(TablehaulError, match=r"2023-05: .* empty"):
        months.load()
    months.remove(5)
    assert (months.load().report.periods["2023-05"], db("table _tablehaul.gaps")) == ("not yet", [])


def test_the_statistics_cover_every_period(months, db):
    months.load()
    assert db.one("select reltuples from pg_class where oid = 't'::regclass") == 8
