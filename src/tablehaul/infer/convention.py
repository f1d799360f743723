"""A column's convention: its answers to the questions that reading its text has raised.

A table keeps them, so that they settle what a later delivery leaves open. A delivery that gives
another answer contradicts the table. Questions and answers are part of the ledger's format.
"""

from collections.abc import Iterable

from tablehaul.messages import listed

Convention = dict[str, str]

DECIMAL_MARK = "decimal_mark"
DATE_ORDER = "date_order"
ZONE = "zone"
CURRENCY = "currency"
PERCENT = "percent"
BRACKETS = "brackets"
PERIODS = "periods"
# The rest have only the answer YES, so nothing contradicts them.
MINUS = "minus"
LAST_MINUS = "last_minus"
FLAGS = "flags"
NESTED = "nested"
TRIMMED = "trimmed"
DOUBT = "doubt"
"""The column was text with a warning, since an option or a correction could give it a type."""

YES = "yes"
FORMER_COMMA = "former comma"
"""The decimal mark was a comma, but in files that another program saved."""

_WORDS = {
    (DECIMAL_MARK, "point"): "a decimal point",
    (DECIMAL_MARK, "comma"): "a decimal comma",
    (DATE_ORDER, "dmy"): "the day first",
    (DATE_ORDER, "mdy"): "the month first",
    (DATE_ORDER, "ymd"): "the year first",
    (ZONE, "given"): "a time zone",
    (ZONE, "none"): "no time zone",
    (PERCENT, "all"): "percentages",
    (PERCENT, "some"): "percentages among other numbers",
    (PERCENT, "none"): "numbers without %",
    (BRACKETS, "negative"): "negatives in brackets",
    (BRACKETS, "flag"): "footnotes in brackets",
}


def shared_answers(conventions: Iterable[Convention]) -> Convention:
    """Return the date order and the decimal mark, where all the columns that have one agree."""
    found: dict[str, set[str]] = {DATE_ORDER: set(), DECIMAL_MARK: set()}
    for convention in conventions:
        for question in found.keys() & convention.keys():
            found[question].add(convention[question])
    return {question: answers.pop() for question, answers in found.items() if len(answers) == 1}


def null_question(form: str, word: str) -> str:
    """Return the question of what a word for NULL means: bare, quoted, or as a typed marker."""
    return f"{form}:{word}"


def null_words(convention: Convention, form: str) -> set[str]:
    """Return the words for NULL that a column has had in this form."""
    parts = (question.partition(":") for question in convention)
    return {word for own, _, word in parts if own == form}


def depends_on_program(question: str) -> bool:
    """Return whether another program that saves the same data may answer differently."""
    return question in (DECIMAL_MARK, DATE_ORDER) or ":" in question


def describe(question: str, answer: str) -> str:
    """Return what a column with this answer has, such as "the day first"."""
    if question == CURRENCY:
        return f"amounts in {answer}"
    if question == PERIODS:
        return f"{answer}s"
    form, _, word = question.partition(":")
    spelled = listed([word]) if form == "quoted" else word
    return _WORDS.get((question, answer)) or f"{spelled} as {answer}"


def date_order_of(spelling: str) -> str:
    """Return the order that a spelling of dates rests on. ISO's and named months need none."""
    is_ambiguous = spelling[:3] in ("dmy", "mdy") or spelling[4:] == "yy"
    return spelling[:3] if is_ambiguous and spelling[:3] in ("dmy", "mdy", "ymd") else ""
