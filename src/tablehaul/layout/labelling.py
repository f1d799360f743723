"""A report's tables, from the labels of its lines."""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import fmean

from tablehaul.layout.lines import Grid, Line, Profile
from tablehaul.layout.model import Chances, Label
from tablehaul.layout.notes import is_marked

# A line with this chance of being a record is one, since a wrong record shows and a lost one does
# not.
_RECORD_CHANCE = 0.4
DOUBT = 0.2
"""A line is in doubt if its other reading, as a record or as none, has this chance."""
_LEAST_RECORDS, _LEAST_PAIRS = 4, 20
_COMPARED_RECORDS = 60
_TITLES = Label.TITLE, Label.GROUP


@dataclass
class Region:
    """One table of a grid, with its titles and notes. All its numbers are indexes of lines."""

    start: int
    """First line of the titles, which run to `top`."""
    top: int
    header: list[int]
    end: int
    """First line after the records. The notes run from here to `stop`."""
    stop: int
    inner: dict[int, Label] = field(default_factory=dict)
    """Lines among the records that are not records."""
    blocks: dict[int, str] = field(default_factory=dict)
    """The title of each block that has this header, by the line at which it starts to hold."""

    @property
    def body(self) -> int:
        """First line below the header."""
        return self.header[-1] + 1 if self.header else self.top

    def records(self, grid: Grid) -> list[int]:
        return [index for index in grid.filled(self.body, self.end) if index not in self.inner]


def likeliest_labels(grid: Grid, chances: Chances) -> dict[int, Label]:
    """Return each line's label. Group labels that are placed alike stand or fall together."""
    labels = {
        index: Label.RECORD
        if own[Label.RECORD] >= _RECORD_CHANCE
        else max(own, key=own.__getitem__)
        for index, own in chances.of.items()
    }
    alike = defaultdict(list)
    last = max((index for index, label in labels.items() if label is Label.RECORD), default=0)
    for index, own in chances.of.items():
        if index > last:
            break
        if labels[index] is Label.GROUP or (
            labels[index] is Label.RECORD and own[Label.GROUP] > DOUBT
        ):
            alike[tuple(grid[index].filled)].append(index)
    order = list(labels)
    amid_records = {
        index
        for above, index, below in zip(order, order[1:], order[2:], strict=False)
        if labels[above] is labels[below] is Label.RECORD
    }
    for first, *others in alike.values():
        line, lines = grid[first], [first, *others]
        is_sure = fmean(chances.of[index][Label.RECORD] for index in lines) < DOUBT
        is_marked = grid.follows_blank(first) or line.text.endswith(":")
        is_stray = not (others or is_marked) and first in amid_records
        has_values = len(line.values) > 1 and not _is_banner(line)
        is_label = is_sure and not (is_stray or has_values)
        labels |= dict.fromkeys(lines, Label.GROUP if is_label else Label.RECORD)
    # Among capitals, a line in lower case goes on with a name, as "of which" does, or a long one.
    lower = {index for index in order if grid[index].first[:1].islower()}
    for index, below in pairwise(order if 3 * len(lower) < len(order) else []):
        is_wrapped = below in lower and not grid[index].text.endswith(":")
        if labels[index] is Label.GROUP and (index in lower or is_wrapped) and index < last:
            labels[index] = Label.RECORD
    return labels


def first_region(grid: Grid) -> Region:
    """Return the first table of a grid, which must have a line that is not blank."""
    return find_regions(grid, likeliest_labels(grid, Chances(grid)))[0]


def find_regions(
    grid: Grid, labels: dict[int, Label], *, keeps_first: bool = False
) -> list[Region]:
    """Return the tables, of which there is at least one. A header below records begins another.

    If it `keeps_first`, the first is one however little it has.
    """
    labels = dict(labels)
    blocks = _blocks(grid, labels)
    for number in reversed(range(int(keeps_first), len(blocks) - 1)):
        lines, below = blocks[number : number + 2]
        records = [index for index in lines if labels[index] is Label.RECORD]
        is_headed = any(labels[index] is Label.HEADER for index in lines)
        if len(records) == 1 and any(_repeats(grid[records[0]], grid[i]) for i in below):
            # It is a box that shows one of the table's records.
            labels |= dict.fromkeys(lines, Label.TITLE)
            blocks[number : number + 2] = [lines + below]
        elif _are_details([grid[index] for index in records], is_headed=is_headed):
            for index in records:
                is_attached = index + len(lines) > below[0] and not grid[index].values
                is_header = is_attached and grid.counts[index] > 2
                labels[index] = Label.HEADER if is_header else Label.TITLE
            blocks[number : number + 2] = [lines + below]
    starts = [0, *(block[0] for block in blocks[1:]), len(grid)]
    regions = [_region(grid, b, labels, *starts[n : n + 2]) for n, b in enumerate(blocks)]
    return _with_repeats_joined(grid, regions)


def _blocks(grid: Grid, labels: dict[int, Label]) -> list[list[int]]:
    """Return each table's lines, and relabel the headers that begin none."""
    blocks: list[list[int]] = [[]]
    runs = [(label, list(run)) for label, run in groupby(labels, labels.__getitem__)]
    records = [index for index, label in labels.items() if label is Label.RECORD]
    first_header = next((run for label, run in runs if label is Label.HEADER), [])
    has_records = False
    for label, run in runs:
        if label is Label.HEADER and has_records:
            below = records[(start := bisect(records, run[0])) : start + _COMPARED_RECORDS]
            is_apart = grid.follows_blank(run[0]) or labels[blocks[-1][-1]] is not Label.RECORD
            is_repeat = grid.cells(run[0]) == grid.cells(first_header[0]) and run != first_header
            if not below:
                label = Label.NOTE
            elif all(_is_banner(grid[index]) for index in run):
                label = Label.GROUP if Profile.of(grid, below).typed else Label.RECORD
            elif not (is_apart or is_repeat or _may_name(grid, run, below)):
                label = Label.RECORD
            else:
                start = len(blocks[-1])
                while labels[above := blocks[-1][start - 1]] in _TITLES and not is_marked(
                    grid[above]
                ):
                    start -= 1
                blocks[-1:], has_records = [blocks[-1][:start], blocks[-1][start:]], False
            labels |= dict.fromkeys(run, label)
        has_records |= label is Label.RECORD
        blocks[-1] += run
    return blocks


def _may_name(grid: Grid, lines: list[int], below: list[int]) -> bool:
    """Return whether lines amid records stand over most columns of values, as a header does.

    Among text, nothing shows that a line names the columns.
    """
    profile = Profile.of(grid, below)
    named = {p for i in lines if len(grid.cells(i)) == profile.width for p in grid[i].filled}
    return 2 * len(profile.typed & named) > len(profile.typed)


def _repeats(line: Line, other: Line) -> bool:
    return all(line.cell(position) == other.cell(position) for position in line.filled)


def _are_details(records: list[Line], *, is_headed: bool) -> bool:
    """Return whether what stands above another table is too little to be one itself."""
    if is_headed and any(line.values for line in records):
        return False
    cells = max(len(line.filled) for line in records)
    return cells == 1 or len(records) < (_LEAST_PAIRS if cells == 2 else _LEAST_RECORDS)


def _is_banner(line: Line) -> bool:
    """Return whether a line says one thing about the columns below it, such as their unit."""
    return len({line.cell(position) for position in line.filled}) == 1


def _region(
    grid: Grid, lines: list[int], labels: dict[int, Label], start: int, stop: int
) -> Region:
    records = [index for index in lines if labels[index] is Label.RECORD]
    headers = [index for index in lines if labels[index] is Label.HEADER]
    if not records:
        # Whatever these lines are, they are all that there is to load.
        worded = [index for index in headers if not grid[index].values]
        top = (worded or [index for index in lines if grid.counts[index] > 1] or lines)[0]
        return Region(start, top, [top] * bool(headers), stop, stop)
    header = headers[-1:]
    for index in reversed(headers[:-1]):
        if len(between := grid.filled(index, header[0])) > 2:
            break
        header[:0] = between
    profile = Profile.of(grid, records)
    if not profile.typed and (full := [i for i in header if profile.used <= set(grid[i].filled)]):
        # Above text, a line that names every column is all of the header.
        place = header.index(full[0])
        labels |= dict.fromkeys(header[place + 1 :], Label.RECORD)
        header = full[:1] if grid.follows_blank(full[0]) else header[: place + 1]
    region = Region(start, (header or records)[0], header, records[-1] + 1, stop)
    for index in grid.filled(region.body, region.end):
        if (label := labels[index]) is not Label.RECORD:
            is_label = label is not Label.NOTE and not grid[index].is_rule
            region.inner[index] = Label.GROUP if is_label else Label.NOTE
    banners = {grid[index].filled[0] for index in region.inner if _is_banner(grid[index])}
    if len(header) > 1 and _is_banner(last := grid[header[-1]]) and last.filled[0] in banners:
        region.inner[header.pop()] = Label.GROUP  # It is the first of these labels.
    groups = [index for index, label in region.inner.items() if label is Label.GROUP]
    if (
        header
        and groups == grid.filled(region.body)[:1]
        and grid[groups[0]].filled == [0]
        and not any(grid[index].cell(0) for index in header)
    ):
        header.append(groups[0])  # A label of all the records is their column's name.
        del region.inner[groups[0]]
    return region


def _with_repeats_joined(grid: Grid, regions: list[Region]) -> list[Region]:
    """Join each table to the one above if it has the same header, and their rows stay apart."""
    joined, previous = regions[:1], regions[0]
    for region in regions[1:]:
        last, titles = joined[-1], grid.filled(region.start, region.top)
        first_titles = [grid[index].text for index in grid.filled(last.start, last.top)]
        own = [grid[index].text for index in titles if grid[index].text not in first_titles]
        is_labelled = own or region.inner.get(grid.filled(region.body)[0]) is Label.GROUP
        if not _has_header_of(grid, region, last) or (
            not is_labelled and _has_names_of(grid, region, previous)
        ):
            joined.append(previous := region)
            continue
        if own and not last.blocks:
            theirs = [grid[index].text for index in titles]
            first = [text for text in first_titles if text not in theirs]
            last.blocks[last.body] = " ".join(first[-len(own) :])
        if own or (titles and last.blocks):
            last.blocks[region.start] = " ".join(own) or last.blocks[last.body]
        last.inner |= dict.fromkeys(grid.filled(last.end, region.start), Label.NOTE)
        last.inner |= dict.fromkeys(titles, Label.TITLE)
        last.inner |= dict.fromkeys(region.header, Label.HEADER) | region.inner
        last.end, last.stop, previous = region.end, region.stop, region
    return joined


def _has_header_of(grid: Grid, region: Region, other: Region) -> bool:
    """Return whether a table's header is another's, or the last lines of that."""
    ours, theirs = ([grid[i].cells for i in one.header] for one in (region, other))
    return ours == theirs[-len(ours) :]


def _has_names_of(grid: Grid, region: Region, other: Region) -> bool:
    """Return whether two blocks name the same records in the same order."""
    ours, theirs = (
        [grid[index].first for index in one.records(grid)[:_COMPARED_RECORDS]]
        for one in (region, other)
    )
    same = sum(map(str.__eq__, ours, theirs))
    return len(set(ours)) == len(ours) and same > 1 and 2 * same > len(ours)
