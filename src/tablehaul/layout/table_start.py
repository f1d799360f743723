"""This module guesses where a table starts among a file's first rows, and if it has a header."""

from collections import Counter
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from tablehaul.infer.candidates import is_missing, is_value, kind_of

Row = list[str]

_MAX_TITLE_ROWS = 50
_SAMPLED_ROWS = 200
_COMMENT_STARTS = ("#", "//", "|", "```")


class HeaderFinding(NamedTuple):
    """A HeaderFinding says whether a row is a header, whether that is certain, and why."""

    is_header: bool
    sure: bool
    reason: str


def usual_width(rows: list[Row]) -> int:
    """Return the commonest width of the rows that are not blank.

    A tie goes to the greater width, since the narrower rows are likely to be titles.
    """
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def typed_columns(width: int, rows: list[Row]) -> tuple[list[Row], list[int]]:
    """Return each column's cells that are not missing, and the indexes of the typed columns.

    A column is typed if it holds mostly numbers, datetimes or booleans. Only the first rows are
    sampled, and of those only the ones that have this width.
    """
    body = [row for row in rows[:_SAMPLED_ROWS] if len(row) == width]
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


def find_header(first: Row, rest: list[Row]) -> HeaderFinding:
    """Decide whether the row `first` is a header, by comparing it with the rows below it."""
    body = [row for row in rest[:_SAMPLED_ROWS] if len(row) == len(first) and row != first]
    columns, typed = typed_columns(len(first), body)
    # A date above numbers is a column name, just as a word is.
    values = [i for i in typed if (kind := kind_of(first[i])) and kind in map(kind_of, columns[i])]
    names = sorted({i for i in typed if not is_missing(first[i])} - set(values))
    if _is_series([first[i] for i in values]) and not any(
        _is_series([row[i] for i in values]) for row in body[:5]
    ):
        return HeaderFinding(True, True, "it counts off years, days or columns")
    if names:
        return HeaderFinding(
            True, len(names) >= len(values), "it differs in kind from the values below"
        )
    if values:
        return HeaderFinding(False, True, "it has numbers or dates like the rows below it")
    filled = [i for i, cell in enumerate(first) if cell]
    if sum(first[i] in columns[i] for i in filled) * 2 >= max(1, len(filled)):
        return HeaderFinding(False, True, "its values recur in the rows below it")
    if not body and sum(is_value(first[i]) for i in filled) * 2 >= max(1, len(filled)):
        return HeaderFinding(False, False, "it is the only row, and has numbers or dates")
    return HeaderFinding(True, False, "its values do not recur")


def _is_series(cells: Row) -> bool:
    """Return whether the cells are names such as 2019, 2020, 2021, or pandas's 0, 1, 2."""
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    steps = {after - before for before, after in pairwise(numbers)}
    if all(1800 <= number <= 2100 for number in numbers):
        return min(steps) > 0 or max(steps) < 0
    return len(numbers) >= 3 and numbers[0] == 0 and steps == {1}


def table_start(rows: list[Row]) -> int:
    """Return the index of the table's first row, below any titles, comments and export metadata."""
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
    # Rows that could themselves be records or a header are skipped only if a header follows.
    finding = find_header(rows[start], rows[start + 1 :])
    is_set_apart = not any(rows[start - 1]) or _count_filled(above[0]) == 1
    if finding.is_header and (finding.sure or is_set_apart):
        return start
    return next(index for index in filled if not is_comment(rows[index]) or index == start)


def _may_be_title(rows: list[Row], index: int, following: int, width: int) -> bool:
    """Return whether the row at `index` may be a title above a table of this width.

    `following` is the index of the next row that is not blank.
    """
    row, below = rows[index], rows[following:]
    is_before_blank = following > index + 1
    if width == 1:
        finding = find_header(below[0], below[1:])
        return is_comment(row) or (
            not is_value(row[0]) and is_before_blank and finding.is_header and finding.sure
        )
    if len(row) != width or (_count_filled(row) == 1 and bool(row[0]) and not is_value(row[0])):
        # A header may have one separator too many or too few at its end.
        return (
            len(row) < width - 1
            or _count_filled(row) <= 2
            or is_comment(row)
            or _starts_with_header(below)
        )
    if (
        is_comment(row) or _count_filled(row) * 2 <= width or is_before_blank
    ) and _starts_with_header(below):
        return True
    return _has_header_after_metadata(rows[index:], width) or (
        is_before_blank and _has_header_after_metadata(below, width)
    )


def _starts_with_header(rows: list[Row]) -> bool:
    """Return whether the first row is certainly a header, and has over half its cells filled."""
    finding = find_header(rows[0], rows[1:])
    return finding.is_header and finding.sure and _count_filled(rows[0]) * 2 > len(rows[0])


def _has_header_after_metadata(rows: list[Row], width: int) -> bool:
    """Return whether the rows begin with a short block of metadata, a blank row and a header."""
    for index, row in enumerate(rows[:12]):
        if not any(row):
            below = [row for row in rows[index:] if any(row)]
            if not below or len(below[0]) != width:
                return False
            is_fuller = _count_filled(below[0]) > 2 and find_header(below[0], below[1:]).is_header
            return _starts_with_header(below) or (
                is_fuller and _count_filled(rows[0]) <= 2 and bool(rows[0][0])
            )
        if _count_filled(row) > 2 and not is_comment(row):
            break
    return False


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


def is_comment(row: Row) -> bool:
    """Return whether a row is a comment.

    A lone # beside other cells names a column of row numbers, and #ff0000 or #42 is a value.
    """
    first = row[0]
    return first.startswith(_COMMENT_STARTS) and (
        (_count_filled(row) == 1 and (len(row) > 1 or not first[1:].isalnum()))
        or first[1:2] in (" ", "#")
    )
