"""A download's data files, unpacked into the cache where they are in archives."""

import logging
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

from tablehaul.errors import NoTable, TablehaulError
from tablehaul.messages import MessageLike, counted, listed
from tablehaul.options import Limits
from tablehaul.records.base import key_of
from tablehaul.records.companions import is_companion, part_key
from tablehaul.records.files import Contents, DataFile, Download, StampedFile, joint_sha256
from tablehaul.records.sqlite_logs import LOG_SUFFIXES, database_of
from tablehaul.runtime import cache
from tablehaul.runtime.progress import track
from tablehaul.unpack.receiver import archive_password
from tablehaul.unpack.roles import side_stems, stem_of
from tablehaul.unpack.selection import Selection
from tablehaul.unpack.signatures import archive_format, read_head
from tablehaul.unpack.walk import Found, Sniffer, Walk

log = logging.getLogger(__name__)

# Raise this when the same download would unpack to something else.
VERSION = 7
_MAX_SIDE_BYTES = 1 << 20
_LINK = NoTable("a link to a folder", advice="To load its files, give it as the source.")


def contents_key(download: Download, select: list[str], limits: Limits, one_table: bool) -> str:
    """Return a digest of all that the result of `unpack` depends on."""
    first = download.files[0] if download.files else None
    is_archive = first and not download.is_folder and archive_format(read_head(first.file.path))
    # What is not unpacked is read where it lies.
    files = [download.sha256, *download.files[1:]] if is_archive else download.files
    bounds = (one_table or limits.max_tables, limits.max_members, limits.max_nesting)
    members = (files, download.passed_over, download.links, select or download.select)
    has_password = bool(archive_password())
    return key_of("contents", VERSION, download.name, members, bounds, has_password)


def unpack(
    download: Download, select: list[str], limits: Limits, one_table: bool, sniffer: Sniffer
) -> Contents:
    """Return the download's data files. If they are for `one_table`, any number may be kept."""

    def build(folder: Path) -> Contents:
        with track(f"Unpacking {download.name}", None) as advance:
            selection = Selection(select or download.select)
            walk = Walk(
                download.name, folder, selection, limits, advance, sniffer, one_table=one_table
            )
            return _contents(download, walk)

    key = contents_key(download, select, limits, one_table)
    return cache.memoize(key, Contents, build, lambda contents: contents.needed_files)


def _contents(download: Download, walk: Walk) -> Contents:
    members = [Found(file.name, file.file.path, file.sha256) for file in download.files]
    if download.is_folder:
        for member, fetched in zip(members, download.files, strict=True):
            is_named = fetched.is_named and walk.selection.matches(member.name)
            member.asked_for = is_named or walk.selection.names_exactly(member.name)
        walk.visit_folder(members, download.passed_over)
        for link in download.links:
            walk.pass_over(link, _LINK if walk.selection.matches(link) else None)
    else:
        source, *others = members
        source.asked_for = True
        walk.visit(source)
        for other in others:
            if other.name.endswith(LOG_SUFFIXES) or is_companion(other.name):
                walk.visit(other)
            else:
                walk.sides.append(other)
    walk.join_companions()
    walk.take_last_resorts()
    _check_databases_are_whole(walk)
    if not walk.data:
        raise walk.passed_over.nothing_left(download.name, walk.selection.patterns)
    if unloaded := walk.passed_over.names:
        log.info(
            "%s: %s not loaded: %s", download.name, counted(len(unloaded), "file"), listed(unloaded)
        )
    # The download's own stamps are from before its checksums were taken.
    stamps = {member.file.path: member.file for member in download.files}

    def stamped(found: Found) -> StampedFile:
        return stamps.get(found.path) or StampedFile.of(found.path)

    sides = defaultdict(list)
    for side in walk.sides:
        if (file := stamped(side)).size <= _MAX_SIDE_BYTES:
            sides[stem_of(side.name)].append(file)
    names = [found.name for found in walk.data]
    files = [
        DataFile(
            name=name,
            file=stamped(found),
            sha256=joint_sha256(found.sha256, [other.sha256 for other in found.companions]),
            companions={part_key(other.name)[1]: stamped(other) for other in found.companions},
            side_files=next(filter(None, map(sides.get, side_stems(found.name))), []),
            is_asked_for=found.asked_for,
        )
        for name, found in zip(_distinct(names), walk.data, strict=True)
    ]
    warnings = walk.passed_over.warnings + _repeats(download.name, names)
    return Contents(files=files, other_files=len(unloaded), warnings=warnings)


def _check_databases_are_whole(walk: Walk) -> None:
    """Fail if some of an SQLite database's changes are only in the log or journal beside it."""
    names = {found.name for found in walk.data}
    for name in walk.sqlite_logs:
        if (database := database_of(name)) in names:
            raise TablehaulError(
                f"{database} is in use, or was not closed: some changes may be in {name}.",
                "Close the program that has it open, or load a copy made with VACUUM INTO while"
                " both files lie in one folder.",
            )


def _repeats(source: str, names: list[str]) -> list[MessageLike]:
    """Return a warning if a name repeats, since the later member may be meant as a correction."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    warning = f"{source} has {listed(repeated)} more than once. Each copy was taken, and numbered."
    return [warning] if repeated else []


def _distinct(names: list[str]) -> list[str]:
    """Number the names that repeat, with numbers that give no other member's name."""
    own = set(names)
    numbers: Counter[str] = Counter()
    distinct = []
    for name in names:
        path, numbered = PurePosixPath(name), name
        numbers[name] += 1
        while numbers[name] > 1:
            if (numbered := str(path.with_stem(f"{path.stem} ({numbers[name]})"))) not in own:
                break
            numbers[name] += 1
        distinct.append(numbered)
    return distinct
