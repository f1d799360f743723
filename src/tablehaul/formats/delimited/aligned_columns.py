"""The columns of fixed-width text, from the positions that all its records leave blank."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tablehaul.formats.delimited.dialect import Mask, Positions

MAX_LINE = 1 << 13

# So many of the lines may be out of line.
_STRAY_SHARE = 0.05
_MOST = 0.8
_BATCH_LINES = 2_000
_FEW_LINES = 5
_ENDS_IN_DECIMALS = re.compile(r"(^| |[0-9]-)-?[0-9]*\.[0-9]+$")


class Span(NamedTuple):
    start: int
    end: int

    def of(self, counts: Positions) -> int:
        """Return the highest of the counts within the span."""
        return int(counts[self.start : self.end].max(initial=0))

    def text(self, line: str) -> str:
        return line[self.start : self.end].strip()


class Profile:
    """How many records have what at each position.

    `signs` counts a minus between digits, `number_ends` a blank after a digit, and `spaces` a
    single blank between two words.
    """

    def __init__(self, pieces: Iterable[list[str]], gaps: Sequence[int] = ()) -> None:
        """Count the lines of these pieces, except those that fill one of the `gaps`."""
        self.lines = 0
        self.word_counts: set[int] = set()
        self._counts = np.zeros((5, MAX_LINE + 2), np.int64)
        self.filled, self.digits, self.signs, self.number_ends, self.spaces = self._counts
        for lines in pieces:
            for start in range(0, len(lines), _BATCH_LINES):
                self._count(lines[start : start + _BATCH_LINES], gaps)

    def _count(self, lines: list[str], gaps: Sequence[int]) -> None:
        width = min(max(*map(len, lines), *gaps, 0) + 1, MAX_LINE)
        text = "".join([f" {line[:width]:<{width}} " for line in lines]).encode("ascii", "replace")
        codes = np.frombuffer(text, np.uint8).reshape(len(lines), -1)
        before, at, after = slice(-2), slice(1, -1), slice(2, None)
        filled, digit = codes != ord(" "), codes - ord("0") < 10
        sign = (codes[:, at] == ord("-")) & digit[:, before]
        sign &= digit[:, after] | (codes[:, after] == ord("."))
        ends = ~filled[:, at]
        kept = ~(filled[:, at] & ~sign)[:, list(gaps)].any(axis=1)
        masks = (
            filled[:, at],
            digit[:, at],
            sign,
            ends & digit[:, before],
            ends & filled[:, before] & filled[:, after],
        )
        self._counts[:, :width] += [mask[kept].sum(axis=0, dtype=np.int32) for mask in masks]
        self.word_counts.update(np.unique((ends & filled[:, before])[kept].sum(axis=1)).tolist())
        self.lines += int(kept.sum())

    def bridged_gaps(self) -> list[int]:
        """Return a position in each gap between two columns that a few stray lines fill."""
        taken, gaps = self.filled - self.signs, []
        few = max(_STRAY_SHARE * self.lines, self.lines > _FEW_LINES)
        for left, right in pairwise(_spans(taken > few)):
            least = left.end + int(taken[left.end : right.start].argmin())
            is_firm = min(left.of(taken), right.of(taken)) > self.lines / 2
            has_numbers = self.has_numbers(left) or self.has_numbers(right)
            if taken[least] and is_firm and (has_numbers or self.spaces[least] < self.lines / 2):
                gaps.append(least)
        return gaps

    def has_numbers(self, span: Span) -> bool:
        """Return whether most of the values there have a digit at the same position."""
        return span.of(self.digits) >= _MOST * span.of(self.filled) > 0

    def is_right_aligned(self, span: Span) -> bool:
        counts = np.trim_zeros(self.filled[span.start : span.end])
        return bool(len(counts) and counts[-1] == counts.max())


def profile_of(pieces: Callable[[], Iterable[list[str]]]) -> Profile:
    """Return the profile of the records that are in line, which may take two passes."""
    profile = Profile(pieces())
    return Profile(pieces(), gaps) if (gaps := profile.bridged_gaps()) else profile


class Columns:
    """The edges between the columns that a profile shows, and any doubt about them."""

    def __init__(self, profile: Profile, sample: list[str], header: str, ruler: str) -> None:
        self._profile, self._sample, self._header, self.doubt = profile, sample, header, ""
        gaps = [_emptiest(profile, left, right) for left, right in pairwise(_spans(_mask(ruler)))]
        is_ruled = gaps and profile.filled[gaps].max() <= profile.lines / 2
        self.edges = [gap + 1 for gap in gaps] if is_ruled else self._find_edges()
        end = max(
            len(np.trim_zeros(profile.filled, "b")), len(header.rstrip()), len(ruler.rstrip())
        )
        self.widths = tuple(right - left for left, right in pairwise([0, *self.edges, end]))

    def _find_edges(self) -> list[int]:
        profile, header = self._profile, self._header
        taken = profile.filled > 0
        signs = self._sign_edges(_spans(taken))
        taken[signs] = False
        named = _mask(header.replace("#", " ", header.startswith("#")))
        named[signs] = False
        self._header = "" if self._is_astray(named, _spans(taken)) else header
        spans = _spans(taken | named if self._header else taken)
        spans = self._with_right_aligned_parts(spans)
        columns = spans[:1]
        for left, right in pairwise(spans):
            if left.end not in signs and self._are_one(columns[-1], left, right):
                columns[-1] = Span(columns[-1].start, right.end)
            else:
                columns.append(right)
        return [self._edge(left, right, signs) for left, right in pairwise(columns)]

    def _sign_edges(self, spans: list[Span]) -> list[int]:
        """Return where a minus sign follows a number, as in 20.1-0.1, and is no part of it."""
        profile = self._profile
        dashes = np.flatnonzero((profile.signs == profile.filled) & (profile.signs > 0)).tolist()
        rests = [Span(p, span.end) for span in spans for p in dashes if span.start < p < span.end]
        # Other lines must have two values there, and a blank between them.
        proven = [
            rest.start
            for rest in rests
            if profile.number_ends[rest.start]
            and rest.of(profile.filled) > profile.signs[rest.start]
        ]
        # Beside such columns, one of decimals may well be negative throughout.
        return proven and [p for p in dashes if p in proven or self._joins_decimals(p)]

    def _joins_decimals(self, position: int) -> bool:
        before = [line[:position] for line in self._sample if line[position : position + 1] == "-"]
        return bool(before) and all(map(_ENDS_IN_DECIMALS.search, before))

    def _is_astray(self, named: Mask, spans: list[Span]) -> bool:
        """Return whether a name reaches over a gap that is more than a space within values."""
        return any(
            named[left.end - 1 : right.start + 1].all() and not any(self._joined(left, right))
            for left, right in pairwise(spans)
        )

    def _joined(self, left: Span, right: Span) -> tuple[bool, bool]:
        """Return, for each side, whether its every value is one space from one on the other."""
        profile = self._profile
        spaces = profile.spaces[left.end] if right.start == left.end + 1 else 0
        return 0 < left.of(profile.filled) <= spaces, 0 < right.of(profile.filled) <= spaces

    def _with_right_aligned_parts(self, spans: list[Span]) -> list[Span]:
        """Join the first words of a right-aligned column's name or values to its last ones."""
        filled, header = self._profile.filled, self._header

        def is_whole(span: Span) -> bool:
            return bool(span.of(filled) and span.text(header))

        def is_flush(span: Span) -> bool:
            return (
                bool(header[span.end - 1 : span.end].strip())
                and filled[span.end - 1] == span.of(filled) > 0
            )

        joined = spans[-1:]
        for n, span in reversed(list(enumerate(spans[:-1]))):
            right, left = joined[-1], next(filter(is_whole, reversed(spans[:n])), None)
            leads = self._joined(span, right)[0] or not span.of(filled)
            is_part = leads and right.start == span.end + 1 and not is_whole(span)
            if is_part and left and is_flush(left) and is_flush(right):
                joined[-1] = Span(span.start, right.end)
            else:
                joined.append(span)
        return joined[::-1]

    def _are_one(self, column: Span, left: Span, right: Span) -> bool:
        """Return whether `right` goes on with a column, whose last part is `left`."""
        profile, header = self._profile, self._header
        names = bool(column.text(header).strip("#")), bool(right.text(header))
        values = bool(column.of(profile.filled)), bool(right.of(profile.filled))
        around = header[left.end - 1 : right.start + 1]
        is_one_name = right.start == left.end + 1 and len(around.split()) == 2
        if not all(values):
            return is_one_name or not all(names)
        leads, follows = self._joined(left, right)
        has_numbers = profile.has_numbers(column) or profile.has_numbers(right)
        if header and not all(names):
            is_index = not names[0] and all(column.text(s).isdigit() for s in self._sample)
            return (leads or follows) and not is_index
        if header and not is_one_name:
            return False
        if leads and follows:
            is_tail = not header and left.of(profile.filled) < column.of(profile.filled)
            if not (has_numbers or is_tail):
                self.doubt = f"the blank at position {right.start} may be a space within values"
            return is_tail
        if follows:
            return not profile.has_numbers(column)
        return leads and profile.is_right_aligned(right) and not has_numbers

    def _edge(self, left: Span, right: Span, signs: list[int]) -> int:
        """Return an edge in the gap that leaves room for longer values on the side they grow to."""
        profile = self._profile
        if left.end in signs:
            return left.end
        if not profile.is_right_aligned(right) or not profile.has_numbers(right):
            return right.start
        return left.end if profile.is_right_aligned(left) else (left.end + right.start + 1) // 2


def _emptiest(profile: Profile, left: Span, right: Span) -> int:
    """Return the last of the positions between two spans that the fewest lines fill."""
    return right.start - 1 - int(profile.filled[left.end : right.start][::-1].argmin())


def _mask(line: str) -> Mask:
    return np.array([character != " " for character in line[:MAX_LINE].ljust(MAX_LINE + 2)])


def _spans(mask: Mask) -> list[Span]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(map(Span, edges[::2], edges[1::2]))
