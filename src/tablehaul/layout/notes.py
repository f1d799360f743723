"""The marks of notes, and of the footnotes that names refer to."""

import re
import unicodedata
from collections.abc import Iterable

from tablehaul.layout.lines import Line

MAX_NOTE_LINES = 300

_SENTENCE_WORDS = 6
_LABELS = (
    "sources?|notes?|footnotes?|legend|key|copyright|generated|exported|downloaded|(last )?updated"
    "|(explanation of )?symbols?|definitions?|abbreviations?|contact"
    "|quellen?|anmerkung(en)?|hinweise?|stand|fuente|notas?|fonte|bron|источник|примечание"
)
NOTE_STARTS = {
    name: re.compile(pattern)
    for name, pattern in {
        "starts like a note": rf"(?i)({_LABELS})\b([^:]{{0,12}}:|$)|[(（]?(注|出典|資料|资料来源)",
        "starts with a symbol": r"[*†‡©※#¹²³]+\s*\S",
        "starts with a footnote's number": (
            r"[(\[\\]?([0-9]{1,2}|[a-z])[)\]/] +\w|\\?[0-9]{1,2}[.:]?( -)? +[A-Z]\S* \S+ \S"
        ),
        "explains a symbol": r"\S{1,3}\s:\s+\w|\S{1,5} ?= ?\w+ \w",
        "is a program's": (
            r"</?\w+>$|\[[\w ]+\]$|[_=`-]{3,}$|\([0-9]+ rows?( affected)?\)$|\x1a$"
            r"|(?i:(\S+ )?page [0-9]+( of [0-9]+)?$)"
        ),
    }.items()
}
_FOOTNOTE = re.compile(r"[(\[\\]?(?:([0-9]{1,2})(?![0-9])|([a-z])[).\]/])")


def starts_like_note(line: Line) -> bool:
    """Return whether a line starts as a note does, with "Source:" or "*" for example."""
    return any(start.match(line.text) for start in NOTE_STARTS.values())


def is_marked(line: Line) -> bool:
    """Return whether a line is plainly a note, as "Contact: us" is and "Contact" is not."""
    return starts_like_note(line) and not line.text.isalpha()


def may_be_record(note: Line, width: int) -> bool:
    """Return whether a note has a record's width, and is neither marked nor a sentence."""
    is_short = len(note.text.split()) < _SENTENCE_WORDS
    return len(note.cells) == width and is_short and not is_marked(note)


def footnote_marks(notes: Iterable[Line]) -> frozenset[str]:
    """Return the numbers and letters with which these notes begin."""
    starts = (_FOOTNOTE.match(unicodedata.normalize("NFKC", line.text[:20])) for line in notes)
    return frozenset(found[1] or found[2] for found in starts if found)
