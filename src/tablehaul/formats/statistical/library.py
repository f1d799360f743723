"""Reading of a file with pyreadstat. A damaged file may crash the process that calls this."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyreadstat

from tablehaul.errors import Damage
from tablehaul.formats.statistical import transport
from tablehaul.formats.statistical.dictionary import (
    AS_BYTES,
    TAGGED_NANS,
    Block,
    Dictionary,
    Undecodable,
    Variable,
)
from tablehaul.formats.statistical.signatures import FileKind

# Each read of a compressed file starts at its first row, so reads are as large as memory allows.
# Stata's files are never compressed, and their reads are a share of that.
_READ_BYTES, _DTA_SHARE = 192_000_000, 4
_BLOCK_BYTES = 8_000_000
# What a value takes as a Python object, and a guess at a Stata string that has no width.
_NUMBER_BYTES, _TEXT_BYTES, _LONG_TEXT_BYTES = 32, 64, 2_000
_SAV_ROW_COUNT = slice(80, 84)
_DTA_END = b"</stata_dta>"


def read_tables(kind: FileKind, path: Path, *, as_bytes: bool) -> Iterator[Dictionary | Block]:
    """Yield each table's dictionary and blocks. `as_bytes` overrules the file's own encoding."""
    if kind == FileKind.XPORT:
        yield from _read_members(path)
        return
    declared = _declared_encoding(kind, path) if kind == FileKind.POR or not as_bytes else None
    encoding = None if declared else AS_BYTES
    _, metadata = _read(kind, path, encoding, metadataonly=True)
    dictionary = _dictionary(metadata, declared)
    if kind == FileKind.DTA:
        _check_dta_end(path)
    elif kind == FileKind.SAV and metadata.number_rows is not None:
        _check_sav_end(path, metadata.number_rows)
    yield dictionary
    row_bytes = sum(map(_value_bytes, dictionary.variables))
    read_bytes = _READ_BYTES // _DTA_SHARE if kind == FileKind.DTA else _READ_BYTES
    limit, step = (max(1, size // row_bytes) for size in (read_bytes, _BLOCK_BYTES))
    for offset in count(0, limit):
        columns = _read_rows(kind, path, encoding, dictionary.variables, offset, limit)
        rows = len(columns[0])
        for start in range(0, rows, step):
            yield [column[start : start + step] for column in columns]
        del columns
        if rows < limit:
            return


def _read_members(path: Path) -> Iterator[Dictionary | Block]:
    members = transport.members(path)
    for member in members:
        _, metadata = _read(FileKind.XPORT, io.BytesIO(member.header), AS_BYTES, metadataonly=True)
        dictionary = _dictionary(metadata, None)
        yield replace(dictionary, member=metadata.table_name) if len(members) > 1 else dictionary
        yield from transport.blocks(path, member, dictionary.variables)


def _read(
    kind: FileKind, source: Path | IO[bytes], encoding: str | None, **options: Any
) -> tuple[dict[str, list[Any]], Any]:
    """Return the values as they are stored, by column, and the metadata."""
    if encoding:
        options["encoding"] = encoding
    if kind not in (FileKind.POR, FileKind.XPORT):
        options["user_missing"] = True
    read = getattr(pyreadstat, f"read_{kind.name.lower()}")
    try:
        columns, metadata = read(
            source, output_format="dict", disable_datetime_conversion=True, **options
        )
    except UnicodeError:
        raise Undecodable from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        is_of_text = "encoding" in str(error) or "character set" in str(error)
        if is_of_text and not encoding and kind != FileKind.POR:
            raise Undecodable from None
        raise Damage(str(error)) from None
    return columns, metadata


def _declared_encoding(kind: FileKind, path: Path) -> str | None:
    if kind == FileKind.POR:
        return "SPSS portable"
    if kind == FileKind.DTA:
        with path.open("rb") as file:
            _, _, release = file.read(31).partition(b"<release>")
        return "UTF-8" if release >= b"118" else None
    try:
        return _read(kind, path, None, metadataonly=True)[1].file_encoding or None
    except Undecodable:
        return None


def _dictionary(metadata: Any, encoding: str | None) -> Dictionary:
    variables = [
        Variable(
            name=name or "",
            label=metadata.column_names_to_labels[name] or "",
            storage=metadata.readstat_variable_types[name],
            width=metadata.variable_storage_width[name],
            display_format=metadata.original_variable_types[name] or "",
            value_labels=metadata.variable_value_labels.get(name, {}),
            missing_ranges=[(r["lo"], r["hi"]) for r in metadata.missing_ranges.get(name, ())],
        )
        for name in metadata.column_names
    ]
    if not variables:
        raise Damage("it has no variables")
    return Dictionary(variables, metadata.file_label or "", encoding)


def _value_bytes(variable: Variable) -> int:
    if not variable.is_text:
        return _NUMBER_BYTES
    return _TEXT_BYTES + (variable.width if variable.width > 0 else _LONG_TEXT_BYTES)


def _read_rows(
    kind: FileKind,
    path: Path,
    encoding: str | None,
    variables: list[Variable],
    offset: int,
    limit: int,
) -> Block:
    columns, metadata = _read(kind, path, encoding, row_offset=offset, row_limit=limit)
    block: Block = []
    for variable, name in zip(variables, list(columns), strict=True):
        values = columns.pop(name)  # Each list is freed once it is converted.
        if variable.is_text:
            block.append([text or "" for text in values])
        elif name in metadata.missing_user_values:
            block.append(np.array([TAGGED_NANS.get(value, value) for value in values], float))
        else:
            block.append(np.array(values, float))
    return block


class _Watched(io.FileIO):
    """An old Stata file, which notes whether it ends between two sets of labels, as it should."""

    ends_well: bool | None = None

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if size and len(data) < size and self.ends_well is None:
            # A set starts with its length. After the last, a file may have been padded.
            self.ends_well = not data.strip(b"\0\x1a") if data else size <= 4
        return data


def _check_dta_end(path: Path) -> None:
    """Fail if the value labels are cut short. They come last, and the library does not mind."""
    with path.open("rb") as file:
        has_tags = file.read(1) == b"<"
        file.seek(max(0, path.stat().st_size - 1024))
        ends_well = _DTA_END in file.read()
    if not has_tags:
        with _Watched(path) as watched:
            _read(FileKind.DTA, watched, AS_BYTES, metadataonly=True)
            ends_well = watched.ends_well is not False
    if not ends_well:
        raise Damage("it does not end where it should")


class _Uncounted(io.FileIO):
    """An SPSS file whose header says that the number of its rows is unknown."""

    def read(self, size: int | None = -1) -> bytes:
        is_header, data = self.tell() == 0, bytearray(super().read(size))
        if is_header and len(data) >= _SAV_ROW_COUNT.stop:
            data[_SAV_ROW_COUNT] = b"\xff" * 4
        return bytes(data)


def _check_sav_end(path: Path, rows: int) -> None:
    """Fail if a row follows the last that the header counts, where the library would stop."""
    columns: dict[str, list[Any]] = {}
    with suppress(Damage), _Uncounted(path) as file:
        columns, _ = _read(FileKind.SAV, file, AS_BYTES, row_offset=rows, row_limit=1)
    if any(columns.values()):
        raise Damage(f"it has more rows than the {rows:,} that its header counts")
