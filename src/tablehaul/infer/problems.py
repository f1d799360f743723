"""This module says why a column is text, where a user would expect numbers or dates."""

import re
from collections.abc import Callable

from tablehaul.infer.column import Hints
from tablehaul.infer.marks import NO_VALUE_WORDS, Mark
from tablehaul.infer.spellings import LIST, groups_with_points, is_allowed, possible_guesses
from tablehaul.infer.type_counts import (
    CODE,
    NUMBER,
    NUMBER_KINDS,
    TEXT_KINDS,
    Guess,
    TypeCounts,
)
from tablehaul.messages import counted, listed
from tablehaul.options import Reading

_NUMBERS = (*NUMBER_KINDS, "double precision")
# Codes such as 00501 are plainly meant, unless this share of a column are ordinary numbers.
_NUMBER_SHARE = 0.95
_DURATION = re.compile(r"-?[0-9]+(:[0-5][0-9]){1,2}")


def ambiguity(guesses: list[Guess], counts: TypeCounts, reading: Reading) -> str:
    """Return what leaves the text in doubt, or nothing if the first guess is the only reading."""
    if guesses[0].kind in NUMBER_KINDS:
        if len(guesses) == 1:
            return ""
        if LIST in guesses:
            example = listed(counts.examples_outside(Guess("numeric", "plain"))[:1])
            return f"{example} may be a list; if it is a decimal, pass --decimal-mark comma"
        return (
            "nothing tells whether thousands are set apart in"
            f" {listed(counts.examples_outside(Guess('numeric', 'plain'))[:1])}; pass"
            " --decimal-mark point or --decimal-mark comma"
        )
    unknown, options = [], []
    if len(guesses) > 1:
        unknown.append("the order of day and month")
        options.append(" or ".join(f"--date-order {guess.spelling[:3]}" for guess in guesses))
    if guesses[0].spelling.endswith("yy") and not (
        reading.first_year or all(map(counts.is_recent, guesses))
    ):
        unknown.append("the century")
        options.append("--first-year, such as --first-year 1950")
    if not unknown:
        return ""
    example = listed(counts.examples[:1])
    return f"nothing tells {' or '.join(unknown)} in {example}; pass {', and '.join(options)}"


def other_meaning(
    guess: Guess, name: str, hints: Hints, counts: TypeCounts, reading: Reading
) -> str:
    """Return what else than numbers, dates or times the text may be, or nothing."""
    if hints.wanted or hints.expected or counts.typed.kinds:
        return ""
    example = listed(counts.examples[:1])
    if guess.kind in ("bigint", "whole"):
        if counts.marks.get(Mark.PLUS) == counts.present and not counts.units:
            return f"{example} may be a code; if it is a number, pass --type {name}=numeric"
    elif guess.kind == "time" and counts.is_bare(guess):
        return f"{example} may be minutes and seconds; if it is a time, pass --type {name}=time"
    elif guess.kind == "date" and counts.is_bare(guess) and not reading.date_order:
        order = guess.spelling[:3]
        return f"{example} may be a version; if it is a date, pass --date-order, such as {order}"
    return ""


def decimal_key(name: str) -> str:
    """Return why a key of decimals is text."""
    return f"as numbers, the keys 1.1 and 1.10 are one; if they are, pass --type {name}=numeric"


def number_string_loss(
    guess: Guess, name: str, hints: Hints, counts: TypeCounts, reading: Reading
) -> str:
    """Return what a typed format's strings would lose as numbers, or nothing if they lose nothing.

    With --decimal-mark, or for a table's column of numbers, the strings may have separators.
    """
    strings = counts.number_strings
    if not strings or hints.wanted or guess.kind not in NUMBER_KINDS:
        return ""
    demand = f"if they are numbers, pass --type {name}=numeric"
    if strings.irregular:
        return f"strings such as {listed([strings.irregular])} would change as numbers; {demand}"
    if hints.expected:
        return ""
    if not reading.decimal_mark and (strings.not_plain or guess.spelling == "comma"):
        return (
            f"strings such as {listed([strings.not_plain or counts.examples[0]])} would change as"
            f" numbers; if they are numbers, pass --decimal-mark {guess.spelling}"
        )
    if pair := strings.equal_pair():
        return f"as numbers, strings such as {listed(pair)} would lose their difference; {demand}"
    return ""


def why_no_guess_fits(name: str, hints: Hints, counts: TypeCounts, reading: Reading) -> str:
    """Return why no reading holds all of a column's text, or nothing if it is plainly words."""
    # The one reading that fits was set aside: 192.168.100.200 is as likely an address.
    if any(map(groups_with_points, possible_guesses(hints, counts, reading))):
        return (
            f"if the points in {listed(counts.examples[:1])} stand between thousands, pass"
            " --decimal-mark comma"
        )
    if known := hints.wanted or hints.expected:
        kind = "numeric" if known == "double precision" else known
        nearest = _best_guess(counts, reading, lambda other: other == kind)
        values = counts.examples_outside(nearest) if nearest else counts.examples
        return f"it holds values that are not {kind}: {listed(values)}"
    complete = counts.complete_fits()
    if any(guess.kind in TEXT_KINDS for guess in complete):
        option = "--decimal-mark" if NUMBER in complete else "--date-order"
        return f"its values do not agree with {option}: {listed(counts.examples)}"
    if CODE in complete:
        numbers = Guess("numeric", "point")
        if counts.fits.get(numbers, 0) < _NUMBER_SHARE * counts.present:
            return ""
        return (
            f"a few values are written like codes: {listed(counts.examples_outside(numbers))}; if"
            f" they are numbers, pass --type {name}=numeric"
        )
    return stray_values(counts, reading)


def stray_values(counts: TypeCounts, reading: Reading) -> str:
    """Name the values that differ from the rest, or return nothing if most are words."""
    typed = counts.typed
    families = {_family(kind) for kind in typed.kinds if kind != "text"}
    families |= {_family(guess.kind) for guess in counts.fits if guess.kind in TEXT_KINDS}

    def best_guess(family: str) -> Guess | None:
        return _best_guess(counts, reading, lambda kind: _family(kind) == family)

    def size(family: str) -> int:
        guess = best_guess(family)
        own = (number for kind, number in typed.kinds.items() if _family(kind) == family)
        return sum(own) + (counts.fits[guess] if guess else 0)

    family = max(sorted(families), key=size, default=None)
    if not family or not (fitting := size(family)):
        return ""
    total = counts.present + typed.total
    others = total - fitting
    are_few = others < fitting or others <= min(3, fitting)
    if not others or (not are_few and (counts.words or "text" in typed.kinds)):
        return ""
    guess = best_guess(family)
    examples = counts.examples_outside(guess) if guess else counts.examples
    examples = examples + [text for kind, text in typed.examples.items() if _family(kind) != family]
    noun = guess.kind if guess and family != "number" else family
    what = f"{counted(others, 'value')} of {total:,} cannot be read as a {noun} like the rest"
    # For any other value, --null would destroy data.
    means_nothing = all(NO_VALUE_WORDS.fullmatch(example.strip()) for example in examples)
    advice = "; if they mean NULL, pass --null" if means_nothing else ""
    if family == "time" and all(map(_DURATION.fullmatch, examples)):
        advice = "; if they are hours and minutes, pass --type COLUMN=interval"
    return f"{what}: {listed(examples)}{advice}"


def exponent_codes(name: str) -> str:
    """Return why whole numbers beside the likes of 2E3 are text."""
    return f"values such as 2E3 may be codes; if they are numbers, pass --type {name}=numeric"


def _family(kind: str) -> str:
    if kind in _NUMBERS:
        return "number"
    return "date" if kind == "timestamp" else kind


def _best_guess(
    counts: TypeCounts, reading: Reading, accepts: Callable[[str], bool]
) -> Guess | None:
    """Return the allowed guess, of an accepted kind, that holds the most texts."""
    guesses = sorted(
        guess
        for guess in counts.fits
        if guess.kind in TEXT_KINDS and accepts(guess.kind) and is_allowed(guess, reading)
    )
    return max(guesses, key=counts.fits.__getitem__, default=None)
