"""The profile of a table, and its page."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from prefect_api import eventually

from tablehaul.store.postgres.database import Database, run
from tablehaul.write.profile.page import render_page
from tablehaul.write.profile.profiler import profile_of
from tablehaul.write.profile.sessions import map_in_two_sessions


def test_what_is_computed(db):
    db(
        """create table t as select n, nullif(n % 3, 0) * 1.5 few, date '2024-01-01' + n as day,
        case when n = 0 then 'NaN' else n::float8 end x, '{}'::json doc, null::text nothing,
        time '00:00' + n * interval '1 min' clock from generate_series(0, 100) n"""
    )
    profile = profile_of("t")
    n, few, day, x, doc, nothing, clock = profile.columns
    assert (profile.rows, n.distinct, n.range) == (101, 101, ("0", "100"))
    assert (n.histogram[0], n.histogram[-1]) == (("0 to 9", 10), ("100 to 109", 1))
    assert (few.type, few.nulls, few.top) == ("numeric", 34, [("1.5", 34), ("3.0", 33)])
    assert (day.histogram[0], clock.histogram[-1]) == (("week of 2024-01-01", 7), ("from 01:40", 1))
    assert (sum(dict(x.histogram).values()), x.range) == (101, ("1", "NaN"))
    assert (doc.top, nothing.range, nothing.nulls) == ([("{}", 101)], None, 101)


def test_ranges_go_by_value_and_a_histogram_has_every_value(db):
    db(
        """create table t as select n * interval '1 day' span, n::money price,
        coalesce(('{NaN,NaN,inf,-inf}'::float8[])[n - 1], n) x,
        case n when 2 then 'infinity' else date '2024-01-01' + n end as day
        from generate_series(2, 100) n"""
    )
    span, price, x, day = profile_of("t").columns
    assert span.range == ("P2D", "P100D")
    assert price.range == db("select 2::money::text, 100::money::text")[0]
    assert [x.histogram[n] for n in (0, -2, -1)] == [("-Infinity", 1), ("Infinity", 1), ("NaN", 2)]
    assert day.histogram[-1] == ("infinity", 1)
    assert {sum(dict(column.histogram).values()) for column in (price, x, day)} == {99}


def test_the_page_is_self_contained_and_keeps_text_as_text(command, db, tmp_path, monkeypatch):
    db("""create table "a/<b>" as select '<img src=x>' "<script>%s"; create table empty (n int)""")
    monkeypatch.chdir(tmp_path)
    assert command("profile", "a/<b>").stdout == f"{tmp_path}/a_b-profile.html\n"
    page = (tmp_path / "a_b-profile.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert not any(part in page for part in ("<img", "<script", "<b>", "<link", "url("))
    command("profile", "empty", "--to", "e.html")
    assert "0 rows, 1 column" in (tmp_path / "e.html").read_text()


@pytest.mark.parametrize(
    ("value", "count", "first", "each"),
    [
        ("date '2024-01-01' + n * interval '1 month'", 12, "2024-01", 1),
        ("(date '2021-01-01' + n * interval '1 month')::date", 36, "2021-01 to 2021-03", 3),
        ("make_date(1990 + n, 1, 1)", 30, "1990 to 1991", 2),
        ("1990 + n", 30, "1990 to 1991", 2),
        ("2001 + n", 11, "2001", 1),
        ("1948 + 4 * n", 19, "1948", 1),
        ("n * 100 - 50000", 1000, "-50,000 to -45,001", 50),
        ("n / 100.0", 100, "0 to <0.05", 5),
        ("n * 1e300::float8", 20, "0", 1),
        ("timestamp '2024-01-01' + n * interval '1 hour'", 48, "from 2024-01-01 00:00", 3),
    ],
)
def test_values_at_equal_steps_give_equal_bars(db, value, count, first, each):
    db(f"create table t as select {value} v from generate_series(0, {count - 1}) n")
    bars = profile_of("t").columns[0].histogram
    assert (bars[0][0], {rows for _, rows in bars}) == (first, {each})


def test_the_page_misleads_neither_by_rounding_nor_by_cutting_nor_by_its_zone(db):
    db(f"alter database {db.one('select current_database()')} set timezone = 'Asia/Tokyo'")
    db(
        """create table t as select case when n = 1 then n end rare,
        'https://example.org/' || repeat('a', 99) || n % 4 || repeat('z', 99) url,
        timestamptz '2024-01-01 00:00+09' + n % 12 * interval '1 day' as at
        from generate_series(1, 5000) n"""
    )
    profile = profile_of("t")
    page, at = render_page(profile), profile.columns[2]
    assert "4,999 (&gt;99.9%)" in page
    urls = re.findall(r'%">(https[^<]*)<td>1,250', page)
    assert (len(set(urls)), {url.count("…") for url in urls}) == (4, {2})
    assert (at.range[0], at.zone) == ("2024-01-01 00:00:00+09", "Asia/Tokyo")
    assert ">2024-01-01<td>416" in page


@pytest.mark.parametrize("count", range(39, 46))
def test_bins_are_the_same_beside_nulls_and_infinities(db, count):
    db(
        f"""create table t as select x finite, x from (
        select 7 * n::float8 x from generate_series(1, {count}) n) numbers;
        insert into t (x) values ('NaN'), ('inf'), ('-inf'), (null)"""
    )
    finite, x = profile_of("t").columns
    assert x.histogram == [("-Infinity", 1), *finite.histogram, ("Infinity", 1), ("NaN", 1)]
    assert finite.histogram[0] == (("7 to 14", 2) if count <= 40 else ("0 to 19", 2))


def test_both_sessions_have_the_same_snapshot_and_settings(db):
    db("create table t as select 1 n")
    query, both = "select count(*), max(n * interval '1 day')::text from t", Barrier(2)

    def read(session, _):
        both.wait(10)
        return run(session, query).one()

    with Database().snapshot() as first:
        run(first, f"set local IntervalStyle = postgres; {query}")
        db("insert into t values (2)")
        assert map_in_two_sessions(read, ["a", "b"], first, "t") == [(1, "1 day")] * 2


def test_the_second_session_does_not_queue_for_a_lock(db):
    db("create table t as select 1 n")
    with ThreadPoolExecutor(1) as thread, Database().snapshot() as first:
        run(first, "select from t")
        thread.submit(db, "truncate t")
        eventually(
            lambda: db("select 1 from pg_locks where relation = 't'::regclass and not granted")
        )
        assert map_in_two_sessions(lambda session, _: session, ["a"] * 2, first, "t") == [first] * 2
