"""Further labelled reports for training: published ones saved otherwise, and generated ones.

The published tables are nearly all padded spreadsheets of numbers. These add what programs and
instruments write, and tables that are small, narrow, sparse or all text.
"""

from collections.abc import Callable
from itertools import groupby, repeat
from random import Random

from tablehaul.layout.model import Label

Lines = list[tuple[Label | None, list[str]]]
"""A report's lines with their labels. A blank line has none."""

_WORDS = """
anchor basin cargo delta engine fabric garden harbour island jacket kernel ladder market needle
office pocket quarry ribbon signal timber union valley window yard east west upper lower main spare
of the and for with in to by
""".split()  # noqa: SIM905
_NAMES = """
id no name code type date time year month region country city site station item product customer
class status value price cost count rate weight depth speed temp note comment description source
total mean min max x y a b c n
""".split()  # noqa: SIM905
_UNITS = ["kg", "m/s", "%", "°C", "mm", "(t)", "[h]", "EUR", "V", "Number", "degC", "(1,000)"]
_MARKS = ["NA", "..", "-", "<5", "(D)", "n/a", "unknown", "absent", "not measured"]


def resaved(lines: Lines, chance: Random) -> Lines:
    """Return a short version of a report, with some of the changes that saving it may bring."""
    most = chance.choice([2, 3, 5, 8, 12])
    runs = groupby(lines, lambda line: line[0])
    lines = [
        line for label, run in runs for line in list(run)[: most if label is Label.RECORD else 8]
    ]
    lines = lines if len(lines) < 60 else lines[:40] + lines[-15:]
    if chance.random() < 0.4:
        width = chance.randint(2, 5) + min(_first(row) for label, row in lines if label)
        lines = [(label if any(row[:width]) else None, row[:width]) for label, row in lines]
    for dropped, odds in ((None, 0.4), (Label.NOTE, 0.2), (Label.TITLE, 0.1)):
        if chance.random() < odds:
            lines = [line for line in lines if line[0] is not dropped]
    return _unpadded(lines, chance) if chance.random() < 0.3 else lines


def _first(row: list[str]) -> int:
    return next((position for position, cell in enumerate(row) if cell), 0)


def _unpadded(lines: Lines, chance: Random) -> Lines:
    """Return the lines as a program writes them, which neither pads nor quotes its remarks."""
    is_quoted = chance.random() < 0.6

    def bare(row: list[str]) -> list[str]:
        row = row[: max((p + 1 for p, cell in enumerate(row) if cell), default=0)]
        return row if is_quoted else [part.strip() for part in ",".join(row).split(",")]

    is_full = (Label.RECORD, Label.HEADER)
    return [(label, row if label in is_full else bare(row)) for label, row in lines]


class Generator:
    """Writer of random reports."""

    def __init__(self, chance: Random, titles: list[str], notes: list[str]) -> None:
        """Take some real titles and notes to draw from."""
        self._chance, self._titles, self._notes = chance, titles, notes

    def report(self) -> Lines:
        lines = self._preamble()
        for number in range(self._chance.choice([1, 1, 1, 1, 1, 2, 3])):
            if number:
                lines += self._blank(0.8) + self._some(Label.TITLE, self._title, 1)
            if not number or self._maybe(0.5):
                makers = self._makers()
                header = self._header(makers)
            is_headless = not number and self._maybe(0.07) and len(set(makers) - {*self._texts}) > 1
            lines += self._blank(0.4) + ([] if is_headless else header) + self._body(makers)
        width = max(len(makers), *(len(row) * (label is Label.HEADER) for label, row in lines))
        lines += self._blank(0.6) + self._some(Label.NOTE, self._note, 3)
        if self._maybe(0.1):
            keys = self._chance.sample(["1", "2", "*", "..", "(a)", "Source:", "p", "Note:"], 3)
            lines += [*self._blank(1), *((Label.NOTE, [key, self._prose()]) for key in keys)]
        if self._maybe(0.5):
            return [(label, row + [""] * (width - len(row))) for label, row in lines]
        return _unpadded(lines, self._chance)

    def _maybe(self, odds: float) -> bool:
        return self._chance.random() < odds

    def _blank(self, odds: float) -> Lines:
        return [(None, [])] if self._maybe(odds) else []

    def _some(self, label: Label, make: Callable[[], str], most: int) -> Lines:
        return [(label, [make()]) for _ in range(self._chance.randint(0, most))]

    def _phrase(self, most: int, least: int = 1) -> str:
        return " ".join(self._chance.choices(_WORDS, k=self._chance.randint(least, most)))

    def _title(self) -> str:
        own = self._phrase(5).capitalize(), self._year(), f"# {self._phrase(4)}"
        return self._chance.choice([self._chance.choice(self._titles), own[0], own[0], *own])

    def _note(self) -> str:
        starts = ["* ", "Source: ", "Note: ", "Generated: ", "1 Has ", "# ", "(a) "]
        own = self._chance.choice(starts) + self._phrase(5), f"({self._number()} rows)"
        return self._chance.choice([self._chance.choice(self._notes)] * 5 + [own[0]] * 5 + [own[1]])

    def _preamble(self) -> Lines:
        lines, count = self._some(Label.TITLE, self._title, 2), self._chance.randint(1, 9)
        if self._maybe(0.15):
            sign = self._chance.choice(["# ", "// ", "* ", "% ", "## ", "", ""])
            count *= self._chance.choice([1, 1, 4])
            lines += [(Label.TITLE, [sign + self._phrase(8)]) for _ in range(count)]
        elif self._maybe(0.2):
            colon, makers = self._chance.choice([":", ""]), [*self._texts[:4], *self._values]
            keys = (self._phrase(2).capitalize() + colon for _ in range(count))
            lines += [(Label.TITLE, [key, self._chance.choice(makers)()]) for key in keys]
            lines += self._blank(0.5 if colon else 1)
        return lines

    def _year(self) -> str:
        return str(self._chance.randint(1990, 2030))

    def _number(self) -> str:
        return str(self._chance.randrange(3000))

    @property
    def _texts(self) -> list[Callable[[], str]]:
        return [self._word, self._name, self._remark, self._code, self._prose]

    @property
    def _values(self) -> list[Callable[[], str]]:
        return [self._year, self._number, self._digit, self._decimal, self._date, self._or_mark]

    def _word(self) -> str:
        return self._chance.choice([str.title, str.lower])(self._phrase(1))

    def _name(self) -> str:
        return self._phrase(3).title()

    def _remark(self) -> str:
        return self._phrase(8).capitalize()

    def _prose(self) -> str:
        return self._phrase(30, 6).capitalize() + "."

    def _code(self) -> str:
        return self._chance.choice("KLM") + self._number()

    def _digit(self) -> str:
        return str(self._chance.randrange(12))

    def _decimal(self) -> str:
        return f"{self._chance.uniform(-20, 200):.1f}"

    def _date(self) -> str:
        return f"2021-07-{self._chance.randint(10, 30)}"

    def _or_mark(self) -> str:
        return self._chance.choice(_MARKS) if self._maybe(0.25) else self._digit()

    def _makers(self) -> list[Callable[[], str]]:
        """Return a function for each column that makes its cells."""
        chance, width = self._chance, self._chance.randint(2, 7)
        if self._maybe(0.35):
            return [
                chance.choice([*self._texts[:4], self._date, self._year]),
                *[chance.choice(self._values[1:4])] * width,
            ]
        pools = [self._texts, self._values, self._texts + self._values, self._texts + self._values]
        return chance.choices(chance.choice(pools), k=width)

    def _header(self, makers: list[Callable[[], str]]) -> Lines:
        chance, width = self._chance, len(makers)
        names = list(
            map(chance.choice([str.lower, str.title, str.upper]), chance.sample(_NAMES, width))
        )
        rows, is_series = [names], len(set(makers[1:])) == 1 and makers[1] in self._values
        if is_series and self._maybe(0.4):
            first = int(self._year())
            names[1:] = (str(first + step) for step in range(width - 1))
        if is_series and self._maybe(0.3):
            rows.insert(0, ["", *(self._word() * (n % 2 == 0) for n in range(width - 1))])
        if is_series and self._maybe(0.3):
            rows.append([chance.choice(["", "", "Unit"]), *chance.choices(_UNITS, k=width - 1)])
            same = [self._word, self._word, self._date, self._number]
            details = [
                repeat(make()).__next__ for make in chance.choices(same, k=chance.randint(0, 6))
            ]
            details += [self._code] * self._maybe(0.7)
            rows += [[self._name(), *(one() for _ in names[1:])] for one in details if rows[-1][0]]
        elif self._maybe(0.05):
            rows.append(["-" * 4] * width)
        elif is_series and self._maybe(0.1):
            rows.insert(chance.randint(0, len(rows)), [str(n + 1) for n in range(width)])
        return [(Label.HEADER, row) for row in rows]

    def _body(self, makers: list[Callable[[], str]]) -> Lines:
        chance, lines = self._chance, Lines()
        gaps, is_grouped = chance.choice([0, 0, 0, 0.1, 0.2, 0.3]), self._maybe(0.15)
        is_grouped &= makers[-1] in self._values
        colon, is_apart = chance.choice([":", "", ""]), self._maybe(0.5)
        names = [makers[0]() for _ in range(4)] if is_grouped and self._maybe(0.5) else []
        for group in range(chance.randint(2, 4) if is_grouped else 1):
            if is_grouped:
                lines += self._blank(is_apart and group > 0)
                lines.append((Label.GROUP, [self._name() + colon]))
            for n in range(chance.choice([2, 3, 4] if is_grouped else [1, 2, 2, 3, 5, 9, 15, 30])):
                cells = [make() for make in makers]
                cells[:1] = names[n : n + 1] or cells[:1]
                lines.append((Label.RECORD, cells if is_grouped else self._damaged(cells, gaps)))
        return lines

    def _damaged(self, cells: list[str], gaps: float) -> list[str]:
        """Return a record with this share of its cells empty, and now and then too many cells."""
        kept = [cell * (not self._maybe(gaps)) for cell in cells]
        if self._maybe(gaps / 2):
            only = self._chance.randrange(len(cells))
            kept = [cell * (position == only) for position, cell in enumerate(cells)]
        return (kept if any(kept) else cells) + cells[-2:] * self._maybe(0.01)
