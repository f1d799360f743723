"""This module finds a table's titles and header among the first rows of a grid.

Delimited text, workbooks and JSON arrays of arrays all use it.
"""

import statistics
from collections.abc import Callable

from tablehaul.errors import TablehaulError
from tablehaul.layout.multirow_header import count_header_rows, header_start, join_header_rows
from tablehaul.layout.names_file.attributes import Attribute
from tablehaul.layout.names_file.c45 import c45_attributes
from tablehaul.layout.names_file.prose import attributes_in_prose
from tablehaul.layout.table_start import Row, find_header, table_start, usual_width
from tablehaul.messages import counted, listed
from tablehaul.options import Reading
from tablehaul.records.base import Record

MAX_COLUMNS = 1_600
SAMPLE_ROWS = 400
"""A layout is found from this many rows, of which the first is not blank."""


class TableLayout(Record):
    """A TableLayout says where in its grid a table starts, and what its columns are called."""

    first_row: int
    """This is the index, among the sampled rows, of the header or else of the first record."""
    header_rows: int
    unit_rows: int
    """This many of the header's rows hold units or column numbers, and are not in the names."""
    header: Row | None
    """This is the header's first row, which files that were joined repeat among their records."""
    names: Row
    """These are spelled as in the source, and are empty where it has none."""
    continuous: list[int]
    """A side file says that the columns at these positions hold numbers."""
    is_header_alone: bool
    """No row with a value follows the header's first."""
    findings: list[str]
    warnings: list[str]

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def first_record(self) -> int:
        return self.first_row + self.header_rows

    @property
    def repeated_header(self) -> Row | None:
        """A record that equals this row is a repeat of the header. One name is too weak a sign."""
        return self.header if self.header and sum(map(bool, self.header)) > 1 else None


def check_widths(name: str, widths: list[int], fix: str) -> None:
    """Fail if the rows that are not blank, which have these widths, cannot be a table."""
    if not widths:
        raise TablehaulError(f"{name} has no rows.", "Check the export, and any --skip-lines.")
    if (width := statistics.median(widths)) > MAX_COLUMNS:
        raise TablehaulError(
            f"{name} has {width:,.0f} columns, and PostgreSQL allows {MAX_COLUMNS:,}.", fix
        )


def too_few_lines_to_skip(name: str, last_line: int) -> TablehaulError:
    """Return the error for a --skip-lines that reaches past the end of the file."""
    return TablehaulError(f"{name} ends at line {last_line:,}.", "Check --skip-lines.")


def find_layout(
    name: str,
    rows: list[Row],
    reading: Reading,
    side_texts: list[str],
    row_text: Callable[[int], str],
) -> TableLayout:
    """Return the layout of the table that these rows begin.

    `side_texts` are the .names files, and `row_text` gives a row's text for messages, by its index.
    """
    start = header_start(rows, table_start(rows)) if reading.skip_lines is None else 0
    finder = _HeaderFinder(name, rows[start:], reading, side_texts)
    if titles := [row_text(index) for index in range(start) if any(rows[index])]:
        finder.findings.append("titles above the table (they do not have its columns)")
        finder.warnings.append(
            f"{counted(len(titles), 'line')} above the table skipped:"
            f" {listed(titles, 2)}. If that is wrong, pass --skip-lines."
        )
    return finder.layout(start)


class _HeaderFinder:
    """A _HeaderFinder decides on a header and on names, and collects the reasons."""

    def __init__(self, name: str, rows: list[Row], reading: Reading, side_texts: list[str]) -> None:
        self._name = name
        self._reading = reading
        self._has_side_files = bool(side_texts)
        self._width = width = _record_width(rows[0], rows[1:])
        self._rows = [_padded(rows[0], width), *rows[1:]]
        records = [row for row in rows if len(row) == width and any(row)]
        self._attributes = _described_attributes(side_texts, records) if records else []
        self._has_later_rows = any(map(any, rows[1:]))
        self.findings: list[str] = []
        self.warnings: list[str] = []

    def layout(self, first_row: int) -> TableLayout:
        count = self._count_header_rows()
        header = [_padded(row, self._width) for row in self._rows[:count]]
        names, unit_rows = join_header_rows(header) if header else ([""] * self._width, [])
        if count > 1:
            self._report_joined_rows(count, names, unit_rows)
        if self._attributes and not count and not self._reading.names:
            names = self._attribute_names()
        return TableLayout(
            first_row=first_row,
            header_rows=count,
            unit_rows=len(unit_rows),
            header=header[0] if header else None,
            names=names,
            continuous=[n for n, attribute in enumerate(self._attributes) if attribute.continuous],
            is_header_alone=bool(header) and not self._has_later_rows,
            findings=self.findings,
            warnings=self.warnings,
        )

    def _count_header_rows(self) -> int:
        """Return how many rows the header takes, which is 0 if the first row is a record."""
        reading, attributes, first = self._reading, self._attributes, self._rows[0]
        count = reading.header_rows or (
            1 if reading.header is False else count_header_rows(self._rows)
        )
        if count > len(self._rows):
            raise TablehaulError(
                f"{self._name} has fewer than {count:,} rows.", "Check --header-rows."
            )
        has_header, sure, reason = find_header(first, self._rows[count:])
        is_described = attributes and all(map(Attribute.holds, attributes, first))
        if reading.header is not None or reading.header_rows:
            has_header, sure, reason = reading.header is not False, True, "as asked"
        elif is_described and not (has_header and sure):
            has_header, sure, reason = False, True, "the .names file describes the first row"
        elif count > 1:
            has_header, sure, reason = True, True, "it differs in kind from the values below"
        self.findings.append(f"{'a' if has_header else 'no'} header row ({reason})")
        if has_header and not sure and self._has_later_rows:
            self.warnings.append(
                f"the first row is taken for the header: {listed(first, 3)}. If it is data, pass"
                " --no-header."
            )
        if not (has_header or attributes or reading.names) and reading.header is None:
            unused = " Its .names file does not describe them." if self._has_side_files else ""
            self.warnings.append(
                f"the first row is taken for data, because {reason}, so the columns are numbered."
                f"{unused} Pass --names, or --header if that row holds the names."
            )
        return count if has_header else 0

    def _report_joined_rows(self, count: int, names: Row, unit_rows: list[Row]) -> None:
        why = "as asked" if self._reading.header_rows else "none has the kinds of the values below"
        self.findings.append(f"a header of {count} rows ({why})")
        if self._reading.header_rows:
            return
        done = [f"{listed(filter(None, row), 3)} skipped" for row in unit_rows]
        if count - len(unit_rows) > 1:
            done.insert(0, f"joined, as in {listed([max(names, key=len)])}")
        self.warnings.append(
            f"the header has {count} rows: {'; '.join(done)}. If that is wrong, pass --header-rows."
        )

    def _attribute_names(self) -> Row:
        names = [attribute.name for attribute in self._attributes]
        self.findings.append("names from the .names file (they agree with the width and values)")
        if unnamed := names.count(""):
            self.warnings.append(
                f"its .names file has no names for {counted(unnamed, 'column')}. Pass --names."
            )
        return names


def _padded(row: Row, width: int) -> Row:
    return (row + [""] * width)[:width]


def _described_attributes(side_texts: list[str], records: list[Row]) -> list[Attribute]:
    """Return the columns that a side file describes. C4.5's own format comes before prose."""
    found = (
        read(text, records) for read in (c45_attributes, attributes_in_prose) for text in side_texts
    )
    return next(filter(None, found), [])


def _record_width(first: Row, rest: list[Row]) -> int:
    """Return the first row's width, unless the others differ from it only by empty last cells."""
    width = usual_width(rest) if any(map(any, rest)) else len(first)
    if width < len(first):
        return len(first) if any(first[width:]) else width
    has_surplus = any(any(row[len(first) :]) for row in rest if len(row) == width)
    return len(first) if has_surplus else width
