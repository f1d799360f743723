"""What is known about a column: how many of its values each reading holds.

Evidence adds up, so a decision made from it cannot depend on row order or chunk size.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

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
    markers: Counter[str] = field(default_factory=Counter)
    nulls: Counter[str] = field(default_factory=Counter)
    """Values that are NULL whatever the column's type."""
    fits: Counter[Guess] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)
    misfits: dict[Guess, list[str]] = field(default_factory=dict)
    digits: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each number style, the most digits before and after the decimal mark."""
    unexamined: bool = False
    """Some values were passed over, because the column was already known to be text."""

    def examples_outside(self, guess: Guess) -> list[str]:
        return self.misfits.get(guess, self.examples)

    def add(self, other: "Evidence") -> None:
        if self.misfits.keys() != other.misfits.keys() or any(other.misfits.values()):
            for guess in self.misfits.keys() | other.misfits.keys():
                ours, theirs = self.examples_outside(guess), other.examples_outside(guess)
                self.misfits[guess] = few(ours + theirs) if theirs else ours
        if len(self.examples) < _EXAMPLES:
            self.examples = few(self.examples + other.examples)
        self.present += other.present
        self.words += other.words
        self.spaces += other.spaces
        self.markers.update(other.markers)
        self.nulls.update(other.nulls)
        self.fits.update(other.fits)
        self.unexamined |= other.unexamined
        for style, (whole, scale) in other.digits.items():
            most_whole, most_scale = self.digits.get(style, (0, 0))
            self.digits[style] = (max(whole, most_whole), max(scale, most_scale))

    def complete_fits(self) -> list[Guess]:
        """The readings that hold every value."""
        if self.unexamined or not self.present:
            return []
        return [guess for guess, count in self.fits.items() if count == self.present]


def few(values: list[str]) -> list[str]:
    return list(dict.fromkeys(values))[:_EXAMPLES]
