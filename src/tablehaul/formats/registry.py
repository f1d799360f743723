"""The list of formats, and the choice of one for a file."""

from pathlib import Path

from tablehaul.errors import NoTable
from tablehaul.formats.arff import Arff
from tablehaul.formats.arrow_ipc import ArrowIpc, FeatherV1
from tablehaul.formats.contract import FileHead, Format
from tablehaul.formats.dbase.format import Dbase
from tablehaul.formats.delimited.format import Delimited
from tablehaul.formats.delimited.table import DelimitedTable
from tablehaul.formats.html import Html
from tablehaul.formats.json.format import Json
from tablehaul.formats.orc import Orc
from tablehaul.formats.parquet import Parquet
from tablehaul.formats.shapefile.format import Shapefile
from tablehaul.formats.spool.nested_table import NestedTable
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.sqlite import Sqlite
from tablehaul.formats.statistical.format import Statistical
from tablehaul.formats.workbook.format import Workbook
from tablehaul.formats.workbook.xml_2003 import Xml2003
from tablehaul.formats.xml.format import Xml

AnyTable = DelimitedTable | NestedTable | SpooledTable
"""The kinds of table that formats yield, which a stored plan must tell apart."""

# The first that recognises a file reads it, and Delimited takes any file.
FORMATS: list[Format] = [
    Parquet(),
    ArrowIpc(),
    FeatherV1(),
    Orc(),
    Shapefile(),
    Dbase(),
    Workbook(),
    Sqlite(),
    Statistical(),
    Json(),
    Html(),
    Xml2003(),
    Xml(),
    Arff(),
    Delimited(),
]


def format_of(path: Path) -> Format:
    """Return the format that reads the file, going by its content."""
    head = FileHead(path)
    return next(candidate for candidate in FORMATS if candidate.recognizes(head))


def has_signature(path: Path) -> bool:
    """Return whether the file's first bytes show its format, which delimited text's do not."""
    return not isinstance(format_of(path), Delimited)


def why_no_table(name: str, path: Path) -> NoTable | None:
    """Return what the file is, if a quick look at its start shows that it holds no table."""
    return format_of(path).why_no_table(name, path)
