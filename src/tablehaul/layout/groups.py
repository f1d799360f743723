"""Groups of a report's records: under a label, or under a key that is printed once."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from tablehaul.layout.labelling import Region
from tablehaul.layout.lines import Line
from tablehaul.layout.model import Label
from tablehaul.layout.outline import Outline

_LEAST_CONTINUED_SHARE = 0.25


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


def continued_columns(records: list[Line]) -> list[int]:
    """Return the first columns, as far as each prints a key only at the start of its run of rows.

    The next column must then tell those rows apart, and no key may be printed twice in a row.
    """
    used = sorted({position for line in records for position in line.filled})
    found: list[int] = []
    for position, following in pairwise(used):
        keys = [
            (tuple(map(line.cell, found)), cell)
            for line in records
            if (cell := line.cell(position))
        ]
        empty = [line for line in records if not line.cell(position)]
        has_repeats = (
            any(one[1] == other[1] and not any(other[0]) for one, other in pairwise(keys))
            if found
            else 4 * len(set(keys)) < 3 * len(keys) or any(a == b for a, b in pairwise(keys))
        )
        if (
            has_repeats
            or not records[0].cell(position)
            or len(empty) < max(2, _LEAST_CONTINUED_SHARE * len(records))
            or not all(_has_key(line, position) for line in records if line.cell(position))
            or not all(_has_key(line, line.filled[0]) for line in empty)
            or not any(line.cell(following) for line in empty)
            or not all(len(line.filled) > 1 for line in empty)
        ):
            break
        found.append(position)
    return found


def _has_key(line: Line, position: int) -> bool:
    """Return whether a cell names something, as a word, a date or a year does."""
    return line.values.get(position) != "number" or line.has_year(position)
