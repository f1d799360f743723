"""Other formats become delimited text, so that typing, rejects and loading are written once."""

import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from tablehaul.records.base import Record

_JSON_START = re.compile(
    r"""\s*((\[\s*)?\{\s*("(\\.|[^"\\\n])*"\s*:|\})|\[\s*(\[\s*["\d\]-]|\]\s*\Z))"""
)
_ARFF_START = re.compile(r"(?i)(\s*+%.*+)*+\s*@relation\s")
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin"}
_HEAD_BYTES = 1 << 16


class Declared(Record):
    """What a format says about a table that was written with commas and double quotes."""

    format: str
    types: list[str | None] | None = None
    """For each column, its type if the format has one. With this list, the first row holds the
    names, and each other is a record, even if it is empty, or was made by `rejected`."""
    is_utf8: bool = True
    """Otherwise it has the source's own encoding."""
    is_uci: bool = False
    """? is always NULL."""
    skipped_lines: int = 0
    warnings: list[str] = Field(default_factory=list)


class Converted(NamedTuple):
    name: str
    declared: Declared
    blocks: Iterator[bytes] | None
    """Nothing for a sheet that holds no table."""


class NoTable(Exception):
    """A sound file that holds no table. The message says what it is."""


Converter = Callable[[str, Path], Iterator[Converted]]


def converter_for(path: Path) -> Converter | None:
    """By the content, whatever the file is called."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    text = head.decode(json.detect_encoding(head), errors="replace")
    objects = re.findall(r'(?m)^\s*+\{\s*"[^\n]*\}\s*$', text) if "{" in text else []
    if head.startswith(b"PAR1") and head[4:5] < b" ":
        module = "parquet"
    elif head.startswith(b"\xd0\xcf\x11\xe0") or (head.startswith(b"PK") and _is_workbook(path)):
        module = "workbook"
    elif _JSON_START.match(text) or (
        objects and len(objects) * 2 > len(re.findall(r"(?m)^\s*+\S", text))
    ):
        module = "json_records"
    elif _ARFF_START.match(text):
        module = "arff"
    else:
        return None
    converter: Converter = import_module(f"{__name__}.{module}").convert
    return converter


def _is_workbook(path: Path) -> bool:
    with (
        suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError),
        zipfile.ZipFile(path) as archive,
    ):
        names = set(archive.namelist())
        return bool(names & _WORKBOOK_MEMBERS) or {"content.xml", "mimetype"} <= names
    return False


def line_of(cells: Iterable[str]) -> str:
    return ",".join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"


def rejected(width: int, line: int, raw: str, reason: str) -> str:
    """A record that could not be converted, as a row that is too wide to be taken for one."""
    return line_of([str(line), raw, reason, *[""] * width])
