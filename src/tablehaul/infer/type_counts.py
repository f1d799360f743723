"""What is known about a column: how many of its values each reading holds.

Evidence adds up, so a decision made from it cannot depend on row order or chunk size.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

_EXAMPLES = 3


class Guess(NamedTuple):
    """One way to read values: a kind, and a number style or a date spelling."""

    kind: str
    spelling: str = ""


# Kinds that never become a column's type, but explain why a column is text.
CODE = Guess("code")  # Numbers with a point or no mark, and the likes of 00501.
NUMBER = Guess("number")  # Those, and numbers of any other style.
AMOUNT = Guess("amount")  # Those, and the likes of $5 and 12%.


@dataclass
class Evidence:
    present: int = 0
    """Values that are neither empty nor a missing-value marker."""
    words: int = 0
    """Present values that no reading holds."""
    spaces: int = 0
    """Values of nothing but quoted blanks."""
    markers: dict[str, int] = field(default_factory=dict)
    nulls: dict[str, int] = field(default_factory=dict)
    """Values that are NULL whatever the column's type."""
    fits: dict[Guess, int] = field(default_factory=dict)
    """How many values each reading holds, if it holds any."""
    examples: list[str] = field(default_factory=list)
    misfits: dict[Guess, list[str]] = field(default_factory=dict)
    """Examples of the other values, for each reading that holds only some."""
    digits: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each number style, the most digits before and after the decimal mark."""
    unexamined: bool = False
    """Some values were passed over, because the column was already known to be text."""

    def examples_outside(self, guess: Guess) -> list[str]:
        return self.misfits.get(guess, []) if guess in self.fits else self.examples

    def add(self, other: "Evidence") -> None:
        if other.misfits or self.fits.keys() != other.fits.keys():
            for guess in self.fits.keys() | other.fits.keys():
                if misfits := self.examples_outside(guess) + other.examples_outside(guess):
                    self.misfits[guess] = few(misfits)
        if len(self.examples) < _EXAMPLES:
            self.examples = few(self.examples + other.examples)
        self.present += other.present
        self.words += other.words
        self.spaces += other.spaces
        self.unexamined |= other.unexamined
        _add_counts(self.markers, other.markers)
        _add_counts(self.nulls, other.nulls)
        _add_counts(self.fits, other.fits)
        if self.digits != other.digits:
            for style, (whole, scale) in other.digits.items():
                most_whole, most_scale = self.digits.get(style, (0, 0))
                self.digits[style] = (max(whole, most_whole), max(scale, most_scale))

    @property
    def missing(self) -> dict[str, int]:
        missing = dict(self.markers)
        _add_counts(missing, self.nulls)
        return dict(sorted(missing.items()))

    def complete_fits(self) -> list[Guess]:
        """The readings that hold every value."""
        if self.unexamined or not self.present:
            return []
        return [guess for guess, count in self.fits.items() if count == self.present]


def _add_counts(totals: dict[Any, int], counts: dict[Any, int]) -> None:
    for key, count in counts.items():
        totals[key] = totals.get(key, 0) + count


def few(values: list[str]) -> list[str]:
    return list(dict.fromkeys(values))[:_EXAMPLES]
