"""Outline one file: where its records start, how they are split, and its columns' names."""

from dataclasses import dataclass, replace
from functools import cached_property

from tablehaul.errors import TablehaulError
from tablehaul.options import Reading
from tablehaul.phrases import counted, excerpt, listed
from tablehaul.read.c45 import Attribute, attributes_for
from tablehaul.read.header import Row, find_header, usual_width
from tablehaul.read.layout import Layout, find_layout
from tablehaul.read.plan import Part
from tablehaul.read.text import Text, as_text
from tablehaul.unpack.contents import DataFile


@dataclass(frozen=True)
class Outline:
    part: Part
    names: list[str]
    """As the source spells them. Empty where it has none."""
    described: list[Attribute] | None
    findings: list[str]
    warnings: list[str]

    @cached_property
    def heading(self) -> bytes:
        with self.part.text.file.path.open("rb") as file:
            return file.read(self.part.start)


def side_texts(data: DataFile) -> list[str]:
    # These files are ASCII but for their comments, which are not used.
    return [side.path.read_text("utf-8-sig", errors="replace") for side in data.side_files]


def outline_of(data: DataFile, reading: Reading, earlier: Outline | None = None) -> Outline:
    """A file that begins with the very header of an `earlier` one is laid out like it."""
    is_exact = bool(data.declared and data.declared.types is not None)
    if data.declared:
        reading = reading.model_copy(update={"encoding": "utf-8", "delimiter": ",", "quote": '"'})
    text = as_text(data.name, data.file, data.sha256, reading.encoding)
    if earlier and _begins_alike(text, earlier) and is_exact == earlier.part.is_exact:
        part = earlier.part.but(name=data.name, text=text)
        return replace(earlier, part=part, warnings=_text_warnings(text, reading))
    if is_exact:
        reading = reading.model_copy(update={"skip_lines": 0, "header": True})
    layout = find_layout(data.name, text.file.path, reading, is_exact=is_exact)
    findings = [f"encoding {text.encoding}", f"separator {layout.dialect.delimiter_name}"]
    warnings = _text_warnings(text, reading) + _layout_warnings(layout)

    first, rest = layout.rows[0], layout.rows[1:]
    width = len(first) if is_exact else _record_width(first, rest)
    rows = [row for row in layout.rows if len(row) == width and any(row)]
    described = next(filter(None, (attributes_for(side, rows) for side in side_texts(data))), None)
    first = (first + [""] * width)[:width]
    has_header, sure, reason = find_header(first, rest)
    if reading.header is not None:
        has_header, sure, reason = reading.header, True, "as asked"
    elif described and all(map(Attribute.holds, described, first)):
        has_header, sure, reason = False, True, "the .names file describes the first row"
    findings.append(f"{'a' if has_header else 'no'} header row ({reason})")
    if data.declared:
        findings = [f"format {data.declared.format}", *([] if is_exact else findings[2:])]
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
        names = _given_names(data.name, reading.names, width)
    elif has_header:
        names = first
    elif described:
        names = [attribute.name for attribute in described]
    else:
        names = [""] * width
        if reading.header is None:
            unused = " Its .names file does not describe them." if data.side_files else ""
            warnings.append(
                f"the first row is taken for data, because {reason}, so the columns are numbered."
                f"{unused} Pass --names, or --header if that row holds the names."
            )
    start, first_line = layout.places[1 if has_header else 0]
    part = Part(
        name=data.name,
        text=text,
        dialect=layout.dialect,
        start=start,
        first_line=first_line,
        header=first if has_header else None,
        lines_above=layout.places[0][1] - 1,
        width=width,
        is_exact=is_exact,
    )
    return Outline(part, names, described, findings, warnings)


def _begins_alike(text: Text, earlier: Outline) -> bool:
    if not earlier.part.header or not earlier.heading.endswith(b"\n"):
        return False
    with text.file.path.open("rb") as file:
        return file.read(earlier.part.start) == earlier.heading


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
