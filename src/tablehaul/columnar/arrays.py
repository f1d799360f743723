"""Views between Arrow and NumPy, without copies.

`pa.array` would do for some of these, but it imports pandas wherever that is installed.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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


def from_texts(texts: Sequence[str], valid: Array | None = None) -> pa.Array:
    """Return Python strings as a string array."""
    encoded = list(map(str.encode, texts))
    data = b"".join(encoded)
    assert len(data) < 1 << 31, "kernels trust the offsets"
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    return strings(offsets, data, valid)


def with_nulls(values: pa.Array, is_null: Array) -> pa.Array:
    """Return the values, with nulls in the marked places."""
    return values.take(from_numpy(np.arange(len(values)), valid=~is_null))


def equal_to(texts: pa.Array, text: str) -> Array:
    """Return which of the texts are this one. A null is not."""
    matches = to_numpy(pc.equal(texts, scalar(text)), bool)
    return matches if (valid := validity(texts)) is None else matches & valid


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
