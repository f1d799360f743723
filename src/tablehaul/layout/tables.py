"""A grid's tables, with all that a format needs to read them.

Delimited text, workbooks and JSON arrays of arrays all use it.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from tablehaul.layout.doubts import label_doubts, total_doubts
from tablehaul.layout.first_row import HeaderFinding
from tablehaul.layout.groups import are_only_keys, continued_columns, group_starts
from tablehaul.layout.labelling import Region, find_regions, likeliest_labels
from tablehaul.layout.lines import Grid, Profile
from tablehaul.layout.model import Chances, Label
from tablehaul.layout.notes import footnote_marks
from tablehaul.layout.outline import Outline
from tablehaul.layout.table_layout import LayoutFinder, TableLayout, header_of_rows
from tablehaul.layout.totals import Proof, find_totals, is_called_total, outweighs, total_name
from tablehaul.messages import Message, MessageLike, listed
from tablehaul.options import Reading
from tablehaul.report import SetAside

GROUP_COLUMN = "group label"

_MAX_TITLE_LINES = 5
_MAX_TITLE_LENGTH = 250
_TOTAL_FINDING = "a total (it has the sums of other rows)"
_CUT = (
    "it has too many unusual lines to label them all. From {example} on, all but the last notes are"
    " records, without group labels. To read it all that way, pass {--skip-footer}."
)


@dataclass
class GridTable:
    """One table of a grid. All its positions are indexes of the grid's lines."""

    region: Region
    layout: TableLayout
    groups: list[tuple[int, str]] = field(default_factory=list)
    """Each line at which the records' group label changes, with the label."""
    continued: list[int] = field(default_factory=list)
    """Positions of the columns whose keys are printed once for a run of rows."""
    title: str = ""
    set_aside: list[SetAside] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    warnings: list[MessageLike] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """Column names, including that of any group labels."""
        return self.layout.names + ([GROUP_COLUMN] if self.groups else [])

    @property
    def findings(self) -> list[str]:
        found = [*self.layout.findings, *self.reasons]
        if any(line.label == Label.TOTAL for line in self.set_aside):
            found.append(_TOTAL_FINDING)
        return found + self.layout.notices

    def add_titles(self, skipped: Grid) -> None:
        """Keep the lines that --skip-lines skipped, as titles."""
        if lines := skipped.filled(0):
            self.title = _title(skipped, lines)
            self.set_aside[:0] = [SetAside.of(Label.TITLE, skipped.cells(i)) for i in lines]


def find_tables(
    name: str, grid: Outline, reading: Reading, side_texts: list[str], template: TableLayout | None
) -> list[GridTable]:
    """Return the tables of a report, which must have a line that is not blank.

    The first has the `template`'s layout, if there is one.
    """
    chances = Chances(grid)
    labels = likeliest_labels(grid, chances)
    given = _given_labels(name, grid, labels, reading, template)
    regions = find_regions(grid, labels | given, keeps_first=bool(given))
    why = "as asked" if reading.layout else "it does not begin with one full line of names"
    tables: list[GridTable] = []
    marks = footnote_marks(grid[i] for i, label in labels.items() if label is Label.NOTE)
    for region in regions:
        options, sides = (Reading(), []) if tables else (reading, side_texts)
        profile = Profile.of(grid, region.records(grid))
        reasons = chances.reasons(region.header, Label.HEADER)
        finding = HeaderFinding(True, True, reasons) if region.header else None
        finder = LayoutFinder(grid, region, profile, options, sides)
        layout = (not tables and template) or finder.layout(finding, marks)
        if layout is not template:
            layout = layout.replace(findings=[f"a report ({why})", *layout.findings])
        region.top, region.header = layout.first_row, grid.filled(*layout.header_span)
        region.inner = {i: label for i, label in region.inner.items() if i >= region.body}
        table = GridTable(region, layout)
        if reading.skip_footer is None:
            _examine_records(grid, table, profile)
        _describe(grid, table, chances, given)
        tables.append(table)
    return tables


def _given_labels(
    name: str,
    grid: Outline,
    labels: dict[int, Label],
    reading: Reading,
    template: TableLayout | None,
) -> dict[int, Label]:
    """Return the labels that the options, an earlier file or the outline's limits settle."""
    given: dict[int, Label] = {}
    is_asked = reading.skip_lines is not None or reading.header is not None or reading.header_rows
    if template or is_asked or reading.skip_footer is not None:
        found = find_regions(grid, labels)[0]
        top = found.top if reading.skip_lines is None else grid.filled(0)[0]
        header = found.header if found.top == top and reading.header is not False else []
        if template:
            top, header = template.first_row, grid.filled(*template.header_span)
        elif reading.header_rows:
            header = header_of_rows(name, grid, top, reading.header_rows)
        body = header[-1] + 1 if header else top
        given |= dict.fromkeys(grid.filled(0, top), Label.TITLE) | dict.fromkeys(
            header, Label.HEADER
        )
        for index in grid.filled(body):
            if labels[index] is Label.RECORD and reading.skip_footer is None:
                break
            is_label = header and grid[index].is_lone and reading.skip_footer is None
            if not (is_label and labels[index] is Label.GROUP):
                given[index] = Label.RECORD
    cut = len(grid) if grid.cut is None else grid.cut
    for index in grid.filled(0):
        # The lines that the outline leaves out are records, so they must lie between two.
        if (
            grid.skips_after(index)
            or grid.is_after_skip(index)
            or (index > cut and labels[index] is not Label.NOTE)
        ):
            given[index] = Label.RECORD
    return given


def _examine_records(grid: Outline, table: GridTable, profile: Profile) -> None:
    """Find a table's totals, continued columns and groups."""
    region = table.region
    records = region.records(grid)
    named = {index for index in records if grid[index].values and total_name(grid.cells(index))}
    # A total without a name stands at the end of its rows, and one of all rows at either end.
    gaps = {index for index, below in pairwise([*records, -1]) if below != index + 1}
    nameless = {i for i in gaps if profile.stubs and grid[i].values and not grid[i].words}
    kept = [grid[index] for index in records if index not in named]
    ends = {i for i in records[:1] + records[-1:] if grid[i].words and outweighs(grid[i], kept)}
    first = grid.numbers[region.body]
    places = {grid.numbers[index] - first: index for index in named | nameless | ends}
    found = find_totals(
        {place: grid[index] for place, index in places.items()},
        (grid.numbers[index] - first for index in region.inner),
        grid.numbers[region.end] - first,
        partial(grid.source_cells, region.body, region.end),
    )
    proven = {places[place] for place in found}
    # A row stays if it has a name of its own, as a country has, or figures that no sum gives back.
    totals = {places[n] for n, proof in found.items() if proof is Proof.MOST} - (ends - named)
    unnamed = totals - named
    table.continued = continued_columns([grid[i] for i in records if i not in unnamed])
    for index, following in pairwise(records):
        if any(grid[index].cell(p) and not grid[following].cell(p) for p in table.continued):
            totals.discard(index)  # The rows below need its key.
    if not (region.inner or table.continued) and are_only_keys(grid, totals, records):
        totals.clear()
    if len(totals) < len(records):
        region.inner |= dict.fromkeys(totals, Label.TOTAL)
    table.groups = group_starts(grid, region)
    table.warnings += total_doubts(grid, proven - region.inner.keys())
    notices = []
    if names := [table.names[p] or f"column {p + 1}" for p in table.continued]:
        notices.append(f"{listed(names)} filled down (each key is printed once for its rows)")
    if called := [grid[i].first for i in sorted(named - proven) if is_called_total(grid.cells(i))]:
        notices.append(
            f"{listed(dict.fromkeys(called))} loaded, though called a total (no rows add up to it)"
        )
    table.layout = table.layout.replace(notices=notices)
    if grid.cut is not None and region.start <= grid.cut < region.stop:
        line = grid[grid.filled(0, grid.cut)[-1]]
        table.warnings.append(Message.of(_CUT, example=listed([line.text])))


def _describe(grid: Outline, table: GridTable, chances: Chances, given: dict[int, Label]) -> None:
    """Give a table its title, the lines that it sets aside, and the reasons and doubts."""
    region, titles = table.region, grid.filled(table.region.start, table.region.top)
    aside = dict.fromkeys(titles, Label.TITLE) | dict(sorted(region.inner.items()))
    aside |= dict.fromkeys(grid.filled(region.end, region.stop), Label.NOTE)
    table.title = _title(grid, titles)
    table.set_aside = [
        SetAside.of(label, grid.cells(i)) for i, label in aside.items() if label is not Label.HEADER
    ]
    table.set_aside[len(titles) : len(titles)] = (
        SetAside.of(Label.HEADER, row) for row in table.layout.unused_rows
    )
    labels = dict.fromkeys(region.header, Label.HEADER) | aside
    for label in (Label.TITLE, Label.GROUP, Label.NOTE):
        if lines := [i for i, own in aside.items() if own is label and i not in given]:
            table.reasons.append(f"{label}s ({chances.reasons(lines, label)})")
    lines = [index for index in grid.filled(region.start, region.stop) if index not in given]
    table.warnings[:0] = label_doubts(grid, region, chances, {i: labels.get(i) for i in lines})


def _title(grid: Grid, titles: list[int]) -> str:
    """Return the first few lines of words above the table, as one text."""
    lines: list[str] = []
    for index in titles:
        text = " ".join(grid[index].text.lstrip("#/*| ").split())
        has_letters = any(map(str.isalpha, text))
        if lines and (grid.follows_blank(index) or not has_letters):
            break
        if has_letters:
            lines.append(text)
    title = " ".join(lines)
    return title if len(lines) <= _MAX_TITLE_LINES and len(title) <= _MAX_TITLE_LENGTH else lines[0]
