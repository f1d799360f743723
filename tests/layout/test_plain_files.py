"""A plain file keeps every record: in any format, at any size and in any order of its rows."""

import csv
import io
import json
import re
from contextlib import contextmanager

import pytest
import yaml
from depth import examples
from hypothesis import assume, given
from hypothesis import strategies as st
from saved_formats import xlsx

from tablehaul.datasets.save_entry import save_entries
from tablehaul.formats.delimited import sample, survey
from tablehaul.formats.spool import grid
from tablehaul.options import IngestOptions
from tablehaul.plan.inspection import inspect

HEADER = ["host", "up", "down", "lost"]
RECORDS = [[f"web{n}", n, 2 * n, 7] for n in range(1, 9)]
TOTAL = ["Total", 36, 72, 56]
SECOND_TABLE = [["month", "pickers"], ["May", 20], ["June", 21]]


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.fixture(params=["csv", "xlsx", "json"])
def read_rows(request, read):
    """Read rows as one of the grids, in which None is an empty cell."""

    def read_rows(rows, **values):
        width = max(map(len, rows))
        rows = [row + [None] * (width - len(row)) for row in rows]
        save = {"csv": as_csv, "xlsx": lambda rows: xlsx(A=rows), "json": json.dumps}
        return read(save[request.param](rows), f"t.{request.param}", **values)

    return read_rows


@contextmanager
def small_thresholds():
    """Make a few hundred bytes count as a long file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample, "WHOLE_BYTES", 40)
        patch.setattr(sample, "_SAMPLE_BYTES", 1000)
        patch.setattr(survey, "TAIL_BYTES", 200)
        patch.setattr(survey, "_BLOCK_BYTES", 100)
        patch.setattr(grid, "_WHOLE_CELLS", 10)
        yield


def names(table):
    return [column.name for column in table.columns]


def labels(table):
    return [row[0] for row in table.preview]


@pytest.mark.parametrize("place", [0, 4, 8])
@pytest.mark.parametrize(
    "record",
    [
        *(["Acme Holdings Inc."], ["Contact"], ["Source: the barn"], ["West:"], ["* one"]),
        *(["A", 10, 20, 30], ["No.", 1, 2, 3], [None, 2019, 2020, 2021]),
        *(["web9", "timeout", "refused", "down"], ["web9", "kg", "m", "s"]),
        ["Lobby", "timeout", "refused", "down"],
    ],
    ids=str,
)
def test_a_line_of_the_headers_width_is_a_record(read_rows, record, place):
    rows = [*RECORDS[:place], record, *RECORDS[place:]]
    (table,) = read_rows([HEADER, *rows]).tables
    assert (names(table), labels(table)) == (HEADER, [row[0] for row in rows])
    assert "a plain file (its first line fills the width)" in table.findings


@pytest.mark.parametrize("place", [0, 4, 8])
@pytest.mark.parametrize("line", ["web9,1,2", "web9,a,b", "#2 pencil5,3", "Contact", "a,1,2,3,4"])
def test_a_line_of_another_width_is_a_reject(read, line, place):
    text = as_csv([HEADER, *RECORDS[:place], line.split(","), *RECORDS[place:]])
    (table,) = read(text).tables
    assert (names(table), table.rows, table.rejected) == (HEADER, 8, 1)


@pytest.mark.parametrize(
    ("above", "below", "aside"),
    [
        ([[None, "kg", "m/s", "%"]], [], ["kg m/s %"]),
        ([["Units", "V", "W", "W"], ["[0]", "a", "b", "c"]], [], ["Units V W W", "[0] a b c"]),
        ([["----", "--", "----", "----"]], [], ["---- -- ---- ----"]),
        ([], [["---", "---", "---", "---"], TOTAL], ["Total 36 72 56"]),
        ([TOTAL], [[], ["Source: us"]], ["Source: us", "Total 36 72 56"]),
        ([], [HEADER, [], ["Made by"], ["Note: rounded"]], ["Made by", "Note: rounded"]),
    ],
    ids=["units", "details", "ruler", "last total", "first total", "notes"],
)
def test_the_few_lines_that_are_set_aside(read_rows, above, below, aside):
    report = read_rows([HEADER, *above, *RECORDS, *below])
    (table,) = report.tables
    assert (names(table), table.preview, report.warnings) == (HEADER, RECORDS, [])
    assert [line.text for line in table.set_aside] == aside
    assert table.skipped_lines == len(above) + len(below)


@pytest.mark.parametrize(("place", "which"), [(0, "first"), (8, "last")])
def test_a_total_that_is_no_sum_stays_with_a_warning(read_rows, place, which):
    report = read_rows([HEADER, *RECORDS[:place], ["Total", 5, 6, 7], *RECORDS[place:]])
    assert report.tables[0].rows == 9
    assert f"the {which} row was loaded, but looks like a total" in report.warnings[0]


def test_units_that_are_not_known_get_a_warning_whose_options_work(read_rows):
    rows = [HEADER, [None, "beats", "steps", "naps"], *RECORDS]
    assert "pass --header-rows 1" in read_rows(rows).warnings[0]
    assert read_rows(rows, header_rows=1).tables[0].rows == 9
    assert names(read_rows(rows, header_rows=2).tables[0])[1] == "up_beats"


@pytest.mark.parametrize(
    "record", [["Contact"], ["Acme Holdings Inc."], ["web9", "timeout", "refused", "down"]]
)
@pytest.mark.parametrize("rest", [[], RECORDS[:3]], ids=["last", "inner"])
def test_a_blank_line_alone_does_not_remove_a_record(read_rows, record, rest):
    (table,) = read_rows([HEADER, *RECORDS, [], record, *rest]).tables
    assert table.rows == 9 + len(rest)


@pytest.mark.parametrize("title", [[], [["Staff"], []]], ids=["plain", "report"])
@pytest.mark.parametrize("copies", [1, 60])
def test_a_blank_line_sets_another_table_apart_at_any_size(read_rows, title, copies):
    first = [*RECORDS * copies, ["West"], ["Contact"]]
    with small_thresholds():
        one, two = read_rows(
            [HEADER, *first, [], *title, *SECOND_TABLE, *SECOND_TABLE[1:] * 4 * copies]
        ).tables
    assert (names(one), labels(one)) == (HEADER, [row[0] for row in first])
    assert (names(two), two.rows) == (SECOND_TABLE[0], 2 + 8 * copies)


def test_a_file_past_the_real_thresholds_is_read_like_a_short_one(read):
    body = [*RECORDS[:4], ["West", "", "", ""], ['5" nail', 0, 0, 0], *RECORDS[4:]]
    for copies in (1, 25_000):
        total = ["Total", *(n * copies for n in TOTAL[1:])]
        text = as_csv([HEADER, *body * copies, total, [], *SECOND_TABLE, ["(2 rows)"]])
        one, two = read(text.replace('"5"" nail"', '5" nail')).tables
        assert (names(one), one.rows, two.preview) == (HEADER, 10 * copies, SECOND_TABLE[1:])


@pytest.mark.parametrize(
    "text",
    [
        " id | n \n----+---\n  1 | 2\n  3 | 4\n(2 rows)\n\n",
        "| id | n |\n|:---|--:|\n| 1 | 2 |\n| 3 | 4 |\n",
        "id   n\n---- --\n1    2\n3    4\n",
    ],
    ids=["psql", "markdown", "aligned"],
)
def test_printed_tables(read, text):
    (table,) = read(text).tables
    assert (names(table), table.preview, table.rejected) == (["id", "n"], [[1, 2], [3, 4]], 0)


@pytest.mark.parametrize("top", [[], [["id", "n", "id", "m"]]], ids=["no header", "a join"])
def test_other_exports_are_plain_too(read_rows, top):
    assert read_rows([*top, *RECORDS, ["Acme Holdings Inc."]]).tables[0].rows == 9


def test_a_report_warns_of_a_note_that_may_be_a_record(read_rows):
    report = read_rows([["Hosts"], HEADER, *RECORDS, ["Acme Holdings Inc."]])
    assert 'set aside as a note: "Acme Holdings Inc."' in report.warnings[0]


@pytest.mark.parametrize("copies", [1, 300])
def test_notes_below_text_alone_are_found_at_any_size(read, copies):
    rows = "name,city,job\n" + "Ada,Bath,poet\nBo,Bern,cook\n" * copies
    for notes in ("\nSource: us,,\n", "This list was made for the town hall\n"):
        (table,) = read(rows + notes).tables
        assert (table.rows, table.rejected) == (2 * copies, 0)


def test_the_kind_can_be_given_and_is_pinned(read, write, home, tmp_path):
    rows = [["age", "n"], ["Men:", ""], ["young", 1], ["Women:", ""], ["young", 3], ["old", 4]]
    assert names(read(as_csv(rows), layout="report").tables[0]) == ["age", "n", "group_label"]
    titled = as_csv([["People", ""], *rows])
    assert [read(titled, **given).tables[0].rows for given in ({}, {"skip_lines": 1})] == [3, 5]
    assert read("a,a\n1,2\nNote: odd,\n", layout="plain").tables[0].rows == 2
    assert read("1,2\n3,4\nNote: odd,\n", layout="plain").tables[0].rows == 3
    options = IngestOptions.parse({"source": str(write(titled))})
    save_entries(tmp_path / "d.yaml", options, inspect(options, 0)[1])
    (entry,) = yaml.safe_load((tmp_path / "d.yaml").read_text())
    assert entry["layout"] == "report"
    pinned = {key: entry[key] for key in ("layout", "skip_lines", "header_rows", "type")}
    assert read(titled, **pinned).tables[0].rows == 3


@pytest.mark.parametrize(
    "values",
    [
        ["Action|Drama|Comedy", "Drama|War|History"],
        ["Browser/5.0 (Desk 10.0; Wide; x64)", "Browser/4.1 (Phone 9; Slim; arm)"],
        ["fe80::1", "fe80::25"],
    ],
)
def test_a_separator_within_the_values_does_not_make_the_header_a_title(read, values):
    rows = [["Film", value] for value in values * 6]
    assert read(as_csv([["movie", "v"], *rows])).tables[0].preview == rows
    damaged = read(as_csv([["movie", "v"], ["".join(rows[0])], *rows])).tables[0]
    assert (damaged.preview, damaged.rejected) == (rows, 1)
    assert labels(read("\n".join(["v", *values * 6])).tables[0]) == values * 6


@pytest.mark.parametrize("copies", [1, 150_000])
def test_stray_quotes_and_escapes_count_wherever_they_are(read, copies):
    start = "id\tv\tn\n" + "1\tplain\t2\n" * copies
    report = read(start + '2\t"open\t3\n3\tshut"\t4\n')
    assert report.tables[0].preview[-2:] == [[2, '"open', 3], [3, 'shut"', 4]]
    assert "quotes are read as ordinary characters" in report.warnings[0]
    assert read(start + "2\ta \\\t b\t3\n").tables[0].preview[-1] == [2, "a \t b", 3]


def test_a_comment_ends_at_a_carriage_return(read):
    assert read('# made\rid,v\r7,a\r8,"b\nc"\r').tables[0].preview == [[7, "a"], [8, "b\nc"]]


def test_escapes_that_are_asked_for_hold_in_a_file_that_needs_none(read):
    assert read("id,v\n1,a\\\\b\n", escape="backslash").tables[0].preview == [[1, "a\\b"]]


@pytest.mark.parametrize(
    "rows",
    [
        [[1, "a"], [2, "12 High St\nLondon, UK"]],
        [["Bo", "a"], ["Ada", "12 High St\nLondon, UK"]],
        [[1, "a"], [2, "b"], [3, "first\n4,second"], [5, "one\ntwo"]],
        [[1, "C:\\"], [2, "a\\,b"]],
    ],
    ids=range(4),
)
def test_what_a_program_has_quoted_stays_one_value(read, rows):
    assert read(as_csv([["id", "v"], *rows])).tables[0].preview == rows


PIECES = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
CELLS = st.lists(
    PIECES
    | st.text("0123456789.,:;|-+()*#= \t\r\n\"'\\", max_size=8)
    | st.sampled_from(["Source: ", "Note", "Contact", "kg", "2019", "Inc.", "NA", "# ", "p"]),
    max_size=3,
).map("".join)
ROWS = st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=12)


@examples(60)
@given(ROWS, st.sampled_from(",;\t|"), st.randoms(use_true_random=False))
def test_any_text_gives_the_same_rows_at_any_size_and_in_any_order(read, rows, separator, chance):
    # Each row has a number, so that it can be told from the others. Alone, it is a sparse row.
    rows = [[a, b, c, n] for n, (a, b, c) in enumerate([*rows, ("", "", "")])]
    assume(not any(re.match(r"(?i)\s*(total|sum)", cell) for row in rows for cell in row[:3]))

    def rows_of(records):
        text = as_csv([["host", "remark", "other", "id"], *records], separator)
        (table,) = read(text, encoding="utf-8").tables
        assert table.rejected == 0
        return table, sorted(table.preview, key=lambda row: row[-1])

    table, expected = rows_of(rows)
    assert [row[-1] for row in expected] == list(range(len(rows)))
    for place, column in enumerate(table.columns):
        if column.type == "text" and column.source_name:
            position = ["host", "remark", "other"].index(column.name)
            for row, found in zip(rows, expected, strict=True):
                cell = re.sub(r'\A="([^"]*)"\Z', r"\1", row[position])
                assert (found[place] or "") in (cell, cell.strip(" \t")) or cell == "\\N"
    chance.shuffle(rows)
    assert rows_of(rows)[1] == expected
    with small_thresholds():
        assert rows_of(rows)[1] == expected


@examples(40)
@given(st.lists(CELLS.filter(str.strip), min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_any_text_alone_in_its_row_is_a_record(read, texts, chance):
    rows = [*RECORDS, *([text, "", "", ""] for text in texts)]
    chance.shuffle(rows)
    text = as_csv([HEADER, *rows])
    (short,) = read(text, encoding="utf-8").tables
    with small_thresholds():
        (long,) = read(text, encoding="utf-8").tables
    assert (short.rows, names(short), long.preview) == (len(rows), HEADER, short.preview)
