"""Finding and reading of the elements that are an XML document's records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tablehaul.documents.xml_events import End, Event, Start, too_long
from tablehaul.errors import NoTable
from tablehaul.formats.contract import NoRecords, RecordsInDoubt, no_records_at
from tablehaul.options import MAX_RECORD_BYTES

Path = tuple[str, ...]
"""Element names from the root down, or from a record down."""

TEXT = "#text"
"""Key of an element's own text. An attribute's key begins with @."""

_MAX_PATHS = 20_000
# An element such as <field name="Year"> goes by the name that it is given.
_GENERIC_ELEMENTS = {"field", "column", "property"}


class Outline:
    """What one pass shows about each path in the document."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.paths: Counter[Path] = Counter()
        self.repeated: set[Path] = set()
        """Paths that occur more than once within one parent."""
        self.values: dict[Path, None] = {}
        """Paths, in document order, that end in an attribute or in an element's own text."""
        self._parents: set[Path] = set()
        stack: list[tuple[Path, set[str]]] = [((), set())]
        for event in events:
            path, children = stack[-1]
            if isinstance(event, Start):
                name, attributes, _ = _named(event)
                self._parents.add(path)
                path = (*path, name)
                if name in children:
                    self.repeated.add(path)
                children.add(name)
                stack.append((path, set()))
                self.paths[path] += 1
                for key in attributes:
                    self.values[*path, f"@{key}"] = None
                    self._parents.add(path)
                if len(self.paths) + len(self.values) > _MAX_PATHS:
                    raise NoTable(f"XML with more than {_MAX_PATHS:,} kinds of element")
            elif isinstance(event, End):
                stack.pop()
            elif not event.isspace():
                self.values[*path, TEXT] = None

    def record_path(self, given: str | None) -> Path:
        """Return the path that ends as the `given` one, or else the one of repeated elements."""
        lists = [path for path in self.paths if path in self.repeated and path in self._parents]
        found = [p for p in lists if not any(p[:n] in self.repeated for n in range(len(p)))]
        found = [path for path in found if path[-1] != "link"] or found  # A feed has links too.
        if given:
            ending = re.sub("[./]+", ".", f".{given}").rstrip(".")
            usual, found = found, [p for p in self.paths if f".{dotted(p)}".endswith(ending)]
            if not found:
                raise no_records_at("XML", given, list(map(dotted, usual)))
        if len(found) > 1:
            raise RecordsInDoubt("XML", list(map(dotted, found)))
        if not found:
            raise NoRecords("XML without repeated records")
        return found[0]

    def take_as_lists(self, record: Path, given: list[str]) -> None:
        """Count the elements at these paths as repeated, although each record may have only one."""
        inner = (path for path in self.paths if path[:-1][: len(record)] == record)
        paths = {_letters(dotted(path[len(record) :])): path for path in inner}
        for text in map(_letters, given):
            # The path may have its table's name in front.
            if path := paths.get(text) or paths.get(text.partition(".")[2]):
                self.repeated.add(path)

    def columns(self, record: Path) -> dict[Path, bool]:
        """Return the path of each value within a record, and whether it is a repeated element's."""
        columns: dict[Path, bool] = {}
        empty = (path for path in self.paths if path not in self._parents)
        places = {path: place for place, path in enumerate(self.paths)}
        values = self.values | {(*path, TEXT): None for path in empty}
        for path in sorted(values, key=lambda path: places[path[:-1]]):
            if path[: len(record)] == record:
                lengths = range(len(record) + 1, len(path))
                end = next((n for n in lengths if path[:n] in self.repeated), None)
                columns[path[len(record) : end]] = end is not None
        return columns

    def left_out(self, record: Path) -> list[str]:
        """Return where the document has values outside its records."""
        return [dotted(path) for path in self.values if path[: len(record)] != record]


def dotted(path: Path) -> str:
    """Return a path as --records and the columns' names spell it."""
    return ".".join(part.removeprefix("@") for part in path if part != TEXT)


def _letters(path: str) -> str:
    return re.sub(r"[^\w.]|_", "", path.lower())


def read_records(name: str, events: Iterable[Event], record: Path) -> Iterator[dict[str, Any]]:
    """Yield each record as a dict of its attributes, its text, and its lists of children."""
    path: list[str] = []
    open_elements: list[tuple[dict[str, Any], list[str]]] = []
    start = 0
    for event in events:
        if isinstance(event, Start):
            tag, attributes, _ = _named(event)
            path.append(tag)
            if open_elements or tuple(path) == record:
                element = {f"@{key}": value.strip() for key, value in attributes.items()}
                if open_elements:
                    open_elements[-1][0].setdefault(tag, []).append(element)
                open_elements.append((element, []))
        elif isinstance(event, End):
            path.pop()
            if open_elements:
                ended, pieces = open_elements.pop()
                if text := "".join(pieces).strip():
                    ended[TEXT] = text
                if event.offset - start > MAX_RECORD_BYTES:
                    raise too_long(name)
                if not open_elements:
                    yield ended
            start = start if open_elements else event.offset
        elif open_elements:
            open_elements[-1][1].append(event)


def _named(start: Start) -> Start:
    if start.name not in _GENERIC_ELEMENTS or not start.attributes.get("name"):
        return start
    others = {key: value for key, value in start.attributes.items() if key != "name"}
    return Start(start.attributes["name"].lstrip("@#"), others)
