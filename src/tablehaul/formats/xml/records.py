"""The cells of the elements that are an XML document's records."""

from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import Element

from tablehaul.columnar.cells import EMPTY_CELL, Cell, CellType
from tablehaul.documents.json_values import json_text
from tablehaul.formats.xml.outline import TEXT, Node, Path, attribute_key, name_of

# Looking up a member of an enumeration is slow enough to matter for each cell.
_UNTYPED = CellType.UNTYPED


class CellMaker:
    """Maker of a record's cells, for the columns that the outline gives."""

    def __init__(self, record: Node, columns: list[Path]) -> None:
        self._record, self._width = record, len(columns)
        # The column of each text, of each repeated element, and of each attribute by its name.
        self._texts: dict[Node, int] = {}
        self._lists: dict[Node, int] = {}
        self._attributes: dict[Node, dict[str, int]] = {}
        for position, (*names, key) in enumerate(columns):
            node = record
            for name in names:
                node = node.children[name]
            if key == TEXT:
                self._texts[node] = position
            elif key.startswith("@"):
                self._attributes.setdefault(node, {})[key[1:]] = position
            else:
                self._lists[node.children[key]] = position

    def cells(self, record: Element) -> list[Cell]:
        cells = [EMPTY_CELL] * self._width
        self._fill(cells, record, self._record)
        return cells

    def _fill(self, cells: list[Cell], element: Element, node: Node) -> None:
        texts, attributes, by_tag = self._texts, self._attributes, node.by_tag
        for name, position in attributes[node].items() if node in attributes else ():
            value = element.get(name, "").strip()
            if value and (name != "name" or attribute_key(element, name)):
                cells[position] = _UNTYPED, value
        if node in texts and (text := _text(element, node)):
            cells[texts[node]] = _UNTYPED, text
        lists: dict[Node, list[Any]] = {}
        for child in element:
            inner = by_tag.get(child.tag) or node.children[name_of(child)]
            if inner.is_repeated:
                lists.setdefault(inner, []).append(_plain(child, inner))
            elif inner.children or inner in attributes:
                self._fill(cells, child, inner)
            elif (own := child.text) and (own := own.strip()):
                cells[texts[inner]] = _UNTYPED, own
        for inner, items in lists.items():
            cells[self._lists[inner]] = CellType.JSONB, json_text(items)


def _text(element: Element, node: Node) -> str:
    """Return an element's text. In mixed content, that of its children is part of it."""
    return ("".join(element.itertext()) if node.is_mixed else element.text or "").strip()


def _plain(element: Element, node: Node) -> Any:
    """Return an element as JSON has it: its text alone, or else an object of all that it has."""
    plain: dict[str, Any] = {
        key: value.strip()
        for name, value in element.items()
        if (key := attribute_key(element, name))
    }
    text = _text(element, node)
    if not (plain or len(element)):
        return text or None
    children = defaultdict(list)
    for child in element:
        name = name_of(child)
        children[name].append(_plain(child, node.children[name]))
    plain |= {name: items[0] if len(items) == 1 else items for name, items in children.items()}
    return plain | {TEXT: text} if text else plain
