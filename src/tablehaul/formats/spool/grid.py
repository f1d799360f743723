"""This module spools the table in a grid of cells, such as a sheet or a JSON array of arrays.

A grid has titles, a header and footnotes as delimited text does, and the same code finds them.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from tablehaul.columnar.cells import EMPTY_CELL, Cell
from tablehaul.formats.contract import OpenRequest, wrong_width
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import TableWriter
from tablehaul.layout.footnotes import (
    MAX_FOOTNOTE_ROWS,
    Footnotes,
    find_footnotes,
    too_few_footer_lines,
)
from tablehaul.layout.table_layout import (
    SAMPLE_ROWS,
    TableLayout,
    check_widths,
    find_layout,
    too_few_lines_to_skip,
)
from tablehaul.layout.table_start import Row
from tablehaul.records.base import key_of
from tablehaul.records.files import side_texts


class GridRow(NamedTuple):
    """A GridRow is one row of a grid."""

    line: int
    cells: list[Cell]
    raw: str = ""
    """This is the row's text in the file, which is kept if the row is rejected."""
    merged_down: tuple[tuple[int, int], ...] = ()
    """The cells in these columns are merged down to these lines."""

    @property
    def texts(self) -> Row:
        return [text for _, text in self.cells]


def spool_grid(
    name: str,
    grid: Iterable[GridRow],
    request: OpenRequest,
    writer: TableWriter,
    findings: list[str],
    warnings: list[str],
) -> SpooledTable:
    """Write the grid's table, and return it with these findings and warnings before its own."""
    rows, lines_before = _pass_leading_rows(name, iter(grid), request.reading.skip_lines, writer)
    sample = list(islice(rows, SAMPLE_ROWS))
    texts = [row.texts for row in sample]
    widths = [len(row) for row in texts if any(row)]
    check_widths(name, widths, "Split its columns over several tables.")
    layout = _template_layout(request, texts) or find_layout(
        name,
        texts,
        request.reading,
        side_texts(request.data.side_files),
        lambda n: _shown(texts[n]),
    )
    heading = texts[: layout.first_record]
    for row in heading:
        writer.add_other_line(row)
    writer.begin_records(layout.names)
    body = _Body(writer, layout, request.reading.pad_short_rows)
    footnotes = body.write(
        name,
        chain(sample[layout.first_record :], rows),
        request.reading.skip_footer,
        texts[layout.first_record :],
    )
    lines_above = lines_before + layout.first_row
    return writer.finish(
        [*findings, *layout.findings, *footnotes.findings],
        [*warnings, *layout.warnings, *footnotes.warnings],
        layout=layout,
        lines_above=lines_above,
        lines_aside=lines_above + layout.unit_rows + body.skipped + footnotes.rows,
        heading_key=key_of(heading),
        last_row=body.last_row,
        has_short_rows=body.has_short_rows,
    )


def _shown(texts: Row) -> str:
    return ", ".join(filter(None, texts))


def _pass_leading_rows(
    name: str, rows: Iterator[GridRow], skip_lines: int | None, writer: TableWriter
) -> tuple[Iterator[GridRow], int]:
    """Pass the rows of --skip-lines and then any blank ones. Return the rest, and that count."""
    count = 0
    for row in rows:
        if count >= (skip_lines or 0) and any(row.texts):
            return chain([row], rows), count
        writer.add_other_line(row.texts)
        count += 1
    if count < (skip_lines or 0):
        raise too_few_lines_to_skip(name, count)
    return rows, count


def _template_layout(request: OpenRequest, texts: list[Row]) -> TableLayout | None:
    """Return the template's layout if the grid has its very titles and header."""
    template = request.template
    if not (isinstance(template, SpooledTable) and template.layout and template.layout.header):
        return None
    is_alike = key_of(texts[: template.layout.first_record]) == template.heading_key
    return template.layout if is_alike else None


class _Body:
    """A _Body sorts the rows below a header into records, rejects, skipped rows and footnotes."""

    def __init__(self, writer: TableWriter, layout: TableLayout, pads_short_rows: bool) -> None:
        self._writer = writer
        self._width = layout.width
        self._header = layout.repeated_header
        self._pads_short_rows = pads_short_rows
        # For each column with a merged cell, this has the cell and the last line that it covers.
        self._merged: dict[int, tuple[Cell, int]] = {}
        self.skipped = 0
        self.last_row: Row = []
        self.has_short_rows = False

    def write(
        self, name: str, rows: Iterable[GridRow], skip_footer: int | None, first_records: list[Row]
    ) -> Footnotes:
        """Write the rows. The last ones are held back until it is known that they are records."""
        held: deque[tuple[GridRow, list[Cell]]] = deque()
        most_held = MAX_FOOTNOTE_ROWS if skip_footer is None else skip_footer
        for row in rows:
            held.append((row, self._fill_merged(row)))
            if len(held) > most_held:
                self._add(*held.popleft())
        if skip_footer is None:
            upwards = ([text for _, text in cells] for _, cells in reversed(held))
            footnotes = find_footnotes(upwards, self._width, lambda: first_records)
        elif len(held) < skip_footer:
            raise too_few_footer_lines(name, skip_footer)
        else:
            footnotes = Footnotes(skip_footer)
        while len(held) > footnotes.rows:
            self._add(*held.popleft())
        self._writer.end_records()
        for row, _ in held:
            self._writer.add_other_line(row.texts)
        return footnotes

    def _fill_merged(self, row: GridRow) -> list[Cell]:
        """Return the row's cells, with the value of each cell that is merged down into it.

        A row without a value of its own stays blank: it only makes the record above it taller.
        """
        cells = row.cells
        if self._merged:
            self._merged = {
                n: merged for n, merged in self._merged.items() if merged[1] >= row.line
            }
            if self._merged and any(row.texts):
                cells = list(cells)
                for column, (cell, _) in self._merged.items():
                    cells[column] = cell
        for column, last_line in row.merged_down:
            self._merged[column] = row.cells[column], last_line
        return cells

    def _add(self, row: GridRow, cells: list[Cell]) -> None:
        texts, lacking = row.texts, self._width - len(cells)
        if not any(texts) or texts == self._header:
            self._writer.add_other_line(texts)
            self.skipped += 1
        elif lacking < 0 or (lacking and not self._pads_short_rows):
            self._writer.reject(row.line, row.raw, wrong_width(len(cells), self._width), texts)
            self.has_short_rows |= lacking > 0
        else:
            is_as_written = cells is row.cells and not lacking
            self._writer.add_row(cells + [EMPTY_CELL] * lacking, None if is_as_written else texts)
            self.last_row = texts
