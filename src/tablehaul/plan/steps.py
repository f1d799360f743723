"""The steps that give a file's records other columns: splitting one, and unpivoting several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import (
    Array,
    equal_to,
    from_numpy,
    from_texts,
    scalar,
    to_numpy,
    with_nulls,
)
from tablehaul.columnar.cells import CellType, cells_of
from tablehaul.columnar.mixed import interleaved
from tablehaul.columnar.texts import as_texts
from tablehaul.formats.contract import SourceBatch
from tablehaul.infer.marks import NULL_WORDS
from tablehaul.options import Reading
from tablehaul.records.base import Record

Item = TypeVar("Item")


@dataclass
class Reshaped(SourceBatch):
    """A range's records as the rows of their table."""

    added: int = 0
    """How many more rows than records there are, with any that have been rejected since."""


class Step(Record):
    """New columns that take the place of the first of some old ones."""

    positions: list[int]
    """The old columns, in ascending order."""
    names: list[str]
    """The new columns."""

    def spliced(self, old: Sequence[Item], new: Sequence[Item]) -> list[Item]:
        """Return a list with an item for each column after the step."""
        taken, first = set(self.positions), self.positions[0]
        rest = [item for position, item in enumerate(old) if position not in taken]
        return [*rest[:first], *new, *rest[first:]]

    def _with_columns(
        self, source: Reshaped, rows: Array | None, new: list[pa.Array], quoted: list[Array]
    ) -> Reshaped:
        """Return these rows, or all, of the columns that stay, with the new columns among them."""
        origins = self.spliced(range(source.rows.num_columns), [-1] * len(new))
        is_trimmed, old, made = source.is_trimmed, source.rows.columns, iter(new)
        indexes = None if rows is None else from_numpy(rows)
        columns = [
            next(made) if origin < 0 else old[origin] if rows is None else old[origin].take(indexes)
            for origin in origins
        ]
        mask = None
        if source.quoted is not None:
            mask = source.quoted[origins] if rows is None else source.quoted[origins][:, rows]
            mask[self.positions[0] :][: len(new)] = quoted or False
        names = self.spliced(source.rows.schema.names, self.names)
        return replace(
            source,
            rows=pa.RecordBatch.from_arrays(columns, names),
            quoted=mask,
            is_trimmed=is_trimmed and (lambda n: origins[n] >= 0 and is_trimmed(origins[n])),
        )


class Split(Step):
    """A column whose values are each several, with a separator between them."""

    separator: str
    reason: str
    """Why a record with another number of parts is rejected."""

    def misfits(self, source: Reshaped, reading: Reading) -> tuple[Array, Array]:
        """Return which rows have too few parts, and which too many."""
        parts = self._parts(source, reading)
        counts = np.diff(to_numpy(parts.offsets, np.int32))
        is_short = (counts > 0) & (counts < len(self.names)) & (not reading.pad_short_rows)
        return is_short, counts > len(self.names)

    def apply(self, source: Reshaped, reading: Reading) -> Reshaped:
        parts = self._parts(source, reading)
        edges, values = to_numpy(parts.offsets, np.int32), pc.utf8_trim_whitespace(parts.values)
        new = [
            _to_infer(values.take(from_numpy(edges[:-1] + n, valid=np.diff(edges) > n)), source)
            for n in range(len(self.names))
        ]
        return self._with_columns(source, None, new, [])

    def _parts(self, source: Reshaped, reading: Reading) -> pa.Array:
        """Return a list of each value's parts. A NULL has none."""
        texts = as_texts(source.rows.column(self.positions[0]))
        nulls = [equal_to(texts, null) for null in ("", *NULL_WORDS, *reading.null)]
        return pc.split_pattern(with_nulls(texts, np.logical_or.reduce(nulls)), self.separator)


class Unpivot(Step):
    """Columns that become rows, each with a column's name and its value."""

    labels: list[str]
    """The old columns' names."""

    def apply(self, source: Reshaped, labels: list[str]) -> Reshaped:
        """Return a row for each record and column, in that order, with the names as `labels`."""
        count, width = source.rows.num_rows, len(self.positions)
        rows, places = np.repeat(np.arange(count), width), np.tile(np.arange(width), count)
        names = _to_infer(from_texts(labels).take(from_numpy(places)), source)
        values = interleaved([source.rows.column(position) for position in self.positions])
        quoted = []
        if source.quoted is not None:
            quoted = [np.zeros(len(rows), bool), source.quoted[self.positions].T.ravel()]
        return replace(
            self._with_columns(source, rows, [names, values], quoted),
            indexes=None if source.indexes is None else source.indexes[rows] * width + places,
            added=len(rows) - count,
        )


def _to_infer(texts: pa.Array, source: SourceBatch) -> pa.Array:
    """Return texts as a column of this batch, which is inferred as delimited text is."""
    texts = texts.fill_null(scalar(""))
    if source.is_text:
        return texts
    return cells_of((~equal_to(texts, "") * CellType.UNTYPED).astype(np.uint8), texts)
