"""Column names that are periods, such as 2019, 2019-Q1 and Jan 2019."""

import re
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from tablehaul.infer.column import Hints
from tablehaul.infer.datetimes import MONTHS, forms_of
from tablehaul.infer.patterns import pattern_of
from tablehaul.infer.type_counts import DATE_KINDS

YEAR = "year"

_YEAR = "(?P<year>1[5-9][0-9]{2}|2[0-2][0-9]{2})"
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
# `n` counts the steps within the year. Programs that need a name to begin with a letter add one.
_SPELLINGS = [
    (step, re.compile(rf"(?:YR|[XYF])?(?:{text})(?: ?\[[A-Z]*[0-9]{{4}}\w*\])?", re.IGNORECASE))
    for step, text in (
        (YEAR, _YEAR),
        ("half-year", f"{_YEAR}[-_ ]?[SH](?P<n>[12])"),
        ("half-year", f"[SH](?P<n>[12])[-_ ]{_YEAR}"),
        ("quarter", f"{_YEAR}[-_ ]?Q(?P<n>[1-4])"),
        ("quarter", f"Q(?P<n>[1-4])[-_ ]{_YEAR}"),
        ("month", f"{_YEAR}(?:[-_ ]?M|[-_/](?=..))(?P<n>0?[1-9]|1[0-2])"),
        ("month", f"(?P<n>0?[1-9]|1[0-2])/{_YEAR}"),
        ("month", f"{_YEAR}[-_ ]{_NAME}"),
        ("month", f"{_NAME}[-_ ]{_YEAR}"),
        ("week", f"{_YEAR}[-_ ]?W(?P<n>[0-9]{{1,2}})"),
        ("day", f"{_YEAR}[-M](?P<n>[0-9]{{2}})[-D](?P<day>[0-9]{{2}})"),
    )
]
_MONTHS_A_STEP = {YEAR: 12, "half-year": 6, "quarter": 3, "month": 1}
_LEADING_YEAR = re.compile(f"{_YEAR}(?![0-9])")


class NamedPeriod(NamedTuple):
    step: str
    start: date
    end: date
    """The day after its last."""


@lru_cache(maxsize=1 << 14)
def period_of(name: str) -> NamedPeriod | None:
    """Return the period that a name spells in full."""
    for step, spelling in _SPELLINGS:
        if found := spelling.fullmatch(name.strip()):
            parts = found.groupdict()
            try:
                number = MONTHS[parts["name"].lower()] if "name" in parts else parts.get("n", 1)
                return _period(step, int(parts["year"]), int(number), int(parts.get("day", 1)))
            except (KeyError, ValueError):
                return None
    return None


def _period(step: str, year: int, number: int, day: int) -> NamedPeriod:
    if months := _MONTHS_A_STEP.get(step):
        start, end = (
            date(year + n * months // 12, n * months % 12 + 1, 1) for n in (number - 1, number)
        )
        return NamedPeriod(step, start, end)
    start = date.fromisocalendar(year, number, 1) if step == "week" else date(year, number, day)
    return NamedPeriod(step, start, start + timedelta(7 if step == "week" else 1))


def period_within(name: str) -> NamedPeriod | None:
    """Return a name's period, or else the year that it begins with, as `2021 (p)` does."""
    year = _LEADING_YEAR.match(name.strip())
    return period_of(name) or (period_of(year[0]) if year else None)


def is_about_time(name: str) -> bool:
    """Return whether a name is a period, begins with a year, or is shaped like 1/22/20."""
    return bool(period_within(name) or forms_of(pattern_of(name)))


def are_year_spans(names: list[str]) -> bool:
    """Return whether all names may be years such as 2010-11, and so are not known to be months."""
    spans = [re.fullmatch("[0-9]{2}([0-9]{2})[-/_]([0-9]{2})", name.strip()) for name in names]
    return all(span and (int(span[1]) + 1) % 100 == int(span[2]) for span in spans)


def common_step(names: list[str]) -> str:
    """Return the step of these names if all are periods of one step, and otherwise nothing."""
    steps = {period.step if period else "" for period in map(period_of, names)}
    return steps.pop() if len(steps) == 1 and not are_year_spans(names) else ""


def period_texts(names: list[str], hints: Hints) -> list[str]:
    """Return names as the values of a column: years as numbers, other periods as first days.

    They keep their spelling unless the column is to be typed as periods.
    """
    due = hints.wanted or hints.expected
    if not hints.period_step or hints.format or due == "text":
        return names
    starts = [period.start for period in map(period_of, names) if period]
    is_number = hints.period_step == YEAR and due not in DATE_KINDS
    return [str(start.year if is_number else start) for start in starts]
