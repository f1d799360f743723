"""The paths of an XML document, from which its records and their columns follow."""

import re
from xml.etree.ElementTree import Element

from tablehaul.documents.xml_parser import MARKUP_ATTRIBUTE, MAX_DEPTH, too_deep
from tablehaul.documents.xml_tree import local_name
from tablehaul.errors import NoTable
from tablehaul.formats.contract import NoRecords, RecordsInDoubt, no_records_at

Path = tuple[str, ...]
"""Element names from the root down, or from a record down."""

TEXT = "#text"
"""Key of an element's text. An attribute's key begins with @."""

_MAX_PATHS = 20_000
# An element such as <field name="Year"> goes by the name that it is given.
_GENERIC_ELEMENTS = {"field", "column", "property"}


def name_of(element: Element) -> str:
    name = local_name(element.tag)
    if name in _GENERIC_ELEMENTS and (given := element.get("name")):
        return given.lstrip("@#")
    return name


class Node:
    """What the elements at one path have, taken together."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.children: dict[str, Node] = {}
        self.by_tag: dict[str, Node] = {}
        """The children whose tag alone gives their name."""
        self.values: dict[str, None] = {}
        """Keys of the attributes and the text, in document order."""
        self.is_repeated = False
        """Whether it occurs more than once within one parent."""
        self.is_mixed = False
        """Whether some element has both text and children."""

    @property
    def is_parent(self) -> bool:
        return bool(self.children or self.values.keys() - {TEXT})


def attribute_key(element: Element, name: str) -> str | None:
    """Return the key of an element's attribute, or None if that is no value."""
    is_name = name == "name" and local_name(element.tag) in _GENERIC_ELEMENTS and element.get(name)
    return None if is_name or MARKUP_ATTRIBUTE.match(name) else f"@{name}"


class Outline:
    """What one pass shows about each path in the document."""

    def __init__(self) -> None:
        self.paths: dict[Path, Node] = {}
        self.changes = 0
        """A count that grows with each new fact."""
        self._size = 0
        self._top = Node(())

    def add(self, top: Element) -> None:
        """Note a tree, which may have grown and been pruned since the last call."""
        self._add_children(top, self._top)

    def _add_children(self, element: Element, parent: Node) -> None:
        """Note all that lies within an element. Noting it twice changes nothing."""
        seen, by_tag = set(), parent.by_tag
        for child in element:
            node = by_tag.get(child.tag) or self._node(child, parent)
            if not node.is_repeated:
                if node in seen:
                    node.is_repeated = True
                    self.changes += 1
                seen.add(node)
            for name in child.keys():  # noqa: SIM118
                if f"@{name}" not in node.values and (key := attribute_key(child, name)):
                    self._add_value(node, key)
            if len(child):
                if (text := child.text) and not text.isspace():
                    self._add_mixed(node)
                self._add_children(child, node)
            elif TEXT not in node.values and (text := child.text) and not text.isspace():
                self._add_value(node, TEXT)
            if (text := child.tail) and not text.isspace():
                self._add_mixed(parent)

    def _node(self, element: Element, parent: Node) -> Node:
        name = name_of(element)
        if not (node := parent.children.get(name)):
            node = Node((*parent.path, name))
            if len(node.path) > MAX_DEPTH:
                raise too_deep()
            parent.children[name] = self.paths[node.path] = node
            self._count()
        if local_name(element.tag) not in _GENERIC_ELEMENTS:
            parent.by_tag[element.tag] = node
        return node

    def _add_mixed(self, node: Node) -> None:
        self.changes += not node.is_mixed
        node.is_mixed = True
        if TEXT not in node.values:
            self._add_value(node, TEXT)

    def _add_value(self, node: Node, key: str) -> None:
        node.values[key] = None
        self._count()

    def _count(self) -> None:
        self.changes += 1
        self._size += 1
        if self._size > _MAX_PATHS:
            raise NoTable(f"XML with more than {_MAX_PATHS:,} kinds of element")

    def record_path(self, given: str | None) -> Path:
        """Return the path that ends as the `given` one, or else the one of repeated elements."""
        repeated = {path for path, node in self.paths.items() if node.is_repeated}
        lists = [path for path, node in self.paths.items() if node.is_repeated and node.is_parent]
        found = [p for p in lists if not any(p[:n] in repeated for n in range(len(p)))]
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
                self.paths[path].is_repeated = True

    def columns(self, record: Path) -> dict[Path, bool]:
        """Return the path of each value within a record, and whether it is a repeated element's."""
        columns: dict[Path, bool] = {}
        for path, node in self.paths.items():
            if path[: len(record)] == record:
                lengths = range(len(record) + 1, len(path) + 1)
                end = next((n for n in lengths if self.paths[path[:n]].is_repeated), None)
                for key in node.values if node.is_parent else [TEXT]:
                    columns[(*path, key)[len(record) : end]] = end is not None
        return columns

    def left_out(self, record: Path) -> list[str]:
        """Return where the document has values outside its records."""
        others = (node for path, node in self.paths.items() if path[: len(record)] != record)
        return [dotted((*node.path, key)) for node in others for key in node.values]


def prune(edge: list[Element]) -> None:
    """Forget the finished children of these elements, once an outline has noted them."""
    for element in edge:
        # One child of each name stays, so that a later one is seen to repeat it.
        element[:-1] = {name_of(child): child for child in element[:-1]}.values()
        for child in element[:-1]:
            del child[:]
            child.text = child.tail = None


def dotted(path: Path) -> str:
    """Return a path as --records and the columns' names spell it."""
    return ".".join(part.removeprefix("@") for part in path if part != TEXT)


def _letters(path: str) -> str:
    return re.sub(r"[^\w.]|_", "", path.lower())
