"""The loads of a table and of the tables of its lists, which are all loaded or all left alone."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.messages import Message, listed
from tablehaul.plan.links import check_list_is_there, family_key, linked, nesting_of
from tablehaul.store.declared_keys import TableKey
from tablehaul.store.ledger.recorded_plan import recorded_family
from tablehaul.store.load import Load
from tablehaul.store.modes.children import Child, Roots
from tablehaul.store.postgres import catalog
from tablehaul.store.postgres.database import run, translate_errors


class Family:
    """A table's load, with those of its descendants, of which most tables have none."""

    def __init__(self, connection: Connection, root: Load, loads: dict[str, Load]) -> None:
        self._connection = connection
        self._nesting = nesting_of(root.delivery.plan)
        self._roots: Roots | None = None
        self.root = root
        self.parents: dict[Load, Load] = {}
        """Each descendant's parent, from the outermost on."""
        for name in self._nesting.children if self._nesting else ():
            own = nesting_of(loads[name].plan)
            assert own
            self.parents[loads[name]] = loads[own.parent]
        self.parents = dict(sorted(self.parents.items(), key=lambda pair: _path(pair[0])))

    def find_earlier(self) -> None:
        """Find whether the root is due. It is if a child is, unless it has had the period."""
        root, has_period = self.root, bool(self.root.delivery.download.period)
        with translate_errors(), self._connection.begin():
            self._check_tables()
        is_due = any(
            not (child.previous and (has_period or child.is_unchanged())) for child in self.parents
        )
        root.find_earlier(may_skip=not is_due)

    def follow_root(self) -> None:
        """Leave the children alone if the root is, and otherwise make them due."""
        if self.root.result:  # A delivery that was rolled back makes no new table.
            self.parents = {c: parent for c, parent in self.parents.items() if c.previous}
        for child in self.parents:
            if self.root.result:
                child.leave_alone()
            else:
                child.find_earlier(may_skip=False)

    def prepare(self, load: Load) -> None:
        """Link a child to its staged parent. Whatever was linked to this load is due again."""
        for child in self.parents:
            if load is self.root or _path(child).startswith(f"{_path(load)}."):
                child.staged = child.result = None
        if load is self.root:
            self._roots = None
            return
        parent = self.parents[load]
        assert parent.staged
        assert isinstance(load.mode, Child)
        roots = self._roots = self._roots or self.root.as_roots()
        with translate_errors(), self._connection.begin():
            mask = roots.taken_mask() if parent is self.root else None
        load.mode.follow(roots)
        load.plan = linked(load.delivery.plan, parent.staged.plan, mask)

    def table_keys(self) -> Iterator[TableKey]:
        """Yield the keys of the staged tables. A history has none, since it repeats its keys."""
        if self.root.delivery.mode_name == "history" or not self.parents:
            return
        keys = {
            load: tuple(family_key(load.staged.plan))
            for load in (self.root, *self.parents)
            if load.staged
        }
        for load, key in keys.items():
            yield TableKey(load.target, key, is_primary=True, is_required=True)
            if parent := self.parents.get(load):
                yield TableKey(load.target, key[:-1], parent.target, keys[parent], is_required=True)

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Let the children find the rows that the root has taken, within the block."""
        roots = self._roots
        if not (roots and any(c.relation and c.mode.keeps_rows for c in self.parents)):
            yield
            return
        roots.record_taken()
        yield
        run(self._connection, f"DROP TABLE {roots.taken.sql}")

    def _check_tables(self) -> None:
        """Fail if the existing tables' rows would not belong together after the load."""
        root, names = self.root, {child.target.name for child in self.parents}
        earlier = recorded_family(root.previous.plan) if root.previous else None
        for name, path in earlier.children.items() if earlier else ():
            if name not in names and catalog.exists(
                self._connection, root.target.replace(name=name)
            ):
                raise TablehaulError(
                    f"{name} has the list {path} of {root.table_name}, and would be left behind.",
                    Message.of("Pass {--unnest:{path}}, or drop that table.", path=path),
                )
        for child in self.parents:
            if not child.relation:
                check_list_is_there(child.plan)
        if not (self._nesting and root.mode.keeps_rows):
            return
        existing = {child.target.name for child in self.parents if child.relation}
        if strangers := existing - (earlier.children.keys() if earlier else set()):
            raise TablehaulError(
                f"{listed(sorted(strangers))} exists, and has no list of {root.table_name}.",
                Message.of("Drop it, or choose another name with {--table}."),
            )
        has_rows = root.relation and not catalog.is_known_empty(
            self._connection, root.target, root.relation
        )
        fix = Message.of(
            "Load all the records once with {--mode:replace}, or into a new {--table}."
        )
        if has_rows and names - existing:
            lacking = listed(sorted(names - existing))
            raise TablehaulError(
                f"{root.table_name} has rows whose lists are not in {lacking}.", fix
            )
        key = family_key(root.delivery.plan) if self._nesting.key else []
        if existing and earlier and earlier.key != key:
            raise TablehaulError(
                f"The lists of {root.table_name} are linked by {_shown(earlier.key)}, and these"
                f" would be by {_shown(key)}.",
                fix,
            )


def families_of(connection: Connection, loads: list[Load]) -> list[Family]:
    by_name = {load.target.name: load for load in loads}
    return [Family(connection, load, by_name) for load in loads if not isinstance(load.mode, Child)]


def _path(load: Load) -> str:
    nesting = nesting_of(load.delivery.plan)
    return nesting.path if nesting else ""


def _shown(key: list[str]) -> str:
    return listed(key) or "generated ids"
