"""Base class of the formats that are parsed once, into a spool."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tablehaul.errors import Damage, TablehaulError
from tablehaul.formats.contract import Format, OpenRequest, SkippedTable
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.messages import printable
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import DataFile, StampedFile, side_texts
from tablehaul.runtime import cache
from tablehaul.runtime.progress import track

# Raise this when the same file and options would give another spool.
SPOOL_VERSION = 8
# These options are applied to a spool's values, so changing them needs no new spool.
_VALUE_OPTIONS = {
    *("type", "null", "date_order", "first_year", "decimal_mark", "floats", "retype"),
    *("row_number", "file_column", "union_columns", "flatten"),
}


@contextmanager
def reporting_damage(name: str, title: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn `Damage`, and these errors of a library, into an error that names the file."""
    signs: tuple[type[Exception], ...] = (Damage, *errors)
    try:
        yield
    except signs as error:
        raise TablehaulError(
            f"{name} is a corrupt or incomplete {title} file ({printable(str(error))}).",
            "Get a fresh copy.",
        ) from None


class _Manifest(Record):
    """What was found in a file, as the cache keeps it."""

    tables: list[SpooledTable]
    skipped: list[SkippedTable]

    def files(self) -> list[StampedFile]:
        return [file for table in self.tables for file in table.files]


class SpooledFormat(Format):
    """A format that only parses from start to end. Chunks and caching are done for it."""

    @abstractmethod
    def parse(self, request: OpenRequest, spool: Spool) -> Iterator[SpooledTable | SkippedTable]:
        """Write each of the file's tables into the spool and yield it, or raise `NoTable`."""

    def open(self, request: OpenRequest) -> Iterator[SpooledTable | SkippedTable]:
        data = request.data

        def build(folder: Path) -> _Manifest:
            with track(f"Parsing {data.name}", None) as advance:
                found = list(self.parse(request, Spool(folder, data.name, data.sha256, advance)))
            for part in data.parts:
                part.check_unchanged(data.name)
            return _Manifest(
                tables=[_placed(t, data) for t in found if isinstance(t, SpooledTable)],
                skipped=[table for table in found if isinstance(table, SkippedTable)],
            )

        manifest = cache.memoize(_spool_key(request), _Manifest, build, _Manifest.files)
        yield from manifest.tables
        yield from manifest.skipped


def _placed(table: SpooledTable, data: DataFile) -> SpooledTable:
    """Give one of a file's several tables a checksum of its own."""
    place = table.name.removeprefix(data.name)
    return table.replace(sha256=key_of(data.sha256, place)) if place else table


def _spool_key(request: OpenRequest) -> str:
    data, template = request.data, request.template
    return key_of(
        "spool",
        SPOOL_VERSION,
        (data.name, data.sha256, side_texts(data.side_files)),
        request.reading.model_dump(exclude_defaults=True, exclude=_VALUE_OPTIONS),
        request.selection.patterns,
        isinstance(template, SpooledTable) and (template.heading_key, template.layout),
    )
