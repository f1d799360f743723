"""The encoding of an XML file, and its text as UTF-8."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, listed

_BLOCK = 1 << 16
_DECLARED = re.compile(rb"""\s*<\?xml\s[^>]*?\bencoding\s*=\s*["']([\w.:-]+)""")
# Python knows these names by another spelling.
_SPELLINGS = {"^x-": "", "^windows-31j$": "cp932", "^windows-": "cp"}
# Windows writes the larger character set under the name of the smaller.
_SUPERSETS = {
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
}


def encoding_of(name: str, path: Path) -> str:
    """Return the codec that the first bytes show, or else the declared one, or else UTF-8."""
    with path.open("rb") as file:
        head = file.read(_BLOCK)
    shown = json.detect_encoding(head)
    if shown in ("utf-16", "utf-32"):
        return f"{shown}-{'le' if head.startswith(codecs.BOM_LE) else 'be'}"
    if shown != "utf-8" or not (declared := _DECLARED.match(head)):
        return shown.removesuffix("-sig")
    label = declared[1].decode().lower()
    for pattern, spelling in _SPELLINGS.items():
        label = re.sub(pattern, spelling, label)
    try:
        # Programs that build the text in memory declare UTF-16, and then save it as UTF-8.
        codec = codecs.lookup(label).name if "<?xml".encode(label) == b"<?xml" else "utf-8"
    except (LookupError, UnicodeError):
        raise TablehaulError(
            f"{name} declares the unknown encoding {listed([declared[1].decode()])}.",
            Message.of("Name its encoding with {--encoding}."),
        ) from None
    return _SUPERSETS[codec] if codec in _SUPERSETS and not _is_valid(path, codec) else codec


def utf8_blocks(name: str, path: Path, encoding: str) -> Iterator[bytes]:
    """Yield the file in blocks of UTF-8. A file that is said to be in UTF-8 is not checked."""
    if encoding == "utf-8":
        yield from _blocks(path)
        return
    line = 1
    try:
        for text in codecs.iterdecode(_blocks(path), encoding):
            yield text.encode()
            line += text.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise TablehaulError(
            f"{name}: line {line:,} is not valid {encoding}.",
            Message.of("Name the file's encoding with {--encoding}, or repair that line."),
        ) from None


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, _BLOCK), b"")


def _is_valid(path: Path, encoding: str) -> bool:
    try:
        return all(codecs.iterdecode(_blocks(path), encoding))
    except UnicodeError:
        return False
