"""The members of many JSON objects or arrays, as columns.

No library gives these. Arrow's reader has no text for a number, msgspec and orjson drop one of two
equal keys unseen, and jiter loses the sign of -0 and makes a Python object of every value.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, string_parts, strings
from tablehaul.kernels import objects


@dataclass(frozen=True)
class Members:
    """Each member's key, `CellType` and text, row after row. A row is an object or an array."""

    bounds: Array
    """The index of each row's first member, and then the number of members."""
    keys: pa.Array
    types: Array
    texts: pa.Array
    """A string's value, or else JSON as `json_text` writes it. It is empty for null."""
    _hashes: Array

    def is_exact(self) -> bool:
        """Return whether these are the values that Python reads, and no object has a key twice."""
        hashes = np.sort(self._hashes)
        return objects.ODD not in self.types and not (hashes[1:] == hashes[:-1]).any()


def first_members(text: str, most: int) -> tuple[Members, int]:
    """Return the whole members of an object or an array that may be cut off, and where they end."""
    data = np.frombuffer(text.encode(), np.uint8)
    members, _, end = _split(data, np.array([0, len(data)]), text[0], most)
    return members, end if text.isascii() else len(str(data[:end].data, "utf-8"))


def line_members(lines: str) -> Members | None:
    """Return the members of whole lines, or None unless each is an object that is read exactly."""
    data = np.frombuffer(lines.encode(), np.uint8)
    return _exact(data, np.append(0, np.flatnonzero(data == ord("\n")) + 1), "{")


def split(texts: pa.Array, types: Array, opening: str) -> Members | None:
    """Return the members of values, or None unless each has this opening and is read exactly."""
    edges, data = string_parts(texts)
    if (types != objects.NESTED).any():
        return None
    return _exact(data[edges[0] :], edges.astype(np.int64) - edges[0], opening)


def _exact(data: Array, edges: Array, opening: str) -> Members | None:
    members, rows, _ = _split(data, edges, opening, -1)
    return members if rows == len(edges) - 1 and members.is_exact() else None


def _split(data: Array, edges: Array, opening: str, most: int) -> tuple[Members, int, int]:
    """Return the members, the number of whole rows, and the place after the last member."""
    data = np.concatenate([data, np.zeros(objects.PADDING, np.uint8)])
    # A member takes two bytes or more, and a key three. Escaping can double a text.
    size, room = len(data), len(data) // 2
    keys, texts, types = (np.empty(n, np.uint8) for n in (size, 2 * size, room))
    key_offsets, text_offsets = np.empty(room, np.int32), np.empty(room, np.int32)
    bounds, hashes = np.empty(len(edges), np.int64), np.empty(size // 3, np.int64)
    starts, totals = np.empty(objects.MAX_DEPTH, np.int64), np.zeros(3, np.int64)
    results = (bounds, keys, key_offsets, types, texts, text_offsets, hashes, totals)
    rows = objects.split_members(data, edges, len(edges) - 1, ord(opening), most, starts, *results)
    count, end, hash_count = totals.tolist()
    # Copies let the unused room go.
    members = Members(
        bounds,
        strings(key_offsets[: count + 1].copy(), keys[: key_offsets[count]].copy()),
        types[:count].copy(),
        strings(text_offsets[: count + 1].copy(), texts[: text_offsets[count]].copy()),
        hashes[:hash_count].copy(),
    )
    return members, rows, end
