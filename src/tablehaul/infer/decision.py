"""The decision of each column's type, from its hints and the counts of its values."""

from dataclasses import replace

from tablehaul.columnar.column_types import ARROW_TYPES
from tablehaul.infer import problems
from tablehaul.infer.column import Column, ColumnType, Hints
from tablehaul.infer.convention import (
    DATE_ORDER,
    DECIMAL_MARK,
    DOUBT,
    NESTED,
    PERIODS,
    TRIMMED,
    YES,
    ZONE,
    date_order_of,
)
from tablehaul.infer.file_spellings import type_by_file
from tablehaul.infer.flags import MarkEvidence, with_marks
from tablehaul.infer.marks import Mark
from tablehaul.infer.nulls import with_null_words
from tablehaul.infer.numbers import DOUBLE_EXACT_DIGITS
from tablehaul.infer.spellings import choose_guesses, is_as_before
from tablehaul.infer.type_counts import CODE, DATE_KINDS, NUMBER_KINDS, Guess, TypeCounts, most_of
from tablehaul.messages import Message, MessageLike, counted
from tablehaul.options import Reading

# A page holds a row of 8,160 bytes, of which the header and the null bitmap take up to 224.
MAX_ROW_BYTES = 7_936

# Beyond this many digits before or after the point, a double may overflow or become zero.
_DOUBLE_RANGE_DIGITS = 307
# A column is examined no further if this share of its first values are words.
_SETTLED_SHARE = 0.9
# In each of these chains, a kind holds all values of those before it.
_WIDENINGS = (NUMBER_KINDS, ("date", "timestamp"), ("time", "interval"))


def decide_types(
    columns: list[Column],
    counts: list[TypeCounts],
    reading: Reading,
    delimiter: str,
    evidence: MarkEvidence,
) -> list[Column]:
    """Return the columns with the narrowest types that hold all the values that were counted."""
    guesses = choose_guesses([c.hints for c in columns], counts, reading, delimiter)

    def decide(column: Column, own: TypeCounts, own_guesses: list[Guess]) -> Column:
        stays_text = column.hints.expected == "text"
        if column.hints.wanted == "text" or (stays_text and DOUBT not in column.hints.earlier):
            return column.replace(
                type=_with_convention(ColumnType(is_settled=True), column.hints, own)
            )
        free = column.with_hints(expected=None) if stays_text else column
        found = _with_marks(_decide(free, own, own_guesses, reading), free, own, evidence)
        if stays_text and found.name != "text":
            found = ColumnType(problem=problems.text_in_table(column.name, found.name))
        return column.replace(type=_with_convention(found, column.hints, own))

    decided = with_null_words(list(map(decide, columns, counts, guesses)), counts, reading.null)
    return list(map(_narrow_integers, decided)) if row_bytes(decided) > MAX_ROW_BYTES else decided


def _decide(
    column: Column, counts: TypeCounts, guesses: list[Guess], reading: Reading
) -> ColumnType:
    hints, typed = column.hints, counts.typed
    if counts.is_incomplete:
        return ColumnType(is_settled=True)
    if hints.is_unnamed and replace(counts, bare=set(), quoted=set()) == TypeCounts():
        return ColumnType(is_absent=True)
    if not (counts.present or typed.kinds):
        name = hints.wanted or hints.expected or hints.declared
        return ColumnType(name=name or "text", is_open=not (name or counts.without_digits))
    if Mark.FORMULA in counts.marks and not (hints.wanted or hints.expected):
        return ColumnType()

    def text(problem: MessageLike) -> ColumnType:
        is_words = counts.words >= max(100, _SETTLED_SHARE * counts.total)
        return ColumnType(is_settled=is_words and not hints.expected, problem=problem)

    if typed.misfits:
        wanted = hints.format or hints.wanted
        what = f"are not {wanted}" if hints.wanted else "PostgreSQL would round or refuse"
        return text(problems.misfits(what, typed.misfits))
    kinds, spelling, digits = set(typed.kinds), "", typed.digits
    if counts.present:
        if not guesses:
            if by_file := type_by_file(hints, counts, reading):
                return by_file
            problem = problems.why_no_guess_fits(column.name, hints, counts, reading)
            return text(problem).replace(is_code=CODE in counts.complete_fits())
        may_be_decimal = any(guess.kind == "numeric" for guess in guesses)
        if hints.is_key and may_be_decimal and not (hints.wanted or hints.expected):
            return ColumnType(problem=problems.decimal_key(column.name))
        guess = guesses[0]
        problem = (
            problems.other_meaning(guess, column.name, hints, counts, reading)
            or problems.ambiguity(guesses, counts, reading)
            or problems.number_string_loss(guess, column.name, hints, counts, reading)
        )
        if problem:
            return text(problem)
        if codes := _exponent_codes(guess, hints, counts):
            doubt = problems.unless_numbers(column.name, "values such as 2E3 may be codes")
            return text("" if codes == counts.present and not hints.expected else doubt)
        kinds.add(guess.kind)
        spelling = guess.spelling
        digits = most_of(digits, counts.digits.get(spelling, (0, 0)))
    kind = hints.wanted or _common_kind(kinds, digits, counts)
    if kind == "text":
        return text(problems.stray_values(counts, reading))
    if kind == "bigint" and counts.units and not hints.wanted:
        kind = "numeric"  # The next delivery's amounts may well have cents.
    if not hints.wanted:
        kind = _widened(kind, hints, counts, digits, reading)
    name = "numeric" if kind == "whole" else kind
    return ColumnType(name=name, spelling=spelling, whole_digits=digits[0], scale=digits[1])


def _widened(
    kind: str, hints: Hints, counts: TypeCounts, digits: tuple[int, int], reading: Reading
) -> str:
    """Return the table's type if that is wider than the values' kind, or doubles for --floats."""
    if kind in NUMBER_KINDS and max(digits) <= _DOUBLE_RANGE_DIGITS:
        if reading.floats and kind == "numeric" and hints.expected in (None, "double precision"):
            return "double precision"
        is_exact = Mark.LONG not in counts.marks and sum(counts.typed.digits) <= DOUBLE_EXACT_DIGITS
        if hints.expected == "double precision" and is_exact and not hints.is_key:
            return "double precision"
    chain = next((c for c in (NUMBER_KINDS, ("date", "timestamp")) if kind in c), ())
    wider = hints.expected
    return max(kind, wider, key=chain.index) if wider and wider in chain else kind


def _with_convention(decided: ColumnType, hints: Hints, counts: TypeCounts) -> ColumnType:
    """Return the type with the answers that its name and its spelling give."""
    spellings = {decided.spelling, *decided.file_spellings.values()}
    orders = set(map(date_order_of, spellings)) - {""}
    has_mark = decided.spelling in ("point", "comma") and counts.has_marks
    has_dates = decided.name in DATE_KINDS and counts.total
    decided = decided.answering(
        {
            DECIMAL_MARK: decided.spelling if has_mark else "",
            DATE_ORDER: orders.pop() if len(orders) == 1 else "",
            ZONE: ("given" if decided.name == "timestamptz" else "none") if has_dates else "",
            PERIODS: hints.period_step if decided.name != "text" else "",
            TRIMMED: YES if Mark.TRIMMED in counts.marks else "",
            NESTED: YES if hints.declared == "jsonb" else "",
            DOUBT: YES if decided.problem and not decided.is_code else "",
        }
    )
    as_before = [guess for guess in sorted(counts.fits) if is_as_before(guess, hints)]
    misread = counts.examples_outside(as_before[-1]) if as_before else counts.examples
    is_other = any(
        hints.earlier.get(question, answer) != answer
        for question, answer in decided.convention.items()
        if question in (DECIMAL_MARK, DATE_ORDER)
    )
    return decided.replace(example=misread[0]) if is_other and misread else decided


def _exponent_codes(guess: Guess, hints: Hints, counts: TypeCounts) -> int:
    """Return how many values such as 2E3 there are, unless they are plainly numbers."""
    has_decimals = counts.digits.get(guess.spelling, (0, 0))[1] > 0
    if hints.wanted or hints.expected in ("numeric", "double precision") or has_decimals:
        return 0
    return counts.marks.get(Mark.EXPONENT_CODE, 0)


def _with_marks(
    decided: ColumnType, column: Column, counts: TypeCounts, evidence: MarkEvidence
) -> ColumnType:
    """Return a type with its unit and its flags, or text if the values' marks allow no other."""
    hints, has_infinity = column.hints, Mark.INFINITY in counts.marks
    if decided.name == "text":
        return decided
    if decided.name not in (*NUMBER_KINDS, "double precision"):
        flags = counts.without_digits
        problem = Message.of(
            "it has {count} in place of a {kind}", count=counted(flags, "mark"), kind=decided.name
        )
        return ColumnType(problem=problem) if flags else decided
    decided = with_marks(decided, column.name, hints, counts, evidence)
    if decided.name == "text" or not has_infinity:
        return decided
    if not _may_be_double(decided, hints, counts):
        return ColumnType(problem="it has an infinity, which exact numbers cannot hold")
    return decided.replace(name="double precision")


def _may_be_double(decided: ColumnType, hints: Hints, counts: TypeCounts) -> bool:
    """Return whether doubles would print a column's numbers back, and the table takes them."""
    is_within = max(decided.whole_digits, decided.scale) <= _DOUBLE_RANGE_DIGITS
    is_short = Mark.LONG not in counts.marks and "whole" not in counts.typed.kinds
    return is_within and is_short and (hints.wanted or hints.expected) in (None, "double precision")


def _common_kind(kinds: set[str], digits: tuple[int, int], counts: TypeCounts) -> str:
    """Return the narrowest kind that holds the values of all these kinds exactly."""
    if len(kinds) == 1:
        return next(iter(kinds))
    if "double precision" in kinds and kinds <= {"double precision", *NUMBER_KINDS}:
        if kinds == {"double precision", "bigint"} and digits[0] <= DOUBLE_EXACT_DIGITS:
            return "double precision"
        return "text" if counts.typed.has_non_finite else "numeric"
    if counts.present and "interval" in kinds:
        return "text"  # Text is never read as an interval.
    chain = next((chain for chain in _WIDENINGS if kinds <= set(chain)), None)
    return max(kinds, key=chain.index) if chain else "text"


def row_bytes(columns: list[Column]) -> int:
    """Return what the fixed-width values of a row take in PostgreSQL, with their alignment."""
    total = 0
    for name in (column.type.name for column in columns):
        if name in ("interval", "uuid"):
            total += -total % 8 + 16
        elif name not in ("text", "bytea", "jsonb", "numeric"):
            width = max(1, ARROW_TYPES[name].bit_width // 8)
            total += -total % width + width
    return total


def _narrow_integers(column: Column) -> Column:
    """Give a column of a very wide table the smallest integer type that holds it."""
    digits = column.type.whole_digits
    if column.type.name != "bigint" or column.hints.wanted or digits > 9:
        return column
    return column.replace(type=column.type.replace(name="smallint" if digits <= 4 else "integer"))
