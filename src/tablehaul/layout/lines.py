"""A grid, its lines, and the profile of a table's columns."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache

from tablehaul.infer.cell_kinds import is_flag, is_missing, kind_of
from tablehaul.infer.marks import NO_VALUE_WORDS

Row = list[str]

_COMMENT_STARTS = ("#", "//", "|", "```")
_YEAR = re.compile(r"(1[89]|20)[0-9]{2}(\.0)?( ?\D{1,3})?")
_RULE = re.compile(r"[-_=+| ]+")
_WORD = "word"
# In a header, the likes of x and (kg) are names. These flags never are.
_PLAIN_FLAG = re.compile(r".*\d.*|\W+|\W[A-Z]\W")
# A column is typed if at least this share of its cells that say anything are values.
_TYPED_SHARE = 0.7
_PROFILED_LINES = 30


class Line:
    """One row of a grid, with the positions of its values and of its words.

    A value is a number, a datetime or a boolean. A mark of no value is neither value nor word.
    """

    def __init__(self, cells: Row) -> None:
        self.cells = cells
        self.filled = [position for position, cell in enumerate(cells) if cell]
        kinds = list(map(kind_of_cell, cells))
        self.values = {p: kind for p, kind in enumerate(kinds) if kind and kind != _WORD}
        self.words = {position for position, kind in enumerate(kinds) if kind == _WORD}

    @property
    def first(self) -> str:
        """The first filled cell."""
        return self.cells[self.filled[0]].strip() if self.filled else ""

    @property
    def text(self) -> str:
        return " ".join(self.cells[position].strip() for position in self.filled).strip()

    @property
    def is_comment(self) -> bool:
        """Whether it is a comment. A lone # beside other cells is a name, and #ff0000 a value."""
        first = self.cells[0] if self.cells else ""
        is_alone = len(self.filled) == 1 and (len(self.cells) > 1 or not first[1:].isalnum())
        return first.startswith(_COMMENT_STARTS) and (is_alone or first[1:2] in (" ", "#"))

    @property
    def is_lone(self) -> bool:
        """Whether it has one cell and no value, as titles, group labels and notes do."""
        return len(self.filled) == 1 and not self.values

    @property
    def is_rule(self) -> bool:
        """Whether it is drawn with dashes or the like, from its first column on."""
        is_long = len(self.filled) > 3 or len(self.first) > 2
        return is_long and self.filled[:1] == [0] and bool(_RULE.fullmatch(self.text))

    def cell(self, position: int) -> str:
        """Return the cell at a position, which is empty beyond the line's end."""
        return self.cells[position].strip() if position < len(self.cells) else ""

    def has_year(self, position: int) -> bool:
        return is_year(self.cell(position))


def is_year(cell: str) -> bool:
    return len(cell) > 3 and bool(_YEAR.fullmatch(cell))


def kind_of_cell(cell: str) -> str | None:
    """Return the kind of a value, or that a cell is a word, or None if it says nothing."""
    return _kind_of_short_cell(cell) if len(cell) <= 200 else _WORD


@lru_cache(maxsize=1 << 13)
def _kind_of_short_cell(cell: str) -> str | None:
    if kind := kind_of(cell):
        return kind
    says_nothing = is_missing(cell) or NO_VALUE_WORDS.fullmatch(cell)
    return None if says_nothing or (is_flag(cell) and _PLAIN_FLAG.fullmatch(cell)) else _WORD


class Grid:
    """Lines that are split on demand, since most of a long table's are never looked at."""

    def __init__(
        self,
        counts: Sequence[int],
        cells: Callable[[int], Row],
        *,
        is_split_at_blanks: bool = False,
    ) -> None:
        """Take each row's number of filled cells, and a function that gives one row.

        If the rows are split at blanks, a sentence has many cells, and no cell is empty.
        """
        self.counts = counts
        self.cells = cache(cells)
        self.is_split_at_blanks = is_split_at_blanks
        self._lines: dict[int, Line] = {}

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Grid":
        return cls([sum(map(bool, row)) for row in rows], rows.__getitem__)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, index: int) -> Line:
        if index not in self._lines:
            self._lines[index] = Line(self.cells(index))
        return self._lines[index]

    def filled(self, start: int, end: int | None = None) -> list[int]:
        """Return the indexes of the lines in a range that are not blank."""
        end = len(self) if end is None else min(end, len(self))
        return [index for index in range(start, end) if self.counts[index]]

    def head(self, count: int) -> "Grid":
        return Grid(self.counts[:count], self.cells, is_split_at_blanks=self.is_split_at_blanks)

    def follows_blank(self, index: int) -> bool:
        return index > 0 and not self.counts[index - 1]


class Profile:
    """What a table's columns are like, going by some of its records."""

    def __init__(self, lines: list[Line]) -> None:
        self.width = usual_width([line.cells for line in lines])
        lines = [line for line in lines if len(line.cells) == self.width]
        values = Counter(position for line in lines for position in line.values)
        words = Counter(position for line in lines for position in line.words)
        self.typed = {p for p, n in values.items() if n >= _TYPED_SHARE * (n + words[p])}
        """Columns that hold values."""
        self.stubs = {p for p, n in words.items() if 2 * n > len(lines)} - self.typed
        """Columns that hold words in most records, and so say what a record is about."""
        self.used = {position for line in lines for position in line.filled}
        self.usual_count = statistics.median([len(line.filled) for line in lines] or [0])

    @classmethod
    def of(cls, grid: Grid, records: list[int]) -> "Profile":
        return cls([grid[index] for index in records[:_PROFILED_LINES]])

    def is_named_by(self, line: Line) -> bool:
        """Return whether a line has different words above most of the typed columns."""
        names = {line.cell(position) for position in self.typed & line.words}
        has_most = 2 * len(self.typed & line.words) > len(self.typed)
        return has_most and len(line.filled) > 1 and len(names) >= min(2, len(self.typed))


def padded(row: Row, width: int) -> Row:
    """Return a row cut or padded to this width."""
    return (row + [""] * width)[:width]


def usual_width(rows: Iterable[Row]) -> int:
    """Return the commonest width of the rows that are not blank.

    A tie goes to the greater width, since the narrower rows are likely to be titles.
    """
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=1)
