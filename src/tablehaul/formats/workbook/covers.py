"""Whether a sheet holds a table, or is a cover, a list of contents or a page of notes."""

import re
from collections.abc import Iterable
from itertools import islice

from tablehaul.formats.spool.cell_block import CellBlock
from tablehaul.infer.cell_kinds import kind_of

_FRONT_MATTER = re.compile(
    r"(?i)\W*(read ?me|about|(foot)?notes?|info(rmation)?|(cover|title|front)[ _]?(sheet|page)?"
    r"|index|(table of )?contents?|intro(duction)?|disclaimer|inhalt|titel|impressum|sommaire)\W*"
)
_EXAMINED_ROWS = 200
_PROSE_WORDS = 5
_NUMBER_SHARE = 0.25


def is_table(name: str, sheet: Iterable[CellBlock], titles: list[str]) -> bool | None:
    """Return whether one of the sheets with these titles holds a table, or None if it is empty."""
    filled = (list(filter(None, row)) for block in sheet for row in block.rows)
    rows = list(islice(filter(None, filled), _EXAMINED_ROWS))
    if not rows:
        return None
    is_named_so, width = bool(_FRONT_MATTER.fullmatch(name)), max(map(len, rows))
    if width == 1:
        sentences = sum(len(row[0].split()) >= _PROSE_WORDS for row in rows)
        return len(rows) > 1 and sentences * 2 < len(rows) and not is_named_so
    # A sheet that starts with a full row of names is a table, whatever it is called.
    if len(rows[0]) == width or len(rows) == _EXAMINED_ROWS:
        return True
    cells = [cell for row in rows for cell in row]
    others = {title.casefold() for title in titles if title != name}
    listed = others & {cell.casefold() for row in rows for cell in row[:2]}
    has_numbers = sum(kind_of(cell) == "number" for cell in cells) > _NUMBER_SHARE * len(cells)
    # A summary may have a row for each sheet too, but with figures.
    is_contents = 2 * len(listed) > len(others) and name == titles[0] and not has_numbers
    return not (is_contents or (is_named_so and not has_numbers))
