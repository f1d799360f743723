"""Rewriting of long separators and backslash escapes, which the kernels do not know.

Each becomes one control character, in a copy of the file. The values get their text back when they
are read.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tablehaul.errors import TablehaulError
from tablehaul.formats.delimited.dialect import SEPARATOR_STAND_IN, Dialect
from tablehaul.formats.encoding import Utf8File
from tablehaul.records.base import key_of
from tablehaul.records.files import StampedFile
from tablehaul.runtime import cache
from tablehaul.runtime.disk import BLOCK, DiskBudget, sync_to_disk


def rewrite(data: bytes, dialect: Dialect) -> bytes:
    """Return whole lines with the dialect's stand-ins for its separator and its escapes."""
    if dialect.escaped:
        pairs = {f"\\{mark}".encode(): s.encode() for mark, s in dialect.escape_stand_ins.items()}
        pairs[b"\\\\"] = b"\\" if "\\" in dialect.escaped else b"\\\\"
        data = re.sub(b"|".join(map(re.escape, pairs)), lambda found: pairs[found[0]], data)
    if len(dialect.delimiter) > 1:
        data = data.replace(dialect.delimiter.encode(), SEPARATOR_STAND_IN.encode())
    return data


def rewritten_copy(name: str, text: Utf8File, sha256: str, dialect: Dialect) -> Utf8File:
    """Return the file as the kernels read it in this dialect. A copy is cached for later runs."""
    if not dialect.stand_ins:
        return text

    def blocks() -> Iterator[bytes]:
        with text.file.path.open("rb") as file:
            while block := file.read(BLOCK) + file.readline():
                check_stand_ins(name, block, dialect)
                yield rewrite(block, dialect)

    def build(folder: Path) -> Utf8File:
        return write_copy(name, text, folder, blocks())

    key = key_of("rewritten", sha256, text.encoding, dialect)
    return cache.memoize(key, Utf8File, build, lambda copy: [copy.file])


def check_stand_ins(name: str, block: bytes, dialect: Dialect) -> None:
    """Fail if the source has one of the characters that stand for others in its copy."""
    if any(character.encode() in block for character in dialect.stand_ins):
        raise TablehaulError(
            f"{name} has the control character 1D, 1E or 1F, which cannot be read beside"
            " a separator of several characters, a backslash escape or fixed widths.",
            "Save it as plain CSV.",
        )


def write_copy(name: str, text: Utf8File, folder: Path, blocks: Iterable[bytes]) -> Utf8File:
    """Return the text's copy in this folder, which is made of these blocks."""
    budget, path = DiskBudget(folder, f"Reading {name}"), folder / "rewritten"
    with path.open("wb") as file:
        for block in blocks:
            budget.spend(len(block))
            file.write(block)
    text.file.check_unchanged(name)
    sync_to_disk(path)
    return text.replace(file=StampedFile.of(path))
