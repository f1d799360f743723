"""Excel and OpenDocument workbooks as delimited text, a table for each sheet with data."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, PasswordError

from tablehaul.errors import TablehaulError
from tablehaul.formats import Converted, Declared, NoTable, line_of
from tablehaul.runtime.disk import BLOCK

# calamine holds the file, and a whole sheet, in memory.
MAX_UNPACKED_BYTES = 2 << 30

_NOTES = re.compile(r"(?i)read ?me|about|notes?|info|cover|contents")
_UNCALCULATED = re.compile(rb'<c r="\w+"(?: s="\d+")?><f>[^<]*</f>(<v\s*/>|<v></v>)?</c>')
_PROSE_WORDS = 5


def convert(name: str, path: Path) -> Iterator[Converted]:
    if _unpacked_size(path) > MAX_UNPACKED_BYTES:
        raise TablehaulError(
            f"{name} unpacks to more than 2 GiB, which is the limit for a workbook.",
            "Save its sheets as CSV.",
        )
    never_opened = "some formulas have no saved result, and are NULL. Open it and save it again."
    declared = Declared(format="workbook", warnings=[never_opened] * _lacks_results(path))
    with _damage(name), path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        verdicts = {}
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            if (verdict := _is_table(sheet)) is not None:
                verdicts[title] = verdict
        tables = [title for title, is_table in verdicts.items() if is_table] or list(verdicts)
        if not tables:
            raise NoTable("a workbook without data")
        for title in verdicts:
            label = f"{name}/{title.replace('/', ' ')}"
            if title not in tables:
                yield Converted(label, declared, None)
                continue
            if title != sheet.name:
                sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            yield Converted(label if len(tables) > 1 else name, declared, _lines(sheet))


def _lacks_results(path: Path) -> bool:
    """Libraries write formulas without calculating them, and calamine reads those as empty."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # calamine tells of any damage.
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as sheet:
                    if any(map(_UNCALCULATED.search, iter(partial(sheet.read, BLOCK), b""))):
                        return True
    return False


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist())
    return 0


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise NoTable("a workbook with a password") from None
    except BaseException as error:
        # A panic in calamine is no Exception, and its class cannot be imported.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise NoTable(f"a damaged workbook, or another office document ({error})") from None


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    for row in sheet.iter_rows(preserve_errors=True) if sheet.start else ():
        cells = list(map(_text, row))
        yield cells if any(map(str.strip, cells)) else [""] * len(cells)


def _is_table(sheet: CalamineSheet) -> bool | None:
    """Nothing if it is empty. A title alone, or a column of sentences, is a sheet of notes."""
    rows = list(islice(filter(None, (list(filter(None, row)) for row in _rows(sheet))), 200))
    if not rows:
        return None
    sentences = sum(len(row[0].split()) >= _PROSE_WORDS for row in rows)
    is_list = len(rows) > 1 and sentences * 2 < len(rows) and not _NOTES.fullmatch(sheet.name)
    return is_list or any(len(row) > 1 for row in rows)


def _lines(sheet: CalamineSheet) -> Iterator[bytes]:
    return (line_of(row).encode() for row in _rows(sheet))


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else repr(cell)
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell), timedelta(minutes=1))
        sign = "-" if cell < timedelta() else ""
        return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
    return str(cell).strip(" \t") or str(cell)
