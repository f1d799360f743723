"""Whether text has fixed widths, and which."""

import re
from pathlib import Path
from statistics import median_low

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited import sample
from tablehaul.formats.delimited.aligned_columns import MAX_LINE, Columns, Profile, profile_of
from tablehaul.formats.delimited.aligned_lines import PADDED, AlignedLines, is_drawn
from tablehaul.formats.delimited.cutting import Cutter
from tablehaul.formats.delimited.dialect import Opening
from tablehaul.infer.cell_kinds import is_value, kind_of
from tablehaul.messages import Message, excerpt

_JUDGED_LINES = 200
_JUDGED_BYTES = 1 << 18
_SHOWN_LINES = 3
_MERGED_SHARE = 0.2
_TOUCHING = re.compile(r"\.[0-9]+-[0-9]*\.[0-9]")
_DECIMAL = re.compile(r"(?<![^ ])-?[0-9.]+,[0-9]+(?![^ ])")
_QUOTED = re.compile(r'(^| )"[^"]*"( |$)')


def find_widths(name: str, path: Path, opening: Opening, end: int) -> tuple[int, ...]:
    """Return the columns' widths, or none if the guessed separator does as well.

    Fail if the text has no separator, and columns that are in doubt.
    """
    delimiter = opening.dialect.delimiter
    if delimiter not in ("", " ", ",", ";"):
        return ()
    head = sample.first_records(name, path, opening.replace(dialect=sample.LINES), end)
    if not _is_padded(head, delimiter):
        return ()
    lines = AlignedLines(name, path, opening, end)
    if not lines.is_mostly_records or _is_one_named_column(lines):
        return ()

    # The first records tell of most files that their lines do not align.
    if not Columns(profile_of(lambda: [lines.sample]), lines.sample, "", lines.ruler).edges:
        return ()
    profile = profile_of(
        lambda: (lines.records(p) for p, _ in lines.pieces(lines.start, lines.end))
    )
    columns = Columns(profile, lines.sample, lines.header, lines.ruler)
    widths = columns.widths
    if len(widths) < 2 or sum(widths) >= MAX_LINE:
        return ()
    cutter = Cutter(widths, lines)
    if _splits_as_well(delimiter, lines, profile, cutter):
        return ()
    doubt = columns.doubt or _doubt(lines, cutter)
    if doubt and delimiter != " " and (lines.has_values or lines.ruler):
        raise _in_doubt(name, doubt, lines, cutter)
    return () if doubt else widths


def looks_aligned(name: str, path: Path) -> bool:
    """Return whether a file of any encoding starts as a fixed-width table with values."""
    opening = Opening(offset=0, line=1, dialect=sample.LINES, why_delimiter="")
    try:
        return bool(find_widths(name, path, opening, min(path.stat().st_size, _JUDGED_BYTES)))
    except TablehaulError:
        return True


def _is_padded(head: bytes, delimiter: str) -> bool:
    """Return whether many lines have runs of spaces within what the separator gives as values."""
    texts = (line.decode(errors="replace") for line in head.splitlines()[:_JUDGED_LINES])
    lines = [line for line in texts if line.strip() and not line.startswith("#")]
    plain = [line for line in lines if "\t" not in line and not _QUOTED.search(line)]
    if 2 * len(plain) <= len(lines):
        return False
    if delimiter.strip():
        return 2 * sum(any(map(PADDED.search, s.split(delimiter))) for s in plain) > len(lines)
    padded = sum("  " in line or bool(_TOUCHING.search(line)) for line in plain)
    is_ruled = any(is_drawn(line) and " " in line.strip() for line in plain)
    return is_ruled or padded > (0 if delimiter else len(lines) / 4)


def _is_one_named_column(lines: AlignedLines) -> bool:
    """Return whether a single word stands straight above the records."""
    return [len(line.split()) for line in lines.heading] == [1] and lines.heading[0][0] != " "


def _splits_as_well(delimiter: str, lines: AlignedLines, profile: Profile, cutter: Cutter) -> bool:
    """Return whether the separator gives as many columns, and a blank also the same names."""
    count = len(cutter.widths)
    if delimiter != " ":
        rows = [lines.header] if lines.header else [_DECIMAL.sub("", s) for s in lines.sample]
        separators = median_low(row.count(delimiter) for row in rows)
        return bool(delimiter) and separators + 1 >= count
    words = min(profile.word_counts, default=0)
    if len(profile.word_counts) > 1 or count > words or count == len(lines.ruler.split()) < words:
        return False
    names, values = (
        [len(cell.split()) for cell in cutter.cells(line)]
        for line in (lines.header.replace("#", " ", lines.header.startswith("#")), lines.sample[0])
    )
    if count < words and all(names):
        return names == values
    return sum(names) in (0, words) or (count == words and sum(names) + (not names[0]) == words)


def _doubt(lines: AlignedLines, cutter: Cutter) -> str:
    """Return what speaks against the columns, if anything does."""
    if lines.header and not cutter.names:
        return "the names do not stand above the columns"
    rows = [cutter.cells(line) for line in lines.sample]
    for number, cells in enumerate(zip(*rows, strict=True), 1):
        merged = sum(map(_is_several_values, cells))
        if merged > _MERGED_SHARE * sum(map(bool, cells)) and not lines.ruler:
            return f"column {number} may be several"
    return ""


def _is_several_values(cell: str) -> bool:
    words = cell.split()
    are_numbers = len(words) > 1 and all(kind_of(word) == "number" for word in words)
    return (are_numbers or bool(PADDED.search(cell))) and not is_value(" ".join(words))


def _in_doubt(name: str, doubt: str, lines: AlignedLines, cutter: Cutter) -> TablehaulError:
    shown = [*filter(None, [lines.header]), *lines.sample[:_SHOWN_LINES]]
    table = "".join(f"\n  {excerpt(cutter.drawn(line), 200)}" for line in shown)
    return TablehaulError(
        f"{name} looks like fixed-width text, but {doubt}. Its columns would be:{table}",
        Message.of(
            "To take these, pass {--widths:{widths}}, or else the right widths. If it has no fixed"
            " widths, pass {--delimiter}.",
            widths=",".join(map(str, cutter.widths)),
        ),
    )
