"""Groups of a report's records: under a label, or under a key that is printed once."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

from tablehaul.layout.labelling import Region
from tablehaul.layout.lines import Line
from tablehaul.layout.model import Label
from tablehaul.layout.outline import Outline
from tablehaul.layout.totals import key_of_total

_LEAST_DISTINCT_SHARE = 0.5
_LEAST_SINGLE_RUN = 6


def group_starts(grid: Outline, region: Region) -> list[tuple[int, str]]:
    """Return each line at which the records' label changes, with the label, which may be empty."""
    if not (region.blocks or Label.GROUP in region.inner.values()):
        return []
    starts: list[tuple[int, str]] = []
    title, path, paths = "", list[str](), dict(_paths(grid, region))
    for index in range(region.body, region.end):
        if index in region.blocks and region.blocks[index] != title:
            title, path = region.blocks[index], []
        if index == grid.cut:
            return [*starts, (index, "")]
        path = paths.get(index, path)
        text = " / ".join(filter(None, [title, *path]))
        if text != (starts[-1][1] if starts else ""):
            starts.append((index, text))
    return starts


def _paths(grid: Outline, region: Region) -> Iterator[tuple[int, list[str]]]:
    """Yield each run of labels after the outer ones that still hold, and where each group ends."""
    lines = grid.filled(region.body, region.end)
    parts = [
        (k, list(run)) for k, run in groupby(lines, lambda i: region.inner.get(i) is Label.GROUP)
    ]
    groups = [(run, below) for (is_label, run), (_, below) in pairwise(parts) if is_label]
    depths = Counter(len(run) for run, _ in groups)
    are_spaced = 2 * sum(any(map(grid.follows_blank, b[1:-1])) for _, b in groups) > len(groups)
    path: list[Line] = []
    for run, below in groups:
        labels = [grid[index] for index in run]
        alike = [depth for depth, line in enumerate(path) if _style(line) == _style(labels[0])]
        if len(alike) == 1:
            path = path[: alike[0]]
        elif alike and depths[len(path)] > 1:
            path = path[: max(0, len(path) - len(run))]
        else:
            # A label that spans the values, or stands further left, is above one that does not.
            path = [line for line in path if not alike and _style(line)[0] < _style(labels[0])[0]]
        path += labels
        yield run[0], [" ".join(dict.fromkeys(filter(None, one.cells))).rstrip(":") for one in path]
        if (end := _group_end(grid, region, labels[-1], below, are_spaced)) is not None:
            yield end, []


def _style(label: Line) -> tuple[int, bool, bool]:
    return label.filled[0], label.first.isupper(), label.text.endswith(":")


def _group_end(
    grid: Outline, region: Region, label: Line, lines: list[int], are_spaced: bool
) -> int | None:
    """Return the first of the lines below a label that it may not hold for.

    That is one after its total or a gap, one that is less indented, or what may be a label itself.
    """
    records = [index for index in lines if index not in region.inner]
    for above, index in pairwise(lines):
        if not records or index <= records[0] or index in region.inner:
            continue
        line = grid[index]
        if (
            region.inner.get(above) is Label.TOTAL
            or (grid.follows_blank(index) and not are_spaced and above not in region.inner)
            or line.filled[0] < min(grid[records[0]].filled[0], label.filled[0] + 1)
            or (line.is_lone and not grid[records[0]].is_lone and line.filled == label.filled)
        ):
            return index
    return None


def are_only_keys(grid: Outline, totals: set[int], records: list[int]) -> bool:
    """Return whether nothing but these totals' names tells the groups of the records apart."""
    names = [tuple(map(grid[i].cell, sorted(grid[i].words))) for i in records if i not in totals]
    keys = {key_of_total(grid.cells(index)) for index in totals} - {""}
    return len(keys) > 1 and keys.isdisjoint(chain(*names)) and len(set(names)) < len(names)


def continued_columns(records: list[Line]) -> list[int]:
    """Return the first columns, as far as each prints a key only at the start of its run of rows.

    Most runs must have several rows, which a further column of keys tells apart.
    """
    used = sorted({position for line in records for position in line.filled})
    count = 0
    for position, following in pairwise(used):
        keys = [line.cell(position) for line in records]
        runs = [
            bool(key)
            for key, line in zip(keys, records, strict=True)
            if key or line.cell(following)
        ]
        starts = [
            key for key, line in zip(keys, records, strict=True) if key and line.cell(following)
        ]
        long_runs = sum(is_start and not is_next for is_start, is_next in pairwise(runs))
        printed = list(filter(None, keys))
        are_repeated = not count and len(set(printed)) < len(printed) * _LEAST_DISTINCT_SHARE
        is_shown = long_runs > 1 or (len(printed) == 1 and len(keys) >= _LEAST_SINGLE_RUN)
        if are_repeated or not (keys[0] and is_shown) or 2 * long_runs <= len(starts):
            break
        count += 1
    while count and not all(_is_keyed(line, used[count]) for line in records):
        count -= 1
    return used[:count]


def _is_keyed(line: Line, last: int) -> bool:
    """Return whether a line starts with a word, a date or a year, no later than at `last`."""
    first = line.filled[0]
    return first <= last and (line.values.get(first) != "number" or line.has_year(first))
