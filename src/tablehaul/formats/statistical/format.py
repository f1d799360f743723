"""Opening of a Stata, SPSS or SAS file."""

from collections.abc import Iterator
from contextlib import contextmanager

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import FileHead, OpenRequest, SkippedTable
from tablehaul.formats.spool.format import SpooledFormat, reporting_damage
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.statistical.dictionary import Undecodable
from tablehaul.formats.statistical.process import read_in_child
from tablehaul.formats.statistical.signatures import kind_of
from tablehaul.formats.statistical.table import TableSpooler
from tablehaul.messages import Message, printable


class Statistical(SpooledFormat):
    """Reader of dta, sav, zsav, por, sas7bdat and xpt files."""

    def recognizes(self, head: FileHead) -> bool:
        return kind_of(head.data) is not None

    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        name, path = request.data.name, request.data.file.path
        kind = kind_of(FileHead(path).data)
        assert kind
        with (
            reporting_damage(name, kind.value),
            _reporting_encoding(name),
            read_in_child(kind, path, as_bytes=bool(request.reading.encoding)) as tables,
        ):
            for dictionary, blocks in tables:
                label = printable(f"{name}/{dictionary.member}") if dictionary.member else name
                if label == name or request.selection.matches(label):
                    yield TableSpooler(label, kind, dictionary, spool).table(blocks, request)
                else:
                    yield SkippedTable(name=label)


@contextmanager
def _reporting_encoding(name: str) -> Iterator[None]:
    try:
        yield
    except Undecodable as error:
        encoding = str(error) or "the encoding that it declares"
        raise TablehaulError(
            f"{name} has text that is not valid in {encoding}.",
            Message.of("Name the file's encoding with {--encoding}, or get a fresh copy."),
        ) from None
