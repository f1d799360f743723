"""The header of a dBase table, checked against the file's size."""

import struct
from pathlib import Path
from typing import NamedTuple

from tablehaul.errors import Damage, NoTable

_HEADER = struct.Struct("<4xIHH3xB13xB2x")
_FIELD = struct.Struct("<11sc4xBBB13x")
_END_OF_FIELDS, _END_OF_FILE = b"\r", b"\x1a"
_MAY_BE_NULL = 0x02
NULL_FLAGS = "0"
"""Type of the hidden field in which Visual FoxPro has its bits for NULLs and lengths."""


class Field(NamedTuple):
    name: bytes
    type: str
    start: int
    """Offset in a record, whose first byte tells whether it is deleted."""
    size: int
    decimals: int
    length_bit: int | None
    """The bit of `NULL_FLAGS` that is set if the field's last byte is its value's length."""
    null_bit: int | None

    @property
    def end(self) -> int:
        return self.start + self.size


class Header(NamedTuple):
    fields: list[Field]
    records: int
    start: int
    record_bytes: int
    language_driver: int


def read_header(path: Path) -> Header:
    """Return a table's header, or raise `Damage` unless the file has just the records it states."""
    with path.open("rb") as file:
        if len(data := file.read(_HEADER.size)) < _HEADER.size:
            raise Damage("it ends within its header")
        records, start, record_bytes, is_encrypted, language_driver = _HEADER.unpack(data)
        descriptors = file.read(max(0, start - _HEADER.size))
        end = start + records * record_bytes
        if path.stat().st_size < end:
            raise Damage(f"it is too short for its {records:,} records")
        file.seek(end)
        rest = file.read(record_bytes)
    if is_encrypted == 1:
        raise NoTable("an encrypted dBase table", advice="Export it again without a password.")
    if len(rest) == record_bytes and not rest.startswith(_END_OF_FILE) and rest.strip(b"\0\x1a"):
        raise Damage(f"it goes on after its {records:,} records")
    fields = _fields(descriptors, has_long_texts=False)
    if _width(fields) != record_bytes:
        longer = _fields(descriptors, has_long_texts=True)
        fields = longer if _width(longer) == record_bytes else fields
    if _width(fields) > record_bytes:
        raise Damage("its fields are longer than its records")
    return Header(fields, records, start, record_bytes, language_driver)


def _width(fields: list[Field]) -> int:
    return fields[-1].end if fields else 1


def _fields(descriptors: bytes, *, has_long_texts: bool) -> list[Field]:
    """Parse the fields. For a long text, Clipper keeps the size's high byte as the decimals."""
    count = descriptors[:: _FIELD.size].find(_END_OF_FIELDS)
    count = len(descriptors) // _FIELD.size if count < 0 else count
    fields: list[Field] = []
    bits = iter(range(2 * count))
    for name, code, size, decimals, flags in _FIELD.iter_unpack(descriptors[: count * _FIELD.size]):
        kind = code.upper().decode("latin-1")
        size += 256 * decimals * (has_long_texts and kind == "C")
        length_bit = next(bits) if kind == "V" else None
        null_bit = next(bits) if flags & _MAY_BE_NULL else None
        name = name.partition(b"\0")[0].strip()
        fields.append(Field(name, kind, _width(fields), size, decimals, length_bit, null_bit))
    return fields
