"""The kernel that splits JSON's objects and arrays into their members.

It stops at what it cannot parse and leaves that to Python's own parser, so it need not know what is
wrong. The data ends with PADDING zeros, at the first of which every loop stops.
"""

from tablehaul.kernels.calling import inlined, kernel
from tablehaul.kernels.intrinsics import copy, lowest_bit, word_at
from tablehaul.kernels.patterns import EACH_BYTE, byte_at, bytes_at, word_hash
from tablehaul.kernels.types import Bytes, Int32s, Int64s

PADDING = 16
MAX_DEPTH = 64
# Values of CellType. ODD is a member that is valid, but whose text only Python can give.
NULL, STRING, BOOLEAN, NUMBER, NESTED, ODD = 0, 1, 3, 4, 9, 255

REFUSED = -1
_BLANKS = sum(1 << byte for byte in b" \t\r\n")
_SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON, _BRACE, _BRACKET = b' "\\,:{['
_TO_CLOSING = ord("}") - _BRACE
_MINUS, _PLUS, _POINT, _ZERO, _SMALL_A, _SMALL_E, _CAPITAL_E, _SMALL_U = b"-+.0aeEu"
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
# Each letter that may follow a backslash stands for the byte at the same place in the second word.
_LETTERS, _MEANINGS = (int.from_bytes(word, "little") for word in (b'/"\\bfnrt', b'/"\\\b\f\n\r\t'))
_HIGH_SURROGATES, _LOW_SURROGATES, _SURROGATES_END = 0xD800, 0xDC00, 0xE000


@inlined
def _after_blanks(data: Bytes, at: int) -> int:
    while data[at] <= _SPACE and _BLANKS >> byte_at(data, at) & 1:
        at += 1
    return at


@inlined
def _after_digits(data: Bytes, at: int) -> int:
    """Return the end of a run of digits, or REFUSED if there is none."""
    start = at
    while 0 <= byte_at(data, at) - _ZERO <= 9:
        at += 1
    return at if at > start else REFUSED


@inlined
def _after_number(data: Bytes, at: int) -> int:
    """Return the end of a number, or REFUSED."""
    at += data[at] == _MINUS
    at = at + 1 if data[at] == _ZERO else _after_digits(data, at)
    if at >= 0 and data[at] == _POINT:
        at = _after_digits(data, at + 1)
    if at >= 0 and (data[at] == _SMALL_E or data[at] == _CAPITAL_E):
        at = _after_digits(data, at + 1 + (data[at + 1] == _MINUS or data[at + 1] == _PLUS))
    return at


@inlined
def _code_unit(data: Bytes, at: int) -> int:
    """Return the number of the escape \\uXXXX at this place, or REFUSED."""
    if data[at] != _BACKSLASH or data[at + 1] != _SMALL_U:
        return REFUSED
    unit = 0
    for place in range(at + 2, at + 6):
        digit, letter = byte_at(data, place) - _ZERO, (byte_at(data, place) | 32) - _SMALL_A
        if not (0 <= digit <= 9 or 0 <= letter <= 5):
            return REFUSED
        unit = unit << 4 | (digit if digit <= 9 else letter + 10)
    return unit


@inlined
def _escape(data: Bytes, at: int) -> tuple[int, int]:
    """Return an escape's code point, which is 0 for half of a pair or else REFUSED, and its end."""
    for shift in range(0, 64, 8):
        if data[at + 1] == _LETTERS >> shift & 255:
            return _MEANINGS >> shift & 255, at + 2
    unit = _code_unit(data, at)
    if not _HIGH_SURROGATES <= unit < _SURROGATES_END:
        return unit, at + 6
    low = _code_unit(data, at + 6)
    if unit >= _LOW_SURROGATES or not _LOW_SURROGATES <= low < _SURROGATES_END:
        return 0, at + 6
    return 0x10000 + (unit - _HIGH_SURROGATES << 10) + low - _LOW_SURROGATES, at + 12


@inlined
def _put_utf8(data: Bytes, at: int, point: int) -> int:
    """Write a code point at this place, and return where it ends."""
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    data[at] = point >> 6 * more | (0xF0E0C000 >> 8 * more & 255)
    for n in range(1, more + 1):
        data[at + n] = 0x80 | point >> 6 * (more - n) & 63
    return at + more + 1


@inlined
def _plain_bytes(word: int) -> int:
    """Return how many of a word's bytes come before a quote, a backslash or a control character."""
    quotes, backslashes = word ^ _QUOTE * EACH_BYTE, word ^ _BACKSLASH * EACH_BYTE
    borrows = (quotes - EACH_BYTE) | (backslashes - EACH_BYTE) | (word - _SPACE * EACH_BYTE)
    return lowest_bit(borrows & ~word & EACH_BYTE << 7) >> 3


@inlined
def _string(data: Bytes, at: int, out: Bytes, end: int, is_nested: bool) -> tuple[int, int, bool]:
    """Write the value of the string that opens here, or if it is nested, its shortest JSON.

    Return the place after it, which may be REFUSED, the new end of `out`, and whether it is odd.
    """
    out[end], end, at, is_odd = _QUOTE, end + is_nested, at + 1, False
    while True:
        copy(data, at, out, end, 8)
        plain = _plain_bytes(word_at(data, at))
        at, end = at + plain, end + plain
        if plain == 8:
            continue
        point = byte_at(data, at)
        if point == _QUOTE:
            return at + 1, end + is_nested, is_odd
        if point == _BACKSLASH:
            point, at = _escape(data, at)
        else:
            point, at = point if point else REFUSED, at + 1
        if point < 0:
            return REFUSED, end, is_odd
        if is_nested:
            for shift in range(8, 64, 8):
                if point == _MEANINGS >> shift & 255:
                    out[end], end, point = _BACKSLASH, end + 1, _LETTERS >> shift & 255
                    break
        is_odd |= point < (_SPACE if is_nested else 1)
        end = _put_utf8(out, end, point)


@inlined
def _word(data: Bytes, at: int) -> tuple[int, int]:
    """Return the type of a value that has no quotes or brackets, and its end or REFUSED."""
    end = _after_number(data, at)
    if end >= 0:
        return NUMBER, end
    four, sign = bytes_at(data, at + 8, at, 4), data[at] == _MINUS
    if four == _NULL:
        return NULL, at + 4
    if four == _TRUE or bytes_at(data, at + 8, at, 5) == _FALSE:
        return BOOLEAN, at + 5 - (four == _TRUE)
    if bytes_at(data, at + 8, at, 3) == _NAN:
        return STRING, at + 3
    return STRING, at + sign + 8 if word_at(data, at + sign) == _INFINITY else REFUSED


@inlined
def _scalar(data: Bytes, at: int, out: Bytes, end: int, is_nested: bool) -> tuple[int, int, int]:
    """Write a plain value. Return its type, the place after it or REFUSED, and the end of `out`."""
    if data[at] == _QUOTE:
        at, end, is_odd = _string(data, at, out, end, is_nested)
        return ODD if is_odd else STRING, at, end
    kind, after = _word(data, at)
    if after < 0 or (kind == NULL and not is_nested):
        return kind, after, end
    quotes = is_nested and kind == STRING
    out[end], end = _QUOTE, end + quotes
    for n in range(0, after - at, 8):
        copy(data, at + n, out, end + n, 8)
    end += after - at
    out[end] = _QUOTE
    return kind, after, end + quotes


@inlined
def _key_hash(keys: Bytes, start: int, end: int, owner: int) -> int:
    seed = word_hash(owner)
    for at in range(start, end, 8):
        seed = word_hash(seed ^ bytes_at(keys, at + 8, at, end - at))
    return seed


@kernel
def split_members(
    data: Bytes,
    edges: Int64s,
    rows: int,
    opening: int,
    most: int,
    starts: Int64s,
    bounds: Int64s,
    keys: Bytes,
    key_offsets: Int32s,
    types: Bytes,
    texts: Bytes,
    text_offsets: Int32s,
    hashes: Int64s,
    totals: Int64s,
) -> int:
    """Split each row between `edges`, and return how many were whole. Stop after `most` members.

    A row must be one value with this `opening`. `bounds` gets the number of members up to each
    row's end, and `hashes` one for each key at any depth, with its object. `totals` gets the number
    of members, the place after the last, and the number of hashes. `starts` is a stack.
    """
    members = end = key_end = hash_count = 0
    key_offsets[0] = text_offsets[0] = bounds[0] = 0
    for row in range(rows):
        at = _after_blanks(data, edges[row])
        if data[at] != opening:
            return row
        depth, kind, is_odd, closing = 0, NULL, False, 0
        while True:
            byte, is_empty = byte_at(data, at), False
            if byte in (_BRACE, _BRACKET):
                if depth == MAX_DEPTH:
                    return row
                texts[end], end = byte, end + (depth > 0)
                starts[depth], depth, closing = at, depth + 1, byte + _TO_CLOSING
                at = _after_blanks(data, at + 1)
                is_over = is_empty = data[at] == closing
            else:
                kind, at, end = _scalar(data, at, texts, end, depth > 1)
                if at < 0:
                    return row
                is_over, is_odd = True, is_odd or kind == ODD
            while is_over:  # Pass closing brackets, up to a comma.
                at = _after_blanks(data, at)
                byte = byte_at(data, at)
                if byte != _COMMA and byte != closing:
                    return row
                if depth == 1 and not is_empty:
                    types[members], members, is_odd = ODD if is_odd else kind, members + 1, False
                    key_offsets[members], text_offsets[members] = key_end, end
                    totals[0], totals[1], totals[2] = members, at, hash_count
                    if members == most:
                        return row
                texts[end], end, at = byte, end + (depth > 1), at + 1
                depth, kind, is_empty = depth - (byte == closing), NESTED, False
                is_over = byte == closing and depth > 0
                closing = byte_at(data, starts[max(0, depth - 1)]) + _TO_CLOSING
            if not depth:
                break
            at = _after_blanks(data, at)
            if closing == _BRACE + _TO_CLOSING:
                if data[at] != _QUOTE:
                    return row
                out, start = (texts, end) if depth > 1 else (keys, key_end)
                at, stop, has_odd_key = _string(data, at, out, start, depth > 1)
                if at < 0:
                    return row
                hashes[hash_count] = _key_hash(out, start, stop, starts[depth - 1])
                hash_count, is_odd, out[stop] = hash_count + 1, is_odd or has_odd_key, _COLON
                end, key_end = (stop + 1, key_end) if depth > 1 else (end, stop)
                at = _after_blanks(data, at)
                if data[at] != _COLON:
                    return row
                at = _after_blanks(data, at + 1)
        if not at <= edges[row + 1] <= _after_blanks(data, at):
            return row
        bounds[row + 1] = members
    return rows
