"""The records of a dBase table, in batches.

pyshp's reader is not used: it rounds decimals, gives None for what it cannot read, and knows
neither memos nor FoxPro's types.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablehaul.columnar.arrays import Array, from_texts, to_numpy, with_nulls
from tablehaul.errors import Damage, NoTable, TablehaulError
from tablehaul.formats.contract import OpenRequest
from tablehaul.formats.dbase import values
from tablehaul.formats.dbase.code_pages import choose_encoding, decode_whole
from tablehaul.formats.dbase.header import NULL_FLAGS, Field, read_header
from tablehaul.formats.dbase.memos import Memos
from tablehaul.formats.spool.writer import FRAME_BYTES
from tablehaul.messages import Message, MessageLike, counted, excerpt, listed

_MAX_ROWS, _MAX_ROWS_WITH_MEMOS = 16_384, 256
_DELETED, _MARKS = ord("*"), list(b" *\0")
_MEMO = "M"


class _Type(NamedTuple):
    declared: str
    read: Callable[[Array], pa.Array] | None = None
    """None for text, which needs the table's encoding."""
    size: int | None = None


_TYPES = {
    **dict.fromkeys("CVM", _Type("text")),
    **dict.fromkeys("NF", _Type("numeric", values.numbers)),
    "D": _Type("date", values.dates),
    "L": _Type("boolean", values.booleans),
    "I": _Type("bigint", values.integers, 4),
    "B": _Type("double precision", values.doubles, 8),
    "Y": _Type("numeric", values.currencies, 8),
    "T": _Type("timestamp", values.timestamps, 8),
}
# These point to pictures and other objects in the memo file.
_OBJECTS = {"G", "P", "W", "B"}


class Batch(NamedTuple):
    columns: list[pa.Array]
    """The values of the records that are not deleted."""
    is_kept: Array
    """Mask of those records among the ones that were read."""


class Records(ExitStack):
    """An open dBase table. Its `warnings` and `deleted` are complete after the last batch."""

    def __init__(self, request: OpenRequest, path: Path) -> None:
        super().__init__()
        self._name, self._path = request.data.name, path
        self._header = header = read_header(path)
        self.count = header.records
        self.deleted = 0
        self._asterisks: Counter[str] = Counter()
        self._cut = 0
        self._flags = next((field for field in header.fields if field.type == NULL_FLAGS), None)
        companions = {suffix: file.path for suffix, file in request.data.companions.items()}
        self._memos = None
        with ExitStack() as stack:
            if suffix := next((suffix for suffix in ("fpt", "dbt") if suffix in companions), None):
                self._memos = Memos(stack.enter_context(companions[suffix].open("rb")), suffix)
            self._fields = [field for field in header.fields if self._is_read(field)]
            cpg = read_note(companions.get("cpg"))
            self._encoding = choose_encoding(
                self._name, request.reading.encoding, cpg, header.language_driver, self._non_ascii()
            )
            self.names = [self._decoded(field.name) for field in self._fields]
            self.enter_context(stack.pop_all())
        self.types: list[str | None] = [
            "bigint" if field.type == "N" and not field.decimals else _TYPES[field.type].declared
            for field in self._fields
        ]

    def batches(self) -> Iterator[Batch]:
        for block, is_kept in self._blocks():
            self.deleted += len(is_kept) - len(block)
            pairs = zip(self._fields, self.names, strict=True)
            yield Batch([self._column(block, field, name) for field, name in pairs], is_kept)

    @property
    def finding(self) -> str:
        return f"encoding {self._encoding.name} ({self._encoding.why})"

    @property
    def warnings(self) -> list[MessageLike]:
        warnings = list(self._encoding.warnings)
        unread = [f for f in self._header.fields if f not in self._fields and f != self._flags]
        for fields, why in (
            (
                [field for field in unread if field.type == _MEMO],
                "memo fields, whose text is in a .dbt or .fpt file. Put that beside the table",
            ),
            ([field for field in unread if field.type != _MEMO], "fields of embedded objects"),
        ):
            if names := [field.name.decode(self._encoding.name, "replace") for field in fields]:
                warnings.append(f"{listed(names)} left out: {why}.")
        if self.deleted:
            warnings.append(f"{counted(self.deleted, 'record')} marked as deleted, and left out.")
        if asterisks := +self._asterisks:
            warnings.append(
                f"{counted(asterisks.total(), 'number')} of only asterisks in {listed(asterisks)}"
                " read as NULL: that stands for no value, or for one too long for its field."
            )
        if self._cut:
            warnings.append(
                f"{counted(self._cut, 'text')} cut within a character by the width of the field."
                " That part of a character is left out."
            )
        return warnings

    def _is_read(self, field: Field) -> bool:
        """Return whether a field's values can be had, or fail if its type is unknown."""
        if field.type in _TYPES and _TYPES[field.type].size in (None, field.size):
            return field.type != _MEMO or self._memos is not None
        if field.type in _OBJECTS or field.type == NULL_FLAGS:
            return False
        raise NoTable(
            f"a dBase table with a field of the unknown type {field.type!a}",
            advice="If it is not damaged, export it as CSV from the program that made it.",
        )

    def _blocks(self) -> Iterator[tuple[Array, Array]]:
        """Yield the bytes of the records that are not deleted, a row for each, and their mask."""
        header = self._header
        most = _MAX_ROWS_WITH_MEMOS if self._memos else _MAX_ROWS
        step = min(most, FRAME_BYTES // header.record_bytes)
        end = header.fields[-1].end if header.fields else 1
        with self._path.open("rb") as file:
            file.seek(header.start)
            for first in range(0, self.count, step):
                data = file.read(min(step, self.count - first) * header.record_bytes)
                block = np.frombuffer(data, np.uint8).reshape(-1, header.record_bytes)
                is_sound = np.isin(block[:, 0], _MARKS) & (block[:, end:] <= ord(" ")).all(axis=1)
                if not is_sound.all():
                    raise Damage(
                        f"record {first + is_sound.argmin() + 1:,} does not fit its header"
                    )
                is_kept = block[:, 0] != _DELETED
                yield block[is_kept], is_kept

    def _non_ascii(self) -> Iterator[bytes]:
        """Yield the names and the texts that are not ASCII. A text has a blank unless it is cut."""
        yield from (field.name for field in self._fields if not field.name.isascii())
        texts = [field for field in self._fields if not _TYPES[field.type].read]
        for block, _ in self._blocks():
            for field in texts:
                if field.type == _MEMO or block[:, field.start : field.end].max(initial=0) > 0x7F:
                    for text in self._bytes(block, field).to_pylist():
                        if not text.isascii():
                            yield _padded(text, field)

    def _column(self, block: Array, field: Field, name: str) -> pa.Array:
        own = block[:, field.start : field.end]
        read = _TYPES[field.type].read
        if read is values.numbers:
            self._asterisks[name] += values.count_asterisks(own)
        column = read(own) if read else self._texts(self._bytes(block, field), field)
        is_null = self._bits(block, field.null_bit)
        return with_nulls(column, is_null) if is_null.any() else column

    def _bits(self, block: Array, bit: int | None) -> Array:
        """Return a mask of the records in which this one of Visual FoxPro's flags is set."""
        if bit is None or not self._flags:
            return np.zeros(len(block), bool)
        if bit >= 8 * self._flags.size:
            raise Damage("it has too few flags for its fields")
        return (block[:, self._flags.start + bit // 8] >> bit % 8 & 1).astype(bool)

    def _bytes(self, block: Array, field: Field) -> pa.Array:
        own = block[:, field.start : field.end]
        if self._memos and field.type == _MEMO:
            return pa.array([self._memos.text(row.tobytes()) for row in own], pa.binary())
        if (is_short := self._bits(block, field.length_bit)).any():
            own = own * ~(is_short[:, None] & (np.arange(field.size) >= own[:, -1:]))
        return values.trimmed(own)

    def _texts(self, data: pa.Array, field: Field) -> pa.Array:
        """Return decoded values. dBase has no NULL but the blank field."""
        is_empty = to_numpy(pc.binary_length(data), np.int32) == 0
        if not pc.all(pc.string_is_ascii(texts := data.view(pa.string())), min_count=0).as_py():
            decoded = (self._decoded(_padded(text, field)) for text in data.to_pylist())
            texts = from_texts([text.rstrip(" ") for text in decoded])
        return with_nulls(texts, is_empty)

    def _decoded(self, data: bytes) -> str:
        try:
            text, is_cut = decode_whole(data, self._encoding.name)
        except UnicodeError:
            shown = excerpt(data.decode(self._encoding.name, "backslashreplace").strip())
            raise TablehaulError(
                f'{self._name}: "{shown}" is not valid {self._encoding.name}.',
                Message.of("Name the file's encoding with {--encoding}."),
            ) from None
        self._cut += is_cut
        return text


def _padded(text: bytes, field: Field) -> bytes:
    """Return a text with a blank at its end, unless it fills its field and so may be cut."""
    return text if len(text) == field.size and field.type != _MEMO else text + b" "


def read_note(path: Path | None) -> str:
    """Return the text of a small companion, such as a .cpg file, on one line."""
    if not path:
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return " ".join(file.read(1 << 16).replace("\0", "").split())
