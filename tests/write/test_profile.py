"""The profile of a table, and its page."""

from tablehaul.write.profile import profile_of


def test_what_is_computed(db):
    db(
        """create table t as select n, nullif(n % 3, 0) * 1.5 few, date '2024-01-01' + n as day,
        case when n = 0 then 'NaN' else n::float8 end x, '{}'::json doc, null::text nothing,
        time '00:00' + n * interval '1 min' clock from generate_series(0, 100) n"""
    )
    profile = profile_of("t")
    n, few, day, x, doc, nothing, clock = profile.columns
    assert (profile.rows, n.distinct, n.range) == (101, 101, ("0", "100"))
    assert (n.histogram, n.edges[:2]) == ([5] * 19 + [6], ["0", "5"])
    assert (few.type, few.nulls, few.top) == ("numeric", 34, [("1.5", 34), ("3.0", 33)])
    assert (day.edges[0], day.edges[-1], clock.edges[-1]) == (
        "2024-01-01",
        "2024-04-10",
        "01:40:00",
    )
    assert (sum(x.histogram), x.range) == (100, ("1", "NaN"))
    assert (doc.top, nothing.range, nothing.nulls) == ([("{}", 101)], None, 101)


def test_the_page_is_self_contained_and_keeps_text_as_text(command, db, tmp_path, monkeypatch):
    db("""create table "a/<b>" as select '<img src=x>' "<script>%s"; create table empty (n int)""")
    monkeypatch.chdir(tmp_path)
    assert command("profile", "a/<b>").stdout == f"{tmp_path}/a_b-profile.html\n"
    page = (tmp_path / "a_b-profile.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert not any(part in page for part in ("<img", "<script", "<b>", "<link", "url("))
    command("profile", "empty", "--to", "e.html")
    assert "0 rows, 1 column" in (tmp_path / "e.html").read_text()
