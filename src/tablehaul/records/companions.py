"""The files beside a shapefile or a dBase table that are parts of it."""

import re
from collections.abc import Callable

COMPANION_SUFFIXES = {"shp": ("dbf", "shx", "prj", "cpg"), "dbf": ("cpg", "dbt", "fpt")}
_ALL = {suffix for suffixes in COMPANION_SUFFIXES.values() for suffix in suffixes}
_NAME = re.compile(r"(?is)(.*?)(?:\.(\w+))?((?:\.(?:gz|bz2|xz|zst|z))?)")


def _split(name: str) -> tuple[str, str, str]:
    """Return a name's stem, its suffix without the dot, and any suffix of compression."""
    found = _NAME.fullmatch(name)
    assert found
    return found[1], found[2] or "", found[3]


def part_key(name: str) -> tuple[str, str]:
    """Return the stem and the suffix in lower case, by which parts find each other."""
    stem, suffix, _ = _split(name.lower())
    return stem, suffix


def is_companion(name: str) -> bool:
    """Return whether a file of this name may be a part of another."""
    return part_key(name)[1] in _ALL


def companion_keys(name: str) -> list[tuple[str, str]]:
    """Return the `part_key` of each companion that a file of this name may have."""
    stem, suffix = part_key(name)
    return [(stem, other) for other in COMPANION_SUFFIXES.get(suffix, ())]


def find_companions(name: str, exists: Callable[[str], object]) -> list[str]:
    """Return the names of a file's companions, where its neighbours cannot be listed."""
    stem, own, compression = _split(name)
    found = []
    for suffix in COMPANION_SUFFIXES.get(own.lower(), ()):
        cases = (suffix.upper(), suffix) if own.isupper() else (suffix, suffix.upper())
        ends = dict.fromkeys(case + end for case in cases for end in (compression, ""))
        found.append(next(filter(exists, (f"{stem}.{end}" for end in ends)), ""))
    return list(filter(None, found))
