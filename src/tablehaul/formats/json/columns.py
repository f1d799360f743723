"""The columns of JSON records, found from their keys, and their cells."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType
from tablehaul.documents.json_reader import RepeatedKeys
from tablehaul.documents.json_values import Number, json_text
from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.json.flat_lines import FlatReader, with_flat_results
from tablehaul.formats.json.outline import NO_OBJECTS
from tablehaul.formats.json.records import JsonFile, Lines
from tablehaul.layout.table_layout import MAX_COLUMNS

_NESTED_TYPES = {dict, RepeatedKeys, list}
_SCALAR_TYPES = {str: CellType.STRING, Number: CellType.NUMBER}


class Column(NamedTuple):
    keys: list[str]
    """Spellings of its key, of which the first is its name."""
    is_nested: bool
    """Whether some value is an object or an array, so that all are kept as JSON."""

    @property
    def declared_type(self) -> str | None:
        return "jsonb" if self.is_nested else None


class Keys:
    """The keys of all the records added so far, from which the columns follow.

    Keys that differ only in letter case are one column, unless some record has both.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_nested: dict[str, bool] = {}
        self._is_case_sensitive = False
        self._last_keys: list[str] = []
        self._arrays = 0
        self.objects = 0

    def add(self, record: Any) -> None:
        """Note the keys of a record, which may be any JSON value."""
        if isinstance(record, list):
            self._arrays += 1
        if not isinstance(record, dict):
            return
        self.objects += 1
        if list(record) == self._last_keys and _NESTED_TYPES.isdisjoint(map(type, record.values())):
            return  # Like most records, this one shows nothing new.
        self._last_keys, is_nested = list(record), self._is_nested
        self._is_case_sensitive |= len(set(map(str.lower, record))) < len(record)
        for key, value in record.items():
            is_nested[key] = is_nested.get(key, False) or isinstance(value, dict | list)
        if len(is_nested) > MAX_COLUMNS:
            raise TablehaulError(
                f"{self._name} has more than {MAX_COLUMNS:,} keys, and so too many columns.",
                "Nest the keys that vary under one.",
            )

    @property
    def columns_so_far(self) -> list[Column]:
        spellings: dict[str, list[str]] = {}
        for key in self._is_nested:
            spellings.setdefault(key if self._is_case_sensitive else key.lower(), []).append(key)
        return [Column(keys, any(map(self._is_nested.get, keys))) for keys in spellings.values()]

    def columns(self) -> list[Column] | None:
        """Return the columns, or None if most records are arrays, which have no keys."""
        if self._arrays > self.objects:
            return None
        if not self._is_nested:
            raise NoTable(NO_OBJECTS)
        return self.columns_so_far


def find_columns(name: str, source: JsonFile) -> list[Column] | None:
    """Read the whole file for its keys. Return None if most records are arrays."""
    keys, reader = Keys(name), FlatReader({}, 0)
    with with_flat_results(source, lambda text: reader.count_records(text)) as pieces:
        for piece, count in pieces:
            if count:  # These records have only keys that are known.
                keys.objects += count
                continue
            for record in source.records_of(piece):
                keys.add(record.value)
            if isinstance(piece, Lines) or keys.objects == 1:
                reader = flat_reader(keys.columns_so_far)
    return keys.columns()


def flat_reader(columns: list[Column]) -> FlatReader:
    """Return a reader for the columns. It refuses a record that has a nested column's key."""
    plain = [(n, column) for n, column in enumerate(columns) if not column.is_nested]
    return FlatReader({key: n for n, column in plain for key in column.keys}, len(columns))


def cell_maker(columns: list[Column]) -> Callable[[dict[str, Any]], list[Cell]]:
    """Return a function that gives a record's cell for each of the columns."""
    places = {
        key: (position, _json_cell if column.is_nested else cell_of)
        for position, column in enumerate(columns)
        for key in column.keys
    }

    def cells_of(record: dict[str, Any]) -> list[Cell]:
        cells = [EMPTY_CELL] * len(columns)
        for key, value in record.items():
            position, make_cell = places[key]
            cells[position] = make_cell(value)
        return cells

    return cells_of


def cell_of(value: Any) -> Cell:
    if cell_type := _SCALAR_TYPES.get(type(value)):
        return cell_type, value
    if isinstance(value, bool):
        return CellType.BOOLEAN, "true" if value else "false"
    return _json_cell(value)


def _json_cell(value: Any) -> Cell:
    return EMPTY_CELL if value is None else (CellType.JSONB, json_text(value))
