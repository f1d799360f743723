"""Read numerics as a database spells them: a sign, digits and a point."""

from tablehaul.kernels.linking import kernel
from tablehaul.kernels.patterns import byte_at
from tablehaul.kernels.types import Bytes, Int32s, Int64s

_MINUS, _POINT, _ZERO = b"-.0"


@kernel
def measure_decimals(data: Bytes, offsets: Int32s, count: int, most: Int64s) -> None:
    """Raise `most` to the most places before and after the point."""
    most_whole, most_scale = most[0], most[1]
    for value in range(count):
        start, end = offsets[value], offsets[value + 1]
        if start < end:
            point = end - 1
            while point >= start and data[point] != _POINT:
                point -= 1
            point = point if point >= start else end
            most_whole = max(most_whole, point - start - (data[start] == _MINUS))
            most_scale = max(most_scale, end - point - 1)
    most[0], most[1] = most_whole, most_scale


@kernel
def read_decimals(
    data: Bytes, offsets: Int32s, count: int, precision: int, scale: int, words: Int64s
) -> int:
    """Fill in Arrow's 128-bit decimals, of a precision up to 18. Returns how many values are such
    decimals."""
    fitting = 0
    for value in range(count):
        start, end = offsets[value], offsets[value + 1]
        is_negative = start < end and data[start] == _MINUS
        start += is_negative
        number, point, fits = 0, end, True
        for at in range(start, end):
            digit = byte_at(data, at) - _ZERO
            if 0 <= digit <= 9:
                number = number * 10 + digit
            else:
                fits, point = fits and point == end and digit == _POINT - _ZERO, at
        places = max(end - point - 1, 0)
        fitting += fits and places <= scale and 0 < point - start <= precision - scale
        for _ in range(scale - places):
            number *= 10
        number = -number if is_negative else number
        words[2 * value], words[2 * value + 1] = number, number >> 63
    return fitting
