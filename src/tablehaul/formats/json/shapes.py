"""Tables that JSON holds otherwise than as a list of objects, read as if it were one."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice, repeat
from typing import Any

import numpy as np

from tablehaul.documents.json_members import split
from tablehaul.documents.json_nodes import MAX_MEMBERS, Node
from tablehaul.documents.json_reader import JsonRecord, RepeatedKeys, Run
from tablehaul.errors import NoTable
from tablehaul.formats.contract import wrong_width
from tablehaul.formats.json.blocks import (
    Block,
    Fields,
    Piece,
    field_of,
    fields_within,
    grouped,
    key_field,
    pieces_of,
)
from tablehaul.layout.table_layout import MAX_COLUMNS

Records = Iterator[JsonRecord]

NAMES_KEY = re.compile(r"(?i)(col|column|field|header|heading)_?(name|header)?s?|names")
"""The key of a list of column names, or of objects that describe columns."""
_NAME_KEYS = ("name", "id", "key", "field", "label", "title", "text")
_NUMBER_OR_TIME = re.compile(r"[-+0-9][-+0-9.:/ TZ]*")
_SAMPLED = 20
_BLOCK_CHARACTERS = 1 << 20


def names_of(rows: Node, lists: Iterable[tuple[str, Node]]) -> list[str] | None:
    """Return the names in the first of these lists that has one for each value of a row."""
    widths = {len(row) for row in islice(rows.items(), _SAMPLED) if isinstance(row, list)}
    for key, node in lists:
        if NAMES_KEY.fullmatch(key) and node.is_array and 0 < node.count <= MAX_COLUMNS:
            names = list(map(_name, node.items())) if node.count in widths else [None]
            if None not in names:
                return _distinct(map(str, names))
    return None


def _name(column: Any) -> str | None:
    values = map(column.get, _NAME_KEYS) if isinstance(column, dict) else [column]
    return next((value for value in values if isinstance(value, str)), None)


def _distinct(names: Iterable[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        spellings = chain([name], (f"{name}_{number}" for number in count(2)))
        distinct[next(one for one in spellings if one not in distinct)] = None
    return list(distinct)


def named_rows(rows: Node, names: list[str], index: Node | None) -> Iterator[Piece]:
    """Yield rows of arrays as objects."""
    label_name = _own_name("index", names)

    def fields(run: Run, labels: Run | None = None) -> Fields | None:
        items = (column := field_of(run)) and split(column.texts, column.types, "[")
        if not items or (np.diff(items.bounds) != len(names)).any():
            return None
        order = np.arange(len(items.types)).reshape(-1, len(names)).T.ravel()
        own = _by_name({label_name: labels} if labels else {})
        return (
            None if own is None else own | grouped(items, names, order, [run.length] * len(names))
        )

    def records(run: Run, labels: Run | None = None) -> Records:
        own = ({label_name: label.value} for label in labels.records()) if labels else repeat({})
        for (line, raw, row, _), label in zip(run.records(), own, strict=False):
            if not isinstance(row, list):
                yield JsonRecord(line, raw, None, "a value that is no array")
            elif len(row) != len(names):
                yield JsonRecord(line, raw, None, wrong_width(len(row), len(names)))
            else:
                yield JsonRecord(line, raw, label | dict(zip(names, row, strict=True)))

    labels = [index] if index and not _are_positions(index) else []
    yield from _blocks([rows, *labels], fields, records)


def table_in(node: Node) -> Iterator[Piece] | None:
    """Return the records of an object that has a member for each column, or for each record."""
    if columns := column_arrays(node):
        return _column_records(columns)
    members = [member for member in node.members.values() if member.kind != "n"]
    if not (members and all(member.is_object for member in members)):
        return None
    if _are_columns(node, members[:_SAMPLED]):
        return _column_records(node.members)
    sample = [member.members for member in members[:_SAMPLED]]
    fields = {(key, value.kind in "[{") for record in sample for key, value in record.items()}
    # Records are alike, and the sections of a document are not.
    are_alike = 2 * sum(map(len, sample)) > len(fields) * min(len(sample), _SAMPLED // 2)
    key_name = _own_name("key", (key for key, _ in fields))
    return _keyed_records(node, key_name) if are_alike and len(sample) > 1 else None


def column_arrays(node: Node) -> dict[str, Node]:
    """Return an object's arrays if they are of one length, and nearly all that it has."""
    arrays = {key: member for key, member in node.members.items() if member.is_array}
    are_most = len(arrays) > max(1, 2 * (node.count - len(arrays)))
    if not (are_most and node.count == len(node.members)):
        return {}
    rows = sum(array.is_list_of("[") for array in arrays.values())
    are_rows = rows and (rows == len(arrays) or any(map(NAMES_KEY.fullmatch, arrays)))
    length, *others = {array.count for array in arrays.values()}
    return arrays if length and not (others or are_rows) else {}


def _are_columns(node: Node, sample: list[Node]) -> bool:
    """Return whether an object's objects are columns by index, as pandas writes by default.

    They are if only their own keys are numbers or times, or if each has a type of its own.
    """
    counts = {member.count for member in node.members.values()}
    is_even = len(counts) == 1 and 0 not in counts
    if not (is_even and node.count == len(node.members) <= MAX_COLUMNS):
        return False
    first, *others = set(map(_first_keys, sample))
    if others:
        return False
    inner, outer = (all(map(_NUMBER_OR_TIME.fullmatch, keys)) for keys in (first, node.members))
    if inner and not outer:
        return True
    kinds = [{value.kind for value in column.members.values()} - {"n"} for column in sample]
    return max(map(len, kinds)) == 1 < len(set().union(*kinds)) and len(first) > 1


def _column_records(columns: dict[str, Node]) -> Iterator[Piece]:
    """Yield the records of columns that are arrays, or else objects with the same keys."""
    first = next(iter(columns.values()))
    is_labelled = first.is_object and not _are_positions(first)
    label_name = _own_name("index", columns)

    def fields(*runs: Run) -> Fields | None:
        own = _by_name(dict(zip(columns, runs, strict=True)))
        labels = [key_field(run.members) for run in runs if run.members]
        if own is None or any(other.texts != labels[0].texts for other in labels):
            return None
        return {label_name: labels[0]} | own if is_labelled else own

    def records(*runs: Run) -> Records:
        for row in zip(*(run.pairs() for run in runs), strict=True):
            labels, values = zip(*((key, record.value) for key, record in row), strict=True)
            if len(set(labels)) > 1:
                raise NoTable("JSON whose columns have different keys")
            record = dict(zip(columns, values, strict=True))
            yield JsonRecord(0, "", {label_name: labels[0]} | record if is_labelled else record)

    yield from _blocks(list(columns.values()), fields, records)


def _keyed_records(node: Node, key_name: str) -> Iterator[Piece]:
    def fields(run: Run) -> Fields | None:
        own = (column := field_of(run)) and fields_within(column)
        if own is None or key_name in own or not run.members:
            return None
        return {key_name: key_field(run.members)} | own

    def records(run: Run) -> Records:
        for key, (line, text, value, _) in run.pairs():
            record = {key_name: key} | value if isinstance(value, dict) else {key_name: key}
            raw = f"{json.dumps(key)}: {text}"
            if not isinstance(value, dict | None):
                yield JsonRecord(line, raw, None, "a value that is no object")
            elif value and (isinstance(value, RepeatedKeys) or key_name in value):
                yield JsonRecord(line, raw, RepeatedKeys(record))
            else:
                yield JsonRecord(line, raw, record)

    return _blocks([node], fields, records)


def _blocks(
    nodes: list[Node], fields: Callable[..., Fields | None], records: Callable[..., Records]
) -> Iterator[Piece]:
    """Yield blocks whose functions are called with an equally long run of each node."""
    length = _run_length(nodes)
    for runs in zip(*(node.runs(length) for node in nodes), strict=True):
        block = Block(runs[0].length, partial(fields, *runs), partial(records, *runs))
        yield from pieces_of(block, *runs)


def _run_length(nodes: list[Node]) -> int:
    return 1 + nodes[0].count * _BLOCK_CHARACTERS // sum(node.size for node in nodes)


def _by_name(runs: dict[str, Run]) -> Fields | None:
    fields = {name: field for name, run in runs.items() if (field := field_of(run))}
    return fields if len(fields) == len(runs) else None


def _labels(node: Node) -> Iterator[Any]:
    """Yield an array's items, or an object's keys."""
    for run in node.runs(_run_length([node])):
        if run.members and run.members.is_exact():
            yield from (run.members.texts if node.is_array else run.members.keys).to_pylist()
        else:
            yield from (record.value for record in run.records()) if node.is_array else run.keys()


def _first_keys(node: Node) -> tuple[str, ...]:
    """Return the keys of `node.members`, which are slow to make if they are many."""
    keys = node.members if node.count <= _SAMPLED else islice(_labels(node), MAX_MEMBERS)
    return tuple(dict.fromkeys(keys))


def _are_positions(node: Node) -> bool:
    return all(label == str(position) for position, label in enumerate(_labels(node)))


def _own_name(name: str, taken: Iterable[str]) -> str:
    return f"record_{name}" if name in map(str.lower, taken) else name
