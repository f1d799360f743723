"""JSON records as a table, in which each value keeps its JSON type."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from tablehaul.documents.json_reader import JsonRecord
from tablehaul.errors import LastResort, NoTable
from tablehaul.formats.contract import FileHead, OpenRequest, RecordsInDoubt, SkippedTable
from tablehaul.formats.json.columns import cell_of
from tablehaul.formats.json.object_table import ObjectTable, encodable
from tablehaul.formats.json.outline import NO_OBJECTS
from tablehaul.formats.json.records import JsonFile
from tablehaul.formats.spool.cell_block import GridRow
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.grid import GridSpooler
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.messages import Message

# JSON below a comment is not valid, but must not pass for delimited text.
_START = re.compile(
    r"(\s*+(//|#|```).*+)*+"
    r"""\s*((\[\s*)?\{\s*("(\\.|[^"\\\n])*"\s*:|\})|\[\s*(\[\s*["\d\]-]|\]\s*\Z))"""
)
_OBJECT_LINE = re.compile(r'(?m)^\s*+\{\s*"[^\n]*\}\s*$')
_FILLED_LINE = re.compile(r"(?m)^\s*+\S")
_PROBED_RECORDS = 100


class Json(SpooledFormat):
    """Reader of JSON Lines, and of the table within a document."""

    def recognizes(self, head: FileHead) -> bool:
        if _START.match(head.text):
            return True
        objects = _OBJECT_LINE.findall(head.text) if "{" in head.text else []
        return bool(objects) and len(objects) * 2 > len(_FILLED_LINE.findall(head.text))

    def why_no_table(self, name: str, path: Path) -> NoTable | None:
        source = JsonFile(name, path)
        try:
            with closing(source.records()) as records:
                values = (record.value for record in islice(records, _PROBED_RECORDS))
                has_rows = any(value and isinstance(value, dict | list) for value in values)
        except RecordsInDoubt:
            return None  # --records may tell.
        except NoTable as error:
            return error
        if source.may_be_settings:
            advice = Message.of("To load it as a table, pick it with {--select}.")
            return LastResort("JSON that may be settings or a description", advice=advice)
        return None if has_rows else NoTable(NO_OBJECTS)

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        name = request.data.name
        source = JsonFile(name, request.data.file.path, request.reading.records)
        table = ObjectTable(name, source)
        with spool.table(name) as writer:
            has_objects = table.write(writer)
            findings, warnings = [f"format {table.format_name} (by its content)"], source.warnings
            if has_objects:
                yield writer.finish(
                    findings,
                    warnings,
                    lines_aside=source.skipped_lines,
                    records_path=source.records_path or None,
                )
                return
        grid = GridSpooler(name, lambda: map(_grid_row, source.records()), request)
        yield from grid.tables(spool, findings, warnings)


def _grid_row(record: JsonRecord) -> GridRow:
    """Return an array as a row. Anything else, such as a title, is a row of one cell."""
    values = record.value if isinstance(record.value, list) else [record.raw]
    cells = [(cell_type, encodable(text)) for cell_type, text in map(cell_of, values)]
    return GridRow(record.line, cells, record.raw)
