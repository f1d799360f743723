"""Views between Arrow and NumPy, without copies.

`pa.array` would do for some of these, but it imports pandas wherever that is installed.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Item = TypeVar("Item")

_GROUP_VALUES = 65_536


def bitmap(mask: Array | None) -> pa.Buffer | None:
    """The validity buffer for a mask, or nothing if every value is valid."""
    if mask is None or mask.all():
        return None
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def from_numpy(values: Array, kind: pa.DataType = None, valid: Array | None = None) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [bitmap(valid), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(values: pa.Array, dtype: DTypeLike) -> Array:
    """A fixed-width array's values. What stands in the place of a null is arbitrary."""
    if dtype is bool:
        return _bits(values, 1)
    return np.frombuffer(values.buffers()[1], dtype, values.offset + len(values))[values.offset :]


def validity(values: pa.Array) -> Array | None:
    return _bits(values, 0) if values.null_count else None


def _bits(values: pa.Array, buffer: int) -> Array:
    bits = np.unpackbits(np.frombuffer(values.buffers()[buffer], np.uint8), bitorder="little")
    return bits[values.offset : values.offset + len(values)].view(bool)


def string_parts(values: pa.Array) -> tuple[Array, Array]:
    """The offsets and the bytes of a string array."""
    _, offsets, data = values.buffers()
    edges = np.frombuffer(offsets, np.int32, values.offset + len(values) + 1)[values.offset :]
    return edges, np.frombuffer(data, np.uint8, edges[-1])


def strings(offsets: Array, data: Array | bytes, valid: Array | None = None) -> pa.Array:
    buffers = [bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def own_copy(values: pa.Array) -> pa.Array:
    """A column of text is a slice, which keeps the text of all the other columns alive."""
    return pa.concat_arrays([values])


def runs_of(batch: pa.RecordBatch) -> Iterator[tuple[pa.Array, int]]:
    """Short neighbouring columns of one type, end to end, and how many they are."""
    for _, run in groupby(batch.columns, lambda column: column.type):
        for columns in in_groups(list(run), batch.num_rows):
            yield pa.concat_arrays(columns) if columns[1:] else columns[0], len(columns)


def in_groups(columns: list[Item], rows: int) -> Iterator[list[Item]]:
    """As many at a time as stay in the processor's cache."""
    size = max(1, _GROUP_VALUES // max(1, rows))
    for start in range(0, len(columns), size):
        yield columns[start : start + size]


def repeated(text: str, count: int) -> pa.Array:
    data = text.encode()
    assert len(data) * count < 1 << 31, "kernels trust the offsets"
    return strings(np.arange(count + 1, dtype=np.int32) * len(data), data * count)


def scalar(text: str) -> pa.Scalar:
    return repeated(text, 1)[0]
