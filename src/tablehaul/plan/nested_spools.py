"""The spools of --flatten and --unnest, made from the nested columns of a table's files.

All the files are surveyed first, so that each gets the same columns for an object or a list.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from tablehaul.columnar.arrays import from_texts
from tablehaul.columnar.cells import CELLS, CellType, cells_as_json, from_cells
from tablehaul.columnar.texts import as_texts
from tablehaul.documents.json_values import Number
from tablehaul.documents.nesting import ListOnTheWay, Lists, Row, Splitter, list_paths
from tablehaul.errors import TablehaulError
from tablehaul.formats.contract import SourceBatch
from tablehaul.formats.json.columns import Column, Keys, cell_maker
from tablehaul.formats.spool.format import SPOOL_VERSION
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import FRAME_VALUES, Spool, TableWriter
from tablehaul.messages import Message, MessageLike, listed
from tablehaul.options import Reading
from tablehaul.options.column_types import DemandedType
from tablehaul.plan.column_names import snake_case
from tablehaul.plan.planning import files_label
from tablehaul.records.base import Record, key_of
from tablehaul.records.files import StampedFile
from tablehaul.runtime import cache
from tablehaul.runtime.progress import track

DIGEST = "lists_digest"

_RANGE_BYTES = 1 << 20
_SAMPLED_RECORDS = 1_000
_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=str, strict=False)
_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False)
_KEPT_FACTS = ("sha256", "side_files", "partition", "records_path", "lines_aside")


class Level(Record):
    """The records, or the items of one list, with a table and a count for each file."""

    tables: list[SpooledTable]
    rows: list[int]
    absence: MessageLike = ""


class Levels(Record):
    by_path: dict[str, Level]
    """The records under "", and then each list after the one that holds it."""

    def files(self) -> list[StampedFile]:
        return [table.spool for level in self.by_path.values() for table in level.tables]


@lru_cache(maxsize=1 << 12)
def spelled(path: str) -> str:
    """Return a path with each key in snake_case, as paths are compared."""
    return ".".join(snake_case(key) or key for key in path.split("."))


def holder(path: str, paths: list[str]) -> str:
    """Return the innermost of the lists that holds this one, or "" for the records."""
    return max((other for other in paths if path.startswith(f"{other}.")), key=len, default="")


def nested_names(table: SpooledTable) -> list[str]:
    pairs = zip(table.names, table.declared_types, strict=False)
    return [name for name, declared in pairs if declared == "jsonb"]


def take_apart(tables: list[SpooledTable], paths: list[str], reading: Reading) -> Levels:
    """Return the tables without the lists at these paths, and the tables of those lists."""
    demands = map(DemandedType.parse, reading.type)
    whole = sorted(demand.column for demand in demands if demand.type == "jsonb")
    files = [(t.name, t.content_key, [getattr(t, name) for name in _KEPT_FACTS]) for t in tables]
    key = key_of("nested", SPOOL_VERSION, files, paths, reading.flatten, whole)

    def build(folder: Path) -> Levels:
        label = files_label([table.name for table in tables])
        with track(f"Taking {label} apart", None) as advance:
            lists = paths
            while True:
                try:
                    division = _Division(tables, lists, reading.flatten, whole)
                except ListOnTheWay as found:
                    lists = sorted([*lists, found.path])
                except json.JSONDecodeError as error:
                    raise TablehaulError(
                        f"{label} has a value that is not valid JSON: {listed([error.doc])}.",
                        "Repair it, or get a fresh copy.",
                    ) from None
                else:
                    return division.write(Spool(folder, tables[0].name, key, advance))

    return cache.memoize(key, Levels, build, Levels.files)


class _Division:
    """A survey of the files' fields, by which `write` then spools them."""

    def __init__(
        self, tables: list[SpooledTable], paths: list[str], flattens: bool, whole: list[str]
    ) -> None:
        self._tables, self._paths = tables, paths
        # A demand may have its table's name in front.
        kept = {snake_case(name) for text in whole for name in (text, text.partition(".")[2])}
        self._splitter = Splitter(
            paths, spelled, flattens=lambda name: flattens and snake_case(name) not in kept
        )
        self._nested = {spelled(name) for table in tables for name in nested_names(table)}
        self._flattens = flattens
        self._holders = {path: holder(path, paths) for path in ("", *paths)}
        self._keys = {path: Keys(tables[0].name) for path in ("", *paths)}
        self._filled: defaultdict[str, set[str]] = defaultdict(set)
        for table in tables:
            for _, records in self._batches(table, FRAME_VALUES):
                for record in records:
                    self._survey(record, "")
        self._columns = {path: self._columns_of(path) for path in self._keys}
        self._cells = {path: cell_maker(columns) for path, columns in self._columns.items()}
        self._writers: dict[str, TableWriter] = {}
        self._counts: Counter[str] = Counter()

    def write(self, spool: Spool) -> Levels:
        levels = {p: Level(tables=[], rows=[], absence=self._absence(p)) for p in self._keys}
        for table in self._tables:
            with ExitStack() as stack:
                self._writers = {p: stack.enter_context(spool.table(table.name)) for p in levels}
                self._counts = Counter()
                self._write_file(table)
                for path, writer in self._writers.items():
                    made = writer.finish([], []).replace(sha256=table.sha256)
                    if not path:
                        facts = (*_KEPT_FACTS, "findings", "warnings", "title", "set_aside")
                        made = made.replace(**{name: getattr(table, name) for name in facts})
                    levels[path].tables.append(made)
                    levels[path].rows.append(self._counts[path])
        return Levels(by_path=levels)

    def _is_divided(self, name: str, table: SpooledTable) -> bool:
        if table.names.count(name) > 1:
            return False
        path = spelled(name)
        is_on_the_way = any(f"{other}.".startswith(f"{path}.") for other in self._paths)
        return is_on_the_way or (self._flattens and path in self._nested)

    def _batches(
        self, table: SpooledTable, size: int
    ) -> Iterator[tuple[SourceBatch, Iterator[Row]]]:
        """Yield batches of up to `size` rows, each with its records' fields that are divided."""
        divided = {name: n for n, name in enumerate(table.names) if self._is_divided(name, table)}
        for records in table.ranges(_RANGE_BYTES):
            batch = table.read(records, Reading())
            for start in range(0, max(1, batch.rows.num_rows), size):
                rows = batch.rows.slice(start, size)
                rejects = [] if start else batch.rejects
                yield SourceBatch(rows, rejects, batch.remarks), _records(rows, divided)

    def _survey(self, record: Any, path: str) -> None:
        row, lists = self._splitter.split(record, path)
        self._keys[path].add(row)
        self._filled[path].update(name for name, value in row.items() if value is not None)
        for inner, items in lists.items():
            if self._holders[inner] != path:
                raise TablehaulError(
                    f"{listed([inner])} lies within a list in some records, and not in others.",
                    Message.of("Pass {--unnest:{path}} too.", path=self._holders[inner]),
                )
            for item in items:
                self._survey(item, inner)

    def _columns_of(self, path: str) -> list[Column]:
        """Return a level's columns, less those that are only null in place of an object."""
        columns = self._keys[path].columns_so_far
        return [
            column
            for column in columns
            if not self._filled[path].isdisjoint(column.keys)
            or not any(_is_within(o.keys[0], column.keys[0]) for o in columns if o is not column)
        ]

    def _absence(self, path: str) -> MessageLike:
        """Return what to say of a list that no record has, although some could."""
        outer = self._keys[self._holders[path]]
        if not path or path in self._splitter.met or not outer.objects:
            return ""
        found = dict.fromkeys(
            spelled(inner)
            for table in self._tables[:_SAMPLED_RECORDS]
            for record in islice(_nested_records(table), _SAMPLED_RECORDS)
            for name, value in record.items()
            for inner in list_paths(value, name)
        )
        others = f"It has lists at {listed(found, 30)}." if found else "It has no lists."
        name = files_label([table.name for table in self._tables])
        return f"{name} has no list at {listed([path])}. {others}"

    def _write_file(self, table: SpooledTable) -> None:
        own, writer = self._columns[""], self._writers[""]
        # Each column is one of the file's, by its index, or else one of those that were found.
        sources: list[int | Column] = []
        for index, name in enumerate(table.names):
            made = [c for c in own if _is_within(c.keys[0], name) and c not in sources]
            sources += made if self._is_divided(name, table) else [index]
        declared = dict(enumerate(table.declared_types))
        names = [table.names[s] if isinstance(s, int) else s.keys[0] for s in sources]
        types = [declared.get(s) if isinstance(s, int) else s.declared_type for s in sources]
        ending = [DIGEST] if self._paths else []
        writer.begin_records(names + ending, types + ["text"] * len(ending))
        for path in self._paths:
            columns = self._columns[path]
            self._writers[path].begin_records(
                ["", "", *(column.keys[0] for column in columns)],
                [None, None, *(column.declared_type for column in columns)],
            )
        for batch, records in self._batches(table, FRAME_VALUES // (len(own) + 1) + 1):
            for reject in batch.rejects:
                writer.reject(reject.line, reject.raw, reject.reason, is_short=reject.is_short)
            rows, digests = [], []
            for record in records:
                row, lists = self._splitter.split(record)
                rows.append(self._cells[""](_without_nulls(row)))
                digests.append(_digest(lists) if ending else "")
                self._write_lists(lists, "")
            if rows:
                cells = [from_cells(*zip(*c, strict=True)) for c in zip(*rows, strict=True)]
                arrays = [
                    batch.rows[s] if isinstance(s, int) else cells[own.index(s)] for s in sources
                ]
                arrays += [from_texts(digests)] * len(ending)
                # A slice that waits for its frame would keep all of the mapped source in memory.
                copies = [pa.concat_arrays([array]) for array in arrays]
                writer.add_batch(pa.RecordBatch.from_arrays(copies, names + ending))

    def _write_lists(self, lists: Lists, outer: str) -> None:
        """Write the lists of the next row of the level `outer`."""
        parent = CellType.NUMBER, str(self._counts[outer])
        self._counts[outer] += 1
        for path, items in lists.items():
            for position, item in enumerate(items, 1):
                row, inner = self._splitter.split(item, path)
                cells = self._cells[path](_without_nulls(row))
                self._writers[path].add_row([parent, (CellType.NUMBER, str(position)), *cells])
                self._write_lists(inner, path)


def _records(rows: pa.RecordBatch, columns: dict[str, int]) -> Iterator[Row]:
    """Yield each row's JSON values in the columns at these indexes."""
    texts = {name: _json_texts(rows[index]) for name, index in columns.items()}
    for n in range(rows.num_rows):
        yield {name: (text := own[n]) and _DECODER.decode(text) for name, own in texts.items()}


def _json_texts(values: pa.Array) -> list[str | None]:
    if values.type == CELLS:
        values = cells_as_json(values)
    if values.type == pa.json_():
        return list(values.storage.to_pylist())
    if values.null_count == len(values):
        return [None] * len(values)
    return [None if text is None else json.dumps(text) for text in as_texts(values).to_pylist()]


def _nested_records(table: SpooledTable) -> Iterator[Row]:
    columns = {name: table.names.index(name) for name in nested_names(table)}
    for records in table.ranges(_RANGE_BYTES):
        yield from _records(table.read(records, Reading()).rows, columns)


def _is_within(name: str, outer: str) -> bool:
    return f"{name}.".lower().startswith(f"{outer}.".lower())


def _without_nulls(row: Row) -> Row:
    return {name: value for name, value in row.items() if value is not None}


def _digest(lists: Lists) -> str:
    text = _CANONICAL.encode({path: items for path, items in lists.items() if items})
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
