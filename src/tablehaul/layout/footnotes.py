"""This module finds the footnotes below a table, among the last rows of a grid."""

import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.infer.candidates import is_missing, is_value
from tablehaul.layout.table_start import Row, typed_columns
from tablehaul.messages import counted, listed

MAX_FOOTNOTE_ROWS = 100

_LABELS = (
    "sources?|notes?|footnotes?|legend|key|copyright|generated|exported|downloaded|(last )?updated"
    "|quellen?|anmerkung(en)?|hinweise?|stand|fuente|notas?|fonte|bron|источник|примечание"
)
_NOTE_START = re.compile(
    rf"(?i)({_LABELS})\b[^:]{{0,12}}:|[(（]?(注|出典|資料|资料来源)|[*†‡©※#]+\s*\S|[_=`-]{{3,}}$"
    r"|[(\[]?([0-9]{1,2}|[a-z])[)\]] +\w|\([0-9]+ rows?( affected)?\)$|\x1a$"
)


class Footnotes(NamedTuple):
    """Footnotes are the rows that follow a table's last record."""

    rows: int = 0
    """This counts the rows below the last record, blank rows included."""
    texts: tuple[str, ...] = ()

    @property
    def findings(self) -> list[str]:
        """Return the finding that explains the skipped rows, if there are any."""
        if not self.texts:
            return []
        return ["footnotes below the table (they fill no row, and read as notes)"]

    @property
    def warnings(self) -> list[str]:
        """Return the warning that quotes the skipped rows, if there are any."""
        if not self.texts:
            return []
        return [
            f"{counted(len(self.texts), 'row')} below the table skipped:"
            f" {listed(self.texts, 2)}. If that is wrong, pass --skip-footer 0."
        ]


def find_footnotes(
    rows_upwards: Iterable[Row], width: int, first_records: Callable[[], list[Row]]
) -> Footnotes:
    """Return the sparse rows at a grid's end, from the first that is plainly not a record.

    `rows_upwards` starts with the last row. `first_records` is called only if a sparse row needs to
    be compared with the table's first records.
    """
    sparse = _sparse_last_rows(rows_upwards, width) if width > 1 else []
    if not any(sparse):
        return Footnotes()
    notes = set(map(tuple, sparse))
    records = [row for row in first_records() if tuple(filter(None, row)) not in notes]
    columns, typed = typed_columns(width, records)
    is_after_blank = False
    for index, filled in enumerate(sparse):
        if filled and records and _begins_notes(filled, columns[0], 0 in typed, is_after_blank):
            rest = sparse[index:]
            return Footnotes(len(rest), tuple(" ".join(cells) for cells in rest if cells))
        is_after_blank = not filled
    return Footnotes()


def too_few_footer_lines(name: str, lines: int) -> TablehaulError:
    """Return the error for a --skip-footer that reaches above the first record."""
    return TablehaulError(
        f"{name} has no {lines:,} lines to skip below its header.", "Check --skip-footer."
    )


def _sparse_last_rows(rows_upwards: Iterable[Row], width: int) -> list[Row]:
    """Return the filled cells of the last rows that may be notes, in the order of the grid."""
    sparse: list[Row] = []
    for row in islice(rows_upwards, MAX_FOOTNOTE_ROWS):
        filled = [cell for cell in row if cell]
        is_note = len(filled) < 2 or (len(filled) == 2 < width and not is_value(filled[0]))
        if not (is_note or (len(row) != width and _has_note_marker(filled[0], []))):
            break
        sparse.insert(0, filled)
    return sparse


def _has_note_marker(cell: str, first_column: Row) -> bool:
    """Return whether a cell starts like a note, as with "Source:" or "*", and no record does."""
    return bool(_NOTE_START.match(cell)) and not any(map(_NOTE_START.match, first_column))


def _begins_notes(filled: Row, first_column: Row, is_typed: bool, is_after_blank: bool) -> bool:
    """Return whether a sparse row, given as its filled cells, is the first of the footnotes.

    `is_typed` says whether the table's first column holds numbers, datetimes or booleans.
    """
    cell = filled[0]
    if (
        is_value(cell)
        or is_missing(cell)
        or (len(filled) > 1 and is_value(filled[1]) and not cell.endswith(":"))
    ):
        return False
    words = len(cell.split())
    is_prose = words >= 3 and words > max((len(other.split()) for other in first_column), default=0)
    if _has_note_marker(cell, first_column):
        return True
    signs_of_note = [is_prose, is_typed, is_after_blank].count(True)
    return len(filled) == 1 and signs_of_note >= 2
