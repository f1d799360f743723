"""Selection of an archive's or a folder's members, by their names alone."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from tablehaul.records.companions import companion_keys, part_key
from tablehaul.records.sqlite_logs import database_of
from tablehaul.records.versioned_tables import check_unversioned, logs_among
from tablehaul.unpack import roles
from tablehaul.unpack.roles import Role, content_role, without_compression

_AUXILIARY = (Role.SIDE, Role.COMPANION, Role.LOG)
_MAY_BE_WANTED = (Role.DATA, Role.UNKNOWN, Role.ARCHIVE, *_AUXILIARY)


@dataclass(frozen=True)
class Selection:
    """The patterns of --select. Without any, every name matches."""

    patterns: list[str]

    def names_exactly(self, name: str) -> bool:
        """Return whether one of the patterns is exactly the member's path or file name."""
        return name in self.patterns or PurePosixPath(name).name in self.patterns

    def matches(self, name: str) -> bool:
        """Return whether a pattern matches the member, ignoring case.

        A pattern that matches a folder or an inner archive matches everything in it.
        """
        if not self.patterns:
            return True
        path = PurePosixPath(name.lower())
        paths = (path, PurePosixPath(without_compression(str(path))), *path.parents[:-1])
        return any(
            text == pattern or fnmatchcase(text, pattern)
            for pattern in (pattern.lower().rstrip("/") for pattern in self.patterns)
            for candidate in paths
            for text in (str(candidate), candidate.name)
        )

    def picks(self, name: str) -> bool:
        """Return whether there are patterns, and one of them matches the member."""
        return bool(self.patterns) and self.matches(name)

    def may_match_within(self, name: str) -> bool:
        """Return whether a pattern matches the member, or names a sheet or a table of it."""
        return self.matches(name) or any(p.startswith(f"{name}/") for p in self.patterns)

    def takes(self, name: str) -> bool:
        """Return whether the member is wanted in itself, regardless of the other members."""
        if self.names_exactly(name):
            return True
        role = content_role(name)
        if role is Role.LAST_RESORT:
            suffix = PurePosixPath(name).suffix.lower()
            return Selection([p for p in self.patterns if p.lower().endswith(suffix)]).picks(name)
        return role in _MAY_BE_WANTED and self.may_match_within(name)

    def check_unversioned(self, taken: Iterable[str], logs: Collection[str]) -> None:
        """Fail if a member belongs to a table with one of these logs, unless it is named."""
        check_unversioned((name for name in taken if not self.names_exactly(name)), logs)

    def choose(self, names: list[str]) -> list[str]:
        """Return the wanted members, the files that go with them, and archives that may hold more.

        A name with a final slash is the log folder of a versioned table, whose parts are refused.
        """
        taken = {name for name in names if not name.endswith("/") and self.takes(name)}
        self.check_unversioned(sorted(taken), logs_among(names))
        unpacked = set(map(without_compression, taken))
        stems = {stem for name in taken for stem in roles.side_stems(name)}
        companions = {key for name in taken for key in companion_keys(name)}
        found = taken | {PurePosixPath(name).name for name in taken}
        is_complete = found.issuperset(self.patterns)
        has_data = any(content_role(name) not in _AUXILIARY for name in taken)
        is_document = roles.is_office_document(names)

        def is_needed(name: str) -> bool:
            if part_key(name) in companions:
                return True
            role = content_role(name)
            if role is Role.LAST_RESORT:
                return not (has_data or is_document) and self.matches(name)
            if role is Role.SIDE:
                return roles.stem_of(name) in stems
            if role is Role.LOG:
                return database_of(without_compression(name)) in unpacked
            return role is Role.ARCHIVE and not is_complete

        return [name for name in names if name in taken or is_needed(name)]
