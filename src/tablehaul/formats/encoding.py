"""Detection of a file's encoding, so that the rest of the reader sees only valid UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, MessageLike, counted, excerpt
from tablehaul.options import Reading
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import StampedFile
from tablehaul.runtime import cache
from tablehaul.runtime.disk import BLOCK, DiskBudget, read_blocks, sync_to_disk

# Given every encoding it knows, chardet explains a lone £ with some rare code page.
_COMMON_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1254", "cp1257", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp1251", "koi8-r", "iso8859-5", "cp866"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
_SAMPLE_BYTES = 200_000
_WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]+")


class Utf8File(Record):
    """A source file as valid UTF-8, with what was learned while decoding it."""

    file: StampedFile
    """The source itself if that is UTF-8 without NULs, and otherwise a converted copy."""
    encoding: str
    nul_count: int
    example: str
    """Text around the first non-ASCII character, to show whether the encoding is right."""

    @property
    def code_page(self) -> str:
        """The encoding, unless that is Unicode's or the text has only ASCII."""
        return self.encoding if self.example and not self.encoding.startswith("utf") else ""

    def first_difference(self, code_page: str) -> tuple[str, str] | None:
        """Return the first word that another code page reads differently, in both readings."""
        with self.file.path.open(encoding="utf-8") as file:
            for word in (
                word for line in file if not line.isascii() for word in _WORD.findall(line)
            ):
                if word != (other := word.encode(self.encoding).decode(code_page, "replace")):
                    return word, other
        return None

    def finding(self, reading: Reading) -> str:
        """Return which encoding was used, and why."""
        why = "chardet's guess" if self.example else "all is ASCII"
        return f"encoding {self.encoding} ({'as asked' if reading.encoding else why})"

    def warnings(self, reading: Reading) -> list[MessageLike]:
        """Return a warning for a guessed code page, and one for NULs."""
        warnings = nul_warnings(self.nul_count)
        if reading.encoding or not self.code_page:
            return warnings
        return [encoding_doubt(self.encoding, self.example), *warnings]


def encoding_doubt(encoding: str, example: str) -> Message:
    """Return the warning for a guessed encoding, with some text as it reads."""
    return Message.of(
        'read as {encoding}, which gives "{example}". If that looks wrong, pass {--encoding}.',
        encoding=encoding,
        example=excerpt(example),
    )


def nul_warnings(count: int) -> list[MessageLike]:
    return [f"{counted(count, 'NUL byte')} removed: PostgreSQL has none."] if count else []


def as_text(name: str, source: StampedFile, sha256: str, encoding: str | None) -> Utf8File:
    """Return a file as UTF-8 without NULs, converted if need be. A missing encoding is guessed."""
    if not encoding:
        sample = _sample_lines(source.path)
        if _is_plain_ascii(sample):
            return Utf8File(file=source, encoding="ascii", nul_count=0, example="")
        encoding = guess_encoding(name, sample)
    encoding = codecs.lookup(encoding).name
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        text = _scan(name, source, encoding, lambda block: None)
        if not text.nul_count:
            return text
    return _utf8_copy(name, source, sha256, encoding)


def _scan(
    name: str, source: StampedFile, encoding: str, consume: Callable[[str], object]
) -> Utf8File:
    """Decode a whole file, count its NULs and find an example. Each block goes to `consume`."""
    nul_count = 0
    example = ""
    for text in _decoded(name, source.path, encoding):
        nul_count += text.count("\0") if "\0" in text else 0
        if not example and not text.isascii():
            first = next(index for index, character in enumerate(text) if not character.isascii())
            line_start = max(text.rfind("\n", 0, first), text.rfind("\r", 0, first)) + 1
            example = text[max(line_start, first - 30) : first + 50].split("\n")[0].split("\r")[0]
        consume(text)
    return Utf8File(file=source, encoding=encoding, nul_count=nul_count, example=example)


def guess_encoding(name: str, sample: bytes) -> str:
    """Return the likeliest common encoding of a sample, or fail if it is not text."""
    import chardet  # It is slow to import, and a file in ASCII does not need it.

    # NULs from the first line on mean UTF-16, or no text at all. Later ones are strays.
    if b"\0" not in sample[: len(sample.partition(b"\n")[0]) + 2]:
        sample = sample.replace(b"\0", b"")
    found = chardet.detect(sample, compat_names=False, include_encodings=_COMMON_ENCODINGS)
    if not found["encoding"]:
        raise TablehaulError(
            f"{name} is not text.", Message.of("If it is, name its encoding with {--encoding}.")
        )
    return found["encoding"]


def _sample_lines(path: Path) -> bytes:
    """Return the first line and the lines that are not plain ASCII, however deep in the file.

    With more ASCII in the sample, chardet would overlook a few lines of another script.
    """
    with path.open("rb") as file:
        sample = bytearray(file.readline(200))
        while len(sample) < _SAMPLE_BYTES and (block := file.read(BLOCK)):
            if not _is_plain_ascii(block):
                block += file.readline(BLOCK)
                lines = block.splitlines(keepends=True)
                sample += b"".join(line for line in lines if not _is_plain_ascii(line))
    return bytes(sample)


def _is_plain_ascii(data: bytes) -> bool:
    """Return whether the bytes are ASCII without NULs."""
    return bool(np.frombuffer(data, np.int8).min(initial=1) > 0)


def _decoded(name: str, path: Path, encoding: str) -> Iterator[str]:
    """Yield a file's text in blocks, or fail with the number of the first invalid line."""
    try:
        with read_blocks(path) as blocks:
            yield from codecs.iterdecode(blocks, encoding)
    except UnicodeError:
        fix = Message.of("Name the file's encoding with {--encoding}, or repair that line.")
        raise decoding_error(name, path, encoding, fix) from None


def decoding_error(name: str, path: Path, encoding: str, fix: MessageLike) -> TablehaulError:
    """Return the error that names a file's first line that is invalid in this encoding."""
    line = _first_bad_line(path, encoding)
    return TablehaulError(f"{name}: line {line:,} is not valid {encoding}.", fix)


def _first_bad_line(path: Path, encoding: str) -> int:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    with path.open("rb") as file:
        try:
            while block := file.read(BLOCK):
                line += decoder.decode(block).count("\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].count(b"\n")
    return line


def _utf8_copy(name: str, source: StampedFile, sha256: str, encoding: str) -> Utf8File:
    """Return a copy of a file in UTF-8 without NULs, which is cached for later runs."""

    def build(folder: Path) -> Utf8File:
        path, budget = folder / "utf8", DiskBudget(folder, f"Converting {name} to UTF-8")
        with path.open("wb") as file:

            def write(text: str) -> None:
                block = text.replace("\0", "").encode()
                budget.spend(len(block))
                file.write(block)

            text = _scan(name, source, encoding, write)
        source.check_unchanged(name)
        sync_to_disk(path)
        return text.replace(file=StampedFile.of(path))

    key = key_of("utf-8", sha256, encoding)
    return cache.memoize(key, Utf8File, build, lambda copy: [copy.file])
