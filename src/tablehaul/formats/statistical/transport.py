"""The members and the rows of a SAS transport file, of version 5 or 8.

pyreadstat reads only a member's header here. It would take later members for rows of the first,
stop quietly where a file is cut, and make `.A` an ordinary missing value.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablehaul.errors import Damage
from tablehaul.formats.statistical.dictionary import AS_BYTES, TAGGED_NANS, Block, Variable

# A file is made of records of this size, and a member's rows are padded to fill the last.
_RECORD = 80
_LIBRARY_HEADER_BYTES = 3 * _RECORD
_BLOCK_BYTES = 25_000 * _RECORD
_HEADER = re.compile(rb"HEADER RECORD\*{7}(.{8})HEADER RECORD!{7}(.{15})")
_MISSING = {".": np.nan} | {tag: nan for tag, nan in TAGGED_NANS.items() if not tag.islower()}


class Member(NamedTuple):
    header: bytes
    """A file that has only this member, without its rows."""
    start: int
    end: int
    rows: int
    """The number of rows, if version 8 gives it, and otherwise 0."""


def members(path: Path) -> list[Member]:
    size = path.stat().st_size
    headers = list(_headers(path))
    ends = [offset for offset, _, _ in headers[1:]] + [size]
    found, start = [], _LIBRARY_HEADER_BYTES
    with path.open("rb") as file:
        library_header = file.read(start)
        for (offset, name, digits), end in zip(headers, ends, strict=False):
            if name in (b"OBS", b"OBSV8"):
                file.seek(start)
                header = library_header + file.read(offset + _RECORD - start)
                rows = int(digits) if name == b"OBSV8" and digits.isdigit() else 0
                found.append(Member(header, offset + _RECORD, end, rows))
                start = end
    if size % _RECORD or start != size or not found:
        raise Damage("its end is missing")
    if any(member.header.count(b"HEADER RECORD*******MEMB") > 1 for member in found):
        raise Damage("a member has no header for its rows")
    return found


def _headers(path: Path) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the offset, the name and the first number of each header record."""
    with path.open("rb") as file:
        while data := file.read(_BLOCK_BYTES):
            for match in _HEADER.finditer(data):
                if match.start() % _RECORD == 0:
                    offset = file.tell() - len(data) + match.start()
                    yield offset, match[1].strip(), match[2].strip()


def blocks(path: Path, member: Member, variables: list[Variable]) -> Iterator[Block]:
    if not all(v.width > 0 if v.is_text else 2 <= v.width <= 8 for v in variables):
        raise Damage("a variable has an impossible width")
    edges = np.cumsum([variable.width for variable in variables])
    width = int(edges[-1])
    step = max(1, _BLOCK_BYTES // width)
    with path.open("rb") as file:
        file.seek(member.end - _RECORD)
        rows = _count_rows(member, variables, file.read(_RECORD))
        file.seek(member.start)
        for done in range(0, rows, step):
            data = np.frombuffer(file.read(min(step, rows - done) * width), np.uint8)
            fields = np.hsplit(data.reshape(-1, width), edges[:-1])
            yield [
                _texts(field) if variable.is_text else _numbers(field)
                for variable, field in zip(variables, fields, strict=True)
            ]


def _count_rows(member: Member, variables: list[Variable], last_record: bytes) -> int:
    """Return the number of rows. Unless it is given, blank ones that may be padding are that."""
    size, width = member.end - member.start, sum(variable.width for variable in variables)
    # A row with a number is never blank, so even a whole record of blanks is then padding.
    most = _RECORD - all(variable.is_text for variable in variables)
    blanks = min(size, most, _RECORD - len(last_record.rstrip(b" ")))
    rows = member.rows or -((blanks - size) // width)
    if not 0 <= size - rows * width <= blanks:
        raise Damage("its rows do not end where they should")
    return rows


def _texts(field: NDArray[np.uint8]) -> list[str]:
    texts = np.ascontiguousarray(field).view(f"S{field.shape[1]}").ravel()
    return [text.rstrip(b" \0").decode(AS_BYTES) for text in texts.tolist()]


def _numbers(field: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Decode IBM's floats: a sign, 7 bits for a power of 16, and a fraction of up to 56 bits."""
    first, padded = field[:, 0], np.zeros((len(field), 8), np.uint8)
    padded[:, 1 : field.shape[1]] = field[:, 1:]
    fractions = padded.view(">i8").ravel()
    powers = 4 * ((first & 0x7F).astype(np.int32) - 64) - 56
    numbers: NDArray[np.float64] = np.ldexp(fractions.astype(float), powers)
    numbers[first > 0x7F] *= -1
    # A missing value is a zero whose first byte is its letter.
    for code in np.unique(first[fractions == 0]).tolist():
        numbers[(fractions == 0) & (first == code)] = _MISSING.get(chr(code), 0)
    return numbers
