"""Plain files: at most one line of names, and then records, whatever they look like.

Only the lines next to the header, the last lines and what follows a blank line are examined, in
the same way at any size. All other grids are reports, whose lines `labelling` sorts.
"""

import re
from functools import cached_property
from itertools import compress, islice, pairwise, takewhile

from tablehaul.layout.first_row import SAMPLED_ROWS, HeaderFinding, find_header
from tablehaul.layout.header_lines import MAX_HEADER_LINES, names_columns
from tablehaul.layout.header_names import is_ruler, is_units
from tablehaul.layout.heading import Heading, find_heading
from tablehaul.layout.labelling import Label, Region, first_title
from tablehaul.layout.lines import (
    PROFILED_LINES,
    Grid,
    Line,
    Profile,
    Row,
    is_year,
    padded,
    usual_width,
)
from tablehaul.layout.notes import MAX_NOTE_LINES, is_marked
from tablehaul.layout.table_layout import LayoutFinder, TableLayout
from tablehaul.layout.tables import GridTable, heading_of_rows
from tablehaul.layout.totals import Columns, is_called_total, is_total
from tablehaul.messages import listed
from tablehaul.options import Reading
from tablehaul.report import SetAside

_PROSE_WORDS = 4
# A first line does not fill the width if this share of the records have cells beside its names.
_UNNAMED_SHARE = 0.25
_YEAR_SHARE = 0.1


class _Sample:
    """The first records of a plain table, with which a doubtful line is compared."""

    def __init__(self, grid: Grid, start: int) -> None:
        self._grid, self._start = grid, start

    @cached_property
    def is_spaced(self) -> bool:
        """Whether a blank line stands above every record, and so sets nothing apart."""
        return all(map(self._grid.follows_blank, self._filled[:3])) and len(self._filled) > 1

    @cached_property
    def lines(self) -> list[int]:
        """The records' indexes, up to what may be notes or another table."""
        grid, lines = self._grid, self._filled
        for place, index in enumerate(lines):
            is_apart = grid.follows_blank(index) and not (self.is_spaced or grid[index].values)
            if is_apart and any(grid[above].values for above in lines[:place]):
                return lines[:place]
        return lines

    @cached_property
    def profile(self) -> Profile:
        return Profile([self._grid[index] for index in self.lines[:PROFILED_LINES]])

    @cached_property
    def _filled(self) -> list[int]:
        lines = self._grid.filled(self._start, self._start + 2 * SAMPLED_ROWS)[:SAMPLED_ROWS]
        return [index for index in lines if not is_ruler(self._grid.cells(index))]

    def column(self, position: int) -> list[str]:
        """Return cells of the first records that are plainly such: before any gap, and regular."""
        grid, rest = self._grid, self.lines[1:]
        block = takewhile(lambda index: self.is_spaced or not grid.follows_blank(index), rest)
        rows = map(grid.cells, [*self.lines[:1], *block])
        return [row[position] for row in rows if position < len(row) == self.profile.width]

    def begins_alike(self, line: Line) -> bool:
        """Return whether a line starts as a record does, digits aside: `web1` beside `web2`."""
        return _without_digits(line.cell(0)) in self._starts

    def begins_out_of_place(self, line: Line) -> bool:
        """Return whether a line starts with a word where records have numbers or dates."""
        return 0 in self.profile.typed and 0 in line.words

    def has_values(self, line: Line) -> bool:
        return bool(self.profile.typed & line.values.keys())

    @cached_property
    def _starts(self) -> set[str]:
        return set(map(_without_digits, self.column(0)))


class PlainTable(GridTable):
    """The table of a plain file. It is open until `close_with_tail` has seen its last lines."""

    def __init__(self, grid: Grid, layout: TableLayout) -> None:
        heading = Heading(layout.first_row, [], grid, layout.first_record)
        super().__init__(Region(0, heading, len(grid), len(grid)), layout, len(grid))
        self._grid, self._sample = grid, _Sample(grid, layout.first_record)
        self.set_aside = [SetAside.of(Label.HEADER, row) for row in layout.unused_rows]

    @cached_property
    def first_line(self) -> int | None:
        """Index of the first line below the header that is not blank."""
        lines = range(self.layout.first_record, len(self._grid))
        return next((index for index in lines if self._grid.counts[index]), None)

    @property
    def may_start_with_total(self) -> bool:
        """Whether the first of several records is called a total, and has values."""
        if (first := self.first_line) is None or not is_called_total(self._grid.cells(first)):
            return False
        return bool(self._grid[first].values) and len(self._sample.lines) > 1

    def next_table(self, following: Grid) -> int | None:
        """Return where another table starts among the lines from this one's first blank line on."""
        sample, lines = self._sample, following.filled(0)
        if not lines or sample.is_spaced or self._is_plainly_record(following[lines[0]]):
            return None
        heading = find_heading(following, 0)
        above = [following[index] for index in following.filled(0, heading.body)]
        header = [following[index] for index in heading.header]
        if (
            not any(names_columns(line, heading.profile) for line in header)
            or sum(bool(line.values) for line in heading.profile.lines) < min(2, len(header))
            or header[0].cells in self.layout.repeated_rows
            or any(self._is_plainly_record(line) for line in above if line.cell(0))
        ):
            return None
        if heading.top == lines[0] and header[0].filled[-1] == max(sample.profile.used, default=0):
            self.warnings.append(
                f"the line {listed([header[0].text])} is taken for the header of another table."
                " If it is a record, pass --skip-footer 0."
            )
        return first_title(following, lines[0], heading.top)

    def close_with_tail(self, tail: Grid, columns: Columns) -> int:
        """Set aside the notes and any proven total. Return where in `tail` the records end."""
        self.close(tail, 0, self._first_note(tail), len(tail), columns)
        self._check_first_total(columns)
        return self.end

    def _check_first_total(self, columns: Columns) -> None:
        if not self.may_start_with_total or self.first_line is None:
            return
        line = self._grid[self.first_line]
        if is_total(line, columns):
            self.region.inner[self.first_line] = Label.TOTAL
            self.set_aside.append(SetAside.of(Label.TOTAL, line.cells))
        else:
            self.warnings.append(
                f"the first row was loaded, but looks like a total: {listed([line.text])}."
            )

    def _first_note(self, tail: Grid) -> int:
        """Return where the notes begin: after a blank line, or among last lines of other widths."""
        end, are_ragged, has_note = len(tail), True, False
        lines = tail.filled(0)[-MAX_NOTE_LINES:]
        if not lines or (self._fits(tail[lines[-1]]) and not any(map(tail.follows_blank, lines))):
            return end
        for index in reversed(lines):
            line = tail[index]
            if self._is_plainly_record(line):
                break
            are_ragged &= not self._fits(line)
            is_set_apart = tail.follows_blank(index) and not self._sample.is_spaced
            is_note = self._reads_as_note(line) or (
                is_set_apart and not (self._fits(line) or line.values)
            )
            has_note |= is_note
            if (are_ragged and is_note) or (is_set_apart and has_note):
                end = index
        return end

    def _fits(self, line: Line) -> bool:
        return self.layout.least_width <= len(line.cells) <= self.layout.width

    def _is_plainly_record(self, line: Line) -> bool:
        sample = self._sample
        if not self._fits(line):
            return False
        if sample.has_values(line):
            return not sample.begins_out_of_place(line)
        is_full = not sample.profile.typed and len(line.filled) >= sample.profile.usual_count
        return is_full or sample.begins_alike(line)

    def _reads_as_note(self, line: Line) -> bool:
        sample = self._sample
        if sample.has_values(line) or not line.words:
            return False
        position = max(line.words, key=lambda p: len(line.cell(p)))
        longest = max((len(cell.split()) for cell in sample.column(position)), default=0)
        is_prose = len(line.cell(position).split()) >= max(_PROSE_WORDS, 2 * longest)
        is_out_of_place = self._fits(line) and sample.begins_out_of_place(line)
        return is_marked(line) or is_prose or is_out_of_place


def find_plain_table(
    name: str, grid: Grid, reading: Reading, side_texts: list[str], template: TableLayout | None
) -> PlainTable | None:
    """Return the table at the start of a grid, or None if the grid is a report."""
    if template:
        return PlainTable(grid, template) if template.is_plain else None
    if reading.layout == "report":
        return None
    top = next(index for index, count in enumerate(grid.counts) if count)
    heading = heading_of_rows(name, grid, top, reading.header_rows or 1)
    units = [] if reading.header_rows or reading.header is False else _unit_rows(grid, top)
    heading.body = units[-1] + 1 if units else heading.body
    first, sample = grid[top], _Sample(grid, heading.body)
    records = [padded(grid.cells(index), len(first.cells)) for index in sample.lines]
    heading.finding, heading.profile = _find_names(first, records), sample.profile
    if reading.layout:
        why = "as asked"
    elif _is_plain(grid, top, sample, heading.finding, reading, bool(side_texts)):
        why = "its first line fills the width"
    else:
        return None
    end = sample.lines[-1] + 1 if sample.lines else len(grid)
    layout = LayoutFinder(grid, heading, end, reading, side_texts).layout()
    layout = layout.replace(is_plain=True, findings=[f"a plain file ({why})", *layout.findings])
    return PlainTable(grid, _with_units(layout, grid, units) if layout.header else layout)


def _find_names(first: Line, records: list[Row]) -> HeaderFinding:
    """Decide whether the first line has names. A year is one above numbers that are no years."""
    finding = find_header(first.cells, records)
    if finding.is_header or not (first.words and first.values and records):
        return finding
    years = sum(is_year(row[position]) for row in records for position in first.values)
    if all(map(first.has_year, first.values)) and years <= _YEAR_SHARE * len(records):
        return HeaderFinding(True, len(first.values) > 1, "it has years above other numbers")
    return finding


def _is_plain(
    grid: Grid,
    top: int,
    sample: _Sample,
    finding: HeaderFinding,
    reading: Reading,
    has_side_file: bool,
) -> bool:
    """Return whether the first line has names or is a record, and fills the table's width."""
    first = grid[top]
    if (reading.skip_lines and reading.header_rows) or not _fills_width(grid, first, sample):
        return False
    if reading.header is not None or reading.header_rows:
        return True
    if not finding.is_header:
        # A dump without a header is plain too, unless this line stands above a header.
        heading = find_heading(grid, top)
        return heading.top == top and not (heading.header or first.is_comment)
    may_be_record = has_side_file or not all(map(first.has_year, first.values))
    # A join may repeat a name. Only a header of several rows has it twice in a row.
    has_spans = any(one == other != "" for one, other in pairwise(first.cells))
    if first.is_comment or has_spans or (may_be_record and not finding.sure):
        return False
    return not (sample.lines and _is_heading(grid, sample, is_first_named=bool(first.cell(0))))


def _is_heading(grid: Grid, sample: _Sample, *, is_first_named: bool) -> bool:
    """Return whether the second line may be the header proper, or go on with the first."""
    second = sample.lines[0]
    is_apart = grid.follows_blank(second) and not sample.is_spaced
    if is_first_named and not is_apart:
        return False
    line, below = grid[second], _Sample(grid, second + 1)
    if below.begins_alike(line) or is_called_total(line.cells):
        return False
    if not is_first_named and below.begins_out_of_place(line):
        return True
    return not line.values and (is_apart or names_columns(line, below.profile))


def _fills_width(grid: Grid, first: Line, sample: _Sample) -> bool:
    rows = [grid.cells(index) for index in sample.lines]
    width = len(first.cells)
    if len(first.filled) < 2 < width or (width == 2 and not first.cell(1)):
        return False
    if rows and usual_width(rows) != width and not grid[sample.lines[0]].values:
        return False
    if width > 1 and all(len(row) == width + 1 for row in rows):
        return len(first.filled) == width  # R writes no name above its row names.
    named = {0, *first.filled}
    beside = [any(cell for p, cell in enumerate(row) if p not in named) for row in rows]
    # A wider line of words above another is a header, below a long preamble.
    pairs = compress(sample.lines, map(all, pairwise(beside)))
    has_wider_table = any(not grid[index].values for index in islice(pairs, 1))
    return sum(beside) <= _UNNAMED_SHARE * len(rows) and not has_wider_table


def _unit_rows(grid: Grid, top: int) -> list[int]:
    """Return the rows straight below the header that hold no value, and do not begin as records."""
    below = range(top + 1, min(len(grid), top + MAX_HEADER_LINES))
    worded = list(takewhile(lambda index: grid.counts[index] and not grid[index].values, below))
    if not worded:
        return []
    sample, units = _Sample(grid, worded[-1] + 1), list[int]()
    for index in worded:
        line = grid[index]
        if not _underlines(line, grid[top]):
            names = {line.cell(position) for position in line.words & sample.profile.typed}
            is_known = is_units(line.cells) or any(is_units(grid.cells(i)) for i in units)
            is_unlike = len(names) > 1 and (not line.cell(0) or sample.begins_out_of_place(line))
            if not (names and (is_known or is_unlike)) or sample.begins_alike(line):
                break
        units.append(index)
    return units


def _underlines(line: Line, header: Line) -> bool:
    """Return whether a line is a ruler, which has nothing where the header has no name."""
    return is_ruler(line.cells) or (
        line.filled == header.filled and is_ruler([line.cell(p) for p in line.filled])
    )


def _with_units(layout: TableLayout, grid: Grid, units: list[int]) -> TableLayout:
    if not units:
        return layout
    rows = [grid.cells(index) for index in units]
    count = units[-1] + 1 - layout.first_row
    warnings = [
        f"the row {listed([grid[index].text])} below the header is set aside as units. If it is a"
        f" record, pass --header-rows 1; if it is part of the names, --header-rows {count}."
        for index in units
        if not (any(map(is_units, rows)) or _underlines(grid[index], grid[layout.first_row]))
    ]
    return layout.replace(
        header_rows=count, unused_rows=rows, warnings=layout.warnings + warnings[:1]
    )


def _without_digits(cell: str) -> str:
    return re.sub("[0-9]+", "0", cell.strip())
