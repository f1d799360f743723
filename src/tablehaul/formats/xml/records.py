"""The cells of the elements that are an XML document's records."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import from_numpy, from_texts, string_parts
from tablehaul.columnar.cells import CellType, cells_of
from tablehaul.documents.json_values import json_text
from tablehaul.formats.xml.outline import TEXT, Node, Path, attribute_key, name_of

SEPARATOR = "\0"
"""What lies between the texts of a row. XML has no way to write it."""


class RowMaker:
    """Maker of a record's row, with a text for each of the columns that the outline gives."""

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
        # The column of each child that has nothing but text, by its tag.
        self._leaves: dict[Node, dict[str, int]] = {}

    def row(self, record: Element) -> str:
        texts = [""] * self._width
        self._fill(texts, record, self._record)
        return SEPARATOR.join(map(str.strip, texts))

    def _fill(self, texts: list[str], element: Element, node: Node) -> None:
        if attributes := self._attributes.get(node):
            for name, value in element.items():
                if name in attributes and (name != "name" or attribute_key(element, name)):
                    texts[attributes[name]] = value
        if node in self._texts:
            texts[self._texts[node]] = _text(element, node)
        if (leaves := self._leaves.get(node)) is None:
            leaves = self._leaves[node] = {
                tag: self._texts[inner]
                for tag, inner in node.by_tag.items()
                if not (inner.is_repeated or inner.is_parent)
            }
        lists: dict[Node, list[Any]] = {}
        for child in element:
            if (position := leaves.get(child.tag)) is not None:
                texts[position] = child.text or ""
                continue
            inner = node.by_tag.get(child.tag) or node.children[name_of(child)]
            if inner.is_repeated:
                lists.setdefault(inner, []).append(_plain(child, inner))
            else:
                self._fill(texts, child, inner)
        for inner, items in lists.items():
            texts[self._lists[inner]] = json_text(items)


def cell_columns(rows: list[str], are_lists: Collection[bool]) -> list[pa.Array]:
    """Return the cells of each column of these rows."""
    flat, columns = pc.split_pattern(from_texts(rows), SEPARATOR).flatten(), []
    for position, is_list in enumerate(are_lists):
        texts = flat.take(from_numpy(np.arange(position, len(flat), len(are_lists))))
        code = np.uint8(CellType.JSONB if is_list else CellType.UNTYPED)
        columns.append(cells_of((np.diff(string_parts(texts)[0]) > 0) * code, texts))
    return columns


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
