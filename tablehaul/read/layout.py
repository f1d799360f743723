"""Find the separator and the first row of the table in a file's first lines."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tablehaul.errors import TablehaulError
from tablehaul.options import Reading
from tablehaul.read.chunks import ranges, whole_records
from tablehaul.read.dialect import Dialect
from tablehaul.read.header import Row, table_start, usual_width
from tablehaul.read.survey import is_value
from tablehaul.read.text import guess_encoding
from tablehaul.read.tokens import Tokens

MAX_COLUMNS = 1_600

# Between equals the earlier one wins, since it is the less likely to be part of a value.
_DELIMITERS = ("\t", ";", "|", ",")
_SAMPLE_BYTES = 1 << 18
_SAMPLE_ROWS = 400
_SEP_LINE = re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    rows: list[Row]
    """The table's first rows, the header among them."""
    places: list[tuple[int, int]]
    """The offset and line at which each of those starts, and then the place after the last."""
    titles: list[str]
    """The lines above the table that are not empty."""


def find_layout(name: str, path: Path, reading: Reading) -> Layout:
    with path.open("rb") as file:
        offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    line = 1
    unquoted = Dialect(delimiter="", quote="")
    for _ in range(reading.skip_lines or 0):
        offset, line = _after_line(name, path, offset, line)
    head = _sample(name, path, unquoted, offset, line)
    delimiter = reading.delimiter
    if declared := _SEP_LINE.match(head):
        delimiter = declared[1].decode() if delimiter is None else delimiter
        offset, line = offset + declared.end(), line + 1
    if delimiter is None:
        delimiter = guess_delimiter(head, reading.quote)
    dialect = Dialect(delimiter=delimiter, quote=reading.quote)

    tokens = Tokens(_sample(name, path, dialect, offset, line), dialect)
    filled = np.flatnonzero(~tokens.blank)
    if not len(filled):
        raise TablehaulError(f"{name} has no rows.", "Check the export, and any --skip-lines.")
    if (width := np.median(tokens.widths[filled])) > MAX_COLUMNS:
        raise TablehaulError(
            f"{name} has {width:,.0f} columns, and PostgreSQL allows {MAX_COLUMNS:,}.",
            f"If the separator is not {dialect.delimiter_name}, pass --delimiter.",
        )
    records = np.arange(filled[0], min(len(tokens), filled[0] + _SAMPLE_ROWS))
    rows = [tokens.cells(record) for record in records]
    start = table_start(rows) if reading.skip_lines is None else 0
    edges = np.append(records, records[-1] + 1)[start:]
    places = zip(tokens.offsets[edges] + offset, tokens.lines_before(edges) + line, strict=True)
    return Layout(
        dialect=dialect,
        rows=rows[start:],
        places=[(int(at), int(number)) for at, number in places],
        titles=[tokens.raw(records[index]) for index in range(start) if any(rows[index])],
    )


def _after_line(name: str, path: Path, offset: int, line: int) -> tuple[int, int]:
    plain = Dialect(delimiter="", quote="")
    piece = next(ranges(name, path, plain, offset, line, 256), None)
    if not piece:
        raise TablehaulError(f"{name} ends at line {line - 1:,}.", "Check --skip-lines.")
    return offset + len(piece.read(path).splitlines(keepends=True)[0]), line + 1


def _sample(name: str, path: Path, dialect: Dialect, offset: int, line: int) -> bytes:
    """Whole records from the start: enough of them to compare, even if they are very long."""
    data = b""
    for count, piece in enumerate(ranges(name, path, dialect, offset, line, _SAMPLE_BYTES)):
        data += piece.read(path)
        if count == 2 or data.count(b"\n") > _SAMPLE_ROWS:
            break
    return data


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
    if scores.get(best, 0) < 1 and _is_aligned(_rows(head, Dialect(delimiter=" ", quote=quote))):
        return " "
    if not scores.get(best) and lines and best and best in lines[0][0]:
        return best  # Too ragged to score, but not one column: its rows are rejected, not joined.
    return best if scores.get(best) else ""


def _rows(head: bytes, dialect: Dialect) -> list[Row]:
    """The first records that are not blank. One with broken quotes counts as having no fields."""
    if len(head) >= _SAMPLE_BYTES // 2:
        head = head[: whole_records(head, dialect)[0]] or head
    tokens = Tokens(head, dialect)
    records = np.flatnonzero(~tokens.blank)[: _SAMPLE_ROWS // 4]
    return [
        [tokens.raw(record)]
        if tokens.misquoted[record]
        else tokens.cells(record)[: 2 * MAX_COLUMNS]
        for record in records
    ]


def _score(rows: list[Row]) -> float:
    """At least 1 if all rows have the same number of fields, and 0 if most have only one."""
    width = usual_width([row for row in rows if len(row) > 1])
    regular = [row for row in rows if len(row) == width]
    if width < 2:
        return 0
    # Title lines count less against a separator than lines within the table do.
    above = rows.index(regular[0])
    share = len(regular) / (len(rows) - above * 0.8)
    if share < 0.5 and len(rows[0]) == 1:
        return 0
    cells = [cell for row in regular[:20] for cell in row[:200] if cell]
    values = sum(map(is_value, cells)) / len(cells)
    leftovers = sum(any(mark in cell for mark in '\t;|"') for cell in cells) / len(cells)
    return share + (values - leftovers) / 4 + min(width, 20) / 200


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
        head = file.read(_SAMPLE_BYTES)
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
