"""The records of an XML document as a table."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tablehaul.documents.xml_tree import XmlTree
from tablehaul.errors import NoTable
from tablehaul.formats.contract import FileHead, NoRecords, OpenRequest
from tablehaul.formats.spool.cell_block import batched_rows
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.scratch import Scratch
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.xml.draft import Draft
from tablehaul.formats.xml.outline import dotted, name_of
from tablehaul.formats.xml.records import RowMaker, cell_columns
from tablehaul.layout.table_layout import MAX_COLUMNS
from tablehaul.messages import Message, MessageLike, listed

_DECLARATION = re.compile(r"\s*<(\?xml|!DOCTYPE)\s")
# A header such as <DATE> <TIME> closes no element.
_FIRST_ELEMENTS = re.compile(r"""(?s)\s*(<!--.*?-->\s*)*+<[^\W\d][^<>]*>\s*<.*?(</|/>)""")


class Xml(SpooledFormat):
    """Reader of one table, with a column for each attribute and inner element of a record."""

    def recognizes(self, head: FileHead) -> bool:
        return bool(_DECLARATION.match(head.text) or _FIRST_ELEMENTS.match(head.text))

    def why_no_table(self, name: str, path: Path) -> NoTable | None:
        return None if name.lower().endswith(".xml") else NoTable("XML")

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable]:
        with Scratch(request.data.name) as scratch:
            yield self._table(request, spool, scratch)

    def _table(self, request: OpenRequest, spool: Spool, scratch: Scratch) -> SpooledTable:
        name, given = request.data.name, request.reading.records
        read = partial(XmlTree, name, request.data.file.path, request.reading.encoding)
        draft = Draft(read(), given, scratch)
        outline = draft.outline
        if not given and ("svg",) in outline.paths:
            raise NoTable("an image")
        record = outline.record_path(given)
        outline.take_as_lists(record, request.reading.unnest)
        columns = outline.columns(record)
        if len(columns) > MAX_COLUMNS:
            raise NoRecords(f"XML with records of more than {MAX_COLUMNS:,} values")
        names = [dotted(path) or record[-1] for path in columns]
        findings = ["format XML (by its content)", f"records at {dotted(record)}"]
        warnings: list[MessageLike] = []
        if others := outline.left_out(record):
            warning = "{example} left out, as no part of the records."
            warnings.append(Message.of(warning, example=listed(others)))
        if (rows := draft.rows(record, list(columns))) is None:
            maker = RowMaker(outline.paths[record], list(columns))
            rows = (maker.row(element) for _, element in read().elements({record}, name_of))
        with spool.table(name) as writer:
            writer.begin_records(names, ["jsonb" if many else None for many in columns.values()])
            for batch in batched_rows(rows, lambda row: (len(columns), len(row))):
                writer.add_cells(cell_columns(batch, columns.values()))
            return writer.finish(findings, warnings, records_path=dotted(record))
