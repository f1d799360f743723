"""Reading of one JSON value after another, from a file that may be too large to hold."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple, Self, TypeVar

from tablehaul.documents.json_members import Members, first_members
from tablehaul.documents.json_values import Number
from tablehaul.errors import TablehaulError
from tablehaul.options import MAX_RECORD_BYTES

Item = TypeVar("Item")

_BLOCK = 1 << 16
# A run is at most this many blocks long. It is not tried within the same fraction of a block.
_RUN_FACTOR = 16
_MOST_TAKEN = 1 << 22
_SPACE = re.compile(r"\s*")
_CLOSING = {"[": "]", "{": "}"}
# Values nested more deeply than this are passed whole.
_MAX_DEPTH = 8


class JsonRecord(NamedTuple):
    """One value of the file's list, with its line and its text."""

    line: int
    raw: str
    value: Any
    problem: str = ""
    """Why there is no value."""


class RepeatedKeys(dict[str, Any]):
    """An object that has a key twice, so that one of its values would be lost."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    return made if len(made) == len(pairs) else RepeatedKeys(made)


DECODER = json.JSONDecoder(
    parse_float=Number,
    parse_int=Number,
    parse_constant=str,
    object_pairs_hook=_object,
    strict=False,
)
_COUNTING_DECODER = json.JSONDecoder(object_pairs_hook=list, strict=False)


def too_long(name: str, line: int) -> TablehaulError:
    return TablehaulError(
        f"{name}: the value at line {line:,} is longer than 64 MiB.",
        "Save the records as JSON Lines, or as one array.",
    )


class Run(NamedTuple):
    """Successive members of an array or an object, which have been consumed at once."""

    start: "ValueReader"
    opening: str
    length: int
    size: int
    """Number of its characters."""
    members: Members | None
    """The members as columns, unless they can be read only one by one."""

    def pairs(self) -> Iterator[tuple[Any, JsonRecord]]:
        """Read the members again, each with its key or its index in the run."""
        reader = self.start.fork()
        return ((key, reader.value()) for key in islice(reader.keys(self.opening), self.length))

    def keys(self) -> Iterator[int | str]:
        """Read the keys again, without holding any value."""
        reader = self.start.fork()
        for key in islice(reader.keys(self.opening), self.length):
            reader.skip()
            yield key

    def records(self) -> Iterator[JsonRecord]:
        return (record for _, record in self.pairs())


class ValueReader:
    """Reader of successive values, which holds only as much text as each needs.

    It starts at the top of the file, which it may share with other readers.
    """

    def __init__(self, file: IO[str], name: str) -> None:
        self._file = file
        self._name = name
        self._text = ""
        self._at = 0
        self._position = 0
        self._dropped = 0
        self.line = 1

    @property
    def consumed(self) -> int:
        """Number of characters before the next."""
        return self._dropped + self._at

    def fork(self) -> Self:
        """Return another reader that goes on from here."""
        other = object.__new__(type(self))
        other._go_to(self)
        return other

    def _more(self) -> bool:
        """Read on, and return whether the file had more."""
        rest = self._text[self._at :]
        if len(rest) >= MAX_RECORD_BYTES:
            raise too_long(self._name, self.line)
        self._file.seek(self._position)
        block = self._file.read(max(_BLOCK, len(rest)))
        self._position, self._dropped = self._file.tell(), self.consumed
        self._text, self._at = rest + block, 0
        return bool(block)

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def next_character(self) -> str:
        """Skip any blanks, and return the next character, which is empty at the end."""
        if character := self._text[self._at : self._at + 1].strip():
            return character
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def takes(self, character: str) -> bool:
        """Consume the character if it is next, and return whether it was."""
        is_next = self.next_character() == character
        if is_next:
            self._at += 1
        return is_next

    def value(self) -> JsonRecord:
        self.next_character()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise self.damaged(self.line, "it is nested too deeply") from None
            except json.JSONDecodeError as error:
                # Only an error at the very end of what was read may be cured by reading on.
                is_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                line = self.line + self._text.count("\n", self._at, error.pos)
                if not (is_cut and self._more()):
                    raise self.damaged(line, error.msg.lower().removesuffix(" at")) from None
            else:
                size = end - self._at
                # A number at the end of what was read may go on.
                if type(value) is Number and end > len(self._text) - 3 and self._more():
                    continue
                record = JsonRecord(self.line, self._text[self._at : self._at + size], value)
                self._advance(self._at + size)
                return record

    def items(self) -> Iterator[JsonRecord | Run]:
        """Yield the values of an array whose opening bracket has been consumed, many in runs."""
        return self._in_runs("[", self.value)

    def places(self) -> Iterator[int]:
        """Yield the indexes of an array after its opening bracket. The caller reads each value."""
        place = 0
        while not self.takes("]"):
            yield place
            place += 1
            if not self.takes(",") and self.next_character() != "]":
                raise self.damaged(self.line, "the array is cut off, or lacks a comma")

    def members(self) -> Iterator[str]:
        """Yield the keys of an object after its opening brace. The caller reads each value."""
        while not self.takes("}"):
            key = self.value().value
            if type(key) is not str or not self.takes(":"):
                raise self.damaged(self.line, "an object lacks a key or a colon")
            yield key
            if not self.takes(",") and self.next_character() != "}":
                raise self.damaged(self.line, "the object is cut off, or lacks a comma")

    def keys(self, opening: str) -> Iterator[int | str]:
        return self.places() if opening == "[" else self.members()

    def skip(self, depth: int = 0) -> int:
        """Consume the next value without holding it whole, and return how many it contains."""
        if depth == _MAX_DEPTH or (opening := self.next_character()) not in _CLOSING:
            return len(value) if isinstance(value := self.value().value, list | dict) else 0
        with suppress(ValueError, RecursionError):
            start = self._text[self._at : self._at + _BLOCK // _RUN_FACTOR]
            short, size = _COUNTING_DECODER.raw_decode(start)
            self._advance(self._at + size)
            return len(short)
        self._at += 1
        parts = self._in_runs(opening, lambda: self.skip(depth + 1))
        return sum(part.length if isinstance(part, Run) else 1 for part in parts)

    def take(self, opening: str, count: int, size: int) -> Run:
        """Consume `count` members that are known to come next, probably in `size` characters."""
        start = self.fork()
        is_short = size < _BLOCK // _RUN_FACTOR**2
        run = None if is_short else self._run(opening, min(size, _MOST_TAKEN), count)
        if not run or run.length < count:
            self._go_to(start)
            for _ in islice(self.keys(opening), count):
                self.skip()
            run = Run(start, opening, count, self.consumed - start.consumed, None)
        self.takes(",")
        return run

    def _in_runs(self, opening: str, read_one: Callable[[], Item]) -> Iterator[Item | Run]:
        """Read one member at a time, and runs that grow for as long as they succeed."""
        tried = self.consumed
        for _ in self.keys(opening):
            yield read_one()
            while (size := (self.consumed - tried) * _RUN_FACTOR) >= _BLOCK:
                before, tried = self.fork(), self.consumed
                run = self.takes(",") and self._run(opening, min(size, _BLOCK * _RUN_FACTOR))
                if not run:
                    self._go_to(before)
                    break
                yield run

    def _run(self, opening: str, size: int, most: int = -1) -> Run | None:
        """Consume the whole members in the next `size` characters, up to a comma or the end."""
        # A fork keeps its text alive, so no reader is given more than it would have read anyway.
        readers, parts = [self.fork()], [opening, self._text[self._at : self._at + size]]
        lacking = size - len(parts[1])
        while lacking > 0:
            ahead = readers[-1].fork()
            ahead._at = len(ahead._text)
            if not ahead._more():
                break
            readers.append(ahead)
            parts.append(ahead._text[:lacking])
            lacking -= len(ahead._text)
        members, length = first_members(text := "".join(parts), most)
        if not len(members.types):
            return None
        end, line = self.consumed + length - 1, self.line + text.count("\n", 0, length)
        self._go_to(next(reader for reader in reversed(readers) if reader.consumed <= end))
        self._at, self.line = end - self._dropped, line
        return Run(readers[0], opening, len(members.types), length - 1, members)

    def _go_to(self, other: Self) -> None:
        self.__dict__ = vars(other).copy()

    def damaged(self, line: int, reason: str) -> TablehaulError:
        return TablehaulError(
            f"{self._name}: line {line:,} is not valid JSON: {reason}.",
            "Repair it, or get a fresh copy.",
        )
