"""Find how a file is laid out: its dialect, and the row at which its table starts."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.delimited.ranges import ranges
from tablehaul.formats.delimited.separators import guess_delimiter, guess_quote
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.layout.multirow_header import heading_start
from tablehaul.layout.table_start import Row, table_start
from tablehaul.options import Reading

MAX_COLUMNS = 1_600

_LINES = Dialect(delimiter="", quote="")
_SAMPLE_BYTES = 1 << 18
_SAMPLE_ROWS = 400
_SEP_LINE = re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    why_delimiter: str
    rows: list[Row]
    """The table's first rows, the header among them."""
    places: list[tuple[int, int]]
    """The offset and line at which each of those starts, and then the place after the last."""
    titles: list[str]
    """The lines above the table that are not empty."""


def find_layout(name: str, path: Path, reading: Reading, *, is_exact: bool = False) -> Layout:
    with path.open("rb") as file:
        offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    line = 1
    for _ in range(reading.skip_lines or 0):
        offset, line = _after_line(name, path, offset, line)
    head = _sample(name, path, _LINES, offset, line)
    delimiter, why = reading.delimiter, "as asked"
    if not is_exact and (declared := _SEP_LINE.match(head)):
        if delimiter is None:
            delimiter, why = declared[1].decode(), "its sep= line says so"
        offset, line = offset + declared.end(), line + 1
    quote = guess_quote(head) if reading.quote is None else reading.quote
    if delimiter is None:
        delimiter = guess_delimiter(head, quote)
        why = "it gives the most regular rows" if delimiter else "none gives regular rows"
    dialect = Dialect(delimiter=delimiter, quote="" if quote == delimiter else quote)

    tokens = Tokens(_sample(name, path, dialect, offset, line), dialect)
    filled = np.flatnonzero(~tokens.blank | is_exact)
    if not len(filled):
        raise TablehaulError(f"{name} has no rows.", "Check the export, and any --skip-lines.")
    if (width := np.median(tokens.widths[filled])) > MAX_COLUMNS:
        raise TablehaulError(
            f"{name} has {width:,.0f} columns, and PostgreSQL allows {MAX_COLUMNS:,}.",
            f"If the separator is not {dialect.delimiter_name}, pass --delimiter.",
        )
    records = np.arange(filled[0], min(len(tokens), filled[0] + _SAMPLE_ROWS))
    rows = [tokens.cells(record) for record in records]
    start = heading_start(rows, table_start(rows)) if reading.skip_lines is None else 0
    edges = np.append(records, records[-1] + 1)[start:]
    places = zip(tokens.offsets[edges] + offset, tokens.lines_before(edges) + line, strict=True)
    return Layout(
        dialect=dialect,
        why_delimiter=why,
        rows=rows[start:],
        places=[(int(at), int(number)) for at, number in places],
        titles=[tokens.raw(records[index]) for index in range(start) if any(rows[index])],
    )


def _after_line(name: str, path: Path, offset: int, line: int) -> tuple[int, int]:
    piece = next(ranges(name, path, _LINES, offset, line, 256), None)
    if not piece:
        raise TablehaulError(f"{name} ends at line {line - 1:,}.", "Check --skip-lines.")
    return offset + len(bytes(piece.read(path)).splitlines(keepends=True)[0]), line + 1


def _sample(name: str, path: Path, dialect: Dialect, offset: int, line: int) -> bytes:
    """Whole records from the start: enough of them to compare, even if they are very long."""
    data = b""
    for count, piece in enumerate(ranges(name, path, dialect, offset, line, _SAMPLE_BYTES)):
        data += piece.read(path)
        if count == 2 or data.count(b"\n") > _SAMPLE_ROWS:
            break
    return data
