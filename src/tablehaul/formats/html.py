"""HTML tables that web applications export under the name of a workbook.

As in Excel, the page is one sheet. Any other HTML is refused as a login or error page.
"""

import re
from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from tablehaul.columnar.arrays import from_texts, string_parts
from tablehaul.columnar.cells import CellType
from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.contract import FileHead, OpenRequest, SkippedTable, table_label
from tablehaul.formats.encoding import as_text
from tablehaul.formats.spool.cell_block import CellBlock, MergedDown, batched_rows
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.grid import GridSpooler
from tablehaul.formats.spool.scratch import Scratch
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.layout.lines import padded
from tablehaul.layout.table_layout import MAX_COLUMNS

_page = partial(
    NoTable,
    "an HTML page",
    "It may be a login, error or preview page: give the address of the file.",
)
_START = re.compile(
    r"(?is)\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+"
    r"<(!doctype\s+html|html|head|body|meta|title|script|style|table|div|h1|p|br)[\s>/]"
)
_ERROR_HEADING = re.compile(
    r"(?i)\b(error|(log|sign) ?[io]n|not found|forbidden|denied|unauthori[sz]ed|unavailable"
    r"|expired|maintenance)\b"
)
_BLANKS = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")
_BLOCKS = {"p", "div", "br", "li", "caption", "h1", "h2", "h3", "h4", "h5", "h6"}
_HEADINGS = {"title", "h1", "h2", "h3"}
_HIDDEN = {"script", "style", "title", "xml"}
# A page may well have a table of fewer rows than this for its layout, or for an error's details.
_FEW_ROWS = 20
_MAX_SECTIONS = 50
_BLOCK = 1 << 16

_Row = tuple[int, list[str], MergedDown]
"""A row's number from 1, its texts, and its cells that are merged downwards."""


class Html(SpooledFormat):
    """Reader of the tables in a page named .xls or .xlsx."""

    def recognizes(self, head: FileHead) -> bool:
        return bool(_START.match(head.text))

    def why_no_table(self, name: str, path: Path) -> NoTable | None:
        return None if name.lower().endswith((".xls", ".xlsx")) else _page()

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        data, reading = request.data, request.reading
        if self.why_no_table(data.name, data.file.path):
            raise _page()
        text = as_text(data.name, data.file, data.sha256, reading.encoding)
        findings = ["format HTML table (by its content)", text.finding(reading)]
        with Scratch(data.name) as scratch:
            page = _Page(scratch)
            try:
                page.read(text.file.path)
            except AssertionError:  # This is how the parser reports a malformed <![ section.
                raise NoTable("a damaged HTML page") from None
            _check_is_export(data.name, page)
            sections = list(pairwise([0, *page.section_starts, page.count]))
            for number, section in enumerate(sections, 1):
                label = table_label(data.name, number, len(sections))
                if len(sections) > 1 and not request.selection.may_match_within(label):
                    yield SkippedTable(name=label)
                else:
                    grid = GridSpooler(label, partial(page.blocks, *section), request)
                    yield from grid.tables(spool, findings, text.warnings(reading))


def _check_is_export(name: str, page: "_Page") -> None:
    is_mostly_table = page.table_text >= page.other_text
    seems_a_page = page.has_controls or page.has_error_heading or not is_mostly_table
    if page.has_password or page.table_rows < 2 or (page.table_rows < _FEW_ROWS and seems_a_page):
        raise _page()
    if page.depth:
        raise TablehaulError(f"{name} ends within a table, so it is cut off.", "Get a fresh copy.")
    if len(page.section_starts) >= _MAX_SECTIONS:
        raise NoTable(f"an HTML page with more than {_MAX_SECTIONS} different tables")


class _Page(HTMLParser):
    """Parser of HTML into rows. A line of text outside the tables is a row of one cell."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self._scratch = scratch
        self.width = self.depth = self.table_rows = self.table_text = self.other_text = 0
        self.has_password = self.has_controls = self.has_error_heading = False
        self.section_starts: list[int] = []
        """First row, titles included, of each table whose header differs from the previous one."""
        self._ready: list[_Row] = []
        self.count = self._last_table_end = 0
        self._header: list[str] | None = None
        self._is_first_row = self._is_header_row = self._is_heading = self._is_hidden = False
        self._cells: list[str] = []
        self._pieces: list[str] = []
        self._span: tuple[int, int] | None = None
        """Column span and row span of the open cell."""
        self._covered: dict[int, int] = {}
        """Last line that a cell from above covers, by column."""
        self._merged_down: list[tuple[int, int]] = []

    def read(self, path: Path) -> None:
        """Parse a UTF-8 file."""
        with path.open(encoding="utf-8-sig") as file:
            while block := file.read(_BLOCK):
                self.feed(block)
                self._scratch.append(self._ready)
                self._ready = []
        self.close()
        self._end_text()
        self._scratch.append(self._ready)

    def blocks(self, start: int, end: int) -> Iterator[CellBlock]:
        """Yield the rows between two indexes, each as wide as the widest of the page."""
        width = max(self.width, 1)
        rows = islice(chain.from_iterable(self._scratch.items()), start, end)
        for batch in batched_rows(rows, lambda row: (width, sum(map(len, row[1])))):
            lines, cells, merged_down = zip(*batch, strict=True)
            texts = from_texts(list(chain.from_iterable(padded(row, width) for row in cells)))
            codes = (np.diff(string_parts(texts)[0]) > 0) * np.uint8(CellType.UNTYPED)
            yield CellBlock(lines, np.full(len(lines), width), codes, texts, merged_down)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_hidden |= tag in _HIDDEN
        self._is_heading |= tag in _HEADINGS
        if tag in ("td", "th"):
            self._end_text()
            self._is_header_row = tag == "th" and (self._is_header_row or not self._cells)
            self._span, given = (1, 1), dict(attrs)
            if "colspan" in given or "rowspan" in given:
                self._span = min(_span(given, "colspan"), MAX_COLUMNS), _span(given, "rowspan")
        elif tag in ("input", "button"):
            kind = (dict(attrs).get("type") or "").lower()
            self.has_controls |= kind != "hidden"
            self.has_password |= kind == "password"
        elif tag == "tr":
            self._end_row()
        elif tag == "table":
            self._end_row()
            self.depth, self._is_first_row, self._covered = self.depth + 1, True, {}
        elif tag in _BLOCKS:
            self._break_line()

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden &= tag not in _HIDDEN
        self._is_heading &= tag not in _HEADINGS
        if tag in ("td", "th"):
            self._end_text()
        elif tag == "tr":
            self._end_row()
        elif tag == "table" and self.depth:
            self._end_row()
            self._add_row([])
            self.depth, self._covered, self._last_table_end = self.depth - 1, {}, self.count
        elif tag in _BLOCKS - {"br"}:
            self._break_line()

    def handle_data(self, data: str) -> None:
        self.has_error_heading |= self._is_heading and bool(_ERROR_HEADING.search(data))
        if not self._is_hidden:
            self._pieces.append(_BLANKS.sub(" ", data))

    def _break_line(self) -> None:
        if self._span:
            self._pieces.append("\n")
        else:
            self._end_text()

    def _end_text(self) -> None:
        """End the open cell, or the line of text outside any cell."""
        if not (self._pieces or self._span):
            return
        if "\n" in (text := "".join(self._pieces).strip()):
            text = "\n".join(filter(None, map(str.strip, text.split("\n"))))
        if self._span:
            self._add_cell(text, *self._span)
            self.table_text += len(text)
        elif text:
            self._add_row([text])
            self.other_text += len(text)
        self._pieces, self._span = [], None

    def _add_cell(self, cell: str, columns: int, rows: int) -> None:
        cells, line = self._cells, self.count + 1
        while self._covered.get(len(cells), 0) >= line:
            cells.append("")
        if rows > 1:
            self._merged_down.append((len(cells), line + rows - 1))
            self._covered |= {len(cells) + n: line + rows - 1 for n in range(columns)}
        cells += [cell] + [""] * (columns - 1)
        if len(cells) > MAX_COLUMNS:
            raise NoTable(f"an HTML table of more than {MAX_COLUMNS:,} columns")

    def _end_row(self) -> None:
        self._end_text()
        if not (cells := self._cells):
            return
        if self._is_first_row and self._is_header_row and len(cells) > 1:
            if self._header not in (None, cells) and self._last_table_end:
                self.section_starts.append(self._last_table_end)
            self._header = cells
        self.width = max(self.width, len(cells))
        self.table_rows += any(cells)
        self._add_row(cells, tuple(self._merged_down))
        self._cells, self._merged_down, self._is_first_row = [], [], False

    def _add_row(self, cells: list[str], merged_down: MergedDown = ()) -> None:
        self.count += 1
        self._ready.append((self.count, cells, merged_down))


def _span(attributes: dict[str, str | None], name: str) -> int:
    """Return a cell's colspan or rowspan."""
    found = re.match(r"\s*([0-9]{1,6})", attributes.get(name) or "")
    return max(1, int(found[1])) if found else 1
