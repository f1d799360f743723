"""The cache: folders that can be made again, evicted by last use while other runs are at work.

A run holds a lock file, and touches each entry before it uses it. So an entry that has not been
touched since the oldest living run began is in nobody's use.
"""

import logging
import math
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from filelock import FileLock, Timeout

from tablehaul.runtime.disk import Stamped
from tablehaul.runtime.settings import home_folder, settings

log = logging.getLogger(__name__)

Area = Literal["downloads", "unpacked"]
AREAS: tuple[Area, ...] = get_args(Area)

_KEY_LENGTH = 32
# Whatever else lies in these folders is the user's.
_ENTRY = re.compile(rf"[0-9a-f]{{{_KEY_LENGTH}}}(\.evicted)?")
_LOCK = "lock"
# File systems round their times, some by this much.
_COARSEST_CLOCK_NS = 2 * 10**9


class Usage(NamedTuple):
    size: int = 0
    freed: int = 0


def entry(area: Area, key: str) -> Path:
    """The folder for a digest, which stays until the current run ends."""
    folder = home_folder(area) / key[:_KEY_LENGTH]
    with _turn():
        folder.mkdir(exist_ok=True)
        os.utime(folder)
    return folder


@contextmanager
def locked(area: Area, key: str) -> Iterator[Path]:
    """An entry that no other run may fill meanwhile."""
    folder = entry(area, key)
    with FileLock(folder / _LOCK):
        yield folder


def empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.name != _LOCK:
            path.unlink()


def claim(files: list[Stamped]) -> bool:
    """Whether files that an earlier run left are still as they were. If so, they now stay."""
    areas = [home_folder(area) for area in AREAS]
    with _turn():
        for folder in {file.path.parent for file in files}:
            if folder.parent in areas and folder.exists():
                os.utime(folder)
    return all(file.is_intact() for file in files)


@contextmanager
def in_use() -> Iterator[None]:
    """Around a run. Afterwards, the cache is cut down to its cap."""
    started = time.time_ns() - _COARSEST_CLOCK_NS
    lock = FileLock(home_folder("locks") / f"run-{started}-{secrets.token_hex(8)}")
    with _turn():
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        try:
            trim(settings().cache_size)
        except OSError as error:
            log.warning("The cache could not be trimmed: %s", error)


def trim(cap: float) -> dict[Area, Usage]:
    """Evict what was used least recently, until the rest fits or is in use."""
    entries = [
        (path, area, size_of(path))
        for area in AREAS
        for path in home_folder(area).iterdir()
        if _ENTRY.fullmatch(path.name)
    ]
    excess = sum(size for _, _, size in entries) - cap
    evicted = set()
    with _turn():
        oldest_run = _start_of_oldest_run()
        for used, path, size in sorted((_used(path), path, size) for path, _, size in entries):
            if path.suffix:
                evicted.add(path)  # By a trim that was cut short.
            elif used < oldest_run and (excess > 0 or not size):
                shutil.rmtree(path.with_suffix(".evicted"), ignore_errors=True)
                evicted.add(path)
                path.rename(path.with_suffix(".evicted"))
            else:
                continue
            excess -= size
    for path in evicted:
        shutil.rmtree(path.with_suffix(".evicted"), ignore_errors=True)
    return {
        area: Usage(
            sum(size for _, its, size in entries if its == area),
            sum(size for path, its, size in entries if its == area and path in evicted),
        )
        for area in AREAS
    }


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total


def _turn() -> FileLock:
    return FileLock(home_folder("locks") / "cache")


def _used(path: Path) -> float:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return math.inf


def _start_of_oldest_run() -> float:
    starts = [math.inf]
    for path in home_folder("locks").glob("run-*"):
        try:
            FileLock(path, blocking=False).acquire().lock.release()
        except Timeout:
            starts.append(int(path.name.split("-")[1]))
        else:
            path.unlink(missing_ok=True)
    return min(starts)
