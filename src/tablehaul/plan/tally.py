"""The totals of one pass over a plan's records, and its warnings."""

import math
import re
from collections import Counter, defaultdict

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.formats.delimited.table import MISALIGNED, MISQUOTED, DelimitedTable
from tablehaul.infer.column import Column, ColumnType
from tablehaul.infer.convention import DECIMAL_MARK
from tablehaul.infer.statistics import ValueSummary
from tablehaul.infer.type_counts import TypeCounts
from tablehaul.layout.lines import Line
from tablehaul.layout.notes import starts_like_note
from tablehaul.layout.totals import is_called_total
from tablehaul.messages import (
    Message,
    MessageLike,
    cause,
    counted,
    excerpt,
    joined,
    listed,
    mention,
)
from tablehaul.options import Limits
from tablehaul.plan.batches import Batch, Chunk
from tablehaul.plan.misfits import find_misfits
from tablehaul.plan.planning import sample_types
from tablehaul.plan.table_plan import Plan
from tablehaul.report import SHOWN_REJECTS, Counts, RejectReport, TooManyRejects

_DATE_NAME = re.compile(r"(^|_)(date|datum|fecha)(_|$)|^day$")
# The days from 1927 to 2099, as a spreadsheet numbers them.
_FIRST_SERIAL, _LAST_SERIAL = 10_000, 73_051


class Tally:
    """The sum of one pass's batches, which are added in order."""

    def __init__(self, plan: Plan, limits: Limits) -> None:
        self._plan = plan
        self._limits = limits
        self._fault = "bad" if plan.bad_rows else "malformed"
        self._size = plan.size
        self._least_record_bytes = min(part.table.least_record_bytes for part in plan.parts)
        self._most_rows = max(part.rows_a_record for part in plan.parts) if plan.bad_rows else 1
        self._first_rejects: list[RejectReport] = []
        self._reasons: Counter[str] = Counter()
        self._short_rejects = 0
        self._summaries = [ValueSummary() for _ in plan.table_columns]
        self._last_rows: dict[str, tuple[list[str], SourceTable]] = {}
        self._doubtful_quote: tuple[str, int, int] | None = None
        self.type_counts = [TypeCounts() for _ in plan.columns]
        self.rows_by_part = [0] * len(plan.parts)
        self.records = 0
        self.added = 0
        """How many more rows than records an unpivot has made."""
        self.dropped = 0
        self.skipped = sum(part.table.lines_aside for part in plan.parts)

    @property
    def rejected(self) -> int:
        return self._reasons.total()

    @property
    def rows(self) -> int:
        return self.records + self.added - self.rejected - self.dropped

    @property
    def _judged(self) -> int:
        """What --max-rejects takes its share of. A bad row is one of those that a record became."""
        return self.records + (self.added if self._plan.bad_rows else 0)

    @property
    def _drops_gaps(self) -> bool:
        """Whether only one column of an unpivot drops rows, as is usual for a sparse table."""
        return bool(self.added) and len(self._plan.required) == 1

    @property
    def room(self) -> int:
        """How many more records may be rejected, once all batches have been added."""
        counts = self.counts
        return self._limits.rejects_allowed(counts.records + self.added) - counts.rejected

    @property
    def counts(self) -> Counts:
        """The account of the source's records, even after a transform."""
        origin = self._plan.origin
        added, source = (origin.added, origin) if origin else (self.added, self)
        rejected = self.rejected + (origin.rejected if origin else 0)
        return Counts(
            records=self.rows + rejected + source.dropped - added,
            rows=self.rows,
            rejected=rejected,
            dropped=source.dropped,
            skipped_lines=source.skipped,
        )

    def add(self, chunk: Chunk, batch: Batch) -> None:
        """Take the next batch, and fail as soon as the rest of the file cannot save the load."""
        table, remarks = chunk.part.table, batch.remarks
        self.records += batch.records
        self.added += batch.added
        self.dropped += batch.dropped
        made = batch.records + batch.added
        self.rows_by_part[chunk.part_index] += made - len(batch.rejects) - batch.dropped
        self.skipped += remarks.skipped
        if remarks.doubtful_quote and not self._doubtful_quote:
            self._doubtful_quote = table.name, *remarks.doubtful_quote
        if remarks.last_row:
            self._last_rows[table.name] = remarks.last_row, table
        self._reasons.update(reject.reason for reject in batch.rejects)
        self._short_rejects += sum(reject.is_short for reject in batch.rejects)
        for reject in batch.rejects[: SHOWN_REJECTS - len(self._first_rejects)]:
            self._first_rejects.append(RejectReport.of(*reject[:4]))
        if batch.counts:
            for total, counts in zip(self.type_counts, batch.counts, strict=True):
                total.add(counts)
        if batch.summaries:
            self._summaries = [a + b for a, b in zip(self._summaries, batch.summaries, strict=True)]
        unread = self._size - chunk.end
        most_records = self._judged + math.ceil(unread / self._least_record_bytes) * self._most_rows
        if self.rejected > self._limits.rejects_allowed(most_records):
            raise self._too_many_rejects(finished=not unread)

    def final_plan(self) -> Plan:
        """Return the plan that fits every value. Call it once all batches have been added.

        If it has further bad rows, its types are provisional again.
        """
        if self.records and self.rejected == self.records + self.added:
            raise self._too_many_rejects(finished=True)
        plan = self._plan.revise(self.type_counts)
        if plan.rejects_bad_rows and (found := find_misfits(plan, self.type_counts, self.room)):
            # The next pass rejects these rows, and fails if they are too many.
            columns = [column.replace(type=ColumnType()) for column in plan.columns]
            return sample_types(plan.with_bad_rows(found).replace(columns=columns)).replace(
                chunk_bytes=plan.chunk_bytes
            )
        for column in plan.columns:
            if (wanted := column.hints.wanted) and column.type.problem:
                raise TablehaulError(
                    joined(
                        f"{plan.name}: {column.name} cannot be {wanted}: ", column.type.problem, "."
                    ),
                    Message.of(
                        "Choose another {--type}, or name the values that mean NULL with {--null}."
                    ),
                )
        if not plan.table_columns:
            raise TablehaulError(f"{plan.name} has no names and no values.", "Check the export.")
        plan.check_width()
        return plan

    def with_statistics(self, plan: Plan) -> Plan:
        summaries = dict(zip((c.name for c in plan.table_columns), self._summaries, strict=True))

        def measure(column: Column) -> Column:
            name, position = column.type.name, column.position
            missing = self.type_counts[position].missing(name) if position >= 0 else {}
            summary = summaries.get(column.name, ValueSummary())
            flags = column.flags and measure(column.flags)
            return column.replace(statistics=summary.statistics(name, missing), flags=flags)

        columns, extras = (list(map(measure, some)) for some in (plan.columns, plan.extras))
        return plan.replace(columns=columns, extras=extras)

    def warnings(self, plan: Plan) -> list[MessageLike]:
        """Return the warnings of the final plan, and those about this pass."""
        warnings = _column_warnings(plan) + self._record_warnings()
        return plan.warnings + [joined(f"{plan.name}: ", warning) for warning in warnings]

    def _record_warnings(self) -> list[MessageLike]:
        warnings: list[MessageLike] = []
        if self._first_rejects:
            first, padding = self._first_rejects[0], self._padding_advice()
            what = (
                f"{counted(self.rejected, f'{self._fault} record')} kept in _tablehaul.rejects. The"
                f" first is {self._place(first.file, first.line)}, with {first.reason}:"
                f" {listed([first.raw])}."
            )
            warnings.append(joined(what, " If ", padding, ".") if padding else what)
        if self._doubtful_quote:
            file, line, lines = self._doubtful_quote
            warnings.append(
                Message.of(
                    "the quoted value at {place} takes in {lines} that look like records. If quotes"
                    " are ordinary characters here, pass {--quote:none}.",
                    place=self._place(file, line),
                    lines=counted(lines, "line"),
                )
            )
        closing = [
            (name, kind, listed([table.delimiter.join(row)]))
            for name, (row, table) in self._last_rows.items()
            if self.rows > 1 and (kind := _closing_row_kind(row, table.is_report))
        ]
        if closing:
            names = listed(name for name, _, _ in closing)
            which = f" of {names}" if len(self._plan.parts) > 1 else ""
            _, kind, example = closing[0]
            warnings.append(f"the last row{which} was loaded, but looks like {kind}: {example}.")
        if self._plan.parts[0].table.is_list:
            return warnings
        if not self.records:
            warnings.append("it has a header but no rows.")
        elif self.dropped * 2 > (made := self.records + self.added) and not self._drops_gaps:
            warnings.append(
                Message.of(
                    "{dropped:,} of {records:,} records were dropped for a NULL. If only some"
                    " columns matter, name them with {--dropna-columns}.",
                    dropped=self.dropped,
                    records=made,
                )
            )
        return warnings

    def _too_many_rejects(self, *, finished: bool) -> TablehaulError:
        first, plan = self._first_rejects[0], self._plan
        records = f"{self._judged:,}" if finished else f"the first {self._judged:,}"
        limit = self._limits.rejects_allowed(self._judged) if finished else self._limits.max_rejects
        table = next(part.table for part in plan.parts if part.table.name == first.file)
        advice: MessageLike = "Repair them"
        reason = self._reasons.most_common(1)[0][0]
        if reason == MISQUOTED:
            advice = Message.of("If quotes are ordinary characters here, pass {--quote:none}")
        elif reason == MISALIGNED and isinstance(table, DelimitedTable):
            widths = ",".join(map(str, table.dialect.widths))
            advice = Message.of("If the widths are not {widths}, pass {--widths}", widths=widths)
        elif any(split.reason == reason for part in plan.parts for split in part.splits):
            advice = Message.of("Give {--split-column} a name for each part")
        elif isinstance(table, DelimitedTable) and reason not in plan.bad_rows:
            advice = Message.of(
                "If the separator is not {separator}, pass {--delimiter}",
                separator=table.dialect.delimiter_name,
            )
        if padding := self._padding_advice():
            advice = joined(advice, "; if ", padding)
        # The search for bad rows ends at the limit.
        is_all = finished and not plan.bad_rows
        some = f"{'at least ' if plan.bad_rows else ''}{self.rejected:,}"
        what = f"{some} of {records} records are {self._fault} (limit: {limit})"
        if finished and self.rejected == self.records + self.added:
            what = f"no record is well-formed, of {records}"
        else:
            most = self.rejected if is_all else "100%"
            limit_fix = mention("max_rejects", str(most))
            advice = joined(advice, "; to load the rest and keep these aside, pass ", limit_fix)
        error = TooManyRejects(
            f"{plan.name}: {what}."
            f"\nThe first is {self._place(first.file, first.line)}, with {first.reason}:"
            f" {excerpt(first.raw, 120)}",
            joined(advice, "."),
        )
        error.rejects = self._first_rejects
        return error

    def _padding_advice(self) -> MessageLike:
        """Return the advice for the rejects that are too short, which says how many it is about."""
        if not (short := self._short_rejects):
            return ""
        if short == self.rejected:
            subject = "it lacks only its" if short == 1 else "they lack only their"
        elif short == 1:
            subject = "the one with too few fields lacks only its"
        else:
            subject = f"the {short:,} with too few fields lack only their"
        return Message.of("{subject} last values, pass {--pad-short-rows}", subject=subject)

    def _place(self, file: str, line: int) -> str:
        return f"line {line:,} of {file}" if len(self._plan.parts) > 1 else f"line {line:,}"


def _column_warnings(plan: Plan) -> list[MessageLike]:
    """Return a warning for each cause that keeps columns text, with the first column's details."""
    by_cause = defaultdict(list)
    for column in plan.table_columns:
        if problem := column.type.problem:
            by_cause[cause(problem)].append(column)
    warnings = []
    for first, *others in by_cause.values():
        more = f" The same goes for {listed(c.name for c in others)}." if others else ""
        warnings.append(joined(f"{first.name} is text: ", first.type.problem, f".{more}"))
    if serials := [column.name for column in plan.table_columns if _may_be_serials(column)]:
        warnings.append(
            f"{', '.join(serials)} holds five-digit numbers, which may be a spreadsheet's dates. If"
            " so, format the cells as dates and save the file again."
        )
    return warnings


def _may_be_serials(column: Column) -> bool:
    """Return whether a column is named like dates, and all its values are like a spreadsheet's."""
    kind, bounds = column.type, column.statistics.bounds
    if not (kind.whole_digits == 5 and bounds and _DATE_NAME.search(column.name)):
        return False
    has_thousands = DECIMAL_MARK in kind.convention and not kind.scale
    are_days = all(_FIRST_SERIAL <= float(bound) <= _LAST_SERIAL for bound in bounds)
    return are_days and not (has_thousands or kind.unit or kind.has_flags)


def _closing_row_kind(cells: list[str], is_in_report: bool) -> str:
    """Return "a total" or "a footnote" if a last record looks like one, and otherwise nothing."""
    if is_called_total(cells):
        return "a total"
    line = Line(cells)
    is_phrase = len(cells) > 1 and line.filled == [0] and " " in cells[0]
    is_note = (is_in_report and len(cells) > 2) or starts_like_note(line)
    return "a footnote" if is_phrase and is_note else ""
