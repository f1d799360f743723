"""Hive-style folders: one for each value of some columns."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import to_numpy
from tablehaul.errors import TablehaulError
from tablehaul.messages import listed
from tablehaul.write.rows import Field

MAX_PARTITIONS = 10_000

_NULL = "__HIVE_DEFAULT_PARTITION__"
_OURS = re.compile(r"([^/=]+=[^/]*/)*part-[0-9a-f]{8}-\d+\.(parquet|csv|tsv)|(.*/)?\.DS_Store")

WriteFile = Callable[[Path, Iterable[pa.RecordBatch]], int]


def check_replaceable(place: str, names: list[str]) -> None:
    if others := [name or place for name in names if not _OURS.fullmatch(name)]:
        raise TablehaulError(
            f"{place} holds {listed(others, 3)}, which no export of partitions wrote.",
            "Choose a folder that is new or empty.",
        )


def parts_in(folder: Path | None, keys: list[Field], suffix: str) -> list[Path]:
    """The files to append to. One that lies in no partition only held an empty result's schema."""
    files = sorted(folder.glob("*/**/part-*")) if folder else []
    wanted = [quote(key.name, safe="") for key in keys]
    for file in files:
        assert folder
        found = [part.partition("=")[0] for part in file.relative_to(folder).parts[:-1]]
        if found != wanted or file.suffix != f".{suffix}":
            raise TablehaulError(
                f"The folder has {file.suffix} files, partitioned by {listed(found)}.",
                "Pass the same --partition-by and --format, or write another folder.",
            )
    return files


def link_earlier(files: list[Path], earlier: Path, folder: Path) -> None:
    for file in files:
        target = folder / file.relative_to(earlier)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.link(file, target)


def write_partitions(
    folder: Path,
    keys: list[Field],
    suffix: str,
    batches: Iterable[pa.RecordBatch],
    write: WriteFile,
) -> int:
    """The rows come sorted by the keys, so only one file is open at a time."""
    run = secrets.token_hex(4)
    count = 0
    for index, (place, pieces) in enumerate(groupby(_pieces(batches, keys), lambda one: one[0])):
        if index == MAX_PARTITIONS:
            raise TablehaulError(
                f"There are more than {MAX_PARTITIONS:,} partitions.",
                "Partition by something coarser, such as a year that --query computes.",
            )
        (folder / place).mkdir(parents=True, exist_ok=True)
        count += write(
            folder / place / f"part-{run}-{index}.{suffix}", (rows for _, rows in pieces)
        )
    if not folder.exists():
        folder.mkdir()
        write(folder / f"part-{run}-0.{suffix}", [])
    return count


def _pieces(
    batches: Iterable[pa.RecordBatch], keys: list[Field]
) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in batches:
        starts = {0, batch.num_rows}
        for key in keys:
            codes = to_numpy(pc.dictionary_encode(batch[key.name], "encode").indices, np.int32)
            starts.update((np.flatnonzero(np.diff(codes)) + 1).tolist())
        for start, end in pairwise(sorted(starts)):
            place = "/".join(_folder_name(key, batch[key.name][start].as_py()) for key in keys)
            yield place, batch.slice(start, end - start)


def _folder_name(key: Field, value: str | None) -> str:
    if value == _NULL:
        raise TablehaulError(f"{key.name} holds {_NULL}, which means NULL in a folder's name.")
    if key.kind == "bool" and value:
        value = "true" if value == "t" else "false"
    return f"{quote(key.name, safe='')}={_NULL if value is None else quote(value, safe='')}"
