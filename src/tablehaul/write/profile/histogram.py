"""A histogram's bins, which begin at round numbers or at calendar units.

Dates and times are given as seconds since 1970.
"""

from decimal import Decimal, localcontext
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

_MAX_BINS = 20
FEW_VALUES = 2 * _MAX_BINS
"""With more distinct values than this, the bins' starts depend only on the first and the last."""
_CLOCK_STEPS = [
    *(("s", size) for size in (1, 2, 5, 10, 15, 30)),
    *(("m", size) for size in (1, 2, 5, 10, 15, 30)),
    *(("h", size) for size in (1, 2, 3, 6, 12)),
]
_CALENDAR_STEPS = [
    *(("D", 1), ("D", 7), ("M", 1), ("M", 3), ("M", 6)),
    *(("Y", size * 10**power) for power in range(7) for size in (1, 2, 5)),
]
_FIRST_MONDAY = 4  # 1970 began on a Thursday.


class Bins(NamedTuple):
    """The start and the label of each bar of a histogram."""

    starts: list[Decimal]
    labels: list[str]


def number_bins(first: Decimal, last: Decimal, distinct: int, *, are_whole: bool) -> Bins:
    """Return bins of one round width, for this many distinct numbers."""
    with localcontext(prec=_digits(first, last) + 10):
        spacing, rest = divmod(last - first, distinct - 1)
        # Values at equal steps, such as every fourth year, fill bins evenly only by that step.
        is_spaced = are_whole and spacing > 1 and not rest and distinct <= FEW_VALUES
        origin, unit = (first, spacing) if is_spaced else (Decimal(0), Decimal(1))
        least_power = ((last - first) / unit).adjusted() - 2
        widths = (
            unit * size * Decimal(10) ** power
            for power in count(max(least_power, 0) if are_whole else least_power)
            for size in (1, 2, 5)
        )
        for width in widths:
            low, high = (
                int(((value - origin) / width).to_integral_value("ROUND_FLOOR"))
                for value in (first, last)
            )
            if high - low < min(_MAX_BINS, distinct):
                break
        edges = [origin + index * width for index in range(low, high + 2)]
        if are_whole:
            ends = [dict.fromkeys([start, end - unit]) for start, end in pairwise(edges)]
            labels = [" to ".join(map(_number, pair)) for pair in ends]
        else:
            labels = [f"{_number(start)} to <{_number(end)}" for start, end in pairwise(edges)]
    return Bins(edges[:-1], labels)


def time_bins(first: Decimal, last: Decimal, distinct: int, kind: str) -> Bins:
    """Return bins of one unit of the clock or the calendar, for dates, times or timestamps."""
    moments = [
        np.datetime64(int(value.to_integral_value("ROUND_FLOOR")), "s") for value in (first, last)
    ]
    for unit, size in _CALENDAR_STEPS if kind == "date" else _CLOCK_STEPS + _CALENDAR_STEPS:
        origin = {("D", 7): _FIRST_MONDAY}.get((unit, size), -1970 if unit == "Y" else 0)
        low, high = (
            (int(moment.astype(f"datetime64[{unit}]").astype(int)) - origin) // size
            for moment in moments
        )
        if high - low < min(_MAX_BINS, distinct):
            break
    starts = np.array([origin + n * size for n in range(low, high + 1)], f"datetime64[{unit}]")
    seconds = [Decimal(int(second)) for second in starts.astype("datetime64[s]").astype(int)]
    return Bins(seconds, [_period(start, unit, size, kind) for start in starts])


def _period(start: np.datetime64, unit: str, size: int, kind: str) -> str:
    if unit in "hms":
        text = str(start.astype("datetime64[s]" if unit == "s" else "datetime64[m]"))
        return f"from {text.partition('T')[2] if kind == 'time' else text.replace('T', ' ')}"
    if size == 1:
        return str(start)
    return f"week of {start}" if unit == "D" else f"{start} to {start + size - 1}"


def _digits(*values: Decimal) -> int:
    """Return how many digits it takes to write the numbers below each other."""
    whole = max(1, *(value.adjusted() + 1 for value in values))
    return whole + max(0, *(-int(value.as_tuple().exponent) for value in values))


def _number(value: Decimal) -> str:
    """Format a number. One of four digits, which may be a year, gets no thousands separator."""
    value = value.normalize()
    if value and not -9 <= value.adjusted() < 15:
        return f"{value:g}"
    return f"{value:,f}" if abs(value) >= 10_000 else f"{value:f}"
