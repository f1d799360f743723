"""Opening of a workbook, with a table for each sheet that has data."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.contract import FileHead, OpenRequest, SkippedTable
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.workbook.excel_extents import SheetSurvey, survey_sheets, xls_extents
from tablehaul.formats.workbook.extent import check_extents
from tablehaul.formats.workbook.opendocument import MergedRange, OpenDocumentSurvey
from tablehaul.formats.workbook.sheet import SheetRow
from tablehaul.formats.workbook.tables import book_tables

# calamine holds the file, and a whole sheet, in memory.
MAX_UNPACKED_BYTES = 2 << 30

_EXCEL_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin"}
_OPENDOCUMENT_MEMBERS = {"content.xml", "mimetype"}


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
        members = {member.filename for member in _members(path)}
        merged, surveys = None, {}
        # calamine loads all the sheets of an ods or xls file at once, and others one by one.
        if members >= _OPENDOCUMENT_MEMBERS:
            survey = OpenDocumentSurvey(path)
            check_extents(name, survey.extents)
            merged = survey.merged
        elif members & _EXCEL_MEMBERS:
            surveys = survey_sheets(path)
        else:
            check_extents(name, xls_extents(path))
        with (
            _reporting_damage(),
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as opened,
        ):
            book = _Book(name, opened, surveys, merged)
            yield from book_tables(book, request, spool, "format workbook (by its content)")


class _Book:
    """Loader that keeps the last sheet, so that a workbook's only sheet is parsed once."""

    def __init__(
        self,
        name: str,
        book: CalamineWorkbook,
        surveys: dict[str, SheetSurvey],
        merged: dict[str, list[MergedRange]] | None,
    ) -> None:
        """Take the surveys that are yet to be checked, and merged cells if calamine has none."""
        self._name, self._book, self._surveys, self._merged = name, book, surveys, merged
        self._last: CalamineSheet | None = None
        self.titles = book.sheet_names
        self.has_uncalculated = any(survey.has_uncalculated for survey in surveys.values())

    def rows(self, title: str) -> Iterator[SheetRow]:
        sheet = self._load(title)
        if not (sheet.start and sheet.end):
            return
        merged = (self._merged or {}).get(title, [])
        if self._loads_merged(title):
            merged = sheet.merged_cell_ranges
        merged_down = defaultdict(list)
        for (top, left), (bottom, _) in merged:
            column = left - sheet.start[1]
            if bottom > top and 0 <= column < sheet.width:
                merged_down[top + 1].append((column, bottom + 1))
        blank, last = [""] * sheet.width, sheet.end[0] + 1
        rows: Iterable[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for line, values in enumerate(rows, 1):
            if values != blank or line == last:
                yield line, values, tuple(merged_down.get(line, ()))

    def _load(self, title: str) -> CalamineSheet:
        if not self._last or self._last.name != title:
            check_extents(self._name, {title: self._surveys.get(title, SheetSurvey()).extent})
            self._last = None  # This frees its memory before the next is loaded.
            self._last = self._book.get_sheet_by_name(
                title, load_merged_cells=self._loads_merged(title)
            )
        return self._last

    def _loads_merged(self, title: str) -> bool:
        return self._merged is None and self._surveys.get(title, SheetSurvey()).may_have_merges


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


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise NoTable("a workbook with a password") from None
    except BaseException as error:
        # A panic in calamine is no Exception, and its class cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        is_bad_checksum = type(error) is OSError and error.errno is None
        if not (isinstance(error, CalamineError) or is_panic or is_bad_checksum):
            raise
        if "limit exceeded" in str(error):
            raise NoTable(f"a workbook with a sheet that is too large ({error})") from None
        raise NoTable(f"a damaged workbook, or another office document ({error})") from None
