"""Decide each column's type from the evidence, and say what kept a column text."""

from collections.abc import Callable

import pyarrow as pa
from pydantic import Field

from tablehaul.columnar.decimals import DECIMAL
from tablehaul.infer.candidates import DATETIME_TYPES, INTEGER_TYPES
from tablehaul.infer.type_counts import AMOUNT, CODE, NUMBER, Evidence, Guess
from tablehaul.messages import counted, listed
from tablehaul.options import Reading
from tablehaul.records.base import Record
from tablehaul.report import ColumnReport

ARROW_TYPES = {
    "text": pa.string(),
    "jsonb": pa.json_(),
    "boolean": pa.bool_(),
    "numeric": DECIMAL,
    "double precision": pa.float64(),
    **{name: pa.from_numpy_dtype(dtype) for name, dtype in INTEGER_TYPES.items()},
    **DATETIME_TYPES,
}
# From the narrowest to the widest. "whole" is a whole number of any size.
_KINDS = ("boolean", "bigint", "whole", "numeric", "date", "time", "timestamp", "timestamptz")
_NUMBER_KINDS = ("bigint", "whole", "numeric")
_DECLARED_KINDS = {
    "bigint": ("bigint", "whole"),
    "double precision": ("numeric",),
    "number": _NUMBER_KINDS,
}
_SPELLINGS = {
    "point": "decimal point",
    "comma": "decimal comma",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
    "nam": "month's name",
}
# Beyond this many digits before or after the point, a double may overflow or become zero.
_DOUBLE_DIGITS = 307
# A page holds a row of 8,160 bytes, of which the header and the null bitmap take up to 224.
MAX_ROW_BYTES = 7_936


class Column(Record):
    name: str
    source_name: str
    position: int
    wanted: str | None = None
    """The type that the user asked for."""
    declared: str | None = None
    """The type that the source's format gives it. It holds as far as the values allow."""
    expected: str | None = None
    """The type of the existing column that it goes into: numeric, or one for dates or times."""
    continuous: bool = False
    """A side file says that it holds numbers, so leading zeros mean nothing."""
    unnamed: bool = False
    type: str = "text"
    spelling: str = ""
    whole_digits: int = 0
    scale: int = 0
    settled: bool = False
    """Plainly text, so further values need not be examined."""
    absent: bool = False
    """It has no name and no values, so it is left out."""
    missing: dict[str, int] = Field(default_factory=dict)
    nulls: int = 0
    """Known once the file is loaded, as is `extent`."""
    extent: tuple[str, str] | None = None
    """The least and the greatest value; for text, length."""
    problem: str = ""
    """Why it is text, where the user would expect something else."""

    @property
    def allows_padding(self) -> bool:
        return self.continuous or self.declared == "number" or self.wanted in ("bigint", "numeric")

    @property
    def conversion(self) -> tuple[str, str, bool]:
        return self.type, self.spelling, self.absent

    @property
    def has_values(self) -> bool:
        return self.extent is not None or self.type == "jsonb"

    def report(self) -> ColumnReport:
        is_text, ends = self.type == "text", self.extent
        return ColumnReport(
            name=self.name,
            source_name=self.source_name,
            type=self.type,
            spelling=_SPELLINGS.get(self.spelling) or _SPELLINGS.get(self.spelling[:3], ""),
            missing=self.missing,
            nulls=self.nulls,
            range=None if is_text else ends,
            lengths=(int(ends[0]), int(ends[1])) if is_text and ends else None,
        )


def decide(
    columns: list[Column],
    evidence: list[Evidence],
    reading: Reading,
    delimiter: str,
    usual: list[str],
) -> list[Column]:
    candidates = [_candidates(c, e, reading) for c, e in zip(columns, evidence, strict=True)]
    certain = {
        guesses[0].spelling
        for guesses in candidates
        # 192.168.100.200 is no proof that points stand between thousands.
        if len(guesses) == 1 and (delimiter == ";" or not _groups_with_points(guesses[0]))
    }
    decided = [
        _decide(
            column,
            seen,
            _habitual(guesses, certain, usual)
            or _narrow(guesses, seen, certain, delimiter, reading),
            reading,
        )
        for column, seen, guesses in zip(columns, evidence, candidates, strict=True)
    ]
    if row_bytes(decided) > MAX_ROW_BYTES:
        return [_narrowest(column) for column in decided]
    return decided


def _candidates(column: Column, evidence: Evidence, reading: Reading) -> list[Guess]:
    """The readings of the narrowest kind that hold every value and that the options allow."""
    guesses = [guess for guess in evidence.complete_fits() if guess.kind in _KINDS]
    if column.wanted:
        guesses = [guess for guess in guesses if guess.kind == column.wanted]
    elif column.declared:
        kinds = _DECLARED_KINDS.get(column.declared, (column.declared,))
        # The converters spell numbers with a point, whatever --decimal-mark says.
        guesses = [guess for guess in guesses if guess.kind in kinds and guess.spelling != "comma"]
        reading = Reading()
    guesses = [guess for guess in guesses if _allowed(guess, reading)]
    narrowest: dict[str, Guess] = {}
    for guess in sorted(guesses, key=lambda guess: (_KINDS.index(guess.kind), guess.spelling)):
        narrowest.setdefault(guess.spelling, guess)
    # Numbers without any mark read the same in every style.
    return [narrowest["plain"]] if "plain" in narrowest else list(narrowest.values())


def _allowed(guess: Guess, reading: Reading) -> bool:
    if guess.kind in _NUMBER_KINDS:
        return guess.spelling == "plain" or reading.decimal_mark in (None, guess.spelling)
    # An order given for 04/01/2021 says nothing against a column of 2021-01-04.
    needs_order = guess.spelling[:3] in ("dmy", "mdy") or guess.spelling[4:] == "yy"
    return not needs_order or reading.date_order in (None, guess.spelling[:3])


def _habitual(guesses: list[Guess], certain: set[str], usual: list[str]) -> list[Guess]:
    """The reading of the table's earlier files, unless this file's other columns show another."""
    habitual = [g for g in guesses if g.spelling in usual or g.spelling[:3] in usual]
    shown = certain & {"point", "comma", *(guess.spelling for guess in guesses)}
    if habitual and habitual[0].kind not in _NUMBER_KINDS:
        shown -= {"point", "comma"}
    return habitual if len(habitual) == 1 and shown <= {habitual[0].spelling} else []


def _narrow(
    guesses: list[Guess], evidence: Evidence, certain: set[str], delimiter: str, reading: Reading
) -> list[Guess]:
    """Where several readings hold a column, let the file's other columns choose."""
    by_spelling = {guess.spelling: guess for guess in guesses}
    agreed = [by_spelling[spelling] for spelling in certain & by_spelling.keys()]
    if not by_spelling.keys() & {"point", "comma"} or reading.decimal_mark:
        return agreed if len(agreed) == 1 else guesses
    # A file with decimal commas is separated by semicolons, or shows such a comma somewhere.
    commas_likely = delimiter == ";" or "comma" in certain
    if len(guesses) == 1:
        return [] if _groups_with_points(guesses[0]) and not commas_likely else guesses
    point = by_spelling["point"]
    if evidence.digits["point"] == evidence.digits["comma"]:
        # Only spaces or apostrophes: 1 234 567 is as likely a telephone number.
        return [point] if commas_likely else guesses
    if point.kind == "numeric" and not commas_likely:
        return [point]
    # Among commas that separate, "1,2" may be a list, which must not turn 1.234 into 1234.
    trusted = len(agreed) == 1 and not (delimiter == "," and _groups_with_points(agreed[0]))
    return agreed if trusted else guesses


def _groups_with_points(guess: Guess) -> bool:
    return guess.spelling == "comma" and guess.kind != "numeric"


def _decide(column: Column, evidence: Evidence, guesses: list[Guess], reading: Reading) -> Column:
    is_text = column.wanted == "text" or column.declared in ("text", "jsonb")
    text = column.replace(
        type="jsonb" if column.declared == "jsonb" else "text",
        spelling="",
        whole_digits=0,
        scale=0,
        missing=dict(sorted(evidence.nulls.items())),
        problem="",
        settled=is_text or evidence.unexamined or (_mostly_words(evidence) and not column.expected),
        absent=column.unnamed and evidence == Evidence(),
    )
    if is_text or evidence.unexamined:
        return text
    missing = evidence.missing
    if not evidence.present:
        known = (
            column.wanted
            or column.expected
            or ("numeric" if column.declared == "number" else column.declared)
        )
        return text.replace(type=known, missing=missing) if known else text
    if not guesses:
        return text.replace(problem=_why_text(column, evidence, reading))
    if ambiguity := _ambiguity(guesses, evidence, reading):
        return text.replace(problem=ambiguity)
    kind, spelling = guesses[0]
    whole_digits, scale = evidence.digits[spelling] if kind in _NUMBER_KINDS else (0, 0)
    fits_double = max(whole_digits, scale) <= _DOUBLE_DIGITS
    floats = (reading.floats and not column.expected) or column.declared == "double precision"
    if kind == "numeric" and floats and fits_double and not column.wanted:
        kind = "double precision"
    return text.replace(
        type="numeric" if kind == "whole" else kind,
        spelling=spelling,
        whole_digits=whole_digits,
        scale=scale,
        missing=missing,
    )


def _mostly_words(evidence: Evidence) -> bool:
    return evidence.words >= 100 and evidence.words * 2 > evidence.present


def _ambiguity(guesses: list[Guess], evidence: Evidence, reading: Reading) -> str:
    example = listed(evidence.examples[:1])
    if guesses[0].kind in _NUMBER_KINDS:
        if len(guesses) == 1:
            return ""
        return (
            "nothing tells whether thousands are set apart in"
            f" {listed(evidence.examples_outside(Guess('numeric', 'plain'))[:1])}; pass"
            " --decimal-mark point or --decimal-mark comma"
        )
    unknown, options = [], []
    if len(guesses) > 1:
        unknown.append("the order of day and month")
        options.append(" or ".join(f"--date-order {guess.spelling[:3]}" for guess in guesses))
    if guesses[0].spelling.endswith("yy") and not reading.first_year:
        unknown.append("the century")
        options.append("--first-year, such as --first-year 1950")
    if not unknown:
        return ""
    return f"nothing tells {' or '.join(unknown)} in {example}; pass {', and '.join(options)}"


def _why_text(column: Column, evidence: Evidence, reading: Reading) -> str:
    def best(accepts: Callable[[Guess], bool]) -> Guess | None:
        guesses = sorted(guess for guess in evidence.fits if accepts(guess))
        return max(guesses, key=evidence.fits.__getitem__, default=None)

    complete = evidence.complete_fits()
    # The one reading that fits was set aside: 192.168.100.200 is as likely an address.
    if any(_groups_with_points(guess) for guess in _candidates(column, evidence, reading)):
        return (
            f"if the points in {listed(evidence.examples[:1])} stand between thousands, pass"
            " --decimal-mark comma"
        )
    if known := column.wanted or column.declared or column.expected:
        kinds = _DECLARED_KINDS.get(known, (known,)) if column.declared else (known,)
        nearest = best(lambda guess: guess.kind in kinds and _allowed(guess, reading))
        values = evidence.examples_outside(nearest) if nearest else evidence.examples
        return f"it holds values that are not {known}: {listed(values)}"
    if any(guess.kind in _KINDS for guess in complete):
        option = "--decimal-mark" if NUMBER in complete else "--date-order"
        return f"its values do not agree with {option}: {listed(evidence.examples)}"
    if CODE in complete:
        return ""
    if AMOUNT in complete and evidence.fits.get(NUMBER, 0) < evidence.present:
        amounts = listed(evidence.examples_outside(NUMBER))
        return f"its numbers carry a unit, a currency or an accountant's sign: {amounts}"
    nearest = best(lambda guess: guess.kind in _KINDS and _allowed(guess, reading))
    if not nearest:
        return ""
    others = evidence.present - evidence.fits[nearest]
    are_few = others * 10 <= evidence.present or others <= min(3, evidence.fits[nearest])
    if not are_few and evidence.words:
        return ""
    noun = "number" if nearest.kind in _NUMBER_KINDS else nearest.kind
    return (
        f"{counted(others, 'value')} of {evidence.present:,} cannot be read as a {noun} like the"
        f" rest: {listed(evidence.examples_outside(nearest))}; if they mean NULL, pass --null"
    )


def row_bytes(columns: list[Column]) -> int:
    """What the fixed-width values of a row take in PostgreSQL, with their alignment."""
    total = 0
    for column in columns:
        if column.type not in ("text", "jsonb", "numeric"):
            width = max(1, ARROW_TYPES[column.type].bit_width // 8)
            total += -total % width + width
    return total


def _narrowest(column: Column) -> Column:
    if column.type != "bigint" or column.wanted or column.whole_digits > 9:
        return column
    return column.replace(type="smallint" if column.whole_digits <= 4 else "integer")
