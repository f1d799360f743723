"""The running totals of a pass over a file, and what they allow to be said at its end."""

import re
from collections import Counter

from tablehaul.errors import TablehaulError
from tablehaul.infer.decision import ARROW_TYPES, Column
from tablehaul.infer.statistics import Extent
from tablehaul.infer.type_counts import Evidence
from tablehaul.messages import counted, excerpt, listed
from tablehaul.options import Limits
from tablehaul.plan.batches import MISQUOTED, Batch, Chunk, Reject
from tablehaul.plan.table_plan import Plan
from tablehaul.report import Counts

_DATE_NAME = re.compile(r"(^|_)(date|datum|fecha)(_|$)|^day$")
_TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|insgesamt"
    r"|totale|totaal|итого|всего|合計|合计)\b.{0,20}"
)


def _closing_row(cells: list[str]) -> str:
    filled = [cell for cell in cells if cell]
    if len(cells) > 1 and _TOTAL.fullmatch(filled[0]):
        return "a total"
    return "a footnote" if len(cells) > 2 and filled == cells[:1] and " " in cells[0] else ""


class Tally:
    def __init__(self, plan: Plan, limits: Limits) -> None:
        self._plan = plan
        self._limits = limits
        self._first_reject: Reject | None = None
        self._reasons: Counter[str] = Counter()
        self.evidence = [Evidence() for _ in plan.columns]
        self._extents = [Extent() for _ in plan.table_columns]
        self._last_rows: dict[str, tuple[list[str], str]] = {}
        self._size = plan.size
        self._has_short_rows = False
        self._swallowing: Reject | None = None
        self.records = 0
        self.dropped = 0
        self.skipped = sum(part.lines_aside for part in plan.parts)

    @property
    def rejected(self) -> int:
        return self._reasons.total()

    @property
    def rows(self) -> int:
        return self.records - self.rejected - self.dropped

    @property
    def counts(self) -> Counts:
        origin = self._plan.origin
        added, source = (origin.added, origin) if origin else (0, self)
        return Counts(
            records=self.rows + source.rejected + source.dropped - added,
            rows=self.rows,
            rejected=source.rejected,
            dropped=source.dropped,
            skipped_lines=source.skipped,
        )

    def add(self, chunk: Chunk, batch: Batch) -> None:
        """Take the next batch, and fail as soon as the rest of the file cannot save the load."""
        self.records += batch.records
        self._has_short_rows |= batch.has_short_rows
        self._swallowing = self._swallowing or batch.swallowing
        self.dropped += batch.dropped
        self.skipped += batch.skipped
        if batch.last_row and not chunk.part.is_exact:
            self._last_rows[chunk.part.name] = batch.last_row, chunk.part.dialect.delimiter
        self._reasons.update(reject.reason for reject in batch.rejects)
        self._first_reject = self._first_reject or next(iter(batch.rejects), None)
        for total, seen in zip(self.evidence, batch.evidence, strict=True):
            total.add(seen)
        if batch.extents:
            self._extents = [a + b for a, b in zip(self._extents, batch.extents, strict=True)]
        # A well-formed record takes at least a byte for each column.
        unread = self._size - chunk.end
        most_records = self.records + -(-unread // len(self._plan.columns))
        if self.rejected > self._limits.rejects_allowed(most_records):
            raise self._too_many_rejects(finished=not unread)

    def _too_many_rejects(self, *, finished: bool) -> TablehaulError:
        first, plan = self._first_reject, self._plan
        assert first
        records = f"{self.records:,}" if finished else f"the first {self.records:,}"
        limit = self._limits.rejects_allowed(self.records) if finished else self._limits.max_rejects
        part = next(part for part in plan.parts if part.name == first.file)
        if self._reasons.most_common(1)[0][0] == MISQUOTED:
            cause = "If quotes are ordinary characters here, pass --quote none"
        elif part.is_exact:
            cause = "Repair them"
        else:
            cause = f"If the separator is not {part.dialect.delimiter_name}, pass --delimiter"
        cause += self._padding_hint("; if")
        return TablehaulError(
            f"{plan.name}: {self.rejected:,} of {records} records are malformed (limit: {limit})."
            f"\nThe first is {self._place(first)}, with {first.reason}: {excerpt(first.raw, 120)}",
            f"{cause}; to load the rest and keep these aside, pass --max-rejects"
            f" {self.rejected if finished else '100%'}.",
        )

    def _padding_hint(self, start: str) -> str:
        hint = f"{start} short rows lack only their last values, pass --pad-short-rows"
        return hint if self._has_short_rows else ""

    def _place(self, reject: Reject) -> str:
        return f"line {reject.line:,}" + (f" of {reject.file}" if self._plan.parts[1:] else "")

    def final_plan(self) -> Plan:
        """The plan that fits every value. Call it once the whole file has been added."""
        plan = self._plan.revised(self.evidence)
        for column in plan.columns:
            if column.wanted and column.problem:
                raise TablehaulError(
                    f"{plan.name}: {column.name} cannot be {column.wanted}: {column.problem}.",
                    "Choose another --type, or name the values that mean NULL with --null.",
                )
        if not plan.table_columns:
            raise TablehaulError(f"{plan.name} has no names and no values.", "Check the export.")
        plan.check_width()
        return plan

    def measured(self, plan: Plan) -> Plan:
        """The final plan, with what its columns turned out to hold."""
        extents = dict(zip((c.position for c in plan.table_columns), self._extents, strict=True))

        def measure(column: Column) -> Column:
            extent = extents.get(column.position, Extent())
            return column.replace(
                nulls=extent.nulls, extent=extent.spelled(ARROW_TYPES[column.type])
            )

        columns, extras = (list(map(measure, some)) for some in (plan.columns, plan.extras))
        return plan.replace(columns=columns, extras=extras)

    def warnings(self, plan: Plan) -> list[str]:
        warnings = [f"{c.name} is text: {c.problem}." for c in plan.table_columns if c.problem]
        if absent := [
            str(column.position + 1) for column in plan.columns if column.absent and not plan.picked
        ]:
            where = ", ".join(absent[:10])
            warnings.append(
                f"{counted(len(absent), 'column')} with no name and no values left out: {where}."
            )
        if first := self._first_reject:
            warnings.append(
                f"{counted(self.rejected, 'malformed record')} kept in _tablehaul.rejects. The"
                f" first is {self._place(first)}, with {first.reason}: {listed([first.raw])}."
                + self._padding_hint(" If")
                + "." * self._has_short_rows
            )
        warnings += [
            f"{column.name} holds five-digit numbers, which may be a spreadsheet's dates. If so,"
            " format the cells as dates and save the file again."
            for column in plan.table_columns
            if column.whole_digits == 5 and _DATE_NAME.search(column.name)
        ]
        if doubt := self._swallowing:
            warnings.append(
                f"the quoted value at {self._place(doubt)} takes in {doubt.reason} that look like"
                " records. If quotes are ordinary characters here, pass --quote none."
            )
        closing = [
            (name, kind, listed([delimiter.join(row)]))
            for name, (row, delimiter) in self._last_rows.items()
            if self.rows > 1 and (kind := _closing_row(row))
        ]
        if closing:
            which = f" of {listed(name for name, _, _ in closing)}" if plan.parts[1:] else ""
            _, kind, example = closing[0]
            warnings.append(f"the last row{which} was loaded, but looks like {kind}: {example}.")
        if not self.records:
            warnings.append("it has a header but no rows.")
        elif self.dropped * 2 > self.records:
            warnings.append(
                f"{self.dropped:,} of {self.records:,} records were dropped for a NULL. If only"
                " some columns matter, name them with --dropna-columns."
            )
        return plan.warnings + [f"{plan.name}: {warning}" for warning in warnings]
