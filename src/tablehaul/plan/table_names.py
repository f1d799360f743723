"""Table names from file names."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

from tablehaul.errors import UsageError
from tablehaul.fetch.address import SAMPLE, is_url, redact_url
from tablehaul.fetch.sites.kaggle_address import kaggle_address
from tablehaul.fetch.sites.listing import TABLE_KEY
from tablehaul.fetch.sites.share_links import dataset_label, download_address
from tablehaul.formats.contract import split_label
from tablehaul.options import SAMPLE_ADDRESS, SourceOptions
from tablehaul.plan.column_names import snake_case, unique
from tablehaul.records.partitions import partition_values, partitioned_folder
from tablehaul.records.periods import undated

Source = TypeVar("Source", bound=SourceOptions)

_GENERIC_NAME = re.compile(
    r"(data|dataset|train|training|test|testing|val|valid|validation|dev|export|download|file"
    r"|table|output|sample_submission|submission|index|rows|raw|main|master|files|csv|archive"
    r"|(v|sheet|tabelle|feuil|hoja|лист)?[\d_]*)"
)
_SUFFIXES = re.compile(
    r"(?i)(\.(csv|tsv|tab|psv|txt|data|dat|tar|tgz|zip|7z|gz|bz2|xz|zst|parquet|pq|xls[xmb]?|ods|jsonl?|ndjson|arff"
    r"|z|xml|geojson|sqlite3?|db|gpkg|feather|arrows?|orc|shp|dbf|dta|z?sav|por|sas7bdat|xpt|fwf))+$"
)


def table_names(members: list[str], download_name: str, folder_name: str) -> list[str]:
    """Return a unique table name for each file, made from the file's name.

    A generic name such as "train" is prefixed with the dataset's name, and names that are equal are
    prefixed with their folders' names.
    """
    labels = list(map(split_label, members))
    paths = [PurePosixPath(name) for name, _ in labels]
    names = []
    for path, (_, number) in zip(paths, labels, strict=True):
        name = _stem(path.name)
        if _GENERIC_NAME.fullmatch(name):
            outer = map(_stem, (download_name, *reversed(path.parent.parts), folder_name))
            dataset = next((word for word in outer if not _GENERIC_NAME.fullmatch(word)), "")
            name = f"{dataset}_{name}".strip("_") or "data"
        # A file's first table is named as if it were alone, so that a second one renames nothing.
        names.append(name if number in (None, 1) else f"{name}_{number}")
    repeats = Counter(names)
    for index, (name, path) in enumerate(zip(names, paths, strict=True)):
        folder = _stem(path.parent.name)
        if repeats[name] > 1 and folder and not name.startswith(f"{folder}_"):
            names[index] = f"{folder}_{name}"
    return unique(names)


def tables_of_files(files: list[str], download_name: str, folder_name: str) -> dict[str, list[int]]:
    """Return each table's name with the indexes of its files. A folder's partitions are one table.

    Partitions that each hold an orders.csv and a users.csv are two.
    """
    stems = defaultdict(set)
    for file in files:
        stems[partitioned_folder(file)].add(_descriptive_stem(file))
    groups: defaultdict[tuple[str, int | None], list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        if (folder := partitioned_folder(file)) is None:
            groups[file, index].append(index)
        elif table := partition_values(file).get(TABLE_KEY):
            groups[f"{folder}/{table}", None].append(index)
        elif len(stems[folder]) > 1 and all(stems[folder]):
            groups[f"{folder}/{_descriptive_stem(file)}", None].append(index)
        else:
            groups[folder or download_name, None].append(index)
    names = table_names([path for path, _ in groups], download_name, folder_name)
    return dict(zip(names, groups.values(), strict=True))


def _descriptive_stem(path: str) -> str:
    """Return a file's stem, unless it only counts off parts, as part-0.parquet does."""
    stem = _stem(PurePosixPath(path).name)
    return "" if _GENERIC_NAME.fullmatch(stem) or re.search(r"\d|^part_", stem) else stem


def with_table(options: Source) -> Source:
    """Return the options with a table for a dated address, whose files' names vary."""
    return options.with_values(table=dataset_name(options)) if options.is_dated else options


def dataset_name(options: SourceOptions) -> str:
    """Return what to call a dataset before it is fetched: --table, or a name from its address."""
    if options.table:
        return options.table
    source = undated(options.sources[0])
    address = {SAMPLE_ADDRESS: str(SAMPLE), "-": "stdin"}.get(source) or redact_url(source)
    with suppress(UsageError, ValueError):
        if kaggle := kaggle_address(source):
            address = f"{kaggle.slug}/{kaggle.file or ''}"
        elif is_url(source) and (label := dataset_label(download_address(source))):
            address = label
    address = re.split(r"[*?]", address)[0]
    path = PurePosixPath(unquote(address) if is_url(address) else address)
    return table_names([path.name], path.name, path.parent.name)[0]


def _stem(file_name: str) -> str:
    """Return a file's name in snake_case, without the suffixes of formats and archives."""
    return snake_case(_SUFFIXES.sub("", file_name))
