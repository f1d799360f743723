"""Make the provisional plan of a table from the start of its files."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from tablehaul.errors import TablehaulError
from tablehaul.infer.decision import Column
from tablehaul.infer.type_counts import Evidence
from tablehaul.layout.table_layout import Outline, outline_of, side_texts
from tablehaul.messages import counted, listed
from tablehaul.options import Cleaning, Reading
from tablehaul.plan.batches import chunks_of, read_chunk
from tablehaul.plan.column_names import column_names
from tablehaul.plan.column_options import shaped
from tablehaul.plan.table_plan import READER_VERSION, ROW_NUMBER, Part, Plan
from tablehaul.records.base import key_of
from tablehaul.unpack.contents import DataFile

# A chunk's memory goes by its number of values. Smaller chunks spend more of their time in Python.
_CHUNK_VALUES = 1_000_000
# That time goes by the column, so a wide file's chunk may have up to twice as many values.
_CHUNK_ROWS = 2_000
_MAX_CHUNK_BYTES = 8_000_000
_SAMPLE_BYTES = 1 << 18
_SAMPLE_CHUNKS = 10
_NO_CLEANING = Cleaning()
_UCI_SUFFIXES = (".data", ".test")


def plan_key(files: list[DataFile], reading: Reading, cleaning: Cleaning) -> str:
    # Only options that were given count, so that a new option does not make every load stale.
    options = [
        group.model_dump(exclude_defaults=True, exclude={"transform"})
        for group in (reading, cleaning)
    ]
    contents = [
        (
            data.sha256,
            _is_uci(data),
            side_texts(data),
            data.declared,
            reading.file_column and data.name,
        )
        for data in _in_order(files)
    ]
    return key_of(READER_VERSION, contents, options)


def make_plan(
    files: list[DataFile],
    reading: Reading,
    cleaning: Cleaning = _NO_CLEANING,
    *,
    may_grow: bool = False,
) -> Plan:
    """If the table `may_grow`, some files may lack columns that the widest has."""
    files = _in_order(files)
    first = outline_of(files[0], reading)
    outlines = [first, *(outline_of(data, reading, first) for data in files[1:])]
    extras = (
        [Column(name=reading.file_column, source_name="", position=-2)]
        if reading.file_column
        else []
    )
    if reading.row_number:
        extras.append(Column(name=ROW_NUMBER, source_name="", position=-1, type="bigint"))
    names, parts = _aligned(outlines, may_grow)
    name = _label([data.name for data in files])
    plan = Plan(
        name=name,
        key=plan_key(files, reading, cleaning),
        reading=reading,
        parts=parts,
        nulls=[*reading.null, "?"] if all(map(_is_uci, files)) else reading.null,
        columns=_columns(names, first, _declared_types(files, parts, len(names)), extras),
        extras=extras,
        findings=list(dict.fromkeys(text for outline in outlines for text in outline.findings)),
        warnings=_warnings(outlines),
    )
    plan = sampled(shaped(plan, cleaning))
    plan.check_width()
    return plan


def _in_order(files: list[DataFile]) -> list[DataFile]:
    """By name, with part-2 before part-10."""
    return sorted(files, key=lambda data: re.sub(r"\d+", lambda n: n[0].zfill(20), data.name))


def _label(names: list[str]) -> str:
    return names[0] + (f" and {counted(len(names) - 1, 'more file')}" if names[1:] else "")


def _is_uci(data: DataFile) -> bool:
    if data.declared:
        return data.declared.is_uci
    return bool(data.side_files) or PurePosixPath(data.name).suffix.lower() in _UCI_SUFFIXES


def _warnings(outlines: list[Outline]) -> list[str]:
    """What many files have in common is said once."""
    alike = defaultdict(list)
    for outline in outlines:
        for text in outline.warnings:
            alike[re.sub(r'".*"', "", text)].append((outline.part.name, text))
    return [f"{_label([name for name, _ in same])}: {same[0][1]}" for same in alike.values()]


def _aligned(outlines: list[Outline], may_grow: bool) -> tuple[list[str], list[Part]]:
    """Match columns by name. Files may differ in their order, and in nameless ones at the end."""
    keys = {names: _keys(names) for names in {tuple(outline.names) for outline in outlines}}
    widest = max(outlines, key=lambda outline: len(outline.names))
    wanted = keys[tuple(widest.names)]
    required = _required(widest.names, wanted)
    parts, misfits = [], defaultdict(list)
    for outline in outlines:
        own = keys[tuple(outline.names)]
        lacking = [key for key in required if key not in own]
        surplus = [key for key in own if key not in wanted]
        if surplus or (lacking and not may_grow):
            differences = [f"lacks {listed(lacking)}"] if lacking else []
            differences += [f"has {listed(surplus)} too"] if surplus else []
            misfits[", and ".join(differences)].append(outline.part.name)
        fields = (
            [own.index(key) if key in own else None for key in wanted] if own != wanted else None
        )
        parts.append(outline.part.replace(fields=fields))
    if misfits:
        lines = [f"{listed(names, 10)}: {difference}." for difference, names in misfits.items()]
        raise TablehaulError(
            "\n".join([f"These files do not have the columns of {widest.part.name}:", *lines[:20]]),
            "Pick those that belong together with --select, or leave --table out.",
        )
    return widest.names, parts


def _keys(names: tuple[str, ...]) -> list[str]:
    return column_names(list(names))


def _required(names: list[str], keys: list[str]) -> list[str]:
    named = [position for position, name in enumerate(names) if name]
    return keys[: named[-1] + 1] if named else keys


def _declared_types(files: list[DataFile], parts: list[Part], width: int) -> list[str | None]:
    """A column's type where every file declares the same one."""
    seen: list[set[str | None]] = [set() for _ in range(width)]
    for data, part in zip(files, parts, strict=True):
        types = data.declared and data.declared.types
        for kinds, field in zip(seen, part.fields or range(width), strict=True):
            kinds.add(types[field] if types and field is not None else None)
    return [kinds.pop() if len(kinds) == 1 else None for kinds in seen]


def _columns(
    originals: list[str],
    first: Outline,
    declared: list[str | None],
    extras: list[Column],
) -> list[Column]:
    names = column_names(originals, [column.name for column in extras])
    continuous = [attribute.continuous for attribute in first.described or []]
    return [
        Column(
            name=names[position],
            source_name=original,
            position=position,
            declared=declared[position],
            continuous=continuous[position : position + 1] == [True],
            unnamed=not original and len(originals) > 1,
        )
        for position, original in enumerate(originals)
    ]


def sampled(plan: Plan) -> Plan:
    """Provisional types, and a size of chunk, from the first records."""
    evidence = [Evidence() for _ in plan.columns]
    records = examined = 0
    for _, chunk in zip(range(_SAMPLE_CHUNKS), chunks_of(plan), strict=False):
        batch = read_chunk(chunk, convert=False)
        for total, seen in zip(evidence, batch.evidence, strict=True):
            total.add(seen)
        records, examined = records + batch.records, chunk.end
        if examined >= _SAMPLE_BYTES:
            break
    value_bytes = max(1, examined / max(1, records * len(plan.columns)))
    values = min(max(_CHUNK_VALUES, _CHUNK_ROWS * len(plan.columns)), 2 * _CHUNK_VALUES)
    chunk_bytes = int(min(value_bytes * values, _MAX_CHUNK_BYTES))
    return plan.revised(evidence).replace(examined=examined, chunk_bytes=chunk_bytes)
