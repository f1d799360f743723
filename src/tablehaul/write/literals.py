"""PostgreSQL's text for arrays, and for the dates that Arrow's parser does not take."""

import re
from typing import Any

import numpy as np

_TOKEN = re.compile(r'(?s)[{}]|"((?:[^"\\]|\\.)*)"|([^{},"]+)')
_MOMENT = re.compile(r"(\d+)(-\d\d-\d\d)(?: ([\d:.]+))?(?:([-+])([\d:]+))?( BC)?")
_MICROSECONDS_A_DAY = 86_400_000_000


def parse_array(text: str) -> list[Any]:
    """Nested lists of texts."""
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            stack.append([])
        elif token[0] == "}":
            stack[-2].append(stack.pop())
        elif token[1] is not None:
            stack[-1].append(re.sub(r"(?s)\\(.)", r"\1", token[1]))
        else:
            stack[-1].append(None if token[2] == "NULL" else token[2])
    array: list[Any] = stack[0][0]
    return array


def parse_moment(text: str, *, as_days: bool) -> int:
    """Since 1970, also for years before 1 or after 9999, and for offsets with seconds."""
    if not (found := _MOMENT.fullmatch(text)):
        raise ValueError(text)
    year, rest, clock, sign, zone, before_christ = found.groups()
    day = f"{1 - int(year) if before_christ else int(year):+05d}{rest}"
    days = int(np.datetime64(day, "D").astype(np.int64))
    if as_days:
        return days
    offset = _microseconds(zone) * (-1 if sign == "-" else 1)
    moment = days * _MICROSECONDS_A_DAY + _microseconds(clock) - offset
    if moment >= 1 << 63:
        raise ValueError(text)
    return moment


def _microseconds(clock: str | None) -> int:
    whole, _, fraction = (clock or "0").partition(".")
    hours, minutes, seconds = [*map(int, whole.split(":")), 0, 0][:3]
    return ((hours * 60 + minutes) * 60 + seconds) * 10**6 + int(fraction.ljust(6, "0"))
