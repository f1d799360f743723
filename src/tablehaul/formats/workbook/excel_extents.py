"""The extents of Excel's sheets, measured before calamine allocates every cell within them.

The size that a sheet declares is of no use: it counts formatted cells, and is often wrong.
"""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from io import BufferedReader
from operator import itemgetter
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from tablehaul.errors import NoTable
from tablehaul.formats.workbook.extent import Extent
from tablehaul.runtime.disk import BLOCK

_ROW = re.compile(rb"<(?:\w+:)?row\b([^>]*)>")
_BARE_ROW = re.compile(rb"<row\b([^>]*)>")  # This is found five times as fast.
_CELL = re.compile(rb"<(?:\w+:)?c\b")
_LAST_FILLED = re.compile(rb"(?s).*<(?:\w+:)?c\b([^>]*)(?<!/)>\s*<(?!/)")
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)([0-9]+)""")
_UNCALCULATED = re.compile(rb'<c r="\w+"(?: s="\d+")?><f>[^<]*</f>(<v\s*/>|<v></v>)?</c>')

# Record types, from [MS-XLSB] 2.3 and [MS-XLS] 2.3.
_XLSB_ROW, _XLSB_VALUES, _XLSB_SHEET = 0, range(2, 12), 156
_XLS_END, _XLS_PASSWORD, _XLS_SHEET, _XLS_NUMBERS = 0x0A, 0x2F, 0x85, 0xBD
_XLS_VALUES = {0x06, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E}
_XLS_97 = b"\0\6"
_PAIR = struct.Struct("<HH")


@dataclass
class SheetSurvey:
    """What one pass over a sheet shows."""

    extent: Extent = field(default_factory=Extent)
    may_have_merges: bool = True
    """calamine parses a sheet a second time to find its merged cells."""
    has_uncalculated: bool = False
    """Whether a library wrote formulas without results, which calamine reads as empty."""


def survey_sheets(path: Path) -> dict[str, SheetSurvey]:
    """Survey each sheet of an xlsx or xlsb file, by title."""
    surveys: dict[str, SheetSurvey] = {}
    damage = ""
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # calamine reports other damage.
        members = {member.lower().replace("\\", "/"): member for member in archive.namelist()}
        is_binary = "xl/workbook.xml" not in members
        book = "workbook.bin" if is_binary else "workbook.xml"
        links = ElementTree.fromstring(archive.read(members[f"xl/_rels/{book}.rels"]))
        targets = {link.get("Id"): link.get("Target", "").lower() for link in links}
        with archive.open(members[f"xl/{book}"]) as file:
            sheets = list(_xlsb_sheets(file) if is_binary else _xlsx_sheets(file))
        for title, link in sheets:
            target = targets.get(link, "").removeprefix("/").removeprefix("xl/")
            if member := members.get(f"xl/{target}"):
                with archive.open(member) as file:
                    survey = surveys[title] = SheetSurvey()
                    try:
                        (_survey_xlsb if is_binary else _survey_xlsx)(file, survey)
                    except (zipfile.BadZipFile, zlib.error) as error:
                        damage = str(error)
    if damage:
        raise NoTable(f"a damaged workbook ({damage})")
    return surveys


def _xlsx_sheets(book: IO[bytes]) -> Iterator[tuple[str, str]]:
    for element in ElementTree.parse(book).iterfind("{*}sheets/{*}sheet"):
        attributes = {key.rpartition("}")[2]: value for key, value in element.items()}
        yield attributes["name"], attributes.get("id", "")


def _survey_xlsx(sheet: IO[bytes], survey: SheetSurvey) -> None:
    """Look only at the last filled cell of each row. A parser would take as long as the load."""
    line, has_merges, extent = 0, False, survey.extent
    for data, heads, rows in _xlsx_blocks(sheet):
        has_merges |= _has(data, b"g", b"mergeCell")
        if not survey.has_uncalculated and _has(data, b"f", b"<f>"):
            survey.has_uncalculated = bool(_UNCALCULATED.search(data))
        lasts = list(map(_LAST_FILLED.match, rows))
        filled = list(filter(None, lasts))
        others = b"".join(map(itemgetter(0), filled))
        inline = others.count(b"is>") if b"i" in others else 0
        extent.filled += len(filled) + others.count(b"v>") // 2 + inline // 2
        places = _REFERENCE.findall(b"\0".join(map(itemgetter(1), filled)))
        if places:
            letters, numbers = zip(*places, strict=True)
            extent.add(max(map(int, numbers)), max(map(_column_number, set(letters))), 0)
        if len(places) == len(filled) and heads and _REFERENCE.search(heads[-1]):
            heads, lasts = heads[-1:], [None]
        # A row or a cell that does not say where it is follows the one before.
        for head, last in zip(heads, lasts, strict=True):
            line = int(own[2]) if (own := _REFERENCE.search(head)) else line + 1
            if last and not _REFERENCE.search(last[1]):
                extent.add(line, len(_CELL.findall(last[0])), 0)
    survey.may_have_merges = has_merges


def _has(data: bytes, letter: bytes, text: bytes) -> bool:
    """Return whether `text` occurs. Its rare letter is looked for first, which is far faster."""
    return letter in data and text in data


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter % 32, letters, 0)


def _xlsx_blocks(sheet: IO[bytes]) -> Iterator[tuple[bytes, list[bytes], list[bytes]]]:
    """Yield overlapping blocks, with the attributes and the content of the rows that each ends."""
    head, rest = b' r="0"', b""
    # A long row is read in growing blocks, so that it is not searched again and again.
    while block := sheet.read(max(BLOCK, len(rest))):
        data = rest + block
        *pieces, head, rest = head, *(_ROW if b":row" in data else _BARE_ROW).split(data)
        yield data, pieces[::2], pieces[1::2]
    yield rest, [head], [rest]


def _xlsb_sheets(book: IO[bytes]) -> Iterator[tuple[str, str]]:
    for kind, data in _xlsb_records(book):
        if kind == _XLSB_SHEET:
            end = 12 + 2 * max(0, int.from_bytes(data[8:12], "little", signed=True))
            yield data[end + 4 :].decode("utf-16-le"), data[12:end].decode("utf-16-le")


def _survey_xlsb(sheet: IO[bytes], survey: SheetSurvey) -> None:
    line = 0
    for kind, data in _xlsb_records(sheet):
        if kind in _XLSB_VALUES:
            survey.extent.add(line, int.from_bytes(data[:4], "little") + 1)
        elif kind == _XLSB_ROW:
            line = int.from_bytes(data[:4], "little") + 1


def _xlsb_records(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each record's type and content."""
    read = BufferedReader(file).read  # type: ignore[type-var]

    def number() -> int:
        (byte,) = read(1)
        return byte if byte < 0x80 else byte - 0x80 + (number() << 7)

    with suppress(ValueError):  # The file has ended.
        while True:
            yield number(), read(number())


def xls_extents(path: Path) -> dict[str, Extent]:
    """Return the extent of each sheet of an xls file, by title."""
    import olefile

    extents: dict[str, Extent] = {}
    with suppress(Exception), olefile.OleFileIO(str(path)) as file:  # calamine reports any damage.
        book = file.openstream("Workbook" if file.exists("Workbook") else "Book").read()
        for kind, data in _xls_records(book, 0):
            if kind == _XLS_SHEET:
                is_97 = book[4:6] == _XLS_97
                title = data[7 + is_97 :].decode("utf-16-le" if is_97 and data[7] else "latin-1")
                extent = extents[title] = Extent()
                _measure_xls(book, int.from_bytes(data[:4], "little"), extent)
    return extents


def _measure_xls(book: bytes, start: int, extent: Extent) -> None:
    for kind, data in _xls_records(book, start):
        if kind in _XLS_VALUES or kind == _XLS_NUMBERS:
            row, column = _PAIR.unpack_from(data)
            count = len(data) // 6 - 1 if kind == _XLS_NUMBERS else 1
            extent.add(row + 1, column + count, count)


def _xls_records(book: bytes, start: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and content of each record of one part. What is encrypted is left out."""
    while True:
        kind, size = _PAIR.unpack_from(book, start)
        if kind in (_XLS_END, _XLS_PASSWORD):
            return
        yield kind, book[start + 4 : (start := start + 4 + size)]
