"""The marks that structure delimited text, and where they take effect.

A value is quoted if it starts with the quote and its closing quote is followed by a separator or
a line end, blanks aside. Any other quote is an ordinary character, so `5" nail` opens nothing.
"""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tablehaul.records import Record

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

LF, CR = 10, 13
_PIECE = 1 << 17


class Dialect(Record):
    delimiter: str
    """A space stands for any run of spaces and tabs, and nothing for a single column."""
    quote: str

    @property
    def separators(self) -> bytes:
        return b" \t" if self.delimiter == " " else self.delimiter.encode()

    @property
    def blanks(self) -> bytes:
        """What is trimmed from around a value."""
        return bytes(blank for blank in b" \t" if blank not in self.separators)

    @property
    def delimiter_name(self) -> str:
        names = {"\t": "tab", " ": "space", "": "none"}
        return names.get(self.delimiter, f'"{self.delimiter}"')


def any_of(buffer: Bytes, characters: bytes) -> Mask:
    mask: Mask = buffer == characters[0]
    for character in characters[1:]:
        mask |= buffer == character
    return mask


def positions_of(buffer: Bytes, characters: bytes, *, lone_returns: bool = False) -> Positions:
    pieces = _marks(buffer, characters, lone_returns)
    found = [np.flatnonzero(mask) + start for start, mask in pieces]
    return np.concatenate(found) if found else np.empty(0, np.int64)


def boundaries(data: bytes, separators: bytes = b"") -> Positions:
    """Where the separators are, and the last byte of each LF, CRLF and lone CR."""
    buffer = np.frombuffer(data, np.uint8)
    return positions_of(buffer, separators + b"\n", lone_returns=b"\r" in data)


def count_lines(data: bytes, length: int) -> int:
    pieces = _marks(np.frombuffer(data, np.uint8, length), b"\n", b"\r" in data)
    return sum(int(np.count_nonzero(mask)) for _, mask in pieces)


def _marks(buffer: Bytes, characters: bytes, lone_returns: bool) -> Iterator[tuple[int, Mask]]:
    """Works in pieces, so that the masks stay in the processor's cache."""
    for start in range(0, len(buffer), _PIECE):
        piece = buffer[start : start + _PIECE]
        mask = any_of(piece, characters)
        if lone_returns:
            returns, following = piece == CR, buffer[start + 1 : start + _PIECE + 1]
            returns[: len(following)] &= following != LF
            mask |= returns
        yield start, mask


def quoted_spans(data: bytes, dialect: Dialect, *, complete: bool) -> tuple[Positions, Positions]:
    """Where each quoted value starts, and where it ends, just past its closing quote.

    `data` starts at a record and ends with a line end. If it is not `complete`, a quote that is
    still open reaches to its end.
    """
    if not dialect.quote or dialect.quote.encode() not in data:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    buffer = np.frombuffer(data, np.uint8)
    quotes = positions_of(buffer, dialect.quote.encode())
    if len(quotes) % 2 == 0 or not complete:
        # In a regular file quotes simply alternate, which is far quicker to check than to parse.
        starts, ends = quotes[0::2], quotes[1::2] + 1
        if len(ends) < len(starts):
            ends = np.append(ends, len(data))
        apart = starts[1:] != ends[:-1]
        starts, ends = starts[np.append(True, apart)], ends[np.append(apart, True)]
        # Index -1 is the final line end, which serves for the start of the data too.
        around = np.concatenate([buffer[starts - 1], buffer[np.minimum(ends, len(data) - 1)]])
        if any_of(around, dialect.separators + b"\r\n").all():
            return starts, ends
    spans = [found.span(1) for found in _quoted_value(dialect, complete).finditer(data)]
    table = np.array(spans, np.int64).reshape(-1, 2)
    return table[:, 0], table[:, 1]


def outside(positions: Positions, starts: Positions, ends: Positions) -> Positions:
    """The sorted positions that lie in none of the spans."""
    first, last = np.searchsorted(positions, starts), np.searchsorted(positions, ends)
    covering = first < last
    if not covering.any():
        return positions
    steps = np.zeros(len(positions) + 1, np.int8)
    steps[first[covering]] += 1
    steps[last[covering]] -= 1
    return np.compress(np.cumsum(steps[:-1], dtype=np.int8) == 0, positions)


@cache
def _quoted_value(dialect: Dialect, complete: bool) -> re.Pattern[bytes]:
    quote = re.escape(dialect.quote.encode())
    inner = b"[^%b\r\n]" % re.escape(dialect.separators)
    padding = b"[%b]*+" % dialect.blanks if dialect.blanks else b""
    closing = quote if complete else rb"(?:%b|\Z)" % quote
    value = b"%b(?:[^%b]++|%b%b)*+%b" % (quote, quote, quote, quote, closing)
    return re.compile(b"(?<!%b)%b(%b)%b(?!%b)" % (inner, padding, value, padding, inner))
