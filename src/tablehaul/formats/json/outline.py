"""Choice of the table within a JSON document, such as an API's answer."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from tablehaul.documents.json_nodes import MAX_MEMBERS, Node
from tablehaul.errors import NoTable
from tablehaul.formats.contract import RecordsInDoubt
from tablehaul.formats.json.shapes import NAMES_KEY, column_arrays, names_of, table_in

NO_OBJECTS = "JSON without a list of objects"

Path = tuple[str, ...]

_MAX_DEPTH = 8
# Up to this many objects that are alike may be sections, such as train and test, and not records.
_MOST_SECTIONS = 5


class Outline:
    """The arrays and objects of a document, down to its tables."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._tables: list[Path] = []
        """The objects that hold a table, with a member for each column or for each record."""
        self._nodes = dict(islice(self._walk(), MAX_MEMBERS))
        self.arrays = {path: node for path, node in self._nodes.items() if node.is_array}

    def _walk(self) -> Iterator[tuple[Path, Node]]:
        """Yield the outermost first."""
        waiting: deque[tuple[Path, Node]] = deque([((), self._root)])
        while waiting:
            path, node = waiting.popleft()
            yield path, node
            if node.is_object and table_in(node):
                self._tables.append(path)
                if node.count > _MOST_SECTIONS and not column_arrays(node):
                    continue
            if len(path) < _MAX_DEPTH:
                members = node.members.items()
                waiting += (((*path, key), one) for key, one in members if one.kind in "[{")

    @cached_property
    def lists(self) -> list[Path]:
        """Paths of the lists of objects."""
        return [path for path, node in self.arrays.items() if node.is_list_of("{")]

    @cached_property
    def _rows(self) -> list[Path]:
        return [path for path, node in self.arrays.items() if node.is_list_of("[")]

    @cached_property
    def _names(self) -> dict[Path, list[str]]:
        """The column names of each list of arrays that has some."""
        return {path: names for path in self._rows if (names := self.names_at(path))}

    @property
    def paths(self) -> list[str]:
        """Paths of all that may be a table, as --records takes them."""
        return [dotted(path) for path in (*self.lists, *self._rows, *self._tables)]

    def names_at(self, rows: Path) -> list[str] | None:
        """Return the column names for a list of arrays, from the nearest list that has them."""
        if rows not in self.arrays:
            return None

        def distance(path: Path) -> int:
            return sum(path[:length] != rows[:length] for length in range(len(rows)))

        others = sorted((path for path in self.arrays if path != rows), key=distance)
        return names_of(self.arrays[rows], ((path[-1], self.arrays[path]) for path in others))

    def index_at(self, rows: Path) -> Node | None:
        """Return the labels that pandas writes beside a list of arrays."""
        index = self.arrays.get((*rows[:-1], "index")) if rows[-1] != "index" else None
        return index if index and index.count == self.arrays[rows].count else None

    def is_list(self, path: Path) -> bool:
        """Return whether a list has named values. A file's settings may have any other shape."""
        return path in self.lists or path in self._names

    def record_path(self) -> Path:
        """Return the path of the records, or refuse the document if there are none or several.

        Of several tables, only one that is both the outermost and the longest is beyond doubt.
        """
        if ("features",) in self.lists and self._is_geojson:
            return ("features",)
        paths = self._listed_candidates() or self._other_candidates()
        if all(map(_is_error, paths)):
            raise NoTable(NO_OBJECTS)
        outermost, *others = sorted(paths, key=len)
        count = self._nodes[outermost].count
        if any(len(path) == len(outermost) or self._nodes[path].count > count for path in others):
            raise RecordsInDoubt("JSON", list(map(dotted, paths)))
        if outermost == ("errors",):
            raise NoTable(NO_OBJECTS)
        return outermost

    def _listed_candidates(self) -> list[Path]:
        """Return the lists of objects and of named arrays, but not those that describe another."""
        if named := list(self._names):
            beside = (path for path in self.lists if len(path) <= len(named[0]))
            return named + [path for path in beside if not NAMES_KEY.fullmatch(path[-1])]
        # Even where no record follows, a list of columns is not the table.
        depths = [len(p) for p, node in self.arrays.items() if p in self._rows or not node.count]
        paths = [
            path
            for path in self.lists
            if not (NAMES_KEY.fullmatch(path[-1]) and depths and depths[0] <= len(path))
        ]
        return [path for path in paths if path[-1] != "fields"] or paths

    def _other_candidates(self) -> list[Path]:
        """Return the tables of other shapes, if they are most of the document."""
        found = [*self._tables, *self._rows]
        paths = [path for path in found if not any(path[:n] in found for n in range(len(path)))]
        if 2 * sum(self._nodes[path].size for path in paths) < self._root.size:
            return []
        # An answer's links must not pass for its records on a day when it has none.
        depth = min(map(len, paths))
        empty = (path for path, node in self.arrays.items() if not node.count)
        rivals = [path for path in empty if len(path) <= depth and not _is_error(path)]
        if rivals or len(paths) > 1:
            raise RecordsInDoubt("JSON", list(map(dotted, paths + rivals)))
        return paths

    @cached_property
    def _is_geojson(self) -> bool:
        kind = self._root.members.get("type")
        return kind is not None and kind.kind == '"' and kind.value() == "FeatureCollection"

    def left_out(self, records: Path) -> list[str]:
        """Return the members beside the path to the records, except those that describe them."""
        own = {records[:length] for length in range(len(records) + 1)}
        holders = [records[:length] for length in range(len(records))]
        if self._is_geojson:
            own |= {("type",), ("name",), ("bbox",)}
        if columns := column_arrays(self._nodes[records]):
            holders.append(records)
            own |= {(*records, key) for key in columns}
        beside = [(*path, key) for path in holders for key in self._nodes[path].members]
        if records in self._names:
            own |= {path for path in beside if NAMES_KEY.fullmatch(path[-1])}
            if self.index_at(records):
                own.add((*records[:-1], "index"))
        return [dotted(path) for path in beside if path not in own]


def dotted(path: Path) -> str:
    return ".".join(path) or "."


def _is_error(path: Path) -> bool:
    return path[:1] in (("error",), ("errors",)) or path[-1:] == ("errors",)
