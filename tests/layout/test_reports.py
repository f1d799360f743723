"""Reports that are ready to query: totals, groups, stacked tables, names, doubts and size."""

import pytest
from saved_formats import xlsx

from tablehaul.formats.delimited import text_grid
from tablehaul.formats.spool import grid
from tablehaul.layout import outline

SALES = """Sales by shop

Shop,Item,Sold,Paid
North,nails,12,30.50
North,bolts,8,11.00
North total,,20,41.50
South,nails,5,14.25
South total,,5,14.25
West,nails,7,20.00
West,bolts,9,13.00
West total,,16,33.00
Grand total,,41,88.75
Total: bolts,,17,24.00
"""


def cells(text):
    rows = [line.split(",") for line in text.splitlines()]
    width = max(map(len, rows))
    return [row + [""] * (width - len(row)) for row in rows]


def typed(cell):
    return float(cell) if cell.replace(".", "", 1).isdigit() else cell or None


@pytest.fixture(params=["csv", "xlsx"])
def report(request, read):
    """Read comma-separated lines as padded text or as a sheet."""

    def report(text, **options):
        rows = cells(text)
        if request.param == "csv":
            return read("".join(",".join(row) + "\n" for row in rows), **options)
        return read(xlsx(A=[list(map(typed, row)) for row in rows]), "t.xlsx", **options)

    return report


def column(table, name):
    position = [one.name for one in table.columns].index(name)
    return [row[position] for row in table.preview]


def aside(table, label):
    return [line.text for line in table.set_aside if line.label == label]


def test_subtotals_and_several_last_totals_are_set_aside(report):
    found = report(SALES)
    (table,) = found.tables
    assert (column(table, "sold"), found.warnings) == ([12, 8, 5, 7, 9], [])
    assert len(aside(table, "total")) == 5
    assert report(SALES, skip_footer=0).tables[0].rows == 10


def test_a_total_may_stand_above_its_rows_or_have_no_name(report):
    above = "Pupils\nSchool,Boys,Girls\nAll schools,600,630\nAsh,100,110\nElm,200,210\nOak,300,310"
    assert column(report(above).tables[0], "boys") == [100, 200, 300]
    below = "Pupils\nSchool,Boys,Girls\nAsh,100,110\nElm,200,210\nOak,300,310\n,600,630"
    assert column(report(below).tables[0], "boys") == [100, 200, 300]


@pytest.mark.parametrize("line", ["Kent,600,630,1.5,7", "Total,600,55,1.5,7"])
def test_a_total_with_a_name_or_figures_of_its_own_stays_with_a_warning(report, line):
    rows = "Ash,100,110,1.2,5\nElm,200,210,1.7,9\nOak,300,310,1.4,6\nYew,0,0,1.1,8"
    found = report(f"Pupils\nSchool,Boys,Girls,Rate,Age\n{line}\n{rows}")
    assert found.tables[0].rows == 5
    assert "has the sums of other rows" in found.warnings[0]


def test_a_total_that_no_rows_add_up_to_stays_and_the_summary_says_so(report):
    (table,) = report("Stations\nBrand,Count\nAvia,12\nTotal,25\nEsso,21\nAral,17").tables
    assert (table.rows, table.notices) == (
        4,
        ['"Total" loaded, though called a total (no rows add up to it)'],
    )


def test_a_plain_file_keeps_its_subtotals_and_names_the_option(read):
    text = "".join(f"{line}\n" for line in SALES.splitlines()[2:-1])
    found = read(text)
    assert found.tables[0].rows == 8
    assert "3 more rows called a total" in found.warnings[0]
    assert read(text, layout="report").tables[0].rows == 5


def test_a_label_ends_at_its_total_or_where_the_records_move_left(report):
    text = """Costs
Kind,Item,2023,2024
Rooms:
,rent,120,130
,heat,30,45
Total rooms,,150,175
,stamps,4,5
Travel:
,rail,11,12
,air,70,64
Interest,,9,9
"""
    labels = column(report(text).tables[0], "group_label")
    assert labels == ["Rooms", "Rooms", None, "Travel", "Travel", None]


def test_a_wrapped_name_is_no_label(report):
    rows = "Mining,12,14\nProfessional and\ntechnical services,30,33\nRetail,8,9\nFarming,3,2"
    (table,) = report(f"Jobs by trade\nTrade,2023,2024\n{rows}").tables
    assert [one.name for one in table.columns] == ["trade", "2023", "2024"]


def test_stacked_blocks_are_told_apart(report):
    header, counts, shares = "Grade,Men,Women", "Low,410,920\nHigh,50,80", "Low,31,69\nHigh,38,62"
    text = f"Staff\nNumbers\n{header}\n{counts}\n\nPer cent\n{header}\n{shares}"
    assert column(report(text).tables[0], "group_label") == ["Numbers"] * 2 + ["Per cent"] * 2
    untitled = report(f"Staff\n{header}\n{counts}\n\n{header}\n{shares}")
    assert [column(table, "men") for table in untitled.tables] == [[410, 50], [31, 38]]
    other = report(f"Staff\n{header}\n{counts}\nSite,Full,Part\nMill,300,21\nYard,160,45")
    assert [table.columns[0].name for table in other.tables] == ["grade", "site"]


KEYED = "Staff\n\nRegion,Town,Staff\nNorth,Ashby,12\n,Belton,7\nSouth,Dunmow,15\n,Elham,4\n,Ely,2"


def test_a_key_that_is_printed_once_is_filled_down_in_a_report(report):
    (table,) = report(KEYED).tables
    assert column(table, "region") == ["North"] * 2 + ["South"] * 3
    assert table.notices == ['"Region" filled down (each key is printed once for its rows)']
    assert column(report(KEYED, skip_lines=2).tables[0], "region").count(None) == 3


def test_a_column_with_some_gaps_is_not_filled_down(report):
    rows = "A1,Ada,1\n,Bo,2\nA7,Cy,3\nB2,Di,4\n,Ed,5\nB9,Flo,6\nC4,Gus,7"
    assert column(report(f"Staff\n\nDesk,Name,Years\n{rows}").tables[0], "desk").count(None) == 2


def test_a_total_that_carries_the_key_of_its_rows_stays(report):
    rows = "2023,Total,30\n,Spring,10\n,Autumn,20\n2024,Total,70\n,Spring,30\n,Autumn,40"
    found = report(f"Visits\n\nYear,Season,Visits\n{rows}")
    assert column(found.tables[0], "year") == [2023] * 3 + [2024] * 3
    assert "has the sums of other rows" in found.warnings[0]


def test_whole_numbers_among_decimals_are_no_sums_of_each_other(report):
    rows = (
        "Farms,57.67,70.59\nMines,88.93,100\nShips,100,91.5\nSchools,90.52,92.56\nClinics,100,100"
    )
    found = report(f"Use of mail\n\nSector,2003,2004\n{rows}\nMills,61.83,67.97\nCourts,200,200")
    assert (found.tables[0].rows, found.warnings) == (7, [])


def test_a_total_whose_later_columns_are_rates_stays(report):
    names = ",".join(
        f"{kind} {letter}" for kind in ("Count", "Rate", "Mean") for letter in "abcdef"
    )
    rows = [("North", 110, 2.5), ("South", 220, 3.5), ("East", 330, 1.5), ("Total", 660, 2.6)]
    text = "\n".join(f"{name}{f',{n}' * 6}{f',{rate}' * 12}" for name, n, rate in rows)
    found = report(f"Survey\n\nArea,{names}\n{text}")
    assert (found.tables[0].rows, "has the sums" in found.warnings[0]) == (4, True)


def test_totals_stay_if_only_their_names_tell_the_rows_apart(report):
    rows = "Total towns,30,7\nSmall,10,3\nLarge,20,4\nTotal villages,70,9\nSmall,30,1\nLarge,40,8"
    found = report(f"Visits\n\nSize,Visits,Guides\n{rows}")
    assert (found.tables[0].rows, "has the sums" in found.warnings[0]) == (6, True)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",,,,Unit: tonnes\nLand,Oats,Rye,Peas,Hops", "land,oats,rye,peas,hops"),
        (
            "Land,Harvest of all farms in the year,,,\n,2019,2020,2021,2022",
            "land,2019,2020,2021,2022",
        ),
        ("Farms\nLand,Oats \\1,Rye [note 2],Peas3,Hops (a)", "land,oats,rye,peas,hops"),
        ("Farms\nLand,Oats4,Rye (b),20193,2020", "land,oats4,rye_b,2019,2020"),
        ("Farms\nLand,Oats (000s),Rye,Peas,Hops", "land,oats,rye,peas,hops"),
        ("Farm,Sown,,,Mean\nname,area,Oats,Rye,yield", "farm_name,sown_area,oats,rye,mean_yield"),
        ("Farms\n,,Oats,,Rye\nLand,old,new,old,new", "land,oats_old,oats_new,rye_old,rye_new"),
    ],
)
def test_names_leave_out_captions_and_marks_and_keep_what_tells_them_apart(report, header, names):
    notes = "\n3 Includes the beans of small farms.\n(a) Estimated from a sample."
    (table,) = report(f"{header}\nPeru,5,6,7,25\nChad,6,75,9,5\nMali,1,3,2,8\n{notes}").tables
    assert ",".join(one.name for one in table.columns) == names


def test_a_unit_goes_into_the_comment(load, db):
    load('Farms\nLand,Farms,Area\n,"(1,000)",(ha)\nPeru,5,60\nChad,6,75\nMali,2,31\n')
    comments = db("select col_description('t'::regclass, n) from generate_series(1, 3) n")
    assert comments == [("Land",), ("Farms (1,000)",), ("Area (ha)",)]
    assert db("select sum(farms), sum(area) from t") == [(13, 166)]


def test_inspect_names_the_features_that_decided(report):
    (table,) = report(f"{KEYED}\n\nSource: the payroll").tables
    (notes,) = (text for text in table.findings if text.startswith("notes ("))
    assert "note" in notes.removeprefix("notes")


@pytest.mark.parametrize("title", ["Contents", "Sheet0"])
def test_a_cover_sheet_is_no_table_unless_it_is_selected(read, title):
    cover = [["Gravel prices"], ["Sheet", "What it has"], ["Daily", "Prices"], ["Source:", "Us"]]
    book = xlsx(**{title: cover}, Daily=[["day", "price"], [1, 2.5], [2, 3.5]])
    found = read(book, "t.xlsx")
    assert [table.rows for table in found.tables] == [2]
    assert "a sheet without a table" in found.warnings[0]
    assert read(book, "t.xlsx", select=[title]).tables[0].source == f"t.xlsx/{title}"


def ledger(rows):
    lines = ["Ledger", "", "Item,Count,Paid"]
    for name in ("North", "South", "West"):
        lines += [f"{name}:", *(f"item {n},{n},2" for n in range(rows))]
        lines.append(f"Total for {name},{sum(range(rows))},{2 * rows}")
    return "\n".join([*lines, "", "Staff", "Name,Age,Hours", "Ada,36,20", "Bo,41,35", "", "* Ours"])


@pytest.mark.parametrize("rows", [4, 400])
def test_a_long_report_is_read_as_a_short_one_is(report, monkeypatch, rows):
    monkeypatch.setattr(text_grid, "_BLOCK_BYTES", 5_000)
    monkeypatch.setattr(grid, "_BLOCK_ROWS", 250)
    monkeypatch.setattr(grid, "_WHOLE_CELLS", 100)
    found = report(ledger(rows))
    items, staff = found.tables
    assert column(items, "group_label") == ["North"] * rows + ["South"] * rows + ["West"] * rows
    assert (len(aside(items, "total")), staff.rows, found.warnings) == (3, 2, [])
    assert items.rows + items.skipped_lines + staff.rows + staff.skipped_lines == 3 * rows + 14


def test_a_report_with_too_many_unusual_lines_says_where_the_labels_end(report, monkeypatch):
    monkeypatch.setattr(outline, "MAX_LINES", 200)
    blocks = (f"Shop {n}:\nnails,{n},2\nbolts,3,{n}\nnuts,5,1" for n in range(200))
    found = report("Sales\n\nItem,Count,Paid\n" + "\n".join(blocks) + "\n\nSource: the till")
    (table,) = found.tables
    pairs = zip(column(table, "group_label"), table.preview, strict=True)
    labels = [(label, row[1]) for label, row in pairs if row[0] == "nails"]
    assert labels == [(f"Shop {n}" if n < 49 else None, n) for n in range(200)]
    assert "too many unusual lines" in found.warnings[0]
    assert aside(table, "note") == ["Source: the till"]


def test_the_heading_of_notes_straight_below_the_records_is_no_doubt(report):
    rows = "\n".join(f"Town {name},{n}1,{n}7" for n, name in enumerate("ABCDEFG", 1))
    notes = "Notes,,\n1. Visits are counted at the door of each of the town's museums.,,"
    found = report(f"Visits by town,,\n,,\nTown,Visits,Guides\n{rows}\n{notes}")
    assert (found.tables[0].rows, found.warnings) == (7, [])


@pytest.mark.parametrize(
    ("line", "rows"), [("x,y", 40), ("w,x,y,z", 40), ("Error,connection lost,", 41)]
)
def test_a_malformed_line_amid_the_records_begins_no_table(look, line, rows):
    records = [f"Town {n},{n},4.5" for n in range(40)]
    text = "\n".join(["Sales", "", "city,id,price", *records[:20], line, *records[20:]])
    found = look(text, max_rejects=1).report
    assert (found.rows, found.rejected) == (rows, 41 - rows)
