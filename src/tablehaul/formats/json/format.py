"""JSON records as a table, in which each value keeps its JSON type."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from tablehaul.documents.json_reader import JsonRecord, RepeatedKeys
from tablehaul.errors import LastResort, NoTable
from tablehaul.formats.contract import FileHead, OpenRequest, RecordsInDoubt, SkippedTable
from tablehaul.formats.json.columns import (
    Column,
    Keys,
    cell_maker,
    cell_of,
    find_columns,
    flat_reader,
)
from tablehaul.formats.json.flat_lines import with_flat_results
from tablehaul.formats.json.geojson import GEOMETRY, flattened, is_feature
from tablehaul.formats.json.outline import NO_OBJECTS
from tablehaul.formats.json.records import JsonFile
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.grid import GridRow, GridSpooler
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool, TableWriter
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
        columns = find_columns(name, source)
        findings, warnings = [f"format {source.format_name} (by its content)"], source.warnings
        if columns is None:
            grid = GridSpooler(name, lambda: map(_grid_row, source.records()), request)
            yield from grid.tables(spool, findings, warnings)
            return
        flat = _feature_columns(name, source)
        with spool.table(name) as writer:
            _write_objects(source, columns, flat, writer)
            yield writer.finish(
                ["format GeoJSON (by its content)"] if flat else findings,
                warnings,
                lines_aside=source.skipped_lines,
                records_path=source.records_path or None,
            )


def _feature_columns(name: str, source: JsonFile) -> list[Column] | None:
    """Return the columns of the flattened records if they are GeoJSON's features, or else None."""
    with closing(source.records()) as records:
        if not is_feature(next(records).value):
            return None
    keys = Keys(name)
    for record in source.records():
        keys.add(flattened(record.value))
    return [c._replace(is_nested=True) if GEOMETRY in c.keys else c for c in keys.columns() or []]


def _write_objects(
    source: JsonFile, columns: list[Column], flat: list[Column] | None, writer: TableWriter
) -> None:
    """Write the records, with the `flat` columns if they are GeoJSON's features."""
    writer.begin_records(
        [_encodable(column.keys[0]) for column in flat or columns],
        [column.declared_type for column in flat or columns],
    )
    cells_of = cell_maker(flat or columns)

    def write(line: int, raw: str, record: Any, problem: str) -> None:
        row = flattened(record) if flat else record
        if isinstance(row, RepeatedKeys):
            writer.reject(line, raw, "a key that is given twice")
        elif not isinstance(row, dict):
            writer.reject(line, raw, problem or "a value that is no object")
        else:
            try:
                writer.add_row(cells_of(row))
            except (UnicodeEncodeError, RecursionError):
                reason = "half of a surrogate pair, or too deep a nesting"
                writer.reject(line, raw or json.dumps(row), reason)

    with with_flat_results(source, flat_reader([] if flat else columns).read) as pieces:
        for piece, cells in pieces:
            if cells:
                writer.add_cells(cells)
            else:
                for record in source.records_of(piece):
                    write(*record)


def _grid_row(record: JsonRecord) -> GridRow:
    """Return an array as a row. Anything else, such as a title, is a row of one cell."""
    values = record.value if isinstance(record.value, list) else [record.raw]
    cells = [(cell_type, _encodable(text)) for cell_type, text in map(cell_of, values)]
    return GridRow(record.line, cells, record.raw)


def _encodable(text: str) -> str:
    """Spell out half of a surrogate pair, which JSON can write but UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
