"""Splitting of a JSON file into records, holding only a block of them at a time."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import IO

from tablehaul.documents.json_members import line_members
from tablehaul.documents.json_nodes import Node
from tablehaul.documents.json_reader import DECODER, JsonRecord, ValueReader, too_long
from tablehaul.documents.json_values import json_text
from tablehaul.formats.contract import no_records_at, parents_left_out
from tablehaul.formats.encoding import decoding_error
from tablehaul.formats.json.blocks import Block, Fields, Piece, fields_of, listed_records
from tablehaul.formats.json.outline import Outline
from tablehaul.formats.json.paths import Parents, records_at
from tablehaul.messages import Message, MessageLike, counted, listed
from tablehaul.options import MAX_RECORD_BYTES
from tablehaul.records.files import JSON_PAGE_MARK

# Some APIs answer in the form [details, [records]].
_PAIR_START = re.compile(r"\s*\[\s*\{[^\[\]]{0,4000}\}\s*,\s*\[\s*\{")
_BLOCK_CHARACTERS = 1 << 20


class JsonFile:
    """A file that yields its records as often as asked, and notes what it skips."""

    def __init__(self, name: str, path: Path, records_path: str | None = None) -> None:
        self._name = name
        self._path = path
        self._left_out: list[str] = []
        self.records_path = records_path and records_path.removeprefix("$").strip("./")
        """Path of the records, if it was given or has been found."""
        self.may_be_settings = False
        """Whether the table that was found has a shape that settings and descriptions have too."""
        self.format_name = "JSON"
        self.skipped_lines = 0
        self.warnings: list[MessageLike] = []
        with path.open("rb") as file:
            start = file.read(4)
        self._encoding = json.detect_encoding(start)
        self._has_pages = start.startswith(JSON_PAGE_MARK)

    def records(self) -> Generator[JsonRecord, None, None]:
        """Yield the lines of JSON Lines, or else the items of the document's list."""
        with self.pieces() as pieces:
            for piece in pieces:
                yield from piece.records() if isinstance(piece, Block) else [piece]

    @contextmanager
    def pieces(self) -> Iterator[Iterator[Piece]]:
        """Yield an iterator over the same records, of which most come in blocks."""
        self.skipped_lines, self.warnings = 0, []
        with self._path.open(encoding=self._encoding) as file:
            yield self._pieces(file)

    def _pieces(self, file: IO[str]) -> Iterator[Piece]:
        try:
            is_known = self._has_pages or self.records_path is not None
            is_lines = not is_known and self._is_lines(file)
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
        is_whole = list(map(_is_whole, first))
        return is_whole[0] or (
            any(is_whole) and not re.fullmatch(r"(?s)\s*(\[.*|\{\s*|\{.*[\[{,]\s*)", first[0])
        )

    def _lines(self, file: IO[str]) -> Iterator[Piece]:
        self.format_name = "JSON Lines"
        titles, number = [], 1
        while (line := self._line(file, number)) and line.lstrip()[:1] not in ("{", "["):
            self.skipped_lines, number = self.skipped_lines + 1, number + 1
            if line.strip():
                titles.append(line.strip())
        if not line:
            return
        if titles:
            count, example = counted(len(titles), "line"), listed(titles, 2)
            warning = "{count} of titles skipped: {example}."
            self.warnings.append(Message.of(warning, count=count, example=example))
        yield _parse_line(number, line)
        number += 1
        while text := file.read(_BLOCK_CHARACTERS):
            lines = text.count("\n")
            if not text.endswith("\n"):
                text, lines = text + self._line(file, number + lines).rstrip("\n") + "\n", lines + 1
            yield Block(lines, partial(_line_fields, text), partial(self._parsed, number, text))
            number += lines

    def _parsed(self, first_line: int, block: str) -> Iterator[JsonRecord]:
        """Yield the records of a block of whole lines, and count its blank lines."""
        for number, line in enumerate(block.split("\n")[:-1], first_line):
            if line.strip():
                yield _parse_line(number, line)
            else:
                self.skipped_lines += 1

    def _line(self, file: IO[str], number: int) -> str:
        """Return the rest of the line that has this number, or fail if it is too long."""
        if len(line := file.readline(MAX_RECORD_BYTES)) == MAX_RECORD_BYTES:
            raise too_long(self._name, number)
        return line

    def _document(self, file: IO[str]) -> Iterator[Piece]:
        if self.records_path is None:
            self._find_records(file)
        reader = self._reader(file)
        if self.records_path is not None:
            yield from self._nested_records(file, self.records_path)
        elif reader.takes("["):
            yield from listed_records(reader)
            if reader.next_character():
                raise reader.damaged(reader.line, "more follows the array")
        else:
            while reader.next_character():
                yield reader.value()

    def _reader(self, file: IO[str]) -> ValueReader:
        return ValueReader(file, self._name)

    def _find_records(self, file: IO[str]) -> None:
        """Set the path of the records, if the file is an answer with other details beside them."""
        may_be_pair = _PAIR_START.match(file.read(5000))
        reader = self._reader(file)
        if reader.next_character() == "[":
            if may_be_pair and reader.skip() == 2:
                self.records_path, self._left_out = "1", ["0"]
            elif self._has_pages:
                self.records_path = ""
            return
        root = Node(reader)
        if reader.next_character() and not self._has_pages:
            return  # The file has objects in a row.
        outline = Outline(root)
        while not outline.paths and reader.next_character():
            outline = Outline(Node(reader))
        path = outline.record_path()
        self.records_path, self._left_out = ".".join(path), outline.left_out(path)
        self.may_be_settings = not outline.is_list(path)

    def _nested_records(self, file: IO[str], path: str) -> Iterator[Piece]:
        """Yield the records at a path in each of the file's values, numbered as lines."""
        if self._left_out:
            warning = "the records are those under {path}; {example} left out."
            example = listed(self._left_out)
            self.warnings.append(Message.of(warning, path=listed([path or "."]), example=example))
        reader, number, parents = self._reader(file), 0, Parents()
        while reader.next_character():
            for piece in records_at(reader, path, parents):
                if isinstance(piece, Block):
                    yield piece._replace(records=partial(_all_numbered, piece, number + 1))
                    number += piece.length
                else:
                    yield _numbered(number := number + 1, piece)
        if parents.fields:
            outer = path.removesuffix(parents.rest).strip("./")
            self.warnings.append(parents_left_out(outer, parents.rest, list(parents.fields)))
        if not number:
            paths = Outline(Node(self._reader(file))).paths
            raise no_records_at("JSON", path, [one for one in paths if one != "."])


def _numbered(number: int, record: JsonRecord) -> JsonRecord:
    _, raw, value, problem = record
    may_be_rejected = type(value) is not dict or "\\u" in raw
    if may_be_rejected and not problem:
        raw = json_text(value).encode(errors="backslashreplace").decode()
    return JsonRecord(number, raw, value, problem)


def _all_numbered(block: Block, first: int) -> Iterator[JsonRecord]:
    return map(_numbered, count(first), block.records())


def _line_fields(block: str) -> Fields | None:
    return fields_of(line_members(block))


def _is_whole(line: str) -> bool:
    """Return whether a line is an object or an array."""
    text = line.strip()
    return text[0] + text[-1] in ("{}", "[]") and not _parse_line(0, line).problem


def _parse_line(number: int, line: str) -> JsonRecord:
    raw = line.rstrip("\n")
    try:
        return JsonRecord(number, raw, DECODER.decode(line))
    except (ValueError, RecursionError):
        return JsonRecord(number, raw, None, "text that is not valid JSON")
