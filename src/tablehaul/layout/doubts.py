"""Warnings about the lines of a report whose labels are in doubt."""

from collections import defaultdict

from tablehaul.layout.labelling import DOUBT, Region
from tablehaul.layout.lines import Grid
from tablehaul.layout.model import Chances, Label
from tablehaul.layout.notes import may_be_record, starts_like_note
from tablehaul.messages import Message, MessageLike, listed

_SET_ASIDE = {
    Label.TITLE: "set aside as a title: {lines}. If the table starts there, pass {--skip-lines}.",
    Label.HEADER: "taken for a header: {lines}. If that is a record, pass {--header-rows}.",
    Label.GROUP: "taken for a group label: {lines}. If that is a record, pass {--skip-footer:0}.",
    Label.NOTE: "set aside as a note: {lines}. If that is a record, pass {--skip-footer:0}.",
}
_AT_START = "loaded, but may be above the records: {lines}. If so, pass {--header-rows}."
_AT_END = "loaded, but may be a note: {lines}. If so, pass {--skip-footer}."
_WITHIN = (
    "loaded, but may be no record: {lines}. If another table starts there, load each with"
    " {--skip-lines} and {--skip-footer}."
)
_TOTALS = "loaded, but has the sums of other rows: {lines}. Leave it out of your own sums."


def label_doubts(
    grid: Grid, region: Region, chances: Chances, labels: dict[int, Label | None]
) -> list[MessageLike]:
    """Return a warning for each kind of doubt about these lines. A record's label is None."""
    doubts, records = defaultdict[str, list[int]](list), region.records(grid)
    sure = [index for index in records if chances.of[index][Label.RECORD] >= 1 - DOUBT] or records
    for index, label in labels.items():
        chance = chances.of[index]
        is_sparse = index == region.end and may_be_record(grid[index], len(grid.cells(index - 1)))
        if is_sparse and starts_like_note(grid[index]):
            is_sparse = labels.get(index + 1) is not Label.NOTE  # "Notes" heads those below it.
        # A header among the notes may be that of a table without rows.
        other = chance[Label.RECORD] + chance[Label.HEADER] * (label is Label.NOTE)
        if label in _SET_ASIDE and (other > DOUBT or is_sparse):
            is_repeat = label is Label.HEADER and index in region.inner
            is_inner = label is Label.TITLE and index > region.top
            doubts[_SET_ASIDE[Label.GROUP if is_inner else label]] += [index] * (not is_repeat)
        elif label is None and 1 - chance[Label.RECORD] - chance[Label.GROUP] > DOUBT:
            place = _AT_START if index < sure[0] else _AT_END if index >= sure[-1] else _WITHIN
            doubts[place].append(index)
    return [_warning(grid, template, lines) for template, lines in doubts.items() if lines]


def total_doubts(grid: Grid, totals: set[int]) -> list[MessageLike]:
    """Return a warning if proven totals stay among the records."""
    return [_warning(grid, _TOTALS, sorted(totals))] if totals else []


def _warning(grid: Grid, template: str, lines: list[int]) -> MessageLike:
    return Message.of(template, lines=listed([grid[index].text for index in lines], 2))
