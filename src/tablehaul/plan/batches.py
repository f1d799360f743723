"""Read one chunk of a file into a typed batch, its rejects, and evidence about its columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import (
    from_numpy,
    in_groups,
    repeated,
    scalar,
    string_parts,
    strings,
    to_numpy,
    validity,
)
from tablehaul.formats.delimited.dialect import Mask, Positions
from tablehaul.formats.delimited.ranges import Range, ranges
from tablehaul.formats.delimited.tokens import LACKING, Tokens
from tablehaul.formats.delimited.unclosed_quotes import swallowing, untangled
from tablehaul.formats.encoding import check_unchanged
from tablehaul.infer.candidates import Survey
from tablehaul.infer.decision import ARROW_TYPES, Column
from tablehaul.infer.statistics import Extent, extents_of
from tablehaul.infer.type_counts import Evidence
from tablehaul.messages import counted
from tablehaul.plan.table_plan import Part, Plan

MISQUOTED = "a quote that is not closed or not doubled"


@dataclass(frozen=True)
class Chunk:
    plan: Plan
    part: Part
    range: Range
    end: int
    """How many bytes of records, over all the plan's files, are done with this chunk."""
    first_row: int = 1
    """Counted only if rows are to be numbered, since that takes a pass of its own."""

    @property
    def size(self) -> int:
        return self.range.end - self.range.start


class Reject(NamedTuple):
    file: str
    line: int
    raw: str
    reason: str


@dataclass
class Batch:
    rows: pa.RecordBatch | None
    """Nothing if conversion was not asked for, or if a value does not fit the plan."""
    records: int
    """The well-formed and the rejected."""
    rejects: list[Reject]
    skipped: int
    """Blank lines and repetitions of the header."""
    evidence: list[Evidence]
    last_row: list[str]
    extents: list[Extent] = field(default_factory=list)
    """Of the columns of `rows`, once they are `measured`."""
    dropped: int = 0
    has_short_rows: bool = False
    swallowing: Reject | None = None
    """A record with a quoted value that may be other records."""
    is_staged: bool = False

    def measured(self) -> "Batch":
        return self if self.rows is None else replace(self, extents=extents_of(self.rows))


def chunks_of(plan: Plan, size: int | None = None) -> Iterator[Chunk]:
    size = size or plan.chunk_bytes
    row, done = 1, 0
    for part in plan.parts:
        file = part.text.file
        check_unchanged(part.name, file)
        for piece in ranges(
            part.name, file.path, part.dialect, part.start, part.first_line, size, part.end
        ):
            done += piece.end - piece.start
            yield Chunk(plan, part, piece, done, row)
            if plan.reading.row_number:
                row += len(_sort_records(_tokens(part, piece), part, plan)[0])
        check_unchanged(part.name, file)


def read_chunk(chunk: Chunk, *, convert: bool = True) -> Batch:
    plan, part = chunk.plan, chunk.part
    tokens = _tokens(part, chunk.range)
    good, bad = _sort_records(tokens, part, plan)
    read: dict[int, tuple[pa.Array | None, Evidence]] = {}
    groups = list(_groups(plan.columns, len(good)))
    values = _values(tokens, good, part, [column.position for group in groups for column in group])
    for group in groups:
        own = values.slice(len(read) * len(good), len(group) * len(good))
        results = _read_columns(own, group, plan, convert)
        read.update(zip((column.position for column in group), results, strict=True))
    arrays = [read[column.position][0] for column in plan.table_columns if column.position >= 0]
    required = [
        read[position][0] for position in plan.required if not plan.columns[position].absent
    ]
    evidence = [read[column.position][1] for column in plan.columns]
    if plan.reading.file_column:
        arrays.append(repeated(part.name, len(good)))
    if plan.reading.row_number:
        arrays.append(from_numpy(np.arange(len(good)) + chunk.first_row))
    rows = None
    if convert and arrays and all(array is not None for array in [*arrays, *required]):
        rows = pa.RecordBatch.from_arrays(arrays, schema=plan.arrow_schema)
        if masks := [mask for mask in map(validity, required) if mask is not None]:
            rows = rows.filter(from_numpy(np.logical_and.reduce(masks)))
    records = len(good) + len(bad)
    return Batch(
        rows,
        records,
        _rejects(tokens, bad, chunk),
        len(tokens) - records,
        evidence,
        last_row=tokens.cells(good[-1]) if len(good) else [],
        dropped=0 if rows is None else len(good) - rows.num_rows,
        has_short_rows=bool(((tokens.widths[bad] < part.width) & ~tokens.misquoted[bad]).any()),
        swallowing=None if part.is_exact else _swallowing(tokens, good, chunk),
    )


def _rejects(tokens: Tokens, bad: Positions, chunk: Chunk) -> list[Reject]:
    part = chunk.part
    if part.is_exact:
        # The converter has put the source's own line, text and reason there.
        carried = (tokens.cells(record)[:3] for record in bad)
        return [Reject(part.name, int(line), raw, reason) for line, raw, reason in carried]
    lines = tokens.lines_before(bad) + chunk.range.first_line if len(bad) else bad
    return [
        Reject(part.name, int(line), tokens.raw(record), _reason(tokens, record, part.width))
        for record, line in zip(bad, lines, strict=True)
    ]


def _swallowing(tokens: Tokens, good: Positions, chunk: Chunk) -> Reject | None:
    if (record := swallowing(tokens, good, chunk.part.dialect, chunk.part.width)) is None:
        return None
    first, following = tokens.lines_before(np.array([record, record + 1])).tolist()
    size = counted(max(following - first, 1), "line")
    return Reject(chunk.part.name, first + chunk.range.first_line, "", size)


def _tokens(part: Part, piece: Range) -> Tokens:
    data = piece.read(part.text.file.path)
    check_unchanged(part.name, part.text.file)
    return (
        Tokens(data, part.dialect) if part.is_exact else untangled(data, part.dialect, part.width)
    )


def _values(tokens: Tokens, records: Positions, part: Part, positions: list[int]) -> pa.Array:
    """These of the plan's columns, end to end."""
    if part.fields:
        fields = [part.fields[position] for position in positions]
        positions = [LACKING if field is None else field for field in fields]
    return tokens.columns(records, positions)


def _sort_records(tokens: Tokens, part: Part, plan: Plan) -> tuple[Positions, Positions]:
    """The well-formed records and the malformed. The rest are skipped."""
    pads = plan.reading.pad_short_rows
    regular = (
        tokens.widths <= part.width if pads else tokens.widths == part.width
    ) & ~tokens.misquoted
    if part.is_exact:
        return np.flatnonzero(regular), np.flatnonzero(~regular)
    good = np.flatnonzero(regular & ~tokens.blank)
    if part.header and sum(map(bool, part.header)) > 1:
        # Files that were joined end to end have their headers in the middle.
        repeats = good
        for position, name in enumerate(part.header):
            if len(repeats):
                repeats = repeats[_equals(tokens.columns(repeats, [position]), name)]
        good = np.setdiff1d(good, repeats, assume_unique=True) if len(repeats) else good
    return good, np.flatnonzero(~regular & ~tokens.blank)


def _equals(values: pa.Array, text: str) -> Mask:
    return to_numpy(pc.equal(values, scalar(text)), bool)


def _reason(tokens: Tokens, record: int, width: int) -> str:
    if tokens.misquoted[record]:
        return MISQUOTED
    return f"{counted(int(tokens.widths[record]), 'field')} instead of {width:,}"


def _groups(columns: list[Column], rows: int) -> Iterator[list[Column]]:
    """Columns that are read alike go together while they are short, as in a wide file's chunk."""
    alike = defaultdict(list)
    for column in columns:
        alike[column.conversion, column.settled, column.allows_padding].append(column)
    for group in alike.values():
        yield from in_groups(group, rows)


def _read_columns(
    values: pa.Array, group: list[Column], plan: Plan, convert: bool
) -> Iterator[tuple[pa.Array | None, Evidence]]:
    column, rows = group[0], len(values) // len(group)
    nulls = {}
    for null in plan.nulls:
        if (matches := _equals(values, null)).any():
            nulls[null] = matches.reshape(len(group), rows).sum(axis=1).tolist()
            values = pc.if_else(from_numpy(matches), scalar(""), values)
    offsets, data = string_parts(values)
    array = strings(offsets, data, offsets[1:] > offsets[:-1])
    if column.settled:
        found = [Evidence(unexamined=True) for _ in group]
    else:
        first_year, pads = plan.reading.first_year, column.allows_padding
        survey = Survey(values, len(group), allow_padding=pads, first_year=first_year)
        found = survey.evidence()
        if convert and column.type not in ("text", "jsonb"):
            array = survey.convert(column.type, column.spelling, ARROW_TYPES[column.type])
    if column.type == "jsonb":
        array = pa.ExtensionArray.from_storage(ARROW_TYPES["jsonb"], array)
    for index, evidence in enumerate(found):
        evidence.nulls.update({null: n[index] for null, n in nulls.items() if n[index]})
        yield None if array is None else array.slice(index * rows, rows), evidence
