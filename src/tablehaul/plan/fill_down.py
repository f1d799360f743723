"""Filling empty cells with the value above them, one range of a table after another."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, equal_to, from_numpy, to_numpy
from tablehaul.columnar.cells import CELLS
from tablehaul.columnar.texts import as_texts
from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceBatch
from tablehaul.messages import Message
from tablehaul.records.base import Record


@dataclass(frozen=True)
class Above:
    """What a range needs of the records above it."""

    cells: dict[int, pa.Array] = field(default_factory=dict)
    """The last record's cell at each position that matters, as it was filled."""
    quoted: frozenset[int] = frozenset()
    """The positions at which that cell was quoted."""
    is_lost: bool = False
    """Whether a malformed record lay at an unknown place, so that no run is certain any more."""


class FillDown(Record):
    """The columns of one table that are filled."""

    asked: list[int]
    """The positions of --fill-down."""
    continued: list[int]
    """The positions that the format names. Each one's runs lie within those to its left."""
    group: int | None
    """The position of a report's group label, which no `continued` run crosses."""

    def apply(self, source: SourceBatch, above: Above) -> tuple[SourceBatch, Above]:
        """Return the filled records, and what the next range needs of them."""
        if above.is_lost or (source.rejects and not source.locate):
            self._check_not_asked(source)
            return source, Above(is_lost=True)
        count, columns = source.rows.num_rows, source.rows.columns
        # The malformed record may have begun a new run, so it ends the one before it.
        is_cut = _follows_reject(source)
        if not count:
            return source, Above() if is_cut[0] else above
        # Index 0 is the record above, from here on.
        is_cut, ends_cut = np.append(True, is_cut[:-1]), is_cut[-1]
        begins_run, cells = is_cut.copy(), {}
        if self.group is not None:
            labels = _below(above, self.group, columns[self.group])
            codes = as_texts(labels).dictionary_encode(null_encoding="encode").indices
            begins_run[1:] |= np.diff(to_numpy(codes, np.int32)) != 0
            cells[self.group] = labels.take(from_numpy(np.array([count])))
        quoted = np.zeros((len(columns), count + 1), bool)
        quoted[list(above.quoted), 0] = True
        if source.quoted is not None:
            quoted[:, 1:] = source.quoted
        for position in sorted({*self.asked, *self.continued}):
            values = _below(above, position, columns[position])
            has_value = _has_value(values)
            if position in self.continued:
                begins_run |= has_value
            is_own = (is_cut | has_value) if position in self.asked else begins_run
            origins = np.maximum.accumulate(np.arange(count + 1) * is_own)
            # A cell with no value above it stays as it is.
            origins = np.where(has_value[origins], origins, np.arange(count + 1))
            columns[position] = values.take(from_numpy(origins[1:]))
            cells[position] = values.take(from_numpy(origins[-1:]))
            quoted[position] = quoted[position, origins]
        filled = replace(
            source,
            rows=pa.RecordBatch.from_arrays(columns, source.rows.schema.names),
            quoted=quoted[:, 1:] if quoted.any() else None,
        )
        last_quoted = frozenset(position for position in cells if quoted[position, -1])
        return filled, Above() if ends_cut else Above(cells, last_quoted)

    def _check_not_asked(self, source: SourceBatch) -> None:
        if self.asked:
            first = source.rejects[0]
            raise TablehaulError(
                Message.of(
                    "{file}: line {line:,} is malformed, with {reason}, so {--fill-down} cannot"
                    " tell which rows continue it.",
                    file=first.file,
                    line=first.line,
                    reason=first.reason,
                ),
                "Repair that record.",
            )


def _follows_reject(source: SourceBatch) -> Array:
    """Return which rows come straight after a malformed record, and then whether the end does."""
    count = source.rows.num_rows
    mask = np.zeros(count + 1, bool)
    if source.rejects and source.locate:
        # Locating a row is slow, so all the rejects are placed by one binary search.
        lines = np.array([reject.line for reject in source.rejects])
        before = np.zeros(len(lines), np.int64)
        for bit in reversed(range(count.bit_length())):
            tried = np.minimum(before + (1 << bit), count)
            found = np.array([line for line, _ in source.locate(tried - 1)])
            before = np.where(found < lines, tried, before)
        mask[before] = True
    return mask


def _below(above: Above, position: int, values: pa.Array) -> pa.Array:
    """Return a column's values, after the cell above them."""
    cell = above.cells.get(position)
    if cell is None or cell.null_count:
        cell = pa.nulls(1, values.type)
    elif values.type == pa.null():
        values = pa.nulls(len(values), cell.type)
    return pa.concat_arrays([cell, values])


def _has_value(values: pa.Array) -> Array:
    is_valid = to_numpy(values.is_valid(), bool)
    is_text = values.type in (pa.string(), CELLS)
    return is_valid & ~equal_to(as_texts(values), "") if is_text else is_valid
