"""Base class of the formats that Arrow reads, with their types."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.formats.contract import OpenRequest
from tablehaul.formats.spool.arrow_values import simplify
from tablehaul.formats.spool.format import SpooledFormat, reporting_damage
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import FRAME_BYTES, Spool

# A file's sizes give at most the average row, so no read takes more rows than this.
MAX_READ_ROWS = 8_192
# Prefix of the column in which pandas stores an index without a name.
_UNNAMED_INDEX = "__index_level_"


class ArrowFormat(SpooledFormat):
    """A format of one typed table, whose batches are validated before they are used."""

    title: str

    @abstractmethod
    def batches(self, name: str, path: Path) -> Iterator[pa.RecordBatch]:
        """Yield at least one batch, each by way of `checked`. Arrow's errors mean damage."""

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable]:
        name = request.data.name
        with spool.table(name) as writer:
            for index, batch in enumerate(self._read(name, request.data.file.path)):
                if not index:
                    writer.begin_records(batch.schema.names)
                writer.add_batch(batch)
            yield writer.finish([f"format {self.title} (by its content)"], [])

    def _read(self, name: str, path: Path) -> Iterator[pa.RecordBatch]:
        with reporting_damage(name, self.title, pa.ArrowException, OSError, UnicodeError):
            yield from self.batches(name, path)


def checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Validate a batch, and return it without pandas' unnamed index."""
    batch.validate(full=True)
    names = batch.schema.names
    return batch.select([n for n, name in enumerate(names) if not name.startswith(_UNNAMED_INDEX)])


def in_slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yield a batch of any size in parts, whose dictionaries and views are spelled out."""
    longest = sum(longest_in_dictionaries(column) or 0 for column in batch.columns)
    rows = max(1, min(MAX_READ_ROWS, FRAME_BYTES // max(1, longest)))
    for start in range(0, batch.num_rows, rows):
        columns = batch.slice(start, rows).columns
        yield pa.RecordBatch.from_arrays(list(map(simplify, columns)), batch.schema.names)


def longest_in_dictionaries(values: pa.Array) -> int | None:
    """Return the bytes of the longest value that is stored once, however many rows have it."""
    dictionaries = [leaf.dictionary for leaf in leaves(values) if pa.types.is_dictionary(leaf.type)]
    lengths = [
        pc.max(pc.binary_length(texts)).as_py()
        for texts in map(simplify, dictionaries)
        if texts.type in (pa.string(), pa.binary())
    ]
    return max(filter(None, lengths), default=None)


def leaves(values: pa.Array) -> Iterator[pa.Array]:
    """Yield the arrays of plain values within an array of lists, maps or structs."""
    if pa.types.is_struct(values.type):
        for child in values.flatten():
            yield from leaves(child)
    elif pa.types.is_nested(values.type) and not pa.types.is_union(values.type):
        yield from leaves(values.values)
    else:
        yield values


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    """Return a batch without rows, from which a table takes its names and types."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
