"""A value within a JSON file, whose content is read only on demand."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from tablehaul.documents.json_reader import Run, ValueReader

# This is more than a table can have columns.
MAX_MEMBERS = 2_000
# The members of a run may be this many times as long as the average.
_SLACK = 4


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

    def runs(self, length: int) -> Iterator[Run]:
        """Yield its items or members in runs of this length, of which the last may be shorter."""
        reader = self.inside()
        for done in range(0, self.count, length):
            count = min(length, self.count - done)
            yield reader.take(self.kind, count, _SLACK * self.size * count // self.count)

    def items(self) -> Iterator[Any]:
        """Yield an array's values."""
        reader = self.inside()
        return (reader.value().value for _ in reader.places())
