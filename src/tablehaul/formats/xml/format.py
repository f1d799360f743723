"""The records of an XML document as a table."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType
from tablehaul.documents.json_values import json_text
from tablehaul.documents.xml_events import events
from tablehaul.errors import NoTable
from tablehaul.formats.contract import FileHead, NoRecords, OpenRequest
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.xml.records import TEXT, Outline, dotted, read_records
from tablehaul.layout.table_layout import MAX_COLUMNS
from tablehaul.messages import Message, MessageLike, listed

_DECLARATION = re.compile(r"\s*<(\?xml|!DOCTYPE)\s")
# A header such as <DATE> <TIME> closes no element.
_FIRST_ELEMENTS = re.compile(r"""(?s)\s*(<!--.*?-->\s*)*+<[^\W\d][^<>]*>\s*<.*?(</|/>)""")
_NO_DATA = {"Workbook": "a workbook in Excel's XML format of 2003", "svg": "an image"}


class Xml(SpooledFormat):
    """Reader of one table, with a column for each attribute and inner element of a record."""

    def recognizes(self, head: FileHead) -> bool:
        return bool(_DECLARATION.match(head.text) or _FIRST_ELEMENTS.match(head.text))

    def why_no_table(self, name: str, path: Path) -> NoTable | None:
        return None if name.lower().endswith(".xml") else NoTable("XML")

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable]:
        name, given = request.data.name, request.reading.records
        read = partial(events, name, request.data.file.path, request.reading.encoding)
        outline = Outline(read())
        if not given and (what := _NO_DATA.get(next(iter(outline.paths))[0])):
            raise NoTable(what)
        record = outline.record_path(given)
        outline.take_as_lists(record, request.reading.unnest)
        columns = outline.columns(record)
        if len(columns) > MAX_COLUMNS:
            raise NoRecords(f"XML with records of more than {MAX_COLUMNS:,} values")
        names = [dotted(path) or record[-1] for path in columns]
        findings = ["format XML (by its content)", f"records at {dotted(record)}"]
        warnings: list[MessageLike] = []
        if others := outline.left_out(record):
            warning = "{example} left out, as no part of the records."
            warnings.append(Message.of(warning, example=listed(others)))
        with spool.table(name) as writer:
            writer.begin_records(names, ["jsonb" if many else None for many in columns.values()])
            for element in read_records(name, read(), record):
                writer.add_row([_cell(element, path, many) for path, many in columns.items()])
            yield writer.finish(findings, warnings, records_path=dotted(record))


def _cell(element: dict[str, Any], path: tuple[str, ...], is_repeated: bool) -> Cell:
    for name in path[:-1]:
        element = element[name][0] if name in element else {}
    if not (value := element.get(path[-1])):
        return EMPTY_CELL
    if is_repeated:
        return CellType.JSONB, json_text(list(map(_plain, value)))
    return CellType.UNTYPED, value


def _plain(element: dict[str, Any]) -> Any:
    """Return an element as JSON has it: its text alone, or else an object of all that it has."""
    if element.keys() <= {TEXT}:
        return element.get(TEXT)
    plain = {}
    for key, value in element.items():
        children = list(map(_plain, value)) if isinstance(value, list) else [value]
        plain[key] = children[0] if len(children) == 1 else children
    return plain
