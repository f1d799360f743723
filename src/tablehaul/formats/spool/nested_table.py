"""A table of --unnest: the records whose lists were taken out, or the items of such a list."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pydantic import Field

from tablehaul.columnar.arrays import from_numpy, to_numpy
from tablehaul.columnar.cells import cell_parts
from tablehaul.formats.contract import Range, SourceBatch
from tablehaul.formats.spool.table import FrameRange, SpooledTable
from tablehaul.messages import MessageLike
from tablehaul.options import Reading
from tablehaul.records.base import Record
from tablehaul.records.files import StampedFile


class Nesting(Record):
    """A table's place in its family, which is a root table and the tables of its lists."""

    root: str
    parent: str = ""
    path: str = ""
    """Where a child's list is in the root's records."""
    children: dict[str, str] = Field(default_factory=dict)
    """The path of each of a root's descendants, by table name."""
    key: list[str] = Field(default_factory=list)
    """A root's --key."""
    added: int = 0
    """Number of first columns that tablehaul adds as the key.

    They are a root's generated id, or a child's link to its parent and its position.
    """
    is_empty: bool = False
    """Whether a child has no items, and so none of the columns that options may name."""
    absence: MessageLike = ""
    """What to say if no record has the list, which may be misspelt."""


class NestedTable(SpooledTable):
    """A child's spool begins with the index of each item's parent in its file, and its position."""

    nesting: Nesting
    rows: int
    offset: int = 0
    """What to add to a root's row numbers for its ids, or to a child's indexes into `links`."""
    links: StampedFile | None = None
    """An Arrow file with the key of each of the parent's records, or nulls if it is not loaded."""

    @property
    def added_columns(self) -> int:
        return self.nesting.added

    @property
    def is_list(self) -> bool:
        return bool(self.nesting.parent)

    def read(self, records: Range, reading: Reading) -> SourceBatch:
        assert isinstance(records, FrameRange)
        batch = super().read(records, reading)
        columns = batch.rows.columns
        if self.nesting.parent:
            parents, positions = (cell_parts(cells)[1].cast(pa.int64()) for cells in columns[:2])
            columns = [*self._parent_keys(parents), positions, *columns[2:]]
        elif self.nesting.added:
            ids = np.arange(len(records.rows)) + records.first_row + self.offset
            columns = [from_numpy(ids), *columns]
        # A root's spool ends with a digest, which has a name only if the table gets it.
        rows = pa.RecordBatch.from_arrays(columns[: len(self.names)], self.names)
        return replace(batch, rows=rows)

    def _parent_keys(self, parents: pa.Array) -> list[pa.Array]:
        if not self.links:
            return [pa.nulls(len(parents))] * (self.nesting.added - 1)
        indexes = to_numpy(parents, np.int64) + self.offset
        first, last = int(indexes[0]), int(indexes[-1])
        with pa.memory_map(str(self.links.path)) as file:
            keys = pa.ipc.open_file(file).read_all().slice(first, last - first + 1)
            return [c.combine_chunks() for c in keys.take(from_numpy(indexes - first)).columns]
