"""Opening of a workbook, with a table for each sheet that has data."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.contract import FileHead, OpenRequest, SkippedTable
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.grid import GridSpooler
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.workbook.covers import is_table
from tablehaul.formats.workbook.merged_cells import MergedRange, opendocument_merged_ranges
from tablehaul.formats.workbook.sheet import sheet_rows
from tablehaul.messages import MessageLike, printable
from tablehaul.runtime.disk import BLOCK

# calamine holds the file, and a whole sheet, in memory.
MAX_UNPACKED_BYTES = 2 << 30

_EXCEL_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin"}
_OPENDOCUMENT_MEMBERS = {"content.xml", "mimetype"}
_UNCALCULATED = re.compile(rb'<c r="\w+"(?: s="\d+")?><f>[^<]*</f>(<v\s*/>|<v></v>)?</c>')


class Workbook(SpooledFormat):
    """Reader of xlsx, xlsm, xlsb, xls and ods files."""

    def recognizes(self, head: FileHead) -> bool:
        if not head.data.startswith(b"PK"):
            return head.data.startswith(b"\xd0\xcf\x11\xe0")
        names = {member.filename for member in _members(head.path)}
        return bool(names & _EXCEL_MEMBERS) or names >= _OPENDOCUMENT_MEMBERS

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        name, path = request.data.name, request.data.file.path
        _check_size(name, path)
        findings, warnings = ["format workbook (by its content)"], _formula_warnings(path)
        with (
            _reporting_damage(),
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            sheets = _Sheets(book, path)
            titles = book.sheet_names
            verdicts = {title: is_table(sheets.load(title), titles) for title in titles}
            filled = [title for title, verdict in verdicts.items() if verdict is not None]
            tables = [title for title in filled if verdicts[title]] or filled
            if not tables:
                raise NoTable("a workbook without data")
            for title in filled:
                label = printable(f"{name}/{title.replace('/', ' ')}")
                if tables == [title]:
                    label = name
                elif not request.selection.may_match_within(label):
                    yield SkippedTable(name=label)
                    continue
                if title not in tables and not request.selection.names_exactly(label):
                    yield SkippedTable(name=label, what="a sheet without a table")
                    continue
                rows = partial(sheet_rows, sheets.load(title), sheets.merged_ranges(title))
                yield from GridSpooler(label, rows, request).tables(spool, findings, warnings)


class _Sheets:
    """Loader that keeps the last sheet, so that a workbook's only sheet is parsed once."""

    def __init__(self, book: CalamineWorkbook, path: Path) -> None:
        self._book = book
        self._path = path
        self._is_opendocument = {m.filename for m in _members(path)} >= _OPENDOCUMENT_MEMBERS
        self._last: CalamineSheet | None = None

    def load(self, title: str) -> CalamineSheet:
        if not self._last or self._last.name != title:
            self._last = None  # This frees its memory before the next is loaded.
            with_merged = not self._is_opendocument
            self._last = self._book.get_sheet_by_name(title, load_merged_cells=with_merged)
        return self._last

    def merged_ranges(self, title: str) -> list[MergedRange]:
        if self._is_opendocument:
            return opendocument_merged_ranges(self._path, title)
        return self.load(title).merged_cell_ranges


def _members(path: Path) -> list[zipfile.ZipInfo]:
    """Return the members of a zip, or none if the file is damaged or not a zip."""
    with (
        suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError),
        zipfile.ZipFile(path) as archive,
    ):
        return archive.infolist()
    return []


def _check_size(name: str, path: Path) -> None:
    unpacked = sum(member.file_size for member in _members(path)) or path.stat().st_size
    if unpacked > MAX_UNPACKED_BYTES:
        raise TablehaulError(
            f"{name} unpacks to more than 2 GiB, which is the limit for a workbook.",
            "Save its sheets as CSV.",
        )


def _formula_warnings(path: Path) -> list[MessageLike]:
    """Warn of formulas that a library wrote without results, which calamine reads as empty."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # calamine reports any damage.
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as sheet:
                    if any(map(_UNCALCULATED.search, iter(partial(sheet.read, BLOCK), b""))):
                        return [
                            "some formulas have no saved result, and are NULL. Open it and save it"
                            " again."
                        ]
    return []


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise NoTable("a workbook with a password") from None
    except BaseException as error:
        # A panic in calamine is no Exception, and its class cannot be imported.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise NoTable(f"a damaged workbook, or another office document ({error})") from None
