"""One column made of several whose Arrow types may differ. Each value keeps its type."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy, to_numpy


def interleaved(columns: list[pa.Array]) -> pa.Array:
    """Return the values of equally long columns row by row, as a union if their types differ."""
    kinds = list(dict.fromkeys(c.type for c in columns if c.type != pa.null())) or [pa.null()]
    count = len(columns[0])
    groups: list[list[pa.Array]] = [[] for _ in kinds]
    codes, starts = [], []
    for column in columns:
        values = pa.nulls(count, kinds[0]) if column.type == pa.null() else column
        codes.append(code := kinds.index(values.type))
        starts.append(len(groups[code]) * count)
        groups[code].append(values)
    children = list(map(pa.concat_arrays, groups))
    offsets = from_numpy(np.add.outer(np.arange(count), starts).astype(np.int32).ravel())
    if len(kinds) == 1:
        return children[0].take(offsets)
    return pa.UnionArray.from_dense(
        from_numpy(np.tile(np.array(codes, np.int8), count)), offsets, children
    )


def by_type(union: pa.Array) -> Iterator[tuple[Array, pa.Array]]:
    """Yield the rows and the values of each of a union's types."""
    codes, offsets = to_numpy(union.type_codes, np.int8), to_numpy(union.offsets, np.int32)
    for code in range(union.type.num_fields):
        rows = np.flatnonzero(codes == code)
        yield rows, union.field(code).take(from_numpy(offsets[rows]))


def in_row_order(rows: list[Array], pieces: list[pa.Array]) -> pa.Array:
    """Put pieces of one type, each with the rows that it came from, together again."""
    return pa.concat_arrays(pieces).take(
        from_numpy(np.argsort(np.concatenate(rows), kind="stable"))
    )
