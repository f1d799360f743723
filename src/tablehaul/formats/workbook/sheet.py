"""A sheet as rows of cells, each with the type that the workbook gives it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain
from operator import attrgetter, length_hint
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from tablehaul.columnar.arrays import Array, from_numpy, from_texts, string_parts
from tablehaul.columnar.cells import CellType
from tablehaul.formats.spool.arrow_json import float_texts
from tablehaul.formats.spool.cell_block import CellBlock, MergedDown, batched_rows
from tablehaul.options import Reading
from tablehaul.runtime.parallel import parallel_map

SheetRow = tuple[int, Sequence[object], MergedDown]
"""A row's number from 1, its values, and the column and last row of each that is merged down."""

_LONGEST_GAP = 1_000


def _interval(value: timedelta) -> str:
    minutes, seconds = divmod(abs(value), timedelta(minutes=1))
    sign = "-" if value < timedelta() else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"


# The cell type and the text of the values that are neither strings nor floats.
_FORMS: dict[type, tuple[CellType, Callable[[Any], str]]] = {
    bool: (CellType.BOOLEAN, str),
    int: (CellType.NUMBER, str),
    date: (CellType.DATE, lru_cache(1 << 14)(str)),
    time: (CellType.TIME, str),
    datetime: (CellType.TIMESTAMP, str),
    timedelta: (CellType.INTERVAL, _interval),
    CellError: (CellType.STRING, attrgetter("value")),
}
_KINDS = {kind: number for number, kind in enumerate([str, float, *_FORMS])}


class Book(Protocol):
    """A workbook's sheets."""

    titles: list[str]
    has_uncalculated: bool
    """Whether some formula has no saved result."""

    def rows(self, title: str) -> Iterator[SheetRow]:
        """Yield rows without the empty columns at the left. Blank rows may be left out."""


def sheet_blocks(rows: Iterable[SheetRow], reading: Reading) -> Iterator[CellBlock]:
    """Yield the rows from row 1 on. A very long run of blank ones is shortened."""

    def measure(row: SheetRow) -> tuple[int, int]:
        return len(row[1]), sum(map(length_hint, row[1]))

    batches = batched_rows(_with_blank_rows(rows, reading), measure)
    with parallel_map(_block, batches, 1) as blocks:
        yield from blocks


def _with_blank_rows(rows: Iterable[SheetRow], reading: Reading) -> Iterator[SheetRow]:
    # The options that count rows must still end among the blank ones.
    longest = _LONGEST_GAP + (reading.skip_lines or 0) + (reading.skip_footer or 0)
    previous = 0
    for row in rows:
        if row[0] > previous + 1:
            blank = [""] * len(row[1])
            yield from ((line, blank, ()) for line in range(previous + 1, row[0])[:longest])
        previous = row[0]
        yield row


def _block(rows: list[SheetRow]) -> CellBlock:
    """Convert rows of one width, all the values of each type at once."""
    lines, own_values, merged_down = zip(*rows, strict=True)
    width = len(own_values[0])
    values = list(chain.from_iterable(own_values))
    kinds = np.frombuffer(bytes(map(_KINDS.__getitem__, map(type, values))), np.uint8)
    cells = _Cells(np.fromiter(values, object, len(values)))
    cells.add_strings(np.flatnonzero(kinds == _KINDS[str]), width)
    cells.add_floats(np.flatnonzero(kinds == _KINDS[float]))
    for kind, form in _FORMS.items():
        if len(places := np.flatnonzero(kinds == _KINDS[kind])):
            cells.add_others(places, *form)
    widths = np.full(len(rows), width)
    return CellBlock(lines, widths, cells.codes, cells.texts(), merged_down, (), cells.is_trimmed)


class _Cells:
    """The cells of some values, which are empty until their places are added."""

    def __init__(self, values: Array) -> None:
        self._values = values
        self.codes = np.zeros(len(values), np.uint8)
        self.is_trimmed = np.zeros(len(values), bool)
        self._texts = [from_texts([""])]
        self._indexes = np.zeros(len(values), int)
        """Where each cell's text is in `_texts`, taken as one array."""

    def texts(self) -> pa.Array:
        return pa.concat_arrays(self._texts).take(from_numpy(self._indexes))

    def add_strings(self, places: Array, width: int) -> None:
        """Add strings, but leave empty a row that has nothing else and only white space."""
        places = places[self._values[places].astype(bool)]
        strings = self._values[places].tolist()
        is_space = np.frombuffer(bytes(map(str.isspace, strings)), bool)
        if is_space.any():
            is_seen = self._values != ""
            is_seen[places[is_space]] = False
            places = places[is_seen.reshape(-1, width).any(axis=1)[places // width]]
            strings = self._values[places].tolist()
        # Nobody sees the blanks around a cell's text, and they would keep equal values apart.
        whole = from_texts(strings)
        bare = pc.ascii_trim(whole, " \t")
        sizes, bare_sizes = (np.diff(string_parts(texts)[0]) for texts in (whole, bare))
        self.is_trimmed[places] = is_trimmed = (bare_sizes > 0) & (bare_sizes < sizes)
        self._add(places, CellType.STRING, pc.if_else(from_numpy(is_trimmed), bare, whole))

    def add_floats(self, places: Array) -> None:
        numbers = self._values[places].astype(float)
        is_whole = (np.trunc(numbers) == numbers) & (np.abs(numbers) < 1e16)
        whole, others = from_numpy(numbers[is_whole].astype(np.int64)), numbers[~is_whole]
        self._add(places[is_whole], CellType.NUMBER, whole.cast(pa.string()))
        codes = np.where(np.isfinite(others), CellType.NUMBER, CellType.STRING)
        self._add(places[~is_whole], codes, float_texts(others))

    def add_others(self, places: Array, code: CellType, write: Callable[[Any], str]) -> None:
        values = self._values[places].tolist()
        self._add(places, code, from_texts(list(map(write, values))))

    def _add(self, places: Array, codes: Array | CellType, texts: pa.Array) -> None:
        self.codes[places] = codes
        self._indexes[places] = sum(map(len, self._texts)) + np.arange(len(places))
        self._texts.append(texts)
