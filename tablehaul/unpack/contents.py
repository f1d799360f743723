"""The data files of a download, unpacked into the cache where they need to be."""

import logging
import shutil
from pathlib import Path, PurePosixPath

from filelock import FileLock

from tablehaul.disk import Stamped, read_record, write_record
from tablehaul.errors import TablehaulError
from tablehaul.fetch.download import Download
from tablehaul.options import Limits
from tablehaul.phrases import counted, listed
from tablehaul.progress import track
from tablehaul.records import Record, key_of
from tablehaul.settings import home_folder
from tablehaul.unpack.formats import archive_format, head_of
from tablehaul.unpack.roles import Role, role_of
from tablehaul.unpack.walk import Found, Walk

log = logging.getLogger(__name__)

# Raise this when the same download would unpack to something else.
VERSION = 1
_MAX_SIDE_BYTES = 1 << 20


class DataFile(Record):
    name: str
    """Its path inside the download."""
    file: Stamped
    sha256: str
    side_files: list[Stamped]
    """Files that may name its columns."""


class Contents(Record):
    files: list[DataFile]
    warnings: list[str]

    def is_intact(self) -> bool:
        return all(
            file.is_intact() for data in self.files for file in (data.file, *data.side_files)
        )


def contents_key(download: Download, select: list[str], limits: Limits) -> str:
    packed = archive_format(head_of(download.file.path))
    place = home_folder("unpacked") if packed else (download.file, _neighbours(download))
    bounds = (limits.max_tables, limits.max_members, limits.max_nesting)
    return key_of("contents", VERSION, download.sha256, download.name, place, select, bounds)


def unpack(download: Download, select: list[str], limits: Limits) -> Contents:
    folder = home_folder("unpacked") / contents_key(download, select, limits)[:32]
    if not archive_format(head_of(download.file.path)):
        return _walk(download, folder, select, limits)
    manifest = folder / "contents.json"
    with FileLock(folder.with_suffix(".lock")):
        # Another run may have unpacked it meanwhile, and be reading it.
        if (contents := read_record(manifest, Contents)) and contents.is_intact():
            return contents
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            contents = _walk(download, folder, select, limits)
            write_record(manifest, contents)
        except BaseException:
            shutil.rmtree(folder)
            raise
    return contents


def _walk(download: Download, folder: Path, select: list[str], limits: Limits) -> Contents:
    with track(f"Unpacking {download.name}", None) as advance:
        walk = Walk(download.name, folder, select, limits, advance)
        walk.visit(Found(download.name, download.file.path, download.sha256, asked_for=True))
    if not walk.data:
        matching = f" that matches {listed(select)}" if select else ""
        raise TablehaulError(
            "\n".join([f"{download.name} holds no data file{matching}.", *walk.warnings[:5]]),
            f"It holds {listed(walk.passed_over)}; --select NAME loads a member by its exact name."
            if walk.passed_over
            else "Check the address.",
        )
    if walk.passed_over:
        count = counted(len(walk.passed_over), "file")
        log.info("%s: %s not loaded: %s", download.name, count, listed(walk.passed_over))
    sides = [(PurePosixPath(side.name), side.path) for side in walk.sides]
    neighbours = [file.path for file in _neighbours(download)]
    files = [
        DataFile(
            name=found.name,
            # The download's own stamp is from before its checksum was taken.
            file=download.file if found.path == download.file.path else Stamped.of(found.path),
            sha256=found.sha256,
            side_files=_small(_describing(PurePosixPath(found.name), sides) or neighbours),
        )
        for found in walk.data
    ]
    return Contents(files=files, warnings=walk.warnings)


def _describing(data: PurePosixPath, sides: list[tuple[PurePosixPath, Path]]) -> list[Path]:
    stem = str(data.with_suffix("")).lower()
    return [path for name, path in sides if str(name.with_suffix("")).lower() == stem]


def _neighbours(download: Download) -> list[Stamped]:
    """The .names file beside a local data file."""
    beside = download.file.path.with_suffix(".names")
    is_data = role_of(download.file.path.name) is Role.DATA
    return _small([beside]) if is_data and beside.is_file() else []


def _small(paths: list[Path]) -> list[Stamped]:
    return [file for file in map(Stamped.of, paths) if file.size <= _MAX_SIDE_BYTES]
