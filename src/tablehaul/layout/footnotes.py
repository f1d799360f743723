"""Find the footnotes below a table."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.infer.candidates import is_missing, is_value
from tablehaul.layout.table_start import Row, typed_columns

_TAIL_BYTES = 1 << 18
_MOST_ROWS = 100
_LABELS = (
    "sources?|notes?|footnotes?|legend|key|copyright|generated|exported|downloaded|(last )?updated"
    "|quellen?|anmerkung(en)?|hinweise?|stand|fuente|notas?|fonte|bron|источник|примечание"
)
_MARKED = re.compile(
    rf"(?i)({_LABELS})\b[^:]{{0,12}}:|[(（]?(注|出典|資料|资料来源)|[*†‡©※#]+\s*\S|[_=`-]{{3,}}$"
    r"|[(\[]?([0-9]{1,2}|[a-z])[)\]] +\w|\([0-9]+ rows?( affected)?\)$|\x1a$"
)


class Footer(NamedTuple):
    start: int
    """The offset at which the table ends."""
    lines: int
    notes: list[str]


def find_footer(path: Path, start: int, dialect: Dialect, width: int, body: list[Row]) -> Footer:
    """The sparse rows at the end, from the first that is plainly no record."""
    none = Footer(path.stat().st_size, 0, [])
    if width < 2:
        return none
    sparse: list[tuple[int, bytes, Row]] = []
    for offset, text in _last_records(path, start, dialect):
        row = Tokens(text, dialect).cells(0)
        filled = [cell for cell in row if cell]
        is_note = len(filled) < 2 or (
            len(filled) == 2 < width and not any(map(is_value, filled[:1]))
        )
        if len(sparse) == _MOST_ROWS or not (
            is_note or (len(row) != width and _is_marked(filled[0], []))
        ):
            break
        sparse.insert(0, (offset, text, filled))
    if not sparse:
        return none
    notes = {tuple(filled) for _, _, filled in sparse}
    records = [row for row in body if tuple(filter(None, row)) not in notes]
    columns, typed = typed_columns(width, records)
    is_apart = False
    for index, (offset, _, filled) in enumerate(sparse):
        if filled and records and _begins_notes(filled, columns[0], 0 in typed, is_apart):
            rest = sparse[index:]
            lines = sum(len(text.splitlines()) for _, text, _ in rest)
            return Footer(offset, lines, [" ".join(cells) for _, _, cells in rest if cells])
        is_apart = not filled
    return none


def _is_marked(cell: str, first_column: Row) -> bool:
    return bool(_MARKED.match(cell)) and not any(map(_MARKED.match, first_column))


def _begins_notes(filled: Row, first_column: Row, is_typed: bool, is_apart: bool) -> bool:
    cell = filled[0]
    if (
        is_value(cell)
        or is_missing(cell)
        or (len(filled) > 1 and is_value(filled[1]) and not cell.endswith(":"))
    ):
        return False
    words = len(cell.split())
    is_prose = words >= 3 and words > max((len(other.split()) for other in first_column), default=0)
    return _is_marked(cell, first_column) or (
        len(filled) == 1 and is_prose + is_typed + is_apart >= 2
    )


def given_footer(name: str, path: Path, start: int, lines: int) -> Footer:
    found = list(
        zip(range(lines), _last_records(path, start, Dialect(delimiter="", quote="")), strict=False)
    )
    if len(found) < lines:
        raise TablehaulError(
            f"{name} has no {lines:,} lines to skip below its header.", "Check --skip-footer."
        )
    return Footer(found[-1][1][0] if found else path.stat().st_size, lines, [])


def _last_records(path: Path, start: int, dialect: Dialect) -> Iterator[tuple[int, bytes]]:
    """From the end upwards. A line with an odd number of quotes belongs with those above it."""
    offset = path.stat().st_size
    with path.open("rb") as file:
        is_cut = file.seek(max(start, offset - _TAIL_BYTES)) > start
        lines = file.read().splitlines(keepends=True)[is_cut:]
    record = b""
    for line in reversed(lines):
        record, offset = line + record, offset - len(line)
        if not dialect.quote or record.count(dialect.quote.encode()) % 2 == 0:
            yield offset, record
            record = b""
