"""Delimited text as a grid: a piece of it, or the outline of a report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, to_numpy
from tablehaul.formats.delimited import unclosed_quotes
from tablehaul.formats.delimited.dialect import MISFIT_MARK, Dialect, Opening
from tablehaul.formats.delimited.ranges import ByteRange, ranges
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.layout.lines import Grid, Row
from tablehaul.layout.outline import Block, Outline
from tablehaul.layout.totals import NAMING_COLUMNS, TOTAL
from tablehaul.runtime.parallel import parallel_map

_BLOCK_BYTES = 1 << 22
_THREADS = 2


class TextGrid(Grid):
    """A grid that knows where in the file each of its lines lies."""

    def __init__(self, data: bytes, dialect: Dialect, offset: int = 0, line: int = 1) -> None:
        """Split `data`, which has whole records and starts at this offset and line of its file."""
        self._dialect, self._offset, self._line = dialect, offset, line
        self.tokens = tokens = Tokens(data, dialect)
        if len(tokens.opens) and len(widths := tokens.widths[~tokens.blank]):
            usual = int(np.bincount(widths).argmax())
            self.tokens = unclosed_quotes.without_unclosed(tokens, data, dialect, usual)
        counts = self.tokens.filled_counts().tolist()
        super().__init__(counts, self._row, is_split_at_blanks=dialect.is_split_at_blanks)

    def offset_of(self, index: int) -> int:
        """Return the offset in the file of a line of the grid, or of the grid's end."""
        return self._offset + int(self.tokens.offsets[index])

    def line_of(self, index: int) -> int:
        """Return the number in the file of a line of the grid."""
        return self._line + int(self.tokens.lines_before(np.array([index]))[0])

    def block(self) -> Block:
        """Return the lines for an outline, each with its offset and its number as its place."""
        tokens = self.tokens
        names = tokens.columns(np.arange(len(tokens)), range(NAMING_COLUMNS))
        is_name = to_numpy(pc.match_substring_regex(names, TOTAL), bool)

        def lines(kept: Array) -> Iterator[tuple[Row, tuple[int, ...]]]:
            offsets, numbers = tokens.offsets[kept] + self._offset, tokens.lines_before(kept)
            places = zip(offsets.tolist(), (numbers + self._line).tolist(), strict=True)
            return zip(map(self._row, kept.tolist()), places, strict=True)

        counts = tokens.widths, tokens.filled_counts(), tokens.numeral_counts()
        return Block(*counts, is_name.reshape(NAMING_COLUMNS, -1).sum(0) > 0, lines)

    def _row(self, index: int) -> Row:
        cells = self.tokens.cells(index)
        if self._dialect.widths:
            return [cell.partition(MISFIT_MARK)[0].rstrip() for cell in cells]
        if self.is_split_at_blanks and cells[:1] in (["#"], ["//"]) and len(cells) > 1:
            cells = [f"{cells[0]} {cells[1]}", *cells[2:]]
        return list(map(self._dialect.restore, cells)) if self._dialect.stand_ins else cells


class TextOutline(Outline):
    """The outline of the text from an opening to the offset `end`."""

    def __init__(self, name: str, path: Path, opening: Opening, end: int) -> None:
        self._name, self._path, self._dialect = name, path, opening.dialect
        self._end = end, opening.line
        pieces = self._pieces(opening.offset, opening.line, end)
        with parallel_map(lambda piece: self._grid(piece).block(), pieces, _THREADS) as blocks:
            super().__init__(
                blocks, self._cells, is_split_at_blanks=opening.dialect.is_split_at_blanks
            )
        if self.places:
            offset, line = self.places[-1]
            last = self._grid(next(self._pieces(offset, line, end)))
            self._end = end, last.line_of(len(last))

    def offset_of(self, index: int) -> int:
        return self._place(index)[0]

    def line_of(self, index: int) -> int:
        return self._place(index)[1]

    def _place(self, index: int) -> tuple[int, ...]:
        return self.places[index] if index < len(self) else self._end

    def _pieces(self, start: int, line: int, end: int) -> Iterator[ByteRange]:
        return ranges(self._name, self._path, self._dialect, start, line, _BLOCK_BYTES, end)

    def _grid(self, piece: ByteRange) -> TextGrid:
        return TextGrid(bytes(piece.read(self._path)), self._dialect, piece.start, piece.first_line)

    def _cells(self, start: int, end: int, positions: list[int]) -> Iterator[Sequence[str]]:
        for piece in self._pieces(self.offset_of(start), self.line_of(start), self.offset_of(end)):
            tokens = self._grid(piece).tokens
            rows = np.arange(len(tokens))
            yield from zip(*(tokens.columns(rows, [p]).to_pylist() for p in positions), strict=True)
