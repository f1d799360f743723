"""Writing of a file's objects as a table, whose columns are found on the way."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby
from typing import Any, NamedTuple

from tablehaul.documents.json_reader import JsonRecord, RepeatedKeys
from tablehaul.formats.json.blocks import Block, Fields
from tablehaul.formats.json.columns import Column, Keys, block_cells, cell_maker
from tablehaul.formats.json.geojson import GEOMETRY, flattened, flattened_fields, is_feature
from tablehaul.formats.json.records import JsonFile
from tablehaul.formats.spool.writer import TableWriter
from tablehaul.runtime.parallel import parallel_map

_THREADS = 2
# The first records are held until they take about this much memory.
_HEAD_BYTES = 4_000_000
_OBJECT_BYTES = 200


class _Columnar(NamedTuple):
    fields: Fields
    length: int


_Part = JsonRecord | _Columnar


class ObjectTable:
    """The table of a file's objects. GeoJSON's features are flattened."""

    def __init__(self, name: str, source: JsonFile) -> None:
        self._source = source
        self._keys = Keys(name)
        self._is_geojson = False

    @property
    def format_name(self) -> str:
        return "GeoJSON" if self._is_geojson else self._source.format_name

    def write(self, writer: TableWriter) -> bool:
        """Write the records, or return False if most are arrays, which have no keys.

        The file is read a second time only if its first records do not show all the columns.
        """
        keys, head, weight = self._keys, [], 0
        with self._parts() as parts:
            surveyed = map(self._surveyed, parts)
            while weight < _HEAD_BYTES and (part := next(surveyed, None)):
                head.append(part)
                weight += _weight(part)
            is_written = bool(keys.columns_so_far) and self._write(chain(head, surveyed), writer)
            for _ in surveyed:
                pass
        if keys.columns() is None:
            self._is_geojson = False
            writer.start_again()
            return False
        if not is_written:
            writer.start_again()
            with self._parts() as parts:
                self._write(parts, writer)
        return True

    @contextmanager
    def _parts(self) -> Iterator[Iterator[_Part]]:
        """Yield an iterator over the flattened records. Blocks are read in threads."""

        def parts() -> Iterator[_Part]:
            for first in pieces:
                record = next(first.records()) if isinstance(first, Block) else first
                self._is_geojson = is_feature(record.value)
                for kind, run in groupby(chain([first], pieces), type):
                    yield from (blocks if kind is Block else self._flattened)(run)

        def blocks(run: Iterator[Any]) -> Iterator[_Part]:
            for block, fields in threads.enter_context(parallel_map(self._read, run, _THREADS)):
                if fields is None:
                    yield from self._flattened(block.records())
                else:
                    yield _Columnar(fields, block.length)
            threads.close()

        with self._source.pieces() as pieces, ExitStack() as threads:
            yield parts()

    def _read(self, block: Block) -> tuple[Block, Fields | None]:
        fields = block.fields()
        if self._is_geojson and fields is not None:
            return block, flattened_fields(fields, block.length)
        return block, fields

    def _flattened(self, records: Iterator[Any]) -> Iterator[JsonRecord]:
        if not self._is_geojson:
            return records
        return (record._replace(value=flattened(record.value)) for record in records)

    def _surveyed(self, part: _Part) -> _Part:
        if isinstance(part, JsonRecord):
            self._keys.add(part.value)
        else:
            self._keys.add_block(*part)
        return part

    def _columns(self) -> list[Column]:
        return [
            column._replace(is_nested=True)
            if self._is_geojson and GEOMETRY in column.keys
            else column
            for column in self._keys.columns_so_far
        ]

    def _write(self, parts: Iterator[_Part], writer: TableWriter) -> bool:
        """Write the records with the columns so far, or return False at one that changes them."""
        columns, changes = self._columns(), self._keys.changes
        names = [encodable(column.keys[0]) for column in columns]
        writer.begin_records(names, [column.declared_type for column in columns])
        row_of = cell_maker(columns)
        for part in parts:
            if self._keys.changes != changes:
                return False
            if isinstance(part, _Columnar):
                for cells in block_cells(columns, *part):
                    writer.add_cells(cells)
                continue
            line, raw, row, problem = part
            if isinstance(row, RepeatedKeys):
                writer.reject(line, raw, "a key that is given twice")
            elif not isinstance(row, dict):
                writer.reject(line, raw, problem or "a value that is no object")
            else:
                try:
                    writer.add_row(row_of(row))
                except (UnicodeEncodeError, RecursionError):
                    reason = "half of a surrogate pair, or too deep a nesting"
                    writer.reject(line, raw or json.dumps(row), reason)
        return True


def _weight(part: _Part) -> int:
    if isinstance(part, JsonRecord):
        # A record that was put together from columns has no text, and may be large.
        return _OBJECT_BYTES + (len(part.raw) or _HEAD_BYTES // 4)
    own = (field.rows.nbytes + field.texts.nbytes for field in part.fields.values())
    return _OBJECT_BYTES + sum(own)


def encodable(text: str) -> str:
    """Spell out half of a surrogate pair, which JSON can write but UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
