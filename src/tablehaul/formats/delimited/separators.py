"""Guessing of the separator, the quote and the escapes from a file's first lines."""

import re
from pathlib import Path

import numpy as np

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import Dialect
from tablehaul.formats.delimited.ranges import whole_records
from tablehaul.formats.delimited.rewriting import rewrite
from tablehaul.formats.delimited.tokens import Tokens
from tablehaul.formats.encoding import guess_encoding
from tablehaul.infer.cell_kinds import is_missing, is_value
from tablehaul.layout.first_row import find_header
from tablehaul.layout.header_names import is_ruler
from tablehaul.layout.labelling import first_region
from tablehaul.layout.lines import Grid, Row, usual_width

# In a tie the earlier delimiter wins, since it is less likely to be part of a value.
_DELIMITERS = ("\t", ";", "|", ",")
_LONG_DELIMITER = re.compile(
    rb"::+|\|\|+|~~+|\^\^+|@@+|(?<!\w)[~^|#*$][~^|#*$]{1,2}(?!\w)|[~^]\|[~^]|\|[~^]\|"
)
_COMMENT = re.compile(rb"(?<![^\r\n])(#[ #]|// )[^\r\n]*(\r\n?|\n)")
_QUOTED_VALUE = rb"(^|[,;|\t]) ?Q[^Q]*+Q($|[,;|\t])"
_HEAD_BYTES = 1 << 18
_SAMPLE_ROWS = 100
_LAST_ROWS = 50
_MAX_TITLE_WEIGHT = 3
_LEAST_ALIGNED_ROWS = 4
_VALUE_SHARE = 0.25
_ALIKE_SHARE = 0.75
_MAX_CELLS = 3_200


def guess_quote(head: bytes) -> str:
    """Return ' if it encloses values in most lines and " does in none, and otherwise "."""
    lines = head.splitlines()[:_SAMPLE_ROWS]
    single, double = (
        sum(bool(re.search(_QUOTED_VALUE.replace(b"Q", quote), line)) for line in lines)
        for quote in (b"'", b'"')
    )
    return "'" if single * 2 > len(lines) and not double else '"'


def guess_escapes(lines: bytes, dialect: Dialect, asked: str | None) -> tuple[str, ...]:
    """Return what a backslash escapes, which is nothing unless that mends some of these lines."""
    marks = dialect.escapable
    if not (marks and lines) or asked == "none":
        return ()
    itself = () if b"\\" in re.sub(dialect.escape_pattern("\\", "N"), b"", lines) else ("\\",)

    def faults(escaped: tuple[str, ...]) -> int:
        candidate = dialect.replace(escaped=escaped)
        return _faults(Tokens(rewrite(lines, candidate), candidate))

    # In a tie, the earlier choice wins.
    choices = [marks, marks[:1]] if asked else [(), *((mark,) for mark in marks), marks]
    return min((choice and choice + itself for choice in choices), key=faults)


def _faults(tokens: Tokens) -> int:
    """Return how many records have broken quotes, or another width than most."""
    widths = tokens.widths[~tokens.blank]
    others = len(widths) - np.bincount(widths, minlength=1).max()
    return int(others + tokens.misquoted.sum())


def guess_delimiter(head: bytes, quote: str) -> str:
    """Return the separator that gives the most regular rows, and the most numbers and dates.

    One that splits the first line and the records alike beats one that makes that line a title.
    It is a space for columns that are aligned with blanks, and empty for a single column.
    """
    head = _COMMENT.sub(b"", head) or head
    dialects = {
        delimiter: Dialect(delimiter=delimiter, quote=quote)
        for delimiter in (*_long_delimiters(head), *_DELIMITERS)
        if delimiter.encode() in head and delimiter != quote
    }
    rows = {mark: _sample_rows(head, dialect) for mark, dialect in dialects.items()}
    # Later rows count too, since a preamble may fill the first.
    is_long = head.count(b"\n") > _SAMPLE_ROWS
    later = {m: _sample_rows(head, d, at_end=True) if is_long else [] for m, d in dialects.items()}
    scores = {mark: max(_score(rows[mark]), _score(later[mark])) for mark in dialects}
    splits = {mark: _alike_rows(rows[mark] + later[mark]) for mark in dialects}
    regular = [mark for mark, same in splits.items() if sum(same) >= _ALIKE_SHARE * len(same) > 0]
    # Rows that differ straight below the first, or at the end, may be a table below its titles.
    alike = [mark for mark in regular if all(splits[mark][:2]) and any(splits[mark][-3:])]
    best = max(alike or scores, key=scores.__getitem__, default="")
    lines = _sample_rows(head, Dialect(delimiter="", quote=quote))
    # `amount` above 1,5 and 2,25 is one column, not a title above two.
    body = [row[0] for row in lines[1:]]
    if body and all(map(is_value, body)) and not set(lines[0][0]) & set(_DELIMITERS):
        return ""
    if scores.get(best) and _is_within_values(best, rows[best] + later[best], head):
        return max(regular, key=scores.__getitem__, default="")
    is_doubtful = not alike and scores.get(best, 0) < 1
    is_doubtful |= best == "\t" and _starts_with_spaced_numbers(lines)
    blanks = Dialect(delimiter=" ", quote=quote)
    if is_doubtful and any(
        _is_aligned(_sample_rows(head, blanks, at_end=end)) for end in (False, True)
    ):
        return " "
    # A separator whose rows are too ragged to score is still used if the first line has it. The
    # ragged rows are then rejected, instead of being loaded as a single column.
    return best if scores.get(best) or (lines and best in lines[0][0]) else ""


def _alike_rows(rows: list[Row]) -> list[bool]:
    """Return which rows have as many cells as the first, if that has several."""
    return [len(row) == len(rows[0]) > 1 for row in rows]


def _is_within_values(delimiter: str, rows: list[Row], head: bytes) -> bool:
    """Return whether a separator that the first line lacks is part of one column's values.

    It is if it makes that line a title of something that does not look like a table.
    """
    if len(rows[0]) > 1 or b"" in head.strip().splitlines()[:_MAX_TITLE_WEIGHT]:
        return False
    first, *rest = [row for row in rows if len(row) > 1] or [[]]
    if not rest:
        return True
    finding = find_header(first, rest)
    cells = [cell for row in rest for cell in row]
    is_table = (finding.is_header and finding.sure) or 2 * sum(map(is_value, cells)) > len(cells)
    # A program would have quoted a comma or a tab.
    return not (is_table or delimiter in ",\t" or (finding.is_header and " " in rows[0][0]))


def _long_delimiters(head: bytes) -> list[str]:
    """Return, as a list of one, a run of symbols such as :: that each line has equally often."""
    lines = [line for line in head.splitlines()[:_SAMPLE_ROWS] if line][-10:]
    found = _LONG_DELIMITER.search(lines[0]) if lines else None
    if not found or len({line.count(found[0]) for line in lines}) > 1:
        return []
    # Pipes in a row are rather empty fields, if single ones are about too.
    is_alone = all(found[0][:1] not in line.replace(found[0], b"") for line in lines[:1])
    return [found[0].decode()] if is_alone or b"|" not in found[0] else []


def _sample_rows(head: bytes, dialect: Dialect, *, at_end: bool = False) -> list[Row]:
    """Return the first or last records that are not blank. One with broken quotes is not split."""
    head = rewrite(head, dialect)
    if len(head) >= _HEAD_BYTES // 2:
        head = head[: whole_records(head, dialect)[0]] or head
    tokens = Tokens(head, dialect)
    records: list[int] = np.flatnonzero(~tokens.blank).tolist()
    records = records[-_LAST_ROWS:] if at_end else records[:_SAMPLE_ROWS]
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
    # Title lines count less against a separator than lines within the table do, and not at
    # all above plain records.
    cells = [cell for row in regular[:20] for cell in row[:200] if cell]
    values = sum(map(is_value, cells)) / len(cells)
    titles = rows.index(regular[0])
    has_records = len(regular) > 2 and values >= _VALUE_SHARE
    weight = len(rows) - titles + (0 if has_records else min(titles * 0.2, _MAX_TITLE_WEIGHT))
    if len(rows[0]) == 1 and sum(len(row) > 1 for row in rows) * 2 < weight:
        return 0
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

    They do only if every row has the same width, and some column holds values and not words. Other
    rows may stand above, if most of the table's cells are values.
    """
    rows = [row for row in rows if not (row[0].startswith("#") or is_ruler(row))]
    width = usual_width(rows)
    if titles := [index for index, row in enumerate(rows) if len(row) != width]:
        rows = rows[titles[-1] + 1 :]
        cells = [cell for row in rows for cell in row]
        if len(rows) < _LEAST_ALIGNED_ROWS or 2 * sum(map(is_value, cells)) <= len(cells):
            return False
    if width < 2 or len(rows) < 2:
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
    rows = rows[first_region(Grid.of(rows)).top :] if any(map(any, rows)) else []
    width = usual_width(rows)
    if len(rows) < 2:
        return False
    if width == 1:
        return all(is_value(row[0]) for row in rows[1:])
    return sum(len(row) == width for row in rows) >= 0.8 * len(rows)
