"""The lines of a report that are labelled, whatever its size.

Within a long run of alike lines, all are records, and the outline leaves them out.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tablehaul.columnar.arrays import Array
from tablehaul.layout.lines import Grid, Row
from tablehaul.layout.totals import total_name

MAX_LINES, MAX_CELLS = 50_000, 500_000

_FIRST_LINES, _NEAR_LINES, _LAST_LINES = 100, 10, 300

Cells = Callable[[int, int, list[int]], Iterable[Sequence[str]]]
"""A function that yields some cells of each source line, from one outline index up to another."""


class Block(NamedTuple):
    """Consecutive lines of a report, with a number or a flag in each array for each line."""

    widths: Array
    counts: Array
    """Cells that are filled."""
    numerals: Array
    """Cells that begin or end with a digit."""
    may_be_total: Array
    lines: Callable[[Array], Iterable[tuple[Row, tuple[int, ...]]]]
    """The cells of some lines, each with its place in the format's own terms."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Block":
        measures = [
            (len(row), len(cells), sum(map(_is_numeral, cells)), bool(total_name(row)))
            for row, cells in ((row, list(filter(None, row))) for row in rows)
        ]
        widths, counts, numerals, totals = np.array(measures, int).reshape(-1, 4).T
        return cls(widths, counts, numerals, totals > 0, lambda kept: ((rows[n], ()) for n in kept))


def picked(rows: Iterable[Row], positions: list[int]) -> Iterable[Sequence[str]]:
    return ([row[p] if p < len(row) else "" for p in positions] for row in rows)


def _is_numeral(cell: str) -> bool:
    return "0" <= cell[0] <= "9" or "0" <= cell[-1] <= "9"


class Outline(Grid):
    """A grid of a report's first and last lines, and of those that are near an unusual one."""

    def __init__(
        self, blocks: Iterable[Block], source_cells: Cells, *, is_split_at_blanks: bool = False
    ) -> None:
        self._source_cells = source_cells
        self.cut: int | None = None
        """Index from which on only the last lines are kept, because the outline is full."""
        kept: list[tuple[int, Row, tuple[int, ...]]] = []
        total = size = 0
        for block in blocks:
            indexes = _kept(block, _NEAR_LINES if total else _FIRST_LINES)
            if self.cut is None:
                sizes = size + np.cumsum(block.counts[indexes])
                room = min(MAX_LINES - len(kept), int(np.searchsorted(sizes, MAX_CELLS)))
                room, size = max(room, _FIRST_LINES - len(kept)), sizes.max(initial=size)
                self.cut = len(kept) + room if room + _LAST_LINES < len(indexes) else None
            if self.cut is not None:
                room = max(0, self.cut - len(kept))
                indexes = np.concatenate([indexes[:room], indexes[room:][-_LAST_LINES:]])
            lines = zip(indexes.tolist(), block.lines(indexes), strict=True)
            kept += [(total + index, *line) for index, line in lines]
            total += len(block.counts)
            if self.cut is not None:
                del kept[self.cut : max(self.cut, len(kept) - _LAST_LINES)]
        self.numbers = [*(number for number, _, _ in kept), total]
        """Each line's index among all the report's lines, followed by their count."""
        self.places = [place for _, _, place in kept]
        rows = [row for _, row, _ in kept]
        counts = [sum(map(bool, row)) for row in rows]
        super().__init__(counts, rows.__getitem__, is_split_at_blanks=is_split_at_blanks)

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Outline":
        def cells(start: int, end: int, positions: list[int]) -> Iterable[Sequence[str]]:
            return picked(rows[outline.numbers[start] : outline.numbers[end]], positions)

        outline = cls([Block.of(rows)], cells)
        return outline

    def source_cells(self, start: int, end: int, positions: list[int]) -> Iterable[Sequence[str]]:
        """Yield some cells of every line between two of the outline's, even one that it lacks."""
        if self.numbers[end] - self.numbers[start] > end - start:
            return self._source_cells(start, end, positions)
        return picked(map(self.cells, range(start, end)), positions)

    def skips_after(self, index: int) -> bool:
        """Return whether lines are left out between this one and the next."""
        return self.numbers[index + 1] > self.numbers[index] + 1

    def is_after_skip(self, index: int) -> bool:
        """Return whether lines are left out between this one and the last that is not blank."""
        while index and not self.skips_after(index - 1):
            if self.counts[index := index - 1]:
                return False
        return index > 0


def _kept(block: Block, first: int) -> Array:
    """Return the indexes of the block's lines that the outline has."""
    filled = np.flatnonzero(block.counts)
    if len(filled) <= first:
        return np.arange(len(block.counts))
    widths, counts, numerals = (measure[filled] for measure in block[:3])
    is_unusual = (
        block.may_be_total[filled]
        | (counts < min(3, max(np.median(counts), min(2, counts.max()))))
        | (numerals < min(2, np.median(numerals)))
        | (np.diff(widths, prepend=widths[0]) != 0)
        | (np.diff(filled, 2, prepend=[0, 0]) != 0)  # The spacing changes.
    )
    is_unusual[:first] = is_unusual[-_NEAR_LINES:] = True
    is_near = np.convolve(is_unusual, np.ones(2 * _NEAR_LINES + 1), "same") > 0
    # A blank line is kept with the next filled one.
    following = np.searchsorted(filled, np.arange(len(block.counts)))
    return np.flatnonzero(np.append(is_near, True)[following])
