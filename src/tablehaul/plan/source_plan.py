"""The steps from an address to plans, which `ingest` and `inspect` share."""

from tablehaul.fetch.own_outputs import OwnOutputs
from tablehaul.fetch.source import fetch
from tablehaul.formats import registry
from tablehaul.formats.spool.format import SPOOL_VERSION
from tablehaul.formats.spool.nested_table import NestedTable
from tablehaul.messages import MessageLike
from tablehaul.options import Fetching, IngestOptions, Limits
from tablehaul.plan.families import with_families
from tablehaul.plan.links import as_member
from tablehaul.plan.new_files import FileSorter, NewFiles
from tablehaul.plan.opener import Opener
from tablehaul.plan.planning import make_plan, name_order, source_column_names
from tablehaul.plan.table_names import tables_of_files
from tablehaul.plan.table_options import check_named_tables, reading_options
from tablehaul.plan.table_plan import READER_VERSION, Plan
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import Contents, Download, StampedFile, side_texts
from tablehaul.records.loaded_files import LoadedFiles
from tablehaul.records.paths import portable_path
from tablehaul.records.periods import Period, address_of
from tablehaul.unpack.contents import unpack
from tablehaul.unpack.selection import Selection
from tablehaul.unpack.walk import Sniffer


class SourcePlan(Record):
    """The plan of each of a source's tables, by table name."""

    plans: dict[str, Plan]
    other_files: int
    """The number of files and sheets that are no tables, or were not selected."""
    warnings: list[MessageLike]

    @property
    def needed_files(self) -> list[StampedFile]:
        """The files that must be intact for a cached plan to be used."""
        return [file for plan in self.plans.values() for file in plan.files]


def fetch_source(
    source: str | list[str],
    sha256: str | None,
    select: list[str],
    fetching: Fetching,
    outputs: OwnOutputs | None = None,
) -> Download:
    """Fetch the source. Of a folder or a bucket, fetch only the files that may be wanted.

    One of tablehaul's own `outputs` is wanted only if --select names it exactly.
    """
    selection = Selection(select)

    def choose(root: str, names: list[str]) -> list[str]:
        own = outputs.among(root, names) if outputs else set()
        return selection.choose([n for n in names if n not in own or selection.names_exactly(n)])

    return fetch(source, sha256, choose, fetching, select)


def fetch_period(
    options: IngestOptions, period: Period, outputs: OwnOutputs | None = None
) -> Download:
    """Fetch one period of a dated address."""
    sources = [address_of(source, period) for source in options.sources]
    source = sources if isinstance(options.source, list) else sources[0]
    return fetch_source(source, None, options.select, options.fetching, outputs)


def unpack_source(
    download: Download, select: list[str], limits: Limits, one_table: bool = False
) -> Contents:
    """Unpack the download's archives, and keep the files that some format may read."""
    sniffer = Sniffer(registry.has_signature, registry.why_no_table)
    return unpack(download, select, limits, one_table, sniffer)


def plan_source(
    download: Download, contents: Contents, options: IngestOptions, loaded: LoadedFiles
) -> SourcePlan:
    """Open the data files, and plan a table for each of their tables, or one for them all.

    `loaded` has the files that the table of an append already has, which are left out.
    """
    readings = {name: options.for_table(name).reading for name in ("", *options.tables)}
    opener = Opener(download, contents, options, readings)
    own = options.for_table(options.table or "")
    new = NewFiles()
    if not options.table:
        tables = opener.open(contents.files)
    elif own.mode == "append":
        new = opener.open_new(contents.files, FileSorter(loaded.files, download, own))
        tables = new.tables
    else:
        tables = opener.open(sorted(contents.files, key=lambda data: name_order(data.name)))
    if not tables:
        raise opener.passed_over.nothing_left(download.name, opener.selection.patterns)
    if options.table:
        groups = {options.table: tables}
    else:
        files = tables_of_files([t.name for t in tables], download.name, download.folder_name)
        groups = {
            name: [opener.reopen(tables[index], name) for index in indexes]
            for name, indexes in files.items()
        }
    groups = with_families(groups, options)
    check_named_tables(options, groups)
    columns = {
        name: source_column_names(group, opener.reading(name)) for name, group in groups.items()
    }
    nestings = {n: g[0].nesting for n, g in groups.items() if isinstance(g[0], NestedTable)}
    return SourcePlan(
        plans={
            name: as_member(
                make_plan(
                    groups[name],
                    own.reading,
                    own.cleaning,
                    keys=own.key,
                    may_grow=own.mode == "append",
                    has_earlier_files=bool(loaded.files),
                )
            ).replace(
                rejects_bad_rows=own.checks.on_bad_row == "reject",
                copies=new.copies,
                known_files=new.known if own.reading.file_column else [],
            )
            for name, own in reading_options(options, columns, nestings).items()
        },
        other_files=contents.other_files + len(opener.passed_over.names),
        warnings=download.warnings + contents.warnings + opener.passed_over.warnings,
    )


def source_plan_key(
    download: Download, contents: Contents, options: IngestOptions, loaded: LoadedFiles
) -> str:
    """Return a digest of all that the result of `plan_source` depends on."""
    return key_of(
        ("source plan", READER_VERSION, SPOOL_VERSION),
        (download.name, download.folder_name, options.select or download.select),
        [
            (
                data.name,
                data.sha256,
                portable_path(str(data.file.path)),
                side_texts(data.side_files),
            )
            for data in contents.files
        ],
        (contents.other_files, contents.warnings, download.warnings),
        (options.table, options.key, options.limits.max_tables, options.tables),
        options.for_table(options.table or "").mode == "append"
        and (
            (download.address, download.is_folder, loaded.files),
            (options.changed_files, options.reload),
        ),
        (options.reading, options.cleaning, options.checks.on_bad_row),
        (options.load_mode, options.loaded_at_column),
    )
