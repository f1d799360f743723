"""The file that has the texts of a dBase table's memo fields."""

from typing import BinaryIO

from tablehaul.errors import Damage

_DBASE_III_BLOCK = 512
_DBASE_IV_MARK = b"\xff\xff\x08\0"
_END_OF_TEXT = b"\x1a"


class Memos:
    """A .dbt file of dBase, or a .fpt file of FoxPro."""

    def __init__(self, file: BinaryIO, suffix: str) -> None:
        self._file = file
        self._is_foxpro = suffix == "fpt"
        head = file.read(22)
        self._size = file.seek(0, 2)
        stated = int.from_bytes(head[6:8] if self._is_foxpro else head[20:22][::-1], "big")
        is_dbase_iii = not self._is_foxpro and head[16:17] == b"\3"
        self._block_bytes = _DBASE_III_BLOCK if is_dbase_iii or not stated else stated

    def text(self, pointer: bytes) -> bytes:
        """Return the memo that a field points to, with four bytes or with digits."""
        digits = pointer.strip(b" \0") or b"0"
        if len(pointer) != 4 and not digits.isdigit():
            raise Damage("a memo field has no block number")
        block = int.from_bytes(pointer, "little") if len(pointer) == 4 else int(digits)
        if not block or pointer.isspace():
            return b""
        start = block * self._block_bytes
        self._file.seek(min(start, self._size))
        head = self._file.read(8)
        if self._is_foxpro:
            length = int.from_bytes(head[4:], "big")
        elif head.startswith(_DBASE_IV_MARK):
            length = int.from_bytes(head[4:], "little") - len(head)
        else:
            return self._until_end(head)
        if not 0 <= length <= self._size - start - 8:
            raise Damage("a memo lies beyond the end of its file")
        return self._file.read(length)

    def _until_end(self, head: bytes) -> bytes:
        blocks = [head]
        while _END_OF_TEXT not in blocks[-1]:
            if not (block := self._file.read(_DBASE_III_BLOCK)):
                raise Damage("a memo lies beyond the end of its file")
            blocks.append(block)
        return b"".join(blocks).partition(_END_OF_TEXT)[0]
