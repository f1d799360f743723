"""Make the provisional plan from the start of a file."""

from pathlib import PurePosixPath

from tablehaul.errors import TablehaulError
from tablehaul.options import Reading
from tablehaul.phrases import counted, excerpt, listed
from tablehaul.read.batches import chunks_of, read_chunk
from tablehaul.read.c45 import Attribute, attributes_for
from tablehaul.read.columns import Column
from tablehaul.read.header import Row, find_header, usual_width
from tablehaul.read.layout import Layout, find_layout
from tablehaul.read.names import column_names
from tablehaul.read.plan import READER_VERSION, ROW_NUMBER, Plan
from tablehaul.read.text import Text, as_text
from tablehaul.records import key_of
from tablehaul.unpack.contents import DataFile

# A chunk's memory goes by its number of values. Smaller chunks spend more of their time in Python.
_CHUNK_VALUES = 1_000_000
_MAX_CHUNK_BYTES = 8_000_000
_UCI_SUFFIXES = (".data", ".test")


def plan_key(data: DataFile, reading: Reading) -> str:
    # Only options that were given count, so that a new option does not make every load stale.
    options = reading.model_dump(exclude_defaults=True)
    return key_of(READER_VERSION, data.sha256, _is_uci(data), _side_texts(data), options)


def make_plan(data: DataFile, reading: Reading) -> Plan:
    text = as_text(data.name, data.file, data.sha256, reading.encoding)
    layout = find_layout(data.name, text.file.path, reading)
    findings = [f"encoding {text.encoding}", f"separator {layout.dialect.delimiter_name}"]
    warnings = _text_warnings(text, reading) + _layout_warnings(layout)

    first, rest = layout.rows[0], layout.rows[1:]
    width = _record_width(first, rest)
    rows = [row for row in layout.rows if len(row) == width and any(row)]
    described = next(filter(None, (attributes_for(side, rows) for side in _side_texts(data))), None)
    first = (first + [""] * width)[:width]
    has_header, sure, reason = find_header(first, rest)
    if reading.header is not None:
        has_header, sure, reason = reading.header, True, "as asked"
    elif described and all(map(Attribute.holds, described, first)):
        has_header, sure, reason = False, True, "the .names file describes the first row"
    findings.append(f"{'a' if has_header else 'no'} header row ({reason})")
    if has_header and not sure and any(map(any, rest)):
        warnings.append(
            f"the first row is taken for the header: {listed(first, 3)}. If it is data, pass"
            " --no-header."
        )
    if width == 1 and reading.delimiter is None:
        if has_header and not any(map(any, rest)):
            raise TablehaulError(
                f"{data.name} is a single line of text, not a table: {listed(first)}.",
                "Check the address.",
            )
        warnings.append("no separator was found, so it is one column. If not, pass --delimiter.")

    if reading.names:
        originals = _given_names(data.name, reading.names, width)
    elif has_header:
        originals = first
    elif described:
        originals = [attribute.name for attribute in described]
    else:
        originals = [""] * width
        if reading.header is None:
            unused = " Its .names file does not describe them." if data.side_files else ""
            warnings.append(
                f"the first row is taken for data, because {reason}, so the columns are numbered."
                f"{unused} Pass --names, or --header if that row holds the names."
            )
    start, first_line = layout.places[1 if has_header else 0]
    plan = Plan(
        name=data.name,
        key=plan_key(data, reading),
        reading=reading,
        text=text,
        dialect=layout.dialect,
        start=start,
        first_line=first_line,
        header=first if has_header else None,
        lines_above=layout.places[0][1] - 1,
        nulls=[*reading.null, "?"] if _is_uci(data) else reading.null,
        columns=_columns(data.name, originals, described, reading),
        findings=findings,
        warnings=warnings,
    )
    if sample := next(chunks_of(plan), None):
        batch = read_chunk(sample, convert=False)
        value_bytes = (sample.range.end - start) / max(1, batch.records * width)
        chunk_bytes = int(min(value_bytes * _CHUNK_VALUES, _MAX_CHUNK_BYTES))
        plan = plan.revised(batch.evidence).but(examined=sample.range.end, chunk_bytes=chunk_bytes)
    plan.check_width()
    return plan


def _is_uci(data: DataFile) -> bool:
    return bool(data.side_files) or PurePosixPath(data.name).suffix.lower() in _UCI_SUFFIXES


def _side_texts(data: DataFile) -> list[str]:
    # These files are ASCII but for their comments, which are not used.
    return [side.path.read_text("utf-8-sig", errors="replace") for side in data.side_files]


def _record_width(first: Row, rest: list[Row]) -> int:
    """The first row's width, unless it and the rows differ only by separators at the end."""
    width = usual_width(rest) if any(map(any, rest)) else len(first)
    if width < len(first):
        return len(first) if any(first[width:]) else width
    surplus = any(any(row[len(first) :]) for row in rest if len(row) == width)
    return len(first) if surplus else width


def _text_warnings(text: Text, reading: Reading) -> list[str]:
    warnings = []
    if not reading.encoding and text.example and not text.encoding.startswith("utf"):
        warnings.append(
            f'read as {text.encoding}, which gives "{excerpt(text.example)}".'
            " If that looks wrong, pass --encoding."
        )
    if text.nul_count:
        warnings.append(f"{counted(text.nul_count, 'NUL byte')} removed: PostgreSQL has none.")
    return warnings


def _layout_warnings(layout: Layout) -> list[str]:
    warnings = []
    if layout.titles:
        warnings.append(
            f"{counted(len(layout.titles), 'line')} above the table skipped:"
            f" {listed(layout.titles, 2)}. If that is wrong, pass --skip-lines."
        )
    return warnings


def _given_names(name: str, names: list[str], width: int) -> list[str]:
    if len(names) != width:
        raise TablehaulError(
            f"{name} has {counted(width, 'column')}, but --names gives {len(names)}.",
            "Give one name for each column.",
        )
    return names


def _columns(
    name: str, originals: list[str], described: list[Attribute] | None, reading: Reading
) -> list[Column]:
    names = column_names(originals, [ROW_NUMBER.name] if reading.row_number else [])
    wanted = {}
    for pair in reading.type:
        column, _, kind = pair.rpartition("=")
        if column not in names and column not in originals:
            raise TablehaulError(
                f"{name} has no column {listed([column])}, which --type names.",
                f"Its columns are {listed(names, 30)}.",
            )
        wanted[(names if column in names else originals).index(column)] = kind
    return [
        Column(
            name=names[position],
            source_name=original,
            position=position,
            wanted=wanted.get(position),
            continuous=bool(described and described[position].continuous),
            unnamed=not original and len(originals) > 1 and position not in wanted,
        )
        for position, original in enumerate(originals)
    ]
