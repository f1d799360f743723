"""A sheet whose few cells lie far apart is read at little cost, or refused before it is read."""

import io
import re
import struct
import zipfile

import openpyxl
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow

from tablehaul.errors import TablehaulError
from tablehaul.formats.workbook import excel_extents, extent

TABLE = {(1, 1): 1, (1, 2): 2, (2, 1): 3, (2, 2): 4}


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def xlsx(cells, other=None):
    book = openpyxl.Workbook()
    book.active.title = "Far"
    for (row, column), value in cells.items():
        book.active.cell(row, column, value)
    book.active.cell(1_048_576, 16_384).number_format = "0.0"
    if other:
        book.create_sheet(other).append(["a", "b"])
        book[other].append([1, 2])
    return saved(book.save)


def xlsx_without_references(cells):
    with zipfile.ZipFile(io.BytesIO(xlsx({}))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rows = ""
    for line, width in dict(cells.keys()).items():
        values = (cells.get((line, column + 1)) for column in range(width))
        content = "".join(f"<x:c><x:v>{v}</x:v></x:c>" if v else "<x:c/>" for v in values)
        rows += f"<x:row r='{line}'>{content}</x:row>"
    sheet = f'<x:worksheet xmlns:x="x"><x:sheetData>{rows}</x:sheetData></x:worksheet>'
    return zipped(members | {"xl/worksheets/sheet1.xml": sheet})


def xlsb(cells):
    def record(kind, data=b""):
        start = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
        return bytes([*start, len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(129) + record(148, bytes(16)) + record(145)
    for (row, column), value in cells.items():
        sheet += record(0, struct.pack("<I13x", row - 1))
        sheet += record(5, struct.pack("<IId", column - 1, 0, value))
    entry = record(156, bytes(8) + text("r1") + text("Far"))
    link = '<Relationship Id="r1" Type="x/worksheet" Target="worksheets/sheet1.bin"/>'
    book = '<Relationship Id="r" Type="x/relationships/officeDocument" Target="xl/workbook.bin"/>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": f"<Relationships>{book}</Relationships>",
            "xl/workbook.bin": record(131) + entry + record(144) + record(157) + record(132),
            "xl/_rels/workbook.bin.rels": f"<Relationships>{link}</Relationships>",
            "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
        }
    )


def xls(cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Far")
    for (row, column), value in cells.items():
        sheet.write(row - 1, column - 1, value)
    return saved(book.save)


def ods(cells, last_row_repeats=1):
    book, table, previous = OpenDocumentSpreadsheet(), Table(name="Far"), 0
    for line, width in dict(cells.keys()).items():
        if line > previous + 1:
            table.addElement(gap := TableRow(numberrowsrepeated=line - previous - 1))
            gap.addElement(TableCell(numbercolumnsrepeated=16_384))
        table.addElement(row := TableRow())
        for column in range(width):
            value = cells.get((line, column + 1))
            row.addElement(TableCell(valuetype="float", value=value) if value else TableCell())
        previous = line
    row.setAttribute("numberrowsrepeated", last_row_repeats)
    book.spreadsheet.addElement(table)
    return saved(book.write)


FORMATS = pytest.mark.parametrize("save", [xlsx, xlsx_without_references, xlsb, xls, ods])


@FORMATS
def test_a_stray_cell_far_away_is_refused(look, save, monkeypatch):
    monkeypatch.setattr(excel_extents, "BLOCK", 7)
    problem = 'sheet "Far" spans A1:IV65536 for only 5 values'
    with pytest.raises(TablehaulError, match=re.escape(problem)):
        look(save(TABLE | {(65_536, 256): 5}), "t.xls")


@FORMATS
def test_a_long_gap_loses_no_row(read, save):
    content = save(TABLE | {(60_000, 1): 5, (60_000, 2): 6})
    for skipped, rows in ((0, [[1, 2], [3, 4], [5, 6]]), (5_000, [[5, 6]])):
        found = read(content, "t.xls", skip_lines=skipped, header=False)
        assert [row for table in found.tables for row in table.preview] == rows


@FORMATS
def test_a_dense_sheet_is_limited_only_by_its_size(look, save, monkeypatch):
    cells = {(row, column): row for row in range(1, 31) for column in range(1, 11)}
    monkeypatch.setattr(extent, "_FREE_CELLS", 0)
    monkeypatch.setattr(extent, "_CELLS_FOR_FILLED", 1)
    assert look(save(cells), "t.xls", header=False).report.rows == 30
    monkeypatch.setattr(extent, "_MAX_CELLS", 299)
    with pytest.raises(TablehaulError, match="A1:J30, and the limit for a sheet is 299 cells"):
        look(save(cells), "u.xls")


def test_a_row_that_is_repeated_to_the_end_is_refused(look):
    with pytest.raises(TablehaulError, match="A1:CA1000002"):
        look(ods(TABLE | {(3, column): 1 for column in range(1, 80)}, 1_000_000), "t.ods")


def test_another_sheet_can_still_be_selected(look):
    content = xlsx(TABLE | {(1_000_000, 79): 5}, other="Near")
    assert look(content, "t.xlsx", select="Near").report.rows == 1


def test_a_sheet_that_cannot_be_measured_is_not_read(look):
    content = xlsb(TABLE).replace(struct.pack("<d", 4), struct.pack("<d", 5))
    with pytest.raises(TablehaulError, match="a damaged workbook"):
        look(content, "t.xlsb")
