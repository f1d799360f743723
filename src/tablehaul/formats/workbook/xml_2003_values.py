"""The values of SpreadsheetML's cells, as the Python objects that calamine gives for xlsx."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from enum import Enum
from xml.etree.ElementTree import Element

from tablehaul.documents.xml_tree import local_name

_NUMBER = re.compile(r"\s*[-+]?(?=\.?[0-9])[0-9]*(\.[0-9]*)?([eE][-+]?[0-9]+)?\s*")
_BOOLEANS = {"0": False, "1": True, "false": False, "true": True}
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|AM/PM|A/P|;.*', re.IGNORECASE)
_DAY_ZERO, _DAY_ZERO_1904 = datetime(1899, 12, 31), datetime(1904, 1, 1)
_DAY = timedelta(1)
# Excel counts a 29 February 1900, which is day 60.
_LEAP_DAY = timedelta(60)


class _Shown(Enum):
    """What a number format shows, by a pattern for the format without its literals."""

    TIME = r"\w+ Time|[^a-z]*[hs][hms\W0]*|m+:s[s\W0]*"
    DATE = r"\w+ Date|\W*[dmy][dmyhs\W0]*"
    DURATION = r".*\[(h+|m+|s+)\].*"


def attributes_of(element: Element) -> dict[str, str]:
    """Return an element's attributes by their names without a prefix."""
    items = element.items()
    return {local_name(name): value for name, value in items} if items else {}


class Styles:
    """A workbook's number formats, which tell dates, times and durations from each other."""

    def __init__(self) -> None:
        self._shown: dict[str | None, _Shown | None] = {}
        self._day_zero = _DAY_ZERO

    def add(self, element: Element) -> None:
        """Take a Style, or the Date1904 that moves the first day."""
        if local_name(element.tag) == "Date1904":
            self._day_zero = _DAY_ZERO_1904
            return
        own = attributes_of(element)
        shown = self._shown.get(own.get("Parent", ""))
        for child in element:
            if local_name(child.tag) == "NumberFormat":
                shown = _shown_by(attributes_of(child).get("Format", ""))
        self._shown[own.get("ID", "")] = shown

    def value(self, data: Element, style: str | None) -> object:
        """Return what a Data element holds. What does not fit its type stays text."""
        text = "".join(data.itertext()) if len(data) else data.text or ""
        kind = data.get("ss:Type") or attributes_of(data).get("Type")
        if kind == "String":
            return text
        shown = self._shown.get(style)
        with suppress(ValueError, OverflowError):
            if kind == "Number" and (number := _NUMBER.fullmatch(text)):
                if shown:
                    return self._of_days(timedelta(seconds=round(float(text) * 86_400, 3)), shown)
                return float(text) if number.lastindex else int(text)
            if kind == "DateTime" and not (at := datetime.fromisoformat(text.strip())).tzinfo:
                return self._of_moment(at, shown)
        return _BOOLEANS.get(text.strip().lower(), text) if kind == "Boolean" else text

    def _of_days(self, days: timedelta, shown: _Shown) -> object:
        if shown is _Shown.DURATION:
            return days
        if days < timedelta():
            raise ValueError("Excel has no date for a negative number")
        is_late = self._day_zero == _DAY_ZERO and days > _LEAP_DAY
        return self._of_moment(self._day_zero + days - is_late * _DAY, shown)

    def _of_moment(self, at: datetime, shown: _Shown | None) -> object:
        days = at - self._day_zero
        if shown is _Shown.DURATION:
            return days + (self._day_zero == _DAY_ZERO and days >= _LEAP_DAY) * _DAY
        # A time of day is written on day zero, or by some programs on the day before.
        if -_DAY <= days < _DAY and shown is not _Shown.DATE:
            return at.time()
        return at.date() if at.time() == time.min else at


def _shown_by(number_format: str) -> _Shown | None:
    if re.fullmatch(_Shown.DURATION.value, number_format, re.IGNORECASE):
        return _Shown.DURATION
    bare = _LITERALS.sub("", number_format)
    return next((shown for shown in _Shown if re.fullmatch(shown.value, bare, re.I)), None)
