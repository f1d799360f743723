"""A plan's chunks, and reading one as typed rows."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy, repeated, validity
from tablehaul.columnar.cells import CellType, from_cells
from tablehaul.columnar.column_types import ARROW_TYPES
from tablehaul.columnar.texts import as_texts
from tablehaul.formats.contract import Range, Reject, Remarks, SourceBatch
from tablehaul.infer.column import Hints
from tablehaul.infer.conversion import read_flags, read_text_columns, read_typed_columns
from tablehaul.infer.marks import Mark
from tablehaul.infer.period_names import period_texts
from tablehaul.infer.statistics import ValueSummary, summaries_of
from tablehaul.infer.type_counts import TypeCounts
from tablehaul.infer.typed_values import ReadColumn
from tablehaul.plan.fill_down import Above
from tablehaul.plan.steps import Reshaped
from tablehaul.plan.table_plan import Part, Plan

# Arrow's strings end at 2 GiB a column, which an unpivot's repeats must not pass.
_MAX_TEXT_BYTES = 1 << 30


@dataclass(frozen=True)
class Chunk:
    """A range of one part's records, with the plan to read it under."""

    plan: Plan
    part: Part
    range: Range
    end: int
    """Bytes of records up to its end, over all the plan's parts."""
    first_row: int = 1
    """Counted only if the plan needs it, since that takes a pass of its own."""
    part_index: int = 0
    above: Above = field(default_factory=Above)
    first_record: int = 1
    """Differs from `first_row` after an unpivot."""

    @property
    def size(self) -> int:
        return self.range.end - self.range.start


@dataclass
class Batch:
    """The result of reading a chunk."""

    rows: pa.RecordBatch | None
    """None if conversion was not asked for, or a value does not fit the plan."""
    records: int
    """Well-formed and rejected records together."""
    rejects: list[Reject]
    dropped: int
    counts: list[TypeCounts]
    """One for each of the plan's columns, or none if an earlier batch has counted for this one."""
    remarks: Remarks
    summaries: list[ValueSummary] = field(default_factory=list)
    """One for each column of `rows`, once measured."""
    numbers: Array | None = None
    """The number of each of `rows`, if the plan numbers them."""
    is_staged: bool = False
    added: int = 0
    """How many more rows than records an unpivot has made."""
    unpivoted_bytes: int = 0

    def measure(self, plan: Plan) -> "Batch":
        """Return the batch with the summaries of its rows."""
        return self if self.rows is None else replace(self, summaries=_summaries(self.rows, plan))


def chunks_of(plan: Plan, size: int | None = None, *, numbered: bool = False) -> Iterator[Chunk]:
    """Yield the plan's chunks in order, with about `size` bytes each, or the plan's own size."""
    row, record, done = 1, 1, 0
    for index, part in enumerate(plan.parts):
        above, earlier = Above(), None
        most = _MAX_TEXT_BYTES // part.rows_a_record
        for records in part.table.ranges(min(size or plan.chunk_bytes, most)):
            if part.fill_down and earlier:
                _, above = part.fill_down.apply(part.table.read(earlier, plan.reading), above)
            done, earlier = done + records.end - records.start, records
            yield Chunk(plan, part, records, done, row, index, above, record)
            if numbered or part.splits or _counts_rows(plan):
                count = part.table.count_rows(records, plan.reading)
                row, record = row + count * part.rows_a_record, record + count


def _counts_rows(plan: Plan) -> bool:
    return bool(plan.reading.row_number or plan.numbers_rows or plan.bad_rows)


def read_chunk(chunk: Chunk, *, convert: bool = True) -> Batch:
    """Read a chunk, count its values and, unless `convert` is false, convert them."""
    (batch,) = _read_together([chunk], [source_batch(chunk)], convert)
    return batch


def read_bundle(chunks: list[Chunk], *, convert: bool) -> list[Batch]:
    """Read and measure consecutive chunks of one plan.

    Small text files are inferred together, since that takes nearly as long for a few rows as for
    many. The first of their batches then has the counts and the summaries of all.
    """
    sources = list(map(source_batch, chunks))
    has_own_spellings = any(column.type.file_spellings for column in chunks[0].plan.columns)
    if has_own_spellings or not all(source.is_text for source in sources):
        pairs = zip(chunks, sources, strict=True)
        return [_read_together([c], [source], convert)[0].measure(c.plan) for c, source in pairs]
    batches = _read_together(chunks, sources, convert)
    if rows := [batch.rows for batch in batches if batch.rows is not None]:
        together = rows[0] if len(rows) == 1 else pa.concat_batches(rows)
        batches[0].summaries = _summaries(together, chunks[0].plan)
    return batches


def _summaries(rows: pa.RecordBatch, plan: Plan) -> list[ValueSummary]:
    return summaries_of(rows, {c.flags.name for c in plan.loaded_columns if c.flags})


def source_batch(chunk: Chunk) -> Reshaped:
    """Read a chunk's records and reshape them, with the plan's bad rows among the rejects."""
    plan, part, first = chunk.plan, chunk.part, chunk.first_row
    read = part.table.read(chunk.range, plan.reading)
    if part.fill_down:
        read, _ = part.fill_down.apply(read, chunk.above)
    source, count = Reshaped(**vars(read)), read.rows.num_rows * part.rows_a_record
    for split in part.splits:
        is_short, is_long = split.misfits(source, plan.reading)
        for is_bad in (is_short, is_long[~is_short]):
            reasons = dict.fromkeys(_indexes(source)[is_bad].tolist(), split.reason)
            source = _rejecting(source, reasons, chunk, 1, is_short=is_bad is is_short)
        source = split.apply(source, plan.reading)
    if part.unpivot:
        hints = next((c.hints for c in plan.columns if c.hints.period_step), Hints())
        source = part.unpivot.apply(source, period_texts(part.unpivot.labels, hints))
    reasons = {
        number - first: reason
        for reason, numbers in plan.bad_rows.items()
        for number in numbers[bisect_left(numbers, first) : bisect_left(numbers, first + count)]
    }
    return _rejecting(source, reasons, chunk, part.rows_a_record)


def _rejecting(
    source: Reshaped,
    reasons: dict[int, str],
    chunk: Chunk,
    rows_a_record: int,
    *,
    is_short: bool = False,
) -> Reshaped:
    """Move the rows that have these indexes in the range to the rejects."""
    if not reasons:
        return source
    bad, indexes = np.array(sorted(reasons)), _indexes(source)
    rows, (records, ordinals) = np.searchsorted(indexes, bad), np.divmod(bad, rows_a_record)
    if source.locate:
        lines, raws = zip(*source.locate(records), strict=True)
    else:
        # The ordinal keeps a record's number apart from the equal line of a malformed record.
        lines, ordinals = (records + chunk.first_record).tolist(), -1 - ordinals
    texts = raws if source.locate and rows_a_record == 1 else _as_json(source.rows, rows)
    rejects = [
        Reject(chunk.part.table.name, line, text, reasons[index], ordinal, is_short)
        for index, line, text, ordinal in zip(
            bad.tolist(), lines, texts, ordinals.tolist(), strict=True
        )
    ]
    kept = np.delete(np.arange(len(indexes)), rows)
    return replace(
        source,
        rows=source.rows.take(from_numpy(kept)),
        rejects=sorted(source.rejects + rejects),
        quoted=None if source.quoted is None else source.quoted[:, kept],
        indexes=indexes[kept],
    )


def _as_json(rows: pa.RecordBatch, indexes: Array) -> list[str]:
    """Return each of these rows as a JSON object of texts."""
    columns = [as_texts(values).to_pylist() for values in rows.take(from_numpy(indexes)).columns]
    return [
        json.dumps(dict(zip(rows.schema.names, row, strict=True)), ensure_ascii=False)
        for row in zip(*columns, strict=True)
    ]


def _indexes(source: SourceBatch) -> Array:
    return np.arange(source.rows.num_rows) if source.indexes is None else source.indexes


def row_numbers(chunk: Chunk, source: SourceBatch) -> Array:
    return _indexes(source) + chunk.first_row


def _read_together(chunks: list[Chunk], sources: list[Reshaped], convert: bool) -> list[Batch]:
    """Return the batch of each chunk. Several chunks must all be text, and be spelled alike."""
    by_chunk = list(map(plan_arrays, sources, chunks))
    arrays = by_chunk[0]
    if len(chunks) > 1:
        arrays = [pa.concat_arrays(pieces) for pieces in zip(*by_chunk, strict=True)]
    sizes = [source.rows.num_rows for source in sources]
    columns = _read_columns(arrays, chunks, sources, convert)
    _note_trimmed_keys(columns, chunks, sources)
    pieces = [(None, None)] * len(sizes)
    found = convert and _table_rows([values for values, _ in columns], arrays, chunks, sources)
    batches = [
        Batch(
            rows,
            records=size + len(source.rejects) - source.added,
            added=source.added,
            unpivoted_bytes=source.rows.nbytes if source.added else 0,
            rejects=source.rejects,
            dropped=0 if rows is None else size - rows.num_rows,
            counts=[],
            remarks=source.remarks,
            numbers=numbers,
        )
        for source, size, (rows, numbers) in zip(sources, sizes, found or pieces, strict=True)
    ]
    batches[0].counts = [counts for _, counts in columns]
    return batches


def _note_trimmed_keys(
    columns: list[ReadColumn], chunks: list[Chunk], sources: list[Reshaped]
) -> None:
    for column in chunks[0].plan.columns:
        if column.hints.is_key and column.type.name == "text":
            for chunk, source in zip(chunks, sources, strict=True):
                own = chunk.part.fields[column.position] if chunk.part.fields else column.position
                if own is not None and source.is_trimmed and source.is_trimmed(own):
                    columns[column.position][1].marks[Mark.TRIMMED] = 1


def plan_arrays(source: SourceBatch, chunk: Chunk) -> list[pa.Array]:
    """Return the source's values for each of the plan's columns. One that it lacks is empty."""
    arrays, count = source.rows.columns, source.rows.num_rows
    for value in chunk.part.table.partition.values():
        if value and not source.is_text:
            arrays.append(from_cells([CellType.UNTYPED] * count, [value] * count))
        else:
            arrays.append(repeated(value, count) if source.is_text else pa.nulls(count))
    if not chunk.part.fields:
        return list(arrays)
    lacking = repeated("", count) if source.is_text else pa.nulls(count)
    return [lacking if field is None else arrays[field] for field in chunk.part.fields]


def _plan_quoted(source: SourceBatch, chunk: Chunk) -> Array:
    """Return the source's mask of quoted values, with a row for each of the plan's columns."""
    mask = np.zeros((len(chunk.plan.columns), source.rows.num_rows), bool)
    if source.quoted is not None:
        for position, own in enumerate(chunk.part.fields or range(len(source.quoted))):
            if own is not None and own < len(source.quoted):
                mask[position] = source.quoted[own]
    return mask


def _read_columns(
    arrays: list[pa.Array], chunks: list[Chunk], sources: list[Reshaped], convert: bool
) -> list[ReadColumn]:
    plan, names = chunks[0].plan, [chunk.part.table.name for chunk in chunks]
    columns = [column.in_file(names[0]) for column in plan.columns]
    sizes = [source.rows.num_rows for source in sources]
    files = list(zip(names, sizes, strict=True)) if len(plan.parts) > 1 else []
    if sources[0].is_text:
        quoted = None
        if any(source.quoted is not None for source in sources):
            quoted = np.hstack(list(map(_plan_quoted, sources, chunks)))
        return read_text_columns(
            arrays, columns, plan.reading, convert=convert, quoted=quoted, files=files
        )
    # --null is about the source's values, and not about the ids and positions of --unnest.
    added, plain = chunks[0].part.table.added_columns, plan.reading.model_copy(update={"null": []})
    read = read_typed_columns(arrays[:added], columns[:added], plain, convert=convert)
    read += read_typed_columns(arrays[added:], columns[added:], plan.reading, convert=convert)
    for _, counts in read if files else ():
        counts.note_file(names[0], counts)
    return read


def _table_rows(
    columns: list[pa.Array | None],
    unread: list[pa.Array],
    chunks: list[Chunk],
    sources: list[Reshaped],
) -> list[tuple[pa.RecordBatch, Array | None]] | None:
    """Return each chunk's rows and their numbers, or None if a needed column did not convert."""
    plan, arrays, sizes = chunks[0].plan, [], [source.rows.num_rows for source in sources]
    for column in plan.loaded_columns:
        arrays.append(columns[column.position])
        if column.flags:
            arrays.append(read_flags(unread[column.position], column, plan.reading))
    required = [columns[n] for n in plan.required if not plan.columns[n].type.is_absent]
    sized = list(zip(chunks, sizes, strict=True))
    if plan.reading.file_column:
        arrays.append(pa.concat_arrays([repeated(c.part.table.name, n) for c, n in sized]))
    numbers = None
    if _counts_rows(plan):
        numbers = np.concatenate(list(map(row_numbers, chunks, sources)))
        arrays += [from_numpy(numbers)] if plan.reading.row_number else []
    for column in plan.extras:
        if value := plan.constants.get(column.name):
            one = repeated(value, 1).cast(ARROW_TYPES[column.type.name])
            arrays.append(one.take(from_numpy(np.zeros(sum(sizes), np.int32))))
    if not arrays or any(values is None for values in (*arrays, *required)):
        return None
    rows = pa.RecordBatch.from_arrays(arrays, schema=plan.arrow_schema)
    edges = np.cumsum([0, *sizes])
    if masks := [mask for mask in map(validity, required) if mask is not None]:
        is_kept = np.logical_and.reduce(masks)
        rows = rows.filter(from_numpy(is_kept))
        edges = np.searchsorted(np.flatnonzero(is_kept), edges)
        numbers = None if numbers is None else numbers[is_kept]
    return [
        (rows.slice(start, end - start), None if numbers is None else numbers[start:end])
        for start, end in pairwise(edges.tolist())
    ]
