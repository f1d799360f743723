"""Consecutive rows of a grid, as arrays that hold their cells row after row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, pairwise, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import (
    Array,
    equal_to,
    from_numpy,
    from_texts,
    string_parts,
    to_numpy,
)
from tablehaul.columnar.cells import Cell
from tablehaul.layout.lines import Row
from tablehaul.layout.outline import Block
from tablehaul.layout.totals import NAMING_COLUMNS, total_name

Item = TypeVar("Item")
MergedDown = tuple[tuple[int, int], ...]
"""Column and last line of each cell of a row that is merged downwards."""

# A block ends at this size, which counts its characters and a few more for each cell.
_BLOCK_SIZE, _CELL_SIZE = 800_000, 12


class GridRow(NamedTuple):
    line: int
    cells: list[Cell]
    raw: str = ""
    """The row's text in the file, which is kept if the row is rejected."""
    merged_down: MergedDown = ()


@dataclass(eq=False)
class CellBlock:
    """Rows of any widths. A cell's *place* is its index in `codes` and `texts`."""

    lines: Sequence[int]
    widths: Array
    codes: Array
    """The type of each cell."""
    texts: pa.Array
    merged_down: Sequence[MergedDown]
    raws: Sequence[str] = ()
    """Each row's text in the file, if the format keeps it for rejects."""
    is_trimmed: Array | None = None
    """Whether each cell's text had blanks around it."""

    @classmethod
    def of(cls, rows: Sequence[GridRow]) -> "CellBlock":
        lines, cells, raws, merged_down = zip(*rows, strict=True)
        flat = list(chain.from_iterable(cells))
        codes = np.frombuffer(bytes(map(itemgetter(0), flat)), np.uint8)
        texts = from_texts(list(map(itemgetter(1), flat)))
        return cls(lines, np.fromiter(map(len, cells), int), codes, texts, merged_down, raws)

    @cached_property
    def edges(self) -> Array:
        """The place of each row's first cell, followed by the number of cells."""
        return np.concatenate([[0], np.cumsum(self.widths)])

    @cached_property
    def counts(self) -> Array:
        """The number of filled cells in each row."""
        return self.count_by_row(np.diff(string_parts(self.texts)[0]) > 0)

    @cached_property
    def are_blank(self) -> list[bool]:
        return [not count for count in self.counts.tolist()]

    @cached_property
    def rows(self) -> list[Row]:
        """The texts of each row."""
        texts = self.texts.to_pylist()
        return [texts[start:end] for start, end in pairwise(self.edges.tolist())]

    def count_by_row(self, marks: Array) -> Array:
        """Return how many cells of each row are marked."""
        return np.diff(np.concatenate([[0], np.cumsum(marks)])[self.edges])

    def find(self, row: Row) -> Array:
        """Return the indexes of the rows that have these very texts."""
        found = np.flatnonzero(self.widths == len(row))
        for column, text in enumerate(row):
            if len(found):
                texts = self.texts.take(from_numpy(self.edges[found] + column))
                found = found[equal_to(texts, text)]
        return found

    @cached_property
    def measures(self) -> Array:
        """The four arrays of an outline's `Block`."""
        offsets, data = string_parts(self.texts)
        is_numeral = np.diff(offsets) > 0
        ends = data[np.stack([offsets[:-1][is_numeral], offsets[1:][is_numeral] - 1])]
        is_numeral[is_numeral] = ((ends >= ord("0")) & (ends <= ord("9"))).any(axis=0)
        columns = np.arange(len(self.codes)) - np.repeat(self.edges[:-1], self.widths)
        is_total = columns < NAMING_COLUMNS
        names = self.texts.filter(from_numpy(is_total)).dictionary_encode()
        verdicts = np.array([total_name([name]) != "" for name in names.dictionary.to_pylist()])
        is_total[is_total] = verdicts[to_numpy(names.indices, np.int32)]
        return np.stack([self.widths, self.counts, *map(self.count_by_row, (is_numeral, is_total))])


BlockRow = tuple[CellBlock, int]
"""A row, as its block and its index there."""


def texts_of(row: BlockRow) -> Row:
    return row[0].rows[row[1]]


def batched_rows(
    rows: Iterable[Item], measure: Callable[[Item], tuple[int, int]]
) -> Iterator[list[Item]]:
    """Yield the rows of one block at a time. `measure` gives a row's cells and characters."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        cells, characters = measure(row)
        size += _CELL_SIZE * (cells + 1) + characters
        if size >= _BLOCK_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def block_rows(grid: Iterable[CellBlock] | Iterable[GridRow]) -> Iterator[BlockRow]:
    """Yield a grid's rows. Those that come one by one are gathered into blocks."""

    def measure(row: GridRow) -> tuple[int, int]:
        return len(row.cells), len(row.raw) or sum(map(len, map(itemgetter(1), row.cells)))

    for kind, group in groupby(grid, type):
        items: Iterable[Any] = group
        if kind is GridRow:
            items = map(CellBlock.of, batched_rows(items, measure))
        for block in items:
            yield from zip(repeat(block), range(len(block.lines)))


def runs(rows: Iterable[BlockRow]) -> Iterator[tuple[CellBlock, slice]]:
    """Yield each block that these consecutive rows lie in, with their part of it."""
    for block, group in groupby(rows, itemgetter(0)):
        own = list(group)
        yield block, slice(own[0][1], own[-1][1] + 1)


def outline_block(rows: Sequence[BlockRow]) -> Block:
    widths, counts, numerals, totals = np.hstack([b.measures[:, part] for b, part in runs(rows)])
    return Block(
        widths, counts, numerals, totals > 0, lambda kept: ((texts_of(rows[n]), ()) for n in kept)
    )
