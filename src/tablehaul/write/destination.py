"""Where a file or a folder of files goes, on disk or at a URL. It appears whole, or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.fetch.address import BUCKET_EXTRAS, is_url, shown
from tablehaul.records.base import key_of
from tablehaul.runtime import cache
from tablehaul.runtime.disk import sync_to_disk
from tablehaul.runtime.settings import home_folder


class Draft(NamedTuple):
    path: Path
    """What to write. Nothing is there yet."""
    earlier: Path | None
    """What is at the destination now, if that was asked for."""


def located(place: str) -> Path | str:
    """An absolute path, or a URL that may be shown."""
    return shown(place) if is_remote(place) else local_path(place)


def resolved(place: str) -> str:
    return str(located(place))


def is_remote(place: str) -> bool:
    return is_url(place) and not place.startswith("file://")


def local_path(place: str) -> Path:
    return Path(place.removeprefix("file://")).expanduser().absolute()


@contextmanager
def drafting(place: str, *, with_earlier: bool = False) -> Iterator[Draft]:
    """Writers of one destination take turns, so that no append is lost."""
    key = key_of(resolved(place))[:16]
    with FileLock(home_folder("locks") / f"output-{key}"):
        draft = _remote if is_remote(place) else _local
        yield from draft(place, key, with_earlier)


def _local(place: str, key: str, with_earlier: bool) -> Iterator[Draft]:
    path = local_path(place).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".tablehaul-{key}.old")
    if aside.exists() and not path.exists():
        aside.rename(path)  # A run was killed between the two renames below.
    for leftover in path.parent.glob(f".tablehaul-{key}*"):
        remove(leftover)
    draft = path.with_name(f".tablehaul-{key}-{secrets.token_hex(4)}.tmp")
    try:
        yield Draft(draft, path if with_earlier and path.exists() else None)
        for file in _files(draft):
            sync_to_disk(file)
        if path.exists() and path.is_dir() == draft.is_dir():
            shutil.copymode(path, draft)
        if draft.is_dir() and path.is_dir():
            path.rename(aside)
        draft.replace(path)
        remove(aside)
    finally:
        remove(draft)


def _remote(place: str, key: str, with_earlier: bool) -> Iterator[Draft]:
    from tablehaul.fetch.buckets import bucket_errors, file_system

    folder = cache.entry("unpacked", secrets.token_hex(16))
    draft, earlier = folder / "draft", None
    try:
        with bucket_errors(place):
            system, path = file_system(place)
            if with_earlier and system.isfile(path):
                system.get_file(path, str(earlier := folder / "earlier"))
        yield Draft(draft, earlier)
        try:
            with bucket_errors(place):
                old = set(system.find(path)) if draft.is_dir() else set()
                for file in _files(draft):
                    target = "/".join([path.rstrip("/"), *file.relative_to(draft).parts])
                    _upload(
                        system, file, target, is_atomic=place.partition(":")[0] in BUCKET_EXTRAS
                    )
                    old.discard(target)
                for target in old:
                    system.rm_file(target)
        except TransientError as error:
            if not earlier:
                raise
            # Only the answer may have been lost, so another try could append twice.
            state = "The file has either its old rows or all of them."
            raise TablehaulError(error.what, "Count them before you run again.", state) from None
    finally:
        remove(folder)


def _upload(system: Any, file: Path, target: str, *, is_atomic: bool) -> None:
    if is_atomic:
        system.put_file(str(file), target)
    else:
        system.makedirs(target.rpartition("/")[0], exist_ok=True)
        system.put_file(str(file), f"{target}.tmp")
        system.mv(f"{target}.tmp", target)


def names_in(place: str) -> list[str]:
    """The paths of the files that are below a place, or "" if it is a file itself."""
    if is_remote(place):
        from tablehaul.fetch.buckets import bucket_errors, file_system

        with bucket_errors(place):
            system, root = file_system(place)
            return [path.removeprefix(root).strip("/") for path in system.find(root)]
    path = local_path(place)
    return (
        ["/".join(file.relative_to(path).parts) for file in _files(path)] if path.exists() else []
    )


def _files(path: Path) -> list[Path]:
    return [file for file in path.rglob("*") if not file.is_dir()] if path.is_dir() else [path]


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
