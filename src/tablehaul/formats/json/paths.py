"""The list of records within an API's answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tablehaul.documents.json_reader import JsonRecord, ValueReader
from tablehaul.errors import NoTable
from tablehaul.formats.contract import RecordsInDoubt

NO_OBJECTS = "JSON without a list of objects"

Path = tuple[str, ...]

_MAX_DEPTH = 8
_MAX_PATHS = 1_000


@dataclass
class Outline:
    """What an object holds, down to its arrays."""

    lists: dict[Path, int] = field(default_factory=dict)
    """Length of each array whose first item is an object, by path."""
    members: list[Path] = field(default_factory=list)
    is_geojson: bool = False

    def read(self, reader: ValueReader, path: Path = ()) -> None:
        """Consume the reader's next value, which lies at this path."""
        if len(path) < _MAX_DEPTH and reader.takes("{"):
            for key in reader.members():
                if len(self.members) < _MAX_PATHS or not path:
                    self.members.append((*path, key))
                self.read(reader, (*path, key))
        elif reader.takes("["):
            has_objects = reader.next_character() == "{"
            count = sum(1 for _ in reader.items())
            if has_objects and len(self.lists) < _MAX_PATHS:
                self.lists[path] = count
        else:
            self.is_geojson |= (reader.value().value, path) == ("FeatureCollection", ("type",))

    def record_path(self) -> Path:
        """Return the path of the records, or refuse the document if there are none or several.

        Of several lists, only one that is both the outermost and the longest is beyond doubt.
        """
        lists = self.lists
        if self.is_geojson and ("features",) in lists:
            return ("features",)
        if all(path[0] in ("error", "errors") or path[-1] == "errors" for path in lists):
            raise NoTable(NO_OBJECTS)
        # A list of fields, as ArcGIS and CKAN give, describes the records of another.
        lists = {path: count for path, count in lists.items() if path[-1] != "fields"} or lists
        outermost, *others = sorted(lists, key=len)
        if any(len(path) == len(outermost) or lists[path] > lists[outermost] for path in others):
            raise RecordsInDoubt("JSON", list(map(".".join, lists)))
        if outermost == ("errors",):
            raise NoTable(NO_OBJECTS)
        return outermost

    def left_out(self, records: Path) -> list[str]:
        """Return the members beside the path to the records, except GeoJSON's usual ones."""
        return [
            ".".join(path)
            for path in self.members
            if path[:-1] == records[: len(path) - 1]
            and path != records[: len(path)]
            and not (self.is_geojson and path in (("type",), ("name",), ("bbox",)))
        ]


@dataclass
class Parents:
    """The items of the outermost list that a path goes through, whose other fields are passed."""

    rest: str = ""
    """The path within each item."""
    fields: dict[str, None] = field(default_factory=dict)


def records_at(reader: ValueReader, path: str, parents: Parents) -> Iterator[JsonRecord]:
    """Consume the reader's next value, and yield the items of the list at a path within it.

    Keys are joined by dots or slashes. A number picks one item of an array; without one, the path
    goes on in each item.
    """
    if reader.takes("["):
        if not path:
            yield from reader.items()
            return
        picks_one = re.match(r"[0-9]+([./]|$)", path)
        parents.rest = parents.rest or ("" if picks_one else path)
        for place in reader.places():
            yield from _follow(reader, _after(path, str(place)) if picks_one else path, parents)
    elif path and reader.takes("{"):
        for key in reader.members():
            rest = _after(path, key)
            if rest is None and path == parents.rest and len(parents.fields) < _MAX_PATHS:
                parents.fields[key] = None
            yield from _follow(reader, rest, parents)
    elif isinstance((record := reader.value()).value, dict):
        yield record  # Some programs write a list of one record as that record.


def _follow(reader: ValueReader, rest: str | None, parents: Parents) -> Iterator[JsonRecord]:
    if rest is None:
        Outline().read(reader)  # This passes the value, without holding it whole.
    else:
        yield from records_at(reader, rest, parents)


def _after(path: str, key: str) -> str | None:
    """Return what follows this key in the path, or None if the path does not begin with it."""
    is_next = path.startswith(key) and path[len(key) : len(key) + 1] in ("", ".", "/")
    return path[len(key) + 1 :] if is_next else None
