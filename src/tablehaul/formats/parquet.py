"""Parquet, read with its types and in batches of bounded size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tablehaul.columnar.arrays import from_texts, to_numpy, validity
from tablehaul.columnar.intervals import intervals
from tablehaul.columnar.texts import as_texts
from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import FileHead
from tablehaul.formats.spool.arrow_format import (
    MAX_READ_ROWS,
    ArrowFormat,
    checked,
    empty_batch,
    leaves,
    longest_in_dictionaries,
)
from tablehaul.formats.spool.writer import FRAME_BYTES

# Some encodings tell nothing about the length of their values. These are read in smaller steps.
_BLIND_VALUE_BYTES = FRAME_BYTES // 256


class Parquet(ArrowFormat):
    title = "Parquet"

    def recognizes(self, head: FileHead) -> bool:
        return head.data.startswith(b"PAR1") and head.data[4:5] < b" "

    def batches(self, name: str, path: Path) -> Iterator[pa.RecordBatch]:
        with _open(path) as file, _open(path, coerce_int96_timestamp_unit="us") as in_microseconds:
            has_int96 = in_microseconds.schema_arrow != file.schema_arrow
            interval_names = {c.path for c in file.schema if c.converted_type == "INTERVAL"}
            yield _with_intervals(checked(empty_batch(file.schema_arrow)), interval_names)
            for group in range(file.num_row_groups):
                rows = _rows_a_read(path, file, group)
                others = in_microseconds.iter_batches(rows, [group], use_threads=False)
                for batch in map(checked, file.iter_batches(rows, [group], use_threads=False)):
                    if has_int96:
                        batch = _with_far_timestamps(name, batch, checked(next(others)))
                    yield _with_intervals(batch, interval_names)


def _open(path: Path, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False, **options)


def _rows_a_read(path: Path, file: pq.ParquetFile, group: int) -> int:
    """Return how many rows of a row group take about as much memory as a frame.

    A dictionary stores a long value once, however many rows have it, so its longest is looked up.
    """
    metadata = file.metadata.row_group(group)
    chunks = [metadata.column(index) for index in range(metadata.num_columns)]
    total = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
    for index, chunk in enumerate(chunks):
        most_bytes = chunk.total_uncompressed_size * chunk.num_values
        if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
            total += file.schema.column(index).length * chunk.num_values
        elif chunk.physical_type == "BYTE_ARRAY" and most_bytes > FRAME_BYTES:
            total += _longest_repeated_value(path, file, group, chunk) * chunk.num_values
    return int(np.clip(FRAME_BYTES * metadata.num_rows // max(1, total), 1, MAX_READ_ROWS))


def _longest_repeated_value(
    path: Path, file: pq.ParquetFile, group: int, chunk: pq.ColumnChunkMetaData
) -> int:
    """Return the bytes of the longest value that the chunk's own size may count only once."""
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        return _BLIND_VALUE_BYTES
    if not any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
        return 0
    column = [chunk.path_in_schema]
    with _open(path, metadata=file.metadata, read_dictionary=column) as probe:
        first_row = next(probe.iter_batches(1, [group], column, use_threads=False))
    lengths = map(longest_in_dictionaries, first_row.columns)
    return max(filter(None, lengths), default=_BLIND_VALUE_BYTES)


def _with_far_timestamps(
    name: str, batch: pa.RecordBatch, in_microseconds: pa.RecordBatch
) -> pa.RecordBatch:
    """Correct the INT96 timestamps outside the years 1677 to 2262, at which nanoseconds wrap."""
    for index, (fine, coarse) in enumerate(
        zip(batch.columns, in_microseconds.columns, strict=True)
    ):
        pairs = [
            (to_numpy(nanoseconds.drop_null(), np.int64), to_numpy(other.drop_null(), np.int64))
            for nanoseconds, other in zip(leaves(fine), leaves(coarse), strict=True)
            if nanoseconds.type != other.type
        ]
        if all((nanoseconds // 1000 == other).all() for nanoseconds, other in pairs):
            continue
        # Both sides of this comparison wrap alike.
        if not all((nanoseconds == other * 1000).all() for nanoseconds, other in pairs):
            coarse = _with_nanoseconds(name, fine, coarse)
        batch = batch.set_column(index, batch.schema.names[index], coarse)
    return batch


def _with_nanoseconds(name: str, fine: pa.Array, coarse: pa.Array) -> pa.Array:
    """Return timestamps as text, since no Arrow type has both their years and their digits."""
    if pa.types.is_nested(coarse.type):
        raise TablehaulError(
            f"{name} has nested INT96 timestamps with both nanoseconds and far years.",
            "Write it again with timestamps in microseconds.",
        )
    rests = (to_numpy(fine, np.int64) - to_numpy(coarse, np.int64) * 1000).tolist()
    texts = [
        f"{text}{rest:03}" for text, rest in zip(as_texts(coarse).to_pylist(), rests, strict=True)
    ]
    return from_texts(texts, validity(coarse))


def _with_intervals(batch: pa.RecordBatch, names: set[str]) -> pa.RecordBatch:
    """Decode Parquet's intervals, which Arrow leaves as bytes: months, days and milliseconds."""
    for index, (name, values) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        if name in names and values.type == pa.binary(12):
            words = np.frombuffer(values.buffers()[1], "<u4", 3 * len(values)).astype(np.int64)
            months, days, milliseconds = words.reshape(-1, 3).T
            decoded = intervals(months, days, milliseconds * 1000, validity(values))
            batch = batch.set_column(index, name, decoded)
    return batch
