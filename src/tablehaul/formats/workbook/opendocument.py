"""The extents and merged cells of OpenDocument sheets, which calamine does not tell."""

import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from xml.parsers import expat

from tablehaul.errors import NoTable
from tablehaul.formats.workbook.extent import Extent

MergedRange = tuple[tuple[int, int], tuple[int, int]]
"""Row and column, counted from 0, of the first cell and of the last."""

# calamine knows these by their usual prefixes too, whatever namespaces they stand for.
_SHEET, _ROW, _NAME = "table:table", "table:table-row", "table:name"
_CELLS = {"table:table-cell", "table:covered-table-cell"}
_CONTENT = {
    *("office:value-type", "office:value", "office:string-value"),
    *("office:date-value", "office:time-value", "table:formula"),
}
_ROWS_SPANNED, _COLUMNS_SPANNED = "table:number-rows-spanned", "table:number-columns-spanned"
_ROWS_REPEATED, _COLUMNS_REPEATED = "table:number-rows-repeated", "table:number-columns-repeated"
_MANIFEST = "META-INF/manifest.xml"


class OpenDocumentSurvey:
    """One pass over the rows and cells of all sheets."""

    def __init__(self, path: Path) -> None:
        self.extents: dict[str, Extent] = defaultdict(Extent)
        self.merged: dict[str, list[MergedRange]] = defaultdict(list)
        """The cells that are merged over several rows, by sheet."""
        self._title = ""
        self._row = self._next_row = self._column = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        try:
            with zipfile.ZipFile(path) as archive:
                if _MANIFEST in archive.namelist() and b"encryption-d" in archive.read(_MANIFEST):
                    return  # calamine reports the password.
                with archive.open("content.xml") as content:
                    parser.ParseFile(content)
        except (
            *(expat.ExpatError, zipfile.BadZipFile, zlib.error),
            *(ValueError, LookupError, EOFError, RuntimeError, OSError),
        ) as error:
            raise NoTable(f"a damaged workbook ({error})") from None

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name in _CELLS:
            if _ROWS_SPANNED in attributes and (rows := int(attributes[_ROWS_SPANNED])) > 1:
                columns = int(attributes.get(_COLUMNS_SPANNED, 1))
                last = self._row + rows - 1, self._column + columns - 1
                self.merged[self._title].append(((self._row, self._column), last))
            repeats = int(attributes[_COLUMNS_REPEATED]) if _COLUMNS_REPEATED in attributes else 1
            self._column += repeats
            if not _CONTENT.isdisjoint(attributes):
                # A repeated row counts once, or a few bytes could stand for a full sheet.
                self.extents[self._title].add(self._next_row, self._column, repeats)
        elif name == _ROW:
            self._row, self._column = self._next_row, 0
            self._next_row += int(attributes.get(_ROWS_REPEATED, 1))
        elif name == _SHEET and _NAME in attributes:
            self._title, self._next_row = attributes[_NAME], 0
