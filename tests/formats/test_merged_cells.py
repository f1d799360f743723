"""A cell that is merged down several rows gives its value to each of them."""

import io

import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from saved_formats import xlsx

ROWS = [["region", "shop"], ["North", "a"], [None, "b"], [None, "c"], ["South", "d"], [None, "e"]]


def merged_xlsx():
    return xlsx(A=[[], *([None, *row] for row in ROWS)], merged=["B3:B5"])


def merged_xls():
    book, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("A")
    sheet.write_merge(2, 4, 1, 1, "North")
    for y, row in enumerate(ROWS, 1):
        for x, text in enumerate(row, 1):
            if text and text != "North":
                sheet.write(y, x, text)
    book.save(buffer)
    return buffer.getvalue()


def merged_ods():
    book, table, buffer = OpenDocumentSpreadsheet(), Table(name="A"), io.BytesIO()
    blank = TableRow(numberrowsrepeated=2)
    blank.addElement(TableCell())
    table.addElement(blank)
    for texts in ROWS:
        row = TableRow()
        row.addElement(TableCell(numbercolumnsrepeated=2))
        for text in texts:
            if text:
                spanned = 3 if text == "North" else 1
                cell = TableCell(valuetype="string", numberrowsspanned=spanned)
                cell.addElement(P(text=text))
            else:
                cell = TableCell() if "e" in texts else CoveredTableCell()
            row.addElement(cell)
        table.addElement(row)
    book.spreadsheet.addElement(table)
    book.write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("saved", [merged_xlsx, merged_xls, merged_ods])
def test_only_the_merged_rows_get_the_value(load, db, saved):
    load(saved(), "download")
    regions = [region for (region,) in db("select region from t order by shop")]
    assert regions == ["North", "North", "North", "South", None]


def test_merged_titles_headers_notes_and_tall_rows_add_no_records(load, db):
    rows = [
        ["Sales by region"],
        [],
        ["Land", "Men", None],
        [None, "old", "new"],
        ["Peru", 1, 2],
        [],
        ["Chad", 3, 4],
        [None, 5, 6],
        ["Source: the census of that year"],
    ]
    merged = ["A1:C2", "A3:A4", "B3:C3", "A5:A6", "B5:B6", "C5:C6", "A7:A8", "A9:C11"]
    load(xlsx(A=rows, merged=merged), "t.xlsx")
    assert db("select land, men_old, men_new from t order by 2") == [
        ("Peru", 1, 2),
        ("Chad", 3, 4),
        ("Chad", 5, 6),
    ]
