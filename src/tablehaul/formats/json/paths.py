"""The records at a path within a JSON document."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tablehaul.documents.json_nodes import MAX_MEMBERS, Node
from tablehaul.documents.json_reader import ValueReader
from tablehaul.formats.json.blocks import Piece, listed_records
from tablehaul.formats.json.outline import Outline, Path
from tablehaul.formats.json.shapes import named_rows, table_in


@dataclass
class Parents:
    """The items of the outermost list that a path goes through, whose other fields are passed."""

    rest: str = ""
    """The path within each item."""
    fields: dict[str, None] = field(default_factory=dict)


class _Scope(NamedTuple):
    """The outermost object around a value that no array parts from it."""

    start: ValueReader
    path: Path
    """The keys from there to the value."""


def records_at(
    reader: ValueReader, path: str, parents: Parents, scope: _Scope | None = None
) -> Iterator[Piece]:
    """Consume the reader's next value, and yield the records of the table at a path within it.

    Keys are joined by dots or slashes. A number picks one item of an array; without one, the path
    goes on in each item.
    """
    first = reader.next_character()
    if not path:
        yield from _records_here(reader, scope)
    elif reader.takes("["):
        picks_one = re.match(r"[0-9]+([./]|$)", path)
        parents.rest = parents.rest or ("" if picks_one else path)
        for place in reader.places():
            yield from _follow(reader, _after(path, str(place)) if picks_one else path, parents)
    elif first == "{":
        start, keys = scope or (reader.fork(), ())
        reader.takes("{")
        for key in reader.members():
            rest = _after(path, key)
            if rest is None and path == parents.rest and len(parents.fields) < MAX_MEMBERS:
                parents.fields[key] = None
            yield from _follow(reader, rest, parents, _Scope(start, (*keys, key)))
    else:
        reader.skip()


def _follow(
    reader: ValueReader, rest: str | None, parents: Parents, scope: _Scope | None = None
) -> Iterator[Piece]:
    if rest is None:
        reader.skip()
    else:
        yield from records_at(reader, rest, parents, scope)


def _records_here(reader: ValueReader, scope: _Scope | None) -> Iterator[Piece]:
    """Consume the reader's next value, and yield its records."""
    ahead = reader.fork()
    if not ahead.takes("["):
        if (node := Node(reader)).is_object:
            # Some programs write a list of one record as that record.
            yield from table_in(node) or [ahead.value()]
        return
    if scope and ahead.next_character() == "[":
        outline = Outline(Node(scope.start.fork()))
        if names := outline.names_at(scope.path):
            yield from named_rows(Node(reader), names, outline.index_at(scope.path))
            return
    reader.takes("[")
    yield from listed_records(reader)


def _after(path: str, key: str) -> str | None:
    """Return what follows this key in the path, or None if the path does not begin with it."""
    is_next = path.startswith(key) and path[len(key) : len(key) + 1] in ("", ".", "/")
    return path[len(key) + 1 :] if is_next else None
