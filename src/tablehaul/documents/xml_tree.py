"""An XML file as a tree that grows by a block at a time, and is pruned as it is read."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder

from tablehaul.documents.xml_parser import MAX_DEPTH, XmlParser, too_deep, too_long
from tablehaul.options import MAX_RECORD_BYTES

Names = tuple[str, ...]
"""Element names from the root down."""


@lru_cache(maxsize=1 << 12)
def local_name(name: str) -> str:
    """Return a tag or an attribute's name without its namespace prefix."""
    return name.rpartition(":")[2]


class XmlTree:
    """One pass over a file. Only the last child of an element can be unfinished."""

    def __init__(self, name: str, path: Path, encoding: str | None) -> None:
        self._name = name
        self._parser, builder = XmlParser(name, path, encoding), TreeBuilder()
        self._parser.expat.StartElementHandler = builder.start
        self._parser.expat.EndElementHandler = builder.end
        self._parser.expat.CharacterDataHandler = builder.data
        self.top = builder.start("", {})
        """The parent of the root."""
        self._unfinished: Element | None = None

    def grow(self) -> Iterator[list[Element]]:
        """Parse a block at a time, and yield the elements that may be unfinished, from `top` down.

        After the last block there are none.
        """
        held, size = None, 0
        for block in self._parser.blocks():
            edge = [self.top]
            while len(edge[-1]):
                edge.append(edge[-1][-1])
            if len(edge) - 1 > MAX_DEPTH:
                raise too_deep()
            self._unfinished = edge[-1]
            yield edge if block else []
            size = size + len(block) if self._unfinished is held else 0
            held = self._unfinished
            if size > MAX_RECORD_BYTES:
                raise too_long(self._name)

    def elements(
        self, paths: Collection[Names], name_of: Callable[[Element], str]
    ) -> Iterator[tuple[tuple[Element, ...], Element]]:
        """Yield each whole element at one of the paths, after its ancestors. Forget all others."""
        ways = {path[:length] for path in paths for length in range(len(path))}

        def take(
            parents: tuple[Element, ...], way: Names, edge: list[Element]
        ) -> Iterator[tuple[tuple[Element, ...], Element]]:
            children, last = parents[-1][:], edge[0] if edge else None
            del parents[-1][: -1 if edge else None]
            for child in children:
                path = (*way, name_of(child))
                if path not in paths:
                    if child is last or path in ways:
                        yield from take((*parents, child), path, edge[1:] if child is last else [])
                elif child is last:
                    self._unfinished = child
                else:
                    yield parents[1:], child

        for edge in self.grow():
            yield from take((self.top,), (), edge[1:])
