"""The walk through a source and its archives, which keeps the files that may be data."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tablehaul.errors import LastResort, NoTable, TablehaulError
from tablehaul.messages import Message, printable
from tablehaul.options import Limits
from tablehaul.records import sqlite_logs
from tablehaul.records.companions import companion_keys, is_companion, part_key
from tablehaul.records.partitions import partitioned_folder
from tablehaul.records.versioned_tables import log_folder
from tablehaul.runtime.disk import DiskBudget
from tablehaul.runtime.progress import Advance
from tablehaul.unpack.archives import extract
from tablehaul.unpack.passed_over import PassedOver, check_table_count, unloadable
from tablehaul.unpack.roles import Role, content_role, role_of, without_compression
from tablehaul.unpack.selection import Selection
from tablehaul.unpack.signatures import archive_format, read_head
from tablehaul.unpack.unread_formats import unread_by_content, unread_by_name

# Of files whose names tell nothing, this many that are no tables speak for the rest of their kind.
_SAMPLE_SIZE = 10
_NOT_SAMPLED = Message.of(
    "like {others} others that are no tables, and so not examined without {--select}",
    others=_SAMPLE_SIZE,
)
_IN_DOUBT = (Role.UNKNOWN, Role.LAST_RESORT, Role.LOG)


class Sniffer(NamedTuple):
    """The caller's tests for data, since this package knows no data format."""

    has_signature: Callable[[Path], bool]
    """Whether a file's first bytes show a data format, as a workbook's zip does."""
    why_no_table: Callable[[str, Path], NoTable | None]
    """What a file of this name is, if a quick look shows that it holds no table."""


@dataclass
class Found:
    """A file on disk, under the name that it has within the source."""

    name: str
    path: Path
    sha256: str = ""
    asked_for: bool = False
    """Whether the user named this very file, which is then never passed over."""
    companions: list["Found"] = field(default_factory=list)


class Walk:
    """One source's files, sorted by role and unpacked into a folder as needed, within limits."""

    def __init__(
        self,
        label: str,
        folder: Path,
        selection: Selection,
        limits: Limits,
        advance: Advance,
        sniffer: Sniffer,
        *,
        one_table: bool,
    ) -> None:
        self.label = label
        self.folder = folder
        self.selection = selection
        self.limits = limits
        self.advance = advance
        self.data: list[Found] = []
        self.sides: list[Found] = []
        self.sqlite_logs: list[str] = []
        """Names of the logs and journals that hold changes."""
        self.passed_over = PassedOver()
        self._last_resorts: list[tuple[Found, NoTable]] = []
        self._loose: list[Found] = []
        self._sampled: Counter[tuple[int, str]] = Counter()
        self._one_table = one_table
        self._table_kinds: set[tuple[int, str]] = set()
        self._tables: set[str] = set()
        self._sniffer = sniffer
        self._unpacked = 0
        self._written = 0

    @cached_property
    def budget(self) -> DiskBudget:
        return DiskBudget(self.folder, f"Unpacking {self.label}")

    def visit_folder(self, members: list[Found], passed_over: list[str]) -> None:
        """Visit a folder's files. Those in `passed_over` were not even fetched."""
        for name in passed_over:
            self.pass_over(name)
        for found in members:
            self.count_member()
            if self.should_sample(found.name) or self.is_like_data(found.name):
                self.visit(found, in_folder=True)
            else:
                self.pass_over(found.name, NoTable(_NOT_SAMPLED))

    def visit(self, found: Found, depth: int = 0, *, in_folder: bool = False) -> None:
        """Open a file as an archive, hold it for `join_companions`, or sort it by its role."""
        kind = archive_format(read_head(found.path))
        if kind and not self._sniffer.has_signature(found.path):
            is_inner = in_folder or depth > 0
            self._open(found, kind, depth, f"{found.name}/" if is_inner else "")
        elif is_companion(found.name):
            self._loose.append(found)
        else:
            self._sort(found)

    def join_companions(self) -> None:
        """Give each data file its companions. A .dbf that belongs to no .shp is data itself."""
        loose = defaultdict(list)
        for found in self._loose:
            loose[part_key(found.name)].append(found)
        self._claim(self.data, loose)
        count = len(self.data)
        for key in list(loose):
            if role_of(loose[key][0].name) is Role.DATA:
                for found in loose.pop(key):
                    self._sort(found)
        self._claim(self.data[count:], loose)
        for found in (found for group in loose.values() for found in group):
            if found.asked_for:
                self._sort(found)
            else:
                self.pass_over(found.name)
                self._discard(found)

    def _claim(self, owners: list[Found], loose: dict[tuple[str, str], list[Found]]) -> None:
        for owner in owners:
            keys = [key for key in companion_keys(owner.name) if key in loose]
            if not (keys and self._sniffer.has_signature(owner.path)):
                continue
            for companion, *others in map(loose.pop, keys):
                if others:
                    raise TablehaulError(
                        f"{self.label} has {companion.name} more than once, so it is not clear"
                        f" which belongs to {owner.name}.",
                        "Give each set of files a name or a folder of its own.",
                    )
                owner.companions.append(companion)

    def _sort(self, found: Found) -> None:
        """Keep a file as data or as a side file, or pass it over."""
        head = read_head(found.path)
        role = role_of(found.name)
        is_side = role is Role.SIDE and not found.asked_for
        is_data = not is_side and self._sniffer.has_signature(found.path)
        if role is Role.LOG and not found.asked_for and _is_sqlite_log(head):
            if sqlite_logs.has_changes(head):
                self.sqlite_logs.append(found.name)
            self.pass_over(found.name)
            self._discard(found)
        elif is_side:
            self.sides.append(found)
        elif not is_data and (unread := unread_by_content(head)):
            self._refuse(found, unread)
        elif role is Role.ARCHIVE and not is_data and self._why_no_table(found):
            raise unloadable(found.name, NoTable("a corrupt archive"))
        elif role in _IN_DOUBT and not found.asked_for and (why := self._why_no_table(found)):
            if isinstance(why, LastResort):
                self._last_resorts.append((found, why))
            else:
                self._refuse(found, why)
        else:
            self._keep(found)

    def take_last_resorts(self) -> None:
        """Keep the last resorts if nothing else is data, and none like them went unexamined."""
        has_data = bool(self.data)
        for found, why in self._last_resorts:
            if has_data or self._sampled[_kind(found.name)] > _SAMPLE_SIZE:
                self._refuse(found, why)
            else:
                self._keep(found)

    def should_sample(self, name: str) -> bool:
        """Count a file, and return whether to examine it before its kind is known to be data."""
        if self.selection.patterns or content_role(name) is not Role.UNKNOWN:
            return True
        self._sampled[_kind(name)] += 1
        return self._sampled[_kind(name)] <= _SAMPLE_SIZE

    def is_like_data(self, name: str) -> bool:
        """Return whether a file of the same suffix and depth has turned out to be data."""
        return _kind(name) in self._table_kinds

    def pass_over(self, name: str, why: NoTable | None = None) -> None:
        """Note a file that is not loaded, and what it is, if the user should hear that."""
        if content_role(name) is Role.UNSUPPORTED and self.selection.matches(name):
            why = why or unread_by_name(without_compression(name))
        self.passed_over.add(name, why)

    def output(self, found: Found) -> "_Output":
        """Open a path of its own for a member. The member's name has no part in it."""
        self._written += 1
        found.path = self.folder / f"member-{self._written}"
        return _Output(found, self)

    def check_table_count(self, coming: int) -> None:
        """Fail if the data files so far, and this many more, would make too many tables."""
        if not self._one_table:
            check_table_count(self.label, len(self._tables) + coming, self.limits)

    def count_member(self) -> None:
        """Count a file that is about to be unpacked or read, and fail past --max-members."""
        self._unpacked += 1
        if self._unpacked > self.limits.max_members:
            raise TablehaulError(
                f"{self.label} has more than {self.limits.max_members:,} files to unpack.",
                Message.of("Pick some with {--select}, or raise {--max-members}."),
            )

    def _why_no_table(self, found: Found) -> NoTable | None:
        return self._sniffer.why_no_table(found.name, found.path)

    def _keep(self, found: Found) -> None:
        self.data.append(found)
        folder = partitioned_folder(found.name)
        self._tables.add(str(found.path) if folder is None else folder)
        self._table_kinds.add(_kind(found.name))
        self.check_table_count(0)

    def _open(self, archive: Found, kind: str, depth: int, prefix: str) -> None:
        if depth == self.limits.max_nesting:
            raise TablehaulError(
                f"{self.label} has archives nested more than {depth} deep.",
                Message.of("If that is intended, raise {--max-nesting}."),
            )
        members = _Members(self, archive, prefix)
        # What is needed only because of other members takes a second pass.
        while True:
            try:
                with members:
                    extract(archive.path, kind, archive.name, members)
            except NoTable as error:
                self._refuse(archive, error)
                return
            for found in members.found:
                self.visit(found, depth + 1)
            if not members.plan_second_pass():
                break
        self._discard(archive)

    def _refuse(self, found: Found, why: NoTable) -> None:
        if found.asked_for:
            raise unloadable(found.name, why)
        self.pass_over(found.name, why)
        self._discard(found)

    def _discard(self, found: Found) -> None:
        if found.path.parent == self.folder:
            found.path.unlink()


def _is_sqlite_log(head: bytes) -> bool:
    return sqlite_logs.has_changes(head) or sqlite_logs.is_cleared(head)


def _kind(name: str) -> tuple[int, str]:
    """Return a file's depth and suffix, which files of one kind have in common."""
    path = PurePosixPath(without_compression(name))
    return len(path.parts), re.sub(r"\d+", "0", path.suffix.lower())


class _Members(ExitStack):
    """The Receiver of one archive's members."""

    def __init__(self, walk: Walk, archive: Found, prefix: str) -> None:
        super().__init__()
        self.found: list[Found] = []
        self._walk = walk
        self._archive = archive
        self._prefix = prefix
        self._names: list[str] = []
        self._taken: list[str] = []
        self._table_logs: set[str] = set()
        # Members are known by their positions, since a name can repeat.
        self._position = 0
        self._left: dict[int, str] = {}
        self._second_pass: set[int] | None = None
        self._promised_bytes = 0
        self._promised_tables = 0

    def wants(self, name: str, size: int, *, regular: bool) -> bool:
        walk = self._walk
        leaves = re.search(r"(^|[/\\])\.\.([/\\]|$)", name)
        name = self._full_name(name)
        self._position += 1
        if self._second_pass is not None:
            if self._position not in self._second_pass:
                return False
        elif leaves or not regular:
            walk.pass_over(
                name,
                NoTable("on a path that leaves the archive" if regular else "a link or a device"),
            )
            return False
        else:
            self._names.append(name)
            is_taken = walk.selection.takes(name)
            self._check_unversioned(name, is_taken)
            if not (is_taken and walk.should_sample(name)):
                self._left[self._position] = name
                return False
        # Sizes and names are known before any byte is unpacked, so most refusals are immediate.
        walk.count_member()
        self._promised_bytes += size
        walk.budget.expect(self._promised_bytes)
        is_table = content_role(name) is Role.DATA and not is_companion(name)
        if is_table and partitioned_folder(name) is None:
            self._promised_tables += size > 0
        walk.check_table_count(self._promised_tables)
        return True

    def plan_second_pass(self) -> bool:
        """Choose the members that are needed only because of others, and say if there are any."""
        walk = self._walk
        if self._second_pass is not None or not self._left:
            return False
        chosen = set(walk.selection.choose(self._names))
        self.found, self._second_pass, self._promised_tables = [], set(), 0
        self._position = 0
        for position, name in self._left.items():
            if name not in chosen:
                walk.pass_over(name)
            elif walk.should_sample(name) or walk.is_like_data(name):
                self._second_pass.add(position)
            else:
                walk.pass_over(name, NoTable(_NOT_SAMPLED))
        return bool(self._second_pass)

    def create(self, name: str | None) -> "_Output":
        # Members that are about to be written count as spent from here on.
        self._promised_bytes = 0
        if name is None:
            name, asked_for = without_compression(self._archive.name), self._archive.asked_for
        else:
            name = self._full_name(name)
            asked_for = self._walk.selection.names_exactly(name)
        self.found.append(Found(name, Path(), asked_for=asked_for))
        return self.enter_context(closing(self._walk.output(self.found[-1])))

    def _check_unversioned(self, name: str, is_taken: bool) -> None:
        """Refuse a versioned table as soon as both its log and a wanted part have been seen."""
        selection = self._walk.selection
        if (log := log_folder(name)) and log not in self._table_logs:
            self._table_logs.add(log)
            selection.check_unversioned(self._taken, [log])
        if is_taken:
            self._taken.append(name)
            selection.check_unversioned([name], self._table_logs)

    def _full_name(self, name: str) -> str:
        path = PurePosixPath(name.replace("\\", "/").lstrip("/"))
        return self._prefix + printable(str(path))


class _Output:
    """A member's file, hashed as it is written."""

    def __init__(self, found: Found, walk: Walk) -> None:
        self.found = found
        self._walk = walk
        self._file = found.path.open("xb")
        self._digest = hashlib.sha256()

    def write(self, block: bytes, /) -> int:
        self._walk.budget.spend(len(block))
        self._walk.advance(len(block))
        self._digest.update(block)
        return self._file.write(block)

    def close(self) -> None:
        self._file.close()
        self.found.sha256 = self._digest.hexdigest()
