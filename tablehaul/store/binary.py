"""Arrow batches in PostgreSQL's binary COPY format, which saves the server a third of its work.

A row is a count of fields, and a field is its length (-1 for NULL) and its bytes, big-endian.
"""

import struct
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.read.arrays import (
    Array,
    from_numpy,
    scalar,
    string_parts,
    strings,
    to_numpy,
    validity,
)
from tablehaul.read.decimals import DECIMAL, POWERS_OF_TEN, parts_of
from tablehaul.read.moments import MICROSECONDS_A_DAY

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_NULL = b"\xff\xff\xff\xff"
_DAYS_1970_TO_2000 = 10_957
_NEGATIVE = 0x4000
_GROUP = np.uint64(10_000)


class _Fixed(NamedTuple):
    """Parts that have the same width in every row, each a constant or one number a row."""

    parts: list[tuple[str, Array | int]]


def encode(batch: pa.RecordBatch) -> list[bytes | pa.Buffer]:
    count = batch.num_rows
    pieces = [_Fixed([(">i2", batch.num_columns)])]
    for column in batch.columns:
        pieces += _pieces(column)
    # Joining costs by the piece, so neighbours of fixed width are packed into one beforehand.
    arrays = []
    for is_fixed, run in groupby(pieces, lambda piece: isinstance(piece, _Fixed)):
        if is_fixed:
            arrays.append(_pack(_Fixed([part for piece in run for part in piece.parts]), count))
        else:
            arrays += run
    rows = pc.binary_join_element_wise(
        *arrays, _nothing(), null_handling="replace", null_replacement=_NULL
    )
    return [_HEADER, pa.py_buffer(string_parts(rows)[1]), _TRAILER]


def _nothing() -> pa.Scalar:
    return _binary(np.zeros(2, np.int32), b"", None)[0]


def _binary(offsets: Array, data: Array | bytes, valid: Array | None) -> pa.Array:
    return strings(offsets, data, valid).view(pa.binary())


def _pack(fixed: _Fixed, count: int, valid: Array | None = None) -> pa.Array:
    constants = tuple(values if isinstance(values, int) else 0 for _, values in fixed.parts)
    template = np.array([constants], [("", kind) for kind, _ in fixed.parts])
    rows = np.frombuffer(bytearray(template.tobytes()) * count, template.dtype)
    for name, (_, values) in zip(rows.dtype.names or (), fixed.parts, strict=True):
        if not isinstance(values, int):
            rows[name] = values
    return _binary(np.arange(count + 1, dtype=np.int32) * rows.itemsize, rows.view(np.uint8), valid)


def _pieces(column: pa.Array) -> Iterator[_Fixed | pa.Array]:
    valid = validity(column)
    if column.type == pa.json_():
        # jsonb's binary form is a version byte and the text.
        version = scalar("\x01").cast(pa.binary())
        column = pc.binary_join_element_wise(version, column.storage.view(pa.binary()), _nothing())
        column = column.view(pa.string())
    if column.type == pa.string():
        lengths = np.diff(string_parts(column)[0])
        yield _Fixed([(">i4", lengths if valid is None else np.where(valid, lengths, -1))])
        text = column.view(pa.binary())
        yield text if valid is None else pc.coalesce(text, _nothing())
    elif column.type == DECIMAL:
        yield _numeric(column)
    else:
        values = _numbers(column)
        fixed = _Fixed([(">i4", values.itemsize), (values.dtype.newbyteorder(">").str, values)])
        yield fixed if valid is None else _pack(fixed, len(column), valid)


def _numbers(column: pa.Array) -> Array:
    if column.type == pa.bool_():
        return to_numpy(column, bool).view(np.uint8)
    # A double's bits are sent as they are, so it can pass for an integer.
    values = to_numpy(column, f"i{column.type.byte_width}")
    if pa.types.is_date(column.type):
        return values - _DAYS_1970_TO_2000
    if pa.types.is_timestamp(column.type):
        return values - _DAYS_1970_TO_2000 * MICROSECONDS_A_DAY
    return values


def _numeric(column: pa.Array) -> _Fixed | pa.Array:
    """A numeric is a count of base-10,000 digits, the first one's weight, a sign, the scale to
    show, and the digits. The server strips leading zeros, so all rows can have the same count."""
    negative, digits, long_digits, scale, valid = parts_of(column)
    # Most columns have one scale, and then much of a row is constant.
    places: Any = int(scale[0]) if scale.min() == scale.max() else scale
    # The last group is filled up with zeros, so that the point falls between two groups.
    padding = -places & 3
    split = POWERS_OF_TEN[4 - padding]
    rest = digits // split
    groups = [(digits - rest * split) * POWERS_OF_TEN[padding]]
    while rest.any():
        higher = rest // _GROUP
        groups.append(rest - higher * _GROUP)
        rest = higher
    fixed = _Fixed(
        [
            (">i4", 8 + 2 * len(groups)),
            (">i2", len(groups)),
            (">i2", len(groups) - 1 - ((places + padding) >> 2)),
            (">i2", negative * np.int16(_NEGATIVE) if negative.any() else 0),
            (">i2", places * (places > 0)),
            *((">i2", group) for group in reversed(groups)),
        ]
    )
    if long_digits.null_count == len(column):
        return fixed if valid is None else _pack(fixed, len(column), valid)
    is_long = to_numpy(long_digits.is_valid(), bool)
    texts = long_digits.drop_null().to_pylist()
    fields = list(map(_long_numeric, negative[is_long].tolist(), texts, scale[is_long].tolist()))
    offsets = np.cumsum([0, *map(len, fields)], dtype=np.int32)
    replacements = _binary(offsets, b"".join(fields), None)
    return pc.replace_with_mask(_pack(fixed, len(column), valid), from_numpy(is_long), replacements)


def _long_numeric(negative: bool, digits: str, scale: int) -> bytes:
    padding = -scale % 4
    digits = digits.lstrip("0") + "0" * padding
    digits = digits.zfill(len(digits) + -len(digits) % 4)
    groups = [int(digits[start : start + 4]) for start in range(0, len(digits), 4)]
    weight = len(groups) - 1 - (scale + padding) // 4
    head = (8 + 2 * len(groups), len(groups), weight, negative * _NEGATIVE, max(scale, 0))
    return struct.pack(f">iHhHH{len(groups)}H", *head, *groups)
