"""The key columns of a family's plans: a root's ids, and each child's link to its parent.

A child's link is taken from its parent's rows as they are finally read. So it has their type, and
the items of a parent that is dropped or rejected are dropped.
"""

import hashlib
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import Array, from_numpy
from tablehaul.errors import TablehaulError
from tablehaul.formats.spool.nested_table import NestedTable, Nesting
from tablehaul.infer.column import ColumnType, Hints
from tablehaul.messages import Message
from tablehaul.plan.batches import chunks_of, read_chunk
from tablehaul.plan.column_options import table_column_names
from tablehaul.plan.nested_spools import DIGEST
from tablehaul.plan.planning import sample_types
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import key_of
from tablehaul.records.files import StampedFile
from tablehaul.runtime import cache


def nesting_of(plan: Plan) -> Nesting | None:
    return next((table.nesting for table in _tables(plan)), None)


def added_columns(plan: Plan) -> list[str]:
    """Return the names of the key columns that tablehaul adds to a table of a family."""
    nesting = nesting_of(plan)
    return [column.name for column in plan.columns[: nesting.added]] if nesting else []


def family_key(plan: Plan) -> list[str]:
    """Return the names of the columns that tell apart the rows of a table of a family."""
    nesting = nesting_of(plan)
    assert nesting
    return added_columns(plan) or table_column_names(plan, nesting.key, "key")


def check_list_is_there(plan: Plan) -> None:
    """Fail if no record has a child's list."""
    if (nesting := nesting_of(plan)) and nesting.absence:
        raise TablehaulError(nesting.absence, Message.of("Correct {--unnest}."))


def as_member(plan: Plan) -> Plan:
    """Return a new plan with what its family needs, whatever --columns has picked."""
    if not (nesting := nesting_of(plan)):
        return plan
    if plan.picked:
        digest = [column.position for column in plan.columns if column.source_name == DIGEST]
        plan = plan.replace(picked=[*dict.fromkeys([*range(nesting.added), *plan.picked, *digest])])
    if nesting.parent:
        return plan.replace(name=f"{plan.name} ({nesting.path})")
    return with_ids_after(plan, 0)


def with_ids_after(plan: Plan, last: int) -> Plan:
    """Return a root's plan whose generated ids, if it has any, go on from this one."""
    parts = [
        part.replace(table=part.table.replace(offset=last + before))
        for part, before in zip(plan.parts, _rows_before(plan).values(), strict=True)
    ]
    return plan.replace(parts=parts, key=key_of(plan.key, last))


def linked(child: Plan, parent: Plan, is_taken: Array | None = None) -> Plan:
    """Return the plan of the items in the files of their parent's final plan.

    `is_taken` is a mask by row number of the parents that count, unless all do.
    """
    names, offsets = family_key(parent), _rows_before(parent)
    mask = None if is_taken is None else hashlib.sha256(is_taken.data).hexdigest()
    key = key_of("links", parent.resume_key, names, mask)
    links = cache.memoize(
        key, StampedFile, lambda folder: _write_keys(parent, is_taken, folder), lambda file: [file]
    )
    types = {column.name: column.type.name for column in parent.table_columns}
    columns = list(child.columns)
    for position, name in enumerate(names):
        hints = Hints(declared=types[name])
        columns[position] = columns[position].replace(hints=hints, type=ColumnType())
    return sample_types(
        child.replace(
            key=key_of(child.key, key),
            parts=[
                part.replace(table=part.table.replace(links=links, offset=offsets[part.table.name]))
                for part in child.parts
                if part.table.name in offsets
            ],
            columns=columns,
            required=sorted({0, *child.required}),
        )
    )


def lacks_links(plan: Plan) -> bool:
    """Return whether this is a child's plan that cannot be read until it is `linked`."""
    return any(table.nesting.parent and not table.links for table in _tables(plan))


def record_count(plan: Plan) -> int:
    """Return how many well-formed records a table of a family has."""
    return sum(table.rows for table in _tables(plan))


def _tables(plan: Plan) -> list[NestedTable]:
    return [part.table for part in plan.parts if isinstance(part.table, NestedTable)]


def _rows_before(plan: Plan) -> dict[str, int]:
    tables = _tables(plan)
    sums = accumulate((table.rows for table in tables), initial=0)
    return {table.name: before for table, before in zip(tables, sums, strict=False)}


def _write_keys(plan: Plan, is_taken: Array | None, folder: Path) -> StampedFile:
    """Write a row for each well-formed record: its key, or nulls if it is not loaded."""
    names, path = family_key(plan), folder / "links"
    with pa.ipc.new_file(path, pa.schema(map(plan.arrow_schema.field, names))) as file:
        for chunk in chunks_of(plan.replace(numbers_rows=True)):
            batch = read_chunk(chunk)
            assert batch.rows is not None
            assert batch.numbers is not None
            indexes = np.full(chunk.part.table.count_rows(chunk.range, plan.reading), -1)
            indexes[batch.numbers - chunk.first_row] = np.arange(len(batch.numbers))
            is_loaded = indexes >= 0
            if is_taken is not None:
                is_loaded &= is_taken[chunk.first_row :][: len(indexes)]
            file.write_batch(batch.rows.select(names).take(from_numpy(indexes, valid=is_loaded)))
    return StampedFile.of(path)
