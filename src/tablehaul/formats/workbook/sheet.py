"""A sheet as rows of cells, each with the type that the workbook gives it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Protocol

from python_calamine import CellError

from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType
from tablehaul.formats.spool.grid import GridRow
from tablehaul.options import Reading

SheetRow = tuple[int, Sequence[object], tuple[tuple[int, int], ...]]
"""A row's number from 1, its values, and the column and last row of each that is merged down."""

_LONGEST_GAP = 1_000
# Looking up a member of an enumeration is slow enough to matter for each cell.
_STRING, _NUMBER = CellType.STRING, CellType.NUMBER
_CELL_TYPES = {
    bool: CellType.BOOLEAN,
    int: CellType.NUMBER,
    date: CellType.DATE,
    time: CellType.TIME,
    datetime: CellType.TIMESTAMP,
}


class Book(Protocol):
    """A workbook's sheets."""

    titles: list[str]
    has_uncalculated: bool
    """Whether some formula has no saved result."""

    def rows(self, title: str) -> Iterator[SheetRow]:
        """Yield rows without the empty columns at the left. Blank rows may be left out."""


def grid_rows(rows: Iterable[SheetRow], reading: Reading) -> Iterator[GridRow]:
    """Yield the rows from row 1 on. A very long run of blank ones is shortened."""
    # The options that count rows must still end among the blank ones.
    longest = _LONGEST_GAP + (reading.skip_lines or 0) + (reading.skip_footer or 0)
    previous = 0
    for line, values, merged_down in rows:
        if line > previous + 1:
            blank = [EMPTY_CELL] * len(values)
            yield from (GridRow(n, blank) for n in range(previous + 1, line)[:longest])
        previous = line
        cells = list(map(_cell, values))
        if not any(text.strip() for _, text in cells):
            cells = [EMPTY_CELL] * len(cells)
        trimmed = [n for n, v in enumerate(values) if type(v) is str and v != cells[n][1]]
        yield GridRow(line, cells, "", merged_down, tuple(trimmed))


def _cell(value: object) -> Cell:
    if isinstance(value, str):
        # Nobody sees the blanks around a cell's text, and they would keep equal values apart.
        return (_STRING, value.strip(" \t") or value) if value else EMPTY_CELL
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e16:
            return _NUMBER, str(int(value))
        return _NUMBER if math.isfinite(value) else _STRING, repr(value)
    if isinstance(value, CellError):
        return _STRING, value.value
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        sign = "-" if value < timedelta() else ""
        return CellType.INTERVAL, f"{sign}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
    return _CELL_TYPES[type(value)], str(value)
