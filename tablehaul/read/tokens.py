"""Split delimited text into records and fields.

Arrow's CSV reader cannot give a record's line or raw text, nor tell a quoted blank from an
unquoted one. So the boundaries are found with NumPy, and Arrow columns are cut along them.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.read.arrays import from_numpy
from tablehaul.read.dialect import (
    CR,
    LF,
    Dialect,
    Mask,
    Positions,
    any_of,
    boundaries,
    outside,
    positions_of,
    quoted_spans,
)


class Tokens:
    """The records of `data`, which holds whole records. Attributes have one entry a record."""

    def __init__(self, data: bytes, dialect: Dialect, plain: Positions | None = None) -> None:
        """A quote at a `plain` offset opens nothing."""
        self._data = data if data.endswith(b"\n") else data + b"\n"
        self._dialect = dialect
        self._buffer = buffer = np.frombuffer(self._data, np.uint8)
        opens, closes = quoted_spans(self._data, dialect, complete=True)
        if plain is not None:
            kept = ~np.isin(opens, plain)
            opens, closes = opens[kept], closes[kept]
        self.opens, self.closes = opens, closes
        ends = outside(boundaries(self._data, dialect.separators), opens, closes)
        starts = np.empty_like(ends)
        starts[0] = 0
        np.add(ends[:-1], 1, out=starts[1:])
        last = np.flatnonzero(any_of(buffer.take(ends), b"\r\n"))
        self.offsets: Positions = np.append(0, np.minimum(ends[last] + 1, len(data)))
        """Where each record starts, and lastly where the data ends."""
        ends[last] -= (buffer[ends[last]] == LF) & (buffer[ends[last] - 1] == CR)
        bounds = np.append(0, last + 1)
        if dialect.delimiter == " ":
            filled = np.flatnonzero(ends > starts)
            starts, ends, bounds = starts[filled], ends[filled], np.searchsorted(filled, bounds)
        else:
            self._trim(starts, ends)
        self._bounds = bounds
        self.widths: Positions = np.diff(bounds)
        self.misquoted: Mask = np.zeros(len(last), bool)
        self._quoted = self._unquote(starts, ends, opens)
        self.blank: Mask = self._find_blank(starts, ends)
        """Records with no value in any field."""
        self._edges = np.empty((len(ends) + 1, 2), np.int32)
        self._edges[:-1, 0], self._edges[:-1, 1] = starts, ends
        self._edges[-1] = len(self._data)  # An empty field, to pad short records with.

    def __len__(self) -> int:
        return len(self.widths)

    def _trim(self, starts: Positions, ends: Positions) -> None:
        blanks = bytes(blank for blank in self._dialect.blanks if blank in self._data)
        if not blanks:
            return
        leading = np.flatnonzero(any_of(self._buffer.take(starts), blanks))
        trailing = np.flatnonzero(any_of(self._buffer.take(ends - 1), blanks))
        if not len(leading) and not len(trailing):
            return
        found = positions_of(self._buffer, blanks)
        apart = np.diff(found) > 1
        run_starts, run_ends = found[np.append(True, apart)], found[np.append(apart, True)] + 1
        starts[leading] = run_ends[np.searchsorted(run_starts, starts[leading])]
        trailing = trailing[ends[trailing] > starts[trailing]]
        ends[trailing] = run_starts[np.searchsorted(run_ends, ends[trailing])]

    def _unquote(self, starts: Positions, ends: Positions, opens: Positions) -> Mask | None:
        quote = self._dialect.quote.encode()
        if not quote or quote not in self._data:
            return None
        quoted = np.zeros(len(starts), bool)
        quoted[np.searchsorted(starts, opens)] = True
        for field in np.flatnonzero((self._buffer[starts] == ord(quote)) & ~quoted):
            # `"Best" burger` is plain text. `"Best` and `"a "b" c"` are quoting gone wrong.
            value = self._data[starts[field] : ends[field]]
            if value.count(quote) % 2 or value.endswith(quote):
                self.misquoted[np.searchsorted(self._bounds, field, side="right") - 1] = True
        starts += quoted
        ends -= quoted
        return quoted

    def _find_blank(self, starts: Positions, ends: Positions) -> Mask:
        firsts = self._bounds[:-1]
        if self.widths.all() and (ends[firsts] > starts[firsts]).all():
            return np.zeros(len(self), bool)
        filled = np.append(0, np.cumsum(ends > starts))
        blank: Mask = filled[self._bounds[1:]] == filled[firsts]
        return blank

    @cached_property
    def _fields(self) -> pa.Array:
        """Every field, without a copy: the even items are fields, and the odd ones the gaps."""
        buffers = [None, pa.py_buffer(self._edges), pa.py_buffer(self._data)]
        return pa.Array.from_buffers(pa.string(), max(0, self._edges.size - 1), buffers)

    def _values(self, fields: Positions) -> pa.Array:
        values = self._fields.take(from_numpy(fields * 2))
        if self._quoted is not None and (quoted := self._quoted.take(fields, mode="clip")).any():
            quote = self._dialect.quote
            if quote.encode() in values.buffers()[2].to_pybytes():
                undoubled = pc.replace_substring(values, quote * 2, quote)
                values = pc.if_else(from_numpy(quoted), undoubled, values)
        return values

    def columns(self, records: Positions, positions: list[int]) -> pa.Array:
        """These columns of these records, end to end. What a record lacks is empty."""
        fields = np.add.outer(positions, self._bounds[records])
        if self.widths.min() <= max(positions):
            fields[fields >= self._bounds[records + 1]] = len(self._edges) - 1
        return self._values(fields.ravel())

    def cells(self, record: int) -> list[str]:
        fields = np.arange(self._bounds[record], self._bounds[record + 1])
        return self._values(fields).to_pylist()  # type: ignore[no-any-return]

    def raw(self, record: int) -> str:
        return self._data[self.offsets[record] : self.offsets[record + 1]].decode().rstrip("\r\n")

    def lines_before(self, records: Positions) -> Positions:
        """How many lines of the data precede each of these records."""
        return np.searchsorted(boundaries(self._data), self.offsets[records])
