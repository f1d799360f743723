"""ARFF, dense or sparse, as delimited text.

Its bytes pass through as Latin-1, so that their true encoding is found as for any other text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.formats import Converted, Declared, NoTable, line_of, rejected
from tablehaul.messages import counted, listed
from tablehaul.options import MAX_RECORD_BYTES

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?ia)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)")
_VALUE = re.compile(rf"""[ \t]*({_QUOTED}|(?!['"])[^,]*?)[ \t]*(,|$)""")
_SPARSE_VALUE = re.compile(rf"""(?a)\s*(\d{{1,6}})\s+({_QUOTED}|[^,]*?)\s*(?:,|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = {"numeric": "number", "real": "number", "integer": "number", "string": "text"}
_DATE_PARTS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'T'": "T"}
_BLANKS = " \t\r\n"


class _Attribute(NamedTuple):
    name: str
    type: str | None
    default: str
    """What a sparse row means by leaving it out."""
    date_format: str


def convert(name: str, path: Path) -> Iterator[Converted]:
    attributes: list[_Attribute] = []
    lines = _lines(name, path)
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            break
        if found := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(*found.groups()))
        elif not line.lower().startswith("@relation"):
            raise TablehaulError(
                f"{name}: line {number:,} is not valid ARFF: {listed([line])}.", "Repair it."
            )
    else:
        raise TablehaulError(f"{name} is ARFF without @data.", "Get a fresh copy.")
    declared = Declared(
        format="ARFF", types=[a.type for a in attributes], is_utf8=False, is_uci=True
    )
    yield Converted(name, declared, (row.encode("latin-1") for row in _rows(lines, attributes)))


def _lines(name: str, path: Path) -> Iterator[tuple[int, str]]:
    """Those that are neither empty nor comments."""
    with path.open(encoding="latin-1") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
            if len(line) == MAX_RECORD_BYTES:
                raise TablehaulError(f"{name}: line {number:,} is longer than 64 MiB.")
            line = line.removeprefix("\xef\xbb\xbf").strip(_BLANKS)
            if line and not line.startswith("%"):
                yield number, line


def _unquoted(text: str) -> str:
    if not re.fullmatch(_QUOTED, text):
        return text
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])


def _attribute(name: str, kind: str, rest: str) -> _Attribute:
    if kind.lower() == "relational":
        raise NoTable("ARFF with a relational attribute")
    choices = _dense(kind[1:-1]) if kind.startswith("{") else None
    declared = _TYPES.get(kind.lower())
    pattern = _unquoted(rest) if kind.lower() == "date" else ""
    date_format = re.sub("|".join(_DATE_PARTS), lambda part: _DATE_PARTS[part[0]], pattern)
    default = choices[0] if choices else "0" if declared == "number" else ""
    return _Attribute(
        _unquoted(name), declared, default, date_format if "%Y" in date_format else ""
    )


def _dense(text: str) -> list[str] | None:
    if "'" not in text and '"' not in text:
        return [value.strip(_BLANKS) for value in text.split(",")]
    values, at = [], 0
    while found := _VALUE.match(text, at):
        values.append(_unquoted(found[1]))
        if not found[2]:
            return values
        at = found.end()
    return None


def _sparse(text: str, attributes: list[_Attribute]) -> list[str] | None:
    values, at = [attribute.default for attribute in attributes], 0
    while at < len(text):
        if not (found := _SPARSE_VALUE.match(text, at)) or int(found[1]) >= len(values):
            return None
        values[int(found[1])], at = _unquoted(found[2]), found.end()
    return values


def _rows(lines: Iterator[tuple[int, str]], attributes: list[_Attribute]) -> Iterator[str]:
    width = len(attributes)
    dates = [(index, a.date_format) for index, a in enumerate(attributes) if a.date_format]
    yield line_of(attribute.name for attribute in attributes)
    for number, line in lines:
        if line.startswith("{") and line.endswith("}"):
            values = _sparse(line[1:-1].strip(_BLANKS), attributes)
        elif "," in line or width == 1:
            values = _dense(line)
        else:
            values = list(map(_unquoted, re.findall(rf"{_QUOTED}|[^ \t]+", line)))
        if values and len(values) == width + 1 and not values[-1]:
            values.pop()
        if not values or len(values) != width:
            reason = (
                f"{counted(len(values), 'field')} instead of {width:,}"
                if values
                else "a quote or an index that is wrong"
            )
            yield rejected(width, number, line, reason)
            continue
        for index, date_format in dates:
            with suppress(ValueError):
                moment = datetime.strptime(values[index], date_format)
                values[index] = str(moment if "%H" in date_format else moment.date())
        yield line_of(values)
