"""The rows of an XML document, made during the pass that outlines it.

The first block usually shows which elements are the records. If the rest bears that out, the
document is not parsed a second time.
"""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from tablehaul.documents.xml_tree import XmlTree
from tablehaul.errors import NoTable, TablehaulError
from tablehaul.formats.spool.scratch import Scratch
from tablehaul.formats.xml.outline import Node, Outline, Path, name_of, prune
from tablehaul.formats.xml.records import SEPARATOR, RowMaker
from tablehaul.layout.table_layout import MAX_COLUMNS


class Draft:
    """One pass over a document, which gives its outline and perhaps its rows."""

    def __init__(self, tree: XmlTree, given: str | None, scratch: Scratch) -> None:
        self.outline, self._scratch = Outline(), scratch
        self._record: Path = ()
        """Path of the presumed records. It is empty once the draft is given up."""
        self._changes = 0
        self._shapes: dict[Node, tuple[bool, bool]] = {}
        """Whether each node within a record was taken as repeated, and as mixed."""
        self._taken: set[Element] = set()
        self._unfinished: Element | None = None
        for index, edge in enumerate(tree.grow()):
            self.outline.add(tree.top)
            if not index:
                with suppress(NoTable, TablehaulError):
                    self._record = self.outline.record_path(given)
            if self._record:
                self._take_records(tree.top, edge)
            prune(
                edge[: len(self._record)] if self._record and self._unfinished is not None else edge
            )

    def rows(self, record: Path, columns: list[Path]) -> Iterator[str] | None:
        """Return the rows in the final columns, or None if the draft was wrong."""
        return self._rows(columns) if record == self._record and self._has_held() else None

    def _rows(self, columns: list[Path]) -> Iterator[str]:
        for drafted, rows in self._scratch.items():
            if drafted == columns:
                yield from rows
                continue
            known = {path: position for position, path in enumerate(drafted)}
            positions = [known.get(path, -1) for path in columns]
            for row in rows:
                yield SEPARATOR.join(map([*row.split(SEPARATOR), ""].__getitem__, positions))

    def _take_records(self, top: Element, edge: list[Element]) -> None:
        """Make the rows of the records that the last block has finished."""
        records = [top]
        for name in self._record:
            records = [child for parent in records for child in parent if name_of(child) == name]
        earlier = self._unfinished
        self._unfinished = records.pop() if records and records[-1] in edge else None
        # A long record is not held before it is known to be one.
        is_long = earlier is not None and earlier is self._unfinished
        if is_long or (self._changes != self.outline.changes and not self._adapt()):
            self._record = ()
            return
        rows = [self._maker.row(record) for record in records if record not in self._taken]
        self._scratch.append((self._columns, rows))
        self._taken = set(records)

    def _adapt(self) -> bool:
        """Take up what is new in the outline. Return whether the draft can go on."""
        outline, record = self.outline, self._record
        self._changes, self._columns = outline.changes, list(outline.columns(record))
        if len(self._columns) > MAX_COLUMNS or not self._has_held():
            return False
        inner = (node for path, node in outline.paths.items() if path[: len(record)] == record)
        self._shapes = {node: self._shape(node) for node in inner}
        self._maker = RowMaker(outline.paths[record], self._columns)
        return True

    def _has_held(self) -> bool:
        return all(self._shape(node) == shape for node, shape in self._shapes.items())

    def _shape(self, node: Node) -> tuple[bool, bool]:
        return node.is_repeated and node.path != self._record, node.is_mixed
