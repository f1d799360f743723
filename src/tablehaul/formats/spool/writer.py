"""Writing of a table into a spool, from rows of cells or from Arrow batches."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import string_parts
from tablehaul.columnar.cells import Cell, from_cells
from tablehaul.columnar.column_types import column_type_for
from tablehaul.formats.encoding import nul_warnings
from tablehaul.formats.spool.arrow_values import count_nuls, simplify, without_nuls
from tablehaul.formats.spool.table import FRAME_HEADER, SpooledTable
from tablehaul.messages import MessageLike
from tablehaul.records.base import key_of
from tablehaul.records.files import StampedFile
from tablehaul.runtime.disk import DiskBudget, sync_to_disk
from tablehaul.runtime.progress import Advance

# A frame is written once it has this many bytes or values. Unless it is one row, it has no more
# than twice the bytes.
FRAME_BYTES = 4_000_000
FRAME_VALUES = 500_000
_CELL_BYTES = 3


class Spool:
    """The cache folder that takes the tables of one file."""

    def __init__(self, folder: Path, name: str, source_sha256: str, advance: Advance) -> None:
        self._folder = folder
        self._budget = DiskBudget(folder, f"Reading {name}")
        self._advance = advance
        self._tables = 0
        self.source_sha256 = source_sha256

    @contextmanager
    def table(self, name: str) -> Iterator["TableWriter"]:
        """Begin a table, which the writer's `finish` returns within the block."""
        self._tables += 1
        with TableWriter(self, name, self._folder / f"table-{self._tables}") as writer:
            yield writer

    def spend(self, size: int) -> None:
        """Account for bytes that are about to be written."""
        self._budget.spend(size)
        self._advance(size)

    def refund(self, size: int) -> None:
        """Account for bytes that have been deleted."""
        self._budget.spend(-size)


class TableWriter(ExitStack):
    """Writer of one table, which takes its lines in order.

    Call `begin_records`, then `reject` and either `add_batch`, or `add_row` and `add_cells`, as
    often as needed, and `finish`.
    """

    def __init__(self, spool: Spool, name: str, path: Path) -> None:
        super().__init__()
        self._spool = spool
        self._name = name
        self._path = path
        self._file = self.enter_context(path.open("wb"))
        self._begin_table()

    def _begin_table(self) -> None:
        self._digest = hashlib.sha256()
        self._nul_count = 0
        self._names: list[str] = []
        self._declared_types: list[str | None] = []
        self._last_reject = (0, -1)
        self._begin_frame()

    def _begin_frame(self) -> None:
        # The cells are kept row after row, as plain values that the garbage collector ignores.
        self._cell_types = bytearray()
        self._cell_texts: list[str] = []
        self._batches: list[pa.RecordBatch] = []
        self._rejects: list[tuple[int, str, str, int, bool]] = []
        self._bytes = self._values = 0
        self._is_typed = False

    def begin_records(self, names: list[str], types: list[str | None] | None = None) -> None:
        """Set the columns' names, and the types that the format declares for them."""
        self._names = [name.replace("\0", "") for name in names]
        self._declared_types = types or [None] * len(names)
        self._nul_count += "".join(names).count("\0")

    def add_row(self, cells: list[Cell]) -> None:
        """Take a record with a cell for each column.

        Text that is not valid Unicode raises UnicodeError, and the record is not taken.
        """
        cell_types, texts = zip(*cells, strict=True)
        data = "".join(texts).encode()
        if b"\0" in data:
            self._nul_count += data.count(b"\0")
            texts = tuple(text.replace("\0", "") for text in texts)
        self._cell_types.extend(cell_types)
        self._cell_texts.extend(texts)
        self._grow(len(data) + _CELL_BYTES * len(cells), len(cells))

    def add_cells(self, columns: list[pa.Array]) -> None:
        """Take many records, given each column's cells. No cell may have a NUL.

        Frames end where `add_row` would end them, so the content key is the same either way.
        """
        if self._cell_types:
            self._batches.append(self._batch_of_rows())
        batch, width = pa.RecordBatch.from_arrays(columns, self._names), len(columns)
        sizes = np.arange(batch.num_rows + 1) * (_CELL_BYTES * width)
        for cells in columns:
            sizes += string_parts(cells.field("cell_text"))[0]
        start = 0
        while start < batch.num_rows:
            by_bytes = int(np.searchsorted(sizes, sizes[start] + FRAME_BYTES - self._bytes))
            by_values = start - (self._values - FRAME_VALUES) // width
            stop = min(by_bytes, by_values, batch.num_rows)
            self._batches.append(batch.slice(start, stop - start))
            self._grow(int(sizes[stop] - sizes[start]), (stop - start) * width)
            start = stop

    def reject(self, line: int, raw: str, reason: str, *, is_short: bool = False) -> None:
        """Take a malformed record."""
        self._nul_count += raw.count("\0")
        last_line, last_ordinal = self._last_reject
        self._last_reject = line, last_ordinal + 1 if line == last_line else 0
        self._rejects.append((line, raw.replace("\0", ""), reason, self._last_reject[1], is_short))
        self._grow(len(raw) + len(reason), len(self._names))

    def add_batch(self, batch: pa.RecordBatch) -> None:
        """Take typed records, in columns of any Arrow type."""
        if batch.nbytes > FRAME_BYTES and batch.num_rows > 1:
            self.add_batch(batch.slice(0, batch.num_rows // 2))
            self.add_batch(batch.slice(batch.num_rows // 2))
            return
        columns = list(map(simplify, batch.columns))
        if nuls := sum(map(count_nuls, columns)):
            self._nul_count += nuls
            columns = list(map(without_nuls, columns))
        batch = pa.RecordBatch.from_arrays(columns, self._names)
        if self._batches and batch.schema != self._batches[0].schema:
            self._write_frame()
        self._declared_types = [
            declared or column_type_for(arrow_type)
            for declared, arrow_type in zip(self._declared_types, batch.schema.types, strict=True)
        ]
        if batch.num_rows:
            self._batches.append(batch)
            self._is_typed = True
            self._grow(batch.nbytes, batch.num_rows * batch.num_columns)

    def finish(
        self, findings: list[str], warnings: list[MessageLike], **facts: Any
    ) -> SpooledTable:
        """Close the file, and return the table. `facts` are its other fields."""
        self._write_frame()
        self.close()
        sync_to_disk(self._path)
        described = [self._names, self._declared_types, facts.get("title"), facts.get("set_aside")]
        described += facts.get("declared_keys", ())
        return SpooledTable(
            name=self._name,
            sha256=self._spool.source_sha256,
            content_key=key_of(self._digest.hexdigest(), described),
            names=self._names,
            declared_types=self._declared_types,
            findings=findings,
            warnings=nul_warnings(self._nul_count) + warnings,
            spool=StampedFile.of(self._path),
            **facts,
        )

    def start_again(self) -> None:
        """Forget all that has been taken."""
        self._spool.refund(self._file.tell())
        self._file.seek(0)
        self._file.truncate()
        self._begin_table()

    def _grow(self, size: int, values: int) -> None:
        self._bytes += size
        self._values += values
        if self._bytes >= FRAME_BYTES or self._values >= FRAME_VALUES:
            self._write_frame()

    def _batch_of_rows(self) -> pa.RecordBatch:
        """Return the rows that `add_row` has taken since the last call."""
        width, cell_types, texts = len(self._names), self._cell_types, self._cell_texts
        self._cell_types, self._cell_texts = bytearray(), []
        columns = [from_cells(cell_types[n::width], texts[n::width]) for n in range(width)]
        return pa.RecordBatch.from_arrays(columns, self._names)

    def _write_frame(self) -> None:
        if self._cell_types:
            self._batches.append(self._batch_of_rows())
        if self._batches:
            batch = pa.concat_batches(self._batches)
        elif self._rejects:
            batch = pa.RecordBatch.from_arrays([pa.nulls(0)] * len(self._names), self._names)
        else:
            return
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream_writer:
            stream_writer.write_batch(batch)
        stream = sink.getvalue()
        # Arrow's bytes under a null may differ between runs, so there the source stands for them.
        self._digest.update(self._spool.source_sha256.encode() if self._is_typed else stream)
        # Arrow's buffers are aligned only if each frame's size is a multiple of eight.
        rejects = json.dumps(self._rejects).encode()
        rejects += b" " * (-len(rejects) % 8)
        self._digest.update(rejects)
        self._spool.spend(len(stream) + len(rejects))
        header = FRAME_HEADER.pack(batch.num_rows, len(stream), len(rejects))
        self._file.writelines([header, stream, rejects])
        self._begin_frame()
