"""The named features by which the model labels a report's lines.

Changing one means training the model again: see scripts/train_layout.py.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np

from tablehaul.columnar.arrays import Array
from tablehaul.layout.header_names import is_numbering, is_units
from tablehaul.layout.lines import Grid, Line, is_year, kind_of_cell, usual_width
from tablehaul.layout.notes import NOTE_STARTS, starts_like_note
from tablehaul.layout.totals import total_name

_EMPTY, _MARK, _WORD, _YEAR, _NUMBER, _DATE = range(6)
_COLUMNS, _WINDOW = 40, 8
_SHARES = ("none", "few", "half", "most", "all")
_COUNTS = ("0", "1", "2", "3 to 7", "8 or more")
_ZONES = ("in a table of text", "below all values", "above all values", "among values")
_NOTED_YEAR = re.compile(r"(19|20)[0-9]{2}([1-9]|\.0)?")
_SCALE = re.compile(r"\(\W?[1,]*000\)")
_PATTERNS = {
    **NOTE_STARTS,
    "starts like a title": re.compile(r"(?i)(table|tab\.|tabelle|figure|chart|annex|appendix)\b"),
    "starts with a bracket": re.compile(r"[(\[]"),
    "ends with a colon": re.compile(r".*:$"),
    "ends like a sentence": re.compile(r".*\w \w.*\.$"),
    "has a key and a value": re.compile(r"[^:=]{2,40}[:=] +\S"),
}


def line_features(grid: Grid) -> list[list[str]]:
    """Return the features of each line that is not blank."""
    indexes = grid.filled(0)
    lines = [grid[index] for index in indexes]
    if grid.is_split_at_blanks:
        lines = _with_sentences_joined(lines)
    gaps = np.diff([-1, *indexes, len(grid)]) - 1
    usual_gap = np.median(gaps[1:-1]) if len(gaps) > 4 else 0
    gaps = np.clip(gaps - int(usual_gap), 0, 2)
    forms, texts = list(map(_form, lines)), list(map(_text_features, lines))
    columns = [*_context(lines, gaps[:-1] > 0), _named("blank lines before", gaps[:-1], _COUNTS)]
    columns.append(_named("blank lines after", gaps[1:], _COUNTS))
    features = []
    for n, (zone, *context) in enumerate(zip(*columns, strict=True)):
        own = [*texts[n], *filter(None, context)]
        for side, other in (("previous", n - 1), ("next", n + 1)):
            is_there = 0 <= other < len(lines)
            own.append(f"{side} line: {forms[other] if is_there else 'none'}")
            own += [f"{side} line {text}" for text in texts[other][1:]] if is_there else []
        features.append(_combined(forms[n], zone, tuple(own)))
    return features


@lru_cache(maxsize=1 << 12)
def _combined(form: str, zone: str, own: tuple[str, ...]) -> list[str]:
    """Return all of a line's features. Alike lines share the list, and all lines the strings."""
    # A feature may mean one thing for a lone text above the table, and another within it.
    kind = f"{form}, {zone}"
    joined = (sys.intern(f"{first}: {feature}") for first in (form, kind) for feature in own)
    return [kind, form, *own, *joined]


def _with_sentences_joined(lines: list[Line]) -> list[Line]:
    """Make one cell of each line that has too many or too few words to be the table's."""
    width = usual_width(line.cells for line in lines)
    return [
        line
        if len(line.cells) in (width - 1, width) or is_units(line.cells) or not line.words
        else Line([line.text])
        for line in lines
    ]


def _form(line: Line) -> str:
    if len(line.filled) == 1:
        return "one text" if line.words else "one value"
    if not line.values:
        return "only text"
    return "only years and text" if all(map(line.has_year, line.values)) else "has values"


def _text_features(line: Line) -> list[str]:
    """Return what a line's text shows by itself. The first feature is its length."""
    cells = [line.cells[position] for position in line.filled[:_COLUMNS]]
    longest = max(cell.count(" ") for cell in cells) + 1
    text = cells[0][:200] if len(cells) > 3 else line.text[:200]
    signs = {
        "is a comment": line.is_comment,
        "is a ruler": line.is_rule,
        "is called a total": len(line.cells) > 1 and total_name(line.cells),
        "is in capitals": cells[0].isupper() and len(cells[0]) > 3,
        "starts in lower case": cells[0][0].islower(),
        "has units": len(line.values) < 2 and is_units(cells),
        "counts the columns": is_numbering(cells) or _is_series(line),
        "repeats one text": len(cells) > 1 == len(set(cells)),
        "repeats one value": len(line.values) > 1 == len(set(map(line.cell, line.values))),
        "has a key with a colon": len(cells) > 1 and cells[0].endswith(":"),
    }
    limit = next((limit for limit in (1, 3, 6, 12, 25) if longest <= limit), None)
    return [
        f"most words in a cell: {limit} or fewer" if limit else "most words in a cell: over 25",
        *(name for name, holds in signs.items() if holds),
        *(name for name, pattern in _PATTERNS.items() if pattern.match(text)),
    ]


def _is_series(line: Line) -> bool:
    """Return whether a line's numbers rise in equal steps, or are many and only rise or fall."""
    cells = [line.cells[position] for position in sorted(line.values)[:_COLUMNS]]
    if len(cells) < 3 or not all(c.isascii() and c.replace(".", "", 1).isdigit() for c in cells):
        return False
    steps = {float(after) - float(before) for before, after in pairwise(cells)}
    is_sorted = min(steps) > 0 or max(steps) < 0
    return is_sorted and (len(steps) == 1 or len(cells) >= _WINDOW)


@lru_cache(maxsize=1 << 14)
def _kind_and_shape(cell: str) -> tuple[int, int]:
    """Return a cell's kind, and a number that is equal for cells that look alike."""
    cell, found = cell.removesuffix(".0"), kind_of_cell(cell)
    if found == "word" or _SCALE.fullmatch(cell):
        looks = len(cell).bit_length(), any(map(str.isdigit, cell)), cell.isupper(), cell.islower()
        return _WORD, 100 + 8 * looks[0] + 4 * looks[1] + 2 * looks[2] + looks[3]
    if found == "number" and not is_year(cell):
        return _NUMBER, 10 + 4 * len(cell.partition(".")[0]).bit_length() + ("." in cell)
    kind = _YEAR if found == "number" else _DATE if found else _MARK if cell else _EMPTY
    return kind, kind


def _named(name: str, bins: Array, words: tuple[str, ...]) -> list[str]:
    """Return the feature for each bin. A line in bin -1 has none."""
    names = [*(f"{name}: {word}" if name else word for word in words), ""]
    return [names[number] for number in bins.tolist()]


def _share(name: str, part: Array, whole: Array) -> list[str]:
    share = part / np.maximum(whole, 1)
    bins = np.digitize(share, [1e-9, 0.35, 0.65, 0.999])
    return _named(name, np.where(whole > 0, bins, -1), _SHARES)


def _count(name: str, counts: Array) -> list[str]:
    return _named(name, np.digitize(counts, [1, 2, 3, 8]), _COUNTS)


def _context(lines: list[Line], follows_gap: Array) -> Iterator[list[str]]:
    """Yield features of each line that compare it with the others."""
    used = sorted({position for line in lines for position in line.filled})[:_COLUMNS]
    rows = [[line.cell(position) for position in used] for line in lines]
    looks = chain.from_iterable(map(_kind_and_shape, chain.from_iterable(rows)))
    kinds, shapes = np.moveaxis(np.fromiter(looks, int).reshape(len(rows), len(used), 2), 2, 0)
    # A footnote's number may have been saved as the fifth digit of a year.
    for row, own in zip(rows, kinds, strict=True):
        numbers = np.flatnonzero((own == _NUMBER) | (own == _YEAR))
        if len(numbers) > 2 and all(_NOTED_YEAR.fullmatch(row[p]) for p in numbers):
            own[numbers] = _YEAR
    is_filled = kinds > _EMPTY
    counts = is_filled.sum(1)
    is_wide = counts > (np.mean(counts > 1) > 0.1)
    # A line's values count if a line nearby has some in the same columns.
    is_value = (kinds >= _YEAR) & is_wide[:, None]
    is_shared = sum(np.roll(is_value, step, 0) for step in (-3, -2, -1, 1, 2, 3)) > 0
    has_values = (is_value & (is_shared | (counts > 2)[:, None]) & (kinds != _YEAR)).any(1)
    has_values |= (is_value & np.roll(is_value, 1, 0) & np.roll(is_value, -1, 0)).any(1)
    after, before = np.maximum.accumulate(has_values), np.maximum.accumulate(has_values[::-1])[::-1]
    is_text = (
        4 * has_values.sum() < (is_wide & after & before).sum()
        or 10 * has_values.sum() < is_wide.sum()
    )
    yield _named("", np.zeros(len(lines), int) if is_text else after + 2 * before, _ZONES)
    yield _count("cells", counts)
    yield _count("numbers", (kinds == _NUMBER).sum(1))
    for name, kind in (("words", _WORD), ("years", _YEAR), ("dates", _DATE), ("marks", _MARK)):
        yield _share(name, (kinds == kind).sum(1), counts)
    everything = np.full(len(lines), len(lines))
    yield _share("the file's lines with values", np.full(len(lines), has_values.sum()), everything)
    yield _share("of the fullest line", counts, np.full(len(lines), counts.max()))
    masks = [row.tobytes() for row in is_filled]
    alike = Counter(masks)
    yield _count("lines with the same cells filled", np.array([alike[m] - 1 for m in masks]))
    is_within = after & before
    usual = Counter(mask for mask, is_full in zip(masks, is_wide, strict=True) if is_full)
    regular = np.full(len(lines), max(usual.values(), default=0))
    yield _share("the file's regular lines", regular, np.full(len(lines), is_wide.sum()))
    firsts = Counter(line.first for line in lines)
    recurs = np.array([firsts[line.first] > 1 for line in lines[1:]] + [False]) & np.roll(
        is_wide, -1
    )
    is_sparse = counts < np.roll(counts, -1)
    yield _named("", np.where(recurs & is_sparse, 0, -1), ("the next line's name recurs",))
    peers = Counter(mask for mask, within in zip(masks, is_within, strict=True) if within)
    yield _count("such lines among the values", np.array([peers[m] for m in masks]) - is_within)
    yield from _recurrence(rows, kinds)
    names = {cell for n in np.flatnonzero(is_wide & ~after) for cell in rows[n] if cell}
    named = np.array([sum(map(names.__contains__, row)) for row in rows])
    yield _share("cells that repeat the top lines'", named, counts * (after & is_wide))
    last = np.maximum.accumulate(np.where(has_values, np.arange(len(lines)), 0))
    is_marked = np.array(
        [not full and starts_like_note(one) for one, full in zip(lines, has_values, strict=True)]
    )
    for name, signs in (("a gap", follows_gap), ("a note", is_marked)):
        seen = np.cumsum(signs)
        yield _named(
            "", np.where(after & (seen > seen[last]), 0, -1), (f"{name} since the values",)
        )
    widths = np.array([len(line.cells) for line in lines])
    lengths = np.array([list(map(len, row)) for row in rows]) * (kinds == _WORD)
    for side, order in (("below", slice(None)), ("above", slice(None, None, -1))):
        arrays = (array[order] for array in (kinds, shapes, lengths, widths, is_wide, has_values))
        yield from (feature[order] for feature in _compared(side, *arrays))


def _recurrence(rows: list[list[str]], kinds: Array) -> Iterator[list[str]]:
    """Yield how many of a line's texts recur in their columns, as names and categories do."""
    is_text = (kinds == _WORD) | (kinds == _YEAR)
    seen = [Counter(column) for column in zip(*rows, strict=True)]
    times = np.array([[one[cell] for one, cell in zip(seen, row, strict=True)] for row in rows])
    yield _share("texts that recur", (is_text & (times > 1)).sum(1), is_text.sum(1))
    yield _share("texts that are common", (is_text & (times > 4)).sum(1), is_text.sum(1))


def _compared(
    side: str,
    kinds: Array,
    shapes: Array,
    lengths: Array,
    widths: Array,
    is_wide: Array,
    has_values: Array,
) -> Iterator[list[str]]:
    """Yield features that compare each line with the next lines of several cells."""
    wide, start = np.flatnonzero(is_wide), np.cumsum(is_wide)
    end = np.minimum(start + _WINDOW, len(wide))

    def in_window(values: Array, among: Array = is_wide) -> Array:
        sums = np.cumsum(values[among], axis=0, dtype=np.int32)
        sums = np.concatenate([np.zeros((1, *values.shape[1:]), np.int32), sums])
        first = np.cumsum(among)
        return np.asarray(sums[np.minimum(first + _WINDOW, len(sums) - 1)] - sums[first])

    is_filled, is_word, is_value = kinds > _EMPTY, kinds == _WORD, kinds >= _YEAR
    filled, words, size = in_window(is_filled), in_window(is_word), end - start
    typed = in_window(is_value, has_values) > in_window(is_word, has_values)
    worded = ~typed & (2 * words > size[:, None])
    counts, typed_counts = is_filled.sum(1), typed.sum(1)
    yield _count(f"lines of several cells {side}", len(wide) - start)
    yield _count(f"lines with values {side}", has_values.sum() - np.cumsum(has_values))
    yield _count(f"columns of values {side}", typed_counts)
    yield _share(f"words for the values {side}", (typed & is_word).sum(1), typed_counts)
    yield _share(f"values like those {side}", (typed & is_value).sum(1), typed_counts)
    values = in_window(is_value, has_values)
    odd = sum(
        (kinds == kind) & (4 * in_window(kinds == kind, has_values) < values)
        for kind in (_YEAR, _NUMBER, _DATE)
    )
    names = (typed & (is_word | (odd > 0))).sum(1)
    yield _count(f"names for the values {side}", names)
    yield _share(f"cells that name the values {side}", names, (typed & is_filled).sum(1))
    nearest = np.append(np.flatnonzero(has_values), len(kinds) + _WINDOW)[np.cumsum(has_values)]
    yield _count(f"lines up to the values {side}", nearest - np.arange(len(kinds)) - 1)
    yield _share(f"values of another kind than {side}", np.sum(odd, axis=1), is_value.sum(1))
    yield _share(f"fills the text columns {side}", (worded & is_filled).sum(1), worded.sum(1))
    yield _share(f"cells in columns unused {side}", (is_filled & (filled == 0)).sum(1), counts)
    yield _share(f"as full as {side}", np.minimum(counts * size, filled.sum(1)), filled.sum(1))
    first, theirs = is_filled.argmax(1), (2 * filled > size[:, None]).argmax(1)
    is_at_values = typed[np.arange(len(first)), first]
    places = np.where(size > 0, np.sign(first - theirs) + 1 + 3 * is_at_values, -1)
    where = ("to the left", "in line", "to the right")
    yield _named(
        f"start beside the lines {side}", places, (*where, *(f"{w}, at values" for w in where))
    )
    longest = lengths.argmax(1)
    rows = np.arange(len(longest))
    usual = in_window(lengths)[rows, longest] / np.maximum(words[rows, longest], 1)
    ratios = np.digitize(lengths[rows, longest] / np.maximum(usual, 1), [0.5, 1.5, 3])
    sizes = ("shorter", "alike", "longer", "far longer")
    yield _named(f"text beside the lines {side}", np.where(usual > 0, ratios, -1), sizes)
    if not len(wide):
        return
    others = [wide[np.minimum(start + step, len(wide) - 1)] for step in range(_WINDOW)]
    last = widths[others[2]]
    relation = np.where(size > 0, np.sign(widths - last) + 1, -1)
    yield _named(f"width beside the lines {side}", relation, ("narrower", "equal", "wider"))
    for what, looks in (("kinds", kinds), ("looks", shapes)):
        same = np.array([(is_filled & (looks == looks[other])).sum(1) for other in others])
        either = np.array([(is_filled | is_filled[other]).sum(1) for other in others])
        likeness, whole = same / np.maximum(either, 1), np.minimum(size, 1)
        yield _share(f"{what} as in the line {side}", likeness[0], whole)
        yield _share(f"{what} as in some line {side}", likeness.max(0), whole)
