"""A table's provisional plan, made from its first records."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.infer.column import Column, ColumnType, Hints
from tablehaul.infer.type_counts import TypeCounts
from tablehaul.messages import Message, MessageLike, cause, counted, joined
from tablehaul.options import Cleaning, Reading
from tablehaul.plan.alignment import Alignment, align
from tablehaul.plan.batches import chunks_of, read_chunk
from tablehaul.plan.column_names import column_names
from tablehaul.plan.column_options import apply_column_options
from tablehaul.plan.flag_names import short_names
from tablehaul.plan.reshaping import left_out_periods, reshape, with_period_hints
from tablehaul.plan.table_plan import READER_VERSION, Part, Plan
from tablehaul.plan.wide_surveys import within_width
from tablehaul.records.base import key_of
from tablehaul.records.files import side_texts

ROW_NUMBER = "source_row"

# A chunk's memory goes by its number of values. Smaller chunks spend more of their time in Python.
_CHUNK_VALUES = 1_000_000
# That time goes by the column, so a wide file's chunk may have up to twice as many values.
_CHUNK_ROWS = 2_000
_MAX_CHUNK_BYTES = 6_000_000
# An unpivot repeats a record's other columns, which may be long.
_MAX_UNPIVOTED_BYTES = 16_000_000
_FIRST_CHUNK_BYTES = 1 << 20
_LEAST_CHUNK_BYTES = 1 << 12
_SAMPLE_BYTES = 1 << 18
_SAMPLE_CHUNKS = 10


def make_plan(
    tables: list[SourceTable],
    reading: Reading,
    cleaning: Cleaning,
    *,
    keys: Sequence[str] = (),
    may_grow: bool = False,
    has_earlier_files: bool = False,
) -> Plan:
    """Return the plan that loads these tables as one, in the order of their names.

    `keys` are the columns of --key. If the table `may_grow`, some of these tables may lack columns
    that the widest has. If it `has_earlier_files`, options may name columns that only those had.
    """
    tables = sorted(tables, key=lambda table: name_order(table.name))
    key = _plan_key(tables, reading, cleaning)
    if reading.names:
        tables = [_with_given_names(table, reading.names) for table in tables]
    shared_markers = set.intersection(*(set(table.null_markers) for table in tables))
    extras = _extra_columns(reading)
    may_lack = has_earlier_files and reading.union_columns
    shaped = reshape(tables, cleaning, may_lack=may_lack)
    alignment = align(
        [one.table for one in shaped],
        cleaning.rename,
        [column.name for column in extras],
        takes_union=reading.union_columns,
        may_grow=may_grow,
    )
    parts = [
        one.part.replace(fields=aligned.fields)
        for one, aligned in zip(shaped, alignment.parts, strict=True)
    ]
    plan = Plan(
        name=files_label([table.name for table in tables]),
        key=key,
        reading=reading.model_copy(update={"null": [*reading.null, *sorted(shared_markers)]}),
        parts=parts,
        columns=with_period_hints(_columns(alignment), parts),
        extras=extras,
        reshaping=cleaning.reshaping,
        chunk_bytes=max(_FIRST_CHUNK_BYTES // parts[0].rows_a_record, _LEAST_CHUNK_BYTES),
        findings=list(dict.fromkeys(text for one in shaped for text in one.table.findings)),
        warnings=_warnings(tables),
    )
    plan = apply_column_options(plan, alignment.positions, cleaning, keys, may_lack=may_lack)
    plan = within_width(plan, _label_bytes(alignment))
    plan = sample_types(plan.replace(warnings=plan.warnings + left_out_periods(plan)))
    plan.check_width()
    return plan


def source_column_names(tables: list[SourceTable], reading: Reading) -> set[str]:
    """Return all the names by which an option may call the columns of these tables."""
    headers = {(*(reading.names or table.names), *table.partition) for table in tables}
    usual = [column_names(list(header)) for header in headers]
    short = [short_names(names).values() for names in usual]
    return {name.strip() for names in (*headers, *usual, *short) for name in names}


def sample_types(plan: Plan) -> Plan:
    """Return the plan with provisional types, and a size of chunk, from its first records."""
    totals = [TypeCounts() for _ in plan.columns]
    records = examined = made = 0
    for chunk in islice(chunks_of(plan), _SAMPLE_CHUNKS):
        batch = read_chunk(chunk, convert=False)
        for total, counts in zip(totals, batch.counts, strict=True):
            total.add(counts)
        records, examined = records + batch.records + batch.added, chunk.end
        made += batch.unpivoted_bytes
        if examined >= _SAMPLE_BYTES:
            break
    value_bytes = examined / max(1, records * len(plan.columns))
    values = min(max(_CHUNK_VALUES, _CHUNK_ROWS * len(plan.columns)), 2 * _CHUNK_VALUES)
    size = max(1, value_bytes) * values
    if made:  # An unpivot makes several values of one in the file.
        size = max(1, min(value_bytes * values, _MAX_UNPIVOTED_BYTES * examined / made))
    chunk_bytes = int(min(size, _MAX_CHUNK_BYTES))
    return plan.revise(totals).replace(examined=examined, chunk_bytes=chunk_bytes)


def name_order(name: str) -> str:
    """Return the key that sorts files by name, with part-2 before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _plan_key(tables: list[SourceTable], reading: Reading, cleaning: Cleaning) -> str:
    # Only options that were given count, so that a new option does not make every load stale.
    options = [
        group.model_dump(exclude_defaults=True, exclude={"transform"})
        for group in (reading, cleaning)
    ]
    contents = [
        (
            table.content_key or table.sha256,
            bool(table.null_markers),
            side_texts(table.side_files),
            reading.file_column and table.name,
            *table.partition.items(),
        )
        for table in tables
    ]
    return key_of(READER_VERSION, contents, options)


def _with_given_names(table: SourceTable, names: list[str]) -> SourceTable:
    if table.layout and len(names) == table.layout.width:
        names = names + table.names[len(names) :]  # A column of group labels keeps its name.
    if len(names) != len(table.names):
        raise TablehaulError(
            Message.of(
                "{name} has {columns}, but {--names} gives {given}.",
                name=table.name,
                columns=counted(len(table.names), "column"),
                given=len(names),
            ),
            "Give one name for each column.",
        )
    return table.replace(names=names)


def files_label(names: list[str]) -> str:
    """Return what messages call these files together."""
    if len(names) == 1:
        return names[0]
    return f"{names[0]} and {counted(len(names) - 1, 'more file')}"


def _warnings(tables: list[SourceTable]) -> list[MessageLike]:
    """Return the tables' warnings, with one for all that differ only in what they quote."""
    alike = defaultdict(list)
    for table in tables:
        for warning in table.warnings:
            alike[cause(warning)].append((table.name, warning))
    return [joined(f"{files_label([n for n, _ in same])}: ", same[0][1]) for same in alike.values()]


def _extra_columns(reading: Reading) -> list[Column]:
    extras = []
    if reading.file_column:
        extras.append(Column(name=reading.file_column, source_name="", position=-2))
    if reading.row_number:
        bigint = ColumnType(name="bigint")
        extras.append(Column(name=ROW_NUMBER, source_name="", position=-1, type=bigint))
    return extras


def _columns(alignment: Alignment) -> list[Column]:
    fields, first = alignment.fields, alignment.parts[0]
    declared = _declared_types(alignment.parts, len(fields))
    continuous = set(first.table.layout.continuous if first.table.layout else ())
    short = short_names([field.name for field in fields])
    for field in fields:
        short.pop(field.new_name or "", None)  # A name that the user gave stays whole.
    places = first.fields or range(len(fields))
    return [
        Column(
            name=field.name,
            source_name=field.source_name,
            description="" if place is None else first.table.descriptions.get(place, ""),
            position=position,
            hints=Hints(
                declared=declared[position],
                long_name=field.name if field.name in short else "",
                short_name=short.get(field.name, ""),
                is_continuous=place in continuous,
                is_unnamed=not (field.source_name or field.new_name) and len(fields) > 1,
            ),
        )
        for position, (field, place) in enumerate(zip(fields, places, strict=True))
    ]


def _label_bytes(alignment: Alignment) -> dict[int, int]:
    """Return the first file's `label_bytes`, by position in the plan."""
    first = alignment.parts[0]
    places, sizes = first.fields or range(len(alignment.fields)), first.table.label_bytes
    return {n: sizes[place] for n, place in enumerate(places) if place in sizes}


def _declared_types(parts: list[Part], width: int) -> list[str | None]:
    """Return each column's type, where all the parts that declare one agree."""
    seen: list[set[str]] = [set() for _ in range(width)]
    for part in parts:
        if types := part.table.declared_types:
            for declared, field in zip(seen, part.fields or range(width), strict=True):
                if field is not None and field < len(types) and (name := types[field]):
                    declared.add(name)
    return [declared.pop() if len(declared) == 1 else None for declared in seen]
