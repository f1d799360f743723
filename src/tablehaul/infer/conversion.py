"""Reading of one chunk's columns, which counts their values and converts them.

Only text is inferred. Typed values go to `typed_values`, and a column of cells is taken apart so
that each cell goes its own way.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import (
    Array,
    equal_to,
    from_numpy,
    in_groups,
    scalar,
    to_numpy,
    with_nulls,
)
from tablehaul.columnar.cells import CELLS, CellType, cell_parts, cells_as_json
from tablehaul.columnar.column_types import ARROW_TYPES, column_type_for
from tablehaul.columnar.mixed import by_type, in_row_order
from tablehaul.columnar.texts import as_texts
from tablehaul.infer.candidates import Candidates
from tablehaul.infer.column import Column
from tablehaul.infer.demanded import is_demanded, read_demanded
from tablehaul.infer.flags import flags_of
from tablehaul.infer.nulls import TextCells
from tablehaul.infer.number_strings import examine_number_strings
from tablehaul.infer.type_counts import NUMBER, TypeCounts
from tablehaul.infer.typed_values import ReadColumn, read_number_cells, read_typed, read_typed_cells
from tablehaul.options import Reading

# Values of these types may be a way to write another, as 20240113 is a date.
_WRITTEN_TYPES = ("text", "bigint", "numeric", "double precision", "boolean")
_WRITTEN_CELLS = {
    *(CellType.STRING, CellType.TEXT, CellType.UNTYPED, CellType.NUMBER, CellType.BOOLEAN)
}


def read_text_columns(
    arrays: list[pa.Array],
    columns: list[Column],
    reading: Reading,
    *,
    convert: bool,
    quoted: Array | None = None,
    files: Sequence[tuple[str, int]] = (),
) -> list[ReadColumn]:
    """Read columns of delimited text, in which an empty value is NULL.

    Columns that are read alike are read together while they are short, as in a wide file's chunk.
    `quoted` is a mask by column and row, as in a `SourceBatch`.
    If the table has several files, `files` has the name of each one here, and its number of rows.
    """
    alike = defaultdict(list)
    for index, column in enumerate(columns):
        key = column.type.conversion, column.type.is_settled, column.hints.allows_padding
        alike[key, index if is_demanded(column.hints) else None].append(index)
    results: dict[int, ReadColumn] = {}
    for indexes in alike.values():
        for group in in_groups(indexes, len(arrays[0])):
            own = [arrays[index] for index in group]
            values = own[0] if len(own) == 1 else pa.concat_arrays(own)
            mask = None if quoted is None else quoted[group].ravel()
            cells = TextCells(values, mask, len(group), reading.null)
            read = _read_text_group(cells, len(group), columns[group[0]], reading, convert, files)
            results.update(zip(group, read, strict=True))
    return [results[index] for index in range(len(columns))]


def _read_text_group(
    cells: TextCells,
    column_count: int,
    column: Column,
    reading: Reading,
    convert: bool,
    files: Sequence[tuple[str, int]],
) -> Iterator[ReadColumn]:
    """Read equally long columns that come end to end, and that are all read like `column`."""
    values, rows = cells.values, len(cells.values) // column_count
    array = cells.as_text(column.type) if column.type.name == "text" else None
    if is_demanded(column.hints):
        array, counts = _read_demanded(values, column, reading)
        found = [counts]
    elif column.type.is_settled:
        found = [TypeCounts(is_incomplete=True) for _ in range(column_count)]
    else:
        candidates = _candidates(values, column_count, column, reading)
        found = candidates.counts()
        if files:
            _note_files(candidates, found, files)
        if convert and column.type.name != "text":
            array = _convert(candidates, column)
    cells.count(found, column.type)
    for index, counts in enumerate(found):
        yield None if array is None else array.slice(index * rows, rows), counts


def _note_files(
    candidates: Candidates, columns: list[TypeCounts], files: Sequence[tuple[str, int]]
) -> None:
    """Add to each column's counts those of its dates in each file."""
    edges = np.cumsum([0, *[rows for _, rows in files] * len(columns)])
    for run, own in enumerate(candidates.counts_of_runs(edges)):
        column, file = divmod(run, len(files))
        columns[column].note_file(files[file][0], own)


def read_typed_columns(
    arrays: list[pa.Array], columns: list[Column], reading: Reading, *, convert: bool
) -> list[ReadColumn]:
    """Read columns of a typed format. Short columns of number cells are read together."""
    alike, results = defaultdict(list), dict[int, ReadColumn]()
    for index, (values, column) in enumerate(zip(arrays, columns, strict=True)):
        if reading.null or (texts := _number_texts(values, column)) is None:
            results[index] = read_typed_column(values, column, reading, convert=convert)
        else:
            alike[column.type.name].append((index, texts, column))
    for members in alike.values():
        for group in in_groups(members, len(arrays[0])):
            indexes, own_texts, own_columns = zip(*group, strict=True)
            read = read_number_cells(own_texts, own_columns, convert=convert)
            results.update(zip(indexes, read, strict=True))
    return [results[index] for index in range(len(columns))]


def _number_texts(values: pa.Array, column: Column) -> pa.Array | None:
    """Return the texts of cells that are numbers or empty, if they are to stay numbers."""
    is_overruled = column.hints.declared == "jsonb" or is_demanded(column.hints)
    if values.type != CELLS or column.type.name == "text" or is_overruled:
        return None
    cell_types, texts = cell_parts(values)
    numbers = np.count_nonzero(cell_types == CellType.NUMBER.value)
    return texts if 0 < numbers == len(values) - values.null_count else None


def read_typed_column(
    values: pa.Array, column: Column, reading: Reading, *, convert: bool
) -> ReadColumn:
    """Read a column of a typed format, in which only null is NULL."""
    if pa.types.is_union(values.type):
        return _read_union(values, column, reading, convert)
    nulls = {}
    if reading.null and values.null_count < len(values):
        texts = as_texts(values)
        for null in reading.null:
            if (matches := equal_to(texts, null)).any():
                values, nulls[null] = with_nulls(values, matches), int(matches.sum())
    if values.type == CELLS and column.hints.declared == "jsonb":
        # Another file has nested values in this column, so this one's plain values are JSON too.
        values = cells_as_json(values)
    if values.type == CELLS:
        converted, counts = _read_cells(*cell_parts(values), column, reading, convert)
    elif is_demanded(column.hints) and column_type_for(values.type) in _WRITTEN_TYPES:
        converted, counts = _read_demanded(as_texts(values), column, reading)
    elif values.type == pa.string() and _must_parse_text(column):
        cell_types = to_numpy(values.is_valid(), bool) * CellType.STRING
        converted, counts = _read_cells(cell_types, values, column, reading, convert)
    else:
        converted, counts = read_typed(values, column, convert=convert)
    counts.nulls = nulls
    return converted, counts


def _read_union(values: pa.Array, column: Column, reading: Reading, convert: bool) -> ReadColumn:
    """Read the values of each type on their own, as if they came from different files."""
    totals, places, pieces = TypeCounts(), [], []
    for rows, some in by_type(values):
        piece, counts = read_typed_column(some, column, reading, convert=convert)
        totals.add(counts)
        places.append(rows)
        pieces.append(piece)
    return None if any(piece is None for piece in pieces) else in_row_order(places, pieces), totals


def _read_demanded(texts: pa.Array, column: Column, reading: Reading) -> ReadColumn:
    values, counts = read_demanded(texts, column.hints, reading.first_year)
    # The column is text for now if an earlier value did not fit, which will fail the load.
    return values if column.type.name == column.hints.wanted else None, counts


def _must_parse_text(column: Column) -> bool:
    """Return whether the user or the table overrules a format that declares values to be text."""
    return (column.hints.wanted or column.hints.expected or "text") != "text"


def _read_cells(
    cell_types: Array, texts: pa.Array, column: Column, reading: Reading, convert: bool
) -> ReadColumn:
    """Read the cells of each type on their own, and put the results back in order."""
    is_text = column.type.name == "text"
    totals, pieces, places = TypeCounts(), [], []
    for cell_type in map(CellType, np.flatnonzero(np.bincount(cell_types)).tolist()):
        if cell_type == CellType.EMPTY:
            continue
        rows = np.flatnonzero(cell_types == cell_type)
        some = texts.take(from_numpy(rows))
        converts = convert and not is_text
        if is_demanded(column.hints) and cell_type in _WRITTEN_CELLS:
            piece, counts = _read_demanded(some, column, reading)
        elif cell_type == CellType.UNTYPED:
            piece, counts = _read_strings(some, column, reading, converts, must_print_back=False)
        elif cell_type == CellType.STRING or (
            cell_type == CellType.TEXT and _must_parse_text(column)
        ):
            piece, counts = _read_strings(some, column, reading, converts)
        else:
            piece, counts = read_typed_cells(some, cell_type, column, convert=converts)
        totals.add(counts)
        pieces.append(piece)
        places.append(rows)
    if is_text:
        return texts, totals
    if any(piece is None for piece in pieces):
        return None, totals
    if not pieces:
        return pa.nulls(len(texts), ARROW_TYPES[column.type.name]), totals
    order = np.zeros(len(texts), np.int64)
    order[np.concatenate(places)] = np.arange(sum(map(len, places)))
    is_valid = cell_types != CellType.EMPTY
    return pa.concat_arrays(pieces).take(from_numpy(order, valid=is_valid)), totals


def _read_strings(
    values: pa.Array,
    column: Column,
    reading: Reading,
    convert: bool,
    *,
    must_print_back: bool = True,
) -> ReadColumn:
    """Infer a typed format's strings. Among numbers or dates, an empty one is a marker."""
    if column.type.is_settled:
        return None, TypeCounts(is_incomplete=True)
    candidates = _candidates(values, 1, column, reading)
    (counts,) = candidates.counts()
    if (
        blanks := len(values)
        - counts.present
        - sum(counts.markers.values())
        - counts.without_digits
    ):
        counts.markers[""] = blanks
    if must_print_back and NUMBER in counts.complete_fits():
        present = candidates.unflagged_values()
        counts.number_strings = examine_number_strings(present, reading.decimal_mark)
    return _convert(candidates, column) if convert else None, counts


def read_flags(values: pa.Array, column: Column, reading: Reading) -> pa.Array:
    """Return the values of the column's flags, given the column as its format has read it."""
    if values.type not in (CELLS, pa.string()) and not pa.types.is_union(values.type):
        return pa.nulls(len(values), pa.string())
    texts = as_texts(values).fill_null(scalar(""))
    flags = flags_of(texts, column.type)
    for null in reading.null:
        flags = with_nulls(flags, equal_to(texts, null))
    return flags


def _convert(candidates: Candidates, column: Column) -> pa.Array | None:
    kind = column.type
    return candidates.convert(kind.name, kind.spelling, flags_brackets=kind.flags_brackets)


def _candidates(
    values: pa.Array, column_count: int, column: Column, reading: Reading
) -> Candidates:
    allow_padding = column.hints.allows_padding
    return Candidates(
        values, column_count, allow_padding=allow_padding, first_year=reading.first_year
    )
