"""Other formats become delimited text, so that typing, rejects and loading are written once."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tablehaul.records import Record


class Declared(Record):
    """What a format says about a table that was written as UTF-8 with commas and double quotes."""

    format: str
    types: list[str | None] | None = None
    """For each column, its type if the format has one. With this list, the first row holds the
    names and every other one is a record, even if it is empty."""


class Converted(NamedTuple):
    name: str
    declared: Declared
    blocks: Iterator[bytes]


Converter = Callable[[str, Path], Iterator[Converted]]


def converter_for(name: str, path: Path, head: bytes) -> Converter | None:
    module = "parquet" if head.startswith(b"PAR1") and head[4:5] < b" " else None
    if not module:
        return None
    converter: Converter = import_module(f"{__name__}.{module}").convert
    return converter
