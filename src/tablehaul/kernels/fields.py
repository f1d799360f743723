"""Find the quoted values, fields and records of delimited text.

`roles` says what each byte is to the dialect. A row of `spans` has a quoted value's start, its end,
and how many quotes are doubled within it. A row of `extents` has a field's start, inverted if it
has doubled quotes, and the length of its value.
"""

import numpy as np

from tablehaul.kernels.linking import kernel
from tablehaul.kernels.types import Bytes, Int32s, Int64s
from tablehaul.kernels.words import BLOCK, bit_count, block_matches, copy, lowest_bit

BLANK, SEPARATOR, LINE_END = 1, 2, 3
LF, CR = 10, 13
SPAN_SIZE = 3
_SHORT = 32
# So many columns are filled side by side. With more, the processor's cache loses track of them.
_TILE = 32


def _matches(data: Bytes, at: int, end: int, one: int, other: int) -> int:
    """The bits of a block, or of what is left of one before `end`."""
    if at + BLOCK <= end:
        return block_matches(data, at, one, other)
    bits = 0
    for n in range(end - at):
        bits |= (data[at + n] == one or data[at + n] == other) << n
    return bits


def _find(data: Bytes, byte: int, at: int, end: int) -> int:
    """Where the byte first is, or else `end`."""
    while at < end:
        bits = _matches(data, at, end, byte, byte)
        if bits:
            return at + lowest_bit(bits)
        at += BLOCK
    return end


@kernel
def count_bytes(data: Bytes, size: int, one: int, other: int) -> int:
    count = 0
    for at in range(0, size, BLOCK):
        count += bit_count(_matches(data, at, size, one, other))
    return count


@kernel
def count_lines(data: Bytes, offsets: Int64s, count: int, lines: Int64s) -> None:
    """The lines before each of the rising offsets, none of which lies within a CRLF."""
    total = start = 0
    for index in range(count):
        end, carried = offsets[index], 0
        for at in range(start, end, BLOCK):
            returns, feeds = _matches(data, at, end, CR, CR), _matches(data, at, end, LF, LF)
            total += bit_count(returns | (feeds & ~(returns << 1 | carried)))
            carried = returns >> 63 & 1
        lines[index], start = total, end


def _is_at_border(data: Bytes, size: int, roles: Bytes, at: int, step: int) -> bool:
    """Whether only blanks lie between here and the field's start or end."""
    while 0 <= at < size and roles[data[at]] == BLANK:
        at += step
    return not 0 <= at < size or roles[data[at]] >= SEPARATOR


@kernel
def find_quoted(
    data: Bytes, size: int, roles: Bytes, quote: int, complete: bool, spans: Int32s
) -> int:
    span = 0
    start = _find(data, quote, 0, size)
    while start < size:
        end = start + 1
        if _is_at_border(data, size, roles, start - 1, -1):
            close, doubled = _find(data, quote, start + 1, size), 0
            while close + 1 < size and data[close + 1] == quote:
                close, doubled = _find(data, quote, close + 2, size), doubled + 1
            if _is_at_border(data, size, roles, close + 1, 1) and (close < size or not complete):
                end = min(close + 1, size)
                spans[span], spans[span + 1], spans[span + 2] = start, end, doubled
                span += SPAN_SIZE
        start = _find(data, quote, end, size)
    return span // SPAN_SIZE


@kernel
def last_record_end(data: Bytes, size: int, spans: Int32s, span_count: int) -> int:
    span = (span_count - 1) * SPAN_SIZE
    while size:
        if span >= 0 and size == spans[span + 1]:
            size, span = spans[span], span - SPAN_SIZE
        elif data[size - 1] == LF or data[size - 1] == CR:
            break
        else:
            size -= 1
    return size


def _is_misquoted(data: Bytes, start: int, end: int, quote: int) -> bool:
    """`"Best" burger` is plain text. `"Best` and `"a "b" c"` are quoting gone wrong."""
    count = 0
    for at in range(start, end):
        count += data[at] == quote
    return bool(count % 2 or data[end - 1] == quote)


@kernel
def split_records(
    data: Bytes,
    size: int,
    roles: Bytes,
    separator: int,
    other_separator: int,
    quote: int,
    spans: Int32s,
    span_count: int,
    extents: Int32s,
    bounds: Int64s,
    offsets: Int64s,
    blank: Bytes,
    misquoted: Bytes,
) -> int:
    """Each field's extent, less blanks and quotes, and each record's first field and first byte.

    The data ends with LF. With two separators, any run of them counts as one.
    """
    record = field = span = following = filled = 0
    bounds[0] = offsets[0] = 0
    block, marks = -BLOCK, 0
    while following < size:
        start = following
        while roles[data[start]] == BLANK:
            start += 1
        has_quote = data[start] == quote
        is_quoted = has_quote and span < span_count * SPAN_SIZE and spans[span] == start
        if is_quoted:
            skipped = spans[span + 1] - block
            block, marks = (
                (block, marks >> skipped << skipped)
                if skipped < BLOCK
                else (block + skipped - BLOCK, 0)
            )
        while not marks:
            block += BLOCK
            marks = _matches(data, block, size, separator, other_separator)
            marks |= _matches(data, block, size, LF, CR)
        end, marks = block + lowest_bit(marks), marks & (marks - 1)
        mark, is_second_half = data[end], end < following
        if is_second_half:
            continue
        following = end + 1
        while end > start and roles[data[end - 1]] == BLANK:
            end -= 1
        length = end - start
        if length or separator == other_separator:
            if is_quoted:
                doubled, span = int(np.int64(spans[span + 2])), span + SPAN_SIZE
                start, length = ~(start + 1) if doubled else start + 1, length - 2 - doubled
            elif has_quote and _is_misquoted(data, start, end, quote):
                misquoted[record] = 1
            extents[2 * field], extents[2 * field + 1] = start, length
            field, filled = field + 1, filled | length
        if roles[mark] == LINE_END:
            following += mark == CR and data[following] == LF
            blank[record] = filled == 0
            record, filled = record + 1, 0
            bounds[record], offsets[record] = field, following
    return record


@kernel
def measure_columns(
    extents: Int32s,
    bounds: Int64s,
    records: Int64s,
    rows: int,
    positions: Int64s,
    columns: int,
    offsets: Int32s,
) -> None:
    """The offsets of these columns as Arrow strings, end to end. What is lacking is empty."""
    for tile in range(0, columns, _TILE):
        for row in range(rows):
            first, last = bounds[records[row]], bounds[records[row] + 1]
            for column in range(tile, min(tile + _TILE, columns)):
                field = first + positions[column]
                offsets[column * rows + row + 1] = (
                    extents[2 * field + 1] if first <= field < last else 0
                )
    offsets[0] = total = 0
    for value in range(1, rows * columns + 1):
        total += offsets[value]
        offsets[value] = total


@kernel
def copy_columns(
    data: Bytes,
    size: int,
    quote: int,
    extents: Int32s,
    bounds: Int64s,
    records: Int64s,
    rows: int,
    positions: Int64s,
    columns: int,
    offsets: Int32s,
    out: Bytes,
) -> None:
    for tile in range(0, columns, _TILE):
        for row in range(rows):
            first = bounds[records[row]]
            for column in range(tile, min(tile + _TILE, columns)):
                value = column * rows + row
                at, end = int(np.int64(offsets[value])), int(np.int64(offsets[value + 1]))
                if at == end:
                    continue
                start = int(np.int64(extents[2 * (first + positions[column])]))
                if start < 0:
                    start = ~start
                    while at < end:
                        length = min(_find(data, quote, start, size) + 1 - start, end - at)
                        copy(data, start, out, at, length)
                        start, at = start + length + 1, at + length
                elif end <= at + _SHORT <= offsets[(column + 1) * rows] and start + _SHORT <= size:
                    # A fixed length is quicker, and later rows overwrite what is too much.
                    copy(data, start, out, at, _SHORT)
                else:
                    copy(data, start, out, at, end - at)
