"""The data files of a download, unpacked into the cache where they need to be."""

import logging
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

from tablehaul.errors import TablehaulError
from tablehaul.formats import Declared
from tablehaul.messages import counted, listed
from tablehaul.options import Limits
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import Download
from tablehaul.runtime import cache
from tablehaul.runtime.disk import Stamped, read_record, write_record
from tablehaul.runtime.progress import track
from tablehaul.runtime.settings import settings
from tablehaul.unpack.roles import side_stems, stem_of
from tablehaul.unpack.selection import Selection
from tablehaul.unpack.signatures import archive_format, head_of
from tablehaul.unpack.walk import Found, Walk

log = logging.getLogger(__name__)

# Raise this when the same download would unpack to something else.
VERSION = 3
_MAX_SIDE_BYTES = 1 << 20


class DataFile(Record):
    name: str
    """Its path inside the download."""
    file: Stamped
    sha256: str
    side_files: list[Stamped]
    """Files that may name its columns."""
    declared: Declared | None = None
    """What its own format said, if it was turned into delimited text."""


class Contents(Record):
    files: list[DataFile]
    other_files: int
    warnings: list[str]

    def claim(self) -> bool:
        return cache.claim([file for data in self.files for file in (data.file, *data.side_files)])


def contents_key(download: Download, select: list[str], limits: Limits, one_table: bool) -> str:
    first = download.files[0] if download.files else None
    is_archive = first and not download.is_folder and archive_format(head_of(first.file.path))
    # What is not unpacked is read where it lies.
    files = [download.sha256, *download.files[1:]] if is_archive else download.files
    bounds = (one_table or limits.max_tables, limits.max_members, limits.max_nesting)
    members = (files, download.passed_over, select or download.select)
    has_password = bool(settings().archive_password)
    return key_of("contents", VERSION, download.name, members, bounds, has_password)


def unpack(
    download: Download, select: list[str], limits: Limits, one_table: bool = False
) -> Contents:
    with cache.locked("unpacked", contents_key(download, select, limits, one_table)) as folder:
        manifest = folder / "contents.json"
        # Another run may have unpacked it meanwhile, and be reading it.
        if (earlier := read_record(manifest, _Manifest)) and earlier.holds_in(folder):
            return earlier.contents
        cache.empty(folder)
        try:
            with track(f"Unpacking {download.name}", None) as advance:
                selection = Selection(select or download.select)
                walk = Walk(download.name, folder, selection, limits, advance, one_table=one_table)
                contents = _contents(download, walk)
            write_record(manifest, _Manifest(folder=folder, contents=contents))
        except BaseException:
            cache.empty(folder)
            raise
    return contents


class _Manifest(Record):
    folder: Path
    contents: Contents

    def holds_in(self, folder: Path) -> bool:
        """A copy of TABLEHAUL_HOME has manifests that point into the original."""
        return folder == self.folder and self.contents.claim()


def _contents(download: Download, walk: Walk) -> Contents:
    members = [Found(file.name, file.file.path, file.sha256) for file in download.files]
    if download.is_folder:
        for member in members:
            member.asked_for = walk.selection.names_exactly(member.name)
        walk.visit_folder(members, download.passed_over)
    else:
        source, *walk.sides = members
        source.asked_for = True
        walk.visit(source)
    if not walk.data:
        patterns = walk.selection.patterns
        matching = f" that matches {listed(patterns)}" if patterns else ""
        raise TablehaulError(
            "\n".join([f"{download.name} holds no data file{matching}.", *walk.warnings[:5]]),
            f"It holds {listed(walk.passed_over)}; --select NAME loads a member by its exact name."
            if walk.passed_over
            else "Check the address.",
        )
    if walk.passed_over:
        count = counted(len(walk.passed_over), "file")
        log.info("%s: %s not loaded: %s", download.name, count, listed(walk.passed_over))
    # The download's own stamps are from before its checksums were taken.
    stamps = {member.file.path: member.file for member in download.files}
    sides = defaultdict(list)
    for side in walk.sides:
        if (file := stamps.get(side.path) or Stamped.of(side.path)).size <= _MAX_SIDE_BYTES:
            sides[stem_of(side.name)].append(file)
    files = [
        DataFile(
            name=name,
            file=stamps.get(found.path) or Stamped.of(found.path),
            sha256=found.sha256,
            side_files=next(filter(None, map(sides.get, side_stems(found.name))), []),
            declared=found.declared,
        )
        for name, found in zip(
            _distinct([found.name for found in walk.data]), walk.data, strict=True
        )
    ]
    return Contents(files=files, other_files=len(walk.passed_over), warnings=walk.warnings)


def _distinct(names: list[str]) -> list[str]:
    """An archive can hold two members of the very same name."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        path = PurePosixPath(name)
        distinct.append(
            name if seen[name] == 1 else str(path.with_stem(f"{path.stem} ({seen[name]})"))
        )
    return distinct
