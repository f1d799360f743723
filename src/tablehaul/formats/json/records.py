"""This module splits a JSON file into records, holding only one at a time."""

import json
import re
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import NoTable
from tablehaul.formats.encoding import decoding_error
from tablehaul.formats.json_values import Number, json_text
from tablehaul.messages import counted, listed
from tablehaul.options import MAX_RECORD_BYTES

NO_OBJECTS = "JSON without a list of objects"

_BLOCK = 1 << 16
_SPACE = re.compile(r"\s*")


class JsonRecord(NamedTuple):
    """A JsonRecord is one value of the file's list, with its place and its text."""

    line: int
    raw: str
    value: Any
    problem: str = ""
    """This says why there is no value."""


class RepeatedKeys(dict[str, Any]):
    """This object has a key twice, so one of its values would be lost."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    return made if len(made) == len(pairs) else RepeatedKeys(made)


_DECODER = json.JSONDecoder(
    parse_float=Number,
    parse_int=Number,
    parse_constant=str,
    object_pairs_hook=_object,
    strict=False,
)


class JsonFile:
    """A JsonFile yields its records as often as it is asked, and notes what it passes over."""

    def __init__(self, name: str, path: Path) -> None:
        self._name = name
        self._path = path
        self.format_name = "JSON"
        self.skipped_lines = 0
        self.warnings: list[str] = []
        with path.open("rb") as file:
            self._encoding = json.detect_encoding(file.read(4))

    def records(self) -> Generator[JsonRecord, None, None]:
        """Yield the lines of JSON Lines, or else the items of the document's list."""
        self.skipped_lines, self.warnings = 0, []
        try:
            with self._path.open(encoding=self._encoding) as file:
                is_lines = self._is_lines(file)
                file.seek(0)
                yield from self._lines(file) if is_lines else self._document(file)
        except UnicodeError:
            raise decoding_error(
                self._name, self._path, self._encoding, "Save it as UTF-8."
            ) from None

    def _is_lines(self, file: IO[str]) -> bool:
        """Return whether each line is a record. A lone line may be a server's error message."""
        lines = (
            line for line in iter(lambda: file.readline(MAX_RECORD_BYTES // 16), "") if line.strip()
        )
        first = list(islice(lines, 5))
        if len(first) == 1:
            return self._name.lower().endswith((".jsonl", ".ndjson"))
        is_whole = [not _parse_line(0, line).problem and line.lstrip()[0] in "{[" for line in first]
        return is_whole[0] or (
            any(is_whole) and not re.fullmatch(r"(?s)\s*(\[.*|\{\s*|\{.*[\[{,]\s*)", first[0])
        )

    def _lines(self, file: IO[str]) -> Iterator[JsonRecord]:
        self.format_name = "JSON Lines"
        titles: list[str] | None = []
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
            if len(line) == MAX_RECORD_BYTES:
                raise self.too_long(number)
            if not line.strip() or (titles is not None and line.lstrip()[0] not in "{["):
                self.skipped_lines += 1
                if titles is not None and line.strip():
                    titles.append(line.strip())
                continue
            if titles:
                self.warnings.append(
                    f"{counted(len(titles), 'line')} of titles skipped: {listed(titles, 2)}."
                )
            titles = None
            yield _parse_line(number, line)

    def _document(self, file: IO[str]) -> Iterator[JsonRecord]:
        reader = _ValueReader(file, self)
        if reader.takes("["):
            yield from reader.items()
        else:
            first = reader.value()
            if reader.next_character():
                yield first
                while reader.next_character():
                    yield reader.value()
                return
            yield from self._wrapped_list(first)
        if reader.next_character():
            raise self.damaged(reader.line, "more follows the array")

    def _wrapped_list(self, whole: JsonRecord) -> Iterator[JsonRecord]:
        """Yield the one list of objects in an API's answer, which has other details beside it."""
        members = whole.value.items() if isinstance(whole.value, dict) else []
        lists = {
            key: v for key, v in members if isinstance(v, list) and v and isinstance(v[0], dict)
        }
        if len(lists) != 1 or "errors" in lists:
            several = f"JSON with several lists of objects, {listed(lists)}"
            raise NoTable(several if len(lists) > 1 else NO_OBJECTS)
        ((key, items),) = lists.items()
        if others := [other for other in whole.value if other != key]:
            self.warnings.append(
                f"the records are those under {listed([key])}; {listed(others)} left out."
            )
        for number, item in enumerate(items, 1):
            yield JsonRecord(
                number, json_text(item).encode(errors="backslashreplace").decode(), item
            )

    def too_long(self, line: int) -> TablehaulError:
        """Return the error for a value that is past the limit."""
        return TablehaulError(
            f"{self._name}: the value at line {line:,} is longer than 64 MiB.",
            "Save the records as JSON Lines, or as one array.",
        )

    def damaged(self, line: int, reason: str) -> TablehaulError:
        """Return the error for a document that cannot be read on from this line."""
        return TablehaulError(
            f"{self._name}: line {line:,} is not valid JSON: {reason}.",
            "Repair it, or get a fresh copy.",
        )


def _parse_line(number: int, line: str) -> JsonRecord:
    raw = line.rstrip("\n")
    try:
        return JsonRecord(number, raw, _DECODER.decode(line))
    except (ValueError, RecursionError):
        return JsonRecord(number, raw, None, "text that is not valid JSON")


class _ValueReader:
    """A _ValueReader takes one value after another, and holds only as much as that needs."""

    def __init__(self, file: IO[str], source: JsonFile) -> None:
        self._file = file
        self._source = source
        self._text = ""
        self._at = 0
        self.line = 1

    def _more(self) -> bool:
        """Read on, and return whether the file had more."""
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
        """Pass any blanks, and return what follows, which is empty at the end."""
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def takes(self, character: str) -> bool:
        """Pass the character if it is next, and return whether it was."""
        is_next = self.next_character() == character
        if is_next:
            self._at += 1
        return is_next

    def value(self) -> JsonRecord:
        """Return the next value."""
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
                record = JsonRecord(self.line, self._text[self._at : end], value)
                self._advance(end)
                return record

    def items(self) -> Iterator[JsonRecord]:
        """Yield the values of an array whose opening bracket has been passed."""
        while not self.takes("]"):
            yield self.value()
            if not self.takes(",") and self.next_character() != "]":
                raise self._source.damaged(self.line, "the array is cut off, or lacks a comma")
