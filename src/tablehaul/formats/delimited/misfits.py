"""Signs that a line of fixed-width text is out of line, although no edge lies within a word."""

import re
from collections.abc import Iterable
from itertools import accumulate, pairwise

from tablehaul.infer.cell_kinds import is_missing, is_value
from tablehaul.layout.lines import Row

_BETWEEN_WORDS = re.compile(r"(?<=[^ ]) (?=[^\W\d])")
_UNTYPED_SHARE = 0.2


class Misfits:
    """The judge of lines, which knows from some `rows` where numbers and dates belong."""

    def __init__(self, widths: tuple[int, ...], rows: list[Row]) -> None:
        typed = list(map(_is_typed, zip(*rows, strict=True)))
        sides = list(zip(accumulate(widths), pairwise(typed), strict=False))
        self._text_ends = [edge for edge, (left, right) in sides if right and not left]
        self._text_starts = [edge for edge, (_, right) in sides if not right]
        places = [slice(*pair) for pair in pairwise(accumulate(widths, initial=0))]
        self._typed = [(places[n], places[max(n - 1, 0) : n + 2]) for n in _where(typed)]
        # Text that seldom starts with a value, after numbers or dates that are seldom missing.
        self._leading = [
            (places[n], places[n + 1])
            for n in _where(left and not right for _, (left, right) in sides)
            if sum(not row[n] or _starts_with_value(row[n + 1]) for row in rows) <= _few(rows)
        ]

    def has(self, line: str) -> bool:
        for place, around in self._typed:
            # A neighbour's value has joined a number or a date.
            if " " in (cell := line[place].strip()) and _is_other(cell):
                has_empty_neighbour = not all(line[other].strip() for other in around)
                if has_empty_neighbour or all(map(is_value, cell.split())):
                    return True
        for place, following in self._leading:
            if not line[place].strip() and _starts_with_value(line[following]):
                return True
        for edge in self._text_ends:
            # Words go on into a column of numbers.
            space = _BETWEEN_WORDS.search(line, max(edge - 2, 0), edge + 2)
            if space and _is_other(line[space.end() :].split()[0]):
                return True
        # Only a number may begin with a minus sign that touches the value before it.
        return "\t" in line or (
            "-" in line
            and any(line[e : e + 1] == "-" and line[e - 1] != " " for e in self._text_starts)
        )


def _where(marks: Iterable[bool]) -> list[int]:
    return [n for n, mark in enumerate(marks) if mark]


def _few(rows: list[Row]) -> int:
    return 1 + len(rows) // 100


def _starts_with_value(text: str) -> bool:
    return any(map(is_value, text.split()[:1]))


def _is_other(cell: str) -> bool:
    return not (is_missing(cell) or is_value(cell))


def _is_typed(cells: tuple[str, ...]) -> bool:
    """Return whether nearly all of a column's values are numbers or dates."""
    return sum(map(_is_other, cells)) < _UNTYPED_SHARE * sum(not is_missing(cell) for cell in cells)
