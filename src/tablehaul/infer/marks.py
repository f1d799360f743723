"""Marks that publishers write beside a number, or in its place.

That is a unit, an accountant's brackets, a flag such as the p of `4.2 p`, or a mark of no value.
All are found in a value's pattern, in which every digit is 0.
"""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

# Markers, in lower case, that only say "no value". They are NULL except in a text column.
MISSING_MARKERS = frozenset(
    (
        *("na", "n/a", "n.a.", "n.a", "(na)", "nd", "n/d", "n.d.", "nan", "-nan", "nat", "null"),
        *("none", "nil", "<na>", "\\n", "?", ":", ".", "..", "...", "....", "…", "***"),
        *("not available", "not applicable", "not recorded", "not reported", "no data"),
        *("-", "--", "---", "–", "—", "−"),
        *("#n/a", "#na", "#div/0!", "#null!", "#num!", "#ref!", "#value!", "#name?"),
    )
)
# These may mean the same, but may also be a category. They stay text unless --null names them.
NO_VALUE_WORDS = re.compile(
    r"(?i)unknown|missing|blank|empty|undefined|unavailable|no value|tb[acd]|not (known|stated)"
)
# MySQL writes these for a date that is missing. They are their own patterns.
ZERO_DATES = ("0000-00-00", "0000-00-00 00:00:00")
# Databases write NULL like this in every column, so a file that has one among numbers means it.
NULL_WORDS = ("NULL", "\\N")

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
_SYMBOL = r"(?:US|AU?|CA?|NZ|HK|R)?\$|[€£¥₹₩₽₺₪]"
_NUMBER = r"[.,]?0(?:[0.,'’ \u00a0\u202f]*0)?\.?"
_SIGNS = r"\*{1,3}|[†‡#¹²³⁴⁵]+|[(\[][A-Za-z]{1,3}[)\]]"
# Letters that are also common units, such as k, m and t, are no flags.
# Statistical offices write several flags together, in alphabetical order.
_FLAG = rf" ?(?:{_SIGNS}|\[00?\])|[prE]| (?:[abcefnpruxzEFPR]{{1,2}}|(?=\w)b?c?d?e?f?i?p?s?u?)"
_MARKED = re.compile(
    rf"\s*(?P<star>\*{{1,3}} ?)?(?P<bound>[<>]=? ?|[≤≥~≈] ?)?(?P<open>\( ?)?"
    # Exports put an apostrophe before a sign, lest a spreadsheet take the value for a formula.
    r"(?:'(?=[-+]))?(?P<minus>[-−])?"
    rf"(?:(?P<before>{_SYMBOL}|(?:{_CODES})(?= ))\s*(?P<inner_open>\()?)?"
    rf"(?P<number>[-+−]?{_NUMBER})(?P<last_minus>-)?"
    rf"(?:\s?(?P<after>%|{_SYMBOL}|(?<= )(?:{_CODES})))?"
    rf"(?P<close> ?\))?(?P<flag>{_FLAG})?\s*"
)
_LONE_FLAG = re.compile(rf"{_SIGNS}|[cexzuF~]|\[00?\]")
_FLAGGED_GAP = re.compile(r"\s*: ([a-z]{1,4})\s*")
# A spreadsheet's accounting format shows zero like this.
_DASH_AMOUNT = re.compile(rf"\s*(?:({_SYMBOL})\s*(-)|(-)\s*({_SYMBOL}))\s*")
_INFINITY = re.compile(r"(?i)\s*[-+]?inf(inity)?\s*")
_EXPONENT_CODE = re.compile(r" *0+[eE]0+ *")
_EXPONENT = re.compile(r" *[-+−]?[0.,]+[eE][-+]?0+ *")
_MAX_LENGTH = 48


class Mark(StrEnum):
    """A kind of sign on a value, other than its unit."""

    FLAG = "flag"
    """A sign beside an exact number, as in `12*`."""
    LETTER = "letter"
    """A letter beside an exact number: a flag in `4.2 p`, and part of the value in `720p`."""
    NO_NUMBER = "no number"
    """A flag in place of the number, as `(D)` and `<0.5` are."""
    BRACKETS = "brackets"
    """A number in brackets, which may be negative."""
    SHORT_BRACKETS = "short brackets"
    """One or two digits in brackets, which may also be a footnote's number."""
    MINUS = "minus"
    LAST_MINUS = "last minus"
    """A minus after the digits: a sign in `40.50-`, and an open range in `2010-`."""
    PLUS = "plus"
    INFINITY = "infinity"
    LONG = "long"
    """More digits than a double holds."""
    FORMULA = "formula"
    """A spreadsheet's formula for a text, as in `="007"`."""
    EXPONENT_CODE = "exponent code"
    """A value such as `2E3`, which may as well be a code."""
    EXPONENT = "exponent"
    """Any other number with an exponent, as a spreadsheet makes of a long id."""
    TRIMMED = "trimmed"
    """Blanks around a key, which the format has taken off."""
    ZERO = "zero"
    """A zero without a unit, which is the same in every unit."""


class Affixes(NamedTuple):
    """What stands around the number in a pattern."""

    start: int
    end: int
    """End of the bare number. Like `start`, it counts characters."""
    unit: str = ""
    is_negative: bool = False
    """Whether brackets, or a minus outside the bare number, make it negative."""
    flag: tuple[slice, ...] = ()
    """Parts of the value that make its flag."""
    marks: tuple[Mark, ...] = ()
    letter: str = ""
    """The letters of the flag."""


@lru_cache(maxsize=1 << 14)
def affixes_of(pattern: str) -> Affixes:
    """Return a pattern's affixes. One that has none, or is no number, is returned whole."""
    whole = Affixes(0, len(pattern))
    if len(pattern) > _MAX_LENGTH or pattern.strip().lower() in MISSING_MARKERS:
        return whole
    if _LONE_FLAG.fullmatch(pattern.strip()):
        return Affixes(0, 0, marks=(Mark.NO_NUMBER,))
    if gap := _FLAGGED_GAP.fullmatch(pattern):
        return Affixes(0, 0, flag=(slice(*gap.span(1)),), marks=(Mark.NO_NUMBER,))
    if _EXPONENT_CODE.fullmatch(pattern):
        return whole._replace(marks=(Mark.EXPONENT_CODE,))
    if _EXPONENT.fullmatch(pattern):
        return whole._replace(marks=(Mark.EXPONENT,))
    if _INFINITY.fullmatch(pattern):
        return Affixes(0, 0, marks=(Mark.INFINITY,))
    if dash := _DASH_AMOUNT.fullmatch(pattern):
        return Affixes(*dash.span(2 if dash[2] else 3), unit=dash[1] or dash[4])
    if not (found := _MARKED.fullmatch(pattern)):
        return whole
    has_brackets, has_sign = bool(found["close"]), found["number"][0] in "-−+"
    opened = bool(found["open"]) + bool(found["inner_open"])
    signs = has_brackets + has_sign + bool(found["minus"]) + bool(found["last_minus"])
    if opened != has_brackets or signs > 1 or (found["before"] and found["after"]):
        return whole
    if found["bound"]:
        return Affixes(0, 0, marks=(Mark.NO_NUMBER,))
    unit = found["before"] or found["after"] or ""
    flag = tuple(slice(*found.span(part)) for part in ("star", "flag") if found[part])
    letter = "".join(filter(str.isalpha, found["flag"] or ""))
    marks = [Mark.LETTER if letter else Mark.FLAG] if flag else []
    if has_brackets:
        is_short = not unit and found["number"] in ("0", "00")
        marks.append(Mark.SHORT_BRACKETS if is_short else Mark.BRACKETS)
    elif found["minus"] or found["number"][0] in "-−":
        marks.append(Mark.MINUS)
    elif found["last_minus"] or has_sign:
        marks.append(Mark.PLUS if has_sign else Mark.LAST_MINUS)
    is_negative = has_brackets or bool(found["minus"] or found["last_minus"])
    return Affixes(*found.span("number"), unit, is_negative, flag, tuple(marks), letter)
