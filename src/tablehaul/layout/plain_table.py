"""Where a plain file's records end: at a proven total, at notes, or at another table."""

from collections import Counter
from functools import cached_property

from tablehaul.layout.labelling import Region, first_region
from tablehaul.layout.lines import Grid, Line, Profile
from tablehaul.layout.model import Label
from tablehaul.layout.notes import MAX_NOTE_LINES, is_marked, may_be_record
from tablehaul.layout.sample import Sample
from tablehaul.layout.table_layout import TableLayout
from tablehaul.layout.tables import GridTable
from tablehaul.layout.totals import Columns, is_called_total, is_total
from tablehaul.messages import Message, counted, listed
from tablehaul.report import SetAside

_PROSE_WORDS = 4
_LABELLED_LINES = 100
_AS_NOTES = (
    "the line {example} and any below it are set aside as notes. If they are records, pass"
    " {--skip-footer:0}."
)
_OTHER_TOTALS = (
    "{count} called a total, such as {example}, loaded as records. To set aside those that the sums"
    " prove, pass {--layout:report}."
)


class PlainTable(GridTable):
    """The table of a plain file. It is open until `close_with_tail` has seen its last lines."""

    def __init__(self, grid: Grid, layout: TableLayout) -> None:
        header = grid.filled(*layout.header_span)
        super().__init__(Region(0, layout.first_row, header, len(grid), len(grid)), layout)
        self._grid, self._sample = grid, Sample(grid, layout.first_record)
        self.set_aside = [SetAside.of(Label.HEADER, row) for row in layout.unused_rows]

    @cached_property
    def first_line(self) -> int | None:
        """Index of the first line below the header that is not blank."""
        lines = range(self.layout.first_record, len(self._grid))
        return next((index for index in lines if self._grid.counts[index]), None)

    @property
    def may_start_with_total(self) -> bool:
        """Whether the first of several records is called a total, and has values."""
        if (first := self.first_line) is None or not is_called_total(self._grid.cells(first)):
            return False
        return bool(self._grid[first].values) and len(self._sample.lines) > 1

    def next_table(self, following: Grid) -> int | None:
        """Return where another table starts among the lines from this one's first blank line on."""
        sample, lines = self._sample, following.filled(0)
        if not lines or sample.is_spaced or self._is_plainly_record(following[lines[0]]):
            return None
        region = first_region(following.head(_LABELLED_LINES + lines[0]))
        above = [following[index] for index in following.filled(0, region.body)]
        header = [following[index] for index in region.header]
        records = region.records(following)
        profile = Profile.of(following, records)
        if (
            not any(profile.is_named_by(line) or _has_years(line) for line in header)
            or sum(bool(following[index].values) for index in records) < min(2, len(header))
            or header[0].cells in self.layout.repeated_rows
            or any(self._is_plainly_record(line) for line in above if line.cell(0))
        ):
            return None
        if region.top == lines[0] and header[0].filled[-1] == max(sample.profile.used, default=0):
            self._warn(
                "the line {example} is taken for the header of another table. If it is a record,"
                " pass {--skip-footer:0}.",
                header[0],
            )
        notes = [index for index in following.filled(0, region.top) if is_marked(following[index])]
        later = [i for i in lines if notes and notes[-1] < i and following.follows_blank(i)]
        return min([*later, region.top]) if notes else lines[0]

    def close_with_tail(self, tail: Grid, columns: Columns) -> int:
        """Set aside the notes and any proven total. Return where in `tail` the records end.

        `columns` must give the records up to the line `region.end` of the tail.
        """
        end = self.region.end = self._first_note(tail)
        notes = [tail[index] for index in tail.filled(end)]
        records = tail.filled(0, end)
        is_adjacent = bool(notes) and end - 1 in records[-1:]
        has_cells = any(len(line.filled) > 1 and not is_marked(line) for line in notes)
        if has_cells or (is_adjacent and may_be_record(notes[0], self.layout.width)):
            self._warn(_AS_NOTES, notes[0])
        others: Counter[str] = Counter()
        if records and is_total(tail[records[-1]], columns, others):
            end = records[-1]
            self.set_aside.append(SetAside.of(Label.TOTAL, tail.cells(end)))
        others -= Counter(tail[index].first for index in records[-1:])
        self.set_aside += [SetAside.of(Label.NOTE, line.cells) for line in notes]
        if self.may_start_with_total and self.first_line is not None:
            line = self._grid[self.first_line]
            if is_total(line, columns, Counter()):
                self.region.inner[self.first_line] = Label.TOTAL
                self.set_aside.append(SetAside.of(Label.TOTAL, line.cells))
            else:
                self._warn("the first row was loaded, but looks like a total: {example}.", line)
            others -= Counter([line.first])
        if others:
            count, example = counted(others.total(), "more row"), listed(list(others)[:1])
            self.warnings.append(Message.of(_OTHER_TOTALS, count=count, example=example))
        return end

    def _warn(self, template: str, example: Line) -> None:
        self.warnings.append(Message.of(template, example=listed([example.text])))

    def _first_note(self, tail: Grid) -> int:
        """Return where the notes begin: after a blank line, or among last lines of other widths."""
        end, are_ragged, has_note = len(tail), True, False
        lines = tail.filled(0)[-MAX_NOTE_LINES:]
        if not lines or (self._fits(tail[lines[-1]]) and not any(map(tail.follows_blank, lines))):
            return end
        for index in reversed(lines):
            line = tail[index]
            if self._is_plainly_record(line):
                break
            are_ragged &= not self._fits(line)
            is_set_apart = tail.follows_blank(index) and not self._sample.is_spaced
            is_note = self._reads_as_note(line) or (
                is_set_apart and not (self._fits(line) or line.values)
            )
            has_note |= is_note
            if (are_ragged and is_note) or (is_set_apart and has_note):
                end = index
        return end

    def _fits(self, line: Line) -> bool:
        return self.layout.least_width <= len(line.cells) <= self.layout.width

    def _is_plainly_record(self, line: Line) -> bool:
        sample = self._sample
        if not self._fits(line):
            return False
        if sample.has_values(line):
            return not sample.begins_out_of_place(line)
        is_full = not sample.profile.typed and len(line.filled) >= sample.profile.usual_count
        return is_full or sample.begins_alike(line)

    def _reads_as_note(self, line: Line) -> bool:
        sample = self._sample
        if sample.has_values(line) or not line.words:
            return False
        position = max(line.words, key=lambda p: len(line.cell(p)))
        longest = max((len(cell.split()) for cell in sample.column(position)), default=0)
        is_prose = len(line.cell(position).split()) >= max(_PROSE_WORDS, 2 * longest)
        is_out_of_place = self._fits(line) and sample.begins_out_of_place(line)
        return is_marked(line) or is_prose or is_out_of_place


def _has_years(line: Line) -> bool:
    return len(line.values) > 1 and all(map(line.has_year, line.values))
