"""Number the shapes of Arrow strings, with a hash table."""

import numpy as np

from tablehaul.kernels.linking import kernel
from tablehaul.kernels.types import Bytes, Int32s, Int64s
from tablehaul.kernels.words import word_at

ONES = 0x0101010101010101
# For each shape: the first value that has it, its length, and its first two words.
ENTRY_SIZE = 4
_ODD = 0x2545F4914F6CDD1D


def byte_at(data: Bytes, at: int) -> int:
    return int(np.int64(data[at]))


def bytes_at(data: Bytes, size: int, at: int, length: int) -> int:
    """The first eight of that many bytes, filled up with zeros."""
    length = max(min(length, 8), 0)
    if at + 8 <= size:
        return word_at(data, at) & ((1 << 4 * length << 4 * length) - 1)
    word = 0
    for n in range(length):
        word |= byte_at(data, at + n) << 8 * n
    return word


def _shape_at(data: Bytes, size: int, at: int, length: int) -> int:
    word = bytes_at(data, size, at, length)
    values = word ^ ord("0") * ONES
    over_nine = ((values & 127 * ONES) + (128 - 10) * ONES) | values
    return word & ~((~over_nine >> 7 & ONES) * 15)


def _mixed(word: int) -> int:
    product = word * _ODD
    return product ^ product >> 32


def _end_alike(data: Bytes, size: int, one: int, other: int, length: int) -> bool:
    for n in range(16, length, 8):
        if _shape_at(data, size, one + n, length - n) != _shape_at(
            data, size, other + n, length - n
        ):
            return False
    return True


@kernel
def number_patterns(
    data: Bytes,
    offsets: Int32s,
    count: int,
    slots: Int32s,
    slot_bits: int,
    entries: Int64s,
    codes: Int64s,
) -> int:
    """Each value's shape, and how many there are. The slots are zeros, and outnumber the values."""
    size, distinct, mask = offsets[count], 0, (1 << slot_bits) - 1
    for value in range(count):
        start, length = offsets[value], offsets[value + 1] - offsets[value]
        first = _shape_at(data, size, start, length)
        seed, second = first, 0
        if length > 8:
            second = _shape_at(data, size, start + 8, length - 8)
            seed = _mixed(first) ^ second
            for n in range(16, length, 8):
                seed = _mixed(seed) ^ _shape_at(data, size, start + n, length - n)
        slot = seed * _ODD >> 64 - slot_bits
        while True:
            code = slots[slot & mask] - 1
            if code < 0:
                code, entry, distinct = distinct, distinct * ENTRY_SIZE, distinct + 1
                slots[slot & mask], entries[entry], entries[entry + 1] = distinct, value, length
                entries[entry + 2], entries[entry + 3] = first, second
                break
            entry = code * ENTRY_SIZE
            if (
                entries[entry + 1] == length
                and entries[entry + 2] == first
                and entries[entry + 3] == second
                and (length <= 16 or _end_alike(data, size, start, offsets[entries[entry]], length))
            ):
                break
            slot += 1
        codes[value] = code
    return distinct
