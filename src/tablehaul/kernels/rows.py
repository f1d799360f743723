"""Write the rows of PostgreSQL's binary COPY format, some adjacent columns at a time.

The columns' values come end to end. `lengths` has the bytes of each, or -1 for NULL, and `cursors`
has the place in `out` where each row goes on.
"""

import numpy as np

from tablehaul.kernels.linking import kernel
from tablehaul.kernels.numbers import digits_in
from tablehaul.kernels.types import Bytes, Int32s, Int64s, UInt64s
from tablehaul.kernels.words import copy, put_int16, put_int32, put_int64

_NUMERIC_HEAD = 8
_NEGATIVE = 0x4000
_GROUP = np.uint64(10_000)


@kernel
def add_sizes(lengths: Int32s, rows: int, columns: int, sizes: Int64s) -> None:
    for column in range(columns):
        for row in range(rows):
            sizes[row] += 4 + max(lengths[column * rows + row], 0)


@kernel
def begin_rows(rows: int, columns: int, cursors: Int64s, out: Bytes) -> None:
    for row in range(rows):
        put_int16(out, cursors[row], columns)
        cursors[row] += 2


@kernel
def put_integers(
    values: Int64s, lengths: Int32s, rows: int, columns: int, cursors: Int64s, out: Bytes
) -> None:
    for row in range(rows):
        at = cursors[row]
        for column in range(columns):
            length, value = lengths[column * rows + row], values[column * rows + row]
            put_int32(out, at, length)
            if length == 8:
                put_int64(out, at + 4, value)
            elif length == 4:
                put_int32(out, at + 4, value)
            elif length == 2:
                put_int16(out, at + 4, value)
            elif length == 1:
                out[at + 4] = value
            at += 4 + max(length, 0)
        cursors[row] = at


@kernel
def put_texts(
    data: Bytes,
    offsets: Int32s,
    lengths: Int32s,
    rows: int,
    columns: int,
    cursors: Int64s,
    out: Bytes,
) -> None:
    for row in range(rows):
        at = cursors[row]
        for column in range(columns):
            length, start = lengths[column * rows + row], offsets[column * rows + row]
            put_int32(out, at, length)
            copy(data, start, out, at + 4, max(length, 0))
            at += 4 + max(length, 0)
        cursors[row] = at


def _power_of_ten(exponent: int) -> int:
    """Up to the seventh."""
    return (
        (10 if exponent & 1 else 1) * (100 if exponent & 2 else 1) * (10_000 if exponent & 4 else 1)
    )


def _split(digits: np.uint64, padding: int) -> tuple[np.uint64, np.uint64]:
    """All groups but the last, and the last with its zeros."""
    factor, divisor = np.uint64(_power_of_ten(padding)), np.uint64(_power_of_ten(4 - padding))
    rest = digits // divisor
    return rest, (digits - rest * divisor) * factor


@kernel
def measure_numerics(
    digits: UInt64s, scales: Int32s, long_offsets: Int32s, count: int, lengths: Int32s
) -> None:
    """Digits go in groups of four. The last is filled up with zeros, so that the point falls
    between two groups."""
    for value in range(count):
        padding = -scales[value] & 3
        long = long_offsets[value + 1] - long_offsets[value]
        if long:
            groups = (long + padding + 3) >> 2
        else:
            groups, rest, least = 1, _split(digits[value], padding)[0], np.uint64(1)
            for _ in range(5):
                groups, least = groups + (rest >= least), least * _GROUP
        lengths[value] = _NUMERIC_HEAD + 2 * groups


def _put_long(data: Bytes, start: int, end: int, padding: int, out: Bytes, at: int) -> None:
    """From the last group, which goes to `at`, to the first."""
    size, factor = 4 - padding, _power_of_ten(padding)
    while end > start:
        put_int16(out, at, digits_in(data, max(start, end - size), end) * factor)
        end, at, size, factor = end - size, at - 2, 4, 1


@kernel
def put_numerics(
    negative: Bytes,
    digits: UInt64s,
    scales: Int32s,
    long_data: Bytes,
    long_offsets: Int32s,
    lengths: Int32s,
    rows: int,
    columns: int,
    cursors: Int64s,
    out: Bytes,
) -> None:
    """A numeric is its count of groups, the first one's weight, a sign, the scale to show, and
    the groups."""
    for row in range(rows):
        at = cursors[row]
        for column in range(columns):
            value = column * rows + row
            length, scale = lengths[value], scales[value]
            put_int32(out, at, length)
            at += 4
            if length < 0:
                continue
            groups, padding = (length - _NUMERIC_HEAD) >> 1, -scale & 3
            weight = groups - 1 - ((scale + padding) >> 2)
            head = groups << 48 | (weight & 0xFFFF) << 32 | negative[value] * _NEGATIVE << 16
            put_int64(out, at, head | max(scale, 0))
            at += length
            start, end = long_offsets[value], long_offsets[value + 1]
            if end > start:
                _put_long(long_data, start, end, padding, out, at - 2)
                continue
            rest, group = _split(digits[value], padding)
            for n in range(groups):
                put_int16(out, at - 2 - 2 * n, int(group))
                rest, group = rest // _GROUP, rest % _GROUP
        cursors[row] = at
