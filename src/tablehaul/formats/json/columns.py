"""The columns of JSON records, found from their keys, and their cells."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import from_numpy, from_texts
from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType, cells_of
from tablehaul.documents.json_reader import RepeatedKeys
from tablehaul.documents.json_values import Number, json_text
from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.json.blocks import Field, Fields
from tablehaul.formats.json.outline import NO_OBJECTS
from tablehaul.layout.table_layout import MAX_COLUMNS

_MOST_CELLS = 2_000_000
_NO_TEXT = from_texts([""])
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
        self.changes = 0
        """A count that stays the same for as long as the columns do."""

    def add(self, record: Any) -> None:
        """Note the keys of a record, which may be any JSON value."""
        if isinstance(record, list):
            self._arrays += 1
        if not isinstance(record, dict):
            return
        self.objects += 1
        if list(record) == self._last_keys and _NESTED_TYPES.isdisjoint(map(type, record.values())):
            return  # Like most records, this one shows nothing new.
        self._last_keys = list(record)
        self._note(
            {key: isinstance(value, dict | list) for key, value in record.items()},
            len(set(map(str.lower, record))) < len(record),
        )

    def add_block(self, fields: Fields, length: int) -> None:
        """Note the keys of a block of objects."""
        self.objects += length
        rows = defaultdict(list)
        for key, field in fields.items():
            rows[key.lower()].append(field.rows)
        spelled = (np.concatenate(own) for own in rows.values() if len(own) > 1)
        in_order = sorted(fields.items(), key=lambda pair: pair[1].rows[0])
        self._note(
            {key: CellType.JSONB in field.types.tobytes() for key, field in in_order},
            any(np.bincount(own).max() > 1 for own in spelled),
        )

    def _note(self, is_nested: dict[str, bool], has_both_cases: bool) -> None:
        known = self._is_nested
        news = {k: new for k, new in is_nested.items() if k not in known or new > known[k]}
        self.changes += bool(news) or has_both_cases > self._is_case_sensitive
        self._is_case_sensitive |= has_both_cases
        known.update(news)
        if len(known) > MAX_COLUMNS:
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


def block_cells(columns: list[Column], fields: Fields, length: int) -> Iterator[list[pa.Array]]:
    """Yield the cells of each column for a block of records, in as many parts as memory needs."""
    step = max(1, _MOST_CELLS // len(columns))
    own = [[fields[key] for key in column.keys if key in fields] for column in columns]
    own = [list(map(_as_json, o)) if c.is_nested else o for o, c in zip(own, columns, strict=True)]
    for start in range(0, length, step):
        yield [_cells(spellings, start, min(start + step, length)) for spellings in own]


def _as_json(field: Field) -> Field:
    texts, is_string = field.texts, field.types == CellType.STRING
    if is_string.any():
        pairs = zip(texts.to_pylist(), is_string.tolist(), strict=True)
        texts = from_texts([json_text(text) if needs else text for text, needs in pairs])
    return Field(field.rows, (field.types != CellType.EMPTY) * np.uint8(CellType.JSONB), texts)


def _cells(spellings: list[Field], start: int, stop: int) -> pa.Array:
    """Return one column's cells in these rows, no two of whose fields share a row."""
    for rows, types, full in spellings:
        if len(rows) >= stop and rows[stop - 1] == stop - 1:  # No row up to here lacks this key.
            return cells_of(types[start:stop], full.slice(start, stop - start))
    types, places = np.zeros(stop - start, np.uint8), np.zeros(stop - start, np.int32)
    texts, taken = [_NO_TEXT], 1
    for field in spellings:
        low, high = np.searchsorted(field.rows, (start, stop))
        rows = field.rows[low:high] - start
        types[rows], places[rows] = field.types[low:high], np.arange(len(rows)) + taken
        texts.append(field.texts[low:high])
        taken += len(rows)
    return cells_of(types, pa.concat_arrays(texts).take(from_numpy(places)))


def cell_maker(columns: list[Column]) -> Callable[[dict[str, Any]], list[Cell]]:
    """Return a function that gives a record's cell for each of the columns."""
    places = {
        key: (position, _json_cell if column.is_nested else cell_of)
        for position, column in enumerate(columns)
        for key in column.keys
    }

    def row_of(record: dict[str, Any]) -> list[Cell]:
        cells = [EMPTY_CELL] * len(columns)
        for key, value in record.items():
            position, make_cell = places[key]
            cells[position] = make_cell(value)
        return cells

    return row_of


def cell_of(value: Any) -> Cell:
    if cell_type := _SCALAR_TYPES.get(type(value)):
        return cell_type, value
    if isinstance(value, bool):
        return CellType.BOOLEAN, "true" if value else "false"
    return _json_cell(value)


def _json_cell(value: Any) -> Cell:
    return EMPTY_CELL if value is None else (CellType.JSONB, json_text(value))
