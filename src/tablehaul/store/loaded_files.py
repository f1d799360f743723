"""This module records which files a table has, so that an append takes each only once."""

import hashlib
from collections import defaultdict
from typing import IO, Any, NamedTuple

from sqlalchemy import Connection, select

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import key_of
from tablehaul.store import catalog, ledger
from tablehaul.store.catalog import Target
from tablehaul.store.database import Database, run

# A file's records are recognised by their size, and by this much of their start and of their end.
_END_BYTES = 1 << 16


class Mark(NamedTuple):
    """A Mark is what the ledger keeps of a loaded file, to know it or its records again."""

    name: str
    sha256: str
    first_row: str
    """This is the checksum of the first record's text."""
    size: int
    """The records' text has this many bytes."""
    ends: str
    """This is the checksum of that text's two ends."""


def marks_in(connection: Connection, target: Target) -> list[Mark]:
    """Return the marks of the files whose rows the table has. An emptied table has none."""
    relation = catalog.describe(connection, target)
    if not relation or not run(connection, f"SELECT FROM {target.sql} LIMIT 1").rowcount:
        return []
    query = select(*(ledger.files.c[name] for name in Mark._fields))
    is_current = ledger.files.c.load_id.in_(ledger.current_load_ids(relation.oid))
    return [Mark(*row) for row in connection.execute(query.where(is_current))]


def loaded_checksums(target: Target) -> list[str]:
    """Return the checksums of the files whose rows the table has, so they need not be planned."""
    with Database().connect() as connection:
        return sorted({mark.sha256 for mark in marks_in(connection, target)})


def record(connection: Connection, load_id: int, plan: Plan) -> None:
    """Enter the marks of the plan's files in the ledger."""
    entries: list[dict[str, Any]] = [
        {"load_id": load_id, **_mark(table)._asdict()} for table in plan.source_tables
    ]
    connection.execute(ledger.files.insert(), entries)


def without_loaded(plan: Plan, marks: list[Mark], table: str, *, force: bool) -> Plan | None:
    """Return the plan without the files that have these marks, or None if none is left.

    A file that begins with the rows of a marked one is refused, unless `force` is true.
    """
    checksums = {mark.sha256 for mark in marks}
    by_first_row = defaultdict(list)
    for mark in marks:
        by_first_row[mark.first_row].append(mark)
    new = set()
    unknown = [(_mark(one), one) for one in plan.source_tables if one.sha256 not in checksums]
    for own, source in sorted(unknown, key=lambda pair: pair[0].size):
        if own.sha256 in checksums:
            continue
        begun = [mark for mark in by_first_row[own.first_row] if _begins_with(source, mark)]
        # Under another title, the rows of a small file are still known to be the very same.
        if any(mark.size == own.size <= 2 * _END_BYTES for mark in begun):
            continue
        if begun and not force:
            raise TablehaulError(
                f"{own.name} begins with the rows of {begun[-1].name}, so {table} would have"
                " them twice.",
                "For a cumulative export, pass --mode merge and --key, or --mode replace; to append"
                " it all the same, pass --force.",
            )
        new.add(own.name)
        checksums.add(own.sha256)
        by_first_row[own.first_row].append(own)
    if len(new) == len(plan.source_tables):
        return plan
    if new and plan.origin:
        raise TablehaulError(
            f"Some of the rows of {plan.name} were appended meanwhile, or are there twice.",
            "Run again, or pick files with --select.",
        )
    parts = [part for part in plan.parts if part.table.name in new]
    return plan.replace(parts=parts, key=key_of(plan.key, sorted(new))) if new else None


def _mark(table: SourceTable) -> Mark:
    with table.open_record_text() as (file, start, end):
        file.seek(max(start, end - _END_BYTES))
        tail = file.read(end - file.tell())
        # The last line end is left out, since a longer file may have one where this has none.
        size = end - start - len(tail) + len(tail.rstrip(b"\r\n"))
        file.seek(start)
        first_row = (file.read(min(size, 1024)).splitlines() or [b""])[0]
        digest = hashlib.sha256(first_row).hexdigest()
        return Mark(table.name, table.sha256, digest, size, _hash_ends(file, start, size))


def _hash_ends(file: IO[bytes], start: int, size: int) -> str:
    digest = hashlib.sha256()
    for offset in (0, max(0, size - _END_BYTES)):
        file.seek(start + offset)
        digest.update(file.read(min(size, _END_BYTES)))
    return digest.hexdigest()


def _begins_with(table: SourceTable, mark: Mark) -> bool:
    """Return whether the table's first records are those of the marked file."""
    with table.open_record_text() as (file, start, end):
        if not 0 < mark.size <= end - start:
            return False
        return _hash_ends(file, start, mark.size) == mark.ends and file.read(1) in b"\r\n"
