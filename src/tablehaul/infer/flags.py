"""Which of a column's marks are flags, and the values of its flag column."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import from_numpy, from_texts
from tablehaul.infer.column import ColumnType, Hints
from tablehaul.infer.convention import (
    BRACKETS,
    CURRENCY,
    FLAGS,
    LAST_MINUS,
    MINUS,
    PERCENT,
    YES,
    Convention,
)
from tablehaul.infer.marks import Mark, affixes_of
from tablehaul.infer.patterns import Patterns
from tablehaul.infer.problems import unless_numbers
from tablehaul.infer.type_counts import NUMBER, Guess, TypeCounts
from tablehaul.messages import Message, MessageLike, listed

# With one of these, a key's text says more than its number.
_KEY_MARKS = {
    *(Mark.BRACKETS, Mark.SHORT_BRACKETS, Mark.LAST_MINUS, Mark.PLUS),
    *(Mark.EXPONENT, Mark.EXPONENT_CODE),
}
# A note explains a letter or a number that begins it, or that stands before =, :, - or ).
_EXPLAINED = re.compile(
    r"^\W?([A-Za-z]{1,3}|[0-9]{1,2})\b\W{0,3} ?\w"
    r"|(?:^|[ (\[])([A-Za-z]{1,3}|[0-9]{1,2})(?: ?[=:]| [-–] |[)\]])"
)


class MarkEvidence(NamedTuple):
    """What the rest of a file says about the marks beside a column's numbers."""

    keys: frozenset[str] = frozenset()
    """Letters and bracketed numbers that are flags."""
    is_report: bool = False


def mark_evidence(counts: list[TypeCounts], notes: list[str], is_report: bool) -> MarkEvidence:
    """Return the marks that a note explains, and the letters that mark several columns."""
    explained = {key for note in notes for pair in _EXPLAINED.findall(note) for key in pair}
    columns = Counter(key for own in counts if _may_have_flags(own) for key in own.keys)
    shared = {key for key, count in columns.items() if count > 1}
    keys = {key for key in explained | shared if key.isalpha()}
    return MarkEvidence(frozenset(keys | explained if is_report else keys), is_report)


def _may_have_flags(counts: TypeCounts) -> bool:
    are_few = 2 * counts.marks.get(Mark.LETTER, 0) < counts.total
    return NUMBER in counts.complete_fits() and are_few and counts.units.keys() <= {"%"}


def with_marks(
    decided: ColumnType, name: str, hints: Hints, counts: TypeCounts, evidence: MarkEvidence
) -> ColumnType:
    """Return a type of numbers with its unit, signs and flags, or text if those are in doubt."""
    marks, earlier = counts.marks, hints.earlier
    currencies = sorted(counts.units.keys() - {"%"})
    if len(currencies) > 1:
        shown = listed(currencies)
        return ColumnType(problem=Message.of("its amounts are in {example}", example=shown))
    currency = next(iter(currencies), earlier.get(CURRENCY, ""))
    footnotes = set(filter(str.isdigit, counts.keys))
    are_explained = footnotes <= evidence.keys or earlier.get(BRACKETS) == "flag"
    flags_brackets = bool(footnotes) and are_explained and not currency
    in_brackets = marks[Mark.SHORT_BRACKETS] if flags_brackets else 0
    flagged = in_brackets + sum(marks.get(m, 0) for m in (Mark.FLAG, Mark.LETTER, Mark.NO_NUMBER))
    total = counts.total + marks.get(Mark.NO_NUMBER, 0)
    is_series = hints.is_series and counts.total > marks.get(Mark.LETTER, 0)
    if flagged * 2 >= total and flagged and not (hints.wanted or hints.expected or is_series):
        has_most = hints.is_series or 2 * (counts.present - marks.get(Mark.LETTER, 0)) > total
        doubt = unless_numbers(name, "most of its numbers have marks", "flags")
        return ColumnType(problem=doubt if has_most else "")
    problem = _key_doubt(name, hints, counts, flagged) or _letter_doubt(
        name, hints, counts, evidence, is_money=bool(currency)
    )
    if not (problem or currency or hints.wanted):
        problem = _sign_doubt(name, hints, counts, evidence, flags_brackets)
    if problem:
        return ColumnType(problem=problem)
    percent = _percent(counts, counts.total - in_brackets, earlier)
    unit = "%" if (percent or earlier.get(PERCENT)) == "all" else currency
    has_flags = bool(flagged) or percent == "some" or FLAGS in earlier
    decided = decided.replace(unit=unit, has_flags=has_flags, flags_brackets=flags_brackets)
    has_brackets = marks.keys() & {Mark.BRACKETS, Mark.SHORT_BRACKETS}
    return decided.answering(
        {
            CURRENCY: currency if currencies else "",
            PERCENT: percent,
            BRACKETS: "flag" if flags_brackets else "negative" if has_brackets else "",
            MINUS: YES if Mark.MINUS in marks else "",
            LAST_MINUS: YES if Mark.LAST_MINUS in marks else "",
            FLAGS: YES if has_flags else "",
        }
    )


def _percent(counts: TypeCounts, numbers: int, earlier: Convention) -> str:
    """Return how many of the numbers are percentages. Among others, each is flagged as one."""
    percentages = counts.units.get("%", 0)
    others = numbers - percentages - counts.marks.get(Mark.ZERO, 0)
    if (percentages and others) or earlier.get(PERCENT) == "some":
        return "some"
    return "all" if percentages else "none" if others else ""


def _key_doubt(name: str, hints: Hints, counts: TypeCounts, flagged: int) -> MessageLike:
    """Return why a key may not be read as numbers, or nothing."""
    doubt = "it is a key, and some values have marks beside their numbers"
    if not hints.is_key or flagged:
        return doubt if hints.is_key else ""
    has_marks = counts.units or counts.marks.keys() & _KEY_MARKS
    return unless_numbers(name, doubt) if has_marks and not hints.wanted else ""


def _letter_doubt(
    name: str, hints: Hints, counts: TypeCounts, evidence: MarkEvidence, *, is_money: bool
) -> MessageLike:
    """Return why the letters beside some numbers may not be split from them, or nothing."""
    if not (letters := sorted(filter(str.isalpha, counts.keys))):
        return ""
    if is_money:
        return Message.of(
            "some of its amounts have a letter, {example}, that may be another unit",
            example=listed(letters),
        )
    has_other_flags = FLAGS in hints.earlier or counts.marks.keys() & {Mark.FLAG, Mark.NO_NUMBER}
    if hints.wanted or hints.is_series or has_other_flags or evidence.keys.intersection(letters):
        return ""
    return Message.of(
        "nothing explains the letter beside some numbers, {example}; if it is a flag, pass"
        " {--type:{column}=numeric}",
        example=listed(letters),
        column=name,
    )


def _sign_doubt(
    name: str, hints: Hints, counts: TypeCounts, evidence: MarkEvidence, flags_brackets: bool
) -> MessageLike:
    """Return why brackets or a minus after the digits may not make negatives, or nothing."""
    marks, earlier = counts.marks, hints.earlier
    has_minus = Mark.MINUS in marks or MINUS in earlier
    short = 0 if flags_brackets else marks.get(Mark.SHORT_BRACKETS, 0)
    bracketed = short + marks.get(Mark.BRACKETS, 0)
    if bracketed and earlier.get(BRACKETS) != "negative":
        # Brackets also hold standard errors and, in a report, the numbers of footnotes.
        are_many = bracketed * 2 >= counts.total and not hints.expected
        if has_minus or are_many or (evidence.is_report and short == bracketed):
            return unless_numbers(
                name, "nothing tells what its numbers in brackets are", "negative"
            )
    has_decimals = Guess("numeric", "plain") not in counts.complete_fits()
    is_open = Mark.LAST_MINUS in marks and LAST_MINUS not in earlier
    if is_open and (has_minus or not (has_decimals or hints.expected == "numeric")):
        return unless_numbers(name, "some of its numbers end in a dash", "negative")
    return ""


def flags_of(texts: pa.Array, column_type: ColumnType) -> pa.Array:
    """Return the flag of each text of a column of this type, or null where it has none."""
    patterns = Patterns(texts)
    parts = [_flag_parts(pattern, column_type) for pattern in patterns.distinct]
    has_flag = patterns.spread(list(map(bool, parts)))
    rows = np.flatnonzero(has_flag)
    flags = [
        "".join(text[part] for part in parts[code]).strip()
        for text, code in zip(
            texts.take(from_numpy(rows)).to_pylist(), patterns.codes[rows].tolist(), strict=True
        )
    ]
    return from_texts(flags).take(from_numpy(np.cumsum(has_flag) - 1, valid=has_flag))


def _flag_parts(pattern: str, column_type: ColumnType) -> tuple[slice, ...]:
    """Return the parts of a value that make its flag, which is all of it if its number is NULL."""
    affixes = affixes_of(pattern)
    is_footnote = column_type.flags_brackets and Mark.SHORT_BRACKETS in affixes.marks
    if (Mark.NO_NUMBER in affixes.marks and not affixes.flag) or is_footnote:
        return (slice(None),)
    if affixes.unit == "%" and column_type.unit != "%":
        return (slice(affixes.end, None),)
    return affixes.flag
