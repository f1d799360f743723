"""Read dates, times and timestamps, under each order of day, month and year.

A spelling is an order and a separator, such as `mdy/`, with `yy` after it if the year has two
digits. Dates with the month's name need no order, and times alone have the spelling "".
"""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from tablehaul.columnar.arrays import Array
from tablehaul.infer.patterns import Patterns
from tablehaul.kernels import datetimes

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
    fits: dict[str, Array]
    """For each column type, the values that it holds."""


def read_datetimes(shapes: Patterns, first_year: int) -> dict[str, Moments]:
    forms = list(map(forms_of, shapes.distinct))
    return {
        spelling: _read(shapes, [some.get(spelling) for some in forms], first_year)
        for spelling in dict.fromkeys(spelling for some in forms for spelling in some)
    }


def _read(shapes: Patterns, forms: list[re.Match[str] | None], first_year: int) -> Moments:
    layouts = np.zeros((len(forms), datetimes.LAYOUT_SIZE), np.int64)
    for code, found in enumerate(forms):
        if found:
            layouts[code] = _layout(found)
    count = len(shapes.codes)
    microseconds, valid = np.empty(count, np.int64), np.empty(count, np.uint8)
    datetimes.read_datetimes(
        shapes.data,
        shapes.offsets,
        shapes.codes,
        count,
        layouts,
        first_year,
        _month_starts(),
        microseconds,
        valid,
    )
    types = [_types(found) if found else () for found in forms]
    fits = {
        kind: valid.view(bool) & shapes.spread([kind in some for some in types])
        for kind in dict.fromkeys(kind for some in types for kind in some)
    }
    return Moments(microseconds, fits)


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


@lru_cache(maxsize=1 << 14)
def _layout(found: re.Match[str]) -> list[int]:
    parts = {name: text.lower() for name, text in found.groupdict().items() if text}
    spans = [found.span(part) if part in parts else (0, 0) for part in datetimes.PARTS]
    return [
        *(len(found.string[:edge].encode()) for span in spans for edge in span),
        _MONTHS.get(parts.get("name", ""), 0),
        {"a": 1, "p": 2}.get(parts.get("half", ""), 0),
        10 ** (6 - len(parts.get("fraction", ""))),
        {"+": 1, "-": -1}.get(parts.get("sign", ""), 0),
    ]
