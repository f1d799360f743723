"""The append mode: the rows of the files that a table does not have yet."""

from sqlalchemy import Connection

from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceTable
from tablehaul.infer.decision import MAX_ROW_BYTES, row_bytes
from tablehaul.layout.table_layout import MAX_COLUMNS
from tablehaul.messages import Message, counted, listed
from tablehaul.plan.conventions import Conventions
from tablehaul.plan.links import added_columns
from tablehaul.plan.new_files import FileSorter
from tablehaul.plan.planning import files_label
from tablehaul.plan.table_plan import Plan
from tablehaul.records.base import key_of
from tablehaul.records.loaded_files import LoadedFile
from tablehaul.report import CheckReport
from tablehaul.store import ledger
from tablehaul.store.checks import shrinkage
from tablehaul.store.checks.overlap import Compared, Comparison
from tablehaul.store.delivery import Delivery
from tablehaul.store.ledger import loaded_files
from tablehaul.store.modes.base import Mode
from tablehaul.store.modes.publisher import Published, Publisher
from tablehaul.store.modes.repeats import Repeats, staged_files
from tablehaul.store.modes.schema_evolution import Evolution
from tablehaul.store.postgres.catalog import Relation, Target
from tablehaul.store.postgres.database import literal, quoted, run


class Append(Mode):
    """A mode that takes each file once, however often it is offered.

    A file is known by its bytes before it is staged, and a repeat by its rows afterwards.
    """

    leaves_dead_rows = False
    tracks_files = True

    def __init__(self, connection: Connection, delivery: Delivery) -> None:
        super().__init__(connection, delivery)
        self._sorter = FileSorter([], delivery.download, delivery.options)
        self._replaced: list[LoadedFile] = []
        self._apart: set[str] = set()
        self._copies: list[SourceTable] = []
        self._copy_rows: dict[str, int] = {}

    def new_files(self, undone: set[str]) -> Plan:
        delivery, plan = self.delivery, self.delivery.plan
        offered = {table.name: table.sha256 for table in plan.source_tables}
        loaded = loaded_files.files_in(self.connection, delivery.target, delivery.download, offered)
        self._sorter = FileSorter(self.comparable(loaded), delivery.download, delivery.options)
        renamed = [original for name, original in plan.copies.items() if name not in offered]
        self.rolled_back = [
            table.name
            for table in plan.source_tables
            if table.sha256 in undone
            and table.size
            and not self._sorter.has(table.name, table.sha256)
        ]
        tables = [table for table in plan.source_tables if table.name not in self.rolled_back]
        if plan.origin and tables and self.rolled_back:
            raise TablehaulError(
                f"{listed(self.rolled_back)} was rolled back, and is among the transform's files.",
                Message.of("Correct or remove it, or pass {--force}."),
            )
        found = self._sorter.sort([*tables], plan.known_files + self.rolled_back, renamed)
        self._replaced = self.replaced_among(loaded, found.replaced)
        self._apart = self._sorter.apart(found.known + renamed)
        self.deletes_rows = self.leaves_dead_rows = bool(self._replaced)
        return _only(plan, {table.name for table in found.tables}, found.copies)

    def comparable(self, loaded: list[LoadedFile]) -> list[LoadedFile]:
        """Return those of the table's files that an offered one may be a copy of."""
        return loaded

    def replaced_among(
        self, loaded: list[LoadedFile], changed: list[LoadedFile]
    ) -> list[LoadedFile]:
        """Return the files whose rows are to go, given the earlier versions of `changed` files."""
        return changed

    def without_copies(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions, plan: Plan
    ) -> Plan | None:
        options, staged = self.delivery.options, publisher.staged
        if not (relation or plan.numbers_parts):
            return None
        previous = relation and ledger.latest_load(publisher.connection, relation.oid)
        table_rows = previous.table_rows if previous and self._sorter.loaded else 0
        files = staged_files(staged, self._sorter, table_rows)
        comparison = self._comparison(publisher, relation, conventions)
        sizes, least = [file.rows for file in files], [file.least_repeat for file in files]
        overlaps = comparison.overlaps(sizes, [1] * len(files) if options.reload else least)
        if options.reload:
            self.doubles = _left_over(sum(overlap.present for overlap in overlaps))
            return None
        policy = options.changed_files or ("fail" if self.delivery.download.is_folder else "append")
        repeats = Repeats(policy, allows_corrections=options.changed_files == "append")
        columns = [c for c in publisher.plan.table_columns if c.statistics.has_values]
        columns = [c for c in columns if c.name not in added_columns(publisher.plan)]
        is_plain = all(c.name in comparison.columns or c in publisher.plan.extras for c in columns)
        # Without an earlier load, there is none to remember a copy under.
        may_pass = is_plain and bool(previous or not relation)
        unlike = {file.name for file in self._replaced}
        if staged.tally.counts.rejected:
            oid = relation.oid if relation else 0
            known = ledger.current_load_ids(oid)
            unlike |= ledger.files_with_new_rejects(publisher.connection, staged.load_id, known)
        for file, overlap in zip(files, overlaps, strict=True):
            may_be_copy = may_pass and unlike.isdisjoint(table.name for table in file.tables)
            repeats.add(file, overlap, may_be_copy=may_be_copy)
        self.doubles = repeats.failures
        if not repeats.copies:
            repeats.check_unchanged()
            return None
        copies = {table.name: "" for file in repeats.copies for table in file.tables}
        self._copies += [table for file in repeats.copies for table in file.tables]
        self._copy_rows |= staged.rows_by_file
        return _only(plan, {table.name for table in plan.source_tables} - copies.keys(), copies)

    def on_recorded(self, connection: Connection, relation: Relation) -> None:
        if self._copies:
            source = self.delivery.download.address
            loaded_files.record_copies(
                connection, relation.oid, source, self._copies, self._copy_rows
            )

    def check_plan(self, plan: Plan) -> None:
        super().check_plan(plan)
        options, column = self.delivery.options, self.delivery.options.reading.file_column
        is_needed = options.changed_files == "replace" or (options.reload and self._replaced)
        if is_needed and column not in {column.name for column in plan.table_columns}:
            raise TablehaulError(
                f"The transform drops {column}, by which a file's earlier rows are found.",
                "Keep that column.",
            )

    def losses(
        self, publisher: Publisher, relation: Relation, conventions: Conventions
    ) -> list[CheckReport]:
        found = super().losses(publisher, relation, conventions)
        checks, last = self.delivery.options.checks, self.last_columns(relation)
        if self._replaced:
            old, new = map(self._count_replaced, (publisher.target, publisher.staging))
            found += shrinkage.lost_rows(old, new, checks)
        empty = shrinkage.empty_columns(publisher.staged, relation)
        empty += shrinkage.lacking_columns(publisher.plan, last)
        # One column, such as an id, is not counted: rows that have nothing else are still hollow.
        columns, rows = len({*last, *empty}) - 1, publisher.rows
        if last and any(shrinkage.hollow_rows(empty, columns, rows, checks)):
            full = shrinkage.full_columns(self.connection, f"{publisher.target.sql} t", empty)
            found += shrinkage.hollow_rows(full, columns, rows, checks)
        return found

    def kept_rows(self, publisher: Publisher, relation: Relation, evolution: Evolution) -> str:
        return f"({self.is_replaced()}) IS NOT TRUE" if self._replaced else "true"

    def compared_rows(self, publisher: Publisher, relation: Relation, evolution: Evolution) -> str:
        """Return the SQL condition of the table's rows `t` that the staged must not repeat."""
        return self.kept_rows(publisher, relation, evolution)

    def update(self, publisher: Publisher, conventions: Conventions) -> Published:
        relation = publisher.lock("ROW EXCLUSIVE")
        was_empty = publisher.is_empty(relation)
        evolution = self.evolve(publisher, relation, conventions)
        deleted = self._delete_replaced(publisher, relation) if self._replaced else 0
        publisher.alter(evolution)
        publisher.insert(evolution, publisher.rows)
        publisher.finish(evolution, relation)
        added = {column.name for column in evolution.added}
        names = list(dict.fromkeys(file.name for file in self._replaced))
        earlier = 0 if was_empty else publisher.earlier_rows
        rows = publisher.count_rows() if earlier is None else earlier + publisher.rows - deleted
        return Published(rows, was_empty, added, replaced_files=names)

    def is_replaced(self) -> str:
        """Return the SQL condition that a row is of a file whose earlier rows are replaced."""
        return self._is_of({file.name for file in self._replaced})

    def _is_of(self, names: set[str]) -> str:
        column = self.delivery.options.reading.file_column
        assert column
        return f"{quoted(column)} IN ({', '.join(map(literal, sorted(names)))})"

    def _count_replaced(self, table: Target) -> int:
        query = f"SELECT count(*) FROM {table.sql} WHERE {self.is_replaced()}"
        return int(run(self.connection, query).scalar_one())

    def _delete_replaced(self, publisher: Publisher, relation: Relation) -> int:
        due = self._count_replaced(publisher.target)
        if due:
            self.check_unreferenced()
        deleted = publisher.run(f"DELETE FROM {publisher.target.sql} WHERE {self.is_replaced()}")
        if deleted != due:
            raise TablehaulError(
                f"{publisher.table_name} gave up {deleted:,} of {counted(due, 'earlier row')}.",
                "Check its triggers, rules and row security policies.",
            )
        loaded_files.forget(self.connection, relation.oid, self._replaced)
        return due

    def _comparison(
        self, publisher: Publisher, relation: Relation | None, conventions: Conventions
    ) -> Comparison:
        """Return the comparison in the columns that the source and the table share."""
        plan, connection, staged = publisher.plan, publisher.connection, publisher.staged
        own = [column for column in plan.table_columns if column not in plan.extras]
        own = [column for column in own if column.name not in added_columns(plan)]
        is_apart = "false" if (name := self.delivery.options.reading.file_column) else None
        if not relation:
            columns = {c.name: Compared(f"s.{quoted(c.name)}", "", c.type.name) for c in own}
            return Comparison(connection, staged, columns, None, is_apart)
        evolution = self.evolve(publisher, relation, conventions)

        def compared(name: str) -> Compared:
            kind = evolution.types[name]
            is_emptied = name in conventions.untyped and kind != "text"
            earlier = f"CAST({'NULL' if is_emptied else f't.{quoted(name)}'} AS {kind})"
            return Compared(evolution.values[name], earlier, kind)

        columns = {c.name: compared(c.name) for c in own if c.name in relation.columns}
        rows = (
            f"{publisher.target.sql} t WHERE {self.compared_rows(publisher, relation, evolution)}"
        )
        apart = self._apart - {table.name for table in plan.source_tables}
        if apart and name in relation.columns:
            is_apart = self._is_of(apart)
        return Comparison(connection, staged, columns, rows, is_apart)


def _only(plan: Plan, names: set[str], copies: dict[str, str]) -> Plan:
    """Return the plan of just these files, which has no parts if there are none."""
    plan = plan.replace(copies=plan.copies | copies)
    if not names:
        return plan.replace(parts=[])
    if len(names) < len(plan.source_tables):
        if plan.origin:
            raise TablehaulError(
                f"Some of the rows of {plan.name} were appended meanwhile.", "Run again."
            )
        parts = [part for part in plan.parts if part.table.name in names]
        name = files_label([part.table.name for part in parts])
        plan = plan.replace(parts=parts, name=name, key=key_of(plan.key, sorted(names)))
    columns = plan.table_columns
    has_room = len(columns) < MAX_COLUMNS and row_bytes(columns) + 8 <= MAX_ROW_BYTES
    return plan.replace(numbers_parts=len(plan.parts) > 1 and has_room)


def _left_over(count: int) -> list[CheckReport]:
    """Return the failure of a --reload, if the table still has this many of its rows."""
    what = f"The table still has {counted(count, 'row')} of it, which would be doubled"
    return [CheckReport.failed("doubles no rows", count, what)] if count else []
