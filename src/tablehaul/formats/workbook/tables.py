"""The tables of a workbook, whatever its file's format."""

from collections.abc import Iterator
from functools import partial

from tablehaul.errors import NoTable
from tablehaul.formats.contract import OpenRequest, SkippedTable
from tablehaul.formats.spool.cell_block import CellBlock
from tablehaul.formats.spool.grid import GridSpooler
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.workbook.covers import is_table
from tablehaul.formats.workbook.extent import SheetTooLarge
from tablehaul.formats.workbook.sheet import Book, sheet_blocks
from tablehaul.messages import MessageLike, printable

_UNCALCULATED = "some formulas have no saved result, and are NULL. Open it and save it again."


def book_tables(
    book: Book, request: OpenRequest, spool: Spool, finding: str
) -> Iterator[SpooledTable | SkippedTable]:
    """Yield the tables of each sheet that has data and is selected."""
    name = request.data.name
    warnings: list[MessageLike] = [_UNCALCULATED] if book.has_uncalculated else []

    def blocks(title: str) -> Iterator[CellBlock]:
        return sheet_blocks(book.rows(title), request.reading)

    def verdict(title: str) -> bool | None:
        try:
            return is_table(title, blocks(title), book.titles)
        except SheetTooLarge:
            return True  # It is an error only if it is selected.

    verdicts = {title: verdict(title) for title in book.titles}
    filled = [title for title in verdicts if verdicts[title] is not None]
    tables = [title for title in filled if verdicts[title]] or filled
    if not tables:
        raise NoTable("a workbook without data")
    for title in filled:
        label = printable(f"{name}/{title.replace('/', ' ')}")
        if tables == [title]:
            label = name
        elif not request.selection.may_match_within(label):
            yield SkippedTable(name=label)
            continue
        if title not in tables and not request.selection.names_exactly(label):
            yield SkippedTable(name=label, what="a sheet without a table")
            continue
        grid = GridSpooler(label, partial(blocks, title), request)
        yield from grid.tables(spool, [finding], warnings)
