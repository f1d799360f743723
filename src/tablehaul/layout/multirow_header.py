"""This module finds headers of several rows, and joins their rows into one name for each column.

Such a header may have names that span columns, a row of units, or a row of column numbers.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from tablehaul.infer.candidates import is_missing, is_value, kind_of
from tablehaul.layout.table_start import Row, find_header, is_comment, typed_columns

_MAX_HEADER_ROWS = 5
_UNIT_NAMES = (
    "%|‰|°[cfk]?|deg(rees?)?( ?[cf]|_\\w+)?|[kmµμncd]?(m|g|l|s|w|wh|pa|v|a|j|hz|mol)"
    "|[mg]wh?|hpa|bar"
    "|h|hrs?|min|sec|d|yrs?|years?|days?|hours?|k|t|ha|ft|in|mi|lbs?|oz|mph|kt|psu|pp[mbt]|db"
    "|bpm|rpm|[$€£¥]|usd|eur|euro|gbp|chf|jpy|percent|prozent|count|number|anzahl|pcs|units?|utc|gmt"
    "|thousands?|millions?|mio\\.?|tonnes|persons|people"
)
_ONE_UNIT = rf"(?:{_UNIT_NAMES})(?:\^?-?[1-3]|[²³])?"
_UNIT = re.compile(
    rf"(?i)[(\[].*[)\]]|(in )?{_ONE_UNIT}([/ *·.]{_ONE_UNIT})*|(yy|yyyy|mm|dd|hh|ss|[-/.: t]){{3,}}"
)
_COLUMN_NUMBER = re.compile(r"[(\[]?([0-9]{1,4})[)\]]?")
_YEAR = re.compile(r"(18|19|20)[0-9]{2}")


class JoinedHeader(NamedTuple):
    """A JoinedHeader has the column names that a header's rows make together."""

    names: Row
    skipped: list[Row]
    """These rows hold units or column numbers, and are left out of the names."""


def header_start(rows: list[Row], start: int) -> int:
    """Return the index of the header's first row, given the row where the table seemed to start.

    A row of column numbers above the names is skipped. Rows above `start` are included if they have
    names that span columns.
    """
    below = rows[start + 1 :]
    if below and _is_numbering(rows[start]) and len(below[0]) == len(rows[start]):
        finding = find_header(below[0], below[1:])
        has_values = any(map(is_value, below[0]))
        if finding.is_header and finding.sure and not has_values and not _is_units(below[0]):
            return start + 1
    end = start + 1
    while start and _spans_over(rows[start - 1], rows[start:end]):
        start -= 1
    return start


def _spans_over(row: Row, block: list[Row]) -> bool:
    """Return whether a row that looked like a title tells apart the names in the block below it."""
    if len(row) != len(block[0]) or is_comment(row) or not any(row[1:]) or row[0].endswith(":"):
        return False
    before, after = join_header_rows(block).names, join_header_rows([row, *block]).names
    return len(set(filter(None, after))) > len(set(filter(None, before)))


def count_header_rows(rows: list[Row]) -> int:
    """Return how many rows the header takes. A doubtful row counts as data, so it is not lost."""
    width = len(rows[0])
    for count in range(min(_MAX_HEADER_ROWS, len(rows) - 1), 1, -1):
        if all(len(row) == width and any(row) for row in rows[:count]):
            columns, typed = typed_columns(width, rows[count:])
            if all(_continues_header(rows[n], rows[:n], columns, typed) for n in range(1, count)):
                return count
    return 1


def _continues_header(row: Row, above: list[Row], columns: list[Row], typed: list[int]) -> bool:
    """Return whether a row is part of the header that begins with the rows `above`.

    `columns` and `typed` describe the records below, as `typed_columns` returns them.
    """
    if _is_numbering(row):
        # If every column holds numbers, 1, 2, 3 may well be a record.
        return any(
            cell and (not cell.isdigit() or (column and "number" not in map(kind_of, column)))
            for cell, column in zip(row, columns, strict=True)
        )
    filled = [index for index in typed if not is_missing(row[index])]
    cells = [row[index] for index in filled]
    labels = [cell for index, cell in enumerate(row) if cell and index not in typed]
    if not cells or any(cell and cell in column for cell, column in zip(row, columns, strict=True)):
        return False
    names = [" ".join(parts).strip() for parts in zip(*above, strict=True)]
    joined = join_header_rows(above).names
    is_needed = len(cells) > 1 and any(
        not names[i] or joined.count(joined[i]) > 1 for i in filled if i
    )
    if any(re.match(r"\W*\d", cell) or is_value(cell) for cell in cells):
        return is_needed and all(
            _YEAR.fullmatch(row[i]) and not any(map(_YEAR.fullmatch, columns[i][:1]))
            for i in filled
        )
    if _is_units(cells):
        return not labels or len(cells) > 1 or cells[0][0] in "(["
    is_full = len(cells) * 2 >= len(typed) and len(columns[filled[0]]) > 1
    return is_needed or (is_full and len(set(cells)) >= (4 if labels else 2))


def _is_units(row: Row) -> bool:
    """Return whether most of a row's cells that are not missing are units, such as kg or (%)."""
    cells = [cell for cell in row if not is_missing(cell)]
    return sum(len(cell) < 40 and bool(_UNIT.fullmatch(cell)) for cell in cells) * 2 > len(cells)


def _is_numbering(row: Row) -> bool:
    """Return whether a row counts 1, 2, 3 up to its last column.

    It may count from 0, and its first few cells may be labels or empty.
    """
    cells = [_COLUMN_NUMBER.fullmatch(cell) for cell in row if cell]
    numbers = [int(found[1]) for found in cells if found]
    return (
        len(numbers) >= 3
        and all(cells[-len(numbers) :])
        and len(numbers) * 2 > len(cells)
        and numbers[0] <= 1
        and all(after == before + 1 for before, after in pairwise(numbers))
    )


def join_header_rows(block: list[Row]) -> JoinedHeader:
    """Join a header's rows into one name for each column, without its units and column numbers.

    A name spans the empty cells to its right, as far as the rows below have names.
    """
    named = [block[0]]
    skipped: list[Row] = []
    for row in block[1:]:
        # Units stay in the names only if these would otherwise repeat.
        is_skipped = _is_numbering(row) or (_is_units(row) and _has_distinct_names(named, row))
        (skipped if is_skipped else named).append(row)
    return JoinedHeader(_joined_names(named), skipped)


def _has_distinct_names(named: list[Row], below: Row) -> bool:
    """Return whether the rows `named` give a distinct name to each column that has any text.

    A column has text if those rows name it or the row `below` fills it.
    """
    names = [name for name, cell in zip(_joined_names(named), below, strict=True) if name or cell]
    return all(names) and len(set(names)) == len(names)


def _joined_names(named: list[Row]) -> Row:
    """Return each column's cells joined from top to bottom, with the names that span it."""
    width = len(named[0])
    parts: list[Row] = [[] for _ in range(width)]
    starts = [False] * width
    for level, row in enumerate(named):
        spanning = ""
        for index, cell in enumerate(row):
            has_lower = any(lower[index] for lower in named[level + 1 :])
            if cell or starts[index] or not has_lower:
                spanning = cell
            starts[index] |= bool(cell)
            if spanning and spanning not in parts[index][-1:]:
                parts[index].append("percent" if level and spanning == "%" else spanning)
            spanning = spanning if has_lower else ""
    return [" ".join(words) for words in parts]
