"""Guess the separator and the quote from a file's first lines."""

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

# Between equals the earlier one wins, since it is the less likely to be part of a value.
_DELIMITERS = ("\t", ";", "|", ",")
_ENCLOSED = rb"(^|[,;|\t]) ?Q[^Q]*+Q($|[,;|\t])"
_HEAD_BYTES = 1 << 18
_ROWS = 100
_CELLS = 3_200


def guess_quote(head: bytes) -> str:
    """Apostrophes are quotes if they enclose values in most lines, and nothing else does."""
    lines = head.splitlines()[:_ROWS]
    single, double = (
        sum(bool(re.search(_ENCLOSED.replace(b"Q", quote), line)) for line in lines)
        for quote in (b"'", b'"')
    )
    return "'" if single * 2 > len(lines) and not double else '"'


def guess_delimiter(head: bytes, quote: str) -> str:
    """The separator that gives the most regular rows, and the most numbers and dates."""
    scores = {
        delimiter: _score(_rows(head, Dialect(delimiter=delimiter, quote=quote)))
        for delimiter in _DELIMITERS
        if delimiter.encode() in head and delimiter != quote
    }
    best = max(scores, key=scores.__getitem__, default="")
    lines = _rows(head, Dialect(delimiter="", quote=quote))
    # `amount` above 1,5 and 2,25 is one column, not a title above two.
    body = [row[0] for row in lines[1:]]
    if body and all(map(is_value, body)) and not set(lines[0][0]) & set(_DELIMITERS):
        return ""
    doubtful = scores.get(best, 0) < 1 or (best == "\t" and _packs_numbers(lines))
    if doubtful and _is_aligned(_rows(head, Dialect(delimiter=" ", quote=quote))):
        return " "
    # Too ragged to score, but in the first line: its rows are then rejected, not joined.
    return best if scores.get(best) or (lines and best in lines[0][0]) else ""


def _rows(head: bytes, dialect: Dialect) -> list[Row]:
    """The first records that are not blank. One with broken quotes counts as having no fields."""
    if len(head) >= _HEAD_BYTES // 2:
        head = head[: whole_records(head, dialect)[0]] or head
    tokens = Tokens(head, dialect)
    records = np.flatnonzero(~tokens.blank)[:_ROWS]
    return [
        [tokens.raw(record)] if tokens.misquoted[record] else tokens.cells(record)[:_CELLS]
        for record in records
    ]


def _score(rows: list[Row]) -> float:
    """At least 1 if all rows have the same number of fields, and 0 if most have only one."""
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
    leftovers = sum(any(mark in cell for mark in '\t;|"') for cell in cells) / len(cells)
    return len(regular) / weight + (values - leftovers) / 4 + min(width, 20) / 200


def _packs_numbers(lines: list[Row]) -> bool:
    """Whether lines start with numbers between spaces, so that a tab is just one more blank."""
    starts = [line[0].partition("\t")[0] for line in lines]
    return all(
        not is_value(start)
        and len(parts := start.split()) > 1
        and all(is_value(part) or is_missing(part) for part in parts)
        for start in starts
    )


def _is_aligned(rows: list[Row]) -> bool:
    """Blanks separate columns only if they do so in every row, and some column is not words."""
    rows = [row for row in rows if not row[0].startswith("#")]
    width = usual_width(rows)
    if width < 2 or len(rows) < 2 or any(len(row) != width for row in rows):
        return False
    if any(cell.endswith((",", ";")) for cell in rows[-1]):
        return False
    return any(all(map(is_value, cells)) for cells in zip(*rows[1:], strict=True))


def looks_like_table(path: Path) -> bool:
    """Whether a file that has no telling name is a table rather than prose."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    try:
        text = head.decode(guess_encoding(path.name, head), errors="ignore").encode()
    except TablehaulError:
        return False
    rows = _rows(text, Dialect(delimiter=guess_delimiter(text, '"'), quote='"'))
    rows = rows[table_start(rows) :]
    width = usual_width(rows)
    if len(rows) < 2:
        return False
    if width == 1:
        return all(is_value(row[0]) for row in rows[1:])
    return sum(len(row) == width for row in rows) >= 0.8 * len(rows)
