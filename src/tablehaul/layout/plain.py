"""Plain files: at most one line of names, and then records, whatever they look like.

All other grids are reports, whose lines `labelling` sorts. A grid's size has no say in which it is.
"""

from itertools import compress, islice, pairwise, takewhile

from tablehaul.layout.first_row import HeaderFinding, find_header
from tablehaul.layout.header_names import is_ruler, is_units
from tablehaul.layout.labelling import Region, first_region
from tablehaul.layout.lines import Grid, Line, Row, is_year, padded, usual_width
from tablehaul.layout.model import Label
from tablehaul.layout.plain_table import PlainTable
from tablehaul.layout.sample import Sample
from tablehaul.layout.table_layout import LayoutFinder, TableLayout, header_of_rows
from tablehaul.layout.totals import is_called_total
from tablehaul.messages import Message, listed
from tablehaul.options import Reading

# A first line does not fill the width if this share of the records have cells beside its names.
_UNNAMED_SHARE = 0.25
_YEAR_SHARE = 0.1
_MAX_HEADER_LINES = 15
_LABELLED_LINES = 100


def find_plain_table(
    name: str, grid: Grid, reading: Reading, side_texts: list[str], template: TableLayout | None
) -> PlainTable | None:
    """Return the table at the start of a grid, or None if the grid is a report."""
    if template:
        return PlainTable(grid, template) if template.is_plain else None
    if reading.layout == "report":
        return None
    top = next(index for index, count in enumerate(grid.counts) if count)
    header = header_of_rows(name, grid, top, reading.header_rows or 1)
    units = [] if reading.header_rows or reading.header is False else _unit_rows(grid, top)
    first, sample = grid[top], Sample(grid, (header + units)[-1] + 1)
    finding = _find_names(first, [padded(grid.cells(i), len(first.cells)) for i in sample.lines])
    if reading.layout:
        why = "as asked"
    elif _is_plain(grid, top, sample, finding, reading, bool(side_texts)):
        why = "its first line fills the width"
    else:
        return None
    end = sample.lines[-1] + 1 if sample.lines else len(grid)
    region = Region(0, top, header, end, end, dict.fromkeys(units, Label.HEADER))
    layout = LayoutFinder(grid, region, sample.profile, reading, side_texts).layout(finding, None)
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
    sample: Sample,
    finding: HeaderFinding,
    reading: Reading,
    has_side_file: bool,
) -> bool:
    """Return whether the first line has names or is a record, and fills the table's width."""
    first = grid[top]
    if not _fills_width(grid, first, sample):
        return False
    if reading.header is not None or reading.header_rows:
        return True
    if not finding.is_header:
        # A dump without a header is plain too, unless this line stands above a header.
        region = first_region(grid.head(top + _LABELLED_LINES))
        return region.top == top and not (region.header or first.is_comment)
    may_be_record = has_side_file or not all(map(first.has_year, first.values))
    # A join may repeat a name. Only a header of several rows has it twice in a row.
    has_spans = any(one == other != "" for one, other in pairwise(first.cells))
    if first.is_comment or has_spans or (may_be_record and not finding.sure):
        return False
    return not (sample.lines and _is_heading(grid, sample, is_first_named=bool(first.cell(0))))


def _is_heading(grid: Grid, sample: Sample, *, is_first_named: bool) -> bool:
    """Return whether the second line may be the header proper, or go on with the first."""
    second = sample.lines[0]
    is_apart = grid.follows_blank(second) and not sample.is_spaced
    if is_first_named and not is_apart:
        return False
    line, below = grid[second], Sample(grid, second + 1)
    if below.begins_alike(line) or is_called_total(line.cells):
        return False
    if not is_first_named and below.begins_out_of_place(line):
        return True
    return not line.values and (is_apart or below.profile.is_named_by(line))


def _fills_width(grid: Grid, first: Line, sample: Sample) -> bool:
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
    below = range(top + 1, min(len(grid), top + _MAX_HEADER_LINES))
    worded = list(takewhile(lambda index: grid.counts[index] and not grid[index].values, below))
    if not worded:
        return []
    sample, units = Sample(grid, worded[-1] + 1), list[int]()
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
    layout = layout.replace(header_rows=count, unused_rows=rows)
    worded = [grid[i].text for i in units if not _underlines(grid[i], grid[layout.first_row])]
    if not worded or any(map(is_units, rows)):
        return layout
    doubt = Message.of(
        "the row {example} below the header is set aside as units. If it is a record, pass"
        " {--header-rows:1}; if it is part of the names, {--header-rows:{rows}}.",
        example=listed(worded[:1]),
        rows=count,
    )
    return layout.replace(warnings=[*layout.warnings, doubt])
