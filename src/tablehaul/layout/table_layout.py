"""Outline one file: where its records start, how they are split, and its columns' names."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.sample import Layout, find_layout
from tablehaul.formats.encoding import Text, as_text
from tablehaul.layout.footnotes import find_footer, given_footer
from tablehaul.layout.multirow_header import heading_rows, joined
from tablehaul.layout.names_file.attributes import Attribute
from tablehaul.layout.names_file.c45 import attributes_for
from tablehaul.layout.names_file.prose import attributes_in_prose
from tablehaul.layout.table_start import Row, find_header, usual_width
from tablehaul.messages import counted, excerpt, listed
from tablehaul.options import Reading
from tablehaul.plan.table_plan import Part
from tablehaul.unpack.contents import DataFile


@dataclass(frozen=True)
class Outline:
    part: Part
    names: list[str]
    """As the source spells them. Empty where it has none."""
    described: list[Attribute] | None
    body: list[Row]
    """The first records."""
    lines_in_heading: int
    """Rows of units or numbers."""
    layout_findings: list[str]
    """The first is about the separator."""
    layout_warnings: list[str]
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def heading(self) -> bytes:
        with self.part.text.file.path.open("rb") as file:
            return file.read(self.part.start)


def side_texts(data: DataFile) -> list[str]:
    # These files are ASCII but for their comments, which are not used.
    return [side.path.read_text("utf-8-sig", errors="replace") for side in data.side_files]


def outline_of(data: DataFile, reading: Reading, earlier: Outline | None = None) -> Outline:
    """A file that begins with the very header of an `earlier` one is laid out like it."""
    declared = data.declared
    is_exact = bool(declared and declared.types is not None)
    if declared:
        known: dict[str, Any] = {"delimiter": ",", "quote": '"'}
        known |= {"encoding": "utf-8"} if declared.is_utf8 else {}
        known |= (
            {"skip_lines": 0, "skip_footer": 0, "header": True, "header_rows": 1}
            if is_exact
            else {}
        )
        reading = reading.model_copy(update=known)
    text = as_text(data.name, data.file, data.sha256, reading.encoding)
    if earlier and _begins_alike(text, earlier) and is_exact == earlier.part.is_exact:
        outline = replace(
            earlier, part=earlier.part.replace(name=data.name, sha256=data.sha256, text=text)
        )
    else:
        outline = _Outliner(data, text, reading, is_exact).outline()
    return _finished(outline, data, reading)


def _finished(outline: Outline, data: DataFile, reading: Reading) -> Outline:
    """With what is the file's own, even if its header is another's: its encoding and its end."""
    part, declared = outline.part, data.declared
    path = part.text.file.path
    if reading.skip_footer is None:
        footer = find_footer(path, part.start, part.dialect, part.width, outline.body)
    else:
        footer = given_footer(data.name, path, part.start, reading.skip_footer)
    why = (
        "as asked"
        if reading.encoding
        else "chardet's guess"
        if part.text.example
        else "all is ASCII"
    )
    findings = [f"format {declared.format} (by its content)"] if declared else []
    if not (declared and declared.is_utf8):
        findings.append(f"encoding {part.text.encoding} ({why})")
    findings += [] if part.is_exact else outline.layout_findings[bool(declared) :]
    warnings = _text_warnings(part.text, reading) + (declared.warnings if declared else [])
    warnings += outline.layout_warnings
    if footer.notes:
        findings.append("footnotes below the table (they fill no row, and read as notes)")
        warnings.append(
            f"{counted(len(footer.notes), 'row')} below the table skipped:"
            f" {listed(footer.notes, 2)}. If that is wrong, pass --skip-footer 0."
        )
    aside = outline.lines_in_heading + footer.lines + (declared.skipped_lines if declared else 0)
    part = part.replace(
        is_converted=bool(declared), end=footer.start, lines_aside=part.lines_above + aside
    )
    return replace(outline, part=part, findings=findings, warnings=warnings)


class _Outliner:
    def __init__(self, data: DataFile, text: Text, reading: Reading, is_exact: bool) -> None:
        self._data = data
        self._text = text
        self._reading = reading
        self._is_exact = is_exact
        self._layout = layout = find_layout(data.name, text.file.path, reading, is_exact=is_exact)
        self._findings = [f"separator {layout.dialect.delimiter_name} ({layout.why_delimiter})"]
        self._warnings = _layout_warnings(layout)
        if layout.titles:
            self._findings.append("titles above the table (they do not have its columns)")
        first, rest = layout.rows[0], layout.rows[1:]
        self._width = len(first) if is_exact else _record_width(first, rest)
        self._rows = [(first + [""] * self._width)[: self._width], *rest]

    def outline(self) -> Outline:
        layout, reading, width = self._layout, self._reading, self._width
        records = [row for row in layout.rows if len(row) == width and any(row)]
        described = _described(self._data, records)
        count = self._header_rows(described)
        block = [(row + [""] * width)[:width] for row in self._rows[:count]]
        names, skipped = joined(block) if block else ([""] * width, [])
        if count > 1:
            self._tell_of_heading(count, names, skipped)
        if reading.names:
            names = _given_names(self._data.name, reading.names, width)
        elif described and not count:
            names = [attribute.name for attribute in described]
            self._findings.append(
                "names from the .names file (they agree with the width and values)"
            )
            if unnamed := names.count(""):
                self._warnings.append(
                    f"its .names file has no names for {counted(unnamed, 'column')}. Pass --names."
                )
        start, first_line = layout.places[count]
        part = Part(
            name=self._data.name,
            sha256=self._data.sha256,
            text=self._text,
            dialect=layout.dialect,
            start=start,
            end=start,
            first_line=first_line,
            header=block[0] if block else None,
            header_rows=count,
            lines_above=layout.places[0][1] - 1,
            lines_aside=0,
            width=width,
            is_exact=self._is_exact,
        )
        body = self._rows[count:]
        return Outline(part, names, described, body, len(skipped), self._findings, self._warnings)

    def _header_rows(self, described: list[Attribute] | None) -> int:
        reading, name = self._reading, self._data.name
        first, rest = self._rows[0], self._rows[1:]
        count = reading.header_rows or (
            heading_rows(self._rows) if reading.header is not False else 1
        )
        if count > len(self._rows):
            raise TablehaulError(f"{name} has fewer than {count:,} rows.", "Check --header-rows.")
        has_header, sure, reason = find_header(first, self._rows[count:])
        if reading.header is not None or reading.header_rows:
            has_header, sure, reason = reading.header is not False, True, "as asked"
        elif (
            described and all(map(Attribute.holds, described, first)) and not (has_header and sure)
        ):
            has_header, sure, reason = False, True, "the .names file describes the first row"
        elif count > 1:
            has_header, sure, reason = True, True, "it differs in kind from the values below"
        self._findings.append(f"{'a' if has_header else 'no'} header row ({reason})")
        has_rows = any(map(any, rest))
        if has_header and not sure and has_rows:
            self._warnings.append(
                f"the first row is taken for the header: {listed(first, 3)}. If it is data, pass"
                " --no-header."
            )
        if self._width == 1 and reading.delimiter is None:
            if has_header and not has_rows:
                raise TablehaulError(
                    f"{name} is a single line of text, not a table: {listed(first)}.",
                    "Check the address.",
                )
            self._warnings.append(
                "no separator was found, so it is one column. If not, pass --delimiter."
            )
        if not (has_header or described or reading.names) and reading.header is None:
            unused = " Its .names file does not describe them." if self._data.side_files else ""
            self._warnings.append(
                f"the first row is taken for data, because {reason}, so the columns are numbered."
                f"{unused} Pass --names, or --header if that row holds the names."
            )
        return count if has_header else 0

    def _tell_of_heading(self, count: int, names: Row, skipped: list[Row]) -> None:
        why = "as asked" if self._reading.header_rows else "none has the kinds of the values below"
        self._findings.append(f"a header of {count} rows ({why})")
        if self._reading.header_rows:
            return
        done = (
            [f"joined, as in {listed([max(names, key=len)])}"] if count - len(skipped) > 1 else []
        )
        done += [f"{listed(filter(None, row), 3)} skipped" for row in skipped]
        self._warnings.append(
            f"the header has {count} rows: {'; '.join(done)}. If that is wrong, pass --header-rows."
        )


def _described(data: DataFile, records: list[Row]) -> list[Attribute] | None:
    """A file in C4.5's own format comes before one in prose."""
    texts = side_texts(data) if records else []
    found = (
        read(text, records) for read in (attributes_for, attributes_in_prose) for text in texts
    )
    return next(filter(None, found), None)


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
