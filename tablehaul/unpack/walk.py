"""Go through a file and the archives within it, keeping what is data, within the limits."""

import hashlib
import re
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from tablehaul.disk import Allowance
from tablehaul.errors import TablehaulError
from tablehaul.options import Limits
from tablehaul.phrases import printable
from tablehaul.progress import Advance
from tablehaul.read.separators import looks_like_table
from tablehaul.unpack.archives import Unreadable, extract
from tablehaul.unpack.formats import archive_format, foreign_format, head_of
from tablehaul.unpack.roles import Role, role_of, without_compression

_FIXES = {
    "empty": "Check that the export or upload behind it succeeded.",
    "an HTML page": "It may be a login, error or preview page: give the address of the file.",
    "an archive with a password": "Unpack it yourself, and give the path of the data file.",
}
_GENERAL_FIX = "tablehaul reads delimited text, also inside 7z, zip, tar, gz, bz2 and xz."


@dataclass
class Found:
    name: str
    path: Path
    sha256: str = ""
    asked_for: bool = False
    """The user named this very file, so it is data or an error, and is never passed over."""


class Walk:
    def __init__(
        self, label: str, folder: Path, select: list[str], limits: Limits, advance: Advance
    ) -> None:
        self.label = label
        self.folder = folder
        self.select = select
        self.limits = limits
        self.advance = advance
        self.data: list[Found] = []
        self.sides: list[Found] = []
        self.passed_over: list[str] = []
        self.warnings: list[str] = []
        self._unpacked = 0

    @cached_property
    def allowance(self) -> Allowance:
        return Allowance(self.folder, f"Unpacking {self.label}")

    def visit(self, found: Found, depth: int = 0) -> None:
        head = head_of(found.path)
        role = role_of(found.name)
        if kind := archive_format(head):
            self._open(found, kind, depth)
        elif role is Role.SIDE and not found.asked_for:
            self.sides.append(found)
        elif foreign := foreign_format(head):
            self._refuse(found, foreign)
        elif role is Role.ARCHIVE and not looks_like_table(found.path):
            self._refuse(found, "a corrupt archive")
        elif role is Role.UNKNOWN and not found.asked_for and not looks_like_table(found.path):
            self._refuse(found, "text without columns")
        else:
            self.data.append(found)
            self.check_table_count(0)

    def check_table_count(self, coming: int) -> None:
        if len(self.data) + coming > self.limits.max_tables:
            raise TablehaulError(
                f"{self.label} holds more than {self.limits.max_tables:,} data files.",
                "Pick some with --select, or raise --max-tables.",
            )

    def count_member(self) -> None:
        self._unpacked += 1
        if self._unpacked > self.limits.max_members:
            raise TablehaulError(
                f"{self.label} has more than {self.limits.max_members:,} files to unpack.",
                "Pick some with --select, or raise --max-members.",
            )

    def names_exactly(self, name: str) -> bool:
        return name in self.select or PurePosixPath(name).name in self.select

    def selects(self, name: str) -> bool:
        spellings = (name.lower(), PurePosixPath(name).name.lower())
        return not self.select or any(
            fnmatchcase(text, pattern.lower()) for pattern in self.select for text in spellings
        )

    def _open(self, archive: Found, kind: str, depth: int) -> None:
        if depth == self.limits.max_nesting:
            raise TablehaulError(
                f"{self.label} has archives nested more than {depth} deep.",
                "If that is intended, raise --max-nesting.",
            )
        try:
            with ExitStack() as open_files:
                members = _Members(self, archive, depth, open_files)
                extract(archive.path, kind, archive.name, members)
        except Unreadable as error:
            self._refuse(archive, str(error))
            return
        if depth:
            archive.path.unlink()
        for found in members.found:
            self.visit(found, depth + 1)

    def _refuse(self, found: Found, what: str) -> None:
        if found.asked_for or what == "a corrupt archive":
            raise TablehaulError(
                f"{found.name} is {what}, so it cannot be loaded.", _FIXES.get(what, _GENERAL_FIX)
            )
        self.warnings.append(f"{found.name} was not loaded: it is {what}.")
        self.passed_over.append(found.name)
        found.path.unlink()


class _Members:
    """Receives the members of one archive, into files named by a digest."""

    def __init__(self, walk: Walk, archive: Found, depth: int, open_files: ExitStack) -> None:
        self.found: list[Found] = []
        self._walk = walk
        self._archive = archive
        self._prefix = f"{archive.name}/" if depth and not archive.asked_for else ""
        self._open_files = open_files
        self._promised_bytes = 0
        self._promised_tables = 0

    def wants(self, name: str, size: int, *, regular: bool) -> bool:
        walk = self._walk
        if not regular or re.search(r"(^|[/\\])\.\.([/\\]|$)", name):
            problem = "its path leaves the archive" if regular else "it is a link or a device"
            walk.warnings.append(f"{printable(name)} was not loaded: {problem}.")
            return False
        name = self._full_name(name)
        inner = without_compression(name)
        role = role_of(inner)
        if not walk.names_exactly(name) and role not in (Role.SIDE, Role.ARCHIVE):
            selected = walk.selects(name) or walk.selects(inner)
            if role is Role.UNSUPPORTED and selected:
                walk.warnings.append(f"{name} was not loaded: its format is not supported.")
            if role in (Role.OTHER, Role.UNSUPPORTED) or not selected:
                walk.passed_over.append(name)
                return False
        # Sizes and names are known before any byte is unpacked, so most refusals are immediate.
        walk.count_member()
        self._promised_bytes += size
        walk.allowance.expect(self._promised_bytes)
        self._promised_tables += role is Role.DATA and size > 0
        walk.check_table_count(self._promised_tables)
        return True

    def create(self, name: str | None) -> "_Output":
        # Members that are about to be written count as spent from here on.
        self._promised_bytes = 0
        archive = self._archive
        if name is None:
            name, asked_for = without_compression(archive.name), archive.asked_for
        else:
            name = self._full_name(name)
            asked_for = self._walk.names_exactly(name)
        place = hashlib.sha256(f"{archive.path.name}/{len(self.found)}".encode()).hexdigest()
        self.found.append(Found(name, self._walk.folder / place[:16], asked_for=asked_for))
        output = _Output(self.found[-1], self._walk)
        self._open_files.callback(output.close)
        return output

    def _full_name(self, name: str) -> str:
        path = PurePosixPath(name.replace("\\", "/").lstrip("/"))
        return self._prefix + printable(str(path))


class _Output:
    def __init__(self, found: Found, walk: Walk) -> None:
        self._found = found
        self._walk = walk
        self._file = found.path.open("xb")
        self._digest = hashlib.sha256()

    def write(self, block: bytes, /) -> int:
        self._walk.allowance.spend(len(block))
        self._walk.advance(len(block))
        self._digest.update(block)
        return self._file.write(block)

    def close(self) -> None:
        self._file.close()
        self._found.sha256 = self._digest.hexdigest()
