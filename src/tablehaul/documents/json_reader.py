"""Reading of one JSON value after another, from a file that may be too large to hold."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from typing import IO, Any, NamedTuple, Self

from tablehaul.documents.json_values import Number
from tablehaul.errors import TablehaulError
from tablehaul.options import MAX_RECORD_BYTES

_BLOCK = 1 << 16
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
_COUNTING_DECODER = json.JSONDecoder(strict=False)


def too_long(name: str, line: int) -> TablehaulError:
    return TablehaulError(
        f"{name}: the value at line {line:,} is longer than 64 MiB.",
        "Save the records as JSON Lines, or as one array.",
    )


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
        return copy(self)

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

    def items(self) -> Iterator[JsonRecord]:
        """Yield the values of an array whose opening bracket has been consumed."""
        return (self.value() for _ in self.places())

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

    def runs(self) -> Iterator[Any]:
        """Consume the next array or object, and yield it in parts, as lists or dicts."""
        return self._runs(DECODER, lambda: self.value().value)

    def skip(self, depth: int = 0) -> int:
        """Consume the next value without holding it whole, and return how many it contains."""
        if depth < _MAX_DEPTH and self.next_character() in _CLOSING:
            return sum(map(len, self._runs(_COUNTING_DECODER, lambda: self.skip(depth + 1))))
        return len(value) if isinstance(value := self.value().value, list | dict) else 0

    def _runs(self, decoder: json.JSONDecoder, read_one: Callable[[], Any]) -> Iterator[Any]:
        """Read one value at a time, except that each block is tried once as a whole."""
        opening, tried = self.next_character(), None
        self._at += 1
        for key in self.places() if opening == "[" else self.members():
            yield [read_one()] if opening == "[" else {key: read_one()}
            last = self._text[self._at - 1]
            if self.next_character() != "," or self._text is tried:
                continue
            tried, start = self._text, self._at + 1
            # What parses once it is closed has not been cut within a value.
            ending = last if last in ']}"' else ""
            stop = tried.rfind(f"{ending},", start) + len(ending)
            with suppress(ValueError, RecursionError):
                run, size = decoder.raw_decode(opening + tried[start:stop] + _CLOSING[opening])
                if stop > start and not isinstance(run, RepeatedKeys):
                    self._advance(start + size - 2)
                    yield run

    def damaged(self, line: int, reason: str) -> TablehaulError:
        return TablehaulError(
            f"{self._name}: line {line:,} is not valid JSON: {reason}.",
            "Repair it, or get a fresh copy.",
        )
