"""A value within a JSON file, whose content is read only on demand."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

from tablehaul.documents.json_reader import ValueReader

# This is more than a table can have columns.
MAX_MEMBERS = 2_000


class Node:
    """An array, an object or a plain value, of any size."""

    def __init__(self, reader: ValueReader) -> None:
        """Consume the reader's next value."""
        self._start = start = reader.fork()
        first = start.next_character()
        self.is_array, self.is_object = first == "[", first == "{"
        self.kind = {"f": "t"}.get(first, first) if first in '[{"tfn' else "0"
        """A character that is the same for all values of one JSON type."""
        self.count = reader.skip()
        """Number of its items or members."""
        self.size = reader.consumed - start.consumed
        """Number of its characters."""

    def inside(self) -> ValueReader:
        """Return a reader at the array's first item, or the object's first key."""
        reader = self._start.fork()
        reader.takes(self.kind)
        return reader

    @cached_property
    def members(self) -> dict[str, "Node"]:
        """The first members of an object."""
        reader = self.inside()
        keys = islice(reader.members(), MAX_MEMBERS) if self.is_object else ()
        return {key: Node(reader) for key in keys}

    def is_list_of(self, opening: str) -> bool:
        """Return whether it is an array whose first item opens with this bracket."""
        return self.is_array and self.inside().next_character() == opening

    def value(self) -> Any:
        return self._start.fork().value().value

    def items(self) -> Iterator[Any]:
        """Yield an array's values."""
        return chain.from_iterable(self._start.fork().runs())

    def pairs(self) -> Iterator[tuple[str, Any]]:
        """Yield an object's keys and values."""
        return chain.from_iterable(map(dict.items, self._start.fork().runs()))
