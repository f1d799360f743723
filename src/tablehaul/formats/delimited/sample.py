"""The start of a text file: its dialect and its first rows."""

import codecs
import re
from pathlib import Path

from tablehaul.formats.delimited.dialect import Dialect, Opening
from tablehaul.formats.delimited.ranges import ranges
from tablehaul.formats.delimited.separators import guess_delimiter, guess_quote
from tablehaul.layout.table_layout import too_few_footer_lines, too_few_lines_to_skip
from tablehaul.options import Reading

LINES = Dialect(delimiter="", quote="")
"""The dialect in which each line is a record of one field."""

# A file of up to this size is looked at in one piece.
WHOLE_BYTES = 1 << 20

_SAMPLE_BYTES = 1 << 18
_SAMPLE_LINES = 400
_SEP_LINE = re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


def find_opening(name: str, path: Path, reading: Reading) -> Opening:
    """Skip a byte order mark, the lines of --skip-lines and a sep= line, and find the dialect."""
    offset, line = _after_skipped_lines(name, path, reading)
    head = _first_bytes(name, path, LINES, offset, line)
    delimiter, why = reading.delimiter, "as asked"
    if declared := _SEP_LINE.match(head):
        if delimiter is None:
            delimiter, why = declared[1].decode(), "its sep= line says so"
        offset, line = offset + declared.end(), line + 1
    quote = guess_quote(head) if reading.quote is None else reading.quote
    if delimiter is None:
        delimiter = guess_delimiter(head, quote)
        why = "it gives the most regular rows" if delimiter else "none gives regular rows"
    dialect = Dialect(delimiter=delimiter, quote="" if quote == delimiter else quote)
    return Opening(offset=offset, line=line, dialect=dialect, why_delimiter=why)


def opening_in_copy(name: str, path: Path, opening: Opening) -> Opening:
    """Return the opening with its offset in a rewritten copy, which has the same lines."""
    offset, _ = _after_skipped_lines(name, path, Reading(skip_lines=opening.line - 1))
    return opening.replace(offset=offset)


def first_records(name: str, path: Path, opening: Opening, end: int) -> bytes:
    """Return a sample of whole records from the opening on."""
    return _first_bytes(name, path, opening.dialect, opening.offset, opening.line, end)


def head_of(name: str, path: Path, opening: Opening, end: int) -> bytes:
    """Return the records up to the offset `end` if they are few, and otherwise the first ones."""
    if end - opening.offset > WHOLE_BYTES:
        return first_records(name, path, opening, end)
    with path.open("rb") as file:
        file.seek(opening.offset)
        return file.read(end - opening.offset)


def footer_offset(name: str, path: Path, start: int, count: int) -> int:
    """Return where the last `count` lines begin, which must leave some after `start`."""
    with path.open("rb") as file:
        is_cut = file.seek(max(start, path.stat().st_size - _SAMPLE_BYTES)) > start
        lines = file.read().splitlines(keepends=True)[is_cut:]
        if len(lines) <= count:
            raise too_few_footer_lines(name, count)
        return file.tell() - sum(map(len, lines[len(lines) - count :]))


def _after_skipped_lines(name: str, path: Path, reading: Reading) -> tuple[int, int]:
    """Return the offset and the number of the first line that --skip-lines leaves."""
    with path.open("rb") as file:
        offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    for line in range(1, (reading.skip_lines or 0) + 1):
        if not (piece := next(ranges(name, path, LINES, offset, line, 256), None)):
            raise too_few_lines_to_skip(name, line - 1)
        offset += len(bytes(piece.read(path)).splitlines(keepends=True)[0])
    return offset, (reading.skip_lines or 0) + 1


def _first_bytes(
    name: str, path: Path, dialect: Dialect, offset: int, line: int, end: int | None = None
) -> bytes:
    """Return a sample of whole records from this offset on, even if they are long."""
    data = b""
    pieces = ranges(name, path, dialect, offset, line, _SAMPLE_BYTES, end or path.stat().st_size)
    for count, piece in enumerate(pieces):
        data += piece.read(path)
        if count == 2 or data.count(b"\n") > _SAMPLE_LINES:
            break
    return data
