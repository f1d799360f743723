"""The encoding of a dBase table's text."""

import codecs
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from tablehaul.formats.encoding import encoding_doubt, guess_encoding
from tablehaul.messages import MessageLike

# The header's language drivers, in hexadecimal, by encoding.
_DRIVERS = {
    "cp437": "01 09 0b 0d 0f 11 15 18 19 1b",
    "cp850": "02 0a 0e 10 12 14 16 1a 1d 25 37",
    "cp1252": "03 57 58 59",
    "mac-roman": "04",
    "cp865": "08 17 66",
    "cp932": "13 7b",
    "cp863": "1c 6c",
    "cp852": "1f 22 23 40 64 87",
    "cp860": "24",
    "cp866": "26 65",
    "gbk": "4d 7a",
    "cp949": "4e 79",
    "cp950": "4f 78",
    "cp874": "50 7c",
    "cp861": "67",
    "cp737": "6a 86",
    "cp857": "6b 88",
    "cp1255": "7d",
    "cp1256": "7e",
    "mac-cyrillic": "96",
    "mac-latin2": "97",
    "mac-greek": "98",
    "cp1250": "c8",
    "cp1251": "c9",
    "cp1254": "ca",
    "cp1253": "cb",
    "cp1257": "cc",
}
_ENCODINGS = {driver: name for name, own in _DRIVERS.items() for driver in bytes.fromhex(own)}
# This driver means whichever code page the writer's system had, and is written by default.
_ANSI = 0x57
_SAMPLE_VALUES = 2_000


class Encoding(NamedTuple):
    name: str
    why: str
    warnings: tuple[MessageLike, ...] = ()


def choose_encoding(
    name: str, asked: str | None, cpg: str, driver: int, texts: Iterable[bytes]
) -> Encoding:
    """Return a table's encoding. `texts` are its values that are not ASCII, with their padding."""
    if asked:
        return Encoding(codecs.lookup(asked).name, "as asked")
    if stated := _named_in(cpg):
        return Encoding(stated, "by its .cpg file")
    sample = list(islice(texts, _SAMPLE_VALUES))
    if not sample:
        return Encoding("ascii", "all is ASCII")
    stated, is_utf8 = _ENCODINGS.get(driver), _is_utf8(sample)
    is_vague = not stated or driver == _ANSI
    if is_utf8 and is_vague:
        return Encoding("utf-8", "by its text")
    encoding = stated or guess_encoding(name, b"\n".join(t.strip(b" \0") for t in sample))
    doubt = encoding_doubt(encoding, sample[0].decode(encoding, "replace").strip(" \0"))
    why = "by its header" if stated else "chardet's guess"
    return Encoding(encoding, why, (doubt,) if is_vague or is_utf8 else ())


def decode_whole(data: bytes, encoding: str) -> tuple[str, bool]:
    """Return the text, and whether a last character was left out that its field's width cuts."""
    try:
        return data.decode(encoding), False
    except UnicodeDecodeError:
        return codecs.getincrementaldecoder(encoding)().decode(data), True


def _is_utf8(sample: list[bytes]) -> bool:
    try:
        return not "".join(decode_whole(text, "utf-8")[0] for text in sample).isascii()
    except UnicodeError:
        return False


def _named_in(cpg: str) -> str | None:
    """Return the encoding that a .cpg file names, as in UTF-8, 1252, ANSI 1251 or 88591."""
    name = re.sub(r"(?i)^(ISO)?[ _-]?8859[_-]?", "iso8859-", cpg.strip())
    name = re.sub(r"(?i)^(ANSI|OEM|Windows)?[ -]?(?=\d+$)", "cp", name)
    try:
        return codecs.lookup(name).name if "a".encode(name) else None
    except (LookupError, ValueError):
        return None
