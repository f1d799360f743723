"""Fixed-width text: its columns are found, given, pinned and remembered."""

import gzip
import json
from decimal import Decimal
from itertools import cycle

import pytest
import yaml
from depth import examples
from hypothesis import given
from hypothesis import strategies as st
from packing import pack

from tablehaul.cli import main
from tablehaul.errors import TablehaulError, UsageError
from tablehaul.report import ChecksFailed

WEEKS = """\
 Weekly readings, centred on 3Jan1990

                North1+2     South3
 Week          SST SSTA     SST SSTA
 03JAN1990     23.4-0.4     25.1-0.3
 10JAN1990     23.4 0.8     25.2-0.3
 17JAN1990     24.2-0.3     25.3-0.1
 24JAN1990     24.4 0.5     25.5-0.4
"""
STATIONS = [
    ("XAW00011604", "17.1167", "-61.7833", "10.1", None, "ST ANNES OLD FIELD", None, None),
    ("XAW00011647", "7.1333", "-161.7833", "19.2", None, "ST ANNES", None, None),
    ("XE000041196", "-25.3330", "55.5170", "1034.0", None, "HARBOUR INTER. AIRP", "GSN", "41196"),
    ("XEM00041194", "25.2550", "5.3640", "-999.9", None, "DUNE, UPPER", None, "41194"),
    ("XS1COWE0394", "40.6124", "-103.9590", "1500.2", "CO", "NEW MILL 9.4 W", None, None),
]
PEOPLE = [("1", "Ada King", "12.50"), ("20", "Bo", None), ("300", "Cy van Dam", "-7.25")]
NAMES = ["id", "full_name", "amount"]
CLIENTS = {
    "sqlcmd": """\
id          full name            amount
----------- -------------------- ------------
          1 Ada King                    12.50
         20 Bo                           NULL
        300 Cy van Dam                  -7.25

(3 rows affected)
""",
    "sqlplus": """\

        ID FULL NAME          AMOUNT
---------- -------------- ----------
         1 Ada King            12.50
        20 Bo
       300 Cy van Dam          -7.25

3 rows selected.
""",
    "sqlite": """\
id   full name   amount
---  ----------  ------
1    Ada King    12.50
20   Bo
300  Cy van Dam  -7.25
""",
    "pandas": """\
 id  full name  amount
  1   Ada King   12.50
 20         Bo       \x20
300 Cy van Dam   -7.25""",
    "report": """\
Accounts of 2024
All amounts are in pounds.  Some are not yet known.
id    full name      amount
===========================
1     Ada King        12.50
20    Bo
300   Cy van Dam      -7.25
""",
}


def station(row):
    return "{} {:>8} {:>9} {:>6} {:2} {:30} {:3}     {:5}\n".format(*(v or "" for v in row))


def people(count):
    rows = zip(range(count), cycle(PEOPLE), strict=False)
    lines = (f"{n:>6} {name:<11} {amount or '':>6}\n" for n, (_, name, amount) in rows)
    return "    id full name   amount\n" + "".join(lines)


def texts(db):
    return [tuple(None if v is None else str(v) for v in row) for row in db("table t")]


def names(loaded):
    return [column.name for column in loaded.report.columns]


def test_values_that_touch(load, db):
    assert names(load(WEEKS))[2:] == ["north1_2_ssta", "south3_sst", "south3_ssta"]
    assert texts(db)[:2] == [
        ("1990-01-03", "23.4", "-0.4", "25.1", "-0.3"),
        ("1990-01-10", "23.4", "0.8", "25.2", "-0.3"),
    ]


@pytest.mark.parametrize(("end", "blanks"), [("\n", ""), ("\r\n", " "), ("\r", "")])
def test_no_header_and_a_column_that_is_filled_only_far_down(load, db, end, blanks):
    rows = STATIONS[:4] * 1000 + STATIONS[4:]
    load("".join(station(row).rstrip(f"{blanks}\n") + end for row in rows).encode())
    assert texts(db) == rows


@pytest.mark.parametrize("client", CLIENTS)
def test_output_of_programs(load, db, client):
    assert names(load(CLIENTS[client])) == NAMES
    assert texts(db) == PEOPLE


def test_an_index_and_timestamps(load, db):
    lines = [f"{n} 2024-01-0{n + 1} 10:00:00  {n}.5" for n in range(4)]
    assert names(load("\n".join([f"{'time':>21}  val", *lines])))[1:] == ["time", "val"]
    assert texts(db)[0] == ("0", "2024-01-01 10:00:00", "0.5")


def test_one_of_two_columns_is_always_empty(load, db):
    load("day          debit   credit\n" + "2024-01-01    5.10\n2024-01-02             7.25\n" * 2)
    assert texts(db)[:2] == [("2024-01-01", "5.10", None), ("2024-01-02", None, "7.25")]


def test_first_and_last_records_with_few_values(load, db):
    rows = [("2024-01-01", None), *[("2024-01-02", "7.5"), ("2024-01-03", "10.5")] * 3] * 2 + [
        ("2024-01-04", None)
    ]
    load(
        "day         rain\n----------  ----\n"
        + "".join(f"{a}  {b or '':>4}".rstrip() + "\n" for a, b in rows)
    )
    assert texts(db) == rows


def test_decimal_commas(load, db):
    load("town       rain  sun\nBad Ems   12,50  3,1\nUlm      101,25 14,0\nBad Orb    7,75  9,9\n")
    assert texts(db)[1] == ("Ulm", "101.25", "14.0")


def test_commas_within_values(load, db):
    rows = [("1", "King, Ada", "36"), ("2", "Li, Bo", "7"), ("3", "van Dam, Cy", "101")]
    load("".join("{}  {:12}{:>4}\n".format(*row) for row in [("n", "name", "age"), *rows]))
    assert texts(db) == rows


@pytest.mark.parametrize(
    ("name", "positions"), [("Zoë Müll", 8), ("Zoë Müll", 10), ("東京 都", 7), ("東京 都", 10)]
)
@pytest.mark.parametrize("widths", [None, "6,13,6"])
def test_widths_in_characters_bytes_or_screen_cells(load, db, name, positions, widths):
    load(f"{people(900)}   900 {name}{' ' * (12 - positions)}-10.25\n".encode(), widths=widths)
    assert texts(db)[-1] == ("900", name, "-10.25")


@pytest.mark.parametrize(
    ("title", "options"), [("", {}), ("Accounts\n\n", {"widths": "7,12,6", "delimiter": "space"})]
)
@pytest.mark.parametrize("bad", ["  9000 Maximilian Alexander 1.50", "  9000 Maximiliana-Jo 1.50"])
def test_a_line_that_breaks_the_alignment_is_rejected(load, db, title, options, bad):
    text = f"{title}{people(2600)}{bad}\n  9001 Bo            2.50\n"
    with pytest.raises(TablehaulError, match=r"(?s)do not line up.*--widths"):
        load(text, max_rejects=0, **options)
    report = load(text, pad_short_rows=True, **options).report
    assert (report.rows, report.rejected) == (2601, 1)
    line = 2602 + title.count("\n")
    assert db("select line, raw from _tablehaul.rejects order by load_id desc")[0] == (line, bad)


@pytest.mark.parametrize("top", ["", "Accounts\n\n{}", "{}"])
@pytest.mark.parametrize("index", [0, -1])
def test_a_shifted_line_is_no_header_and_no_note(look, top, index):
    header, *lines = people(61).splitlines(keepends=True)
    lines[index] = "   " + lines[index]
    report = look(top.format(header) + "".join(lines)).report
    assert (report.rows, report.rejected) == (60, 1)


def test_a_last_line_that_is_cut_off_is_rejected(load):
    assert load(people(301)[:-3]).report.rejected == 1


def test_given_widths_cut_where_values_touch(load, db):
    load("A12345x\nB 6789y\nC00001\n", widths=[1, 5, 1], header=False, type="column_2=text")
    assert texts(db) == [("A", "12345", "x"), ("B", "6789", "y"), ("C", "00001", None)]


def test_given_widths_drop_nothing_and_warn_of_a_rare_cut(load):
    loaded = load(
        people(300) + "   300 Maximilianus101.50\n   301 Bo            2.50 x\n", widths="7,12,6"
    )
    assert loaded.report.rejected == 1
    assert any("line 302" in warning for warning in loaded.warnings)


def test_columns_in_doubt_are_shown(read):
    text = "ST JOHNS     10.5\nMT HOPE       7.0\nST IVES BAY   3.5\n"
    with pytest.raises(TablehaulError, match=r"(?s)ST \|JOHNS.*--widths 3,9,5"):
        read(text)
    assert len(read(text, widths="13,4").tables[0].columns) == 2


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("  1  2.5 a\n 10 12.5 b\n  3  1.0 c\n", 3),
        ("a  b c\n1  2 33\n2  44 5\n3  6 7\n", 3),
        ("address\n12  Main St\n14  Old Mill Lane\n16  High St\n", 1),
        ("It was late.  We left.\nThe road was long.  It rained.\nNobody spoke.  Not once.\n", 1),
        ("code,n\nAB  1 x,2\nCD  2 y,3\nEF  3 z,4\n", 2),
    ],
)
def test_other_text_is_not_cut(look, text, columns):
    report = look(text).report
    assert len(report.columns) == columns
    assert "fixed widths" not in str(report.findings)


@pytest.mark.parametrize(
    "wrong", [{"widths": "3,0"}, {"widths": "a"}, {"widths": 3, "delimiter": ","}]
)
def test_wrong_options(read, wrong):
    with pytest.raises(UsageError, match="widths"):
        read(WEEKS, **wrong)


def test_within_archives(read):
    packed = {
        "t.zip": pack("zip", {"weeks.for": WEEKS.encode(), "a.csv": b"a,b\n1,2\n"}),
        "t.json.gz": gzip.compress(WEEKS.encode()),
    }
    for name, content in packed.items():
        assert 5 in [len(table.columns) for table in read(content, name).tables]


@pytest.mark.parametrize("text", [WEEKS, *CLIENTS.values()])
def test_saved_widths_read_the_same(read, write, tmp_path, text):
    source, file = write(text, "t.txt"), tmp_path / "datasets.yaml"
    assert main(["inspect", str(source), "--save", str(file)]) == 0
    (entry,) = yaml.safe_load(file.read_text())
    assert entry["widths"]
    pinned = {key: value for key, value in entry.items() if key not in ("name", "source")}
    assert read(source, **pinned).tables[0].preview == read(source).tables[0].preview


def test_a_table_without_names_remembers_its_columns(load, db):
    load("".join(map(station, STATIONS * 2)))
    later = "".join(map(station, STATIONS[:4] * 2))
    with pytest.raises(ChecksFailed, match=r"(?s)7 columns.*8 columns.*--widths") as error:
        load(later, mode="append")
    load(later, mode="append", widths=str(error.value).split("--widths ")[1].split(";")[0])
    assert texts(db)[-4:] == STATIONS[:4]
    load("".join(map(station, STATIONS[::-1] * 3)), mode="append")


WORDS = st.lists(st.text("abzé", min_size=1, max_size=5), min_size=1, max_size=3).map(" ".join)
VALUES = {
    "text": WORDS.map(lambda words: f"w{words}"),
    "bigint": st.integers(-99_999, 99_999),
    "numeric": st.integers(-99_999, 99_999).map(lambda n: Decimal(n).scaleb(-2)),
    "date": st.dates(),
}


@examples(7)
@given(data=st.data(), gap=st.integers(2, 4), has_ruler=st.booleans(), is_trimmed=st.booleans())
def test_round_trip(load, db, data, gap, has_ruler, is_trimmed):
    kinds = data.draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=5))
    full = data.draw(st.lists(st.tuples(*map(VALUES.get, kinds)), min_size=2, max_size=2))
    rest = data.draw(
        st.lists(st.tuples(*(st.none() | VALUES[k] for k in kinds)), min_size=2, max_size=8)
    )
    rows = [(n, *row) for n, row in enumerate(full + rest, 8)]
    header = ["id", *(f"name {letter}" for letter in "abcde"[: len(kinds)])]
    cells = [header, *(["" if value is None else str(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells[1:1] = [["-" * width for width in widths]] * has_ruler
    sides = [data.draw(st.sampled_from([str.ljust, str.rjust])) for _ in header]
    lines = [
        (" " * gap).join(
            side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True)
        )
        for row in cells
    ]
    text = "".join((line.rstrip() if is_trimmed else line) + "\n" for line in lines)
    load(text.encode(), encoding="utf-8", retype=True, force=True)
    assert db("table t order by id") == rows, text


def test_the_command_takes_widths_as_an_error_spells_them(write, capsys):
    assert not main(["inspect", str(write("A12345x\nB 6789y\n")), "--widths", "1,5,1", "--json"])
    (table,) = json.loads(capsys.readouterr().out)["tables"]
    assert table["preview"] == [["A", 12345, "x"], ["B", 6789, "y"]]
