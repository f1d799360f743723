"""Tables that JSON holds otherwise than as a list of objects, read as if it were one."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice, repeat, zip_longest
from typing import Any

from tablehaul.documents.json_nodes import Node
from tablehaul.documents.json_reader import JsonRecord, RepeatedKeys
from tablehaul.errors import NoTable
from tablehaul.formats.contract import wrong_width
from tablehaul.layout.table_layout import MAX_COLUMNS

Records = Iterator[JsonRecord]

NAMES_KEY = re.compile(r"(?i)(col|column|field|header|heading)_?(name|header)?s?|names")
"""The key of a list of column names, or of objects that describe columns."""
_NAME_KEYS = ("name", "id", "key", "field", "label", "title", "text")
_NUMBER_OR_TIME = re.compile(r"[-+0-9][-+0-9.:/ TZ]*")
_SAMPLED = 20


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


def named_rows(rows: Node, names: list[str], index: Node | None) -> Records:
    """Yield rows of arrays as objects."""
    is_labelled = index is not None and not _are_positions(index.items())
    labels = index.items() if index and is_labelled else repeat(None)
    label_name = _own_name("index", names)
    for (line, raw, row, _), label in zip(rows.inside().items(), labels, strict=False):
        if not isinstance(row, list):
            yield JsonRecord(line, raw, None, "a value that is no array")
        elif len(row) != len(names):
            yield JsonRecord(line, raw, None, wrong_width(len(row), len(names)))
        else:
            record = dict(zip(names, row, strict=True))
            yield JsonRecord(line, raw, {label_name: label} | record if is_labelled else record)


def table_in(node: Node) -> Records | None:
    """Return the records of an object that has a member for each column, or for each record."""
    if columns := column_arrays(node):
        rows = zip(*(column.items() for column in columns.values()), strict=True)
        return (JsonRecord(0, "", dict(zip(columns, row, strict=True))) for row in rows)
    members = [member for member in node.members.values() if member.kind != "n"]
    if not (members and all(member.is_object for member in members)):
        return None
    sample = [member.members for member in members[:_SAMPLED]]
    if _are_columns(node, sample):
        return _indexed_records(node.members)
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


def _are_columns(node: Node, sample: list[dict[str, Node]]) -> bool:
    """Return whether an object's objects are columns by index, as pandas writes by default.

    They are if only their own keys are numbers or times, or if each has a type of its own.
    """
    counts = {member.count for member in node.members.values()}
    is_even = len(counts) == len({tuple(keys) for keys in sample}) == 1 and 0 not in counts
    if not (is_even and node.count == len(node.members) <= MAX_COLUMNS):
        return False
    inner, outer = (all(map(_NUMBER_OR_TIME.fullmatch, keys)) for keys in (sample[0], node.members))
    if inner and not outer:
        return True
    kinds = [{value.kind for value in column.values()} - {"n"} for column in sample]
    return max(map(len, kinds)) == 1 < len(set().union(*kinds)) and len(sample[0]) > 1


def _indexed_records(columns: dict[str, Node]) -> Records:
    first = next(iter(columns.values()))
    is_labelled = not _are_positions(key for key, _ in first.pairs())
    label_name = _own_name("index", columns)
    pairs = [column.pairs() for column in columns.values()]
    for row in zip_longest(*pairs, fillvalue=(None, None)):
        labels, values = zip(*row, strict=True)
        if len(set(labels)) > 1:
            raise NoTable("JSON whose columns have different keys")
        record = dict(zip(columns, values, strict=True))
        yield JsonRecord(0, "", {label_name: labels[0]} | record if is_labelled else record)


def _keyed_records(node: Node, key_name: str) -> Records:
    reader = node.inside()
    for key in reader.members():
        line, raw, value, _ = reader.value()
        record = {key_name: key} | value if isinstance(value, dict) else {key_name: key}
        raw = f"{json.dumps(key)}: {raw}"
        if not isinstance(value, dict | None):
            yield JsonRecord(line, raw, None, "a value that is no object")
        elif value and (isinstance(value, RepeatedKeys) or key_name in value):
            yield JsonRecord(line, raw, RepeatedKeys(record))
        else:
            yield JsonRecord(line, raw, record)


def _are_positions(labels: Iterable[Any]) -> bool:
    return all(label == str(position) for position, label in enumerate(labels))


def _own_name(name: str, taken: Iterable[str]) -> str:
    return f"record_{name}" if name in map(str.lower, taken) else name
