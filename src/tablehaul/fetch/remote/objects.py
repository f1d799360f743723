"""The files at an address in a bucket or on a server: one, a folder's, or a pattern's."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from tablehaul.errors import RefusedError
from tablehaul.fetch.address import SERVER_SCHEMES, is_pattern, pattern_root, redact_url, side_name
from tablehaul.fetch.listing import EVERYTHING, Entry, Kind, Listing, search
from tablehaul.fetch.remote.file_systems import remote_errors, unless_denied
from tablehaul.messages import printable
from tablehaul.records.companions import find_companions

ObjectInfo = dict[str, Any]


class Objects(NamedTuple):
    root: str
    """The folder that the names are relative to."""
    infos: dict[str, ObjectInfo]
    listing: Listing | None
    """None if the address names one file."""


def list_objects(url: str, system: Any, path: str) -> Objects:
    """Return the files at a path, with their companions and their `.names` files."""
    listing = None
    if exact := object_info(system, path):
        root, _, name = path.rpartition("/")
        infos = {name: exact}
    else:
        root = pattern_root(path) if is_pattern(path) else path.rstrip("/")
        pattern = path[len(root) + 1 :] or EVERYTHING
        if url.partition(":")[0] in SERVER_SCHEMES:
            listing, infos = _search_server(url, system, root, pattern)
        else:
            listing, infos = _search_bucket(system, root, pattern)
        listing.look_for_log(root, lambda folder: _is_folder(system, folder))
    for side in {side_name(name) for name in infos if name.endswith((".data", ".test"))}:
        if side not in infos and (info := object_info(system, f"{root}/{side}")):
            infos[side] = info

    def exists(name: str) -> bool:
        if name not in infos:
            with unless_denied():
                if found := object_info(system, f"{root}/{name}"):
                    infos[name] = found
        return name in infos

    for name in list(infos):
        find_companions(name, exists)
    if listing:
        listing.sizes = {name: info["size"] for name, info in infos.items()}
    return Objects(root, infos, listing)


def object_info(system: Any, path: str) -> ObjectInfo | None:
    """Return the metadata of the object at exactly this path, or None if there is none."""
    try:
        info: ObjectInfo = system.info(path)
    except FileNotFoundError:
        return None
    return info if info["type"] == "file" else None


def server_address(url: str, path: str) -> str:
    """Return the address of another path on the same server, for messages."""
    return "/".join(redact_url(url).split("/")[:3]) + printable(path)


def _is_folder(system: Any, path: str) -> bool:
    """Return whether a folder can be seen. It may lie outside what the login may read."""
    with suppress(FileNotFoundError), unless_denied():
        return bool(system.info(path)["type"] == "directory")
    return False


def _search_server(
    url: str, system: Any, root: str, pattern: str
) -> tuple[Listing, dict[str, ObjectInfo]]:
    def entries(folder: str) -> list[Entry]:
        path = f"{root}/{folder}".rstrip("/") or "/"
        with remote_errors(server_address(url, path)):
            return [entry for entry in system.entries(path) if entry.name not in (".", "..")]

    listing = search(entries, pattern)
    if not listing.sizes:
        raise RefusedError(f"There is no file in {redact_url(url)}.", "Check the address.")
    sizes = listing.sizes.items()
    return listing, {name: {"name": f"{root}/{name}", "size": size} for name, size in sizes}


def _search_bucket(system: Any, root: str, pattern: str) -> tuple[Listing, dict[str, ObjectInfo]]:
    """Search one listing of the keys. A listing folder by folder would hide its errors."""
    start = re.split(r"[*?\[]", pattern)[0]
    options: dict[str, Any] = {"prefix": start} if start else {}
    if "/" in pattern or pattern == EVERYTHING:
        found = system.find(root, detail=True, **options).values()
    elif start:
        found = system.find(root, detail=True, maxdepth=1, **options).values()
    else:
        found = system.ls(root, detail=True)
    infos = {
        info["name"].removeprefix(f"{root}/"): info
        for info in found
        if info["type"] == "file" and not info["name"].endswith("/")
    }
    folders: defaultdict[str, set[Entry]] = defaultdict(set)
    for key in infos:
        *parents, name = key.split("/")
        folder = ""
        for parent in parents:
            folders[folder].add(Entry(parent, Kind.FOLDER))
            folder += f"{parent}/"
        folders[folder].add(Entry(name, Kind.FILE))
    listing = search(folders.__getitem__, pattern)
    if not listing.sizes:
        raise FileNotFoundError
    return listing, {name: infos[name] for name in listing.sizes}
