"""Sorting of the rows below a grid's header into records, rejects and skipped rows."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy, from_texts, string_parts
from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType, cells_of
from tablehaul.formats.contract import wrong_width
from tablehaul.formats.spool.cell_block import BlockRow, CellBlock, texts_of
from tablehaul.formats.spool.writer import TableWriter
from tablehaul.layout.header_names import is_ruler
from tablehaul.layout.lines import Row
from tablehaul.layout.tables import GridTable

# Padding may make records far larger than their block, so they are written in pieces.
_PIECE_CELLS, _PIECE_BYTES = 100_000, 2_000_000
_RULER_STARTS = list(b":-=")


class _Records:
    """Records in the making, as the places of their cells among a block's and some others."""

    def __init__(self, block: CellBlock, rows: Array, width: int) -> None:
        self._block, self._others = block, [EMPTY_CELL]
        columns = np.arange(width)
        is_present = columns < block.widths[rows, None]
        self.places = np.where(is_present, block.edges[rows, None] + columns, len(block.codes))

    def place(self, cell: Cell) -> int:
        """Return the place of a cell from outside the block."""
        self._others.append(cell)
        return len(self._block.codes) + len(self._others) - 1

    def write(self, writer: TableWriter) -> None:
        other_codes, other_texts = zip(*self._others, strict=True)
        codes = np.concatenate([self._block.codes, np.array(other_codes, np.uint8)])
        texts = pa.concat_arrays([self._block.texts, from_texts(other_texts)])
        offsets, data = string_parts(texts)
        if not data.all():  # The writer counts and removes NULs only in rows.
            cells = list(zip(map(CellType, codes.tolist()), texts.to_pylist(), strict=True))
            for places in self.places.tolist():
                writer.add_row([cells[place] for place in places])
            return
        pieces = np.cumsum(np.diff(offsets)[self.places].sum(axis=1)) // _PIECE_BYTES
        for piece in np.split(self.places, np.flatnonzero(np.diff(pieces)) + 1):
            writer.add_cells([cells_of(codes[own], texts.take(from_numpy(own))) for own in piece.T])


class GridBody:
    """Writer of one table's rows, which it takes in order."""

    def __init__(
        self, writer: TableWriter, table: GridTable, numbers: Sequence[int], pads_short_rows: bool
    ) -> None:
        """`numbers` has the index in the grid of each line that the table's layout knows."""
        self._writer, self._layout = writer, table.layout
        self._width = table.layout.width
        self._least_width = 0 if pads_short_rows else table.layout.least_width
        self._index = numbers[table.layout.first_record]
        """Index in the grid of the next row."""
        self._other_lines = np.array([numbers[index] for index in table.region.inner], int)
        groups = sorted({numbers[index]: label for index, label in table.groups}.items())
        self._group_starts = np.array([start for start, _ in groups], int)
        self._groups = [EMPTY_CELL]
        self._groups += [(CellType.TEXT, label) if label else EMPTY_CELL for _, label in groups]
        # Each merged cell and the last line that it covers, by column.
        self._merged: dict[int, tuple[Cell, int]] = {}
        self._last: BlockRow | None = None
        self.skipped = 0
        self.trimmed: set[int] = set()

    @property
    def last_row(self) -> Row:
        return texts_of(self._last) if self._last else []

    def add(self, block: CellBlock, part: slice) -> None:
        """Take the next rows."""
        step = max(1, _PIECE_CELLS // self._width)
        for start in range(part.start, part.stop, step):
            self._add(block, np.arange(start, min(start + step, part.stop)))

    def _add(self, block: CellBlock, rows: Array) -> None:
        indexes = self._index + np.arange(len(rows))
        self._index += len(rows)
        is_other = np.isin(indexes, self._other_lines) | self._are_no_records(block, rows)
        self.skipped += int(is_other.sum())
        widths = block.widths[rows]
        fits = (self._least_width <= widths) & (widths <= self._width)
        for row in rows[~(is_other | fits)].tolist():
            width, raw = int(block.widths[row]), block.raws[row] if block.raws else ""
            reason = wrong_width(width, self._width)
            self._writer.reject(block.lines[row], raw, reason, is_short=width < self._width)
        is_record = fits & ~is_other
        records = _Records(block, rows, self._width)
        if block.is_trimmed is not None:
            is_trimmed = np.append(block.is_trimmed, False)[records.places[is_record]]
            self.trimmed.update(np.flatnonzero(is_trimmed.any(axis=0)).tolist())
        self._fill_merged(records, block, rows)
        if len(self._group_starts):
            groups = np.searchsorted(self._group_starts, indexes, "right")
            places = [records.place(cell) for cell in self._groups[groups[0] : groups[-1] + 1]]
            records.places = np.column_stack([records.places, np.take(places, groups - groups[0])])
        if is_record.any():
            records.places = records.places[is_record]
            records.write(self._writer)
            self._last = block, int(rows[is_record][-1])

    def _are_no_records(self, block: CellBlock, rows: Array) -> Array:
        """Mark the rows that are blank, repeat the header, or are rulers.

        A blank row within a merged cell only makes the record above it taller.
        """
        marks: Array = block.counts[rows] == 0
        for repeated in self._layout.repeated_rows:
            marks |= np.isin(rows, block.find(repeated))
        if self._layout.has_rulers:
            filled = rows[~marks]
            offsets, data = string_parts(block.texts)
            for row in filled[np.isin(data[offsets[block.edges[filled]]], _RULER_STARTS)].tolist():
                marks[row - rows[0]] = is_ruler(block.rows[row])
        return marks

    def _fill_merged(self, records: _Records, block: CellBlock, rows: Array) -> None:
        """Give the rows the value of each cell that is merged down into them."""
        part = slice(rows[0], rows[-1] + 1)
        lines, merged = block.lines[part], self._merged

        def fill(column: int, start: int, end: int) -> None:
            cell, last_line = merged[column]
            if column < self._width:
                end = bisect_right(lines, last_line, start, end)
                records.places[start:end, column] = records.place(cell)

        starts = dict.fromkeys(merged, 0)
        for row, merges in filter(itemgetter(1), enumerate(block.merged_down[part])):
            for column, last_line in merges:
                if column in merged:
                    fill(column, starts[column], row + 1)
                own = part.start + row
                cell = CellType(block.codes[block.edges[own] + column]), block.rows[own][column]
                merged[column], starts[column] = (cell, last_line), row + 1
        for column, start in starts.items():
            fill(column, start, len(rows))
        self._merged = {column: one for column, one in merged.items() if one[1] >= lines[-1]}
