"""Objects, prefixes and patterns in cloud storage, through fsspec."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from threading import Lock
from typing import Any

import fsspec

from tablehaul.errors import TablehaulError, TransientError
from tablehaul.fetch.address import BUCKET_EXTRAS, is_pattern, pattern_root, shown, side_name
from tablehaul.fetch.download_cache import Version, shelf_of
from tablehaul.messages import printable
from tablehaul.records.base import key_of
from tablehaul.records.files import Choose, Download, Fetched
from tablehaul.runtime.parallel import mapped
from tablehaul.runtime.progress import Advance, track

log = logging.getLogger(__name__)

Info = dict[str, Any]

_BLOCK = 16 << 20  # Each is a request of its own.
_OBJECTS_AT_ONCE = 4


def fetch_bucket(url: str, choose: Choose) -> Download:
    with bucket_errors(url):
        try:
            return _fetch(url, choose)
        except Exception as error:
            # Of the three back ends, only S3's does not try without credentials by itself.
            if type(error).__name__ != "NoCredentialsError":
                raise
        return _fetch(url, choose, anon=True)


def file_system(url: str, **options: Any) -> tuple[Any, str]:
    """The back end for a URL, and the path within it."""
    try:
        # Listings that a back end remembers would hide a change from the next run.
        system, path = fsspec.url_to_fs(url, skip_instance_cache=True, **options)
    except ImportError as error:
        if not (extra := BUCKET_EXTRAS.get(url.partition(":")[0])):
            raise TablehaulError(f"{shown(url)}: {error}") from None
        raise TablehaulError(
            f"{shown(url)} needs the extra {extra}, which is not installed.",
            f"In tablehaul's checkout, run: pip install '.[{extra}]'",
        ) from None
    return system, path


@contextmanager
def bucket_errors(url: str) -> Iterator[None]:
    """The back ends share no tree of errors but the system's."""
    try:
        yield
    except TablehaulError:
        raise
    except FileNotFoundError:
        raise TablehaulError(f"{shown(url)} does not exist.", "Check the address.") from None
    except PermissionError as error:
        raise TablehaulError(
            f"{shown(url)}: access is denied ({error}).",
            "Give credentials as you would to the provider's own command.",
        ) from None
    except Exception as error:
        reason = " ".join(map(shown, str(error).replace('"', " ").split()))
        kind = TablehaulError if isinstance(error, ValueError) else TransientError
        raise kind(
            f"{shown(url)}: {type(error).__name__}: {reason.rstrip('.')}.",
            "Check the address, the credentials and the network.",
        ) from None


def _fetch(url: str, choose: Choose, **options: Any) -> Download:
    system, path = file_system(url, **options)
    root, objects, is_folder = _list(system, path.rstrip("/"))
    chosen = choose(sorted(objects)) if is_folder else list(objects)
    name = printable(PurePosixPath(root).name if is_folder else chosen[0])
    origin = url.partition(path.partition("/")[2] or "\0")[0]
    turn = Lock()

    def download(member: str) -> Fetched:
        def tell(size: int) -> None:
            with turn:
                advance(size)

        identity = key_of(origin, objects[member]["name"])
        return _download(system, identity, printable(member), objects[member], tell)

    with (
        track(f"Downloading {name}", sum(objects[member]["size"] for member in chosen)) as advance,
        mapped(download, chosen, _OBJECTS_AT_ONCE) as results,
    ):
        files = list(results)
    return Download(
        address=shown(url),
        identity=key_of(url.rstrip("/")),
        name=name,
        folder_name=printable(
            PurePosixPath(root).parent.name if is_folder else PurePosixPath(root).name
        ),
        files=files,
        is_folder=is_folder,
        passed_over=list(map(printable, sorted(objects.keys() - set(chosen)))),
    )


def _list(system: Any, path: str) -> tuple[str, dict[str, Info], bool]:
    """The folder, the objects by their path within it, and whether the source is that folder."""
    own = _object(system, path)
    if own:
        root, found = path.rpartition("/")[0], {path: own}
    elif is_pattern(path):
        root, found = pattern_root(path), system.glob(path, detail=True)
    else:
        root, found = path, system.find(path, detail=True)
    found = {k: info for k, info in found.items() if info["type"] == "file" and k[-1] != "/"}
    if not found:
        raise FileNotFoundError
    for side in {side_name(key) for key in found if key.endswith((".data", ".test"))}:
        if side not in found and (info := _object(system, side)):
            found[side] = info
    return root, {key.removeprefix(f"{root}/"): info for key, info in found.items()}, not own


def _object(system: Any, path: str) -> Info | None:
    try:
        info: Info = system.info(path)
    except FileNotFoundError:
        return None
    return info if info["type"] == "file" else None


def _version(info: Info) -> Version:
    return Version(
        tag=str(info.get("ETag") or info.get("etag") or "").strip('"'), size=info["size"]
    )


def _download(system: Any, identity: str, name: str, info: Info, tell: Advance) -> Fetched:
    path, version = info["name"], _version(info)
    with shelf_of(identity) as shelf:
        if version and (stored := shelf.stored) and stored.version == version:
            tell(info["size"])
            return stored.fetched.replace(name=name)
        begun, offset = shelf.begun
        if not version or begun != version:
            shelf.begin(version)
            offset = 0
        tell(offset)
        blocks = (
            system.cat_file(path, start=start, end=min(start + _BLOCK, info["size"]))
            for start in range(offset, info["size"], _BLOCK)
        )
        shelf.receive(name, info["size"] - offset, blocks, tell)
        system.invalidate_cache(path)
        if _version(system.info(path)) != version or shelf.partial.stat().st_size != info["size"]:
            shelf.begin(Version())
            raise TransientError(f"{name} changed while it was being downloaded.", "Try again.")
        return shelf.finish(name, version)
