"""Joining of a header's rows into one name for each column.

A header may have names that span columns, a row of units, or a row of column numbers.
"""

import re
import unicodedata
from collections import Counter
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from tablehaul.infer.cell_kinds import is_missing
from tablehaul.layout.lines import Row

_UNIT_NAMES = (
    "%|‰|°[cfk]?|deg(rees?)?( ?[cf]|_\\w+)?|[kmµμncd]?(m|g|l|s|w|wh|pa|v|a|j|hz|mol)"
    "|[mg]wh?|hpa|bar"
    "|h|hrs?|min|sec|d|yrs?|years?|days?|hours?|k|t|ha|ft|in|mi|lbs?|oz|mph|kt|psu|pp[mbt]|db"
    "|bpm|rpm|[$€£¥]|usd|eur|gbp|chf|jpy|percent|prozent|count|number|anzahl|pcs|units?|utc|gmt"
    "|euros?|dollars?|thousands?|[mb]illions?|mio\\.?|tonnes|persons|people|numbers"
    "|per ?cent(ages?)?|[$€£]?['’]?(1,)?000['’]?s?|[$€£] ?(m|bn)"
)
_ONE_UNIT = rf"(?:{_UNIT_NAMES})(?:\^?-?[1-3]|[²³])?"
_UNIT = re.compile(
    rf"(?i)[(\[].*[)\]]|(in )?{_ONE_UNIT}([/ *·.]{_ONE_UNIT})*|(yy|yyyy|mm|dd|hh|ss|[-/.: t]){{3,}}"
)
# A spreadsheet may save the year 2019 as 2019.0, and a date with the time 00:00:00.
_SAVED_DATE = re.compile(r"^([12][0-9]{3}(?:-[0-9-]{5})?)(?:\.0|[ T]00:00:00)$")
_BRACKETED = re.compile(r"[(\[][^()\[\]]*[)\]]")
_DRAWN = re.compile(r":?-[-+]*:?|=+")
_COLUMN_NUMBER = re.compile(r"[(\[]?([0-9]{1,4})[)\]]?")
# TeX's mark is one in any file. In a report, so are these, and a scale is no part of a name.
_TEX_MARK = re.compile(r"(?<=\S)( \\[0-9]{1,2},?)+$")
_REPORT_MARK = re.compile(
    r"(?i)(?<=\S) ?(\[notes? [^]]*\]|\\[0-9]+| [0-9]{1,2}/$|\(\W?[1,]*000\W?s?\))"
)
# These are marks only if the notes have them.
_NOTED_MARK = re.compile(
    r"(?:(?<=[a-z]{2})|(?<=\b[12][0-9]{3})|(?<=[)%]))((?:[0-9¹²³⁴-⁹], ?)*[0-9¹²³⁴-⁹])(?=\)?$)"
    r"| ?[(\[]((?:\w{1,2}, ?)*\w{1,2})[)\]]$"
)
_NAME_WORDS = 3


class JoinedHeader(NamedTuple):
    names: Row
    descriptions: dict[int, str]
    """The whole text of each column whose name leaves out a unit, a caption or a mark."""
    skipped: list[Row]
    """Rows of units, captions or column numbers, which are left out of the names."""


def is_units(row: Row) -> bool:
    """Return whether most of a row's cells that are not missing are units, such as kg or (%)."""
    cells = [cell for cell in row if not is_missing(cell)]
    return sum(len(cell) < 40 and bool(_UNIT.fullmatch(cell)) for cell in cells) * 2 > len(cells)


def is_ruler(row: Row) -> bool:
    """Return whether every cell is drawn with dashes or equals signs, as in `--,----,---`."""
    return all(map(_DRAWN.fullmatch, row)) and any(len(cell) > 2 for cell in row)


def is_numbering(row: Row) -> bool:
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


def join_header_rows(
    block: list[Row], first_value: int, marks: frozenset[str] | None
) -> JoinedHeader:
    """Join a header's rows into one name for each column.

    The columns of values begin at `first_value`. `marks` are those of a report's footnotes, or
    None in a plain file. Units, captions and marks are left out wherever the names stay distinct.
    """
    block = [[_SAVED_DATE.sub(r"\1", cell) for cell in row] for row in block]
    # Rows that each begin with a key, below a row that names all else, give details of a series.
    are_details = len(block) > 2 and all(row[0] for row in block[1:]) and all(block[0][1:])
    are_details &= len(set(block[0])) == len(block[0])
    rows = (
        block[:1] if are_details else [row for row in block if not is_numbering(row)] or block[:1]
    )
    skipped = [row for row in block if row not in rows]
    whole = _joined_names(rows, first_value)

    def is_enough(fewer: list[Row]) -> bool:
        return len({*_joined_names(fewer, first_value), ""}) >= len({*whole, ""})

    for level, row in reversed(list(enumerate(rows))):
        if (
            len(rows) > 1
            and (kept := _named_part(rows, level, first_value, marks is not None)) != row
        ):
            fewer = [*rows[:level], kept, *rows[level + 1 :]]
            if is_enough(fewer):
                rows = fewer
                skipped += [] if any(kept) else [row]
    bare = [[_without_marks(cell, marks) for cell in row] for row in rows]
    names = _joined_names(bare if is_enough(bare) else rows, first_value)
    descriptions = {p: text for p, text in enumerate(whole) if text != names[p] and names[p]}
    return JoinedHeader(names, descriptions, sorted(skipped, key=block.index))


def _named_part(rows: list[Row], level: int, first_value: int, is_report: bool) -> Row:
    """Return one of a header's rows without its units and, in a report, its captions."""
    row, below = rows[level], rows[level + 1 :]
    unnamed = [""] * len(row)
    if is_units(row) or (is_report and _is_caption(row, below, first_value)):
        return unnamed
    spanning = unnamed[:first_value] + row[first_value:]
    if is_report and any(row[first_value:][:1]) and _is_caption(spanning, below, first_value):
        return row[:first_value] + unnamed[first_value:]
    return ["" if level and _BRACKETED.fullmatch(cell) else cell for cell in row]


def _without_marks(cell: str, marks: frozenset[str] | None) -> str:
    if marks is None:
        return _TEX_MARK.sub("", cell)
    cell = _REPORT_MARK.sub("", cell)
    if (found := _NOTED_MARK.search(cell)) and found.start():
        own = unicodedata.normalize("NFKC", found[1] or found[2]).replace(" ", "").split(",")
        return cell[: found.start()] + cell[found.end() :] if marks.issuperset(own) else cell
    return cell


def _is_caption(row: Row, below: list[Row], first_value: int) -> bool:
    """Return whether a row above others is about the whole table, like a corner note."""
    filled = [position for position, cell in enumerate(row) if cell]
    named = [position for position, cells in enumerate(zip(*below, strict=True)) if any(cells)]
    if not (filled and len(named) > 1):
        return False
    if {named[0], named[-1]}.issuperset(filled) and first_value not in filled[-1:]:
        return True
    first = filled[0]
    if len({row[position] for position in filled}) > 1 or first < first_value:
        return False
    if first == first_value or ":" in row[first]:
        return len(row[first].split()) > _NAME_WORDS or ":" in row[first]
    return len(filled) > 1 or not next((one[first] for one in below if any(one)), "")


def _joined_names(rows: list[Row], first_value: int) -> Row:
    """Return each column's cells joined from top to bottom, with the names that span it.

    Names span no further than they must to be distinct.
    """
    rows = [row for row in rows if any(row)] or rows[:1]
    if len(rows) == 1:
        return rows[0]
    return max((_spanned(rows, first_value, reach) for reach in _Reach), key=lambda r: len(set(r)))


class _Reach(IntEnum):
    """How far a name spans the empty cells to its right."""

    LIKELY = 0
    """To a gap in the rows below, but not at all if its row's words stand above single columns."""
    TO_GAP = 1
    OVER_GAPS = 2
    OVER_SPANS = 3
    """Even where a name of a higher row begins."""


def _spanned(rows: list[Row], first_value: int, reach: _Reach) -> Row:
    parts: list[Row] = [[] for _ in rows[0]]
    starts = {first_value} if reach is _Reach.LIKELY else set()
    for level, row in enumerate(rows):
        lower = [" ".join(filter(None, cells[level + 1 :])) for cells in zip(*rows, strict=True)]
        row = _aligned(row, lower)
        above_names = [p for p, cell in enumerate(row[:-1]) if cell and lower[p]]
        single = sum(bool(row[p + 1]) for p in above_names)
        is_stacked = reach is _Reach.LIKELY and 3 * single >= len(above_names)
        spanning = ""
        for position, cell in enumerate(row):
            if cell or position in starts or is_stacked:
                spanning = cell
            text = spanning if lower[position] else cell
            if text and text not in parts[position][-1:]:
                parts[position].append("percent" if level and text == "%" else text)
            if not lower[position] and (reach < _Reach.OVER_GAPS or position < first_value):
                spanning = ""
        if reach is not _Reach.OVER_SPANS:
            starts |= {position for position, cell in enumerate(row) if cell}
    return [" ".join(words) for words in parts]


def _aligned(row: Row, lower: Row) -> Row:
    """Move centred names left: each run of repeating names below has one, at the same place."""
    counts = Counter(filter(None, lower))
    first = next((name for name, count in counts.items() if count > 1), None)
    starts = [position for position, name in enumerate(lower) if name == first]
    filled = [
        position for position, cell in enumerate(row) if cell and starts and position >= starts[0]
    ]
    shifts = {own - start for own, start in zip(filled, starts, strict=False)}
    if len(filled) != len(starts) or len(shifts) != 1:
        return row
    return row[: starts[0]] + row[filled[0] :] + [""] * shifts.pop()
