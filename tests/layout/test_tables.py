"""Several tables in a file, group labels, totals, titles, and unusual ways to write records."""

import pytest
from saved_formats import xlsx

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited import ranges, sample
from tablehaul.formats.spool import grid

TWO_TABLES = [
    *(["Harvest"], [], ["orchard", "apples"], ["Hill", 10], ["Vale", 20], ["Source: the barn"], []),
    *(["Staff"], [], ["month", "pickers", "drivers"], ["May", 20, 3], ["June", 21, 4]),
]
GROUPED = [
    ["age", "n", "share"],
    *(["Men"], ["young", 1, 0.5], ["old", 2, 0.25]),
    *(["Women"], ["young", 3, 0.5], ["old", 4, 0.75]),
]
COMMENT = "select obj_description('{}'::regclass)"


def as_csv(rows):
    width = max(map(len, rows))
    return "".join(",".join(map(str, row + [""] * (width - len(row)))) + "\n" for row in rows)


@pytest.fixture(params=["csv", "xlsx"])
def save(request, write):
    def save(rows):
        is_csv = request.param == "csv"
        return write(as_csv(rows) if is_csv else xlsx(A=rows), f"farm.{request.param}")

    return save


@pytest.fixture(params=["whole", "long"])
def length(request, monkeypatch):
    """A long file is not kept in memory."""
    if request.param == "long":
        monkeypatch.setattr(sample, "WHOLE_BYTES", 100)
        monkeypatch.setattr(sample, "_SAMPLE_BYTES", 6000)
        monkeypatch.setattr(grid, "_WHOLE_CELLS", 100)


def test_several_tables_become_several_tables(ingest, save, db):
    path = save(TWO_TABLES)
    report = ingest(path)
    assert (db("table farm"), db("table farm_2")) == (
        [("Hill", 10), ("Vale", 20)],
        [("May", 20, 3), ("June", 21, 4)],
    )
    assert [db.one(COMMENT.format(name)) for name in db.tables()] == ["Harvest", "Staff"]
    kept = db("select plan->'parts'->0->'set_aside' from _tablehaul.loads order by id")[0][0]
    assert kept == [
        {"label": "title", "text": "Harvest"},
        {"label": "note", "text": "Source: the barn"},
    ]
    assert report.warnings == []
    (second,) = ingest(path, select=[f"{path.name}/#2"], table="staff").tables
    assert (second.rows, second.title) == (2, "Staff")


def test_a_groups_label_becomes_a_column(load, save, db):
    report = load(save(GROUPED), names=["a,b,c"], layout="report").report
    assert db("select group_label, a, b from t order by b") == [
        ("Men", "young", 1),
        ("Men", "old", 2),
        ("Women", "young", 3),
        ("Women", "old", 4),
    ]
    assert (report.records, report.skipped_lines) == (4, 2)
    assert load(save([["People"], *GROUPED]), table="titled").report.rows == 4
    assert load(save(GROUPED), layout="report", skip_footer=0, table="raw").report.rows == 6


def test_blocks_with_one_header_are_one_table_with_their_titles_as_labels(load, save, db):
    header = ["town", "n"]
    load(save([["North"], header, ["A", 1], ["B", 2], [], ["South"], header, ["C", 3], ["D", 4]]))
    assert db("select group_label, sum(n) from t group by 1 order by 1") == [
        ("North", 3),
        ("South", 7),
    ]


def test_a_lone_name_is_a_record_unless_something_tells(look, save):
    rows = [["name", "n", "m"], ["Ada"], ["Bo", 1, 2], ["Cy"], ["Di", 3, 4], ["Ed", 5, 6]]
    report = look(save(rows)).report
    assert (report.rows, len(report.columns)) == (5, 3)


@pytest.mark.parametrize(("total", "rows"), [(2000 * 2001 // 2, 2000), (25, 2001)])
def test_a_total_is_set_aside_only_if_it_is_the_sum(load, save, length, db, total, rows):
    records = [[f"shop {n}", n, 0.5] for n in range(1, 2001)]
    table = [["Sales"], ["shop", "n", "rate"], *records, ["Total", total, 0.5], [], ["Source: us"]]
    loaded = load(save(table))
    assert (loaded.report.rows, len(loaded.warnings)) == (rows, rows - 2000)
    assert loaded.report.rows + loaded.report.skipped_lines == len(table) - 1
    assert loaded.report.set_aside[-1].text == "Source: us"


def test_the_title_is_the_tables_comment_unless_the_user_has_written_one(load, db):
    for night in (1, 2):
        load(f"It's night {night}\n\nid,n\n{night},1\n", skip_lines=2 if night == 2 else None)
        assert db.one(COMMENT.format("t")) == f"It's night {night}"
    db("comment on table t is 'Mine'")
    load("It's night 3\n\nid,n\n3,1\n")
    assert db.one(COMMENT.format("t")) == "Mine"


def test_a_header_that_is_one_short_leaves_the_first_column_to_row_names(load, db):
    assert load('"a"\t"b"\n"x"\t1\t2\n"y"\t3\t4\n').warnings == []
    assert db("select row_name, a, b from t") == [("x", 1, 2), ("y", 3, 4)]


def test_rows_that_all_stop_short_are_padded_and_a_cut_one_is_rejected(load, db):
    loaded = load("id,n,m,note\n1,1,1\n2,2,2\n3,3,3\n4,4\n")
    assert (db("select id, note from t"), loaded.report.rejected) == (
        [(n, None) for n in (1, 2, 3)],
        1,
    )
    assert "stop short of the header" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (r'"a \"b\", c"', 'a "b", c'),
        (r'"\"a\\b\""', '"a\\b"'),
        (r'"\"C:\new\", D:\\"', '"C:\\new", D:\\\\'),
        (r'"C:\"', "C:\\"),
    ],
)
def test_a_backslash_escapes_a_quote_only_if_that_mends_the_file(load, db, cell, value):
    load(f"id,v,n\n1,{cell},2\n3,x,4\n")
    assert db("select v from t order by id") == [(value,), ("x",)]


def test_a_long_separator_stays_in_a_quoted_value_and_in_a_reject(load, db):
    load('id::v\n1::"a::b"\n2::c::d\n3::e\n', delimiter="::")
    assert db("select v from t order by id") == [("a::b",), ("e",)]
    assert db("select line, raw from _tablehaul.rejects") == [(3, "2::c::d")]


def test_a_stray_quote_costs_one_line_beyond_the_longest_record(load, db, monkeypatch):
    monkeypatch.setattr(ranges, "MAX_RECORD_BYTES", 300_000)
    rows = "1,a plain item,2\n" * 70_000
    report = load(f'id,item,n\n{rows}2,"open,3\n{rows}', chunk_size="100kB").report
    assert (report.rows, db("select line from _tablehaul.rejects")) == (140_000, [(70_002,)])


@pytest.mark.parametrize("options", [{}, {"max_rejects": "100%"}])
def test_a_run_whose_only_record_is_rejected_fails(load, db, options):
    with pytest.raises(TablehaulError, match="no record is well-formed"):
        load("a,b\n1,2,3,4\n", **options)
    assert db.tables() == []


def test_a_last_record_with_a_remark_in_place_of_its_value_is_no_note(look):
    rows = "".join(f"{2000 + n},{n}\n" for n in range(24))
    assert look(f"year,count\n{rows}2024,not yet measured\n").report.rows == 25
