"""Spooling of the tables in a grid of cells, such as a sheet or a JSON array of arrays.

A grid has titles, headers and notes as delimited text does, and the same code finds them.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, tee

from tablehaul.formats.contract import OpenRequest, SkippedTable, numbered
from tablehaul.formats.spool.cell_block import (
    BlockRow,
    CellBlock,
    GridRow,
    block_rows,
    outline_block,
    runs,
    texts_of,
)
from tablehaul.formats.spool.grid_body import GridBody
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.layout.lines import Grid, Row
from tablehaul.layout.notes import MAX_NOTE_LINES
from tablehaul.layout.outline import Outline, picked
from tablehaul.layout.plain import find_plain_table
from tablehaul.layout.plain_table import PlainTable
from tablehaul.layout.table_layout import (
    TableLayout,
    check_widths,
    too_few_footer_lines,
    too_few_lines_to_skip,
)
from tablehaul.layout.tables import GridTable, find_tables
from tablehaul.messages import MessageLike
from tablehaul.options import Reading
from tablehaul.records.base import key_of
from tablehaul.records.files import side_texts

# A grid of up to this many cells is kept in memory.
_WHOLE_CELLS = 150_000
_LEAST_HEAD_ROWS = 400
_BLOCK_ROWS = 5_000


class GridSpooler:
    """Writer of each table of one grid into a spool."""

    def __init__(
        self,
        name: str,
        read: Callable[[], Iterable[CellBlock] | Iterable[GridRow]],
        request: OpenRequest,
    ) -> None:
        """Start reading. `read` is called again for a long report, or a total."""
        self._name, self._read, self._request = name, read, request
        self._rest = self._read_rows()
        count = request.reading.skip_lines or 0
        self._skipped = list(islice(self._rest, count))
        if len(self._skipped) < count:
            raise too_few_lines_to_skip(name, len(self._skipped))
        self._rows_above = count
        self._head: list[BlockRow] = []
        self._texts: list[Row] = []
        self._lines_below = 0
        self._numbers: Sequence[int] = range(sys.maxsize)
        """Each labelled line's index among the rows after `_rows_above`."""

    def tables(
        self, spool: Spool, findings: list[str], warnings: list[MessageLike]
    ) -> Iterator[SpooledTable | SkippedTable]:
        """Yield the grid's tables, with these findings and warnings before their own."""
        tables = [self._spool(spool, *found, findings, warnings) for found in self._find_tables()]
        yield from numbered(tables, self._request.selection)

    def _read_rows(self) -> Iterator[BlockRow]:
        return block_rows(self._read())

    def _find_tables(self) -> Iterator[tuple[GridTable, Iterable[BlockRow]]]:
        """Yield each table with its rows, which must be read before the next is found."""
        reading, sides = self._request.reading, side_texts(self._request.data.side_files)
        while True:
            is_first, is_whole = self._rows_above == len(self._skipped), self._read_head()
            if not (is_first or self._head):
                return
            texts = self._texts
            if (footer := reading.skip_footer) and is_whole:
                if footer >= len(texts):
                    raise too_few_footer_lines(self._name, footer)
                texts = texts[:-footer]
            widths = [len(row) for row in texts if any(row)]
            check_widths(self._name, widths, "Split its columns over several tables.")
            grid, template = Grid.of(texts), self._template_layout() if is_first else None
            if plain := find_plain_table(self._name, grid, reading, sides, template):
                yield plain, self._open_rows(plain)
                reading, sides = Reading(), []
                continue
            yield from self._report_tables(reading, sides, template, is_whole=is_whole)
            return

    def _report_tables(
        self, reading: Reading, sides: list[str], template: TableLayout | None, *, is_whole: bool
    ) -> Iterator[tuple[GridTable, Iterable[BlockRow]]]:
        def rows(start: int, end: int | None) -> Iterator[BlockRow]:
            again = self._head if is_whole else islice(self._read_rows(), self._rows_above, None)
            return islice(again, start, end)

        def cells(start: int, end: int, positions: list[int]) -> Iterable[Sequence[str]]:
            return picked(map(texts_of, rows(numbers[start], numbers[end])), positions)

        footer = reading.skip_footer or 0
        all_rows, ahead = tee(chain(self._head, self._rest))
        kept = (row for row, _ in zip(all_rows, islice(ahead, footer, None), strict=False))
        blocks = iter(lambda: list(islice(kept, _BLOCK_ROWS)), [])
        outline = Outline(map(outline_block, blocks), cells)
        if not any(outline.counts):
            raise too_few_footer_lines(self._name, footer)
        numbers = self._numbers = outline.numbers
        rest, done = rows(0, None), 0
        for table in find_tables(self._name, outline, reading, sides, template):
            region = table.region
            start, end = numbers[table.layout.first_record], numbers[region.end]
            self._lines_below = numbers[region.stop] - end + footer
            yield table, islice(rest, start - done, end - done)
            done = end

    def _read_head(self) -> bool:
        """Read as many rows as are kept in memory. Return whether they are all that is left."""
        self._head, self._texts, cells, filled = [], [], 0, 0
        for row in self._rest:
            self._head.append(row)
            self._texts.append(texts := texts_of(row))
            cells, filled = cells + len(texts), filled + any(texts)
            if cells > _WHOLE_CELLS and filled >= _LEAST_HEAD_ROWS:
                return False
        return True

    def _spool(
        self,
        spool: Spool,
        table: GridTable,
        rows: Iterable[BlockRow],
        findings: list[str],
        warnings: list[MessageLike],
    ) -> SpooledTable:
        """Write a table's records."""
        region, layout, top = table.region, table.layout, self._rows_above
        is_first = top + region.start == len(self._skipped)
        skipped = self._skipped if is_first else []
        table.add_titles(Grid.of(list(map(texts_of, skipped[:_LEAST_HEAD_ROWS]))))
        if isinstance(table, PlainTable) and table.may_start_with_total:
            # Whether the first row is a record is known only after the last.
            start, count = top + layout.first_record, sum(1 for _ in rows)
            rows = islice(self._read_rows(), start, start + count)
        with spool.table(self._name) as writer:
            writer.begin_records(table.names)
            body = GridBody(writer, table, self._numbers, self._request.reading.pad_short_rows)
            for block, part in runs(rows):
                body.add(block, part)
            lines_above = len(skipped) + layout.first_row - region.start
            return writer.finish(
                [*findings, *table.findings],
                [*warnings, *layout.warnings, *table.warnings],
                layout=layout,
                descriptions=layout.descriptions,
                continued=table.continued,
                title=table.title,
                set_aside=table.set_aside,
                lines_above=lines_above,
                lines_aside=lines_above
                + len(layout.unused_rows)
                + body.skipped
                + self._lines_below,
                heading_key=key_of(self._texts[: layout.first_record]) if is_first else "",
                last_row=body.last_row,
                trimmed=sorted(body.trimmed),
            )

    def _template_layout(self) -> TableLayout | None:
        """Return the template's layout if the grid has its very titles and header."""
        template = self._request.template
        if not (isinstance(template, SpooledTable) and template.layout and template.layout.header):
            return None
        is_alike = key_of(self._texts[: template.layout.first_record]) == template.heading_key
        return template.layout if is_alike else None

    def _open_rows(self, table: PlainTable) -> Iterator[BlockRow]:
        """Yield the rows of a plain table, and count those below them.

        The last rows are held back until it is known which of them are records.
        """
        footer, first = self._request.reading.skip_footer, table.layout.first_record
        start = end = self._rows_above + first
        self._rest = chain(self._head[first:], self._rest)
        rows: Iterator[BlockRow] = self._rest
        if footer is None:
            rows = self._until_next_table(table)
        held: list[BlockRow] = []
        count = MAX_NOTE_LINES if footer is None else footer
        while more := list(islice(rows, MAX_NOTE_LINES)):
            held += more
            if (ready := len(held) - count) > 0:
                end += ready
                yield from held[:ready]
                del held[:ready]
        self._rows_above = end + len(held)
        if footer is None:

            def columns(positions: list[int]) -> Iterable[Sequence[str]]:
                rows = islice(self._read_rows(), start, end + table.region.end)
                return picked(map(texts_of, rows), positions)

            records = table.close_with_tail(Grid.of(list(map(texts_of, held))), columns)
            yield from held[:records]
            del held[:records]
        elif len(held) < footer:
            raise too_few_footer_lines(self._name, footer)
        self._lines_below = len(held)

    def _until_next_table(self, table: PlainTable) -> Iterator[BlockRow]:
        """Yield the remaining rows, but leave those of a table that follows the first gap."""
        has_records = False
        for row in self._rest:
            is_blank = row[0].are_blank[row[1]]
            if is_blank and has_records:
                following = [row, *islice(self._rest, _LEAST_HEAD_ROWS)]
                start = table.next_table(Grid.of(list(map(texts_of, following))))
                yield from following[:start]
                if start is None:
                    yield from self._rest
                else:
                    self._rest = chain(following[start:], self._rest)
                return
            has_records |= not is_blank
            yield row
