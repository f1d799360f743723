"""Cutting of fixed-width text, into a copy that has a separator at each edge between columns."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from operator import itemgetter
from pathlib import Path

from tablehaul.formats.delimited.aligned_lines import FILLER, PADDED, AlignedLines, is_drawn
from tablehaul.formats.delimited.dialect import MISFIT_MARK, Opening
from tablehaul.formats.delimited.dialect import SEPARATOR_STAND_IN as EDGE
from tablehaul.formats.delimited.misfits import Misfits
from tablehaul.formats.delimited.rewriting import check_stand_ins, write_copy
from tablehaul.formats.encoding import Utf8File
from tablehaul.messages import Message, MessageLike, counted, excerpt
from tablehaul.records.base import Record, key_of
from tablehaul.runtime import cache

# An edge within a word, unless that is a number and then a negative one.
_CROSSED = re.compile(rf"{EDGE}(?<=[^ {EDGE}]{EDGE})(?=[^ {EDGE}])(?!(?<=[0-9]{EDGE})-\.?[0-9])")
_PHRASE = re.compile(r"[^ ]+( [^ ]+)*")
_SENTENCE = re.compile(r"[^ ]( [^ ]+){3}")
_RARE_SHARE = 0.1
_FEW_LINES = 5


class CutText(Record):
    text: Utf8File
    measure: str
    warnings: list[MessageLike]


class Cutter:
    """The cutting of lines at given widths. The last column takes the rest of a line."""

    def __init__(self, widths: tuple[int, ...], lines: AlignedLines) -> None:
        self.widths, self._header = widths, lines.header
        self._spanning = {
            one for one, below in pairwise(lines.heading) if below == lines.header != ""
        }
        edges = [0, *accumulate(widths[:-1]), None]
        slices = [slice(*pair) for pair in pairwise(edges)]
        self._parts = itemgetter(*slices) if len(slices) > 1 else lambda line: [line]
        self.names = self._cut_header()
        """The header with its edges. It is empty if its names do not fit the columns."""

    def cut(self, line: str) -> str:
        return EDGE.join(self._parts(line))

    def cells(self, line: str) -> list[str]:
        return [part.replace(FILLER, "").strip() for part in self._parts(line)]

    def drawn(self, line: str) -> str:
        """Return a line as messages show it, with a bar at each edge."""
        return self.cut(line).replace(EDGE, "|").replace(FILLER, "")

    def beside_records(self, line: str) -> str:
        """Return a line that is no record, which is cut unless it is a title or a note."""
        if is_drawn(line):
            return EDGE.join(["---"] * len(self.widths))
        if line == self._header and self.names:
            return self.names
        if line in self._spanning and PADDED.search(line) and not _SENTENCE.search(line):
            return self._cut_spanning(line) if _CROSSED.search(cut := self.cut(line)) else cut
        is_row = PADDED.search(line) or self.cells(line) == line.split()
        return cut if is_row and not _CROSSED.search(cut := self.cut(line)) else line

    def _cut_spanning(self, line: str) -> str:
        """Return the line above the names, with each phrase in the column where it starts."""
        edges, cells = list(accumulate(self.widths[:-1])), [""] * len(self.widths)
        for phrase in _PHRASE.finditer(line):
            cells[bisect_right(edges, phrase.start())] += f" {phrase[0]}"
        return EDGE.join(cells)

    def _cut_header(self) -> str:
        if not _CROSSED.search(cut := self.cut(self._header)):
            return cut
        splits = (re.split(gap, self._header.strip()) for gap in ("  +", " +"))
        return next((EDGE.join(names) for names in splits if len(names) == len(self.widths)), "")


def cut_copy(name: str, text: Utf8File, sha256: str, opening: Opening, end: int) -> CutText:
    """Return a copy with the same lines, cut from the opening to `end`. It is cached."""

    def build(folder: Path) -> CutText:
        copier = _Copier(name, text.file.path, opening, end)
        copy = write_copy(name, text, folder, copier.blocks())
        return CutText(text=copy, measure=copier.lines.measure, warnings=copier.warnings())

    key = key_of("cut", sha256, text.encoding, opening, end)
    return cache.memoize(key, CutText, build, lambda cut: [cut.text.file])


class _Copier:
    """One pass over a file, which marks the records that do not fit the columns."""

    def __init__(self, name: str, path: Path, opening: Opening, end: int) -> None:
        self._name, self._path, self._opening, self._end = name, path, opening, end
        self.lines = lines = AlignedLines(name, path, opening, end)
        self._cutter = cutter = Cutter(opening.dialect.widths, lines)
        self._has_gaps, self._width = opening.dialect.delimiter == " ", sum(cutter.widths)
        touching = sum(bool(_CROSSED.search(cutter.cut(line))) for line in lines.sample)
        # Where values touch as a rule, nothing tells a title from a record.
        self._is_packed = not self._has_gaps and 2 * touching >= len(lines.sample)
        self._misfits = Misfits(cutter.widths, list(map(cutter.cells, lines.sample)))
        fitting = next((s for s in lines.sample if not self._is_misfit(s, cutter.cut(s))), "?")
        self._misfit_prefix = cutter.cut(fitting) + MISFIT_MARK
        self._number, self._crossed, self._example = opening.line - 1, 0, ""
        self._lengths = set(map(len, lines.sample[:-1]))

    def blocks(self) -> Iterator[bytes]:
        lines, offset = self.lines, self._opening.offset
        with self._path.open("rb") as file:
            yield file.read(offset)
            yield from self._cut(offset, lines.start, are_records=self._is_packed)
            yield from self._cut(lines.start, lines.end, are_records=True)
            yield from self._cut(lines.end, self._end, are_records=self._is_packed)
            file.seek(self._end)
            yield file.read()

    def _cut(self, start: int, end: int, *, are_records: bool) -> Iterator[bytes]:
        for piece, is_unended in self.lines.pieces(start, end):
            check_stand_ins(self._name, "".join(piece).encode(), self._opening.dialect)
            records = set(self.lines.records(piece) if are_records else ())
            records.update([self.lines.header] if self._is_packed else [])
            cut = [
                self._record(line, number) if line in records else self._cutter.beside_records(line)
                for number, line in enumerate(piece, self._number + 1)
            ]
            if is_unended and piece[-1] in records and self._is_cut_off(piece[-1]):
                cut[-1] = self._misfit_prefix + piece[-1]
            self._number += len(piece)
            yield "\n".join([*cut, ""]).replace(FILLER, "").encode()

    def _record(self, line: str, number: int) -> str:
        if self._is_misfit(line, cut := self._cutter.cut(line)):
            return self._misfit_prefix + line
        if not (self._has_gaps or self._is_packed) and _CROSSED.search(cut):
            self._crossed += 1
            self._example = self._example or f"line {number:,}: {excerpt(self._cutter.drawn(line))}"
        return cut

    def _is_misfit(self, line: str, cut: str) -> bool:
        if not self._has_gaps:
            return bool(line[self._width :].strip())
        return bool(_CROSSED.search(cut)) or self._misfits.has(line)

    def _is_cut_off(self, last: str) -> bool:
        """Return whether a last line is shorter than the first ones, which all have one length."""
        has_one_length = len(self._lengths) == 1 and len(self.lines.sample) > _FEW_LINES
        return has_one_length and len(last) < min(self._lengths)

    def warnings(self) -> list[MessageLike]:
        if not 0 < self._crossed <= max(1, _RARE_SHARE * self._number):
            return []
        doubt = Message.of(
            "{--widths} cuts within a value in {lines}, unlike in the rest. To reject such lines,"
            " add {--delimiter:space}. The first is {example}",
            lines=counted(self._crossed, "line"),
            example=self._example,
        )
        return [doubt]
