"""A table's columns, their number and their names, from its heading."""

import re
import statistics

from pydantic import Field

from tablehaul.errors import TablehaulError
from tablehaul.layout.first_row import SAMPLED_ROWS, HeaderFinding, find_header
from tablehaul.layout.header_names import JoinedHeader, is_units, join_header_rows
from tablehaul.layout.labelling import Region
from tablehaul.layout.lines import Grid, Profile, Row, padded
from tablehaul.layout.names_file.attributes import Attribute
from tablehaul.layout.names_file.c45 import c45_attributes
from tablehaul.layout.names_file.prose import attributes_in_prose
from tablehaul.messages import Message, MessageLike, counted, listed
from tablehaul.options import Reading
from tablehaul.records.base import Record

MAX_COLUMNS = 1_600

_ROW_NAME = "row name"
_COMMENT_SIGN = re.compile(r"^(#+|//)\s*")
_LEAST_SHORT_RECORDS = 3


class TableLayout(Record):
    """Where in its grid a table starts, and what its columns are called."""

    first_row: int
    """Index in the grid of the header, or else of the first record."""
    header_rows: int
    """Number of rows that the header spans, with any blank ones between."""
    unused_rows: list[Row]
    """Header rows of units, column numbers or details, which are not in the names."""
    header: Row | None
    """The header's first row, which concatenated files repeat among their records."""
    names: Row
    """As the source spells them. A name is empty where it has none."""
    descriptions: dict[int, str] = Field(default_factory=dict)
    """The header's whole text for each column whose name leaves some out."""
    least_width: int
    """Fewest fields of a record. Below `width` if all records stop short of the header."""
    continuous: list[int]
    """Positions of the columns that a side file says hold numbers."""
    is_header_alone: bool
    """Whether no row with a value follows the header."""
    is_plain: bool = False
    """Whether the grid is a plain file, and not a report."""
    notices: list[str] = Field(default_factory=list)
    """The findings about a report's values, which every summary shows."""
    findings: list[str]
    warnings: list[MessageLike]

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def first_record(self) -> int:
        return self.first_row + self.header_rows

    @property
    def header_span(self) -> tuple[int, int]:
        return self.first_row, self.first_record

    @property
    def repeated_rows(self) -> list[Row]:
        """Header rows that concatenated files repeat. A single name is too weak a sign."""
        units = filter(is_units, self.unused_rows if self.is_plain else [])
        return [self.header, *units] if self.header and sum(map(bool, self.header)) > 1 else []

    @property
    def has_rulers(self) -> bool:
        """Whether the reader passes over rulers. In a report, they are labelled."""
        return self.is_plain and self.width > 1


def check_widths(name: str, widths: list[int], fix: MessageLike) -> None:
    """Fail if the rows that are not blank, which have these widths, cannot be a table."""
    if not widths:
        raise TablehaulError(
            f"{name} has no rows.", Message.of("Check the export, and any {--skip-lines}.")
        )
    if (width := statistics.median(widths)) > MAX_COLUMNS:
        raise TablehaulError(
            f"{name} has {width:,.0f} columns, and PostgreSQL allows {MAX_COLUMNS:,}.", fix
        )


def too_few_lines_to_skip(name: str, last_line: int) -> TablehaulError:
    """Return the error for a --skip-lines that reaches past the end of the file."""
    return TablehaulError(
        f"{name} ends at line {last_line:,}.", Message.of("Check {--skip-lines}.")
    )


def too_few_footer_lines(name: str, lines: int) -> TablehaulError:
    """Return the error for a --skip-footer that reaches above the first record."""
    return TablehaulError(
        f"{name} has no {lines:,} lines to skip below its header.",
        Message.of("Check {--skip-footer}."),
    )


def header_of_rows(name: str, grid: Grid, top: int, count: int) -> list[int]:
    """Return the lines of a header that takes this many rows."""
    if top + count > len(grid):
        raise TablehaulError(
            f"{name} has fewer than {count:,} rows.", Message.of("Check {--header-rows}.")
        )
    return grid.filled(top, top + count)


class LayoutFinder:
    """Finder of a table's header and names, which collects its reasons."""

    def __init__(
        self, grid: Grid, region: Region, profile: Profile, reading: Reading, side_texts: list[str]
    ) -> None:
        """Take a table, the profile of its records, and the texts of any .names files."""
        self._grid = grid
        self._region = region
        self._profile = profile
        self._reading = reading
        self._side_texts = side_texts
        self._findings: list[str] = []
        self._warnings: list[MessageLike] = []

    def layout(self, finding: HeaderFinding | None, marks: frozenset[str] | None) -> TableLayout:
        """Take what is known of the header, and the footnote marks, which are None if plain."""
        grid, region, top = self._grid, self._region, self._region.top
        below = grid.filled(max(region.body, top + 1), min(region.end, top + 2 * SAMPLED_ROWS))
        records = [grid.cells(index) for index in below if index not in region.inner]
        header = region.header or [top]
        first = max((grid.cells(index) for index in header), key=len)
        width, least_width, shift = self._widths(first, records)
        attributes = self._attributes([padded(first, width), *records], width)
        if not finding or not (marks is None or self._profile.typed or len(header) > 1):
            # Above text, a line whose values recur is a record, however it is labelled.
            own = find_header(padded(first, width), records)
            finding = finding if finding and own.is_header else own
        header = self._header_lines(header, padded(first, width), records, attributes, finding)
        rows = [padded([""] * shift + grid.cells(index), width) for index in header]
        names, descriptions, unused = self._names(header, rows, width, marks)
        if shift and header:
            names[0] = _ROW_NAME
        if attributes and not header and not self._reading.names:
            names = self._attribute_names(attributes)
        return TableLayout(
            first_row=header[0] if header else top,
            header_rows=header[-1] + 1 - header[0] if header else 0,
            unused_rows=unused,
            header=rows[0] if rows else None,
            names=names,
            descriptions=descriptions,
            least_width=least_width,
            continuous=[n for n, attribute in enumerate(attributes) if attribute.continuous],
            is_header_alone=bool(header) and not records,
            findings=self._findings,
            warnings=self._warnings,
        )

    def _warn(self, template: str, **facts: str) -> None:
        self._warnings.append(Message.of(template, **facts))

    def _widths(self, first: Row, records: list[Row]) -> tuple[int, int, int]:
        """Return the table's width, a record's least width, and how far the header is shifted.

        The width is the first row's, unless the records differ from it throughout.
        """
        own = len(first)
        usual = self._profile.width if records else own
        if records and not any(len(row) == usual for row in records):
            usual = len(records[0])
        has_header = bool(self._region.header) or not self._profile.typed
        if usual < own and any(first[usual:]):
            are_short = len(records) >= _LEAST_SHORT_RECORDS and max(map(len, records)) < own
            if not (are_short and has_header and usual > 1):
                return own, own, 0
            self._warn(
                "its rows stop short of the header, so {example} are NULL there. Check that the"
                " other names stand above their values.",
                example=listed(first[usual:]),
            )
            return own, usual, 0
        if not any(any(row[own:]) for row in records if len(row) == usual):
            return usual, usual, 0
        stubs = [row[0] for row in records]
        is_regular = all(len(row) == own + 1 for row in records)
        if has_header and is_regular and len(set(stubs)) == len(stubs) > 1 and own > 1:
            self._findings.append("row names first (the header is one name short, as R writes it)")
            if 0 in self._profile.typed and stubs[0] != "1":
                self._warn(
                    "the header is one name short, which is taken to be the first. If it is"
                    " another, pass {--names}."
                )
            return usual, usual, 1
        return own, own, 0

    def _attributes(self, rows: list[Row], width: int) -> list[Attribute]:
        """Return the columns that a side file describes. C4.5's own format comes before prose."""
        records = [row for row in rows if len(row) == width]
        readers = (c45_attributes, attributes_in_prose)
        found = (read(text, records) for read in readers for text in self._side_texts)
        return next(filter(None, found), [])

    def _header_lines(
        self,
        lines: list[int],
        first: Row,
        records: list[Row],
        attributes: list[Attribute],
        finding: HeaderFinding,
    ) -> list[int]:
        """Return the header's lines, given those that it would have, or none if they are data."""
        reading, is_labelled = self._reading, bool(self._region.header)
        if reading.header is not None or reading.header_rows:
            finding = HeaderFinding(reading.header is not False, True, "as asked")
        elif attributes and all(map(Attribute.holds, attributes, first)) and not is_labelled:
            finding = HeaderFinding(False, True, "the .names file describes the first row")
        elif not finding.is_header and not attributes and (comment := self._naming_comment(first)):
            finding = HeaderFinding(True, True, "the last comment has a name for each")
            lines = comment
        self._findings.append(f"{'a' if finding.is_header else 'no'} header row ({finding.reason})")
        if finding.is_header and not finding.sure and records:
            self._warn(
                "the first row is taken for the header: {example}. If it is data, pass"
                " {--no-header}.",
                example=listed(first, 3),
            )
        if not (finding.is_header or attributes or reading.names) and reading.header is None:
            unused = " Its .names file does not describe them." if self._side_texts else ""
            self._warn(
                "the first row is taken for data, because {reason}, so the columns are"
                " numbered.{unused} Pass {--names}, or {--header} if that row holds the names.",
                reason=finding.reason,
                unused=unused,
            )
        return lines if finding.is_header else []

    def _naming_comment(self, first: Row) -> list[int]:
        """Return, as a list of one, the comment just above the table if it names each column."""
        above = self._grid.filled(max(0, self._region.top - 3), self._region.top)
        lines = [i for i in above if not _is_drawn(self._grid.cells(i))][-1:]
        line = self._grid[lines[0]] if lines else None
        is_named = line and line.is_comment and len(line.cells) == len(line.words) == len(first) > 1
        return lines if is_named else []

    def _names(
        self, header: list[int], rows: list[Row], width: int, marks: frozenset[str] | None
    ) -> JoinedHeader:
        if not header:
            return JoinedHeader([""] * width, {}, [])
        named: list[Row] = []
        unused: list[Row] = []
        for index, row in zip(header, rows, strict=True):
            line = self._grid[index]
            is_unaligned = self._grid.is_split_at_blanks and is_units(line.cells)
            is_unaligned &= len(line.cells) < width
            if line.is_comment:
                row = [_COMMENT_SIGN.sub("", row[0]), *row[1:]]
            (unused if named and (line.is_rule or is_unaligned) else named).append(row)
        first_value = min(self._profile.typed - {0}, default=0)
        joined = join_header_rows(named, first_value, marks)
        if len(header) > 1:
            asked = " (as asked)" if self._reading.header_rows else ""
            self._findings.append(f"a header of {len(header)} rows{asked}")
        return joined._replace(skipped=unused + joined.skipped)

    def _attribute_names(self, attributes: list[Attribute]) -> Row:
        names = [attribute.name for attribute in attributes]
        self._findings.append("names from the .names file (they agree with the width and values)")
        if unnamed := names.count(""):
            self._warn(
                "its .names file has no names for {count}. Pass {--names}.",
                count=counted(unnamed, "column"),
            )
        return names


def _is_drawn(row: Row) -> bool:
    return not any(character.isalnum() for cell in row for character in cell)
