"""A dBase table on its own."""

import re
from collections.abc import Iterator

import pyarrow as pa

from tablehaul.errors import NoTable
from tablehaul.formats.contract import FileHead, OpenRequest
from tablehaul.formats.spool.format import SpooledFormat, reporting_damage
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool

# A version, a date, sizes and reserved bytes, and then the first field's name and type.
_SIGNATURE = re.compile(
    rb"(?s)[\x03-\x05\x30-\x32\x43\x63\x83\x8b\x8e\xcb\xe5\xf5\xfb].[\0-\x0c][\0-\x1f].{8}\0\0.{18}"
    rb"[^\0].{10}[A-Z]"
)


class Dbase(SpooledFormat):
    def recognizes(self, head: FileHead) -> bool:
        return bool(_SIGNATURE.match(head.data))

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable]:
        from tablehaul.formats.dbase.records import Records

        name = request.data.name
        with (
            reporting_damage(name, "dBase"),
            Records(request, request.data.file.path) as records,
            spool.table(name) as writer,
        ):
            if not records.names:
                raise NoTable("a dBase table without a field that can be read")
            writer.begin_records(records.names, records.types)
            for batch in records.batches():
                writer.add_batch(pa.RecordBatch.from_arrays(batch.columns, records.names))
            findings = ["format dBase (by its content)", records.finding]
            yield writer.finish(findings, records.warnings, lines_aside=records.deleted)
