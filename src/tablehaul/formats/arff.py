"""Weka's ARFF, dense or sparse, with the names and types that it declares."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import from_numpy, from_texts, to_numpy
from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType, cells_of, from_cells
from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.contract import FileHead, OpenRequest, wrong_width
from tablehaul.formats.encoding import as_text
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import FRAME_BYTES, Spool, TableWriter
from tablehaul.messages import listed
from tablehaul.options import MAX_RECORD_BYTES

_START = re.compile(r"(?i)(\s*+%.*+)*+\s*@relation\s")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_IS_QUOTED = re.compile(_QUOTED).fullmatch
_ATTRIBUTE = re.compile(rf"(?ia)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)")
# A value with its comma, or else the rest of the line.
_VALUE = re.compile(rf"""[ \t]*({_QUOTED}|(?!['"])(?:[ \t]*+[^, \t]++)*+)[ \t]*,|(.+)""")
_SPARSE_VALUE = re.compile(rf"""(?a)\s*(\d{{1,6}})\s+({_QUOTED}|[^,]*?)\s*(?:,|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = {"numeric": "numeric", "real": "numeric", "integer": "numeric", "string": "text"}
_DATE_PARTS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'T'": "T"}
_BLANKS = " \t\r\n"
_CELL_BYTES = 5


class _Attribute(NamedTuple):
    name: str
    type: str | None
    default: str
    """Value of the attribute in a sparse row that leaves it out."""
    date_format: str


class Arff(SpooledFormat):
    def recognizes(self, head: FileHead) -> bool:
        return bool(_START.match(head.text))

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable]:
        data, reading = request.data, request.reading
        text = as_text(data.name, data.file, data.sha256, reading.encoding)
        lines = _lines(data.name, text.file.path)
        attributes = _read_header(data.name, lines)
        names = [attribute.name for attribute in attributes]
        with spool.table(data.name) as writer:
            writer.begin_records(names, [attribute.type for attribute in attributes])
            for values in _batches(writer, attributes, lines):
                writer.add_cells(_columns(values, attributes))
            findings = ["format ARFF (by its content)", text.finding(reading)]
            yield writer.finish(findings, text.warnings(reading), null_markers=["?"])


def _lines(name: str, path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither empty nor comments, with their numbers."""
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
            if len(line) == MAX_RECORD_BYTES:
                raise TablehaulError(f"{name}: line {number:,} is longer than 64 MiB.")
            line = line.strip(_BLANKS)
            if line and not line.startswith("%"):
                yield number, line


def _read_header(name: str, lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    """Consume the lines up to @data, and return the attributes that they declare."""
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if found := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(*found.groups()))
        elif not line.lower().startswith("@relation"):
            raise TablehaulError(
                f"{name}: line {number:,} is not valid ARFF: {listed([line])}.", "Repair it."
            )
    raise TablehaulError(f"{name} is ARFF without @data.", "Get a fresh copy.")


def _unquote(text: str) -> str:
    if not _IS_QUOTED(text):
        return text
    if "\\" not in text:
        return text[1:-1]
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])


def _attribute(name: str, kind: str, rest: str) -> _Attribute:
    if kind.lower() == "relational":
        raise NoTable("ARFF with a relational attribute")
    choices = _dense(kind[1:-1]) if kind.startswith("{") else None
    declared = _TYPES.get(kind.lower())
    pattern = _unquote(rest) if kind.lower() == "date" else ""
    date_format = re.sub("|".join(_DATE_PARTS), lambda part: _DATE_PARTS[part[0]], pattern)
    default = choices[0] if choices else "0" if declared == "numeric" else ""
    return _Attribute(_unquote(name), declared, default, date_format if "%Y" in date_format else "")


def _dense(text: str) -> list[str] | None:
    """Return the values between commas, or None if a quote is not closed."""
    if "'" in text or '"' in text:
        found = _VALUE.findall(f"{text},")
        if found[-1][1]:
            return None
        return [_unquote(value) if value[:1] in "'\"" else value for value, _ in found]
    values = text.split(",")
    return [value.strip(_BLANKS) for value in values] if " " in text or "\t" in text else values


def _sparse(text: str, defaults: list[str]) -> list[str] | None:
    """Return the values of a sparse row, or None if an index is wrong."""
    values, at = defaults.copy(), 0
    while at < len(text):
        if not (found := _SPARSE_VALUE.match(text, at)) or int(found[1]) >= len(values):
            return None
        values[int(found[1])], at = _unquote(found[2]), found.end()
    return values


def _values(line: str, defaults: list[str]) -> list[str] | None:
    if line.startswith("{") and line.endswith("}"):
        return _sparse(line[1:-1].strip(_BLANKS), defaults)
    if "," in line or len(defaults) == 1:
        return _dense(line)
    return list(map(_unquote, re.findall(rf"{_QUOTED}|[^ \t]+", line)))


def _batches(
    writer: TableWriter, attributes: list[_Attribute], lines: Iterator[tuple[int, str]]
) -> Iterator[list[str]]:
    """Yield the values of some records at a time, row after row, and reject malformed ones."""
    width, defaults = len(attributes), [attribute.default for attribute in attributes]
    unwritten_bytes = sum(map(len, defaults)) + _CELL_BYTES * width
    batch, size = list[str](), 0
    for number, line in lines:
        values = _values(line, defaults)
        if values and len(values) == width + 1 and not values[-1]:
            values.pop()
        if not values:
            writer.reject(number, line, "a quote or an index that is wrong")
        elif (count := len(values)) != width:
            writer.reject(number, line, wrong_width(count, width), is_short=count < width)
        else:
            batch += values
            size += len(line) + unwritten_bytes
        if size >= FRAME_BYTES // 4:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _columns(values: list[str], attributes: list[_Attribute]) -> list[pa.Array]:
    """Return cells of the declared types. A value that is not of its type is a string."""
    width, count = len(attributes), len(values) // len(attributes)
    by_column = np.arange(len(values)).reshape(count, width).T.ravel()
    texts = from_texts(values).take(from_numpy(by_column))
    is_text, is_numeric = (
        np.repeat([attribute.type == kind for attribute in attributes], count)
        for kind in ("text", "numeric")
    )
    is_number = is_numeric & to_numpy(pc.match_substring_regex(texts, _NUMBER), bool)
    is_filled = to_numpy(pc.binary_length(texts), np.int32) > 0
    cell_types = np.select(
        [is_text, is_number, is_filled], [CellType.TEXT, CellType.NUMBER, CellType.STRING]
    )
    cells = cells_of(cell_types.astype(np.uint8), texts)
    return [
        _dates(values[n::width], date_format) if date_format else cells.slice(n * count, count)
        for n, (*_, date_format) in enumerate(attributes)
    ]


def _dates(texts: list[str], date_format: str) -> pa.Array:
    cells = []
    for text in texts:
        try:
            cells.append(_date(text, date_format))
        except ValueError:
            cells.append((CellType.STRING, text) if text else EMPTY_CELL)
    return from_cells([cell[0] for cell in cells], [cell[1] for cell in cells])


@lru_cache(maxsize=1 << 14)
def _date(text: str, date_format: str) -> Cell:
    parsed = datetime.strptime(text, date_format)
    if "%H" in date_format:
        return CellType.TIMESTAMP, str(parsed)
    return CellType.DATE, str(parsed.date())
