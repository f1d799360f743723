"""Proof by their sums that some of a table's rows are totals of the others."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain, islice
from statistics import median_high

import numpy as np

from tablehaul.columnar.arrays import Array
from tablehaul.infer.marks import affixes_of
from tablehaul.infer.numbers import STYLES, form_of
from tablehaul.infer.patterns import pattern_of
from tablehaul.layout.lines import Line

Columns = Callable[[list[int]], Iterable[Sequence[str]]]
"""A function that yields each of a table's lines, as its cells at the given positions."""

NAMING_COLUMNS = 4

_WORDS = "(grand |sub[- ]?)?(totals?|sum|summe|gesamt|insgesamt|totale|totaal)"
TOTAL = rf"(?i)^(({_WORDS}|all)([^a-z]|$)|итого|всего|合計|合计)|[ :-]{_WORDS}[^a-z]*$"
"""The pattern of a cell that may name a total, for Python and for Arrow."""
_TOTAL = re.compile(TOTAL)
_PLAIN_TOTAL = re.compile(rf"(?i)({_WORDS}|итого|всего|合計|合计)([\W\d].{{0,20}})?")
_SUMMED_COLUMNS, _SEARCHED_EDGES, _BATCH_ROWS = 32, 100, 10_000
# The rounding of the rows may put a sum off by this share at most.
_TOLERANCE, _NAMED_TOLERANCE = 0.002, 0.01


class Proof(IntEnum):
    """How many of a row's numbers are sums. The others may be averages or shares."""

    NONE = 0
    SOME = 1
    """One, which is exact and has at least three digits."""
    MOST = 2
    """At least half."""


def is_called_total(cells: list[str]) -> bool:
    """Return whether a row of several cells begins with a word for a total."""
    return len(cells) > 1 and bool(_PLAIN_TOTAL.fullmatch(next(filter(None, cells), "")))


def total_name(cells: Sequence[str]) -> str:
    """Return the first cell that may name a total, such as "North total" or "All ages"."""
    return next(filter(_TOTAL.search, filter(None, cells[:NAMING_COLUMNS])), "")


def is_total(line: Line, columns: Columns, others: Counter[str]) -> bool:
    """Return whether a line is called a total, and has the sums of the rows that are not.

    The names of the rows that are left out of the sums are counted in `others`.
    """
    positions = _summed_positions([line])
    if not (positions and is_called_total(line.cells)):
        return False

    def records() -> Iterator[Sequence[str]]:
        for row in columns([line.filled[0], *positions]):
            if _TOTAL.search(row[0]) and not row[0].lower().startswith("all"):
                others[row[0]] += 1
            else:
                yield row[1:]

    sums = _sums(records(), len(positions))
    return _proof(line, positions, sums[None], least_rows=2) is Proof.MOST


def find_totals(
    candidates: dict[int, Line], edges: Iterable[int], count: int, columns: Columns
) -> dict[int, Proof]:
    """Return the candidates that are totals. All numbers count the table's lines, from 0.

    `edges` are its lines that are no records. A total that has a name sums the rows from an edge or
    another total up to it, or from it down to one, or the rows that have its key.
    """
    if not (positions := _summed_positions(candidates.values())):
        return {}
    named = {n: name for n, line in candidates.items() if (name := total_name(line.cells))}
    stops = sorted({*edges, *candidates, count})
    keyed = {key_of_total(candidates[n].cells): _sums([], len(positions)) for n in named}
    rows, parts, start = iter(columns([*range(NAMING_COLUMNS), *positions])), [], 0
    for stop in stops:
        between = _with_keyed_sums(islice(rows, stop - start), keyed)
        parts.append(_sums(between, len(positions)))
        row, start = list(islice(rows, 1)), stop + 1
        is_summed = stop in candidates and stop not in named
        parts.append(_sums(_with_keyed_sums(row * is_summed, keyed), len(positions)))
    sums = np.cumsum([0 * parts[0], *parts], axis=0)
    scopes = {}
    for place, stop in enumerate(stops):
        if stop in candidates:
            at, reach = 2 * place + 1, 2 * _SEARCHED_EDGES
            above, below = sums[at] - sums[0], sums[-1] - sums[at + 1]
            near = [sums[at] - sums[max(0, at - reach) : at], sums[at:][2:reach] - sums[at + 1]]
            if stop in named:
                near.append(keyed[key_of_total(candidates[stop].cells)][None])
            elif candidates[stop].words:
                near = []  # Only a sum of the whole table shows that a country is a total.
            scopes[stop] = np.concatenate(
                [[above + below], *([[above, below], *near] * bool(near))]
            )

    def proofs(least_rows: int) -> dict[int, Proof]:
        return {
            n: proof
            for n, line in candidates.items()
            if (proof := _proof(line, positions, scopes[n], least_rows if n in named else 3))
        }

    # A group may have a single row, which proves nothing by itself.
    found = proofs(1) if proofs(2) else {}
    # Rows of the same name are all treated alike, so that none goes missing from a series.
    families = defaultdict(list)
    for n, name in named.items():
        families[name].append(n)
    for family in families.values():
        found |= dict.fromkeys(family, median_high(found.get(n, Proof.NONE) for n in family))
    return {n: proof for n, proof in found.items() if proof}


def outweighs(line: Line, records: list[Line]) -> bool:
    """Return whether a line is large enough to be the total of a table with these records."""
    if not (positions := _summed_positions([line])):
        return False
    others = (
        [one.cell(p) for p in positions] for one in records[:_SEARCHED_EDGES] if one is not line
    )
    own, theirs = (
        abs(_sums(rows, len(positions))) for rows in ([map(line.cell, positions)], others)
    )
    return bool(2 * (own > 0.9 * theirs)[:, :2].sum(0).max() >= len(positions))


def _summed_positions(lines: Iterable[Line]) -> list[int]:
    numbers = {p for line in lines for p, kind in line.values.items() if kind == "number"}
    return sorted(numbers)[:_SUMMED_COLUMNS]


def key_of_total(cells: Sequence[str]) -> str:
    """Return what a total is of, such as Video in "Total: Video"."""
    return re.sub(r"^(for|of) ", "", _TOTAL.sub("", total_name(cells)).strip(" :-"))


def _with_keyed_sums(
    rows: Iterable[Sequence[str]], keyed: dict[str, Array]
) -> Iterator[Sequence[str]]:
    """Yield each row's summed cells, and add them to the sums of the keys that it has."""
    for row in rows:
        for key in keyed.keys() & filter(None, row[:NAMING_COLUMNS]):
            keyed[key] += _sums([row[NAMING_COLUMNS:]], len(row) - NAMING_COLUMNS)
        yield row[NAMING_COLUMNS:]


def _sums(rows: Iterable[Iterable[str]], width: int) -> Array:
    """Return each column's sums with a decimal point and with a comma, and its count of numbers."""
    sums, rows = np.zeros((width, 3)), iter(rows)
    while batch := list(islice(rows, _BATCH_ROWS)):
        readings = chain.from_iterable(map(_readings, chain.from_iterable(batch)))
        sums += np.fromiter(readings, float).reshape(len(batch), width, 3).sum(0)
    return sums


def _proof(line: Line, positions: list[int], scopes: Array, least_rows: int) -> Proof:
    """Return how many of a line's numbers are the sums of one of these scopes."""
    is_named, proof = bool(total_name(line.cells)), Proof.NONE
    counts, numbers = scopes[:, :, 2], sum(_readings(line.cell(p))[2] for p in positions)
    for place, style in enumerate(("point", "comma")):
        totals, steps = np.array([_number(line.cell(p), style) for p in positions]).T
        size, error = np.abs(totals), np.abs(scopes[:, :, place] - totals)
        is_tried = (size > 0) & (counts > 0) & (counts.max(1, keepdims=True) >= least_rows)
        is_exact = is_tried & (error <= 1e-9 * size)
        tolerance = np.minimum(steps * counts / 2, size * _TOLERANCE)
        if is_named:
            rounding = np.minimum(steps * counts / 2, size * _NAMED_TOLERANCE)
            tolerance = np.maximum(rounding, size * _TOLERANCE)
        matches = (is_exact | (is_tried & (error <= tolerance) & (counts > 1))).sum(1)
        least = max(1 if is_named or not line.words else 2, numbers / 2)
        is_long = is_exact & (size >= 100 * np.maximum(steps, 1)) & (counts > 1)
        if (matches >= least).any():
            return Proof.MOST
        if is_named and is_long.any():
            proof = Proof.SOME
    return proof


@lru_cache(maxsize=1 << 16)
def _readings(cell: str) -> tuple[float, float, bool]:
    if len(cell) < 16 and cell.isascii() and cell.isdigit():
        return int(cell), int(cell), bool(int(cell))
    point, comma = _number(cell, "point")[0], _number(cell, "comma")[0]
    return point or comma, comma or point, bool(point or comma)


def _number(cell: str, style: str) -> tuple[float, float]:
    """Return a cell's number and the value of its last digit, or zeros if it is no number."""
    pattern = pattern_of(cell)
    if len(cell) > 50 or not (form := form_of(pattern, style)):
        return 0, 0
    affixes = affixes_of(pattern)
    mark = STYLES[style][0]
    digits = re.sub(rf"[^0-9eE+{mark}-]", "", cell[affixes.start : affixes.end]).replace(mark, ".")
    is_whole = digits.endswith(".0")  # As a spreadsheet may save it.
    return abs(float(digits)) * (-1 if form.negative else 1), 1 if is_whole else 10.0**-form.scale
