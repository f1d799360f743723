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

_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_SHEET, _ROW = f"{_TABLE}table", f"{_TABLE}table-row"
_CELLS = {f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"}
_CONTENT = {
    f"{_TABLE}formula",
    *(
        f"urn:oasis:names:tc:opendocument:xmlns:office:1.0 {name}"
        for name in ("value-type", "value", "string-value", "date-value", "time-value")
    ),
}
_MANIFEST = "META-INF/manifest.xml"


class OpenDocumentSurvey:
    """One pass over the rows and cells of all sheets."""

    def __init__(self, path: Path) -> None:
        self.extents: dict[str, Extent] = defaultdict(Extent)
        self.merged: dict[str, list[MergedRange]] = defaultdict(list)
        """The cells that are merged over several rows, by sheet."""
        self._title = ""
        self._row = self._next_row = self._column = 0
        parser = expat.ParserCreate(namespace_separator=" ")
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
        def number(attribute: str) -> int:
            return int(attributes.get(f"{_TABLE}number-{attribute}", 1))

        if name in _CELLS:
            if (rows := number("rows-spanned")) > 1:
                last = self._row + rows - 1, self._column + number("columns-spanned") - 1
                self.merged[self._title].append(((self._row, self._column), last))
            self._column += (repeats := number("columns-repeated"))
            if not _CONTENT.isdisjoint(attributes):
                # A repeated row counts once, or a few bytes could stand for a full sheet.
                self.extents[self._title].add(self._next_row, self._column, repeats)
        elif name == _ROW:
            self._row, self._column = self._next_row, 0
            self._next_row += number("rows-repeated")
        elif name == _SHEET and f"{_TABLE}name" in attributes:
            self._title, self._next_row = attributes[f"{_TABLE}name"], 0
