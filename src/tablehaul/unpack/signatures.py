"""Recognition of an archive's format by its first bytes, whatever the file is called."""

import re
from pathlib import Path

HEAD_BYTES = 4096

_ARCHIVES = {
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "zip": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    "gz": rb"\x1f\x8b",
    "compress": rb"\x1f\x9d",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "tar": rb"(?s).{257}ustar(\x00|  \x00)",
}


def read_head(path: Path) -> bytes:
    """Return the first bytes of a file, which are enough to recognise its format."""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def archive_format(head: bytes) -> str | None:
    return next((kind for kind, pattern in _ARCHIVES.items() if re.match(pattern, head)), None)
