"""The first records of a plain file."""

import re
from functools import cached_property
from itertools import takewhile

from tablehaul.layout.first_row import SAMPLED_ROWS
from tablehaul.layout.header_names import is_ruler
from tablehaul.layout.lines import Grid, Line, Profile


class Sample:
    """The first records of a plain table, with which a doubtful line is compared."""

    def __init__(self, grid: Grid, start: int) -> None:
        self._grid, self._start = grid, start

    @cached_property
    def is_spaced(self) -> bool:
        """Whether a blank line stands above every record, and so sets nothing apart."""
        return all(map(self._grid.follows_blank, self._filled[:3])) and len(self._filled) > 1

    @cached_property
    def lines(self) -> list[int]:
        """The records' indexes, up to what may be notes or another table."""
        grid, lines = self._grid, self._filled
        for place, index in enumerate(lines):
            is_apart = grid.follows_blank(index) and not (self.is_spaced or grid[index].values)
            if is_apart and any(grid[above].values for above in lines[:place]):
                return lines[:place]
        return lines

    @cached_property
    def profile(self) -> Profile:
        return Profile.of(self._grid, self.lines)

    @cached_property
    def _filled(self) -> list[int]:
        lines = self._grid.filled(self._start, self._start + 2 * SAMPLED_ROWS)[:SAMPLED_ROWS]
        return [index for index in lines if not is_ruler(self._grid.cells(index))]

    def column(self, position: int) -> list[str]:
        """Return one column of the undoubted records: those of regular width before any gap."""
        grid, rest = self._grid, self.lines[1:]
        block = takewhile(lambda index: self.is_spaced or not grid.follows_blank(index), rest)
        rows = map(grid.cells, [*self.lines[:1], *block])
        return [row[position] for row in rows if position < len(row) == self.profile.width]

    def begins_alike(self, line: Line) -> bool:
        """Return whether a line starts as a record does, digits aside: `web1` beside `web2`."""
        return _without_digits(line.cell(0)) in self._starts

    def begins_out_of_place(self, line: Line) -> bool:
        """Return whether a line starts with a word where records have numbers or dates."""
        return 0 in self.profile.typed and 0 in line.words

    def has_values(self, line: Line) -> bool:
        return bool(self.profile.typed & line.values.keys())

    @cached_property
    def _starts(self) -> set[str]:
        return set(map(_without_digits, self.column(0)))


def _without_digits(cell: str) -> str:
    return re.sub("[0-9]+", "0", cell.strip())
