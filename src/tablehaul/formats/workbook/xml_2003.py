"""Workbooks in Excel's XML format of 2003, SpreadsheetML, which are often named .xls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from tablehaul.documents.xml_tree import XmlTree, local_name
from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import FileHead, OpenRequest, SkippedTable
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.scratch import Scratch
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.workbook.extent import Extent, check_extents
from tablehaul.formats.workbook.sheet import SheetRow
from tablehaul.formats.workbook.tables import book_tables
from tablehaul.formats.workbook.xml_2003_values import Styles, attributes_of
from tablehaul.messages import listed

_START = re.compile(
    r"(?s)\s*(<\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^>]*>\s*)*+<(\w+:)?Workbook\b"
    r"(?=[^>]*office:spreadsheet|.*<(\w+:)?Worksheet\b)"
)
_EXCEL_COLUMNS = 16_384
_TABLE = ("Workbook", "Worksheet", "Table")
_PARTS = {
    ("Workbook", "ExcelWorkbook", "Date1904"),
    ("Workbook", "Styles", "Style"),
    (*_TABLE, "Column"),
    (*_TABLE, "Row"),
}


class Xml2003(SpooledFormat):
    """Reader of SpreadsheetML, which gives the tables that the same workbook would as xlsx."""

    def recognizes(self, head: FileHead) -> bool:
        return bool(_START.match(head.text))

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        data = request.data
        with Scratch(data.name) as scratch:
            book = _Book(data.name, scratch)
            book.read(XmlTree(data.name, data.file.path, request.reading.encoding))
            yield from book_tables(book, request, spool, "format Excel 2003 XML (by its content)")


@dataclass
class _Sheet:
    title: str
    start: int
    """Where its rows begin in the scratch file."""
    end: int = 0
    line: int = 0
    """The last row so far."""
    left: int | None = None
    """The first column that has a value."""
    extent: Extent = field(default_factory=Extent)
    described: int = 0
    """The last column that a Column element has described."""
    column_styles: dict[int, str] = field(default_factory=dict)
    merged: dict[int, tuple[object, int]] = field(default_factory=dict)
    """The value and the last row of the latest cell that is merged downwards, by column."""


class _Book:
    """The sheets of one file. It is parsed once, and their filled cells wait in a scratch file."""

    def __init__(self, name: str, scratch: Scratch) -> None:
        self._name, self._scratch = name, scratch
        self._sheets: dict[str, _Sheet] = {}
        self._styles = Styles()
        self.titles: list[str] = []
        self.has_uncalculated = False

    def read(self, tree: XmlTree) -> None:
        worksheet = None
        for parents, element in tree.elements(_PARTS, lambda element: local_name(element.tag)):
            if (kind := local_name(element.tag)) not in ("Row", "Column"):
                self._styles.add(element)
                continue
            if parents[1] is not worksheet:
                sheet = self._add_sheet(worksheet := parents[1])
            try:
                (self._add_row if kind == "Row" else _add_column)(sheet, element)
            except ValueError as error:
                raise TablehaulError(
                    f"{self._name}: sheet {listed([sheet.title])} is damaged near row"
                    f" {max(sheet.line, 1):,}: {error}.",
                    "Repair it, or get a fresh copy.",
                ) from None

    def rows(self, title: str) -> Iterator[SheetRow]:
        sheet = self._sheets[title]
        check_extents(self._name, {title: sheet.extent}, are_held=False)
        left = sheet.left or 1
        columns = range(left, sheet.extent.columns + 1)
        for line, values, merged in self._scratch.items(sheet.start, sheet.end):
            merged_down = tuple((column - left, last) for column, last in merged)
            yield line, [values.get(column, "") for column in columns], merged_down

    def _add_sheet(self, worksheet: Element) -> _Sheet:
        title = attributes_of(worksheet).get("Name") or f"Sheet{len(self.titles) + 1}"
        while title in self._sheets:
            title += f" ({len(self.titles) + 1})"
        self.titles.append(title)
        sheet = self._sheets[title] = _Sheet(title, self._scratch.end)
        return sheet

    def _add_row(self, sheet: _Sheet, row: Element) -> None:
        own = attributes_of(row)
        lines = _place(own, sheet.line, "Span")
        sheet.line, column = lines[-1], 0
        values: dict[int, object] = {}
        merged: list[tuple[int, int]] = []
        for cell in row:
            if local_name(cell.tag) != "Cell":
                continue
            if attributes := attributes_of(cell):
                columns = _place(attributes, column, "MergeAcross")
                first, column = columns[0], columns[-1]
            else:
                first = column = column + 1
            value: object = ""
            for data in cell:  # A comment has its own Data, further down.
                if local_name(data.tag) == "Data":
                    style = attributes.get("StyleID") or own.get("StyleID")
                    value = self._styles.value(data, style or sheet.column_styles.get(first))
                    break
            else:
                self.has_uncalculated |= "Formula" in attributes
            if value == "":
                continue
            if (above := sheet.merged.get(first)) and above[1] >= lines[0] and above[0] != value:
                raise ValueError("a cell lies within one that is merged down from above")
            values[first] = value
            if "MergeDown" in attributes:
                last = lines[0] + _count(attributes, "MergeDown")
                sheet.merged[first] = value, last
                merged.append((first, last))
        if values:
            sheet.left = min(sheet.left or column, *values)
            sheet.extent.add(lines[0], max(values), len(values))
            self._scratch.append((lines[0], values, merged))
            sheet.end = self._scratch.end


def _add_column(sheet: _Sheet, column: Element) -> None:
    own = attributes_of(column)
    columns = _place(own, sheet.described, "Span")
    sheet.described = columns[-1]
    if "StyleID" in own and columns[0] <= _EXCEL_COLUMNS:
        sheet.column_styles |= dict.fromkeys(columns[:_EXCEL_COLUMNS], own["StyleID"])


def _place(attributes: dict[str, str], previous: int, span: str) -> range:
    """Return the rows or the columns that an element takes, counted from 1."""
    first = _count(attributes, "Index") if "Index" in attributes else previous + 1
    if first <= previous:
        raise ValueError(f"the Index {first:,} does not follow {previous:,}")
    return range(first, first + _count(attributes, span) + 1)


def _count(attributes: dict[str, str], name: str) -> int:
    text = attributes.get(name, "0").strip()
    if not text.isdecimal() or len(text) > 20:
        raise ValueError(f"the {name} {listed([text])} is not a count")
    return int(text)
