"""JSON Lines and JSON arrays as delimited text. A first pass finds the columns."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.formats import Converted, Declared, NoTable, line_of, rejected
from tablehaul.formats.encoding import undecodable
from tablehaul.formats.json_text import Number, json_text
from tablehaul.messages import counted, listed
from tablehaul.options import MAX_RECORD_BYTES

MAX_KEYS = 1_600

_BLOCK = 1 << 16
_SPACE = re.compile(r"\s*")


class _Record(NamedTuple):
    line: int
    raw: str
    value: Any
    problem: str = ""


class _Repeating(dict[str, Any]):
    """An object that has a key twice, so that one of its values would be lost."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    return made if len(made) == len(pairs) else _Repeating(made)


_DECODER = json.JSONDecoder(
    parse_float=Number,
    parse_int=Number,
    parse_constant=str,
    object_pairs_hook=_object,
    strict=False,
)


def convert(name: str, path: Path) -> Iterator[Converted]:
    source = _Source(name, path)
    # Keys that differ only in letter case are one column, unless a record has both.
    keys: dict[str, bool] = {}
    exact_case = False
    objects = lists = 0
    for record in source.records():
        lists += isinstance(record.value, list)
        if isinstance(record.value, dict):
            objects += 1
            exact_case |= len(set(map(str.lower, record.value))) < len(record.value)
            for key, value in record.value.items():
                keys[key] = keys.get(key, False) or isinstance(value, dict | list)
            if len(keys) > MAX_KEYS:
                raise TablehaulError(
                    f"{name} has more than {MAX_KEYS:,} keys, and so too many columns.",
                    "Nest the keys that vary under one.",
                )
    notes = source.notes
    if lists > objects:
        yield Converted(name, Declared(format=source.format, warnings=notes), _rows(source))
        return
    if not keys:
        raise NoTable("JSON without a list of objects")
    columns: dict[str, list[str]] = {}
    for key in keys:
        columns.setdefault(key if exact_case else key.lower(), []).append(key)
    nested = [any(keys[key] for key in spellings) for spellings in columns.values()]
    declared = Declared(
        format=source.format,
        types=["jsonb" if is_nested else None for is_nested in nested],
        skipped_lines=source.skipped,
        warnings=notes,
    )
    yield Converted(name, declared, _table(source, list(columns.values()), nested))


def _table(source: "_Source", columns: list[list[str]], nested: list[bool]) -> Iterator[bytes]:
    yield line_of(spellings[0] for spellings in columns).encode(errors="backslashreplace")
    positions = {key: index for index, spellings in enumerate(columns) for key in spellings}
    for line, raw, value, problem in source.records():
        if isinstance(value, _Repeating):
            problem = "a key that is given twice"
        elif isinstance(value, dict):
            cells = [""] * len(columns)
            try:
                for key, item in value.items():
                    cells[positions[key]] = _cell(item, nested[positions[key]])
                row = line_of(cells).encode()
            except (UnicodeEncodeError, RecursionError):
                problem = "half of a surrogate pair, or too deep a nesting"
            else:
                yield row
                continue
        yield rejected(len(columns), line, raw, problem or "a value that is no object").encode()


def _rows(source: "_Source") -> Iterator[bytes]:
    """Lists have no names of their own, so they are read as a CSV file's rows are."""
    for _, raw, value, _ in source.records():
        cells = [_cell(item, False) for item in value] if isinstance(value, list) else [raw]
        yield line_of(cells).encode(errors="backslashreplace")


def _cell(value: Any, is_nested: bool) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) and not is_nested else json_text(value)


class _Source:
    def __init__(self, name: str, path: Path) -> None:
        self._name = name
        self._path = path
        self.format = "JSON"
        self.skipped = 0
        self.notes: list[str] = []
        with path.open("rb") as file:
            self._encoding = json.detect_encoding(file.read(4))

    def records(self) -> Iterator[_Record]:
        self.skipped, self.notes = 0, []
        try:
            with self._path.open(encoding=self._encoding) as file:
                is_lines = self._is_lines(file)
                file.seek(0)
                yield from self._lines(file) if is_lines else self._document(file)
        except UnicodeError:
            raise undecodable(self._name, self._path, self._encoding, "Save it as UTF-8.") from None

    def _is_lines(self, file: IO[str]) -> bool:
        """Whether lines are records by themselves. A lone one may be a server's error message."""
        lines = (
            line for line in iter(lambda: file.readline(MAX_RECORD_BYTES // 16), "") if line.strip()
        )
        first = list(islice(lines, 5))
        if len(first) == 1:
            return self._name.lower().endswith((".jsonl", ".ndjson"))
        is_whole = [not _parsed(0, line).problem and line.lstrip()[0] in "{[" for line in first]
        return is_whole[0] or (
            any(is_whole) and not re.fullmatch(r"(?s)\s*(\[.*|\{\s*|\{.*[\[{,]\s*)", first[0])
        )

    def _lines(self, file: IO[str]) -> Iterator[_Record]:
        self.format = "JSON Lines"
        titles: list[str] | None = []
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
            if len(line) == MAX_RECORD_BYTES:
                raise self.too_long(number)
            if not line.strip() or (titles is not None and line.lstrip()[0] not in "{["):
                self.skipped += 1
                if titles is not None and line.strip():
                    titles.append(line.strip())
                continue
            if titles:
                self.notes.append(
                    f"{counted(len(titles), 'line')} of titles skipped: {listed(titles, 2)}."
                )
            titles = None
            yield _parsed(number, line)

    def _document(self, file: IO[str]) -> Iterator[_Record]:
        reader = _Reader(file, self)
        if reader.takes("["):
            yield from reader.items()
        else:
            first = reader.value()
            if reader.next_character():
                yield first
                while reader.next_character():
                    yield reader.value()
                return
            yield from self._wrapped(first)
        if reader.next_character():
            raise self.damaged(reader.line, "more follows the array")

    def _wrapped(self, whole: _Record) -> Iterator[_Record]:
        """APIs put their records under one key, beside details of the answer."""
        members = whole.value.items() if isinstance(whole.value, dict) else []
        lists = {
            key: v for key, v in members if isinstance(v, list) and v and isinstance(v[0], dict)
        }
        if len(lists) != 1 or "errors" in lists:
            several = f"several lists of objects, {listed(lists)}"
            raise NoTable(
                f"JSON with {several}" if len(lists) > 1 else "JSON without a list of objects"
            )
        ((key, items),) = lists.items()
        if others := [other for other in whole.value if other != key]:
            self.notes.append(
                f"the records are those under {listed([key])}; {listed(others)} left out."
            )
        for number, item in enumerate(items, 1):
            yield _Record(number, json_text(item).encode(errors="backslashreplace").decode(), item)

    def too_long(self, line: int) -> TablehaulError:
        return TablehaulError(
            f"{self._name}: the value at line {line:,} is longer than 64 MiB.",
            "Save the records as JSON Lines, or as one array.",
        )

    def damaged(self, line: int, reason: str) -> TablehaulError:
        return TablehaulError(
            f"{self._name}: line {line:,} is not valid JSON: {reason}.",
            "Repair it, or get a fresh copy.",
        )


def _parsed(number: int, line: str) -> _Record:
    raw = line.rstrip("\n")
    try:
        return _Record(number, raw, _DECODER.decode(line))
    except (ValueError, RecursionError):
        return _Record(number, raw, None, "text that is not valid JSON")


class _Reader:
    """Takes one value after another from a file, holding only as much as the value needs."""

    def __init__(self, file: IO[str], source: _Source) -> None:
        self._file = file
        self._source = source
        self._text = ""
        self._at = 0
        self.line = 1

    def _more(self) -> bool:
        rest = self._text[self._at :]
        if len(rest) >= MAX_RECORD_BYTES:
            raise self._source.too_long(self.line)
        block = self._file.read(max(_BLOCK, len(rest)))
        self._text, self._at = rest + block, 0
        return bool(block)

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def next_character(self) -> str:
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def takes(self, character: str) -> bool:
        is_next = self.next_character() == character
        self._at += is_next
        return is_next

    def value(self) -> _Record:
        self.next_character()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise self._source.damaged(self.line, "it is nested too deeply") from None
            except json.JSONDecodeError as error:
                # Only an error at the very end of what was read may be cured by reading on.
                is_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                line = self.line + self._text.count("\n", self._at, error.pos)
                if not (is_cut and self._more()):
                    raise self._source.damaged(
                        line, error.msg.lower().removesuffix(" at")
                    ) from None
            else:
                record = _Record(self.line, self._text[self._at : end], value)
                self._advance(end)
                return record

    def items(self) -> Iterator[_Record]:
        while not self.takes("]"):
            yield self.value()
            if not self.takes(",") and self.next_character() != "]":
                raise self._source.damaged(self.line, "the array is cut off, or lacks a comma")
