"""Which files a table already holds, so that an append takes each once."""

import hashlib
from collections import defaultdict
from typing import IO, Any, NamedTuple

from sqlalchemy import Connection, select

from tablehaul.errors import TablehaulError
from tablehaul.plan.table_plan import Part, Plan
from tablehaul.records.base import key_of
from tablehaul.store import catalog, ledger
from tablehaul.store.catalog import Target
from tablehaul.store.database import Database, run
from tablehaul.unpack.contents import DataFile

# Rows are recognised by this much of their start and of their end, and by their size.
_END_BYTES = 1 << 16


class Mark(NamedTuple):
    name: str
    sha256: str
    first_row: str
    size: int
    ends: str


def marks_in(connection: Connection, target: Target) -> list[Mark]:
    """A table that was emptied holds none."""
    relation = catalog.describe(connection, target)
    if not relation or not run(connection, f"SELECT FROM {target.sql} LIMIT 1").rowcount:
        return []
    query = select(*(ledger.files.c[name] for name in Mark._fields))
    return [
        Mark(*row)
        for row in connection.execute(
            query.where(ledger.files.c.load_id.in_(ledger.current(relation.oid)))
        )
    ]


def new_files(target: Target, files: list[DataFile]) -> list[DataFile]:
    """Those to plan. The load looks again in its turn, so one is left even if none is new."""
    with Database().connect() as connection:
        known = {mark.sha256 for mark in marks_in(connection, target)}
    new = {data.sha256: data for data in reversed(files) if data.sha256 not in known}
    return list(new.values()) or files[-1:]


def record(connection: Connection, load_id: int, plan: Plan) -> None:
    entries: list[dict[str, Any]] = [
        {"load_id": load_id, **_mark(part)._asdict()} for part in plan.sources
    ]
    connection.execute(ledger.files.insert(), entries)


def unseen(plan: Plan, marks: list[Mark], table: str, *, force: bool) -> Plan | None:
    """The plan without the files whose rows the table has, or nothing if that is all of them."""
    checksums = {mark.sha256 for mark in marks}
    by_first_row = defaultdict(list)
    for mark in marks:
        by_first_row[mark.first_row].append(mark)
    new = set()
    for part in sorted(plan.sources, key=lambda part: part.size):
        own = _mark(part)
        if own.sha256 in checksums:
            continue
        begun = [mark for mark in by_first_row[own.first_row] if _begins_with(part, mark)]
        # Under another title, the rows of a small file are still known to be the very same.
        if any(mark.size == own.size <= 2 * _END_BYTES for mark in begun):
            continue
        if begun and not force:
            raise TablehaulError(
                f"{part.name} begins with the rows of {begun[-1].name}, so {table} would have"
                " them twice.",
                "For a cumulative export, pass --mode merge and --key, or --mode replace; to append"
                " it all the same, pass --force.",
            )
        new.add(part.name)
        checksums.add(own.sha256)
        by_first_row[own.first_row].append(own)
    if len(new) == len(plan.sources):
        return plan
    if new and plan.origin:
        raise TablehaulError(
            f"Some of the rows of {plan.name} were appended meanwhile, or are there twice.",
            "Run again, or pick files with --select.",
        )
    parts = [part for part in plan.parts if part.name in new]
    return plan.replace(parts=parts, key=key_of(plan.key, sorted(new))) if new else None


def _mark(part: Part) -> Mark:
    """The last line end is left out, since a longer file may have one where this has none."""
    with part.text.file.path.open("rb") as file:
        file.seek(max(part.start, part.end - _END_BYTES))
        tail = file.read(part.end - file.tell())
        size = part.size - len(tail) + len(tail.rstrip(b"\r\n"))
        file.seek(part.start)
        first_row = (file.read(min(size, 1024)).splitlines() or [b""])[0]
        digest = hashlib.sha256(first_row).hexdigest()
        return Mark(part.name, part.sha256, digest, size, _ends(file, part.start, size))


def _ends(file: IO[bytes], start: int, size: int) -> str:
    digest = hashlib.sha256()
    for offset in (0, max(0, size - _END_BYTES)):
        file.seek(start + offset)
        digest.update(file.read(min(size, _END_BYTES)))
    return digest.hexdigest()


def _begins_with(part: Part, mark: Mark) -> bool:
    if not 0 < mark.size <= part.size:
        return False
    with part.text.file.path.open("rb") as file:
        return _ends(file, part.start, mark.size) == mark.ends and file.read(1) in b"\r\n"
