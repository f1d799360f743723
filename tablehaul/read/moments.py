"""Read dates, times and timestamps, under each order of day, month and year.

A spelling is an order and a separator, such as `mdy/`, with `yy` after it if the year has two
digits. Dates with the month's name need no order, and times alone have the spelling "".
"""

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np

from tablehaul.read.arrays import Array, from_numpy, string_parts
from tablehaul.read.shapes import ZERO, Shapes

MICROSECONDS_A_DAY = 86_400_000_000

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTHS = {
    spelling: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"  # June or July.
} | {"mrz": 3, "mrt": 3}

_D, _M, _Y = "(?P<day>00?)", "(?P<month>00?)", "(?P<year>0000|00)"
_SEPARATOR, _SAME = "(?P<separator>[-/.])", "(?P=separator)"
_NAME, _ORDINAL = r"(?P<name>[a-zà-ÿÀ-Ý]{3,10})\.?", r"(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_DATES = (
    ("ymd", f"{_Y}{_SEPARATOR}{_M}{_SAME}{_D}"),
    ("mdy", f"{_M}{_SEPARATOR}{_D}{_SAME}{_Y}"),
    ("dmy", f"{_D}{_SEPARATOR}{_M}{_SAME}{_Y}"),
    ("named", f"{_WEEKDAY}{_D}{_ORDINAL}(?:[-/ ]| de )?{_NAME},?(?:[-/ ]| de )?{_Y}"),
    ("named", f"{_WEEKDAY}{_NAME}[-/ ]{_D}{_ORDINAL}(?:, ?|[-/ ]){_Y}"),
    ("ymd", f"(?P<year>0000)[年년] ?{_M}[月월] ?{_D}[日일]"),
    ("named", f"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_D}"),
)
_TIME = (
    "(?P<hour>00?):(?P<minute>00)"
    # Digits past the microsecond are accepted only where they are zeros.
    "(?::(?P<second>00)(?:[.,](?P<fraction>0{1,6})(?P<excess>0{0,6}))?)?"
    "(?: ?(?P<half>[ap])m)?"
)
_ZONE = " ?(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)"
_PATTERNS = [
    (order, re.compile(f" *{date}(?:(?:t|,? +){_TIME}(?:{_ZONE})?)? *", re.I | re.A))
    for order, date in _DATES
] + [("", re.compile(f" *{_TIME} *", re.I | re.A))]


@lru_cache(maxsize=1 << 14)
def forms_of(shape: str) -> dict[str, re.Match[str]]:
    """For each spelling that this shape allows, where the parts lie."""
    forms = {}
    for order, pattern in _PATTERNS:
        if found := pattern.fullmatch(shape):
            parts = found.groupdict()
            if "name" not in parts or parts["name"].lower() in _MONTHS:
                short = "yy" if parts.get("year") == "00" else ""
                forms[f"{order}{parts.get('separator', '')}{short}"] = found
    return forms


@dataclass
class Moments:
    """A column's values under one spelling."""

    microseconds: Array
    """Since 1970, in UTC where there is an offset; for a time alone, since midnight."""
    fits: dict[str, Array] = field(default_factory=dict)
    """For each column type, the values that it holds."""


def read_moments(shapes: Shapes, first_year: int) -> dict[str, Moments]:
    spellings: dict[str, Moments] = {}
    count = len(shapes.codes)
    for code, shape in enumerate(shapes.distinct):
        if not (forms := forms_of(shape)):
            continue
        rows = np.flatnonzero(shapes.codes == code)
        _, data = string_parts(shapes.values.take(from_numpy(rows)))
        digits = data.reshape(len(rows), -1) - np.uint8(ZERO)
        for spelling, found in forms.items():
            if spelling not in spellings:
                spellings[spelling] = Moments(np.zeros(count, np.int64))
            moments = spellings[spelling]
            moments.microseconds[rows], valid = _parse(digits, found, first_year)
            for kind in _types(found):
                if kind not in moments.fits:
                    moments.fits[kind] = np.zeros(count, bool)
                moments.fits[kind][rows] = valid
    return spellings


def _types(found: re.Match[str]) -> tuple[str, ...]:
    parts = found.groupdict()
    if "year" not in parts:
        return ("time",)
    if parts["zone"]:
        return ("timestamptz",)
    return ("timestamp",) if parts["hour"] else ("date", "timestamp")


@cache
def _month_starts() -> Array:
    """The day, counted from 1970, on which each month from the year 0 on begins."""
    months = np.arange(-1970 * 12, (10_001 - 1970) * 12).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


def _parse(digits: Array, found: re.Match[str], first_year: int) -> tuple[Array, Array]:
    """Values of one shape, as a matrix with a row each, become microseconds and validity."""
    parts = found.groupdict()

    def number(part: str) -> Array:
        value = np.zeros(len(digits), np.int64)
        start, end = (len(found.string[:edge].encode()) for edge in found.span(part))
        for position in range(start, end):
            value *= 10
            value += digits[:, position]
        return value

    total = np.zeros(len(digits), np.int64)
    valid = np.ones(len(digits), bool)
    if "year" in parts:
        year, day = number("year"), number("day")
        if parts["year"] == "00":
            year = first_year + (year - first_year) % 100
        if "name" in parts:
            month = np.full(len(digits), _MONTHS[parts["name"].lower()])
        else:
            month = number("month")
        index = year * 12 + month - 1
        days = _month_starts().take(index, mode="clip") + day - 1
        valid &= (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1)
        valid &= days < _month_starts().take(index + 1, mode="clip")
        total += days * MICROSECONDS_A_DAY
    if parts["hour"]:
        hour, minute, second = number("hour"), number("minute"), number("second")
        if parts["half"]:
            valid &= (hour >= 1) & (hour <= 12)
            hour = hour % 12 + 12 * (parts["half"].lower() == "p")
        valid &= (hour < 24) & (minute < 60) & (second < 60)
        total += ((hour * 60 + minute) * 60 + second) * 1_000_000
        if parts["fraction"]:
            total += number("fraction") * 10 ** (6 - len(parts["fraction"]))
            valid &= number("excess") == 0
    if parts.get("sign"):
        hours, minutes = number("zone_hour"), number("zone_minute")
        valid &= (hours < 16) & (minutes < 60)
        total -= (hours * 60 + minutes) * (60_000_000 if parts["sign"] == "+" else -60_000_000)
    return total, valid
