"""Taking a nested record apart into a flat row and its lists."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, listed

VALUE = "value"
"""Name of the field for a list's item that is no object."""

Row = dict[str, Any]
Lists = dict[str, list[Any]]


class ListOnTheWay(Exception):
    """A path leads through a list that is not among those to be taken out."""

    def __init__(self, path: str) -> None:
        self.path = path


class Splitter:
    """The division of records. A path is its keys, each as `spell` gives it, joined by dots."""

    def __init__(
        self,
        lists: Collection[str],
        spell: Callable[[str], str],
        *,
        flattens: Callable[[str], bool],
    ) -> None:
        """Take out the `lists`, and spread each object for whose name `flattens` holds."""
        self._lists, self._spell, self._flattens = set(lists), spell, flattens
        self._ways = {path[:n] for path in lists for n, mark in enumerate(path) if mark == "."}
        self.met: set[str] = set()
        """The lists at whose paths some record has had a list, an object or null."""

    def split(self, record: Any, path: str = "") -> tuple[Row, Lists]:
        """Return the fields and the lists of a record, or of an item of the list at `path`."""
        row: Row = {}
        lists: Lists = {}
        if isinstance(record, dict):
            self._walk(record, "", path and f"{path}.", row, lists)
        elif record is not None:
            row[VALUE] = record
        return row, lists

    def _walk(self, fields: Row, prefix: str | None, way: str, row: Row, lists: Lists) -> None:
        """Add an object's fields to a row. Without a `prefix`, the object stays as it is."""
        for key, value in fields.items():
            name, path = f"{prefix or ''}{key}", way + self._spell(key)
            if path in self._lists:
                # Some programs write a list of one item as that item.
                items = value if isinstance(value, list) else [] if value is None else [value]
                lists.setdefault(path, []).extend(items)
                if value is None or isinstance(value, dict | list):
                    self.met.add(path)
                continue
            if isinstance(value, dict):
                if prefix is not None and self._flattens(name):
                    if value:
                        self._walk(value, f"{name}.", f"{path}.", row, lists)
                        continue
                    value = None
                elif path in self._ways:
                    whole, value = value, {}
                    self._walk(whole, None, f"{path}.", value, lists)
            elif path in self._ways and isinstance(value, list):
                raise ListOnTheWay(path)
            if name in row:
                raise TablehaulError(
                    f"A record has {listed([name])} both as a key and within an object.",
                    Message.of("Keep the object whole with {--type:COLUMN=jsonb}."),
                )
            row[name] = value


def list_paths(value: Any, path: str) -> Iterator[str]:
    """Yield the path of each list in a value that lies at this path."""
    if isinstance(value, list):
        yield path
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items() if isinstance(item, dict) else ():
            yield from list_paths(inner, f"{path}.{key}")
