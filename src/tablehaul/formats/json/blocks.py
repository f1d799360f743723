"""Blocks of JSON records, which are read as whole columns unless some record is unusual.

Either way gives the same cells. Only reading one by one gives rejects, with lines and reasons.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy, to_numpy
from tablehaul.columnar.cells import CellType
from tablehaul.documents.json_members import Members, split
from tablehaul.documents.json_reader import JsonRecord, Run, ValueReader
from tablehaul.layout.table_layout import MAX_COLUMNS

_LEAST_CHARACTERS = 40_000


class Field(NamedTuple):
    """The values of one key, in the rows of a block that have it."""

    rows: Array
    types: Array
    texts: pa.Array


Fields = dict[str, Field]
"""A block's fields. Those that begin in the same row are in the order of its keys."""


class Block(NamedTuple):
    """Successive records."""

    length: int
    fields: Callable[[], Fields | None]
    """Read them as columns if that is possible. Any thread may call this."""
    records: Callable[[], Iterator[JsonRecord]]


Piece = JsonRecord | Block


def listed_records(reader: ValueReader) -> Iterator[Piece]:
    """Yield the items of an array whose opening bracket has been consumed."""
    for item in reader.items():
        if isinstance(item, Run):
            block = Block(item.length, partial(_item_fields, item), item.records)
            yield from pieces_of(block, item)
        else:
            yield item


def pieces_of(block: Block, *runs: Run) -> Iterable[Piece]:
    """Return the block of these runs, or its records if they are too few to be worth columns."""
    return [block] if sum(run.size for run in runs) >= _LEAST_CHARACTERS else block.records()


def _item_fields(run: Run) -> Fields | None:
    return fields_of(run.members and split(run.members.texts, run.members.types, "{"))


def field_of(run: Run) -> Field | None:
    """Return a run's values, if they are read exactly."""
    if not (run.members and run.members.is_exact()):
        return None
    return Field(np.arange(run.length), run.members.types, run.members.texts)


def key_field(members: Members) -> Field:
    count = len(members.types)
    return Field(np.arange(count), np.full(count, CellType.STRING, np.uint8), members.keys)


def fields_within(field: Field) -> Fields | None:
    """Return the fields of a field's objects, or None if it has any other value but null."""
    is_filled = field.types != CellType.EMPTY
    texts = field.texts if is_filled.all() else field.texts.filter(from_numpy(is_filled))
    inner = fields_of(split(texts, field.types[is_filled], "{"))
    rows = field.rows[is_filled]
    return inner and {key: one._replace(rows=rows[one.rows]) for key, one in inner.items()}


def fields_of(members: Members | None) -> Fields | None:
    """Return the members of objects by key."""
    if not members:
        return None
    encoded = members.keys.dictionary_encode()
    if len(encoded.dictionary) > MAX_COLUMNS:
        return None
    codes = to_numpy(encoded.indices, np.int32).astype(np.int16)
    order = np.argsort(codes, kind="stable")
    return grouped(members, encoded.dictionary.to_pylist(), order, np.bincount(codes).tolist())


def grouped(members: Members, names: list[str], order: Array, sizes: list[int]) -> Fields:
    """Return a field for each name. In this order, the members come field after field."""
    rows = np.repeat(np.arange(len(members.bounds) - 1), np.diff(members.bounds))[order]
    types, texts = members.types[order], members.texts.take(from_numpy(order))
    spans = pairwise(accumulate(sizes, initial=0))
    return {
        name: Field(rows[start:end], types[start:end], texts.slice(start, end - start))
        for name, (start, end) in zip(names, spans, strict=True)
    }
