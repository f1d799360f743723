"""The kernel that groups Arrow strings by pattern, with a hash table.

A value's pattern is the value with every digit replaced by 0.
"""

import numpy as np

from tablehaul.kernels.calling import inlined, kernel
from tablehaul.kernels.intrinsics import word_at
from tablehaul.kernels.types import Bytes, Int32s, Int64s

# Multiplying a byte by this repeats it in all eight bytes of a word.
EACH_BYTE = 0x0101010101010101
# An entry holds the first value that has the pattern, its length, and its first two words.
ENTRY_SIZE = 4
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


@inlined
def byte_at(data: Bytes, at: int) -> int:
    """Return `data[at]` as a signed integer.

    Numba makes a float of a variable that holds both signed and unsigned 64-bit integers.
    """
    return int(np.int64(data[at]))


@inlined
def bytes_at(data: Bytes, size: int, at: int, length: int) -> int:
    """Return up to eight of the `length` bytes from `data[at]`, as a word padded with zeros."""
    length = max(min(length, 8), 0)
    if at + 8 <= size:
        # The shift is made in halves, because one shift by 64 bits is undefined.
        return word_at(data, at) & ((1 << 4 * length << 4 * length) - 1)
    word = 0
    for n in range(length):
        word |= byte_at(data, at + n) << 8 * n
    return word


@inlined
def _pattern_at(data: Bytes, size: int, at: int, length: int) -> int:
    """Return the same word as `bytes_at`, but with every digit replaced by 0."""
    word = bytes_at(data, size, at, length)
    values = word ^ ord("0") * EACH_BYTE
    over_nine = ((values & 127 * EACH_BYTE) + (128 - 10) * EACH_BYTE) | values
    return word & ~((~over_nine >> 7 & EACH_BYTE) * 15)


@inlined
def word_hash(word: int) -> int:
    product = word * _HASH_MULTIPLIER
    return product ^ product >> 32


@inlined
def _tails_match(data: Bytes, size: int, one: int, other: int, length: int) -> bool:
    """Return whether the values at `one` and `other` have the same pattern after 16 bytes."""
    for n in range(16, length, 8):
        if _pattern_at(data, size, one + n, length - n) != _pattern_at(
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
    """Fill `codes` with each value's pattern number, and return how many patterns there are.

    `entries` receives a row for each pattern. `slots` is the hash table: it must hold
    2 ** `slot_bits` zeros, which must be more than `count`.
    """
    size, distinct, mask = offsets[count], 0, (1 << slot_bits) - 1
    for value in range(count):
        start, length = offsets[value], offsets[value + 1] - offsets[value]
        first = _pattern_at(data, size, start, length)
        seed, second = first, 0
        if length > 8:
            second = _pattern_at(data, size, start + 8, length - 8)
            seed = word_hash(first) ^ second
            for n in range(16, length, 8):
                seed = word_hash(seed) ^ _pattern_at(data, size, start + n, length - n)
        slot = seed * _HASH_MULTIPLIER >> 64 - slot_bits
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
                and (
                    length <= 16 or _tails_match(data, size, start, offsets[entries[entry]], length)
                )
            ):
                break
            slot += 1
        codes[value] = code
    return distinct
