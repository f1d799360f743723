"""Guess where a table starts among a file's first rows, and whether it starts with names."""

from collections import Counter
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from tablehaul.infer.candidates import is_missing, is_value, kind_of

Row = list[str]

_MAX_TITLE_ROWS = 50
_ROWS_CONSULTED = 200
_COMMENT_STARTS = ("#", "//", "|", "```")


class Finding(NamedTuple):
    is_header: bool
    sure: bool
    reason: str


def usual_width(rows: list[Row]) -> int:
    """The commonest number of fields, the wider one where title rows are as many."""
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def typed_columns(width: int, rows: list[Row]) -> tuple[list[Row], list[int]]:
    """Each column's cells that are not missing, and the columns of mostly numbers or dates."""
    body = [row for row in rows[:_ROWS_CONSULTED] if len(row) == width]
    # Each distinct cell is judged once, which matters with hundreds of columns.
    present = {cell for cell in set().union(*body) if not is_missing(cell)}
    values = set(filter(is_value, present))
    columns = [list(filter(present.__contains__, map(itemgetter(i), body))) for i in range(width)]
    typed = [
        i
        for i, cells in enumerate(columns)
        if cells and sum(map(values.__contains__, cells)) >= 0.8 * len(cells)
    ]
    return columns, typed


def find_header(first: Row, rest: list[Row]) -> Finding:
    body = [row for row in rest[:_ROWS_CONSULTED] if len(row) == len(first) and row != first]
    columns, typed = typed_columns(len(first), body)
    # A date above numbers is a heading, just as a word is.
    values = [i for i in typed if (kind := kind_of(first[i])) and kind in map(kind_of, columns[i])]
    names = sorted({i for i in typed if not is_missing(first[i])} - set(values))
    if _is_series([first[i] for i in values]) and not any(
        _is_series([row[i] for i in values]) for row in body[:5]
    ):
        return Finding(True, True, "it counts off years, days or columns")
    if names:
        return Finding(True, len(names) >= len(values), "it differs in kind from the values below")
    if values:
        return Finding(False, True, "it has numbers or dates like the rows below it")
    filled = [i for i, cell in enumerate(first) if cell]
    if sum(first[i] in columns[i] for i in filled) * 2 >= max(1, len(filled)):
        return Finding(False, True, "its values recur in the rows below it")
    if not body and sum(is_value(first[i]) for i in filled) * 2 >= max(1, len(filled)):
        return Finding(False, False, "it is the only row, and has numbers or dates")
    return Finding(True, False, "its values do not recur")


def _is_series(cells: Row) -> bool:
    """Headings such as 2019, 2020, 2021, or the 0, 1, 2 that pandas writes."""
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    steps = {after - before for before, after in pairwise(numbers)}
    if all(1800 <= number <= 2100 for number in numbers):
        return min(steps) > 0 or max(steps) < 0
    return len(numbers) >= 3 and numbers[0] == 0 and steps == {1}


def table_start(rows: list[Row]) -> int:
    """The index of the table's first row, below any titles, comments and details of the export."""
    width = usual_width(rows)
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        return len(rows)
    start = filled[0]
    for index in filled[1 : _MAX_TITLE_ROWS + 1]:
        if not _may_be_title(rows, start, index, width):
            break
        start = index
    above = [rows[index] for index in filled if index < start]
    if all(is_comment(row) or (len(row) == 1 and not is_value(row[0])) for row in above):
        return start
    # Anything that could itself be a record or a header gives way only to a header.
    finding = find_header(rows[start], rows[start + 1 :])
    apart = not any(rows[start - 1]) or _count(above[0]) == 1
    if finding.is_header and (finding.sure or apart):
        return start
    return next(index for index in filled if not is_comment(rows[index]) or index == start)


def _may_be_title(rows: list[Row], index: int, following: int, width: int) -> bool:
    row, below = rows[index], rows[following:]
    apart = following > index + 1
    if width == 1:
        heads = find_header(below[0], below[1:])
        return is_comment(row) or (
            not is_value(row[0]) and apart and heads.is_header and heads.sure
        )
    if len(row) != width or (_count(row) == 1 and bool(row[0]) and not is_value(row[0])):
        # A header may have one separator too many or too few at its end.
        return len(row) < width - 1 or _count(row) <= 2 or is_comment(row) or _heads(below)
    if (is_comment(row) or _count(row) * 2 <= width or apart) and _heads(below):
        return True
    return _heads_later(rows[index:], width) or (apart and _heads_later(below, width))


def _heads(rows: list[Row]) -> bool:
    """Whether the first of these rows is surely a header, and a full one."""
    finding = find_header(rows[0], rows[1:])
    return finding.is_header and finding.sure and _count(rows[0]) * 2 > len(rows[0])


def _heads_later(rows: list[Row], width: int) -> bool:
    """Whether these rows are a short block of details, with an empty row and a header below."""
    for index, row in enumerate(rows[:12]):
        if not any(row):
            below = [row for row in rows[index:] if any(row)]
            if not below or len(below[0]) != width:
                return False
            is_fuller = _count(below[0]) > 2 and find_header(below[0], below[1:]).is_header
            return _heads(below) or (is_fuller and _count(rows[0]) <= 2 and bool(rows[0][0]))
        if _count(row) > 2 and not is_comment(row):
            break
    return False


def _count(row: Row) -> int:
    return sum(map(bool, row))


def is_comment(row: Row) -> bool:
    """A lone # is a heading for row numbers, and #ff0000 or #42 a value."""
    first = row[0]
    return first.startswith(_COMMENT_STARTS) and (
        (_count(row) == 1 and (len(row) > 1 or not first[1:].isalnum())) or first[1:2] in (" ", "#")
    )
