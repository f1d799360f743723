"""Local files, folders and glob patterns, which are checksummed but not copied."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tablehaul.errors import RefusedError, TablehaulError
from tablehaul.fetch.address import is_pattern, pattern_root, side_name
from tablehaul.fetch.checksums import checksum
from tablehaul.fetch.listing import EVERYTHING, Entry, Kind, Listing, search
from tablehaul.messages import printable
from tablehaul.records.base import key_of
from tablehaul.records.companions import find_companions
from tablehaul.records.files import Choose, Download, Fetched, StampedFile
from tablehaul.records.sqlite_logs import logs_of
from tablehaul.runtime.progress import Advance, track
from tablehaul.runtime.settings import OWN_FOLDERS, home_folder


def fetch_local(given: Path, choose: Choose) -> Download:
    """Checksum a file and its side file, or the files that `choose` picks from a folder or glob."""
    # Links are not followed: latest.csv stays one source when it is pointed at a newer file.
    path = Path(os.path.abspath(given))  # noqa: PTH100
    address = printable(str(path))
    if path.is_file():
        side = path.with_name(side_name(path.name))
        names = [path.name, side.name] if side != path and side.is_file() else [path.name]
        names += find_companions(path.name, lambda name: path.with_name(name).is_file())
        files = _checksum_files(path.parent, names, path.name)
        return Download.of(address, key_of(address), printable(path.parent.name), files)
    if path.is_dir():
        root = path
        listing = search(partial(_entries, root, _own_folders(), False), EVERYTHING)
    elif is_pattern(str(given)):
        root, pattern = _split_pattern(path)
        listing = _glob_files(root, pattern)
    else:
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise (TablehaulError if path.exists() else RefusedError)(
            f"{given} {problem}.", "Give a file, a folder, or a URL with its https://."
        )
    if not listing.sizes:
        raise RefusedError(f"There is no file in {given}.", "Check the path.")
    listing.look_for_log(str(root), os.path.isdir)
    chosen = listing.pick(partial(choose, str(root)))
    return folder_download(address, key_of(address), root, chosen).replace(
        passed_over=list(map(printable, sorted(listing.sizes.keys() - set(chosen)))),
        links=list(map(printable, listing.links)),
    )


def folder_download(address: str, identity: str, root: Path, names: list[str]) -> Download:
    """Checksum the named files below a folder."""
    return Download(
        address=address,
        identity=identity,
        name=printable(root.name),
        folder_name=printable(root.parent.name),
        files=_checksum_files(root, names, root.name),
        is_folder=True,
    )


def _split_pattern(path: Path) -> tuple[Path, str]:
    """Split a glob pattern into its root folder and the pattern below that folder.

    A folder that exists is never taken for a pattern, even if its name has brackets.
    """
    base = next(parent for parent in path.parents if parent.is_dir())
    root = base / pattern_root(path.relative_to(base).as_posix())
    return root, path.relative_to(root).as_posix()


def _glob_files(root: Path, pattern: str) -> Listing:
    """Return the files that match, and their side files, except in tablehaul's own folders."""
    own = _own_folders()
    if not root.is_dir() or not own.isdisjoint((root, *root.parents)):
        return Listing()
    listing = search(partial(_entries, root, own, True), pattern)
    sides = set(map(side_name, listing.sizes))
    for name in listing.sizes:
        sides.update(find_companions(name, lambda other: (root / other).is_file()))
    listing.sizes |= {side: 0 for side in sides if (root / side).is_file()}
    return listing


def _entries(root: Path, own: set[Path], follows_links: bool, folder: str) -> Iterator[Entry]:
    """Yield a folder's entries, except for tablehaul's `own` folders, pipes and devices.

    A broken link counts as a file, so that the run fails if it is wanted.
    """
    for path in (root / folder).iterdir():
        # Unlike Path's, these tests raise no error for a link whose target is out of reach.
        if os.path.isdir(path):  # noqa: PTH112
            real = path.resolve()
            is_entered = not path.is_symlink() or (
                follows_links and not path.parent.resolve().is_relative_to(real)
            )
            if real not in own:
                yield Entry(path.name, Kind.FOLDER if is_entered else Kind.LINKED_FOLDER)
        elif os.path.isfile(path) or not os.path.exists(path):  # noqa: PTH110, PTH113
            yield Entry(path.name, Kind.FILE)


def _own_folders() -> set[Path]:
    """Return the folders that tablehaul writes to, which must not be read as input.

    A source can easily include them, because a worker's working folder is TABLEHAUL_HOME.
    """
    return {home_folder(".") / name for name in OWN_FOLDERS}


def _sqlite_logs(root: Path, names: list[str]) -> dict[str, Path]:
    """Return the logs of the databases among the files. A link's logs lie beside its target."""
    logs = {}
    for name in names:
        with (root / name).open("rb") as file:
            head = file.read(16)
        for log in logs_of(name, head):
            path = Path(f"{(root / name).resolve()}{log.removeprefix(name)}")
            if path.is_file() and path.stat().st_size:
                logs[log] = path
    return logs


def _checksum_files(root: Path, names: list[str], label: str) -> list[Fetched]:
    paths = {name: root / name for name in names} | _sqlite_logs(root, names)
    files = [StampedFile.of(path) for path in paths.values()]

    def read(name: str, file: StampedFile, advance: Advance) -> Fetched:
        changed_ns = file.path.stat().st_ctime_ns
        sha256 = checksum(file.path, advance)
        return Fetched(name=printable(name), file=file, sha256=sha256, changed_ns=changed_ns)

    with track(f"Reading {label}", sum(file.size for file in files)) as advance:
        return [read(name, file, advance) for name, file in zip(paths, files, strict=True)]
