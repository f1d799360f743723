"""The lines of fixed-width text: which are records, and what their widths are counted in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from statistics import median_low

from tablehaul.formats.delimited import sample
from tablehaul.formats.delimited.dialect import Opening
from tablehaul.formats.delimited.ranges import ranges
from tablehaul.infer.cell_kinds import is_value
from tablehaul.layout.header_names import is_ruler

FILLER = "\0"
"""Follows a character once for each further position that it takes. The text has none itself."""
PADDED = re.compile(r"[^ ]  +[^ ]")

_MEASURES: dict[str, Callable[[str], int]] = {
    "characters": lambda character: 1,
    "bytes": lambda character: len(character.encode()),
    "screen cells": lambda character: 1 + (unicodedata.east_asian_width(character) in "WF"),
}
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_WORD = re.compile(r"[^ ]+")
_TOUCHING_NUMBER = re.compile(r"-?[0-9]*\.[0-9]+(?=-)|[^ ]+")
_RULER = re.compile(r"[-=+ ]+")
_COMMENT = ("# ", "##")
_PIECE_BYTES = 1 << 16
_SAMPLE_LINES = 400
_HEADER_LINES = 4


def is_drawn(line: str) -> bool:
    return bool(_RULER.fullmatch(line)) and is_ruler(line.split())


class AlignedLines:
    """A file's heading, its body of records and its footer."""

    def __init__(self, name: str, path: Path, opening: Opening, end: int) -> None:
        self._name, self._path, self._line = name, path, opening.line
        top = sample.first_records(name, path, opening.replace(dialect=sample.LINES), end)
        raw = top.splitlines(keepends=True)[:_SAMPLE_LINES]
        self.measure = self._find_measure(_decoded(raw), opening.offset, end)
        head = self._spread(raw)
        filled = [line for line in head if line.strip() and not line.startswith(_COMMENT)]
        places = list(map(_value_places, filled))
        counts = Counter(place for own in places for place in own)
        least = max(sum(map(bool, places)) / 2, len(filled) / 3, 2)
        self._anchors = {place for place, count in counts.items() if count >= least}
        self._usual = median_low([len(own & self._anchors) for own in places if own] or [0])

        first = next((n for n, line in enumerate(head) if self._is_record(line)), 0)
        self.header, self.ruler, first = self._find_heading(head, first)
        self.heading = head[:first]
        self.start = opening.offset + sum(map(len, raw[:first]))
        """Offset of the body."""
        self.end = self._find_end(end)
        self.first_line = opening.line + first
        self.sample = self.records(head[first : len(top[: self.end - opening.offset].splitlines())])
        """The body's first records."""
        alike = sum(map(self._is_record, self.sample)) + bool(self.header) + bool(self.ruler)
        self.is_mostly_records = len(self.sample) > 1 and 2 * alike > len(filled)
        self.has_values = bool(self._anchors)

    def pieces(self, start: int, end: int) -> Iterator[tuple[list[str], bool]]:
        """Yield runs of the lines between two offsets, each with whether it lacks a last line end.

        A line has a character for each of its positions.
        """
        for piece in self._pieces(start, end):
            yield self._spread(piece.splitlines()), not piece.endswith((b"\r", b"\n"))

    def records(self, lines: list[str]) -> list[str]:
        """Return the body's lines but for blank ones, rulers and repeats of the header."""
        return [
            line for line in lines if line.strip() and line != self.header and not is_drawn(line)
        ]

    def _pieces(self, start: int, end: int) -> Iterator[bytes]:
        place = start, self._line, _PIECE_BYTES, end
        for piece in ranges(self._name, self._path, sample.LINES, *place):
            yield bytes(piece.read(self._path))

    def _spread(self, lines: list[bytes]) -> list[str]:
        texts = _decoded(lines)
        return texts if self.measure == "characters" else [_spread(t, self.measure) for t in texts]

    def _find_measure(self, head: list[str], start: int, end: int) -> str:
        """Return the measure in which most words begin and end where those of other lines do."""
        pieces = (piece for piece in self._pieces(start, end) if not piece.isascii())
        others = (line for piece in pieces for line in piece.splitlines() if not line.isascii())
        lines = _decoded(list(islice(others, _SAMPLE_LINES // 4)))

        def agreement(measure: str) -> int:
            counts = Counter[int]()
            for line in (_spread(line, measure) for line in head + lines):
                counts.update(
                    {len(line), *(p for word in _WORD.finditer(line) for p in word.span())}
                )
            return sum(max(2 * count - len(head), 0) ** 2 for count in counts.values())

        return max(_MEASURES, key=agreement) if lines else "characters"

    def _is_record(self, line: str) -> bool:
        """Return whether a line has values where most have theirs, or is padded if none has any."""
        if line.startswith(_COMMENT) or is_drawn(line):
            return False
        if not self._anchors:
            return bool(PADDED.search(line))
        shared = len(_value_places(line) & self._anchors)
        return shared > 0 and (shared >= self._usual or "  " in line)

    def _find_heading(self, head: list[str], first: int) -> tuple[str, str, int]:
        """Return the line of names and the ruler, or empty texts, and the body's first line."""
        for n in range(max(first - _HEADER_LINES, 1), min(first + 2, len(head) - 1)):
            if is_drawn(head[n]) and " " in head[n].strip() and head[n - 1].strip():
                return head[n - 1], head[n], n + 1

        def may_name(n: int) -> bool:
            line, below = head[n], head[first : first + _HEADER_LINES]
            # A value has two places, and a few may be parts of names.
            if is_drawn(line) or 2 * len(_value_places(line)) > len(line.split()):
                return False
            is_alike = any(
                len(s) <= len(line) or len(s.split()) == len(line.split()) for s in below
            )
            return bool(PADDED.search(line)) or (
                n == first - 1 and is_alike and " " in line.strip()
            )

        # Where all is text, the first padded line may have the names.
        stop = first if self._anchors else min(first + 1, len(head))
        named = list(filter(may_name, range(max(first - _HEADER_LINES, 0), stop)))
        if not named:
            # A first record may be out of line.
            while first and self._is_like_record(head[first - 1]):
                first -= 1
            return "", "", first
        fullest = max(reversed(named), key=lambda n: len(re.split("  +", head[n].strip())))
        return head[fullest], "", named[-1] + 1

    def _is_like_record(self, line: str) -> bool:
        has_values = len(_value_places(line)) >= max(self._usual, 1)
        return has_values and "  " in line.rstrip() and not line.startswith(_COMMENT)

    def _find_end(self, end: int) -> int:
        """Return the offset past the last record, and any padded lines straight below it."""
        with self._path.open("rb") as file:
            is_cut = file.seek(start := max(self.start, end - _PIECE_BYTES)) > self.start
            raw = file.read(end - start).splitlines(keepends=True)[is_cut:]
        lines = self._spread(raw)
        for n in reversed(range(len(lines))):
            is_apart = not (lines[n - 1].strip() or PADDED.search(lines[n]))
            if self._is_record(lines[n]) and not is_apart:
                more = len(list(takewhile(_may_be_record, lines[n + 1 :])))
                return end - sum(map(len, raw[n + 1 + more :]))
        return end


def _may_be_record(line: str) -> bool:
    return "  " in line.rstrip() or is_value(line.strip())


def _decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="replace").rstrip("\r\n") for line in lines]


def _spread(line: str, measure: str) -> str:
    return _NOT_ASCII.sub(lambda found: _with_fillers(found[0], measure), line)


@cache
def _with_fillers(character: str, measure: str) -> str:
    return character.ljust(_MEASURES[measure](character), FILLER)


def _value_places(line: str) -> set[int]:
    """Return where a line's numbers and dates end and, as negative numbers, where they begin."""
    values = (word for word in _TOUCHING_NUMBER.finditer(line) if is_value(word[0]))
    return {place for value in values for place in (~value.start(), value.end())}
