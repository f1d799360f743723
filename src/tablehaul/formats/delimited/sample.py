"""This module reads the two ends of a text file: its dialect and first rows, and its last rows."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.delimited.ranges import ranges
from tablehaul.formats.delimited.separators import guess_delimiter, guess_quote
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.layout.table_layout import SAMPLE_ROWS, too_few_lines_to_skip
from tablehaul.options import Reading

LINES = Dialect(delimiter="", quote="")
"""In this dialect, each line is a record of one field."""

_SAMPLE_BYTES = 1 << 18
_SEP_LINE = re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


class Start(NamedTuple):
    """A Start is where a file's rows begin, and how they are split."""

    offset: int
    line: int
    dialect: Dialect
    why_delimiter: str


def find_start(name: str, path: Path, reading: Reading) -> Start:
    """Pass a byte order mark, the lines of --skip-lines and a sep= line, and find the dialect."""
    with path.open("rb") as file:
        offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    line = 1
    for _ in range(reading.skip_lines or 0):
        offset, line = _after_line(name, path, offset, line), line + 1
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
    return Start(offset, line, dialect, why)


def first_records(name: str, path: Path, dialect: Dialect, offset: int, line: int) -> Tokens:
    """Return enough records from this offset on to find a layout by, even if they are long."""
    return Tokens(_first_bytes(name, path, dialect, offset, line), dialect)


def last_records(path: Path, start: int, dialect: Dialect) -> Iterator[bytes]:
    """Yield the last records after `start`, from the end upwards.

    A line with an odd number of quotes belongs with those above it.
    """
    with path.open("rb") as file:
        is_cut = file.seek(max(start, path.stat().st_size - _SAMPLE_BYTES)) > start
        lines = file.read().splitlines(keepends=True)
    record = b""
    for line in reversed(lines[1:] if is_cut else lines):
        record = line + record
        if not dialect.quote or record.count(dialect.quote.encode()) % 2 == 0:
            yield record
            record = b""


def _after_line(name: str, path: Path, offset: int, line: int) -> int:
    """Return the offset of the next line."""
    piece = next(ranges(name, path, LINES, offset, line, 256), None)
    if not piece:
        raise too_few_lines_to_skip(name, line - 1)
    return offset + len(bytes(piece.read(path)).splitlines(keepends=True)[0])


def _first_bytes(name: str, path: Path, dialect: Dialect, offset: int, line: int) -> bytes:
    data = b""
    for count, piece in enumerate(ranges(name, path, dialect, offset, line, _SAMPLE_BYTES)):
        data += piece.read(path)
        if count == 2 or data.count(b"\n") > SAMPLE_ROWS:
            break
    return data
