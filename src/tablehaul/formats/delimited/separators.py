"""This module guesses the separator and the quote from a file's first lines."""

import re
from pathlib import Path

import numpy as np

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.delimited.ranges import whole_records
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.formats.encoding import guess_encoding
from tablehaul.infer.candidates import is_missing, is_value
from tablehaul.layout.table_start import Row, table_start, usual_width

# In a tie the earlier delimiter wins, since it is less likely to be part of a value.
_DELIMITERS = ("\t", ";", "|", ",")
_QUOTED_VALUE = rb"(^|[,;|\t]) ?Q[^Q]*+Q($|[,;|\t])"
_HEAD_BYTES = 1 << 18
_SAMPLE_ROWS = 100
_MAX_CELLS = 3_200


def guess_quote(head: bytes) -> str:
    """Return ' if it encloses values in most lines and " does in none, and otherwise "."""
    lines = head.splitlines()[:_SAMPLE_ROWS]
    single, double = (
        sum(bool(re.search(_QUOTED_VALUE.replace(b"Q", quote), line)) for line in lines)
        for quote in (b"'", b'"')
    )
    return "'" if single * 2 > len(lines) and not double else '"'


def guess_delimiter(head: bytes, quote: str) -> str:
    """Return the separator that gives the most regular rows, and the most numbers and dates.

    It is a space for columns that are aligned with blanks, and empty for a single column.
    """
    scores = {
        delimiter: _score(_sample_rows(head, Dialect(delimiter=delimiter, quote=quote)))
        for delimiter in _DELIMITERS
        if delimiter.encode() in head and delimiter != quote
    }
    best = max(scores, key=scores.__getitem__, default="")
    lines = _sample_rows(head, Dialect(delimiter="", quote=quote))
    # `amount` above 1,5 and 2,25 is one column, not a title above two.
    body = [row[0] for row in lines[1:]]
    if body and all(map(is_value, body)) and not set(lines[0][0]) & set(_DELIMITERS):
        return ""
    is_doubtful = scores.get(best, 0) < 1 or (best == "\t" and _starts_with_spaced_numbers(lines))
    if is_doubtful and _is_aligned(_sample_rows(head, Dialect(delimiter=" ", quote=quote))):
        return " "
    # A separator whose rows are too ragged to score is still used if the first line has it. The
    # ragged rows are then rejected, instead of being loaded as a single column.
    return best if scores.get(best) or (lines and best in lines[0][0]) else ""


def _sample_rows(head: bytes, dialect: Dialect) -> list[Row]:
    """Return the first records that are not blank. One with broken quotes is not split up."""
    if len(head) >= _HEAD_BYTES // 2:
        head = head[: whole_records(head, dialect)[0]] or head
    tokens = Tokens(head, dialect)
    records = np.flatnonzero(~tokens.blank)[:_SAMPLE_ROWS]
    return [
        [tokens.raw(record)] if tokens.misquoted[record] else tokens.cells(record)[:_MAX_CELLS]
        for record in records
    ]


def _score(rows: list[Row]) -> float:
    """Return how well a separator split these rows, judged mainly by how many have one width.

    The score is about 1 or more if all rows have the same number of fields, and 0 if the first row
    and most others have only one.
    """
    width = usual_width([row for row in rows if len(row) > 1])
    regular = [row for row in rows if len(row) == width]
    if width < 2:
        return 0
    # Title lines count less against a separator than lines within the table do.
    weight = len(rows) - rows.index(regular[0]) * 0.8
    if len(rows[0]) == 1 and sum(len(row) > 1 for row in rows) * 2 < weight:
        return 0
    cells = [cell for row in regular[:20] for cell in row[:200] if cell]
    values = sum(map(is_value, cells)) / len(cells)
    stray_marks = sum(any(mark in cell for mark in '\t;|"') for cell in cells) / len(cells)
    return len(regular) / weight + (values - stray_marks) / 4 + min(width, 20) / 200


def _starts_with_spaced_numbers(lines: list[Row]) -> bool:
    """Return whether every line starts with numbers between spaces, so a tab is just a blank."""
    starts = [line[0].partition("\t")[0] for line in lines]
    return all(
        not is_value(start)
        and len(parts := start.split()) > 1
        and all(is_value(part) or is_missing(part) for part in parts)
        for start in starts
    )


def _is_aligned(rows: list[Row]) -> bool:
    """Return whether rows that were split at blanks form a table.

    They do only if every row has the same width, and some column holds values and not words.
    """
    rows = [row for row in rows if not row[0].startswith("#")]
    width = usual_width(rows)
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return False
    if any(cell.endswith((",", ";")) for cell in rows[-1]):
        return False
    return any(all(map(is_value, cells)) for cells in zip(*rows[1:], strict=True))


def looks_like_table(path: Path) -> bool:
    """Return whether a file is a table and not prose, for when its name does not tell."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    try:
        text = head.decode(guess_encoding(path.name, head), errors="ignore").encode()
    except TablehaulError:
        return False
    rows = _sample_rows(text, Dialect(delimiter=guess_delimiter(text, '"'), quote='"'))
    rows = rows[table_start(rows) :]
    width = usual_width(rows)
    if len(rows) < 2:
        return False
    if width == 1:
        return all(is_value(row[0]) for row in rows[1:])
    return sum(len(row) == width for row in rows) >= 0.8 * len(rows)
