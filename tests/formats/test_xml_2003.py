"""Excel's XML format of 2003 is read as a workbook."""

import gzip
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from xml.sax.saxutils import escape

import pytest
from depth import examples
from hypothesis import given
from hypothesis import strategies as st

from tablehaul.errors import TablehaulError

NAMESPACE = "urn:schemas-microsoft-com:office:spreadsheet"
FORMATS = {"day": "Short Date", "hours": "[h]:mm:ss", "clock": r"h:mm\ AM/PM", "sum": "Standard"}
TYPES = {str: "String", bool: "Boolean", date: "DateTime", datetime: "DateTime"}


def typed(kind, text, attributes=""):
    return f'<Cell {attributes}><Data ss:Type="{kind}">{text}</Data></Cell>'


def cell(value, attributes=""):
    if value is None:
        return "<Cell/>"
    if isinstance(value, timedelta):
        return cell(datetime(1899, 12, 31) + value, 'ss:StyleID="hours"')
    if isinstance(value, time):
        return cell(datetime.combine(date(1899, 12, 31), value))
    text = value.isoformat() if isinstance(value, date) else escape(str(value))
    kind = TYPES.get(type(value), "Number")
    return typed(kind, int(value) if kind == "Boolean" else text, attributes)


def row(*values):
    return f"<Row>{''.join(map(cell, values))}</Row>"


def book(**sheets):
    styles = "".join(
        f'<Style ss:ID="{name}"><NumberFormat ss:Format="{text}"/></Style>'
        for name, text in FORMATS.items()
    )
    tables = "".join(
        f'<Worksheet ss:Name="{title}"><Table>{"".join(rows)}</Table></Worksheet>'
        for title, rows in sheets.items()
    )
    return (
        '<?xml version="1.0"?>\n<?mso-application progid="Excel.Sheet"?>\n'
        f'<Workbook xmlns="{NAMESPACE}" xmlns:ss="{NAMESPACE}"><Styles>{styles}'
        f'<Style ss:ID="heir" ss:Parent="day"/></Styles>{tables}</Workbook>'
    )


COLUMNS = {
    "text": ("word", st.sampled_from(["007", "1.10"]) | st.text("aé字<&'", min_size=1)),
    "boolean": (True, st.booleans()),
    "bigint": (1, st.integers(-(2**63), 2**63 - 1)),
    "numeric": (Decimal("1.234"), st.decimals(-(10**9), 10**9, places=3)),
    "date": (date(2024, 1, 2), st.dates(date(1901, 1, 1))),
    "time": (time(1, 2), st.times()),
    "timestamp": (datetime(2024, 1, 2, 3, 4), st.datetimes(datetime(1901, 1, 1))),
    "interval": (timedelta(2), st.timedeltas(timedelta(), timedelta(59))),
}


@examples(15)
@given(records=st.lists(st.tuples(*(st.none() | c[1] for c in COLUMNS.values())), max_size=6))
def test_each_value_is_unchanged(load, db, records):
    records = [tuple(first for first, _ in COLUMNS.values()), *records]
    rows = [(number, *record) for number, record in enumerate(records, 100)]
    names = ["id", *(f"column_{letter}" for letter in "abcdefgh")]
    text = book(A=[row(*values) for values in [names, *rows]])
    report = load(text, "t.xls", force=True, retype=True).report
    assert [column.type for column in report.columns] == ["bigint", *COLUMNS]
    assert db("table t order by id") == rows


def test_cells_are_placed_by_index_and_merging(read):
    rich = '<ss:Data ss:Type="String" xmlns="html"><B>CO</B><Sub>2</Sub> gas</ss:Data>'
    comment = "<Comment><ss:Data>Check this</ss:Data></Comment>"
    second, third, last = (f'ss:Index="{n}"' for n in (2, 3, 4))
    rows = [
        "<Row>" + cell("Stock by site", f'{second} ss:MergeAcross="2"') + "</Row>",
        f'<Row ss:Index="3">{cell("site", second)}{cell("item")}{cell("n")}</Row>',
        "<Row>" + cell("Köln", f'{second} ss:MergeDown="1"'),
        f"<Cell>{comment}{rich}</Cell>{cell(1)}</Row>",
        f"<Row>{cell('nails', third)}{cell(2)}</Row>",
        "<Row>" + cell("Bonn", f'{second} ss:MergeAcross="1"') + f"{cell(3)}</Row>",
        f'<Row>{cell("Ulm", second)}{cell("pins")}<Cell {last} ss:Formula="=1">{comment}</Cell>',
        "</Row>",
    ]
    found = read(book(A=rows), "t.xls")
    assert found.tables[0].title == "Stock by site"
    assert found.tables[0].preview == [
        *(["Köln", "CO2 gas", 1], ["Köln", "nails", 2], ["Bonn", None, 3], ["Ulm", "pins", None])
    ]
    assert "no saved result" in found.warnings[0]


def test_styles_tell_dates_from_numbers(load, db):
    numbers = {"heir": 45293, "hours": 1.5, "clock": 0.75, "sum": 2}
    cells = "".join(cell(n, f'ss:StyleID="{style}"') for style, n in numbers.items())
    cells += cell(45293.5) + typed("Number", "0.10000000000000001") + typed("Error", "#REF!")
    column = '<Column ss:Index="5" ss:StyleID="day"/>'
    load(book(A=[column, row(*"abcdefg"), f"<Row>{cells}</Row>"]), "t.xls")
    moments = date(2024, 1, 2), timedelta(1.5), time(18), 2, datetime(2024, 1, 2, 12)
    assert db("select a, b, c, d, e, f from t") == [(*moments, Decimal("0.1"))]


TABLE = [row("id", "name"), row(1, "表"), row(2, "b")]


def test_each_sheet_with_a_table_is_loaded(read):
    text = book(Notes=[row("These figures are not yet final.")], A=TABLE, Empty=[], B=TABLE[:2])
    found = read(gzip.compress(text.encode("utf-16")), "t.xml.gz")
    assert [(t.table, t.rows) for t in found.tables] == [("public.a", 2), ("public.b", 1)]


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        (f'<Row ss:Index="2">{cell(1)}</Row>', "Index 2 does not follow 3"),
        ('<Row><Cell ss:MergeAcross="-1"/></Row>', "is not a count"),
        ("<Row>" + cell(1, 'ss:MergeDown="1"') + "</Row>" + row(2), "merged down from above"),
        (f'<Row ss:Index="{10**15}">{cell(1)}</Row>', "too sparse"),
        ("<Row>" + cell(1, f'ss:Index="{10**15}"') + "</Row>", "too sparse"),
    ],
)
def test_cells_without_a_clear_place_are_refused(look, more, problem):
    with pytest.raises(TablehaulError, match=problem):
        look(book(A=[*TABLE, more]), "t.xls")


def test_huge_ranges_without_values_cost_nothing(look):
    merged = cell("c", f'ss:MergeAcross="{10**15}" ss:MergeDown="{10**15}"')
    more = f'<Row>{cell(3)}{merged}</Row><Row ss:Span="{10**15}"/><Row><Cell/></Row>'
    assert look(book(A=[*TABLE, more]), "t.xls").report.rows == 3


def test_a_cut_file_is_refused(look):
    text = book(A=TABLE)
    for end in range(len(text) - 1, 100, -41):
        with pytest.raises(TablehaulError, match="not valid XML"):
            look(text[:end], "t.xls")
