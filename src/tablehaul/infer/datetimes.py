"""Parsing of dates, times and timestamps, under each order of day, month and year.

A spelling is an order and a separator, such as `mdy/`, with `yy` after it if the year has two
digits. Dates with the month's name need no order, and times alone have the spelling "".
"""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from tablehaul.columnar.arrays import Array
from tablehaul.infer.patterns import Patterns
from tablehaul.infer.type_counts import BARE, EXPLICIT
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
MONTHS = {
    spelling: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"  # In French, this begins both June and July.
} | {"mrz": 3, "mrt": 3}

_D, _M, _Y = "(?P<day>00?)", "(?P<month>00?)", "(?P<year>0000|00)"
_SEPARATOR, _SAME_SEPARATOR = "(?P<separator>[-/.])", "(?P=separator)"
_NAME, _ORDINAL = r"(?P<name>[a-zà-ÿÀ-Ý]{3,10})\.?", r"(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_DATES = (
    ("ymd", f"{_Y}{_SEPARATOR}{_M}{_SAME_SEPARATOR}{_D}"),
    ("mdy", f"{_M}{_SEPARATOR}{_D}{_SAME_SEPARATOR}{_Y}"),
    ("dmy", f"{_D}{_SEPARATOR}{_M}{_SAME_SEPARATOR}{_Y}"),
    ("named", f"{_WEEKDAY}{_D}{_ORDINAL}(?:[-/ ]| de )?{_NAME},?(?:[-/ ]| de )?{_Y}"),
    ("named", f"{_WEEKDAY}{_NAME}(?:[-/]| +){_D}{_ORDINAL}(?:, ?|[-/ ]){_Y}"),
    ("ymd", f"(?P<year>0000)[年년] ?{_M}[月월] ?{_D}[日일]"),
    ("named", f"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_D}"),
)
# Digits past the microsecond are accepted only where they are zeros. SQL Server may write a colon
# before the milliseconds.
_FRACTION = "(?:(?:[.,]|:(?=000[ap]m))(?P<fraction>0{1,6})(?P<excess>0{0,6}))?"
_HALF = "(?: ?(?P<half>[ap])m)?"
_TIME = f"(?P<hour>00?):(?P<minute>00)(?::(?P<second>00){_FRACTION})?{_HALF}"
# Oracle and DB2 write times like this, but only after a date.
_DOTTED_TIME = rf"(?P<hour>00)\.(?P<minute>00)\.(?P<second>00){_FRACTION}{_HALF}"
_ZONE = " ?(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)"
_COMPACT = "(?P<year>0000)(?P<month>00)(?P<day>00)[t:](?P<hour>00)(?P<minute>00)(?P<second>00)?"
_REGEXES = [
    (order, re.compile(f" *{text} *", re.I | re.A))
    for order, text in (
        *((order, f"{date}(?:(?:t|,? +){_TIME}(?:{_ZONE})?)?") for order, date in _DATES),
        *((order, f"{date}[- ]{_DOTTED_TIME}(?:{_ZONE})?") for order, date in _DATES),
        ("compact", f"{_COMPACT}(?:{_ZONE})?"),
        ("", _TIME),
    )
]


@lru_cache(maxsize=1 << 14)
def forms_of(pattern: str) -> dict[str, re.Match[str]]:
    """Return the spellings that a pattern allows, each with the match that locates its parts."""
    forms = {}
    for order, regex in _REGEXES:
        if found := regex.fullmatch(pattern):
            parts = found.groupdict()
            if "name" not in parts or parts["name"].lower() in MONTHS:
                short = "yy" if parts.get("year") == "00" else ""
                forms[f"{order}{parts.get('separator', '')}{short}"] = found
    return forms


@dataclass
class Datetimes:
    """A column's values, parsed under one spelling."""

    microseconds: Array
    """Since 1970, in UTC if there is an offset, or since midnight for a time alone."""
    fits: dict[str, Array]
    """Mask of the values that each column type holds."""
    shapes: dict[str, Array]
    """Masks of the values that are BARE or EXPLICIT, if the spelling may be something else."""


def read_datetimes(patterns: Patterns, first_year: int) -> dict[str, Datetimes]:
    """Parse the values under each spelling that any of their patterns allows.

    A two-digit year is placed in the hundred years that begin with `first_year`.
    """
    forms = list(map(forms_of, patterns.distinct))
    return {
        spelling: _read_spelling(patterns, [form.get(spelling) for form in forms], first_year)
        for spelling in dict.fromkeys(spelling for form in forms for spelling in form)
    }


def _read_spelling(
    patterns: Patterns, forms: list[re.Match[str] | None], first_year: int
) -> Datetimes:
    """Parse the values under one spelling, given its match for each distinct pattern, if any."""
    layouts = np.zeros((len(forms), datetimes.LAYOUT_SIZE), np.int64)
    for code, found in enumerate(forms):
        if found:
            layouts[code] = _layout(found)
    count = len(patterns.codes)
    microseconds, valid = np.empty(count, np.int64), np.empty(count, np.uint8)
    datetimes.read_datetimes(
        patterns.data,
        patterns.offsets,
        patterns.codes,
        count,
        layouts,
        first_year,
        _month_starts(),
        microseconds,
        valid,
    )
    types = [_column_types(found) if found else () for found in forms]
    fits = {
        kind: valid.view(bool) & patterns.spread([kind in allowed for allowed in types])
        for kind in dict.fromkeys(kind for allowed in types for kind in allowed)
    }
    return Datetimes(microseconds, fits, _shapes(patterns, forms))


def _shapes(patterns: Patterns, forms: list[re.Match[str] | None]) -> dict[str, Array]:
    """Return which values may be versions, as 2.1.11, or lengths, as 3:12, and which cannot be."""
    parts = [found.groupdict() if found else {} for found in forms]
    if "year" not in (first := next(filter(None, parts))):
        explicit = [bool(p and (p["hour"] == "00" or p["second"] or p["half"])) for p in parts]
        is_explicit = patterns.spread(explicit)
        return {BARE: patterns.spread(list(map(bool, parts))) & ~is_explicit, EXPLICIT: is_explicit}
    if first.get("separator") != ".":
        return {}
    order = next(filter(None, forms)).re.groupindex
    if first["year"] == "0000" and order["year"] > order["day"]:
        return {}
    # The day comes first in most dates with points, so 13.12.24 needs no padding to be one.
    is_usual = order["day"] < order["month"] or first["year"] == "0000"
    bare = [bool(p) and not (is_usual and p["day"] == p["month"] == "00") for p in parts]
    is_explicit = patterns.spread([bool(p and p["hour"]) for p in parts])
    for part in ("day", "month"):
        places = [found.start(part) if found and found[part] == "00" else -1 for found in forms]
        at = np.array(places)[patterns.codes]
        is_explicit |= (at >= 0) & (patterns.data[patterns.offsets[:-1] + at] == ord("0"))
    return {BARE: patterns.spread(bare), EXPLICIT: is_explicit}


def _column_types(found: re.Match[str]) -> tuple[str, ...]:
    """Return the column types that can hold the values of a matched pattern."""
    parts = found.groupdict()
    if "year" not in parts:
        return ("time",)
    if parts["zone"]:
        return ("timestamptz",)
    return ("timestamp",) if parts["hour"] else ("date", "timestamp")


@cache
def _month_starts() -> Array:
    """Return the day, counted from 1970, on which each month from the year 0 on begins."""
    months = np.arange(-1970 * 12, (10_001 - 1970) * 12).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


@lru_cache(maxsize=1 << 14)
def _layout(found: re.Match[str]) -> list[int]:
    """Return a matched pattern as the row of integers that `kernels.datetimes` reads."""
    parts = {name: text.lower() for name, text in found.groupdict().items() if text}
    spans = [found.span(part) if part in parts else (0, 0) for part in datetimes.PARTS]
    return [
        *(len(found.string[:edge].encode()) for span in spans for edge in span),
        MONTHS.get(parts.get("name", ""), 0),
        {"a": 1, "p": 2}.get(parts.get("half", ""), 0),
        10 ** (6 - len(parts.get("fraction", ""))),
        {"+": 1, "-": -1}.get(parts.get("sign", ""), 0),
    ]
